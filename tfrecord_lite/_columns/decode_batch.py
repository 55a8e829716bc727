"""A block of records to columns. The entries that `scan` finds are sorted into a table,

                 record 0   record 1   ...
    feature 0    start, length and kind of its payload, or zeros where it is absent
    feature 1

and each row of that table is then decoded at once.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from .._codec.keys import KeyTable
from .._codec.lists import count_values
from .._codec.same_order import scan_same_order
from .._codec.scan import Entries, scan
from .._codec.spans import Array, Spans
from .._codec.wire import NO_KIND, STEPS, Irregular
from .._errors import TFRecordError, located
from .assemble import Decoded, column_of_cells, slicer, with_missing
from .columns import Column, Columns, Row, approximate_bytes, cells_of, only_present
from .decode_column import decode_column
from .decode_row import OtherKeys, RowDecoder, in_decoding_order, resolve_names
from .feature import Feature, Shape, array_dtype, list_kind, may_be_missing, named_dimensions

_FEW_RECORDS = 6  # Up to here, the row decoder is the faster one.
_CELLS_AT_ONCE = 2**15  # Columns of one type are decoded together, up to this many values.
_BLOCK_BYTES = 2**25  # Bounds the table, and columns that are larger than their records.
_MAX_KEYS = 2**16  # Past this many stray keys, the key table starts afresh.
_KIND_BITS = 8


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
        # Keys are numbered in this order, so that alike features are neighbours in the table.
        self._keys = [name for names in alike.values() for name in names]
        self._table_rows = {name.encode(): row for row, name in enumerate(self._keys)}
        self._other_keys = other_keys
        self._rows = RowDecoder(self._features, other_keys)
        self._per_thread = threading.local()
        row_bytes = sum(16 + _least_bytes(feature) for feature in self._features.values())
        self._most_records = max(_BLOCK_BYTES // max(row_bytes, 1), 1)

    def decode_row(self, record: bytes) -> Row:
        row = self._rows.decode(record)
        return row if len(row) == len(self._names) else {name: row[name] for name in self._names}

    def empty(self) -> Columns:
        return self._from_rows([]).columns

    def decode(self, records: Spans) -> Iterator[Decoded]:
        """The records in one piece or several. A bad one raises after those before it are out."""
        for first in range(0, len(records), self._most_records):
            block = records[first : first + self._most_records]
            try:
                if len(block) <= _FEW_RECORDS and block.lengths.max() < 2**12:
                    raise Irregular
                decoded: Iterable[Decoded] = [self._decode_block(block)]
            except (Irregular, TFRecordError):
                decoded = self._decode_rows(block, first)
            yield from decoded

    def _decode_rows(self, records: Spans, first: int) -> Iterator[Decoded]:
        rows: list[Row] = []
        size = 0
        for number, record in enumerate(records.views(), first):
            try:
                rows.append(self._rows.decode(record.tobytes()))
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

    def _decode_block(self, records: Spans) -> Decoded:
        count = len(records)
        try:
            data, starts, details = self._tabulate_same_order(records)
        except Irregular:
            data, starts, details = self._tabulate(records)
        columns: Columns = {}
        cell = 0
        for feature, names in self._alike:
            together = 1 if named_dimensions(feature) else max(_CELLS_AT_ONCE // count, 1)
            for first in range(0, len(names), together):
                some = names[first : first + together]
                cells = slice(cell, cell := cell + count * len(some))
                column = _decode_cells(feature, data, starts[cells], details[cells], columns)
                rows_of = slicer(column)
                for index, name in enumerate(some):
                    columns[name] = rows_of(slice(index * count, (index + 1) * count))
        return Decoded({name: columns[name] for name in self._names}, count)

    def _key_table(self) -> KeyTable:
        table: KeyTable | None = getattr(self._per_thread, "keys", None)
        if table is None or len(table.keys) > len(self._keys) + _MAX_KEYS:
            table = self._per_thread.keys = KeyTable(self._keys)
        return table

    def _tabulate_same_order(self, records: Spans) -> tuple[Array, Array, Array]:
        """As `_tabulate`, when each step of the walk fills a whole row of the table."""
        starts, details = np.empty((2, len(self._keys), len(records)), np.int64)
        absent = dict(self._table_rows)
        for key, kinds, payloads in scan_same_order(records):
            if key in absent:
                row = absent.pop(key)
                starts[row], details[row] = payloads.starts, payloads.lengths << _KIND_BITS | kinds
            elif key in self._table_rows or self._other_keys != "skip":
                raise Irregular
        details[list(absent.values())] = NO_KIND
        return records.data, starts.ravel(), details.ravel()

    def _tabulate(self, records: Spans) -> tuple[Array, Array, Array]:
        """The buffer, and the flat table of payload starts and of `length << 8 | kind`."""
        keys, count, wanted = self._key_table(), len(records), len(self._features)
        data, groups = scan(records, keys, sequence=self._rows.sequence)
        starts, details = np.zeros((2, wanted * count), np.int64)
        entered = []
        for entries in groups:
            if entries.keys.max(initial=0) >= wanted:
                if self._other_keys != "skip":
                    self._pass_over(entries.only(entries.keys >= wanted), data, keys)
                entries = entries.only(np.flatnonzero(entries.keys < wanted))
            cells = entries.keys * count + entries.records
            starts[cells] = entries.starts  # Of equal keys the last wins, as in protobuf.
            details[cells] = (entries.ends - entries.starts) << _KIND_BITS | entries.kinds
            entered.append((entries, cells))
        if np.count_nonzero(starts) != sum(len(cells) for _, cells in entered):
            for entries, cells in entered:
                lost = np.flatnonzero(starts[cells] != entries.starts)
                kinds = details[cells[lost]].astype(np.uint8)
                if ((entries.kinds[lost] == STEPS) != (kinds == STEPS)).any():
                    raise Irregular
                _check_payloads(entries.only(lost), data)
        return data, starts, details

    def _pass_over(self, strangers: Entries, data: Array, keys: KeyTable) -> None:
        """Keys outside the schema are not decoded, but protobuf would refuse a malformed one."""
        if self._other_keys == "refuse":
            raise Irregular
        keys.check_utf8(strangers.keys)
        _check_payloads(strangers, data)


def _least_bytes(feature: Feature) -> int:
    """What a row takes in its column, however small its record is."""
    fixed = math.prod(size for size in feature.shape if isinstance(size, int))
    return max(fixed, np.size(feature.default)) * array_dtype(feature).itemsize


def _check_payloads(entries: Entries, data: Array) -> None:
    count_values(entries.kinds, Spans(data, entries.starts, entries.ends))


def _decode_cells(
    feature: Feature, data: Array, starts: Array, details: Array, earlier: Columns
) -> Column:
    kinds, lengths = details.astype(np.uint8), details >> _KIND_BITS
    payloads = Spans(data, starts, starts + lengths)
    present = kinds == (STEPS if feature.encoding == "steps" else list_kind(feature))
    if not present.all():
        expected, present = present, kinds != NO_KIND
        other_kind = np.flatnonzero(present != expected)
        # An empty list is empty whatever its kind.
        if len(other_kind) and (
            feature.encoding != "list" or lengths[other_kind].any() or STEPS in kinds[other_kind]
        ):
            raise Irregular
        payloads = payloads[np.flatnonzero(present)]
        if len(payloads) < len(present) and not may_be_missing(feature):
            raise Irregular
    column = decode_column(feature, payloads, _shapes(feature, earlier, present))
    return with_missing(feature, column, present)


def _shapes(feature: Feature, earlier: Columns, present: Array) -> list[Shape] | None:
    names = named_dimensions(feature)
    if not names:
        return None
    sizes = [cells_of(only_present(earlier[name], present)) for name in names]
    rows = (dict(zip(names, row, strict=True)) for row in zip(*sizes, strict=True))
    return [resolve_names(feature.shape, row) for row in rows]
