"""The step of `Dataset.map`: a user's function of batches, held to one schema."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._cores.pickling import Sendable
from ..._encoding.conform import conformed, exact_feature
from ..._encoding.deferred import finished
from ..._encoding.schema import Schema
from ..._errors import SchemaError, located, warn
from ..._schema.column import Column, Columns, cells_of, join_batches, row_count, slicer
from ..._schema.errors import check_names
from ..._schema.feature import (
    Feature,
    as_declared,
    fixed_shape,
    meaning_of,
    ragged_tail,
    with_meaning,
    without_dimensions,
)
from ..._schema.inputs import as_named_column, named_columns
from ..._schema.meaning import DROPPED, NO_MEANING
from ..._schema.origins import same_values, warn_of_dropped
from .base import ReadContext, Step

SAMPLE_ROWS = 16


class Map(Step):
    """`number` is its place among the steps, so that each has random values of its own."""

    expands = runs_user_code = True

    def __init__(
        self, function: Callable[..., Any], is_random: bool, reads: list[str] | None, number: int
    ) -> None:
        if not callable(function):
            raise TypeError(f"map takes a function of a batch, not {function!r:.60}")
        self._function, self.is_random, self.reads = function, bool(is_random), reads
        self._number = number
        self._features: dict[str, Feature] = {}
        self._passed: dict[str, str] = {}  # The old name of each column that is handed on as it is.

    def __repr__(self) -> str:
        function = self._function
        name = getattr(function, "__qualname__", type(function).__qualname__)
        return f"Map({name}, {self.is_random}, {self.reads}, {self._features})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_function": Sendable(self._function, "map's function")}

    def fingerprint(self) -> object:
        return self._function

    def declare(self, schema: Mapping[str, Feature], given: Mapping[str, Feature]) -> None:
        """Take the user's output features. One of the `given` ones keeps its whole meaning."""
        features = {name: without_dimensions(each) for name, each in Schema(schema).items()}
        same = {n: f for n, f in given.items() if n in features and _same_meaning(f, features[n])}
        self._features = as_declared(features, same)
        self._drop_meanings({name: each for name, each in given.items() if name not in same})

    def infer(self, sample: Columns, given: Mapping[str, Feature]) -> None:
        """Infer the output features from a sample. An untouched column keeps its feature."""
        before = {name: _shapes(column) for name, column in sample.items()}
        meant = {n: copy.deepcopy(c) for n, c in sample.items() if given[n]._meaning != NO_MEANING}
        old_names = {id(column): name for name, column in reversed(sample.items())}
        for name, column in self._called(sample, ReadContext()).items():
            old = old_names.get(id(column))
            # It may have been changed in place.
            is_same = old is not None and _shapes(column) == before[old]
            if (
                old is not None
                and is_same
                and (old not in meant or same_values(meant[old], column))
            ):
                self._passed[name], self._features[name] = old, without_dimensions(given[old])
            else:
                self._features[name] = _feature_of(name, column, given.get(name), before.get(name))
        self._drop_meanings({n: each for n, each in given.items() if n not in self._passed})

    def _drop_meanings(self, changed: Mapping[str, Feature]) -> None:
        for name, old in changed.items():
            new = self._features.get(name)
            if new and new._meaning == NO_MEANING != old._meaning:
                self._features[name] = with_meaning(new, DROPPED)
                if old._meaning.scalings:
                    fix = "To keep that, give map() a schema= with the dataset's own feature."
                    warn_of_dropped(name, "map's function", old._meaning, fix)

    def inputs(self, wanted: list[str] | None) -> list[str] | None:
        check_names(wanted or (), self._features)
        return self.reads

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        # A schema that is inferred from more records may differ from the one that `infer` saw.
        return self._features | {
            n: without_dimensions(given[old]) for n, old in self._passed.items()
        }

    def apply(
        self, columns: Columns, delivered: Mapping[str, Feature], context: ReadContext
    ) -> Columns:
        batch = {name: finished(columns[name]) for name in self.reads or columns}
        if context.batch_size or not self.is_random:
            return self._mapped(batch, delivered, context)
        # Each row is a batch, so that its values do not depend on which others are read with it.
        slicers, rows = {name: slicer(column) for name, column in batch.items()}, []
        for row in range(row_count(batch)):
            one = {name: rows_of(slice(row, row + 1)) for name, rows_of in slicers.items()}
            try:
                rows.append(
                    self._mapped(one, delivered, context._replace(first=context.first + row))
                )
            except SchemaError as error:
                raise located(error, record=row) from None
        return join_batches(rows)

    def _called(self, batch: Columns, context: ReadContext) -> Columns:
        arguments: list[Any] = [dict(batch)]
        if self.is_random:
            place = (context.epoch, self._number, context.view, context.first)
            arguments.append(
                np.random.default_rng(np.random.SeedSequence(context.seed, spawn_key=place))
            )
        result = self._function(*arguments)
        if not isinstance(result, Mapping) or not result:
            raise TypeError(f"map's function must return a dict of columns, not {result!r:.60}")
        columns = named_columns(result)
        if row_count(columns) != row_count(batch):
            counts = f"{row_count(columns)} rows for a batch of {row_count(batch)}"
            raise SchemaError(f"map's function returned {counts}. It must keep their number.")
        return columns

    def _mapped(
        self, batch: Columns, delivered: Mapping[str, Feature], context: ReadContext
    ) -> Columns:
        labels = {n: old for n, old in self._passed.items() if _is_label(delivered[n])}
        before = {name: copy.deepcopy(batch[old]) for name, old in labels.items()}
        result = self._called(batch, context)
        for name in sorted(result.keys() ^ delivered.keys()):
            cause = (
                "returned it, and the schema lacks it" if name in result else "did not return it"
            )
            fix = f"The schema is of all that it returns, and has {list(delivered)}."
            raise SchemaError(f"map's function {cause}.", feature=name, hint=fix)
        for name in (name for name in before if not same_values(before[name], result[name])):
            cause = f"map's function changes it, though not in the first {SAMPLE_ROWS} rows"
            fix = "Give map() a schema=, so that it has no class names or the right ones."
            warn(UserWarning(f"feature {name!r}: {cause}. {fix}"))
        columns = {
            name: result[name]
            if name in self._passed
            and result[name] is batch[self._passed[name]]
            and not _holds_arrays(feature)
            else _conformed(name, feature, result[name])
            for name, feature in delivered.items()
        }
        return _apart(columns)


def _apart(columns: Columns) -> Columns:
    """Copy any column that appears under two names, so that changing one leaves the other alone."""
    names = {id(column): name for name, column in reversed(columns.items())}
    return {n: c if names[id(c)] == n else copy.deepcopy(c) for n, c in columns.items()}


def _is_label(feature: Feature) -> bool:
    return bool(feature._meaning.class_names) and not feature._meaning.is_mask


def _same_meaning(first: Feature, second: Feature) -> bool:
    return meaning_of(first) == meaning_of(second)


def _holds_arrays(feature: Feature) -> bool:
    """Tell whether its column has an array in each cell, which a function could replace."""
    return fixed_shape(feature) is None and ragged_tail(feature) is None


def _shapes(column: Column) -> list[Any]:
    return [getattr(cell, "shape", None) for cell in cells_of(column)]


def _feature_of(
    name: str, column: Any, given: Feature | None, shapes_before: list[Any] | None
) -> Feature:
    """Infer a feature from a sample. The one that was `given` under its name may tell more."""
    column = as_named_column(name, column)
    found = exact_feature(name, column)
    if given is None or not isinstance(column, list):
        return found
    same_shapes = len(found.shape) == len(given.shape) and _shapes(column) == shapes_before
    shape = without_dimensions(given).shape if same_shapes else found.shape
    optional = found.optional or (given.optional and given.default is None)
    return Feature(found.dtype, shape, optional=optional)


def _conformed(name: str, feature: Feature, column: Any) -> Column:
    try:
        return conformed(name, feature, column)
    except SchemaError as error:
        cause = f"map's function returned a value that does not fit: {error.args[0]}"
        fix = "Give map() a schema= that holds it. A size that varies is None."
        raise SchemaError(cause, record=error.record, feature=name, hint=fix) from None
