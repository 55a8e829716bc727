"""Find every map entry of a block of records: its record, key, kind and payload.

Records are walked in lockstep, so the order of their keys costs nothing. The few that are not in
the canonical form (see `wire`) are rewritten by the protobuf runtime and scanned again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._errors import DecodeError
from ..buffers import Array, load_words
from ..example import canonical_form
from ..spans import Spans
from ..wire import FIELD_1, FIELD_2, NeedsSlowPath
from .fields import find_fields, read_entries, read_fields
from .key_cache import HeaderCache, KeyTable, Parsed

# Enough to amortize NumPy's overhead for each call, and few enough to stay in the CPU cache.
_ENTRIES_AT_ONCE = 2**14


class Entries(NamedTuple):
    """Map entries, as parallel arrays. The entries of one record keep their order on the wire."""

    records: Array
    keys: Array
    kinds: Array
    starts: Array
    ends: Array
    heads: Array  # The four bytes at each start, which hold most scalars whole.

    def only(self, chosen: Array) -> Entries:
        return Entries(*(column[chosen] for column in self))


class Scanner:
    """Finds map entries, and numbers their keys in `keys` without checking that they are UTF-8.

    Not for use by two threads at once.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.keys = KeyTable(names)
        self._headers = HeaderCache()

    def scan(self, records: Spans, *, sequence: bool) -> tuple[Array, list[Entries]]:
        """Return the buffer that the payloads lie in, and the entries, in groups.

        Raises `NeedsSlowPath` if a record is malformed.
        """
        irregular = np.zeros(len(records), bool)
        groups = list(self._scan_canonical(records, sequence, irregular))
        if not irregular.any():
            return records.data, groups
        if len(records.data) > 2 * records.lengths.sum() + 2**20:
            # The buffer is about to be copied, and most of it belongs to other blocks.
            return self.scan(records.packed(), sequence=sequence)
        odd = np.flatnonzero(irregular)
        try:
            rewritten = [canonical_form(r, sequence=sequence) for r in records[odd].views()]
        except DecodeError:
            raise NeedsSlowPath from None
        groups = [group.only(np.flatnonzero(~irregular.take(group.records))) for group in groups]
        shift, others = len(records.data), Spans.of(rewritten)
        for group in self._scan_canonical(others, sequence, np.zeros(len(odd), bool)):
            moved = group._replace(starts=group.starts + shift, ends=group.ends + shift)
            groups.append(moved._replace(records=odd[group.records]))
        return np.concatenate([records.data, others.data]), groups

    def _scan_canonical(
        self, records: Spans, sequence: bool, irregular: Array
    ) -> Iterator[Entries]:
        data, read_steps = records.data, partial(self._parse, holds_steps=True)
        context, feature_lists = find_sections(records, sequence, irregular)
        for section, read in ((context, self._look_up), (feature_lists, read_steps)):
            positions, counts = find_fields(section, irregular)
            owners = np.arange(len(records)).repeat(counts)
            for first in range(0, len(positions), _ENTRIES_AT_ONCE):
                some = slice(first, first + _ENTRIES_AT_ONCE)
                parsed, odd = read(data, positions[some])
                irregular[owners[some][odd]] = True
                heads = load_words(data, parsed.starts, "<u4")
                yield Entries(owners[some], *parsed, heads)

    def _look_up(self, data: Array, positions: Array) -> tuple[Parsed, Array]:
        """Look entries up in the header cache, and parse only the misses."""
        parsed, new = self._headers.find(data, positions)
        if not len(new):
            return parsed, new
        found, odd = self._parse(data, positions[new])
        for column, values in zip(parsed, found, strict=True):
            column[new] = values
        self._headers.add(data, positions, parsed, np.delete(new, odd) if len(odd) else new)
        return parsed, new[odd]

    def _parse(
        self, data: Array, positions: Array, holds_steps: bool = False
    ) -> tuple[Parsed, Array]:
        """Parse the entries at `positions`. Also return which are not in the canonical form."""
        names, kinds, payloads, canonical = read_entries(data, positions, holds_steps)
        odd = np.flatnonzero(~canonical)
        names.starts[odd] = names.ends[odd] = 0
        return Parsed(self.keys.number(names), kinds, payloads.starts, payloads.ends), odd


def find_sections(records: Spans, sequence: bool, irregular: Array) -> tuple[Spans, Spans]:
    """Return each record's Features, then its FeatureLists. One that is absent is an empty span."""
    sections, cursors = [], records.starts
    for tag in (FIELD_1, FIELD_2):
        if (tag == FIELD_2 and not sequence) or (cursors == records.ends).all():
            sections.append(Spans(records.data, cursors, cursors))
            continue
        tags, starts, ends = read_fields(records.data, cursors)
        present = (tags == tag) & (ends <= records.ends)
        if not present.all():
            starts, ends = np.where(present, starts, cursors), np.where(present, ends, cursors)
        sections.append(Spans(records.data, starts, ends))
        cursors = ends
    irregular |= cursors != records.ends
    return sections[0], sections[1]
