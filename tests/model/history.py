"""A random history of one dataset: it is written, changed and copied, and then read.

Each move is printed, so pytest shows the history of a seed that fails.
"""

import contextlib
import importlib.util
import itertools
import random
import re
from functools import partial

import pytest

import tfrecord_lite as tfr
from tests.helpers import recorded_warnings
from tests.model.rows import draw_meanings, draw_rows, draw_schema, modelled
from tests.model.views import VIEWS, Pair, derived

# All that may be refused, by the move or reader that is asked. Any other error fails the test.
REFUSALS = {
    "through_a_file": [
        "expected (datetime|timedelta|complex).*, found text",  # JSON has none, as `export` warns.
        "NumPy would drop the NUL",
        "need .parquet or .jsonl",
    ],
    "through_tfds": ["it is missing, which TFDS has no way to say"],
    "by_tensorflow": ["make no batch", "engine='native'", "engine='decoded'"],
}


class History:
    def __init__(self, seed, folder, readers, *, workers=(None, 1), is_large=False):
        self.random, self.is_large = random.Random(seed), is_large
        self._readers, self._workers = readers, workers
        on_a_store = self.flag(0.2) and importlib.util.find_spec("fsspec")
        root = f"memory://{folder.name}" if on_a_store else folder
        self._paths, self._ids = (f"{root}/p{n}" for n in itertools.count()), itertools.count()
        self._schema, self._path = draw_schema(self.random), self.new_path()
        self._meanings = draw_meanings(self.random, self._schema)
        print(self._path, self._schema, self._meanings)
        self._overwrite()

    def flag(self, chance):
        return self.random.random() < chance

    def batch_size(self):
        return self.random.choice([50, 333, 5000] if self.is_large else [1, 2, 3, 7, 16, 100])

    def workers(self):
        return self.random.choice(self._workers)

    def shuffle(self):
        return self.random.choice([False, True, "blocks"])

    def layout(self):
        records = self.random.choice([None, 1000] if self.is_large else [None, 3, 16])
        return {"compression": self.random.choice([None, None, "gzip"]), "shard_records": records}

    def new_path(self):
        return next(self._paths)

    def run(self, most_moves):
        moves = [
            *(self._append, self._append, self._append_a_view, self._overwrite),
            *(self._overwrite_with_a_view, self._convert, self._convert_to_splits),
            *(self._transform, self._through_arrow, self._through_tfds, self._through_tfds),
            *[self._through_a_file] * 4,
        ]
        for move in self.random.choices(moves, k=self.random.randint(0, most_moves)):
            with _attempting(move):
                move()
            self._pair.check()
        for _ in range(3):
            names = ["id", self.random.choice(list(self._schema))] if self.flag(0.3) else None
            rows = [{name: row[name] for name in names or row} for row in self._pair.rows]
            self._read(Pair(tfr.Dataset(self._path, columns=names), rows))

    def _read(self, pair):
        pair, reader = derived(self.random, pair), self.random.choice(self._readers)
        assert len(pair.dataset) == len(pair.rows)
        with _attempting(reader):
            reader(self, pair)

    def _new_rows(self):
        count = 4500 if self.is_large else self.random.choice([0, 1, 2, 5, 17, 17, 40, 40, 70])
        return draw_rows(self.random, self._schema, itertools.islice(self._ids, count))

    def _view(self):
        return derived(self.random, self._pair, VIEWS)

    def _now_at(self, path, rows):
        self._path, self._pair = path, Pair(tfr.Dataset(path), rows)
        assert self._pair.dataset.class_names == self._meanings["class_names"]
        for key in ("standardize", "scale"):
            assert self._pair.dataset.metadata.get(key, {}) == self._meanings[key]

    def _shown(self):
        """New values are standardised like the old ones if they come with the same metadata."""
        return self._pair.dataset.metadata

    def _overwrite(self):
        rows = self._new_rows()
        tfr.write(
            self._path,
            rows,
            schema=self._schema,
            metadata=self._meanings,
            overwrite=True,
            **self.layout(),
        )
        self._now_at(self._path, modelled(rows))

    def _append(self):
        rows = self._new_rows()
        if self.flag(0.5) or not rows:
            with tfr.Writer(self._path, append=True, metadata=self._shown()) as writer:
                for row in rows:
                    writer.write(row)
        else:
            columns = {name: [row[name] for row in rows] for name in self._schema}
            tfr.write(
                self._path,
                self.random.choice([rows, iter(rows), columns]),
                append=True,
                metadata=self._shown(),
            )
        self._pair.check()  # A reader that was open goes on with what it had.
        self._now_at(self._path, self._pair.rows + modelled(rows))

    def _append_a_view(self):
        view, how = self._view(), self.random.randrange(3)
        if how:
            tfr.write(self._path, view.dataset if how == 1 else _table(view), append=True)
        else:
            tfr.convert(view.dataset, self._path, append=True)
        self._now_at(self._path, self._pair.rows + view.rows)

    def _overwrite_with_a_view(self):
        view = self._view()
        layout = self.layout() | {"shard_bytes": "1MB"}
        layout["compression"] = layout["compression"] or "none"
        tfr.write(self._path, view.dataset, overwrite=True, **layout)
        self._now_at(self._path, view.rows)

    def _transform(self):
        """Change the values of one feature with a meaning, which alone loses it."""
        view, path, schema = self._view(), self.new_path(), self._pair.dataset.schema
        name = self.random.choice([None, "label", "score"])
        flip = {name: lambda values: 2 - values} if name in schema and view.rows else {}
        plain = tfr.Schema.from_json(schema.to_json())
        with _losses() as losses:
            tfr.write(path, view.dataset, schema=plain, transform=partial(_changed, flip))
        rows = [_changed(flip, row) for row in view.rows]
        if rows != view.rows:
            assert len(losses) == any(name in each for each in self._meanings.values())
            self._meanings = {
                k: {n: v for n, v in each.items() if n != name}
                for k, each in self._meanings.items()
            }
        if view.rows:
            self._now_at(path, rows)

    def _convert(self):
        view, path, shuffle = self._view(), self.new_path(), self.flag(0.5)
        tfr.convert(view.dataset, path, shuffle=shuffle, **self.layout())
        self._now_at(path, view.divided_into([tfr.Dataset(path)])[0].rows if shuffle else view.rows)

    def _convert_to_splits(self):
        view, path = self._view(), self.new_path()
        tfr.convert(view.dataset, path, split={"train": 0.6, "test": 0.4}, **self.layout())
        train, test = view.divided_into([tfr.Dataset(path, split=s) for s in ("train", "test")])
        test.check()
        self._now_at(f"{path}/train", train.rows)

    def _through_arrow(self):
        view, path = self._view(), self.new_path()
        tfr.write(path, _table(view), **self.layout())
        self._now_at(path, view.rows)

    def _through_tfds(self):
        view, path = self._view(), self.new_path()
        with _losses() as losses:
            splits = {"train": view.dataset, "test": self._pair.dataset[:2]}
            tfr.export(splits, f"{path}/1.0.0", format="tfds")
            back = view._replace(dataset=tfr.Dataset(path, split="train"))
        assert len(list(back.dataset)) == len(view.rows)
        for _ in range(0 if losses else 2):
            self._read(back.check())

    def _through_a_file(self):
        view, path = self._view(), self.new_path()
        file = f"{path}.{self.random.choice(['parquet', 'h5', 'npz', 'jsonl'])}"
        print(file)
        schema = self._pair.dataset.schema
        with _losses() as losses:
            tfr.export(view.dataset, file)
            tfr.convert(file, path, schema=dict(schema) if file.endswith("jsonl") else None)
        back = view._replace(dataset=tfr.Dataset(path))
        assert len(list(back.dataset)) == len(view.rows)
        if not losses and back.check().dataset.schema == schema:
            if file.endswith("jsonl"):  # The schema brings class names, and does no arithmetic.
                self._meanings = self._meanings | {"standardize": {}, "scale": {}}
            self._now_at(path, view.rows)


def _changed(functions, batch):
    return batch | {name: function(batch[name]) for name, function in functions.items()}


def _table(pair):
    return pytest.importorskip("pyarrow").table(pair.dataset)


@contextlib.contextmanager
def _losses():
    """Yield a list that ends up with an export's warnings of what the format cannot hold."""
    with recorded_warnings() as caught:
        yield caught
    caught[:] = [each for each in caught if "lacks some dtypes" not in str(each.message)]


@contextlib.contextmanager
def _attempting(action):
    print(name := action.__name__.strip("_"))
    try:
        yield
    except ValueError as error:
        if not any(re.search(pattern, str(error)) for pattern in REFUSALS.get(name, [])):
            raise
        print("refused:", error)
