"""`verify`, `compare`, `repair` and `index`."""

from __future__ import annotations

import dataclasses
from typing import Annotated

import typer

import tfrecord_lite as tfr

from .._schema.feature_json import feature_to_json
from .._secrets import shown_url
from .._tools.check import report_lines
from .._tools.opening import open_whole
from .options import (
    AsJson,
    Limit,
    Out,
    Overwrite,
    Paths,
    Select,
    Split,
    Storage,
    access,
    names,
    open_dataset,
    option,
)
from .terminal import show, show_json


def _show_report(report: tfr.Report, as_json: bool) -> None:
    if as_json:
        show_json({"ok": report.ok, **dataclasses.asdict(report)})
        return
    for line in report_lines(report):
        show(line)


def verify(
    paths: Paths,
    as_json: AsJson = False,
    split: Split = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Report all the damage. Exits with 1 if there is any."""
    report = tfr.verify(paths, split=split, **access(storage, limit, *paths))
    _show_report(report, as_json)
    raise typer.Exit(0 if report.ok else 1)


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="A file, folder, glob or URL.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The other.")],
    tolerance: Annotated[
        float, option("--tolerance", "X", "Let floats differ by this much, or by this share.")
    ] = 0,
    as_json: AsJson = False,
    select: Select = None,
    split: Split = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Show how two datasets differ. Exits with 1 if they do."""
    options = access(storage, limit, first, second)
    datasets = [open_whole(path, split=split, **options) for path in (first, second)]
    result = tfr.compare(*datasets, tolerance=tolerance, columns=names(select))
    if as_json:
        changed = {
            name: {"first": feature_to_json(a), "second": feature_to_json(b), "how": how}
            for name, (a, b, how, _) in result.changed.items()
        }
        differences = [each._asdict() for each in result.differences]
        verdicts = {"same": result.same, "compatible": result.compatible}
        show_json(verdicts | vars(result) | {"changed": changed, "differences": differences})
    else:
        for line in str(result).split("\n"):
            show(line)
    raise typer.Exit(0 if result.same else 1)


def repair(
    paths: Paths,
    out: Out,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    split: Split = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Copy every sound record, and report what was lost. Exits with 1 if nothing could be saved."""
    report = tfr.repair(
        paths, out, split=split, overwrite=overwrite, **access(storage, limit, *paths, out)
    )
    _show_report(report, as_json)
    raise typer.Exit(0 if report.ok or report.records else 1)


def index(paths: Paths, split: Split = None, storage: Storage = None, limit: Limit = None) -> None:
    """Scan files once, so that counts and shuffles need not."""
    for written in tfr.index(open_dataset(paths, split, storage, limit)):
        show(shown_url(written))
