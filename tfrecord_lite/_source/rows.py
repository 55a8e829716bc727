"""An iterable of rows as a source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._schema.column import VALUE_OVERHEAD, Columns, approximate_bytes
from .._schema.feature import Feature
from .._schema.nested_objects import Nesting
from .base import RowInfo, Source
from .chunks import CHUNK_BYTES, MOST_CHUNK_ROWS, chunks_of_rows, flat_chunks, snapshot


class RowSource(Source):
    """Rows from an iterator, which can be read only once."""

    is_iterator = True

    def __init__(self, rows: Iterable[Any], preferred: Mapping[str, Feature] | None = None) -> None:
        self._rows, self._preferred, self._nesting = rows, dict(preferred or {}), Nesting()

    def nested_by(self, nesting: Nesting) -> Source:
        other = RowSource(self._rows, self._preferred)
        other._nesting = nesting.anew()
        return other

    def chunks(self) -> Iterator[Columns]:
        chunks = chunks_of_rows(map(_kept, self._rows), CHUNK_BYTES, MOST_CHUNK_ROWS)
        return flat_chunks(chunks, self._nesting)

    def row_info(self) -> RowInfo:
        return RowInfo(len(self._rows) if isinstance(self._rows, list | tuple) else None)

    def preferred_features(self) -> dict[str, Feature]:
        return dict(self._preferred)


def _kept(row: Any) -> tuple[Any, int]:
    """Return a copy of a row, and its size. A generator may refill the same dict or arrays."""
    if not isinstance(row, Mapping):
        return row, 0
    row = {name: snapshot(value) for name, value in row.items()}
    return row, sum(map(approximate_bytes, row.values())) + VALUE_OVERHEAD * len(row)
