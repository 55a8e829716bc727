import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import foreign_file, ids, plain
from tfrecord_lite import Feature, testing


@pytest.fixture(params=[None, "gzip"])
def dataset(request, tmp_path):
    columns = {
        "id": np.arange(50),
        "label": np.arange(50) % 2,
        "tokens": [[n] * (n // 20) for n in range(50)],
        "note": ["a"] * 49 + [None],
    }
    options = {"metadata": {"class_names": ["no", "yes"]}, "compression": request.param}
    return tfr.write(tmp_path / "data", columns, shard_records=7, **options)


def noisy(batch, random):
    return {"id": batch["id"], "noise": random.random(len(batch["id"]))}


@given(testing.schemas(max_features=4), st.data())
def test_a_function_that_changes_nothing_changes_nothing(tmp_path_factory, schema, data):
    columns = data.draw(testing.columns(schema, max_size=7))
    dataset = tfr.write(tmp_path_factory.mktemp("data"), columns, schema=schema)
    for mapped in (
        dataset.map(dict),
        dataset.map(dict, schema=schema),
        dataset.map(lambda batch, _: batch, random=True),
    ):
        assert plain(mapped) == plain(dataset)
        assert plain(list(mapped.batches(3))) == plain(list(dataset.batches(3)))


@pytest.mark.process
def test_a_mapped_dataset_is_a_whole_one(dataset, tmp_path):
    mapped = dataset.map(lambda b: b | {"third": b["id"] / 3, "pad": b["tokens"].padded(length=2)})
    assert mapped.schema == {
        **dataset.schema,
        "third": Feature("float64"),
        "pad": Feature("int64", 2),
    }
    assert (mapped[49]["third"], mapped[::-1][0]["pad"].tolist()) == (49 / 3, [49, 49])
    assert list(mapped.records()) == list(dataset.records())
    assert tfr.stats(mapped, ["third"])["third"]["max"] == 49 / 3
    assert plain(pickle.loads(pickle.dumps(mapped))) == plain(mapped)
    copy = tfr.write(tmp_path / "copy", mapped, workers=2, shard_records=9)
    assert (plain(copy), copy.class_names) == (plain(mapped), {"label": ["no", "yes"]})
    assert plain(mapped[:0].to_numpy()) == {name: [] for name in mapped.schema}
    assert [len(part) for part in mapped.split([0.6, 0.4], by="third")] == [30, 20]


def test_the_function_gets_each_batch_once_and_only_the_chosen_columns(dataset):
    calls = []

    def spy(batch):
        calls.append((list(batch), len(batch["id"])))
        return batch

    mapped = tfr.Dataset(dataset.files, columns=["id"]).map(spy, schema={"id": Feature("int8")})
    assert calls == []
    assert {batch["id"].dtype for batch in mapped.batches(16, shuffle=True)} == {np.dtype("int8")}
    assert calls == [(["id"], 16)] * 3 + [(["id"], 2)]


@pytest.mark.parametrize("shuffle", [False, True])
def test_random_values_are_fixed_by_seed_epoch_and_place(dataset, shuffle):
    mapped = dataset.map(noisy, random=True)

    def noise(**options):
        return [b["noise"].tolist() for b in mapped.batches(8, shuffle=shuffle, **options)]

    whole = noise(seed=1, epoch=2)
    assert whole[3:] == noise(seed=1, epoch=2, start=3)
    others = [noise(seed=1), noise(seed=2, epoch=2), noise(), noise()]
    values = [value for each in (whole, *others) for batch in each for value in batch]
    assert len(set(values)) == 250
    shards = [mapped.shard(n, 2).batches(8, shuffle=shuffle, seed=1) for n in range(2)]
    assert len({value for each in shards for batch in each for value in batch["noise"]}) == 50
    ranks = [noise(seed=1, rank=rank, world_size=2) for rank in range(2)]
    assert len({value for each in ranks for batch in each for value in batch}) == 50


@pytest.mark.process
def test_a_rows_random_values_go_by_its_position(dataset, tmp_path):
    twice = dataset.select([*range(50)] * 2).map(noisy, random=True)
    mapped = twice.map(lambda b, random: b | {"more": random.random(len(b["id"]))}, random=True)
    rows = plain(mapped)
    assert len({row[name] for row in rows for name in ("noise", "more")}) == 200
    assert [plain(mapped[n]) for n in (0, 77, -1)] == [rows[0], rows[77], rows[-1]]
    assert mapped.to_numpy()["more"].tolist() == [row["more"] for row in rows]
    for workers in (1, 2):
        assert (
            plain(tfr.write(tmp_path / str(workers), mapped, workers=workers, shard_records=9))
            == rows
        )


def test_changed_labels_lose_their_names(dataset, tmp_path):
    assert dataset.map(lambda batch: {"y": batch["label"]}).class_names == {"y": ["no", "yes"]}
    sorted_by_class = dataset.select([*range(0, 50, 2), *range(1, 50, 2)])
    assert sorted_by_class.map(lambda batch: {"label": 2 * batch["label"]}).class_names == {}

    def in_place(batch):
        batch["label"] ^= 1
        return batch

    for function in (lambda batch: {"label": 1 - batch["label"]}, in_place):
        swapped = dataset.map(function)
        assert swapped.class_names == {}
        assert tfr.write(tmp_path / "copy", swapped, overwrite=True).class_names == {}


def test_lists_keep_the_freedom_of_what_they_replace(dataset):
    def function(batch):
        notes = [note and note.upper() for note in batch["note"]]
        return {"note": notes, "tokens": [row + 1 for row in batch["tokens"]]}

    assert plain(dataset.map(function)[49]) == {"note": None, "tokens": [50, 50]}


def test_a_result_that_does_not_fit_is_an_error(dataset):
    def padded(batch):
        return {"tokens": batch["tokens"].padded()}

    with pytest.raises(tfr.SchemaError, match="record 6, feature 'tokens'.*does not fit.*schema="):
        list(dataset.map(padded).batches(10))
    free = dataset.map(padded, schema={"tokens": Feature("int64", (None,))})
    assert free[49]["tokens"].tolist() == [49, 49]
    with pytest.raises(tfr.SchemaError, match="outside the range of int8"):
        list(dataset.map(lambda b: {"id": b["id"] * 3}, schema={"id": Feature("int8")}))
    with pytest.raises(tfr.SchemaError, match="'label'.*the schema lacks it"):
        dataset.map(dict, schema={"id": Feature("int64")})[0]
    with pytest.raises(tfr.SchemaError, match="15 rows for a batch of 16"):
        dataset.map(lambda batch: {"id": batch["id"][1:]})
    with pytest.raises(TypeError, match="dict of columns"):
        dataset.map(lambda batch: (batch["id"], batch["label"]))
    with pytest.raises(ZeroDivisionError):
        list(dataset.map(lambda batch: 1 // 0, schema=dataset.schema))


def test_a_sampled_schema_is_widened_under_a_map(tmp_path):
    rows = [{"id": n, "x": bytes(2**12)} for n in range(2000)]
    rows[1001] = {"id": 1001}
    tfr.limits.inference_bytes = 2**12
    mapped = tfr.Dataset(foreign_file(tmp_path / "a", rows)).map(lambda b: b | {"id": -b["id"]})
    assert not mapped.schema["x"].optional
    assert (mapped.to_numpy()["x"][1001], ids([mapped.to_numpy()])[1001]) == (None, -1001)


def test_resuming_notices_another_function(dataset, tmp_path):
    def adding(amount):
        return dataset.map(lambda batch: {"id": batch["id"] + amount})

    def crash(batch):
        if batch["id"][-1] > 40 and not (tmp_path / "again").exists():
            raise RuntimeError
        return batch

    options = {"resume": True, "shard_records": 10, "transform": crash}
    with pytest.raises(RuntimeError):
        tfr.write(tmp_path / "out", adding(1), **options)
    (tmp_path / "again").touch()
    with pytest.raises(tfr.TFRecordError, match="the source changed"):
        tfr.write(tmp_path / "out", adding(2), **options)
    assert ids([tfr.write(tmp_path / "out", adding(1), **options).to_numpy()]) == list(range(1, 51))


def test_the_function_may_fill_one_buffer_again(dataset):
    buffer = np.zeros(50, np.int64)

    def function(batch):
        return {"id": np.add(batch["id"], 0, out=buffer[: len(batch["id"])])}

    assert ids(list(dataset.map(function).batches(8))) == list(range(50))


def test_a_column_that_is_handed_on_twice_is_two_columns(dataset):
    twice = dataset.map(lambda b: {"x": b["id"], "y": b["id"], "a": b["tokens"], "b": b["tokens"]})
    batch = next(twice[48:].batches(2))
    batch["x"] += 1
    batch["a"].values += 1
    assert plain([batch["y"], batch["b"]]) == [[48, 49], [[48, 48], [49, 49]]]


@pytest.mark.parametrize(("word", "empty"), [("a", ""), (b"a", b"")])
def test_padded_text_holds_only_text(tmp_path, word, empty):
    words = tfr.write(tmp_path, {"words": [[word], [word, word]]}).to_numpy()["words"]
    assert words.padded().tolist() == [[word, empty], [word, word]]
