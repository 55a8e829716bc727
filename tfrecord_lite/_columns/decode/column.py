"""Decode one feature's payloads, from many records, into one column.

Anything unexpected raises `Irregular` or a `TFRecordError` with no place in it. The caller then
decodes the records one by one, which finds the first bad one and reports it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..._codec.buffers import Array, offsets_of
from ..._codec.scan.fields import equal_items, split_repeated
from ..._codec.scan.payloads import decode_payloads, join_numbers, split_steps
from ..._codec.spans import Spans
from ..._codec.tensor import tensor_header
from ..._codec.wire import FLOATS, Irregular
from ..._limits import limits
from ..feature import (
    Feature,
    Shape,
    fixed_shape,
    has_steps,
    is_nested,
    is_text,
    list_kind,
    ragged_tail,
    stored_dtype,
)
from ..forms import Column, object_array
from ..ragged import ragged_of
from .assemble import column_of_cells
from .deferred import DEFERRED_BYTES, Deferred, DeferredStrings
from .row import from_stored, ragged_value, reshaped, tensor_value


def decode_column(feature: Feature, payloads: Spans, shapes: Sequence[Shape] | None) -> Column:
    """Decode one payload for each record.

    `shapes` gives each record's shape with its named dimensions filled in, if it has any.
    """
    if not len(payloads):
        return column_of_cells(feature, [])
    if has_steps(feature):
        return _decode_steps(feature, payloads, shapes)
    if feature.encoding == "ragged":
        items, counts = split_repeated(payloads)
        rows = ragged_of(items.to_objects(), offsets_of(counts))
        return object_array([ragged_value(feature, row.tolist()) for row in rows])
    if numbers := find_numbers(feature, payloads):
        return decode_numbers(feature, numbers, shapes)
    if strings := _many_equal_strings(feature, payloads):
        return strings
    if feature.encoding == "list":
        return _shaped(feature, *decode_payloads(list_kind(feature), payloads), shapes)
    return _decode_tensors(feature, _only_items(payloads), shapes)


def find_numbers(feature: Feature, payloads: Spans) -> Spans | None:
    """Return the spans of the values if they are packed numbers of a fixed width, else None."""
    if feature.encoding == "raw":
        return _only_items(payloads)
    if feature.encoding == "list" and list_kind(feature) == FLOATS:
        return payloads
    shape = fixed_shape(feature)
    if feature.encoding == "tensor" and shape is not None and not is_text(feature):
        return _tensor_contents(_only_items(payloads), stored_dtype(feature), shape)
    return None


def _many_equal_strings(feature: Feature, payloads: Spans) -> DeferredStrings | None:
    shape, dtype = fixed_shape(feature), np.dtype(object)
    if feature.encoding != "list" or feature.dtype != "bytes" or shape is None:
        return None
    count = math.prod(shape)
    equal = equal_items(payloads) if count * dtype.itemsize >= DEFERRED_BYTES else None
    if equal is None or (equal.counts != count).any():
        return None
    return DeferredStrings(equal.contents().reshape(-1, *shape), None, dtype, shape)


def _only_items(payloads: Spans) -> Spans:
    contents, counts = split_repeated(payloads)
    if (counts != 1).any():
        raise Irregular
    return contents


def decode_numbers(feature: Feature, contents: Spans, shapes: Sequence[Shape] | None) -> Column:
    stored, shape = stored_dtype(feature), fixed_shape(feature)
    if shape is None:
        data, counts = join_numbers(contents, stored.itemsize)
        return _shaped(feature, data.view(stored), counts, shapes)
    width = math.prod(shape) * stored.itemsize
    if (contents.lengths != width).any():
        raise Irregular
    if width >= DEFERRED_BYTES and stored == feature.dtype and stored.kind != "b":
        return Deferred.of(contents, stored, shape)
    values = from_stored(contents.gather(width).view(stored), feature)
    return values.reshape(len(contents), *shape)


def _shaped(
    feature: Feature, stored: Array, counts: Array, shapes: Sequence[Shape] | None
) -> Column:
    """Give flat values, `counts[i]` of them from record `i`, the form of their column."""
    values, shape, tail = from_stored(stored, feature), fixed_shape(feature), ragged_tail(feature)
    if shape is not None:
        if (counts != math.prod(shape)).any():
            raise Irregular
        return values.reshape(len(counts), *shape)
    if tail is not None and shapes is None and 0 not in tail:
        lengths, rests = np.divmod(counts, math.prod(tail)) if tail else (counts, counts[:0])
        if rests.any():
            raise Irregular
        return ragged_of(values.reshape(-1, *tail), offsets_of(lengths))
    rows = zip(ragged_of(values, offsets_of(counts)), _each(feature, shapes, counts), strict=True)
    return column_of_cells(feature, [reshaped(row, feature, shape) for row, shape in rows])


def _each(feature: Feature, shapes: Sequence[Shape] | None, rows: Array | Spans) -> Sequence[Shape]:
    return shapes or [feature.shape] * len(rows)


def _tensor_contents(
    tensors: Spans, dtype: np.dtype[np.generic], shape: tuple[int, ...]
) -> Spans | None:
    """Locate the values, if every tensor has `serialize_tensor`'s header for this shape."""
    header = np.frombuffer(tensor_header(dtype, shape), np.uint8)
    if (tensors.lengths != len(header) + math.prod(shape) * dtype.itemsize).any():
        return None
    if (tensors.gather(len(header)).reshape(-1, len(header)) != header).any():
        return None
    return Spans(tensors.data, tensors.starts + len(header), tensors.ends)


def _decode_tensors(feature: Feature, tensors: Spans, shapes: Sequence[Shape] | None) -> Column:
    cells, filled_out = [], 0
    for serialized, shape in zip(tensors.views(), _each(feature, shapes, tensors), strict=True):
        tensor = tensor_value(feature, shape, serialized)
        filled_out += tensor.nbytes - len(serialized)
        if filled_out > limits.tensor_bytes:
            raise Irregular  # Row by row, they need not all be in memory at once.
        cells.append(tensor[()])
    return column_of_cells(feature, cells)


def _decode_steps(feature: Feature, feature_lists: Spans, shapes: Sequence[Shape] | None) -> Column:
    kind = list_kind(feature)
    kinds, payloads, steps = split_steps(feature_lists)
    if ((kinds != kind) & (payloads.lengths > 0)).any():
        raise Irregular
    if feature.encoding == "raw_steps" and len(payloads):
        data, counts = join_numbers(_only_items(payloads), stored_dtype(feature).itemsize)
        stored = data.view(stored_dtype(feature))
    elif feature.encoding == "raw_steps":
        stored, counts = np.empty(0, stored_dtype(feature)), np.empty(0, np.int64)
    else:
        stored, counts = decode_payloads(kind, payloads)
    wanted = _each(feature, shapes, steps)
    if feature.shape[0] is not None and [shape[0] for shape in wanted] != steps.tolist():
        raise Irregular
    splits = offsets_of(steps)
    if is_nested(feature):
        values = reshaped(from_stored(stored, feature), feature, feature.shape[1:])
        lengths, rests = np.divmod(counts, math.prod(values.shape[1:]))
        if rests.any():
            raise Irregular
        every_step = ragged_of(values, offsets_of(lengths))
        return object_array(
            [every_step[splits[row] : splits[row + 1]] for row in range(len(steps))]
        )
    units = [
        math.prod(n for n in shape[1:] if isinstance(n, int)) for shape in shapes or wanted[:1]
    ]
    if min(units) == 0 or max(units) > 2**31:
        raise Irregular
    if (counts != (np.repeat(units, steps) if shapes else units[0])).any():
        raise Irregular
    return _shaped(feature, stored, np.diff(offsets_of(counts)[splits]), shapes)
