"""Decode a block of records into columns, by the quickest path that can read it.

| Path          | Reads records that                               | Code                       |
|---------------|--------------------------------------------------|----------------------------|
| 1. template   | equal an earlier record but for their values     | `template`                 |
| 2. same order | all have the keys of the first, in its order     | `_codec.scan.same_order`   |
| 3. any order  | have any keys, in any form that protobuf accepts | `_codec.scan.any_order`    |
| 4. rows       | are very few, or share a block with a bad one    | `row_decoder`              |

A path that cannot read the block raises `NeedsSlowPath`, and the next one is tried. A path that
finds bad data goes straight to path 4, which is the reference and reports every error. Path 2 is
tried less often once it has failed twice running. Paths 2 and 3 only make a table of where the
values lie (see `locate`), from which they are decoded a column at a time. `Decoder.decode` and
`Decoder._decode_block` are all the code that knows this order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from .._codec.buffers import Array
from .._codec.spans import Spans
from .._codec.varints import decode_short, decode_single
from .._codec.wire import BYTES, INTS, NO_KIND, STEPS, NeedsSlowPath
from .._errors import TFRecordError, located
from .._limits import limits
from .._schema.column import (
    Column,
    Columns,
    Row,
    approximate_bytes,
    cells_of,
    column_of_cells,
    mark_missing,
    only_present,
    with_missing,
)
from .._schema.feature import (
    Feature,
    Shape,
    array_dtype,
    has_steps,
    list_kind,
    may_be_missing,
    named_dimensions,
)
from .deferred import Decoded, Deferred, DeferredColumns, deferred_slicer, finished, spread_out
from .encodings import ENCODINGS
from .locate import KIND_BITS, Locator, ValueTable
from .row_decoder import OtherKeys, RowDecoder, in_decoding_order, resolve_names
from .template import Template
from .values import from_stored

_FEW_RECORDS = 6  # Up to this many, the row decoder is faster.
_RETRY_EVERY = 8  # In blocks. A failed try of path 2 can cost a tenth of a block's time.
_CELLS_AT_ONCE = 2**15  # Columns of one type are decoded together, up to this many values.
_BLOCK_BYTES = 2**25  # Caps a block's table and columns, which may be larger than its records.
_CELL_BYTES = 20  # Of one cell of that table.


class Decoder:
    """Decodes records by one schema. Threads may share it.

    `columns` limits the result to some of the features.
    """

    def __init__(
        self,
        features: Mapping[str, Feature],
        columns: Sequence[str] | None = None,
        *,
        other_keys: OtherKeys = "check",
    ) -> None:
        self._names = list(features if columns is None else columns)
        dimensions = [size for name in self._names for size in named_dimensions(features[name])]
        self._features = {name: features[name] for name in [*self._names, *dimensions]}
        alike: dict[Feature, list[str]] = {}
        for name, feature in in_decoding_order(self._features):
            alike.setdefault(feature, []).append(name)
        self._alike = list(alike.items())
        self._rows = RowDecoder(self._features, other_keys)
        # Names with equal features get adjacent rows of the table, to be decoded together.
        self._tabled = {name: feature for feature, names in self._alike for name in names}
        self._locator = Locator(list(self._tabled), other_keys, sequence=self._rows.sequence)
        self._template: Template | None = None
        self._disorders = 0  # Consecutive blocks that path 2 did not read.
        self._reads_whole_records = other_keys != "skip"
        row_bytes = sum(_CELL_BYTES + _least_bytes(feature) for feature in self._features.values())
        self._most_records = max(_BLOCK_BYTES // max(row_bytes, 1), 1)

    def decode_row(self, record: bytes) -> Row:
        row = self._rows.decode(record)
        return row if len(row) == len(self._names) else {name: row[name] for name in self._names}

    def empty(self) -> Columns:
        return self._from_rows([]).columns

    def decode(self, records: Spans) -> Iterator[Decoded]:
        """Yield the columns in one or more parts. A bad record raises after the rows before it."""
        for first in range(0, len(records), self._most_records):
            block = records[first : first + self._most_records]
            columns = None
            is_few = len(block) <= _FEW_RECORDS and block.lengths.max() < 2**12
            # A default can be far larger than its record. Only path 4 checks that limit.
            if not is_few and self._rows.most_filled_bytes <= limits.expanded_bytes:
                with suppress(NeedsSlowPath, TFRecordError):
                    columns = self._decode_block(block)
            if columns is None:
                yield from self._decode_rows(block, first)
            else:
                yield Decoded({name: columns[name] for name in self._names}, len(block))

    def _decode_block(self, records: Spans) -> DeferredColumns:
        if template := self._template:
            with suppress(NeedsSlowPath):
                return template.decode(records)
        if self._disorders < 2 or self._disorders % _RETRY_EVERY == 0:
            with suppress(NeedsSlowPath):
                table, self._disorders = self._locator.in_same_order(records), 0
                return self._decode_located(records, table)
        self._disorders += 1
        return self._decode_located(records, self._locator.in_any_order(records))

    def _decode_located(self, records: Spans, table: ValueTable) -> DeferredColumns:
        columns = self._decode_table(table, len(records))
        # A template has holes only for our features, so a skipped value would never match it.
        if self._reads_whole_records:
            self._template = Template.of(records, self._tabled, table)
        return columns

    def _decode_rows(self, records: Spans, first: int) -> Iterator[Decoded]:
        rows: list[Row] = []
        size = 0
        for number, record in enumerate(records.views(), first):
            try:
                rows.append(self._rows.decode(record.tobytes(), batched=True))
            except TFRecordError as error:
                yield self._from_rows(rows)
                raise located(error, record=number) from None
            size += sum(map(approximate_bytes, rows[-1].values()))
            if size > _BLOCK_BYTES:
                yield self._from_rows(rows)
                rows, size = [], 0
        yield self._from_rows(rows)

    def _from_rows(self, rows: list[Row]) -> Decoded:
        columns = {}
        for name in self._names:
            feature = self._features[name]
            column = column_of_cells(feature, [row[name] for row in rows if row[name] is not None])
            if feature.optional:
                present = np.array([row[name] is not None for row in rows], bool)
                column = with_missing(feature, column, present)
            columns[name] = column
        return Decoded(columns, len(rows))

    def _decode_table(self, table: ValueTable, count: int) -> DeferredColumns:
        columns: DeferredColumns = {}
        cell = 0
        for feature, names in self._alike:
            together = 1 if named_dimensions(feature) else max(_CELLS_AT_ONCE // count, 1)
            for first in range(0, len(names), together):
                some = names[first : first + together]
                cells = slice(cell, cell := cell + count * len(some))
                column = _decode_cells(feature, table[cells], columns)
                rows_of = deferred_slicer(column)
                for index, name in enumerate(some):
                    columns[name] = rows_of(slice(index * count, (index + 1) * count))
        return columns


def _least_bytes(feature: Feature) -> int:
    """Return the bytes that a row takes in its column, however small its record is."""
    fixed = math.prod(size for size in feature.shape if isinstance(size, int))
    return max(fixed, np.size(feature.default)) * array_dtype(feature).itemsize


def _decode_cells(
    feature: Feature, cells: ValueTable, earlier: DeferredColumns
) -> Column | Deferred:
    if _is_one_number(feature):
        return _decode_single_numbers(feature, cells)
    kinds, payloads = cells.kinds, cells.payloads
    present = kinds == (STEPS if has_steps(feature) else list_kind(feature))
    if not present.all():
        expected, present = present, kinds != NO_KIND
        other_kind = np.flatnonzero(present != expected)
        # An empty list is empty whatever its kind.
        if len(other_kind) and (
            feature.encoding != "list"
            or payloads[other_kind].lengths.any()
            or STEPS in kinds[other_kind]
        ):
            raise NeedsSlowPath
        payloads = payloads[np.flatnonzero(present)]
        if len(payloads) < len(present) and not may_be_missing(feature):
            raise NeedsSlowPath
    shapes = _shapes(feature, earlier, present)
    if not len(payloads):
        return with_missing(feature, column_of_cells(feature, []), present)
    column = ENCODINGS[feature.encoding].decode_column(feature, payloads, shapes)
    return spread_out(feature, column, present)


def _is_one_number(feature: Feature) -> bool:
    is_numeric = feature.encoding == "list" and list_kind(feature) != BYTES
    return is_numeric and all(size == 1 for size in feature.shape)


def _decode_single_numbers(feature: Feature, cells: ValueTable) -> Column:
    """Decode a scalar column. Floats, and ints under 2**28, are whole in the table's `heads`."""
    kind = list_kind(feature)
    values, sizes = decode_short(cells.heads) if kind == INTS else (cells.heads.view("<f4"), 4)
    # Details are `length << KIND_BITS | kind`. Capping them gives a payload of five bytes or more
    # no kind, so that it counts among the `others`.
    short_details = np.minimum(cells.details, 5 << KIND_BITS).astype(np.uint32)
    others = np.flatnonzero(short_details != sizes << KIND_BITS | kind)
    missing = np.zeros(len(values), bool)
    if len(others):
        kinds = cells.details[others].astype(np.uint8)
        absent, wide = others[kinds == NO_KIND], others[kinds == INTS]
        if len(absent) + len(wide) < len(others) or (len(wide) and kind != INTS):
            raise NeedsSlowPath
        if len(absent) and not may_be_missing(feature):
            raise NeedsSlowPath
        values[absent], missing[absent] = 0, True
        if len(wide):
            values[wide] = decode_single(cells[wide].payloads)
    return mark_missing(feature, from_stored(values, feature).reshape(-1, *feature.shape), missing)


def _shapes(feature: Feature, earlier: DeferredColumns, present: Array) -> list[Shape] | None:
    names = named_dimensions(feature)
    if not names:
        return None
    sizes = [cells_of(only_present(finished(earlier[name]), present)) for name in names]
    rows = (dict(zip(names, row, strict=True)) for row in zip(*sizes, strict=True))
    return [resolve_names(feature.shape, row) for row in rows]
