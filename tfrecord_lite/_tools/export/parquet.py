"""Parquet: a row group for each chunk of records."""

from __future__ import annotations

from typing import IO, Any

import numpy as np

from ..._codec.buffers import offsets_of
from ..._columns.export_note import NOTE_KEY, note_for
from ..._columns.feature import Feature, array_dtype
from ..._columns.forms import Column, cells_of, object_array
from ..._dataset.dataset import Dataset
from ..._dataset.internals import Internals
from ..._errors import SchemaError, warn
from ..._extras import require
from .common import flat_values

# Parquet keeps days in 32 bits, and seconds as milliseconds.
_MOST_TICKS = {np.dtype("M8[D]"): 2**31 - 1, np.dtype("M8[s]"): (2**63 - 1) // 1000}


def write_parquet(dataset: Dataset, file: IO[bytes]) -> None:
    pyarrow, parquet = require("pyarrow", "Parquet"), require("pyarrow.parquet", "Parquet")
    schema = pyarrow.schema(
        pyarrow.field(name, _arrow_type(name, feature), metadata={NOTE_KEY: note_for(feature)})
        for name, feature in dataset.schema.items()
    )
    with_nat: set[str] = set()
    with parquet.ParquetWriter(file, schema) as writer:
        for batch in Internals(dataset).chunks():
            arrays = []
            for field in schema:
                column, feature = batch[field.name], dataset.schema[field.name]
                if array_dtype(feature).kind in "Mm" and _check_times(field.name, feature, column):
                    with_nat.add(field.name)
                arrays.append(_arrow_array(column, feature, field.type))
            if arrays and len(arrays[0]):
                writer.write_table(pyarrow.table(arrays, schema=schema))
    if with_nat:
        warn(UserWarning(f"Parquet has no NaT, so in {sorted(with_nat)} it is written as null."))


def _arrow_type(name: str, feature: Feature) -> Any:
    import pyarrow

    try:
        text = {"str": pyarrow.string(), "bytes": pyarrow.binary()}.get(str(feature.dtype))
        kind = text or pyarrow.from_numpy_dtype(feature.dtype)
        dtype = array_dtype(feature)
        if dtype.kind in "Mm" and np.datetime_data(dtype)[1] != 1:  # Arrow ignores the multiple.
            raise pyarrow.ArrowNotImplementedError
    except pyarrow.ArrowException:
        raise SchemaError(f"Parquet cannot hold {feature.dtype}. Use .h5.", feature=name) from None
    for size in reversed(feature.shape):
        # pyarrow cannot read back a fixed-size list that is null.
        fixed = isinstance(size, int) and size and not feature.optional
        kind = pyarrow.list_(kind, size if fixed else -1)
    return kind


def _check_times(name: str, feature: Feature, column: Column) -> bool:
    """Refuse those that would wrap, and tell whether any is NaT."""
    times = flat_values(column, feature)
    known = times[~np.isnat(times)]
    far = known[np.abs(known.view(np.int64)) > _MOST_TICKS.get(times.dtype, 2**63 - 1)]
    if len(far):
        raise SchemaError(f"Parquet cannot hold {far[0]}. Use .h5.", feature=name)
    return len(known) < len(times)


def _arrow_array(column: Column, feature: Feature, kind: Any) -> Any:
    """Build an Arrow array inside out: the values, then a level of lists for each dimension."""
    import pyarrow

    if not hasattr(kind, "value_type"):
        values = np.asarray(column)
        mask = np.isnat(values) if values.dtype.kind in "Mm" else False
        nulls = None if values.dtype.hasobject else np.ma.getmaskarray(column) | mask
        return pyarrow.array(values, kind, mask=nulls)
    rank = _rank(kind)
    if type(column) is np.ndarray and column.ndim == rank + 1 and not feature.optional:
        lengths, nulls = np.full(len(column), column.shape[1]), None
        inner = column.reshape(len(column) * column.shape[1], *column.shape[2:])
    else:
        cells = cells_of(column)
        lengths = np.array([0 if cell is None else len(cell) for cell in cells], np.int64)
        nulls = pyarrow.array([cell is None for cell in cells], pyarrow.bool_())
        present = [cell for cell in cells if cell is not None]
        if rank == 1:
            inner = np.concatenate([np.empty(0, array_dtype(feature)), *present])
        else:
            inner = object_array([item for cell in present for item in cell])
    items = _arrow_array(inner, feature, kind.value_type)
    if hasattr(kind, "list_size"):
        return pyarrow.FixedSizeListArray.from_arrays(items, type=kind)
    return pyarrow.ListArray.from_arrays(offsets_of(lengths), items, kind, mask=nulls)


def _rank(kind: Any) -> int:
    return 1 + _rank(kind.value_type) if hasattr(kind, "value_type") else 0
