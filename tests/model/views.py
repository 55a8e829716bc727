"""Views and steps, each taken of a dataset and of its model alike."""

import pickle
from typing import NamedTuple

import numpy as np

import tfrecord_lite as tfr
from tests.model.rows import PIXELS, assert_same, modelled


class Pair(NamedTuple):
    """A dataset, and the rows that it should have."""

    dataset: tfr.Dataset
    rows: list[dict]
    is_batched: bool = False  # Whether its rows have been through a step, as batches.

    def check(self):
        assert_same([*map(modelled, self.dataset)], self.rows, from_batches=self.is_batched)
        return self

    def having(self, dataset, rows):
        return self._replace(dataset=dataset, rows=rows)

    def divided_into(self, datasets):
        """Pair datasets that hold these rows between them, in an order of their own choice."""
        known = {row["id"]: row for row in self.rows}
        ids = [[int(row["id"]) for row in dataset] for dataset in datasets]
        assert sorted(n for part in ids for n in part) == sorted(row["id"] for row in self.rows)
        parts = zip(datasets, ids, strict=True)
        return [self.having(dataset, [known[n] for n in part]) for dataset, part in parts]


def sliced(random, pair):
    start, stop = (random.choice([None, random.randint(-n, n)]) for n in [len(pair.rows)] * 2)
    some = slice(start, stop, random.choice([None, 2, -1, -3]))
    return pair.having(pair.dataset[some], pair.rows[some])


def selected(random, pair):
    count = len(pair.rows)
    positions = [random.randrange(-count, count) for _ in range(random.randint(0, 2 * count))]
    return pair.having(pair.dataset.select(positions), [pair.rows[n] for n in positions])


def masked(random, pair):
    mask = np.array([random.random() < 0.7 for _ in pair.rows], bool)
    return pair.having(pair.dataset.select(mask), [pair.rows[n] for n in np.flatnonzero(mask)])


def sharded(random, pair):
    index, total = random.randrange(count := random.randint(1, 4)), len(pair.rows)
    rows = pair.rows[total * index // count : total * (index + 1) // count]
    return pair.having(pair.dataset.shard(index, count), rows)


def filtered(random, pair):
    columns = random.choice([None, ["id"]])
    dataset = pair.dataset.filter(lambda batch: batch["id"] % 3 != 1, columns=columns)
    return pair.having(dataset, [row for row in pair.rows if row["id"] % 3 != 1])


def split(random, pair):
    by = random.choice([None, "id"]) if len({row["id"] for row in pair.rows}) > 1 else None
    return pair.divided_into(pair.dataset.split([0.7, 0.3], seed=random.randrange(9), by=by))[0]


def _with_double(batch):
    return batch | {"twice": batch["id"] * 2}


def _changed_in_place(batch):
    batch["id"] += 10**6
    return batch


def _renamed(batch):
    return {name + "_r" * (name not in ("id", "image")): value for name, value in batch.items()}


def mapped(random, pair):
    function = random.choice([_with_double, _changed_in_place, _renamed])
    return Pair(pair.dataset.map(function), [function(dict(row)) for row in pair.rows], True)


def pickled(random, pair):
    return pair._replace(dataset=pickle.loads(pickle.dumps(pair.dataset)))


def decoded(random, pair):
    def pixels(value):
        return [*map(pixels, value)] if isinstance(value, list) else value and PIXELS[value]

    feature = pair.dataset.schema.get("image")
    if feature is None or feature.dtype != "bytes":
        return pair
    choices = [{"color": "rgb"}]
    if any(row["image"] for row in pair.rows):  # Without one, nothing tells the channels.
        choices += [{}, {"size": (2, 3)}, {"size": (2, 3), "color": "rgb"}]
    rows = [row | {"image": pixels(row["image"])} for row in pair.rows]
    return Pair(pair.dataset.decode_images("image", **random.choice(choices)), rows, True)


VIEWS = [sliced, sliced, selected, masked, sharded, filtered, split]
STEPS = [mapped, mapped, pickled, decoded, decoded, decoded]


def derived(random, pair, changes=(*VIEWS, *STEPS)):
    for change in random.choices(changes, k=random.randint(0, 3)):
        pair = change(random, pair)
        print(f"  {change.__name__}, to the ids {[row['id'] for row in pair.rows]!s:.200}")
    return pair
