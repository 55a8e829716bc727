"""JSON Lines, or a JSON array: one object for each record."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Container, Iterator
from functools import cache, cached_property
from itertools import chain
from typing import Any, TypeVar

from .._errors import DecodeError, SchemaError, located, warn
from .._schema.column import Columns, Row, cells_of
from .._schema.feature import Feature
from .._schema.infer import Survey
from .._schema.nested_objects import Nesting, holds_values, is_blank
from .._schema.to_array import MAX_RANK
from .._source.base import RowInfo, Source
from .._source.chunks import CHUNK_BYTES, RowsWithoutValues, chunk_rows, chunks_of_rows
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate
from ._common import Choice, Names
from ._csv.cells import MISSING_WORDS
from ._json_text import JsonArray, objects_in
from ._text import find_encoding, open_text
from ._text_parts import JSON_LINES_SUFFIXES, JSON_SUFFIXES, text_parts

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_NULL_IN_A_LIST = re.compile(r"[\[,]\s*null")
_MISSING_WORDS = {"", *MISSING_WORDS}
_MOST_ROWS = 2**16

_State = TypeVar("_State")


def jsonl(
    path: PathLike,
    *,
    columns: Names = None,
    encoding: str | None = None,
    storage_options: StorageOptions = None,
) -> Source:
    r"""Read a JSON Lines file, or one array of objects, typed from all its rows.

    An object's fields become `outer/inner`, and a list of objects becomes a list for each field.
    As `export` writes them, `{"base64": ...}` is bytes, and `"NaN"` among numbers is NaN. As in a
    table, `"n/a"` and the like are missing among numbers.

    Args:
        path: The file, gzipped or not, or a folder of such parts.
        columns: Read only these.
        encoding: The file's codec. By default, it is found from the content.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("rows.jsonl").write_text('{"box": {"top": 1}}\n')
        >>> tfr.write("out", tfr.sources.jsonl("rows.jsonl")).schema
        Schema({'box/top': Feature('int64')})
    """
    files = text_parts(path, storage_options, JSON_LINES_SUFFIXES, JSON_SUFFIXES)
    parts = [(file, find_encoding(file, encoding)) for file in files]
    return _JsonLines(locate(path, storage_options), parts, columns)


def _leaves(value: Any) -> Iterator[Any]:
    level = [value]
    while level:
        yield from (item for item in level if type(item) is not list)
        level = list(chain.from_iterable(item for item in level if type(item) is list))


def _with_floats(value: Any, depth: int = MAX_RANK) -> Any:
    """Turn "NaN" and "Infinity" into floats.

    Lists that are too deep are left, to be refused later.
    """
    if isinstance(value, list) and depth:
        return [_with_floats(item, depth - 1) for item in value]
    return float(value) if type(value) is str and value in _NOT_FINITE else value


def _with_nan(value: Any, depth: int = MAX_RANK) -> Any:
    if type(value) is not list or not depth:
        return value
    is_innermost = list not in map(type, value)
    return [
        math.nan if item is None and is_innermost else _with_nan(item, depth - 1) for item in value
    ]


def _is_missing_word(value: Any) -> bool:
    return type(value) is str and len(value) < 8 and value.strip().lower() in _MISSING_WORDS


class _JsonLines(Source):
    """`parts` are the files at `location`, each with its encoding."""

    def __init__(
        self, location: Location, parts: list[tuple[Location, str]], columns: Names
    ) -> None:
        self._location, self._parts, self._choice = location, parts, Choice.of(columns)
        self._nest_by(Nesting())
        self._rows: int | None = None
        self._is_array = False

    def _nest_by(self, nesting: Nesting) -> None:
        self._nesting = nesting.anew(str(self._location))
        self._nesting.is_wanted = self._choice.reaches
        self._names: list[str] | None = None

    def nested_by(self, nesting: Nesting) -> Source:
        other = copy.copy(self)
        other._nest_by(nesting)
        return other

    def _objects(self) -> Iterator[tuple[str, Row]]:
        for part, encoding in self._parts:
            with open_text(part, encoding) as file:
                try:
                    self._is_array = isinstance(objects := objects_in(file), JsonArray)
                    yield from objects
                except DecodeError as error:
                    raise located(error, path=str(part)) from None

    def _rows_chosen(self) -> Iterator[tuple[str, Row]]:
        if self._choice.is_all:
            return self._objects()
        reaches = cache(self._choice.reaches)
        return ((text, {n: row[n] for n in filter(reaches, row)}) for text, row in self._objects())

    @cached_property
    def _number_columns(self) -> set[str]:
        """Those whose strings all stand for numbers or for gaps among them. This takes a pass."""
        numbers, text, gaps, not_finite = (set[str]() for _ in range(4))
        for _, row in self._rows_chosen():
            for name, value in row.items():
                if _is_missing_word(value):
                    gaps.add(name)
                    continue
                for leaf in _leaves(value) if name not in text else ():
                    if type(leaf) in (int, float):
                        numbers.add(name)
                    elif isinstance(leaf, str | bytes):
                        (not_finite if leaf in _NOT_FINITE else text).add(name)
        if unsure := not_finite - numbers - text - gaps:
            cause = (
                f'{sorted(unsure)} hold nothing but "NaN" or "Infinity", and are read as floats.'
            )
            warn(UserWarning(f"{self._location}: {cause}"))
        return (numbers - text) | unsure

    def _sized_rows(self, seen: set[str]) -> Iterator[tuple[Row, int]]:
        """Yield the rows. Add to `seen` the names whose lists may have nulls."""
        for text, row in self._rows_chosen():
            if '"NaN"' in text or 'Infinity"' in text:
                row = {
                    n: _with_floats(v) if n in self._number_columns else v for n, v in row.items()
                }
            if "null" in text and _NULL_IN_A_LIST.search(text):
                seen.update(name for name, value in row.items() if type(value) is list)
            yield row, len(text) + 64

    def chunks(self) -> Iterator[Columns]:
        with_nulls: set[str] = set()
        try:
            for chunk in chunks_of_rows(self._sized_rows(with_nulls), CHUNK_BYTES, _MOST_ROWS):
                for name, cells in chunk.items():
                    chunk[name] = self._with_gaps_read(name, cells_of(cells), name in with_nulls)
                yield self._chosen(chunk) or RowsWithoutValues(chunk_rows(chunk))
        except SchemaError as error:
            raise located(error, path=str(self._location)) from None

    def _with_gaps_read(self, name: str, cells: list[Any], has_nulls: bool) -> list[Any]:
        strings = [cell for cell in cells if type(cell) is str]
        if strings and all(map(_is_missing_word, strings)) and name in self._number_columns:
            cells = [None if type(cell) is str else cell for cell in cells]
        if has_nulls and not self._nesting.whole:
            floats = self._nesting.floats
            types = set(map(type, _leaves([cell for cell in cells if cell is not None])))
            if {float, type(None)} == types - {int} | ({float} if name in floats else set()):
                self._nesting.report(name, "NaN")
                return list(map(_with_nan, cells))
        return cells

    def _chosen(self, chunk: Columns) -> Columns:
        """Take lists of objects apart, and choose among what comes of them."""
        self._nesting.learn(n for n, cells in chunk.items() if "/" in n and holds_values(cells))
        chunk = self._nesting.flat(chunk)
        self._nesting.learn(n for n, column in chunk.items() if not is_blank(column))
        names = self._choice.among({**chunk, **self._nesting.known})
        return {name: chunk[name] for name in names if name in chunk}

    def _each_chunk(
        self, start: Callable[[], _State], add: Callable[[_State, Columns], _State]
    ) -> _State:
        """Take a pass. Take another if an early null or empty list turned out to have fields."""
        while True:
            state, names, rows = start(), dict[str, None](), 0
            for chunk in self.chunks():
                state, rows = add(state, chunk), rows + chunk_rows(chunk)
                names.update(dict.fromkeys(chunk))
            if self._nesting.whole or not any(map(self._nesting.is_object, names)):
                break
        self._check(names, rows)
        self._names, self._rows = list(names), rows
        return state

    def _check(self, names: dict[str, None], rows: int) -> None:
        try:
            self._choice.check(names)
        except SchemaError:  # The message is to list all that there are.
            every = _JsonLines(self._location, self._parts, None).nested_by(self._nesting)
            self._choice.check(every.names(), self._location)
        is_document = self._location.name.endswith(".json") and not self._is_array
        if self._rows is None and not rows:
            warn(UserWarning(f"{self._location}: it holds no lines, so there are no records."))
        if self._rows is None and rows == 1 and is_document:
            warn(UserWarning(f"{self._location}: it holds one object, so there is one record."))

    def names(self) -> list[str]:
        if self._names is None:
            self._each_chunk(lambda: None, lambda state, chunk: None)
        return list(self._names or ())

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        def including(survey: Survey, chunk: Columns) -> Survey:
            columns = {name: column for name, column in chunk.items() if name not in declared}
            return survey.including(columns, chunk_rows(chunk), survey.rows)

        try:
            return self._each_chunk(Survey, including).features()
        except SchemaError as error:
            raise located(error, path=str(self._location)) from None

    def row_info(self) -> RowInfo:
        return RowInfo(self._rows)
