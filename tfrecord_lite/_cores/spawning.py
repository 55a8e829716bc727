"""Starting and stopping worker processes the same way on every platform, from any script."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
import types
import weakref
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from multiprocessing import context, current_process, resource_tracker
from typing import Any, TypeVar, cast

from .._codec.buffers import keep_freed_memory

_Result = TypeVar("_Result")

_HASH_SEED = "PYTHONHASHSEED"
_GRACE_SECONDS = 0.25

_executors: weakref.WeakSet[Executor] = weakref.WeakSet()


class Executor:
    """A `ProcessPoolExecutor` that starts its workers at once, and kills them rather than wait."""

    def __init__(
        self, count: int, prepare: Callable[[], object] | None = None, *, inherits: bool = False
    ) -> None:
        """Start `count` workers, each of which first calls `prepare`.

        They are spawned without the main script. With `inherits`, they use the platform's default
        start method instead.
        """
        _start_tracker()
        self._context, self._process = _Context(inherits), os.getpid()
        self._pool = ProcessPoolExecutor(count, cast(Any, self._context), _start_worker, (prepare,))
        self._unfinished: set[Future[Any]] = set()
        self._first_close = threading.Lock()  # Two threads must not shut the pool down at once.
        # A call for each worker starts them all now. One more has the pool watch them all.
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
        """Kill the workers unless their calls finish in a moment, since a call may never return."""
        if self._process == os.getpid() and wait(self._unfinished.copy(), _GRACE_SECONDS).not_done:
            self._context.kill_all()

    def close(self) -> None:
        self.abandon_calls()
        if self._process != os.getpid() or not self._first_close.acquire(blocking=False):
            return
        # The garbage collector may call this on one of the pool's own threads.
        name, kind = threading.current_thread().name, type(threading.current_thread())
        is_own = name == "QueueFeederThread" or kind.__module__ == ProcessPoolExecutor.__module__
        self._pool.shutdown(wait=not is_own, cancel_futures=True)


def _close_all() -> None:
    for executor in list(_executors):
        executor.close()


# The standard library waits for its pools from this hook, which runs before those of `atexit`.
# In older Pythons it also writes to a pipe that a pool may be closing, so ours are closed by then.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]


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


def _start_worker(prepare: Callable[[], object] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    _end_with_parent()
    keep_freed_memory()
    if prepare:
        prepare()


def _without_its_file(main: types.ModuleType) -> types.ModuleType:
    """Return a copy of `__main__` with no file, so that a spawned worker does not import it.

    It keeps all other names, since another thread may be pickling one of them.
    """
    hidden = types.ModuleType("__main__")
    vars(hidden).update(vars(main), __file__=None, __spec__=None)
    return hidden


class _Context:
    """A start method that remembers its processes, so that they can be killed."""

    def __init__(self, inherits: bool) -> None:
        self._method: Any = multiprocessing.get_context(None if inherits else "spawn")
        self._start = self._method.Process if inherits else _Worker
        self._workers: list[Any] = []
        self.are_killed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._method, name)

    def Process(self, **options: Any) -> Any:
        self._workers.append(worker := self._start(**options))
        return worker

    def kill_all(self) -> None:
        self.are_killed = True
        for worker in self._workers:
            worker.kill()


def _end_with_parent() -> None:
    """Exit this worker when its parent ends. Otherwise it would outlive a parent that is killed."""

    def wait() -> None:
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
