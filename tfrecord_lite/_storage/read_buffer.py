"""A sliding buffer over an uncompressed stream."""

from __future__ import annotations

from .._codec.buffers import ALIGNMENT, new_buffer, view_of
from .compression import Stream, StreamFault


class ReadBuffer:
    """The buffered part of a stream. Each refill makes a new buffer, as blocks use the old one."""

    def __init__(self, stream: Stream, block_bytes: int, offset: int = 0) -> None:
        self._stream, self.block_bytes = stream, block_bytes
        self.data = new_buffer(0)
        self.position, self.size, self._start = 0, 0, offset
        self.ended = False
        self.fault: StreamFault | None = None  # Set if the stream broke off before the file's end.

    @property
    def offset(self) -> int:
        return self._start + self.position

    @property
    def remaining(self) -> int:
        return self.size - self.position

    def ahead(self, count: int, skip: int = 0) -> memoryview:
        return view_of(self.data)[self.position + skip : self.size][:count]

    def peek(self, count: int) -> memoryview:
        """Return the next `count` bytes, or as many as the stream still has."""
        self.have(count)
        return self.ahead(count)

    def have(self, count: int) -> bool:
        """Read until `count` bytes are buffered, or return False.

        The buffer grows in steps, so a corrupt length cannot cause a huge allocation.
        """
        while self.remaining < count and not self.ended:
            self._refill(max(min(count, 4 * self.remaining), self.remaining + 1))
        return self.remaining >= count

    def _refill(self, least: int) -> None:
        stream, room = self._stream, self.block_bytes
        if stream.stored_bytes is not None and not self.size:  # Small files get small buffers.
            room = min(room, stream.stored_bytes * (8 if stream.compression else 1) + 1)
        room = max(room, least, 2 * self.remaining)
        # Align the buffer like the file offset: a misaligned copy can be four times slower.
        first = self.offset % ALIGNMENT
        rest = self.data[self.position : self.size]
        if len(rest) < room // 8:
            # If no block holds the old buffer, the new one takes its place in the cache.
            rest = self.data = rest.copy()
        data, size, room = new_buffer(first + room), first + len(rest), first + room
        data[first:size] = rest
        try:
            while size < room and not self.ended:
                count = stream.read_into(view_of(data)[size:room])
                size, self.ended = size + count, not count
        except StreamFault as fault:
            self.ended, self.fault = True, fault
        self.data, self._start, self.position, self.size = data, self.offset - first, first, size

    def skip(self, count: int) -> None:
        while count and self.have(1):
            step = min(count, self.remaining)
            self.position, count = self.position + step, count - step
