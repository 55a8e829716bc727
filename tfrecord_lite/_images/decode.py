"""The one image decoder, for reading, sources and previews.

Pillow decodes everything, and its pixels are the reference. Where simplejpeg and OpenCV are
installed, they give the same pixels for the usual JPEGs and PNGs, with less time under the GIL.
"""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from .._codec.buffers import Array
from .._errors import DecodeError, TFRecordError
from .._extras import if_installed, require
from .._hints import hint, option
from .._limits import check_limit, limits
from .header import JPEG, PNG, Header, read_header

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_DEEP_MODES = {"I;16": "uint16", "I;16B": "uint16", "I;16L": "uint16", "I": "int32", "F": "float32"}
LUMA = np.array([0.299, 0.587, 0.114])
_TIFF_BITS_TAG, _TIFF_SIZE_TAGS, _ORIENTATION_TAG = 258, (257, 256), 274
_UNDO_ORIENTATION = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}
# libjpeg only warns of these, and makes up the pixels that it could not read.
_LOST_JPEG_DATA = ("premature end of data", "bad Huffman", "bad arithmetic", "instead of RST")

_SKIP = hint("Leave out such images with {}.", option("skip_bad_images", True))
SKIP_HINT = _SKIP._replace(library="")


def pillow() -> Any:
    library = require("PIL.Image", "Decoding images", "pillow")
    library.init()  # A thread that opens a WebP while another loads the plugins may find none.
    return library


def check_size(height: int, width: int) -> None:
    if (size := 4 * height * width) > limits.expanded_bytes:  # Pillow takes four bytes a pixel.
        check_limit("expanded_bytes", size, f"an image of {height}x{width} pixels takes {{}} bytes")


def probe(file: IO[bytes], *, indexed: bool = False) -> Header:
    """Tell what an image of any format would decode to, without decoding it."""
    with _opened(file) as image:
        header = _header_of(image, file)
        return header._replace(channels=1) if indexed and image.mode == "P" else header


def decode(
    content: bytes, channels: int | None = None, *, shrink: int = 1, indexed: bool = False
) -> Array:
    """Decode one image, with its own channels unless others are asked for. Its size is not checked.

    A JPEG can be decoded at a half, a quarter or an eighth of its size, with `shrink`. With
    `indexed`, an image with a palette gives each pixel's index, and not its colour.
    """
    quick = _usual_jpeg(content, shrink) if content.startswith(JPEG) else _bare_png(content)
    if quick is not None:
        return with_channels(quick, channels)
    with _opened(file := io.BytesIO(content)) as image:
        header = _header_of(image, file)
        if image.format == "TIFF":
            image = _as_stored(image)
        if indexed and image.mode == "P":
            return with_channels(np.array(image)[..., None], channels)
        if header.dtype != "uint8" and image.format == "PNG":
            return with_channels(_sixteen_bits(content, header), channels)
        if header.dtype != "uint8":
            return with_channels(np.array(image, header.dtype)[..., None], channels)
        if shrink > 1:
            image.draft(None, (image.width // shrink, image.height // shrink))
        return _converted(image, channels or header.channels)


def first_frame(content: bytes) -> Array:
    """Decode, as RGB, an image that `decode` refuses since it would not be kept whole."""
    with _opened(io.BytesIO(content)) as image:
        check_size(image.height, image.width)
        return _converted(image, 3)


def with_channels(pixels: Array, channels: int | None) -> Array:
    """Convert among grey and colour, with and without alpha, as Pillow does for 8 bits."""
    if channels is None or channels == pixels.shape[2]:
        return pixels
    if pixels.dtype == np.uint8:
        return _converted(as_pillow(pixels), channels)
    has_alpha = pixels.shape[2] % 2 == 0
    colour = pixels[..., :-1] if has_alpha else pixels
    alpha = pixels[..., -1:] if has_alpha else np.full_like(pixels[..., :1], 2**16 - 1)
    if channels in (3, 4):
        colour = np.broadcast_to(colour, (*pixels.shape[:2], 3))
    elif colour.shape[2] == 3:
        colour = np.rint(colour @ LUMA)[..., None].astype(pixels.dtype)
    return np.concatenate([colour, alpha] if channels in (2, 4) else [colour], axis=2)


def as_pillow(pixels: Array) -> Any:
    return pillow().fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _converted(image: Any, channels: int) -> Array:
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # Pillow warns if it is asked to drop a palette's alpha.
    pixels = np.array(image if image.mode == _MODES[channels] else image.convert(_MODES[channels]))
    return pixels.reshape(image.height, image.width, channels)


@contextlib.contextmanager
def _opened(file: IO[bytes]) -> Iterator[Any]:
    """Open an image. Whatever Pillow raises for a bad one, in the block too, is a DecodeError."""
    library = pillow()
    try:
        yield library.open(file)
    except Exception as error:  # Its plugins raise a dozen types.
        if isinstance(error, TFRecordError | MemoryError) or getattr(error, "errno", None):
            raise
        is_unknown = isinstance(error, library.UnidentifiedImageError)
        reason = "its format is unknown" if is_unknown else str(error).rstrip(".")
        raise DecodeError(f"not a readable image: {reason}.", hint=SKIP_HINT) from None


def _as_stored(tiff: Any) -> Any:
    """Undo the orientation, which Pillow applies to a TIFF alone."""
    undo = _UNDO_ORIENTATION.get(tiff.getexif().get(_ORIENTATION_TAG))
    return tiff.transpose(pillow().Transpose[undo]) if undo else tiff


def _header_of(image: Any, file: IO[bytes]) -> Header:
    if getattr(image, "is_animated", False) and image.format != "MPO":
        raise ValueError("it has several frames, and only one would be kept")
    is_tiff = image.format == "TIFF"  # Its size may be that of the turned image.
    height, width = map(image.tag_v2.get, _TIFF_SIZE_TAGS) if is_tiff else image.size[::-1]
    if image.mode in _DEEP_MODES and image.format != "PNG":
        return Header(height, width, 1, _DEEP_MODES[image.mode])
    file.seek(0)
    start = file.read(4096)
    if start.startswith(PNG) and (own := read_header(start)) and own.dtype == "uint16":
        return own
    if _is_deep(image, start):
        raise ValueError(f"Pillow would cut this {image.format} to 8 bits. Save it as a PNG")
    is_clear = image.mode.endswith("A") or (image.mode == "P" and "transparency" in image.info)
    channels = (1 if image.mode in ("1", "L", "LA") else 3) + is_clear
    return Header(height, width, channels, "uint8")


def _is_deep(image: Any, start: bytes) -> bool:
    """Tell whether the file has more than 8 bits a sample, which Pillow's mode does not show."""

    def byte_after(marker: bytes, distance: int) -> int:
        return int.from_bytes(start.partition(marker)[2][distance : distance + 1], "big")

    match image.format:
        case "TIFF":
            return bool(np.max(image.tag_v2.get(_TIFF_BITS_TAG, 1)) > 8)
        case "PPM":
            arguments = image.tile[0][3]  # A raw mode, and the largest value unless it is 255.
            return isinstance(arguments[-1], int) and arguments[-1] > 255
        case "JPEG2000":  # The SIZ segment has the first component's bits, less one.
            return byte_after(b"\xff\x4f\xff\x51", 38) & 0x7F > 7
        case "AVIF":  # The high_bitdepth flag.
            return bool(byte_after(b"av1C", 2) & 0x40)
        case "SGI":  # The bytes in a sample.
            return start[3] > 1
    return False


def _usual_jpeg(content: bytes, shrink: int) -> Array | None:
    if not (library := if_installed("simplejpeg")):
        return None
    try:
        height, width, space, _ = library.decode_jpeg_header(content)
        least = {"min_height": -(-height // shrink), "min_width": -(-width // shrink)}
        pixels: Array = library.decode_jpeg(
            content, {"YCbCr": "RGB", "Gray": "GRAY"}[space], **(least if shrink > 1 else {})
        )
    except (ValueError, KeyError) as error:
        if any(words in str(error) for words in _LOST_JPEG_DATA):
            raise DecodeError(f"not a readable image: {error}.", hint=SKIP_HINT) from None
        return None
    return pixels


def _bare_png(content: bytes) -> Array | None:
    """Decode a whole PNG of 8-bit grey or RGB with no other chunks, of which libpng could warn."""
    is_bare = content[24:26] in (b"\x08\0", b"\x08\2") and content[37:41] == b"IDAT"
    if not (is_bare and content[-8:-4] == b"IEND" and (library := if_installed("cv2"))):
        return None
    pixels: Array | None = library.imdecode(np.frombuffer(content, "u1"), library.IMREAD_UNCHANGED)
    if pixels is None:
        return None
    return (
        pixels[..., None] if pixels.ndim == 2 else library.cvtColor(pixels, library.COLOR_BGR2RGB)
    )


def _sixteen_bits(content: bytes, header: Header) -> Array:
    """Decode a 16-bit PNG. Pillow keeps half of each colour sample, so we ask for each half."""

    def unpacked(raw_mode: str | None) -> Array:
        image = pillow().open(io.BytesIO(content))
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
