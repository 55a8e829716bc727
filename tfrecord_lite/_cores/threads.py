"""Threads that prefetch from an iterator, or run the iterations of a loop in parallel."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from .counting import core_count

_Item = TypeVar("_Item")

# The bytes to prefetch from the stream that is being consumed, and from each later stream.
_PRESENT_BYTES, _LATER_BYTES = 2**23, 2**26


def for_each_number(
    job: Callable[[int], object],
    count: int,
    prefetch: Callable[[], object] | None = None,
    threads: int | None = None,
) -> None:
    """Call `job` with each number below `count`, on threads.

    If calls fail, raise the error of the lowest number. By default there are as many `threads` as
    cores. If there are several, the calling thread first runs `prefetch`, and then joins in.
    """
    numbers = iter(range(count))  # Shared, so that a thread with small jobs takes more of them.
    failures: dict[int, Exception] = {}

    def work() -> None:
        for number in numbers:
            try:
                job(number)
            except Exception as error:
                failures[number] = error
                deque(numbers, maxlen=0)

    others = [threading.Thread(target=work) for _ in range(min(threads or core_count(), count) - 1)]
    try:
        for thread in others:
            thread.start()
        if others and prefetch:
            prefetch()
        work()
    finally:
        deque(numbers, maxlen=0)  # After Ctrl-C, each thread ends with the job that it has.
        for thread in filter(threading.Thread.is_alive, others):
            thread.join()
    if failures:
        raise failures[min(failures)]


def chained_ahead(
    streams: Iterable[Iterator[_Item]], count: int, size_of: Callable[[_Item], int]
) -> Generator[_Item]:
    """Chain the streams, prefetching up to `count` of them on threads. Errors keep their order."""
    started = (Prefetcher(stream, 1, _LATER_BYTES, size_of) for stream in streams)
    running: deque[Prefetcher[_Item]] = deque()
    try:
        running.extend(islice(started, count))
        while running:
            running[0].room = _PRESENT_BYTES
            yield from running[0]
            stop([running.popleft()])
            running.extend(islice(started, 1))
    finally:
        stop(running)


def one_ahead(stream: Iterator[_Item]) -> Generator[_Item]:
    """Yield the items, while a thread makes the next one."""
    ahead = Prefetcher(stream, 1)
    try:
        yield from ahead
    finally:
        stop([ahead])


class Prefetcher(Generic[_Item]):
    """Reads a stream ahead on a thread. An error is raised after the items before it.

    It keeps `count` items ready, or more until their sizes add up to `room`. The thread then sleeps
    until half of `room` is free, since each wake-up takes the GIL from the consumer.
    """

    def __init__(
        self,
        stream: Iterator[_Item],
        count: int,
        room: int = 0,
        size_of: Callable[[_Item], int] = lambda item: 0,
    ) -> None:
        self._count, self.room, self._size_of = count, room, size_of
        self._ready: deque[tuple[_Item, int]] = deque()
        self._held, self._changed = 0, threading.Condition()
        self._is_over, self._process = False, os.getpid()
        # Popped when raised, since a reference to the error would keep its stack frames alive.
        self._errors: list[BaseException] = []
        # A daemon, since a reader may still hold the stream when the program ends.
        run = contextvars.copy_context().run  # NumPy keeps its `errstate` there.
        self.thread = threading.Thread(target=run, args=[self._work, stream], daemon=True)
        self.thread.start()

    def _has_room(self, share: float) -> bool:
        return len(self._ready) < self._count or self._held < share * self.room or self._is_over

    def _work(self, stream: Iterator[_Item]) -> None:
        try:
            for item in stream:
                size = self._size_of(item)
                with self._changed:
                    self._ready.append((item, size))
                    self._held += size
                    del item
                    self._changed.notify()
                    if not self._has_room(1):
                        self._changed.wait_for(lambda: self._has_room(0.5))
                if self._is_over:
                    self._ready.clear()
                    return
        except BaseException as error:
            self._end(error)
        else:
            self._end(None)

    def _end(self, error: BaseException | None) -> None:
        with self._changed:
            if not self._is_over:
                self._is_over, self._errors = True, [error] if error else []
            self._changed.notify_all()

    def __iter__(self) -> Iterator[_Item]:
        return self

    def __next__(self) -> _Item:
        check_not_forked(self._process)
        with self._changed:
            while not (self._ready or self._is_over):
                self._changed.wait()
            if not self._ready:
                raise self._errors.pop() if self._errors else StopIteration
            item, size = self._ready.popleft()
            self._held -= size
            if self._has_room(0.5):
                self._changed.notify()
        return item

    def cancel(self) -> None:
        """Have the thread end after the item that it is making."""
        self._end(RuntimeError("these batches were closed."))


def stop(running: Iterable[Prefetcher[_Item]], seconds: float | None = None) -> None:
    """Cancel the threads, and wait up to `seconds` for each to end."""
    # There is no thread to stop after a fork, nor any that could answer at exit.
    alive = [each for each in running if each.thread.is_alive() and not sys.is_finalizing()]
    for each in alive:
        each.cancel()
    for each in alive:
        # The garbage collector may call this on the prefetching thread itself.
        if each.thread is not threading.current_thread():
            each.thread.join(seconds)


def check_not_forked(process: int) -> None:
    """Raise in a forked child, which would wait for ever on a thread that only its parent has."""
    if process != os.getpid():
        raise RuntimeError("these batches were started before a fork. Call batches() again here.")
