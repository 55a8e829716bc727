"""Reading records by number, in any order.

The numbers are taken a window at a time. A window's frames are read in file order into one
buffer, and then handed out in the order asked for, so near neighbours cost one read.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from .._codec import framing
from .._codec.buffers import Array, gather, new_buffer, offsets_of, view_of
from .._codec.framing import FRAME_OVERHEAD, HEADER_BYTES
from .._codec.spans import Spans
from .._errors import CorruptRecordError
from .._limits import limits
from .._storage.damage import Checks, ReadOptions, check_frame
from .._storage.frame_reader import Block, block_bytes_for
from .._storage.offsets import Offsets, read_frames
from .files.shard import Members, Shard
from .files.shard_set import Piece, ShardSet
from .tally import Tally

_BOOKKEEPING_BYTES = 64  # The arrays that describe a window take this much for each record.
_POSITION_BITS = 22
_MEMBERS_AT_ONCE = 32
_SMALL_FRAME, _MANY_SHARDS = 2**13, 16
_MOVED = "the record is not where it should be: the file changed, or its index is stale."

Selection = range | Array


def as_numbers(selection: Selection) -> Array:
    if isinstance(selection, range):
        return np.arange(selection.start, selection.stop, selection.step, dtype=np.int64)
    return selection


def windows(files: ShardSet, selection: Selection, size: int) -> Iterator[Array]:
    """Cut the numbers into runs whose records take about `size` bytes."""
    sizes = files.frame_sizes + _BOOKKEEPING_BYTES
    most = min(
        size // int(np.average(sizes, weights=np.diff(files.bounds) + 1e-9)), 2**_POSITION_BITS
    )
    while len(selection):
        numbers = as_numbers(selection[: max(most, 1)])
        if len(sizes) > 1:
            fitting = np.searchsorted(sizes[files.shard_numbers(numbers)].cumsum(), size, "right")
            numbers = numbers[: max(fitting, 1)]
        yield numbers
        selection = selection[len(numbers) :]


def window_records(files: ShardSet) -> int:
    """Return how many records one window holds, from whichever shards they are."""
    largest = int(files.frame_sizes.max(initial=0)) + _BOOKKEEPING_BYTES
    return min(limits.window_bytes // largest, 2**_POSITION_BITS)


def window_bytes(files: ShardSet, selection: Selection) -> int:
    """Choose a window's size.

    A large one pays only where it saves reads: a small one stays in cache.
    """
    sample = as_numbers(selection[:4096])
    costly_reads = files.is_compressed or any(
        shard.location.is_remote for shard in files.shards[:1]
    )
    many_reads = files.frame_sizes.min() < _SMALL_FRAME or len(files.shards) > _MANY_SHARDS
    scattered = many_reads and (np.diff(sample) < 0).any()
    block_bytes = min(block_bytes_for(files.frame_sizes.mean()), limits.window_bytes)
    return limits.window_bytes if costly_reads or scattered else block_bytes


class _Cursor:
    """Moves forward through the blocks of a compressed shard, jumping by members where it can."""

    def __init__(self, shard: Shard, options: ReadOptions) -> None:
        self.shard, self._options = shard, options
        self._blocks: Iterator[Block] = iter(())
        self.block: Block | None = None
        self._stored: dict[int, Array] = {}  # Members that were fetched, by number.
        self._inflated: tuple[int, list[Block]] = -1, []

    def block_with(self, records: Array) -> Block:
        """Return the block of the first of these sorted records. The rest are wanted next."""
        members, block, record = self.shard.members(self._options), self.block, int(records[0])
        if block and block.record <= record < block.record + len(block.frames):
            return block
        if members is not None:
            self._blocks = iter(self._member_with(members, records))
        elif block is None or record < block.record:
            self._blocks = _numbered_blocks(self.shard, self._options)
        for block in self._blocks:
            if record < block.record + len(block.frames):
                self.block = block
                return block
        raise CorruptRecordError(_MOVED, path=str(self.shard.location), record=record)

    def _member_with(self, members: Members, records: Array) -> list[Block]:
        index = int(members.record_bounds.searchsorted(records[0], "right")) - 1
        if index != self._inflated[0]:
            if index not in self._stored:
                wanted = [index]
                if self.shard.location.is_remote:  # Their requests then wait together.
                    numbers = members.record_bounds.searchsorted(records, "right") - 1
                    wanted = np.unique(numbers)[:_MEMBERS_AT_ONCE].tolist()
                self._stored = self.shard.fetch_members(members, wanted, self._options)
            stored = self._stored.pop(index)
            self._inflated = (
                index,
                list(self.shard.read_member(members, index, stored, self._options)),
            )
        return self._inflated[1]


def _numbered_blocks(shard: Shard, options: ReadOptions) -> Iterator[Block]:
    """Yield blocks, numbering only sound records.

    Skipped damage was reported when they were counted.
    """
    record = 0
    shard.open_confirmed(options).close()
    for item in shard.read(options):
        if isinstance(item, Block):
            yield item._replace(record=record)
            record += len(item.frames)
        elif not options.salvage:
            options.report(item)


class _Gathered:
    """Whole frames, end to end in a buffer that grows."""

    def __init__(self, expected_bytes: int) -> None:
        self.data, self.size = new_buffer(expected_bytes), 0
        self._room = expected_bytes
        self.sizes: list[Array] = []

    def reserve(self, sizes: Array) -> Array:
        start, self.size = self.size, self.size + int(sizes.sum())
        if self.size > self._room:
            self._room = self.size + self.size // 4
            self.data, earlier = new_buffer(self._room), self.data
            self.data[:start] = earlier[:start]
        self.sizes.append(sizes)
        return self.data[start : self.size]


class RandomReader:
    """One pass over `count` records. It keeps its place in a compressed stream between windows."""

    def __init__(self, files: ShardSet, count: int) -> None:
        self._files, self._options, self._tally = files, files.options, Tally(files, count)
        self._cursors: dict[int, _Cursor] = {}

    def pieces(self, runs: Iterable[Array]) -> Iterator[Piece]:
        for numbers in runs:
            try:
                frames = self._read_window(numbers)
            except CorruptRecordError:
                if len(numbers) == 1:
                    raise
            else:
                yield from self._cut(frames, numbers)
                del frames  # Before the next window is read.
                self._tally.check_complete()
                continue
            self._cursors.clear()
            # Halving finds the first bad record in this order, and delivers those before it.
            yield from self.pieces(np.array_split(numbers, 2))

    def pieces_between(self, numbers: Array, bounds: Sequence[int]) -> list[list[Piece]]:
        """Read one window, and return the pieces of each range between `bounds`."""
        frames = self._read_window(numbers)
        self._tally.check_complete()
        return [list(self._cut(frames[a:b], numbers[a:b])) for a, b in pairwise(bounds)]

    def _cut(self, frames: Spans, numbers: Array) -> Iterator[Piece]:
        size = int(frames.lengths.sum())
        count = -(-len(frames) // max(round(size / block_bytes_for(size / len(frames))), 1))
        for first in range(0, len(frames), count):
            some = slice(first, first + count)
            yield Piece(frames[some], partial(self._place, numbers[some]))

    def _place(self, numbers: Array, index: int) -> tuple[str, int]:
        return self._files.place(int(numbers[index]))

    def _read_window(self, numbers: Array) -> Spans:
        files = self._files
        in_order = bool((np.diff(numbers) >= 0).all())
        if not in_order:  # Sorting a number with its position is three times as fast as argsort.
            keys = np.sort(numbers.astype(np.int64) << _POSITION_BITS | np.arange(len(numbers)))
            numbers, positions = keys >> _POSITION_BITS, keys & (2**_POSITION_BITS - 1)
        cuts = np.searchsorted(numbers, files.bounds)
        gathered = _Gathered(int(np.diff(cuts) @ files.frame_sizes * 1.02))
        touched = np.flatnonzero(np.diff(cuts)).tolist()
        for index in touched:
            records = numbers[cuts[index] : cuts[index + 1]] - files.bounds[index]
            if files.contents[index].compression:
                self._gather_compressed(index, records, gathered)
            else:
                self._gather_plain(files.shards[index], records, gathered)
        frames = framing.frames_between(gathered.data, offsets_of(np.concatenate(gathered.sizes)))
        if not all(files.contents[index].compression for index in touched):
            self._check(frames, numbers)  # Those from a compressed stream are checked already.
        self._tally.add(frames, numbers, cuts, touched)
        if in_order:
            return frames
        ranks = np.empty_like(positions)
        ranks[positions] = np.arange(len(positions))
        return frames[ranks]

    def _check(self, frames: Spans, numbers: Array) -> None:
        """Check a whole window at once, since each shard may give it only a record or two."""
        sound = gather(frames.data, frames.starts - HEADER_BYTES, 8).view("<i8") == frames.lengths
        if self._options.checks is not Checks.NONE:
            sound &= framing.check_frames(frames)
        if not sound.all():
            raise _fault_of(*self._files.find(int(numbers[sound.argmin()])), self._options)

    def _gather_plain(self, shard: Shard, records: Array, gathered: _Gathered) -> None:
        offsets, options = _offsets_of(shard, self._options), self._options
        chosen = Offsets(offsets.starts[records], offsets.stops[records])
        sizes = chosen.stops - chosen.starts
        if sizes.max() > options.max_record_bytes + FRAME_OVERHEAD:
            raise _fault_of(shard, int(records[sizes.argmax()]), options)
        with shard.open_confirmed(options) as file:
            if not read_frames(shard.present_location(), file, chosen, gathered.reserve(sizes)):
                raise _fault_of(shard, int(records[0]), options)

    def _gather_compressed(self, index: int, records: Array, gathered: _Gathered) -> None:
        shard = self._files.shards[index]
        cursor = self._cursors.pop(index, None) or _Cursor(shard, self._options)
        while len(records):
            block = cursor.block_with(records)
            count = int(np.searchsorted(records, block.record + len(block.frames)))
            frames = framing.whole_frames(block.frames[records[:count] - block.record])
            frames.copy_to(gathered.reserve(frames.lengths), offsets_of(frames.lengths)[:-1])
            last, records = records[count - 1], records[count:]
        if last + 1 < self._files.contents[index].records and not shard.members(self._options):
            self._cursors[index] = cursor
            for stale in list(self._cursors)[:-3]:  # Each holds a block and an open file.
                del self._cursors[stale]


def _offsets_of(shard: Shard, options: ReadOptions) -> Offsets:
    offsets = shard.scan(options).offsets
    if offsets is None:
        cause = "the file is compressed, and its manifest says that it is not."
        raise CorruptRecordError(cause, path=str(shard.location))
    return offsets


def _fault_of(shard: Shard, record: int, options: ReadOptions) -> CorruptRecordError:
    """Read a suspect record by itself to raise its fault.

    If it has none, return that it has moved.
    """
    read_plain_record(shard, record, options)
    return CorruptRecordError(_MOVED, path=str(shard.location), record=record)


def read_plain_record(shard: Shard, record: int, options: ReadOptions) -> bytes:
    """Read and check one record of an uncompressed shard."""
    offsets = _offsets_of(shard, options)
    start = int(offsets.starts[record])
    size = int(offsets.stops[record]) - start
    is_allowed = size - FRAME_OVERHEAD <= options.max_record_bytes
    frame = view_of(np.empty(size if is_allowed else HEADER_BYTES, np.uint8))
    with shard.open_confirmed(options) as file:
        frame = frame[: shard.present_location().read_range(file, start, frame)]
    length, fault = check_frame(lambda count: frame[:count], options)
    if length not in (None, size - FRAME_OVERHEAD):
        cause = _MOVED
    elif fault:
        cause = fault.cause(length, len(frame), options)
    else:
        return frame[HEADER_BYTES : -framing.FOOTER_BYTES].tobytes()
    raise CorruptRecordError(cause, path=str(shard.location), record=record, offset=start)


class RecordCache:
    """Reads single records, and keeps the last inflated block for those that lie near."""

    def __init__(self) -> None:
        self._last: tuple[Shard, Block] | None = None

    def __reduce__(self) -> tuple[type[RecordCache], tuple[()]]:
        return RecordCache, ()

    def read(self, shard: Shard, record: int, options: ReadOptions) -> bytes:
        if not shard.contents(options).compression:
            return read_plain_record(shard, record, options)
        cursor, last = _Cursor(shard, options), self._last
        cursor.block = last[1] if last and last[0] is shard and record >= last[1].record else None
        if cursor.block and record >= cursor.block.record + len(cursor.block.frames):
            cursor.block = None
        block = cursor.block_with(np.array([record], np.int64))
        self._last = shard, block
        return block.frames[record - block.record :][:1].tolist()[0]
