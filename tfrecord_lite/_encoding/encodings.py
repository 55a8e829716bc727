"""A class for each encoding, with its code for one row and for a whole column.

The row methods are the reference, and raise the errors that users see. A column method may raise
`NeedsSlowPath`, or an error that names no record. Its caller then goes row by row, to find the
first bad record.
To add an encoding, give it a `Layout` in `_schema.feature`, and a class in `ENCODINGS`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._codec.buffers import Array, Buffer, offsets_of
from .._codec.builder import Builder
from .._codec.example import RawList, bytes_feature, repeated
from .._codec.scan.fields import equal_items, split_repeated
from .._codec.scan.payloads import decode_payloads, join_numbers, split_steps
from .._codec.spans import Spans
from .._codec.tensor import encode_tensor, little_endian_bytes, tensor_header
from .._codec.wire import BYTES, FIELD_1, FLOATS, NeedsSlowPath
from .._errors import SchemaError
from .._limits import limits
from .._schema.casting import TEXT_TYPES
from .._schema.column import Column, column_of_cells, object_array
from .._schema.errors import would_fit
from .._schema.feature import (
    EncodingName,
    Feature,
    Shape,
    array_dtype,
    fixed_shape,
    is_nested,
    is_text,
    list_kind,
    nested_levels,
    replace,
    stored_dtype,
)
from .._schema.ragged import nest, ragged_of, unnest
from .deferred import DEFERRED_BYTES, Deferred, DeferredStrings
from .values import (
    FlatColumn,
    build_bytes,
    build_lists,
    check_kind,
    decode_list_values,
    decode_numbers,
    decode_raw,
    fitting_shape,
    from_stored,
    list_feature,
    needed_count,
    only_item,
    only_items,
    reshaped,
    shape_of_each,
    shaped_column,
    tensor_value,
)

Check = Callable[[Feature, Any], Array]  # Casts a value, and checks it against the feature's shape.
Shapes = Sequence[Shape] | None  # Each row's shape, with any named dimensions filled in.

_LENGTHS = Feature("int64", (None,), encoding="tensor")


class Encoding:
    def encode_row(self, feature: Feature, value: Any, checked: Check) -> bytes:
        """Return the Feature or FeatureList message for one value."""
        raise NotImplementedError

    def decode_row(self, feature: Feature, shape: Shape, raw: RawList) -> Any:
        """Return the value of one list. `shape` has any named dimensions filled in."""
        raise NotImplementedError

    def can_encode_column(self, feature: Feature) -> bool:
        return not is_nested(feature)

    def encode_column(self, feature: Feature, column: FlatColumn) -> Builder:
        """Return `encode_row`'s message for each row."""
        raise NotImplementedError

    def decode_column(self, feature: Feature, payloads: Spans, shapes: Shapes) -> Column | Deferred:
        """Decode a column from one payload for each row. `payloads` is never empty."""
        raise NotImplementedError

    def find_numbers(self, feature: Feature, payloads: Spans) -> Spans | None:
        """Locate each row's values, if they are little-endian numbers that lie end to end."""
        return None


class ListEncoding(Encoding):
    """The values are the items of a float, int64 or bytes list."""

    def encode_row(self, feature: Feature, value: Any, checked: Check) -> bytes:
        return list_feature(feature, checked(feature, value))

    def decode_row(self, feature: Feature, shape: Shape, raw: RawList) -> Any:
        return reshaped(decode_list_values(feature, raw), feature, shape)[()]

    def encode_column(self, feature: Feature, column: FlatColumn) -> Builder:
        return build_lists(feature, column.values, column.shapes.prod(axis=1))

    def decode_column(self, feature: Feature, payloads: Spans, shapes: Shapes) -> Column | Deferred:
        if numbers := self.find_numbers(feature, payloads):
            return decode_numbers(feature, numbers, shapes)
        if strings := self._many_equal_strings(feature, payloads):
            return strings
        return shaped_column(feature, *decode_payloads(list_kind(feature), payloads), shapes)

    def find_numbers(self, feature: Feature, payloads: Spans) -> Spans | None:
        return payloads if list_kind(feature) == FLOATS else None

    def _many_equal_strings(self, feature: Feature, payloads: Spans) -> DeferredStrings | None:
        shape, dtype = fixed_shape(feature), np.dtype(object)
        if feature.dtype != "bytes" or shape is None:
            return None
        count = math.prod(shape)
        equal = equal_items(payloads) if count * dtype.itemsize >= DEFERRED_BYTES else None
        if equal is None or (equal.counts != count).any():
            return None
        return DeferredStrings(equal.contents().reshape(-1, *shape), None, dtype, shape)


class RawEncoding(Encoding):
    """One bytes value, as `array.tobytes()` gives it."""

    def encode_row(self, feature: Feature, value: Any, checked: Check) -> bytes:
        return bytes_feature([little_endian_bytes(checked(feature, value)).data])

    def decode_row(self, feature: Feature, shape: Shape, raw: RawList) -> Any:
        return decode_raw(feature, shape, only_item(feature, raw))[()]

    def encode_column(self, feature: Feature, column: FlatColumn) -> Builder:
        content = build_bytes(column.values, offsets_of(column.shapes.prod(axis=1)))
        return content.in_field(FIELD_1).in_field(BYTES)

    def decode_column(self, feature: Feature, payloads: Spans, shapes: Shapes) -> Column | Deferred:
        return decode_numbers(feature, only_items(payloads), shapes)

    def find_numbers(self, feature: Feature, payloads: Spans) -> Spans | None:
        return only_items(payloads)


class TensorEncoding(Encoding):
    """One bytes value, as `tf.io.serialize_tensor` gives it."""

    def encode_row(self, feature: Feature, value: Any, checked: Check) -> bytes:
        return bytes_feature([encode_tensor(checked(feature, value))])

    def decode_row(self, feature: Feature, shape: Shape, raw: RawList) -> Any:
        return tensor_value(feature, shape, only_item(feature, raw))[()]

    def can_encode_column(self, feature: Feature) -> bool:
        return not is_text(feature)

    def encode_column(self, feature: Feature, column: FlatColumn) -> Builder:
        assert isinstance(column.values, np.ndarray)
        dtype, shapes = column.values.dtype, column.shapes
        tensors = build_bytes(column.values, offsets_of(shapes.prod(axis=1)))
        if (shapes == shapes[0]).all():
            tensors = tensors.after(tensor_header(dtype, tuple(shapes[0].tolist())))
        else:
            headers = Spans.of([tensor_header(dtype, tuple(shape)) for shape in shapes.tolist()])
            tensors = Builder.joined([Builder.of(headers), tensors], len(shapes))
        return tensors.in_field(FIELD_1).in_field(BYTES)

    def decode_column(self, feature: Feature, payloads: Spans, shapes: Shapes) -> Column | Deferred:
        if numbers := self.find_numbers(feature, payloads):
            return decode_numbers(feature, numbers, shapes)
        tensors, cells, filled_out = only_items(payloads), [], 0
        wanted = shape_of_each(feature, shapes, tensors)
        for serialized, shape in zip(tensors.views(), wanted, strict=True):
            tensor = tensor_value(feature, shape, serialized)
            filled_out += tensor.nbytes - len(serialized)
            if filled_out > limits.tensor_bytes:
                raise NeedsSlowPath  # Row by row, they need not all be in memory at once.
            cells.append(tensor[()])
        return column_of_cells(feature, cells)

    def find_numbers(self, feature: Feature, payloads: Spans) -> Spans | None:
        """Locate the values if every tensor has `serialize_tensor`'s header for the fixed shape."""
        shape, dtype = fixed_shape(feature), stored_dtype(feature)
        if shape is None or is_text(feature):
            return None
        tensors, header = only_items(payloads), np.frombuffer(tensor_header(dtype, shape), np.uint8)
        if (tensors.lengths != len(header) + math.prod(shape) * dtype.itemsize).any():
            return None
        if (tensors.gather(len(header)).reshape(-1, len(header)) != header).any():
            return None
        return Spans(tensors.data, tensors.starts + len(header), tensors.ends)


class StepsEncoding(Encoding):
    """A SequenceExample's feature list, with a list for each index of the first dimension."""

    step_encoding: EncodingName = "list"

    def encode_row(self, feature: Feature, value: Any, checked: Check) -> bytes:
        if not is_nested(feature):
            values = checked(feature, value)
            steps = [values[step : step + 1] for step in range(len(values))]
        else:
            scalar = isinstance(value, np.ndarray) and value.ndim == 0
            if scalar or isinstance(value, TEXT_TYPES) or not hasattr(value, "__len__"):
                raise SchemaError(f"expected a list of steps, found {type(value).__name__}.")
            if isinstance(feature.shape[0], int) and len(value) != feature.shape[0]:
                raise SchemaError(f"expected {feature.shape[0]} steps, found {len(value)}.")
            step = replace(feature, shape=feature.shape[1:], encoding=self.step_encoding)
            steps = [checked(step, each) for each in value]
        encode_step = ENCODINGS[self.step_encoding].encode_row
        return repeated([encode_step(feature, each, lambda _, given: given) for each in steps])

    def decode_row(self, feature: Feature, shape: Shape, raw: RawList) -> Any:
        if shape[0] not in (None, len(raw[1])):
            raise SchemaError(f"expected {shape[0]} steps, found {len(raw[1])}.")
        steps = [self._decode_step(feature, shape[1:], each) for each in raw[1]]
        for number, step in enumerate(steps):
            if fitting_shape(shape[1:], len(step)) is None:
                needed = needed_count(shape[1:])
                raise SchemaError(
                    f"each step needs {needed} values, found {len(step)} in step {number}.",
                    hint=would_fit(feature.dtype, (None, None), "steps"),
                )
        values = np.concatenate([np.empty(0, array_dtype(feature)), *steps])
        if not is_nested(feature):
            return reshaped(values, feature, (len(steps), *shape[1:]))
        values = reshaped(values, feature, shape[1:])
        unit = math.prod(values.shape[1:])
        lengths = np.array([len(step) // unit for step in steps], np.int64)
        return ragged_of(values, offsets_of(lengths))

    def encode_column(self, feature: Feature, column: FlatColumn) -> Builder:
        steps = column.shapes[:, 0]
        each_step = FlatColumn(column.values, np.repeat(column.shapes[:, 1:], steps, axis=0))
        messages = ENCODINGS[self.step_encoding].encode_column(feature, each_step)
        return messages.in_field(FIELD_1).grouped(offsets_of(steps))

    def decode_column(self, feature: Feature, payloads: Spans, shapes: Shapes) -> Column | Deferred:
        kinds, lists, steps = split_steps(payloads)
        if ((kinds != list_kind(feature)) & (lists.lengths > 0)).any():
            raise NeedsSlowPath
        stored, counts = self._decode_steps(feature, lists)
        wanted = shape_of_each(feature, shapes, steps)
        if feature.shape[0] is not None and [shape[0] for shape in wanted] != steps.tolist():
            raise NeedsSlowPath
        splits = offsets_of(steps)
        if is_nested(feature):
            values = reshaped(from_stored(stored, feature), feature, feature.shape[1:])
            lengths, rests = np.divmod(counts, math.prod(values.shape[1:]))
            if rests.any():
                raise NeedsSlowPath
            every_step = ragged_of(values, offsets_of(lengths))
            return object_array([every_step[a:b] for a, b in pairwise(splits.tolist())])
        units = [
            math.prod(n for n in shape[1:] if isinstance(n, int)) for shape in shapes or wanted[:1]
        ]
        if min(units) == 0 or max(units) > 2**31:
            raise NeedsSlowPath
        if (counts != (np.repeat(units, steps) if shapes else units[0])).any():
            raise NeedsSlowPath
        return shaped_column(feature, stored, np.diff(offsets_of(counts)[splits]), shapes)

    def _decode_step(self, feature: Feature, shape: Shape, raw: RawList) -> Array:
        return decode_list_values(feature, raw)

    def _decode_steps(self, feature: Feature, lists: Spans) -> tuple[Array, Array]:
        """Return the stored values of all the steps, and how many each has."""
        return decode_payloads(list_kind(feature), lists)


class RawStepsEncoding(StepsEncoding):
    """A feature list with one bytes value in each step."""

    step_encoding = "raw"

    def _decode_step(self, feature: Feature, shape: Shape, raw: RawList) -> Array:
        return decode_raw(feature, shape, only_item(feature, raw)).ravel()

    def _decode_steps(self, feature: Feature, lists: Spans) -> tuple[Array, Array]:
        dtype = stored_dtype(feature)
        if not len(lists):
            return np.empty(0, dtype), np.empty(0, np.int64)
        data, counts = join_numbers(only_items(lists), dtype.itemsize)
        return data.view(dtype), counts


class RaggedEncoding(Encoding):
    """Serialized tensors: the row lengths of each inner level, and then the values."""

    def encode_row(self, feature: Feature, value: Any, checked: Check) -> bytes:
        levels = nested_levels(feature)
        rows, lengths = unnest(value, levels)
        row = replace(feature, shape=feature.shape[levels - 1 :], encoding="tensor")
        values = np.concatenate([checked(row, each) for each in rows or [[]]])
        return bytes_feature(list(map(encode_tensor, [*lengths, values])))

    def decode_row(self, feature: Feature, shape: Shape, raw: RawList) -> Any:
        check_kind(feature, raw)
        return self._value(feature, raw[1])

    def decode_column(self, feature: Feature, payloads: Spans, shapes: Shapes) -> Column | Deferred:
        items, counts = split_repeated(payloads)
        rows = ragged_of(items.to_objects(), offsets_of(counts))
        return object_array([self._value(feature, row.tolist()) for row in rows])

    def _value(self, feature: Feature, tensors: Sequence[Buffer]) -> Any:
        levels = nested_levels(feature)
        if len(tensors) != levels:
            raise SchemaError(f"{feature} is stored as {levels} tensors, found {len(tensors)}.")
        lengths = [tensor_value(_LENGTHS, _LENGTHS.shape, each) for each in tensors[:-1]]
        return nest(tensor_value(feature, feature.shape[levels - 1 :], tensors[-1]), lengths)


ENCODINGS: dict[str, Encoding] = {
    "list": ListEncoding(),
    "raw": RawEncoding(),
    "tensor": TensorEncoding(),
    "steps": StepsEncoding(),
    "raw_steps": RawStepsEncoding(),
    "ragged": RaggedEncoding(),
}
