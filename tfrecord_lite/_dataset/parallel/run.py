"""Keep the workers busy with a feed's tasks, and deliver their results in order."""

from __future__ import annotations

import sys
import warnings
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from ..._codec.buffers import Allocate
from ..._cores.processes import Call, Pool, WorkerDied, WorkerFailed
from ..._cores.user_code import holds_random_state
from ..._encoding.deferred import Decoded
from ..._errors import TFRecordError, warn
from ..._limits import limits
from ..decoding import Decoding
from ..epoch import Epoch
from ..files.pieces import within
from ..steps.base import ReadContext
from ..view import View
from .feeds import Feed, feed_for
from .job import DecodeJob, DecodeRequest, DecodeResult
from .tasks import DecodeTask, TaskSizer, grouped
from .workers import Workers

_SPARE_TASKS = 2
_OWN_RANDOM_STATE = (
    "map's function holds a random generator, and each worker's copy would repeat the same values, "
    "so no workers are used. Pass random=True to map, and use the generator that it is then given."
)


def decode_on_workers(
    view: View, decoding: Decoding, epoch: Epoch, context: ReadContext, workers: Workers
) -> Iterator[Decoded]:
    """Decode an epoch on workers if they help, with the same results as `decoding.decode`."""
    count = epoch.cores or 1
    if holds_random_state([step.fingerprint() for step in decoding.steps]):
        warn(RuntimeWarning(_OWN_RANDOM_STATE))
        yield from decoding.decode(view.epoch_pieces(epoch), context)
    elif isinstance(feed := feed_for(view, decoding, epoch, count), Feed):
        yield from ParallelRead(view, feed, decoding, context, workers, count).blocks()
    else:
        yield from decoding.decode(feed, context)


class ParallelRead:
    """One epoch on a fixed number of workers. If one fails, the parent does its task and warns."""

    def __init__(
        self,
        view: View,
        feed: Feed[Any],
        decoding: Decoding,
        context: ReadContext,
        workers: Workers,
        count: int,
    ) -> None:
        self._feed, self._decoding, self._workers, self._count = feed, decoding, workers, count
        self._job = DecodeJob(decoding.detached(), context, view.files.options, limits)
        self._pace = TaskSizer(context.batch_size or 1, expands=decoding.expands)
        self._pool: Pool | None = None
        self._has_warned = False

    def blocks(self) -> Iterator[Decoded]:
        tasks = grouped(self._feed.runs(), self._pace)
        first = list(islice(tasks, 2))
        if len(first) < 2:  # A single task is not worth starting workers for.
            yield from chain.from_iterable(map(self._alone, first))
            return
        started = ((task, self._started(task)) for task in chain(first, tasks))
        waiting = deque(islice(started, self._count + _SPARE_TASKS - 1))
        try:
            while waiting:
                waiting.extend(islice(started, self._count + _SPARE_TASKS - len(waiting)))
                result, (task, _) = self._result(*waiting[0]), waiting.popleft()
                if isinstance(result, DecodeResult):
                    if task.done < task.rows:
                        waiting.appendleft((task, self._started(task)))
                    yield from result.blocks
                    continue
                yield from self._made_up_for(task, result)
                if self._feed.takes_over:
                    return
        except KeyboardInterrupt:
            if self._pool:
                self._pool.executor.abandon_calls()
            raise

    def _started(self, task: DecodeTask[Any]) -> Call | Exception:
        def assignment(allocate: Allocate) -> DecodeRequest:
            return DecodeRequest(
                task.first, task.rows, task.done, self._feed.frames(task, allocate)
            )

        try:
            if self._pool is None:
                self._pool = self._workers.pool(self._count, self._decoding.runs_user_code)
                self._call = self._pool.caller(self._job)
            return task.error or self._call(assignment)
        except (TFRecordError, WorkerFailed) as error:
            return error

    def _result(self, task: DecodeTask[Any], call: Call | Exception) -> DecodeResult | Exception:
        if isinstance(call, Exception):
            return call
        try:
            outcome: DecodeResult = call.result()
            for said in outcome.warnings:
                _warn_again(*said)
            if task.done + (rows := sum(block.rows for block in outcome.blocks)) == task.rows:
                self._feed.check(task, outcome.footers)
        except (TFRecordError, WorkerFailed, WorkerDied, Warning) as error:
            return error
        task.done += rows
        self._pace.note(rows, outcome.seconds, call.result_bytes())
        return outcome

    def _alone(self, task: DecodeTask[Any]) -> Iterator[Decoded]:
        context, pieces = self._job.context, within(self._feed.alone(task), slice(task.done, None))
        return self._decoding.decode(
            pieces, context._replace(first=context.first + task.first + task.done)
        )

    def _made_up_for(self, task: DecodeTask[Any], failure: Exception) -> Iterator[Decoded]:
        if isinstance(failure, WorkerDied):
            raise failure
        yield from self._alone(task)
        # The task has succeeded in this process, so the fault lay with the worker.
        if isinstance(failure, WorkerFailed) and not self._has_warned:
            self._has_warned = True
            warn(RuntimeWarning(f"a worker failed, so this process did its work. {failure}"))


class TrialRead(ParallelRead):
    """One epoch on the workers of `"auto"`. If one fails, they are given up without a warning."""

    def _started(self, task: DecodeTask[Any]) -> Call | Exception:
        return super()._started(task) if self._workers.trial.are_on else WorkerFailed()

    def _made_up_for(self, task: DecodeTask[Any], failure: Exception) -> Iterator[Decoded]:
        if self._workers.trial.are_on:
            self._workers.trial.fail(for_good=True)
        return self._alone(task)


def _warn_again(message: str, category: type[Warning], file: str, line: int) -> None:
    """Reissue a worker's warning with its file and line, so that the caller's filters apply."""
    names = (getattr(module, "__dict__", {}) for module in sys.modules.copy().values())
    origin = next((each for each in names if each.get("__file__") == file), globals())
    seen = origin.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category, file, line, origin["__name__"], seen)
