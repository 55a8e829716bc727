"""Where the table is in a delimited file: its separator, its header, and the width of its rows."""

from __future__ import annotations

import dataclasses
import importlib.util
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

from ..._errors import TFRecordError, warn
from ..._hints import Hint, hint, option
from ..._storage.fs.file_types import SNIFF_BYTES, FileType, fix_for, looks_like
from ..._storage.fs.local import Location
from .._text import open_text
from .cells import is_number, looks_like_date

_SEPARATORS = "\t;|,"  # On a tie the earlier wins, since commas also turn up inside values.
_SAMPLE_ROWS = 200
_CELL_BYTES = 32  # What a cell costs in memory beyond its text, roughly.
# Under a header: a ruled line, or units where there are none.
_RULE = re.compile(r"[\s:=]*-[-\s:=]*")
_FILE_NAME = re.compile(r"(?i)\w\.(png|jpe?g|gif|bmp|tiff?|webp|wav|flac|mp[34]|np[yz]|dcm)\s*$")
NAMES = option("names")
_HEADER_FIX = hint(
    "Give the header's line with {}, or name the columns with {}.", option("header_line"), NAMES
)

Line = tuple[int, list[str]]  # The line on which a row starts, and its cells.


@cache
def _csv_module() -> Any:
    """Load a second instance of `csv`'s parser, to raise its limit on a cell for us alone."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**30)
    return module


def is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip().strip("\x1a")


@dataclass(frozen=True)
class Table:
    """A delimited file, and how to split it into rows."""

    location: Location
    encoding: str
    separator: str
    first_line: int = 1  # Of the data.
    header: tuple[str, ...] = ()
    padded: bool = True  # Whether spaces around a cell only line it up, and are not data.

    def error(self, cause: str, advice: Hint | str | None = None) -> TFRecordError:
        return TFRecordError(cause, path=str(self.location), hint=advice)

    def lines(self, *, strict: bool = True) -> Iterator[Line]:
        """Yield the rows that are not blank."""
        csv = _csv_module()
        with open_text(self.location, self.encoding) as file:
            for _ in islice(file, self.first_line - 1):
                pass
            # Files that were joined each bring a byte-order mark.
            lines = (line.removeprefix("\ufeff") for line in file)
            reader = csv.reader(
                lines, delimiter=self.separator, skipinitialspace=self.padded, strict=strict
            )
            line = self.first_line
            try:
                for cells in reader:
                    if not is_blank(cells):
                        yield line, cells
                    line = self.first_line + reader.line_num
            except csv.Error as error:
                raise self.error(f"line {line} has a stray or unclosed quote: {error}.") from None

    def chunks(self, most_bytes: int) -> Iterator[list[list[str]]]:
        """Yield the rows of data, some at a time, each at least as wide as the header."""
        header, width, size = list(self.header), len(self.header), 0
        rows: list[list[str]] = []
        for line, cells in self.lines():
            text = "".join(cells)
            if len(cells) != width or "\0" in text:
                self._check_row(line, cells)
            # Files that were joined have their header again.
            may_be_header = width > 1 and header[0] in cells[0] and header[1] in cells[1]
            if may_be_header and list(map(str.strip, cells[:width])) == header:
                continue
            if size >= most_bytes:
                yield rows
                rows, size = [], 0
            rows.append(list(map(str.strip, cells)) if self.padded else cells)
            size += len(text) + _CELL_BYTES * len(cells)
        yield rows

    def _check_row(self, line: int, cells: list[str]) -> None:
        width = len(self.header)
        if len(cells) < width or not is_blank(cells[width:]):
            raise self.error(
                f"line {line} has {len(cells)} fields, and the header has {width}: "
                f"{self.separator.join(cells)[:80]!r}.",
                f"A value that holds the separator {self.separator!r} needs quotes, and a note or "
                "total must be removed.",
            )
        if "\0" in "".join(cells):
            raise self.error(f"line {line} holds a NUL character, so this is not a text table.")

    def line_of(self, column: int, value: str) -> int:
        return next((n for n, cells in self.lines() if cells[column].strip() == value), 0)


def find_table(
    location: Location,
    encoding: str,
    separator: str | None,
    header_line: int | None,
    names: Sequence[str] | None,
) -> Table:
    first_line = header_line or 1
    with open_text(location, encoding) as file:
        start = file.read(SNIFF_BYTES)
    if stated := re.match(r'(?i)"?sep=(.)"?[ \t]*([\r\n]|$)', start):  # Excel's.
        separator, first_line = separator or stated[1], header_line or 2
    tables = [Table(location, encoding, each, first_line) for each in separator or _SEPARATORS]
    table, sample = max(((each, _sample(each)) for each in tables), key=lambda pair: _fit(pair[1]))
    if not sample:
        raise table.error("it holds no table.")
    is_guessed = separator is None and names is None and header_line is None
    if is_guessed and looks_like(start.encode()) is FileType.LIBSVM:
        raise table.error(f"it looks like {FileType.LIBSVM}.", fix_for(FileType.LIBSVM))
    if separator is None and _width(sample) == 1:
        spaced = Table(location, encoding, " ", first_line)
        rows = _sample(spaced)
        are_numbers = len(rows) > 1 and all(map(is_number, filter(None, rows[-1][1])))
        if _width(rows) > 1 and (are_numbers or _width(rows) == len(names or ())):
            table, sample = spaced, rows
        elif is_guessed:
            _check_one_column(table, sample)
    if names is not None and header_line is None:
        return Table(
            location,
            encoding,
            table.separator,
            first_line,
            tuple(names),
            _is_padded(table, sample[0][0]),
        )
    index = 0 if header_line else _header_index(table, sample)
    cells = sample[index][1][: max(_width(sample), _used(sample[index][1]))]
    below = sample[index + 1 :]
    if below and len(cells) > 1 and _RULE.fullmatch("".join(below[0][1])):
        warn(UserWarning(f"{location}: line {below.pop(0)[0]} has only dashes, so it is left out."))
    data_line = below[0][0] if below else 2**31
    header = tuple(names or (cell.strip().lstrip("\ufeff") for cell in cells))
    return Table(
        location, encoding, table.separator, data_line, header, _is_padded(table, sample[index][0])
    )


def _check_one_column(table: Table, sample: list[Line]) -> None:
    """Doubt a single column whose lines all start or end with a number, as in "a.png 0"."""
    header, *rows = [cells[0].split() for _, cells in sample]
    for end in (0, -1) if rows and min(map(len, [header, *rows])) > 1 else ():
        if all(is_number(row[end]) for row in rows):
            if is_number(header[end]):
                cause = f"line {sample[0][0]} looks like data, not like a header."
                raise table.error(cause, _HEADER_FIX)
            if all(len(row) == len(header) for row in rows):
                fix = f"If spaces part its columns, give {option('separator')} a space."
                warn(UserWarning(f"{table.location}: it is read as one column of text. {fix}"))
                return


def _is_like_its_column(header: str, cells: list[str]) -> bool:
    """Tell whether a header and the cells under it are all dates, or all names of files."""
    tests = (lambda cell: looks_like_date(cell.strip()), _FILE_NAME.search)
    return bool(cells) and any(all(map(test, [header, *cells])) for test in tests)


def _is_padded(table: Table, line: int) -> bool:
    """Tell whether this row or the next has a space after every separator."""
    rows = _sample(dataclasses.replace(table, first_line=line, padded=False))[:2]
    spaced = (
        len(cells) > 1 and all(c[:1] in ("", " ") for c in cells[1:]) and any(cells[1:])
        for _, cells in rows
    )
    return table.separator == " " or any(spaced)


def _sample(table: Table) -> list[Line]:
    return list(islice(table.lines(strict=False), _SAMPLE_ROWS))


def _used(cells: list[str]) -> int:
    """Return the number of cells up to the last that holds anything."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _width(sample: list[Line]) -> int:
    """Return the usual number of fields, less any that are empty in every row."""
    counts = Counter(len(cells) for _, cells in sample)
    usual = max(counts, key=lambda count: (counts[count], count), default=0)
    return max((_used(cells) for _, cells in sample if len(cells) == usual), default=0)


def _fit(sample: list[Line]) -> tuple[bool, int]:
    """Score a separator: whether it gives several columns under a header, and its full rows."""
    width = _width(sample)
    full = [cells for _, cells in sample if len(cells) >= width >= _used(cells)]
    # Under a one-word header, "1,5" is a number and not two.
    split_numbers = width == 2 and len(sample[0][1]) == 1 and all(map(is_number, full[0]))
    return width > 1 and not split_numbers, len(full)


def _header_index(table: Table, sample: list[Line]) -> int:
    width = _width(sample)
    for line, cells in sample:
        filled = sum(bool(cell.strip()) for cell in cells)
        is_comment = cells[0].startswith("#") and filled != width
        if not is_comment and _used(cells) >= width and 2 * filled >= width:
            break
        if not is_comment and filled >= max(width - 1, 3):
            raise table.error(
                f"line {line} has {filled} names for {width} columns.",
                hint("Name them all with {} and {}.", NAMES, option("header_line", line)),
            )
    else:
        raise table.error("no line looks like a header.", _HEADER_FIX)
    index = sample.index((line, cells))
    below = [row for _, row in sample[index + 1 :] if len(row) >= width]
    numeric = [n for n in range(width) if any(is_number(row[n]) for row in below or [cells])]
    numbered = [cell for cell in cells if cell] == list(map(str, range(filled)))  # As by pandas.
    if numeric:
        is_data = all(is_number(cells[column]) for column in numeric) and not numbered
    else:
        is_data = any(
            _is_like_its_column(cells[n], [row[n] for row in below]) for n in range(width)
        )
    if is_data:
        raise table.error(f"line {line} looks like data, not like a header.", _HEADER_FIX)
    if index:
        warn(
            UserWarning(
                f"{table.location}: the header is on line {line}. What is above it is left out."
            )
        )
    return index
