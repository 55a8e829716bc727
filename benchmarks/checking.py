"""`compare` against reading both sides, and the strategies against plain Hypothesis."""

from __future__ import annotations

import os
from typing import Any

import tfrecord_lite as tfr

from .measure import Case, drain, megabytes
from .with_lite import features_of
from .workloads import make

_BYTES = 2e9


def prepare(name: str, scale: float, folder: str) -> None:
    """Write 2 GB twice, in shards of other sizes, and a third time in reverse."""
    specs, columns = make(name, 0.25)
    small = tfr.write(f"{folder}/small", columns, schema=features_of(specs), overwrite=True)
    copies = max(round(scale * _BYTES / sum(map(os.path.getsize, small.files))), 1)
    other = tfr.write(f"{folder}/reversed", small[::-1], overwrite=True)
    for path, part, size in [("a", small, "256MB"), ("b", small, "90MB"), ("c", other, "256MB")]:
        whole = tfr.Dataset(part.files * copies)
        tfr.write(f"{folder}/{path}", whole, shard_bytes=size, overwrite=True)
    os.sync()


def read_both(folder: str) -> Case:
    return Case(lambda: [drain(tfr.Dataset(f"{folder}/{each}").batches(256)) for each in "ab"])


def compared(folder: str, other: str) -> Case:
    assert tfr.compare(f"{folder}/small", f"{folder}/reversed").differing
    return Case(lambda: tfr.compare(f"{folder}/a", f"{folder}/{other}"))


def peak() -> float:
    return megabytes()


def draws(is_plain: bool) -> Case:
    """Draw 300 rows of 39 floats."""
    from hypothesis import HealthCheck, given, settings, strategies

    from tfrecord_lite import testing

    names = [f"x{number}" for number in range(39)]
    plain: Any = strategies.fixed_dictionaries(dict.fromkeys(names, strategies.floats(width=32)))
    rows = plain if is_plain else testing.rows(dict.fromkeys(names, tfr.Feature("float32")))
    options = settings(max_examples=300, database=None, suppress_health_check=list(HealthCheck))
    return Case(options(given(rows)(lambda row: None)))
