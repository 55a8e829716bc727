"""The tensor that stands for each kind of feature in a batch. It is the same for both engines.

A fixed shape gives a dense tensor. Any other is ragged up to its last varying dimension. A tensor
has no mask, so an optional feature of fixed shape is ragged too, with one item in a row or none.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .._schema.feature import Feature, Shape, array_dtype, fixed_shape, is_text


def tensor_dtype(feature: Feature) -> Any:
    dtype = array_dtype(feature)
    return tf.string if is_text(feature) else tf.int64 if dtype.kind in "Mm" else tf.as_dtype(dtype)


def is_maybe_item(feature: Feature) -> bool:
    return fixed_shape(feature) is not None and feature.optional and feature.default is None


def row_shape(feature: Feature) -> Shape:
    return (None, *feature.shape) if is_maybe_item(feature) else feature.shape


def ragged_rank(feature: Feature) -> int:
    sizes = enumerate(row_shape(feature), 1)
    return max((axis for axis, size in sizes if not isinstance(size, int)), default=0)


def item_shape(feature: Feature) -> list[Any]:
    """Return the fixed dimensions after the ragged ones."""
    return list(row_shape(feature)[ragged_rank(feature) :])


def nested_lengths(sizes: list[Any], repeat: Callable[..., Any] = tf.repeat) -> list[Any]:
    """Return the row lengths of each ragged dimension, from its size in each record."""
    lengths, rows = [sizes[0]], sizes[0]
    for size in sizes[1:]:
        lengths.append(repeat(size, rows))
        rows = rows * size
    return lengths


def ragged(feature: Feature, values: Any, lengths: list[Any]) -> Any:
    items = tf.reshape(values, [tf.reduce_sum(lengths[-1]), *item_shape(feature)])
    return tf.RaggedTensor.from_nested_row_lengths(items, lengths, validate=False)
