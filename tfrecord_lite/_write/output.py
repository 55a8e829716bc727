"""Where a dataset is to be written, and in what form."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from .._dataset.dataset import Dataset
from .._dataset.files.manifest import Manifest, checked_metadata
from .._dataset.internals import Internals
from .._errors import warn
from .._hints import option
from .._limits import Size, parse_size, whole_number
from .._storage import names
from .._storage.fs.local import PathLike, Stamp, StorageOptions
from .._storage.fs.remote import locate
from .._storage.records import compression_for
from .shards import DEFAULT_SHARD_BYTES, ShardOptions

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MOST_SHARDS = 100_000


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The arguments of `write` that say what form the output has."""

    shards: int | None = None
    shard_records: int | None = None
    shard_bytes: Size | None = None
    shard_name: str | None = None
    compression: str | None = None
    metadata: Mapping[str, Any] | None = None
    overwrite: bool = False
    append: bool = False
    fsync: bool = False
    storage_options: StorageOptions = None
    source_stamps: frozenset[Stamp | None] = frozenset()  # Of the manifests that are being read.

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> OutputOptions:
        """Pick them out of a public function's `locals()`."""
        names = (each.name for each in dataclasses.fields(cls))
        return cls(**{name: arguments[name] for name in names if name in arguments})

    def reading(self, data: object) -> OutputOptions:
        """Note the source, if it is a dataset, which the output may be about to replace."""
        manifests = Internals(data).files.manifests if isinstance(data, Dataset) else ()
        return dataclasses.replace(self, source_stamps=frozenset(m.stamp for m in manifests))


class RunOptions(NamedTuple):
    """The arguments of `write` that say how it runs."""

    workers: int | Executor = 1
    resume: bool = False
    progress: bool = False


class Output:
    """A path and its options, checked. It touches no file: `committing` does that."""

    def __init__(self, path: PathLike, given: OutputOptions) -> None:
        self.location, self.storage_options = (
            locate(path, given.storage_options),
            given.storage_options,
        )
        self.single = names.names_one_file(self.location.name)
        records, size, name = given.shard_records, given.shard_bytes, given.shard_name
        if self.single and (records, size, name, given.shards) != (None,) * 4:
            raise ValueError(f"{self.location} names one file. Name a folder to get shards.")
        if given.append and (given.overwrite or self.single):
            why = (
                f"go with {option('overwrite', True)}"
                if given.overwrite
                else "add shards to one file"
            )
            raise ValueError(f"{option('append', True)} cannot {why}")
        self.shards = (
            None if given.shards is None else whole_number(given.shards, "shards", least=1)
        )
        if self.shards and (records, size) != (None, None):
            limit = option("shard_bytes" if records is None else "shard_records")
            raise ValueError(
                f"{option('shards')} sets the size of each, so it cannot go with {limit}"
            )
        if (self.shards or 0) > _MOST_SHARDS:
            raise ValueError(
                f"{option('shards')} must be at most {_MOST_SHARDS:,}, not {self.shards}"
            )
        if (records, size, self.shards) == (None,) * 3 and not self.single:
            size = DEFAULT_SHARD_BYTES
        self.options = ShardOptions(
            None if records is None else whole_number(records, "shard_records", least=1),
            None if size is None else parse_size(size, "shard_bytes"),
            name,
            compression_for(name or self.location.name, given.compression),
        )
        if not self.options.name_fields():
            self.options.name_for(0, 1, {})
        self.metadata = checked_metadata(given.metadata)  # The user's.
        self.source_metadata: dict[str, Any] = {}
        self.overwrite, self.append, self.fsync = given.overwrite, given.append, given.fsync
        self._given = given
        self.joined: Manifest | None = None  # The dataset that an append was planned for.
        self.folder = self.location.parent if self.single else self.location
        staging = names.staging_name(self.location.name) if self.single else names.FOLDER_STAGING
        self.staging_folder = self.folder.child(staging)

    def warn_if_layout_is_lost(self, old: Manifest, shards: int) -> None:
        """Warn of what a dataset that is written over itself loses by the defaults."""
        given, lost = self._given, []
        if old.stamp not in given.source_stamps:
            return
        if old.compression and given.compression is None and not self.options.compression:
            keep = option("compression", old.compression)
            lost.append(f"it is no longer compressed ({keep} keeps that)")
        is_default = (given.shards, given.shard_records, given.shard_bytes) == (None,) * 3
        if is_default and shards < len(old.shards):
            keep = option("shards", len(old.shards))
            lost.append(f"its {len(old.shards):,} shards become {shards:,} ({keep} keeps them)")
        if lost:
            warn(UserWarning(f"{self.location}: {', and '.join(lost)}."))
