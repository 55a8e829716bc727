"""Find a Parquet table's parts in a folder written by Spark, Dask, Hive or Hugging Face."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ..._dataset.files.discovery import warn_of_mixed_splits
from ..._dataset.files.families import are_splits, families, is_split_name, numbering_faults
from ..._dataset.files.split_expressions import ALL, Term, resolved
from ..._errors import TFRecordError, warn
from ..._extras import require
from ..._storage.fs.file_types import FileType, looks_like
from ..._storage.fs.local import Location
from ..._storage.names import natural_order
from .._image_files import IMAGE_SUFFIXES

Parts = dict[str, Location]  # By their paths within the folder.

_SUFFIXES = (".parquet", ".parq", ".pq")
_PART_NAME = re.compile(r"^(part|data)[-._]\d|\d-of-\d|^\d")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FILES_TO_TELL = 256
# These keep old files beside the present ones, and only their logs tell which are which.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def is_parquet_folder(folder: Location) -> bool:
    """Guess from its first files whether a folder is a Parquet table.

    If there are images too, a Parquet file counts only if it is named like a part, such as
    `part-0`.
    """
    files = [file for _, file in islice(files_under(folder), _FILES_TO_TELL)]
    if any(file.name.lower().endswith(IMAGE_SUFFIXES) for file in files):
        return any(_has_suffix(file) and _PART_NAME.search(file.name) for file in files)
    return any(map(_has_suffix, files)) or any(map(_is_part, files[:4]))


def _has_suffix(file: Location) -> bool:
    return file.name.lower().endswith(_SUFFIXES)


def _is_part(file: Location) -> bool:
    """Return True for a Parquet part, by its suffix or, as Hive's have none, by its content."""
    if _has_suffix(file) or file.name.lower().endswith(IMAGE_SUFFIXES):
        return _has_suffix(file)
    return looks_like(file.read_start(32)) == FileType.PARQUET


def files_under(folder: Location, prefix: str = "") -> Iterator[tuple[str, Location]]:
    listing = folder.listing()
    for name in sorted(listing, key=natural_order):
        if name.startswith(("_", ".")) and not (listing[name] and "=" in name):
            continue
        if listing[name]:
            yield from files_under(folder.child(name), f"{prefix}{name}/")
        else:
            yield prefix + name, folder.child(name)


def matching(pattern: Location) -> dict[str, Location]:
    """Return a glob's files, keyed by their paths below the last folder that has no wildcard."""
    root = pattern.parent
    found: dict[str, Location] = {}
    while root.has_pattern and not root.is_folder():
        root = root.parent
    for match in sorted(pattern.glob(), key=lambda match: natural_order(match.given)):
        path = match.path.removeprefix(root.path).replace(os.sep, "/").lstrip("/")
        if match.is_folder():
            found |= dict(files_under(match, path and f"{path}/"))
        elif not match.name.startswith(("_", ".")):
            found[path] = match
    return found


def is_partitioned_glob(pattern: Location) -> bool:
    parts = matching(pattern)
    return any(
        "=" in path.rpartition("/")[0] and _is_part(parts[path]) for path in islice(parts, 4)
    )


def parts_in(folder: Location, split: str | None) -> tuple[list[Term], dict[str, Parts]]:
    """Return the terms of `split`, and the parts of each split that they name, in natural order."""
    if folder.is_folder():
        _check_is_plain(folder)
        found = dict(files_under(folder))
    else:
        found = matching(folder)
    parts = {path: file for path, file in found.items() if _is_part(file)}
    if not parts:
        raise FileNotFoundError(errno.ENOENT, "there are no Parquet files here", str(folder))
    splits = _splits(list(parts))
    by_value: dict[str, list[str]] = {}
    for path in parts if split not in (None, ALL) else ():
        if value := re.search("(?:^|/)split=([^/]*)/", path):
            by_value.setdefault(value[1], []).append(path)
    if split is None and len(splits) > 1:
        warn_of_mixed_splits(folder, list(splits))
    if split is None or split == ALL:
        terms, splits = [Term(ALL)], {ALL: list(parts)}
    elif not (splits := splits | by_value):
        raise ValueError(f"{folder} has no split {split!r}. Its parts are not named by split.")
    else:
        terms = resolved(split, splits, folder)
    chosen = {term.name: {path: parts[path] for path in splits[term.name]} for term in terms}
    # Hugging Face once put a hash after the count.
    names = [
        re.sub(r"(-of-\d+)-[0-9a-f]+\.", r"\1.", path) for each in chosen.values() for path in each
    ]
    for pattern, cause in numbering_faults(names, set(names)):
        warn(UserWarning(f"{folder.child(pattern)}: {cause}"))
    return terms, chosen


def _check_is_plain(folder: Location) -> None:
    listing = folder.listing()
    kinds = [kind for name, kind in _LOGS.items() if name in listing]
    if any(".metadata.json" in name for name in folder.child("metadata").listing()):
        kinds.append("Iceberg")
    if kinds:
        raise TFRecordError(
            f"it is a table of {kinds[0]}'s, whose files also hold rows that were deleted.",
            hint="Open it with its own library or DuckDB, and give `write` the Arrow stream.",
            path=str(folder),
        )
    warn_if_unfinished(folder)


def warn_if_unfinished(folder: Location) -> None:
    listing = folder.listing()
    if "_temporary" in listing and "_SUCCESS" not in listing:
        cause = "the job that writes it is under way or has failed, so parts may be missing."
        warn(UserWarning(f"{folder}: {cause}"))


def _splits(paths: list[str]) -> dict[str, list[str]]:
    """Group the parts by a folder such as `train`, or else by their names."""
    by_folder: dict[str, list[str]] = {}
    for path in paths:
        folders = [name for name in path.split("/")[:-1] if "=" not in name]
        if name := next(filter(is_split_name, folders), None):
            by_folder.setdefault(name, []).append(path)
    found = families(dict.fromkeys(map(os.path.basename, paths)))
    if by_folder or not are_splits(found):
        return by_folder
    split_of = {name: split for split, names in found.items() for name in names}
    return {s: [p for p in paths if split_of[os.path.basename(p)] == s] for s in found}


def partition_values(paths: list[str]) -> tuple[list[Any], list[dict[str, Any]]]:
    """Return a field for each `NAME=` among the folders, and each part's values.

    pyarrow's own guess would read the code `007` as 7, so the types are chosen here.
    """
    from urllib.parse import unquote  # Late: it is slow to import.

    import pyarrow

    folders = [path.rpartition("/")[0] for path in paths]
    steps = [step for folder in dict.fromkeys(folders) for step in folder.split("/") if "=" in step]
    names = list(dict.fromkeys(unquote(step.partition("=")[0]) for step in steps))
    if not names:
        return [], [{} for _ in paths]
    reader = require("pyarrow.dataset", "A partitioned folder")
    hive = reader.HivePartitioning(pyarrow.schema([(name, pyarrow.string()) for name in names]))
    values = [reader.get_partition_keys(hive.parse(f"/{folder}/part")) for folder in folders]
    fields = []
    for name in names:
        filled = [each for each in values if each.get(name) is not None]
        is_number = bool(filled) and all(_WHOLE_NUMBER.fullmatch(each[name]) for each in filled)
        for each in filled if is_number else ():
            each[name] = int(each[name])
        fields.append(pyarrow.field(name, pyarrow.int64() if is_number else pyarrow.string()))
    return fields, values
