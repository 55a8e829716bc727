"""The dtype, channels and size that a feature's images are decoded to."""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._errors import DecodeError, SchemaError, TFRecordError
from .._hints import Hint, hint, option
from .._limits import check_limit, whole_number
from .._schema.feature import type_text
from .._schema.meaning import ImageType, Meaning
from . import resize
from .decode import check_size, decode, probe, with_channels
from .header import JPEG, Header, read_header
from .resize import Box, Size

_COLORS = {"grey": 1, "gray": 1, "rgb": 3}
# A JPEG is decoded smaller only if this many pixels are left for each one that is wanted, along
# both sides. Below that, the result would stray from a full decoding's.
_SPARE_DETAIL, _LEAST_SHRUNK_SIDE = 2, 64


def checked_size(size: Any) -> Size:
    sides = list(size) if isinstance(size, Iterable) and not isinstance(size, str) else []
    if len(sides) != 2:
        raise ValueError(f"size must be (height, width), not {size!r}")
    height, width = (whole_number(side, "size", least=1) for side in sides)
    check_limit("expanded_bytes", 4 * height * width, f"{height}x{width} pixels take {{}} bytes")
    return height, width


def channels_for(color: str | None) -> int | None:
    if color is not None and str(color).lower() not in _COLORS:
        raise ValueError(f"color must be 'grey' or 'rgb', not {color!r}")
    return None if color is None else _COLORS[color.lower()]


def check_fit(fit: str, size: object) -> None:
    if fit not in ("stretch", "crop"):
        raise ValueError(f"fit must be 'stretch' or 'crop', not {fit!r}")
    if fit == "crop" and not size:
        raise ValueError(f"{option('fit', 'crop')} needs a size to resize to")


def is_known(meaning: Meaning) -> bool:
    """True if the feature's meaning gives the channels, so that no image has to be sampled."""
    return bool(meaning.image and meaning.image.shape[2])


def header_of(content: bytes, *, indexed: bool = False) -> Header:
    return (not indexed and read_header(content)) or probe(io.BytesIO(content), indexed=indexed)


@dataclass(frozen=True)
class ImageForm:
    """Turns each encoded image of a feature into pixels of one `type`."""

    stored: ImageType  # What they are before any resizing. With no channels, each keeps its own.
    size: Size | None = None
    fit: str = "stretch"
    antialias: bool = True
    is_mask: bool = False
    keeps_channels: bool = False  # The channels were guessed, so none may be dropped to fit them.
    keeps_depth: bool = False  # Each image keeps its own dtype.
    # A folder's images are scaled as Pillow does, and only Pillow limits their size.
    is_from_folder: bool = field(default=False, repr=False)
    is_indexed: bool = field(default=False, repr=False)  # A palette's indexes are the values.

    @staticmethod
    def find(
        meaning: Meaning,
        samples: Iterable[bytes],
        size: Size | None = None,
        channels: int | None = None,
        fit: str = "stretch",
        antialias: bool = True,
        *,
        as_array: bool = True,
    ) -> ImageForm:
        """Choose the form from the arguments, then the feature's meaning, then `samples`.

        With `as_array`, all the images need one dtype, and if they are resized one number of
        channels.
        """
        # TFDS decodes its own masks, which have one channel, as grey.
        headers, is_indexed = (
            [],
            meaning.is_mask and not (meaning.image and meaning.image.shape[2] == 1),
        )
        for content in () if is_known(meaning) else samples:
            with contextlib.suppress(DecodeError):  # It raises in its turn.
                headers.append(header_of(content, indexed=is_indexed))
        dtype, shape = meaning.image or (headers[0].dtype if headers else "uint8", (None,) * 3)
        channels = shape[2] if meaning.is_mask else channels or shape[2]
        is_guess = as_array and size is not None and channels is None
        if is_guess:
            found = {header.channels for header in headers} or {1 if is_indexed else 3}
            channels = (3 if found & {3, 4} else 1) + bool(found & {2, 4})
        stored = ImageType(dtype, (*shape[:2], channels))
        keeps_depth = not (as_array or meaning.image)
        return ImageForm(
            stored,
            size,
            fit,
            antialias,
            meaning.is_mask,
            is_guess,
            keeps_depth,
            is_indexed=is_indexed,
        )

    @property
    def type(self) -> ImageType:
        dtype, shape = self.stored
        return ImageType(dtype, (*self.size, shape[2])) if self.size else self.stored

    def result_bytes(self, content: bytes) -> int:
        """Return the bytes that an image will decode to, or 0 if it will be refused."""
        dtype, shape = self.type
        own = Header(0, 0, 0, dtype)
        if None in shape:
            try:
                own = header_of(content, indexed=self.is_indexed)
                check_size(own.height, own.width)
            except TFRecordError:
                return 0
        sizes = (wanted or found for wanted, found in zip(shape, own[:3], strict=True))
        return math.prod(sizes) * np.dtype(dtype).itemsize

    def pixels(self, content: bytes) -> Array:
        header = header_of(content, indexed=self.is_indexed)
        if not self.is_from_folder:
            check_size(header.height, header.width)
            self._check(header)
        if self.size is None:
            return self._decoded(content, header)
        box = resize.box_for(header.height, header.width, self.size, self.fit)
        shrink = self._shrink(box) if content.startswith(JPEG) else 1
        box = Box(*(edge / shrink for edge in box))
        pixels, box = box.of(self._decoded(content, header, shrink))
        if pixels.shape[:2] == self.size:
            return pixels
        if self.is_mask or (pixels.dtype == np.int32 and not self.is_from_folder):
            return resize.nearest(pixels, self.size)
        if self.is_from_folder:
            return resize.bicubic(pixels, self.size)
        return resize.bilinear(pixels, self.size, box, antialias=self.antialias)

    def _is_packed_float(self, header: Header) -> bool:
        """Return True for TFDS's float32 images, which store each pixel as four RGBA bytes."""
        return self.stored.dtype == "float32" and header[2:] == (4, "uint8")

    def _check(self, header: Header) -> None:
        dtype, (height, width, channels) = self.stored
        fits = (header.dtype, dtype) in ((dtype, dtype), ("uint8", "uint16"))
        fits = fits or self.keeps_depth or self._is_packed_float(header)
        fix: Hint | str = "" if fits else "An array has one bit depth: keep such images apart."
        if self.keeps_channels and channels not in (4, header.channels) and header.channels != 1:
            fits, fix = False, hint("Give them all one colour, as with {}.", option("color", "rgb"))
        if not fits or height not in (None, header.height) or width not in (None, header.width):
            found = type_text(header.dtype, header[:3])
            raise SchemaError(
                f"expected an image of {type_text(*self.stored)}, found {found}.", hint=fix
            )

    def _shrink(self, box: Box) -> int:
        """Choose a factor by which to decode a JPEG smaller, which is itself antialiasing."""
        if self.is_mask or self.is_from_folder or not (self.antialias and self.size):
            return 1
        sides = (box.bottom - box.top, box.right - box.left)
        most = min(
            side / max(_SPARE_DETAIL * wanted, _LEAST_SHRUNK_SIDE)
            for side, wanted in zip(sides, self.size, strict=True)
        )
        return next((factor for factor in (8, 4, 2) if factor <= most), 1)

    def _decoded(self, content: bytes, header: Header, shrink: int = 1) -> Array:
        dtype, (_, _, channels) = self.stored
        if self._is_packed_float(header):
            return with_channels(decode(content).view("<f4"), channels)
        pixels = decode(content, channels, shrink=shrink, indexed=self.is_indexed)
        if self.keeps_depth or pixels.dtype == dtype:
            return pixels
        return pixels * np.uint16(1 if self.is_indexed else 257)  # White stays white.
