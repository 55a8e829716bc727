"""Write frames to a plain or compressed file, and collect the counts and checksums for a manifest.

Gzip is written as independent members that end on record boundaries, so that a reader with the
table of members can start at any of them. The output does not depend on how writes are batched.
"""

from __future__ import annotations

from typing import IO

import numpy as np

from .._codec.buffers import view_of
from .._codec.checksum import crc
from .._codec.frame import FRAME_OVERHEAD
from .._codec.frame_blocks import footers, whole_frames
from .._codec.spans import Spans
from .block_table import TableMaker
from .compression import WINDOW_BITS, Compression, fast_zlib

MEMBER_BYTES = 2**20
END_BYTES = 2**14  # This many bytes from each end of a file are enough to tell it from another.
_WRITE_BYTES = 2**20  # A larger write takes huge pages, which a virtual machine can be slow to get.


def add_to_checksum(running: int, frames: Spans) -> int:
    """Extend a shard's checksum: the CRC32C of its footers, which covers contents and order."""
    return crc(footers(frames), running)


class FrameWriter:
    """Writes frames to an open file, and counts and checksums them."""

    def __init__(self, file: IO[bytes], compression: Compression) -> None:
        self._file, self._compression = file, compression
        self.records = self.raw_bytes = self.stored_bytes = self.checksum = 0
        self.frame_bytes: int | None = None  # The size of every frame, while all have one size.
        self.members: list[tuple[int, int]] = []  # The stored bytes and the records of each.
        self.blocks = TableMaker()  # The block table, if the file is plain.
        self._head = self._tail = b""
        self._waiting = bytearray()
        self._waiting_records = 0
        self._deflater = fast_zlib().compressobj(wbits=15) if compression == "zlib" else None

    def write(self, frames: Spans) -> None:
        """Write frames that lie end to end in their buffer."""
        if not len(frames):
            return
        sizes = frames.lengths + FRAME_OVERHEAD
        size = int(sizes[0]) if (sizes == sizes[0]).all() else None
        self.frame_bytes = size if not self.records or size == self.frame_bytes else None
        self.records += len(frames)
        self.raw_bytes += int(sizes.sum())
        self.checksum = add_to_checksum(self.checksum, frames)
        whole, view = whole_frames(frames), view_of(frames.data)
        if self._compression is None:
            self.blocks.add(sizes)
            self._put(view[whole.starts[0] : whole.ends[-1]])
            return
        while len(whole):
            full_at = whole.starts[0] + MEMBER_BYTES - len(self._waiting)
            count = min(int(np.searchsorted(whole.ends, full_at)) + 1, len(whole))
            self._waiting += view[whole.starts[0] : whole.ends[count - 1]]
            self._waiting_records += count
            if len(self._waiting) >= MEMBER_BYTES:
                self._deflate_waiting()
            whole = whole[count:]

    def flush(self) -> None:
        """Make all the frames so far readable from the file."""
        if self._waiting:  # Never an empty member between others: TensorFlow stops at one.
            self._deflate_waiting()
        if self._deflater:
            self._put(self._deflater.flush(fast_zlib().Z_SYNC_FLUSH))
        self._file.flush()

    def finish(self) -> None:
        """End the stream. The file stays open."""
        if self._waiting or (self._compression == "gzip" and not self.members):
            self._deflate_waiting()
        if self._deflater:
            self._put(self._deflater.flush())

    def ends_checksum(self) -> int:
        return crc(self._head + self._tail)

    def _deflate_waiting(self) -> None:
        if self._deflater:
            self._put(self._deflater.compress(self._waiting))
        else:
            deflater = fast_zlib().compressobj(wbits=WINDOW_BITS["gzip"])
            member = deflater.compress(self._waiting) + deflater.flush()
            self._put(member)
            self.members.append((len(member), self._waiting_records))
        self._waiting, self._waiting_records = bytearray(), 0

    def _put(self, data: bytes | memoryview) -> None:
        self.stored_bytes += len(data)
        self._head += data[: END_BYTES - len(self._head)]
        self._tail = (self._tail + data[-END_BYTES:])[-END_BYTES:]
        while len(data):  # A raw file may take only part.
            piece = data[:_WRITE_BYTES]
            written = self._file.write(piece)
            data = data[len(piece) if written is None else written :]
