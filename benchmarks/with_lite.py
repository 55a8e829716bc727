"""Our side, through the public API, and the limits that no reader or writer can beat."""

from __future__ import annotations

import itertools
import mmap
import shutil
from collections.abc import Callable
from pathlib import Path

import crc32c
import numpy as np

import tfrecord_lite as tfr

from .measure import Case, Digest, drain, megabytes
from .workloads import Spec, make, rows_of


def features_of(specs: dict[str, Spec], fill: bool = False) -> dict[str, tfr.Feature]:
    return {
        name: tfr.Feature(
            dtype,
            shape,
            encoding=encoding,
            optional=optional,
            default=(b"" if dtype == "bytes" else 0) if optional and fill else None,
        )
        for name, (dtype, shape, encoding, optional) in specs.items()
    }


def open_dataset(specs: dict[str, Spec], path: str, fill: bool = False) -> tfr.Dataset:
    return tfr.Dataset(path, features_of(specs, fill))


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


def describe(path: str) -> tuple[dict[str, Spec], int]:
    """The features of a public file, and its uncompressed size."""
    dataset = tfr.Dataset(path)
    specs = {
        n: Spec(str(f.dtype), f.shape, f.encoding, f.optional) for n, f in dataset.schema.items()
    }
    return specs, sum(len(record) + 16 for record in dataset.records())


def read(specs: dict[str, Spec], path: str) -> Case:
    dataset = open_dataset(specs, path)
    return Case(lambda: drain(dataset.batches(256)), digest_of(dataset))


def shuffled(specs: dict[str, Spec], path: str) -> Case:
    dataset, epochs = open_dataset(specs, path), itertools.count()
    case = Case(lambda: drain(dataset.batches(256, shuffle=True, seed=0, epoch=next(epochs))))
    case.action()  # The first epoch also finds the offsets.
    return case


def rows(specs: dict[str, Spec], path: str) -> Case:
    dataset, digest = open_dataset(specs, path), Digest()
    for row in dataset:
        for name, value in row.items():
            if value is not None:
                digest.add(name, value)
    return Case(lambda: drain(dataset), digest.sums)


def stream(specs: dict[str, Spec], path: str, size: int, shuffle: bool) -> Case:
    """An ordinary loop, which holds a batch while the next is made."""
    dataset = open_dataset(specs, path)

    def loop() -> None:
        for _batch in dataset.batches(size, shuffle=shuffle, seed=0):
            pass

    loop()
    return Case(loop)


def peak_megabytes() -> float:
    return megabytes()


def _writing(action: Callable[[], object], folder: str) -> Case:
    case = Case(action, before=lambda: shutil.rmtree(folder, ignore_errors=True))
    case.seconds()
    return case._replace(digest=digest_of(tfr.Dataset(folder)))


def write_columns(name: str, scale: float, folder: str) -> Case:
    specs, columns = make(name, scale)
    return _writing(lambda: tfr.write(folder, columns, schema=features_of(specs)), folder)


def write_rows(name: str, scale: float, folder: str) -> Case:
    specs, columns = make(name, scale)
    rows = rows_of(columns)

    def loop() -> None:
        with tfr.Writer(folder, schema=features_of(specs)) as writer:
            for row in rows:
                writer.write(row)

    return _writing(loop, folder)


def write_limit(path: str) -> Case:
    content, copy = np.fromfile(path, np.uint8), Path(f"{path}.copy")
    return Case(lambda: content.tofile(copy), before=lambda: copy.unlink(missing_ok=True))


def read_limit(path: str) -> Case:
    buffer = memoryview(mmap.mmap(-1, 2**20))  # Aligned, which makes the copy much faster.

    def read_and_check() -> None:
        with open(path, "rb", buffering=0) as file:
            while count := file.readinto(buffer):
                crc32c.crc32c(buffer[:count])

    return Case(read_and_check)
