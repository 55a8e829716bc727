"""Reading records by number, in any order.

The numbers are taken a window at a time. A window's frames are read in file order into one
buffer, and then handed out in the order asked for, so near neighbours cost one read.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from .._codec import frame_blocks
from .._codec.buffers import Array, gather, new_buffer, offsets_of, view_of
from .._codec.frame import FOOTER_BYTES, FRAME_OVERHEAD, HEADER_BYTES
from .._codec.spans import Spans
from .._cores.counting import core_count
from .._cores.threads import for_each_number
from .._errors import CorruptRecordError
from .._limits import limits
from .._storage.damage import Checks, Damage, ReadOptions, check_frame, error_for
from .._storage.frame_reader import Block, block_bytes_for
from .._storage.offsets import Offsets, read_frames
from .files.blocks import BlockMap, fetch, unpack
from .files.pieces import Piece
from .files.shard import Shard
from .files.shard_set import ShardSet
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


def count_below(numbers: Selection, bounds: Array) -> Array:
    """Return how many of these sorted numbers lie below each bound."""
    if not isinstance(numbers, range):
        return np.searchsorted(numbers, bounds)
    step = numbers.step if len(numbers) > 1 else 1
    counts: Array = bounds + (step - 1 - numbers.start)
    counts //= step
    return counts.clip(0, len(numbers), out=counts)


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
    """Return how many records fit in a window, even from the shard with the largest records."""
    largest = int(files.frame_sizes.max(initial=0)) + _BOOKKEEPING_BYTES
    return min(limits.window_bytes // largest, 2**_POSITION_BITS)


def is_swept(files: ShardSet) -> bool:
    """True if reading through beats seeking: for remote or compressed files, or small records."""
    return files.is_remote or files.is_compressed or bool(files.frame_sizes.min() < _SMALL_FRAME)


def window_bytes(files: ShardSet, selection: Selection) -> int:
    """Choose a window's size: large if that saves reads, or else small to stay in cache."""
    sample = as_numbers(selection[:4096])
    costly_reads = files.is_compressed or files.is_remote
    many_reads = files.frame_sizes.min() < _SMALL_FRAME or len(files.shards) > _MANY_SHARDS
    scattered = many_reads and (np.diff(sample) < 0).any()
    block_bytes = min(block_bytes_for(files.frame_sizes.mean()), limits.window_bytes)
    return limits.window_bytes if costly_reads or scattered else block_bytes


def in_file_order(numbers: Array) -> tuple[Array, Array | None]:
    """Sort a window's numbers. Also return the indexes that undo the sort, or None if sorted."""
    if (np.diff(numbers) >= 0).all():
        return numbers, None
    # Sorting a number with its position is three times as fast as argsort.
    keys = np.sort(numbers.astype(np.int64) << _POSITION_BITS | np.arange(len(numbers)))
    order = np.empty_like(keys)
    order[keys & (2**_POSITION_BITS - 1)] = np.arange(len(keys))
    return keys >> _POSITION_BITS, order


def are_valid(frames: Spans, options: ReadOptions) -> Array:
    """Return a mask of the valid frames.

    It takes a whole window at once, since each shard may add only a record or two.
    """
    valid: Array = (
        gather(frames.data, frames.starts - HEADER_BYTES, 8).view("<i8") == frames.lengths
    )
    return valid if options.checks is Checks.NONE else valid & frame_blocks.check_frames(frames)


class _Cursor:
    """Moves forward through the blocks of a compressed shard, jumping by members where it can."""

    def __init__(self, shard: Shard, options: ReadOptions, threads: int = 1) -> None:
        self.shard, self._options, self._threads = shard, options, threads
        self._blocks: Iterator[Block] = iter(())
        self.block: Block | None = None
        table = shard.members(options)
        self._members = None if table is None else BlockMap.of([table])
        self._inflated: dict[int, list[Block]] = {}  # Members, by number.

    def block_with(self, records: Array) -> Block:
        """Return the block that holds `records[0]`. The other sorted `records` guide prefetch."""
        members, block, record = self._members, self.block, int(records[0])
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

    def _member_with(self, members: BlockMap, records: Array) -> list[Block]:
        index = int(members.record_bounds.searchsorted(records[0], "right")) - 1
        if index not in self._inflated:
            shard, options, wanted = self.shard, self._options, [index]
            # Fetch and inflate several members at once, which also overlaps their requests.
            if shard.location.is_remote or self._threads > 1:
                numbers = members.record_bounds.searchsorted(records, "right") - 1
                count = _MEMBERS_AT_ONCE if shard.location.is_remote else 4 * self._threads
                wanted = np.unique(numbers)[: min(count, _MEMBERS_AT_ONCE)].tolist()
            _, extents = members.locate(np.array(wanted, np.int64))
            bounds = offsets_of(np.array([extent.size for extent in extents]))
            stored, self._inflated = new_buffer(int(bounds[-1])), {}
            with shard.open_confirmed(options) as file:
                fetch(shard, file, extents, stored)

            def inflate(n: int) -> None:
                items = unpack(shard, extents[n], stored[bounds[n] :], options)
                self._inflated[wanted[n]] = list(map(_unless_damage, items))

            for_each_number(inflate, len(wanted), threads=self._threads)
        return self._inflated[index]


def _unless_damage(item: Block | Damage) -> Block:
    if isinstance(item, Damage):
        raise error_for(item)
    return item


def _numbered_blocks(shard: Shard, options: ReadOptions) -> Iterator[Block]:
    """Yield blocks, numbering only the valid records.

    Skipped damage is not reported again: counting the records has reported it.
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
    """Reads `count` records by number, and keeps its place in compressed files between windows."""

    def __init__(self, files: ShardSet, count: int, threads: int | None = 1) -> None:
        self._files, self._options, self.tally = files, files.options, Tally(files, count)
        self._cursors: dict[int, _Cursor] = {}
        self._threads = threads or core_count()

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
                self.tally.check_complete()
                continue
            self._cursors.clear()
            # Halving finds the first bad record in this order, and delivers those before it.
            yield from self.pieces(np.array_split(numbers, 2))

    def pieces_between(self, numbers: Array, bounds: Sequence[int]) -> list[list[Piece]]:
        """Read one window, and return the pieces of each range between `bounds`."""
        frames = self._read_window(numbers)
        self.tally.check_complete()
        return [list(self._cut(frames[a:b], numbers[a:b])) for a, b in pairwise(bounds)]

    def _cut(self, frames: Spans, numbers: Array) -> Iterator[Piece]:
        return Piece(frames, partial(self._place, numbers)).in_blocks()

    def _place(self, numbers: Array, index: int) -> tuple[str, int]:
        return self._files.place(int(numbers[index]))

    def _read_window(self, numbers: Array) -> Spans:
        files, (numbers, order) = self._files, in_file_order(numbers)
        wanted = files.by_shard(numbers)
        files.find_offsets(index for index, _ in wanted)
        size = sum(len(records) * int(files.frame_sizes[index]) for index, records in wanted)
        gathered = _Gathered(int(size * 1.02))
        for index, records in wanted:
            if files.contents[index].compression:
                self._gather_compressed(index, records, gathered)
            else:
                self._gather_plain(files.shards[index], records, gathered)
        frames = frame_blocks.frames_between(
            gathered.data, offsets_of(np.concatenate(gathered.sizes))
        )
        # Frames from a compressed file were checked as they were inflated.
        if not all(files.contents[index].compression for index, _ in wanted):
            valid = are_valid(frames, self._options)
            if not valid.all():
                raise _fault_of(*files.find(int(numbers[valid.argmin()])), self._options)
        if any(self.tally.needs(index) for index, _ in wanted):
            self.tally.add(wanted, frame_blocks.footers(frames))
        return frames if order is None else frames[order]

    def _gather_plain(self, shard: Shard, records: Array, gathered: _Gathered) -> None:
        offsets, options = offsets_in(shard, self._options), self._options
        chosen = Offsets(offsets.starts[records], offsets.stops[records])
        sizes = chosen.lengths
        if sizes.max() > options.max_record_bytes + FRAME_OVERHEAD:
            raise _fault_of(shard, int(records[sizes.argmax()]), options)
        with shard.open_confirmed(options) as file:
            if not read_frames(shard.present_location(), file, chosen, gathered.reserve(sizes)):
                raise _fault_of(shard, int(records[0]), options)

    def _gather_compressed(self, index: int, records: Array, gathered: _Gathered) -> None:
        shard = self._files.shards[index]
        cursor = self._cursors.pop(index, None) or _Cursor(shard, self._options, self._threads)
        while len(records):
            block = cursor.block_with(records)
            count = int(np.searchsorted(records, block.record + len(block.frames)))
            frames = frame_blocks.whole_frames(block.frames[records[:count] - block.record])
            frames.copy_to(gathered.reserve(frames.lengths), offsets_of(frames.lengths)[:-1])
            last, records = records[count - 1], records[count:]
        if last + 1 < self._files.contents[index].records and shard.members(self._options) is None:
            self._cursors[index] = cursor
            for stale in list(self._cursors)[:-3]:  # Each holds a block and an open file.
                del self._cursors[stale]


def offsets_in(shard: Shard, options: ReadOptions) -> Offsets:
    offsets = shard.scan(options).offsets
    if offsets is None:
        cause = "the file is compressed, and its manifest says that it is not."
        raise CorruptRecordError(cause, path=str(shard.location))
    return offsets


def _fault_of(shard: Shard, record: int, options: ReadOptions) -> CorruptRecordError:
    """Read one suspect record again, to raise its error. If it is valid, the file has changed."""
    read_plain_record(shard, record, options)
    return CorruptRecordError(_MOVED, path=str(shard.location), record=record)


def read_plain_record(shard: Shard, record: int, options: ReadOptions) -> bytes:
    """Read and check one record of an uncompressed shard."""
    offsets = offsets_in(shard, options)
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
        return frame[HEADER_BYTES:-FOOTER_BYTES].tobytes()
    raise CorruptRecordError(cause, path=str(shard.location), record=record, offset=start)


class RecordCache:
    """Reads single records, and caches the last inflated block for reads of nearby records."""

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
