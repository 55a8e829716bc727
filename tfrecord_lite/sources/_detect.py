"""Which kind of source a path holds. Binary formats are told by content, not by suffix."""

from __future__ import annotations

import inspect
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from .._codec.framing import HEADER_BYTES, sound_length
from .._columns.source.base import Source
from .._columns.source.in_memory import as_source
from .._dataset.dataset import Dataset
from .._errors import TFRecordError, warn
from .._storage.compression import detect_compression
from .._storage.fs.file_types import SNIFF_BYTES, fix_for, looks_like
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate
from .._storage.names import (
    FOLDER_MANIFEST,
    FOLDER_STAGING,
    is_surely_shard,
    names_one_file,
    starts_with_frame,
)
from ._arrays.hdf5 import hdf5
from ._arrays.numpy import npy, npz
from ._common import Names
from ._csv.source import csv
from ._dataframes import pickled
from ._images import images
from ._jsonl import jsonl
from ._parquet import parquet
from ._text import marked_encoding, open_bytes

_HDF5_OFFSETS = (512, 1024, 2048, 4096)  # After a user block, as in MATLAB's files.


def _records(
    path: PathLike, *, columns: Names = None, storage_options: StorageOptions = None
) -> Source:
    return as_source(Dataset(path, columns=columns, storage_options=storage_options))


KIND_WORDS = {
    "records": "TFRecords",
    "hdf5": "an HDF5 file",
    "npy": "a .npy file",
    "npz": "a .npz file",
    "pickled": "a pickle",
    "csv": "a table",
    "jsonl": "JSON Lines",
    "parquet": "a Parquet file",
    "images": "a folder of images",
}
READERS: dict[str, Callable[..., Source]] = {
    "records": _records,
    **{
        reader.__name__: reader for reader in (hdf5, npy, npz, pickled, csv, jsonl, parquet, images)
    },
}


OPTIONS = {kind: set(inspect.signature(reader).parameters) for kind, reader in READERS.items()}


def open(path: PathLike, **options: Any) -> Source:
    """Any source, TFRecords too. It is given those of the `options` that its own function has.

    Any other that is set gives a warning.
    """
    if unknown := options.keys() - set().union(*OPTIONS.values()):
        raise TypeError(f"no source has the option {min(unknown)!r}")
    kind = kind_of_source(
        locate(path, options.get("storage_options")), options.get("allow_pickle", False)
    )
    if unused := [n for n, value in options.items() if value and not applies(n, kind)]:
        cause = f"{', '.join(unused)} cannot apply to {KIND_WORDS[kind]}"
        warn(UserWarning(f"{os.fspath(path)}: {cause}."))
    return open_as(kind, path, options)


def applies(option: str, kind: str) -> bool:
    """A NumPy file may turn out to hold pickled objects."""
    return option in OPTIONS[kind] or (option == "allow_pickle" and kind in ("npy", "npz"))


def open_as(kind: str, path: PathLike, options: Mapping[str, Any]) -> Source:
    return READERS[kind](path, **{n: value for n, value in options.items() if n in OPTIONS[kind]})


def kind_of_source(location: Location, allow_pickle: bool = False) -> str:
    if location.is_folder():
        listing = location.listing()
        files = [location.child(name) for name, is_folder in listing.items() if not is_folder]
        is_ours = FOLDER_MANIFEST in listing or listing.keys() == {FOLDER_STAGING}
        has_records = is_ours or any(map(is_surely_shard, files[:64]))
        return "records" if has_records else "images"
    if location.stamp() is None:
        return "records"  # It may be a glob. If not, Dataset says that it is missing.
    start = location.read_start(_HDF5_OFFSETS[-1] + 8)
    if len(start) >= HEADER_BYTES and (
        sound_length(start) is not None or starts_with_frame(location)
    ):
        return "records"
    if any(looks_like(start[offset:]) == "an HDF5 file" for offset in (0, *_HDF5_OFFSETS)):
        return "hdf5"
    kind = looks_like(start)
    if kind == "a .npy file":
        return "pickled" if b"'|O'" in start.partition(b"\n")[0] else "npy"
    if kind == "a zip archive":
        return _kind_of_archive(location, allow_pickle)
    if kind == "a Parquet file":
        return "parquet"
    if names_one_file(location.name) and kind in (
        None,
        "gzip data",
        "a Git LFS pointer",
        "an HTML page",
    ):
        return "records"
    if detect_compression(start) == "gzip":
        with open_bytes(location) as file:
            start = file.read(SNIFF_BYTES)
        kind = looks_like(start)
    return "pickled" if kind == "a pickle" else _kind_of_text(location, start, kind)


def _kind_of_archive(location: Location, allow_pickle: bool) -> str:
    try:
        with location.open() as file, zipfile.ZipFile(file) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            if allow_pickle and any(b"'|O'" in archive.open(n).readline(4096) for n in members):
                return "pickled"
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        return "npz"  # Which says what is wrong.
    if not members and not location.name.endswith(".npz"):
        raise TFRecordError(
            "it is a zip archive with no arrays. Unpack it, or save a workbook as CSV.",
            path=str(location),
        )
    return "npz"


def _kind_of_text(location: Location, start: bytes, kind: str | None) -> str:
    text = start.decode(marked_encoding(start) or "latin-1", errors="ignore")
    if kind not in (None, "text", "JSON", "an index file") or "\0" in text:
        raise TFRecordError(
            f"it looks like {kind or 'binary data (it has NUL bytes)'}, which is not a source."
            + fix_for(kind),
            path=str(location),
        )
    is_json = looks_like(text.encode()) == "JSON" or location.name.endswith((".jsonl", ".ndjson"))
    return "jsonl" if is_json else "csv"
