"""Read a remote file by range requests, and prefetch the next ranges on threads."""

from __future__ import annotations

import io
import os
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .local import Stamp

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

_FIRST_READ_BYTES = 2**16  # A look at a file's start should not fetch megabytes.
_LARGEST_READ_BYTES = 2**23
_READS_AHEAD = 4


class RangedFile(io.RawIOBase):
    """A seekable remote file, whose read-ahead grows for as long as the reads are sequential.

    `fetch` takes a start, a stop, and whether to make sure that the file is still the same.
    """

    def __init__(
        self, fetch: Callable[[int, int, bool], bytes], stamp: Stamp, *, in_threads: bool
    ) -> None:
        self._fetch, self.stamp, self._in_threads = fetch, stamp, in_threads
        self.part_bytes: int | None = None  # If set, every fetch has this size, with no read-ahead.
        self._position = self._held_start = 0
        self._held = b""
        self._ahead: deque[Future[bytes]] = deque()  # The ranges that follow the one that is held.
        self._asked_up_to = self._in_a_row = 0
        self._threads: ThreadPoolExecutor | None = None
        self._process = os.getpid()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.stamp.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        inside = self._position - self._held_start
        if not 0 <= inside < len(self._held):
            if self._position >= self.stamp.size:
                return 0
            self._hold_next(len(buffer), follows=inside == len(self._held))
            inside = 0
        data = memoryview(self._held)[inside : inside + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def expect_whole(self) -> None:
        """Start prefetching a newly opened file, which is going to be read from end to end."""
        self._in_a_row = _LARGEST_READ_BYTES // 4
        self._ask_ahead()

    def _hold_next(self, wanted: int, *, follows: bool) -> None:
        if not follows or self._process != os.getpid():  # A forked process has no threads.
            self._drop_ahead()
        if self._ahead:
            try:
                held = self._ahead.popleft().result()
            except BaseException:
                self._drop_ahead()
                raise
        else:
            size = min(max(wanted, 3 * self._in_a_row, _FIRST_READ_BYTES), _LARGEST_READ_BYTES)
            self._asked_up_to = min(self._position + (self.part_bytes or size), self.stamp.size)
            held = self._fetch(self._position, self._asked_up_to, bool(self._held))
        self._held, self._held_start = held, self._position
        if self._in_a_row and not self.part_bytes:  # One read does not show that more follow.
            self._ask_ahead()
        self._in_a_row += len(held)

    def _ask_ahead(self) -> None:
        from concurrent.futures import ThreadPoolExecutor

        while self._in_threads and len(self._ahead) < _READS_AHEAD:
            start, size = self._asked_up_to, min(self._in_a_row, _LARGEST_READ_BYTES)
            if start >= self.stamp.size:
                return
            self._asked_up_to = min(start + size, self.stamp.size)
            self._threads = self._threads or ThreadPoolExecutor(_READS_AHEAD)
            self._ahead.append(self._threads.submit(self._fetch, start, self._asked_up_to, True))

    def _drop_ahead(self) -> None:
        if self._threads and self._process == os.getpid():
            self._threads.shutdown(wait=False, cancel_futures=True)
        self._ahead.clear()
        self._threads, self._process, self._in_a_row = None, os.getpid(), 0

    def close(self) -> None:
        self._drop_ahead()
        super().close()
