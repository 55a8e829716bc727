"""Decode one record into one row. This is the reference for `batch`, and reports its errors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..._codec.buffers import Array, Buffer, offsets_of
from ..._codec.example import RawContext, RawList, RawSteps, list_values, split_record
from ..._codec.tensor import decode_tensor, sniff_tensor
from ..._codec.varints import decode_few
from ..._codec.wire import BYTES, FLOATS, KIND_NAMES, MAX_VARINT_BYTES, NO_KIND, STEPS
from ..._errors import SchemaError, TFRecordError, located
from ..._hints import Hint, either, hint
from ..._limits import check_limit, limits
from ..casting import cast, kind_of, to_strings
from ..feature import (
    USUAL_DTYPES,
    Feature,
    Shape,
    array_dtype,
    default_array,
    filled_bytes,
    has_steps,
    is_nested,
    list_kind,
    may_be_missing,
    named_dimensions,
    nested_levels,
    stored_dtype,
    type_text,
)
from ..forms import Row, object_array
from ..misfits import in_both_sections, missing_value, not_in_schema, would_fit
from ..ragged import nest, ragged_of

# What becomes of keys outside the schema. "check" passes over them if protobuf would.
OtherKeys = Literal["refuse", "check", "skip"]
_LENGTHS = Feature("int64", (None,), encoding="tensor")


def in_decoding_order(features: Mapping[str, Feature]) -> list[tuple[str, Feature]]:
    """Sort features so that one with a named dimension comes after the feature that it names."""
    return sorted(features.items(), key=lambda item: bool(named_dimensions(item[1])))


class RowDecoder:
    """Decodes records one at a time, by one schema."""

    def __init__(self, features: Mapping[str, Feature], other_keys: OtherKeys) -> None:
        self._names = list(features)
        self._ordered = in_decoding_order(features)
        self._plain_kinds = {name: _plain_scalar_kind(f) for name, f in features.items()}
        self._known = frozenset(features) if other_keys == "refuse" else None
        self.sequence = any(map(has_steps, features.values())) or other_keys != "check"
        self.most_filled_bytes = sum(map(filled_bytes, features.values()))

    def decode(self, record: bytes, *, batched: bool = False) -> Row:
        context, steps = split_record(record, sequence=self.sequence)
        if self._known is not None and not (context.keys() | steps.keys()) <= self._known:
            raise not_in_schema(next(key for key in {**context, **steps} if key not in self._known))
        if self.most_filled_bytes > limits.expanded_bytes:
            self._check_filling(context, steps, batched)
        row: Row = dict.fromkeys(self._names)
        for name, feature in self._ordered:
            raw = context.get(name, (NO_KIND, b""))
            try:
                if name in steps:
                    if name in context:
                        raise in_both_sections()
                    raw = STEPS, steps[name]
                if raw[0] == NO_KIND and not may_be_missing(feature):
                    raise missing_value([*context, *steps])
                value = _only_value(raw) if raw[0] == self._plain_kinds[name] else None
                row[name] = _decode_value(feature, raw, row) if value is None else value
            except TFRecordError as error:
                raise located(error, feature=name) from None
        return row

    def _check_filling(self, context: RawContext, steps: RawSteps, batched: bool) -> None:
        """Hold what missing values are filled with to the limit.

        In a batch, an optional value takes room even where it is missing.
        """
        size = 0
        for name, feature in self._ordered:
            absent = name not in steps and context.get(name, (NO_KIND,))[0] == NO_KIND
            if absent and (batched or feature.default is not None):
                size += filled_bytes(feature)
                try:
                    check_limit("expanded_bytes", size, "filling in missing values takes {} bytes")
                except SchemaError as error:
                    raise located(error, feature=name) from None


def _plain_scalar_kind(feature: Feature) -> int | None:
    """Return the kind of list, if the feature is a scalar in that list's own dtype, else None."""
    kind = list_kind(feature)
    is_plain = (
        not feature.shape
        and feature.encoding == "list"
        and str(feature.dtype) == USUAL_DTYPES[kind]
    )
    return kind if is_plain else None


def _only_value(raw: RawList) -> Any:
    """Decode a list of one value, without the checks that other features need, or return None."""
    kind, payload = raw
    if kind == BYTES:
        return payload[0] if len(payload) == 1 else None
    if kind == FLOATS:
        return np.frombuffer(payload, "<f4")[0] if len(payload) == 4 else None
    values = decode_few(payload) if len(payload) <= MAX_VARINT_BYTES else ()
    return np.int64(values[0]) if len(values) == 1 else None


def _decode_value(feature: Feature, raw: RawList, row: Row) -> Any:
    kind, payload = raw
    if kind == NO_KIND:
        if feature.default is not None:
            return default_array(feature).copy()[()]
        return None
    shape = resolve_names(feature.shape, row)
    if (kind == STEPS) != (has_steps(feature)):
        encoding = "steps" if kind == STEPS else "list"
        setting = either(f"encoding={encoding!r}", f'"encoding": "{encoding}" in --schema')
        raise SchemaError(
            f"expected {feature}, found {KIND_NAMES[kind]}.", hint=hint("It needs {}.", setting)
        )
    if kind == STEPS:
        return _decode_steps(feature, shape, payload)
    if feature.encoding == "list":
        values = _decode_list(feature, raw)
        return reshaped(values, feature, shape)[()]
    if feature.encoding == "ragged":
        _check_kind(feature, raw)
        return ragged_value(feature, payload)
    if feature.encoding == "tensor":
        return tensor_value(feature, shape, _only_item(feature, raw))[()]
    return decode_raw(feature, shape, _only_item(feature, raw))[()]


def _only_item(feature: Feature, raw: RawList) -> bytes:
    _check_kind(feature, raw)
    if len(raw[1]) != 1:
        raise SchemaError(
            f"the {feature.encoding} encoding is one bytes value, found {len(raw[1])}."
        )
    item: bytes = raw[1][0]
    return item


def ragged_value(feature: Feature, tensors: Sequence[Buffer]) -> Any:
    """Decode the row lengths of each inner level, and then the values, into a `Ragged`."""
    levels = nested_levels(feature)
    if len(tensors) != levels:
        raise SchemaError(f"{feature} is stored as {levels} tensors, found {len(tensors)}.")
    lengths = [tensor_value(_LENGTHS, _LENGTHS.shape, each) for each in tensors[:-1]]
    return nest(tensor_value(feature, feature.shape[levels - 1 :], tensors[-1]), lengths)


def resolve_names(shape: Shape, row: Mapping[str, Any]) -> Shape:
    sizes = list(shape)
    for axis, name in enumerate(shape):
        if isinstance(name, str):
            if row[name] is None or row[name] < 0:
                raise SchemaError(f"its dimension {name!r} is {row[name]}.")
            sizes[axis] = int(row[name])
    return tuple(sizes)


def _check_kind(feature: Feature, raw: RawList) -> None:
    kind, payload = raw
    if kind != list_kind(feature) and len(payload):
        raise SchemaError(
            f"{feature} is stored as {KIND_NAMES[list_kind(feature)]}, found {KIND_NAMES[kind]}.",
            hint=would_fit(USUAL_DTYPES[kind], feature.shape),
        )


def _decode_list(feature: Feature, raw: RawList) -> Array:
    _check_kind(feature, raw)
    if not len(raw[1]):
        return np.empty(0, array_dtype(feature))
    values = list_values(raw)
    return from_stored(object_array(values) if isinstance(values, list) else values, feature)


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


def _fitting(shape: Shape, count: int) -> tuple[int, ...] | None:
    """Work out the varying dimension of `shape` for `count` values, or return None if none fits."""
    unit = math.prod(size for size in shape if isinstance(size, int))
    varying = count // unit if unit and None in shape else 0
    fitted = tuple(size if isinstance(size, int) else varying for size in shape)
    return (
        fitted if math.prod(fitted) == count and math.prod(filter(None, fitted)) < 2**58 else None
    )


def _needs(shape: Shape, itemsize: int = 1) -> str:
    unit = itemsize * math.prod(size for size in shape if isinstance(size, int))
    return f"a multiple of {unit}" if None in shape else str(unit)


def reshaped(values: Array, feature: Feature, shape: Shape) -> Array:
    fitted = _fitting(shape, len(values))
    if fitted is None:
        raise SchemaError(
            f"{type_text(feature.dtype, shape)} needs {_needs(shape)} values, found {len(values)}.",
            hint=would_fit(feature.dtype, (None,)),
        )
    return values.reshape(fitted)


def decode_raw(feature: Feature, shape: Shape, content: bytes) -> Array:
    dtype = stored_dtype(feature)
    count, rest = divmod(len(content), dtype.itemsize)
    fitted = None if rest else _fitting(shape, count)
    if fitted is None:
        raise SchemaError(
            f"{type_text(feature.dtype, shape)} needs {_needs(shape, dtype.itemsize)} bytes, "
            f"found {len(content)}.",
            hint=_raw_fit(dtype, shape, content),
        )
    return from_stored(np.frombuffer(content, dtype).copy(), feature).reshape(fitted)


def _raw_fit(dtype: np.dtype[Any], shape: Shape, content: bytes) -> Hint:
    """Guess what the writer meant: a tensor, another width, or another shape."""
    if tensor := sniff_tensor(content):
        name = "bytes" if tensor[0].hasobject else str(tensor[0])
        return would_fit(name, tensor[1], "tensor")
    size = len(content)
    family = {"f": "float", "u": "uint"}.get(kind_of(dtype), "int")
    for itemsize in (8, 4, 2) if family == "float" else (8, 4, 2, 1):
        if size % itemsize == 0 and _fitting(shape, size // itemsize) is not None:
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


def _decode_steps(feature: Feature, shape: Shape, raw_steps: list[RawList]) -> Any:
    if shape[0] not in (None, len(raw_steps)):
        raise SchemaError(f"expected {shape[0]} steps, found {len(raw_steps)}.")
    if feature.encoding == "raw_steps":
        steps = [
            decode_raw(feature, shape[1:], _only_item(feature, raw)).ravel() for raw in raw_steps
        ]
    else:
        steps = [_decode_list(feature, raw) for raw in raw_steps]
    for number, step in enumerate(steps):
        if _fitting(shape[1:], len(step)) is None:
            raise SchemaError(
                f"each step needs {_needs(shape[1:])} values, found {len(step)} in step {number}.",
                hint=would_fit(feature.dtype, (None, None), "steps"),
            )
    values = np.concatenate([np.empty(0, array_dtype(feature)), *steps])
    if not is_nested(feature):
        return reshaped(values, feature, (len(steps), *shape[1:]))
    values = reshaped(values, feature, shape[1:])
    unit = math.prod(values.shape[1:])
    return ragged_of(values, offsets_of(np.array([len(step) // unit for step in steps], np.int64)))
