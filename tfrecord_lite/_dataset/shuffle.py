"""Seeded shuffles of record numbers. A seed gives the same order on every machine."""

from __future__ import annotations

import numpy as np

from .._codec.buffers import Array
from .._limits import whole_number
from .random_access import Selection, as_numbers

SHUFFLE, SPLIT, BLOCKS, MIXING, BUCKETS = range(5)  # Each purpose has random numbers of its own.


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
