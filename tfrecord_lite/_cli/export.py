"""`export` and `preview`: the commands that write one file of another format."""

from __future__ import annotations

from typing import Annotated

import typer

import tfrecord_lite as tfr

from .._export.export import TFDS, format_of, splits_to_export
from .._storage.atomic_file import whole_or_nothing
from .._storage.fs.remote import locate
from .options import (
    Limit,
    Out,
    Overwrite,
    Paths,
    SchemaFile,
    Select,
    Split,
    Storage,
    named_paths,
    open_dataset,
    option,
    storage_options,
)


def export(
    paths: Paths,
    out: Out,
    format: Annotated[
        str | None,
        option("--format", "FORMAT", "tfds for a folder. By default, the suffix of OUT."),
    ] = None,
    overwrite: Overwrite = False,
    schema: SchemaFile = None,
    select: Select = None,
    split: Split = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Write the records to a .h5, .npz, .parquet, .csv or .jsonl file, or a TFDS folder.

    For TFDS, a folder gives all its splits, and NAME=PATH names one.
    """
    format = format_of(out, format)
    named = named_paths(paths) if format == TFDS else {"": paths}
    if "" in named and len(named) > 1:
        raise ValueError("if one PATH has a NAME=, all need one")

    def opened(each: str | list[str], split: str | None) -> tfr.Dataset:
        each = [each] if isinstance(each, str) else each
        return open_dataset(each, split, storage, limit, schema=schema, select=select, out=out)

    options = storage_options(storage)
    data = (
        splits_to_export(named.get("", named), split, opened, options)
        if format == TFDS
        else opened(paths, split)
    )
    tfr.export(data, out, format=format, overwrite=overwrite, storage_options=options)


def preview(
    paths: Paths,
    out: Out,
    number: Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many records.")] = 12,
    overwrite: Overwrite = False,
    schema: SchemaFile = None,
    select: Select = None,
    split: Split = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Draw the first records' images and 2-D features on one PNG, with labels and boxes."""
    if not out.lower().endswith(".png"):
        raise ValueError("--out must end in .png")
    sheet = tfr.preview(
        open_dataset(paths, split, storage, limit, schema=schema, select=select, out=out), number
    )
    with whole_or_nothing(locate(out, storage_options(storage)), overwrite) as file:
        sheet.save(file, "PNG")
