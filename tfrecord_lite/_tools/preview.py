"""`preview`: a contact sheet of the image and 2-D features of the first records."""

from __future__ import annotations

import io
import math
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from .._codec.buffers import Array
from .._columns.casting import kind_of
from .._columns.forms import Row
from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Paths
from .._errors import SchemaError
from .._extras import require
from .._hints import either, hint
from .._limits import check_limit, limits, whole_number
from .._storage.fs.file_types import IMAGE_TYPES, looks_like
from .._storage.fs.local import StorageOptions
from .opening import as_dataset
from .printable import harmless

if TYPE_CHECKING:
    import PIL.Image

_TILE, _GAP, _LINE = 192, 10, 14
_TILE_BYTES = 4 * (_TILE + _GAP) * (_TILE + _GAP + 2 * _LINE)
_TILES_ACROSS = 6
_NAN_COLOR = (255, 0, 255)  # In no part of the ramp.
# Dark blue to yellow, ever lighter, so that it also reads in grey and with colour blindness.
_RAMP = np.array([(10, 20, 70), (30, 90, 140), (40, 160, 140), (150, 210, 80), (255, 245, 130)])


def preview(
    data: Dataset | Paths, n: int = 12, *, storage_options: StorageOptions = None
) -> PIL.Image.Image:
    """Draw the image and 2-D features of the first records on one sheet. It needs Pillow.

    Each float field has its own colour scale, and NaN is magenta.

    Args:
        data: A `Dataset`, or the paths of one.
        n: How many records to draw.
        storage_options: Options for fsspec, if a path is a URL.

    Examples:
        >>> ds = tfr.write("out", {"field": np.ones((20, 8, 8), np.float32)})
        >>> tfr.preview(ds, n=4).save("sheet.png")
    """
    number = whole_number(n, "n", least=1)
    pillow = require("PIL.Image", "preview", "pillow")
    dataset = as_dataset(data, storage_options)
    rows = list(islice(dataset, min(number, limits.expanded_bytes // _TILE_BYTES + 1)))
    names = [name for name in dataset.schema if any(_is_picture(row[name]) for row in rows)]
    if not names:
        raise SchemaError(
            "no feature is an image or a 2-D array.",
            hint=hint(
                "Give flat lists their shapes with {}.",
                either("Dataset(paths, schema)", "--schema"),
            ),
            path=dataset.files[0],
        )
    size = len(rows) * len(names) * _TILE_BYTES
    lower = hint("Lower {}", either("n", "-n"))
    check_limit("expanded_bytes", size, "the sheet takes {} bytes or more", lower)
    sheet: PIL.Image.Image = _sheet(pillow, rows, names, dataset.metadata.get("class_names"))
    return sheet


def _as_pixels(value: Any) -> Array | None:
    """View an array as (height, width, channels), or return None if it is no picture."""
    if not isinstance(value, np.ndarray) or kind_of(value.dtype) not in "biuf" or not value.size:
        return None
    if value.ndim == 3 and value.shape[2] > 4 and value.shape[0] in (1, 3):
        return value.transpose(1, 2, 0)
    if value.ndim == 2:
        return value[..., None]
    return value if value.ndim == 3 and value.shape[2] in (1, 3, 4) else None


def _is_picture(value: Any) -> bool:
    if isinstance(value, bytes):
        return looks_like(value) in IMAGE_TYPES
    return _as_pixels(value) is not None


def _picture(pillow: Any, value: Any) -> tuple[Any, str]:
    """Return a PIL image or None, and a caption with its size and range."""
    if not _is_picture(value):
        return None, "missing" if value is None else "not an image"
    if isinstance(value, bytes):
        try:
            image = pillow.open(io.BytesIO(value))
            value = np.asarray(image if image.mode[0] in "IF" else image.convert("RGB"))
        except (OSError, SyntaxError, ValueError, pillow.DecompressionBombError):
            return None, "damaged image"
    pixels = _as_pixels(value)
    assert pixels is not None
    size = f"{pixels.shape[0]}x{pixels.shape[1]}"
    if pixels.dtype == np.uint8 and (pixels.shape[2] > 1 or pixels.max() > 32):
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


def _sheet(pillow: Any, rows: list[Row], names: list[str], class_names: Any) -> Any:
    across = min(max(_TILES_ACROSS // len(names), 1), len(rows))
    width, height = _TILE + _GAP, _TILE + _GAP + 2 * _LINE + 4
    size = (across * len(names) * width + _GAP, math.ceil(len(rows) / across) * height + _GAP)
    sheet = pillow.new("RGB", size, "white")
    draw = require("PIL.ImageDraw", "preview", "pillow").Draw(sheet)
    for number, row in enumerate(rows):
        label = row.get("label")
        known = (
            isinstance(label, np.integer)
            and isinstance(class_names, list)
            and 0 <= label < len(class_names)
        )
        for column, name in enumerate(names):
            left = _GAP + (number % across * len(names) + column) * width
            top = _GAP + number // across * height
            image, words = _picture(pillow, row[name])
            draw.rectangle((left, top, left + _TILE - 1, top + _TILE - 1), "#e8e8e8")
            if image is not None:
                scale = _TILE / max(image.size)
                method = pillow.Resampling.NEAREST if scale >= 1 else pillow.Resampling.BOX
                sheet.paste(
                    image.resize([max(round(n * scale), 1) for n in image.size], method),
                    (left, top),
                )
            title = f"{number}: {name}" + (f" ({class_names[label]})" if known else "")
            draw.text((left, top + _TILE + 2), harmless(title)[:36], "black")
            draw.text((left, top + _TILE + 2 + _LINE), words, "#555555")
    return sheet
