"""Cut a stream into blocks of checked frames. Damage is reported in its place among them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._codec import frame_blocks
from .._codec.frame import FOOTER_BYTES, FRAME_OVERHEAD, HEADER_BYTES, length_but_for_one_bit
from .._codec.spans import Spans
from .compression import Stream
from .damage import Checks, Damage, FrameFault, ReadOptions, check_frame
from .fs.file_types import NEIGHBOURS, SNIFF_BYTES, fix_for, looks_like
from .read_buffer import ReadBuffer
from .salvage import Echoes, skip_damage, skip_to_header

# Each block has a fixed cost, which is shared among this many records where its limits allow.
BLOCK_RECORDS = 4000  # With a power of two, the decoder's rows would collide in the cache.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**20, 2**23
_LARGEST_BLOCK_OF_EQUALS = 3 * 2**20  # These are cheap to decode, so the cache matters more.
_REACH_AFTER_DAMAGE = 2**10


def block_bytes_for(frame_bytes: float, *, all_equal: bool = False) -> int:
    most = min(_LARGEST_BLOCK, _LARGEST_BLOCK_OF_EQUALS) if all_equal else _LARGEST_BLOCK
    size = int(min(max(frame_bytes * BLOCK_RECORDS, _SMALLEST_BLOCK), most))
    return size + -size % int(frame_bytes) if all_equal else size


class Block(NamedTuple):
    """Valid frames, end to end, and the number and stream offset of the first."""

    frames: Spans
    record: int
    offset: int

    @property
    def end(self) -> int:
        return self.offset + int(self.frames.ends[-1] - self.frames.starts[0]) + FRAME_OVERHEAD


class FrameReader:
    """Iterates over blocks and damage. Without `salvage`, it stops at the first damage.

    `at` is the number and the offset of the first record, if the file is a part of another.
    """

    def __init__(
        self,
        file: Any,
        name: str,
        options: ReadOptions,
        compression: str | None = "auto",
        block_bytes: int | None = None,
        at: tuple[int, int] = (0, 0),
    ) -> None:
        self._stream = Stream(file, compression, salvage=options.salvage)
        self.compression = self._stream.compression
        self._buffer = ReadBuffer(self._stream, block_bytes or _SMALLEST_BLOCK, at[1])
        self._adapts = block_bytes is None
        self._name, self._options = name, options
        self._record = at[0]
        self._echoes = Echoes(options.salvage and self.compression is not None)

    def __iter__(self) -> Iterator[Block | Damage]:
        buffer, reach = self._buffer, _LARGEST_BLOCK
        try:
            while buffer.have(1) or buffer.fault:
                length, fault = check_frame(buffer.peek, self._options)
                if length is not None and not fault:
                    is_echo = self._echoes.is_echo(buffer.ahead(length + FRAME_OVERHEAD))
                    fault = FrameFault.ECHO if is_echo else None
                if fault is None:
                    assert length is not None
                    yield self._take_valid_frames(length + FRAME_OVERHEAD, reach)
                    reach = min(2 * reach, 2 * _LARGEST_BLOCK)
                    continue
                yield self._pass_damage(fault, length)
                if not self._options.salvage:
                    return
                reach = _REACH_AFTER_DAMAGE  # More may follow, and each must not cost a block.
        finally:
            self._stream.close()

    def _other_content(self) -> str | None:
        """Describe bytes that are no header at all, such as zeros or another file format."""
        buffer = self._buffer
        start = buffer.peek(SNIFF_BYTES).tobytes()
        whole = len(start) >= HEADER_BYTES
        if whole and length_but_for_one_bit(start) is not None:
            return None
        if buffer.offset == 0 and (file_type := looks_like(start, self._name)):
            cause, fix = f"not a TFRecord file: it looks like {file_type}.", fix_for(file_type)
            return f"{cause} {fix}" if fix else cause
        if len(start) > 1 and not any(start[:HEADER_BYTES]):
            where = "after the last record" if buffer.offset else "at the start of the file"
            return f"found zeros {where}, in place of a header."
        if whole and buffer.offset == 0:
            return f"{FrameFault.LENGTH_CHECKSUM.value} This may not be a TFRecord file."
        return None

    def _take_valid_frames(self, first_size: int, reach: int) -> Block:
        """Take the checked frame here, and the valid ones after it within `reach`."""
        buffer, options = self._buffer, self._options
        stop = min(
            buffer.position + max(0 if self._echoes.watching else reach, first_size), buffer.size
        )
        frames = frame_blocks.find_frames(buffer.data, buffer.position, stop)
        valid = frames[1:].lengths <= options.max_record_bytes
        if options.checks is not Checks.NONE:
            valid &= frame_blocks.check_frames(frames[1:], payloads=options.checks is Checks.ALL)
        if not valid.all():
            frames = frames[: int(valid.argmin()) + 1]
        block = Block(frames, self._record, buffer.offset)
        self._record += len(frames)
        self._echoes.remember(frames)
        buffer.position = int(frames.ends[-1]) + FOOTER_BYTES
        if self._adapts:
            mean_size = (buffer.offset - block.offset) / len(frames)
            buffer.block_bytes = block_bytes_for(mean_size, all_equal=mean_size == first_size)
        return block

    def _pass_damage(self, fault: FrameFault, length: int | None) -> Damage:
        buffer = self._buffer
        record, offset, lost = self._record, buffer.offset, 0
        other = self._other_content() if length is None else None
        start = buffer.peek(SNIFF_BYTES).tobytes() if other and not offset else None
        is_sound = start is not None and looks_like(start, self._name) in NEIGHBOURS
        cause = other or fault.cause(length, buffer.remaining, self._options)
        cut_short = not other and fault in (FrameFault.SHORT_HEADER, FrameFault.SHORT_FRAME)
        if self._options.salvage:
            skip_damage(buffer, length, self._options.max_record_bytes)
            self._echoes.watch(buffer)
        if buffer.fault and (cut_short or not buffer.remaining):
            # The stream's own fault is the real cause of whatever runs into it.
            cause = buffer.fault.cause if cut_short else f"{cause} Then: {buffer.fault.cause}"
            lost, buffer.fault, buffer.ended = buffer.fault.skipped, None, False
            self._echoes = Echoes(self.compression is not None)
            if self._options.salvage:
                skip_to_header(buffer)
        lost += buffer.offset - offset
        self._record += bool(lost)
        return Damage(self._name, record, offset, 0 if is_sound else lost, cause)
