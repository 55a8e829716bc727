"""Find many short byte strings in a list, all at once.

A hash of a string's words gives a guess, and comparing all the words confirms it. So a poor hash
costs only time.
"""

from __future__ import annotations

import numpy as np

from ..buffers import PADDING, Array, gather

_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_SEEDS_TO_TRY = 8


class Lookup:
    """Holds the strings as rows of 8-byte words, filled out with zeros."""

    def __init__(self, strings: list[bytes]) -> None:
        self.count = len(strings)
        longest = max(map(len, strings), default=0)
        self._width = width = min(max(-(-longest // 8), 1) * 8, PADDING)
        # One more row, of a length that no string has, stands in the empty slots.
        self._lengths = np.array([len(s) if len(s) <= width else -1 for s in strings] + [-1])
        self._rows = np.array([*strings, b""], f"S{width}").view("<u8").reshape(-1, width // 8)
        kept = np.arange(width) < np.arange(width + 1)[:, None]
        self._masks = (kept * np.uint8(0xFF)).view("<u8")  # A row for each length.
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

    def find(self, data: Array, starts: Array, lengths: Array) -> tuple[Array, Array]:
        """Each string's place in the list, up to `count`, and which of those are wrong.

        One that is in the list is missed if it is very long, or shares its hash with another.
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


def _telling_words(rows: Array) -> list[int]:
    """A few of the words, which tell the strings apart as well as all of them do."""
    words, told = [0], rows[:, 0].tolist()
    for word in range(1, rows.shape[1]):
        with_word = list(zip(told, rows[:, word].tolist(), strict=True))
        if len(set(with_word)) > len(set(told)):
            words, told = [*words, word], with_word
    return words
