"""Batches as Arrow's. An array is built from the inside out: values, then each level of lists."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._codec.buffers import Array, offsets_of
from .._errors import SchemaError, located, warn
from .._extras import require
from .._schema.column import Column, Columns, present_rows
from .._schema.export_note import NAME_KEY, NOTE_KEY, exact_note_for
from .._schema.feature import Feature, array_dtype, fixed_shape, is_text
from .._schema.ragged import Ragged
from .notes import schema_notes

_TIME_UNITS = ("s", "ms", "us", "ns")
_DAYS, _SECONDS = np.dtype("M8[D]"), np.dtype("M8[s]")


def stored_dtype(feature: Feature) -> np.dtype[Any]:
    """Return the dtype that Arrow holds the values in. A complex number is a pair of them."""
    dtype = array_dtype(feature)
    if dtype.kind in "Mm":
        unit, multiple = np.datetime_data(dtype)
        is_known = (unit in _TIME_UNITS and multiple == 1) or dtype == _DAYS
        return dtype if is_known else np.dtype(np.int64)
    return np.dtype({"c": f"f{dtype.itemsize // 2}", "V": "f4"}.get(dtype.kind, dtype))


class ArrowWriter:
    """Makes record batches, with notes by which `ArrowReader` restores each feature."""

    def __init__(
        self, features: Mapping[str, Feature], metadata: Mapping[str, Any], *, parquet: bool = False
    ) -> None:
        pyarrow = require("pyarrow", "Parquet" if parquet else "Arrow")
        self._features, self._format = features, "Parquet" if parquet else "Arrow"
        # Days are kept in 32 bits, and Parquet keeps seconds as milliseconds.
        self._most_ticks = {_DAYS: 2**31 - 1} | ({_SECONDS: 2**63 // 1000} if parquet else {})
        self._with_nat: set[str] = set()
        fields = [_field(name, feature, parquet) for name, feature in features.items()]
        self.schema = pyarrow.schema(fields, schema_notes(features, metadata) or None)

    def stream(self, chunks: Iterable[Columns]) -> Any:
        import pyarrow

        return pyarrow.RecordBatchReader.from_batches(self.schema, self.batches(chunks))

    def batches(self, chunks: Iterable[Columns]) -> Iterator[Any]:
        import pyarrow

        for chunk in chunks:
            arrays = []
            for name, kind in zip(self._features, self.schema.types, strict=True):
                try:
                    arrays.append(self._column(name, chunk[name], kind))
                except SchemaError as error:
                    raise located(error, feature=name) from None
            if arrays and len(arrays[0]):
                yield pyarrow.RecordBatch.from_arrays(arrays, schema=self.schema)
        if self._with_nat:
            names = sorted(self._with_nat)
            warn(UserWarning(f"{self._format} has no NaT, so in {names} it is written as null."))

    def _column(self, name: str, column: Column, kind: Any) -> Any:
        feature = self._features[name]
        rank, missing = len(feature.shape), _missing_rows(column, feature)
        if not rank:
            return self._values(name, np.asarray(column), kind, missing)
        if isinstance(column, Ragged):
            lengths, blocks = column.lengths, [column.values]
        elif fixed_shape(feature) is None:
            blocks = [cell for cell in column if cell is not None]
            lengths = np.array([0 if cell is None else len(cell) for cell in column], np.int64)
        elif missing is None or hasattr(kind, "list_size"):
            lengths, blocks = _one_level_down([np.asarray(column)])
        else:  # A null list of varying length has no items.
            lengths = np.shape(column)[1] * ~missing
            blocks = _one_level_down([np.asarray(column)[~missing]])[1]
        return _lists(kind, lengths, self._items(name, blocks, kind.value_type, rank - 1), missing)

    def _items(self, name: str, blocks: Sequence[Any], kind: Any, rank: int) -> Any:
        """Make one array of the items along the first axis of each block."""
        if rank:
            lengths, inner = _one_level_down(blocks)
            return _lists(kind, lengths, self._items(name, inner, kind.value_type, rank - 1), None)
        empty = np.empty(0, array_dtype(self._features[name]))
        values = blocks[0] if len(blocks) == 1 else np.concatenate([empty, *blocks])
        return self._values(name, values, kind, None)

    def _values(self, name: str, values: Array, kind: Any, missing: Array | None) -> Any:
        import pyarrow

        feature = self._features[name]
        if is_text(feature):
            return pyarrow.array(values, kind)
        stored = stored_dtype(feature)
        if values.dtype.kind == "c":
            pairs = pyarrow.array(np.ascontiguousarray(values).view(stored))
            return _lists(kind, np.full(len(values), 2), pairs, missing)
        if stored.kind in "Mm":
            missing = self._null_times(name, values, missing)
        return pyarrow.array(values.astype(stored, copy=False), kind, mask=missing)

    def _null_times(self, name: str, times: Array, missing: Array | None) -> Array:
        """Refuse times that would wrap, and return the rows that are missing or NaT."""
        is_nat = np.isnat(times)
        ticks = np.abs(times.view(np.int64))
        far = ~is_nat & (ticks > self._most_ticks.get(times.dtype, 2**63 - 1))
        if far.any():
            raise SchemaError(f"{self._format} cannot hold {times[far][0]}. Use .h5.")
        if is_nat.any():
            self._with_nat.add(name)
        return np.asarray(is_nat if missing is None else is_nat | missing)


def _field(name: str, feature: Feature, parquet: bool) -> Any:
    import pyarrow

    text = {"str": pyarrow.string(), "bytes": pyarrow.binary()}.get(str(feature.dtype))
    kind = text or pyarrow.from_numpy_dtype(stored_dtype(feature))
    is_optional = feature.optional and feature.default is None
    # pyarrow cannot read a null list of a fixed size back from Parquet.
    keeps_sizes = not is_optional or (not parquet and fixed_shape(feature) is not None)
    for size in reversed([*feature.shape, *[2] * (array_dtype(feature).kind == "c")]):
        kind = pyarrow.list_(kind, size if isinstance(size, int) and size and keeps_sizes else -1)
    notes = {NOTE_KEY: exact_note_for(feature)}
    if "\0" in name:  # Arrow's C interface would cut the name there.
        notes[NAME_KEY], name = name, name.replace("\0", "\\0")
    return pyarrow.field(name, kind, metadata=notes)


def _missing_rows(column: Column, feature: Feature) -> Array | None:
    if not feature.optional or (is_text(feature) and not feature.shape):
        return None
    if isinstance(column, np.ndarray) and column.dtype.hasobject:
        firsts = column.reshape(len(column), column[:1].size)[:, :1]
        column = firsts[:, 0].tolist() if firsts.size else []
    present = present_rows(column)
    return None if present is None or present.all() else ~present


def _one_level_down(blocks: Sequence[Any]) -> tuple[Array, list[Any]]:
    """Remove one level of nesting. Return each item's length, and the blocks of the inner items."""
    lengths, inner = [np.empty(0, np.int64)], []
    for block in blocks:
        if isinstance(block, Ragged):
            lengths.append(block.lengths)
            inner.append(block.values)
        else:
            lengths.append(np.broadcast_to(block.shape[1], len(block)))
            inner.append(block.reshape(len(block) * block.shape[1], *block.shape[2:]))
    return (lengths[1] if len(blocks) == 1 else np.concatenate(lengths)), inner


def _lists(kind: Any, lengths: Array, items: Any, missing: Array | None) -> Any:
    import pyarrow

    buffers = [None if missing is None else np.packbits(~missing, bitorder="little")]
    if not hasattr(kind, "list_size"):
        buffers.append(offsets_of(lengths).astype(np.int32))
    held = [None if buffer is None else pyarrow.py_buffer(buffer) for buffer in buffers]
    return pyarrow.Array.from_buffers(kind, len(lengths), held, children=[items])
