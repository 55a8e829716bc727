"""`bucket_by=`: batches whose rows are about equally long, so that padding wastes little."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._dataset.epoch import Epoch
from .._dataset.shuffle import BUCKETS, generator_for
from .._errors import SchemaError
from .._schema.column import Column, Columns, cells_of, join_batches, take_rows
from .._schema.errors import check_names
from .._schema.feature import Feature, is_text, type_text, without_dimensions
from .._schema.ragged import Ragged

RUN = 64  # Batches that are sorted together.


class Buckets:
    def __init__(self, name: str, schema: Mapping[str, Feature]) -> None:
        if not isinstance(name, str):
            raise TypeError(f"bucket_by must name a feature, not {name!r:.60}")
        check_names([name], schema)
        feature = schema[name]
        shape = without_dimensions(feature).shape
        if None not in shape and (shape or not is_text(feature)):
            found = type_text(feature.dtype, shape)
            raise SchemaError(f"bucket_by needs a length that varies, not {found}.", feature=name)
        self.name, self._axis = name, shape.index(None) if shape else 0

    def sorted(self, batches: Iterator[Columns], epoch: Epoch) -> Iterator[Columns]:
        """Sort each run of `RUN` batches by length, and yield the new batches from `epoch.start`.

        `batches` must begin at the start of the run that contains `epoch.start`.
        """
        first, done = divmod(epoch.start, RUN)
        for number in count(first):
            if not (run := list(islice(batches, RUN))):
                return
            rows, size = join_batches(run), epoch.size
            del run
            order = self._lengths(rows[self.name]).argsort(kind="stable")
            # All ranks use one seed: they wait for each other, so should get long batches together.
            generator = generator_for(BUCKETS, epoch.seed or 0, epoch.number, number)
            places = generator.permutation(len(order) // size).tolist()
            places += [len(places)] * bool(len(order) % size)  # A short batch stays the last.
            for place in places[done:]:
                yield take_rows(rows, order[place * size : (place + 1) * size])
            done, rows = 0, {}

    def _lengths(self, column: Column) -> Array:
        if isinstance(column, Ragged):
            return column.lengths
        return np.array([_length(cell, self._axis) for cell in cells_of(column)], np.int64)


def _length(cell: Any, axis: int) -> int:
    if cell is None or not axis:
        return 0 if cell is None else len(cell)
    if isinstance(cell, np.ndarray) and axis < cell.ndim:
        return int(cell.shape[axis])
    return max((_length(each, axis - 1) for each in cell), default=0)
