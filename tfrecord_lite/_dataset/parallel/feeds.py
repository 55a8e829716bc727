"""Three ways to give workers their records."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..._codec.buffers import Allocate, Array
from ..._codec.spans import Spans, in_one_buffer
from ..._storage.offsets import Offsets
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
from .job import Extent, Unread
from .tasks import Run, Task, task_rows

_Part = TypeVar("_Part")


class Feed(Generic[_Part]):
    takes_over = True  # Whether `alone` goes on to the end of the epoch.

    def runs(self) -> Iterator[Run[_Part]]:
        raise NotImplementedError

    def frames(self, task: Task[_Part], allocate: Allocate) -> Spans | list[Unread]:
        """Return what a worker needs to have the task's records."""
        raise NotImplementedError

    def check(self, task: Task[_Part], footers: list[Array]) -> None:
        """Test the checksum of each shard that a worker has now read the last of."""

    def alone(self, task: Task[_Part]) -> Iterator[Piece]:
        """Read the task's records here."""
        raise NotImplementedError


class ReadHere(Feed[Piece]):
    """This process reads and checks the records, from any kind of file."""

    takes_over = False

    def __init__(self, pieces: Iterator[Piece]) -> None:
        self._pieces = pieces

    def runs(self) -> Iterator[Run[Piece]]:
        for piece in self._pieces:
            if len(piece.frames):
                yield len(piece.frames), task_rows(piece.frame_bytes()), piece.part

    def frames(self, task: Task[Piece], allocate: Allocate) -> Spans:
        return in_one_buffer([piece.frames for piece in task.parts], allocate)

    def alone(self, task: Task[Piece]) -> Iterator[Piece]:
        yield from task.parts
        if task.error:
            raise task.error


class _Records(NamedTuple):
    """Some records of one shard, by their sorted numbers in it."""

    shard: int
    numbers: Array | range


class _ReadThere(Feed[_Part]):
    """Workers read plain local files, by offsets that this process looks up."""

    def __init__(self, files: ShardSet, count: int) -> None:
        self._files, self._reader = files, RandomReader(files, count)
        self._sent: dict[int, list[list[_Records]]] = {}  # By task, and then by window.

    def _unread(self, task: Task[_Part], wanted: list[_Records], order: Array | None) -> Unread:
        self._sent.setdefault(task.first, []).append(wanted)
        return Unread([self._extent(self._files.shards[n], some) for n, some in wanted], order)

    def _extent(self, shard: Shard, numbers: Array | range) -> Extent:
        offsets = offsets_in(shard, self._files.options)
        chosen = slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
        with shard.open_confirmed(self._files.options) as file:
            location, stamp = shard.present_location(), shard.location.stamp_of(file)
        return Extent(location, stamp, Offsets(offsets.starts[chosen], offsets.stops[chosen]))

    def check(self, task: Task[_Part], footers: list[Array]) -> None:
        # A task that was sent again has the same windows again.
        for wanted, found in zip(self._sent.pop(task.first), footers, strict=False):
            self._reader.tally.add(wanted, found)
        self._reader.tally.check_complete()


class InOrder(_ReadThere[_Records]):
    """All the records. A shard's offsets are found when it is reached."""

    def __init__(self, files: ShardSet) -> None:
        super().__init__(files, 2**62)
        self._counts: list[int] = []

    def runs(self) -> Iterator[Run[_Records]]:
        for number, shard in enumerate(self._files.shards):
            offsets = offsets_in(shard, self._files.options)
            self._counts.append(count := len(offsets.starts))
            if count:
                yield count, task_rows(offsets.stops[-1] / count), partial(_part, number)

    def frames(self, task: Task[_Records], allocate: Allocate) -> list[Unread]:
        return [self._unread(task, [part], None) for part in task.parts]

    def alone(self, task: Task[_Records]) -> Iterator[Piece]:
        bounds = np.cumsum([0, *self._counts])
        shard = max(int(bounds.searchsorted(task.first)) - 1, 0)  # Its end is checked again.
        skipped = task.first - int(bounds[shard])
        for piece in self._files.sound_pieces(shard):
            if skipped < len(piece.frames):
                yield piece.part(slice(max(skipped, 0), None))
            skipped -= len(piece.frames)


def _part(shard: int, rows: slice) -> _Records:
    return _Records(shard, range(rows.start, rows.stop))


class ByNumber(_ReadThere[Array]):
    """A view or a shuffle. Each task reads its own windows, so no worker is left without one."""

    def __init__(self, files: ShardSet, numbers: Selection, count: int, workers: int) -> None:
        super().__init__(files, count)
        self._numbers, self._window_bytes = numbers, window_bytes(files, numbers)
        self._most = -(-len(numbers) // (2 * workers))

    def runs(self) -> Iterator[Run[Array]]:
        least = task_rows(max(self._files.frame_sizes.mean(), 1))
        for window in windows(self._files, self._numbers, self._window_bytes):
            yield len(window), max(min(len(window), self._most), least), window.__getitem__

    def frames(self, task: Task[Array], allocate: Allocate) -> list[Unread]:
        found, size = [], self._window_bytes + self._window_bytes // 8
        for window in windows(self._files, np.concatenate(task.parts), size):
            numbers, order = in_file_order(window)
            wanted = [_Records(*each) for each in self._files.by_shard(numbers)]
            self._files.find_offsets(each.shard for each in wanted)
            found.append(self._unread(task, wanted, order))
        return found

    def alone(self, task: Task[Array]) -> Iterator[Piece]:
        rest = self._numbers[task.first :]
        return self._reader.pieces(windows(self._files, rest, self._window_bytes))
