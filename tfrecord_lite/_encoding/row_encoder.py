"""Encode one row as one record. `encoder` must match this, and uses it to report errors."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._codec.example import bytes_feature, join_record, map_entry, numeric_feature
from .._codec.varints import encode_list
from .._codec.wire import FLOATS, INTS, varint
from .._errors import SchemaError, located
from .._schema.casting import integer_range, is_nan, missing_types, to_bytes_items
from .._schema.column import Row
from .._schema.errors import missing_value, not_in_schema
from .._schema.feature import (
    Feature,
    array_dtype,
    fit_shape,
    fixed_shape,
    has_steps,
    is_nested,
    is_text,
    may_be_missing,
    named_dimensions,
)
from .._schema.to_array import to_array
from .encodings import ENCODINGS
from .rounding import Rounding, to_stored

# Takes a value and gives its map entry, or None if the value needs the general path.
_Shortcut = Callable[[Any], bytes | None]

_FLOAT32 = struct.Struct("<f")
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_INTEGER_TYPES = {
    int,
    bool,
    np.bool_,
    *(np.dtype(code).type for code in np.typecodes["AllInteger"]),
}


class RowEncoder:
    """Encodes rows one at a time, by one schema."""

    def __init__(self, features: Mapping[str, Feature], rounding: Rounding) -> None:
        self._features = features
        self._rounding = rounding
        self._shortcuts = {name: _shortcut(name, f, rounding) for name, f in features.items()}
        self._shaped = [name for name, feature in features.items() if named_dimensions(feature)]
        self._steps = [name for name, feature in features.items() if has_steps(feature)]

    def encode(self, row: Mapping[str, Any]) -> bytes:
        if type(row) is not dict and not isinstance(row, Mapping):
            raise SchemaError(
                f"a row must be a mapping of names to values, not {type(row).__name__}."
            )
        if not row.keys() <= self._shortcuts.keys():
            raise not_in_schema(next(name for name in row if name not in self._features))
        entries = {}
        name = ""
        try:
            if self._shaped:
                row = dict(row)
                for name in self._shaped:
                    _fill_dimensions(row, name, self._features[name])
            for name, shortcut in self._shortcuts.items():
                value = row.get(name)
                entry = shortcut(value) or self.entry(name, value, row)
                if entry:
                    entries[name] = entry
        except SchemaError as error:
            raise located(error, feature=name) from None
        if not self._steps:
            return join_record(entries, None)
        steps = {name: entries.pop(name) for name in self._steps if name in entries}
        return join_record(entries, steps)

    def entry(self, name: str, value: Any, keys: Iterable[str] = ()) -> bytes:
        """Encode one feature's map entry. A missing value gives no bytes."""
        feature = self._features[name]
        if _is_missing(value) or (is_text(feature) and is_nan(value)):
            if not may_be_missing(feature):
                raise missing_value(list(keys))
            return b""
        encoding = ENCODINGS[feature.encoding]
        return map_entry(name, encoding.encode_row(feature, value, partial(self._checked, name)))

    def _checked(self, name: str, feature: Feature, value: Any) -> Array:
        given = to_array(value)
        if isinstance(feature.dtype, str):
            values = np.array(to_bytes_items(given, feature.dtype), object)
        else:
            values = to_stored(name, feature, given, self._rounding)
        return values.reshape(fit_shape(given.shape, feature))


def _is_missing(value: Any) -> bool:
    if isinstance(value, np.ma.MaskedArray):
        return bool(value.size and np.ma.getmaskarray(value).all())
    return not isinstance(value, np.ndarray) and type(value) in missing_types()


def _fill_dimensions(row: Row, name: str, feature: Feature) -> None:
    """Set the row's missing named dimensions from the array's shape, and check the given ones."""
    value = row.get(name)
    if value is None or _is_missing(value):
        return
    if is_nested(feature):
        shape: tuple[int, ...] = (len(value),) if hasattr(value, "__len__") else ()
    else:
        shape = fit_shape(to_array(value).shape, feature)
    for dimension, size in zip(feature.shape, shape, strict=False):
        if not isinstance(dimension, str):
            continue
        if _is_missing(row.get(dimension)):
            row[dimension] = size
        elif not np.array_equal(np.ravel(row[dimension]), [size]):
            raise SchemaError(f"its shape is {shape}, but {dimension!r} is {row[dimension]}.")


def _shortcut(name: str, feature: Feature, rounding: Rounding) -> _Shortcut:
    """Return an encoder for the feature's commonest values that avoids NumPy.

    For one value, NumPy costs more than all else together.
    """
    dtype, shape = array_dtype(feature), fixed_shape(feature)
    if feature.encoding == "list" and shape == ():
        if isinstance(feature.dtype, str):
            return _text_shortcut(name, feature.dtype)
        if dtype.kind in "biu":
            return _integer_shortcut(name, dtype)
        if dtype == np.float32:
            return _float_shortcut(name, feature._inferred, rounding)
    if feature.encoding == "list" and len(feature.shape) == 1 and dtype.kind == "i":
        return _integers_shortcut(name, dtype, shape)
    float_list = feature.encoding == "list" and dtype == np.float32
    if shape and (float_list or feature.encoding == "raw"):
        return _array_shortcut(name, feature, shape)
    return lambda value: None


def _text_shortcut(name: str, dtype: str) -> _Shortcut:
    def entry(value: Any) -> bytes | None:
        if type(value) is str and value.isascii():
            value = value.encode()
        elif type(value) is not bytes or dtype != "bytes":
            return None
        return map_entry(name, bytes_feature([value]))

    return entry


def _integer_shortcut(name: str, dtype: np.dtype[Any]) -> _Shortcut:
    least, most = integer_range(dtype)
    most = min(most, 2**63 - 1)
    prefixes = {n: map_entry(name, numeric_feature(INTS, bytes(n)))[:-n] for n in range(1, 11)}

    def entry(value: Any) -> bytes | None:
        if type(value) not in _INTEGER_TYPES or not least <= (number := int(value)) <= most:
            return None
        packed = varint(number)
        return prefixes[len(packed)] + packed

    return entry


def _integers_shortcut(name: str, dtype: np.dtype[Any], shape: tuple[int, ...] | None) -> _Shortcut:
    def entry(value: Any) -> bytes | None:
        if (
            type(value) is not np.ndarray
            or value.dtype != dtype
            or value.shape != (shape or (value.size,))
        ):
            return None
        return map_entry(name, numeric_feature(INTS, encode_list(value)))

    return entry


def _float_shortcut(name: str, watched: bool, rounding: Rounding) -> _Shortcut:
    prefix = map_entry(name, numeric_feature(FLOATS, bytes(4)))[:-4]

    def entry(value: Any) -> bytes | None:
        if not isinstance(value, float | np.float32):
            return None
        number = float(value)
        if not -_FLOAT32_MAX <= number <= _FLOAT32_MAX:
            return None
        packed = _FLOAT32.pack(number)
        if watched and _FLOAT32.unpack(packed)[0] != number and name not in rounding.examples:
            return None
        return prefix + packed

    return entry


def _array_shortcut(name: str, feature: Feature, shape: tuple[int, ...]) -> _Shortcut:
    dtype, prefix = array_dtype(feature), b""

    def entry(value: Any) -> bytes | None:
        nonlocal prefix
        if type(value) is not np.ndarray or value.shape != shape or value.dtype != dtype:
            return None
        content = value.tobytes()
        if not prefix:
            raw = feature.encoding == "raw"
            message = bytes_feature([content]) if raw else numeric_feature(FLOATS, content)
            prefix = map_entry(name, message)[: -len(content) or None]
        return prefix + content

    return entry
