"""A quicker decoder for records that differ from one another only in their values.

Arrays of fixed shapes usually give such records. One of them is parsed, and then serves as a
template: the rest of each record must equal it, and the values are cut out where it had them.

    | tags and key | small value | tags and key | large value ..... | tags and key | small value |
    '---------------- stretch ------------------'                   '---------- stretch ---------'

The stretches between large values are gathered and compared. Large values stay where they are.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._codec.buffers import Array, all_match, gather
from .._codec.spans import Spans
from .._codec.wire import INTS, LOW_BITS, MORE, NO_KIND, NeedsSlowPath
from .._schema.column import Column
from .._schema.feature import Feature, fixed_shape, list_kind, named_dimensions, stored_dtype
from .deferred import DEFERRED_BYTES, Deferred, DeferredColumns, spread_out
from .encodings import ENCODINGS
from .locate import ValueTable
from .values import decode_numbers, from_stored


class _Hole(NamedTuple):
    """Where a feature's bytes lie in the record."""

    feature: Feature
    start: int
    end: int
    is_numbers: bool = False  # True for fixed-width numbers end to end, False for a whole payload.
    varint_bytes: int = 0  # The size of each varint, if they are all alike.


class Template:
    """One record's bytes, with a hole for each value."""

    def __init__(self, record: Array, holes: dict[str, _Hole]) -> None:
        self._length, self._holes = len(record), holes
        large = sorted(hole[1:3] for hole in holes.values() if _is_large(hole))
        bounds = [0, *(bound for pair in large for bound in pair), len(record)]
        self._stretches = list(zip(bounds[::2], bounds[1::2], strict=True))
        mask = np.full(sum(end - start for start, end in self._stretches), 0xFF, np.uint8)
        self._places: dict[str, slice] = {}  # Where each small value is in the joined stretches.
        for name, hole in holes.items():
            if not _is_large(hole):
                left_out = sum(end - start for start, end in large if end <= hole.start)
                self._places[name] = slice(hole.start - left_out, hole.end - left_out)
                mask[self._places[name]] = MORE if hole.varint_bytes else 0
        expected = np.concatenate([record[start:end] for start, end in self._stretches]) & mask
        self._mask, self._expected = mask.tobytes(), expected.tobytes()

    @staticmethod
    def of(records: Spans, features: Mapping[str, Feature], table: ValueTable) -> Template | None:
        """Make a template of the records in this table, or return None if they seem to differ."""
        lengths, rewritten = records.lengths, table.data is not records.data
        if not lengths[0] or (lengths != lengths[0]).any() or rewritten:
            return None
        count, origin = len(records), int(records.starts[0])
        first, last = table[::count], table[count - 1 :: count]
        moved = first.starts - origin != last.starts - records.starts[-1]
        if moved.any() or NO_KIND in first.kinds or any(map(named_dimensions, features.values())):
            return None
        holes = {
            name: _hole(feature, first[row : row + 1].payloads, origin)
            for row, (name, feature) in enumerate(features.items())
        }
        return Template(records.data[origin : records.ends[0]], holes)

    def decode(self, records: Spans) -> DeferredColumns:
        """Decode the values in the holes. Raise `NeedsSlowPath` unless every record matches."""
        if (records.lengths != self._length).any():
            raise NeedsSlowPath
        parts = [
            gather(records.data, records.starts + start, end - start).reshape(len(records), -1)
            for start, end in self._stretches
            if end > start
        ]
        small = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        if not all_match(small, self._mask, self._expected):
            raise NeedsSlowPath
        present = np.ones(len(records), bool)
        return {
            name: spread_out(hole.feature, self._cut_out(name, hole, records, small), present)
            for name, hole in self._holes.items()
        }

    def _cut_out(self, name: str, hole: _Hole, records: Spans, small: Array) -> Column | Deferred:
        feature, count = hole.feature, len(records)
        if hole.varint_bytes:
            groups = (small[:, self._places[name]] & LOW_BITS).reshape(-1, hole.varint_bytes)
            weights = np.array([1 << 7 * byte for byte in range(hole.varint_bytes)], np.uint64)
            stored = (groups @ weights).view(np.int64)
        elif hole.is_numbers and name in self._places:
            item = np.dtype((np.void, hole.end - hole.start))
            stored = small[:, self._places[name]].view(item).flatten().view(stored_dtype(feature))
        else:
            spans = Spans(records.data, records.starts + hole.start, records.starts + hole.end)
            decode = (
                decode_numbers if hole.is_numbers else ENCODINGS[feature.encoding].decode_column
            )
            return decode(feature, spans, None)
        return from_stored(stored, feature).reshape(count, *feature.shape)


def _is_large(hole: _Hole) -> bool:
    return hole.end - hole.start >= DEFERRED_BYTES


def _hole(feature: Feature, payload: Spans, origin: int) -> _Hole:
    shape = fixed_shape(feature)
    count = 0 if shape is None else math.prod(shape)
    numbers = ENCODINGS[feature.encoding].find_numbers(feature, payload) if count else None
    span = payload if numbers is None else numbers
    hole = _Hole(feature, int(span.starts[0]) - origin, int(span.ends[0]) - origin, bool(numbers))
    if count and feature.encoding == "list" and list_kind(feature) == INTS and not _is_large(hole):
        last_bytes = np.flatnonzero(payload.gather(hole.end - hole.start) < MORE)
        sizes = np.diff(last_bytes, prepend=-1)
        if (sizes == sizes[0]).all():
            return hole._replace(varint_bytes=int(sizes[0]))
    return hole
