import numpy as np
import pytest

import tfrecord_lite as tfr


def columns(count, first=0):
    numbers = range(first, first + count)
    return {
        "id": np.array(numbers),
        "gaps": np.ma.array(numbers, mask=np.array(numbers) % 7 == 0),
        "text": [None if n % 5 == 0 else "a" * (n % 11) for n in numbers],
        "ids": [np.arange(n * 37 % 23) for n in numbers],
        "grid": [np.full((n % 3, n % 4), n) for n in numbers],
    }


@pytest.fixture
def make(tmp_path):
    """Writes rows with a column of every form."""

    def make(count, first=0, **options):
        folder = tmp_path / f"{first}-{count}-{len(list(tmp_path.iterdir()))}"
        return tfr.write(folder, columns(count, first), **{"shard_records": 40} | options)

    return make


@pytest.fixture
def ds(make):
    return make(103)
