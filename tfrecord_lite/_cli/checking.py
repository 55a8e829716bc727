"""`verify`, `repair` and `index`."""

from __future__ import annotations

import dataclasses

import typer

import tfrecord_lite as tfr

from .._secrets import shown_url
from .._tools.check import report_lines
from .options import AsJson, Limit, Out, Overwrite, Paths, Split, Storage, access, open_dataset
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
