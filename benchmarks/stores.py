"""Requests, bytes and time for a dataset on a web server that takes 30 ms to answer."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import tfrecord_lite as tfr

from .measure import drain
from .web_server import WebServer

_LATENCY, _RECORDS, _SHARDS = 0.03, 64_000, 8
_STEP_SECONDS = 0.005  # What a trainer takes for a batch.


def _train(dataset: tfr.Dataset) -> None:
    for _ in dataset.batches(256):
        time.sleep(_STEP_SECONDS)


def measure(folder: str) -> list[list[str]]:
    os.environ["NO_PROXY"] = "127.0.0.1"
    pixels = np.random.default_rng(0).integers(0, 64, (_RECORDS, 3072), np.uint8)
    columns = {"image": pixels, "label": np.arange(_RECORDS)}
    with WebServer(folder, latency=_LATENCY) as server:
        tfr.Dataset(tfr.write(f"{folder}/warm", {"id": [0]}).files[0].replace(folder, server.url))
        rows = []
        for name, compression in [("plain", None), ("gzip", "gzip")]:
            options = {"compression": compression, "shard_records": _RECORDS // _SHARDS}
            rows += _rows(server, name, tfr.write(f"{folder}/{name}", columns, **options))
    return rows


def _rows(server: WebServer, name: str, local: tfr.Dataset) -> Iterator[list[str]]:
    url, size = f"{server.url}/{name}", sum(Path(file).stat().st_size for file in local.files)
    jobs: dict[str, Callable[[tfr.Dataset], object]] = {
        "in order": lambda dataset: drain(dataset.batches(256)),
        "in order, with a step of 5 ms": _train,
        "shuffled": lambda dataset: drain(dataset.batches(256, shuffle=True, seed=0)),
    }

    def row(job: str, action: Callable[..., object], remote: object, here: object) -> list[str]:
        server.requests.clear()
        server.sent.clear()
        times = []
        for argument in (remote, here):
            start = time.perf_counter()
            action(argument)
            times.append(f"{time.perf_counter() - start:.2f}")
        return [
            f"{name}, {job}",
            f"{len(server.requests):,}",
            f"{sum(server.sent) / size:.2f}",
            *times,
        ]

    yield row("opening", lambda path: tfr.Dataset(path).schema, url, server.folder / name)
    for job, action in jobs.items():
        yield row(job, action, tfr.Dataset(url), local)
