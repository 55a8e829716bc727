"""Our side, through the public API, and the limit that no writer can beat."""

from __future__ import annotations

import itertools
import multiprocessing
import shutil
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tfrecord_lite as tfr

from .measure import Case, Digest, busy_share, drain, megabytes, paced, ratio_of, settled
from .workloads import Spec, make, rows_of

_GRAIN_ROWS = 2048  # A whole epoch would take minutes.

# Files from other tools, as they come. tf.data's baseline mixes them no better.
warnings.filterwarnings("ignore", ".*few large ones")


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


def open_dataset(specs: dict[str, Spec], path: str | list[str], fill: bool = False) -> tfr.Dataset:
    return tfr.Dataset(path, features_of(specs, fill))


def digest_of(dataset: tfr.Dataset, **options: Any) -> dict[str, int]:
    digest = Digest()
    for batch in dataset.batches(256, **options):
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


def digest_at(specs: dict[str, Spec], path: str) -> dict[str, int]:
    return digest_of(open_dataset(specs, path))


def _epochs(specs: dict[str, Spec], paths: list[str], **options: Any) -> Callable[[], None]:
    dataset, epochs = open_dataset(specs, paths), itertools.count()
    return lambda: drain(dataset.batches(256, epoch=next(epochs), **options))


def read(specs: dict[str, Spec], paths: list[str], workers: int | None = None) -> Case:
    case = paced(partial(_epochs, specs, workers=workers), paths)
    case.action()  # A first epoch also checks the schema, and workers start and find offsets.
    return case._replace(digest=digest_of(open_dataset(specs, paths[0]), workers=workers))


def loader(specs: dict[str, Spec], paths: list[str], shuffle: bool | str = False) -> Case:
    def epoch(files: list[str]) -> Callable[[], object]:
        return partial(drain, tfr.Loader(open_dataset(specs, files), 256, shuffle=shuffle))

    return settled(paced(epoch, paths))._replace(digest=digest_at(specs, paths[0]))


def busy(specs: dict[str, Spec], paths: list[str], shuffle: bool | str, pause: float) -> float:
    with tfr.Loader(open_dataset(specs, paths), 256, shuffle=shuffle, repeat=True) as batches:
        return busy_share(batches, pause)


def with_grain(specs: dict[str, Spec], paths: list[str]) -> Case:
    """Grain reads a source by the row. It is given no threads, which only slow it here."""
    import grain

    rows = grain.MapDataset.source(dataset := open_dataset(specs, paths)).shuffle(seed=0)
    options, count = grain.ReadOptions(0, 0), min(len(dataset), _GRAIN_ROWS)
    batches = rows[:count].to_iter_dataset(options).batch(256, batch_fn=list)
    (case := Case(partial(drain, batches), passes=count / len(dataset))).action()
    return case


def shuffled(specs: dict[str, Spec], paths: list[str]) -> Case:
    case = Case(_epochs(specs, paths, shuffle=True, seed=0))
    case.action()  # The first epoch also finds the offsets.
    return case


def costs(specs: dict[str, Spec], paths: list[str]) -> list[str]:
    """The share of one worker's time that stays with the caller, and the time to open."""
    alone, shared = (_epochs(specs, paths, workers=count) for count in (1, 2))
    shared()
    seconds = []
    for epoch in (alone, shared) * 5:
        # Where there are processes, the executor's own threads work for the caller too.
        clock = time.process_time if multiprocessing.active_children() else time.thread_time
        start = clock()
        epoch()
        seconds.append(clock() - start)
    share = ratio_of(seconds[1::2], seconds[::2]).median
    opening = Case(lambda: tfr.Dataset(paths).schema).median()
    return [f"{share:.0%}", f"{1e3 * opening:.0f}"]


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


def peaks_with_workers(specs: dict[str, Spec], path: str, size: int) -> str:
    dataset = open_dataset(specs, path)
    for _batch in dataset.batches(size, workers=2):
        pass
    processes = ["self", *(child.pid for child in multiprocessing.active_children())]
    return ", ".join(f"{megabytes(process=each):.0f}" for each in processes)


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
