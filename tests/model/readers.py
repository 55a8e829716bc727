"""Every way to read a dataset, each held to its model."""

import pickle
from collections import Counter

import pytest

import tfrecord_lite as tfr
from tests.model.rows import assert_same, by_id, modelled, rows_in


def rows(history, pair):
    pair.check()


def indexing(history, pair):
    count = len(pair.rows)
    positions = [history.random.randrange(-count, count) for _ in range(min(count, 8))]
    expected = [pair.rows[n] for n in positions]
    for found in ([pair.dataset[n] for n in positions], pair.dataset.__getitems__(positions)):
        assert_same([*map(modelled, found)], expected, from_batches=pair.is_batched)


def in_order(history, pair):
    size, start, drop = history.batch_size(), history.random.choice([0, 0, 1, 3]), history.flag(0.3)
    found = pair.dataset.batches(size, start=start, drop_remainder=drop, workers=history.workers())
    stop = len(pair.rows) // size * size if drop else None
    assert_same(rows_in(found), pair.rows[start * size : stop], from_batches=True)


def by_ranks(history, pair):
    random, size, found, lengths = history.random, history.batch_size(), [], set()
    world_size, equal, drop = random.randint(1, 3), history.flag(0.5), history.flag(0.3)
    options = {"world_size": world_size, "equal_batches": equal, "drop_remainder": drop}
    options |= {
        "shuffle": history.shuffle(),
        "seed": random.randrange(5),
        "epoch": random.randrange(3),
    }
    print(size, options)
    for rank in range(world_size):
        start = random.randrange(3)
        whole = list(pair.dataset.batches(size, rank=rank, workers=history.workers(), **options))
        rest = pair.dataset.batches(
            size, rank=rank, start=start, workers=history.workers(), **options
        )
        assert_same(rows_in(rest), rows_in(whole[start:]))
        found += rows_in(whole)
        lengths.add(len(whole))
    known = {row["id"]: row for row in pair.rows}
    assert_same(found, [known[row["id"]] for row in found], from_batches=True)
    assert not Counter(row["id"] for row in found) - Counter(row["id"] for row in pair.rows)
    may_lose = (2 * world_size - 1) * size if drop else (world_size - 1) * equal
    assert len(pair.rows) - len(found) <= may_lose
    assert len(lengths) == 1 or not equal


def _noisy(batch, random):
    return batch | {"noise": random.integers(0, 2**40, len(batch["id"]))}


def with_a_random_map(history, pair):
    random, size, noisy = (
        history.random,
        history.batch_size(),
        pair.dataset.map(_noisy, random=True),
    )
    options = {"shuffle": history.shuffle(), "seed": 1, "epoch": random.randrange(2)}
    whole, start = list(noisy.batches(size, workers=1, **options)), random.randrange(3)
    rest = noisy.batches(size, workers=history.workers(), start=start, **options)
    assert_same(rows_in(rest), rows_in(whole[start:]))
    if pair.rows and not history.is_large:
        n, copy = (
            random.randrange(len(pair.rows)),
            tfr.write(history.new_path(), noisy, shard_records=3),
        )
        assert noisy[n]["noise"] == noisy.to_numpy()["noise"][n] == copy[n]["noise"]


def as_numpy(history, pair):
    assert_same(rows_in([pair.dataset.to_numpy()]), pair.rows, from_batches=True)


def _only(names, rows):
    return [{name: row[name] for name in names} for row in rows]


def as_pandas(history, pair):
    def is_exact(feature):
        """A frame has its own ways to show a missing float, time or text."""
        if feature.shape or isinstance(feature.dtype, str):
            return bool(feature.shape)
        return not feature.optional or feature.dtype.kind in "iub"

    frame, names = (
        pair.dataset.to_pandas(),
        [n for n, f in pair.dataset.schema.items() if is_exact(f)],
    )
    found = [{name: frame[name].iloc[n] for name in names} for n in range(min(len(frame), 80))]
    assert_same([*map(modelled, found)], _only(names, pair.rows[:80]), from_batches=True)


def as_arrow(history, pair):
    table = pytest.importorskip("pyarrow").table(pair.dataset)
    table.validate(full=True)
    dtypes = {name: str(feature.dtype) for name, feature in pair.dataset.schema.items()}
    names = [name for name, dtype in dtypes.items() if "time" not in dtype and dtype != "float16"]
    found = modelled(table.select(names).to_pylist())
    assert_same(found, _only(names, pair.rows), from_batches=pair.is_batched)


def as_a_copy(history, pair):
    pair._replace(dataset=tfr.write(history.new_path(), pair.dataset, **history.layout())).check()


READERS = [
    *(rows, indexing, in_order, in_order, by_ranks, by_ranks, with_a_random_map),
    *(as_numpy, as_pandas, as_arrow, as_a_copy),
]


def _is_hollow(value):
    """A ragged tensor cannot tell a missing value from one with an empty dimension."""
    return value is None or (
        isinstance(value, list) and all(item is not None and _is_hollow(item) for item in value)
    )


def by_tensorflow(history, pair):
    import tensorflow as tf

    from tfrecord_lite.tensorflow import to_dataset

    engine, shuffle = history.random.choice(["decoded", "native"]), history.shuffle()
    print(engine, shuffle)
    pipeline = to_dataset(pair.dataset, history.batch_size(), engine=engine, shuffle=shuffle)
    options = tf.data.Options()
    options.autotune.enabled = False  # It can pause after an epoch.
    found = rows_in(pipeline.with_options(options))
    listed = [n for n, f in pair.dataset.schema.items() if f.optional and None not in f.shape]
    expected = [r | {n: [] if r[n] is None else [r[n]] for n in listed} for r in pair.rows]
    if shuffle:
        found, expected = by_id(found), by_id(expected)
    for row, wanted in zip(found, expected, strict=True):
        row |= {n: value for n, value in wanted.items() if _is_hollow(value) and _is_hollow(row[n])}
    assert_same(found, expected, from_batches=True)


def by_torch(history, pair):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")
    from tfrecord_lite.torch import BatchDataset

    random, size, found = history.random, history.batch_size(), []
    options = {"shuffle": history.shuffle(), "seed": 3, "world_size": random.randint(1, 2)}
    processes = random.choice([0, 0, 0, 2])
    print(size, options, processes)

    def new_loader(rank):
        batches = BatchDataset(pair.dataset, size, rank=rank, **options)
        batches.set_epoch(2)
        return stateful.StatefulDataLoader(batches, batch_size=None, num_workers=processes)

    for rank in range(options["world_size"]):
        loader, batches, states = new_loader(rank), [], []
        for batch in loader:
            batches.append(batch)
            states.append(pickle.dumps(loader.state_dict()))
        assert len(batches) == len(loader)
        if batches:
            done, resumed = random.randrange(len(batches)), new_loader(rank)
            resumed.load_state_dict(pickle.loads(states[done]))
            assert_same(rows_in(resumed), rows_in(batches[done + 1 :]))
        found += rows_in(batches)
    assert_same(by_id(found), by_id(pair.rows), from_batches=True)
