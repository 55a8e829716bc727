"""A uniform sample of a stream, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable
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
        self._random: np.random.Generator | None = None

    @property
    def parts(self) -> list[Any]:
        return [part for part, _ in self._parts]

    @property
    def count(self) -> int:
        return sum(count for _, count in self._parts)

    def add(self, part: Any, count: int) -> None:
        size = self._size(part)
        while self._held + size * self.rate > self._most and self.count + count * self.rate > 2:
            kept, self._parts, self._held, self.rate = self._parts, [], 0, self.rate / 2
            for each in kept:
                self._keep(*each, 0.5)
        self._keep(part, count, self.rate)

    def _keep(self, part: Any, count: int, rate: float) -> None:
        if rate < 1:
            self._random = self._random or np.random.default_rng(0)
            # The gaps between kept items are geometric, so the work goes by those that are kept.
            gaps = self._random.geometric(
                rate, int(count * rate * 1.1 + 5 * (count * rate) ** 0.5) + 8
            )
            positions = gaps.cumsum() - 1
            positions = positions[: positions.searchsorted(count)]
        else:
            positions = np.arange(count)
        if len(positions):
            self._parts.append((part := self._take(part, positions), len(positions)))
            self._held += self._size(part)
