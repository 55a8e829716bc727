"""TensorProto, as `tf.io.serialize_tensor` writes it and `tf.io.parse_tensor` reads it.

08 dtype   12 len { 12 len [08 size] }...   22 len content   (strings: { 42 len bytes }...)
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .._errors import DecodeError, SchemaError
from .._limits import MAX_MESSAGE_BYTES, limits
from . import messages
from .buffers import Array, Buffer
from .example import as_bytes
from .wire import FIELD_2, LOW_BITS, MAX_LENGTH_BYTES, MORE, field, field_header, varint

VARINT_FIELD_1 = 0x08
_CONTENT = 0x22
_STRING = 0x42
_STRING_CODE = 7

# TensorFlow's code for each dtype, the field for its typed values, and their type in that field.
_DTYPES = {
    1: ("float32", "float_bits", "<u4"),
    2: ("float64", "double_bits", "<u8"),
    3: ("int32", "int_values", "<i4"),
    4: ("uint8", "int_values", "u1"),
    5: ("int16", "int_values", "<i2"),
    6: ("int8", "int_values", "i1"),
    _STRING_CODE: ("object", "strings", "O"),
    8: ("complex64", "complex64_bits", "<u4"),
    9: ("int64", "int64_values", "<i8"),
    10: ("bool", "bools", "?"),
    14: ("bfloat16", "half_bits", "<u2"),
    17: ("uint16", "int_values", "<u2"),
    18: ("complex128", "complex128_bits", "<u8"),
    19: ("float16", "half_bits", "<u2"),
    22: ("uint32", "uint32_values", "<u4"),
    23: ("uint64", "uint64_values", "<u8"),
}
_CODES = {name: code for code, (name, _, _) in _DTYPES.items()}
TENSOR_DTYPES = frozenset(_CODES)


def bfloat16() -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        raise DecodeError("NumPy has no bfloat16 of its own: pip install ml_dtypes") from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def little_endian_bytes(array: Array) -> Array:
    """Return the array's little-endian bytes, flat and in C order, copying only if needed."""
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("<"))
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


@lru_cache(maxsize=1024)
def tensor_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """Return the bytes that come before the values in a serialized tensor."""
    sizes = [bytes([VARINT_FIELD_1]) + varint(size) if size else b"" for size in shape]
    dimensions = b"".join(field(FIELD_2, size) for size in sizes)
    header = bytes([VARINT_FIELD_1, _CODES[dtype.name]]) + field(FIELD_2, dimensions)
    content = 0 if dtype.hasobject else math.prod(shape) * dtype.itemsize
    return header + field_header(_CONTENT, content) if content else header


def encode_tensor(array: Any) -> bytes:
    """Serialize an array to the same bytes as `tf.io.serialize_tensor`.

    Args:
        array: An array, or nested lists. As in TensorFlow, Python floats become float32, and
            Python ints int32 where they fit.

    Examples:
        >>> tfr.encode_tensor(np.float32(-1.5)).hex()
        '0801120022040000c0bf'
    """
    values = as_tensor(array)
    if values.nbytes > MAX_MESSAGE_BYTES:
        raise SchemaError(f"a tensor of {values.nbytes:,} bytes is over protobuf's 2 GiB.")
    header = tensor_header(values.dtype, values.shape)
    if values.dtype.hasobject:
        return header + b"".join([field(_STRING, item) for item in values.flat])
    return header + little_endian_bytes(values).data


def as_tensor(value: Any) -> Array:
    """Return the array that TensorFlow makes of a value. Strings become objects of `bytes`."""
    if _has_masked(value):
        raise SchemaError("a tensor has no place for masked values. Fill them first.")
    try:
        array = np.asarray(value)
    except ValueError:
        raise SchemaError("a tensor's rows must all be of one length.") from None
    if array.dtype.kind in "OSU":
        items = np.array(value, dtype=object)  # From the value: dtype S drops trailing NULs.
        encoded = [_string_item(item) for item in items.flat]
        return np.array(encoded, dtype=object).reshape(items.shape)
    if array.dtype.name not in _CODES:
        raise SchemaError(f"a tensor cannot hold {array.dtype}.")
    if hasattr(value, "dtype") or not isinstance(_first_leaf(value), int | float | None):
        return array
    if array.dtype == np.float64 and not isinstance(_first_leaf(value), np.generic):
        with np.errstate(over="ignore"):
            narrow = array.astype(np.float32)
        if (np.isinf(narrow) != np.isinf(array)).any():
            raise SchemaError("a value is too large for float32. Pass a float64 array.")
        return narrow
    if array.dtype == np.int64 and (array.astype(np.int32) == array).all():
        return array.astype(np.int32)
    return array


def _has_masked(value: Any, depth: int = 64) -> bool:
    if not isinstance(value, list | tuple):
        return bool(np.ma.is_masked(value))
    nested = any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, value)))
    return nested and depth > 0 and any(_has_masked(item, depth - 1) for item in value)


def _first_leaf(value: Any) -> Any:
    while isinstance(value, list | tuple):
        value = value[0] if value else None
    return value


def _string_item(item: object) -> bytes:
    if not isinstance(item, bytes | str):
        raise SchemaError(f"a tensor cannot hold this {type(item).__name__}: {item!r:.60}")
    return item.encode() if isinstance(item, str) else bytes(item)


def decode_tensor(buffer: Buffer) -> Array:
    """Return the array in a serialized tensor. Strings come as an object array of `bytes`.

    Args:
        buffer: A serialized TensorProto.

    Examples:
        >>> tfr.decode_tensor(tfr.encode_tensor(np.arange(3, dtype=np.uint8)))
        array([0, 1, 2], dtype=uint8)
    """
    message, dtype, shape = _parse(as_bytes(buffer))
    count, content = math.prod(shape), message.content
    if count == 0:
        values = np.empty(0, dtype)
    elif not content:
        values = _fill_out(_typed_values(message, dtype), count)
    elif dtype.hasobject:
        values = _split_strings(content, count)
    elif len(content) != count * dtype.itemsize:
        raise DecodeError(
            f"a tensor of {dtype}{list(shape)} needs {count * dtype.itemsize} bytes, "
            f"found {len(content)}."
        )
    elif dtype.kind == "b" and max(content) > 1:
        raise DecodeError("a bool tensor holds a byte that is neither 0 nor 1.")
    else:
        values = np.frombuffer(content, dtype).copy()
    try:
        return values.reshape(shape)
    except ValueError:
        raise DecodeError(f"NumPy cannot make an array of shape {list(shape)}.") from None


def sniff_tensor(buffer: Buffer) -> tuple[np.dtype[Any], tuple[int, ...]] | None:
    """Return the dtype and shape, if these bytes are surely a tensor that TensorFlow wrote."""
    if len(buffer) < 4 or buffer[0] != VARINT_FIELD_1 or buffer[2] != FIELD_2:
        return None
    try:
        message, dtype, shape = _parse(buffer)
    except DecodeError:
        return None
    typed_field = _DTYPES[message.dtype][1]
    used = {descriptor.name for descriptor, _ in message.ListFields()} - {"dtype", "shape"}
    if used == {"content"} and not dtype.hasobject:
        whole = len(message.content) == math.prod(shape) * dtype.itemsize
    else:
        whole = used == {typed_field} or (not used and 0 in shape)
    message.DiscardUnknownFields()
    return (dtype, shape) if whole and message.ByteSize() == len(buffer) else None


def _parse(buffer: Buffer) -> tuple[Any, np.dtype[Any], tuple[int, ...]]:
    message = messages.parse("tfrecord_lite.Tensor", buffer, "these bytes are not a TensorProto.")
    if message.dtype not in _DTYPES:
        raise DecodeError(f"a tensor has the dtype code {message.dtype}, which is no NumPy dtype.")
    if len(message.shape.dim) > limits.tensor_rank:
        raise DecodeError(
            f"a tensor has rank {len(message.shape.dim)}, "
            f"over limits.tensor_rank ({limits.tensor_rank})."
        )
    shape = tuple(dimension.size for dimension in message.shape.dim)
    if any(size < 0 for size in shape):
        raise DecodeError(f"a tensor has a negative dimension: {list(shape)}.")
    name = _DTYPES[message.dtype][0]
    return message, bfloat16() if name == "bfloat16" else np.dtype(name), shape


def _typed_values(message: Any, dtype: np.dtype[Any]) -> Array:
    _, field_name, stored_as = _DTYPES[message.dtype]
    stored = list(getattr(message, field_name))
    if dtype.hasobject:
        return np.array(stored, dtype=object)
    # The cast wraps 300 in a uint8 to 44, as TensorFlow does.
    wide = np.array(stored, np.int64 if "int_" in field_name or "half" in field_name else stored_as)
    if dtype.kind == "c" and len(wide) % 2:
        raise DecodeError("a complex tensor holds half a value.")
    return wide.astype(stored_as).view(dtype)


def _fill_out(values: Array, count: int) -> Array:
    """Repeat the last value up to `count`, as TensorFlow does.

    The size is limited, since a tensor of a few bytes can claim a shape of gigabytes.
    """
    if len(values) >= count:
        return values[:count]
    if count * values.itemsize > limits.tensor_bytes:
        raise DecodeError(
            f"a tensor of {len(values)} values fills out to {count * values.itemsize:,} bytes, "
            f"over limits.tensor_bytes ({limits.tensor_bytes:,})."
        )
    filled = np.empty(count, values.dtype)
    filled[: len(values)] = values
    nothing = np.array([b""], object) if values.dtype.hasobject else np.zeros(1, values.dtype)
    filled[len(values) :] = values[-1:] if len(values) else nothing
    return filled


def _split_strings(content: bytes, count: int) -> Array:
    """Split a tensor's `content`: all the strings' lengths as varints, then their bytes."""
    lengths: list[int] = []
    position = length = shift = 0
    while len(lengths) < count and position < len(content) and shift < 7 * MAX_LENGTH_BYTES:
        length |= (content[position] & LOW_BITS) << shift
        shift += 7
        if content[position] < MORE:
            lengths.append(length)
            length = shift = 0
        position += 1
    if len(lengths) < count or position + sum(lengths) != len(content):
        raise DecodeError(f"a string tensor's content does not hold its {count} strings.")
    strings = np.empty(count, object)
    for index, length in enumerate(lengths):
        strings[index] = content[position : position + length]
        position += length
    return strings
