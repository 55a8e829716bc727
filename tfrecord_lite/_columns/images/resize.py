"""Scale pixels to a (height, width). Each channel is scaled by itself, but in `bicubic`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._codec.buffers import Array
from ..._extras import require
from .decode import as_pillow, pillow

Size = tuple[int, int]


class Window(NamedTuple):
    """A part of an image, in Pillow's order. The edges of a shrunk JPEG's lie within pixels."""

    left: float
    top: float
    right: float
    bottom: float

    def of(self, pixels: Array) -> tuple[Array, Window]:
        """Return the pixels that it touches, and its place among them."""
        left, top = int(self.left), int(self.top)
        inside = Window(self.left - left, self.top - top, self.right - left, self.bottom - top)
        return pixels[top : math.ceil(self.bottom), left : math.ceil(self.right)], inside


def window_for(height: int, width: int, size: Size, fit: str) -> Window:
    """Return the part that is scaled: all, or the middle that Keras's `smart_resize` takes."""
    rows, columns = height, width
    if fit == "crop":
        rows = min(max(width * size[0] // size[1], 1), height)
        columns = min(max(height * size[1] // size[0], 1), width)
    top, left = (height - rows) // 2, (width - columns) // 2
    return Window(left, top, left + columns, top + rows)


def opencv(purpose: str) -> Any:
    return require("cv2", purpose, "opencv-python-headless")


def nearest(pixels: Array, size: Size) -> Array:
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(pixels.shape, size, strict=False)
    )
    chosen: Array = pixels[rows[:, None], columns]
    return chosen


def bilinear(pixels: Array, size: Size) -> Array:
    """Blend the four nearest pixels, as `tf.image.resize` does by default."""
    library = opencv("antialias=False")
    scaled: Array = library.resize(pixels, size[::-1], interpolation=library.INTER_LINEAR)
    return scaled.reshape(*size, -1)


def antialiased(pixels: Array, size: Size, window: Window) -> Array:
    """Blend all the pixels under a triangle, as `tf.image.resize` does with `antialias`."""

    def scale(image: Any) -> Any:
        return image.resize(size[::-1], pillow().Resampling.BILINEAR, window)

    if pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3):  # Pillow would weigh by an alpha.
        return np.array(scale(as_pillow(pixels))).reshape(*size, -1)
    scaled = _by_channel(pixels.astype(np.float32), scale)
    return scaled if pixels.dtype.kind == "f" else np.rint(scaled).astype(pixels.dtype)


def bicubic(pixels: Array, size: Size) -> Array:
    """Scale as Pillow does by default."""

    def scale(image: Any) -> Any:
        return image.resize(size[::-1], pillow().Resampling.BICUBIC)

    if pixels.dtype == np.uint8:
        return np.array(scale(as_pillow(pixels))).reshape(*size, -1)
    if pixels.dtype != np.uint16:
        return _by_channel(pixels, scale)
    scaled: Array = _by_channel(pixels.astype(np.int32), scale).clip(0, 2**16 - 1)
    return scaled.astype(np.uint16)


def _by_channel(pixels: Array, scale: Callable[[Any], Any]) -> Array:
    planes = np.moveaxis(pixels, 2, 0)
    return np.stack([np.asarray(scale(pillow().fromarray(plane))) for plane in planes], axis=2)
