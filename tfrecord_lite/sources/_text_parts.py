"""A table as one text file, or as a folder of parts such as Spark and Dask write."""

from __future__ import annotations

import errno
import re

from .._dataset.files.families import families, is_split_name, numbering_faults
from .._errors import TFRecordError, warn
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate
from ._common import existing_file
from ._parquet.folder import files_under, warn_if_unfinished

CSV_SUFFIXES, JSON_LINES_SUFFIXES, JSON_SUFFIXES = (
    (".csv", ".tsv"),
    (".jsonl", ".ndjson"),
    (".json",),
)
_NO_DATA = re.compile(r"(?i)(\.md|readme(\.txt)?|licen[cs]e(\.txt)?)$")


def parts_with(folder: Location, suffixes: tuple[str, ...]) -> dict[str, Location]:
    """Return the files under a folder that have one of the suffixes, gzipped or not."""
    files = files_under(folder)
    return {
        path: file for path, file in files if path.lower().removesuffix(".gz").endswith(suffixes)
    }


def text_parts(
    path: PathLike, storage_options: StorageOptions, *suffixes: tuple[str, ...]
) -> list[Location]:
    """Return a file, or a folder's parts with the first of the `suffixes` that any has."""
    folder = locate(path, storage_options)
    if not folder.is_folder():
        return [existing_file(path, storage_options)]
    parts = next(filter(None, (parts_with(folder, each) for each in suffixes)), {})
    if not parts:
        raise FileNotFoundError(
            errno.ENOENT, f"there are no {suffixes[0][0]} files here", str(folder)
        )
    for inner in (name for each in parts for name in each.split("/")[:-1] if "=" in name):
        cause = f"its folders hold a column, as in {inner!r}, which only Parquet parts can take."
        raise TFRecordError(cause, path=str(folder), hint="Convert each folder with a constant.")
    others = [path for path, _ in files_under(folder) if path not in parts]
    if others := [path for path in others if not _NO_DATA.search(path)]:
        warn(UserWarning(f"{folder}: {others[:5]} are no parts of its table, and are left out."))
    for pattern, cause in numbering_faults(parts, parts):
        warn(UserWarning(f"{folder.child(pattern)}: {cause}"))
    if len(splits := list(filter(is_split_name, families(parts)))) > 1:
        warn(UserWarning(f"{folder}: the splits {splits} are read as one. Name the files of one."))
    warn_if_unfinished(folder)
    filled = [file for file in parts.values() if file.read_start(1)]
    return filled or list(parts.values())[:1]
