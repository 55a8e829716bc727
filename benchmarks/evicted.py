"""Shuffling data that is not in the page cache: 100 shards with one class in each. Linux only."""

from __future__ import annotations

import glob
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .measure import megabytes

SHARDS, BATCH, WINDOW_BYTES = 100, 256, 2**25
RECORDS = {"small": 10_000_000, "large": 47_000}  # Both make about 4.7 GB.


class Run(NamedTuple):
    first_seconds: float
    first_bytes: int  # Read from the disk before the first batch.
    seconds: float
    bytes: int
    records: int
    classes: float  # The mean in a batch.
    megabytes: float


def summary(runs: Sequence[Run], needed_bytes: float | None = None) -> list[str]:
    """Give the medians, and the range of the speed. Only a whole epoch has `needed_bytes`."""
    median, micros = Run(*np.median(runs, axis=0)), [1e6 * r.seconds / r.records for r in runs]
    spread = f" ({min(micros):.1f}–{max(micros):.1f})" * (len(runs) > 1)
    return [
        f"{median.first_seconds:.2f}",
        f"{median.first_bytes / 1e6:,.0f}",
        f"{np.median(micros):,.1f}{spread}",
        f"{median.bytes / needed_bytes:.2f}" if needed_bytes else "",
        f"{median.classes:.0f}",
        f"{median.megabytes:,.0f}",
    ]


def write(folder: str, kind: str, scale: float, compression: str | None = None) -> int:
    """Return the size of the files."""
    import tfrecord_lite as tfr

    random, count = np.random.default_rng(0), max(round(scale * RECORDS[kind] / SHARDS), 1)
    lengths = random.integers(*{"small": (16, 301), "large": (50_000, 150_000)}[kind], count)
    splits = np.append(0, lengths.cumsum())
    ids = random.integers(0, 50_000, splits[-1], np.int32)
    x = tfr.Ragged(ids, splits) if kind == "small" else [random.bytes(n) for n in lengths]
    for label in range(SHARDS):
        columns = {"x": x, "label": np.full(count, label)}
        dataset = tfr.write(folder, columns, compression=compression, append=True)
    return sum(map(os.path.getsize, dataset.files))


def as_other_tools(folder: str, links: str) -> None:
    """Give the same shards with no manifest and no table."""
    os.mkdir(links)
    for path in glob.glob(f"{folder}/part-*"):
        os.link(path, f"{links}/{os.path.basename(path)}")


def _evict(folder: str) -> None:
    for entry in os.scandir(folder):
        with open(entry.path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _disk_bytes() -> int:
    with open("/proc/self/io") as counts:
        return next(int(line.split()[1]) for line in counts if line.startswith("read_bytes"))


def _timed(folder: str, labels: Callable[[], Iterable[Any]], most_seconds: float) -> Run:
    """The files are evicted again after the first batch, as if they were larger than memory."""
    os.sync()
    _evict(folder)
    before, start = _disk_bytes(), time.perf_counter()
    batches: Iterator[Any] = iter(labels())
    seen = [next(batches)]
    first = time.perf_counter() - start, _disk_bytes() - before
    if first[1] > 10 * WINDOW_BYTES:  # A scan has brought them in.
        _evict(folder)
    records, start = 0, time.perf_counter()
    for number, batch in enumerate(batches):
        records += len(batch)
        if number % 37 == 0 or len(seen) < 200:
            seen.append(np.array(batch))
        if time.perf_counter() - start > most_seconds:
            break
    seconds, classes = time.perf_counter() - start, np.mean([len(np.unique(b)) for b in seen])
    return Run(*first, seconds, _disk_bytes() - before, records, float(classes), megabytes())


def with_lite(
    folder: str, options: dict[str, Any], most_seconds: float = 1e9, times: int = 1
) -> Run:
    import tfrecord_lite as tfr

    def labels() -> Iterator[Any]:
        return (
            batch["label"]
            for batch in tfr.Dataset([folder] * times).batches(BATCH, seed=0, **options)
        )

    return _timed(folder, labels, most_seconds)


def with_tensorflow(folder: str, kind: str, most_seconds: float) -> Run:
    """Sixteen shuffled files at a time, into a buffer of our window's size."""
    import tensorflow as tf

    x = tf.io.RaggedFeature(tf.int64) if kind == "small" else tf.io.FixedLenFeature([], tf.string)
    spec = {"x": x, "label": tf.io.FixedLenFeature([], tf.int64)}
    files = tf.data.Dataset.from_tensor_slices(sorted(glob.glob(f"{folder}/part-*")))
    records = files.shuffle(SHARDS, seed=0).interleave(
        lambda path: tf.data.TFRecordDataset(path, buffer_size=2**22),
        cycle_length=16,
        num_parallel_calls=tf.data.AUTOTUNE,
    )
    buffer = WINDOW_BYTES // {"small": 470, "large": 100_000}[kind]
    batches = records.shuffle(buffer, seed=0).batch(BATCH)
    parsed = batches.map(lambda each: tf.io.parse_example(each, spec), tf.data.AUTOTUNE).prefetch(4)
    return _timed(folder, lambda: (batch["label"].numpy() for batch in parsed), most_seconds)


def plan(folder: str, record_bytes: int) -> list[str]:
    """Time the last rank's way to its first read, late in an epoch of a billion records.

    The manifest and the table are real, and the shards are empty files.
    """
    import tfrecord_lite as tfr

    start = time.perf_counter()
    options = {"shuffle": "blocks", "seed": 0, "rank": 7, "world_size": 8, "start": 400_000}
    try:
        next(tfr.Dataset(folder).batches(BATCH, **options))
    except tfr.CorruptRecordError:
        seconds, table = (
            time.perf_counter() - start,
            Path(folder, "_manifest.blocks").stat().st_size,
        )
    shutil.rmtree(folder)
    return [f"{record_bytes:,}", f"{seconds:.1f}", f"{megabytes():.0f}", f"{table / 1e6:.0f}"]


def write_manifest(folder: str, record_bytes: int) -> None:
    import tfrecord_lite as tfr
    from tfrecord_lite._dataset.files.table_file import read_table_file, table_file_bytes
    from tfrecord_lite._storage.fs.local import Location

    count = 250_000_000 // record_bytes
    lengths = np.random.default_rng(0).integers(-99, 99, count) + record_bytes - 34
    x = tfr.Ragged(np.zeros(lengths.sum(), np.uint8), np.append(0, lengths.cumsum()))
    (shard,) = tfr.write(folder, {"x": x}, shard_bytes="1GB").files
    os.remove(shard)
    names = [f"part-{number:05d}.tfrecord" for number in range(10**9 // count)]
    for name in names:
        Path(folder, name).touch()
    manifest = json.loads((path := Path(folder, "_manifest.json")).read_text())
    manifest["shards"] = [manifest["shards"][0] | {"name": name} for name in names]
    path.write_text(json.dumps(manifest))
    table = Location(f"{folder}/_manifest.blocks")
    (indexed,) = read_table_file(table).values()
    table.write_bytes(table_file_bytes(dict.fromkeys(names, indexed)))
