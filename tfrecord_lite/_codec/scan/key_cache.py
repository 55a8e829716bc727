"""Recognise the keys of many map entries at once, without parsing most of them.

A file repeats a few keys over and over. `HeaderCache` knows an entry by its header, which is all
its bytes before the values. In an entry under 128 bytes, that is the key and ten other bytes:

    0a len 0a len key 12 len kind len 0a len   values
    '---------------- header --------------'

Equal headers mean an equal key, kind and size, so only a new header has to be parsed. `KeyTable`
then gives its key a small number. Both find their strings in a `HashTable`.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..buffers import PADDING, Array, gather
from ..spans import Spans
from ..wire import KEY_LENGTH_AT, MORE, TAGS_AND_LENGTHS, NeedsSlowPath

_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_SEEDS_TO_TRY = 8
_MOST_HEADERS = 2**13
# Costs, in units of parsing one entry. They decide when rebuilding the hash table pays.
_COST_OF_A_CALL, _COST_OF_A_REBUILD, _COST_FOR_EACH_HEADER = 512, 2048, 16


class HashTable:
    """Finds many short byte strings in a fixed list, all at once.

    It holds the strings as rows of 8-byte words, filled out with zeros. A hash of some words gives
    a guess, and comparing all the words confirms it, so a poor hash costs only time.
    """

    def __init__(self, strings: list[bytes]) -> None:
        self.count = len(strings)
        longest = max(map(len, strings), default=0)
        self._width = width = min(max(-(-longest // 8), 1) * 8, PADDING)
        # Empty slots point to an extra row, whose length of -1 matches no string.
        self._lengths = np.array([len(s) if len(s) <= width else -1 for s in strings] + [-1])
        self._rows = np.array([*strings, b""], f"S{width}").view("<u8").reshape(-1, width // 8)
        kept = np.arange(width) < np.arange(width + 1)[:, None]
        self._masks = (kept * np.uint8(0xFF)).view("<u8")  # A row for each length.
        self._hashed_words = _columns_to_hash(self._rows[:-1])
        bits = min(max(2 * self.count.bit_length(), 4), 20)
        self._shift = np.uint64(64 - bits)
        for seed in range(1, _SEEDS_TO_TRY + 1):
            self._multiplier = np.uint64(pow(_GOLDEN_RATIO, seed, 2**64))
            slots = self._slots_of(self._rows[:-1])
            if len(set(slots.tolist())) == self.count:
                break
        self._numbers = np.full(1 << bits, self.count)
        self._numbers[slots] = np.arange(self.count)

    def _slots_of(self, rows: Array) -> Array:
        first, *others = self._hashed_words
        hashes = rows[:, first] * self._multiplier
        for word in others:
            hashes ^= hashes >> 29
            hashes += rows[:, word]
            hashes *= self._multiplier
        hashes >>= self._shift
        slots: Array = hashes.view(np.int64)
        return slots

    def find(self, data: Array, starts: Array, lengths: Array) -> tuple[Array, Array]:
        """Return each string's index in the list, and the indexes of the strings not found.

        A listed string is still missed if it is very long, or shares its hash with another.
        """
        words = self._width // 8
        rows = gather(data, starts, self._width).view("<u8").reshape(-1, words)
        rows &= self._masks.take(lengths, axis=0, mode="clip")
        numbers = self._numbers.take(self._slots_of(rows), mode="clip")
        missed = self._lengths.take(numbers, mode="clip") != lengths
        differing = (rows != self._rows.take(numbers, axis=0, mode="clip")).ravel().nonzero()[0]
        if len(differing):
            missed[differing // words] = True
        return numbers, missed.nonzero()[0]


def _columns_to_hash(rows: Array) -> list[int]:
    """Choose a few 8-byte columns that distinguish the rows as well as all the columns do."""
    words, told = [0], rows[:, 0].tolist()
    for word in range(1, rows.shape[1]):
        with_word = list(zip(told, rows[:, word].tolist(), strict=True))
        if len(set(with_word)) > len(set(told)):
            words, told = [*words, word], with_word
    return words


class KeyTable:
    """Numbers keys in the order they are first met. Not for use by two threads at once.

    What the hash table misses (a new or very long key, a collision) goes to a dict.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.keys = [name.encode() for name in names]
        self._numbers = {key: number for number, key in enumerate(self.keys)}
        self._table = HashTable(self.keys)

    def number(self, keys: Spans) -> Array:
        """Return the number of each key. The spans must lie inside their buffer."""
        numbers, missed = self._table.find(keys.data, keys.starts, keys.lengths)
        if not len(missed):
            return numbers
        missed_keys = keys[missed].tolist()
        for key in dict.fromkeys(missed_keys):
            if key not in self._numbers:
                self._numbers[key] = len(self.keys)
                self.keys.append(key)
        numbers[missed] = [self._numbers[key] for key in missed_keys]
        # Rebuilding only after 1/64 growth keeps the cost linear if every record has new keys.
        if len(self.keys) > self._table.count + self._table.count // 64:
            self._table = HashTable(self.keys)
        return numbers

    def check_utf8(self, numbers: Array) -> None:
        try:
            for number in np.flatnonzero(np.bincount(numbers)).tolist():
                self.keys[number].decode()
        except UnicodeDecodeError:
            raise NeedsSlowPath from None


def _header_lengths(data: Array, positions: Array) -> Array:
    lengths = data[KEY_LENGTH_AT:].take(positions, mode="clip").astype(np.int64)
    lengths += TAGS_AND_LENGTHS
    return lengths


class Parsed(NamedTuple):
    """The key's number, the kind and the payload of each entry."""

    keys: Array
    kinds: Array
    starts: Array
    ends: Array


class HeaderCache:
    """Caches the key, kind and payload bounds that were parsed from each entry header."""

    def __init__(self) -> None:
        self._cached: dict[bytes, list[int]] = {}
        self._table = HashTable([])
        self._parsed = np.zeros((4, 1), np.int64)  # Payload bounds are relative to the entry.
        self._cost_of_misses = 0

    def find(self, data: Array, positions: Array) -> tuple[Parsed, Array]:
        """Look entries up by header. Also return the indexes of misses, whose results are junk."""
        numbers, missed = self._table.find(data, positions, _header_lengths(data, positions))
        keys, kinds, starts, ends = self._parsed.take(numbers, axis=1, mode="clip")
        starts += positions
        ends += positions
        return Parsed(keys, kinds, starts, ends), missed

    def add(self, data: Array, positions: Array, parsed: Parsed, missed: Array) -> None:
        """Add the `missed` headers, once misses have cost more than rebuilding the table.

        Their entries must be in the canonical form.
        """
        self._cost_of_misses += len(missed) + _COST_OF_A_CALL
        known = len(self._cached)
        if self._cost_of_misses < _COST_OF_A_REBUILD + _COST_FOR_EACH_HEADER * known:
            return
        self._cost_of_misses = 0
        positions, rows = positions[missed], np.array([column[missed] for column in parsed])
        rows[2:] -= positions
        starts, ends, lengths = rows[2], rows[3], _header_lengths(data, positions)
        # A length that is written in more bytes than it needs can push a tag out of the header.
        usual = np.flatnonzero((ends < 2 + MORE) & (starts <= lengths) & (lengths <= PADDING))
        headers = Spans(data, positions, positions + lengths)[usual].tolist()
        distinct = dict(zip(headers, usual.tolist(), strict=True))
        for header in islice(distinct, _MOST_HEADERS - known):
            self._cached[header] = rows[:, distinct[header]].tolist()
        if len(self._cached) > known:
            self._table = HashTable(list(self._cached))
            self._parsed = np.array([*self._cached.values(), [0, 0, 0, 0]]).T.copy()
