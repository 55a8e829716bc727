"""Our side, through the public API, and the limits that no reader or writer can beat."""

from __future__ import annotations

import mmap
import os
import shutil
from collections.abc import Callable
from typing import Any

import crc32c
import numpy as np

import tfrecord_lite as tfr

from .measure import REPEATS, Digest, drain, peak_megabytes, timed
from .workloads import make, rows_of


def features_of(described: dict[str, Any], fill: bool = False) -> dict[str, tfr.Feature]:
    return {
        name: tfr.Feature(
            dtype,
            shape,
            encoding=encoding,
            optional=optional,
            default=(b"" if dtype == "bytes" else 0) if optional and fill else None,
        )
        for name, (dtype, shape, encoding, optional) in described.items()
    }


def open_dataset(described: dict[str, Any], path: str, fill: bool = False) -> tfr.Dataset:
    return tfr.Dataset(path, features_of(described, fill))


def digest_of(dataset: tfr.Dataset) -> dict[str, int]:
    digest = Digest()
    for batch in dataset.batches(256):
        for name, column in batch.items():
            if isinstance(column, tfr.Ragged):
                digest.add(f"{name}/lengths", column.lengths)
                column = column.values
            elif column.dtype == object:
                column = np.where(np.equal(column, None), np.array(b"", object), column)
            digest.add(name, np.ma.filled(column, 0))
    return digest.sums


def read(described: dict[str, Any], path: str) -> dict[str, Any]:
    dataset = open_dataset(described, path)
    return {"times": timed(lambda: drain(dataset.batches(256))), "digest": digest_of(dataset)}


def shuffled(described: dict[str, Any], path: str) -> list[float]:
    dataset, epochs = open_dataset(described, path), iter(range(100))
    return timed(lambda: drain(dataset.batches(256, shuffle=True, seed=0, epoch=next(epochs))))


def rows(described: dict[str, Any], path: str) -> dict[str, Any]:
    dataset, digest = open_dataset(described, path), Digest()
    for row in dataset:
        for name, value in row.items():
            if value is not None:
                digest.add(name, value)
    return {"times": timed(lambda: drain(dataset)), "digest": digest.sums}


def stream(described: dict[str, Any], path: str, size: int, shuffle: bool) -> dict[str, float]:
    """The time and peak memory of an ordinary loop, which holds a batch while the next is made."""
    dataset = open_dataset(described, path)

    def loop() -> None:
        for _batch in dataset.batches(size, shuffle=shuffle, seed=0):
            pass

    return {"seconds": min(timed(loop, 2)), "megabytes": peak_megabytes()}


def _timed_writes(action: Callable[[], object], folder: str, repeats: int = REPEATS) -> list[float]:
    times = []
    for _ in range(repeats):
        shutil.rmtree(folder, ignore_errors=True)
        times += timed(action, 1, warm=False)
    return times


def write(name: str, scale: float, folder: str) -> dict[str, Any]:
    specs, columns = make(name, scale)
    schema, rows = features_of(specs), rows_of(columns)

    def by_rows() -> None:
        with tfr.Writer(folder, schema=schema) as writer:
            for row in rows:
                writer.write(row)

    result = {"rows": _timed_writes(by_rows, folder, 3)}
    rows_digest = digest_of(tfr.Dataset(folder))
    result["columns"] = _timed_writes(lambda: tfr.write(folder, columns, schema=schema), folder)
    digest = digest_of(tfr.Dataset(folder))
    content = np.concatenate([np.fromfile(file, np.uint8) for file in tfr.Dataset(folder).files])
    result["limit"] = _timed_writes(
        lambda: (os.mkdir(folder), content.tofile(f"{folder}/x")), folder
    )
    shutil.rmtree(folder)
    return {**result, "digests": [rows_digest, digest]}


def read_limit(path: str) -> list[float]:
    buffer = memoryview(mmap.mmap(-1, 2**20))  # Aligned, which makes the copy much faster.

    def read_and_check() -> None:
        with open(path, "rb", buffering=0) as file:
            while count := file.readinto(buffer):
                crc32c.crc32c(buffer[:count])

    return timed(read_and_check)
