"""What an append must keep of its dataset, and how it names its shards. `commit` adds them."""

from __future__ import annotations

import dataclasses
import errno
import re
from collections.abc import Mapping
from typing import Any

from .._dataset.files.manifest import Manifest, current_manifest
from .._errors import SchemaError, TFRecordError
from .._hints import hint, option
from .._schema.errors import not_in_dataset
from .._schema.feature import Feature, meaning_of
from .._storage.fs.local import Location
from .._storage.names import FOLDER_MANIFEST
from .meanings import check_meanings_fit
from .output import Output
from .shards import SUFFIXES

_NUMBERED = re.compile(r"(?P<stem>.*?)(?P<index>\d{1,9})(-of-\d+)?(?P<suffix>\D*)")


class Overtaken(TFRecordError, OSError):
    """An append lost a race. Like one that finds the dataset locked, it can be tried again."""

    errno = errno.EBUSY


def join(output: Output, declared: Mapping[str, Feature]) -> dict[str, Feature] | None:
    """Prepare an append: take the dataset's compression, and return the features it must have.

    Return None if this is no append, or if the dataset is empty and has no features. No lock is
    held yet, so the commit calls `check_unchanged`.
    """
    old = current_manifest(output.folder.child(FOLDER_MANIFEST)) if output.append else None
    output.joined = old
    if old is None:
        if output.append:
            _check_has_no_splits(output.folder)
        return None
    path, compression = str(output.location), output.options.compression
    if old.side_files or old.features is None:
        why = "TFDS's files list its shards" if old.side_files else "its records have no schema"
        raise TFRecordError(f"nothing can be appended to it, since {why}.", path=path)
    if compression not in (None, old.compression):
        raise ValueError(f"{path} has the compression {old.compression}, so an append must too")
    output.options = dataclasses.replace(output.options, compression=old.compression)
    check_metadata(old.metadata, output.metadata, path)
    if not old.features and not any(shard.records for shard in old.shards):
        return None
    check_features(old.features, declared)
    check_meanings_fit(old.features, declared)
    return dict(old.features)


def _check_has_no_splits(folder: Location) -> None:
    inner = sorted(name for name, is_folder in folder.listing().items() if is_folder)
    if splits := [name for name in inner if folder.child(name).child(FOLDER_MANIFEST).stamp()]:
        fix = hint("Append to one of them, or to all with {}.", option("split", library="convert"))
        raise TFRecordError(f"it holds the splits {splits}.", path=str(folder), hint=fix)


def check_metadata(kept: Mapping[str, Any], given: Mapping[str, Any], path: str) -> None:
    for key, value in given.items():
        if key not in kept or kept[key] != value:
            has = f"{kept[key]!r:.200}" if key in kept else "none"
            cause = f"an append keeps the metadata. For {key!r} it has {has}, not {value!r:.200}."
            raise SchemaError(cause, path=path)


def check_features(kept: Mapping[str, Feature], given: Mapping[str, Feature]) -> None:
    for name, feature in given.items():
        if name not in kept:
            raise not_in_dataset(name)
        if feature != kept[name]:
            cause = f"an append keeps the schema, in which it is {kept[name]} and not {feature}."
            raise SchemaError(cause, feature=name)


def check_unchanged(output: Output, old: Manifest | None) -> None:
    """Refuse if the dataset is no longer of the form that the new records were encoded for."""

    def form(manifest: Manifest | None) -> object:
        features = (manifest and manifest.features) or {}
        meanings = list(map(meaning_of, features.values()))
        return manifest and (manifest.compression, manifest.side_files, features, meanings)

    if form(output.joined) != form(old):
        cause = "another writer made or replaced the dataset meanwhile. Nothing was appended."
        raise Overtaken(cause, path=str(output.location))


def name_template(old: Manifest) -> tuple[str, int]:
    """Return a format string for the next shards, and the first one's index.

    They go on from the old names where those are numbered, so that the same glob finds them all,
    in order. They have no `-of-`, since the old names keep their count.
    """
    names = [shard.name for shard in old.shards]
    matches = list(filter(None, map(_NUMBERED.fullmatch, names)))
    if len(matches) == len(names) and len({(m["stem"], m["suffix"]) for m in matches}) == 1:
        first, last = int(matches[0]["index"]), matches[-1]
        if first < 2 and [int(m["index"]) - first for m in matches] == list(range(len(names))):
            stem, suffix = (re.sub("([{}])", r"\1\1", last[part]) for part in ("stem", "suffix"))
            return f"{stem}{{index:0{len(last['index'])}d}}{suffix}", first + len(names)
    return "part-{index:05d}.tfrecord" + SUFFIXES[old.compression], len(names)
