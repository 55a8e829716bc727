"""What `convert`'s options do to a source: new names, values, shapes and features."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._dataset.steps.base import ReadContext, Step
from .._errors import PrecisionWarning, SchemaError, hinting_at, located, warn
from .._hints import cast_to, option
from .._schema.casting import cast, kind_of
from .._schema.column import (
    Column,
    Columns,
    approximate_bytes,
    cells_of,
    map_values,
    object_array,
    only_present,
    present_rows,
    row_count,
    take_rows,
)
from .._schema.errors import check_names
from .._schema.feature import (
    LAYOUTS,
    Feature,
    Shape,
    array_dtype,
    as_declared,
    has_steps,
    is_nested,
    renamed_features,
    replace,
    with_meaning,
)
from .._schema.infer import Profile, profile_column
from .._schema.inputs import uniquely_named
from .._schema.meaning import Meaning, Moments, Scaling
from .._schema.ragged import innermost
from .._schema.to_array import to_array
from .._source.any_data import as_source
from .._source.base import Source, infer_features
from .._source.chunks import CHUNK_BYTES, chunk_rows
from ..sources._transformed import Transformed

EVERY_FLOAT = ""  # Stands in `fill_nan` for all the float features that are not named.
_FILL_MISSING = "To fill missing values, give the feature a default in the schema."
_QUOTED_NUMBER = re.compile(r"[-+]?[0-9]{1,40}(?P<fraction>(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?)")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The user's changes, applied in this order. All names after `rename` are the new ones.

    `declared` features stand in for inferred ones, before any of the changes from `reshape` on.
    """

    rename: dict[str, str] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    reshape: dict[str, Shape] = field(default_factory=dict)
    standardize: dict[str, tuple[Scaling, ...]] = field(default_factory=dict)
    scale: dict[str, float] = field(default_factory=dict)
    fill_nan: dict[str, float] = field(default_factory=dict)
    cast: dict[str, Any] = field(default_factory=dict)
    encodings: dict[str, str] = field(default_factory=dict)
    declared: dict[str, Feature] = field(default_factory=dict)
    warned: set[object] = field(default_factory=set, init=False, repr=False, compare=False)

    def applied_to(self, source: Source) -> Source:
        return source if self == Recipe() else Transformed(source, _ApplyRecipe(self))

    def meanings_before(self, source: Source) -> dict[str, Meaning]:
        """Return the meaning that each of the source's features has so far, by its new name."""
        known = {name: feature._meaning for name, feature in source.preferred_features().items()}
        return {self.rename.get(name, name): known.get(name, Meaning()) for name in source.names()}

    def features(self, source: Source) -> dict[str, Feature]:
        old_names = {new: old for old, new in self.rename.items()}
        unread = {old_names.get(name, name) for name in self.declared}
        found = self._inferred(source, unread)
        check_names(self.rename, [*found, *unread])
        kept = [name for name in unread if self.rename.get(name, name) not in self.constants]
        names = [self.rename.get(name, name) for name in [*found, *kept]]
        uniquely_named((name, None) for name in [*names, *self.constants])
        features = renamed_features(found, self.rename)
        constants = as_source({name: [value] for name, value in self.constants.items()})
        typed = {**self._inferred(constants, set(self.declared)), **self.declared}
        features.update({name: typed[name] for name in self.constants})
        original = dict(features)
        meant = renamed_features(source.preferred_features(), self.rename)
        features.update(as_declared(self.declared, meant))
        changes = (self.reshape, self.standardize, self.scale, self.cast, self.encodings)
        for named in (*changes, self.fill_nan.keys() - {EVERY_FLOAT}):
            check_names(named, list(features))
        for name in {name: None for named in changes for name in named}:
            try:
                features[name] = self._changed(name, features[name])
            except SchemaError as error:
                raise located(error, feature=name) from None
        floats = {name for name, each in features.items() if kind_of(array_dtype(each)) == "f"}
        floats |= {name for name, f in original.items() if kind_of(array_dtype(f)) == "f"}
        for name in self.fill_nan:
            if not (floats if name == EVERY_FLOAT else name in floats):
                cause = f"{option('fill_nan')} applies to floats, and there are none here."
                raise SchemaError(cause, feature=name or None, hint=_FILL_MISSING)
        return features

    def _inferred(self, source: Source, unread: set[str]) -> dict[str, Feature]:
        """Infer the features.

        Where that fails for empty or uneven lists, use `cast` and `encodings`.
        """
        helped: dict[str, Feature] = {}
        while True:
            try:
                return {**infer_features(source, {*unread, *helped}), **helped}
            except SchemaError as error:
                old = str(error.feature)
                name = self.rename.get(old, old)
                dtype, steps = (
                    self.cast.get(name),
                    LAYOUTS[self.encodings.get(name, "list")].is_steps,
                )
                if old in helped or (dtype is None and not steps):
                    raise hinting_at(error, name) from None
                try:
                    helped[old] = _feature_with_help(source, old, dtype, steps)
                except SchemaError as inner:
                    raise located(inner, path=error.path, feature=old) from None

    def _changed(self, name: str, feature: Feature) -> Feature:
        changes: dict[str, Any] = {}
        if name in self.standardize or name in self.scale:
            if kind_of(array_dtype(feature)) not in "biuf":
                raise SchemaError(
                    f"only numbers can be standardised or scaled, not {feature.dtype}.",
                    hint="Cast it in a conversion of its own first." if name in self.cast else None,
                )
            if name not in self.declared:
                changes["dtype"] = "float64" if feature.dtype == np.float64 else "float32"
        if name in self.cast:
            changes["dtype"] = self.cast[name]
        if name in self.reshape:
            changes["shape"] = self.reshape[name]
        keeps_encoding = name in self.declared or has_steps(feature) or is_nested(feature)
        keeps_encoding |= feature.encoding == "tensor" and not feature._inferred
        encoding = self.encodings.get(name, feature.encoding if keeps_encoding else None)
        feature = replace(feature, **changes, encoding=encoding)
        if not (scalings := self._scalings(name)):
            return feature
        for channels in (each.channels for each in scalings if isinstance(each, Moments)):
            if channels is not None and feature.shape[-1:] != (channels,):
                cause = f"its statistics are for {channels} channels, and it is {feature}."
                raise SchemaError(cause)
        return with_meaning(feature, Meaning(scalings=feature._meaning.scalings + scalings))

    def _scalings(self, name: str) -> tuple[Scaling, ...]:
        factor = (self.scale[name],) if name in self.scale else ()
        return (*self.standardize.get(name, ()), *factor)

    def apply(self, chunk: Columns) -> Columns:
        rows = chunk_rows(chunk)
        columns = uniquely_named((self.rename.get(n, n), column) for n, column in chunk.items())
        columns.update({name: [value] * rows for name, value in self.constants.items()})
        for name, column in columns.items():
            try:
                if name in self.cast and _is_number(self.cast[name]) and _may_hold_text(column):
                    column = map_values(column, _unquoted)
                if name in self.reshape:
                    column = _reshaped(column, self.reshape[name])
                if name in self.standardize or name in self.scale or self._fill(name) is not None:
                    column = map_values(column, partial(self._numbers, name))
            except SchemaError as error:
                raise located(error, feature=name) from None
            columns[name] = column
        return columns

    def _fill(self, name: str) -> float | None:
        return self.fill_nan.get(name, self.fill_nan.get(EVERY_FLOAT))

    def warn_of_unfilled(self, features: Mapping[str, Feature]) -> None:
        """Warn that `fill_nan` leaves missing values, which pandas would show as NaN."""
        numbers = {n: f for n, f in features.items() if kind_of(array_dtype(f)) in "iuf"}
        names = [n for n, f in numbers.items() if f.optional and self._fill(n) is not None]
        if names and self._is_first_warning("unfilled", *names):
            cause = f"{option('fill_nan')} replaces NaN, and leaves any missing values of {names}."
            warn(UserWarning(f"{cause} {_FILL_MISSING}"))

    def _numbers(self, name: str, values: Array) -> Array:
        if name in self.standardize or name in self.scale:
            self._warn_of_large_integers(name, values)
            values = values.astype(np.float64)
            for each in self._scalings(name) if values.size else ():
                values = each.applied(values) if isinstance(each, Moments) else values * each
        fill = self._fill(name)
        if fill is not None and kind_of(values.dtype) in "fO":
            fills = cast(np.asarray(fill), values.dtype) if values.dtype.kind != "O" else fill
            values = np.where(values != values, fills, values)
        return np.asarray(values)

    def _warn_of_large_integers(self, name: str, values: Array) -> None:
        """Warn of integers that float64 arithmetic, or a float32 result, would round."""
        if values.dtype.kind not in "iu" or not values.size:
            return
        largest = max(-int(values.min()), int(values.max()))
        narrow = not any(name in each for each in (self.standardize, self.cast, self.declared))
        if largest > (2**24 if narrow else 2**53) and self._is_first_warning("rounded", name):
            fix = f" {cast_to('float64', name)} keeps them apart." * (largest <= 2**53)
            cause = f"integers as large as {largest} are rounded to floats, and may become equal."
            warn(PrecisionWarning(f"feature {name!r}: {cause}{fix}"))

    def _is_first_warning(self, *topic: str) -> bool:
        """Say each thing once, though a recipe is applied to many chunks and parts."""
        is_first = topic not in self.warned
        self.warned.add(topic)
        return is_first


def _is_number(dtype: Any) -> bool:
    return not isinstance(dtype, str) and kind_of(dtype) in "iuf"


def _may_hold_text(column: Column) -> bool:
    values = innermost(column)
    if isinstance(values, list):
        return not {str, list}.isdisjoint(map(type, values))
    return values.dtype.kind in "OU"


def _unquoted(values: Array) -> Array:
    """Read numbers that are text, as JSON has large ones. Other text stays, to be refused."""

    def number(item: Any) -> Any:
        match = _QUOTED_NUMBER.fullmatch(item) if isinstance(item, str) else None
        return item if match is None else float(item) if match["fraction"] else int(item)

    if values.dtype.kind not in "OU":
        return values
    return object_array(list(map(number, values.reshape(-1).tolist()))).reshape(values.shape)


def _feature_with_help(source: Source, name: str, dtype: Any, steps: bool) -> Feature:
    """Infer a feature that plain inference refused, given its `dtype` or that it has `steps`."""
    profile, optional = Profile(), False
    for chunk in source.chunks():
        cells = cells_of(chunk.get(name, [None] * chunk_rows(chunk)))
        present = only_present(cells, present_rows(cells))
        optional |= len(present) < len(cells)
        if steps and not all(isinstance(cell, list | tuple | np.ndarray) for cell in present):
            raise SchemaError("steps need a list in each record.")
        items = [step for cell in present for step in cell] if steps else present
        if dtype is not None:
            shapes = {to_array(item).shape for item in items}
            items = [[] if shape == (0,) else np.broadcast_to(False, shape) for shape in shapes]
        profile = profile.merged(profile_column(items))
    shape = tuple(size or None for size in profile.shape or ())
    dtype = profile.dtype if dtype is None else dtype
    step = Profile(dtype, shape, optional).feature()
    return replace(step, shape=(None, *shape), encoding="steps") if steps else step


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


class _ApplyRecipe(Step):
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._features: dict[str, Feature] | None = None

    def apply_in_parts(self, columns: Columns, context: ReadContext) -> Iterator[Columns]:
        """Yield the changed chunk, in several parts if a large constant would make it too large."""
        most = max(CHUNK_BYTES // max(approximate_bytes(self._recipe.constants), 1), 1)
        if row_count(columns) <= most:
            yield self._recipe.apply(columns)
            return
        for start in range(0, row_count(columns), most):
            yield self._recipe.apply(take_rows(columns, slice(start, start + most)))

    def source_names(self, source: Source) -> list[str]:
        return list(self.source_features(source, ()))

    def source_features(self, source: Source, declared: Container[str]) -> dict[str, Feature]:
        if self._features is None:
            self._features = self._recipe.features(source)
            self._recipe.warn_of_unfilled(self._features)
        return dict(self._features)

    def preferred_features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return {}

    def metadata(self, given: dict[str, Any]) -> dict[str, Any]:
        return given | ({"fill_nan": self._recipe.fill_nan} if self._recipe.fill_nan else {})

    def fingerprint(self) -> object:
        return repr(self._recipe)
