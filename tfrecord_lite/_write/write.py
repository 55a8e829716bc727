"""`write`: plan the tasks, run them, and commit their shards."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import partial, reduce
from itertools import groupby
from typing import TYPE_CHECKING, Any

from .._dataset.as_source import DatasetSource
from .._dataset.dataset import Dataset
from .._dataset.files.manifest import checked_metadata
from .._dataset.internals import Internals
from .._encoding.rounding import Rounding
from .._encoding.schema import checked_features
from .._errors import SchemaError, located, with_hint
from .._hints import SCHEMA, hint, option
from .._limits import Size, whole_number
from .._progress import progress_bar
from .._schema.errors import check_meanings
from .._schema.feature import Feature, inheriting, meaning_of
from .._schema.infer import merge_schemas, without_empty_objects
from .._schema.nested_objects import Nesting
from .._schema.origins import Origins, common_origins
from .._source.any_data import as_source
from .._source.base import Source
from .._source.open_files import reopenable
from .._storage.fs.local import PathLike, StorageOptions
from . import append as appending
from . import resume as resuming
from .commit import Commit, committing
from .meanings import Features, after_transform, check_meanings_fit, with_source_meanings
from .output import Output, OutputOptions, RunOptions
from .shards import StagedShard, even_bounds
from .tasks import TaskGroup, TaskResult, Transform, WriteJob, WriteTask, rows_per_task
from .workers import run_groups, run_stream

if TYPE_CHECKING:
    from concurrent.futures import Executor

_EXECUTOR_SHARES = 64  # An executor does not tell how many workers it has.


def write(
    path: PathLike,
    data: Any,
    *,
    schema: Mapping[str, Feature] | None = None,
    shards: int | None = None,
    shard_records: int | None = None,
    shard_bytes: Size | None = None,
    shard_name: str | None = None,
    compression: str | None = None,
    transform: Transform | None = None,
    metadata: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    append: bool = False,
    fsync: bool = False,
    workers: int | Executor = 1,
    resume: bool = False,
    progress: bool = False,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Write data as TFRecords, and open the result. The output appears whole or not at all.

    Args:
        path: One file, if the name holds `.tfrec` or ends in `.tfr` or `.record`. Otherwise a
            folder of shards.
        data: A mapping of columns, a DataFrame, an iterable of row dicts, anything with
            `__arrow_c_stream__`, a Hugging Face dataset, an object from `sources`, or a `Dataset`.
            It is streamed, and never changed.
        schema: Features for some or all columns. The rest are inferred.
        shards: The number of shards, whose counts then differ by at most one. The data must have a
            known length, which a transform must keep.
        shard_records: The most records in a shard.
        shard_bytes: The most bytes in a shard, before compression. If neither limit is given, it is
            `"256MB"`.
        shard_name: A format string over `index`, `count` and the scalar features of the shard's
            first record.
        compression: `"gzip"` or `"zlib"`. A name that ends in `.gz` implies gzip.
        transform: A function from a batch of columns to a batch of columns. It gets a copy, and may
            drop or add rows. A column that it changes loses its meaning, such as class names.
        metadata: Anything that JSON can hold. It comes back as `Dataset.metadata`.
        overwrite: Replace an existing dataset. Only the files that its manifest lists are removed.
        append: Add shards to the dataset in this folder, or start one. Its schema, compression and
            metadata stay as they are, and data that does not fit them is refused.
        fsync: Sync a first write to disk. A replacement is always synced.
        workers: A number of processes, or an executor, to write the shards.
        resume: Keep the finished shards of an interrupted run of the same write.
        progress: Show a bar on standard error.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> tfr.write("out", {"image": np.zeros((5, 8, 8), np.uint8)}).schema
        Schema({'image': Feature('uint8', (8, 8), encoding='raw')})
    """
    if not hasattr(workers, "submit"):
        workers = whole_number(workers, "workers", least=1)
    declared = checked_features(schema)
    try:
        source = as_source(reopenable(data))
        output = Output(path, OutputOptions.among(locals()).reading(data))
        _Write(output, source, declared, transform).run(RunOptions(workers, resume, progress))
    except SchemaError as error:
        raise located(error, path=str(path)) from None
    return Dataset(path, storage_options=storage_options)


def write_source(output: Output, source: Source, run: RunOptions, reserved: Commit | None) -> None:
    """Do the work of `write`, with a lock that the caller may have taken already."""
    try:
        _Write(output, source, {}, None).run(run, reserved)
    except SchemaError as error:
        raise located(error, path=output.location.given) from None


def prepare_source(commit: Commit, source: Source, run: RunOptions) -> None:
    """Do the work of `write` inside a `committing` block of the caller's."""
    try:
        _Write(commit.output, source, {}, None).prepare(commit, {}, False, run)
    except SchemaError as error:
        raise located(error, path=str(commit.output.location)) from None


def job_for(
    output: Output, declared: Mapping[str, Feature], transform: Transform | None
) -> WriteJob:
    path, staging = str(output.location), output.staging_folder
    return WriteJob(
        path, staging, output.options, declared, transform=transform, nesting=Nesting(declared)
    )


def merge_results(results: Iterable[TaskResult]) -> tuple[list[StagedShard], dict[str, Feature]]:
    """Return all the shards, and features that read them all. Warn of any rounding."""
    results = list(results)
    filled = [result for result in results if result.shards] or results[:1]
    try:
        features = merge_schemas(result.features for result in filled)
    except SchemaError as error:
        raise with_hint(error, hint("Declare the feature with {}.", SCHEMA)) from None
    rounding = Rounding()
    for result in reversed(results):
        rounding.examples.update(result.rounded)
    rounding.warn_once()  # Before the commit, since a warning may be set to raise.
    return [shard for each in results for shard in each.shards], without_empty_objects(features)


class _Write:
    def __init__(
        self,
        output: Output,
        source: Source,
        declared: dict[str, Feature],
        transform: Transform | None,
    ) -> None:
        kept = appending.join(output, declared)
        job = job_for(output, declared if kept is None else kept, transform)
        source = job.reading(source)
        self._output, self._source, self._typed = output, source, True
        self._declared = declared
        output.source_metadata = checked_metadata(source.metadata())
        can_copy = isinstance(source, DatasetSource) and source.can_be_copied()
        is_plain_copy = can_copy and kept is None and not (transform or declared)
        # The source's features, with their meanings.
        self._given = preferred = {} if is_plain_copy else source.preferred_features()
        if isinstance(source, DatasetSource) and is_plain_copy:
            features = source.copied_features()
            self._given, self._typed = features or {}, features is not None
            self._job = dataclasses.replace(job, declared=self._given, copying=True)
        elif transform is not None:
            self._job = dataclasses.replace(
                job, preferred=preferred, profiles=source.profiles(), appending=kept is not None
            )
        elif kept is not None:
            self._given = preferred | inheriting(source.features(kept), preferred)
            check_meanings_fit(kept, self._given)
            is_copy = can_copy and self._given == kept
            self._job = dataclasses.replace(job, appending=True, copying=is_copy)
        else:
            self._given = preferred | inheriting(found := source.features(declared), preferred)
            self._job = dataclasses.replace(job, declared={**found, **declared})
        if transform is None:  # Fail now, and not at the commit.
            check_meanings({n: f for n, f in self._given.items() if meaning_of(f).conflict})
        self._rows = None if output.shards else rows_per_task(self._job, source)
        length = source.length or 0
        # The first row of each task, and the end. With none, the whole source is one task.
        self._bounds = [*range(0, length, self._rows), length] if self._rows else []
        if output.shards:
            bounds = even_bounds(_known_length(source), output.shards)
            options = dataclasses.replace(output.options, bounds=bounds)
            self._job = dataclasses.replace(self._job, options=options)
            self._bounds = sorted(set(bounds)) if length else []

    @property
    def _tasks(self) -> int:
        return max(len(self._bounds) - 1, 1)

    def _plan(self, resume: bool) -> resuming.Fingerprints | None:
        """Return the fingerprints that a resumed run must match, or None if it cannot resume."""
        if resume and self._source.length is None:
            raise ValueError("resume needs a source that can be sliced, and this one is a stream")
        if not resume and self._tasks == 1:
            return None
        output = self._output
        options = repr([self._rows or self._job.options.bounds or None, output.overwrite])
        options += " append" * output.append
        return resuming.describe_plan(self._job, self._source, options, asked=resume)

    def run(self, run: RunOptions, reserved: Commit | None = None) -> None:
        plan, staging = self._plan(run.resume), self._output.staging_folder
        has_same_plan = partial(resuming.has_same_plan, plan=plan or {}, output=self._job.output)
        with committing(reserved or self._output, has_same_plan if run.resume else None) as commit:
            if commit.is_done:
                return
            done = resuming.finished_tasks(staging, self._tasks) if commit.resumed else {}
            if plan is not None and not commit.resumed:
                resuming.save_plan(staging, plan)
            self.prepare(commit, done, plan is not None, run)

    def prepare(
        self, commit: Commit, done: dict[int, TaskResult], resumable: bool, run: RunOptions
    ) -> None:
        """Run the tasks that are not `done`."""
        workers, _, progress = run
        output, bounds, total = self._output, self._bounds, self._source.row_info().rows
        job = dataclasses.replace(self._job, durable=commit.durable, keep_results=resumable)
        if total is not None:
            total -= sum(bounds[n + 1] - bounds[n] if bounds else total for n in done)
        with (
            progress_bar(progress, output.location.name, total) as advance,
            cheap_to_read(self._source, commit) as source,
        ):
            one_task = self._tasks == 1 and isinstance(workers, int) and not done
            if source.length is None or one_task:
                new = {0: run_stream(job, WriteTask(0, 0, source), workers, advance)}
            else:
                new = run_groups(job, self._groups(source, done, workers), workers, advance)
        results = [result for _, result in sorted({**done, **new}.items())]
        shards, features = merge_results(results)
        for _ in range(len(shards), output.shards or 0):  # There are fewer records than shards.
            shards += commit.shard_writer().finish(even_if_empty=True)
        commit.prepare(shards, self._with_meanings(features, results) if self._typed else None)

    def _with_meanings(self, written: Features, results: list[TaskResult]) -> Features:
        given: Features = self._given
        declared = self._declared
        if self._job.transform is not None:
            origins: Origins = reduce(common_origins, (each.origins for each in results), {})
            given = after_transform(given, origins, declared, self._output)
        if self._job.appending:  # A declared feature says how the new values were made.
            given = {**declared, **inheriting(given, declared)}
        return with_source_meanings(written, given, declared)

    def _groups(
        self, source: Source, done: Container[int], workers: int | Executor
    ) -> Iterator[TaskGroup]:
        """Group neighbouring tasks so that they share a seek, if every worker still gets some."""
        bounds = self._bounds
        waiting = [number for number in range(self._tasks) if number not in done]
        if self._tasks == 1:
            yield from (TaskGroup(WriteTask(0, 0, source), ()) for _ in waiting)
            return
        shares = workers if isinstance(workers, int) else _EXECUTOR_SHARES
        most = min(
            math.ceil(source.row_info().seek_rows / bounds[1]), math.ceil(len(waiting) / shares)
        )
        for _, neighbours in groupby(enumerate(waiting), lambda pair: pair[1] - pair[0]):
            numbers = [number for _, number in neighbours]
            for first in numbers[:: max(most, 1)]:
                own = bounds[first : min(first + max(most, 1), numbers[-1] + 1) + 1]
                task = WriteTask(first, own[0], source.part(own[0], own[-1]))
                yield TaskGroup(task, [bound - own[0] for bound in own])


def _known_length(source: Source) -> int:
    if (rows := source.row_info().rows) is None:
        cause = f"{option('shards')} needs data of a known length, and this is a stream"
        raise ValueError(f"{cause}. Use {option('shard_records')}, or make a list of it")
    return rows


@contextlib.contextmanager
def cheap_to_read(source: Source, commit: Commit) -> Iterator[Source]:
    """Yield the source, or a sorted copy if its order would take many passes over the files."""
    if not isinstance(source, DatasetSource) or not source.needs_sorted_runs():
        yield source
        return
    storage_options = commit.output.storage_options
    frames, places = source.sorted_runs()
    with commit.scratch("sorted") as path:
        with committing(
            Output(path, OutputOptions(overwrite=True, storage_options=storage_options))
        ) as scratch:
            scratch.prepare_copy(frames, None)
        copy = Dataset(path, storage_options=storage_options)
        yield source.read_from(Internals(copy).files, places)
