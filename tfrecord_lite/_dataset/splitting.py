"""`Dataset.split`: which part each record goes to. A seed gives the same parts on every machine."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from .._codec.buffers import Array, offsets_of
from .._errors import SchemaError
from .._hints import either, option
from .._limits import whole_number
from .._schema.column import cells_of
from .._schema.feature import meaning_of
from .decoding import Decoding
from .shuffle import SPLIT, generator_for
from .view import View

BY = option("split_by", library="by=")
STABLE = option("stable", True)


@dataclass(frozen=True)
class Splitting:
    """The options of a split, checked.

    For an append, `earlier` has the parts' sizes so far, and `earlier_classes` those of each class.
    """

    fractions: Sequence[float]
    seed: int = 0
    by: str | None = None
    stratify: str | None = None
    stable: bool = False
    earlier: Sequence[int] = ()
    earlier_classes: Mapping[bytes, Sequence[int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        shares = self.fractions
        are_shares = shares and all(0 <= share <= 1 for share in shares)
        if not are_shares or not math.isclose(sum(shares), 1, abs_tol=1e-6):
            raise ValueError(f"fractions must lie between 0 and 1 and add up to 1, not {shares}")
        whole_number(self.seed, str(either("seed", "--seed")), least=0)
        if self.by is not None and self.stratify is not None:
            cause = "one keeps equal values together, and the other spreads them"
            raise ValueError(f"{BY} cannot go with {option('stratify')}: {cause}")
        if self.stable and self.by is None:
            raise ValueError(f"{STABLE} needs {BY}, with a feature that identifies a group")

    @property
    def feature(self) -> str | None:
        """The feature whose values decide, if any does."""
        return self.stratify if self.by is None else self.by

    def positions(self, view: View, decoding: Decoding) -> list[Array]:
        """Return the sorted positions of each part's records."""
        weights, before = _as_integers(self.fractions), sum(self.earlier)
        generator = generator_for(SPLIT, self.seed, before)  # Each append draws anew.
        if self.feature is None and not before:
            order = generator.permutation(len(view.numbers))
            cuts = offsets_of(np.array(_sizes(len(order), weights)))
            return [np.sort(order[start:stop]) for start, stop in pairwise(cuts)]
        numbers: dict[Any, int] = {}
        classes: Sequence[str] = ()
        if self.feature is None:
            groups = np.zeros(len(view.numbers), np.int64)
        else:
            values = group_values(view, decoding, self.feature)
            groups = np.fromiter((numbers.setdefault(v, len(numbers)) for v in values), np.int64)
            classes = class_names_of(decoding, self.feature)
        keys = (spelled(each, classes) for each in numbers)
        if self.by is None:
            pasts = [self.earlier_classes.get(key) for key in keys] if self.earlier_classes else []
            parts = _stratified(groups, weights, self.earlier, pasts, generator)
        elif self.stable:
            parts = _hashed(keys, weights, self.seed)[groups]
        else:
            parts = _whole_groups(np.bincount(groups), weights, generator)[groups]
        return [np.flatnonzero(parts == part) for part in range(len(weights))]


def group_values(view: View, decoding: Decoding, name: str) -> Iterator[Any]:
    """Yield each record's value of a scalar feature, with None for NaN."""
    decoding = decoding.with_columns([name])
    if decoding.schema[name].shape:
        raise SchemaError(f"a split needs a scalar, not {decoding.schema[name]}.", feature=name)
    for block in decoding.decode(view.pieces()):
        yield from (None if value != value else value for value in cells_of(block.columns[name]))


def class_names_of(decoding: Decoding, name: str) -> Sequence[str]:
    return meaning_of(decoding.with_columns([name]).schema[name]).class_names


def spelled(value: Any, classes: Sequence[str]) -> bytes:
    """Spell a group's value in the same way whatever its dtype. A label is its class's name."""
    if isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, "auto")
    elif isinstance(value, np.timedelta64):
        value = value.astype("m8[ns]").astype(np.int64)
    elif isinstance(value, np.integer) and 0 <= value < len(classes):
        value = classes[int(value)]
    if isinstance(value, np.floating) and value.is_integer():
        value = int(value)
    if value is None or isinstance(value, bytes):
        return b"\xff" if value is None else value  # No text has that byte.
    return str(value).encode(errors="surrogateescape")


def _as_integers(fractions: Sequence[float]) -> list[int]:
    """Return whole numbers in the proportions of the fractions, so that nothing is rounded."""
    from fractions import Fraction  # Late: it is slow to import.

    exact = [Fraction(float(share)).limit_denominator(10**9) for share in fractions]
    scale = math.lcm(*(share.denominator for share in exact))
    return [int(share * scale) for share in exact]


def _sizes(count: int, weights: list[int], owed: list[int] | None = None) -> list[int]:
    """Return sizes that add up to `count`, each its share rounded up or down.

    `owed` is how far each part is short of its share so far, in records times the sum of the
    weights. The parts that are furthest short are rounded up, and `owed` is updated.
    """
    total, owed = sum(weights), owed or [0] * len(weights)
    sizes, short = [count * weight // total for weight in weights], []
    for part, weight in enumerate(weights):
        owed[part] += (remainder := count * weight % total)
        short += [part] * bool(remainder)
    for part in sorted(short, key=lambda part: -owed[part])[: count - sum(sizes)]:
        sizes[part], owed[part] = sizes[part] + 1, owed[part] - total
    return sizes


def _owed(sizes: Sequence[int], weights: list[int]) -> list[int]:
    pairs = zip(weights, sizes or [0] * len(weights), strict=True)
    return [sum(sizes) * weight - size * sum(weights) for weight, size in pairs]


def _stratified(
    classes: Array,
    weights: list[int],
    earlier: Sequence[int],
    pasts: Sequence[Sequence[int] | None],
    generator: np.random.RandomState,
) -> Array:
    """Return each record's part. Every class is divided by itself.

    Roundings even out among the classes or, for one with a past in an append, over time.
    """
    owed, counts = _owed(earlier, weights), np.bincount(classes)
    sizes = np.zeros((len(counts), len(weights)), np.int64)
    for number in generator.permutation(len(counts)).tolist():
        past = pasts[number] if pasts else None
        sizes[number] = _sizes(int(counts[number]), weights, _owed(past, weights) if past else owed)
    order = generator.permutation(len(classes))
    parts = np.empty(len(classes), np.int64)
    by_class = order[np.argsort(classes[order], kind="stable")]
    parts[by_class] = np.tile(np.arange(len(weights)), len(counts)).repeat(sizes.ravel())
    return parts


def _hashed(values: Iterable[bytes], weights: list[int], seed: int) -> Array:
    """Return each group's part, from a hash of the seed and its value alone."""
    from hashlib import sha256  # Late: it is slow to import.

    digests = b"".join(sha256(b"%d:%b" % (seed, value)).digest()[:8] for value in values)
    cuts = [2**63 * sum(weights[:part]) // sum(weights) for part in range(1, len(weights))]
    places = np.frombuffer(digests, ">u8") >> np.uint64(1)
    return np.asarray(np.array(cuts, np.uint64).searchsorted(places, side="right"))


def _whole_groups(sizes: Array, weights: list[int], generator: np.random.RandomState) -> Array:
    """Return each group's part, so that the parts come as near to their shares as groups allow."""
    count, wanted = int(sizes.sum()), [weight > 0 for weight in weights]
    order = generator.permutation(len(sizes))
    middles = offsets_of(sizes[order])[:-1] + sizes[order] / 2
    # A group goes to the part that holds its middle.
    firsts = np.searchsorted(middles, offsets_of(np.array(_sizes(count, weights))))
    if len(sizes) < sum(wanted) and count:
        raise ValueError(f"{len(sizes)} groups cannot fill {sum(wanted)} parts")
    for part in range(1, len(weights)) if count else ():  # No part that is asked for is empty.
        least, most = firsts[part - 1] + wanted[part - 1], len(sizes) - sum(wanted[part:])
        firsts[part] = min(max(firsts[part], least), most)
    parts = np.empty(len(sizes), np.int64)
    parts[order] = np.repeat(np.arange(len(weights)), np.diff(firsts))
    return parts
