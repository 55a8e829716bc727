"""A feature that `export` spread over several arrays of an .h5 or .npz file, as one column."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..._codec.buffers import Array, offsets_of
from ..._errors import SchemaError
from ..._schema.column import Column, as_array, object_array
from ..._schema.feature import Feature, array_dtype, is_text
from ..._source.base import FileColumn
from ..._source.file_array import PerThread

_SHAPES_AT_ONCE = 2**16


class Restored(FileColumn):
    """Reads a feature's values with its `_shape` and `_missing` arrays, as one column."""

    is_uniform = False

    def __init__(
        self,
        feature: Feature,
        values: Callable[[], FileColumn],
        sides: Mapping[str, Callable[[], FileColumn]],
    ) -> None:
        self.feature, self._values, self._held = feature, values(), PerThread()
        opened = {purpose: opener() for purpose, opener in sides.items()}
        self._shapes, self._missing = opened.get("shape"), opened.get("missing")
        # HDF5 stores numbers as one variable-length list for each row. Text, and .npz values, lie
        # end to end in one flat array.
        self._is_flat = self._shapes is not None and (is_text(feature) or self._values.is_uniform)
        self.row_bytes = self._values.row_bytes if self._shapes is None else None
        self.seek_rows = len(self) if self._is_flat else self._values.seek_rows

    def __len__(self) -> int:
        return len(self._values if self._shapes is None else self._shapes)

    def __getitem__(self, rows: slice) -> Column:
        start, stop, _ = rows.indices(len(self))
        try:
            column: Column = (
                self._typed(self._values[rows])
                if self._shapes is None
                else self._cells(start, stop)
            )
            if self._missing is None:
                return column
            missing = np.asarray(self._missing[rows], bool)
            if self._shapes is not None or is_text(self.feature):
                return [None if gone else cell for cell, gone in zip(column, missing, strict=True)]
            values = as_array(column)
            mask = missing.reshape(-1, *[1] * (values.ndim - 1))
            return np.ma.MaskedArray(values, np.broadcast_to(mask, values.shape))
        except (ValueError, IndexError) as error:
            if type(error) not in (ValueError, IndexError):
                raise
            cause = f"it does not fit the _shape or _missing array beside it: {error}"
            raise SchemaError(cause, record=start) from None

    def _cells(self, start: int, stop: int) -> list[Array]:
        assert self._shapes is not None
        shapes = np.asarray(self._shapes[start:stop], np.int64)
        if self._is_flat:
            first, splits = self._offset_of(start), offsets_of(shapes.prod(axis=1))
            self._held.values["cursor"] = stop, first + int(splits[-1])
            flat = self._typed(self._values[first : first + int(splits[-1])])
            cells = np.split(flat, splits[1:-1]) if len(shapes) else []
        else:
            cells = list(self._values[start:stop])
        return [cell.reshape(shape) for cell, shape in zip(cells, shapes.tolist(), strict=True)]

    def _offset_of(self, row: int) -> int:
        assert self._shapes is not None
        known, offset = self._held.values.get("cursor", (0, 0))
        if known > row:
            known = offset = 0
        for first in range(known, row, _SHAPES_AT_ONCE):
            offset += self._shapes[first : min(first + _SHAPES_AT_ONCE, row)].prod(axis=1).sum()
        return int(offset)

    def _typed(self, values: Array) -> Any:
        if values.dtype.kind == "V":  # Neither format knows bfloat16.
            return values.view(array_dtype(self.feature))
        if is_text(self.feature) and not self._values.is_uniform:  # Text with NULs, as uint8.
            items = [item.tobytes() for item in values.flat]
            text = [item.decode() for item in items] if self.feature.dtype == "str" else items
            return object_array(text).reshape(values.shape)
        return values

    def fingerprint(self) -> object:
        return self._values.fingerprint()
