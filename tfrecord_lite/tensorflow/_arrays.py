"""Flatten columns into arrays for `tf.numpy_function`, and rebuild them as tensors in the graph."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .._codec.buffers import Array, offsets_of
from .._schema.column import Column, Columns, as_array, cells_of, only_present, present_rows
from .._schema.feature import Feature, array_dtype, is_nested, nested_levels
from .._schema.ragged import Ragged, innermost
from . import _forms


def array_types(schema: Mapping[str, Feature]) -> list[Any]:
    """List `to_arrays`'s dtypes: each feature's values, and then its row splits."""
    types = []
    for feature in schema.values():
        types += [_forms.tensor_dtype(feature), *[tf.int64] * _forms.ragged_rank(feature)]
    return types


def to_arrays(schema: Mapping[str, Feature], columns: Columns) -> list[Array]:
    arrays = []
    for name, feature in schema.items():
        column = columns[name]
        if not _forms.ragged_rank(feature):
            arrays.append(as_array(column))
        elif isinstance(column, Ragged):
            arrays += [column.values, column.row_splits]
        else:
            values, lengths = _values_and_lengths(feature, column)
            splits = [offsets_of(each) for each in lengths]
            arrays += [values.reshape(splits[-1][-1], *_forms.item_shape(feature)), *splits]
    return [array.view(np.int64) if array.dtype.kind in "Mm" else array for array in arrays]


def _values_and_lengths(feature: Feature, column: Column) -> tuple[Array, list[Array]]:
    if _forms.is_maybe_item(feature):
        column = cells_of(column) if as_array(column).dtype.hasobject else column
        present = present_rows(column)
        values = np.asarray(only_present(column, present), array_dtype(feature))
        return values, [np.ones(len(column), np.int64) if present is None else present]
    cells: list[Any] = [cell for cell in column if cell is not None]
    flat = [innermost(cell).reshape(-1) for cell in cells]
    values = np.concatenate([np.empty(0, array_dtype(feature)), *flat])
    if is_nested(feature):
        lengths = [np.array([0 if cell is None else len(cell) for cell in column], np.int64)]
        for _ in range(nested_levels(feature) - 1):
            lengths.append(np.concatenate([lengths[0][:0], *(cell.lengths for cell in cells)]))
            cells = [cell.values for cell in cells]
        return values, lengths
    rank = _forms.ragged_rank(feature)
    shapes = [(0,) * rank if cell is None else cell.shape[:rank] for cell in column]
    return values, _forms.nested_lengths(list(np.array(shapes, np.int64).T), np.repeat)


def to_tensors(
    schema: Mapping[str, Feature], arrays: Iterable[Any], batches: Any = None
) -> dict[str, Any]:
    """Turn `to_arrays`'s result into tensors, with a leading axis of size `batches` if given."""
    parts, tensors = iter(arrays), {}
    size = bounds = None
    for name, feature in schema.items():
        values, *splits = itertools.islice(parts, 1 + _forms.ragged_rank(feature))
        values.set_shape([None, *_forms.item_shape(feature)])
        for each in splits:
            each.set_shape([None])
        if batches is not None and size is None:
            rows = tf.size(splits[0], tf.int64) - 1 if splits else tf.shape(values, tf.int64)[0]
            size = rows // batches
            bounds = tf.range(batches + 1) * size
        if splits:
            splits = splits if bounds is None else [bounds, *splits]
            values = tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)
        elif size is not None:
            values = tf.reshape(values, [batches, size, *feature.shape])
        tensors[name] = values
    return tensors
