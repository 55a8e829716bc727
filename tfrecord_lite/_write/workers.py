"""Running a job's tasks here, in local processes, or on any `concurrent.futures.Executor`."""

from __future__ import annotations

import contextlib
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from .._cores.pickling import Sendable, SendableError, is_sendable
from .._limits import Limits, adopt_limits, limits
from .tasks import TaskGroup, TaskResult, WriteJob, WriteTask

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_job: WriteJob | None = None  # Set in each local worker.


def _start_worker(job: WriteJob, parent_limits: Limits) -> None:
    global _job
    _job = job
    adopt_limits(parent_limits)


def _call(job: WriteJob | None, method: str, argument: Any) -> Any:
    return getattr(job or _job, method)(argument)


def _call_in_new_interpreter(method: str, argument: Any) -> Any:
    """Send results and errors back with cloudpickle, since their classes may be the script's."""
    try:
        return Sendable(getattr(_job, method)(argument), "a result")
    except Exception as error:
        raise SendableError(error) from error


def _needs_callers_state(job: WriteJob) -> bool:
    """Tell whether a transform needs workers that start by multiprocessing's default method.

    If that method is fork, a transform may rely on module state that the caller has set up. With
    any other method, a transform that cannot be pickled is found by importing the script again.
    """
    import multiprocessing

    method = multiprocessing.get_start_method(True) or multiprocessing.get_all_start_methods()[0]
    return job.transform is not None and (method == "fork" or not is_sendable(job.transform))


@contextlib.contextmanager
def _submitter(
    job: WriteJob, workers: int | Executor
) -> Iterator[Callable[[str, Any], Future[Any]]]:
    """Yield a function that calls a method of the job on a worker.

    On leaving, wait for the calls that have begun. After Ctrl-C, local workers are killed instead.
    """
    from concurrent import futures

    from .._cores import spawning  # Late: multiprocessing is slow to import.

    outstanding, is_local = set[futures.Future[Any]](), isinstance(workers, int)
    with contextlib.ExitStack() as stack:
        inherits = is_local and _needs_callers_state(job)
        if isinstance(workers, int):
            prepare = partial(_start_worker, job, limits)
            pool = spawning.Executor(workers, prepare, inherits=inherits)
            send: Callable[..., Future[Any]] = stack.enter_context(contextlib.closing(pool)).submit
        else:
            send = workers.submit

        def submit(method: str, argument: Any) -> Future[Any]:
            if is_local and not inherits:
                sendable = Sendable(argument, "the data")
                future = send(_call_in_new_interpreter, method, sendable)
            else:
                future = send(_call, None if is_local else job, method, argument)
            outstanding.add(future)
            future.add_done_callback(outstanding.discard)
            return future

        try:
            yield submit
        finally:
            begun = [future for future in outstanding.copy() if not future.cancel()]
            if not (is_local and isinstance(sys.exc_info()[1], KeyboardInterrupt)):
                futures.wait(begun)


def run_groups(
    job: WriteJob,
    groups: Iterable[TaskGroup],
    workers: int | Executor,
    advance: Callable[[int], None],
) -> dict[int, TaskResult]:
    results = {}
    if workers == 1:
        for group in groups:
            results.update(job.run_group(group, advance))
        return results
    from concurrent.futures import as_completed

    with _submitter(job, workers) as submit:
        rows = {submit("run_group", group): group.first.source.length for group in groups}
        for future in as_completed(rows):
            results.update(future.result())
            advance(rows[future] or 0)
    return results


def run_stream(
    job: WriteJob, task: WriteTask, workers: int | Executor, advance: Callable[[int], None]
) -> TaskResult:
    """Read and write a stream in this process. Only its transform can go to the workers."""
    if workers == 1 or job.transform is None:
        return job.run(task, advance)
    most_waiting = 2 * workers if isinstance(workers, int) else 16
    with _submitter(job, workers) as submit:

        def in_order() -> Iterator[Any]:
            waiting: deque[Future[Any]] = deque()
            for chunk in job.inputs(task.source):
                waiting.append(submit("transformed", chunk))
                if len(waiting) > most_waiting:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

        return job.run(task, advance, in_order())
