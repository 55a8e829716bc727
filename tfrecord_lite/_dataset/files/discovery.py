"""From what the user names (files, folders, globs, URLs) to shards and their manifests."""

from __future__ import annotations

import errno
import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial, reduce
from typing import NamedTuple

from ..._errors import TFRecordError, warn, without_place
from ..._hints import Hint
from ..._storage.damage import Damage
from ..._storage.fs.file_types import NEIGHBOURS, fix_for, looks_like
from ..._storage.fs.local import Location, PathLike, StorageOptions, is_pattern
from ..._storage.fs.remote import locate
from ..._storage.names import (
    FOLDER_MANIFEST,
    FOLDER_STAGING,
    is_hidden,
    is_plain_name,
    is_side_file,
    is_surely_shard,
    manifest_names,
    natural_order,
)
from ..tfds.folder import INFO_FILE, TfdsFolder
from .earth_engine import exports_in
from .families import at_count, families, is_split_name, numbering_faults
from .manifest import BadManifest, Manifest, current_manifest, manifest_of_file
from .shard import Listed, Shard
from .split_expressions import ALL, EVERY_SPLIT, Term, is_plain, terms_in
from .splits import Splits, false_if_refused, find_splits, tfds_folder

Paths = PathLike | Iterable[PathLike]

_SPLIT = Hint("split=", "from_split=", "--split (in convert, --from-split)")
# TFDS may keep the same records in these formats too.
_OTHER_TFDS_FORMAT = re.compile(r"\.(array_record|riegeli|parquet)-\d+-of-\d+")
MISSING_SHARD = "the manifest lists this shard, but it is missing."
EXTRA_SHARD = "the folder's manifest does not list this shard. Move it away, or open it by name."


def _nothing_at(location: Location, why: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, why, str(location))


class NeedsSplit(FileNotFoundError):
    """The folder has no records of its own, but has splits."""


class MixedSplitsWarning(UserWarning):
    pass


def _is_subfolder(folder: Location, name: str) -> bool:
    return is_plain_name(name) and folder.child(name).is_folder()


def _inside(folder: Location, path: str) -> Location:
    return reduce(lambda parent, name: parent.child(name), filter(None, path.split("/")), folder)


class ChosenSplits(NamedTuple):
    """What `split=` chose in one folder: its terms, and the shards of each split that they name."""

    terms: list[Term]
    shards: dict[str, list[Shard]]


class Discovery:
    """Finds the shards at some paths.

    Missing or extra shards and bad manifests go to `report`, which may raise. A doubt that comes
    only from file names or TFDS's lists is a warning, or with `strict` is reported too.
    With `quiet` there are no warnings.
    """

    def __init__(
        self,
        report: Callable[[Damage], None],
        storage_options: StorageOptions,
        *,
        strict: bool = False,
        quiet: bool = False,
    ) -> None:
        self._quiet = quiet
        self._report, self._storage_options, self._strict = report, storage_options, strict
        self._folder_manifests: dict[str, Manifest | None] = {}
        self._closed_folders: set[str] = set()
        self.named: list[Location] = []
        self.tfds: list[TfdsFolder | None] = []  # For each path, if a split was asked for.
        self.chosen: list[ChosenSplits] = []  # The same.

    def find(self, paths: Paths, split: str | None = None) -> list[Shard]:
        named = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
        if not named:
            raise FileNotFoundError(errno.ENOENT, "the list of paths is empty")
        if not isinstance(split, str | None):
            raise TypeError(f"split must be a name, not {split!r}")
        self.named = [locate(path, self._storage_options) for path in named]
        find = self._at if split is None else partial(self.in_split, split=split)
        return [shard for location in self.named for shard in find(location)]

    def splits_of(self, folder: Location) -> Splits:
        return find_splits(folder, self._manifest_in)

    def in_split(self, folder: Location, split: str) -> list[Shard]:
        """Return the shards of the splits that a name or an expression names, each once."""
        if false_if_refused(folder.is_folder):
            splits = find_splits(folder, self._manifest_in, split)
            terms = splits.terms(split)
        else:  # On the web, or with no right to list, its subfolders may still have manifests.
            is_name = false_if_refused(partial(_is_subfolder, folder, split))
            terms = [Term(split)] if is_name else terms_in(split)
            splits = Splits(folder, {term.name: None for term in terms})
            if not is_name and not all(_is_subfolder(folder, term.name) for term in terms):
                self._at(folder)  # It raises if nothing is there, or if it is refused.
                raise ValueError(f"{_SPLIT} needs a folder, and {folder} is none")
        if self._strict and not is_plain(terms):
            raise ValueError(
                f"this works on whole files, so {split!r} cannot have slices or repeats"
            )
        is_every = split in (ALL, EVERY_SPLIT) and split not in splits.files
        found = {t.name: self.of_split(splits, t.name, asked_for=not is_every) for t in terms}
        for name in [split] if is_every else found:
            if not any(found.values()) or not found.get(name, True):
                raise _nothing_at(
                    splits.folder, f"none of the shards of the split {name!r} is here"
                )
        self.tfds.append(splits.tfds)
        self.chosen.append(ChosenSplits(terms, found))
        return [shard for shards in found.values() for shard in shards]

    def of_split(self, splits: Splits, name: str, *, asked_for: bool) -> list[Shard]:
        if splits.tfds:
            return self._listed(splits.tfds, name, asked_for=asked_for)
        if (files := splits.files[name]) is None:
            return self._in_folder(splits.folder.child(name))
        return list(self._chosen(splits.folder, set(files).__contains__))

    def _listed(self, tfds: TfdsFolder, name: str, *, asked_for: bool) -> list[Shard]:
        """Return the shards that TFDS lists for a split. A download may lack whole splits."""
        split, manifest = tfds.splits[name], self._manifest_in(tfds.location)
        listing = cache(lambda inner: _inside(tfds.location, inner).listing())
        shards: list[Shard] = []
        missing: list[Shard] = []
        for index, path in enumerate(split.files):
            inner, _, file = path.rpartition("/")
            own = manifest if manifest and path in manifest.by_name else None
            shard = Shard(_inside(tfds.location, inner), file, own)
            if split.records:
                size = split.stored_bytes and split.stored_bytes * split.records[index] // sum(
                    split.records
                )
                shard.listed = Listed(split.records[index], size)
            # A web server lists nothing, so there a missing shard shows only when it is read.
            is_here = (
                file in listing(inner) or not listing("") or (shard.entry and shard.entry.staged)
            )
            (shards if is_here else missing).append(shard)
        if missing and not shards:
            cause = f"it lists the split {name!r}, and none of its shards is here."
            if self._strict or not asked_for:
                self._doubt(tfds.location.child(INFO_FILE), cause)
            return []
        for shard in missing:
            self._report(
                Damage(
                    str(shard.location),
                    None,
                    None,
                    0,
                    f"{INFO_FILE} lists this shard, but it is missing.",
                )
            )
        return shards

    def _doubt(self, location: Location, cause: str) -> None:
        if self._strict:
            self._report(Damage(str(location), None, None, 0, cause))
        elif not self._quiet:
            warn(UserWarning(f"{location}: {cause}"))

    def _at(self, location: Location) -> list[Shard]:
        if location.is_folder():
            return self._in_folder(location)
        exists = location.stamp() is not None
        if not exists and location.parent.has_pattern and not location.parent.is_folder():
            return self._matching(location)
        shard = self._one_file(location, None)
        if exists or (shard.entry and shard.entry.staged):
            return [shard]
        if is_pattern(location.name):
            return self._matching(location)
        if names := at_count(location.name):
            return self._numbered(location, names)
        raise _nothing_at(location, os.strerror(errno.ENOENT))

    def _numbered(self, named: Location, names: list[str]) -> list[Shard]:
        folder, listing = named.parent, named.parent.listing()
        # A web server lists nothing.
        here = [name for name in names if name in listing] if listing else names
        if not here or not folder.child(here[0]).stamp():
            raise _nothing_at(named, f"there are no shards with names such as {names[0]}")
        for pattern, cause in numbering_faults(here, set(here)):
            self._report(Damage(str(folder.child(pattern)), None, None, 0, cause))
        return [self._one_file(folder.child(name), listing) for name in here]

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
        folder, manifest, refusal = file.parent, None, None
        readers = [partial(self._manifest_in, folder)]
        if listing is None or not listing.keys().isdisjoint(manifest_names(file.name)):
            readers.insert(0, partial(self._unless_damaged, partial(manifest_of_file, file)))
        for read in readers:
            try:
                manifest = manifest or read()
            except PermissionError as error:
                # With a signed URL or no right to list, even what is not there is refused.
                if not file.is_remote or listing is not None:
                    raise
                refusal = error
        if refusal and not manifest and str(folder) not in self._closed_folders:
            self._closed_folders.add(str(folder))
            cause = f"{refusal.strerror} to a manifest, if there is one, so the schema is inferred"
            warn(UserWarning(f"{file}: {cause}."))
        name = manifest and manifest.name_of(file)
        return Shard(folder, name or file.name, manifest if name else None).at(file)

    def _in_folder(self, folder: Location) -> list[Shard]:
        listed = self._as_tfds_lists_them(folder) if self._strict else None
        shards = list(self._chosen(folder, lambda name: True, check_numbers=listed is None))
        if listed is not None:
            return list({shard.location.path: shard for shard in [*shards, *listed]}.values())
        if not shards and self._manifest_in(folder) is None:
            listing = folder.listing()
            if FOLDER_STAGING in listing:
                raise _nothing_at(folder, "a write here is under way, or was interrupted")
            if (not listing or any(listing.values())) and (
                splits := list(self.splits_of(folder).files)
            ):
                if self._strict:
                    return self.in_split(folder, EVERY_SPLIT)
                why = f"the folder holds the splits {splits}. Choose one with {_SPLIT}"
                raise NeedsSplit(errno.ENOENT, why, str(folder))
            inner = sorted(name for name, is_folder in listing.items() if is_folder)[:5]
            hint = f"; its subfolders ({', '.join(inner)}) are not searched" if inner else ""
            for name in folder.child(inner[0]).listing() if inner else ():
                if (file_type := looks_like(b"", name)) in NEIGHBOURS:
                    hint = f", only {file_type}. {fix_for(file_type)}".rstrip(".")
            raise _nothing_at(folder, f"the folder holds no record files{hint}")
        if not (self._strict or self._quiet):
            _warn_if_mixed(folder, [shard.name for shard in shards])
        return shards

    def _as_tfds_lists_them(self, folder: Location) -> list[Shard] | None:
        try:
            tfds = tfds_folder(folder, self._manifest_in(folder))
        except TFRecordError as error:
            self._report(Damage(str(error.path), None, None, 0, without_place(error)))
            return None
        if tfds is None or self._manifest_in(folder):  # The manifest says all that, and more.
            return None
        shards = [s for name in tfds.splits for s in self._listed(tfds, name, asked_for=False)]
        listed = {shard.name for shard in shards}
        others = [n for n in folder.listing() if n not in listed and "-of-" in n]
        for name in sorted(filter(lambda name: is_surely_shard(folder.child(name)), others)):
            self._doubt(folder.child(name), f"{INFO_FILE} does not list this shard.")
        return shards

    def _chosen(
        self, folder: Location, is_chosen: Callable[[str], bool], *, check_numbers: bool = True
    ) -> Iterator[Shard]:
        """Yield the shards of a folder whose names are chosen, checked against its manifest."""
        manifest = self._manifest_in(folder)
        try:
            listing = folder.listing()
        except PermissionError:
            if manifest is None or not folder.is_remote:
                raise
            listing = {}
        own = {*manifest.by_name, *(manifest.replaced or ())} if manifest else set()
        for entry in manifest.shards if manifest else ():
            if not is_chosen(entry.name):
                continue
            # A web server lists nothing, so there a missing shard shows only when it is read.
            if entry.name in listing or entry.staged or not listing:
                yield Shard(folder, entry.name, manifest)
            else:
                manifest.check_current()  # type: ignore[union-attr]
                self._report(
                    Damage(str(folder.child(entry.name)), None, None, entry.bytes, MISSING_SHARD)
                )
        others = [name for name, is_folder in listing.items() if not is_folder and name not in own]
        if INFO_FILE in listing and any(".tfrecord-" in name for name in listing):
            others = [name for name in others if not _OTHER_TFDS_FORMAT.search(name)]
        chosen = sorted(filter(is_chosen, others), key=natural_order)
        if manifest is None and check_numbers:
            visible = [name for name in others if not is_hidden(name)]
            for pattern, cause in numbering_faults(visible, set(chosen)):
                self._doubt(folder.child(pattern), cause)
            for export in exports_in(folder, visible):
                if export.gaps() and all(map(is_chosen, export.files.values())):
                    self._doubt(export.mixer, f"its export lacks the files {export.gaps()}.")
        for name in chosen:
            file = folder.child(name)
            if manifest is None and not is_side_file(file):
                yield self._one_file(file, listing)
            elif manifest is not None and is_surely_shard(file) and not _is_new(name, manifest):
                manifest.check_current()
                self._report(Damage(str(file), None, None, 0, EXTRA_SHARD))

    def _matching(self, pattern: Location) -> list[Shard]:
        matches = sorted(pattern.glob(), key=lambda match: natural_order(match.given))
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


def _is_new(name: str, manifest: Manifest) -> bool:
    """Tell whether a shard was appended since the manifest was read."""
    is_same = manifest.location.stamp() == manifest.stamp
    now = None if is_same else current_manifest(manifest.location)
    return now is not None and name in now.by_name


def _warn_if_mixed(folder: Location, names: list[str]) -> None:
    found = families(names)
    if len(found) > 1 and (sum(map(is_split_name, found)) > 1 or folder.child(INFO_FILE).stamp()):
        warn_of_mixed_splits(folder, list(found))


def warn_of_mixed_splits(folder: Location, splits: list[str]) -> None:
    fix = f"Choose with {_SPLIT}, or ask for {ALL!r}."
    warn(MixedSplitsWarning(f"{folder}: the splits {splits} are read as one. {fix}"))
