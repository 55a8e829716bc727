"""Decode one record into one row. `decoder` must match this, and uses it to report errors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from .._codec.example import RawContext, RawList, RawSteps, split_record
from .._codec.varints import decode_few
from .._codec.wire import BYTES, FLOATS, KIND_NAMES, MAX_VARINT_BYTES, NO_KIND, STEPS
from .._errors import SchemaError, TFRecordError, located
from .._hints import either, hint
from .._limits import check_limit, limits
from .._schema.column import Row
from .._schema.errors import in_both_sections, missing_value, not_in_schema
from .._schema.feature import (
    USUAL_DTYPES,
    Feature,
    Shape,
    default_array,
    filled_bytes,
    has_steps,
    list_kind,
    may_be_missing,
    named_dimensions,
)
from .encodings import ENCODINGS

# What to do with keys outside the schema: "refuse" raises, "check" ignores them if protobuf would
# parse them, and "skip" may ignore them unchecked.
OtherKeys = Literal["refuse", "check", "skip"]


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
        """Refuse a record whose missing values would exceed the limit once filled in.

        In a batch, an optional value takes memory even where it is missing.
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
    """Return the list kind of a scalar bytes, float32 or int64 feature, or None for any other."""
    kind = list_kind(feature)
    is_plain = (
        not feature.shape
        and feature.encoding == "list"
        and str(feature.dtype) == USUAL_DTYPES[kind]
    )
    return kind if is_plain else None


def _only_value(raw: RawList) -> Any:
    """Return a list's only value, with no cast or shape check, or None unless it has just one."""
    kind, payload = raw
    if kind == BYTES:
        return payload[0] if len(payload) == 1 else None
    if kind == FLOATS:
        return np.frombuffer(payload, "<f4")[0] if len(payload) == 4 else None
    values = decode_few(payload) if len(payload) <= MAX_VARINT_BYTES else ()
    return np.int64(values[0]) if len(values) == 1 else None


def _decode_value(feature: Feature, raw: RawList, row: Row) -> Any:
    kind = raw[0]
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
    return ENCODINGS[feature.encoding].decode_row(feature, shape, raw)


def resolve_names(shape: Shape, row: Mapping[str, Any]) -> Shape:
    sizes = list(shape)
    for axis, name in enumerate(shape):
        if isinstance(name, str):
            if row[name] is None or row[name] < 0:
                raise SchemaError(f"its dimension {name!r} is {row[name]}.")
            sizes[axis] = int(row[name])
    return tuple(sizes)
