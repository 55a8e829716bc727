"""Several streams, one after another, while threads work ahead in each."""

from __future__ import annotations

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
    started = (_Ahead(stream, size_of) for stream in streams)
    running: deque[_Ahead[_Item]] = deque()
    try:
        running.extend(islice(started, count))
        while running:
            yield from running[0].items()
            running.popleft().stop()
            running.extend(islice(started, 1))
    finally:
        for each in running:
            each.stop()


def one_ahead(stream: Iterator[_Item]) -> Generator[_Item]:
    """Yield the items, while a thread makes the next one."""
    return chained_ahead([stream], 1, lambda item: _LATER_BYTES)


class _Ahead(Generic[_Item]):
    def __init__(self, stream: Iterator[_Item], size_of: Callable[[_Item], int]) -> None:
        self._size_of, self._changed = size_of, threading.Condition()
        self._ready: deque[_Item] = deque()
        self._held, self._most = 0, _LATER_BYTES
        self._is_over, self._process = False, os.getpid()
        self._error: BaseException | None = None
        # A daemon, since a reader may still hold the stream when the program ends.
        self._thread = threading.Thread(target=self._work, args=[stream], daemon=True)
        self._thread.start()

    def _work(self, stream: Iterator[_Item]) -> None:
        try:
            for item in stream:
                with self._changed:
                    self._ready.append(item)
                    self._held += self._size_of(item)
                    self._changed.notify()
                    self._changed.wait_for(lambda: self._held < self._most or self._is_over)
                if self._is_over:
                    break
        except BaseException as error:
            self._error = error
        self._end()

    def _end(self) -> None:
        with self._changed:
            self._is_over = True
            self._changed.notify()

    def items(self) -> Iterator[_Item]:
        self._most = _PRESENT_BYTES
        while True:
            check_not_forked(self._process)
            with self._changed:
                self._changed.wait_for(lambda: self._ready or self._is_over)
                if not self._ready:
                    break
                self._held -= self._size_of(self._ready[0])
                self._changed.notify()
            yield self._ready.popleft()
        if self._error:
            raise self._error

    def stop(self) -> None:
        # There is no thread to stop after a fork, nor any that could answer at exit.
        if not sys.is_finalizing() and self._thread.is_alive():
            self._end()
            if self._thread is not threading.current_thread():  # As for the garbage collector.
                self._thread.join()
