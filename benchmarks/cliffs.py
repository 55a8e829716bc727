"""Cases that could fall off the fast path. Each gives a label, a time and its unit."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

import tfrecord_lite as tfr
from tfrecord_lite.compat import train

from .measure import Case, drain
from .workloads import in_new_order, table

_COUNT = 20_000


def measure(folder: str) -> list[tuple[str, str]]:
    return [
        (label, f"{seconds * 1e6:,.{3 if seconds < 1e-6 else 1}f} µs {unit}")
        for label, seconds, unit in _cases(Path(folder))
    ]


def _cases(folder: Path) -> Iterator[tuple[str, float, str]]:
    def foreign(records: list[bytes], **options: Any) -> tfr.Dataset:
        with tfr.RecordWriter(folder / "cliff", overwrite=True) as writer:
            for record in records:
                writer.write(record)
        return tfr.Dataset(folder / "cliff", **options)

    def encoded(columns: Any) -> list[bytes]:
        return tfr.Schema.infer(columns).encode_batch(columns)

    def each(dataset: tfr.Dataset, size: int = 256, **options: Any) -> float:
        return Case(lambda: drain(dataset.batches(size, **options))).median(5) / len(dataset)

    reorder = partial(in_new_order, messages=train, shuffler=Random(0))
    generator, record = np.random.default_rng(0), "a record"
    columns = table(generator, _COUNT)[1]
    records = encoded(columns)
    shuffled = [reorder(each) for each in records[:2000]] * (_COUNT // 2000)
    yield "`table`, for comparison", each(dataset := foreign(records)), record
    yield "Batch size 1", each(dataset, 1), record
    numbers = generator.integers(0, _COUNT, 2000)
    yield "`ds[i]`", Case(lambda: [dataset[n] for n in numbers]).median() / len(numbers), record
    opening = Case(lambda: tfr.Dataset(folder / "cliff").schema).median()
    yield "Inferring the schema of that 14 MB file", opening / _COUNT, record
    yield "2 columns of 39", each(foreign(records, columns=["f0", "i0"])), record
    yield "Keys in a new order in each record", each(foreign(shuffled)), record
    odd = [each + b"\x48\x01" * (number % 1000 == 7) for number, each in enumerate(shuffled)]
    yield "That, with 1 record in 1,000 not canonical", each(foreign(odd)), record
    prefixed = encoded(
        {f"image/object/bounding_box/attributes/{n}": c[:2000] for n, c in columns.items()}
    )
    yield (
        "That, with a 37-byte prefix on every key",
        each(foreign(list(map(reorder, prefixed)) * 10)),
        record,
    )
    yield "Negative ints", each(foreign(encoded({n: -c for n, c in columns.items()}))), record
    wide = encoded(table(generator, 200, 333, 667)[1])
    yield (
        "1,000 features, in changing order",
        each(foreign(list(map(reorder, wide)) * 10)) / 1000,
        "a value",
    )
    words = [[generator.bytes(size) for size in generator.integers(1, 6, 3000)] for _ in range(20)]
    yield (
        "3,000 strings of 1 to 5 bytes",
        each(foreign(encoded({"w": words}) * 50)) / 3000,
        "a string",
    )
    yield (
        "Records of 40 MB",
        each(foreign(encoded({"x": np.ones((5, 10**7), "f4")})), 1) / 40,
        "a megabyte",
    )
    small = tfr.write(folder / "small", {n: c[:1000] for n, c in columns.items()}, shard_records=1)
    yield "Files of one record", each(small), record
    images = {"image": generator.integers(0, 256, (5000, 20_000), np.uint8)}
    for shards, files in ((1, "one file"), (500, "500 files")):
        dataset = tfr.write(folder / f"{shards}", images, shard_records=5000 // shards)
        yield f"Shuffling records of 20 KB in {files}", each(dataset, shuffle=True), record
