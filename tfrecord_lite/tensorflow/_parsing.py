"""TensorFlow's own parse ops, set up from a schema."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .._codec.tensor import encode_tensor, little_endian_bytes
from .._codec.wire import BYTES, FLOATS, INTS
from .._encoding.rounding import Rounding, to_stored
from .._errors import SchemaError
from .._limits import check_limit
from .._schema.casting import to_bytes_items
from .._schema.feature import (
    Feature,
    default_array,
    filled_bytes,
    fixed_shape,
    has_steps,
    is_nested,
    list_kind,
    stored_dtype,
)
from . import _forms
from ._calls import graph_function

_WIRE_DTYPES = {BYTES: tf.string, FLOATS: tf.float32, INTS: tf.int64}
_PARSED = ("list", "raw", "tensor", "steps", "raw_steps")
_DECODED_AS = {"uint32": tf.int32, "uint64": tf.int64}  # decode_raw lacks these.


def feature_spec(schema: Mapping[str, Feature]) -> Any:
    """Return the `features` for `tf.io.parse_example`.

    Raw and tensor features come out as strings. If a feature has steps, the result is the pair
    `(context_features, sequence_features)` for `tf.io.parse_sequence_example`.

    Args:
        schema: The features to parse.

    Examples:
        >>> from tfrecord_lite.tensorflow import feature_spec
        >>> feature_spec({"x": tfr.Feature("float32", (3,))})["x"].shape
        (3,)
    """
    context, sequence = _specs(schema)
    return (context, sequence) if sequence else context


def _specs(schema: Mapping[str, Feature]) -> tuple[dict[str, Any], dict[str, Any]]:
    context: dict[str, Any] = {}
    sequence: dict[str, Any] = {}
    for name, feature in schema.items():
        (sequence if has_steps(feature) else context)[name] = _spec(name, feature)
    return context, sequence


def _spec(name: str, feature: Feature) -> Any:
    dtype, shape = _WIRE_DTYPES[list_kind(feature)], fixed_shape(feature)
    if feature.encoding not in _PARSED:
        cause = f"TensorFlow's parser has no {feature.encoding} encoding."
        raise SchemaError(cause, feature=name, hint="Use engine='decoded'.")
    if feature.encoding in ("raw", "tensor"):
        if feature.optional and feature.default is None:
            return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
        return tf.io.FixedLenFeature((), dtype, _wire_default(name, feature))
    if (
        feature.encoding == "list"
        and shape is not None
        and 0 not in shape
        and not _forms.is_maybe_item(feature)
    ):
        return tf.io.FixedLenFeature(shape, dtype, _wire_default(name, feature))
    # An empty row stands for a missing value, so an empty list must be an empty row too.
    empty_has_rows = 0 in feature.shape or (
        feature.encoding == "list" and None in feature.shape[1:]
    )
    if feature.default is not None or (feature.optional and empty_has_rows):
        raise SchemaError(
            "TensorFlow's parser cannot tell an absent list from an empty one here.",
            hint="Use engine='decoded'.",
            feature=name,
        )
    return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)


def _wire_default(name: str, feature: Feature) -> Any:
    if feature.default is None:
        return None
    check_limit(
        "expanded_bytes", filled_bytes(feature), f"the default of {name!r} takes {{}} bytes"
    )
    values = default_array(feature)
    if isinstance(feature.dtype, str):
        values = np.array(to_bytes_items(values, feature.dtype), object).reshape(values.shape)
    else:
        values = to_stored(name, feature, values, Rounding())
    if feature.encoding == "list":
        return tf.constant(values.astype(stored_dtype(feature)))
    return (
        encode_tensor(values)
        if feature.encoding == "tensor"
        else little_endian_bytes(values).tobytes()
    )


def parser(schema: Mapping[str, Feature]) -> Callable[[Any], dict[str, Any]]:
    """Return a function for `tf.data.Dataset.map` that gives each feature its dtype and shape.

    It takes a batch of records, which is much the faster, or a single one.

    Args:
        schema: The features to parse.

    Examples:
        >>> import tensorflow as tf
        >>> from tfrecord_lite.tensorflow import parser
        >>> ds = tfr.write("out", {"image": np.zeros((4, 8, 8), np.uint8)})
        >>> batches = tf.data.TFRecordDataset(ds.files).batch(4).map(parser(ds.schema))
        >>> next(iter(batches))["image"].shape
        TensorShape([4, 8, 8])
    """
    context, sequence = _specs(schema)

    def parse(records: Any) -> dict[str, Any]:
        records = tf.convert_to_tensor(records, tf.string)
        if records.shape.rank == 0:
            return {name: batch[0] for name, batch in parse(records[None]).items()}
        if sequence:
            parsed, lists, _ = tf.io.parse_sequence_example(records, context, sequence)
            parsed.update(lists)
        else:
            parsed = tf.io.parse_example(records, context)
        batch: dict[str, Any] = {}
        for name in sorted(schema, key=lambda name: fixed_shape(schema[name]) is None):
            batch[name] = _shaped(name, schema[name], parsed[name], batch)
        return {name: batch[name] for name in schema}

    return graph_function(parse)


def checked(values: Any, condition: Any, name: str, message: str) -> Any:
    check = tf.debugging.Assert(tf.reduce_all(condition), [f"feature {name!r}: {message}"])
    with tf.control_dependencies([check]):
        return tf.identity(values)


def _cast(name: str, feature: Feature, values: Any) -> Any:
    dtype = _forms.tensor_dtype(feature)
    if values.dtype == dtype:
        return values
    result = tf.cast(values, dtype)
    if values.dtype == tf.float32:
        fits = tf.math.is_inf(tf.cast(result, tf.float32)) == tf.math.is_inf(values)
    else:
        fits = (tf.cast(result, tf.int64) == values) & ((values >= 0) | (not dtype.is_unsigned))
    return checked(result, fits, name, f"a value is outside the range of {feature.dtype}")


def _decode_raw(feature: Feature, contents: Any) -> Any:
    dtype = _forms.tensor_dtype(feature)
    return (
        tf.bitcast(tf.io.decode_raw(contents, _DECODED_AS[dtype.name]), dtype)
        if dtype.name in _DECODED_AS
        else tf.io.decode_raw(contents, dtype)
    )


def _shaped(name: str, feature: Feature, parsed: Any, earlier: dict[str, Any]) -> Any:
    shape = fixed_shape(feature)
    is_dense = not isinstance(parsed, tf.RaggedTensor)
    if feature.encoding == "list" and is_dense:
        return _cast(name, feature, parsed)
    if has_steps(feature):
        return _from_steps(name, feature, parsed, earlier)
    if feature.encoding == "list" and feature.shape == (None,):
        return parsed.with_values(_cast(name, feature, parsed.values))
    if feature.encoding == "list":
        counts = parsed.row_lengths()
        present = counts > 0 if _forms.is_maybe_item(feature) else None
        return _from_flat(
            name, feature, _cast(name, feature, parsed.values), counts, present, earlier
        )
    contents = parsed if is_dense else parsed.values
    present = None if is_dense else parsed.row_lengths() > 0
    if feature.encoding == "tensor":
        return _from_tensors(feature, contents, present)
    if shape is not None and is_dense and 0 not in shape:
        return tf.reshape(_decode_raw(feature, contents), [_count(contents), *shape])
    sizes, itemsize = tf.cast(tf.strings.length(contents), tf.int64), stored_dtype(feature).itemsize
    sizes = checked(sizes, sizes % itemsize == 0, name, f"its bytes are not {feature.dtype} values")
    values = _decode_raw(feature, tf.strings.reduce_join(contents))
    return _from_flat(name, feature, values, _spread(sizes // itemsize, present), present, earlier)


def _count(batch: Any) -> Any:
    return batch.shape[0] or tf.shape(batch)[0]


def _spread(values: Any, present: Any) -> Any:
    """Scatter values to the rows where `present` is true, with zeros in the other rows."""
    if present is None:
        return values
    shape = tf.concat([tf.shape(present, tf.int64), tf.shape(values, tf.int64)[1:]], 0)
    return tf.scatter_nd(tf.where(present), values, shape)


def _dimension(size: Any, earlier: dict[str, Any], like: Any) -> Any:
    if isinstance(size, int):
        return tf.fill(tf.shape(like), tf.constant(size, tf.int64))
    sizes = earlier[size]
    is_optional = isinstance(sizes, tf.RaggedTensor)
    return tf.reduce_sum(tf.cast(sizes, tf.int64), 1) if is_optional else tf.cast(sizes, tf.int64)


def _from_flat(
    name: str, feature: Feature, values: Any, counts: Any, present: Any, earlier: dict[str, Any]
) -> Any:
    """Build a feature's batch tensor from flat values, `counts[i]` of them from record `i`."""
    shape, ones = _forms.row_shape(feature), tf.ones_like(counts)
    known = {axis: _dimension(n, earlier, counts) for axis, n in enumerate(shape) if n is not None}
    unit = math.prod(known.values(), start=ones)
    varying = (
        tf.cast(present, tf.int64)
        if _forms.is_maybe_item(feature)
        else counts // tf.maximum(unit, 1)
    )
    sizes = [known.get(axis, varying) for axis in range(len(shape))]
    if feature.optional:
        absent = (counts == 0) & (unit > 0) if present is None else ~present
        sizes[0] = tf.where(absent, tf.zeros_like(counts), sizes[0])
    fits = math.prod(sizes, start=ones) == counts
    values = checked(values, fits, name, f"its values do not fit the shape {feature.shape}")
    return _assembled(feature, values, sizes)


def _assembled(feature: Feature, values: Any, sizes: list[Any]) -> Any:
    if rank := _forms.ragged_rank(feature):
        return _forms.ragged(feature, values, _forms.nested_lengths(sizes[:rank]))
    return tf.reshape(values, [_count(sizes[0]), *feature.shape])


def _from_tensors(feature: Feature, serialized: Any, present: Any) -> Any:
    dtype = _forms.tensor_dtype(feature)
    shape = [size if isinstance(size, int) else None for size in feature.shape]

    def parse(one: Any) -> Any:
        return tf.ensure_shape(tf.io.parse_tensor(one, dtype), shape)

    if fixed_shape(feature) is not None:
        tensors = tf.map_fn(parse, serialized, fn_output_signature=tf.TensorSpec(shape, dtype))
        if present is None:
            return tensors
        return _forms.ragged(feature, tensors, [tf.cast(present, tf.int64)])

    def flat_and_shape(one: Any) -> tuple[Any, Any]:
        tensor = parse(one)
        return tf.reshape(tensor, [-1]), tf.shape(tensor, tf.int64)

    signature = tf.RaggedTensorSpec([None], dtype, 0), tf.TensorSpec([len(shape)], tf.int64)
    flat, shapes = tf.map_fn(flat_and_shape, serialized, fn_output_signature=signature)
    shapes = _spread(tf.reshape(shapes, [-1, len(shape)]), present)
    return _assembled(feature, flat.values, tf.unstack(shapes, axis=1))


def _from_steps(name: str, feature: Feature, parsed: Any, earlier: dict[str, Any]) -> Any:
    steps, counts = parsed.nested_row_lengths()
    values, complaint = parsed.flat_values, f"a step does not fit {feature.shape}"
    if feature.encoding == "raw_steps":
        sizes, itemsize = (
            tf.cast(tf.strings.length(values), tf.int64),
            stored_dtype(feature).itemsize,
        )
        sizes = checked(sizes, counts == 1, name, "a step is not one bytes value")
        counts = checked(sizes // itemsize, sizes % itemsize == 0, name, complaint)
        values = _decode_raw(feature, tf.strings.reduce_join(values))
    else:
        values = _cast(name, feature, values)
    if is_nested(feature):
        unit = math.prod(_forms.item_shape(feature))
        values = checked(values, counts % unit == 0, name, complaint)
        return _forms.ragged(feature, values, [steps, counts // unit])
    inner = [_dimension(size, earlier, steps) for size in feature.shape[1:]]
    units = math.prod(inner, start=tf.ones_like(steps))
    values = checked(values, counts == tf.repeat(units, steps), name, complaint)
    if feature.shape[0] is None:
        return _assembled(feature, values, [steps, *inner])
    present = steps > 0 if feature.optional else None
    return _from_flat(name, feature, values, steps * units, present, earlier)
