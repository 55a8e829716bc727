"""CSV and TSV files. pandas splits the cells, and the whole file decides each column's type."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from ..._columns.feature import Feature, array_dtype, is_text
from ..._columns.forms import Columns
from ..._columns.source.base import Source
from ..._columns.source.in_memory import CHUNK_BYTES
from ..._errors import SchemaError
from ..._limits import whole_number
from ..._storage.fs.local import PathLike, StorageOptions
from .._common import Names, chosen, existing_file
from .._text import find_encoding, open_text
from .cells import DATE_ORDERS
from .dialect import Table, find_table, is_blank
from .types import ColumnEvidence, ColumnType, Unclear


def csv(
    path: PathLike,
    *,
    columns: Names = None,
    dtypes: Mapping[str, Any] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header_line: int | None = None,
    names: Sequence[str] | None = None,
    storage_options: StorageOptions = None,
) -> Source:
    """A delimited text file, gzipped or not.

    Whatever is not given is found from the content. Where the content allows two readings, the
    error names the line, the value and the option that settles it. `dtypes` declares columns as
    "str" or as a numeric dtype. `names` is for a file with no header, or replaces the one on
    `header_line`.
    """
    if decimal not in (None, ".", ",") or date_order not in (None, *DATE_ORDERS):
        raise ValueError(f"decimal must be '.' or ',', and date_order one of {DATE_ORDERS}")
    if separator is not None and (len(separator) != 1 or separator in '"\r\n\0'):
        raise ValueError(f"separator must be one character that can part cells, not {separator!r}")
    if header_line is not None:
        header_line = min(whole_number(header_line, "header_line", least=1), 2**31)
    location = existing_file(path, storage_options)
    table = find_table(location, find_encoding(location, encoding), separator, header_line, names)
    declared = {name: Feature(dtype) for name, dtype in (dtypes or {}).items()}
    return _Csv(table, columns, declared, decimal, date_order)


class _Csv(Source):
    def __init__(
        self,
        table: Table,
        columns: Names,
        declared: dict[str, Feature],
        decimal: str | None,
        date_order: str | None,
    ) -> None:
        self._table, self._width = table, table.check_widths()
        self._positions = chosen(_positions(table), columns, table.location)
        evidence = {name: ColumnEvidence(date_order) for name in self._positions}
        self._rows = 0
        for chunk in self._cells():
            self._rows += len(next(iter(chunk.values()), ()))
            for name, cells in chunk.items():
                evidence[name].add(cells)
        points = {each.certain_point() for each in evidence.values()} - {None}
        # Files with semicolons come from places where 1.234 may well be a thousand and more.
        guess = (
            points.pop()
            if len(points) == 1
            else None
            if points or table.separator == ";"
            else "assumed"
        )
        self._types = {
            n: self._decide(n, e, declared.get(n), decimal, guess) for n, e in evidence.items()
        }
        for name, kind in list(self._types.items()):
            if not kind.has_values and not table.header[self._positions[name]]:
                del self._types[name], self._positions[name]  # An empty column with no name.

    def _decide(
        self,
        name: str,
        evidence: ColumnEvidence,
        declared: Feature | None,
        decimal: str | None,
        guess: str | None,
    ) -> ColumnType:
        wanted = None
        if declared is not None and array_dtype(declared).kind not in "Mmb":
            wanted = "text" if is_text(declared) else "number"
        try:
            return evidence.decide(wanted, decimal, guess)
        except Unclear as unclear:
            line = self._table.line_of(self._positions[name], unclear.cell)
            why = unclear.why.replace("NAME", name)
            if line == self._table.first_line > 1 and unclear.is_word:
                why += (
                    f" If that line gives units, pass header_line={line} (--header-line) and "
                    "names= (--names)."
                )
            raise SchemaError(
                f"line {line} has {unclear.cell[:60]!r}. {why}",
                path=str(self._table.location),
                feature=name,
            ) from None

    def _cells(self) -> Iterator[dict[str, list[str]]]:
        import pandas

        table = self._table
        sample = [sum(map(len, cells)) + 16 * len(cells) for _, cells in islice(table.lines(), 100)]
        if not sample:
            yield {name: [] for name in self._positions}
            return
        with open_text(table.location, table.encoding) as file:
            for _ in islice(file, table.first_line - 1):
                pass
            for frame in pandas.read_csv(
                file,
                sep=table.separator,
                header=None,
                names=range(self._width),
                index_col=False,
                dtype=object,
                na_filter=False,
                skipinitialspace=table.padded,
                chunksize=CHUNK_BYTES * len(sample) // sum(sample) + 1,
            ):
                frame = frame.apply(lambda column: column.str.strip()) if table.padded else frame
                cells = frame.to_numpy()[self._holds_data(frame)]
                yield {name: cells[:, index].tolist() for name, index in self._positions.items()}

    def _holds_data(self, frame: Any) -> Any:
        """Blank rows are not data, nor is the header again, as in files that were joined."""
        header, first = list(self._table.header), frame[0].str.strip().str.strip("\ufeff\x1a")
        keep = ~first.isin(["", header[0]]).to_numpy()
        for row in (~keep).nonzero()[0]:
            cells = [cell.strip().lstrip("\ufeff") for cell in frame.iloc[row]]
            keep[row] = not is_blank(cells) and (cells[: len(header)] != header or len(header) == 1)
        return keep

    def chunks(self) -> Iterator[Columns]:
        for chunk in self._cells():
            yield {name: kind.read(chunk[name]) for name, kind in self._types.items()}

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        return {name: kind.feature() for name, kind in self._types.items()}

    def names(self) -> list[str]:
        return list(self._types)

    def expected_rows(self) -> int:
        return self._rows


def _positions(table: Table) -> dict[str, int]:
    positions: dict[str, int] = {}
    for index, name in enumerate(table.header):
        if positions.setdefault(name or f"column_{index + 1}", index) != index:
            raise table.error(f"two columns are named {name!r}. Rename them with names= (--names).")
    return positions
