"""The order of an epoch's blocks. Its memory grows with the blocks, and not with the records."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..._codec.buffers import Array
from ..._limits import limits
from ..epoch import Epoch
from ..files.shard_set import ShardSet
from ..random_access import Selection, as_numbers, count_below, windows
from ..shuffle import SHUFFLE, generator_for

# Blocks summed at a time, to keep temporary arrays small even for ten million blocks.
_AT_ONCE = 2**18


class Wanted(NamedTuple):
    """Some records of one block, by their sorted numbers in the dataset."""

    block: int
    numbers: Selection


class BlockOrder:
    """A view's records, grouped by block, with the blocks in the random order `blocks`.

    `bounds` has the number of each block's first record, and then the total.
    """

    def __init__(
        self, bounds: Array, selection: Selection | None, generator: np.random.RandomState
    ) -> None:
        self.blocks = np.arange(len(bounds) - 1, dtype=np.uint32)
        generator.shuffle(self.blocks)
        self._numbers: Selection = range(bounds[-1])
        self._cuts = bounds  # Where each block starts in `_numbers`.
        if selection is not None:
            self._numbers = _sorted(selection)
            self._cuts = count_below(self._numbers, bounds)
            self.blocks = self.blocks[(self._cuts[1:] > self._cuts[:-1])[self.blocks]]
        # How many of the records in `blocks` to skip, and then how many to keep.
        self._skipped, self._count = 0, len(self._numbers)

    def __len__(self) -> int:
        return self._count

    def keep(self, share: range) -> None:
        """Keep only the positions in a rank's `share`. The first and last block may be partial."""
        positions = running_total(self._cuts, self.blocks)
        first = int(positions.searchsorted(share.start, "right")) - 1
        self.blocks = self.blocks[first : positions.searchsorted(share.stop)].copy()
        self._skipped, self._count = share.start - int(positions[first]), len(share)

    def groups(self, firsts: Array, start: int) -> Iterator[tuple[int, int, list[Wanted]]]:
        """Yield each group's number, its first record's position, and its wanted records.

        Group `i` is `blocks[firsts[i]:firsts[i + 1]]`. The groups before the one that contains the
        position `start` are skipped.
        """
        positions = running_total(self._cuts, self.blocks)[firsts] - self._skipped
        number = max(int(positions.searchsorted(start, "right")) - 1, 0) if start else 0
        for first, stop in pairwise(firsts[number:].tolist()):
            position, wanted = int(positions[number]), []
            for block in self.blocks[first:stop].tolist():
                numbers = self._numbers[self._cuts[block] : self._cuts[block + 1]]
                wanted.append(Wanted(block, numbers[max(-position, 0) : self._count - position]))
                position += len(numbers)
            yield number, max(int(positions[number]), 0), wanted
            number += 1


def compressed_shuffle(
    files: ShardSet, selection: Selection, epoch: Epoch, rows: slice
) -> Iterator[Array]:
    """Yield the record numbers for some `rows` of `shuffle=True` on compressed files, by windows.

    The blocks are gzip members and whole files. Two details keep each seed's order as in earlier
    releases: windows may end inside a block, and one generator shuffles all the windows.
    """
    generator = generator_for(SHUFFLE, epoch.seed, epoch.number)
    order = BlockOrder(files.member_bounds(), selection, generator)
    ((_, _, wanted),) = order.groups(np.array([0, len(order.blocks)]), 0)
    numbers = np.concatenate([as_numbers(each.numbers) for each in wanted])
    start, stop, _ = rows.indices(len(numbers))
    for window in windows(files, numbers, limits.window_bytes):
        if len(some := generator.permutation(window)[max(start, 0) : max(stop, 0)]):
            yield some
        start, stop = start - len(window), stop - len(window)


def running_total(bounds: Array, blocks: Array) -> Array:
    """Return the bounds that these blocks have when they are laid end to end."""
    total = np.zeros(len(blocks) + 1, np.int64)
    for first in range(0, len(blocks), _AT_ONCE):
        some = blocks[first : first + _AT_ONCE]
        total[first + 1 :][: len(some)] = bounds[1:][some] - bounds[some]
    return np.cumsum(total, out=total)


def _sorted(selection: Selection) -> Selection:
    if isinstance(selection, range):
        return selection if selection.step > 0 else selection[::-1]
    return selection if (selection[1:] >= selection[:-1]).all() else np.sort(selection)
