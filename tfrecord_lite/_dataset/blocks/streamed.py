"""Read windows from files with no block table, which can only be read from their start.

Each file is one block. A group of files is read side by side. Each file adds to every window in
proportion to its size, so that they all end together.
"""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from itertools import count
from typing import IO

import numpy as np

from ..._codec.frame import FRAME_OVERHEAD
from ..._errors import CorruptRecordError
from ..._limits import limits
from ..._storage.damage import Damage
from ..._storage.frame_reader import Block
from ..files.pieces import Piece, joined, piece_or_damage
from ..files.shard import Shard
from ..files.shard_set import ShardSet
from ..random_access import RandomReader, Selection, as_numbers, count_below, windows
from .order import BlockOrder, Wanted
from .window import Buffers, SharedBuffer, Window, in_threads, window_bytes

FILES_AT_ONCE = 64
_LEAST_READ_BYTES, _MOST_ROOM = 2**14, 2**30


def streamed_windows(
    files: ShardSet, order: BlockOrder, start: int, threads: int, *, is_counted: bool
) -> Iterator[Window]:
    """Yield the windows from the one that holds the position `start`, or an earlier one.

    If `is_counted` is False, `order` has no real record numbers, and every record is read.
    """
    groups = -(-len(order.blocks) // _files_at_once(files, order))
    firsts = np.arange(groups + 1, dtype=np.int64) * len(order.blocks) // max(groups, 1)
    buffers = Buffers()
    for number, position, wanted in order.groups(firsts, start if is_counted else 0):
        with contextlib.ExitStack() as opened:
            streams = in_threads(lambda each: _Stream(files, each, is_counted), wanted, threads)
            for stream in streams:
                opened.callback(stream.close)
            for share in count():
                if not (streams := [stream for stream in streams if not stream.is_over]):
                    break
                known = position if is_counted and not share else None
                yield Window((number, share), known, *_next_shares(streams, threads, buffers))


def _next_shares(
    streams: list[_Stream], threads: int, buffers: Buffers
) -> tuple[Piece | None, list[Damage]]:
    part = window_bytes() / sum(stream.size for stream in streams)
    if all(stream.fetch_ahead(int(part * stream.size)) for stream in streams):
        threads = 1  # More threads would only contend for the GIL, which doubles the time.
    is_whole = all(stream.is_whole for stream in streams)
    room = SharedBuffer(buffers.allocate(is_whole * min(limits.window_bytes, _MOST_ROOM) * 5 // 4))

    def share_of(stream: _Stream) -> list[Piece | Damage]:
        """Read a stream's share and copy it to the window now, so its read buffers can be freed."""
        items = stream.take(int(part * stream.size) + 1)
        return [
            each._replace(frames=room.moved(each.frames))
            if isinstance(each, Piece) and is_whole
            else each
            for each in items
        ]

    taken = in_threads(share_of, streams, threads)
    pieces = [item for items in taken for item in items if isinstance(item, Piece)]
    damage = [item for items in taken for item in items if isinstance(item, Damage)]
    return joined(pieces, buffers.allocate) if pieces else None, damage


def _files_at_once(files: ShardSet, order: BlockOrder) -> int:
    """Choose how many files to open at once, so that one record of each fits in a window."""
    for index in order.blocks[:FILES_AT_ONCE].tolist():
        with contextlib.closing(files.shards[index].read(files.options, 2**12)) as items:
            for block in (item for item in items if isinstance(item, Block)):
                frame_bytes = int(block.frames.lengths[0]) + FRAME_OVERHEAD
                return min(max(limits.window_bytes // frame_bytes, 2), FILES_AT_ONCE)
    return FILES_AT_ONCE


class _Stream:
    """The wanted records of one file, in order, a share at a time."""

    def __init__(self, files: ShardSet, wanted: Wanted, is_counted: bool) -> None:
        self._files, self._index = files, wanted.block
        self._shard = files.shards[wanted.block]
        self._numbers: Selection | None = None  # None for all.
        # The bytes from the first wanted record to the last, and the wanted fraction of them.
        self.size, self._density = self._shard.expected_bytes() + 1.0, 1.0
        self.is_over = False
        if is_counted:
            self._choose(wanted.numbers)
        self._items: Generator[Piece | Damage] | None = None
        self._plain_file: IO[bytes] | None = None
        self._rest: Piece | None = None
        self._credit = 0.0  # Below 0 after a record that was larger than the share.

    def _choose(self, numbers: Selection) -> None:
        records = self._files.contents[self._index].records
        is_run = isinstance(numbers, range) or (np.diff(numbers) == 1).all()
        if len(numbers) != records or not is_run:
            span = max(int(numbers[-1] - numbers[0]) + 1, len(numbers))  # Repeats take room too.
            self._numbers, self._density = numbers, len(numbers) / span
            self.size *= span / records

    @property
    def is_whole(self) -> bool:
        return self._numbers is None

    def fetch_ahead(self, size: int) -> bool:
        """Ask the system to read the next bytes in the background.

        Return False if it cannot, or if the file is compressed or remote, where threads help more.
        """
        file = self._plain_file
        return file is not None and (file.closed or self._shard.location.fetch_ahead(file, size))

    def take(self, size: int) -> list[Piece | Damage]:
        """Return the wanted records in the next `size` bytes.

        Read sizes do not affect the result.
        """
        self._items = self._items or self._read(max(size, _LEAST_READ_BYTES))
        self._credit += size * self._density
        taken: list[Piece | Damage] = []
        while self._credit > 0 and not self.is_over:
            item, self._rest = self._rest or next(self._items, None), None
            if isinstance(item, Piece):
                sizes = (item.frames.lengths + FRAME_OVERHEAD).cumsum()
                fitting = min(int(sizes.searchsorted(self._credit)) + 1, len(sizes))
                self._credit -= int(sizes[fitting - 1])
                self._rest = item.part(slice(fitting, None)) if fitting < len(sizes) else None
                item = item.part(slice(0, fitting))
            self.is_over = item is None
            taken += [item] if item else []
        return taken

    def _read(self, size: int) -> Generator[Piece | Damage]:
        files, shard, numbers = self._files, self._shard, self._numbers
        if numbers is not None and shard.has_offsets():  # Seek to the wanted records.
            runs = windows(files, numbers, max(int(size * self._density), 1))
            yield from RandomReader(files, len(numbers)).pieces(runs)
            return
        with shard.open_confirmed(files.options) as file:
            if not (shard.location.is_remote or shard.compression()):
                self._plain_file = file
            else:
                # Halved, since a compressed or remote file has other buffers too.
                size = max(size // 2, _LEAST_READ_BYTES)
            shard.location.expect_parts(file, size)
            items = (piece_or_damage(shard, item) for item in shard.read(files.options, size, file))
            first = 0 if numbers is None else int(files.bounds[self._index])
            yield from items if numbers is None else _chosen(shard, items, numbers, first)

    def close(self) -> None:
        if self._items:
            self._items.close()


def _chosen(
    shard: Shard, items: Iterator[Piece | Damage], numbers: Selection, first: int
) -> Iterator[Piece | Damage]:
    """Keep the records with these sorted `numbers`. The shard's first record is number `first`."""
    for item in items:
        if isinstance(item, Damage):
            yield item
            continue
        (wanted,) = count_below(numbers, np.array([first + len(item.frames)], np.int64))
        if wanted:
            yield item.take(as_numbers(numbers[:wanted]) - first)
        first, numbers = first + len(item.frames), numbers[wanted:]
        if not len(numbers):
            return
    raise CorruptRecordError("it has fewer records than were counted.", path=str(shard.location))
