"""The objects in a JSON text: one on each line, or all in one array."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

from .._errors import DecodeError
from .._schema.column import Row
from .._schema.inputs import field_name
from ._csv.cells import is_past_floats

_MOST_NAME_CHARACTERS = 1024  # An outer key is repeated in the name of each of its fields.
_BLOCK_CHARACTERS = 2**20
_IGNORED = " \t\r\n\ufeff\x1a"  # With the marks that Windows leaves at the ends of a file.
_BLANKS = re.compile(f"[{_IGNORED}]*")


def objects_in(file: IO[str]) -> Iterable[tuple[str, Row]]:
    """Yield each object with its text. Objects inside it are fields already, but for lists."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=_finite)
    lines, first = 0, file.read(1)
    while first and first in _IGNORED:
        lines, first = lines + (first == "\n"), file.read(1)
    if first == "[":
        return JsonArray(file, decoder, lines + 1)
    return _on_lines(chain([first + file.readline()], file), decoder, lines + 1)


def _on_lines(
    lines: Iterator[str], decoder: json.JSONDecoder, first: int
) -> Iterator[tuple[str, Row]]:
    for number, line in enumerate(lines, first):
        if line := line.strip().strip(_IGNORED):
            try:
                yield line, _as_object(decoder.decode(line))
            except (ValueError, RecursionError) as error:
                where = (
                    f" at column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
                )
                cause = f"line {number} is not one JSON object: {_reason(error)}{where}."
                fix = "A table is an object on each line, or one array of objects."
                raise DecodeError(cause, hint=fix if line == "{" else None) from None


class JsonArray:
    """Reads an array an item at a time, from after its opening bracket."""

    def __init__(self, file: IO[str], decoder: json.JSONDecoder, line: int) -> None:
        self._file, self._decoder = file, decoder
        self._text, self._at = "", 0
        self._line, self._count = line, 0  # The line on which `_text` starts, and the items so far.

    def __iter__(self) -> Iterator[tuple[str, Row]]:
        while self._next_character() != "]" or self._count:
            yield self._item()
            if self._next_character() == "]":
                break
            if self._next_character() != ",":
                raise self._error("a comma or ] is missing", self._at)
            self._at, self._count = self._at + 1, self._count + 1
        self._at += 1
        if self._next_character():
            raise self._error("there is more after the array's end", self._at)

    def _item(self) -> tuple[str, Row]:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                text, row, self._at = self._text[self._at : end], _as_object(value), end
                return text, row
            except json.JSONDecodeError as error:
                # Only a fault in the last word may be for lack of the rest.
                is_cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                position = error.pos - self._at
                if not (is_cut and self._read_more()):
                    raise self._error(_reason(error), self._at + position) from None
            except UnicodeError:
                raise
            except (ValueError, RecursionError) as error:
                raise self._error(_reason(error), self._at) from None

    def _next_character(self) -> str:
        while True:
            blanks = _BLANKS.match(self._text, self._at)
            self._at = blanks.end() if blanks else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        """At least double what is unread, so that a large item is parsed only a few times."""
        more = self._file.read(max(len(self._text) - self._at, _BLOCK_CHARACTERS))
        self._line += self._text.count("\n", 0, self._at)
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _error(self, reason: str, position: int) -> DecodeError:
        line = self._line + self._text.count("\n", 0, position)
        reason = "the file ends too soon" if position >= len(self._text) else reason
        cause = f"it is not one JSON array of objects: on line {line}, {reason}."
        return DecodeError(cause, record=self._count)


def _as_object(value: Any) -> Row:
    if not isinstance(value, dict):
        raise ValueError(f"it holds a {type(value).__name__}")
    return value


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it nests too deep"
    return error.msg if isinstance(error, json.JSONDecodeError) else str(error)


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
        fields = [(name, value)] if inner is None else [(field_name(name, k), v) for k, v in inner]
        for key, item in fields:
            if key in row:
                raise ValueError(f"the key {key!r} appears twice")
            row[key] = item
    return row


def _finite(text: str) -> float:
    if not 0 < abs(number := float(text)) < math.inf and is_past_floats(text, number):
        raise ValueError(f"no float can hold {text[:60]}")
    return number
