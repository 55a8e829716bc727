"""Timing, checksums of decoded values, and running one side in a process of its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

REPEATS = 5


def timed(action: Callable[[], object], repeats: int = REPEATS, warm: bool = True) -> list[float]:
    """Seconds for each of several runs, after one that is not counted."""
    times = []
    for _ in range(repeats + warm):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return times[warm:]


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


class Digest:
    """A checksum of each feature's values in record order, however they are batched."""

    def __init__(self) -> None:
        self.sums: dict[str, int] = {}

    def add(self, name: str, values: Any) -> None:
        values = np.asarray(values, object if isinstance(values, bytes) else None)
        content = b"\n".join([*values.flat, b""]) if values.dtype == object else values.tobytes()
        self.sums[name] = zlib.crc32(content, self.sums.get(name, 0))


def peak_megabytes() -> float:
    """The most that this process has held, mapped files included. Linux only."""
    with open("/proc/self/status") as status:
        return (
            next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6
        )


def in_own_process(module: str, function: str, *arguments: object) -> Any:
    """Peers cannot share a process: `tfrecord` and TensorFlow clash, and memory is measured."""
    code = (
        f"import json, sys; from benchmarks.{module} import {function} as f; "
        "print(json.dumps(f(*json.loads(sys.argv[1]))))"
    )
    command = [sys.executable, "-c", code, json.dumps(arguments, default=str)]
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"{module}.{function} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])
