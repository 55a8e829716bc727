"""Two image folders, paired by stem, to a file for each pair. Usage: super_resolution.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import tfrecord_lite as tfr
from tfrecord_lite import sources

folder = Path(sys.argv[1])
random = np.random.default_rng(0)
for kind, side in (("Highres", 48), ("Lowres", 12)):  # A small stand-in for the real input.
    (folder / kind).mkdir(parents=True, exist_ok=True)
    for number in range(20):
        pixels = random.integers(0, 256, (side, side, 3), np.uint8)
        Image.fromarray(pixels).save(folder / kind / f"scène.{number}.png")

pairs = sources.images(
    {"hr": folder / "Highres", "lr": folder / "Lowres"},
    size={"hr": (32, 32), "lr": (8, 8)},
    color="grey",
)
floats = {"hr": tfr.Feature("float32", (32, 32, 1)), "lr": tfr.Feature("float32", (8, 8, 1))}
names = {"shard_records": 1, "shard_name": "{name}.tfrecord"}
dataset = tfr.write(folder / "pairs", pairs, schema=floats, overwrite=True, **names)

for epoch in range(2):
    for batch in dataset.batches(10, shuffle="blocks", seed=0, epoch=epoch):
        print(batch["hr"].shape, batch["lr"].shape, batch["name"][0].encode())
