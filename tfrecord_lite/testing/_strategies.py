"""The public strategies: features, schemas, rows and batches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from hypothesis import strategies as st

from .._encoding.schema import Schema, checked_features
from .._schema import feature as _feature
from .._schema.column import Columns, Row
from .._schema.feature import Feature
from ._rows import RowDrawer, Sizes, Values

_DTYPES = [
    *("int64", "float32", "bytes", "str", "bool", "float16", "float64", "complex64", "complex128"),
    *("int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64", "M8[ns]", "M8[D]", "m8[s]"),
]
_NAMES = st.text(max_size=6) | st.text("ab/_", min_size=7, max_size=140)


def features() -> st.SearchStrategy[Feature]:
    """Draw features of every dtype and encoding, fixed or varying, required or not.

    Examples:
        >>> from hypothesis import find
        >>> from tfrecord_lite.testing import features
        >>> find(features(), lambda feature: feature.optional).optional
        True
    """
    return _features()


@st.composite
def _features(draw: st.DrawFn) -> Feature:
    dtype = draw(st.sampled_from(_DTYPES))
    shape = tuple(draw(st.lists(st.none() | st.integers(1, 3), max_size=3)))
    encodings: list[Any] = ["tensor"]
    if shape.count(None) <= 1 and dtype not in ("bytes", "str"):
        encodings.insert(0, "raw")
    if "complex" not in dtype:
        encodings = ["list"] * (shape.count(None) <= 1) + encodings
        encodings += ["steps"] * (bool(shape) and None not in shape[2:])
    if dtype not in ("bytes", "str") and shape and None not in shape[2:]:
        encodings.append("raw_steps")
    if shape[:2] == (None, None):
        encodings.append("ragged")
    feature = Feature(dtype, shape, encoding=draw(st.sampled_from(encodings)))
    missing = draw(st.sampled_from(["required", "required", "optional", "default"]))
    if missing == "default" and not _feature.is_nested(feature):
        sizes = {"": (0, 4)} if None in shape or _feature.is_text(feature) else None
        default = draw(rows({"": feature}, sizes=sizes))[""]
        if np.size(default) and np.all(default == default):  # JSON keeps no NaN's payload.
            return _feature.replace(feature, default=default)
    return _feature.replace(feature, optional=missing != "required")


def schemas(*, max_features: int = 5) -> st.SearchStrategy[Schema]:
    """Draw schemas of `features()`, some with a dimension that is named after another feature.

    Args:
        max_features: The most features in a schema.

    Examples:
        >>> from hypothesis import find
        >>> from tfrecord_lite.testing import schemas
        >>> len(find(schemas(max_features=2), lambda schema: True))
        1
    """
    return _schemas(max_features)


@st.composite
def _schemas(draw: st.DrawFn, max_features: int) -> Schema:
    drawn = draw(st.dictionaries(_NAMES, features(), min_size=1, max_size=max_features))
    for name, feature in list(drawn.items()):
        nameable = (
            None in feature.shape
            and feature.default is None
            and feature.encoding in ("list", "raw", "tensor")
        )
        size = f"{name}/size"
        if nameable and len(drawn) < max_features and size not in drawn and draw(st.booleans()):
            shape = [size if each is None else each for each in feature.shape]
            drawn.update({name: _feature.replace(feature, shape=shape), size: Feature("int32")})
    return Schema(drawn)


def rows(
    schema: Mapping[str, Feature], *, values: Values = None, sizes: Sizes = None
) -> st.SearchStrategy[Row]:
    """Draw rows that a schema stores exactly, with None for a missing value.

    Most lists and strings are short. Some cross 8, 128, 256, 512, 1,024 and 16,384 items or bytes.
    Empty ones, trailing NULs, NaN, -0.0 and the ends of each integer's range come often. A feature
    with class names draws only its classes.

    Args:
        schema: Their features.
        values: A strategy for the items of some features, by name.
        sizes: The least and the most of some features' varying dimensions, by name. For text with
            no such dimension, its least characters and its most bytes.

    Examples:
        >>> from hypothesis import find
        >>> from tfrecord_lite.testing import rows
        >>> find(rows({"name": tfr.Feature("str")}, sizes={"name": (2, 9)}), lambda row: True)
        {'name': 'aa'}
    """
    return _rows(RowDrawer(checked_features(schema), values, sizes))


@st.composite
def _rows(draw: st.DrawFn, drawer: RowDrawer) -> Row:
    return drawer.draw(draw)


def columns(
    schema: Mapping[str, Feature],
    *,
    min_size: int = 0,
    max_size: int = 20,
    values: Values = None,
    sizes: Sizes = None,
) -> st.SearchStrategy[Columns]:
    """Draw batches of `rows(schema)`, as a list for each feature.

    Args:
        schema: Their features.
        min_size: The fewest rows.
        max_size: The most rows.
        values: A strategy for the items of some features, by name.
        sizes: The least and the most of some features' varying dimensions or text, as for `rows`.

    Examples:
        >>> from hypothesis import find
        >>> from tfrecord_lite.testing import columns
        >>> find(columns({"name": tfr.Feature("str")}, min_size=2), lambda batch: True)
        {'name': ['', '']}
    """
    batches = st.lists(
        rows(schema, values=values, sizes=sizes), min_size=min_size, max_size=max_size
    )
    return batches.map(lambda batch: {name: [row[name] for row in batch] for name in schema})
