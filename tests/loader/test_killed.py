"""A run that is killed and resumed ends with the weights of one that was never stopped."""

import json
import random
import runpy
import sys

import pytest

from tests.helpers import python

pytestmark = pytest.mark.process

# Every kind of loader trains its own weights in one loop, since processes are slow to start.
PROGRAM = """
import json, os, sys
from pathlib import Path
import numpy as np
import tfrecord_lite as tfr

def noisy(batch, random):
    return batch | {"noise": random.random(len(batch["id"]))}

file, workers, last = Path(sys.argv[1]), json.loads(sys.argv[2]), int(sys.argv[3])
data = [tfr.Dataset(path).map(noisy, random=True) for path in sys.argv[4:]]
loaders = [
    tfr.Loader(data if mix else data[0], 2, shuffle=shuffle, seed=1, repeat=True, mix=mix,
               bucket_by=bucket_by, workers=workers)
    for shuffle in (False, True, "blocks")
    for mix, bucket_by in [(None, None), ([3, 2], "ids")]
]
done, weights = 0, np.zeros((len(loaders), 3))
if file.exists():
    done, weights, states = json.loads(file.read_text())
    [loader.load_state_dict(state) for loader, state in zip(loaders, states)]
for step, batches in zip(range(done + 1, 201), zip(*loaders)):
    sums = [[b["id"] @ b["noise"], b["id"][0], b["ids"].values.sum()] for b in batches]
    weights = 0.999 * np.array(weights) + sums
    if step == last:
        os.kill(os.getpid(), 9)
    if step % 7 == 4:
        states = [each.state_dict() for each in loaders]
        file.write_text(json.dumps([step, weights.tolist(), states]))
"""


def test_the_same_weights(make, tmp_path, monkeypatch):
    make(141), make(23, first=1000, compression="gzip")
    paths = sorted(map(str, tmp_path.iterdir()))
    (script := tmp_path / "train.py").write_text(PROGRAM)
    whole, broken = tmp_path / "whole.json", tmp_path / "broken.json"
    monkeypatch.setattr(sys, "argv", ["train", str(whole), "1", "0", *paths])
    runpy.run_path(str(script))
    kills = sorted(random.Random(0).sample(range(10, 190), 3))
    for workers, last in zip([2, "auto", 1, 2], [*kills, 0], strict=True):
        result = python(script, broken, json.dumps(workers), last, *paths)
        assert bool(result.returncode) == bool(last) and "Traceback" not in result.stderr
    assert json.loads(broken.read_text())[0] == 200
    assert broken.read_text() == whole.read_text()
