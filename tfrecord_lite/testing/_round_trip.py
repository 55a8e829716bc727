"""`assert_round_trip`, through our writer and reader or through the user's."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from .._dataset.dataset import Dataset
from .._display.differences import difference_between
from .._encoding.schema import Schema
from .._errors import TFRecordError
from .._schema.casting import cast
from .._schema.column import Columns, Row, row_count, rows_of
from .._schema.feature import Feature, array_dtype, default_array, is_nested, is_text
from .._schema.inputs import as_columns, columns_of
from .._schema.to_array import to_array
from .._write.write import write as write_dataset


def assert_round_trip(
    schema: Mapping[str, Feature],
    data: Any,
    *,
    write: Callable[[str, list[Row]], object] | None = None,
    read: Callable[[str], Iterable[Mapping[str, Any]]] | None = None,
    **write_options: Any,
) -> None:
    """Assert that data comes back unchanged, through your writer and reader or through ours.

    With neither, it is checked as single records, as a batch, and from a dataset. A failure names
    the record, the feature, both values and the first place where they differ.

    Args:
        schema: The features of the data.
        data: A mapping of columns, or a list of rows.
        write: Takes a path and a list of row dicts, in which None is a missing value, and makes one
            record file there.
        read: Takes that path, and gives a dict for each record. Its values may be Python's,
            NumPy's, TensorFlow's or torch's, in a wider dtype, and with text as bytes.
        **write_options: Arguments for our `write`.

    Examples:
        >>> from tfrecord_lite.testing import assert_round_trip
        >>> assert_round_trip({"x": tfr.Feature("float64")}, {"x": [0.1]}, compression="gzip")
        >>> def read(path):
        ...     return map(tfr.decode_example, tfr.read_records(path))
        >>> assert_round_trip({"ids": tfr.Feature("int32", (None,))}, {"ids": [[1, 2]]}, read=read)
    """
    __tracebackhide__ = True  # For pytest.
    if write and write_options:
        raise TypeError(f"{min(write_options)}= is for our writer, and write= replaces that")
    schema = Schema(schema)
    given = as_columns(columns_of(data) if isinstance(data, list) else data)
    rows = [_completed(schema, row) for row in rows_of(given, row_count(given))]
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "records.tfrecord")
        if write:
            write(path, copy.deepcopy(rows))
        elif read:
            write_dataset(path, given, schema=schema, **write_options)
        if read:
            results: Mapping[str, Sequence[Any]] = {
                "": [_own(row) for row in islice(read(path), len(rows) + 1)]
            }
        elif write:
            results = {"": _read_by_us(path, schema)}
        else:
            results = _every_way(schema, given, folder, write_options)
    for way, found in results.items():
        if problem := _first_problem(schema, rows, found):
            raise AssertionError(way + problem)


def _completed(schema: Schema, row: Row) -> Row:
    """Return a row with every feature. A named dimension that it lacks comes from its array."""
    row = dict.fromkeys(schema) | row
    for name, feature in schema.items():
        for axis, size in enumerate(feature.shape):
            if isinstance(size, str) and row[size] is None and row[name] is not None:
                shape = (*to_array(row[name]).shape, *[0] * axis)
                row[size] = array_dtype(schema[size]).type(shape[axis])
    return row


def _read_by_us(path: str, schema: Schema) -> list[Row]:
    try:
        return list(Dataset(path, schema, columns=list(schema)))
    except TFRecordError as error:
        error.path = None  # It is a new one each time, and is gone by now.
        raise AssertionError(f"what was written cannot be read: {error}") from None


def _every_way(
    schema: Schema, given: Columns, folder: str, options: Mapping[str, Any]
) -> dict[str, list[Row]]:
    count, records = row_count(given), schema.encode_batch(given)
    if records != [schema.encode(row) for row in rows_of(given, count)]:
        raise AssertionError("encode_batch and encode give different records")
    dataset = write_dataset(folder, given, schema=schema, **options)
    if dataset.schema != schema or list(dataset.records()) != records:
        raise AssertionError(f"{schema} was written as {dataset.schema}, or with other records")
    ways = {
        "decode, ": [schema.decode(record) for record in records],
        "decode_batch, ": rows_of(schema.decode_batch(records), count),
        "iterating, ": list(dataset),
        "indexing, ": [dataset[index] for index in range(len(dataset))],
    }
    for way, found in ways.items():  # Only a user's reader may give a wider dtype.
        for name, value in (pair for row in found for pair in row.items()):
            is_array = value is not None and not is_nested(schema[name])
            if is_array and to_array(value).dtype != array_dtype(schema[name]):
                raise AssertionError(f"{way}feature {name!r}: it is {to_array(value).dtype}")
    return ways


def _first_problem(schema: Schema, rows: list[Row], found: Sequence[Any]) -> str | None:
    for number, (row, read) in enumerate(zip(rows, found, strict=False)):
        for name, feature in schema.items():
            wrote, got = _expected(feature, row[name]), read.get(name)
            if difference := difference_between(number, name, wrote, got):
                return difference.told("wrote", "read")
    if len(found) != len(rows):
        more = "more were" if len(found) > len(rows) else f"{len(found)} were"
        return f"{len(rows)} records were written, and {more} read"
    return None


def _expected(feature: Feature, value: Any) -> Any:
    if value is None:
        return None if feature.default is None else default_array(feature)
    if is_text(feature) or is_nested(feature) or (values := to_array(value)).dtype.kind != "O":
        return value
    return cast(values, array_dtype(feature))


def _own(row: Any) -> Row:
    """Copy a reader's row, since it may refill its buffers. A wholly masked value is missing."""
    if not isinstance(row, Mapping):
        raise TypeError(f"read must give a dict for each record, not {type(row).__name__}")
    masked = {n for n, v in row.items() if np.ma.is_masked(v) and np.ma.getmaskarray(v).all()}
    return {n: None if n in masked else copy.deepcopy(_from_framework(v)) for n, v in row.items()}


def _from_framework(value: Any) -> Any:
    """Turn a tensor of TensorFlow's or of torch's into an array, or into lists if it is ragged."""
    if hasattr(value, "dense_shape"):  # A tf.SparseTensor, of which each row starts at the left.
        return _unpadded(
            *(each.numpy() for each in (value.indices, value.values, value.dense_shape))
        )
    if hasattr(value, "flat_values"):  # A tf.RaggedTensor.
        rows = value.flat_values.numpy()
        for splits in reversed(value.nested_row_splits):
            bounds = splits.numpy().tolist()
            rows = [rows[start:stop] for start, stop in zip(bounds, bounds[1:], strict=False)]  # noqa: RUF007
        return rows
    if hasattr(value, "detach"):
        if value.is_nested:
            return [_from_framework(row) for row in value.unbind()]
        value = value.detach().cpu().to_dense()
        return (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    if isinstance(value, list | tuple) and any(hasattr(item, "numpy") for item in value[:1]):
        return [_from_framework(item) for item in value]
    return value.numpy() if hasattr(value, "numpy") else value


def _unpadded(indices: Any, values: Any, shape: Any) -> Any:
    """Return a sparse tensor's rows. Gaps within the last axis are zeros."""
    if len(shape) == 1:
        dense = np.full(shape, b"" if values.dtype.hasobject else 0, values.dtype)
        dense[indices[:, 0]] = values
        return dense
    rows = []
    for row in range(shape[0]):
        own = indices[:, 0] == row
        inner = [int(indices[own, -1].max(initial=-1)) + 1] if len(shape) == 2 else shape[1:]
        rows.append(_unpadded(indices[own, 1:], values[own], inner))
    return rows
