"""Arrow's batches, which come in any sizes, as tables of a few megabytes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .leaves import is_list
from .values import fixed_width, text_dtype, without_views


def in_chunks(batches: Iterable[Any], most_bytes: int, most_rows: int) -> Iterator[Any]:
    """Cut large batches and join small ones. A table is at most a few times the limits."""
    import pyarrow

    waiting: list[Any] = []
    size = rows = 0
    measure = None
    for batch in batches:
        measure = measure or _measure_for(batch.schema)
        for piece, piece_bytes in _pieces(batch, measure, most_bytes, most_rows):
            waiting.append(piece)
            size, rows = size + piece_bytes, rows + len(piece)
            if 2 * size > most_bytes or 2 * rows > most_rows:
                yield pyarrow.Table.from_batches(waiting)
                waiting, size, rows = [], 0, 0
    if rows:
        yield pyarrow.Table.from_batches(waiting)


def _pieces(
    batch: Any, measure: Callable[[Any], int], most_bytes: int, most_rows: int
) -> Iterator[tuple[Any, int]]:
    size = 0 if len(batch) > most_rows else measure(batch)
    step = min(max(len(batch) * most_bytes // max(size, 1), 1), most_rows)
    if len(batch) <= most_rows and (size <= 2 * most_bytes or len(batch) == 1):
        yield batch, size
        return
    for start in range(0, len(batch), step):
        yield from _pieces(batch.slice(start, step), measure, most_bytes, most_rows)


def _measure_for(schema: Any) -> Callable[[Any], int]:
    if re.search("view|dictionary|run_end", str(schema.types)):
        return lambda batch: sum(map(_decoded_bytes, batch.columns))
    return lambda batch: int(batch.nbytes)


def _decoded_bytes(array: Any) -> int:
    """Measure an array as if no rows shared values. `nbytes` counts a shared buffer only once."""
    from pyarrow import compute, types

    kind = array.type
    if types.is_dictionary(kind) and text_dtype(kind.value_type):
        lengths = compute.binary_length(without_views(array.dictionary)).take(array.indices)
        return int(compute.sum(lengths).as_py() or 0) + 8 * len(array)
    if text_dtype(kind) and str(kind).endswith("_view"):
        return int(fixed_width(array, np.dtype("<4u4"))[:, 0].sum(dtype=np.int64)) + 8 * len(array)
    if types.is_struct(kind):
        return sum(map(_decoded_bytes, array.flatten()))
    if is_list(kind) and not types.is_map(kind):
        return _decoded_bytes(array.flatten()) + 8 * len(array)
    if hasattr(array, "storage"):
        return _decoded_bytes(array.storage)
    is_shared = types.is_dictionary(kind) or types.is_run_end_encoded(kind)
    return 8 * len(array) if is_shared else int(array.nbytes)
