"""Hypothesis strategies and an assertion, for property tests of your own."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._encoding.schema import Schema
from ._extras import require
from ._schema import feature as _feature
from ._schema.casting import cast
from ._schema.column import Columns, Row, row_count, rows_of
from ._schema.feature import Feature
from ._schema.inputs import as_columns
from ._schema.ragged import Ragged
from ._schema.to_array import to_array
from ._write.write import write

require("hypothesis", "tfrecord_lite.testing")

from hypothesis import strategies as st  # noqa: E402

__all__ = ["assert_round_trip", "columns", "features", "rows", "schemas"]

_DTYPES = [
    *("int64", "float32", "bytes", "str", "bool", "float16", "float64", "complex64", "complex128"),
    *("int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64", "M8[ns]", "M8[D]", "m8[s]"),
]
_MOST_ITEMS = 4
_NAMES = st.text(max_size=6) | st.text("ab/_", min_size=7, max_size=140)


@st.composite
def features(draw: st.DrawFn) -> Feature:
    """Draw features of every dtype and encoding, fixed or varying, required or not.

    Examples:
        >>> from hypothesis import find
        >>> from tfrecord_lite.testing import features
        >>> find(features(), lambda feature: feature.optional).optional
        True
    """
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
        default = draw(_values(feature, {}))
        if np.size(default) and np.all(default == default):  # JSON keeps no NaN's payload.
            return _feature.replace(feature, default=default)
    return _feature.replace(feature, optional=missing != "required")


@st.composite
def schemas(draw: st.DrawFn, *, max_features: int = 5) -> Schema:
    """Draw schemas of `features()`, some with a dimension that is named after another feature.

    Args:
        max_features: The most features in a schema.

    Examples:
        >>> from hypothesis import find
        >>> from tfrecord_lite.testing import schemas
        >>> len(find(schemas(max_features=2), lambda schema: True))
        1
    """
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


@st.composite
def rows(draw: st.DrawFn, schema: Mapping[str, Feature]) -> Row:
    """Draw rows that a schema stores exactly, with None for a missing value.

    Args:
        schema: Their features.

    Examples:
        >>> from hypothesis import find
        >>> from tfrecord_lite.testing import rows
        >>> find(rows({"name": tfr.Feature("str")}), lambda row: True)
        {'name': ''}
    """
    named = {size for feature in schema.values() for size in _feature.named_dimensions(feature)}
    sizes = {name: draw(st.integers(1, _MOST_ITEMS)) for name in sorted(named)}
    row: Row = {}
    for name, feature in schema.items():
        if name in sizes:
            row[name] = _feature.array_dtype(feature).type(sizes[name])
        elif _feature.may_be_missing(feature) and draw(st.integers(0, 3)) == 3:
            row[name] = None
        else:
            row[name] = draw(_values(feature, sizes))
    return row


def columns(
    schema: Mapping[str, Feature], *, min_size: int = 0, max_size: int = 20
) -> st.SearchStrategy[Columns]:
    """Draw batches of `rows(schema)`, as a list for each feature.

    Args:
        schema: Their features.
        min_size: The fewest rows.
        max_size: The most rows.

    Examples:
        >>> from hypothesis import find
        >>> from tfrecord_lite.testing import columns
        >>> find(columns({"name": tfr.Feature("str")}, min_size=2), lambda batch: True)
        {'name': ['', '']}
    """
    batches = st.lists(rows(schema), min_size=min_size, max_size=max_size)
    return batches.map(lambda batch: {name: [row[name] for row in batch] for name in schema})


@st.composite
def _values(draw: st.DrawFn, feature: Feature, sizes: Mapping[str, int]) -> Any:
    varying = st.integers(0, 0 if 0 in feature.shape else _MOST_ITEMS)
    shape = [
        draw(varying) if n is None else sizes[n] if isinstance(n, str) else n for n in feature.shape
    ]
    if not _feature.is_nested(feature):
        return draw(_arrays(feature, shape))[()]
    levels = _feature.nested_levels(feature)

    def rows_at(level: int, count: int) -> Any:
        if level == levels:
            return draw(_arrays(feature, [count, *shape[levels:]]))
        return [rows_at(level + 1, draw(varying)) for _ in range(count)]

    return rows_at(1, shape[0])


def _arrays(feature: Feature, shape: list[int]) -> st.SearchStrategy[Any]:
    from hypothesis.extra import numpy as arrays

    dtype, stored = _feature.array_dtype(feature), _feature.stored_dtype(feature)
    elements: st.SearchStrategy[Any]
    if _feature.is_text(feature):
        elements = st.text(max_size=8) if feature.dtype == "str" else st.binary(max_size=8)
        items = st.lists(elements, min_size=math.prod(shape), max_size=math.prod(shape))
        return items.map(lambda drawn: np.array(drawn, object).reshape(shape))
    if dtype.kind == "V":
        return arrays.arrays("u2", tuple(shape), elements=st.integers(0, 0x7F7F)).map(
            lambda a: a.view(dtype)
        )
    if dtype == np.uint64 and stored == np.int64:
        elements = st.integers(0, 2**63 - 1)
    else:
        elements = arrays.from_dtype(stored if stored.itemsize < dtype.itemsize else dtype)
    return arrays.arrays(dtype, tuple(shape), elements=elements)


def assert_round_trip(schema: Mapping[str, Feature], data: Any, **write_options: Any) -> None:
    """Assert that data comes back unchanged as single records, as a batch, and from a dataset.

    Args:
        schema: The features to write it by.
        data: A mapping of columns.
        **write_options: Arguments for `write`.

    Examples:
        >>> from tfrecord_lite.testing import assert_round_trip
        >>> assert_round_trip({"x": tfr.Feature("float64")}, {"x": [0.1]}, compression="gzip")
    """
    schema, given = Schema(schema), as_columns(data)
    count = row_count(given)
    expected, records = rows_of(given, count), schema.encode_batch(given)
    if records != [schema.encode(row) for row in expected]:
        raise AssertionError("encode_batch and encode give different records")
    with tempfile.TemporaryDirectory() as folder:
        dataset = write(folder, given, schema=schema, **write_options)
        if dataset.schema != schema or list(dataset.records()) != records:
            raise AssertionError(f"{schema} was written as {dataset.schema}, or with other records")
        paths = {
            "decode": [schema.decode(record) for record in records],
            "decode_batch": rows_of(schema.decode_batch(records), count),
            "iterating": list(dataset),
            "indexing": [dataset[index] for index in range(len(dataset))],
        }
    for path, found in paths.items():
        for number, (row, read) in enumerate(zip(expected, found, strict=True)):
            for name, feature in schema.items():
                value = row.get(name)
                if value is None and feature.default is not None:
                    value = _feature.default_array(feature)
                if not _is_same(feature, value, read[name]):
                    raise AssertionError(
                        f"{path}, record {number}, feature {name!r}: "
                        f"wrote {value!r}, read {read[name]!r}"
                    )


def _is_same(feature: Feature, given: Any, read: Any) -> bool:
    if given is None or read is None:
        return given is read
    if isinstance(read, Ragged):
        return len(given) == len(read) and all(
            _is_same(feature, *pair) for pair in zip(given, read, strict=True)
        )
    wrote, read = to_array(given), to_array(read)
    if read.dtype != _feature.array_dtype(feature) or (wrote.size and wrote.shape != read.shape):
        return False
    if read.dtype.hasobject or not wrote.size:
        return bool(wrote.reshape(-1).tolist() == read.reshape(-1).tolist())
    if wrote.dtype.kind == "O":
        wrote = cast(wrote, read.dtype)
    return bool(((wrote == read) | ((wrote != wrote) & (read != read))).all())
