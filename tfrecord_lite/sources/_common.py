"""What the file sources share."""

from __future__ import annotations

import errno
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import TypeVar

from .._errors import SchemaError, located
from .._schema.errors import check_names
from .._schema.inputs import uniquely_named
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate

_Value = TypeVar("_Value")

Names = Iterable[str] | None


def existing_file(path: PathLike, storage_options: StorageOptions) -> Location:
    location = locate(path, storage_options)
    if location.stamp() is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(location))
    return location


class Choice(Iterable[str]):
    """A selection of columns: `keep` them, or all if that is None, and then `drop` some.

    A name also selects the fields under it. It is accepted wherever `Names` is.
    """

    def __init__(self, keep: Names, drop: Iterable[str] = ()) -> None:
        self.keep = None if keep is None else [keep] if isinstance(keep, str) else list(keep)
        self.drop = list(drop)
        self.dropped: set[str] = set()  # Those of `drop` that some source has had.

    @staticmethod
    def of(columns: Names) -> Choice:
        return columns if isinstance(columns, Choice) else Choice(columns)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keep or ())

    @property
    def is_all(self) -> bool:
        return self.keep is None and not self.drop

    def among(self, available: Collection[str]) -> list[str]:
        """Return the chosen names in the order given. Any that is not there is left out."""
        gone = {key: _meant_by(key, available) for key in self.drop}
        self.dropped.update(filter(gone.__getitem__, gone))
        kept = (
            available if self.keep is None else (n for k in self for n in _meant_by(k, available))
        )
        unwanted = set(chain.from_iterable(gone.values()))
        return [name for name in dict.fromkeys(kept) if name not in unwanted]

    def check(self, available: Collection[str], path: object = None) -> None:
        check_names([key for key in self if not _meant_by(key, available)], available, path)

    def reaches(self, name: str) -> bool:
        """Tell whether a column, or any field under it, may be chosen."""
        if name in self.drop:
            self.dropped.add(name)
            return False
        return self.keep is None or any(_is_under(name, k) or _is_under(k, name) for k in self)


def _is_under(name: str, key: str) -> bool:
    return name == key or name.startswith(f"{key}/")


def _meant_by(key: str, available: Collection[str]) -> list[str]:
    return [key] if key in available else [name for name in available if _is_under(name, key)]


def chosen(
    available: Mapping[str, _Value] | Iterable[tuple[str, _Value]], columns: Names, path: object
) -> dict[str, _Value]:
    """Return the named columns in the order given, or all of them.

    No two of those may share a name.
    """
    pairs = list(available.items() if isinstance(available, Mapping) else available)
    there, choice = dict.fromkeys(name for name, _ in pairs), Choice.of(columns)
    names = dict.fromkeys(choice.among(there))
    try:
        choice.check(there)
        selected = uniquely_named(pair for pair in pairs if pair[0] in names)
    except SchemaError as error:
        raise located(error, path=None if path is None else str(path)) from None
    return {name: selected[name] for name in names}
