"""The decoded engine: our decoder feeds blocks, and the graph cuts them into batches.

Each tensor that crosses from Python costs about as much as decoding a hundred values, so it pays
to send many batches at once.
"""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from .._codec.spans import Array
from .._columns.columns import Column, Columns, cells_of, only_present, present_rows, row_count
from .._columns.feature import Feature, array_dtype, has_ragged_steps
from .._columns.ragged import Ragged
from .._dataset.dataset import Dataset
from . import _forms

_BLOCK_BYTES = 2**23
_BLOCK_ROWS = 2**13
_OPEN_EPOCHS = 4  # An iterator that is dropped midway cannot tell us.
_WORTH_A_CROSSING = 2**15  # A batch with this many bytes for each tensor goes alone.


class _Blocks:
    """Block `index` of epoch `epoch`, for any number of iterators at once.

    This stands in for `from_generator`, which on Python 3.11 sets malloc, for the whole process,
    to take every large array from the system anew. That doubles the time of decoding.
    """

    def __init__(self, dataset: Dataset, rows: int, shuffle: bool, seed: int | None) -> None:
        self._dataset, self._rows, self._shuffle = dataset, rows, shuffle
        self._seed = secrets.randbits(64) if seed is None else seed
        self._epochs = itertools.count()
        self._open: dict[tuple[int, int], Iterator[Columns]] = {}

    def start_epoch(self) -> np.int64:
        return np.int64(next(self._epochs))

    def read(self, epoch: Any, index: Any) -> list[Array]:
        epoch, index, dataset = int(epoch), int(index), self._dataset
        blocks = self._open.pop((epoch, index), None) or dataset.batches(
            self._rows, shuffle=self._shuffle, seed=self._seed, epoch=epoch, start=index
        )
        block, left = next(blocks), len(dataset) - index * self._rows
        if left <= self._rows or row_count(block) < self._rows:
            next(blocks, None)  # Raises if a fault cut this block short, or follows the last.
        else:
            self._open[epoch, index + 1] = blocks
            for abandoned in list(self._open)[:-_OPEN_EPOCHS]:
                self._open.pop(abandoned, None)
        return [
            part for n, feature in dataset.schema.items() for part in _components(feature, block[n])
        ]


def decoded_batches(
    dataset: Dataset, size: int, shuffle: bool, seed: int | None, drop: bool
) -> Any:
    schema = dict(dataset.schema)
    specs = [spec for feature in schema.values() for spec in _signature(feature)]
    frame_bytes = int(dataset._view.files.frame_sizes.max())
    rows = size * max(min(_BLOCK_BYTES // frame_bytes, _BLOCK_ROWS) // size, 1)
    if size * frame_bytes >= _WORTH_A_CROSSING * len(specs):
        rows = size
    blocks = _Blocks(dataset, rows, shuffle, seed)
    count = -(-(len(dataset) // size * size if drop else len(dataset)) // rows)

    def read(epoch: Any, index: Any) -> dict[str, Any]:
        tensors = tf.numpy_function(blocks.read, [epoch, index], [spec.dtype for spec in specs])
        parts = map(tf.ensure_shape, tf.nest.flatten(tensors), [spec.shape for spec in specs])
        return {
            n: _tensor(f, *itertools.islice(parts, len(_signature(f)))) for n, f in schema.items()
        }

    def one_epoch(_: Any) -> Any:
        epoch = tf.numpy_function(blocks.start_epoch, [], tf.int64)
        return tf.data.Dataset.range(count).map(_plain(lambda index: read(epoch, index)))

    source = tf.data.Dataset.from_tensors(0).flat_map(_plain(one_epoch))
    return (
        source
        if rows == size
        else source.prefetch(1).flat_map(_plain(lambda block: _cut(block, size, drop)))
    )


def _cut(block: dict[str, Any], size: int, drop: bool) -> Any:
    """`rebatch` is the quickest for dense tensors, but takes a ragged one apart row by row."""
    ragged = {name: whole for name, whole in block.items() if isinstance(whole, tf.RaggedTensor)}
    dense = {name: whole for name, whole in block.items() if name not in ragged}
    parts = [tf.data.Dataset.from_tensors(dense).rebatch(size, drop)] if dense else []
    if ragged:
        rows = next(iter(ragged.values())).nrows()
        starts = tf.data.Dataset.range(0, rows - (size - 1 if drop else 0), size)
        parts.append(
            starts.map(_plain(lambda i: {n: _rows(r, i, size) for n, r in ragged.items()}))
        )
    if len(parts) == 1:
        return parts[0]
    return tf.data.Dataset.zip(*parts).map(_plain(lambda first, second: {**first, **second}))


def _rows(ragged: Any, start: Any, count: Any) -> Any:
    """`ragged[start:start + count]` in a quarter of the ops."""
    if not isinstance(ragged, tf.RaggedTensor):
        return ragged[start : start + count]
    splits = ragged.row_splits[start : start + count + 1]
    first = splits[0]
    values = _rows(ragged.values, first, splits[-1] - first)
    return tf.RaggedTensor.from_row_splits(values, splits - first, validate=False)


def _plain(function: Callable[..., Any]) -> Any:
    return tf.autograph.experimental.do_not_convert(function)


def _signature(feature: Feature) -> tuple[Any, ...]:
    dtype, rank = _forms.tensor_dtype(feature), _forms.ragged_rank(feature)
    if not rank:
        return (tf.TensorSpec([None, *feature.shape], dtype),)
    return (tf.TensorSpec([None], dtype), *[tf.TensorSpec([None], tf.int64)] * rank)


def _tensor(feature: Feature, values: Any, *sizes: Any) -> Any:
    if not sizes:
        return values
    lengths = list(sizes) if has_ragged_steps(feature) else _forms.nested_lengths(list(sizes))
    return _forms.ragged(feature, values, lengths, validate=False)


def _components(feature: Feature, column: Column) -> tuple[Array, ...]:
    """A column as its values and, for each ragged dimension, their sizes."""
    rank = _forms.ragged_rank(feature)
    if not rank:
        return (_storable(column),)
    if isinstance(column, Ragged):
        return _storable(column.values).reshape(-1), column.lengths
    if _forms.is_maybe_item(feature):
        column = cells_of(column) if column.dtype.hasobject else column
        present = present_rows(column)
        values = np.asarray(only_present(column, present), array_dtype(feature))
        lengths = np.ones(len(column), np.int64) if present is None else present.astype(np.int64)
        return _storable(values).reshape(-1), lengths
    cells = [cell for cell in column if cell is not None]
    flat = [(cell.values if isinstance(cell, Ragged) else cell).reshape(-1) for cell in cells]
    values = _storable(np.concatenate([np.empty(0, array_dtype(feature)), *flat]))
    if has_ragged_steps(feature):
        steps = np.array([0 if cell is None else len(cell) for cell in column], np.int64)
        return values, steps, np.concatenate([steps[:0], *(cell.lengths for cell in cells)])
    shapes = [(0,) * rank if cell is None else cell.shape[:rank] for cell in column]
    return (values, *np.array(shapes, np.int64).T)


def _storable(values: Array) -> Array:
    return values.view(np.int64) if values.dtype.kind in "Mm" else values
