"""Scale pixels to a (height, width)."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._codec.buffers import Array
from .._extras import if_installed
from .decode import as_pillow, pillow

Size = tuple[int, int]

_BLOCK = 8
_PRODUCT = (
    2**18
)  # The multiplications in one product. For more, OpenBLAS starts threads of its own.


class Box(NamedTuple):
    """A rectangle in an image. Its edges are fractional in a JPEG that was decoded smaller."""

    left: float
    top: float
    right: float
    bottom: float

    def of(self, pixels: Array) -> tuple[Array, Box]:
        """Crop the pixels to the rectangle. Return them, and the rectangle within the crop."""
        left, top = int(self.left), int(self.top)
        inside = Box(self.left - left, self.top - top, self.right - left, self.bottom - top)
        return pixels[top : math.ceil(self.bottom), left : math.ceil(self.right)], inside


def box_for(height: int, width: int, size: Size, fit: str) -> Box:
    """Return the part that is scaled: all, or the middle that Keras's `smart_resize` takes."""
    rows, columns = height, width
    if fit == "crop":
        rows = min(max(width * size[0] // size[1], 1), height)
        columns = min(max(height * size[1] // size[0], 1), width)
    top, left = (height - rows) // 2, (width - columns) // 2
    return Box(left, top, left + columns, top + rows)


def nearest(pixels: Array, size: Size) -> Array:
    rows, columns = (
        (2 * np.arange(new, dtype=np.int64) + 1) * old // (2 * new)
        for old, new in zip(pixels.shape, size, strict=False)
    )
    chosen: Array = pixels[rows[:, None], columns]
    return chosen


def bilinear(pixels: Array, size: Size, box: Box, *, antialias: bool) -> Array:
    """Scale as `tf.image.resize` does, and round.

    A new pixel is a mean of the old ones under a triangle, which `antialias` widens to cover them
    all. Along one axis that is a product with a banded matrix, which BLAS does twice as fast as
    Pillow's loops, and for any dtype.
    """
    if not antialias and (library := if_installed("cv2")):
        scaled: Array = library.resize(pixels, size[::-1], interpolation=library.INTER_LINEAR)
        return scaled.reshape(*size, -1)
    (height, width, channels), is_float = pixels.shape, pixels.dtype.kind == "f"
    block = 1 if is_float else _BLOCK  # Within a block, zero times a NaN would spread it.
    down = _bands(height, size[0], box.top, box.bottom, antialias, block)
    across = _bands(width, size[1], box.left, box.right, antialias, block)
    rows = _scaled_rows(pixels.reshape(height, -1), *down)[: size[0]]
    columns = _scaled_rows(rows.T.reshape(width, -1), *across)[: size[1]]
    if not is_float:
        np.rint(columns, out=columns)
    result = np.empty((*size, channels), pixels.dtype)
    for channel, plane in enumerate(np.hsplit(columns, channels)):
        result[..., channel] = plane.T
    return result


@lru_cache(256)
def _bands(
    old: int, new: int, start: float, stop: float, antialias: bool, block: int
) -> tuple[Array, Array]:
    """Return, for each `block` of new rows, the old rows that they draw on and their weights."""
    step, block = (stop - start) / new, min(block, new)
    radius = max(step, 1) if antialias else 1
    numbers = np.arange(new + -new % block).clip(max=new - 1).reshape(-1, block, 1)
    centres = start + (numbers + 0.5) * step - 0.5
    count = min(int((block - 1) * step + 2 * radius) + 1, old)
    rows = np.ceil(centres[:, :1] - radius).clip(0) + np.arange(count)
    weights = (1 - np.abs(rows - centres) / radius).clip(0) * (rows < old)
    rows = np.where(weights.any(1, keepdims=True), rows, np.rint(centres[:, :1]).clip(0, old - 1))
    return rows[:, 0].astype(np.intp), (weights / weights.sum(2, keepdims=True)).astype("f4")


def _scaled_rows(values: Array, rows: Array, weights: Array) -> Array:
    result = np.empty((*weights.shape[:2], values.shape[1]), np.float32)
    width = max(_PRODUCT // weights[0].size, 1)
    for start in range(0, values.shape[1], width):
        strip = slice(start, start + width)
        np.matmul(weights, values[rows, strip].astype("f4", copy=False), out=result[..., strip])
    return result.reshape(-1, values.shape[1])


def bicubic(pixels: Array, size: Size) -> Array:
    """Scale as Pillow does by default, which weighs 8-bit colours by their alpha."""

    def scaled(image: Array) -> Array:
        return np.array(as_pillow(image).resize(size[::-1], pillow().Resampling.BICUBIC))

    if pixels.dtype == np.uint8:
        return scaled(pixels).reshape(*size, -1)
    wide = pixels.astype(np.int32) if pixels.dtype == np.uint16 else pixels
    result = np.dstack([scaled(plane) for plane in np.dsplit(wide, wide.shape[2])])
    return result if wide is pixels else result.clip(0, 2**16 - 1).astype(np.uint16)
