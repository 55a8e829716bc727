"""`label=` and `labels_from=`: turning labels into class numbers."""

from __future__ import annotations

import copy
import dataclasses
import unicodedata
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._codec.buffers import Array
from .._dataset.steps.base import ReadContext, Step
from .._errors import SchemaError, located, warn
from .._hints import option
from .._schema.column import (
    Column,
    Columns,
    as_array,
    cells_of,
    map_values,
    without_nan,
)
from .._schema.errors import check_meanings, check_names, different_classes
from .._schema.feature import (
    Feature,
    array_dtype,
    inheriting,
    is_text,
    meaning_of,
    replace,
    with_meaning,
)
from .._schema.infer import UNTYPED
from .._schema.meaning import Meaning
from .._schema.ragged import Ragged, innermost
from .._schema.to_array import to_array
from .._source.any_data import as_source
from .._source.base import Source, infer_features, read_rows
from .._source.chunks import chunk_rows
from ..sources._csv.cells import MISSING_WORDS
from ..sources._transformed import Transformed
from .earlier import ExistingDataset
from .opened import AllBut
from .recipe import Recipe

Names = tuple[str, ...]

# The words left out are common names of real classes.
_WORDS_FOR_NO_LABEL = {"", "nan", *MISSING_WORDS} - {"none", "nat", "-", "--"}


class _Numbering(NamedTuple):
    names: Names
    numbers: dict[Any, int]  # For each value of the source.

    def of(self, values: Array) -> Array:
        try:
            numbers = map(self.numbers.__getitem__, values.reshape(-1).tolist())
            return np.fromiter(numbers, np.int64, values.size).reshape(values.shape)
        except KeyError as error:
            cause = f"{error!s:.100} was not there when the classes were found."
            raise SchemaError(cause, hint="The source must give the same rows twice.") from None

    def column(self, column: Column) -> Column:
        if np.ma.isMaskedArray(column):  # What lies under the mask is no class.
            numbers = np.ma.MaskedArray(np.zeros(column.shape, np.int64), True)
            numbers[~np.ma.getmaskarray(column)] = self.of(column.compressed())
            return numbers
        if isinstance(column, list):
            column = without_nan(column)
            if set(map(type, column)) <= {str, bytes, int}:
                return self.of(as_array(column))
        return map_values(column, self.of)


class Labels:
    """The features to turn into class numbers, by their names after any renaming.

    `classes` has each one's class names, or None if they are to be found in the data. An append
    takes them from `base`, the dataset that it adds to.
    """

    def __init__(
        self, names: list[str], origin: ExistingDataset | None, base: ExistingDataset | None
    ) -> None:
        self._named, self._must_apply = names, origin is not None
        self._origin = base or origin
        given = origin.classes(names) if origin else {}
        given = {name: given[name] for name in names or given if name in given}
        kept = base.classes([*names, *given]) if base else {}
        for name in (name for name in given if given[name] != kept.get(name, given[name])):
            raise different_classes(
                f"{list(kept[name])!s:.200} and {list(given[name])!s:.200}", name
            )
        self.classes: dict[str, Names | None] = {**dict.fromkeys(names), **given, **kept}

    def applied_to(self, source: Source, recipe: Recipe) -> tuple[Source, Recipe]:
        """Number the source's labels, and any that the recipe has as constants."""
        if not (self.classes or self._must_apply):
            return source, recipe
        own = {recipe.rename.get(name, name): name for name in source.names()}
        check_names(self._named, [*own, *recipe.constants])
        path = self._origin and self._origin.path
        if self._must_apply and self.classes.keys().isdisjoint([*own, *recipe.constants]):
            cause = (
                f"it has class names for {list(self.classes)}, and the features are {list(own)}."
            )
            raise SchemaError(cause, path=path)
        for name in self.classes.keys() & recipe.constants.keys():
            row = _labelled(
                as_source({name: [recipe.constants[name]]}), {name: self.classes[name]}, path
            )
            recipe = dataclasses.replace(
                recipe,
                constants=recipe.constants | {name: read_rows(row, 0, 1)[name][0]},
                declared=inheriting(row.features() | recipe.declared, row.features()),
            )
        wanted = {own[name]: each for name, each in self.classes.items() if name in own}
        named = [own[name] for name in self._named if name in own]
        return _labelled(source, wanted, path, named), recipe


def _labelled(
    source: Source,
    wanted: Mapping[str, Names | None],
    origin: str | None,
    named: Container[str] = (),
) -> Source:
    """Return the source with its `wanted` features as class numbers. This reads it once."""
    if not wanted:
        return source
    few = source.with_only(list(wanted))
    features = infer_features(few, AllBut(wanted))
    check_meanings(features)
    own = {name: meaning_of(feature).class_names for name, feature in features.items()}
    changing = [n for n, given in wanted.items() if not own[n] or given not in (None, own[n])]
    for name in changing:
        if not (is_text(features[name]) or array_dtype(features[name]).kind in "biu"):
            cause = f"a label is text or an integer, and this is {features[name].dtype}."
            raise SchemaError(cause, feature=name)
    numberings = {
        name: _numbering(name, rows, own[name], wanted[name], origin)
        for name, rows in _first_rows(few.chunks() if changing else (), changing).items()
    }
    for name, (_, numbers) in numberings.items():
        moved = [(v, n) for v, n in numbers.items() if isinstance(v, int) and v != n]
        if moved and not own[name] and name not in named:  # They may be class numbers already.
            cause = "its integers are taken for the names of classes, so {} becomes {}."
            fix = f"Say so with {option('label')}, or append numbers with `write`."
            warn(UserWarning(f"feature {name!r}: {cause.format(*moved[0])} {fix}"))
    return Transformed(source, _NumberClasses(numberings, features)) if numberings else source


def _first_rows(chunks: Iterable[Columns], names: list[str]) -> dict[str, dict[Any, int]]:
    """Return each feature's distinct values, with the first row that has each."""
    found: dict[str, dict[Any, int]] = {name: {} for name in names}
    first = 0
    for chunk in chunks:
        for name, rows in found.items():
            column = chunk.get(name, [])
            is_plain = type(column) is np.ndarray and column.ndim == 1
            cells = as_array(column).tolist() if is_plain else cells_of(without_nan(column))
            for row, cell in enumerate(cells, first):
                if type(cell) in (str, int):
                    rows.setdefault(cell, row)
                elif cell is not None:
                    cell = innermost(cell) if isinstance(cell, Ragged) else to_array(cell)
                    for value in cell.reshape(-1).tolist():
                        rows.setdefault(value, row)
        first += chunk_rows(chunk)
    return found


def _numbering(
    name: str, rows: dict[Any, int], own: Names, given: Names | None, origin: str | None
) -> _Numbering:
    is_numbers = all(isinstance(value, int) for value in rows)
    # A negative number is how Hugging Face and TFDS say "no label".
    kept = {value: value for value in rows if own and value < 0}
    words = {value: _word(value, own) for value in rows if value not in kept}
    if given is None:
        ordered = (
            [words[value] for value in sorted(words)] if is_numbers else sorted(words.values())
        )
        given = tuple(dict.fromkeys(ordered))
        _warn_of_lookalikes(name, given)
        _warn_of_words_for_no_label(name, given)
    numbers = {word: number for number, word in enumerate(given)}
    if is_numbers and not own and not any(word.lstrip("-").isdigit() for word in given):
        kept |= {v: v for v in rows if type(v) is int and -1 <= v < len(given)}  # Numbered already.
    for value, word in words.items():
        if value not in kept and word not in numbers:
            cause = f"{word!r:.100} is none of the classes of {origin}, {list(given)!s:.200}."
            raise SchemaError(cause, record=rows[value], feature=name)
    return _Numbering(given, {v: kept[v] if v in kept else numbers[words[v]] for v in rows})


def _warn_of_lookalikes(name: str, classes: Names) -> None:
    spellings: dict[str, list[str]] = {}
    for word in classes:
        folded = unicodedata.normalize("NFKC", word).casefold()
        visible = (c for c in folded if not c.isspace() and unicodedata.category(c) != "Cf")
        spellings.setdefault("".join(visible), []).append(word)
    if alike := [each for each in spellings.values() if len(each) > 1]:
        cause = "differ only by spaces, letter case or Unicode form, and each becomes a class"
        warn(UserWarning(f"feature {name!r}: the names {alike!a:.300} {cause}."))


def _warn_of_words_for_no_label(name: str, classes: Names) -> None:
    if words := [word for word in classes if word.strip().lower() in _WORDS_FOR_NO_LABEL]:
        cause = f"the names {words!a:.300} may mean that there is no label, and become classes."
        warn(UserWarning(f"feature {name!r}: {cause} Only an empty cell or a null is missing."))


def _word(value: Any, own: Names) -> str:
    if own and value < len(own):
        return str(own[value])
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


class _NumberClasses(Step):
    def __init__(self, numberings: dict[str, _Numbering], given: Mapping[str, Feature]) -> None:
        self._numberings = numberings
        self._features = {
            name: with_meaning(_of_numbers(given[name]), Meaning(each.names))
            for name, each in numberings.items()
        }

    def apply(
        self, columns: Columns, delivered: Mapping[str, Feature], context: ReadContext
    ) -> Columns:
        numbered = copy.copy(columns)
        for name in self._numberings.keys() & columns.keys():
            try:
                numbered[name] = self._numberings[name].column(columns[name])
            except SchemaError as error:
                raise located(error, feature=name) from None
        return numbered

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return {**given, **self._features}

    def fingerprint(self) -> object:
        return repr(self._numberings)


def _of_numbers(feature: Feature) -> Feature:
    encoding = "list" if feature.encoding == "raw" else feature.encoding
    optional = feature.optional or feature is UNTYPED
    return replace(feature, dtype="int64", encoding=encoding, optional=optional, default=None)
