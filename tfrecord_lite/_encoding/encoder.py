"""Encode a batch as records, a whole column at a time.

On any fault, the rows are encoded one by one to find the first bad record and report it.
"""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter

import numpy as np

from .._codec.buffers import Array
from .._codec.builder import Builder
from .._codec.example import too_large
from .._codec.spans import Spans
from .._codec.wire import FIELD_1, FIELD_2, NeedsSlowPath, field, key_order
from .._errors import SchemaError, located
from .._limits import MAX_MESSAGE_BYTES
from .._schema.casting import to_bytes_items
from .._schema.column import (
    Column,
    Columns,
    cells_of,
    only_present,
    present_rows,
    rows_of,
    without_nan,
)
from .._schema.errors import not_in_schema
from .._schema.feature import (
    Feature,
    fit_shape,
    has_steps,
    is_text,
    may_be_missing,
    named_dimensions,
    ragged_tail,
)
from .._schema.ragged import Ragged
from .._schema.to_array import to_array
from .encodings import ENCODINGS
from .rounding import Rounding, to_stored
from .row_encoder import RowEncoder
from .values import FlatColumn


class Encoder:
    """Encodes rows and batches by one schema, and notes which features it had to round."""

    def __init__(self, features: Mapping[str, Feature], rounding: Rounding | None = None) -> None:
        self.features = features
        self.rounding = rounding or Rounding()
        self._rows = RowEncoder(features, self.rounding)
        self.encode_row = self._rows.encode

    def build(self, columns: Columns, count: int, first_record: int = 0) -> Builder:
        """Encode `count` rows. Errors number them from `first_record`."""
        for name in columns:
            if name not in self.features:
                raise located(not_in_schema(name), record=first_record)
        if count == 0:
            return Builder.joined([], 0)
        try:
            entries = self._entries(columns, count)
        except (NeedsSlowPath, SchemaError):
            return self._build_by_rows(columns, count, first_record)
        steps = {name for name in entries if has_steps(self.features[name])}
        sections = {FIELD_1: entries.keys() - steps}
        if any(has_steps(feature) for feature in self.features.values()):
            sections[FIELD_2] = steps
        records = Builder.joined(
            [
                Builder.joined([entries[n] for n in sorted(names, key=key_order)], count).in_field(
                    tag
                )
                for tag, names in sections.items()
            ],
            count,
        )
        if records.sizes.max() > MAX_MESSAGE_BYTES:
            row = int(np.argmax(records.sizes > MAX_MESSAGE_BYTES))
            sizes = {name: int(entry.sizes[row]) for name, entry in entries.items()}
            raise located(too_large(int(records.sizes[row]), sizes), record=first_record + row)
        return records

    def _build_by_rows(self, columns: Columns, count: int, first_record: int) -> Builder:
        records = []
        for number, row in enumerate(rows_of(columns, count), first_record):
            try:
                records.append(self.encode_row(row))
            except SchemaError as error:
                raise located(error, record=number) from None
        return Builder.of(Spans.of(records))

    def _entries(self, columns: Columns, count: int) -> dict[str, Builder]:
        columns, entries = dict(columns), {}
        # Arrays go before their named dimensions, which they may have to supply.
        for name in sorted(self.features, key=lambda n: not named_dimensions(self.features[n])):
            feature = self.features[name]
            column = columns[name] if name in columns else [None] * count
            column = without_nan(column) if is_text(feature) else column
            present = present_rows(column)
            if present is not None and not present.all() and not may_be_missing(feature):
                raise NeedsSlowPath
            if present is None or present.any():
                entry = self._entry(name, only_present(column, present), columns, present)
                entries[name] = entry if present is None else entry.only_in(present)
        return entries

    def _entry(self, name: str, column: Column, columns: Columns, present: Array | None) -> Builder:
        feature = self.features[name]
        encoding = ENCODINGS[feature.encoding]
        if not encoding.can_encode_column(feature):
            if named_dimensions(feature):
                raise NeedsSlowPath
            return Builder.of(Spans.of([self._rows.entry(name, cell) for cell in cells_of(column)]))
        values, shapes = _flatten(column, feature)
        if isinstance(feature.dtype, str):
            cells = FlatColumn(Spans.of(to_bytes_items(values, feature.dtype)), shapes)
        else:
            cells = FlatColumn(to_stored(name, feature, values, self.rounding), shapes)
        for axis, dimension in enumerate(feature.shape):
            if isinstance(dimension, str):
                _match_dimension(columns, dimension, shapes[:, axis], present)
        value = encoding.encode_column(feature, cells)
        return value.in_field(FIELD_2).after(field(FIELD_1, name.encode())).in_field(FIELD_1)


def _flatten(column: Column, feature: Feature) -> tuple[Array, Array]:
    """Return all the values in C order, and a table of each row's shape."""
    if isinstance(column, Ragged) and ragged_tail(feature) == column.values.shape[1:]:
        if 0 in column.values.shape[1:]:
            raise NeedsSlowPath
        shapes = np.tile(column.values.shape, (len(column), 1))
        shapes[:, 0] = column.lengths
        return column.values.reshape(-1), shapes
    if isinstance(column, list) and not feature.shape:
        column = to_array(column)
    if isinstance(column, np.ndarray):
        shape = np.array(fit_shape(column.shape[1:], feature), np.int64)
        return to_array(column).reshape(-1), np.broadcast_to(shape, (len(column), len(shape)))
    cells = column if set(map(type, column)) == {np.ndarray} else list(map(_as_array, column))
    if feature.shape == (None,) and set(map(attrgetter("ndim"), cells)) == {1}:
        shapes = np.fromiter(map(len, cells), np.int64, len(cells))[:, None]
    else:
        given = [cell.shape for cell in cells]
        fitted = {shape: fit_shape(shape, feature) for shape in set(given)}
        shapes = np.array([fitted[shape] for shape in given], np.int64)
    filled = list(filter(attrgetter("size"), cells)) or [cells[0]]
    dtypes = set(map(attrgetter("dtype"), filled))
    if len(dtypes) > 1 and not is_text(feature):
        # NumPy's promotion would alter large integers, so these are cast cell by cell.
        raise NeedsSlowPath
    return np.concatenate(filled, axis=None, dtype=object if is_text(feature) else None), shapes


def _as_array(cell: object) -> Array:
    return cell if type(cell) is np.ndarray else to_array(cell)


def _match_dimension(columns: Columns, name: str, sizes: Array, present: Array | None) -> None:
    if name not in columns:
        if present is not None and not present.all():
            raise NeedsSlowPath
        columns[name] = sizes
    elif not np.array_equal(to_array(only_present(columns[name], present)), sizes):
        raise NeedsSlowPath
