"""Measuring, cutting and joining the chunks of columns that sources give."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._errors import SchemaError
from .._schema import pil
from .._schema.column import IMMUTABLE_TYPES, Columns, row_count, row_sizes
from .._schema.inputs import check_sparsity, columns_of
from .._schema.nested_objects import Nesting
from .._schema.to_array import MAX_RANK

CHUNK_BYTES = 2**22
MOST_CHUNK_ROWS = 2**15


def chunk_budget(columns: int) -> int:
    """Return a chunk's target bytes, which grow with `columns` since each has a fixed cost."""
    return CHUNK_BYTES * min(max(columns // 2, 1), 4)


def chunk_bytes(chunk: Columns) -> int:
    return int(sum(row_sizes(column).sum() for column in chunk.values()))


class RowsWithoutValues(dict[str, Any]):
    """A chunk of rows that are all `{}`, and so have no column to count them by."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count


def chunk_rows(chunk: Columns) -> int:
    return chunk.count if isinstance(chunk, RowsWithoutValues) else row_count(chunk)


def chunks_of_rows(
    sized_rows: Iterable[tuple[Any, int]], most_bytes: int, most_rows: int
) -> Iterator[Columns]:
    """Group (row, size) pairs into chunks. A key that a row lacks counts toward the size too."""
    rows: list[Any] = []
    keys: set[Any] = set()
    done = size = values = 0
    for row, row_bytes in sized_rows:
        rows.append(row)
        if isinstance(row, Mapping):
            keys.update(row)
            values += len(row)
            size += row_bytes + 8 * (len(keys) - len(row))
            check_sparsity(len(keys), done + len(rows), values)
        if size >= most_bytes or len(rows) == most_rows:
            yield columns_of(rows, done) or RowsWithoutValues(len(rows))
            done, rows, size = done + len(rows), [], 0
    yield columns_of(rows, done) or RowsWithoutValues(len(rows))


def flat_chunks(chunks: Iterable[Columns], nesting: Nesting) -> Iterator[Columns]:
    return (nesting.flat(chunk) if chunk else chunk for chunk in chunks)


def snapshot(value: Any, depth: int = MAX_RANK + 2) -> Any:
    """Return a copy that shares nothing with `value` that could be changed in place."""
    if type(value) in IMMUTABLE_TYPES:
        return value
    if depth < 0:
        raise SchemaError(f"its lists nest more than {MAX_RANK} deep.")
    if isinstance(value, np.ndarray):
        value = value.copy()
        if value.dtype.kind == "O":
            cells: Any = np.asarray(value)
            cells.flat = np.fromiter((snapshot(c, depth - 1) for c in cells.flat), object)
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if type(value) in (list, tuple):
        flat = set(map(type, value)) <= IMMUTABLE_TYPES
        return type(value)(value if flat else [snapshot(item, depth - 1) for item in value])
    if type(value) is dict:
        return {key: snapshot(item, depth - 1) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.copy() if isinstance(value, np.void) else value  # A void may be a view.
    return pil.copied(value) if pil.is_pil(value) else copy.deepcopy(value)
