"""How workers get their records: from the parent, or from the files, in order or by number."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..._codec.buffers import Allocate, Array
from ..._codec.spans import Spans, in_one_buffer
from ..._codec.wire import FLOATS
from ..._schema.feature import Feature, has_steps, is_nested, layout_of, list_kind
from ..._storage.offsets import Offsets
from ..blocks.mixing import warn_of_costly_permutation
from ..decoding import Decoding
from ..epoch import Epoch
from ..files.pieces import Piece
from ..files.shard import Shard
from ..files.shard_set import ShardSet
from ..random_access import (
    RandomReader,
    Selection,
    in_file_order,
    offsets_in,
    window_bytes,
    windows,
)
from ..shuffle import permuted
from ..view import EVERY_ROW, View
from .job import FileRanges, ReadRequest
from .tasks import DecodeTask, Run, task_rows

_Part = TypeVar("_Part")

# Bytes for each feature. Larger records take longer to send to a worker than to decode.
_BULK_BYTES = 2**10
_MOST_OFFSETS = 2**23  # They take 8 bytes each, and are kept for the next epoch.


class Feed(Generic[_Part]):
    takes_over = True  # Whether `alone` goes on to the end of the epoch.

    def runs(self) -> Iterator[Run[_Part]]:
        raise NotImplementedError

    def frames(self, task: DecodeTask[_Part], allocate: Allocate) -> Spans | list[ReadRequest]:
        """Return what to send to a worker: the task's frames, or the byte ranges to read."""
        raise NotImplementedError

    def check(self, task: DecodeTask[_Part], footers: list[Array]) -> None:
        """Verify the checksum of each shard whose last records this task has read."""

    def alone(self, task: DecodeTask[_Part]) -> Iterator[Piece]:
        """Read the task's records in this process, as after a worker has failed."""
        raise NotImplementedError


class ParentReads(Feed[Piece]):
    """This process reads and checks the records, from any kind of file."""

    takes_over = False

    def __init__(self, pieces: Iterator[Piece]) -> None:
        self._pieces = pieces

    def runs(self) -> Iterator[Run[Piece]]:
        for piece in self._pieces:
            if len(piece.frames):
                yield Run(len(piece.frames), task_rows(piece.frame_bytes()), piece.part)

    def frames(self, task: DecodeTask[Piece], allocate: Allocate) -> Spans:
        return in_one_buffer([piece.frames for piece in task.parts], allocate)

    def alone(self, task: DecodeTask[Piece]) -> Iterator[Piece]:
        yield from task.parts
        if task.error:
            raise task.error


class _Records(NamedTuple):
    """Some records of one shard, by their sorted record numbers within that shard."""

    shard: int
    numbers: Array | range


class _WorkersRead(Feed[_Part]):
    """Workers read plain local files, by offsets that this process looks up."""

    def __init__(self, files: ShardSet, count: int) -> None:
        self._files, self._reader = files, RandomReader(files, count)
        self._sent: dict[int, list[list[_Records]]] = {}  # By task, and then by window.

    def _unread(
        self, task: DecodeTask[_Part], wanted: list[_Records], order: Array | None
    ) -> ReadRequest:
        self._sent.setdefault(task.first, []).append(wanted)
        return ReadRequest([self._extent(self._files.shards[n], some) for n, some in wanted], order)

    def _extent(self, shard: Shard, numbers: Array | range) -> FileRanges:
        offsets = offsets_in(shard, self._files.options)
        chosen = slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
        with shard.open_confirmed(self._files.options) as file:
            location, stamp = shard.present_location(), shard.location.stamp_of(file)
        return FileRanges(location, stamp, Offsets(offsets.starts[chosen], offsets.stops[chosen]))

    def check(self, task: DecodeTask[_Part], footers: list[Array]) -> None:
        # A task that was resent is listed in `_sent` more than once. `zip` ignores the repeats.
        for wanted, found in zip(self._sent.pop(task.first), footers, strict=False):
            self._reader.tally.add(wanted, found)
        self._reader.tally.check_complete()


class WorkersReadInOrder(_WorkersRead[_Records]):
    """Workers read all records in file order. A shard's offsets are found when it is reached."""

    def __init__(self, files: ShardSet) -> None:
        super().__init__(files, 2**62)
        self._counts: list[int] = []

    def runs(self) -> Iterator[Run[_Records]]:
        for number, shard in enumerate(self._files.shards):
            offsets = offsets_in(shard, self._files.options)
            self._counts.append(count := len(offsets.starts))
            if count:
                yield Run(count, task_rows(offsets.stops[-1] / count), partial(_part, number))

    def frames(self, task: DecodeTask[_Records], allocate: Allocate) -> list[ReadRequest]:
        return [self._unread(task, [part], None) for part in task.parts]

    def alone(self, task: DecodeTask[_Records]) -> Iterator[Piece]:
        bounds = np.cumsum([0, *self._counts])
        # At a boundary between shards, reread the earlier shard, to verify its checksum.
        shard = max(int(bounds.searchsorted(task.first)) - 1, 0)
        skipped = task.first - int(bounds[shard])
        for piece in self._files.valid_pieces(shard):
            if skipped < len(piece.frames):
                yield piece.part(slice(max(skipped, 0), None))
            skipped -= len(piece.frames)


def _part(shard: int, rows: slice) -> _Records:
    return _Records(shard, range(rows.start, rows.stop))


class WorkersReadByNumber(_WorkersRead[Array]):
    """Workers read a view or a shuffle by record number.

    Each task reads its own windows, and is kept small enough that every worker gets a task.
    """

    def __init__(self, files: ShardSet, numbers: Selection, count: int, workers: int) -> None:
        super().__init__(files, count)
        self._numbers, self._window_bytes = numbers, window_bytes(files, numbers)
        self._most = -(-len(numbers) // (2 * workers))

    def runs(self) -> Iterator[Run[Array]]:
        least = task_rows(max(self._files.frame_sizes.mean(), 1))
        for window in windows(self._files, self._numbers, self._window_bytes):
            yield Run(len(window), max(min(len(window), self._most), least), window.__getitem__)

    def frames(self, task: DecodeTask[Array], allocate: Allocate) -> list[ReadRequest]:
        found, size = [], self._window_bytes + self._window_bytes // 8
        for window in windows(self._files, np.concatenate(task.parts), size):
            numbers, order = in_file_order(window)
            wanted = [_Records(*each) for each in self._files.by_shard(numbers)]
            self._files.find_offsets(each.shard for each in wanted)
            found.append(self._unread(task, wanted, order))
        return found

    def alone(self, task: DecodeTask[Array]) -> Iterator[Piece]:
        rest = self._numbers[task.first :]
        return self._reader.pieces(windows(self._files, rest, self._window_bytes))


def feed_for(
    view: View, decoding: Decoding, epoch: Epoch, workers: int
) -> Feed[Any] | Iterator[Piece]:
    """Return a feed, or the records to decode here if workers would cost more than they save."""
    files, rows = view.files, view.rows_of(epoch)
    is_whole = not epoch.shuffle and view.selection is None and rows == EVERY_ROW
    can_read = workers_may_read(files, epoch)
    if can_read and is_whole and all(shard.has_offsets() for shard in files.shards):
        return WorkersReadInOrder(files)
    if epoch.shuffle is True:
        warn_of_costly_permutation(files, view.selection)
    is_numbered = epoch.shuffle is True or (
        not (epoch.shuffle or is_whole) and files.look_up_counts()
    )
    if can_read and is_numbered and len(numbers := view.numbers) and not files.is_compressed:
        chosen = (permuted(numbers, epoch.seed, epoch.number) if epoch.shuffle else numbers)[rows]
        count = len(numbers if epoch.shuffle else chosen)
        return WorkersReadByNumber(files, chosen, count, workers) if len(chosen) else iter(())
    pieces = view.epoch_pieces(epoch)
    if (first := next(pieces, None)) is None:
        return pieces
    pieces = chain([first], pieces)
    if can_read and is_whole and _is_worth_a_scan(files, first, is_bulk=_is_bulk(decoding, first)):
        return WorkersReadInOrder(files)
    return ParentReads(pieces) if is_worth_handing_over(decoding, first) else pieces


def workers_may_read(files: ShardSet, epoch: Epoch) -> bool:
    """Return False if only the parent can read: for salvage, remote files or a block shuffle."""
    return not (files.options.salvage or files.is_remote or epoch.shuffle == "blocks")


def is_worth_handing_over(decoding: Decoding, piece: Piece) -> bool:
    return decoding.expands or not _is_bulk(decoding, piece)


def _is_worth_a_scan(files: ShardSet, first: Piece, *, is_bulk: bool) -> bool:
    with contextlib.suppress(OSError):  # Reading will say what is wrong.
        records = sum(shard.expected_bytes() for shard in files.shards) / first.frame_bytes()
        is_plain = not any(shard.compression() for shard in (files.shards[0], files.shards[-1]))
        return is_plain and (is_bulk or records < _MOST_OFFSETS)
    return False


def _is_bulk(decoding: Decoding, piece: Piece) -> bool:
    def has_small_items(feature: Feature) -> bool:
        is_packed = (layout_of(feature).is_bytes and not is_nested(feature)) or list_kind(
            feature
        ) == FLOATS
        return has_steps(feature) or (bool(feature.shape) and not is_packed)

    features = decoding.found.features.values()
    is_large = piece.frame_bytes() > _BULK_BYTES * len(features)
    return is_large and not any(map(has_small_items, features))
