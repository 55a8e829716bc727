"""`convert`: its flags as Python values."""

from __future__ import annotations

import math
import sys
from functools import partial
from itertools import chain
from typing import Annotated

import typer

import tfrecord_lite as tfr

from .._storage.fs.remote import locate
from . import options as shared
from .options import Many, json_or_text, names, option, pairs
from .terminal import say, show

Text = str | None

_change = partial(option, group="Changing features, in this order")
_labels = partial(option, group="Labels and files")
_output = partial(option, group="Output")
_shards = partial(option, group="Shards")
_order = partial(option, group="Splitting and shuffling")
_images = partial(option, group="Images")
_table = partial(option, group="Tables and other files")
_run = partial(option, group="Running")


def convert(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="[NAME=]SOURCE...",
            help="HDF5, .npy, .npz, pickle, CSV, JSON, Parquet, images or TFRecords.",
        ),
    ],
    out: Annotated[
        Text, _output("--out", "OUT", "A folder, or one file such as x.tfrecord.", "-o")
    ] = None,
    from_split: Annotated[
        Text, option("--from-split", "NAME", "Read this split of a folder, or train[:80%]+test.")
    ] = None,
    select: shared.Select = None,
    drop: Annotated[Many, option("--drop", "NAME,...", "Leave out these features.")] = None,
    load: Annotated[
        Many, _labels("--load", "NAME=PATTERN", "Add a file's bytes, as in image=photos/{id}.jpg.")
    ] = None,
    label: Annotated[
        Many, _labels("--label", "NAME,...", "Turn text into class numbers, and save the names.")
    ] = None,
    labels_from: Annotated[
        Text, _labels("--labels-from", "PATH", "Number the classes as that dataset does.")
    ] = None,
    rename: Annotated[
        Many, _change("--rename", "OLD=NEW", "Rename. Later options use the new name.")
    ] = None,
    constant: Annotated[
        Many, _change("--constant", "NAME=VALUE", "Add a feature. JSON is parsed.")
    ] = None,
    reshape: Annotated[
        Many, _change("--reshape", "NAME=SHAPE", "Reshape, as in image=32,32,3 or x=-1.")
    ] = None,
    standardize: Annotated[
        Many,
        _change(
            "--standardize",
            "NAME,...",
            "Shift and scale to mean 0 and deviation 1.",
            "--standardise",
        ),
    ] = None,
    per_channel: Annotated[
        Many, _change("--per-channel", "NAME,...", "Standardise each place on the last axis.")
    ] = None,
    stats_from: Annotated[
        Text, _change("--stats-from", "PATH", "Standardise as that dataset was.")
    ] = None,
    scale: Annotated[
        Many, _change("--scale", "NAME=FACTOR", "Multiply. A factor may be 1/255.")
    ] = None,
    fill_nan: Annotated[
        Many, _change("--fill-nan", "[NAME=]VALUE", "Replace NaN, after scaling, but not gaps.")
    ] = None,
    cast: Annotated[
        Many, _change("--cast", "NAME=DTYPE", "Store as a NumPy dtype, str or bytes.")
    ] = None,
    encoding: Annotated[
        Many,
        _output(
            "--encoding", "NAME=ENCODING", "Store as list, raw, tensor, steps, raw_steps or ragged."
        ),
    ] = None,
    schema: shared.SchemaFile = None,
    metadata: Annotated[
        Many, _output("--metadata", "KEY=VALUE", "Keep this in the manifest.")
    ] = None,
    shards: Annotated[
        int | None, _shards("--shards", "N", "Write N shards of equal counts.")
    ] = None,
    shard_records: Annotated[
        int | None, _shards("--shard-records", "N", "The most records in a shard.")
    ] = None,
    shard_bytes: Annotated[
        Text, _shards("--shard-bytes", "SIZE", "The most bytes in a shard. Default 256MB.")
    ] = None,
    shard_name: Annotated[
        Text, _shards("--shard-name", "FORMAT", "Name shards, as in 'train-{index:03d}.tfrecord'.")
    ] = None,
    compression: Annotated[
        Text, _shards("--compression", "KIND", "Compress with gzip or zlib.")
    ] = None,
    split: Annotated[
        Text, _order("--split", "NAME=SHARE,...", "Write each part to OUT/NAME.")
    ] = None,
    split_by: Annotated[
        Text, _order("--split-by", "NAME", "Keep equal values in one part.")
    ] = None,
    stratify: Annotated[
        Text, _order("--stratify", "NAME", "Give each part its share of every class.")
    ] = None,
    stable: Annotated[
        bool, _order("--stable", None, "Choose a group's part by its value alone.")
    ] = False,
    shuffle: Annotated[
        bool, _order("--shuffle", None, "Write the records in a random order.")
    ] = False,
    seed: Annotated[
        int | None, _order("--seed", "N", "Fixes the split and the shuffle. Default 0.")
    ] = None,
    decode: Annotated[bool, _images("--decode", None, "Store images as pixels.")] = False,
    resize: Annotated[
        Many, _images("--resize", "[NAME=]HxW", "Decode images to this size.")
    ] = None,
    color: Annotated[Text, _images("--color", "grey|rgb", "Decode images to this colour.")] = None,
    fit: Annotated[
        str, _images("--fit", "stretch|crop", "crop resizes the middle, and keeps proportions.")
    ] = "stretch",
    image_format: Annotated[
        Text, _images("--image-format", "jpeg|png", "Store images as files again, not as pixels.")
    ] = None,
    quality: Annotated[
        int | None, _images("--quality", "N", "Of those JPEGs, from 1 to 100. Default 90.")
    ] = None,
    mask: Annotated[
        Many, _images("--mask", "NAME,...", "Images of class numbers, never to be blended.")
    ] = None,
    skip_bad_images: Annotated[
        bool, _images("--skip-bad-images", None, "Leave out and report records with a bad image.")
    ] = False,
    separator: Annotated[
        Text, _table("--separator", "CHARACTER", "What parts a table's cells. \\t is a tab.")
    ] = None,
    text_encoding: Annotated[
        Text, _table("--text-encoding", "CODEC", "The encoding of a table or JSON Lines.")
    ] = None,
    decimal: Annotated[Text, _table("--decimal", ".|,", "A table's decimal mark.")] = None,
    date_order: Annotated[
        Text, _table("--date-order", "dmy|mdy|ymd", "The order in a table's dates.")
    ] = None,
    header_line: Annotated[
        int | None, _table("--header-line", "N", "The line of a table's header, from 1.")
    ] = None,
    column_names: Annotated[
        Many, _table("--names", "NAME,...", "Name the columns of a table with no header.")
    ] = None,
    allow_pickle: Annotated[
        bool, _table("--allow-pickle", None, "Trust a pickle to run code.")
    ] = False,
    conventions: Annotated[
        bool | None,
        _table("--conventions/--no-conventions", None, "Undo NetCDF's packing and MATLAB's axes."),
    ] = None,
    workers: Annotated[int, _run("--workers", "N", "Write shards in N processes.")] = 1,
    scheduler: Annotated[
        Text, _run("--scheduler", "ADDRESS", "Write shards on a Dask cluster.")
    ] = None,
    resume: Annotated[bool, _run("--resume", None, "Keep an interrupted run's shards.")] = False,
    overwrite: Annotated[bool, _output("--overwrite", None, "Replace existing output.")] = False,
    append: Annotated[bool, _output("--append", None, "Add shards to the dataset at OUT.")] = False,
    dry_run: Annotated[
        bool, _run("--dry-run", None, "Print the schema as JSON, and stop.")
    ] = False,
    progress: Annotated[
        bool | None, _run("--progress/--no-progress", None, "Default: on a terminal.")
    ] = None,
    storage: shared.Storage = None,
    limit: shared.Limit = None,
) -> None:
    """Convert sources to TFRecords. Named sources go side by side, and unnamed ones in turn."""
    named = shared.named_paths(sources)
    patterns = pairs(load, "--load", str)
    paths = [*chain(*named.values()), *patterns.values(), out, schema, stats_from, labels_from]
    shared.check_storage(storage, *paths)
    sizes = pairs(resize, "--resize", _image_size, bare=True)
    if "" in sizes and len(sizes) > 1:
        raise ValueError("--resize takes one size for all images, or a NAME= for each")
    result = tfr.convert(
        named,
        out,
        from_split=from_split,
        select=names(select),
        drop=names(drop),
        load=patterns,
        label=names(label),
        labels_from=labels_from,
        rename=pairs(rename, "--rename", str),
        constant=pairs(constant, "--constant", json_or_text),
        reshape=pairs(reshape, "--reshape", _shape),
        standardize=names(standardize),
        per_channel=names(per_channel),
        stats_from=stats_from,
        scale=pairs(scale, "--scale", _number),
        fill_nan=pairs(fill_nan, "--fill-nan", _number, bare=True),
        cast=pairs(cast, "--cast", str),
        encoding=pairs(encoding, "--encoding", str),
        schema=schema,
        metadata=pairs(metadata, "--metadata", json_or_text),
        shards=shards,
        shard_records=shard_records,
        shard_bytes=shard_bytes,
        shard_name=shard_name,
        compression=compression,
        split=pairs(names(None if split is None else [split]), "--split", float) or None,
        split_by=split_by,
        stratify=stratify,
        stable=stable,
        shuffle=shuffle,
        seed=seed,
        decode=decode,
        resize=sizes.get("", sizes or None),
        color=color,
        fit=fit,
        image_format=image_format,
        quality=quality,
        mask=names(mask),
        skip_bad_images=skip_bad_images,
        separator="\t" if separator == "\\t" else separator,
        text_encoding=text_encoding,
        decimal=decimal,
        date_order=date_order,
        header_line=header_line,
        names=names(column_names),
        allow_pickle=allow_pickle,
        conventions=conventions,
        workers=workers,
        scheduler=scheduler,
        resume=resume,
        overwrite=overwrite,
        append=append,
        dry_run=dry_run,
        progress=sys.stderr.isatty() if progress is None else progress,
        storage_options=shared.storage_options(storage),
        limit=pairs(limit, "--limit", str),
    )
    if isinstance(result, tfr.Schema):
        for line in result.to_json().split("\n"):
            show(line)
        return
    folder = locate(out or ".")
    for part, dataset in result.items() if isinstance(result, dict) else [("", result)]:
        files = f"{len(dataset.files):,} file{'s' * (len(dataset.files) != 1)}"
        say(f"{folder.child(part) if part else folder}: {len(dataset):,} records in {files}")


def _shape(text: str) -> list[int]:
    sizes = map(str.strip, text.strip("()[] ").replace("x", ",").split(","))
    return [-1 if size == "None" else int(size) for size in sizes if size]


def _image_size(text: str) -> tuple[int, int]:
    height, _, width = text.lower().replace(",", "x").partition("x")
    return int(height), int(width or height)


def _number(text: str) -> float:
    top, _, bottom = text.partition("/")
    return float(top) / (float(bottom or 1) or math.nan)
