"""Pixels as a JPEG or a PNG."""

from __future__ import annotations

import io

import numpy as np

from .._codec.buffers import Array
from .._errors import SchemaError
from .._extras import require
from .._hints import hint, option
from .decode import as_pillow, with_channels


def as_jpeg(pixels: Array, quality: int) -> bytes:
    png = option("image_format", "png")
    if pixels.dtype != np.uint8:
        raise SchemaError(f"a JPEG cannot hold {pixels.dtype} pixels.", hint=hint("Use {}.", png))
    if pixels.shape[2] % 2 == 0:
        if pixels[..., -1].min() < 255:
            fix = hint("Drop it with {}, or use {}.", option("color", "rgb"), png)
            raise SchemaError("a JPEG cannot hold this image's transparency.", hint=fix)
        pixels = pixels[..., :-1]
    if max(pixels.shape) > 65500:
        raise SchemaError("a JPEG's sides end at 65,500 pixels.", hint=hint("Use {}.", png))
    as_pillow(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def as_png(pixels: Array) -> bytes:
    """As in TFDS, a float32 pixel is stored as the four bytes of an RGBA one."""
    if pixels.dtype == np.float32 and pixels.shape[2] == 1:
        pixels = np.ascontiguousarray(pixels, "<f4").view(np.uint8)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise SchemaError(f"a PNG cannot hold {pixels.shape[2]} channels of {pixels.dtype}.")
    if pixels.dtype == np.uint16 and pixels.shape[2] > 1:  # Pillow cannot write these.
        pixels = with_channels(pixels, 3 if pixels.shape[2] == 3 else 4)
        blue_first = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
        library = require("cv2", "Writing 16-bit colour", "opencv-python-headless")
        return bytes(library.imencode(".png", blue_first)[1])
    as_pillow(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
