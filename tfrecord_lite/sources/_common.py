"""What the file sources share."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Mapping
from typing import TypeVar

from .._errors import SchemaError
from .._storage.location import Location, PathLike, StorageOptions
from .._storage.remote import locate

_Value = TypeVar("_Value")

Names = Iterable[str] | None


def existing_file(path: PathLike, storage_options: StorageOptions) -> Location:
    location = locate(path, storage_options)
    if location.stamp() is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(location))
    return location


def file_fingerprint(location: Location) -> str:
    return repr((location.path, location.stamp()))


def chosen(available: Mapping[str, _Value], columns: Names, path: object) -> dict[str, _Value]:
    """The named columns in the order given, or all of them."""
    names = (
        list(available) if columns is None else [columns] if isinstance(columns, str) else columns
    )
    selected = {}
    for name in names:
        if name not in available:
            raise SchemaError(
                f"there is no such column. There are {list(available)}.",
                path=None if path is None else str(path),
                feature=name,
            )
        selected[name] = available[name]
    return selected
