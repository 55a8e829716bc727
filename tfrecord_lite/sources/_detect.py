"""Which kind of source a path holds. Binary formats are told by content, not by suffix."""

from __future__ import annotations

import inspect
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping
from enum import Enum
from itertools import islice
from typing import Any

from .._codec.frame import HEADER_BYTES, valid_length
from .._dataset.dataset import Dataset
from .._dataset.tfds.folder import INFO_FILE
from .._errors import TFRecordError, warn
from .._secrets import shown_url
from .._source.any_data import as_source
from .._source.base import Source
from .._storage.compression import detect_compression
from .._storage.fs.file_types import NEIGHBOURS, SNIFF_BYTES, FileType, fix_for, looks_like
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
from ._image_files import has_images
from ._images import images_in_split
from ._jsonl import jsonl
from ._parquet.folder import files_under, is_parquet_folder
from ._parquet.source import parquet
from ._text import guess_encoding, open_bytes
from ._text_parts import CSV_SUFFIXES, JSON_LINES_SUFFIXES, JSON_SUFFIXES, parts_with

_HDF5_OFFSETS = (512, 1024, 2048, 4096)  # After a user block, as in MATLAB's files.


def _records(
    path: PathLike,
    *,
    columns: Names = None,
    split: str | None = None,
    storage_options: StorageOptions = None,
) -> Source:
    return as_source(Dataset(path, split=split, columns=columns, storage_options=storage_options))


class SourceKind(Enum):
    """The values are words for messages."""

    RECORDS = "TFRecords"
    HDF5 = "an HDF5 file"
    NPY = "a .npy file"
    NPZ = "a .npz file"
    PICKLE = "a pickle"
    CSV = "a table"
    JSONL = "JSON Lines"
    PARQUET = "Parquet"
    IMAGES = "a folder of images"


READERS: dict[SourceKind, Callable[..., Source]] = {
    SourceKind.RECORDS: _records,
    SourceKind.HDF5: hdf5,
    SourceKind.NPY: npy,
    SourceKind.NPZ: npz,
    SourceKind.PICKLE: pickled,
    SourceKind.CSV: csv,
    SourceKind.JSONL: jsonl,
    SourceKind.PARQUET: parquet,
    SourceKind.IMAGES: images_in_split,
}
OPTIONS = {kind: set(inspect.signature(reader).parameters) for kind, reader in READERS.items()}


def open(path: PathLike, **options: Any) -> Source:
    """Read a file or folder of any kind, TFRecords too. Binary formats are told by their content.

    Args:
        path: The file or folder.
        **options: Arguments for the function of that kind. One that it lacks gives a warning.

    Examples:
        >>> np.save("id.npy", np.arange(3))
        >>> tfr.stats(tfr.sources.open("id.npy"))["id"]["max"]
        2
    """
    if unknown := options.keys() - set().union(*OPTIONS.values()):
        raise TypeError(f"no source has the option {min(unknown)!r}")
    kind = kind_of_source(locate(path, options.get("storage_options")), options)
    if unused := [n for n, value in options.items() if value and not applies(n, kind)]:
        cause = f"{', '.join(unused)} cannot apply to {kind.value}"
        warn(UserWarning(f"{shown_url(os.fspath(path))}: {cause}."))
    return open_as(kind, path, options)


def applies(option: str, kind: SourceKind) -> bool:
    """Tell whether a kind of source uses an option. A NumPy file may turn out to hold a pickle."""
    return option in OPTIONS[kind] or (
        option == "allow_pickle" and kind in (SourceKind.NPY, SourceKind.NPZ)
    )


def open_as(kind: SourceKind, path: PathLike, options: Mapping[str, Any]) -> Source:
    return READERS[kind](path, **{n: value for n, value in options.items() if n in OPTIONS[kind]})


def _has_splits(folder: Location, depth: int = 2) -> bool:
    """True if a folder holds splits or TFDS's `CONFIG/VERSION`, going by a few subfolders."""
    inner = [folder.child(name) for name, is_folder in folder.listing().items() if is_folder][:3]
    if any(each.child(name).stamp() for each in inner for name in (FOLDER_MANIFEST, INFO_FILE)):
        return True
    return depth > 1 and any(_has_splits(each, depth - 1) for each in inner)


def kind_of_source(location: Location, options: Mapping[str, Any] | None = None) -> SourceKind:
    """Detect the kind of source at a path. Of the `options`, `split` and `allow_pickle` matter."""
    allow_pickle, split = (bool(options and options.get(n)) for n in ("allow_pickle", "split"))
    if location.is_folder():
        listing = location.listing()
        files = [location.child(name) for name, is_folder in listing.items() if not is_folder]
        is_ours = FOLDER_MANIFEST in listing or listing.keys() == {FOLDER_STAGING}
        is_ours = is_ours or (location.is_remote and not listing)  # A web server lists nothing.
        if is_ours or any(map(is_surely_shard, files[:64])):
            return SourceKind.RECORDS
        if listing.keys() & {"state.json", "dataset_dict.json"} and not has_images(location):
            fix = "Open it with datasets.load_from_disk, and give that to `convert` or `write`."
            raise TFRecordError(
                "it is from Hugging Face's save_to_disk.", path=str(location), hint=fix
            )
        has_splits = _has_splits(location)
        if not has_splits and is_parquet_folder(location):
            return SourceKind.PARQUET
        if has_images(location):
            return SourceKind.IMAGES
        return SourceKind.RECORDS if has_splits else _kind_of_other_folder(location, split)
    if location.stamp() is None:
        return SourceKind.RECORDS  # It may be a glob. If not, Dataset says that it is missing.
    start = location.read_start(_HDF5_OFFSETS[-1] + 8)
    if len(start) >= HEADER_BYTES and (
        valid_length(start) is not None or starts_with_frame(location)
    ):
        return SourceKind.RECORDS
    if any(looks_like(start[offset:]) == FileType.HDF5 for offset in (0, *_HDF5_OFFSETS)):
        return SourceKind.HDF5
    file_type = looks_like(start)
    if file_type != FileType.LIBSVM:  # With a separator and names, that is a table.
        _refuse_neighbour(location, start)
    if file_type == FileType.NPY:
        return SourceKind.PICKLE if b"'|O'" in start.partition(b"\n")[0] else SourceKind.NPY
    if file_type == FileType.ZIP:
        return _kind_of_archive(location, allow_pickle)
    if file_type == FileType.PARQUET:
        return SourceKind.PARQUET
    if names_one_file(location.name) and file_type in (
        None,
        FileType.GZIP,
        FileType.GIT_LFS_POINTER,
        FileType.HTML,
    ):
        return SourceKind.RECORDS
    if detect_compression(start) == "gzip":
        with open_bytes(location) as file:
            start = file.read(SNIFF_BYTES)
        file_type = looks_like(start)
    return (
        SourceKind.PICKLE
        if file_type == FileType.PICKLE
        else _kind_of_text(location, start, file_type)
    )


def _kind_of_other_folder(folder: Location, has_split: bool) -> SourceKind:
    """Detect a folder that has no images, no Parquet, and no records at its top."""
    firsts = [file for _, file in islice(files_under(folder), 8)]
    if has_split and (any(map(is_surely_shard, firsts)) or folder.child(INFO_FILE).stamp()):
        return SourceKind.RECORDS
    for file in firsts:
        _refuse_neighbour(file, file.read_start(SNIFF_BYTES))
    tables, lines = (parts_with(folder, each) for each in (CSV_SUFFIXES, JSON_LINES_SUFFIXES))
    if tables and lines:
        cause = f"it holds both tables and JSON Lines, such as {min(tables)!r} and {min(lines)!r}."
        raise TFRecordError(cause, path=str(folder), hint="Choose with a glob, such as *.csv.")
    if tables or lines or parts_with(folder, JSON_SUFFIXES):
        return SourceKind.CSV if tables else SourceKind.JSONL
    return SourceKind.RECORDS if has_split else SourceKind.IMAGES  # They say what is lacking.


def _refuse_neighbour(file: Location, start: bytes) -> None:
    if (file_type := looks_like(start, file.name)) in NEIGHBOURS:
        cause = f"it looks like {file_type}, which is not a source."
        raise TFRecordError(cause, hint=fix_for(file_type), path=str(file))


def _kind_of_archive(location: Location, allow_pickle: bool) -> SourceKind:
    try:
        with location.open() as file, zipfile.ZipFile(file) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            if allow_pickle and any(b"'|O'" in archive.open(n).readline(4096) for n in members):
                return SourceKind.PICKLE
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        return SourceKind.NPZ  # Which says what is wrong.
    if not members and not location.name.endswith(".npz"):
        raise TFRecordError(
            "it is a zip archive with no arrays.",
            hint="Unpack it, or save a workbook as CSV.",
            path=str(location),
        )
    return SourceKind.NPZ


def _kind_of_text(location: Location, start: bytes, file_type: FileType | None) -> SourceKind:
    text = start.decode(guess_encoding(start), errors="ignore")
    if (
        file_type not in (None, FileType.TEXT, FileType.JSON, FileType.INDEX, FileType.LIBSVM)
        or "\0" in text
    ):
        raise TFRecordError(
            f"it looks like {file_type or 'binary data (it has NUL bytes)'}, "
            "which is not a source.",
            hint=fix_for(file_type),
            path=str(location),
        )
    is_json = looks_like(text.encode()) == FileType.JSON or location.name.endswith(
        (".jsonl", ".ndjson", ".json")
    )
    return SourceKind.JSONL if is_json else SourceKind.CSV
