"""What `convert`'s options do to a source: new names, values, shapes and features."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._columns.casting import kind_of, to_array
from .._columns.columns import Column, Columns, cells_of, row_count
from .._columns.feature import Feature, Shape, array_dtype, renamed_features, replace
from .._columns.infer_values import profile_column
from .._columns.ragged import Ragged, ragged_of
from .._columns.schema import infer_features
from .._columns.source import Source
from .._errors import SchemaError, located

EVERY_FLOAT = ""  # Stands in `fill_nan` for all the float features that are not named.


@dataclass(frozen=True)
class Recipe:
    """Applied in this order. All names after `rename` are the new ones."""

    rename: dict[str, str] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    reshape: dict[str, Shape] = field(default_factory=dict)
    standardize: dict[str, dict[str, float]] = field(default_factory=dict)
    scale: dict[str, float] = field(default_factory=dict)
    fill_nan: dict[str, float] = field(default_factory=dict)
    cast: dict[str, Any] = field(default_factory=dict)
    encodings: dict[str, str] = field(default_factory=dict)
    declared: dict[str, Feature] = field(default_factory=dict)

    def applied_to(self, source: Source) -> Source:
        return source if self == Recipe() else _Prepared(source, self)

    def features(self, source: Source) -> dict[str, Feature]:
        old_names = {new: old for old, new in self.rename.items()}
        unread = {old_names.get(name, name) for name in self.declared}
        found = infer_features(source, unread)
        names = [self.rename.get(name, name) for name in found]
        _check_names(self.rename, [*found, *unread])
        for name in [*names, *self.constants]:
            if [*names, *self.constants].count(name) > 1:
                raise SchemaError("two features would have this name.", feature=name)
        features = renamed_features(found, self.rename)
        features.update(
            {n: profile_column([value]).feature() for n, value in self.constants.items()}
        )
        features.update(self.declared)
        changes = (self.reshape, self.standardize, self.scale, self.cast, self.encodings)
        for named in (*changes, self.fill_nan.keys() - {EVERY_FLOAT}):
            _check_names(named, list(features))
        for name in {name: None for named in changes for name in named}:
            try:
                features[name] = self._changed(name, features[name])
            except SchemaError as error:
                raise located(error, feature=name) from None
        return features

    def _changed(self, name: str, feature: Feature) -> Feature:
        changes: dict[str, Any] = {}
        if name in self.standardize or name in self.scale:
            if kind_of(array_dtype(feature)) not in "biuf":
                raise SchemaError(
                    f"only numbers can be standardised or scaled, not {feature.dtype}."
                )
            if name not in self.declared:
                changes["dtype"] = "float64" if feature.dtype == np.float64 else "float32"
        if name in self.cast:
            changes["dtype"] = self.cast[name]
        if name in self.reshape:
            changes["shape"] = self.reshape[name]
        keeps_encoding = name in self.declared or feature.encoding == "steps"
        keeps_encoding |= feature.encoding == "tensor" and not feature._inferred
        encoding = self.encodings.get(name, feature.encoding if keeps_encoding else None)
        return replace(feature, **changes, encoding=encoding)

    def apply(self, chunk: Columns) -> Columns:
        rows = row_count(chunk)
        columns = {self.rename.get(name, name): column for name, column in chunk.items()}
        columns.update({name: [value] * rows for name, value in self.constants.items()})
        for name, column in columns.items():
            try:
                if name in self.reshape:
                    column = _reshaped(column, self.reshape[name])
                if name in self.standardize or name in self.scale or self._fill(name) is not None:
                    column = _mapped(column, lambda values, name=name: self._numbers(name, values))
            except SchemaError as error:
                raise located(error, feature=name) from None
            columns[name] = column
        return columns

    def _fill(self, name: str) -> float | None:
        return self.fill_nan.get(name, self.fill_nan.get(EVERY_FLOAT))

    def _numbers(self, name: str, values: Array) -> Array:
        if name in self.standardize or name in self.scale:
            moments = self.standardize.get(name, {"mean": 0.0, "std": 1.0})
            values = (values.astype(np.float64) - moments["mean"]) / (moments["std"] or 1.0)
            values = values * self.scale.get(name, 1.0)
        fill = self._fill(name)
        if fill is not None and kind_of(values.dtype) in "fO":
            values = np.where(values != values, np.asarray(fill, values.dtype), values)
        return np.asarray(values)

    def metadata(self) -> dict[str, Any]:
        steps = {"standardize": self.standardize, "scale": self.scale, "fill_nan": self.fill_nan}
        return {step: settings for step, settings in steps.items() if settings}


def _check_names(named: Any, available: list[str]) -> None:
    for name in named:
        if name not in available:
            raise SchemaError(f"there is no such feature. There are {available}.", feature=name)


def _mapped(column: Column, function: Callable[..., Array]) -> Column:
    if isinstance(column, Ragged):
        return ragged_of(function(column.values), column.row_splits, column._missing)
    if np.ma.isMaskedArray(column):
        return np.ma.MaskedArray(function(column.data), column.mask)
    if isinstance(column, np.ndarray):
        return function(column)
    return [
        cell
        if cell is None
        else _mapped(cell, function)
        if isinstance(cell, Ragged)
        else function(to_array(cell))[()]
        for cell in column
    ]


def _reshaped(column: Column, shape: Shape) -> Column:
    def sizes_for(given: tuple[int, ...]) -> list[int]:
        unit, count = math.prod(size for size in shape if isinstance(size, int)), math.prod(given)
        sizes = [size if isinstance(size, int) else count // max(unit, 1) for size in shape]
        if math.prod(sizes) != count:
            raise SchemaError(f"the shape {given} cannot be reshaped to {shape}.")
        return sizes

    if isinstance(column, np.ndarray):
        return column.reshape(len(column), *sizes_for(column.shape[1:]))
    arrays = [None if cell is None else to_array(cell) for cell in cells_of(column)]
    return [
        None if array is None else array.reshape(sizes_for(array.shape))[()] for array in arrays
    ]


class _Prepared(Source):
    def __init__(self, source: Source, recipe: Recipe) -> None:
        self._source, self._recipe, self.length = source, recipe, source.length
        self._features: dict[str, Feature] | None = None

    def read(self, start: int, stop: int) -> Columns:
        return self._recipe.apply(self._source.read(start, stop))

    def chunks(self) -> Iterator[Columns]:
        return map(self._recipe.apply, self._source.chunks())

    def part(self, start: int, stop: int) -> Source:
        return _Prepared(self._source.part(start, stop), self._recipe)

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        if self._features is None:
            self._features = self._recipe.features(self._source)
        return dict(self._features)

    def expected_rows(self) -> int | None:
        return self._source.expected_rows()

    def metadata(self) -> dict[str, Any]:
        return {**self._source.metadata(), **self._recipe.metadata()}

    def fingerprint(self) -> str | None:
        inner = self._source.fingerprint()
        return inner and inner + repr(self._recipe)
