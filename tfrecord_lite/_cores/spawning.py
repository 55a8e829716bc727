"""Starting and stopping worker processes the same way on every platform, from any script."""

from __future__ import annotations

import os
import signal
import sys
import threading
import types
import weakref
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from multiprocessing import context, current_process, resource_tracker
from typing import Any, TypeVar

from .._codec.buffers import keep_freed_memory
from .parent import end_with_parent

_Result = TypeVar("_Result")

_HASH_SEED = "PYTHONHASHSEED"
_GRACE_SECONDS = 0.25

_executors: weakref.WeakSet[Executor] = weakref.WeakSet()


class Executor:
    """The standard library's, but it starts at once and never waits for work that nobody wants."""

    def __init__(self, count: int) -> None:
        _start_tracker()
        self._context, self._process = _Context(), os.getpid()
        self._pool = ProcessPoolExecutor(count, self._context)
        self._unfinished: set[Future[Any]] = set()
        # All start now, and the last call has the pool watch them.
        self._first_calls = [self.submit(int) for _ in range(count + 1)]
        _executors.add(self)

    def submit(self, function: Callable[..., _Result], *arguments: object) -> Future[_Result]:
        try:
            future = self._pool.submit(function, *arguments)
        except RuntimeError as error:  # It is broken or closed.
            (future := Future()).set_exception(BrokenExecutor(error))
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def has_started(self) -> bool:
        return all(future.done() for future in self._first_calls)

    def is_broken(self) -> bool:
        future = self.submit(int)
        return self._context.are_killed or (future.done() and future.exception() is not None)

    def abandon_calls(self) -> None:
        """Kill the processes, unless they finish in a moment. One may be stuck for ever."""
        if self._process == os.getpid() and wait(self._unfinished.copy(), _GRACE_SECONDS).not_done:
            self._context.kill_all()

    def close(self) -> None:
        self.abandon_calls()
        # The garbage collector may call this on one of the pool's own threads.
        name, kind = threading.current_thread().name, type(threading.current_thread())
        is_own = name == "QueueFeederThread" or kind.__module__ == ProcessPoolExecutor.__module__
        self._pool.shutdown(wait=not is_own, cancel_futures=True)


def _abandon_all_calls() -> None:
    for executor in list(_executors):
        executor.abandon_calls()


# The standard library waits for its pools from this hook, which runs before those of `atexit`.
threading._register_atexit(_abandon_all_calls)  # type: ignore[attr-defined]


def _start_tracker() -> None:
    """Start the process that clears shared memory after a kill, and have it survive a hang-up."""
    if sys.platform != "win32":
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        try:
            resource_tracker.ensure_running()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _Worker(context.SpawnProcess):
    """A new interpreter, since forking one with threads, as TensorFlow has, can hang."""

    def start(self) -> None:
        # With the main module hidden, a script needs no guard, and its imports are not repeated.
        # A daemon, such as a torch worker, may have children too, since they end with it.
        parent, main = current_process(), sys.modules["__main__"]
        is_daemon, self.daemon, has_seed = parent.daemon, False, _HASH_SEED in os.environ
        parent.daemon, sys.modules["__main__"] = False, _without_its_file(main)
        os.environ.setdefault(_HASH_SEED, str(hash(_HASH_SEED) % 2**32))  # One for all workers.
        try:
            super().start()
        finally:
            parent.daemon, sys.modules["__main__"] = is_daemon, main
            if not has_seed:
                del os.environ[_HASH_SEED]

    def run(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
        end_with_parent()
        keep_freed_memory()
        super().run()


def _without_its_file(main: types.ModuleType) -> types.ModuleType:
    """Keep all its other names, since the script's own thread may be pickling one just now."""
    hidden = types.ModuleType("__main__")
    vars(hidden).update(vars(main), __file__=None, __spec__=None)
    return hidden


class _Context(context.SpawnContext):
    def __init__(self) -> None:
        self._workers: list[_Worker] = []
        self.are_killed = False

    def Process(self, **options: Any) -> _Worker:  # type: ignore[override]
        self._workers.append(worker := _Worker(**options))
        return worker

    def kill_all(self) -> None:
        self.are_killed = True
        for worker in self._workers:
            worker.kill()
