"""`workers="auto"`: decode in this process at first, and on workers while they are faster."""

from __future__ import annotations

import pickle
import sys
import time
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from ..._cores.counting import cores_for_workers
from ..._encoding.deferred import Decoded, finished
from ..._schema.column import take_rows
from ..._schema.ragged import innermost
from ..decoding import Decoding
from ..epoch import Epoch
from ..files.pieces import Piece
from ..steps.base import ReadContext
from ..view import View
from .feeds import Feed, ParentReads, feed_for, is_worth_handing_over, workers_may_read
from .workers import Workers

_MOST_WORKERS = 8  # More would wait for the one process that feeds them.
_LEAST_BLOCKS = 4  # A pass with fewer blocks is too short to give two workers a task each.


def decode_where_it_pays(
    view: View, decoding: Decoding, epoch: Epoch, context: ReadContext, workers: Workers
) -> Iterator[Decoded]:
    count = min(cores_for_workers(epoch.world_size), _MOST_WORKERS)
    if count < 2 or getattr(sys, "frozen", False):  # A frozen program would start itself again.
        return decoding.decode(view.epoch_pieces(epoch), context)
    return _AutoRead(view, decoding, epoch, workers, count).blocks(context)


class _AutoRead:
    def __init__(
        self, view: View, decoding: Decoding, epoch: Epoch, workers: Workers, count: int
    ) -> None:
        self._view, self._decoding, self._epoch = view, decoding, epoch
        self._workers, self._trial, self._count = workers, workers.trial, count
        self._hands_over = False  # Whether sending the latest records to workers may pay.
        self._have_started: Callable[[], bool] | None = None

    def blocks(self, context: ReadContext) -> Iterator[Decoded]:
        view, epoch, trial = self._view, self._epoch, self._trial
        records = (
            feed_for(view, self._decoding, epoch, self._count)
            if trial.are_on
            else view.epoch_pieces(epoch)
        )
        if isinstance(records, Feed):
            yield from self._on_workers(records, context)
            return
        stretches = _Stretches(records, epoch.size)
        while not stretches.are_over:
            yield from self._alone(
                stretches.until(self._goes_to_workers), stretches.context(context)
            )
            if not stretches.are_over:
                feed = ParentReads(stretches.until(lambda _: not trial.are_on))
                yield from self._on_workers(feed, stretches.context(context))

    def _goes_to_workers(self, piece: Piece) -> bool:
        self._hands_over = self._trial.are_wanted and is_worth_handing_over(self._decoding, piece)
        return self._trial.are_on and self._hands_over

    def _alone(self, pieces: Iterator[Piece], context: ReadContext) -> Iterator[Decoded]:
        trial, number = self._trial, 0
        blocks = self._decoding.decode(pieces, context)
        while True:
            start, cpu_start = time.perf_counter(), time.thread_time()
            if not (held := list(islice(blocks, 1))):
                return
            rows, cpu, number = held[0].rows, time.thread_time() - cpu_start, number + 1
            if self._have_started:
                trial.are_on = trial.are_wanted and self._have_started()
            elif trial.are_wanted and not trial.are_on and number >= _LEAST_BLOCKS:
                self._start_workers(held[0], time.perf_counter() - start)
            yield held.pop()  # No variable keeps the block, so its buffer can serve the next read.
            if not trial.are_on:
                trial.note(rows, time.perf_counter() - start, cpu)

    def _start_workers(self, block: Decoded, seconds: float) -> None:
        files = self._view.files
        may_read = workers_may_read(files, self._epoch) and not files.shards[0].compression()
        if not (self._hands_over or may_read) or _seconds_to_receive(block) > seconds / 2:
            self._trial.fail()
            return
        from ..._cores.processes import WorkerFailed  # Late: multiprocessing is slow to import.

        try:
            self._have_started = self._workers.pool(self._count).executor.has_started
        except WorkerFailed:
            self._trial.fail(for_good=True)

    def _on_workers(self, feed: Feed[Any], context: ReadContext) -> Iterator[Decoded]:
        from .run import TrialRead

        reading = TrialRead(self._view, feed, self._decoding, context, self._workers, self._count)
        start, self._have_started = time.perf_counter(), None
        for block in reading.blocks():
            yield block
            self._trial.note(block.rows, -start + (start := time.perf_counter()), 0)
        if not self._trial.are_on:
            self._workers.release()


def _seconds_to_receive(block: Decoded) -> float:
    """Estimate the time to unpickle a block from a worker. Arrays are free, but objects are not."""
    sample = take_rows(block.columns, slice(0, rows := -(-block.rows // 8)))
    values = [innermost(finished(column)) for column in sample.values()]
    pickled = pickle.dumps([each for each in values if each.dtype.hasobject], 5)
    start = time.perf_counter()
    pickle.loads(pickled)
    return (time.perf_counter() - start) * block.rows / max(rows, 1)


class _Stretches:
    """Splits a stream of records at batch boundaries, so that workers can take over or stop."""

    def __init__(self, pieces: Iterator[Piece], size: int) -> None:
        self._pieces, self._size, self._rows = pieces, size, 0
        self._left: list[Piece] = []
        self.are_over = False

    def context(self, first: ReadContext) -> ReadContext:
        return first._replace(first=first.first + self._rows)

    def until(self, is_time: Callable[[Piece], bool]) -> Iterator[Piece]:
        for piece in chain([self._left.pop()] if self._left else [], self._pieces):
            lacking = -self._rows % self._size
            if lacking < len(piece.frames) and is_time(piece):
                self._left, self._rows = [piece.part(slice(lacking, None))], self._rows + lacking
                if lacking:
                    yield piece.part(slice(0, lacking))
                return
            self._rows += len(piece.frames)
            yield piece
            del piece  # Its buffer can serve the next read.
        self.are_over = True
