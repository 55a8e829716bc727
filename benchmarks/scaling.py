"""Import time, large sources, several workers and large manifests."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from .measure import Case, Timer, compare, megabytes

_SOURCE_SHAPE = (500_000, 1000)  # 2 GB of float32.


def import_time(names: str) -> str:
    def timer(line: str) -> Timer:
        code = f"import time; t = time.perf_counter(); {line}; print(time.perf_counter() - t)"
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        return Timer(
            lambda: float(subprocess.check_output([sys.executable, "-c", code], env=environment)),
            None,
        )

    ours = timer(f"import numpy; from tfrecord_lite import {names}")
    return str(compare(ours, timer("import numpy"), 21))


def make_source(path: str) -> None:
    import h5py

    piece = np.random.default_rng(0).random((10_000, _SOURCE_SHAPE[1]), np.float32)
    if path.endswith(".npy"):
        array = np.lib.format.open_memmap(path, "w+", np.float32, _SOURCE_SHAPE)
    else:
        array = h5py.File(path, "w").create_dataset("x", _SOURCE_SHAPE, np.float32, chunks=True)
    for start in range(0, len(array), len(piece)):
        array[start : start + len(piece)] = piece
    array.flush()


def convert_source(path: str) -> str:
    from tfrecord_lite._cli import app

    seconds = Case(
        lambda: app(["convert", path, "-o", f"{path}.out"], standalone_mode=False)
    ).seconds()
    shutil.rmtree(f"{path}.out")
    os.remove(path)
    return f"{megabytes():.0f} MB at most, {seconds:.1f} s"


def two_workers(folder: str) -> str:
    """The whole command, decoding and resizing JPEGs."""
    from PIL import Image

    images, out = Path(folder, "images"), Path(folder, "decoded")
    images.mkdir()
    noise = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    Image.fromarray(noise).resize((1024, 768)).save(images / "0.jpg")
    for number in range(1, 800):
        shutil.copy(images / "0.jpg", images / f"{number}.jpg")

    def timer(workers: int) -> Timer:
        options = f"--resize 224x224 --shard-records 50 --workers {workers}".split()
        command = [sys.executable, "-m", "tfrecord_lite", "convert", images, "-o", out, *options]
        case = Case(
            lambda: subprocess.run(command, check=True, capture_output=True),
            before=lambda: shutil.rmtree(out, ignore_errors=True),
        )
        return Timer(case.seconds, None)

    return str(compare(timer(1), timer(2), 3))


def large_manifest(folder: str) -> str:
    """The shards are empty files, so touching one would fail."""
    import tfrecord_lite as tfr

    path, count = Path(folder, "many"), 40_000
    os.remove(tfr.write(path, {"id": range(100)}).files[0])
    manifest = json.loads((path / "_manifest.json").read_text())
    names = [f"part-{index:05d}-of-{count}.tfrecord" for index in range(count)]
    manifest["shards"] = [{**manifest["shards"][0], "name": name} for name in names]
    (path / "_manifest.json").write_text(json.dumps(manifest))
    for name in names:
        (path / name).touch()

    def open_and_count() -> None:
        dataset = tfr.Dataset(path)
        assert (len(dataset), list(dataset.schema)) == (100 * count, ["id"])

    return f"{Case(open_and_count).median():.2f} s"
