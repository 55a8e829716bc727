"""The splits of a folder: TFDS's, subfolders as `convert` writes them, or families of shards."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from ..._storage.fs.local import Location
from ..._storage.names import is_hidden, is_surely_shard, natural_order
from ..tfds.folder import INFO_FILE, TfdsFolder
from .families import are_splits, families
from .manifest import Manifest

ALL = "all"
_MOST_SUBFOLDERS = 256  # A folder with more is no parent of splits or versions.


class Splits(NamedTuple):
    """The splits of a folder.

    Each is a list of its files, or None for the subfolder of that name.
    """

    folder: Location
    files: dict[str, list[str] | None]
    tfds: TfdsFolder | None = None

    def named(self, split: str) -> list[str]:
        """Return the splits that a name stands for."""
        if not self.files:
            raise ValueError(
                f"{self.folder} has no splits. It is no TFDS folder, and has neither subfolders "
                "of records nor shards with names such as train-00000-of-00004."
            )
        if split not in self.files and split != ALL:
            raise ValueError(f"{self.folder} has no split {split!r}. It has {list(self.files)}.")
        if split == ALL and ALL in self.files and len(self.files) > 1:
            raise ValueError(
                f"{ALL!r} means every split, and {self.folder} also has one of that name."
            )
        return list(self.files) if split == ALL else [split]


def tfds_folder(folder: Location, manifest: Manifest | None) -> TfdsFolder | None:
    return TfdsFolder.at(folder, manifest.side_file if manifest else folder.child)


def find_splits(folder: Location, manifest_in: Callable[[Location], Manifest | None]) -> Splits:
    manifest = manifest_in(folder)
    if tfds := tfds_folder(folder, manifest):
        return Splits(folder, {name: split.files for name, split in tfds.splits.items()}, tfds)
    listing = folder.listing()
    names = sorted((name for name in listing if not listing[name]), key=natural_order)
    names = (
        list(manifest.by_name)
        if manifest
        else [n for n in names if is_surely_shard(folder.child(n))]
    )
    if are_splits(found := families(names)):
        return Splits(folder, dict(found))
    if versions := _versions(folder, depth=2):
        if len(versions) > 1:
            shown = ", ".join(map(str, versions[:10]))
            raise ValueError(f"{folder} holds several TFDS datasets or versions. Name one: {shown}")
        return find_splits(versions[0], manifest_in)
    subfolders = (each for each in _subfolders(folder) if _has_records(each, manifest_in))
    return Splits(folder, {each.name: None for each in subfolders})


def _subfolders(folder: Location) -> list[Location]:
    names = [name for name, is_folder in folder.listing().items() if is_folder]
    # TFDS prepares a version in a folder with "incomplete" in its name.
    names = [name for name in names if not is_hidden(name) and "incomplete" not in name]
    return [
        folder.child(n) for n in sorted(names, key=natural_order) if len(names) <= _MOST_SUBFOLDERS
    ]


def _versions(folder: Location, depth: int) -> list[Location]:
    """Find TFDS's `VERSION` or `CONFIG/VERSION` under a dataset's folder."""
    found = []
    for each in _subfolders(folder):
        if each.child(INFO_FILE).stamp():
            found += [each] if TfdsFolder.at(each, each.child) else []
        elif depth > 1:
            found += _versions(each, depth - 1)
    return found


def _has_records(folder: Location, manifest_in: Callable[[Location], Manifest | None]) -> bool:
    files = (name for name, is_folder in folder.listing().items() if not is_folder)
    return bool(manifest_in(folder)) or any(
        is_surely_shard(folder.child(n)) for n in islice(files, 64)
    )
