"""The command line, which parses flags and prints. The work is done by the public functions.

`convert.py`, `reading.py`, `export.py` and `checking.py` each hold some commands, with the flags
that they share in `options.py`. Everything is printed through `terminal.py`: data to standard
output, and messages to standard error. `main` turns an error into a message and an exit code,
which is 1 for bad data and 2 for bad usage.
"""

from __future__ import annotations

import inspect
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from .. import __version__
from .._errors import TFRecordError
from .._hints import Audience, worded_for
from . import checking, convert, export, reading
from .terminal import ClosedPipe, flush, say, use_utf8_unless_on_a_terminal


class _Command(TyperCommand):
    """Lists its options under their groups' headings, in plain text."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for each in self.get_params(ctx):
            usual = "Arguments" if each.param_type_name == "argument" else "Options"
            if record := each.get_help_record(ctx):
                sections.setdefault(getattr(each, "rich_help_panel", None) or usual, []).append(
                    record
                )
        for heading in sorted(sections, key=lambda heading: heading == "Options"):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


app = typer.Typer(
    name="tfrecord-lite",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[Callable[..., None], list[str]] = {  # Each with its examples.
    convert.convert: [
        "fields.h5 -o out",
        "image=x.npy label=y.npy -o out --cast label=uint8",
        "photos -o out --resize 224x224 --color rgb",
        "data.csv -o out --standardize age --split train=0.8,test=0.2",
    ],
    reading.inspect: ["out", "mnist/3.0.1 --split train", "'train-*' --json"],
    reading.head: ["out -n 2 --select label"],
    reading.count: ["out"],
    reading.stats: ["out --select label"],
    export.export: ["out -o table.parquet", "train=a test=b -o mine/1.0.0 --format tfds"],
    export.preview: ["out -o sheet.png"],
    checking.verify: ["out"],
    checking.compare: ["v1 v2", "raw converted --tolerance 1e-6 --json"],
    checking.repair: ["out -o mended"],
    checking.index: ["out"],
}
for _command, _examples in _COMMANDS.items():
    # Unless it is given, a summary is cut to the width of one line.
    app.command(
        cls=_Command,
        short_help=(inspect.getdoc(_command) or "").partition("\n")[0],
        epilog="\b\nExamples:"
        + "".join(f"\n  tfrecord-lite {_command.__name__} {e}" for e in _examples),
    )(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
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


@worded_for(Audience.COMMAND_LINE)
def main(arguments: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *place, **more: say(f"warning: {message}")
            try:
                use_utf8_unless_on_a_terminal()
                # Click would expand globs on Windows, and so hide a missing shard from us.
                app(arguments, prog_name="tfrecord-lite", windows_expand_args=False)
            finally:
                flush()
    except (BrokenPipeError, ClosedPipe):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit.
    except (TFRecordError, BrokenExecutor, MemoryError) as error:
        _fail(str(error) or "out of memory", 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except (ValueError, ImportError) as error:
        _fail(str(error), 2)
