"""The TFRecord frame. A file is nothing but frames, one after another.

    | length: u64 | masked CRC of length: u32 | payload ... | masked CRC of payload: u32 |
    '------------------ header ---------------'             '---------- footer ----------'

The payload is one record. `frame_blocks` does the same work for thousands of frames at once.
"""

from __future__ import annotations

import struct

from .buffers import Buffer
from .checksum import masked_crc

HEADER_BYTES = 12
FOOTER_BYTES = 4
FRAME_OVERHEAD = HEADER_BYTES + FOOTER_BYTES

_CHECKSUM = struct.Struct("<I")
_HEADER = struct.Struct("<QI")
_LENGTH = struct.Struct("<Q")


def frame_header(length: int) -> bytes:
    packed = _LENGTH.pack(length)
    return packed + _CHECKSUM.pack(masked_crc(packed))


def valid_length(header: Buffer) -> int | None:
    """Return the payload length that a header gives, or None if it fails its checksum."""
    length, checksum = _HEADER.unpack_from(header)
    return int(length) if masked_crc(header[:8]) == checksum else None


def payload_is_valid(frame: memoryview) -> bool:
    stored: int = _CHECKSUM.unpack(frame[-FOOTER_BYTES:])[0]
    return masked_crc(frame[HEADER_BYTES:-FOOTER_BYTES]) == stored


def stated_length(header: Buffer) -> int:
    return int(_LENGTH.unpack_from(header)[0])


def length_but_for_one_bit(header: Buffer) -> int | None:
    """Return the length of the valid header that is one flipped bit away, if there is one."""
    bits = int.from_bytes(header[:HEADER_BYTES], "little")
    for bit in range(8 * HEADER_BYTES):
        length = valid_length((bits ^ 1 << bit).to_bytes(HEADER_BYTES, "little"))
        if length is not None:
            return length
    return None
