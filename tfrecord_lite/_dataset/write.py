"""`write`: plan the tasks, run them, and commit their shards."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .._columns.feature import Feature
from .._columns.infer_values import merge_schemas
from .._columns.schema import checked_features
from .._columns.source import Source, as_source
from .._columns.storing import Rounding
from .._errors import SchemaError, located
from .._limits import Size, whole_number
from .._storage.file_columns import reopenable
from .._storage.location import PathLike, StorageOptions
from . import resume as resuming
from .dataset import Dataset
from .output import Output
from .progress import progress_bar
from .tasks import Job, Receipt, Task, Transform, rows_per_task
from .view import DatasetSource
from .workers import run_stream, run_tasks

if TYPE_CHECKING:
    from concurrent.futures import Executor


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
            metadata={**source.metadata(), **(metadata or {})},
            overwrite=overwrite,
            fsync=fsync,
            storage_options=storage_options,
        )
        _Conversion(output, source, declared, transform).run(workers, resume, progress)
    except SchemaError as error:
        raise located(error, path=str(path)) from None
    return Dataset(path, storage_options=storage_options)


def job_for(output: Output, declared: Mapping[str, Feature], transform: Transform | None) -> Job:
    return Job(
        str(output.location),
        output.staging_folder,
        output.options,
        output.durable,
        declared,
        transform=transform,
    )


def commit_receipts(output: Output, receipts: Iterable[Receipt], *, typed: bool = True) -> None:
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
    output.commit(
        [shard for each in receipts for shard in each.shards], features if typed else None
    )


class _Conversion:
    def __init__(
        self,
        output: Output,
        source: Source,
        declared: dict[str, Feature],
        transform: Transform | None,
    ) -> None:
        self._output, self._source, self._typed = output, source, True
        job = job_for(output, declared, transform)
        if transform is not None:
            self._job = dataclasses.replace(job, hints=source.hints())
        elif isinstance(source, DatasetSource) and source.can_be_copied() and not declared:
            features = source.copied_features()
            self._job = dataclasses.replace(job, declared=features or {}, copying=True)
            self._typed = features is not None
        else:
            self._job = dataclasses.replace(job, declared={**source.features(declared), **declared})
        self._rows = rows_per_task(self._job, source)
        length = source.length or 0
        self._starts = range(0, length, self._rows) if self._rows else range(1)

    def _task(self, number: int) -> Task:
        if len(self._starts) == 1:
            return Task(0, 0, self._source)
        start = self._starts[number]
        stop = min(start + self._starts.step, self._starts.stop)
        return Task(number, start, self._source.part(start, stop))

    def _plan(self, resume: bool) -> resuming.Plan | None:
        """What a later run must match to keep these shards. One task leaves none to keep."""
        if resume and self._source.length is None:
            raise ValueError("resume needs a source that can be sliced, and this one is a stream")
        fingerprint = self._source.fingerprint() if resume or len(self._starts) > 1 else None
        if fingerprint is None:
            return None
        return resuming.describe_plan(self._job, fingerprint, self._rows, self._output.overwrite)

    def run(self, workers: int | Executor, resume: bool, progress: bool) -> None:
        output, plan, staging = self._output, self._plan(resume), self._output.staging_folder
        output.lock()
        try:
            resumed = (
                resume
                and plan is not None
                and resuming.has_same_plan(staging, plan, self._job.output)
            )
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
            job = dataclasses.replace(self._job, durable=output.durable, keep_receipts=bool(plan))
            receipts.update(self._run_tasks(job, set(receipts), workers, progress))
            commit_receipts(output, (receipts[n] for n in sorted(receipts)), typed=self._typed)
        except BaseException:
            output.abort(keep_staged=resume)
            raise

    def _run_tasks(
        self, job: Job, done: set[int], workers: int | Executor, progress: bool
    ) -> dict[int, Receipt]:
        length, starts = self._source.length, self._starts
        total = self._source.expected_rows()
        if total is not None:
            total -= sum(min(starts.step, total - starts[number]) for number in done)
        with progress_bar(progress, self._output.location.name, total) as advance:
            if length is None or (len(starts) == 1 and isinstance(workers, int) and not done):
                return {0: run_stream(job, self._task(0), workers, advance)}
            tasks = (self._task(number) for number in range(len(starts)) if number not in done)
            return run_tasks(job, tasks, workers, advance)
