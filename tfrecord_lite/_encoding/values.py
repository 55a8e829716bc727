"""Helpers for several encodings: encode and decode lists and raw bytes, and check shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._codec.buffers import Array, Buffer, offsets_of
from .._codec.builder import Builder
from .._codec.example import RawList, bytes_feature, list_values, numeric_feature
from .._codec.scan.fields import split_repeated
from .._codec.scan.payloads import join_numbers
from .._codec.spans import Spans
from .._codec.tensor import decode_tensor, little_endian_bytes, sniff_tensor
from .._codec.varints import encode_list, encode_lists
from .._codec.wire import BYTES, FIELD_1, FLOATS, INTS, KIND_NAMES, NeedsSlowPath
from .._errors import SchemaError
from .._hints import Hint, hint
from .._schema.casting import cast, kind_of, to_strings
from .._schema.column import Column, column_of_cells, object_array
from .._schema.errors import would_fit
from .._schema.feature import (
    USUAL_DTYPES,
    Feature,
    Shape,
    array_dtype,
    fixed_shape,
    list_kind,
    ragged_tail,
    stored_dtype,
    type_text,
)
from .._schema.ragged import ragged_of
from .deferred import DEFERRED_BYTES, Deferred


def from_stored(values: Array, feature: Feature) -> Array:
    """Convert values as they came off the wire to the feature's dtype."""
    dtype = feature.dtype
    if isinstance(dtype, str):
        if dtype == "bytes":
            return values
        return object_array(to_strings(values.reshape(-1).tolist())).reshape(values.shape)
    if dtype.kind in "Mm":
        return values.view(dtype)
    if values.dtype.kind == "b" and values.view(np.uint8).max(initial=0) > 1:
        raise SchemaError("expected bool, found a byte that is neither 0 nor 1.")
    return cast(values, dtype)


def reshaped(values: Array, feature: Feature, shape: Shape) -> Array:
    fitted = fitting_shape(shape, len(values))
    if fitted is None:
        raise SchemaError(
            f"{type_text(feature.dtype, shape)} needs {needed_count(shape)} values, "
            f"found {len(values)}.",
            hint=would_fit(feature.dtype, (None,)),
        )
    return values.reshape(fitted)


def fitting_shape(shape: Shape, count: int) -> tuple[int, ...] | None:
    """Work out the varying dimension of `shape` for `count` values, or return None if none fits."""
    unit = math.prod(size for size in shape if isinstance(size, int))
    varying = count // unit if unit and None in shape else 0
    fitted = tuple(size if isinstance(size, int) else varying for size in shape)
    return (
        fitted if math.prod(fitted) == count and math.prod(filter(None, fitted)) < 2**58 else None
    )


def needed_count(shape: Shape, itemsize: int = 1) -> str:
    unit = itemsize * math.prod(size for size in shape if isinstance(size, int))
    return f"a multiple of {unit}" if None in shape else str(unit)


def check_kind(feature: Feature, raw: RawList) -> None:
    kind, payload = raw
    if kind != list_kind(feature) and len(payload):
        raise SchemaError(
            f"{feature} is stored as {KIND_NAMES[list_kind(feature)]}, found {KIND_NAMES[kind]}.",
            hint=_kind_fit(feature, raw),
        )


def _kind_fit(feature: Feature, raw: RawList) -> Hint:
    """Suggest the kind that was found or, for an array in one bytes value, its encoding."""
    kind, items = raw
    if kind != BYTES or len(items) > 1 or feature.encoding != "list" or not feature.shape:
        return would_fit(USUAL_DTYPES[kind], feature.shape)
    if suggestion := _tensor_fit(items[0]):
        return suggestion
    shape = fixed_shape(feature)
    if shape and len(items[0]) == math.prod(shape) * array_dtype(feature).itemsize:
        return would_fit(feature.dtype, shape, "raw")
    return would_fit("bytes", ())


def _tensor_fit(content: bytes) -> Hint | None:
    if not (tensor := sniff_tensor(content)):
        return None
    return would_fit("bytes" if tensor[0].hasobject else tensor[0], tensor[1], "tensor")


def only_item(feature: Feature, raw: RawList) -> bytes:
    check_kind(feature, raw)
    if len(raw[1]) != 1:
        raise SchemaError(
            f"the {feature.encoding} encoding is one bytes value, found {len(raw[1])}."
        )
    item: bytes = raw[1][0]
    return item


def decode_list_values(feature: Feature, raw: RawList) -> Array:
    check_kind(feature, raw)
    if not len(raw[1]):
        return np.empty(0, array_dtype(feature))
    values = list_values(raw)
    return from_stored(object_array(values) if isinstance(values, list) else values, feature)


def decode_raw(feature: Feature, shape: Shape, content: bytes) -> Array:
    dtype = stored_dtype(feature)
    count, rest = divmod(len(content), dtype.itemsize)
    fitted = None if rest else fitting_shape(shape, count)
    if fitted is None:
        raise SchemaError(
            f"{type_text(feature.dtype, shape)} needs {needed_count(shape, dtype.itemsize)} bytes, "
            f"found {len(content)}.",
            hint=_raw_fit(dtype, shape, content),
        )
    return from_stored(np.frombuffer(content, dtype).copy(), feature).reshape(fitted)


def _raw_fit(dtype: np.dtype[Any], shape: Shape, content: bytes) -> Hint:
    """Suggest a type that fits the bytes: a serialized tensor, another dtype, or another shape."""
    if suggestion := _tensor_fit(content):
        return suggestion
    size = len(content)
    family = {"f": "float", "u": "uint"}.get(kind_of(dtype), "int")
    for itemsize in (8, 4, 2) if family == "float" else (8, 4, 2, 1):
        if size % itemsize == 0 and fitting_shape(shape, size // itemsize) is not None:
            return hint("{} would fit.", type_text(f"{family}{8 * itemsize}", shape))
    return hint("{} would fit.", type_text("uint8" if size % dtype.itemsize else dtype, [None]))


def tensor_value(feature: Feature, shape: Shape, serialized: Buffer) -> Array:
    tensor = decode_tensor(serialized)
    fits = len(shape) == tensor.ndim and all(
        wanted in (None, size) for wanted, size in zip(shape, tensor.shape, strict=True)
    )
    if not fits or tensor.dtype != stored_dtype(feature):
        dtype = "bytes" if tensor.dtype.hasobject else str(tensor.dtype)
        raise SchemaError(
            f"expected a tensor of {type_text(feature.dtype, shape)}, found "
            f"{type_text(dtype, tensor.shape)}.",
            hint=would_fit(dtype, tensor.shape, "tensor"),
        )
    return from_stored(tensor, feature)


def list_feature(feature: Feature, values: Array) -> bytes:
    """Encode values that are ready for the wire as a Feature message."""
    kind = list_kind(feature)
    if kind == FLOATS:
        return numeric_feature(kind, values.astype("<f4", copy=False).tobytes())
    if kind == INTS:
        return numeric_feature(kind, encode_list(values.reshape(-1)))
    return bytes_feature(values.flat)


def only_items(payloads: Spans) -> Spans:
    contents, counts = split_repeated(payloads)
    if (counts != 1).any():
        raise NeedsSlowPath
    return contents


def shaped_column(
    feature: Feature, stored: Array, counts: Array, shapes: Sequence[Shape] | None
) -> Column:
    """Build a column from flat values, of which `counts[i]` come from record `i`."""
    values, shape, tail = from_stored(stored, feature), fixed_shape(feature), ragged_tail(feature)
    if shape is not None:
        if (counts != math.prod(shape)).any():
            raise NeedsSlowPath
        return values.reshape(len(counts), *shape)
    if tail is not None and shapes is None and 0 not in tail:
        lengths, rests = np.divmod(counts, math.prod(tail)) if tail else (counts, counts[:0])
        if rests.any():
            raise NeedsSlowPath
        return ragged_of(values.reshape(-1, *tail), offsets_of(lengths))
    rows = zip(
        ragged_of(values, offsets_of(counts)), shape_of_each(feature, shapes, counts), strict=True
    )
    return column_of_cells(feature, [reshaped(row, feature, shape) for row, shape in rows])


def shape_of_each(
    feature: Feature, shapes: Sequence[Shape] | None, rows: Array | Spans
) -> Sequence[Shape]:
    return shapes or [feature.shape] * len(rows)


def decode_numbers(
    feature: Feature, contents: Spans, shapes: Sequence[Shape] | None
) -> Column | Deferred:
    stored, shape = stored_dtype(feature), fixed_shape(feature)
    if shape is None:
        data, counts = join_numbers(contents, stored.itemsize)
        return shaped_column(feature, data.view(stored), counts, shapes)
    width = math.prod(shape) * stored.itemsize
    if (contents.lengths != width).any():
        raise NeedsSlowPath
    if width >= DEFERRED_BYTES and stored == feature.dtype and stored.kind != "b":
        return Deferred.of(contents, stored, shape)
    values = from_stored(contents.gather(width).view(stored), feature)
    return values.reshape(len(contents), *shape)


class FlatColumn(NamedTuple):
    """The values of a column's rows, flat and ready for the wire, and each row's shape."""

    values: Array | Spans
    shapes: Array


def build_bytes(values: Array | Spans, splits: Array) -> Builder:
    assert isinstance(values, np.ndarray)
    return Builder.of(Spans.between(little_endian_bytes(values), splits * values.itemsize))


def build_lists(feature: Feature, values: Array | Spans, counts: Array) -> Builder:
    """Build a Feature message for each run of `counts[i]` values."""
    kind, splits = list_kind(feature), offsets_of(counts)
    if isinstance(values, Spans):
        return Builder.of(values).in_field(FIELD_1).grouped(splits).in_field(BYTES)
    filled = counts > 0  # An empty list has no packed field at all.
    splits = splits if filled.all() else offsets_of(counts[filled])
    packed = (
        build_bytes(values, splits) if kind == FLOATS else Builder.of(encode_lists(values, splits))
    )
    return packed.in_field(FIELD_1).only_in(filled).in_field(kind)
