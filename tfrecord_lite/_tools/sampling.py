"""A uniform sample of a stream, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .._codec.buffers import Array


class Sample:
    """Keeps each item with one probability, its `rate`, which halves whenever too much is held.

    Items come in parts, such as arrays. `take(part, positions)` copies some items out of one, and
    `size(part)` is in the units of `most`. The same stream gives the same sample.
    """

    def __init__(
        self, most: int, take: Callable[[Any, Array], Any], size: Callable[[Any], int] = len
    ) -> None:
        self._most, self._take, self._size = most, take, size
        self._parts: list[tuple[Any, int]] = []  # Each with its number of items.
        self._held, self.rate = 0, 1.0
        self._cursor = 0  # How far it has come in `_chosen`, so that no two parts choose alike.

    @property
    def parts(self) -> list[Any]:
        return [part for part, _ in self._parts]

    @property
    def count(self) -> int:
        return sum(count for _, count in self._parts)

    def add(self, part: Any, count: int) -> None:
        self._keep(part, count, self.rate)
        while self._held > self._most and self.count > 2:
            kept, self._parts, self._held, self.rate = self._parts, [], 0, self.rate / 2
            for each in kept:
                self._keep(*each, 0.5)

    def _keep(self, part: Any, count: int, rate: float) -> None:
        positions = self._positions(count, rate) if rate < 1 else np.arange(count)
        if len(positions):
            self._parts.append((part := self._take(part, positions), len(positions)))
            self._held += self._size(part)

    def _positions(self, count: int, rate: float) -> Array:
        chosen, found, done = _chosen(rate), [], 0
        while done < count:
            start = self._cursor % int(chosen[-1])
            step = min(count - done, int(chosen[-1]) - start)
            first, stop = chosen.searchsorted((start, start + step))
            found.append(chosen[first:stop] + (done - start))
            done, self._cursor = done + step, self._cursor + step
        return found[0] if len(found) == 1 else np.concatenate([np.empty(0, np.int64), *found])


@lru_cache(8)
def _chosen(rate: float) -> Array:
    """Return the first of some random whole numbers, each of which is among them with this rate.

    To draw new ones for each part would take longer than all the other statistics.
    """
    return np.asarray(np.random.default_rng(int(1 / rate)).geometric(rate, 2**16).cumsum() - 1)
