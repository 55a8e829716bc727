"""Text from the data stays text: nothing in it can steer a terminal or be taken for markup."""

from __future__ import annotations

import base64
import json
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._columns.casting import kind_of
from .._columns.ragged import Ragged

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def harmless(text: str) -> str:
    """Escapes whatever does not print, in JSON's way, so that JSON stays JSON."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() else "\\u007f" if c == "\x7f" else json.dumps(c)[1:-1] for c in text
    )


def show(line: str = "") -> None:
    line = harmless(line)
    try:
        try:
            print(line)
        except UnicodeEncodeError:
            print("".join(c if c.isascii() else json.dumps(c)[1:-1] for c in line))
    except BrokenPipeError:
        raise ClosedPipe from None


class ClosedPipe(Exception):
    """The reader has had enough. Typer would exit with 1 on the OSError itself."""


def say(line: str) -> None:
    print(harmless(line), file=sys.stderr)


def show_table(rows: Sequence[Sequence[object]]) -> None:
    """The first row is the header."""
    from rich.cells import cell_len

    cells = [["" if cell is None else harmless(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        show("  ".join(padded).rstrip())


def show_json(value: Any) -> None:
    for line in json.dumps(jsonable(value), ensure_ascii=False, indent=2).split("\n"):
        show(line)


def json_line(value: Any) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)


def jsonable(value: Any) -> Any:
    """Bytes that are not text become `{"base64": ...}`, and NaN and infinity become strings."""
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
