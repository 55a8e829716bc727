"""The `tfrecord` package, which gives rows and checks no CRC."""

from __future__ import annotations

import numpy as np
from tfrecord.reader import tfrecord_loader

from .measure import Case, Digest, drain
from .workloads import Spec


def rows(specs: dict[str, Spec], path: str) -> Case:
    digest = Digest()
    for row in tfrecord_loader(path, None):
        for name, value in row.items():
            dtype, shape, encoding, _ = specs[name]
            if encoding == "tensor":  # It does not parse tensors. Their content comes last.
                value = value[-np.dtype(dtype).itemsize * np.prod(shape) :]
            digest.add(name, value if encoding == "list" else np.frombuffer(value, np.uint8))
    return Case(lambda: drain(tfrecord_loader(path, None)), digest.sums)
