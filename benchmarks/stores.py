"""Requests, bytes and time for a dataset on a web server that takes 30 ms to answer."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import tfrecord_lite as tfr

from .web_server import WebServer

_LATENCY, _RECORDS, _SHARDS, _CLASSES = 0.03, 256_000, 25, 100
_STEP_SECONDS = 0.005  # What a trainer takes for a batch.


def measure(folder: str) -> list[list[str]]:
    os.environ["NO_PROXY"] = "127.0.0.1"
    warnings.filterwarnings("ignore", ".*shuffle=True")
    random = np.random.default_rng(0)
    splits = np.append(0, random.integers(2000, 4000, _RECORDS).cumsum())
    columns = {
        "image": tfr.Ragged(random.integers(0, 64, splits[-1], np.uint8), splits),
        "label": np.arange(_RECORDS) * _CLASSES // _RECORDS,
    }
    with WebServer(folder, latency=_LATENCY) as server:
        tfr.Dataset(tfr.write(f"{folder}/warm", {"id": [0]}).files[0].replace(folder, server.url))
        rows = []
        for name, compression in [("plain", None), ("gzip", "gzip")]:
            options = {"compression": compression, "shard_records": _RECORDS // _SHARDS}
            rows += _rows(server, name, tfr.write(f"{folder}/{name}", columns, **options))
    return rows


def _rows(server: WebServer, name: str, local: tfr.Dataset) -> Iterator[list[str]]:
    url, size = f"{server.url}/{name}", sum(Path(file).stat().st_size for file in local.files)

    def timed(dataset: tfr.Dataset, step: float, **options: Any) -> tuple[float, int, float]:
        """Return the seconds, the bytes sent before the first batch, and the mean classes."""
        start, first, labels = time.perf_counter(), 0, []
        for batch in dataset.batches(256, seed=0, **options):
            first = first or sum(server.sent)
            labels.append(batch["label"].copy())
            if step:
                time.sleep(step)
        return time.perf_counter() - start, first, np.mean([len(set(each)) for each in labels])

    def row(job: str, step: float = 0, **options: Any) -> list[str]:
        server.requests.clear()
        server.sent.clear()
        seconds, first, classes = timed(tfr.Dataset(url), step, **options)
        return [
            f"{name}, {job}",
            f"{len(server.requests):,}",
            f"{sum(server.sent) / size:.2f}",
            f"{seconds:.2f}",
            f"{timed(local, step, **options)[0]:.2f}",
            f"{first / 1e6:.0f}",
            f"{classes:.0f}",
        ]

    yield row("in order")
    yield row("in order, with a step of 5 ms", _STEP_SECONDS)
    yield row('`"blocks"`', shuffle="blocks")
    yield row('`"blocks"`, with a step of 5 ms', _STEP_SECONDS, shuffle="blocks")
    yield row("`True`, one of 16 ranks", shuffle=True, rank=0, world_size=16)
