"""Seven HDF5 files, of any size, to one TFRecord file each. Usage: simulation_fields.py FOLDER"""

import sys
from pathlib import Path

import h5py
import numpy as np

import tfrecord_lite as tfr

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for number in range(1, 8):  # A small stand-in for the real input.
    random = np.random.default_rng(number)
    with h5py.File(folder / f"run_{number}.h5", "w") as file:
        file["data"] = random.random((5, 12, 20), np.float32)
        file["params"] = random.random((5, 3), np.float32)

for number in range(1, 8):
    with h5py.File(folder / f"run_{number}.h5") as file:
        columns = {"image_raw": file["data"], "params_raw": file["params"]}
        tfr.write(folder / f"train.tfrecords_{number}", columns, overwrite=True)

dataset = tfr.Dataset(folder / "train.tfrecords_*")
print(len(dataset), dataset.schema)
