"""`convert`: its options, checked and handed to a `Conversion`."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from ..._cli import options as shared
from ..._cli.options import Many, json_or_text, names, option, pairs
from ..._cli.terminal import show
from ..._columns.encode.inferring import with_dimensions
from ..._columns.feature import Feature, Shape
from ..._columns.schema import Schema
from ..._dataset.dataset import Dataset
from ..._dataset.files.manifest import is_plain_name
from ..._dataset.shuffle import split_sizes
from ..._errors import SchemaError, warn
from ..._extras import require
from ..._limits import whole_number
from ..._storage.fs.remote import locate
from ..._storage.names import is_harmless_name, names_one_file
from ..._write.commit import Output
from ..export import WRITERS
from .inputs import open_sources
from .passes import Conversion
from .recipe import Recipe

Text = str | None


def convert(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="[NAME=]SOURCE...",
            help="HDF5, .npy, .npz, pickle, CSV, JSON Lines, Parquet, images or TFRecords.",
        ),
    ],
    out: Annotated[
        Text, option("--out", "OUT", "A folder, or one file such as x.tfrecord.", "-o")
    ] = None,
    select: shared.Select = None,
    rename: Annotated[
        Many, option("--rename", "OLD=NEW", "Later options use the new name.")
    ] = None,
    constant: Annotated[
        Many, option("--constant", "NAME=VALUE", "Add a feature. JSON is parsed.")
    ] = None,
    reshape: Annotated[
        Many, option("--reshape", "NAME=SHAPE", "As in image=32,32,3 or x=-1.")
    ] = None,
    standardize: Annotated[
        Many, option("--standardize", "NAME,...", "To mean 0 and deviation 1.", "--standardise")
    ] = None,
    stats_from: Annotated[
        Text, option("--stats-from", "PATH", "Standardise as that dataset was.")
    ] = None,
    scale: Annotated[
        Many, option("--scale", "NAME=FACTOR", "Multiply. A factor may be 1/255.")
    ] = None,
    fill_nan: Annotated[
        Many, option("--fill-nan", "[NAME=]VALUE", "Replace NaN, after scaling.")
    ] = None,
    cast: Annotated[Many, option("--cast", "NAME=DTYPE", "A NumPy dtype, str or bytes.")] = None,
    encoding: Annotated[
        Many, option("--encoding", "NAME=ENCODING", "list, raw, tensor or steps.")
    ] = None,
    schema: shared.SchemaFile = None,
    metadata: Annotated[
        Many, option("--metadata", "KEY=VALUE", "Keep this in the manifest.")
    ] = None,
    shard_records: Annotated[
        int | None, option("--shard-records", "N", "The most records in a shard.")
    ] = None,
    shard_bytes: Annotated[
        Text, option("--shard-bytes", "SIZE", "The most bytes. Default 256MB.")
    ] = None,
    shard_name: Annotated[
        Text, option("--shard-name", "FORMAT", "As in 'train-{index:03d}.tfrecord'.")
    ] = None,
    compression: Annotated[Text, option("--compression", "KIND", "gzip or zlib.")] = None,
    split: Annotated[
        Text, option("--split", "NAME=SHARE,...", "Write each part to OUT/NAME.")
    ] = None,
    split_by: Annotated[
        Text, option("--split-by", "NAME", "Keep equal values in one part.")
    ] = None,
    shuffle: Annotated[
        bool, option("--shuffle", None, "Write the records in a random order.")
    ] = False,
    seed: Annotated[
        int | None, option("--seed", "N", "Fixes the split and the shuffle. Default 0.")
    ] = None,
    decode: Annotated[bool, option("--decode", None, "Store images as pixels.")] = False,
    resize: Annotated[Many, option("--resize", "[NAME=]HxW", "Decode images to this size.")] = None,
    color: Annotated[Text, option("--color", "grey|rgb", "Decode images to this colour.")] = None,
    separator: Annotated[
        Text, option("--separator", "CHARACTER", "Of a table. \\t is a tab.")
    ] = None,
    text_encoding: Annotated[
        Text, option("--text-encoding", "CODEC", "Of a table or JSON Lines.")
    ] = None,
    decimal: Annotated[Text, option("--decimal", ".|,", "A table's decimal mark.")] = None,
    date_order: Annotated[
        Text, option("--date-order", "dmy|mdy|ymd", "Of a table's dates.")
    ] = None,
    header_line: Annotated[int | None, option("--header-line", "N", "Of a table, from 1.")] = None,
    column_names: Annotated[
        Many, option("--names", "NAME,...", "For a table with no header.")
    ] = None,
    allow_pickle: Annotated[
        bool, option("--allow-pickle", None, "Trust a pickle to run code.")
    ] = False,
    conventions: Annotated[
        bool | None,
        option("--conventions/--no-conventions", None, "Undo NetCDF's packing and MATLAB's axes."),
    ] = None,
    workers: Annotated[int, option("--workers", "N", "Write shards in N processes.")] = 1,
    scheduler: Annotated[
        Text, option("--scheduler", "ADDRESS", "Write shards on a Dask cluster.")
    ] = None,
    resume: Annotated[bool, option("--resume", None, "Keep an interrupted run's shards.")] = False,
    overwrite: shared.Overwrite = False,
    dry_run: Annotated[
        bool, option("--dry-run", None, "Print the schema as JSON, and stop.")
    ] = False,
    progress: Annotated[
        bool | None, option("--progress/--no-progress", None, "Default: on a terminal.")
    ] = None,
    storage: shared.Storage = None,
    limit: shared.Limit = None,
) -> None:
    """Convert sources to TFRecords. Named sources go side by side, and unnamed ones in turn."""
    if out is None and not dry_run:
        raise ValueError("convert needs -o OUT")
    access = shared.access(storage, limit, *sources, out, schema, stats_from)
    shares = pairs(names(None if split is None else [split]), "--split", float)
    _check_order_options(out or "", shares, split_by, shuffle, seed, resume)
    _check_out(out, access)
    if whole_number(workers, "--workers", least=1) > 1 and scheduler is not None:
        raise ValueError("--workers cannot go with --scheduler, whose cluster has its own")
    to_measure = names(standardize) or []
    recipe = Recipe(
        pairs(rename, "--rename", str),
        pairs(constant, "--constant", json_or_text),
        pairs(reshape, "--reshape", _shape),
        _saved_moments(stats_from, to_measure, access),
        pairs(scale, "--scale", _number),
        pairs(fill_nan, "--fill-nan", _number, bare=True),
        pairs(cast, "--cast", lambda dtype: Feature(dtype).dtype),
        pairs(encoding, "--encoding", _encoding),
        shared.read_schema(schema, access),
    )
    sizes, old_names = (
        pairs(resize, "--resize", _image_size, bare=True),
        {v: k for k, v in recipe.rename.items()},
    )
    if "" in sizes and len(sizes) > 1:
        raise ValueError("--resize takes one size for all folders, or a NAME= for each")
    dtypes = {**{name: feature.dtype for name, feature in recipe.declared.items()}, **recipe.cast}
    source_options: dict[str, Any] = {
        "separator": "\t" if separator == "\\t" else separator,
        "encoding": text_encoding,
        "decimal": decimal,
        "date_order": date_order,
        "header_line": header_line,
        "names": names(column_names),
        "decode": decode or None,
        "size": sizes.get("", sizes or None),
        "color": color,
        "allow_pickle": allow_pickle or None,
        "conventions": conventions,
    }
    source_options = {name: value for name, value in source_options.items() if value is not None}
    source_options["columns"] = names(select)
    source_options["dtypes"] = {old_names.get(name, name): dtype for name, dtype in dtypes.items()}
    record_schema = {
        old_names.get(name, name): feature for name, feature in recipe.declared.items()
    }
    source, dataset = open_sources(sources, source_options, access, record_schema)
    one_task = names_one_file(locate(out or ".").name) or (
        source.length is None and not (shares or shuffle)
    )
    if one_task and (workers > 1 or (resume and source.length is not None)):
        flags = "--workers and --resume go by shards, and a stream or one file is a single task"
        warn(UserWarning(f"{flags}. They change nothing here."))
    with _executor(None if dry_run else scheduler, workers) as executor:
        conversion = Conversion(
            source,
            recipe,
            [] if stats_from else to_measure,
            locate(out or ".", access["storage_options"]),
            {
                "shard_records": shard_records,
                "shard_bytes": shard_bytes,
                "shard_name": shard_name,
                "compression": compression,
                "metadata": pairs(metadata, "--metadata", json_or_text),
                "overwrite": overwrite,
                "storage_options": access["storage_options"],
            },
            {
                "workers": executor,
                "resume": resume,
                "progress": sys.stderr.isatty() if progress is None else progress,
            },
        )
        if dry_run:
            Output(out or ".", **conversion.output_options)  # It checks them, and touches nothing.
            for line in Schema(with_dimensions(conversion.features())).to_json().split("\n"):
                show(line)
        elif shares or shuffle:
            conversion.reordered(dataset, shares, split_by, shuffle, seed or 0)
        else:
            conversion.in_order()


def _check_order_options(
    out: str, shares: dict[str, float], by: Text, shuffle: bool, seed: int | None, resume: bool
) -> None:
    if shares:
        split_sizes(0, list(shares.values()))
        usable = all(
            is_plain_name(n) and is_harmless_name(n) and not names_one_file(n) for n in shares
        )
        if names_one_file(locate(out or ".").name) or not usable:
            raise ValueError("--split writes folders: it needs a folder as OUT, and plain names")
    elif by is not None:
        raise ValueError("--split-by needs --split")
    if seed is not None and not (shares or shuffle):
        raise ValueError("--seed needs --split or --shuffle")
    whole_number(seed or 0, "--seed", least=0)
    if resume and (shares or shuffle):
        raise ValueError(
            "--resume cannot go with --split or --shuffle. Convert first, then reorder."
        )


def _check_out(out: Text, access: dict[str, Any]) -> None:
    """A name such as `x.parquet` would become a folder of TFRecords."""
    location = locate(out or ".", access["storage_options"])
    suffix = os.path.splitext(location.name.lower().removesuffix(".gz"))[1]
    is_other_format = suffix in (*WRITERS, ".npy", ".tsv", ".json", ".arrow", ".nc", ".mat")
    if is_other_format and not names_one_file(location.name) and not location.is_folder():
        raise ValueError(
            f"convert writes TFRecords, and {out} names another format. `export` writes "
            f"{', '.join(WRITERS)}. For a folder of this name, make the folder first."
        )


def _saved_moments(
    path: Text, wanted: list[str], access: dict[str, Any]
) -> dict[str, dict[str, float]]:
    if path is None:
        return {}
    saved = Dataset(path, **access).metadata.get("standardize")
    saved = saved if isinstance(saved, dict) else {}
    for name in wanted or list(saved) or ["any feature"]:
        moments = saved[name] if isinstance(saved.get(name), dict) else {}
        if not all(isinstance(moments.get(key), int | float) for key in ("mean", "std")):
            raise SchemaError(f"it has no saved statistics for {name}.", path=path)
    return {name: saved[name] for name in wanted or saved}


@contextlib.contextmanager
def _executor(scheduler: Text, workers: int) -> Iterator[Any]:
    if scheduler is None:
        yield workers
        return
    with require("distributed", "--scheduler").Client(scheduler) as client:
        yield client.get_executor(pure=False)


def _shape(text: str) -> Shape:
    sizes = text.strip("()[] ").replace("x", ",").split(",")
    shape = tuple(
        None if size.strip() in ("-1", "None") else int(size) for size in sizes if size.strip()
    )
    if shape.count(None) > 1 or any(size is not None and size < 0 for size in shape):
        raise ValueError("a shape is sizes with commas between, and at most one -1")
    return shape


def _image_size(text: str) -> tuple[int, int]:
    height, _, width = text.lower().replace(",", "x").partition("x")
    return int(height), int(width or height)


def _number(text: str) -> float:
    top, _, bottom = text.partition("/")
    number = float(top) / (float(bottom or 1) or math.nan)
    if not math.isfinite(number):
        raise ValueError("expected a finite number")
    return number


def _encoding(text: str) -> str:
    encoding: Any = text
    return Feature("int64", (None,), encoding=encoding).encoding
