"""Convert values for JSON, shorten them, and escape control characters for a terminal."""

from __future__ import annotations

import base64
import json
from typing import Any

import numpy as np

from .._images.header import read_header
from .._schema.casting import kind_of
from .._schema.feature import type_text
from .._schema.ragged import Ragged, innermost

_MOST_ITEMS, _MOST_CHARACTERS = 8, 120
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def harmless(text: str) -> str:
    """Replace unprintable characters with JSON escapes, so that JSON text stays valid."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() else "\\u007f" if c == "\x7f" else json.dumps(c)[1:-1] for c in text
    )


def jsonable(value: Any) -> Any:
    """Convert a value to types that JSON can hold.

    Bytes that are not UTF-8 become `{"base64": ...}`. NaN and infinities become strings.
    """
    if isinstance(value, dict):
        return {name: jsonable(item) for name, item in value.items()}
    if isinstance(value, list | tuple | Ragged):
        return [jsonable(item) for item in value]
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str | bytes):
        return _jsonable_array(np.asarray(value))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    return _NOT_FINITE.get(str(value), value) if isinstance(value, float) else value


def _jsonable_array(array: Any) -> Any:
    kind = kind_of(array.dtype)
    if kind in "Mmc":
        return array.astype(str).tolist()
    if kind == "f" and array.itemsize < 8:
        # Through text, so that 0.1 does not become 0.10000000149011612.
        with np.errstate(invalid="ignore"):  # NumPy 1.24 warns of NaN here.
            array = array.astype(np.float32).astype(str).astype(np.float64)
    plain = kind in "biu" or (kind == "f" and np.isfinite(array).all())
    return array.tolist() if plain else jsonable(array.tolist())


def short_number(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else value


def shortened(value: Any) -> Any:
    """Convert as `jsonable` does, but describe a long value and give only its start."""
    if isinstance(value, dict):
        return {name: shortened(item) for name, item in value.items()}
    if isinstance(value, list):
        return [*map(shortened, value[:_MOST_ITEMS]), *["..."] * (len(value) > _MOST_ITEMS)]
    if isinstance(value, bytes):
        header, text = read_header(value), jsonable(value)
        if header:
            return f"<{header.height}x{header.width} image, {len(value):,} bytes>"
        value = (
            text
            if isinstance(text, str) and text[:_MOST_CHARACTERS].replace("\n", "").isprintable()
            else value
        )
        if isinstance(value, bytes):
            return f"<{len(value):,} bytes>" if len(value) > _MOST_ITEMS else text
    if isinstance(value, str) and len(value) > _MOST_CHARACTERS:
        return f"{value[:_MOST_CHARACTERS]}... <{len(value):,} characters>"
    if not isinstance(value, np.ndarray | Ragged):
        return jsonable(value)
    values = innermost(value)
    most = 2 if values.dtype.hasobject else _MOST_ITEMS
    if (
        max(values.size, len(value) if values.ndim else 0) <= _MOST_ITEMS
        and not values.dtype.hasobject
    ):
        return jsonable(value)
    start = [shortened(item) for item in values.flat[:most]]
    if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) <= most:
        return start
    shape = value.shape if isinstance(value, np.ndarray) else (len(value), None)
    dtype = (
        type(values.flat[0]).__name__ if values.dtype.hasobject and values.size else values.dtype
    )
    return [f"<{type_text(dtype, shape)}>", *start, *["..."] * (values.size > most)]
