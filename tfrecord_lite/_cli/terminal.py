"""All that the commands print. Nothing in the data can steer a terminal or be taken for markup."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from typing import Any

from .._columns.show.printable import harmless, jsonable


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
    """Print rows in aligned columns. The first is the header."""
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
