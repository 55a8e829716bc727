"""Know map entries by their first bytes, which a file repeats over and over.

An entry under 128 bytes has ten bytes of tags and lengths before its values, so the length of its
key tells how long its header is:

    0a len 0a len key 12 len kind len 0a len   values
    '---------------- header --------------'

Equal headers mean an equal key, kind and size. So only a new header needs to be taken apart.
"""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

import numpy as np

from ..buffers import PADDING, Array
from ..spans import Spans
from ..wire import KEY_LENGTH_AT, MORE, TAGS_AND_LENGTHS
from .hash_table import Lookup

_MOST_HEADERS = 2**13
# Learning rebuilds the lookup, so it waits until misses have cost as much, counted in entries.
_COST_OF_A_CALL, _COST_OF_LEARNING, _COST_FOR_EACH_HEADER = 512, 2048, 16


def _header_lengths(data: Array, positions: Array) -> Array:
    lengths = data[KEY_LENGTH_AT:].take(positions, mode="clip").astype(np.int64)
    lengths += TAGS_AND_LENGTHS
    return lengths


class Facts(NamedTuple):
    """The key's number, the kind and the payload of each entry."""

    keys: Array
    kinds: Array
    starts: Array
    ends: Array


class KnownHeaders:
    def __init__(self) -> None:
        self._taught: dict[bytes, list[int]] = {}
        self._lookup = Lookup([])
        self._facts = np.zeros((4, 1), np.int64)  # Payloads count from the start of their entry.
        self._cost_of_misses = 0

    def find(self, data: Array, positions: Array) -> tuple[Facts, Array]:
        """The facts of each entry, and the entries for which they are still to be filled in."""
        numbers, missed = self._lookup.find(data, positions, _header_lengths(data, positions))
        keys, kinds, starts, ends = self._facts.take(numbers, axis=1, mode="clip")
        starts += positions
        ends += positions
        return Facts(keys, kinds, starts, ends), missed

    def teach(self, data: Array, positions: Array, facts: Facts, missed: Array) -> None:
        """Offer the facts of some `missed` entries, which must be in the canonical form."""
        self._cost_of_misses += len(missed) + _COST_OF_A_CALL
        known = len(self._taught)
        if self._cost_of_misses < _COST_OF_LEARNING + _COST_FOR_EACH_HEADER * known:
            return
        self._cost_of_misses = 0
        positions, rows = positions[missed], np.array([column[missed] for column in facts])
        rows[2:] -= positions
        starts, ends, lengths = rows[2], rows[3], _header_lengths(data, positions)
        # A length that is written in more bytes than it needs can push a tag out of the header.
        usual = np.flatnonzero((ends < 2 + MORE) & (starts <= lengths) & (lengths <= PADDING))
        headers = Spans(data, positions, positions + lengths)[usual].tolist()
        distinct = dict(zip(headers, usual.tolist(), strict=True))
        for header in islice(distinct, _MOST_HEADERS - known):
            self._taught[header] = rows[:, distinct[header]].tolist()
        if len(self._taught) > known:
            self._lookup = Lookup(list(self._taught))
            self._facts = np.array([*self._taught.values(), [0, 0, 0, 0]]).T.copy()
