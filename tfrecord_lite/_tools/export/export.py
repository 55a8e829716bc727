"""`export`: a dataset as one file of another format."""

from __future__ import annotations

import os

from ..._dataset.dataset import Dataset
from ..._dataset.files.discovery import Paths
from ..._dataset.files.metadata import metadata_of, metadata_to_write
from ..._dataset.internals import Internals
from ..._errors import SchemaError, located
from ..._hints import either, option
from ..._storage.atomic_file import whole_or_nothing
from ..._storage.fs.local import PathLike, StorageOptions
from ..._storage.fs.remote import locate
from ..opening import as_dataset
from .hdf5 import write_hdf5
from .npz import write_npz
from .parquet import write_parquet
from .text import write_csv, write_jsonl

WRITERS = {
    "h5": write_hdf5,
    "hdf5": write_hdf5,
    "npz": write_npz,
    "parquet": write_parquet,
    "csv": write_csv,
    "jsonl": write_jsonl,
}
SUFFIXES = [f".{name}" for name in WRITERS]


def export(
    data: Dataset | Paths,
    path: PathLike,
    *,
    format: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Write the records to one HDF5, NumPy, Parquet, CSV or JSON Lines file.

    The file appears whole or not at all. A warning names any feature that would not convert back
    to the same values.

    Args:
        data: A `Dataset` or a view of one, or the paths of one.
        path: The file to write.
        format: `"h5"`, `"npz"`, `"parquet"`, `"csv"` or `"jsonl"`. The suffix is the default.
        overwrite: Replace an existing file.
        storage_options: Options for fsspec, if a path is a URL.

    Examples:
        >>> ds = tfr.write("out", {"id": [1, 2, 3]})
        >>> tfr.export(ds[1:], "ids.npz")
        >>> np.load("ids.npz")["id"]
        array([2, 3])
    """
    writer = WRITERS[format_of(path, format)]
    dataset = as_dataset(data, storage_options)
    inside = Internals(dataset)
    try:
        if not dataset.schema and writer is not write_jsonl and len(dataset):
            raise SchemaError("the records have no features, so only .jsonl can hold them.")
        metadata_to_write(metadata_of(inside.files.manifests, inside.columns))  # May conflict.
        with whole_or_nothing(locate(path, storage_options), overwrite) as file:
            writer(dataset, file)
    except SchemaError as error:
        raise located(error, path=os.fspath(path)) from None


def format_of(path: PathLike, format: str | None) -> str:
    """Return a key of `WRITERS`, and refuse a format that the file's suffix contradicts."""
    suffix = os.path.splitext(path)[1].lower().removeprefix(".")
    if format is None and suffix not in WRITERS:
        out = either("the path", "--out")
        raise ValueError(
            f"{out} must end in one of {', '.join(SUFFIXES)}, or give {option('format')}"
        )
    if format is not None and format not in WRITERS:
        raise ValueError(f"{option('format')} must be one of {', '.join(WRITERS)}, not {format!r}")
    if format and (suffix == "gz" or WRITERS.get(suffix, WRITERS[format]) is not WRITERS[format]):
        raise ValueError(f"{option('format', format)} does not fit the name {os.fspath(path)}")
    return format or suffix
