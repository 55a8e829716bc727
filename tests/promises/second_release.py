"""What commit `0760e17` stored and chose, as functions that any release can run.

`store` and `choices` were run once on that commit, to make `tests/data/released_2`.
"""

import pickle

import numpy as np

import tfrecord_lite as tfr
from tests.helpers import ids
from tfrecord_lite import Feature

SCHEMA = {
    "id": Feature("int16"),
    "label": Feature("int64"),
    "name": Feature("str", optional=True),
    "frames": Feature("int16", (None, 2), encoding="raw_steps"),
    "lists": Feature("int32", (None, None), encoding="ragged"),
}
ROWS = [
    {
        "id": n,
        "label": n % 2,
        "name": "é" * (n % 4) or None,
        "frames": [[n, -300]] * (n % 3),
        "lists": [[n], [], [1, 2]][: n % 4],
    }
    for n in range(120)
]
METADATA = {"class_names": ["even", "odd"]}
LAYOUTS = ["appended", "gzip", "indexed.tfrecord", "foreign/*.tfrecord", "foreign/*.gz"]


def store(folder):
    """Its gzip members were made 1,500 bytes long."""
    options = {"schema": SCHEMA, "metadata": METADATA}
    tfr.write(folder / "appended", ROWS[:80], shard_records=50, **options)
    whole = tfr.write(folder / "appended", ROWS[80:], append=True)
    tfr.write(folder / "gzip", ROWS, shard_records=70, compression="gzip", **options)
    tfr.index(tfr.write(folder / "indexed.tfrecord", ROWS, **options))
    tfr.convert(whole, folder / "splits", split={"train": 0.75, "test": 0.25})
    labelled = tfr.Dataset(folder / "appended", columns=["id", "label"])
    tfr.export({"train": labelled}, folder / "tfds/1.0.0", format="tfds")
    (folder / "foreign").mkdir()
    for part in range(3):
        for name, compression in [(f"{part}.tfrecord", None), (f"{part}.gz", "gzip")]:
            with tfr.RecordWriter(folder / "foreign" / name, compression=compression) as writer:
                for record in whole.shard(part, 3).records():
                    writer.write(record)
    (folder / "values.pickle").write_bytes(pickle.dumps(pickled_values(whole)))


def pickled_values(dataset):
    return [dataset.schema, tfr.Report(3, [tfr.Damage("a", 1, 30, 7, "why")])]


def opened(folder, layout):
    tfr.limits.window_bytes = 6000
    return tfr.Dataset(folder / layout, {"id": SCHEMA["id"]}, columns=["id"])


def _noise(batch, random):
    """NumPy has frozen the raw stream, and no other."""
    return {"id": (random.bit_generator.random_raw(len(batch["id"])) % 1000).astype(np.int64)}


def choices(dataset, scratch):
    options = {"shuffle": True, "seed": 5, "epoch": 1}
    ranks = {"rank": 1, "world_size": 3, "equal_batches": True}
    noisy = dataset.map(_noise, random=True)
    parts = tfr.convert(dataset, scratch, split={"a": 0.8, "b": 0.2}, shuffle=True, seed=2)
    return {
        "shuffle": ids(dataset.batches(7, **options)),
        "a rank, resumed": ids(dataset.batches(7, start=2, **options, **ranks)),
        "a view": ids(dataset[::-3].batches(7, drop_remainder=True, **options)),
        "a random map": ids(noisy[10:].batches(7, start=1, **options, **ranks)),
        "a random map, by rows": [int(row["id"]) for row in noisy[:9]],
        "convert": [ids(part.batches(99)) for part in parts.values()],
    }


def torch_choices(dataset):
    from torch.utils.data import DataLoader

    from tfrecord_lite.torch import BatchDataset

    batches = BatchDataset(
        dataset, 7, shuffle=True, seed=5, rank=1, world_size=2, drop_remainder=True
    )
    batches.set_epoch(3)
    found = {f"{n} workers": ids(DataLoader(batches, None, num_workers=n)) for n in (0, 2)}
    next(iter(batches))
    return found | {"state": batches.state_dict()}


def tensorflow_choices(dataset):
    from tfrecord_lite.tensorflow import to_dataset

    pipeline = to_dataset(dataset, 7, shuffle=True, seed=5)
    return [ids(pipeline), ids(pipeline)]
