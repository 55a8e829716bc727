"""`schema_from_spec`: our features for those that TensorFlow's parse ops take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .._encoding.schema import Schema
from .._errors import SchemaError, located
from .._schema.feature import EncodingName, Feature

_DTYPES = {tf.string: "bytes", tf.float32: "float32", tf.int64: "int64"}


def schema_from_spec(spec: Any) -> Schema:
    """Return the schema for the `features` of `tf.io.parse_example`. It undoes `feature_spec`.

    Strings become `"bytes"`. A feature that TensorFlow puts together from several keys becomes a
    list for each key. TensorFlow takes an absent list for an empty one, and here it is an error.

    Args:
        spec: Fixed, variable, ragged, sparse or sequence features, by name. For
            `tf.io.parse_sequence_example`, the pair `(context_features, sequence_features)`.

    Examples:
        >>> import tensorflow as tf
        >>> from tfrecord_lite.tensorflow import schema_from_spec
        >>> schema_from_spec({"ids": tf.io.VarLenFeature(tf.int64)})
        Schema({'ids': Feature('int64', (None,))})
    """
    sections = list(spec) if isinstance(spec, tuple | list) else [spec, None]
    if len(sections) != 2 or not all(isinstance(each, Mapping | None) for each in sections):
        raise TypeError(f"expected a mapping of features, or a pair of them, not {spec!r:.60}")
    features: dict[str, Feature] = {}
    for section, has_steps in zip(sections, (False, True), strict=True):
        for name, given in (section or {}).items():
            try:
                for key, feature in _features(name, given, has_steps).items():
                    if features.setdefault(key, feature) != feature:
                        raise SchemaError(f"the key {key!r} is also read as {features[key]}.")
            except SchemaError as error:
                raise located(error, feature=name) from None
    return Schema(features)


def _features(name: str, given: Any, has_steps: bool) -> dict[str, Feature]:
    """Return the feature of each key that one of TensorFlow's reads."""
    kinds = (tf.io.FixedLenFeature, tf.io.FixedLenSequenceFeature, tf.io.VarLenFeature)
    if not isinstance(given, (*kinds, tf.io.RaggedFeature, tf.io.SparseFeature)):
        raise SchemaError(f"expected a feature of tf.io, found {given!r:.60}.")
    if (dtype := _DTYPES.get(tf.as_dtype(given.dtype))) is None:
        raise SchemaError(f"an Example holds string, float32 and int64, not {given.dtype!r}.")
    encoding: EncodingName = "steps" if has_steps else "list"

    def list_of(dtype: str, *tail: int) -> Feature:
        return Feature(dtype, (*[None] * (1 + has_steps), *tail), encoding=encoding)

    if isinstance(given, tf.io.FixedLenFeature):
        if has_steps:
            raise SchemaError("a feature list needs FixedLenSequenceFeature, not FixedLenFeature.")
        default = given.default_value
        default = default.numpy() if tf.is_tensor(default) else default
        if default is not None and dtype == "bytes":
            default = np.frompyfunc(tf.compat.as_bytes, 1, 1)(np.array(default, object))
        return {name: Feature(dtype, _shape(given.shape), encoding="list", default=default)}
    if isinstance(given, tf.io.FixedLenSequenceFeature):
        return {name: Feature(dtype, (None, *_shape(given.shape)), encoding=encoding)}
    if isinstance(given, tf.io.VarLenFeature):
        return {name: list_of(dtype)}
    if isinstance(given, tf.io.SparseFeature):
        keys = [given.index_key] if isinstance(given.index_key, str) else given.index_key
        return {given.value_key: list_of(dtype), **dict.fromkeys(keys, list_of("int64"))}
    keys = [each.key for each in given.partitions if hasattr(each, "key")]
    tail = [] if keys else [int(each.length) for each in given.partitions]
    return {given.value_key or name: list_of(dtype, *tail), **dict.fromkeys(keys, list_of("int64"))}


def _shape(given: Any) -> list[int]:
    shape = tf.TensorShape([given] if isinstance(given, int) else given)
    if not shape.is_fully_defined():
        raise SchemaError(f"a fixed length needs a whole shape, not {shape}.")
    return list(shape.as_list())
