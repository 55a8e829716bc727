"""The command line. Data goes to standard output and messages to standard error.

It exits with 0, with 1 for bad data, or with 2 for bad usage.
"""

from __future__ import annotations

import os
import sys
import warnings
from concurrent.futures import BrokenExecutor
from typing import Annotated, NoReturn

import typer

from .._errors import TFRecordError
from .._tools import describe as reading
from .._tools import preview
from .._tools.convert import convert
from . import checking, export
from .terminal import ClosedPipe, say

app = typer.Typer(
    name="tfrecord-lite",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    *(convert.convert, reading.inspect, reading.head, reading.count, reading.stats),
    *(export.export, preview.preview, checking.verify, checking.repair, checking.index),
):
    app.command()(_command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("tfrecord-lite"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Write, read and check TFRecord files without TensorFlow."""


def _fail(message: str, code: int) -> NoReturn:
    say(f"error: {message}")
    raise SystemExit(code)


def main(arguments: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *place, **more: say(f"warning: {message}")
            try:
                app(arguments, prog_name="tfrecord-lite")
            finally:
                sys.stdout.flush()
    except (BrokenPipeError, ClosedPipe):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit.
    except (TFRecordError, BrokenExecutor, MemoryError) as error:
        _fail(str(error) or "out of memory", 1)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        _fail(message.replace("overwrite=True", "--overwrite"), 1)
    except (ValueError, ImportError) as error:
        _fail(str(error), 2)
