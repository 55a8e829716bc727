"""Arrow tables of one schema as chunks of columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._errors import SchemaError, located, warn
from .._hints import hint, option
from .._schema.casting import nat_of
from .._schema.column import Column, Columns, map_innermost, with_gaps
from .._schema.export_note import NAME_KEY, NOTE_KEY, noted_feature
from .._schema.feature import (
    Feature,
    array_dtype,
    inferred,
    is_text,
    may_be_missing,
    replace,
    with_meaning,
    without_dimensions,
)
from .._schema.infer import Profile, Survey, profile_column
from .._schema.inputs import arrow_cells, as_column
from .._schema.meaning import Meaning
from .._schema.meaning_in_metadata import CLASS_NAMES, with_meanings_from
from .._schema.nested_lists import Items, evened
from .._schema.nested_objects import Nesting
from .._schema.ragged import Ragged, innermost, missing_rows, ragged_of
from .leaves import ArrowLeaf, is_wide_decimal, leaves_of
from .notes import class_names_in, hugging_face_types, noted_metadata
from .values import decoded, text_dtype, values_of
from .writer import stored_dtype


def named_leaves(fields: Iterable[Any], *, whole: bool) -> list[tuple[str, ArrowLeaf]]:
    """List the features of some fields. Two may have one name."""
    leaves = [leaf for field in fields for leaf in leaves_of(field, whole=whole)]
    notes = [(leaf.field.metadata or {}).get(NAME_KEY.encode(), b"").decode() for leaf in leaves]
    return [
        (noted if noted.replace("\0", "\\0") == leaf.name else leaf.name, leaf)
        for noted, leaf in zip(notes, leaves, strict=True)
    ]


def meant_features(schema: Any) -> dict[str, Feature]:
    """Return the features to which our notes or Hugging Face's give a meaning."""
    reader = ArrowReader(schema, dict(named_leaves(schema, whole=False)), Nesting())
    return reader.labels() | reader.noted


class ArrowReader:
    """Converts the chosen `leaves` of tables that have this schema.

    A list type becomes a varying dimension. With `even`, it becomes a fixed one if all its rows are
    equally long, as a Python list does.
    """

    def __init__(
        self, schema: Any, leaves: dict[str, ArrowLeaf], nesting: Nesting, *, even: bool = False
    ) -> None:
        self.leaves, self._nesting, self._even = leaves, nesting, even
        self.columns = list(dict.fromkeys(leaf.column for leaf in leaves.values()))
        counts = Counter(schema.names)
        for name in (name for name in self.columns if counts[name] > 1):
            raise SchemaError("two columns have this name.", path=nesting.path, feature=name)
        self.schema = schema
        self._described = hugging_face_types(schema)
        noted = {name: _noted(leaf) for name, leaf in leaves.items()}
        self.noted = {name: without_dimensions(f, leaves) for name, f in noted.items() if f}
        # An older export has its statistics in the metadata alone.
        older = {key: each for key, each in noted_metadata(schema).items() if key != CLASS_NAMES}
        self.noted = with_meanings_from(older, self.noted)
        self._unembedded = [
            name
            for name in leaves
            if name.endswith("/bytes") and name.removesuffix("/bytes") in self._described
        ]

    def with_only(self, names: Iterable[str]) -> ArrowReader:
        leaves = {name: self.leaves[name] for name in names}
        return ArrowReader(self.schema, leaves, self._nesting, even=self._even)

    def warn_of_lost_types(self) -> None:
        for name, leaf in self.leaves.items():
            if leaf.lost:
                self._warn(
                    f"{name!r} is of the type {leaf.lost}, and only its stored values are kept."
                )

    def _warn(self, cause: str) -> None:
        warn(UserWarning(f"{self._nesting.path}: {cause}" if self._nesting.path else cause))

    def columns_of(self, table: Any, names: Iterable[str] | None = None) -> Columns:
        """Convert a table, or make a chunk of no rows from None."""
        import pyarrow

        arrays: dict[str, Any] = {}
        columns = {}
        for name in self.leaves if names is None else names:
            leaf = self.leaves[name]
            try:
                if leaf.column not in arrays:
                    arrays[leaf.column] = self._in_one_piece(table, leaf.column)
                columns[name] = self._column(name, leaf, arrays[leaf.column])
            except pyarrow.ArrowException as error:
                cause = f"its type, {leaf.field.type}, cannot be read: {error}"
                raise SchemaError(cause, path=self._nesting.path, feature=name) from None
            except SchemaError as error:
                raise located(error, path=self._nesting.path, feature=name) from None
        return columns

    def _in_one_piece(self, table: Any, column: str) -> Any:
        import pyarrow

        pieces = [] if table is None else table[column].chunks
        if not pieces:
            return pyarrow.nulls(0, self.schema.field(column).type)
        return pieces[0] if len(pieces) == 1 else pyarrow.concat_arrays(list(map(decoded, pieces)))

    def _column(self, name: str, leaf: ArrowLeaf, array: Any) -> Column:
        from pyarrow import compute, types

        if self._nesting.whole and (types.is_nested(leaf.kind) or types.is_time(leaf.kind)):
            return arrow_cells(compute.struct_field(array, list(leaf.path)) if leaf.path else array)
        items = values_of(array, leaf.path)
        if name in self._unembedded:
            self._check_embedded(name, leaf, array, items)
        if feature := self.noted.get(name):
            items = _restored(items, feature)
        if isinstance(items, Ragged):
            items = self._nesting.lists(name, items, of_objects=leaf.of_objects)
            items = evened(items) if self._may_be_fixed(leaf) else items
        return as_column(items) if _holds_objects(items) else items

    def _may_be_fixed(self, leaf: ArrowLeaf) -> bool:
        """Return True if equally long lists may become a fixed first dimension."""
        is_plain = leaf.shape[:1] == (None,) and None not in leaf.shape[1:]
        return not leaf.of_objects and (self._even or not is_plain)

    def _check_embedded(self, name: str, leaf: ArrowLeaf, array: Any, contents: Items) -> None:
        """Warn of Hugging Face images and audio that have only a path, and no bytes."""
        absent = np.ma.getmaskarray(innermost(contents))
        if absent.any() and leaf.path[-1] == 0:
            paths = innermost(values_of(array, (*leaf.path[:-1], 1)))
            if (absent & ~np.ma.getmaskarray(paths)).any():
                self._unembedded = [each for each in self._unembedded if each != name]
                outer = name.removesuffix("/bytes")
                load = option("load", {outer: f"FOLDER/{{{outer}/path}}"}, library="sources.load")
                fix = hint("Add their files with {}.", load)
                self._warn(f"some of {outer!r} are only paths, so {name!r} is missing there. {fix}")

    def labels(self) -> dict[str, Feature]:
        """Return the features that Hugging Face has class names for."""
        # Where other columns still have our notes, one that lacks its own has been replaced.
        is_ours = {field.name: NOTE_KEY.encode() in (field.metadata or {}) for field in self.schema}
        has_notes = any(is_ours.values())
        kept = [n for n, leaf in self.leaves.items() if is_ours[leaf.column] or not has_notes]
        names = {name: class_names_in(self._described.get(name, {})) for name in kept}
        return {
            name: with_meaning(inferred(Feature("int64", self.leaves[name].shape)), Meaning(each))
            for name, each in names.items()
            if each
        }

    def features(self, complete: Container[str], doubtful: Container[str]) -> dict[str, Feature]:
        """Return the features that follow from the schema.

        The `complete` columns are known to hold no null, and the `doubtful` ones may hold some.
        """
        typed = [
            name
            for name, leaf in self.leaves.items()
            if leaf.column in complete and name not in self.noted and self._is_told_by_type(leaf)
        ]
        features = Survey().including(self.columns_of(None, typed), 1).features()
        for name, feature in self.noted.items():
            # A null among times is NaT. Inside lists, Parquet counts an empty one as a null.
            is_excused = (
                array_dtype(feature).kind in "Mm" or feature.shape or may_be_missing(feature)
            )
            has_nulls = self.leaves[name].column in doubtful and not is_excused
            features[name] = replace(feature, optional=True) if has_nulls else feature
        return {name: features[name] for name in self.leaves if name in features}

    def _is_told_by_type(self, leaf: ArrowLeaf) -> bool:
        from pyarrow import types

        kind = leaf.kind
        if None in leaf.shape and (None in leaf.shape[1:] or self._may_be_fixed(leaf)):
            return False
        if types.is_decimal(kind):
            return not is_wide_decimal(kind)
        is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
        is_time = types.is_temporal(kind) and not types.is_time(kind)
        return bool(is_number or is_time or text_dtype(kind))

    def deep_feature(self, name: str, profile: Profile) -> Feature:
        """Make the feature for lists of lists.

        If all were empty, take the dtype from Arrow's type.
        """
        if profile.dtype is None:
            leaf = self.leaves[name]
            values = innermost(values_of(self._in_one_piece(None, leaf.column), leaf.path))
            dtype = profile_column(values).dtype or "bytes"
            profile = Profile(dtype, leaf.shape, profile.optional)
        return profile.feature()

    def deep_lists(self) -> list[str]:
        """Name the columns that hold lists of lists.

        Their encoding depends on all of their rows.
        """
        deep = [name for name, leaf in self.leaves.items() if None in leaf.shape[1:]]
        return [name for name in deep if name not in self.noted and not self._nesting.whole]

    def profiles(self, complete: Container[str]) -> dict[str, Profile | None]:
        """Infer each column's dtype and shape from its Arrow type, without looking at the rows."""
        return {
            name: Profile(
                shape=leaf.shape or None, optional=not leaf.shape and leaf.column not in complete
            )
            for name, leaf in self.leaves.items()
        }


def _holds_objects(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.hasobject


def _noted(leaf: ArrowLeaf) -> Feature | None:
    """Return the feature that `export` saved in the metadata, unless the type has changed since."""
    from pyarrow import from_numpy_dtype, types

    feature = noted_feature((leaf.field.metadata or {}).get(NOTE_KEY.encode()), exact=True)
    if feature is None or leaf.of_objects:
        return None
    stored = stored_dtype(feature)
    if is_text(feature):
        fits = text_dtype(leaf.kind) == ("U" if feature.dtype == "str" else "S")
    else:  # Parquet changes the unit of some times.
        fits = (
            types.is_temporal(leaf.kind)
            if stored.kind in "Mm"
            else leaf.kind == from_numpy_dtype(stored)
        )
    rank = len(feature.shape) + (array_dtype(feature).kind == "c")
    return feature if fits and rank == len(leaf.shape) else None


def _restored(items: Items, feature: Feature) -> Items:
    """Undo what `ArrowWriter` does for the values that Arrow has no type for."""
    dtype = array_dtype(feature)
    if dtype.kind == "c":
        return _from_pairs(items, dtype, len(feature.shape))
    if dtype.kind not in "Mm":
        return items
    if stored_dtype(feature).kind == "i":
        return map_innermost(items, lambda ticks: ticks.view(dtype))
    is_missing = feature.optional and feature.default is None and not isinstance(items, Ragged)
    return items if is_missing else map_innermost(items, _with_nat)


def _with_nat(times: Array) -> Array:
    return np.asarray(np.ma.filled(times, nat_of(times.dtype)))


def _from_pairs(items: Items, dtype: np.dtype[Any], rank: int) -> Items:
    if isinstance(items, Ragged) and rank:
        return ragged_of(
            _from_pairs(items.values, dtype, rank - 1), items.row_splits, items._missing
        )
    if isinstance(items, Ragged):
        return with_gaps(np.ascontiguousarray(items.values).view(dtype), missing_rows(items))
    numbers = np.ascontiguousarray(np.asarray(items)).view(dtype)[..., 0]
    return np.ma.MaskedArray(numbers, items.mask[..., 0]) if np.ma.is_masked(items) else numbers
