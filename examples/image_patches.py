"""Patches and labels in .npy files, to train and test files. Usage: image_patches.py FOLDER"""

import sys
from pathlib import Path

import numpy as np

import tfrecord_lite as tfr
from tfrecord_lite import sources

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
random = np.random.default_rng(0)
for part, count in (("train", 200), ("test", 50)):  # A small stand-in for the real input.
    np.save(folder / f"{part}_patches.npy", random.integers(0, 256, (count, 3, 32, 32), np.uint8))
    np.save(folder / f"{part}_labels.npy", random.integers(0, 2, count))

for part in ("train", "test"):
    patches, labels = (sources.npy(folder / f"{part}_{kind}.npy") for kind in ("patches", "labels"))
    dataset = tfr.write(
        folder / f"{part}.tfrecords",
        sources.join({"image": patches, "label": labels}),
        schema={"label": tfr.Feature("float32")},
        progress=True,
        overwrite=True,
    )
    print(len(dataset), dataset.schema)
