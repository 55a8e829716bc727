"""Find the features that hold encoded images, and some first images of each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from .._errors import SchemaError, warn
from .._hints import option
from .._schema.column import Column, Columns, approximate_bytes, cells_of
from .._schema.errors import check_names
from .._schema.feature import Feature, meaning_of
from .._schema.ragged import Ragged, innermost
from .._schema.to_array import to_array
from .header import is_image

SAMPLES = 32
_SEARCH_BYTES = 2**26  # How far to look for the values of a feature that is mostly missing.


def images_in(cell: Any) -> list[bytes]:
    """List the values of a cell that is missing, bytes, or lists of bytes to any depth."""
    if cell is None or isinstance(cell, bytes | bytearray | memoryview):
        return [] if cell is None else [bytes(cell)]
    if isinstance(cell, list | tuple):
        return [content for item in cell for content in images_in(item)]
    values = innermost(cell) if isinstance(cell, Ragged) else to_array(cell)
    return [bytes(content) for content in values.flat]


def holds_bytes(column: Column) -> bool:
    """Tell whether a column of any source may hold bytes, by its first value."""
    value: Any = next((cell for cell in cells_of(column) if cell is not None), b"")
    while isinstance(value, list | tuple | Ragged) or np.ndim(value):
        value = value[0] if len(value) else b""
    return isinstance(value, bytes | bytearray | memoryview)


def first_values(chunks: Iterable[Columns], names: Iterable[str]) -> dict[str, list[bytes]]:
    """Return the first values of some features of bytes, leaving out empty ones."""
    values: dict[str, list[bytes]] = {name: [] for name in names}
    seen = 0
    for chunk in chunks if values else ():
        for name, found in values.items():
            cells = cells_of(chunk.get(name, []))
            contents = (content for cell in cells for content in images_in(cell) if content)
            found += islice(contents, SAMPLES - len(found))
        seen += approximate_bytes(chunk)
        if seen > _SEARCH_BYTES or all(len(found) == SAMPLES for found in values.values()):
            break
    return values


def encoded_features(schema: Mapping[str, Feature], names: list[str] | None) -> list[str]:
    """Check the `names` of images. With none, return those that may be images."""
    check_names(names or (), schema)
    encoded = [name for name, feature in schema.items() if feature.dtype == "bytes"]
    for name in (name for name in names or () if name not in encoded):
        raise SchemaError(f"only bytes can be decoded as images, not {schema[name]}.", feature=name)
    if names is not None:
        return names
    return [name for name in encoded if meaning_of(schema[name]).image] or encoded


def are_images(feature: Feature, first: list[bytes]) -> bool:
    """Guess whether a feature holds images: the first value is one, or most of the values are."""
    most = 2 * sum(map(is_image, first)) > len(first)
    return bool(meaning_of(feature).image) or most or any(map(is_image, first[:1]))


def warn_of_boxes(schema: Mapping[str, Feature], fit: str) -> None:
    """Warn of bounding boxes that resizing makes wrong. Relative ones survive a stretch."""
    formats = {name: meaning_of(feature).box_format for name, feature in schema.items()}
    if fit == "crop":  # The detection API's layout tells boxes only by their names.
        wrong = [name for name, known in formats.items() if known or "bbox" in name.split("/")]
    else:
        wrong = [name for name, known in formats.items() if known and not known.startswith("REL")]
    if wrong:
        change = option("fit", fit) if fit == "crop" else "resizing"
        warn(UserWarning(f"{wrong}: {change} moves what is in an image, and not its boxes."))
