"""Seeded shuffles and splits of record numbers. A seed gives the same result on every machine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .._codec.buffers import Array, offsets_of
from .._limits import whole_number
from .random_access import Selection, as_numbers

SHUFFLE, _SPLIT, BLOCKS, MIXING, BUCKETS = range(5)  # Each purpose has random numbers of its own.


def generator_for(
    purpose: int, seed: int | None, epoch: int = 0, *keys: int
) -> np.random.RandomState:
    """Seed a RandomState, whose stream NumPy has frozen. A Generator's may change."""
    if seed is None:
        return np.random.RandomState()
    seed = whole_number(seed, "seed", least=0)
    words = [seed >> shift & 0xFFFFFFFF for shift in range(0, seed.bit_length() + 1, 32)]
    halves = [half for key in (epoch, *keys) for half in (key & 0xFFFFFFFF, key >> 32)]
    return np.random.RandomState([purpose, *halves, *words])


def permuted(selection: Selection, seed: int | None, epoch: int = 0) -> Array:
    numbers = np.array(as_numbers(selection), np.int64)
    generator_for(SHUFFLE, seed, epoch).shuffle(numbers)
    return numbers


def split_sizes(count: int, fractions: Sequence[float]) -> list[int]:
    """Return sizes that add up to `count`, each within one of its share."""
    if (
        not fractions
        or not all(0 <= share <= 1 for share in fractions)
        or not (math.isclose(sum(fractions), 1, abs_tol=1e-6))
    ):
        raise ValueError(f"fractions must lie between 0 and 1 and add up to 1, not {fractions}")
    from fractions import Fraction  # Late: it is slow to import.

    exact = [Fraction(float(share)).limit_denominator(10**9) for share in fractions]
    shares = [count * share / sum(exact) for share in exact]
    sizes = [math.floor(share) for share in shares]
    by_remainder = sorted(range(len(sizes)), key=lambda part: sizes[part] - shares[part])
    for part in by_remainder[: count - sum(sizes)]:
        sizes[part] += 1
    return sizes


def split_positions(
    count: int, fractions: Sequence[float], seed: int, groups: Array | None = None
) -> list[Array]:
    """Divide `range(count)` at random into sorted parts. `groups` numbers each record's group."""
    cuts = offsets_of(np.array(split_sizes(count, fractions)))
    generator = generator_for(_SPLIT, whole_number(seed, "seed", least=0))
    if groups is None:
        order = generator.permutation(count)
        return [np.sort(order[start:stop]) for start, stop in pairwise(cuts)]
    sizes = np.bincount(groups)
    order = generator.permutation(len(sizes))
    middles = offsets_of(sizes[order])[:-1] + sizes[order] / 2
    firsts = np.searchsorted(middles, cuts)  # A group goes to the part that holds its middle.
    wanted = [share > 0 for share in fractions]
    if len(sizes) < sum(wanted) and count:
        raise ValueError(f"{len(sizes)} groups cannot fill {sum(wanted)} parts")
    for part in range(1, len(fractions)) if count else ():  # No part that is asked for is empty.
        least, most = firsts[part - 1] + wanted[part - 1], len(sizes) - sum(wanted[part:])
        firsts[part] = min(max(firsts[part], least), most)
    parts = np.empty(len(sizes), np.int64)
    parts[order] = np.repeat(np.arange(len(fractions)), np.diff(firsts))
    return [np.flatnonzero(parts[groups] == part) for part in range(len(fractions))]
