"""Datasets as Dask collections, and back. Records go between the workers and the files directly."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from ._codec.buffers import Array
from ._dataset.as_source import DatasetSource
from ._dataset.dataset import Dataset
from ._dataset.internals import Internals
from ._encoding.schema import checked_features
from ._errors import SchemaError, located
from ._extras import require
from ._limits import Size
from ._schema.column import as_array
from ._schema.feature import Feature
from ._schema.inputs import named_columns
from ._schema.to_pandas import as_dataframe
from ._source.in_memory import ColumnSource
from ._storage.fs.local import PathLike, StorageOptions
from ._write.commit import committing
from ._write.meanings import with_source_meanings
from ._write.output import Output, OutputOptions
from ._write.tasks import TaskResult, Transform, WriteJob, WriteTask
from ._write.write import job_for, merge_results

__all__ = ["to_arrays", "to_dataframe", "write"]

_PACKAGE = "'dask[array,dataframe,distributed]'"
_PART_BYTES = 2**27
# Dask would otherwise turn bytes and array cells into their printed forms.
_KEEP_OBJECTS = {"dataframe.convert-string": False}

_dask = require("dask", "tfrecord_lite.dask", _PACKAGE)


class _Part:
    """Some rows, which Dask is to treat as opaque."""

    def __init__(self, source: DatasetSource, start: int, stop: int) -> None:
        self._source, self.start, self.rows = source.part(start, stop), start, stop - start

    def arrays(self) -> dict[str, Array]:
        columns = self._source.batch(0, self.rows).items()
        return {name: as_array(column) for name, column in columns}

    def frame(self) -> Any:
        frame = as_dataframe(self._source.batch(0, self.rows), self._source.features())
        frame.index += self.start
        return frame


def _parts(ds: Dataset) -> tuple[_Part, list[_Part]]:
    """Return an empty part, and the rest: one a shard, or several for a large seekable one."""
    inside = Internals(ds)
    source, files, count = ds.__tfrecord_source__(), inside.files, len(ds)
    source.features()  # Found here, so that no worker infers its own.
    bounds = files.bounds.tolist() if inside.selection is None else [0, count]
    most = (
        max(_PART_BYTES // int(files.frame_sizes.max(initial=1)), 1)
        if files.is_seekable()
        else count
    )
    starts = [start for a, b in pairwise(bounds) for start in range(a, b, most or 1)]
    empty = _Part(source, 0, 0)
    return empty, [_Part(source, start, stop) for start, stop in pairwise([*starts, count])] or [
        empty
    ]


def to_arrays(ds: Dataset) -> dict[str, Any]:
    """Return a lazy Dask array for each feature.

    A feature whose shape varies gives an array of objects, with an array for each record.

    Args:
        ds: A dataset or a view.

    Examples:
        >>> from tfrecord_lite.dask import to_arrays
        >>> int(to_arrays(tfr.write("out", {"x": [1, 2, 3]}))["x"].sum().compute())
        6
    """
    array = require("dask.array", "to_arrays", _PACKAGE)
    empty, parts = _parts(ds)
    blocks = [_dask.delayed(_Part.arrays)(part) for part in parts]
    return {
        name: array.concatenate(
            [
                array.from_delayed(block[name], (part.rows, *meta.shape[1:]), meta=meta)
                for part, block in zip(parts, blocks, strict=True)
            ]
        )
        for name, meta in empty.arrays().items()
    }


def to_dataframe(ds: Dataset) -> Any:
    """Return a lazy Dask DataFrame, with the columns of `to_pandas` and indexed by record.

    Args:
        ds: A dataset or a view.

    Examples:
        >>> from tfrecord_lite.dask import to_dataframe
        >>> to_dataframe(tfr.write("out", {"x": range(6)}, shard_records=2)).npartitions
        3
    """
    dataframe = require("dask.dataframe", "to_dataframe", _PACKAGE)
    empty, parts = _parts(ds)
    divisions = [*(part.start for part in parts), max(len(ds) - 1, 0)]
    with _dask.config.set(_KEEP_OBJECTS):
        frames = [_dask.delayed(_Part.frame)(part) for part in parts]
        return dataframe.from_delayed(frames, empty.frame(), divisions, verify_meta=False)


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
    storage_options: StorageOptions = None,
) -> Dataset:
    """Write on the current Dask scheduler, and open the result.

    Each partition becomes one shard, or several if it is over the size of one.

    Args:
        path: A folder, or one file if there is one partition.
        data: A Dask DataFrame, or a mapping of Dask arrays.
        schema: Features for some or all columns. The rest are inferred.
        shard_records: The most records in a shard.
        shard_bytes: The most bytes in a shard, as for `tfrecord_lite.write`.
        shard_name: A format string for the shards' names, as for `tfrecord_lite.write`.
        compression: `"gzip"` or `"zlib"`.
        transform: A function from a batch of columns to a batch of columns.
        metadata: Anything that JSON can hold.
        overwrite: Replace an existing dataset.
        fsync: Sync a first write to disk.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> import dask.array, tfrecord_lite.dask
        >>> len(tfrecord_lite.dask.write("out", {"id": dask.array.arange(6, chunks=2)}).files)
        3
    """
    output = Output(path, OutputOptions.among(locals()))
    declared, partitions = checked_features(schema), _partitions(data)
    if output.single and len(partitions) > 1:
        raise ValueError(f"{path} names one file, and each partition needs its own. Name a folder.")
    try:
        with committing(output) as commit:
            job = dataclasses.replace(job_for(output, declared, transform), durable=commit.durable)
            shared, task = (
                _dask.delayed(_Opaque(job), traverse=False),
                _dask.delayed(_write_partition),
            )
            tasks = [task(shared, *numbered) for numbered in enumerate(partitions)]
            shards, features = merge_results(_dask.compute(*tasks))
            commit.prepare(shards, with_source_meanings(features, {}, declared))
    except SchemaError as error:
        raise located(error, path=str(path)) from None
    return Dataset(path, storage_options=storage_options)


class _Opaque:
    """Hides a job from Dask, which would take a dataclass apart."""

    def __init__(self, job: WriteJob) -> None:
        self.job = job


def _partitions(data: Any) -> list[Any]:
    if hasattr(data, "npartitions") and hasattr(data, "columns"):
        with _dask.config.set(_KEEP_OBJECTS):
            return list(data.to_delayed())
    array = require("dask.array", "Writing Dask arrays", _PACKAGE)
    if not isinstance(data, Mapping) or not data:
        raise TypeError(
            f"expected a Dask DataFrame or a mapping of arrays, not {type(data).__name__}"
        )
    arrays = {name: array.asanyarray(column) for name, column in data.items()}
    for column in arrays.values():
        if np.isnan(column.size):
            column.compute_chunk_sizes()
    rows = max(named_columns(arrays).values(), key=lambda column: column.nbytes).chunks[0]
    blocks = [
        each.rechunk((rows, *each.shape[1:])).to_delayed().ravel() for each in arrays.values()
    ]
    return [dict(zip(arrays, partition, strict=True)) for partition in zip(*blocks, strict=True)]


def _write_partition(opaque: _Opaque, number: int, data: Any) -> TaskResult:
    job, source = opaque.job, opaque.job.reading(ColumnSource(data))
    job = dataclasses.replace(job, output=f"{job.output}, partition {number}")
    if job.transform is None:
        job = dataclasses.replace(job, declared={**source.features(job.declared), **job.declared})
    else:
        job = dataclasses.replace(job, profiles=source.profiles())
    return job.run(WriteTask(number, 0, source))
