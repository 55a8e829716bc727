"""Finding where records go on after damage. It always advances, and in linear time."""

from __future__ import annotations

from collections import deque

from .._codec import framing
from .._codec.framing import FOOTER_BYTES, FRAME_OVERHEAD, HEADER_BYTES
from .._codec.spans import Spans
from .compression import StreamBreak
from .window import Window

_FIRST_REACH, _LAST_REACH = 2**10, 2**18
_DEFLATE_HISTORY_FRAMES = 2**15 // FRAME_OVERHEAD
_MEMBER_REACH = 2**21


def skip_damage(window: Window, length: int | None, most_bytes: int) -> None:
    """Move past the bad frame here. `length` is its payload's, if its header is sound."""
    if length is None and window.remaining >= HEADER_BYTES:
        length = _length_of_damaged_header(window, most_bytes)
    if length is None:
        window.skip(1)
        skip_to_header(window)
        return
    size = length + FRAME_OVERHEAD
    if length <= most_bytes and window.have(size + HEADER_BYTES):
        following = window.ahead(HEADER_BYTES, size)
        if (
            framing.sound_length(following) is None
            and framing.length_but_for_one_bit(following) is None
        ):
            size = _resumption_inside(window, size, most_bytes) or size
    window.skip(size)


def _length_of_damaged_header(window: Window, most_bytes: int) -> int | None:
    """Recover a damaged header's length, lest frames in its payload be taken for records."""
    header = window.ahead(HEADER_BYTES)
    size = framing.stated_length(header) + FRAME_OVERHEAD
    if size <= window.remaining and framing.payload_is_sound(window.ahead(size)):
        return size - FRAME_OVERHEAD
    length = framing.length_but_for_one_bit(header)
    return length if length is not None and length <= most_bytes else None


def _resumption_inside(window: Window, size: int, most_bytes: int) -> int | None:
    """Return where records go on, if bytes were cut out of this frame.

    Frames that are only part of the payload end before its footer. Real ones run past it.
    """
    first = window.position
    headers = framing.find_headers(window.data, first + HEADER_BYTES, first + size + HEADER_BYTES)
    runs_past: dict[int, bool] = {}
    for start in (headers[::-1] - first).tolist():
        length = framing.stated_length(window.ahead(HEADER_BYTES, start))
        end = start + length + FRAME_OVERHEAD
        runs_past[start] = runs_past.get(end, False)
        if end > size - FOOTER_BYTES and length <= most_bytes:
            whole = window.have(end)
            runs_past[start] = whole and framing.payload_is_sound(window.ahead(end - start, start))
            if not runs_past[start] and len(runs_past) > 8:
                break  # Each such try costs a checksum of up to the whole frame.
    return min((start for start, real in runs_past.items() if real), default=None)


def skip_to_header(window: Window) -> None:
    reach = _FIRST_REACH
    while window.have(HEADER_BYTES):
        stop = min(window.position + reach, window.size)
        headers = framing.find_headers(window.data, window.position, stop)
        if len(headers):
            window.position = int(headers[0])
            return
        window.position, reach = stop - HEADER_BYTES + 1, min(4 * reach, _LAST_REACH)
    window.position = window.size


class Echoes:
    """Garbled deflate data can copy an earlier frame whole, checksums and all.

    So between damage and a failure of the stream soon after it, no frame is taken twice.
    """

    def __init__(self, possible: bool) -> None:
        self._possible, self.watching = possible, False
        self._recent: deque[Spans] = deque(maxlen=2)
        self._seen: set[int] = set()

    def remember(self, frames: Spans) -> None:
        if self.watching:
            self._seen.update(framing.footers(frames).tolist())
        elif self._possible:
            self._recent.append(frames[-_DEFLATE_HISTORY_FRAMES:])

    def watch(self, window: Window) -> None:
        if self._possible and not self.watching:
            window.have(_MEMBER_REACH)
            self.watching = window.fault is not None and window.fault.kind is StreamBreak.DAMAGED
            for frames in self._recent if self.watching else ():
                self.remember(frames)

    def is_echo(self, frame: memoryview) -> bool:
        return self.watching and int.from_bytes(frame[-FOOTER_BYTES:], "little") in self._seen
