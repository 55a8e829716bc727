"""The result of `stats` as tables, for a terminal and for a notebook."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .printable import short_number, shortened

Table = list[Sequence[object]]  # The first row is the header.
Summaries = Mapping[str, Mapping[str, Any]]

BARS, ASCII_BARS = "_\u2581\u2582\u2583\u2584\u2585\u2586\u2587\u2588", "_.:-=+*#@"
_MOST_CLASSES, _MOST_TEXTS = 20, 3


class Statistics(dict[str, dict[str, Any]]):
    """A dict that a notebook shows as tables."""

    def _repr_html_(self) -> str:
        from .notebook import html_table  # Late: only a notebook needs it.

        return f"<div>{''.join(map(html_table, tables(self)))}</div>"


def tables(found: Summaries, bars: str = BARS) -> Iterator[Table]:
    header = ["count", "missing", "nan", "min", "max", "mean", "std"]
    rows = ([name, *(short_number(each[key]) for key in header)] for name, each in found.items())
    yield [["feature", *header], *rows]
    if numbers := {name: each for name, each in found.items() if "quantiles" in each}:
        shares = [f"{share:.0%}" for share in next(iter(numbers.values()))["quantiles"]]
        yield [
            ["numbers", *shares, "histogram", ""],
            *(_numbers(*n, bars) for n in numbers.items()),
        ]
    if texts := [_texts(name, each) for name, each in found.items() if "commonest" in each]:
        yield [["text", "shortest", "longest", "mean length", "commonest", ""], *texts]
    lists = {name: each["lengths"] for name, each in found.items() if "lengths" in each}
    if lengths := [[name, *map(short_number, each.values())] for name, each in lists.items()]:
        yield [["list", "shortest", "longest", "mean length"], *lengths]
    yield from (
        _classes(name, each["classes"]) for name, each in found.items() if "classes" in each
    )


def _numbers(name: str, summary: Mapping[str, Any], bars: str) -> list[object]:
    counts = summary.get("histogram", {}).get("counts", [])
    # Only an empty bin gets the lowest bar.
    heights = (math.ceil((len(bars) - 1) * count / max(*counts, 1)) for count in counts)
    quantiles = map(short_number, summary["quantiles"].values())
    return [name, *quantiles, "".join(bars[each] for each in heights), _caveat(summary)]


def _texts(name: str, summary: Mapping[str, Any]) -> list[object]:
    common = (
        f"{json.dumps(shortened(text), ensure_ascii=False)[:30]} {count:,}"
        for text, count in summary["commonest"][:_MOST_TEXTS]
    )
    lengths = map(short_number, summary["text_lengths"].values())
    return [name, *lengths, ", ".join(common), _caveat(summary)]


def _caveat(summary: Mapping[str, Any]) -> str:
    return "estimated" if summary["estimated"] else ""


def _classes(name: str, classes: Mapping[Any, int]) -> Table:
    counts: Table = list(classes.items())
    if len(counts) > _MOST_CLASSES:
        counts, half = list(Counter(classes).most_common()), _MOST_CLASSES // 2
        counts[half:-half] = [[f"({len(counts) - 2 * half:,} more in --json)", None]]
    return [[name, "count"], *counts]
