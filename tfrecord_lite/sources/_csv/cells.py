"""The spellings of numbers and dates in a table's cells."""

from __future__ import annotations

import calendar
import math
import re

import numpy as np

MISSING_WORDS = {"na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "nat", "\\n", "-", "--", "?"}
BOOLEANS = {"true": True, "false": False}


def _number_pattern(point: str, groupers: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{groupers}]\d{{3}})+|\d+)"
    digits = rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:e[-+]?\d+)?"
    return re.compile(rf"[-+\u2212]?(?:{digits}|inf|infinity|nan)", re.IGNORECASE | re.ASCII)


_SPACES = " '\u00a0\u202f\u2019"
NUMBERS = {".": _number_pattern(".", "," + _SPACES), ",": _number_pattern(",", "." + _SPACES)}
_TO_PLAIN = {
    ".": str.maketrans("\u2212", "-", "," + _SPACES),
    ",": str.maketrans("\u2212,", "-.", "." + _SPACES),
}
PLAIN_INTEGERS = re.compile(r"(?:(?:-?[1-9][0-9]{0,17}|0)\n)*")
PLAIN_FLOATS = re.compile(r"(?:-?(?:[1-9][0-9]{0,14}|0)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?\n)*")
# Amounts whose value depends on a convention: "12%", "$5", "(5)", "5-", "1,00,000".
DRESSED_NUMBER = re.compile(
    r"[-+(]?\s*(?:[$\u20ac\u00a3\u00a5]\s*-?\d[\d.,]*|\d[\d., ]*\s*[%$\u20ac\u00a3\u00a5])\)?"
    r"|\(\d[\d.,]*\)|\d[\d.,]*-|\d\d?(?:,\d\d)+,\d{3}(?:\.\d+)?"
)

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {
    name: number
    for number, month in enumerate(_MONTH_NAMES, 1)
    for name in (month, month[:3], month[:4])
}
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/. ]) ?"
    r"(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|, |\. )(?P<c>\d{1,4})"
    r"(?:(?:t|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<part>\d{1,9}))?)?"
    r"\s?(?P<half>[ap]m)?\s?(?:z|utc|gmt|(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d)?)?)?",
    re.ASCII,
)
DATE_ORDERS = ("dmy", "mdy", "ymd")


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell.strip()) for pattern in NUMBERS.values())


def plain_number(cell: str, point: str) -> str:
    """Spell a cell that matches `NUMBERS[point]` as Python would."""
    return cell.translate(_TO_PLAIN[point])


def is_past_floats(plain: str, number: float) -> bool:
    """Tell whether a number that is spelled with digits became infinity or zero."""
    if number == 0:
        return bool(plain.lower().partition("e")[0].strip("+-0."))
    return math.isinf(number) and not plain[-1].isalpha()


def looks_like_date(cell: str) -> bool:
    """Tell whether a cell has the form of a date. Most versions, such as 3.11.7, do not."""
    match = _DATE.fullmatch(cell.lower())
    if match is None or not all(p.isdigit() or p in _MONTHS for p in match.group("a", "b")):
        return False
    sizes = [len(part) for part in match.group("a", "b", "c")]
    return 4 in sizes[::2] or (sizes[2] == 2 and (match["gap"] in "/-" or sizes == [2, 2, 2]))


def parse_date(cell: str, order: str, *, short_years: bool) -> tuple[int, int] | None:
    """Return seconds since 1970 in UTC and nanoseconds, or None. `order` decides an unclear day."""
    match = _DATE.fullmatch(cell.lower())
    if match is None:
        return None
    first, second, third = match.group("a", "b", "c")
    if first.isdigit() and (len(first) == 4 or order == "ymd"):
        year, month, day = first, second, third
    elif first in _MONTHS or (order == "mdy" and second not in _MONTHS):
        month, day, year = first, second, third
    else:
        day, month, year = first, second, third
    if len(year) != 4 and not (short_years and len(year) == 2):
        return None
    hour, minute, seconds = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm") if hour <= 12 else 24
    try:
        years = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100  # As in POSIX.
        date = years, _MONTHS.get(month) or int(month), int(day)
        if not (
            1 <= date[2] <= calendar.monthrange(*date[:2])[1]
            and hour < 24
            and max(minute, seconds) < 60
        ):
            return None
        moment = calendar.timegm((*date, hour, minute, seconds))
    except ValueError:
        return None
    if match["zone"]:
        minutes = 60 * abs(int(match["zone"])) + int(match["zone_minutes"] or 0)
        moment -= 60 * minutes * (-1 if match["zone"][0] == "-" else 1)
    return moment, int((match["part"] or "").ljust(9, "0"))


def time_unit(seconds: int, nanoseconds: int) -> np.dtype[np.datetime64]:
    """Return the coarsest of days, seconds, microseconds and nanoseconds that holds this moment."""
    if nanoseconds:
        return np.dtype("M8[ns]" if nanoseconds % 1000 else "M8[us]")
    return np.dtype("M8[s]" if seconds % 86400 else "M8[D]")
