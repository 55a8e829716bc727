"""Turn the key bytes of many map entries into small numbers."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .spans import PADDING, Array, Spans
from .wire import Irregular

_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_SEEDS_TO_TRY = 8


class KeyTable:
    """Numbers keys in the order they are first met. Not for use by two threads at once.

    A hash of the key's words gives a guess, and comparing all the words confirms it. What that
    misses (a new or very long key, a collision) goes to a dict, so a poor hash costs only time.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.keys = [name.encode() for name in names]
        self._numbers = {key: number for number, key in enumerate(self.keys)}
        self._hashed = _HashedKeys(self.keys)

    def number(self, keys: Spans) -> Array:
        """The number of each key. The spans must lie inside their buffer."""
        numbers, confirmed = self._hashed.look_up(keys)
        if confirmed.all():
            return numbers
        missed = np.flatnonzero(~confirmed)
        missed_keys = keys[missed].tolist()
        for key in dict.fromkeys(missed_keys):
            if key not in self._numbers:
                self._numbers[key] = len(self.keys)
                self.keys.append(key)
        numbers[missed] = [self._numbers[key] for key in missed_keys]
        # Rebuilding on a share of growth keeps the total linear when every record has new keys.
        if len(self.keys) > self._hashed.count + self._hashed.count // 64:
            self._hashed = _HashedKeys(self.keys)
        return numbers

    def check_utf8(self, numbers: Array) -> None:
        try:
            for number in np.flatnonzero(np.bincount(numbers)).tolist():
                self.keys[number].decode()
        except UnicodeDecodeError:
            raise Irregular from None


class _HashedKeys:
    """Keys as rows of 8-byte words, filled out with zeros."""

    def __init__(self, keys: list[bytes]) -> None:
        self.count = len(keys)
        longest = max(map(len, keys), default=0)
        self._width = width = min(max(-(-longest // 8), 1) * 8, PADDING)
        # One more row, of a length that no key has, stands in the empty slots.
        self._lengths = np.array([len(key) if len(key) <= width else -1 for key in keys] + [-1])
        self._rows = np.array([*keys, b""], f"S{width}").view("<u8").reshape(-1, width // 8)
        kept = np.arange(width) < np.arange(width + 1)[:, None]
        self._masks = (kept * np.uint8(0xFF)).view("<u8")  # A row for each key length.
        self._hashed_words = _telling_words(self._rows[:-1])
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

    def look_up(self, keys: Spans) -> tuple[Array, Array]:
        """A guess at each key's number, and whether it is right."""
        lengths = keys.lengths
        rows = keys.gather(self._width).view("<u8").reshape(-1, self._width // 8)
        rows &= self._masks.take(lengths, axis=0, mode="clip")
        numbers = self._numbers.take(self._slots_of(rows), mode="clip")
        confirmed = self._lengths.take(numbers, mode="clip") == lengths
        differs = rows != self._rows.take(numbers, axis=0, mode="clip")
        return numbers, confirmed & ~differs.any(axis=1) if differs.any() else confirmed


def _telling_words(rows: Array) -> list[int]:
    """A few of the words, which tell the keys apart as well as all of them do."""
    words, told = [0], rows[:, 0].tolist()
    for word in range(1, rows.shape[1]):
        with_word = list(zip(told, rows[:, word].tolist(), strict=True))
        if len(set(with_word)) > len(set(told)):
            words, told = [*words, word], with_word
    return words
