"""PIL images as the bytes of an image file, with no pixel changed."""

from __future__ import annotations

import io
import sys
from typing import Any

from .._errors import SchemaError
from .._extras import require

_ORIENTATION_TAG = 274
_TURN_MARKS = (b"Exif", b"eXIf", b"EXIF", b"tiff:Orientation")  # In a JPEG, a PNG, a WebP and XMP.
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_TIFF_MODES = ("CMYK", "F", "I", "I;16B", "I;16L", "LAB", "PA", "YCbCr")


def is_pil(value: object) -> bool:
    """Return True for a PIL image, without importing Pillow."""
    library = sys.modules.get("PIL.Image")
    return library is not None and isinstance(value, library.Image)


def encoded(image: Any) -> bytes:
    """Return the bytes of the image's own file if it is unchanged, or else a PNG or TIFF."""
    if content := _own_file(image):
        return content
    if image.mode not in (*_PNG_MODES, *_TIFF_MODES):
        raise SchemaError(f"no image file holds the mode {image.mode}. Convert it, as to RGB.")
    if not _has_pixels(image) and getattr(image, "fp", None) is None:
        raise SchemaError("the image's file was closed before it was read. Call its load() first.")
    try:
        image.save(file := io.BytesIO(), "PNG" if image.mode in _PNG_MODES else "TIFF")
    except (OSError, ValueError, SystemError, AssertionError, AttributeError) as error:
        raise SchemaError(f"Pillow cannot save the image: {error!r}.") from None
    return file.getvalue()


def upright(content: bytes, mode: str | None) -> bytes:
    """Return an image file with its orientation applied, in a `mode`. Most need no change."""
    may_be_turned = content.startswith((b"II*", b"MM\0")) or any(
        mark in content for mark in _TURN_MARKS
    )
    if not (mode or may_be_turned):
        return content
    library, operations = (require(f"PIL.{n}", "Images", "pillow") for n in ("Image", "ImageOps"))
    try:
        image = library.open(io.BytesIO(content))
        is_turned = may_be_turned and image.getexif().get(_ORIENTATION_TAG, 1) != 1
        if not is_turned and mode in (None, image.mode):
            return content
        image = operations.exif_transpose(image)
        return encoded(image.convert(mode) if mode else image)
    except Exception:  # Whatever decodes a bad image reports it, with its place.
        return content


def copied(image: Any) -> Any:
    """Copy an image without decoding it, if it has not been."""
    if _has_pixels(image):
        return image.copy()
    return sys.modules["PIL.Image"].open(io.BytesIO(encoded(image)))


def _has_pixels(image: Any) -> bool:
    return vars(image).get("_im", vars(image).get("im")) is not None  # Renamed in Pillow 11.


def _own_file(image: Any) -> bytes | None:
    """Read the file of an image that was only opened. Once it has pixels, they may have changed."""
    file = getattr(image, "fp", None)
    if file is None or getattr(file, "closed", False) or _has_pixels(image):
        return None
    if image.decoderconfig or getattr(image, "n_frames", 1) > 1:  # It was drafted, or is one frame.
        return None
    file.seek(0)
    content: bytes = file.read()
    return content
