"""The `tfrecord` package, which gives rows and checks no CRC."""

from __future__ import annotations

from typing import Any

import numpy as np
from tfrecord.reader import tfrecord_loader

from .measure import Digest, drain, timed


def rows(described: dict[str, list[Any]], path: str) -> dict[str, Any]:
    digest = Digest()
    for row in tfrecord_loader(path, None):
        for name, value in row.items():
            dtype, shape, encoding, _ = described[name]
            if encoding == "tensor":  # It does not parse tensors. Their content comes last.
                value = value[-np.dtype(dtype).itemsize * np.prod(shape) :]
            digest.add(name, value if encoding == "list" else np.frombuffer(value, np.uint8))
    return {
        "times": timed(lambda: drain(tfrecord_loader(path, None)), 3, warm=False),
        "digest": digest.sums,
    }
