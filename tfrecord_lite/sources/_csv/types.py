"""A column's type, from all of its cells. Where two readings differ, the user is asked."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from ..._codec.buffers import Array
from ..._hints import THIS_FEATURE, Hint, cast_to, hint, option
from ..._schema.column import Column, as_array
from ..._schema.feature import Feature
from ..._schema.infer import UNTYPED, Profile
from ..._schema.to_array import EXACT_IN_EVERY_FLOAT
from . import cells as spelled

_INTEGER = re.compile(r"[-+]?\d+")
_CODE = re.compile(r"[-+]?0\d+|\+\d{7,}")  # Leading zeros, or a telephone number.
_MANY_WORDS = 10
_KEEP_AS_TEXT = hint(
    "To keep the column as text, pass {}.",
    cast_to("str", library=f"dtypes={{{THIS_FEATURE!r}: 'str'}}"),
)


class CellKind(Enum):
    """The values are words for messages."""

    BLANK = "blank"
    MISSING_WORD = "missing word"
    BOOLEAN = "boolean"
    NUMBER = "number"
    DRESSED_NUMBER = "dressed number"
    DATE = "date"
    TEXT = "text"


class FileMark(Enum):
    """The decimal mark that the rest of the file suggests."""

    POINT = "."
    COMMA = ","
    POINT_BY_DEFAULT = "default"
    UNKNOWN = "unknown"


class _Clue(Enum):
    CODE = auto()  # A number with leading zeros, or one too long for int64.
    OVERFLOW = auto()
    EITHER_MARK = auto()  # Both decimal marks read it, differently.
    EITHER_ORDER = auto()
    FAR_DATE = auto()  # Outside the range of datetime64[ns].


class Unclear(Exception):
    """A cell that cannot be read with certainty, why, and what would settle it."""

    def __init__(
        self, cell: str, why: str, advice: Hint | None = _KEEP_AS_TEXT, *, is_word: bool = False
    ) -> None:
        super().__init__(cell, why)
        self.cell, self.why, self.advice, self.is_word = cell, why, advice, is_word


@dataclass(frozen=True)
class ColumnType:
    """How to read a column. A dtype of None is text."""

    dtype: np.dtype[Any] | None
    optional: bool
    point: str = "."
    date_order: str = "dmy"
    has_values: bool = True

    def feature(self) -> Feature:
        if not self.has_values:
            return UNTYPED
        return Profile("str" if self.dtype is None else self.dtype, (), self.optional).feature()

    def read(self, cells: list[str]) -> Column:
        column = self._read(cells)
        is_float = self.dtype is not None and self.dtype.kind == "f"
        return self._with_integers(as_array(column), cells) if is_float else column

    def _with_integers(self, floats: Array, cells: list[str]) -> Column:
        """Keep large integers among floats as integers, so that any rounding of them is noticed."""
        values, integers = np.asarray(floats), {}
        large = (np.abs(values) > EXACT_IN_EVERY_FLOAT) & (values == np.floor(values))
        for row in np.flatnonzero(large).tolist():
            whole, point, places = spelled.plain_number(cells[row].strip(), self.point).partition(
                "."
            )
            past_floats = not places.strip("0") and abs(values[row]) >= 2**53
            if _INTEGER.fullmatch(whole) and (not point or past_floats):
                integers[row] = int(whole)
        if not integers:
            return floats
        return [integers.get(row, value) for row, value in enumerate(floats.tolist())]

    def _read(self, cells: list[str]) -> Column:
        if self.dtype is None:
            return [cell if cell.strip() else None for cell in cells] if self.optional else cells
        lines = "\n".join([*cells, ""])
        pattern = {"i": spelled.PLAIN_INTEGERS, "f": spelled.PLAIN_FLOATS}.get(self.dtype.kind)
        if pattern and self.point == "." and not self.optional and pattern.fullmatch(lines):
            return np.array(list(map(int if self.dtype.kind == "i" else float, cells)), self.dtype)
        values = {cell: self._value(cell.strip()) for cell in set(cells)}
        stored = np.int64 if self.dtype.kind == "M" else self.dtype
        array = np.array([0 if values[cell] is None else values[cell] for cell in cells], stored)
        missing = [values[cell] is None for cell in cells] if self.optional else None
        return (
            np.ma.MaskedArray(array.view(self.dtype), missing)
            if missing
            else array.view(self.dtype)
        )

    def _value(self, cell: str) -> Any:
        assert self.dtype is not None
        if not cell or cell.lower() in spelled.MISSING_WORDS:
            return None
        if self.dtype.kind == "b":
            return spelled.BOOLEANS[cell.lower()]
        if self.dtype.kind != "M":
            return (int if self.dtype.kind == "i" else float)(
                spelled.plain_number(cell, self.point)
            )
        seconds, nanoseconds = spelled.parse_date(cell, self.date_order, short_years=True) or (0, 0)
        unit = {"D": 86400 * 10**9, "s": 10**9, "us": 1000, "ns": 1}[
            np.datetime_data(self.dtype)[0]
        ]
        return (seconds * 10**9 + nanoseconds) // unit


class ColumnEvidence:
    """Counts the kinds of cell in a column, and keeps the first cell that shows each fact."""

    def __init__(self, date_order: str | None) -> None:
        self._date_order = date_order
        self._kinds: Counter[CellKind] = Counter()
        self._first: dict[CellKind | _Clue, str] = {}
        self._rules_out: dict[str, str] = {}  # The first cell that each mark or order cannot read.
        self._fraction_with: set[str] = set()  # The marks by which some cell is no integer.
        self._words: set[str] = set()  # The first few distinct cells that are text.
        self._time_unit: np.dtype[Any] = np.dtype("M8[D]")

    def add(self, cells: list[str]) -> None:
        lines = "\n".join([*cells, ""])
        if lines.count("\n") == len(cells) and spelled.PLAIN_INTEGERS.fullmatch(lines):
            self._kinds[CellKind.NUMBER] += len(cells)
        elif (
            "," in self._rules_out
            and "." in self._fraction_with
            and lines.count("\n") == len(cells)
            and spelled.PLAIN_FLOATS.fullmatch(lines)
        ):
            self._kinds[CellKind.NUMBER] += len(cells)  # They could show nothing new.
        else:
            for cell, count in Counter(map(str.strip, cells)).items():
                kind = self._examine(cell)
                self._kinds[kind] += count
                self._first.setdefault(kind, cell)
                if kind is CellKind.TEXT and len(self._words) < _MANY_WORDS:
                    self._words.add(cell)

    def _examine(self, cell: str) -> CellKind:
        if not cell or cell.lower() in spelled.MISSING_WORDS:
            return CellKind.MISSING_WORD if cell else CellKind.BLANK
        if cell.lower() in spelled.BOOLEANS:
            return CellKind.BOOLEAN
        if spelled.is_number(cell):
            self._examine_number(cell)
            return CellKind.NUMBER
        if spelled.looks_like_date(cell):
            self._examine_date(cell)
            return CellKind.DATE
        return CellKind.DRESSED_NUMBER if spelled.DRESSED_NUMBER.fullmatch(cell) else CellKind.TEXT

    def _examine_number(self, cell: str) -> None:
        note, readings = self._first.setdefault, set()
        for point, pattern in spelled.NUMBERS.items():
            if not pattern.fullmatch(cell):
                self._rules_out.setdefault(point, cell)
                continue
            plain = spelled.plain_number(cell, point)
            readings.add(plain)
            if not _INTEGER.fullmatch(plain):
                self._fraction_with.add(point)
                if spelled.is_past_floats(plain, float(plain)):
                    note(_Clue.OVERFLOW, cell)
            elif _CODE.fullmatch(plain) or len(plain) > 20 or not -(2**63) <= int(plain) < 2**63:
                note(_Clue.CODE, cell)
        if len(readings) > 1:
            note(_Clue.EITHER_MARK, cell)

    def _examine_date(self, cell: str) -> None:
        given, moments = self._date_order, set()
        for order in [given] if given else ["dmy", "mdy"]:
            moment = spelled.parse_date(cell, order, short_years=bool(given))
            if moment is None:
                self._rules_out.setdefault(order, cell)
                continue
            moments.add(moment)
            self._time_unit = np.result_type(self._time_unit, spelled.time_unit(*moment))
            if abs(moment[0]) > 9 * 10**9:
                self._first.setdefault(_Clue.FAR_DATE, cell)
        if len(moments) > 1:
            self._first.setdefault(_Clue.EITHER_ORDER, cell)

    def certain_point(self) -> str | None:
        """Return the decimal mark, if this is a column of numbers that only one mark can read."""
        possible = [point for point in ".," if point not in self._rules_out]
        return possible[0] if len(possible) == 1 and not self._kinds[CellKind.TEXT] else None

    def decide(self, declared: CellKind | None, point: str | None, guess: FileMark) -> ColumnType:
        """Choose the type. `declared` is text or number, and `point` is the user's decimal mark."""
        kinds = self._kinds
        text = ColumnType(None, kinds[CellKind.BLANK] > 0)
        values = Counter(
            {
                k: n
                for k, n in kinds.items()
                if n and k not in (CellKind.BLANK, CellKind.MISSING_WORD)
            }
        )
        if declared is CellKind.TEXT or not values:
            return ColumnType(
                None, text.optional, has_values=bool(declared or kinds[CellKind.MISSING_WORD])
            )
        kind, count = values.most_common(1)[0]
        # A few words among numbers are slips or gaps. Many different ones make a column of codes.
        share = 0.1 if len(self._words) == _MANY_WORDS else 0.5
        mostly_text = kinds[CellKind.TEXT] >= share * values.total() or (
            kind is CellKind.NUMBER and _Clue.CODE in self._first
        )
        if declared is CellKind.NUMBER and kind is not CellKind.BOOLEAN:
            kind = CellKind.NUMBER
        elif mostly_text:
            return text
        if kind is CellKind.DRESSED_NUMBER:
            raise Unclear(self._first[kind], "Save the amounts as plain numbers.")
        if odd := [other for other in values if other != kind]:
            raise Unclear(
                self._first[odd[0]],
                f"{count:,} other cells are {kind.value}s.",
                is_word=odd[0] is CellKind.TEXT,
            )
        optional = bool(kinds[CellKind.BLANK] or kinds[CellKind.MISSING_WORD])
        if kind is CellKind.BOOLEAN:
            return ColumnType(np.dtype(bool), optional)
        if kind is CellKind.DATE:
            return ColumnType(self._time_unit, optional, date_order=self._decide_order())
        point = self._decide_point(point, guess)
        if _Clue.OVERFLOW in self._first:
            raise Unclear(self._first[_Clue.OVERFLOW], "No float can hold it.")
        too_long = len(self._first.get(_Clue.CODE, "").lstrip("0")) > 18
        whole = point not in self._fraction_with and not too_long
        return ColumnType(np.dtype(np.int64 if whole else np.float64), optional, point)

    def _decide_point(self, given: str | None, guess: FileMark) -> str:
        first = self._first
        possible = [point for point in given or ".," if point not in self._rules_out]
        if not possible:
            other = (
                f"{given!r} is the decimal mark"
                if given
                else f"another cell is {self._rules_out[',']!r}"
            )
            raise Unclear(self._rules_out[given or "."], f"It is no number where {other}.", None)
        if len(possible) == 1 or _Clue.EITHER_MARK not in first:
            return possible[0]
        cell = first[_Clue.EITHER_MARK]
        # A grouping mark is believed only for "1,234" in a file whose other numbers have points.
        doubted = {FileMark.COMMA: ".", FileMark.POINT_BY_DEFAULT: ","}.get(guess)
        if guess is FileMark.UNKNOWN or (doubted and doubted in cell):
            raise Unclear(
                cell,
                "Its mark may set off thousands or decimals.",
                hint("Give {}.", option("decimal")),
            )
        return "," if guess is FileMark.COMMA else "."

    def _decide_order(self) -> str:
        first, fix = self._first, hint("Give {} as dmy, mdy or ymd.", option("date_order"))
        orders = [self._date_order] if self._date_order else ["dmy", "mdy"]
        possible = [order for order in orders if order not in self._rules_out]
        if not possible:
            why = "It is no date in the order of the others, or its year has two digits."
            raise Unclear(self._rules_out[orders[0]], why, hint("{} {}", fix, _KEEP_AS_TEXT))
        if len(possible) > 1 and _Clue.EITHER_ORDER in first:
            raise Unclear(first[_Clue.EITHER_ORDER], "Its day may come first or its month.", fix)
        if _Clue.FAR_DATE in first and self._time_unit == np.dtype("M8[ns]"):
            raise Unclear(first[_Clue.FAR_DATE], "Times in nanoseconds do not reach that year.")
        return possible[0]
