"""A stream to blocks of checked frames. Damage is reported in its place among them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from .._codec import framing
from .._codec.framing import FOOTER_BYTES, FRAME_OVERHEAD, HEADER_BYTES
from .._codec.spans import Spans
from .._errors import CorruptionWarning, CorruptRecordError, warn
from .._limits import MAX_MESSAGE_BYTES, Size, parse_size
from .compression import Stream
from .fs.file_types import SNIFF_BYTES, fix_for, looks_like
from .salvage import Echoes, skip_damage, skip_to_header
from .window import Window

# Each block has a fixed cost, which is shared among this many records where its limits allow.
BLOCK_RECORDS = 4000  # With a power of two, the decoder's rows would collide in the cache.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**20, 2**23
_LARGEST_BLOCK_OF_EQUALS = 3 * 2**20  # These are cheap to decode, so the cache matters more.
_REACH_AFTER_DAMAGE = 2**10
_PAYLOAD_FAULT = "the payload checksum does not match."
_ECHO_FAULT = "the damaged stream repeats an earlier record here."
_LENGTH_FAULT = "the length checksum does not match."


def block_bytes_for(frame_bytes: float, *, all_equal: bool = False) -> int:
    most = min(_LARGEST_BLOCK, _LARGEST_BLOCK_OF_EQUALS) if all_equal else _LARGEST_BLOCK
    size = int(min(max(frame_bytes * BLOCK_RECORDS, _SMALLEST_BLOCK), most))
    return size + -size % int(frame_bytes) if all_equal else size


class Block(NamedTuple):
    """Sound frames, end to end, and the number and stream offset of the first."""

    frames: Spans
    record: int
    offset: int

    @property
    def end(self) -> int:
        return self.offset + int(self.frames.ends[-1] - self.frames.starts[0]) + FRAME_OVERHEAD


@dataclass(frozen=True)
class Damage:
    """One fault. `offset` and `bytes_lost` count in the uncompressed stream.

    A damaged stretch counts as one record, however many it once held. `record` and `offset`
    are None for a fault of a whole file.
    """

    file: str
    record: int | None
    offset: int | None
    bytes_lost: int
    cause: str

    def __str__(self) -> str:
        lost = f" {self.bytes_lost:,} bytes are lost." if self.bytes_lost else ""
        return f"{error_for(self)}{lost}"


def error_for(damage: Damage) -> CorruptRecordError:
    return CorruptRecordError(
        damage.cause, path=damage.file, record=damage.record, offset=damage.offset
    )


@dataclass(frozen=True)
class ReadOptions:
    checks: Literal["all", "lengths", "none"] = "all"
    salvage: bool = False
    max_record_bytes: int = MAX_MESSAGE_BYTES

    @staticmethod
    def parse(verify: bool, on_corrupt: str, max_record_bytes: Size) -> ReadOptions:
        if on_corrupt not in ("raise", "skip"):
            raise ValueError(f"on_corrupt must be 'raise' or 'skip', not {on_corrupt!r}")
        if on_corrupt == "skip" and not verify:
            raise ValueError(
                "on_corrupt='skip' finds damage by the checksums: it needs verify=True"
            )
        most = parse_size(max_record_bytes, "max_record_bytes")
        return ReadOptions("all" if verify else "none", on_corrupt == "skip", most)

    def report(self, damage: Damage) -> None:
        if not self.salvage:
            raise error_for(damage)
        warn(CorruptionWarning(str(damage)))


class FrameReader:
    """Iterates over blocks and damage. Without `salvage`, it stops at the first damage."""

    def __init__(
        self,
        file: Any,
        name: str,
        options: ReadOptions,
        compression: str | None = "auto",
        block_bytes: int | None = None,
    ) -> None:
        self._stream = Stream(file, compression, salvage=options.salvage)
        self.compression = self._stream.compression
        self._window = Window(self._stream, block_bytes or _SMALLEST_BLOCK)
        self._adapts = block_bytes is None
        self._name, self._options = name, options
        self._record = 0
        self._echoes = Echoes(options.salvage and self.compression is not None)

    def __iter__(self) -> Iterator[Block | Damage]:
        window, reach = self._window, _LARGEST_BLOCK
        try:
            while window.have(1) or window.fault:
                length = self._length_here()
                cause = self._fault_here(length)
                if cause is None:
                    assert length is not None
                    yield self._take_sound_frames(length + FRAME_OVERHEAD, reach)
                    reach = min(2 * reach, 2 * _LARGEST_BLOCK)
                    continue
                yield self._pass_damage(cause, length)
                if not self._options.salvage:
                    return
                reach = _REACH_AFTER_DAMAGE  # More may follow, and each must not cost a block.
        finally:
            self._stream.close()

    def _length_here(self) -> int | None:
        if not self._window.have(HEADER_BYTES):
            return None
        header = self._window.ahead(HEADER_BYTES)
        unchecked = self._options.checks == "none"
        return framing.stated_length(header) if unchecked else framing.sound_length(header)

    def _fault_here(self, length: int | None) -> str | None:
        window, options = self._window, self._options
        if length is None or (length > options.max_record_bytes and options.checks == "none"):
            return self._header_fault()
        if length > options.max_record_bytes:
            return (
                f"the record is {length:,} bytes long, over max_record_bytes "
                f"({options.max_record_bytes:,})."
            )
        size = length + FRAME_OVERHEAD
        if not window.have(size):
            return f"truncated: the frame needs {size:,} bytes, and {window.remaining:,} are left."
        if options.checks == "all" and not framing.payload_is_sound(window.ahead(size)):
            return _PAYLOAD_FAULT
        return _ECHO_FAULT if self._echoes.is_echo(window.ahead(size)) else None

    def _header_fault(self) -> str:
        window = self._window
        window.have(SNIFF_BYTES)
        start = window.ahead(SNIFF_BYTES).tobytes()
        whole = len(start) >= HEADER_BYTES
        if whole and framing.length_but_for_one_bit(start) is not None:
            return _LENGTH_FAULT
        if window.offset == 0 and (kind := looks_like(start)):
            return f"not a TFRecord file: it looks like {kind}.{fix_for(kind)}"
        if start and not any(start[:HEADER_BYTES]) and (whole or len(start) > 1):
            where = "after the last record" if window.offset else "at the start of the file"
            return f"found zeros {where}, in place of a header."
        if not whole:
            return f"truncated: a header needs {HEADER_BYTES} bytes, and {len(start)} are left."
        return _LENGTH_FAULT + ("" if window.offset else " This may not be a TFRecord file.")

    def _take_sound_frames(self, first_size: int, reach: int) -> Block:
        """The frame here, which is checked already, and the sound ones after it within `reach`."""
        window, options = self._window, self._options
        stop = min(
            window.position + max(0 if self._echoes.watching else reach, first_size), window.size
        )
        frames = framing.find_frames(window.data, window.position, stop)
        sound = frames[1:].lengths <= options.max_record_bytes
        if options.checks != "none":
            sound &= framing.check_frames(frames[1:], payloads=options.checks == "all")
        if not sound.all():
            frames = frames[: int(sound.argmin()) + 1]
        block = Block(frames, self._record, window.offset)
        self._record += len(frames)
        self._echoes.remember(frames)
        window.position = int(frames.ends[-1]) + FOOTER_BYTES
        if self._adapts:
            mean_size = (window.offset - block.offset) / len(frames)
            window.block_bytes = block_bytes_for(mean_size, all_equal=mean_size == first_size)
        return block

    def _pass_damage(self, cause: str, length: int | None) -> Damage:
        window = self._window
        record, offset, lost = self._record, window.offset, 0
        cut_short = cause.startswith("truncated")
        if self._options.salvage:
            skip_damage(window, length, self._options.max_record_bytes)
            self._echoes.watch(window)
        if window.fault and (cut_short or not window.remaining):
            # The stream's own fault is the real cause of whatever runs into it.
            cause = window.fault.cause if cut_short else f"{cause} Then: {window.fault.cause}"
            lost, window.fault, window.ended = window.fault.skipped, None, False
            self._echoes = Echoes(self.compression is not None)
            if self._options.salvage:
                skip_to_header(window)
        lost += window.offset - offset
        self._record += bool(lost)
        return Damage(self._name, record, offset, lost, cause)
