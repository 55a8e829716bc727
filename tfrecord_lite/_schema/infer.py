"""Features inferred from values in memory, and widened as more values come."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from .._codec.buffers import Array
from .._errors import SchemaError, located
from .._hints import DROP, cast_to, hint
from .casting import DType, as_time, is_nan, is_whole, kind_of, short_repr
from .column import Column, Columns, cells_of, only_present, present_rows
from .feature import (
    Feature,
    Shape,
    array_dtype,
    inferred,
    layout_of,
    list_kind,
    may_be_missing,
    nested_feature,
    replace,
    type_text,
    with_meaning,
)
from .ragged import Ragged
from .to_array import to_array


class _Untyped(Feature):
    def __reduce__(self) -> str:
        return "UNTYPED"  # It is told by identity, in other processes too.


UNTYPED = _Untyped("bytes", optional=True)  # Stands for a feature that has had no value yet.


@dataclass(frozen=True)
class Profile:
    """The dtype and shape that fit all the values seen so far. None means not known yet."""

    dtype: DType | None = None
    shape: Shape | None = None
    optional: bool = False
    only_nan: bool = False  # Beside text, such values are missing.
    example: str = field(default="", compare=False)
    is_nested: bool = False  # The lists inside one value differ in length.

    def merged(self, other: Profile) -> Profile:
        for nan, text in ((self, other), (other, self)):
            if nan.only_nan and isinstance(text.dtype, str):
                return dataclasses.replace(text, optional=True)
        with_values = [each for each in (self, other) if each.shape is not None]
        try:
            return Profile(
                _common_dtype(self.dtype, other.dtype),
                _common_shape(self, other),
                self.optional or other.optional,
                bool(with_values) and all(each.only_nan for each in with_values),
                self.example or other.example,
                self.is_nested or other.is_nested,
            )
        except (TypeError, OverflowError):
            values = f": {other.example} after {self.example}" * bool(
                self.example and other.example
            )
            raise SchemaError(f"found {other._words()} after {self._words()}{values}.") from None

    def _words(self) -> str:
        return type_text(
            self.dtype if self.dtype is not None else "an empty list", self.shape or ()
        )

    def feature(self) -> Feature:
        if self.shape is None:
            return UNTYPED
        if self.dtype is None:
            declared = cast_to("int64", library="Feature('int64', (None,))")
            raise SchemaError(
                "empty lists do not tell their type.",
                hint=hint("Declare it, as with {}.", declared),
            )
        wide = (
            not isinstance(self.dtype, str) and self.dtype.kind == "f" and self.dtype.itemsize > 4
        )
        return inferred(self.feature_of(np.dtype(np.float32) if wide else self.dtype))

    def feature_of(self, dtype: DType) -> Feature:
        shape = self.shape or ()
        if self.is_nested:
            return replace(nested_feature(dtype, shape), optional=self.optional)
        return Feature(dtype, shape, optional=self.optional)


def _common_dtype(first: DType | None, second: DType | None) -> DType | None:
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, str) or isinstance(second, str):
        if not isinstance(first, str) or not isinstance(second, str):
            raise TypeError
        return first if first == second else "bytes"
    kinds = {kind_of(first), kind_of(second)}
    if len(kinds) > 1 and kinds & set("Mm"):
        raise TypeError
    common = np.result_type(first, second)
    return np.dtype(np.uint64) if kinds == {"i", "u"} and common.kind == "f" else common


def _common_shape(first: Profile, second: Profile) -> Shape | None:
    if first.shape is None or second.shape is None:
        return second.shape if first.shape is None else first.shape
    for empty, other in ((first, second.shape), (second, first.shape)):
        if empty.dtype is None and empty.shape in ((0,), (None,)) and len(other) > 1:
            # `[]` is no rows of any shape.
            return (0 if other[0] == empty.shape[0] == 0 else None, *other[1:])
    return _merge_shapes(first.shape, second.shape)


def _merge_shapes(first: Shape, second: Shape) -> Shape:
    if len(first) != len(second):
        raise TypeError
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def _array_dtype(values: Array) -> DType | None:
    dtype = values.dtype
    if dtype.kind == "O":
        return _objects_dtype(values.reshape(-1).tolist())
    if kind_of(dtype) == "V" and dtype.names:
        raise SchemaError(f"a structured array is a table. Write its fields, {dtype.names}.")
    if kind_of(dtype) in "SUTV":
        return "str" if dtype.kind in "UT" else "bytes"
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _objects_dtype(items: list[Any]) -> DType | None:
    profile = Profile()
    for kind, item in dict(zip(map(type, items), items, strict=True)).items():
        dtypes = [_scalar_dtype(item)]
        # Within one type, times differ in their units and decimals in their places.
        if kind is Decimal or (not isinstance(dtypes[0], str) and dtypes[0].kind in "Mm"):
            dtypes = list({_scalar_dtype(each) for each in items if type(each) is kind})
        if kind in (int, Decimal) and dtypes == [np.dtype(np.int64)]:
            _check_fits_int64(max(each for each in items if type(each) is kind))
        for dtype in dtypes:
            profile = profile.merged(Profile(dtype))
    return profile.dtype


def _check_fits_int64(number: int | Decimal) -> None:
    if number >= 2**63:
        fix = (
            hint("{} holds up to 2**64 - 1.", cast_to("uint64"))
            if number < 2**64
            else hint("{} would round it.", cast_to("float64"))
        )
        raise SchemaError(f"{short_repr(number)} is outside the range of int64.", hint=fix)


def _scalar_dtype(item: Any) -> DType:
    item = as_time(item)
    if isinstance(item, Decimal):
        return np.dtype(np.int64 if is_whole(item) else np.float64)
    if isinstance(item, str | bytes | bytearray | memoryview):
        return "str" if isinstance(item, str) else "bytes"
    if isinstance(item, np.generic):
        return item.dtype
    for kind, name in ((bool, "?"), (numbers.Integral, "i8"), (float, "f8"), (complex, "c16")):
        if isinstance(item, kind):
            return np.dtype(name)
    if isinstance(item, UUID):
        return "str"
    if item is None:
        raise SchemaError(
            "a list has a null in it, or only some of its objects have this field.",
            hint=hint("Use {} for NaN there, or leave it out with {}.", cast_to("float64"), DROP),
        )
    if isinstance(item, Mapping | list):
        raise SchemaError(
            f"found the {type(item).__name__} {short_repr(item)} beside values of other kinds.",
            hint=hint("Give them one form first, or leave the feature out with {}.", DROP),
        )
    raise SchemaError(
        f"cannot store {type(item).__name__} {short_repr(item)}. A value is a number, a time, "
        "text, bytes, or an array of one of them."
    )


def _profile_cells(cells: list[Any]) -> Profile:
    containers = (np.ndarray, list, tuple, Ragged)
    kinds = set(map(type, cells))
    has_floats = any(issubclass(kind, float | np.floating) for kind in kinds)
    if has_floats and (len(kinds) > 1 or is_nan(cells[0])) and (nan := list(filter(is_nan, cells))):
        others = _profile_cells([cell for cell in cells if not is_nan(cell)])
        return others.merged(Profile(_objects_dtype(nan), (), only_nan=True))
    if not any(issubclass(kind, containers) or _is_foreign_array(kind) for kind in kinds):
        if not cells:
            return Profile()
        return Profile(_objects_dtype(cells), (), example=short_repr(cells[0]))
    seen: dict[tuple[Any, Shape], None] = {}
    profile = Profile()
    for cell in cells:
        if isinstance(cell, Ragged):
            profile = profile if (own := _profile_ragged(cell)) == profile else profile.merged(own)
            continue
        values = cell if type(cell) is np.ndarray else to_array(cell)
        untyped = not values.size and isinstance(cell, list | tuple)
        if values.dtype.kind == "u" and isinstance(cell, int | list | tuple):
            _objects_dtype(np.array(cell, object).reshape(-1).tolist())  # Past int64, maybe.
        seen[None if untyped else _array_dtype(values), values.shape] = None
    for dtype, shape in seen:
        profile = profile.merged(Profile(dtype, shape))
    return profile


def _profile_ragged(value: Ragged) -> Profile:
    """Infer from one nested value. Inner lists of equal length count as an array."""
    levels, values = [], value
    while isinstance(values, Ragged):
        levels.append(values.lengths)
        values = values.values
    is_nested = any((lengths != lengths[:1]).any() for lengths in levels)
    sizes = [len(value), *(int(lengths[:1].sum()) for lengths in levels)]
    shape = (*([None] * len(sizes) if is_nested else sizes), *values.shape[1:])
    return Profile(_array_dtype(values), shape, is_nested=is_nested)


def _is_foreign_array(kind: type) -> bool:
    return hasattr(kind, "__array__") and not issubclass(kind, np.generic)


def profile_column(column: Column, first_record: int = 0) -> Profile:
    if isinstance(column, Ragged):
        optional = column._missing is not None
        try:
            return Profile(_array_dtype(column.values), (None, *column.values.shape[1:]), optional)
        except SchemaError:
            _raise_at_first_misfit(Profile(), column, first_record)
            raise
    if not isinstance(column, list):
        values = np.asarray(column)
        only_nan = values.ndim == 1 and len(values) > 0 and is_nan(values[0])
        only_nan = only_nan and bool(np.isnan(values).all())
        return Profile(
            _array_dtype(values), values.shape[1:], np.ma.isMaskedArray(column), only_nan
        )
    present = present_rows(column)
    try:
        return _profile_cells(cells_of(only_present(column, present))).merged(
            Profile(optional=present is not None)
        )
    except SchemaError:
        _raise_at_first_misfit(Profile(), column, first_record)
        raise


def _raise_at_first_misfit(profile: Profile, column: Column, first_record: int) -> None:
    cells = cells_of(column)
    present = present_rows(cells)
    for row, cell in enumerate(cells):
        if present is None or present[row]:
            try:
                profile = profile.merged(_profile_cells([cell]))
            except SchemaError as error:
                raise located(error, record=first_record + row) from None


class Survey:
    """The `Profile` of each column, updated chunk by chunk."""

    def __init__(self, profiles: Mapping[str, Profile] | None = None, rows: int = 0) -> None:
        self.profiles = dict(profiles or {})
        self.rows = rows

    def including(self, columns: Columns, count: int, first_record: int = 0) -> Survey:
        """Return a survey of the earlier rows and these.

        A column that some rows lack is optional.
        """
        profiles = {}
        for name in {**self.profiles, **columns}:
            earlier = self.profiles.get(name, Profile(optional=self.rows > 0))
            try:
                new = Profile(optional=count > 0)
                if name in columns:
                    new = profile_column(columns[name], first_record)
                try:
                    profiles[name] = earlier.merged(new)
                except SchemaError as error:
                    _raise_at_first_misfit(earlier, columns[name], first_record)
                    raise located(error, record=first_record) from None
            except SchemaError as error:
                raise located(error, feature=name) from None
        return Survey(profiles, self.rows + count)

    def features(self) -> dict[str, Feature]:
        features = {}
        for name, profile in self.profiles.items():
            try:
                features[name] = profile.feature()
            except SchemaError as error:
                raise located(error, feature=name) from None
        return features


def widened(first: Feature, second: Feature) -> Feature:
    """Return a feature that reads what was written by either of these."""
    if first is UNTYPED or second is UNTYPED:
        typed = second if first is UNTYPED else first
        return typed if may_be_missing(typed) else replace(typed, optional=True)
    if first == second:
        return first
    wide = Profile(first.dtype, first.shape).merged(Profile(second.dtype, second.shape))
    same_dtype = first.dtype == second.dtype
    in_lists = not layout_of(first).is_bytes and array_dtype(first).kind not in "Mm"
    if (
        first.encoding == second.encoding
        and np.array_equal(first.default, second.default)
        and (same_dtype or (in_lists and list_kind(first) == list_kind(second)))
        and (layout_of(first).keeps_shape or (wide.shape or ()).count(None) <= 1)
    ):
        dtype = {} if same_dtype else {"dtype": wide.dtype}
        return replace(first, **dtype, shape=wide.shape, optional=first.optional or second.optional)
    raise SchemaError(f"some records hold {first} and others {second}.")


def without_empty_objects(features: Mapping[str, Feature]) -> dict[str, Feature]:
    """Drop a feature that was always null, if later rows showed it to be an object with fields."""
    nulls = [name for name, feature in features.items() if feature is UNTYPED]
    outer = {name for name in nulls if any(each.startswith(f"{name}/") for each in features)}
    return {name: feature for name, feature in features.items() if name not in outer}


def merge_meanings(
    schemas: Iterable[Mapping[str, Feature]], names: Container[str] | None = None
) -> dict[str, Feature]:
    """Return each name's first feature, with the meaning that holds in all the schemas."""
    merged: dict[str, Feature] = {}
    for schema in schemas:
        for name, feature in schema.items():
            if feature is not UNTYPED and (names is None or name in names):
                first = merged.get(name, feature)
                merged[name] = with_meaning(first, first._meaning.merged(feature._meaning))
    return merged


def merge_schemas(schemas: Iterable[Mapping[str, Feature]]) -> dict[str, Feature]:
    """Return the features that read the records of all these schemas."""
    first, *others = list(schemas) or [{}]
    merged, meant = dict(first), merge_meanings([first, *others])
    for schema in others:
        for name in {**merged, **schema} if merged != schema or UNTYPED in schema.values() else ():
            try:
                merged[name] = widened(merged.get(name, UNTYPED), schema.get(name, UNTYPED))
            except SchemaError as error:
                raise located(error, feature=name) from None
    return {n: with_meaning(f, meant.get(n, f)._meaning) for n, f in merged.items()}
