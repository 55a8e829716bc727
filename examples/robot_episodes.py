"""Episodes in HDF5 files as an RLDS dataset for TFDS. Usage: robot_episodes.py FOLDER"""

import io
import sys
from pathlib import Path

import h5py
import numpy as np
import PIL.Image

import tfrecord_lite as tfr

folder = Path(sys.argv[1])
random = np.random.default_rng(0)
for number in range(10):  # A stand-in for a robot's recordings: one file for each episode.
    with h5py.File(folder / f"episode_{number}.h5", "w") as file:
        steps = 5 + number
        file["camera"] = random.integers(0, 256, (steps, 24, 32, 3), np.uint8)
        file["joints"] = random.random((steps, 7), np.float32)
        file["action"] = random.random((steps, 7), np.float32)
        file.attrs["task"] = "stack the blocks"


def as_png(frame: np.ndarray) -> bytes:
    PIL.Image.fromarray(frame).save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def episode(path: Path) -> dict[str, object]:
    """What lies under `steps/` has a value for each step."""
    with h5py.File(path) as file:
        step = np.arange(len(file["action"]))
        return {
            "steps/observation/image": [as_png(frame) for frame in file["camera"]],
            "steps/observation/state": file["joints"][:],
            "steps/action": file["action"][:],
            "steps/language_instruction": [file.attrs["task"]] * len(step),
            "steps/is_first": step == 0,
            "steps/is_last": step == step[-1],
            "steps/is_terminal": step == step[-1],
            "episode_metadata/file_path": path.name,
        }


rows = map(episode, sorted(folder.glob("episode_*.h5")))
train, val = tfr.write(folder / "episodes", rows, overwrite=True).split([0.8, 0.2], seed=0)
tfr.export({"train": train, "val": val}, folder / "stacking/1.0.0", format="tfds", overwrite=True)

first = tfr.Dataset(folder / "stacking", split="train").decode_images()[0]
print(first["steps/observation/image"].shape, first["steps/action"].shape)
