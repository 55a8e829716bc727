"""What the rest of the package may ask of a `Dataset`, beyond what users may."""

from __future__ import annotations

import contextlib
import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from .._codec.spans import Spans
from .._encoding.deferred import viewed
from .._errors import TFRecordError
from .._images.search import encoded_features
from .._limits import limits
from .._schema.column import Columns
from .._schema.feature import Feature
from .batching import read_batches
from .blocks.mixing import block_facts, warn_of_costly_permutation, warn_of_few_streams
from .dataset import Dataset
from .decoding import Decoding
from .epoch import Epoch
from .files.shard_set import ShardSet
from .find_schema import FoundSchema
from .parallel.workers import Workers
from .random_access import Selection
from .splitting import Splitting, class_names_of, group_values, spelled
from .steps.base import Step

_Result = TypeVar("_Result")


class Internals:
    """The only way to a dataset's private parts from outside `_dataset`."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._view, self._decoding = dataset, dataset._view, dataset._decoding

    @property
    def files(self) -> ShardSet:
        """The shards, with their manifests and sizes. A view has those of the whole dataset."""
        return self._view.files

    @property
    def selection(self) -> Selection | None:
        """The numbers of a view's records within `files`, or None for all of them in order."""
        return self._view.selection

    @property
    def columns(self) -> list[str] | None:
        """The features that were chosen, or None for all."""
        return self._decoding.columns

    @property
    def is_adjusted(self) -> bool:
        """True if features were declared or chosen when it was opened."""
        return bool(self._decoding.declared) or self.columns is not None

    @property
    def found_schema(self) -> FoundSchema:
        """The features that decoding needs, which include any that name a dimension."""
        return self._decoding.found

    @property
    def steps(self) -> Sequence[Step]:
        return self._decoding.steps

    @property
    def is_random(self) -> bool:
        return any(step.is_random for step in self.steps)

    def fitted(self, job: Callable[[Dataset], _Result]) -> _Result:
        """Run a job.

        If the sampled schema proves wrong, infer it from all records and run again.
        """
        return self._dataset._fitted(job)

    def projected(
        self, columns: Iterable[str] | None, declared: Mapping[str, Feature] | None = None
    ) -> Dataset:
        """Return the same records with only these `columns`, and with more features `declared`."""
        other = copy.copy(self._dataset)
        steps = self._decoding.steps  # They were made for the stored features as they are.
        other._decoding = Decoding(
            self.files,
            {**self._decoding.declared, **({} if steps else declared or {})},
            self.columns if columns is None else columns,
            steps,
        )
        return other

    def chunks(self, columns: list[str] | None = None) -> Iterator[Columns]:
        """Yield an empty chunk that gives the types, then the rows a few megabytes at a time."""
        decoding = self._decoding if columns is None else self._decoding.with_columns(columns)
        return decoding.chunks(self._view.pieces())

    def counted_chunks(self) -> Iterator[tuple[Columns, int]]:
        """Yield each chunk, which may be a view of its records, and its number of rows."""
        for decoded in self._decoding.decode(self._view.pieces(threads=None)):
            yield {name: viewed(each) for name, each in decoded.columns.items()}, decoded.rows
            del decoded  # Its buffer can serve the next read.

    def batches(self, epoch: Epoch, workers: Workers | None = None) -> Iterator[Columns]:
        return read_batches(self._view, self._decoding, epoch, workers)

    def advise(self, epoch: Epoch) -> None:
        """Give the shuffle's warnings once in the caller's thread, and not in every worker."""
        if epoch.shuffle is True:
            warn_of_costly_permutation(self.files, self.selection)
        elif epoch.shuffle and not self.order_facts(epoch)["blocks"]:
            warn_of_few_streams(self.files)

    def prepare(self, epoch: Epoch) -> None:
        """Give the warnings, count the records and find the schema, before workers start."""
        self.advise(epoch)
        _ = len(self._dataset), self._dataset.schema

    def order_facts(self, epoch: Epoch) -> dict[str, int]:
        """Return what decides a shuffle by blocks, other than the epoch and the records' number."""
        return block_facts(self.files) if epoch.shuffle == "blocks" else {}

    def identity(self, epoch: Epoch) -> dict[str, int | str]:
        """Return facts that identify the data in a saved state. They need no path and no count."""
        facts = self._view.identity()
        if epoch.shuffle is True and self.files.is_compressed:
            facts["window_bytes"] = limits.window_bytes
        return facts

    def split(self, splitting: Splitting) -> list[Dataset]:
        return self._dataset._split(splitting)

    def groups(self, name: str) -> Counter[bytes]:
        """Count each value of a scalar feature, spelled as a stable split spells it."""
        classes = class_names_of(self._decoding, name)
        counts = Counter(group_values(self._view, self._decoding, name))
        return Counter({spelled(value, classes): count for value, count in counts.items()})

    def then(self, step: Step) -> Dataset:
        return self._dataset._then(step)

    def first_images(self) -> dict[str, list[bytes]]:
        """Return the features that may be images, with the first values that tell their type."""
        schema = self._dataset.schema
        return self._dataset._first_images({n: schema[n] for n in encoded_features(schema, None)})

    def place(self, position: int) -> tuple[str, int]:
        """Return a row's file, and its record number there."""
        return self.files.place(int(self._view.numbers[position]))

    def frames(self) -> Iterator[Spans]:
        """Yield the checked records, undecoded, a block at a time."""
        return (piece.frames for piece in self._view.pieces())

    def record_bytes(self) -> int:
        """Return the largest mean size of a shard's records, or guess it if they are uncounted."""
        if self.files.is_counted():
            return int(self.files.frame_sizes.max(initial=1))
        with contextlib.suppress(TFRecordError, StopIteration):  # Reading will say what is wrong.
            return int(next(self._view.pieces()).frame_bytes())
        return 1
