"""What the file sources share."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Mapping
from typing import TypeVar

from .._columns.forms import uniquely_named
from .._columns.misfits import check_names
from .._errors import SchemaError, located
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate

_Value = TypeVar("_Value")

Names = Iterable[str] | None


def existing_file(path: PathLike, storage_options: StorageOptions) -> Location:
    location = locate(path, storage_options)
    if location.stamp() is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(location))
    return location


def chosen(
    available: Mapping[str, _Value] | Iterable[tuple[str, _Value]], columns: Names, path: object
) -> dict[str, _Value]:
    """Return the named columns in the order given, or all of them.

    No two of those may share a name.
    """
    pairs = list(available.items() if isinstance(available, Mapping) else available)
    there = dict.fromkeys(name for name, _ in pairs)
    names = dict.fromkeys(
        there if columns is None else [columns] if isinstance(columns, str) else columns
    )
    try:
        check_names(names, there)
        selected = uniquely_named(pair for pair in pairs if pair[0] in names)
    except SchemaError as error:
        raise located(error, path=None if path is None else str(path)) from None
    return {name: selected[name] for name in names}
