"""The manifest's checksum of a shard, tested by a pass that reads its records in any order."""

from __future__ import annotations

import numpy as np

from .._codec import framing
from .._codec.buffers import Array
from .._codec.spans import Spans
from .files.shard_set import ShardSet


class Tally:
    """Keeps the footers of the records that a pass reads, to check each shard that it completes."""

    def __init__(self, files: ShardSet, count: int) -> None:
        self._files, self._count = files, count
        self._footers: dict[int, Array] = {}
        self._unread: dict[int, int] = {}
        self._complete: list[tuple[int, Array]] = []

    def add(self, frames: Spans, numbers: Array, cuts: Array, touched: list[int]) -> None:
        """Note the frames of sorted `numbers`, which `cuts` divides among the `touched` shards."""
        files, footers = self._files, None
        for index in touched:
            records = files.contents[index].records
            if index not in self._footers:
                if records > self._count or not files.shards[index].is_unchecked(files.options):
                    continue
                self._footers[index], self._unread[index] = np.zeros(records, "<u4"), records
            footers = framing.footers(frames) if footers is None else footers
            some = slice(cuts[index], cuts[index + 1])
            self._footers[index][numbers[some] - files.bounds[index]] = footers[some]
            self._unread[index] -= some.stop - some.start
            if self._unread[index] <= 0:
                self._complete.append((index, self._footers.pop(index)))

    def check_complete(self) -> None:
        while self._complete:
            index, footers = self._complete.pop()
            self._files.shards[index].check_footers(footers, self._files.options)
