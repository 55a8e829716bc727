"""Find the next valid frame after damage. The search always advances, and takes linear time."""

from __future__ import annotations

from collections import deque

from .._codec import frame_blocks
from .._codec.frame import (
    FOOTER_BYTES,
    FRAME_OVERHEAD,
    HEADER_BYTES,
    length_but_for_one_bit,
    payload_is_valid,
    stated_length,
    valid_length,
)
from .._codec.spans import Spans
from .compression import StreamBreak
from .read_buffer import ReadBuffer

_FIRST_REACH, _LAST_REACH = 2**10, 2**18
_DEFLATE_HISTORY_FRAMES = 2**15 // FRAME_OVERHEAD
_MEMBER_REACH = 2**21


def skip_damage(buffer: ReadBuffer, length: int | None, most_bytes: int) -> None:
    """Skip the bad frame at the buffer's position. `length` is None if its header is invalid."""
    if length is None and buffer.remaining >= HEADER_BYTES:
        length = _length_of_damaged_header(buffer, most_bytes)
    if length is None:
        buffer.skip(1)
        skip_to_header(buffer)
        return
    size = length + FRAME_OVERHEAD
    if length <= most_bytes and buffer.have(size + HEADER_BYTES):
        following = buffer.ahead(HEADER_BYTES, size)
        if valid_length(following) is None and length_but_for_one_bit(following) is None:
            size = _resumption_inside(buffer, size, most_bytes) or size
    buffer.skip(size)


def _length_of_damaged_header(buffer: ReadBuffer, most_bytes: int) -> int | None:
    """Recover a damaged header's length, so that frames inside the payload are skipped too."""
    header = buffer.ahead(HEADER_BYTES)
    size = stated_length(header) + FRAME_OVERHEAD
    if size <= buffer.remaining and payload_is_valid(buffer.ahead(size)):
        return size - FRAME_OVERHEAD
    length = length_but_for_one_bit(header)
    return length if length is not None and length <= most_bytes else None


def _resumption_inside(buffer: ReadBuffer, size: int, most_bytes: int) -> int | None:
    """If bytes were lost from this frame, return the offset inside it of the next real frame.

    Frames that are only part of the payload end before its footer. Real ones run past the footer.
    """
    first = buffer.position
    headers = frame_blocks.find_headers(
        buffer.data, first + HEADER_BYTES, first + size + HEADER_BYTES
    )
    runs_past: dict[int, bool] = {}
    for start in (headers[::-1] - first).tolist():
        length = stated_length(buffer.ahead(HEADER_BYTES, start))
        end = start + length + FRAME_OVERHEAD
        runs_past[start] = runs_past.get(end, False)
        if end > size - FOOTER_BYTES and length <= most_bytes:
            whole = buffer.have(end)
            runs_past[start] = whole and payload_is_valid(buffer.ahead(end - start, start))
            if not runs_past[start] and len(runs_past) > 8:
                break  # Each such try costs a checksum of up to the whole frame.
    return min((start for start, real in runs_past.items() if real), default=None)


def skip_to_header(buffer: ReadBuffer) -> None:
    reach = _FIRST_REACH
    while buffer.have(HEADER_BYTES):
        stop = min(buffer.position + reach, buffer.size)
        headers = frame_blocks.find_headers(buffer.data, buffer.position, stop)
        if len(headers):
            buffer.position = int(headers[0])
            return
        buffer.position, reach = stop - HEADER_BYTES + 1, min(4 * reach, _LAST_REACH)
    buffer.position = buffer.size


class Echoes:
    """Detects frames that damaged deflate data has duplicated, with valid checksums.

    Between damage and a failure of the stream soon after it, no frame is accepted twice.
    """

    def __init__(self, possible: bool) -> None:
        self._possible, self.watching = possible, False
        self._recent: deque[Spans] = deque(maxlen=2)
        self._seen: set[int] = set()

    def remember(self, frames: Spans) -> None:
        if self.watching:
            self._seen.update(frame_blocks.footers(frames).tolist())
        elif self._possible:
            self._recent.append(frames[-_DEFLATE_HISTORY_FRAMES:])

    def watch(self, buffer: ReadBuffer) -> None:
        if self._possible and not self.watching:
            buffer.have(_MEMBER_REACH)
            self.watching = buffer.fault is not None and buffer.fault.kind is StreamBreak.DAMAGED
            for frames in self._recent if self.watching else ():
                self.remember(frames)

    def is_echo(self, frame: memoryview) -> bool:
        return self.watching and int.from_bytes(frame[-FOOTER_BYTES:], "little") in self._seen
