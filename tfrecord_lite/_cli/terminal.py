"""All that the commands print. Nothing in the data can steer a terminal or be taken for markup."""

from __future__ import annotations

import errno
import io
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from .._display.printable import harmless, jsonable
from .._secrets import without_secrets


def show(line: str = "") -> None:
    line = harmless(line)
    try:
        try:
            print(line)
        except UnicodeEncodeError:
            print("".join(c if c.isascii() else json.dumps(c)[1:-1] for c in line))
    except OSError as error:
        _raise_if_closed(error)
        raise


def flush() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        _raise_if_closed(error)
        raise


def _raise_if_closed(error: OSError) -> None:
    if isinstance(error, BrokenPipeError) or (os.name == "nt" and error.errno == errno.EINVAL):
        raise ClosedPipe from None


def use_utf8_unless_on_a_terminal() -> None:
    """Make what is piped or saved the same everywhere. Windows would use its code page and CRLF."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors, newline="\n")


class ClosedPipe(Exception):
    """The reader of our output has closed the pipe.

    Typer would exit with 1 on the OSError itself.
    """


def say(line: str) -> None:
    print(harmless(without_secrets(line)), file=sys.stderr)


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
