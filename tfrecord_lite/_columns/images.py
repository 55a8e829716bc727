"""Encoded images to pixels, which are (height, width, channels) and keep their bit depth."""

from __future__ import annotations

import importlib.util
import io
import struct
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._codec.buffers import Array
from .._errors import DecodeError, SchemaError, TFRecordError
from .._extras import require
from .._limits import check_limit, limits
from .feature import type_text
from .meaning import ImageType

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # By colour type.
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}  # The markers that give the size.
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_LUMA = np.array([0.299, 0.587, 0.114])


class Header(NamedTuple):
    height: int
    width: int
    channels: int
    dtype: str


def read_header(content: bytes) -> Header | None:
    """Read the header of a PNG or a JPEG, with no library. Return None for anything else."""
    if content.startswith(_PNG) and len(content) > 26:
        width, height, bits, colour = struct.unpack_from(">IIBB", content, 16)
        is_clear = colour == 3 and b"tRNS" in content[: content.find(b"IDAT")]
        channels = 4 if is_clear else _PNG_CHANNELS.get(colour, 3)
        return Header(height, width, channels, "uint16" if bits == 16 else "uint8")
    position = 2
    while content.startswith(_JPEG) and position + 10 <= len(content) and content[position] == 0xFF:
        marker, length, _, height, width, channels = struct.unpack_from(
            ">BHBHHB", content, position + 1
        )
        if marker in _JPEG_FRAMES:
            return Header(height, width, min(channels, 3), "uint8")  # CMYK is decoded to RGB.
        position += 1 if marker == 0xFF else 2 + length
    return None


def is_image(value: object) -> bool:
    if not isinstance(value, bytes):
        return False
    is_webp = value[:4] == b"RIFF" and value[8:12] == b"WEBP"
    is_bmp = value[:2] == b"BM" and value[6:10] == bytes(4)
    return is_webp or is_bmp or value.startswith((_PNG, _JPEG, b"GIF87a", b"GIF89a"))


def decode_image(content: bytes, wanted: ImageType | None = None) -> Array:
    """Decode one image. With no `wanted` type, or no channels in it, it keeps its own.

    As in TFDS, a float32 image is an RGBA one whose four bytes are the float.
    """
    if wanted and wanted.dtype == "float32":
        pixels = decode_image(content, ImageType("uint8", (*wanted.shape[:2], None)))
        if pixels.shape[2] != 4:
            raise SchemaError("a float32 image is stored as RGBA, and this one is not.")
        return pixels.view("<f4")
    pixels = _decode(content, wanted.shape[2] if wanted else None)
    if wanted is None or (pixels.shape == wanted.shape and pixels.dtype == wanted.dtype):
        return pixels
    if pixels.dtype == np.uint8 and wanted.dtype == "uint16":
        pixels = pixels * np.uint16(257)  # White stays white.
    sizes = zip(wanted.shape, pixels.shape, strict=True)
    if pixels.dtype != wanted.dtype or any(size not in (None, found) for size, found in sizes):
        raise SchemaError(
            f"expected an image of {type_text(wanted.dtype, wanted.shape)}, "
            f"found {type_text(pixels.dtype, pixels.shape)}."
        )
    return pixels


def _check_size(height: int, width: int) -> None:
    if (size := 4 * height * width) > limits.expanded_bytes:  # Four bytes a pixel.
        check_limit("expanded_bytes", size, f"an image of {height}x{width} pixels takes {{}} bytes")


@cache
def _simplejpeg() -> Any:
    return importlib.util.find_spec("simplejpeg") and importlib.import_module("simplejpeg")


def _usual_jpeg(content: bytes, channels: int | None) -> Array | None:
    """Give Pillow's pixels, several times as fast for a small frame, or leave it to Pillow."""
    if not content.startswith(_JPEG) or not (library := _simplejpeg()):
        return None
    try:
        height, width, space, _ = library.decode_jpeg_header(content)
        own = {"YCbCr": 3, "Gray": 1}[space]
        _check_size(height, width)
        if channels in (None, own):
            pixels: Array = library.decode_jpeg(content, "RGB" if own == 3 else "GRAY")
            return pixels
    except (ValueError, KeyError):
        pass
    return None


def _decode(content: bytes, channels: int | None) -> Array:
    if (quick := _usual_jpeg(content, channels)) is not None:
        return quick
    pillow = require("PIL.Image", "Decoding images", "pillow")
    try:
        image = pillow.open(io.BytesIO(content))
        _check_size(image.height, image.width)
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise ValueError("it has several frames, and only one would be kept")
        if (
            content.startswith(_PNG)
            and (header := read_header(content))
            and header.dtype == "uint16"
        ):
            return _with_channels(_sixteen_bits(pillow, content, header), channels)
        if image.mode[0] in "IF":
            raise ValueError(f"its pixels, of mode {image.mode}, are deeper than 8 bits")
        mode = _MODES[channels or _own_channels(image)]
        pixels = np.array(image if image.mode == mode else image.convert(mode))
    except TFRecordError:
        raise
    except (OSError, SyntaxError, ValueError, pillow.DecompressionBombError) as error:
        is_unknown = isinstance(error, pillow.UnidentifiedImageError)
        reason = "its format is unknown" if is_unknown else str(error).rstrip(".")
        raise DecodeError(f"not a readable image: {reason}.") from None
    return pixels.reshape(image.height, image.width, -1)


def _own_channels(image: Any) -> int:
    is_clear = image.mode.endswith("A") or (image.mode == "P" and "transparency" in image.info)
    return (1 if image.mode in ("1", "L", "LA") else 3) + is_clear


def _sixteen_bits(pillow: Any, content: bytes, header: Header) -> Array:
    """Decode a 16-bit PNG. Pillow keeps half of each colour sample, so we ask for each half."""

    def unpacked(raw_mode: str | None) -> Array:
        image = pillow.open(io.BytesIO(content))
        if raw_mode:
            tile = image.tile[0]
            image.tile = [
                tile._replace(args=raw_mode) if hasattr(tile, "args") else (*tile[:3], raw_mode)
            ]
        return np.asarray(image).reshape(header.height, header.width, -1)

    if header.channels == 1:
        return unpacked(None).astype(np.uint16)
    if header.channels == 2:  # Its four bytes fill an RGBA pixel.
        return unpacked("RGBA").view(">u2").astype(np.uint16)
    high, low = (unpacked(f"{_MODES[header.channels]};16{order}") for order in "BL")
    pixels: Array = high.astype(np.uint16) << 8 | low
    return pixels


def _with_channels(pixels: Array, channels: int | None) -> Array:
    """Do for 16 bits what Pillow's `convert` does for 8."""
    if channels in (None, pixels.shape[2]):
        return pixels
    has_alpha = pixels.shape[2] % 2 == 0
    colour = pixels[..., :-1] if has_alpha else pixels
    alpha = pixels[..., -1:] if has_alpha else np.full_like(pixels[..., :1], 2**16 - 1)
    if channels in (3, 4):
        colour = np.broadcast_to(colour, (*pixels.shape[:2], 3))
    elif colour.shape[2] == 3:
        colour = np.rint(colour @ _LUMA)[..., None].astype(np.uint16)
    return np.concatenate([colour, alpha] if channels in (2, 4) else [colour], axis=2)
