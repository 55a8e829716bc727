"""Values as JSON, and text that cannot steer a terminal."""

from __future__ import annotations

import base64
import json
from typing import Any

import numpy as np

from .._columns.casting import kind_of
from .._columns.ragged import Ragged

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def harmless(text: str) -> str:
    """Escape whatever does not print, in JSON's way, so that JSON stays JSON."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() else "\\u007f" if c == "\x7f" else json.dumps(c)[1:-1] for c in text
    )


def jsonable(value: Any) -> Any:
    """Convert for JSON.

    Bytes that are no text become `{"base64": ...}`, and NaN and infinity strings.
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
