"""A pickled DataFrame of fields with NaN, standardised and split. Usage: wave_model.py FOLDER"""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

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

options = rf"""
    --allow-pickle --overwrite --progress
    --rename $\eta$=eta --rename $\zeta$=zeta --rename $\theta$=theta
    --reshape bathy={side},{side},1 --reshape hs={side},{side},1
    --cast hs=float32 --encoding bathy=tensor --encoding hs=tensor
    --constant height={side} --constant width={side} --constant depth=1
    --standardize bathy,eta,zeta --scale theta=1/{2 * math.pi} --fill-nan -2
    --split train=0.7,val=0.15,test=0.15 --shard-records 10 --shard-name waves_{{index}}.tfrecords
"""
command = ["convert", folder / "waves.npy", "-o", folder / "waves", *options.split()]
subprocess.run([sys.executable, "-m", "tfrecord_lite", *command], check=True)
