"""`export` and `preview`: the commands that write one file of another format."""

from __future__ import annotations

from typing import Annotated

import typer

import tfrecord_lite as tfr

from .._storage.atomic_file import whole_or_nothing
from .._storage.fs.remote import locate
from .._tools.export.export import format_of
from .options import (
    Limit,
    Out,
    Overwrite,
    Paths,
    SchemaFile,
    Select,
    Storage,
    open_dataset,
    option,
    storage_options,
)


def export(
    paths: Paths,
    out: Out,
    format: Annotated[
        str | None, option("--format", "FORMAT", "By default, the suffix of OUT.")
    ] = None,
    overwrite: Overwrite = False,
    schema: SchemaFile = None,
    select: Select = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Write the records to one .h5, .npz, .parquet, .csv or .jsonl file."""
    format = format_of(out, format)
    dataset = open_dataset(paths, schema, select, storage, limit, out)
    tfr.export(
        dataset, out, format=format, overwrite=overwrite, storage_options=storage_options(storage)
    )


def preview(
    paths: Paths,
    out: Out,
    number: Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many records.")] = 12,
    overwrite: Overwrite = False,
    schema: SchemaFile = None,
    select: Select = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Draw the image and 2-D features of the first records on one PNG. NaN is magenta."""
    if not out.lower().endswith(".png"):
        raise ValueError("--out must end in .png")
    sheet = tfr.preview(open_dataset(paths, schema, select, storage, limit, out), number)
    with whole_or_nothing(locate(out, storage_options(storage)), overwrite) as file:
        sheet.save(file, "PNG")
