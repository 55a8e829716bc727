"""What an encoded image's first bytes say of it. No library is needed."""

from __future__ import annotations

import struct
from typing import NamedTuple

PNG, JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_TIFF = (b"II*\0", b"MM\0*")
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # By colour type.
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # The markers that give the size.


class Header(NamedTuple):
    height: int
    width: int
    channels: int
    dtype: str


def read_header(content: bytes) -> Header | None:
    """Read the header of a PNG or a JPEG, with no library. Return None for anything else."""
    if content.startswith(PNG) and len(content) > 26:
        width, height, bits, colour = struct.unpack_from(">IIBB", content, 16)
        is_clear = colour == 3 and b"tRNS" in content[: content.find(b"IDAT")]
        channels = 4 if is_clear else _PNG_CHANNELS.get(colour, 3)
        return Header(height, width, channels, "uint16" if bits == 16 else "uint8")
    position, last = 2, len(content) - 10 if content.startswith(JPEG) else 0
    while position <= last and content[position] == 0xFF:
        if (marker := content[position + 1]) in _JPEG_FRAMES:
            height, width, channels = struct.unpack_from(">HHB", content, position + 5)
            return Header(height, width, min(channels, 3), "uint8")  # CMYK is decoded to RGB.
        position += 1 if marker == 0xFF else 2 + 256 * content[position + 2] + content[position + 3]
    return None


def is_image(value: object) -> bool:
    if not isinstance(value, bytes):
        return False
    is_webp = value[:4] == b"RIFF" and value[8:12] == b"WEBP"
    is_bmp = value[:2] == b"BM" and value[6:10] == bytes(4)
    return is_webp or is_bmp or value.startswith((PNG, JPEG, b"GIF87a", b"GIF89a", *_TIFF))
