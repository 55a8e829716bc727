"""JSON Lines: one object for each record."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from .._columns.feature import Feature
from .._columns.forms import Columns, Row
from .._columns.infer.values import Survey
from .._columns.source.base import Source
from .._columns.source.chunks import chunk_rows, chunks_of_rows
from .._columns.source.in_memory import CHUNK_BYTES
from .._columns.to_array import MAX_RANK
from .._errors import DecodeError, SchemaError, located, warn
from .._storage.fs.local import Location, PathLike, StorageOptions
from ._common import Names, chosen, existing_file
from ._csv.cells import MISSING_WORDS, is_past_floats
from ._text import find_encoding, open_text

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_MOST_NAME_CHARACTERS = 1024  # An outer key is repeated in the name of each of its fields.
_MISSING_WORDS = {"", *MISSING_WORDS}
_MOST_ROWS = 2**16


def jsonl(
    path: PathLike,
    *,
    columns: Names = None,
    encoding: str | None = None,
    storage_options: StorageOptions = None,
) -> Source:
    r"""Read a JSON Lines file, typed from all its lines. Nested objects become `outer/inner`.

    As `export` writes them, `{"base64": ...}` is bytes, and `"NaN"` among numbers is NaN. As in a
    table, `"n/a"` and the like are missing among numbers.

    Args:
        path: The file, gzipped or not.
        columns: Read only these.
        encoding: The file's codec. By default, it is found from the content.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("rows.jsonl").write_text('{"box": {"top": 1}}\n')
        >>> tfr.write("out", tfr.sources.jsonl("rows.jsonl")).schema
        Schema({'box/top': Feature('int64')})
    """
    location = existing_file(path, storage_options)
    return _JsonLines(location, find_encoding(location, encoding), columns)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Any:
    if len(pairs) == 1 and pairs[0][0] == "base64" and isinstance(pairs[0][1], str):
        return base64.b64decode(pairs[0][1], validate=True)
    row: Row = {}
    for name, value in pairs:
        inner = value.items() if isinstance(value, dict) else None
        if inner and len(name) + max(map(len, value)) > _MOST_NAME_CHARACTERS:
            raise ValueError(
                f"its nested keys make a name of over {_MOST_NAME_CHARACTERS} characters"
            )
        for key, item in (
            [(name, value)] if inner is None else [(f"{name}/{k}", v) for k, v in inner]
        ):
            if key in row:
                raise ValueError(f"the key {key!r} appears twice")
            row[key] = item
    return row


def _finite(text: str) -> float:
    if not 0 < abs(number := float(text)) < math.inf and is_past_floats(text, number):
        raise ValueError(f"no float can hold {text[:60]}")
    return number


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


def _is_missing_word(value: Any) -> bool:
    return type(value) is str and len(value) < 8 and value.strip().lower() in _MISSING_WORDS


class _JsonLines(Source):
    def __init__(self, location: Location, encoding: str, columns: Names) -> None:
        self._location, self._encoding = location, encoding
        self._columns = (
            None if columns is None else [columns] if isinstance(columns, str) else list(columns)
        )
        self._rows: int | None = None

    def _lines(self) -> Iterator[tuple[str, Row]]:
        decode = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=_finite).decode
        with open_text(self._location, self._encoding) as file:
            for number, line in enumerate(file, 1):
                if not (line := line.strip().strip("\ufeff\x1a")):
                    continue
                try:
                    row = decode(line)
                    if not isinstance(row, dict):
                        raise ValueError(f"it holds a {type(row).__name__}")
                except (ValueError, RecursionError) as error:
                    reason = (
                        f"{error.msg} at column {error.colno}"
                        if isinstance(error, json.JSONDecodeError)
                        else "it nests too deep"
                        if isinstance(error, RecursionError)
                        else error
                    )
                    raise DecodeError(
                        f"line {number} is not one JSON object: {reason}.", path=str(self._location)
                    ) from None
                yield line, row

    def _rows_chosen(self) -> Iterator[tuple[str, Row]]:
        for line, row in self._lines():
            names = self._columns
            yield line, row if names is None else {name: row[name] for name in names if name in row}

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

    def _sized_rows(self) -> Iterator[tuple[Row, int]]:
        for line, row in self._rows_chosen():
            if '"NaN"' in line or 'Infinity"' in line:
                row = {
                    n: _with_floats(v) if n in self._number_columns else v for n, v in row.items()
                }
            yield row, len(line) + 64

    def chunks(self) -> Iterator[Columns]:
        try:
            for chunk in chunks_of_rows(self._sized_rows(), CHUNK_BYTES, _MOST_ROWS):
                for name, cells in chunk.items():
                    strings = [cell for cell in cells if type(cell) is str]
                    if (
                        strings
                        and all(map(_is_missing_word, strings))
                        and name in self._number_columns
                    ):
                        chunk[name] = [None if type(cell) is str else cell for cell in cells]
                yield chunk
        except SchemaError as error:
            raise located(error, path=str(self._location)) from None

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        survey, seen = Survey(), {}
        try:
            for chunk in self.chunks():
                seen.update(dict.fromkeys(chunk))
                columns = {name: column for name, column in chunk.items() if name not in declared}
                survey = survey.including(columns, chunk_rows(chunk), survey.rows)
            if self._columns is not None and len(seen) < len(set(self._columns)):
                chosen(
                    dict.fromkeys(n for _, row in self._lines() for n in row), self._columns, None
                )
            if not survey.rows and self._rows is None:
                warn(UserWarning(f"{self._location}: it holds no lines, so there are no records."))
            self._rows = survey.rows
            return survey.features()
        except SchemaError as error:
            raise located(error, path=str(self._location)) from None

    def expected_rows(self) -> int | None:
        return self._rows
