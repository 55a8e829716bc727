"""A delimited file as a source. One pass finds each column's type, and the next reads it."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from ..._errors import SchemaError, with_hint
from ..._hints import hint, option
from ..._limits import whole_number
from ..._schema.column import Columns
from ..._schema.feature import Feature, array_dtype, is_text
from ..._source.base import RowInfo, Source
from ..._source.chunks import CHUNK_BYTES
from ..._storage.fs.local import PathLike, StorageOptions
from .._common import Names, chosen
from .._text import find_encoding
from .._text_parts import CSV_SUFFIXES, text_parts
from .cells import DATE_ORDERS
from .dialect import NAMES, Table, find_table
from .types import CellKind, ColumnEvidence, ColumnType, FileMark, Unclear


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
    r"""Read a delimited text file, gzipped or not.

    Whatever is not given is found from the content. Where that allows two readings, the error names
    the line, the value and the option that settles it.

    Args:
        path: The file, or a folder of parts with the same columns.
        columns: Read only these.
        dtypes: `"str"` or a numeric dtype, for some columns. It says how their cells are read.
        separator: The character between cells.
        encoding: The file's codec.
        decimal: The decimal mark, `"."` or `","`.
        date_order: `"dmy"`, `"mdy"` or `"ymd"`.
        header_line: The header's line, from 1.
        names: The columns of a file with no header, or new ones for those on `header_line`.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("prices.csv").write_text("item;price\ntea;2,5\n")
        >>> tfr.write("out", tfr.sources.csv("prices.csv")).to_numpy()["price"]
        array([2.5], dtype=float32)
    """
    if decimal not in (None, ".", ",") or date_order not in (None, *DATE_ORDERS):
        raise ValueError(f"decimal must be '.' or ',', and date_order one of {DATE_ORDERS}")
    if separator is not None and (len(separator) != 1 or separator in '"\r\n\0'):
        raise ValueError(f"separator must be one character that can part cells, not {separator!r}")
    if header_line is not None:
        header_line = min(whole_number(header_line, "header_line", least=1), 2**31)
    tables = [
        find_table(file, find_encoding(file, encoding), separator, header_line, names)
        for file in text_parts(path, storage_options, CSV_SUFFIXES)
    ]
    declared = {name: Feature(dtype) for name, dtype in (dtypes or {}).items()}
    return _Csv(tables, columns, declared, decimal, date_order)


class _Csv(Source):
    def __init__(
        self,
        tables: list[Table],
        columns: Names,
        declared: dict[str, Feature],
        decimal: str | None,
        date_order: str | None,
    ) -> None:
        self._tables, table = tables, tables[0]
        self._positions = chosen(_positions(table), columns, table.location)
        for other in tables[1:]:
            if other.separator != table.separator:  # Then its numbers may be spelled otherwise too.
                cause = f"its separator is {other.separator!r}, unlike that of {table.location}."
                raise other.error(cause, "Name the files one by one, or with a glob.")
            if differing := _positions(other).keys() ^ _positions(table).keys():
                cause = f"only one of it and {table.location} has the column {min(differing)!r}."
                raise other.error(cause, "Name the files of one table, or a glob.")
        evidence = {name: ColumnEvidence(date_order) for name in self._positions}
        self._rows = 0
        for chunk in self._cells():
            self._rows += len(next(iter(chunk.values()), ()))
            for name, cells in chunk.items():
                evidence[name].add(cells)
        points = {each.certain_point() for each in evidence.values()} - {None}
        guess = FileMark(points.pop()) if len(points) == 1 else FileMark.UNKNOWN
        # Files with semicolons come from places where 1.234 may well be a thousand and more.
        if guess is FileMark.UNKNOWN and not points and table.separator != ";":
            guess = FileMark.POINT_BY_DEFAULT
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
        guess: FileMark,
    ) -> ColumnType:
        wanted = None
        if declared is not None and array_dtype(declared).kind not in "Mmb":
            wanted = CellKind.TEXT if is_text(declared) else CellKind.NUMBER
        try:
            return evidence.decide(wanted, decimal, guess)
        except Unclear as unclear:
            places = ((t, t.line_of(_positions(t)[name], unclear.cell)) for t in self._tables)
            table, line = next((each for each in places if each[1]), (self._tables[0], 0))
            error = SchemaError(
                f"line {line} has {unclear.cell[:60]!r}. {unclear.why}",
                path=str(table.location),
                feature=name,
                hint=unclear.advice,
            )
            if line == table.first_line > 1 and unclear.is_word:
                units = "If that line gives units, pass {} and {}."
                with_hint(error, hint(units, option("header_line", line), NAMES))
            raise error from None

    def _cells(self) -> Iterator[dict[str, list[str]]]:
        for table in self._tables:
            positions = _positions(table)
            for rows in table.chunks(CHUNK_BYTES):
                indexes = ((name, positions[name]) for name in self._positions)
                yield {name: [row[index] for row in rows] for name, index in indexes}

    def chunks(self) -> Iterator[Columns]:
        for chunk in self._cells():
            yield {name: kind.read(chunk[name]) for name, kind in self._types.items()}

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        return {name: kind.feature() for name, kind in self._types.items()}

    def names(self) -> list[str]:
        return list(self._types)

    def row_info(self) -> RowInfo:
        return RowInfo(self._rows)


def _positions(table: Table) -> dict[str, int]:
    positions: dict[str, int] = {}
    for index, name in enumerate(table.header):
        if positions.setdefault(name or f"column_{index + 1}", index) != index:
            raise table.error(
                f"two columns are named {name!r}.", hint("Rename them with {}.", NAMES)
            )
    return positions
