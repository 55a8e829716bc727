"""The decoded engine: our decoder feeds blocks, and the graph cuts them into batches.

Each tensor that crosses from Python costs about as much as decoding a hundred values, so it pays
to send many batches at once.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from .._codec.spans import Array
from .._columns.columns import Column, cells_of, only_present, present_rows
from .._columns.feature import Feature, array_dtype, has_ragged_steps
from .._columns.ragged import Ragged
from .._dataset.dataset import Dataset
from . import _forms

_BLOCK_BYTES = 2**22


def decoded_batches(
    dataset: Dataset, size: int, shuffle: bool, seed: int | None, drop: bool
) -> Any:
    schema, files = dict(dataset.schema), dataset._view.files
    block_rows = size * max(_BLOCK_BYTES // (size * int(files.frame_sizes.max()) + 1), 1)
    epochs = itertools.count()

    def blocks() -> Iterator[dict[str, tuple[Array, ...]]]:
        for block in dataset.batches(block_rows, shuffle=shuffle, seed=seed, epoch=next(epochs)):
            yield {name: _components(schema[name], column) for name, column in block.items()}

    def assemble(parts: dict[str, tuple[Any, ...]]) -> dict[str, Any]:
        return {name: _tensor(schema[name], *parts[name]) for name in schema}

    def cut(parts: dict[str, tuple[Any, ...]]) -> Any:
        block = assemble(parts)
        first = next(iter(block.values()))
        rows = first.nrows() if isinstance(first, tf.RaggedTensor) else tf.shape(first, tf.int64)[0]
        starts = tf.data.Dataset.range(0, rows - (size - 1 if drop else 0), size)
        return starts.map(_plain(lambda i: {n: whole[i : i + size] for n, whole in block.items()}))

    signature = {name: _signature(feature) for name, feature in schema.items()}
    source = tf.data.Dataset.from_generator(blocks, output_signature=signature).prefetch(1)
    return source.flat_map(_plain(cut))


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
