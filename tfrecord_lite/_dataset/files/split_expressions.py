"""TFDS's split expressions, such as `train[:80%]+test`: their terms, and the records of each."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._codec.buffers import Array

ALL = "all"
EVERY_SPLIT = "/"  # As `ALL`, even where a split is named "all". No folder can have this name.

_TERM = re.compile(r"(?P<name>[^\[\]]+)(\[(?P<slice>[^\[\]]*)\])?")
_BOUND = re.compile(r"\s*((?P<number>-?[\d_.]+)(?P<unit>%|shard)?)?\s*")


class Term(NamedTuple):
    """One split, or a slice of it. The unit is "%", "shard", or "" for records."""

    name: str
    start: float | None = None
    stop: float | None = None
    unit: str = ""

    @property
    def is_whole(self) -> bool:
        return self.start is None and self.stop is None

    def records(self, shard_lengths: Sequence[int]) -> range:
        """Return the numbers of its records within the split, rounded as TFDS rounds them."""
        count = sum(shard_lengths)

        def place(bound: float, is_stop: bool) -> int:
            if self.unit == "shard":  # The stop of `[-1shard]` is 0, and means the end.
                from_end = is_stop and bound <= 0
                return sum(shard_lengths[: int(bound) + len(shard_lengths) * from_end])
            number = round(bound * count / 100.0) if self.unit == "%" else int(bound)
            if abs(number) > count:
                raise ValueError(
                    f"the split {self.name!r} has {count:,} records, not {abs(number):,}"
                )
            return number + count * (number < 0)

        start = 0 if self.start is None else place(self.start, False)
        return range(start, max(start, count if self.stop is None else place(self.stop, True)))


def terms_in(expression: str) -> list[Term]:
    """Parse an expression. Whether its names are splits is not checked."""
    try:
        return [_term(text.strip()) for text in expression.split("+")]
    except ValueError:
        forms = (
            "a name, or slices joined by +, as in train[:80%]+test, train[100:] or train[2shard]"
        )
        raise ValueError(f"a split is {forms}. {expression!r:.200} is neither") from None


def _term(text: str) -> Term:
    if (match := _TERM.fullmatch(text)) is None:
        raise ValueError(text)
    if match["slice"] is None:
        return Term(match["name"])
    bounds = [found for each in match["slice"].split(":") if (found := _BOUND.fullmatch(each))]
    if len(bounds) <= match["slice"].count(":") or not any(each["number"] for each in bounds):
        raise ValueError(text)
    unit = next((each["unit"] for each in bounds if each["unit"]), "")
    number = float if unit == "%" else int
    numbers: list[Any] = [number(each["number"]) if each["number"] else None for each in bounds]
    start, stop = [numbers[0], numbers[0] + 1] if unit == "shard" and not numbers[1:] else numbers
    if unit == "%" and max(abs(start or 0), abs(stop or 0)) > 100:
        raise ValueError(text)
    return Term(match["name"], start, stop, unit)


def resolved(expression: str, splits: Collection[str], folder: object) -> list[Term]:
    """Return the terms of an expression over a folder's `splits`, with `all` spelled out."""
    if expression in splits:
        return [Term(expression)]
    terms = []
    for term in terms_in(expression):
        if term.name in splits:
            terms.append(term)
        elif term.name not in (ALL, EVERY_SPLIT):
            raise ValueError(f"{folder} has no split {term.name!r}. It has {list(splits)!s:.500}.")
        elif not term.is_whole:
            raise ValueError(f"{ALL!r} cannot be sliced, as in TFDS. Slice each split")
        else:
            terms += map(Term, splits)
    return terms


def is_plain(terms: Sequence[Term]) -> bool:
    """Tell whether the terms are whole splits, each named once."""
    return all(term.is_whole for term in terms) and len(set(terms)) == len(terms)


def chosen_records(
    terms: Sequence[Term], shard_lengths: Mapping[str, Sequence[int]]
) -> list[range]:
    """Return each term's records, numbered through the splits of `shard_lengths` in their order."""
    firsts: Array = np.cumsum([0, *map(sum, shard_lengths.values())])
    first = dict(zip(shard_lengths, firsts.tolist(), strict=False))
    runs = ((first[term.name], term.records(shard_lengths[term.name])) for term in terms)
    return [range(base + run.start, base + run.stop) for base, run in runs]
