"""Padded integer sequences with their lengths. Usage: small_sequences.py FOLDER"""

import sys
from pathlib import Path

import numpy as np

import tfrecord_lite as tfr

folder = Path(sys.argv[1])
random = np.random.default_rng(0)
schema = {"corpus": tfr.Feature("int32", (2, 2), encoding="raw")}
for name in ("first", "second"):
    lengths = random.integers(1, 3, 6)
    corpus = random.integers(1, 100, (6, 2, 2)) * (np.arange(2) < lengths[:, None])[..., None]
    columns = {"corpus": corpus, "seq_len": lengths}  # int64, which is checked and cast.
    tfr.write(folder / f"{name}.tfrecord", columns, schema=schema, overwrite=True)

for batch in tfr.Dataset(folder / "*.tfrecord").batches(4, shuffle="blocks", seed=0):
    print(batch["corpus"].shape, batch["corpus"].dtype, batch["seq_len"])
