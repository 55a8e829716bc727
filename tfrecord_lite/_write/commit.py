"""The destination of a write, and the commit that makes its shards appear whole or not at all.

1. Shards are built in a staging folder, under names of no meaning.
2. One rename puts a manifest in place that gives each shard's staged and final names, and the old
   shards that are to go. This is the commit: readers follow that manifest wherever the files are.
3. The shards are renamed, the old ones removed, and the manifest replaced by its plain form.

A crash before step 2 leaves the old data. After it, the next write finishes step 3.

Sister folders, such as the parts of a split, commit as one. Each leaves the manifest of step 2 in
its staging folder, and one empty file beside them then decides for all: readers follow a prepared
manifest from the moment that the file which it names exists.
"""

from __future__ import annotations

import contextlib
import dataclasses
import errno
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .._columns.feature import Feature
from .._dataset.files.manifest import (
    BadManifest,
    Manifest,
    checked_metadata,
    current_manifest,
    manifest_of_file,
    prepared_manifest,
    read_manifest,
)
from .._errors import SchemaError, TFRecordError
from .._limits import Size, limits, parse_size, whole_number
from .._storage import names as sidecars
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate
from .._storage.fs.staging import Staging, unique_name
from .._storage.records import already_there, compression_for
from .shards import DEFAULT_NAME, DEFAULT_SHARD_BYTES, ShardOptions, ShardWriter, StagedShard


class Output:
    """Checks the options when it is made, and touches the disk only from `begin` on."""

    def __init__(
        self,
        path: PathLike,
        *,
        shard_records: int | None = None,
        shard_bytes: Size | None = None,
        shard_name: str | None = None,
        compression: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        overwrite: bool = False,
        fsync: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        self.location, self.storage_options = locate(path, storage_options), storage_options
        self.single = sidecars.names_one_file(self.location.name)
        if self.single and (shard_records, shard_bytes, shard_name) != (None, None, None):
            raise ValueError(f"{self.location} names one file. Name a folder to get shards.")
        if shard_records is not None:
            shard_records = whole_number(shard_records, "shard_records", least=1)
        if shard_bytes is None and shard_records is None and not self.single:
            shard_bytes = DEFAULT_SHARD_BYTES
        self.options = ShardOptions(
            shard_records,
            None if shard_bytes is None else parse_size(shard_bytes, "shard_bytes"),
            shard_name,
            compression_for(shard_name or self.location.name, compression),
        )
        if not self.options.name_fields():
            self.options.name_for(0, 1, {})
        self.metadata = checked_metadata(metadata)
        self.overwrite, self.durable = overwrite, fsync
        self._folder = self.location.parent if self.single else self.location
        staging = (
            sidecars.staging_name(self.location.name) if self.single else sidecars.FOLDER_STAGING
        )
        self.staging_folder = self._folder.child(staging)
        self._old_shards: list[str] = []
        self._has_damaged_manifest = False
        self._decision: Location | None = None
        self._may_be_committed: Callable[[], bool] = lambda: False

    def lock(self) -> None:
        """Become the only writer, and finish the renames of one that died after its commit."""
        location, is_folder = self.location, self.location.is_folder()
        if self.single and is_folder:
            raise IsADirectoryError(
                errno.EISDIR, "this name means one file, but it is a folder", str(location)
            )
        if not self.single and not is_folder and location.stamp() is not None:
            raise FileExistsError(
                errno.EEXIST, "this name means a folder, but it is a file", str(location)
            )
        self._staging = Staging(self.staging_folder, location)
        try:
            self.old = self._old_manifest()
            if self.old and self.old.replaced is not None:
                prepared = self.staging_folder.child(sidecars.PREPARED_MANIFEST)
                if self.old.decided_by and prepared.stamp():
                    prepared.rename(self.old.location)
                _finish_renames(
                    self.old, self._stage_manifest(self.old.after_renames()), durable=True
                )
                if self.old.decided_by:
                    _remove_spent_decisions(self._folder.parent)
        except BaseException:
            self._staging.release(keep_files=True)
            raise

    def begin(self, *, keep_staged: bool = False) -> None:
        """After `lock`: refuse existing output unless it is to be replaced, and clear up."""
        try:
            self._old_shards = self._find_old_shards()
            if (self._old_shards or (self.old and not self.single)) and not self.overwrite:
                raise already_there(self.location)
            self.durable |= bool(self._old_shards)  # The new data must be safe before the old goes.
            if not keep_staged:
                self._staging.clear()
        except BaseException:
            self._staging.release(keep_files=True)
            raise

    def _old_manifest(self) -> Manifest | None:
        try:
            if self.single:
                return manifest_of_file(self.location)
            return current_manifest(self._folder.child(sidecars.FOLDER_MANIFEST))
        except BadManifest:
            if self.overwrite:
                self._has_damaged_manifest = True
                return None
            raise already_there(self.location) from None

    def _find_old_shards(self) -> list[str]:
        if self.single:
            return [self.location.name] if self.location.stamp() else []
        files = [name for name, is_folder in self._folder.listing().items() if not is_folder]
        listed = self.old.by_name if self.old else {}
        if self._has_damaged_manifest:  # It still shows that the folder is ours.
            own = list(filter(DEFAULT_NAME.fullmatch, files))
        else:
            own = [name for name in files if name in listed]
        for name in sorted(set(files) - set(own)):
            if sidecars.is_surely_shard(self._folder.child(name)):
                why = "no manifest lists these records, so they are never removed. Move them away"
                raise FileExistsError(errno.EEXIST, why, str(self._folder.child(name)))
        return own

    def shard_writer(self) -> ShardWriter:
        return ShardWriter(self.staging_folder, self.options, durable=self.durable)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[str]:
        """A path for a working copy. It is in the staging folder, where there is room for it, a
        cluster's workers see it, and the next write clears it after a kill."""
        folder = self.staging_folder.child("scratch.staging")
        try:
            yield str(folder)
        finally:
            if folder.listing():
                folder.remove_tree()

    def commit(self, shards: list[StagedShard], features: Mapping[str, Feature] | None) -> None:
        self.prepare(shards, features)
        self.install()

    def prepare(self, shards: list[StagedShard], features: Mapping[str, Feature] | None) -> None:
        """Do all that can fail for lack of room or for a bad name. Nothing shows yet."""
        self._staging.check_held()
        shards = shards or self.shard_writer().finish(even_if_empty=True)
        names = self._final_names(shards)
        entries = [
            dataclasses.replace(shard.entry, name=name, staged=shard.entry.name)
            for shard, name in zip(shards, names, strict=True)
        ]
        if sum(len(entry.members or "") + 256 for entry in entries) > limits.manifest_bytes:
            entries = [dataclasses.replace(entry, members=None) for entry in entries]
        pending = Manifest(
            self._manifest_location(),
            entries,
            features,
            self.options.compression,
            self.metadata,
            replaced=sorted(self._old_shards),
            decided_by=self._decision.name if self._decision else None,
        )
        name = sidecars.PREPARED_MANIFEST if self._decision else None
        self._prepared = (
            pending,
            self._stage_manifest(pending, name),
            self._stage_manifest(pending.after_renames()),
        )
        if self.durable:
            self.staging_folder.sync_folder()

    def install(self) -> None:
        """Steps 2 and 3, after `prepare`."""
        pending, pending_file, final_file = self._prepared
        if self._decision is None:
            self._staging.check_held()
            self._may_be_committed = lambda: pending_file.is_remote or not pending_file.stamp()
        pending_file.rename(pending.location)
        _finish_renames(pending, final_file, self.durable)
        self._may_be_committed = lambda: False
        self._staging.release()

    def abort(self, *, keep_staged: bool = False) -> None:
        """Clear up, unless the staged files have been committed and so are the dataset."""
        self._staging.release(keep_files=keep_staged or self._may_be_committed())

    def _final_names(self, shards: list[StagedShard]) -> list[str]:
        if self.single:
            return [self.location.name]
        options = self.options
        if not shards[0].entry.records and options.name_fields():
            options = dataclasses.replace(options, name=None)  # No record to take a name from.
        names = [options.name_for(i, len(shards), s.name_values) for i, s in enumerate(shards)]
        # Case is ignored because some file systems ignore it.
        name, uses = Counter(name.casefold() for name in names).most_common(1)[0]
        if uses > 1:
            raise SchemaError(f"shard_name gives {name!r} to {uses} shards. Add {{index}} to it.")
        for name in sorted(self._folder.listing().keys() & set(names) - set(self._old_shards)):
            why = "a shard would replace this, and it is not the dataset's"
            raise FileExistsError(errno.EEXIST, why, str(self._folder.child(name)))
        return names

    def _manifest_location(self) -> Location:
        if not self.single:
            return self._folder.child(sidecars.FOLDER_MANIFEST)
        if self.old:
            return self.old.location
        usual, spare = map(self._folder.child, sidecars.manifest_names(self.location.name))
        try:
            return spare if read_manifest(usual) else usual
        except BadManifest:
            return usual

    def _stage_manifest(self, manifest: Manifest, name: str | None = None) -> Location:
        content = manifest.to_bytes()
        if len(content) > limits.manifest_bytes:
            raise TFRecordError(
                f"the manifest would be {len(content):,} bytes, over limits.manifest_bytes.",
                path=str(self.location),
            )
        file = self.staging_folder.child(name or unique_name())
        file.write_bytes(content, durable=self.durable)
        return file


@contextlib.contextmanager
def committed_together(outputs: Sequence[Output]) -> Iterator[None]:
    """Begin sister outputs, let the block `prepare` each, and then commit all of them or none."""
    folder = outputs[0].location.parent
    decision = folder.child(f"_commit-{unique_name()}.staging") if len(outputs) > 1 else None
    with contextlib.ExitStack() as stack:
        for output in outputs:
            output.lock()
            output.begin()
            stack.callback(output.abort)
        durable = any(output.durable for output in outputs)
        for output in outputs:
            output.durable, output._decision = durable, decision
        yield
        if decision is not None:
            _decide(decision, outputs)
        for output in outputs:
            output.install()
    if decision is not None:
        _remove_spent_decisions(folder)


def _decide(decision: Location, outputs: Sequence[Output]) -> None:
    durable = outputs[0].durable
    for output in outputs:
        output._staging.check_held()
        if durable:
            output.location.sync_folder()
    for output in outputs:
        output._may_be_committed = lambda: decision.is_remote or bool(decision.stamp())
    decision.write_bytes(b"", durable=durable)
    if durable:
        decision.parent.sync_folder()


def _remove_spent_decisions(folder: Location) -> None:
    """A decision is needed for as long as a prepared manifest names it."""
    listing = folder.listing()
    spent = set(filter(sidecars.DECISION.fullmatch, listing))
    for name in [name for name, is_folder in listing.items() if is_folder and spent]:
        if prepared := prepared_manifest(folder.child(name)):
            spent.discard(str(prepared.decided_by))
    for name in spent:
        folder.child(name).remove()


def _finish_renames(pending: Manifest, final_file: Location, durable: bool) -> None:
    """Step 3. It can be run again after a crash at any point."""
    folder, staged = pending.location.parent, pending.staging.listing()
    if durable:
        folder.sync_folder()
    old, moving = pending.replaced or [], [e for e in pending.shards if e.staged in staged]
    folder.for_each(lambda name: folder.child(sidecars.index_name(name)).remove(), old)
    folder.for_each(lambda e: pending.staging.child(e.staged).rename(folder.child(e.name)), moving)
    folder.for_each(lambda name: folder.child(name).remove(), set(old) - pending.by_name.keys())
    if durable:
        folder.sync_folder()
    final_file.rename(pending.location)
    if durable:
        folder.sync_folder()
