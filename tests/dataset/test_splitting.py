"""`split` with `stratify` and `stable`, and appends to the parts of a split."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import ids

SHARES = {"train": 0.8, "test": 0.2}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ids_of(parts):
    return [ids(part.batches(999)) for part in parts]


def test_a_seed_keeps_its_stratified_and_its_stable_parts():
    dataset = tfr.write(
        "a", {"id": range(20), "y": np.arange(20) % 3, "who": list("abcdefghij") * 2}
    )
    assert ids_of(dataset.split([0.5, 0.3, 0.2], seed=7, stratify="y")) == [
        [0, 1, 5, 6, 8, 10, 11, 13, 15, 16],
        [2, 4, 7, 9, 14, 18],
        [3, 12, 17, 19],
    ]
    assert ids_of(dataset.split([0.5, 0.3, 0.2], seed=7, by="who", stable=True)) == [
        [2, 4, 9, 12, 14, 19],
        [0, 5, 10, 15],
        [1, 3, 6, 7, 8, 11, 13, 16, 17, 18],
    ]
    assert ids_of(dataset.split([0.5, 0.5], by="id", stable=True)) == [
        [3, 4, 7, 9, 10, 14, 15, 17, 18, 19],
        [0, 1, 2, 5, 6, 8, 11, 12, 13, 16],
    ]


@given(
    st.lists(st.sampled_from([0, 0, 0, 1, 1, 2, 3, 4, 5, None]), min_size=1, max_size=60),
    st.lists(st.integers(0, 9), min_size=1, max_size=4).filter(any),
    st.integers(0, 99),
)
def test_each_part_has_its_share_of_each_class(labels, weights, seed):
    columns, schema = (
        {"id": range(len(labels)), "y": labels},
        {"y": tfr.Feature("i1", optional=True)},
    )
    shares = np.divide(weights, sum(weights))
    dataset = tfr.write("a", columns, schema=schema, overwrite=True)
    parts = ids_of(dataset.split(shares, seed=seed, stratify="y"))
    assert sorted(n for part in parts for n in part) == list(range(len(labels)))
    for part, share in zip(parts, shares, strict=True):
        assert abs(len(part) - share * len(labels)) < 2
        for label in set(labels):
            assert abs([labels[n] for n in part].count(label) - share * labels.count(label)) < 1


def test_a_stable_part_depends_on_the_value_alone():
    def in_test(values, **options):
        rows = [{"g": value, "id": int(value)} for value in values]
        dataset = tfr.convert(rows, "a", overwrite=True, **options)
        return set(ids_of(dataset.split([0.8, 0.2], by="g", stable=True))[1])

    whole = in_test(list(range(1000)))
    assert 160 < len(whole) < 240
    some = list(range(100))[::-3]
    for values in (some, np.int8(some), np.float32(some), list(map(str, some))):
        assert in_test(values) == whole & set(some)
    assert in_test(some, label="g") == whole & set(some)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "id", "stratify": "id"}, "cannot go with"),
        ({"stable": True}, "needs by="),
        ({"stratify": "x"}, "needs a scalar"),
        ({"stratify": "absent"}, "no such feature"),
    ],
)
def test_what_a_split_refuses(options, words):
    with pytest.raises(ValueError, match=words):
        tfr.write("a", {"id": [1], "x": [[1, 2]]}).split([1], **options)


def test_the_flags(run):
    dataset = tfr.write("a", {"id": range(50), "y": np.arange(50) % 5})
    for flags, options in [
        ("--stratify y", {"stratify": "y"}),
        ("--split-by id --stable", {"by": "id", "stable": True}),
    ]:
        run(f"convert a -o out --overwrite --split train=0.8,test=0.2 --seed 3 {flags}")
        written = [tfr.Dataset("out", split=name) for name in SHARES]
        assert ids_of(written) == ids_of(dataset.split([0.8, 0.2], seed=3, **options))
        assert "needs --split" in run(f"convert a -o other {flags}", 2).err


def test_appends_draw_anew_and_keep_the_shares():
    for day in range(15):
        hours = tfr.convert({"id": range(24)}, "hours", split=SHARES, append=True)
        pairs = tfr.convert({"id": [day, -day]}, "pairs", split=SHARES, append=True)
    assert len(set(ids(hours["test"].batches(99)))) > 18
    assert [len(parts["test"]) for parts in (hours, pairs)] == [72, 6]


def test_an_append_never_divides_a_group():
    options = {"split": SHARES, "split_by": "id", "append": True}
    for stop in (30, 33, 50):
        parts = ids_of(tfr.convert({"id": range(stop)}, "stable", stable=True, **options).values())
    assert not set(parts[0]) & set(parts[1])
    tfr.convert({"id": range(30)}, "a", **options)
    tfr.convert({"id": range(30, 40)}, "a", **options)
    for out, more in [("a", {}), ("stable", {"stable": True, "seed": 1})]:
        before = len(tfr.Dataset(out, split="all"))
        with pytest.raises(tfr.SchemaError, match=r"the group .* would be in .* stable=True"):
            tfr.convert({"id": range(33)}, out, **options, **more)
        assert len(tfr.Dataset(out, split="all")) == before


def test_the_parts_of_a_random_map_have_their_own_values():
    dataset = tfr.write("a", {"id": range(10)})
    noisy = dataset.map(lambda b, random: b | {"x": random.random(len(b["id"]))}, random=True)
    parts = tfr.convert(noisy, "out", split=SHARES).values()
    assert {r["id"]: r["x"] for part in parts for r in part} == {r["id"]: r["x"] for r in noisy}


def test_a_rare_class_gets_its_share_over_many_appends():
    for _ in range(10):
        columns = {"y": np.array(list("aaabc")), "id": np.arange(5)}
        parts = tfr.convert(columns, "a", label="y", split=SHARES, stratify="y", append=True)
    assert tfr.stats(parts["test"])["y"]["classes"] == {"a": 6, "b": 2, "c": 2}
