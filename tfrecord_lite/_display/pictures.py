"""Render encoded images and numeric arrays as PIL images."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._errors import DecodeError, TFRecordError
from .._extras import require
from .._images.decode import first_frame, with_channels
from .._images.form import ImageForm
from .._images.header import is_image
from .._schema.casting import kind_of
from .._schema.meaning import Meaning
from .._schema.ragged import innermost

_NAN_COLOR = (255, 0, 255)  # Magenta, which `_RAMP` does not contain.
# Dark blue to yellow, ever lighter, so that it also reads in grey and with colour blindness.
_RAMP = np.array([(10, 20, 70), (30, 90, 140), (40, 160, 140), (150, 210, 80), (255, 245, 130)])


def _as_pixels(value: Any) -> Array | None:
    """View an array as (height, width, channels), or return None if it is no picture."""
    if not isinstance(value, np.ndarray) or kind_of(value.dtype) not in "biuf" or not value.size:
        return None
    if value.ndim == 3 and value.shape[2] > 4 and value.shape[0] in (1, 3):
        return value.transpose(1, 2, 0)
    if value.ndim == 2:
        return value[..., None]
    return value if value.ndim == 3 and value.shape[2] in (1, 3, 4) else None


def is_picture(value: Any) -> bool:
    if isinstance(value, bytes):
        return is_image(value) or value.startswith((b"II*\0", b"MM\0*"))  # TIFF too.
    return _as_pixels(value) is not None


def frames_in(value: Any) -> Any:
    """Return the frames of a sequence of pictures, such as a video, or () for any other value."""
    value = innermost(value)
    if not isinstance(value, np.ndarray) or not value.ndim or not len(value):
        return ()
    frames: Any = value.reshape(-1) if value.dtype.hasobject else value if value.ndim == 4 else ()
    return frames if len(frames) and is_picture(frames[0]) else ()


def scaled(image: Any, side: int) -> Any:
    """Resize a PIL image to fit a square. Small ones keep their pixels sharp."""
    methods, scale = require("PIL.Image", "Pictures", "pillow").Resampling, side / max(image.size)
    size = [max(round(n * scale), 1) for n in image.size]
    return image.resize(size, methods.NEAREST if scale >= 1 else methods.BOX)


def _decoded(content: bytes, meaning: Meaning) -> Array:
    try:
        pixels = ImageForm.find(meaning, [content]).pixels(content)
    except DecodeError:
        return first_frame(content)
    return pixels if meaning.image or pixels.dtype != np.uint8 else with_channels(pixels, 3)


def picture(value: Any, meaning: Meaning) -> tuple[Any, str]:
    """Return a PIL image or None, and a caption with its size and range."""
    pillow = require("PIL.Image", "Pictures", "pillow")
    if not is_picture(value):
        return None, "missing" if value is None else "not an image"
    if isinstance(value, bytes):
        try:
            value = _decoded(value, meaning)
        except TFRecordError as error:
            return None, "damaged image" if isinstance(error, DecodeError) else "refused image"
    pixels = _as_pixels(value[..., :1] if value.shape[2:] == (2,) else value)
    assert pixels is not None
    size = f"{pixels.shape[0]}x{pixels.shape[1]}"
    if (
        pixels.dtype == np.uint8
        and not meaning.is_mask
        and (pixels.shape[2] > 1 or pixels.max() > 32)
    ):
        return pillow.fromarray(
            pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3]
        ), size
    values = pixels[..., :3].astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    levels = np.nan_to_num((values / 2 - low / 2) / (high / 2 - low / 2 or 1)).clip(0, 1)
    colors = 255 * levels
    if values.shape[2] == 1:
        stops = np.linspace(0, 1, len(_RAMP))
        colors = np.stack([np.interp(levels[..., 0], stops, channel) for channel in _RAMP.T], -1)
    unknown = np.isnan(values).any(axis=2)
    colors[unknown] = _NAN_COLOR
    words = f"{size}, {low:.3g} to {high:.3g}" if len(finite) else size
    share = f", {max(unknown.mean(), 0.01):.0%} NaN" if unknown.any() else ""
    return pillow.fromarray(colors.astype(np.uint8)), words + share
