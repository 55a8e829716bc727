"""The splits of a folder: TFDS's, subfolders as `convert` writes them, or families of shards."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from ..._errors import warn
from ..._storage.fs.local import Location
from ..._storage.names import is_hidden, is_surely_shard, natural_order
from ..tfds.folder import INFO_FILE, TfdsFolder
from .families import are_splits, families
from .manifest import Manifest
from .split_expressions import ALL, Term, resolved

ManifestIn = Callable[[Location], Manifest | None]

# With more subfolders than this, as in a folder of images, only a few are looked into at first.
_MOST_SUBFOLDERS, _FEW = 256, 8


class Splits(NamedTuple):
    """The splits of a folder.

    Each is a list of its files, or None for the subfolder of that name.
    """

    folder: Location
    files: dict[str, list[str] | None]
    tfds: TfdsFolder | None = None

    def terms(self, split: str) -> list[Term]:
        """Return the splits, or slices of them, that a name or an expression stands for."""
        if not self.files:
            raise ValueError(
                f"{self.folder} has no splits. It is no TFDS folder, and has neither subfolders "
                "of records nor shards with names such as train-00000-of-00004."
            )
        if split == ALL and ALL in self.files and len(self.files) > 1:
            cause = f"{ALL!r} is the name of one of its splits, so only that one is read."
            warn(UserWarning(f"{self.folder}: {cause} Join others to it with +."))
        return resolved(split, self.files, self.folder)


def tfds_folder(folder: Location, manifest: Manifest | None) -> TfdsFolder | None:
    return TfdsFolder.at(folder, manifest.side_file if manifest else folder.child)


def find_splits(folder: Location, manifest_in: ManifestIn, wanted: str | None = None) -> Splits:
    """Find a folder's splits. Among very many subfolders, only the `wanted` one may be listed."""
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
        return find_splits(versions[0], manifest_in, wanted)
    subfolders = _subfolders(folder)
    if len(subfolders) > _MOST_SUBFOLDERS:
        if wanted and listing.get(wanted) and _is_split(folder.child(wanted), manifest_in):
            return Splits(folder, {wanted: None})
        if not any(_is_split(each, manifest_in) for each in subfolders[:_FEW]):
            return Splits(folder, {})
    return Splits(folder, {each.name: None for each in subfolders if _is_split(each, manifest_in)})


def false_if_refused(ask: Callable[[], bool]) -> bool:
    try:
        return ask()
    except PermissionError:
        return False


def _subfolders(folder: Location) -> list[Location]:
    names = [name for name, is_folder in folder.listing().items() if is_folder]
    return [folder.child(name) for name in sorted(names, key=natural_order)]


def _is_passed_over(folder: Location) -> bool:
    """TFDS prepares a version in a folder with "incomplete" in its name."""
    return is_hidden(folder.name) or "incomplete" in folder.name


def _versions(folder: Location, depth: int) -> list[Location]:
    """Find TFDS's `VERSION` or `CONFIG/VERSION` under a dataset's folder."""
    found, subfolders = [], [each for each in _subfolders(folder) if not _is_passed_over(each)]
    for each in subfolders if len(subfolders) <= _MOST_SUBFOLDERS else ():
        if each.child(INFO_FILE).stamp():
            found += [each] if TfdsFolder.at(each, each.child) else []
        elif depth > 1:
            found += _versions(each, depth - 1)
    return found


def _is_split(folder: Location, manifest_in: ManifestIn) -> bool:
    """Tell whether a subfolder has records. One that we wrote counts whatever its name."""
    if _is_passed_over(folder):
        return false_if_refused(lambda: bool(manifest_in(folder)))  # As `.Trash-0` is.
    files = (name for name, is_folder in folder.listing().items() if not is_folder)
    return bool(manifest_in(folder)) or any(
        is_surely_shard(folder.child(n)) for n in islice(files, 64)
    )
