"""`verify`, `repair` and `index`."""

from __future__ import annotations

import dataclasses

import typer

from .._dataset.files.shard import Shard
from .._errors import TFRecordError
from .._storage.fs.local import Location
from .._storage.offsets import Offsets, write_indexes
from .._tools import check
from .options import AsJson, Limit, Out, Overwrite, Paths, Storage, access, open_dataset
from .terminal import show, show_json


def _show_report(report: check.Report, as_json: bool) -> None:
    if as_json:
        show_json({"ok": report.ok, **dataclasses.asdict(report)})
        return
    for damage in report.damage:
        show(str(damage))
    show(str(report).rpartition("\n")[2])


def verify(
    paths: Paths, as_json: AsJson = False, storage: Storage = None, limit: Limit = None
) -> None:
    """Report all the damage. Exits with 1 if there is any."""
    report = check.verify(paths, **access(storage, limit, *paths))
    _show_report(report, as_json)
    raise typer.Exit(0 if report.ok else 1)


def repair(
    paths: Paths,
    out: Out,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Copy every sound record, and report what was lost. Exits with 1 if nothing could be saved."""
    report = check.repair(paths, out, overwrite=overwrite, **access(storage, limit, *paths, out))
    _show_report(report, as_json)
    raise typer.Exit(0 if report.ok or report.records else 1)


def index(paths: Paths, storage: Storage = None, limit: Limit = None) -> None:
    """Write a DALI index beside each file, and print its path."""
    files = open_dataset(paths, None, None, storage, limit)._view.files
    for shard in files.shards:
        if compression := shard.compression():
            raise TFRecordError(
                f"an index needs an uncompressed file, and this is {compression}.",
                path=str(shard.location),
            )

    def offsets_of(shard: Shard) -> tuple[Location, Offsets]:
        offsets = shard.read_contents(files.options).offsets  # Never from an earlier index.
        assert offsets is not None
        return shard.location, offsets

    for written in write_indexes(map(offsets_of, files.shards)):
        show(str(written))
