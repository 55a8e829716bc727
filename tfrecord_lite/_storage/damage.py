"""What can be wrong with a frame, the one check for it, and what a reader then does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from .._codec.frame import (
    FRAME_OVERHEAD,
    HEADER_BYTES,
    payload_is_valid,
    stated_length,
    valid_length,
)
from .._errors import CorruptionWarning, CorruptRecordError, warn
from .._limits import MAX_MESSAGE_BYTES, Size, parse_size


@dataclass(frozen=True)
class Damage:
    r"""One fault in a file. A damaged stretch counts as one record, however many it once held.

    Args:
        file: The file's path.
        record: The number of the first record that it touches, or None for the whole file.
        offset: Where it starts, in uncompressed bytes, or None for the whole file.
        bytes_lost: How many uncompressed bytes could not be read.
        cause: What is wrong.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("cut.tfrecord").write_bytes(b"\x05\0\0")
        >>> damage = tfr.verify("cut.tfrecord").damage[0]
        >>> damage.record, damage.bytes_lost
        (0, 3)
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


class Checks(Enum):
    """Which of a frame's two checksums are compared."""

    ALL = auto()
    LENGTHS = auto()
    NONE = auto()


@dataclass(frozen=True)
class ReadOptions:
    """What a reader checks, and whether it goes on after damage (`salvage`)."""

    checks: Checks = Checks.ALL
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
        return ReadOptions(Checks.ALL if verify else Checks.NONE, on_corrupt == "skip", most)

    def report(self, damage: Damage) -> None:
        if not self.salvage:
            raise error_for(damage)
        warn(CorruptionWarning(str(damage)))


class FrameFault(Enum):
    """The values are templates for the cause in a message."""

    SHORT_HEADER = f"truncated: a header needs {HEADER_BYTES} bytes, and {{left}} are left."
    LENGTH_CHECKSUM = "the length checksum does not match."
    TOO_LONG = "the record is {length:,} bytes long, over max_record_bytes ({most:,})."
    SHORT_FRAME = "truncated: the frame needs {size:,} bytes, and {left:,} are left."
    PAYLOAD_CHECKSUM = "the payload checksum does not match."
    # Found by `salvage.Echoes`, since the frame itself is valid.
    ECHO = "the damaged stream repeats an earlier record here."

    def cause(self, length: int | None, left: int, options: ReadOptions) -> str:
        """Word the fault of a frame of this payload `length`, of which `left` bytes are there."""
        size, most = (length or 0) + FRAME_OVERHEAD, options.max_record_bytes
        return self.value.format(length=length, size=size, left=left, most=most)


def check_frame(
    peek: Callable[[int], memoryview], options: ReadOptions
) -> tuple[int | None, FrameFault | None]:
    """Return a frame's payload length, if its header can be believed, and its first fault.

    `peek(n)` gives the frame's first `n` bytes, or as many as there are. Readers check frames in
    bulk with `frame_blocks.check_frames`, and come here to learn what is wrong with one.
    """
    header = peek(HEADER_BYTES).tobytes()  # A view would keep its block through the next read.
    if len(header) < HEADER_BYTES:
        return None, FrameFault.SHORT_HEADER
    length: int | None = stated_length(header)
    if options.checks is not Checks.NONE or (length or 0) > options.max_record_bytes:
        length = valid_length(header)
    if length is None:
        return None, FrameFault.LENGTH_CHECKSUM
    if length > options.max_record_bytes:
        return length, FrameFault.TOO_LONG
    frame = peek(length + FRAME_OVERHEAD)
    if len(frame) < length + FRAME_OVERHEAD:
        return length, FrameFault.SHORT_FRAME
    if options.checks is Checks.ALL and not payload_is_valid(frame):
        return length, FrameFault.PAYLOAD_CHECKSUM
    return length, None
