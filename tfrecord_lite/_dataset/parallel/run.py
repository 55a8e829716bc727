"""Keep the workers busy with a feed's tasks, and deliver their results in order."""

from __future__ import annotations

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from ..._codec.buffers import Allocate
from ..._columns.decode.assemble import Decoded
from ..._cores.processes import Call, WorkerFailed, pool_for
from ..._errors import TFRecordError, warn
from ..._limits import limits
from ..decoding import Decoding
from ..epoch import Epoch
from ..files.shard_set import ShardSet
from ..steps.base import Turn
from ..view import View
from .choice import feed_for
from .feeds import Feed
from .job import Assignment, Job, Outcome
from .tasks import Pace, Task, grouped

_SPARE_TASKS = 2


def decode_on_workers(
    view: View, decoding: Decoding, epoch: Epoch, turn: Turn
) -> Iterator[Decoded]:
    """Yield what `decoding` would make of the epoch's records."""
    job = Job(decoding.detached(), turn, view.files.options, limits)
    feed = feed_for(view, decoding, epoch)
    if isinstance(feed, Feed):
        yield from _Reading(feed, decoding, job).blocks(view.files, turn.cores or 1)
    else:
        yield from decoding.decode(feed, turn)


class _Reading:
    def __init__(self, feed: Feed[Any], decoding: Decoding, job: Job) -> None:
        self._feed, self._decoding, self._job = feed, decoding, job
        self._pace = Pace(job.turn.batch_size or 1, expands=decoding.expands)
        self._has_warned = False

    def blocks(self, files: ShardSet, workers: int) -> Iterator[Decoded]:
        tasks = grouped(self._feed.runs(), self._pace)
        first = list(islice(tasks, 2))
        if len(first) < 2:  # It is not worth a process.
            yield from chain.from_iterable(map(self._alone, first))
            return
        call = pool_for(files, workers).caller(self._job)
        started = ((task, self._started(call, task)) for task in chain(first, tasks))
        waiting = deque(islice(started, workers + _SPARE_TASKS - 1))
        try:
            while waiting:
                waiting.extend(islice(started, 1))
                if isinstance(result := self._result(*waiting[0]), Outcome):
                    waiting.popleft()
                    yield from result.blocks
                    continue
                task, _ = waiting.popleft()
                yield from self._alone(task)
                self._explain(result)
                if self._feed.takes_over:
                    return
        finally:
            for _, each in waiting:
                if isinstance(each, Call):
                    each.running.cancel()

    def _started(self, call: Callable[..., Call], task: Task[Any]) -> Call | Exception:
        def assignment(allocate: Allocate) -> Assignment:
            return Assignment(task.first, task.rows, self._feed.frames(task, allocate))

        try:
            return task.error or call(assignment)
        except (TFRecordError, WorkerFailed) as error:
            return error

    def _result(self, task: Task[Any], call: Call | Exception) -> Outcome | Exception:
        if isinstance(call, Exception):
            return call
        try:
            outcome: Outcome = call.result()
            for said in outcome.warnings:
                _warn_again(*said)
            self._feed.check(task, outcome.footers)
        except (TFRecordError, WorkerFailed, Warning) as error:
            return error
        self._pace.note(task.rows, outcome.seconds, call.result_bytes())
        return outcome

    def _alone(self, task: Task[Any]) -> Iterator[Decoded]:
        turn = self._job.turn
        return self._decoding.decode(
            self._feed.alone(task), turn._replace(first=turn.first + task.first)
        )

    def _explain(self, failure: Exception) -> None:
        """Warn of a failure that has not come again here, and so lay with the workers."""
        if isinstance(failure, WorkerFailed) and not self._has_warned:
            self._has_warned = True
            warn(RuntimeWarning(f"a worker failed, so this process did its work. {failure}"))


def _warn_again(message: str, category: type[Warning], file: str, line: int) -> None:
    """Warn as from the same line, so that the caller's filters treat it alike."""
    names = (getattr(module, "__dict__", {}) for module in sys.modules.copy().values())
    origin = next((each for each in names if each.get("__file__") == file), globals())
    seen = origin.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category, file, line, origin["__name__"], seen)
