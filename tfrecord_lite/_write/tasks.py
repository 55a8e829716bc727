"""A write as independent, picklable tasks, each of which writes the shards for some rows.

A task writes only to new files with random names, so running it twice does no harm.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._codec.buffers import Array
from .._codec.frame import FRAME_OVERHEAD
from .._codec.frame_blocks import build_frames
from .._cores.pickling import Sendable
from .._dataset.as_source import DatasetSource
from .._dataset.files.manifest import ShardEntry
from .._encoding.inferring_encoder import InferringEncoder
from .._encoding.schema import features_from_json
from .._errors import SchemaError, TFRecordError, located
from .._hints import Hint
from .._schema.column import Columns
from .._schema.feature import Feature
from .._schema.feature_json import feature_to_json
from .._schema.infer import UNTYPED, Profile
from .._schema.inputs import as_columns
from .._schema.meaning import NO_MEANING, Meaning
from .._schema.nested_objects import Nesting
from .._schema.origins import Origins, common_origins, origins_of
from .._source.base import Source
from .._source.chunks import chunk_bytes, chunk_rows, snapshot
from .._source.transform_input import TransformInput
from .._storage.fs.local import Location
from .._storage.fs.staging import unique_name
from .shards import ShardOptions, ShardWriter, StagedShard

Transform = Callable[[Columns], Any]

_CHEAP_SEEK_BYTES = 2**25
_FIRST_ROWS = 8
_SAMPLE_PLACES = 8
_SAMPLE_BYTES = 2**17  # From each place.


class WriteTask(NamedTuple):
    """Some rows, and their place in the whole."""

    number: int
    first_row: int
    source: Source


class TaskGroup(NamedTuple):
    """Consecutive tasks, from `first` on, that go to one worker. `bounds` divide its rows.

    They share its open files, so that no task reads again through an earlier one's rows.
    """

    first: WriteTask
    bounds: Sequence[int]

    def tasks(self) -> Iterator[WriteTask]:
        number, first_row, source = self.first
        for index, part in enumerate(source.parts(self.bounds) if self.bounds else [source]):
            yield WriteTask(number + index, first_row + (self.bounds or [0])[index], part)


class TaskResult(NamedTuple):
    """What a task wrote: its shards, their features, and the features that it had to round."""

    shards: list[StagedShard]
    features: dict[str, Feature]
    rounded: dict[str, Hint]
    origins: Origins  # Of the columns that a transform returned.

    def to_bytes(self) -> bytes:
        shards = [[entry.to_json(), values, table.hex()] for entry, values, table in self.shards]
        features = {
            n: None if f is UNTYPED else feature_to_json(f) for n, f in self.features.items()
        }
        return json.dumps([shards, features, self.rounded, self.origins]).encode()

    @staticmethod
    def from_bytes(content: bytes) -> TaskResult:
        shards, features, rounded, *origins = json.loads(content)
        typed = features_from_json({name: each for name, each in features.items() if each})
        return TaskResult(
            [
                StagedShard(ShardEntry.from_json(entry), values, bytes.fromhex("".join(table)))
                for entry, values, *table in shards  # An earlier release's have no table.
            ],
            {name: typed.get(name, UNTYPED) for name in features},
            {name: Hint(*words) for name, words in rounded.items()},
            dict(*origins),
        )


class TransformedChunk(NamedTuple):
    columns: Columns
    rows_in: int
    origins: Origins


def result_name(number: int) -> str:
    return f"task-{number}.json"


@dataclass(frozen=True)
class WriteJob:
    """What all the tasks of a write share.

    `declared`, `preferred` and `appending` are as in `InferringEncoder`, and `profiles` as in
    `TransformInput`.
    """

    output: str
    staging: Location
    options: ShardOptions
    declared: Mapping[str, Feature]
    preferred: Mapping[str, Feature] = field(default_factory=dict)
    profiles: Mapping[str, Profile | None] = field(default_factory=dict)
    transform: Transform | None = None
    nesting: Nesting = field(default_factory=Nesting)  # For what the transform returns.
    appending: bool = False
    copying: bool = False
    durable: bool = False
    keep_results: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "transform": self.transform and Sendable(self.transform, "transform")}

    def reading(self, source: Source) -> Source:
        """Return the source, flattened for this job. A transform gets objects unflattened."""
        is_usual = not self.declared and self.transform is None
        nesting = Nesting(self.declared, whole=self.transform is not None)
        return source if is_usual else source.nested_by(nesting)

    def encoder(self) -> InferringEncoder:
        return InferringEncoder(self.declared, self.preferred, appending=self.appending)

    def inputs(self, source: Source) -> Iterator[Columns]:
        """Yield the chunks as they go into `transformed`."""
        chunks = source.chunks()
        return chunks if self.transform is None else map(TransformInput(self.profiles).of, chunks)

    def _meanings(self) -> dict[str, Meaning]:
        return {n: f._meaning for n, f in self.preferred.items() if f._meaning != NO_MEANING}

    def transformed(self, chunk: Columns) -> TransformedChunk:
        """Apply the transform, and find the columns that keep their meanings."""
        rows = chunk_rows(chunk)
        if self.transform is None or not rows:
            return TransformedChunk(chunk, rows, {})
        meanings = self._meanings()
        before = (
            as_columns(snapshot(dict(chunk))) if meanings else {}
        )  # The transform may work in place.
        if inside := {name.partition("/")[0] for name in meanings if name not in chunk}:
            before |= Nesting().flat({name: before[name] for name in inside & before.keys()})
        held = {id(chunk[name]): (name, chunk[name]) for name in meanings if name in chunk}
        result = self.transform(chunk)
        if result is None:
            raise TypeError("transform must return a mapping of columns, and returned None")
        after = self.nesting.flat(as_columns(result))
        if not meanings or not chunk_rows(after):
            return TransformedChunk(after, rows, {})
        returned = result.items() if isinstance(result, Mapping) else ()
        names = {new: held[id(column)][0] for new, column in returned if id(column) in held}
        return TransformedChunk(after, rows, origins_of(before, after, names, meanings))

    def run(
        self,
        task: WriteTask,
        advance: Callable[[int], None] = lambda rows: None,
        chunks: Iterable[TransformedChunk] | None = None,
    ) -> TaskResult:
        """Write the task's rows, or else these transformed `chunks` of them."""
        writer, encoder = (
            ShardWriter(self.staging, self.options, durable=self.durable, first=task.first_row),
            self.encoder(),
        )
        origins: Origins = {}
        try:
            if self.copying:
                assert isinstance(task.source, DatasetSource)
                for frames in task.source.frames():
                    writer.write(frames, self.declared)
                    advance(len(frames))
            else:
                record = task.first_row
                chunks = chunks or map(self.transformed, self.inputs(task.source))
                for chunk, rows_in, found in chunks:
                    rows, origins = chunk_rows(chunk), common_origins(origins, found)
                    if rows != rows_in and self.options.bounds:
                        cause = f"the transform made {rows:,} rows of {rows_in:,}"
                        raise SchemaError(f"{cause}, and shards= needs their number in advance.")
                    writer.write(build_frames(encoder.build(chunk, rows, record)), encoder.features)
                    record += rows
                    advance(rows_in)
            result = TaskResult(
                writer.finish(), dict(encoder.features), encoder.rounding.examples, origins
            )
        except SchemaError as error:
            raise located(error, path=self.output) from None
        finally:
            writer.abort()
        if self.keep_results:
            temporary = self.staging.child(unique_name())
            temporary.write_bytes(result.to_bytes(), durable=self.durable)
            temporary.rename(self.staging.child(result_name(task.number)))
        return result

    def run_group(
        self, group: TaskGroup, advance: Callable[[int], None] = lambda rows: None
    ) -> dict[int, TaskResult]:
        return {task.number: self.run(task, advance) for task in group.tasks()}


def rows_per_task(job: WriteJob, source: Source) -> int | None:
    """Return the rows that fill one shard, or None for one task in all.

    It depends on the source alone, so the shards are the same for any number of workers. The
    writer still starts a new shard at the limit if the estimate proves too high.
    """
    options = job.options
    if not source.length or options.bytes is None:
        return options.records if source.length else None
    sizes = _sample_sizes(job, source)
    mean, spread = float(sizes.mean()), float(sizes.std())
    # Room for the error of the sample's mean, and for the luck of each shard.
    mean += 2 * spread / math.sqrt(len(sizes))
    root = (math.sqrt(9 * spread**2 + 4 * mean * options.bytes) - 3 * spread) / (2 * mean)
    rows = max(int(root**2) if spread else options.bytes // int(mean), 1)
    return min(rows, options.records or rows)


def _sample_sizes(job: WriteJob, source: Source) -> Array:
    if job.copying and isinstance(source, DatasetSource):
        return source.frame_sizes()
    assert source.length is not None and job.options.bytes is not None
    first = _first_chunk(source, 0, min(_FIRST_ROWS, source.length))
    first_bytes = chunk_bytes(first) // max(chunk_rows(first), 1) + FRAME_OVERHEAD
    if first_bytes * source.length < job.options.bytes:
        return np.array([first_bytes])  # Likely one shard, so a closer look would not pay.
    return np.concatenate(list(_encoded_sizes(job, source, first_bytes)))


def _encoded_sizes(job: WriteJob, source: Source, first_bytes: int) -> Iterator[Array]:
    """Sample frame sizes across the source, without the transform: it may have side effects."""
    assert source.length is not None
    rows = min(max(_SAMPLE_BYTES // first_bytes, 1), 64, source.length)
    # Where the samples would cost a pass of their own, as in a zip member, the start must do.
    seek_rows = source.row_info().seek_rows
    is_pass = (
        seek_rows * first_bytes > _CHEAP_SEEK_BYTES and seek_rows * _SAMPLE_PLACES > source.length
    )
    places = 1 if is_pass else min(_SAMPLE_PLACES, source.length // rows)
    starts = np.linspace(0, source.length - rows, places)
    for start in starts.astype(int).tolist():
        chunk = _first_chunk(source, start, start + rows)
        count = max(chunk_rows(chunk), 1)
        try:
            encoder = job.encoder() if job.transform is None else InferringEncoder(job.preferred)
            yield encoder.build(chunk, count, start).sizes + FRAME_OVERHEAD
        except TFRecordError:  # The task will report it, or the transform will mend it.
            yield np.full(count, chunk_bytes(chunk) // count + FRAME_OVERHEAD)


def _first_chunk(source: Source, start: int, stop: int) -> Columns:
    """Read no more than a chunk of these rows, however much larger they are than was thought."""
    return next(source.part(start, stop).chunks())
