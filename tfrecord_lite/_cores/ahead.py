"""Threads that work ahead in streams."""

from __future__ import annotations

import contextvars
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

from .parent import check_not_forked

_Item = TypeVar("_Item")

# What waits for the reader: little of its present stream, and the start of each that follows.
_PRESENT_BYTES, _LATER_BYTES = 2**23, 2**26


def chained_ahead(
    streams: Iterable[Iterator[_Item]], count: int, size_of: Callable[[_Item], int]
) -> Generator[_Item]:
    """Do as `itertools.chain`, with `count` streams under way. An error waits for its turn."""
    started = (Ahead(stream, 1, _LATER_BYTES, size_of) for stream in streams)
    running: deque[Ahead[_Item]] = deque()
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
    ahead = Ahead(stream, 1)
    try:
        yield from ahead
    finally:
        stop([ahead])


class Ahead(Generic[_Item]):
    """A stream's items, and then any error. A thread keeps `count` ready, or more to fill `room`.

    Once the room is full the thread sleeps until it is half empty, since each waking costs the
    reader a turn with the GIL.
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
        self._errors: list[BaseException] = []  # No name holds it, or it would keep its frames.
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


def stop(running: Iterable[Ahead[_Item]], seconds: float | None = None) -> None:
    """End the threads, and wait for each, for at most so long."""
    # There is no thread to stop after a fork, nor any that could answer at exit.
    alive = [each for each in running if each.thread.is_alive() and not sys.is_finalizing()]
    for each in alive:
        each.cancel()
    for each in alive:
        if each.thread is not threading.current_thread():  # As for the garbage collector.
            each.thread.join(seconds)
