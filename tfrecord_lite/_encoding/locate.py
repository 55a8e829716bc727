"""Sort the map entries of a block of records into a table, with a cell for each value:

             record 0   record 1   ...
feature 0    the kind of its list and where its payload is, or zeros where it is absent
feature 1
"""

from __future__ import annotations

import threading
from dataclasses import dataclass

import numpy as np

from .._codec.buffers import Array
from .._codec.scan.any_order import Entries, Scanner
from .._codec.scan.payloads import count_values
from .._codec.scan.same_order import scan_same_order
from .._codec.spans import Spans
from .._codec.wire import NO_KIND, STEPS, NeedsSlowPath
from .row_decoder import OtherKeys

KIND_BITS = 8
_MAX_KEYS = 2**16  # Past this many keys outside the schema, the scanner is replaced.


@dataclass(eq=False, repr=False)
class ValueTable:
    """Where each feature's list is in each record: the rows of the table above, end to end."""

    data: Array
    starts: Array
    details: Array  # The payload's length << KIND_BITS | the kind.
    heads: Array  # The payload's first four bytes, loaded while they were in the cache.

    def __getitem__(self, index: slice | Array) -> ValueTable:
        return ValueTable(self.data, self.starts[index], self.details[index], self.heads[index])

    @property
    def kinds(self) -> Array:
        return self.details.astype(np.uint8)

    @property
    def payloads(self) -> Spans:
        return Spans(self.data, self.starts, self.starts + (self.details >> KIND_BITS))


class Locator:
    """Makes tables with a row for each of `names`, or raises `NeedsSlowPath`.

    Threads may share it.
    """

    def __init__(self, names: list[str], other_keys: OtherKeys, *, sequence: bool) -> None:
        self._names, self._other_keys, self._sequence = names, other_keys, sequence
        self._rows = {name.encode(): row for row, name in enumerate(names)}
        self._per_thread = threading.local()

    def in_same_order(self, records: Spans) -> ValueTable:
        """Make the table for records whose keys keep one order. Each key fills a whole row."""
        shape = len(self._names), len(records)
        (starts, details), heads = np.empty((2, *shape), np.int64), np.empty(shape, "<u4")
        absent = dict(self._rows)
        for key, lists in scan_same_order(records):
            if key in absent:
                row = absent.pop(key)
                starts[row], heads[row] = lists.payloads.starts, lists.heads
                details[row] = lists.payloads.lengths << KIND_BITS | lists.kinds
            elif key in self._rows or self._other_keys != "skip":
                raise NeedsSlowPath
        for row in absent.values():
            starts[row], details[row], heads[row] = 0, NO_KIND, 0
        return ValueTable(records.data, starts.ravel(), details.ravel(), heads.ravel())

    def _scanner(self) -> Scanner:
        scanner: Scanner | None = getattr(self._per_thread, "scanner", None)
        if scanner is None or len(scanner.keys.keys) > len(self._names) + _MAX_KEYS:
            scanner = self._per_thread.scanner = Scanner(self._names)
        return scanner

    def in_any_order(self, records: Spans) -> ValueTable:
        """Make the table for any records, by scattering each entry to its cell."""
        scanner, count, wanted = self._scanner(), len(records), len(self._names)
        data, groups = scanner.scan(records, sequence=self._sequence)
        starts, details = np.zeros((2, wanted * count), np.int64)
        table, entered = ValueTable(data, starts, details, np.zeros(wanted * count, "<u4")), []
        for entries in groups:
            if entries.keys.max(initial=0) >= wanted:
                if self._other_keys != "skip":
                    self._pass_over(entries.only(entries.keys >= wanted), data, scanner)
                entries = entries.only(np.flatnonzero(entries.keys < wanted))
            cells = entries.keys * count + entries.records
            starts[cells] = entries.starts  # Of equal keys the last wins, as in protobuf.
            details[cells] = (entries.ends - entries.starts) << KIND_BITS | entries.kinds
            table.heads[cells] = entries.heads
            entered.append(entries)
        if np.count_nonzero(starts) != sum(len(entries.keys) for entries in entered):
            for entries in entered:
                _check_replaced(entries, table[entries.keys * count + entries.records])
        return table

    def _pass_over(self, strangers: Entries, data: Array, scanner: Scanner) -> None:
        """Check the entries that are not in the schema. Protobuf would refuse a malformed one."""
        if self._other_keys == "refuse":
            raise NeedsSlowPath
        scanner.keys.check_utf8(strangers.keys)
        _check_payloads(strangers, data)


def _check_replaced(entries: Entries, cells: ValueTable) -> None:
    """Check entries that a later one with the same key has replaced, as protobuf does."""
    lost = np.flatnonzero(cells.starts != entries.starts)
    if ((entries.kinds[lost] == STEPS) != (cells.kinds[lost] == STEPS)).any():
        raise NeedsSlowPath
    _check_payloads(entries.only(lost), cells.data)


def _check_payloads(entries: Entries, data: Array) -> None:
    count_values(entries.kinds, Spans(data, entries.starts, entries.ends))
