"""`pad`, `mix` and `bucket_by`."""

from collections import Counter
from fractions import Fraction
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import ids, plain
from tfrecord_lite._loader.mixture import rows_given


def rows_in(batches):
    columns = map(plain, batches)
    return [
        dict(zip(b, row, strict=True)) for b in columns for row in zip(*b.values(), strict=True)
    ]


@pytest.mark.parametrize(
    ("count", "size", "ranks"), [(103, 25, 4), (101, 25, 4), (3, 4, 5), (8, 4, 1)]
)
@pytest.mark.parametrize("options", [{}, {"shuffle": "blocks", "seed": 0}, {"bucket_by": "ids"}])
def test_with_pad_every_record_counts_once(make, count, size, ranks, options):
    ds, rows = make(103)[:count], []
    for rank in range(ranks):
        loader = tfr.Loader(ds, size, pad="valid", rank=rank, world_size=ranks, **options)
        batches = list(loader)
        assert len(batches) == len(loader) == -(-count // (size * ranks))
        assert {len(column) for batch in batches for column in batch.values()} == {size}
        rows += rows_in(batches)
    whole = rows_in([ds.to_numpy()])
    real = [row for row in rows if row.pop("valid")]
    assert sorted(real, key=lambda row: row["id"]) == whole
    assert all(row == whole[row["id"]] for row in rows)


def test_repeated_rows_share_nothing(ds):
    (batch,) = ds[5:6].batches(3, pad="valid")
    batch["grid"][0] += 1
    assert batch["grid"][1].tolist() == [[5], [5]]


@given(
    st.lists(st.integers(1, 1000), min_size=1, max_size=9), st.integers(1, 40), st.integers(0, 900)
)
def test_the_schedule_keeps_each_share_and_starts_anywhere(weights, size, start):
    totals = np.array(list(islice(rows_given(weights, size, 0), start + 20)))
    rows = np.arange(len(totals)) * size
    assert (totals.sum(1) == rows).all() and (np.diff(totals, axis=0) >= 0).all()
    assert (abs(totals * sum(weights) - np.outer(rows, weights)) < sum(weights)).all()
    assert list(islice(rows_given(weights, size, start), 20)) == totals[start:].tolist()


@pytest.fixture
def three(make):
    return [make(50), make(7, first=1000, compression="gzip"), make(90, first=2000)[::2]]


@pytest.mark.parametrize("mix", [[3, 1, 2], [0.7, 0.01, 0.29], [1, 0, 1]])
@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_a_mix_keeps_its_shares_and_each_has_its_own_epochs(three, mix, shuffle):
    options = {"shuffle": shuffle, "seed": 3, "rank": 1, "world_size": 2}
    loader, given = tfr.Loader(three, 8, mix=mix, repeat=True, **options), Counter()
    batches, shares = list(islice(loader, 60)), [Fraction(str(weight)) for weight in mix]
    for done, batch in enumerate(batches, 1):
        given.update(batch["id"] // 1000)
        assert all(abs(given[n] - 8 * done * shares[n] / sum(shares)) < 1 for n in range(3))
    for number, ds in enumerate(three):
        own = [row for row in rows_in(batches) if row["id"] // 1000 == number]
        options["seed"] = 3 + (number << 64)
        epochs = (batch for epoch in range(60) for batch in ds.batches(9, epoch=epoch, **options))
        assert own == rows_in(epochs)[: len(own)]


@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_datasets_of_one_size_are_not_shuffled_alike(ds, shuffle):
    loader = tfr.Loader([ds, ds], 40, mix=[1, 1], shuffle=shuffle, seed=0, repeat=True)
    numbers = next(iter(loader))["id"]
    assert (numbers[::2] == numbers[1::2]).sum() < 4


@pytest.mark.parametrize("mix", [{0: 0.9, 1: 0.1}, {3, 1}, "12"])
def test_weights_are_a_list(ds, mix):
    with pytest.raises(ValueError, match="mix must list a weight"):
        tfr.Loader([ds, ds], 4, mix=mix, repeat=True)


def test_balanced_classes_are_spread_through_each_batch(ds):
    views = [ds.filter(lambda b, rare=rare: (b["id"] % 10 == 0) == rare) for rare in (True, False)]
    batch = next(iter(tfr.Loader(views, 8, mix=[1, 1], repeat=True, pad="valid")))
    assert (batch["id"] % 10 == 0).tolist() == [True, False] * 4 and batch["valid"].all()


def test_what_cannot_be_mixed(ds, tmp_path):
    def mixed(datasets, mix=(1, 1), **options):
        return next(iter(tfr.Loader(datasets, 4, mix=mix, **{"repeat": True} | options)))

    for weights in ([1], [1, -1], [0, 0], [1, float("nan")], 3):
        with pytest.raises(ValueError, match="a weight for each of the 2"):
            mixed([ds, ds], weights)
    with pytest.raises(ValueError, match="needs repeat=True"):
        mixed([ds, ds], repeat=False)
    with pytest.raises(ValueError, match="go together"):
        mixed([ds, ds], None)
    with pytest.raises(ValueError, match="dataset 1 of the mix has no records for rank 0"):
        mixed([ds, ds[:1]], world_size=2)
    with pytest.raises(
        tfr.SchemaError, match=r"'id'.*int64.* in dataset 0.*float64.* in dataset 1"
    ):
        mixed([ds, ds.map(lambda batch: batch | {"id": batch["id"] / 2})])
    with pytest.raises(tfr.SchemaError, match="absent in dataset 0"):
        mixed([ds, ds.map(lambda batch: batch | {"more": batch["id"]})])
    labelled = [
        tfr.write(
            tmp_path / names[0], {"label": [0, 1]}, metadata={"class_names": {"label": names}}
        )
        for names in (["cat", "dog"], ["dog", "cat"])
    ]
    with pytest.raises(tfr.SchemaError, match="other classes"):
        mixed(labelled)


@pytest.mark.parametrize(
    ("name", "length"),
    [("ids", len), ("text", lambda text: len(text or "")), ("grid", len)],
)
def test_each_run_of_64_batches_is_sorted_and_shuffled(make, name, length):
    ds = make(301)
    batches, plainly = list(tfr.Loader(ds, 2, bucket_by=name)), list(ds.batches(2))
    assert [len(batch["id"]) for batch in batches] == [2] * 150 + [1]
    for first in (0, 64, 128):
        run, expected = batches[first : first + 64], rows_in(plainly[first : first + 64])
        expected.sort(key=lambda row: length(row[name]))
        pairs = [expected[place : place + 2] for place in range(0, len(expected), 2)]
        found = [rows_in([batch]) for batch in run]
        assert found != pairs and sorted(found, key=pairs.index) == pairs


@pytest.mark.parametrize("size", [32, 256])
def test_buckets_leave_little_of_a_padded_batch_empty(tmp_path, size):
    lengths = np.random.default_rng(0).lognormal(3, 0.8, 128 * size).astype(int) + 1
    splits = np.append(0, lengths.cumsum())
    ds = tfr.write(tmp_path / "d", {"ids": tfr.Ragged(np.ones(splits[-1], "u1"), splits)})
    empty = {
        name: np.mean(
            list(tfr.Loader(ds, size, bucket_by=name, finish=lambda b: 1 - b["ids"].mask().mean()))
        )
        for name in (None, "ids")
    }
    assert empty["ids"] < 0.15 and empty[None] > 0.6


@pytest.mark.parametrize(
    "options", [{"mix": [5, 1, 3]}, {"bucket_by": "ids"}, {"mix": [5, 1, 3], "bucket_by": "text"}]
)
@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_they_resume_at_any_step(make, three, options, shuffle):
    def noisy(batch, random):
        return batch | {"noise": random.random(len(batch["id"]))}

    datasets = [each.map(noisy, random=True) for each in (make(150), *three[1:])]
    data = datasets if "mix" in options else datasets[0]
    first, second = (tfr.Loader(data, 2, shuffle=shuffle, repeat=True, **options) for _ in range(2))
    steps = [(plain(batch), first.state_dict()) for batch in islice(first, 170)]
    assert len({row["noise"] for row in rows_in(batch for batch, _ in steps)}) == 340
    for done in (0, 62, 63, 64, len(first) - 1, len(first), 160):
        second.load_state_dict(steps[done][1])
        assert plain(list(islice(second, 9))) == [batch for batch, _ in steps[done + 1 :][:9]]


def test_a_seed_keeps_its_order(three):
    """A saved state must mean the same batches in every later release."""
    loader = tfr.Loader(
        three, 3, shuffle="blocks", seed=7, repeat=True, mix=[3, 1, 2], bucket_by="ids"
    )
    assert ids(islice(loader, 4)) == [
        2022,
        44,
        21,
        2014,
        1002,
        2042,
        34,
        39,
        1005,
        2056,
        1003,
        2038,
    ]
