"""Verifying the manifest's checksums during a pass that reads records in any order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._codec.buffers import Array
from .._codec.checksum import crc, joined_crc
from .._codec.frame import FOOTER_BYTES
from .._storage.damage import Checks, Damage
from .files.blocks import BlockMap
from .files.shard_set import ShardSet


class Tally:
    """Collects the CRCs that a pass reads, and verifies each shard when it is complete."""

    def __init__(self, files: ShardSet, count: int) -> None:
        self._files, self._count = files, count
        self._footers: dict[int, Array] = {}
        self._unread: dict[int, int] = {}
        self._complete: list[tuple[int, Array]] = []

    def needs(self, index: int) -> bool:
        """Tell whether this shard is to be checked."""
        shard = self._files.shards[index]
        return index in self._footers or bool(
            shard.entry
            and shard.entry.records <= self._count
            and shard.is_unchecked(self._files.options)
        )

    def add(self, wanted: Sequence[tuple[int, Array | range]], footers: Array) -> None:
        """Store the `footers` of the `wanted` records, which are (shard, record numbers) pairs."""
        done = 0
        for index, records in wanted:
            if self.needs(index):
                self._add(index, records, footers[done : done + len(records)])
            done += len(records)

    def _add(self, index: int, records: Array | range, footers: Array) -> None:
        if index not in self._footers:
            count = self._files.shards[index].contents(self._files.options).records
            self._footers[index], self._unread[index] = np.zeros(count, "<u4"), count
        where = slice(records.start, records.stop) if isinstance(records, range) else records
        self._footers[index][where] = footers
        self._unread[index] -= len(records)
        if self._unread[index] <= 0:
            self._complete.append((index, self._footers.pop(index)))

    def check_complete(self) -> None:
        """Verify the checksum of each shard whose records have all been read.

        A shard that fails stays in the list, so that a retry fails too.
        """
        while self._complete:
            index, footers = self._complete[-1]
            self._files.shards[index].check_footers(footers, self._files.options)
            self._complete.pop()


class BlockTally:
    """Verifies shards as `Tally` does, but for a block shuffle, keeping one CRC for each block."""

    def __init__(self, files: ShardSet, blocks: BlockMap) -> None:
        self._files, self._blocks = files, blocks
        self._checksums = np.zeros(blocks.shard_bounds[-1], np.uint32)
        self._unread = np.diff(blocks.shard_bounds)
        self._complete: list[int] = []

    def add(self, shard: int, block: int, footers: Array) -> None:
        self._checksums[block] = crc(footers)
        self._unread[shard] -= 1
        if not self._unread[shard] and self._files.options.checks is not Checks.NONE:
            self._complete.append(shard)

    def mismatches(self) -> list[Damage]:
        """Check the shards that were completed since the last call."""
        complete, self._complete = self._complete, []
        return [self._files.shards[n].other_records() for n in complete if not self._matches(n)]

    def _matches(self, shard: int) -> bool:
        first, stop = self._blocks.shard_bounds[shard : shard + 2]
        sizes = FOOTER_BYTES * np.diff(self._blocks.record_bounds[first : stop + 1])
        entry, checksums = self._files.shards[shard].entry, self._checksums[first:stop]
        return entry is None or joined_crc(checksums.tolist(), sizes.tolist()) == entry.checksum
