"""The commit, which makes a dataset's shards appear whole or not at all.

1. Shards are built in a staging folder, under names of no meaning.
2. One rename puts a manifest in place that gives each shard's staged and final names, and the old
   shards that are to go. This is the commit: readers follow that manifest wherever the files are.
3. The shards are renamed, the old ones removed, and the manifest replaced by its plain form.

A crash before step 2 leaves the old data. After it, the next write finishes step 3. An append is
the same, with the old shards at the start of its manifest and none that is to go.

Where there is no lock, a new writer takes over from one that may still be running. It first removes
any manifest that the other has staged, and only then reads the dataset's. So either it sees the
other's commit, or that rename fails for lack of a file: neither can undo the other's.

Sister folders, such as the parts of a split, commit as one. Each leaves the manifest of step 2 in
its staging folder, and one empty file beside them then decides for all: readers follow a prepared
manifest from the moment that the file which it names exists.
"""

from __future__ import annotations

import contextlib
import dataclasses
import errno
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from .._codec.spans import Spans
from .._dataset.files.discovery import MISSING_SHARD
from .._dataset.files.manifest import (
    BadManifest,
    Manifest,
    current_manifest,
    manifest_of_file,
    prepared_manifest,
    read_manifest,
)
from .._dataset.files.table_file import Indexed, read_table_file, table_file_bytes
from .._errors import CorruptRecordError, SchemaError, TFRecordError, warn
from .._limits import limits
from .._schema.feature import Feature
from .._storage.atomic_file import already_there
from .._storage.block_table import DTYPE
from .._storage.fs.local import Location
from .._storage.fs.staging import Staging, unique_name
from .._storage.names import (
    DECISION,
    FOLDER_MANIFEST,
    PREPARED_MANIFEST,
    folded,
    index_name,
    is_surely_shard,
    manifest_names,
    table_beside,
)
from . import append
from .meanings import to_store
from .output import Output
from .shards import DEFAULT_NAME, ShardWriter, StagedShard

CanResume = Callable[[Location], bool]

_STAGED_MANIFEST = ".manifest"
_APPENDS_AFTER = "appends-after-"  # A file that is named by the number of old shards.


@contextlib.contextmanager
def committing(output: Output | Commit, can_resume: CanResume | None = None) -> Iterator[Commit]:
    """Become the only writer of `output`, and commit what the block has prepared when it ends.

    Nothing changes if the block raises or prepares nothing. `can_resume` is asked whether the
    files in the staging folder belong to this write. If it is given, an error keeps them.
    """
    with committing_together([output], can_resume) as (commit,):
        yield commit


@contextlib.contextmanager
def committing_together(
    outputs: Sequence[Output | Commit], can_resume: CanResume | None = None
) -> Iterator[list[Commit]]:
    """Do as `committing` does, for sister folders: all of them are committed, or none."""
    commits = [each if isinstance(each, Commit) else Commit(each) for each in outputs]
    folder = commits[0].output.folder.parent
    decision = folder.child(f"_commit-{unique_name()}.staging") if len(outputs) > 1 else None
    with contextlib.ExitStack() as stack:
        for commit in commits:
            stack.callback(commit._release)
            commit._begin(can_resume)
        durable = any(commit.durable for commit in commits)
        for commit in commits:
            commit.durable, commit._decision = durable, decision
        try:
            yield commits
        except FileNotFoundError:
            for commit in commits:
                commit.check_held()  # With no lock, a later writer clears our files away.
            raise
        if not all(commit._prepared for commit in commits):
            return
        if decision is not None:
            _decide(decision, commits)
        for commit in commits:
            commit._install()
    if decision is not None:
        _remove_spent_decisions(folder)


@contextlib.contextmanager
def reserving(output: Output) -> Iterator[Commit]:
    """Lock an output and refuse one that exists, ahead of some long work. Nothing is removed yet.

    Pass the result to `committing`, in place of the output.
    """
    commit = Commit(output)
    try:
        commit._lock()
        commit._refuse_existing()
        yield commit
    finally:
        commit._release()


class Commit:
    """One write in progress, as `committing` yields it.

    The caller stages shards with `shard_writer`, and then calls `prepare`. They become visible when
    the `with` block ends.
    """

    def __init__(self, output: Output) -> None:
        self.output, self.durable = output, output.fsync
        self.resumed = False
        self.is_done = False  # The resumed write was interrupted only after its commit.
        self._staging: Staging | None = None
        self._keep_files = True  # Until we know that they are not another run's.
        self._old_shards: list[str] = []  # Those that are to go.
        self._kept: Manifest | None = None  # The dataset that an append adds to.
        self._has_damaged_manifest = False
        self._writers: list[ShardWriter] = []
        self._prepared: tuple[Manifest, Location, Location] | None = None
        self._decision: Location | None = None
        self._may_be_committed: Callable[[], bool] = lambda: False

    def _begin(self, can_resume: CanResume | None) -> None:
        staging = self._staging or self._lock()
        self.resumed = can_resume is not None and can_resume(staging.folder)
        self.is_done = self.resumed and self._old is not None and not self.output.overwrite
        mark = f"{_APPENDS_AFTER}{len(self._old.shards) if self._old else 0}"
        if self.is_done and self.output.append:
            names = staging.folder.listing()
            self.is_done = any(name.startswith(_APPENDS_AFTER) and name != mark for name in names)
        if not self.is_done:
            self._refuse_existing()
        if not self.resumed:
            staging.clear()
            if self.output.append:
                staging.folder.child(mark).write_bytes(b"", durable=True)
        self._keep_files = can_resume is not None and not self.is_done

    def _lock(self) -> Staging:
        """Become the only writer, and finish the renames of one that died after its commit."""
        output = self.output
        location, is_folder = output.location, output.location.is_folder()
        if output.single and is_folder:
            raise IsADirectoryError(
                errno.EISDIR, "this name means one file, but it is a folder", str(location)
            )
        if not output.single and not is_folder and location.stamp() is not None:
            raise FileExistsError(
                errno.EEXIST, "this name means a folder, but it is a file", str(location)
            )
        self._staging = Staging(output.staging_folder, location)
        staged = output.staging_folder
        staged.remove_children({n: False for n in staged.listing() if n.endswith(_STAGED_MANIFEST)})
        old = self._old = self._old_manifest()
        if old and old.replaced is not None:
            prepared = output.staging_folder.child(PREPARED_MANIFEST)
            if old.decided_by and prepared.stamp():
                prepared.rename(old.location)
            final_file = self._stage_manifest(old.after_renames())
            self.check_held()
            _finish_renames(old, final_file, durable=True)
            if old.decided_by:
                _remove_spent_decisions(output.folder.parent)
        return self._staging

    def _refuse_existing(self) -> None:
        self._old_shards = self._find_old_shards()
        if self.output.append and self._old:
            for name in sorted(self._old.by_name.keys() - self._old_shards):
                raise CorruptRecordError(MISSING_SHARD, path=str(self.output.folder.child(name)))
            self._kept, self._old_shards, self.durable = self._old, [], True
            return
        exists = self._old_shards or (self._old and not self.output.single)
        if exists and not self.output.overwrite:
            raise already_there(self.output.location)
        self.durable |= bool(self._old_shards)  # The new data must be safe before the old goes.

    def check_held(self) -> None:
        assert self._staging is not None
        self._staging.check_held()

    def _old_manifest(self) -> Manifest | None:
        try:
            if self.output.single:
                return manifest_of_file(self.output.location)
            return current_manifest(self.output.folder.child(FOLDER_MANIFEST))
        except BadManifest:
            if self.output.overwrite:
                self._has_damaged_manifest = True
                return None
            if self.output.append:
                raise
            raise already_there(self.output.location) from None

    def _find_old_shards(self) -> list[str]:
        if self.output.single:
            return [self.output.location.name] if self.output.location.stamp() else []
        files = [name for name, is_folder in self.output.folder.listing().items() if not is_folder]
        listed = {*self._old.by_name, *self._old.side_files} if self._old else set()
        if self._has_damaged_manifest:  # It still shows that the folder is ours.
            own = list(filter(DEFAULT_NAME.fullmatch, files))
        else:
            own = [name for name in files if name in listed]
        for name in sorted(set(files) - set(own)):
            if is_surely_shard(self.output.folder.child(name)):
                why = "no manifest lists these records, so they are never removed. Move them away"
                raise FileExistsError(errno.EEXIST, why, str(self.output.folder.child(name)))
        return own

    def shard_writer(self) -> ShardWriter:
        """Return a writer into the staging folder, which is closed when the block ends."""
        output = self.output
        self._writers.append(
            ShardWriter(output.staging_folder, output.options, durable=self.durable)
        )
        return self._writers[-1]

    @contextlib.contextmanager
    def scratch(self, name: str = "scratch") -> Iterator[str]:
        """Yield a path for a working copy, which is removed afterwards.

        It is in the staging folder, where there is room for it, a cluster's workers see it, and the
        next write clears it after a kill.
        """
        folder = self.output.staging_folder.child(f"{name}.staging")
        try:
            yield folder.given
        finally:
            if folder.listing():
                folder.remove_tree()

    def prepare_copy(self, blocks: Iterable[Spans], features: Mapping[str, Feature] | None) -> int:
        """Stage these frames as they are, and `prepare` them. Return their number."""
        writer, records = self.shard_writer(), 0
        for frames in blocks:
            writer.write(frames, None)
            records += len(frames)
        self.prepare(writer.finish(), features)
        return records

    def prepare(
        self,
        shards: list[StagedShard],
        features: Mapping[str, Feature] | None,
        *,
        names: list[str] | None = None,
        side_files: Mapping[str, bytes] | None = None,
    ) -> None:
        """Do all that can fail for lack of room or for a bad name. Nothing shows yet.

        `names` replace those that the output would give the shards. `side_files` are the contents
        of other files, by name, to be committed beside them.
        """
        self.check_held()
        kept = self._kept
        if self.output.append:
            append.check_unchanged(self.output, kept)
        features, metadata = to_store(self.output, features, kept)
        if not kept:
            shards = shards or self.shard_writer().finish(even_if_empty=True)
        if self._old and not kept:
            self.output.warn_if_layout_is_lost(self._old, len(shards))
        if {shard.entry.name for shard in shards} - self.output.staging_folder.listing().keys():
            why = "a worker's shard is not here. Workers must share the output's file system"
            raise FileNotFoundError(errno.ENOENT, why, str(self.output.location))
        names, staged_files = names or self._final_names(shards), dict[str, str | None]()
        for name in self._old_shards:
            self.output.folder.child(name).check_not_open()
        self._check_unclaimed([*names, *(side_files or ())])
        for name, content in (side_files or {}).items():
            staged = self.output.staging_folder.child(unique_name())
            staged.write_bytes(content, durable=self.durable)
            staged_files[name] = staged.name
        entries = list(kept.shards if kept else ()) + [
            dataclasses.replace(shard.entry, name=name, staged=shard.entry.name)
            for shard, name in zip(shards, names, strict=True)
        ]
        if sum(len(entry.members or "") + 256 for entry in entries) > limits.manifest_bytes:
            entries = [dataclasses.replace(entry, members=None) for entry in entries]
        pending = Manifest(
            self._manifest_location(),
            entries,
            features,
            self.output.options.compression,
            metadata,
            replaced=sorted(self._old_shards),
            decided_by=self._decision.name if self._decision else None,
            side_files=staged_files,
            staged_table=self._stage_table(shards, names),
        )
        prepared = PREPARED_MANIFEST if self._decision else None
        self._prepared = (
            pending,
            self._stage_manifest(pending, prepared),
            self._stage_manifest(pending.after_renames()),
        )
        if self.durable:
            self.output.staging_folder.sync_folder()

    def _stage_table(self, shards: list[StagedShard], names: list[str]) -> str | None:
        """Stage the block tables of the new shards and of those that are kept, if any has one."""
        tables = read_table_file(self._kept.table_file()) if self._kept else {}
        for name, (entry, _, table) in zip(names, shards, strict=True):
            if table:
                tables[name] = Indexed.of(entry, np.frombuffer(table, DTYPE).reshape(-1, 2))
        if not tables:
            return None
        file = self.output.staging_folder.child(unique_name())
        file.write_bytes(table_file_bytes(tables), durable=self.durable)
        return file.name

    def _install(self) -> None:
        """Do steps 2 and 3."""
        assert self._prepared is not None
        pending, pending_file, final_file = self._prepared
        if self._decision is None:
            self.check_held()
            self._may_be_committed = lambda: pending_file.is_remote or not pending_file.stamp()
        try:
            pending_file.rename(pending.location)
        except FileNotFoundError:
            self.check_held()
            raise
        try:
            _finish_renames(pending, final_file, self.durable)
        except FileNotFoundError:
            assert self._staging is not None
            if self._staging.is_held():
                raise
            return  # It is committed, and the writer that has taken over does the rest.
        except PermissionError as error:  # On Windows, a reader has opened an old shard just now.
            if pending.location.is_remote:
                raise
            cause = (
                "The new data is committed. Until the next write, only tfrecord_lite can read it"
            )
            warn(UserWarning(f"{error.filename}: {error.strerror}. {cause}."))
            return
        self._may_be_committed, self._keep_files = lambda: False, False

    def _release(self) -> None:
        """Clear up, unless the staged files have been committed and so are the dataset."""
        for writer in self._writers:
            writer.abort()
        staging, self._staging = self._staging, None
        if staging is not None:
            staging.release(keep_files=self._keep_files or self._may_be_committed())

    def _final_names(self, shards: list[StagedShard]) -> list[str]:
        if self.output.single:
            return [self.output.location.name]
        options, first, old = self.output.options, 0, list(self._kept.by_name if self._kept else ())
        if self._kept:
            template, first = append.name_template(self._kept)
            options = dataclasses.replace(options, name=options.name or template)
        elif not shards[0].entry.records and options.name_fields():
            options = dataclasses.replace(options, name=None)  # No record to take a name from.
        count = len(old) + len(shards)
        names = [options.name_for(i, count, s.name_values) for i, s in enumerate(shards, first)]
        # Case is ignored because some file systems ignore it.
        name, uses = Counter(map(folded, [*old, *names])).most_common(1)[0]
        if uses > 1:
            raise SchemaError(f"shard_name gives {name!r} to {uses} shards. Add {{index}} to it.")
        return names

    def _check_unclaimed(self, names: list[str]) -> None:
        folder = self.output.folder
        taken = set(map(folded, names))
        there = () if self.output.single else [n for n in folder.listing() if folded(n) in taken]
        for name in sorted(set(there) - set(self._old_shards)):
            why = "the dataset would replace this, which is no part of it"
            raise FileExistsError(errno.EEXIST, why, str(folder.child(name)))

    def _manifest_location(self) -> Location:
        if not self.output.single:
            return self.output.folder.child(FOLDER_MANIFEST)
        if self._old:
            return self._old.location
        usual, spare = map(self.output.folder.child, manifest_names(self.output.location.name))
        try:
            return spare if read_manifest(usual) else usual
        except BadManifest:
            return usual

    def _stage_manifest(self, manifest: Manifest, name: str | None = None) -> Location:
        content = manifest.to_bytes()
        if len(content) > limits.manifest_bytes:
            raise TFRecordError(
                f"the manifest would be {len(content):,} bytes, over limits.manifest_bytes.",
                path=str(self.output.location),
            )
        file = self.output.staging_folder.child(name or unique_name() + _STAGED_MANIFEST)
        file.write_bytes(content, durable=self.durable)
        return file


def _decide(decision: Location, commits: Sequence[Commit]) -> None:
    """Commit sister folders, by creating the file that their prepared manifests name."""
    durable = commits[0].durable
    for commit in commits:
        commit.check_held()
        if durable:
            commit.output.location.sync_folder()
    for commit in commits:
        commit._may_be_committed = lambda: decision.is_remote or bool(decision.stamp())
    decision.write_bytes(b"", durable=durable)
    if durable:
        decision.parent.sync_folder()


def _remove_spent_decisions(folder: Location) -> None:
    """Remove each decision file that no prepared manifest names any more."""
    listing = folder.listing()
    spent = set(filter(DECISION.fullmatch, listing))
    for name in [name for name, is_folder in listing.items() if is_folder and spent]:
        if prepared := prepared_manifest(folder.child(name)):
            spent.discard(str(prepared.decided_by))
    for name in spent:
        folder.child(name).remove()


def _finish_renames(pending: Manifest, final_file: Location, durable: bool) -> None:
    """Do step 3. It can be run again after a crash at any point."""
    folder, staged = pending.location.parent, pending.staging.listing()
    if durable:
        folder.sync_folder()
    new = {entry.name: entry.staged for entry in pending.shards} | pending.side_files
    old, moving = pending.replaced or [], [name for name in new if new[name] in staged]
    # An old name that differs from a new one only in case may be the same file, so it goes first.
    spelled = {folded(name): name for name in new}
    twins = [n for n in set(old) - new.keys() if new.get(spelled.get(folded(n), "")) in staged]
    gone = [name for name in old if folded(name) not in spelled]
    folder.for_each(lambda name: folder.child(name).remove(), [*map(index_name, old), *twins])
    folder.for_each(lambda n: pending.staging.child(str(new[n])).rename(folder.child(n)), moving)
    folder.for_each(lambda name: folder.child(name).remove(), gone)
    if pending.staged_table in staged:
        pending.staging.child(str(pending.staged_table)).rename(table_beside(pending.location))
    elif old and not pending.staged_table:
        table_beside(pending.location).remove()
    if durable:
        folder.sync_folder()
    final_file.rename(pending.location)
    if durable:
        folder.sync_folder()
