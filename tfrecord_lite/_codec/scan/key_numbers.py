"""Turn the key bytes of many map entries into small numbers."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..buffers import Array
from ..spans import Spans
from ..wire import Irregular
from .hash_table import Lookup


class KeyTable:
    """Numbers keys in the order they are first met. Not for use by two threads at once.

    What the lookup misses (a new or very long key, a collision) goes to a dict.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.keys = [name.encode() for name in names]
        self._numbers = {key: number for number, key in enumerate(self.keys)}
        self._lookup = Lookup(self.keys)

    def number(self, keys: Spans) -> Array:
        """The number of each key. The spans must lie inside their buffer."""
        numbers, missed = self._lookup.find(keys.data, keys.starts, keys.lengths)
        if not len(missed):
            return numbers
        missed_keys = keys[missed].tolist()
        for key in dict.fromkeys(missed_keys):
            if key not in self._numbers:
                self._numbers[key] = len(self.keys)
                self.keys.append(key)
        numbers[missed] = [self._numbers[key] for key in missed_keys]
        # Rebuilding on a share of growth keeps the total linear when every record has new keys.
        if len(self.keys) > self._lookup.count + self._lookup.count // 64:
            self._lookup = Lookup(self.keys)
        return numbers

    def check_utf8(self, numbers: Array) -> None:
        try:
            for number in np.flatnonzero(np.bincount(numbers)).tolist():
                self.keys[number].decode()
        except UnicodeDecodeError:
            raise Irregular from None
