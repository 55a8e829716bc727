"""Store class names and statistics, with commands that every release has.

It was run once on each of the commits `9c4b766` and `0760e17`, in an empty folder, to make
`tests/data/released_meanings`. `shown.json` has what that release showed of each dataset.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import PIL.Image

import tfrecord_lite as tfr

TABLE = "x,y,n\n1,10,0\n3,20,1\n5,60,0\n7,70,1\n"
COMMANDS = {
    "standardized": "table.csv --standardize x,y --scale y=2 --fill-nan 0",
    "scaled": "table.csv --scale x=0.5",
    "scaled_first": "scaled --standardize x",
    "renamed": "standardized --rename x=z",
    "pets": "photos",
    "kinds": "photos --rename label=kind",
}


def make_inputs():
    Path("table.csv").write_text(TABLE)
    for name in ("cat", "dog"):
        Path("photos", name).mkdir(parents=True)
        PIL.Image.new("L", (1, 1)).save(f"photos/{name}/{name}.png")


if __name__ == "__main__":
    make_inputs()
    shown = {}
    for name, line in COMMANDS.items():
        command = [sys.executable, "-m", "tfrecord_lite", "convert", *line.split(), "-o", name]
        subprocess.run(command, check=True)
        dataset = tfr.Dataset(name)
        shown[name] = [dataset.metadata, getattr(dataset, "class_names", None)]
    Path("shown.json").write_text(json.dumps(shown, indent=1) + "\n")
    Path("table.csv").unlink()
    shutil.rmtree("photos")
