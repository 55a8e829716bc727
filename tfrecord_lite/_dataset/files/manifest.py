"""The manifest: a dataset's schema, shards and metadata. `docs/format.md` is its specification."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..._codec.frame import FRAME_OVERHEAD
from ..._encoding.schema import Schema, features_from_json
from ..._errors import SchemaError, TFRecordError
from ..._schema.feature import Feature, layout_of, meaning_of, with_meaning
from ..._schema.feature_json import feature_to_json
from ..._schema.meaning import Meaning
from ..._schema.meaning_in_metadata import CLASS_NAMES, KEYS, with_meanings_from
from ..._storage.compression import Compression, parse_compression
from ..._storage.fs.local import Location, Stamp
from ..._storage.limited_files import check_depth, read_limited, too_deep
from ..._storage.names import (
    DECISION,
    FOLDER_MANIFEST,
    FOLDER_STAGING,
    PREPARED_MANIFEST,
    folded,
    is_plain_name,
    manifest_names,
    staging_name,
    table_beside,
)
from ..tfds.folder import METADATA_KEY, with_descriptions_from

FORMAT_VERSION = 2

_COMPLETE = "meanings_complete"  # Then nothing is to be taken from the metadata.
_NEVER_CURRENT = Stamp(-1, 0.0, "")
_MOST_INFLATION = 1100  # Deflate cannot shrink anything by more than 1,032 times.


class BadManifest(TFRecordError):
    """The manifest is damaged. The shards may still be read without it."""


@dataclass(frozen=True, slots=True)
class ShardEntry:
    """What a manifest says of one shard."""

    name: str
    records: int
    bytes: int
    checksum: int
    ends: int | None = None  # A checksum of the file's two ends. The first release wrote none.
    raw_bytes: int | None = None  # If compressed.
    frame_bytes: int | None = None  # If all frames have one size.
    members: str | None = None  # Gzip members as "bytes:records bytes:records ...".
    staged: str | None = None  # Its name in the staging folder, until it is renamed.

    def to_json(self) -> dict[str, Any]:
        fields = ((name, getattr(self, name)) for name in self.__slots__)
        return {name: value for name, value in fields if value is not None}

    @staticmethod
    def from_json(fields: Any) -> ShardEntry:
        entry = ShardEntry(*map(fields.get, ShardEntry.__slots__))
        for name in (entry.name, entry.staged or "staged"):
            if not is_plain_name(name):
                raise ValueError(f"the shard name {name!r} is not a plain file name")
        raw_bytes = entry.bytes if entry.raw_bytes is None else entry.raw_bytes
        counts = (entry.records, entry.bytes, entry.checksum, raw_bytes, entry.frame_bytes or 0)
        if (
            set(map(type, counts)) != {int}
            or min(counts) < 0
            or not entry.records * FRAME_OVERHEAD <= raw_bytes <= entry.bytes * _MOST_INFLATION
            or raw_bytes >= 2**62
            or (entry.frame_bytes is not None and entry.frame_bytes * entry.records != raw_bytes)
            or not isinstance(entry.members, str | None)
            or not isinstance(entry.ends, int | None)
        ):
            raise ValueError(f"the counts and sizes of {entry.name!r} do not fit together")
        return entry


@dataclass(frozen=True)
class Manifest:
    """While `replaced` is not None, the write is committed but its renames are not yet done."""

    location: Location
    shards: list[ShardEntry]
    features: Mapping[str, Feature] | None  # None if the records were copied unread.
    compression: Compression
    metadata: dict[str, Any] = field(default_factory=dict)
    replaced: list[str] | None = None
    stamp: Stamp | None = None
    decided_by: str | None = None  # The file whose presence commits this and its sister datasets.
    # Other files that are committed with the shards, each with its staged name until it is renamed.
    side_files: dict[str, str | None] = field(default_factory=dict)
    staged_table: str | None = None  # The table file's name in the staging folder.

    @cached_property
    def by_name(self) -> dict[str, ShardEntry]:
        return {entry.name: entry for entry in self.shards}

    @property
    def staging(self) -> Location:
        of_folder = self.location.name == FOLDER_MANIFEST
        name = FOLDER_STAGING if of_folder else staging_name(self.shards[0].name)
        return self.location.parent.child(name)

    def side_file(self, name: str) -> Location:
        """Return where a file beside the shards is now, which may still be the staging folder."""
        staged = (
            self.staging.child(str(self.side_files[name])) if self.side_files.get(name) else None
        )
        return staged if staged and staged.stamp() else self.location.parent.child(name)

    def table_file(self) -> Location:
        """Return where its table of blocks is now, if it has one."""
        staged = self.staging.child(self.staged_table) if self.staged_table else None
        return staged if staged and staged.stamp() else table_beside(self.location)

    def after_renames(self) -> Manifest:
        """Return this manifest as it will be once its shards have their final names."""
        shards = [dataclasses.replace(entry, staged=None) for entry in self.shards]
        return dataclasses.replace(
            self,
            shards=shards,
            replaced=None,
            decided_by=None,
            staged_table=None,
            side_files=dict.fromkeys(self.side_files),
        )

    def to_bytes(self) -> bytes:
        """Write it as JSON, with a line for each shard and feature."""

        def block(brackets: str, lines: list[str]) -> str:
            return brackets[0] + ",".join(f"\n  {line}" for line in lines) + "\n " + brackets[1]

        features = (self.features or {}).items()
        schema = [f"{json.dumps(name)}: {json.dumps(feature_to_json(f))}" for name, f in features]
        fields = {
            "format_version": str(
                max((layout_of(f).format_version for _, f in features), default=1)
            ),
            "shards": block("[]", [json.dumps(entry.to_json()) for entry in self.shards]),
            "compression": json.dumps(self.compression),
            "schema": "null" if self.features is None else block("{}", schema),
            "metadata": json.dumps(self.metadata),
        }
        meanings = {name: meaning_of(feature).to_json() for name, feature in features}
        if lines := [
            f"{json.dumps(n)}: {json.dumps(each)}" for n, each in meanings.items() if each
        ]:
            fields["meanings"] = block("{}", lines)
        if not self.metadata.keys().isdisjoint([*KEYS, METADATA_KEY]):
            fields[_COMPLETE] = "true"
        if self.side_files:
            fields["side_files"] = json.dumps(self.side_files)
        if self.replaced is not None:
            fields["replaced"] = json.dumps(self.replaced)
        if self.staged_table is not None:
            fields["staged_table"] = json.dumps(self.staged_table)
        if self.decided_by is not None:
            fields["decided_by"] = json.dumps(self.decided_by)
        lines = [f' "{name}": {value}' for name, value in fields.items()]
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()

    def name_of(self, file: Location) -> str | None:
        """Return the name under which it lists a file. Some file systems ignore a name's case."""
        if file.name in self.by_name:
            return file.name
        alike = None if file.is_remote else self._by_folded_name.get(folded(file.name))
        return alike if alike and file.parent.child(alike).stamp() == (file.stamp() or ()) else None

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {folded(name): name for name in self.by_name}

    def check_current(self) -> None:
        """Raise if the dataset was replaced. A manifest changes before any of its shards does."""
        if self.location.stamp() == self.stamp:
            return
        current = current_manifest(self.location)
        if current is None or not set(self.after_renames().shards) <= set(
            current.after_renames().shards
        ):
            raise TFRecordError(
                "the dataset was replaced or removed after it was opened.",
                hint="Open it again.",
                path=str(self.location),
            )
        vars(self)["stamp"] = current.stamp


def current_manifest(location: Location) -> Manifest | None:
    """Read the manifest here or, in a folder, one that is committed but not yet in its place."""
    prepared = prepared_manifest(location.parent) if location.name == FOLDER_MANIFEST else None
    if prepared is None or not location.parent.parent.child(str(prepared.decided_by)).stamp():
        return read_manifest(location)
    return dataclasses.replace(prepared, location=location, stamp=_NEVER_CURRENT)


def prepared_manifest(folder: Location) -> Manifest | None:
    try:
        return read_manifest(folder.child(FOLDER_STAGING).child(PREPARED_MANIFEST))
    except (FileNotFoundError, PermissionError, BadManifest):
        return None  # It has just been moved, is not ours to see, or is still being written.


def read_manifest(location: Location) -> Manifest | None:
    stamp = location.stamp()
    if stamp is None:
        return None
    content = read_limited(location, stamp)
    try:
        return _parse(json.loads(content), location, stamp)
    except RecursionError:
        raise too_deep(str(location)) from None
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        if type(error) is TFRecordError:
            raise
        if location.stamp() != stamp:  # It was replaced while it was read.
            return read_manifest(location)
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise BadManifest(
            f"the manifest is damaged: {reason}.",
            hint="Remove it to read the shards without it.",
            path=str(location),
        ) from None


def _parse(fields: Any, location: Location, stamp: Stamp) -> Manifest:
    version = fields["format_version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its format_version is {version!r}")
    if version > FORMAT_VERSION:
        raise TFRecordError(
            f"its format_version is {version}, and this release reads up to {FORMAT_VERSION}.",
            hint="Upgrade tfrecord_lite.",
            path=str(location),
        )
    check_depth({key: value for key, value in fields.items() if key != "shards"}, str(location))
    manifest = Manifest(
        location,
        [ShardEntry.from_json(entry) for entry in fields["shards"]],
        None if fields["schema"] is None else _features(fields),
        parse_compression(fields["compression"]),
        dict(fields["metadata"]),
        fields.get("replaced"),
        stamp,
        fields.get("decided_by"),
        dict(fields.get("side_files", {})),
        fields.get("staged_table"),
    )
    if not manifest.shards or len(manifest.by_name) != len(manifest.shards):
        raise ValueError("it must list each shard once")
    if not all(
        map(
            is_plain_name,
            [
                *(manifest.replaced or ()),
                *manifest.side_files,
                *filter(None, [*manifest.side_files.values(), manifest.staged_table]),
            ],
        )
    ):
        raise ValueError("the name of a replaced shard or a side file is not a plain file name")
    if manifest.decided_by is not None and not DECISION.fullmatch(manifest.decided_by):
        raise ValueError(f"it is decided by {manifest.decided_by!r}, which is no file of ours")
    return manifest


def _features(fields: Any) -> dict[str, Feature]:
    features = dict(Schema(features_from_json(fields["schema"])))
    for name, each in fields.get("meanings", {}).items():
        if name in features:
            features[name] = with_meaning(features[name], Meaning.from_json(each))
    if fields.get(_COMPLETE):
        return features
    # Older manifests have some meanings in the metadata alone, and the oldest all of them.
    metadata = dict(fields["metadata"])
    if "meanings" in fields:
        metadata.pop(CLASS_NAMES, None)
    return with_all_meanings_from(metadata, features)


def with_all_meanings_from(
    metadata: Mapping[str, Any], features: Mapping[str, Feature]
) -> dict[str, Feature]:
    """Give features the class names, arithmetic and TFDS descriptions that the metadata has."""
    return with_meanings_from(metadata, with_descriptions_from(metadata, features))


def checked_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    """Copy the user's metadata through JSON, as it will be read back."""

    def plain(value: object) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        copy: dict[str, Any] = json.loads(
            json.dumps(dict(metadata or {}), default=plain, allow_nan=False)
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise SchemaError(f"metadata must be a mapping that JSON can hold: {error}") from None
    check_depth({"metadata": copy}, None)
    return copy


def manifest_of_file(file: Location) -> Manifest | None:
    """Return the manifest that was written for this one file."""
    usual, spare = manifest_names(file.name)
    refusal = None
    for name in (spare, usual):
        try:
            manifest = read_manifest(file.parent.child(name))
        except PermissionError as error:  # A store may say that of a name that is not there.
            refusal = error
            continue
        if manifest is not None and list(manifest.by_name) == [manifest.name_of(file)]:
            return manifest
    if refusal:
        raise refusal
    return None
