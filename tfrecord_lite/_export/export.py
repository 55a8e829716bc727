"""`export`: a dataset as one file of another format."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import IO, Any

from .._arrow.writer import ArrowWriter
from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Paths
from .._dataset.files.split_expressions import ALL
from .._dataset.internals import Internals
from .._errors import SchemaError, located, warn
from .._extras import require
from .._hints import either, option
from .._schema.errors import check_meanings
from .._storage.atomic_file import whole_or_nothing
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate
from .._storage.fs.url import Url, is_url
from .._storage.names import names_one_file
from .._tools.opening import as_dataset, splits_at
from .._write.output import Output, OutputOptions
from .hdf5 import write_hdf5
from .npz import write_npz
from .text import write_csv, write_jsonl
from .tfds import write_tfds


def write_parquet(dataset: Dataset, file: IO[bytes]) -> None:
    arrow = ArrowWriter(dataset.schema, dataset.metadata, parquet=True)
    with require("pyarrow.parquet", "Parquet").ParquetWriter(file, arrow.schema) as writer:
        for batch in arrow.batches(Internals(dataset).chunks()):
            writer.write_batch(batch)


WRITERS = {
    "h5": write_hdf5,
    "hdf5": write_hdf5,
    "npz": write_npz,
    "parquet": write_parquet,
    "csv": write_csv,
    "jsonl": write_jsonl,
}
TFDS = "tfds"
SUFFIXES = [f".{name}" for name in WRITERS]


def export(
    data: Dataset | Paths | Mapping[str, Dataset | Paths],
    path: PathLike,
    *,
    format: str | None = None,
    split: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Write the records to an HDF5, NumPy, Parquet, CSV or JSON Lines file, or a TFDS folder.

    The output appears whole or not at all. A warning names any feature that would not convert back
    to the same values.

    Args:
        data: A `Dataset` or a view of one, or the paths of one. For TFDS, it may be a mapping of
            split names to those. A folder then gives all its splits.
        path: The file to write. For TFDS, a folder such as `NAME/1.0.0`.
        format: `"h5"`, `"npz"`, `"parquet"`, `"csv"`, `"jsonl"` or `"tfds"`. By default, the
            suffix.
        split: The split to open, if `data` is a folder.
        overwrite: Replace existing output.
        storage_options: Options for fsspec, if a path is a URL.

    Examples:
        >>> ds = tfr.write("out", {"id": [1, 2, 3]})
        >>> tfr.export(ds[1:], "ids.npz")
        >>> np.load("ids.npz")["id"]
        array([2, 3])
    """
    format = format_of(path, format)
    try:
        if format == TFDS:
            splits = splits_to_export(
                data, split, partial(as_dataset, storage_options=storage_options), storage_options
            )
            write_tfds(
                splits,
                Output(path, OutputOptions(overwrite=overwrite, storage_options=storage_options)),
            )
            return
        if isinstance(data, Mapping):
            raise TypeError(f"only {option('format', TFDS)} takes a mapping, of splits to datasets")
        inside = Internals(as_dataset(data, split, storage_options))
        inside.fitted(
            partial(_write_file, WRITERS[format], locate(path, storage_options), overwrite)
        )
    except SchemaError as error:
        raise located(error, path=os.fspath(path)) from None


def _write_file(
    writer: Callable[[Dataset, IO[bytes]], None],
    target: Location,
    overwrite: bool,
    dataset: Dataset,
) -> None:
    check_meanings(dataset.schema)
    if not dataset.schema and writer is not write_jsonl and len(dataset):
        raise SchemaError("the records have no features, so only .jsonl can hold them.")
    with whole_or_nothing(target, overwrite) as file:
        writer(dataset, file)


def splits_to_export(
    data: Any,
    split: str | None,
    opened: Callable[[Any, str | None], Dataset],
    storage_options: StorageOptions,
) -> dict[str, Dataset]:
    """Name the datasets. One with no name of its own is `train`."""
    if isinstance(data, Mapping):
        return {name: opened(each, split) for name, each in data.items()}
    only = data[0] if isinstance(data, list) and len(data) == 1 else data
    is_path = isinstance(only, str | os.PathLike) and split in (None, ALL)
    if is_path and (found := splits_at(locate(only, storage_options))):
        splits = {}
        for name in found.files:
            try:
                splits[name] = opened(only, name)
            except FileNotFoundError as error:
                warn(UserWarning(f"{error.filename}: {error.strerror}, so it is left out."))
        return splits
    dataset = opened(data, split)
    own = (Internals(dataset).files.split or ALL).partition("[")[0]  # A slice keeps its name.
    return {"train" if own == ALL or "+" in str(Internals(dataset).files.split) else own: dataset}


def format_of(path: PathLike, format: str | None) -> str:
    """Return `TFDS` or a key of `WRITERS`. Refuse a format that the suffix contradicts."""
    name = Url.parse(text).name if is_url(text := os.fsdecode(path)) else os.path.basename(text)
    suffix = os.path.splitext(name)[1].lower().removeprefix(".")
    if format == TFDS and suffix not in (*WRITERS, "gz") and not names_one_file(name):
        return format
    if format == TFDS:
        raise ValueError(f"TFDS is a folder, and {locate(path)} names a file")
    if format is None and suffix not in WRITERS:
        out = either("the path", "--out")
        raise ValueError(
            f"{out} must end in one of {', '.join(SUFFIXES)}, or give {option('format')}"
        )
    if format is not None and format not in WRITERS:
        raise ValueError(
            f"{option('format')} must be one of {', '.join([*WRITERS, TFDS])}, not {format!r}"
        )
    if format and (suffix == "gz" or WRITERS.get(suffix, WRITERS[format]) is not WRITERS[format]):
        raise ValueError(f"{option('format', format)} does not fit the name {locate(path)}")
    return format or suffix
