"""From what the user names (files, folders, globs, URLs) to shards and their manifests."""

from __future__ import annotations

import errno
import fnmatch
import os
from collections.abc import Callable, Iterable, Iterator

from ..._errors import without_place
from ..._storage.damage import Damage
from ..._storage.fs.local import Location, PathLike, StorageOptions, is_pattern
from ..._storage.fs.remote import locate
from ..._storage.names import (
    FOLDER_MANIFEST,
    FOLDER_STAGING,
    is_hidden,
    is_side_file,
    is_surely_shard,
    manifest_names,
    natural_order,
)
from .manifest import BadManifest, Manifest, current_manifest, manifest_of_file
from .shard import Shard

Paths = PathLike | Iterable[PathLike]

MISSING_SHARD = "the manifest lists this shard, but it is missing."
EXTRA_SHARD = "the folder's manifest does not list this shard. Move it away, or open it by name."


def _nothing_at(location: Location, why: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, why, str(location))


class Discovery:
    """Finds shards. Missing and extra ones, and bad manifests, go to `report`, which may raise."""

    def __init__(self, report: Callable[[Damage], None], storage_options: StorageOptions) -> None:
        self._report, self._storage_options = report, storage_options
        self._folder_manifests: dict[str, Manifest | None] = {}

    def find(self, paths: Paths) -> list[Shard]:
        named = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
        if not named:
            raise FileNotFoundError(errno.ENOENT, "the list of paths is empty")
        return [shard for path in named for shard in self._at(locate(path, self._storage_options))]

    def _at(self, location: Location) -> list[Shard]:
        if location.is_folder():
            return self._in_folder(location)
        exists = location.stamp() is not None
        if not exists and is_pattern(location.parent.shown) and not location.parent.is_folder():
            return self._matching(location)
        shard = self._one_file(location, None)
        if exists or (shard.entry and shard.entry.staged):
            return [shard]
        if is_pattern(location.name):
            return self._matching(location)
        raise _nothing_at(location, os.strerror(errno.ENOENT))

    def _unless_damaged(self, read: Callable[[], Manifest | None]) -> Manifest | None:
        try:
            return read()
        except BadManifest as error:
            self._report(Damage(str(error.path), None, None, 0, without_place(error)))
            return None

    def _manifest_in(self, folder: Location) -> Manifest | None:
        if folder.path not in self._folder_manifests:
            location = folder.child(FOLDER_MANIFEST)
            self._folder_manifests[folder.path] = self._unless_damaged(
                lambda: current_manifest(location)
            )
        return self._folder_manifests[folder.path]

    def _one_file(self, file: Location, listing: dict[str, bool] | None) -> Shard:
        manifest = None
        if listing is None or not listing.keys().isdisjoint(manifest_names(file.name)):
            manifest = self._unless_damaged(lambda: manifest_of_file(file))
        manifest = manifest or self._manifest_in(file.parent)
        return Shard(
            file.parent, file.name, manifest if manifest and file.name in manifest.by_name else None
        )

    def _in_folder(self, folder: Location) -> list[Shard]:
        shards = list(self._chosen(folder, lambda name: True))
        if not shards and self._manifest_in(folder) is None:
            listing = folder.listing()
            if FOLDER_STAGING in listing:
                raise _nothing_at(folder, "a write here is under way, or was interrupted")
            inner = sorted(name for name, is_folder in listing.items() if is_folder)[:5]
            hint = f"; its subfolders ({', '.join(inner)}) are not searched" if inner else ""
            raise _nothing_at(folder, f"the folder holds no record files{hint}")
        return shards

    def _chosen(self, folder: Location, is_chosen: Callable[[str], bool]) -> Iterator[Shard]:
        """Yield the shards of a folder whose names are chosen, checked against its manifest."""
        manifest, listing = self._manifest_in(folder), folder.listing()
        own = {*manifest.by_name, *(manifest.replaced or ())} if manifest else set()
        for entry in manifest.shards if manifest else ():
            if not is_chosen(entry.name):
                continue
            # A web server lists nothing, so there a missing shard shows only when it is read.
            if entry.name in listing or entry.staged or not listing:
                yield Shard(folder, entry.name, manifest)
            else:
                self._report(
                    Damage(str(folder.child(entry.name)), None, None, entry.bytes, MISSING_SHARD)
                )
        others = [name for name, is_folder in listing.items() if not is_folder and name not in own]
        for name in sorted(filter(is_chosen, others), key=natural_order):
            file = folder.child(name)
            if manifest is None and not is_side_file(file):
                yield self._one_file(file, listing)
            elif manifest is not None and is_surely_shard(file):
                self._report(Damage(str(file), None, None, 0, EXTRA_SHARD))

    def _matching(self, pattern: Location) -> list[Shard]:
        matches = sorted(pattern.glob(), key=lambda match: natural_order(match.shown))
        shards: list[Shard] = []
        visited: set[str] = set()
        listings = {match.parent.path: match.parent for match in matches}
        is_folder = {path: parent.listing() for path, parent in listings.items()}
        for match in matches:
            folder = match.parent
            if is_folder[folder.path].get(match.name, True):
                if pattern.name != "**" and not is_hidden(match.name):
                    shards += self._chosen(match, lambda name: True)
            elif folder.path not in visited and not folder.name.endswith(".staging"):
                visited.add(folder.path)
                shards += self._chosen(folder, lambda name: fnmatch.fnmatchcase(name, pattern.name))
        if not shards:
            raise _nothing_at(pattern, "no record file matches")
        # `a/**/*` finds a file both in its own right and through its folder.
        return list({shard.location.path: shard for shard in shards}.values())
