"""A pickled DataFrame of fields with NaN, standardised and split. Usage: wave_model.py FOLDER"""

import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import tfrecord_lite as tfr

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
random, count, side = np.random.default_rng(0), 100, 16  # The real fields are 256 by 256.
offshore, along = np.mgrid[0 : 1 : side * 1j, 0 : 1 : side * 1j]
height, tide, angle = random.uniform(0, 1, (3, count))
depth = 20 * offshore - 4 + 2 * np.sin(6 * along + 6 * angle[:, None, None]) + tide[:, None, None]
bathy = np.where(depth > 0, depth, np.nan)  # Land is NaN.
waves = np.tanh(bathy / 8) * (1 + height[:, None, None])
cells = {"bathy": list(bathy.reshape(count, -1)), "hs": list(waves.reshape(count, -1))}
scalars = {r"$\eta$": height, r"$\zeta$": tide, r"$\theta$": 2 * math.pi * angle}
pd.DataFrame({**cells, **scalars}).to_pickle(folder / "waves.npy")

parts = tfr.convert(
    folder / "waves.npy",
    folder / "waves",
    allow_pickle=True,
    rename={r"$\eta$": "eta", r"$\zeta$": "zeta", r"$\theta$": "theta"},
    constant={"height": side, "width": side, "depth": 1},
    reshape={"bathy": (side, side, 1), "hs": (side, side, 1)},
    standardize=["bathy", "eta", "zeta"],  # By the statistics of the training part alone.
    scale={"theta": 1 / (2 * math.pi)},
    fill_nan=-2,
    cast={"hs": "float32"},
    encoding={"bathy": "tensor", "hs": "tensor"},
    split={"train": 0.7, "val": 0.15, "test": 0.15},
    shard_records=10,
    shard_name="waves_{index}.tfrecords",
    overwrite=True,
    progress=True,
)
print({name: len(part) for name, part in parts.items()})
