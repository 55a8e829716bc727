"""JSON Lines: one object for each record."""

from __future__ import annotations

import base64
import json
from collections.abc import Container, Iterator
from functools import cached_property
from typing import Any

from .._columns.columns import Columns, Row
from .._columns.feature import Feature
from .._columns.infer_values import Survey
from .._columns.source import CHUNK_BYTES, Source, chunk_rows, table_of
from .._errors import DecodeError, SchemaError, located
from .._storage.location import Location, PathLike, StorageOptions
from ._common import Names, chosen, existing_file
from ._text import find_encoding, open_text

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def jsonl(
    path: PathLike,
    *,
    columns: Names = None,
    encoding: str | None = None,
    storage_options: StorageOptions = None,
) -> Source:
    """A JSON Lines file, typed from all its lines. Nested objects become `outer/inner`.

    As `export` writes them, `{"base64": ...}` is bytes, and `"NaN"` among numbers is NaN.
    """
    location = existing_file(path, storage_options)
    return _JsonLines(location, find_encoding(location, encoding), columns)


def _without_repeats(pairs: list[tuple[str, Any]]) -> Any:
    if len(pairs) == 1 and pairs[0][0] == "base64" and isinstance(pairs[0][1], str):
        return base64.b64decode(pairs[0][1], validate=True)
    row: Row = {}
    for name, value in pairs:
        inner = value.items() if isinstance(value, dict) else None
        for key, item in (
            [(name, value)] if inner is None else [(f"{name}/{k}", v) for k, v in inner]
        ):
            if key in row:
                raise ValueError(f"the key {key!r} appears twice")
            row[key] = item
    return row


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _with_floats(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    return float(value) if value in _NOT_FINITE else value


class _JsonLines(Source):
    def __init__(self, location: Location, encoding: str, columns: Names) -> None:
        self._location, self._encoding = location, encoding
        self._columns = (
            None if columns is None else [columns] if isinstance(columns, str) else list(columns)
        )
        self._rows: int | None = None

    def _lines(self) -> Iterator[tuple[str, Row]]:
        decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode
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
                        else error
                    )
                    raise DecodeError(
                        f"line {number} is not one JSON object: {reason}.", path=str(self._location)
                    ) from None
                yield line, row

    @cached_property
    def _text_columns(self) -> set[str]:
        return {
            name
            for _, row in self._lines()
            for name, value in row.items()
            if any(isinstance(leaf, str) and leaf not in _NOT_FINITE for leaf in _leaves(value))
        }

    def chunks(self) -> Iterator[Columns]:
        rows: list[Row] = []
        size = 0
        for line, row in self._lines():
            if self._columns is not None:
                row = {name: row[name] for name in self._columns if name in row}
            if '"NaN"' in line or 'Infinity"' in line:
                row = {n: v if n in self._text_columns else _with_floats(v) for n, v in row.items()}
            rows.append(row)
            size += len(line) + 64
            if size > CHUNK_BYTES:
                yield table_of(rows, 0)
                rows, size = [], 0
        yield table_of(rows, 0)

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
            self._rows = survey.rows
            return survey.features()
        except SchemaError as error:
            raise located(error, path=str(self._location)) from None

    def expected_rows(self) -> int | None:
        return self._rows
