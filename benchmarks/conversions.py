"""Each source and each export, at one size and at ten times that."""

from __future__ import annotations

import importlib
import json
import os
import shutil
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .measure import call_alone, megabytes

# At the smaller size every buffer is full already, so that any more memory is growth.
_ARRAY_ROWS, _TABLE_ROWS, _TEXT_ROWS, _IMAGES = 20_000, 300_000, 100_000, 1000
_ROUNDS = 3


def _array(times: int) -> Any:
    """80 MB, of which deflate leaves about a third."""
    return np.random.default_rng(0).integers(0, 256, (_ARRAY_ROWS * times, 1000), "u1").astype("f4")


def _table(rows: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    words = np.array([f"word {n}" for n in range(5000)], object)
    return {
        "id": np.arange(rows),
        "x": random.integers(0, 10**6, rows) / 4,
        "n": np.ma.array(random.integers(0, 1000, rows), mask=random.random(rows) < 0.1),
        "text": random.choice(words, rows),
    }


def _frame(rows: int) -> Any:
    import pandas

    table = _table(rows)
    return pandas.DataFrame({**table, "n": pandas.array(table["n"].tolist(), "Int64")})


def _hdf5(path: str, array: Any, **options: Any) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=array, **options)


def _structured(path: str, times: int) -> None:
    array = np.zeros(_ARRAY_ROWS * times, [("x", "f4", (1000,)), ("id", "i8")])
    array["x"] = _array(times)
    np.savez(path, table=array)


def _jsonl(path: str, times: int) -> None:
    with open(path, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in _rows(_TEXT_ROWS * times))


def _rows(count: int) -> Iterator[dict[str, Any]]:
    return (
        {"id": n, "x": n / 4, "tokens": [n] * (n % 9 + 1), "text": "word"} for n in range(count)
    )


def _images(path: str, times: int) -> None:
    from PIL import Image

    os.mkdir(path)
    Image.new("RGB", (4, 4)).save(f"{path}/0.png")  # A thumbnail first must not size the chunks.
    noise = np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)
    Image.fromarray(noise).save(f"{path}/1.png")
    for number in range(2, _IMAGES * times):
        os.link(f"{path}/1.png", f"{path}/{number}.png")


def _records(path: str, rows: int, **options: Any) -> None:
    import tfrecord_lite as tfr

    lengths = np.arange(rows) % 64 + 1
    tokens = tfr.Ragged(np.arange(lengths.sum()) % 50_000, np.append(0, lengths.cumsum()))
    tfr.write(path, {**_table(rows), "tokens": tokens}, shard_records=50_000, **options)


_MAKERS: dict[str, Callable[[str, int], object]] = {
    "a.npy": lambda path, times: np.save(path, _array(times)),
    "a.npz": lambda path, times: np.savez_compressed(path, x=_array(times) // 64),
    "fortran.npz": lambda path, times: np.savez(path, x=np.asfortranarray(_array(times))),
    "structured.npz": _structured,
    "a.h5": lambda path, times: _hdf5(path, _array(times), chunks=(100, 1000), compression="lzf"),
    "tall.h5": lambda path, times: _hdf5(
        path, _array(times), chunks=(_ARRAY_ROWS * times, 10), compression="lzf"
    ),
    "a.parquet": lambda path, times: _frame(_TABLE_ROWS * times).to_parquet(path),
    "a.pkl": lambda path, times: _frame(_TABLE_ROWS * times).to_pickle(path),
    "a.csv": lambda path, times: _frame(_TEXT_ROWS * times).to_csv(path, index=False),
    "a.jsonl": _jsonl,
    "images": _images,
    "records": lambda path, times: _records(path, _TABLE_ROWS * times),
    "gzip": lambda path, times: _records(path, _TABLE_ROWS * times, compression="gzip"),
    "few": lambda path, times: _records(path, _TEXT_ROWS // 2 * times),
}

# The input, and a command in which IN and OUT stand for the paths.
CASES = {
    ".npy": ("a.npy", "convert IN -o OUT"),
    ".npz, compressed": ("a.npz", "convert IN -o OUT"),
    ".npz, Fortran order": ("fortran.npz", "convert IN -o OUT"),
    ".npz, structured": ("structured.npz", "convert IN -o OUT"),
    "HDF5": ("a.h5", "convert IN -o OUT"),
    "HDF5, chunks as tall as the array": ("tall.h5", "convert IN -o OUT"),
    "Parquet": ("a.parquet", "convert IN -o OUT"),
    "Pickle": ("a.pkl", "convert IN -o OUT --allow-pickle"),
    "CSV": ("a.csv", "convert IN -o OUT"),
    "JSON Lines": ("a.jsonl", "convert IN -o OUT"),
    "Row dicts": ("", "rows"),
    "Images": ("images", "convert IN -o OUT"),
    "Images, decoded": ("images", "convert IN -o OUT --decode"),
    "TFRecords": ("records", "convert IN -o OUT --shard-records 20000"),
    "TFRecords, shuffled": ("records", "convert IN -o OUT --shuffle --shard-records 20000"),
    "Gzip TFRecords, split": ("gzip", "convert IN -o OUT --split a=0.8,b=0.2"),
    "Export to .h5": ("records", "export IN -o OUT.h5"),
    "Export to .npz": ("records", "export IN -o OUT.npz"),
    "Export to .parquet": ("records", "export IN -o OUT.parquet"),
    "Export to .csv": ("few", "export IN -o OUT.csv"),
    "Export to .jsonl": ("few", "export IN -o OUT.jsonl"),
}


def make(folder: str, name: str, times: int) -> None:
    os.makedirs(folder, exist_ok=True)
    if name:
        _MAKERS[name](f"{folder}/{name}", times)


def run(folder: str, case: str, times: int) -> tuple[float, float]:
    """CPU seconds, without those of the imports, and the peak megabytes of this process."""
    import tfrecord_lite as tfr
    from tfrecord_lite._cli import app

    for module in ("h5py", "pandas", "pyarrow.parquet", "pyarrow.compute", "PIL.Image"):
        importlib.import_module(module)
    warnings.simplefilter("ignore")
    (name, command), out = CASES[case], Path(folder, "out")
    line = command.replace("IN", f"{folder}/{name}").replace("OUT", f"{out}/data")
    start = time.process_time()
    if name:
        app(line.split(), standalone_mode=False)
    else:
        tfr.write(out, _rows(_TEXT_ROWS * times))
    seconds = time.process_time() - start
    shutil.rmtree(out)
    return seconds, megabytes()


def measure(folder: str) -> Iterator[list[str]]:
    """The two sizes take turns, each run in a new process."""
    made = None
    for case, (name, _) in CASES.items():
        if name != made:
            for times in (1, 10):
                shutil.rmtree(f"{folder}/{times}", ignore_errors=True)
                call_alone("conversions", "make", f"{folder}/{times}", made := name, times)
            os.sync()
        rounds = [
            [call_alone("conversions", "run", f"{folder}/{n}", case, n) for n in (1, 10)]
            for _ in range(_ROUNDS)
        ]
        ratios = [large[0] / small[0] for small, large in rounds]
        seconds = statistics.median(small[0] for small, _ in rounds)
        peaks = [max(each[size][1] for each in rounds) for size in (0, 1)]
        ratio = f"{statistics.median(ratios):.1f} ({min(ratios):.1f}–{max(ratios):.1f})"
        yield [case, f"{seconds:.2f}", ratio, ", ".join(f"{peak:.0f}" for peak in peaks)]
