"""`write`: plan the tasks, run them, and commit their shards."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

from .._columns.encode.rounding import Rounding
from .._columns.feature import Feature
from .._columns.infer.values import merge_schemas
from .._columns.schema import checked_features
from .._columns.source.base import Source
from .._columns.source.in_memory import as_source
from .._dataset.as_source import DatasetSource
from .._dataset.dataset import Dataset
from .._dataset.files.manifest import checked_metadata
from .._errors import SchemaError, located
from .._limits import Size, whole_number
from .._storage.fs.local import PathLike, StorageOptions
from . import resume as resuming
from .commit import Output, committed_together
from .lazy_columns import reopenable
from .progress import progress_bar
from .tasks import Job, Receipt, Task, TaskGroup, Transform, rows_per_task
from .workers import run_groups, run_stream

if TYPE_CHECKING:
    from concurrent.futures import Executor

_EXECUTOR_SHARES = 64  # An executor does not tell how many workers it has.


def write(
    path: PathLike,
    data: Any,
    *,
    schema: Mapping[str, Feature] | None = None,
    shard_records: int | None = None,
    shard_bytes: Size | None = None,
    shard_name: str | None = None,
    compression: str | None = None,
    transform: Transform | None = None,
    metadata: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    fsync: bool = False,
    workers: int | Executor = 1,
    resume: bool = False,
    progress: bool = False,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Write `data` to one TFRecord file or to a folder of shards, and open the result.

    `data` is a mapping of columns, a DataFrame, an iterable of row dicts, an object from
    `sources`, or a `Dataset`. It is streamed and never changed. Features that `schema` does not
    cover are inferred. The output appears whole or not at all.

    >>> import tempfile, numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write(folder, {"image": np.zeros((5, 8, 8), np.uint8)}).schema
    Schema({'image': Feature('uint8', (8, 8), encoding='raw')})
    """
    if not hasattr(workers, "submit"):
        workers = whole_number(workers, "workers", least=1)
    declared = checked_features(schema)
    try:
        source = as_source(reopenable(data))
        output = Output(
            path,
            shard_records=shard_records,
            shard_bytes=shard_bytes,
            shard_name=shard_name,
            compression=compression,
            metadata=metadata,
            overwrite=overwrite,
            fsync=fsync,
            storage_options=storage_options,
        )
        _Write(output, source, declared, transform).run(workers, resume, progress)
    except SchemaError as error:
        raise located(error, path=str(path)) from None
    return Dataset(path, storage_options=storage_options)


def prepare(output: Output, source: Source, workers: int | Executor, progress: bool) -> None:
    """Write a source to an output that has begun, up to its commit."""
    try:
        _Write(output, source, {}, None).prepare({}, False, workers, progress)
    except SchemaError as error:
        raise located(error, path=str(output.location)) from None


def job_for(output: Output, declared: Mapping[str, Feature], transform: Transform | None) -> Job:
    return Job(
        str(output.location),
        output.staging_folder,
        output.options,
        output.durable,
        declared,
        transform=transform,
    )


def prepare_receipts(output: Output, receipts: Iterable[Receipt], *, typed: bool = True) -> None:
    receipts = list(receipts)
    filled = [receipt for receipt in receipts if receipt.shards] or receipts[:1]
    try:
        features = merge_schemas(receipt.features for receipt in filled)
    except SchemaError as error:
        error.args = (f"{error.args[0]} Declare the feature with schema=.",)
        raise
    rounding = Rounding()
    for receipt in reversed(receipts):
        rounding.examples.update(receipt.rounded)
    rounding.warn_once()  # Before the commit, since a warning may be set to raise.
    output.prepare(
        [shard for each in receipts for shard in each.shards], features if typed else None
    )


class _Write:
    def __init__(
        self,
        output: Output,
        source: Source,
        declared: dict[str, Feature],
        transform: Transform | None,
    ) -> None:
        self._output, self._source, self._typed = output, source, True
        output.metadata = checked_metadata({**source.metadata(), **output.metadata})
        job = job_for(output, declared, transform)
        if transform is not None:
            self._job = dataclasses.replace(job, hints=source.hints(), profiles=source.profiles())
        elif isinstance(source, DatasetSource) and source.can_be_copied() and not declared:
            features = source.copied_features()
            self._job = dataclasses.replace(job, declared=features or {}, copying=True)
            self._typed = features is not None
        else:
            self._job = dataclasses.replace(job, declared={**source.features(declared), **declared})
        self._rows = rows_per_task(self._job, source)
        length = source.length or 0
        self._starts = range(0, length, self._rows) if self._rows else range(1)

    def _plan(self, resume: bool) -> resuming.Plan | None:
        """What a later run must match to keep these shards. One task leaves none to keep."""
        if resume and self._source.length is None:
            raise ValueError("resume needs a source that can be sliced, and this one is a stream")
        if not resume and len(self._starts) == 1:
            return None
        options = repr([self._rows, self._output.overwrite])
        return resuming.describe_plan(self._job, self._source, options, asked=resume)

    def run(self, workers: int | Executor, resume: bool, progress: bool) -> None:
        output, plan, staging = self._output, self._plan(resume), self._output.staging_folder
        output.lock()
        try:
            resumed = resume and resuming.has_same_plan(staging, plan or {}, self._job.output)
        except BaseException:
            output.abort(keep_staged=True)
            raise
        if resumed and output.old and not output.overwrite:
            output.abort()  # It was interrupted after its commit.
            return
        output.begin(keep_staged=resumed)
        try:
            receipts = resuming.finished_tasks(staging, len(self._starts)) if resumed else {}
            if plan is not None and not resumed:
                resuming.save_plan(staging, plan)
            self.prepare(receipts, plan is not None, workers, progress)
            output.install()
        except BaseException:
            output.abort(keep_staged=resume)
            raise

    def prepare(
        self, done: dict[int, Receipt], resumable: bool, workers: int | Executor, progress: bool
    ) -> None:
        """Run the tasks that are not `done`."""
        output, starts, total = self._output, self._starts, self._source.expected_rows()
        job = dataclasses.replace(self._job, durable=output.durable, keep_receipts=resumable)
        if total is not None:
            total -= sum(min(starts.step, total - starts[number]) for number in done)
        with (
            progress_bar(progress, output.location.name, total) as advance,
            _cheap_to_read(self._source, output) as source,
        ):
            one_task = len(starts) == 1 and isinstance(workers, int) and not done
            if source.length is None or one_task:
                new = {0: run_stream(job, Task(0, 0, source), workers, advance)}
            else:
                new = run_groups(job, self._groups(source, done, workers), workers, advance)
        receipts = (receipt for _, receipt in sorted({**done, **new}.items()))
        prepare_receipts(output, receipts, typed=self._typed)

    def _groups(
        self, source: Source, done: Container[int], workers: int | Executor
    ) -> Iterator[TaskGroup]:
        """Runs of tasks that are as long as a seek, if that leaves one for every worker."""
        starts = self._starts
        waiting = [number for number in range(len(starts)) if number not in done]
        if len(starts) == 1:
            yield from (TaskGroup(Task(0, 0, source), 0) for _ in waiting)
            return
        shares = workers if isinstance(workers, int) else _EXECUTOR_SHARES
        most = min(math.ceil(source.seek_rows() / starts.step), math.ceil(len(waiting) / shares))
        for _, neighbours in groupby(enumerate(waiting), lambda pair: pair[1] - pair[0]):
            numbers = [number for _, number in neighbours]
            for first in numbers[:: max(most, 1)]:
                last = min(first + max(most, 1) - 1, numbers[-1])
                part = source.part(starts[first], min(starts[last] + starts.step, starts.stop))
                yield TaskGroup(Task(first, starts[first], part), starts.step)


@contextlib.contextmanager
def _cheap_to_read(source: Source, output: Output) -> Iterator[Source]:
    """Compressed records that are wanted in another order are first inflated to a scratch copy."""
    if not isinstance(source, DatasetSource) or not source.needs_plain_copy():
        yield source
        return
    with output.scratch() as path:
        scratch = Output(path, overwrite=True, storage_options=output.storage_options)
        with committed_together([scratch]), contextlib.ExitStack() as stack:
            writer = scratch.shard_writer()
            stack.callback(writer.abort)
            for frames in source.frames_in_file_order():
                writer.write(frames, None)
            scratch.prepare(writer.finish(), None)
        yield source.read_from(Dataset(path, storage_options=output.storage_options)._view.files)
