"""Read windows from files whose block tables give each block's offset.

A window's blocks are read end to end into one buffer. Plain blocks then form one run of frames,
which is checked in one call. Blocks are checked one by one only if they are gzip members, or if one
of them is damaged.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import IO, NamedTuple

import numpy as np

from ..._codec import frame_blocks
from ..._codec.buffers import Array, offsets_of
from ..._codec.frame import FOOTER_BYTES
from ..._cores.counting import core_count
from ..._storage.damage import Checks, Damage, error_for
from ..._storage.frame_reader import Block
from ..._storage.fs.local import Stamp
from ..files.blocks import BlockMap, Extent, fetch, misfit, unpack
from ..files.pieces import Piece, joined, piece_of
from ..files.shard_set import ShardSet
from ..random_access import as_numbers
from ..tally import BlockTally
from .order import BlockOrder, Wanted, running_total
from .window import Buffers, SharedBuffer, Window, in_threads, window_bytes

_NO_FOOTERS = np.empty(0, "<u4")


class _Fetched(NamedTuple):
    """A block that has been read. `stored` is the window's buffer from the block's start on."""

    number: int
    shard: int
    extent: Extent
    stored: Array


class TabledReader:
    """Reads one epoch's windows, by the block tables.

    If `is_counted` is False, skipped damage may leave a block with fewer records than its table
    says.
    """

    def __init__(
        self, files: ShardSet, blocks: BlockMap, threads: int, *, is_counted: bool
    ) -> None:
        self._files, self._blocks, self._threads = files, blocks, threads
        self._is_counted, self._tally = is_counted, BlockTally(files, blocks)
        self._raw_bounds, self._allocate = files.raw_bounds(blocks), Buffers().allocate
        self._stamps: dict[int, Stamp] = {}  # Of the shards that `_confirm` has checked.

    def windows(self, order: BlockOrder, start: int) -> Iterator[Window]:
        """Yield the windows from the one that holds the position `start`, or an earlier one."""
        firsts = self._window_bounds(order.blocks)
        for number, position, wanted in order.groups(firsts, start if self._is_counted else 0):
            known = position if self._is_counted else None
            yield Window((0, number), known, *self._read(sorted(wanted, key=lambda w: w.block)))

    def _window_bounds(self, blocks: Array) -> Array:
        """Cut blocks into windows of one size, since a small last one would hardly mix."""
        sizes = running_total(self._raw_bounds, blocks)
        total = int(sizes[-1])
        count = max(min(-(-total // window_bytes()), len(blocks)), 1)
        firsts = sizes.searchsorted(np.arange(count, dtype=np.int64) * -(-total // count))
        return np.unique(np.append(firsts, len(blocks)))

    def _read(self, wanted: list[Wanted]) -> tuple[Piece | None, list[Damage]]:
        fetched = self._fetch(np.array([each.block for each in wanted], np.int64))
        pieces = self._checked_at_once(fetched)
        pieces, damage = (pieces, []) if pieces else self._checked_singly(fetched)
        damage += self._tally.mismatches()
        if not pieces or (damage and not self._files.options.salvage):
            return None, damage
        piece = joined(pieces, self._allocate)
        if self._is_counted and (chosen := self._chosen(wanted, fetched)) is not None:
            piece = piece.take(chosen)
        return piece, damage

    def _chosen(self, wanted: list[Wanted], fetched: list[_Fetched]) -> Array | None:
        """Return the indexes of the wanted records among all those fetched, or None for all."""
        counts, chosen = (
            [each.extent.records for each in fetched],
            [each.numbers for each in wanted],
        )
        if counts == [len(numbers) for numbers in chosen if isinstance(numbers, range)]:
            return None
        firsts = self._blocks.record_bounds[[each.block for each in wanted]]
        moves = np.repeat(offsets_of(np.array(counts))[:-1] - firsts, list(map(len, chosen)))
        places: Array = np.concatenate(list(map(as_numbers, chosen))) + moves
        return places

    def _fetch(self, numbers: Array) -> list[_Fetched]:
        shards, extents = self._blocks.locate(numbers)
        bounds = offsets_of(np.array([extent.size for extent in extents])).tolist()
        data = self._allocate(bounds[-1])
        rooms = (data[start:] for start in bounds)
        fetched = list(map(_Fetched, numbers.tolist(), shards, extents, rooms))
        in_threads(self._confirm, sorted(set(shards) - self._stamps.keys()), self._threads)
        step = -(-len(fetched) // self._threads)
        shares = [fetched[first : first + step] for first in range(0, len(fetched), step)]
        in_threads(self._fill, shares, self._threads)
        return fetched

    def _confirm(self, index: int) -> None:
        shard = self._files.shards[index]
        with shard.open_confirmed(self._files.options) as file:
            self._stamps[index] = stamp = shard.location.stamp_of(file)
        if shard.entry and stamp.size != shard.entry.bytes and (fault := shard.size_fault()):
            raise error_for(fault)

    def _fill(self, blocks: list[_Fetched]) -> None:
        for index, group in groupby(blocks, lambda block: block.shard):
            shard, own = self._files.shards[index], list(group)
            with self._open(index) as file:
                shard.location.expect_parts(file, own[0].extent.size)
                fetch(shard, file, [block.extent for block in own], own[0].stored)

    def _open(self, index: int) -> IO[bytes]:
        """Reopen a confirmed shard by its saved stamp, which saves a request to a remote store."""
        shard, stamp = self._files.shards[index], self._stamps[index]
        with contextlib.suppress(FileNotFoundError):
            file = shard.present_location().open(stamp)
            if shard.location.stamp_of(file) == stamp:
                return file
            file.close()
        return shard.open_confirmed(self._files.options)

    def _checked_at_once(self, fetched: list[_Fetched]) -> list[Piece]:
        """Check all the blocks in one call. Return [] if any is compressed, damaged or stale."""
        options, shards = self._files.options, self._files.shards
        if any(shards[block.shard].has_members for block in fetched):
            return []
        _, sizes, _, counts = np.array([block.extent for block in fetched], np.int64).T
        bounds, firsts = offsets_of(sizes), offsets_of(counts)
        frames = frame_blocks.find_frames(fetched[0].stored, 0, int(bounds[-1]))
        if not (
            0 < len(frames) == firsts[-1]
            and (np.append(0, frames.ends + FOOTER_BYTES)[firsts] == bounds).all()
            and frames.lengths.max() <= options.max_record_bytes
            and (options.checks is Checks.NONE or frame_blocks.check_frames(frames).all())
        ):
            return []
        footers = np.split(frame_blocks.footers(frames), firsts[1:-1])
        for block, own in zip(fetched, footers, strict=True):
            self._tally.add(block.shard, block.number, own)
        places = [(str(shards[block.shard].location), block.extent.record) for block in fetched]
        return [Piece(frames, partial(_place, places, firsts))]

    def _checked_singly(self, fetched: list[_Fetched]) -> tuple[list[Piece], list[Damage]]:
        shards, options = self._files.shards, self._files.options

        size = sum(int(np.ptp(self._raw_bounds[each.number :][:2])) for each in fetched)
        room = SharedBuffer(self._allocate(size + size // 32))

        def items_of(block: _Fetched) -> list[Block | Damage]:
            items = unpack(shards[block.shard], block.extent, block.stored, options)
            return [
                each._replace(frames=room.moved(each.frames)) if isinstance(each, Block) else each
                for each in items
            ]

        pieces: list[Piece] = []
        damage: list[Damage] = []
        unpacked = in_threads(items_of, fetched, min(self._threads, core_count()))
        for block, items in zip(fetched, unpacked, strict=True):
            shard, valid = shards[block.shard], [item for item in items if isinstance(item, Block)]
            footers = np.concatenate(
                [_NO_FOOTERS, *(frame_blocks.footers(b.frames) for b in valid)]
            )
            if len(valid) == len(items):
                self._tally.add(block.shard, block.number, footers)
            elif options.salvage and self._is_counted and len(footers) != block.extent.records:
                # The earlier count salvaged a different number of records.
                raise error_for(misfit(shard, block.extent))
            pieces += [piece_of(shard, each) for each in valid]
            damage += [item for item in items if isinstance(item, Damage)]
        return pieces, damage


def _place(places: list[tuple[str, int]], firsts: Array, index: int) -> tuple[str, int]:
    block = int(firsts.searchsorted(index, "right")) - 1
    path, record = places[block]
    return path, record + index - int(firsts[block])
