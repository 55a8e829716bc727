import hashlib
import json
import os
import shutil
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfrecord_lite as tfr
from tests.helpers import (
    COMPRESSIONS,
    feature_values,
    flipped,
    foreign_file,
    framed,
    ids,
    plain,
    recorded_warnings,
    skip_unless_open_files_can_be_replaced,
)
from tfrecord_lite import Feature
from tfrecord_lite._codec.buffers import new_buffer
from tfrecord_lite._dataset.files.manifest import FORMAT_VERSION
from tfrecord_lite._schema.column import rows_of
from tfrecord_lite._storage import frame_reader
from tfrecord_lite.compat import train

CORPUS = os.environ.get("TFRECORD_LITE_CORPUS")


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("size", [1, 7, 64, 1000])
def test_batches_cross_blocks_and_shards(tmp_path, monkeypatch, compression, size):
    monkeypatch.setattr(frame_reader, "_SMALLEST_BLOCK", 30_000)
    monkeypatch.setattr(frame_reader, "_LARGEST_BLOCK", 30_000)
    random = np.random.default_rng(0)
    columns = {
        "id": np.arange(200),
        "large": random.integers(0, 255, (200, 40, 40), np.uint8),
        "tokens": [None if n % 5 == 0 else np.arange(n % 7) for n in range(200)],
        "some": [None if n % 3 else 0.5 for n in range(200)],
    }
    dataset = tfr.write(tmp_path, columns, shard_records=83, compression=compression)
    batches = list(dataset.batches(size))
    assert [len(batch["id"]) for batch in batches[:-1]] == [size] * (len(batches) - 1)
    rows = [row for batch in batches for row in rows_of(batch, len(batch["id"]))]
    assert plain(rows) == plain(dataset) == plain(rows_of(columns, 200))
    assert all(batch["large"].flags.writeable and batch["id"].flags.writeable for batch in batches)
    assert ids(dataset.batches(size, drop_remainder=True)) == list(range(200 // size * size))
    assert plain([dataset[-1], dataset[83]]) == plain([rows[199], rows[83]])
    with pytest.raises(IndexError):
        dataset[200]


def test_to_pandas_and_back(tmp_path):
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None], "Int32"),
            "t": pd.to_datetime(["2020-01-02", None]),
            "s": ["NA", None],
            "a": [np.float32([1, 2]), np.float32([3, 4])],
            "f": np.float32([np.nan, 1]),
        }
    )
    pd.testing.assert_frame_equal(tfr.write(tmp_path, frame).to_pandas(), frame)


@pytest.mark.parametrize("time", [np.datetime64("2020-01-02T03", "ms"), np.timedelta64(5, "s")])
def test_to_pandas_gives_nat_for_a_missing_time(tmp_path, time):
    column = tfr.write(tmp_path, [{"t": time}, {"t": None}]).to_pandas()["t"]
    assert (column.dtype, column[0], column[1] is pd.NaT) == (time.dtype, time, True)


def test_an_empty_dataset_keeps_its_schema(tmp_path):
    dataset = tfr.write(tmp_path, {"x": np.zeros((0, 3), "i2")})
    assert (len(dataset), list(dataset), list(dataset.batches(2, shuffle=True))) == (0, [], [])
    assert (dataset.to_numpy()["x"].shape, dataset.to_numpy()["x"].dtype) == ((0, 3), np.int16)


def test_foreign_inference(tmp_path):
    rows = [
        {
            "one": 1,
            "two": [1.0, 2.0],
            "any": np.ones(n, int),
            "some": b"x" if n else None,
            "fake": b"\x08\x01\x12\x00x",
        }
        | {"tensor": tfr.encode_tensor(np.ones((n, 2), "f8"))}
        for n in range(3)
    ]
    assert tfr.Dataset(foreign_file(tmp_path / "f", rows)).schema == {
        "one": Feature("int64"),
        "two": Feature("float32", (2,)),
        "any": Feature("int64", (None,)),
        "some": Feature("bytes", optional=True),
        "fake": Feature("bytes"),
        "tensor": Feature("float64", (None, 2), encoding="tensor"),
    }


def test_a_key_of_two_kinds_is_an_error_that_columns_avoids(tmp_path):
    path = foreign_file(tmp_path / "f", [{"id": 0, "x": 1}, {"id": 1, "x": 0.5}])
    with pytest.raises(tfr.SchemaError, match="record 1, feature 'x'.*float list.*int64 list"):
        list(tfr.Dataset(path))
    assert list(tfr.Dataset(path, columns=["id"])) == [{"id": 0}, {"id": 1}]
    with pytest.raises(tfr.SchemaError, match=r"'y'.*\['id', 'x'\]"):
        list(tfr.Dataset(path, columns=["y"]))


@pytest.mark.parametrize("late", [{"new": 1}, {"x": [1, 2]}, {"x": None}])
def test_a_record_that_contradicts_the_sample_gives_the_fix(tmp_path, late):
    tfr.limits.inference_bytes = 20_000
    rows = [{"id": n, "x": 1} for n in range(3000)]
    rows[1300] |= late
    path = foreign_file(tmp_path / "f", rows)
    seen = []
    with pytest.raises(tfr.SchemaError, match=r"record 1300, feature.*Schema\.infer"):
        seen.extend(tfr.Dataset(path).batches(512))
    assert ids(seen) == list(range(1300))
    assert len(list(tfr.Dataset(path, tfr.Schema.infer(tfr.Dataset(path))))) == 3000
    assert len(list(tfr.write(tmp_path / "copy", tfr.Dataset(path)))) == 3000


def test_the_sample_reaches_across_a_file_and_across_files(tmp_path):
    tfr.limits.inference_bytes = 40_000
    rows = [{"id": n, "late": 1 if n > 2900 else None} for n in range(3000)]
    assert "late" in tfr.Dataset(foreign_file(tmp_path / "_one", rows)).schema
    for part in range(30):
        foreign_file(tmp_path / f"part{part}", rows[100 * part :][:100])
    assert ids(tfr.Dataset(tmp_path).batches(999)) == list(range(3000))


def test_a_partial_schema_and_columns(tmp_path):
    rows = [{"h": n, "pixels": bytes(2 * n), "name": "é"} for n in range(1, 20)]
    schema = {"pixels": Feature("uint8", ("h", 2)), "name": Feature("str")}
    path = foreign_file(tmp_path / "f", rows)
    assert plain(tfr.Dataset(path, schema)[1]) == {"h": 2, "pixels": [[0, 0], [0, 0]], "name": "é"}
    only = tfr.Dataset(path, schema, columns=["pixels"])
    assert (list(only.to_numpy()), only.schema["pixels"].shape) == (["pixels"], (None, 2))
    assert only.to_numpy()["pixels"].lengths.tolist() == list(range(1, 20))


@pytest.mark.parametrize("encoding", ["raw", "raw_steps"])
def test_a_schema_that_would_misread_raw_bytes_gets_a_warning(tmp_path, encoding):
    written = Feature("int16", (2, 1), encoding=encoding)
    for split in "ab":
        tfr.write(tmp_path / split, {"x": [[[-1], [2]]], "y": [1]}, schema={"x": written})
    both = [tmp_path / "a", tmp_path / "b"]
    with recorded_warnings() as caught:
        tfr.Dataset(both, {"x": Feature("uint16", (2, 1), encoding=encoding)})
    (said,) = [str(each.message) for each in caught]
    assert f"feature 'x': it was written as {written}, and the schema says uint16." in said

    with recorded_warnings() as caught:
        flat = Feature("int16", (None,), encoding=encoding, optional=True)
        tfr.Dataset(both, {"x": flat, "y": Feature("uint8"), "z": Feature("int8", default=0)})
        tfr.Dataset(both, {"x": Feature("bytes")})
    assert not caught


def test_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in (10, 2, 1):
        tfr.write(f"a/train.tfrecords_{number}", {"id": np.uint8([number])})
    for side_file in ("_SUCCESS", ".x.crc", "train.tfrecords_1.idx", "info.json", "README.md"):
        Path("a", side_file).write_text("not records")
    for paths in ("a", "a/train*", "a/*", "*/*.tfrecord*", "**/train*", Path("a")):
        dataset = tfr.Dataset(paths)
        assert (ids(dataset.batches(9)), dataset.schema["id"].dtype) == ([1, 2, 10], np.uint8)
    dataset = tfr.Dataset(["a/train.tfrecords_10", Path("a/train.tfrecords_2")])
    monkeypatch.chdir("a")
    assert ids(dataset.batches(9)) == [10, 2]
    Path("empty").mkdir()
    for nothing in ("*.tfr", "absent", "empty", []):
        with pytest.raises(FileNotFoundError):
            tfr.Dataset(nothing)


def test_a_bad_record_among_small_files_is_placed_in_its_own(tmp_path):
    for number in range(30):
        foreign_file(
            tmp_path / f"{number}", [{"id": number}, b"\xff" if number == 20 else {"id": 0}]
        )
    seen = []
    with pytest.raises(tfr.DecodeError, match="20, record 1: "):
        seen.extend(iter(tfr.Dataset(tmp_path)))
    assert len(seen) == 41


def test_a_damaged_shard_is_never_passed_over(tmp_path):
    foreign_file(tmp_path / "part-0", [{"id": 0}])
    (tmp_path / "part-1").write_bytes(b"\xff" * 40)
    with pytest.raises(tfr.CorruptRecordError, match="part-1"):
        list(iter(tfr.Dataset(tmp_path)))


@pytest.fixture
def sharded(tmp_path):
    dataset = tfr.write(
        tmp_path, {"id": np.arange(30, dtype="i2")}, shard_records=10, metadata={"k": 1}
    )
    return [Path(file) for file in dataset.files]


def test_a_glob_or_one_shard_finds_the_folders_manifest(tmp_path, sharded):
    for paths in (sharded[1], tmp_path / "part-*1-of*"):
        dataset = tfr.Dataset(paths)
        assert (dataset.schema["id"].dtype, dataset.metadata, dataset[0]) == (
            "i2",
            {"k": 1},
            {"id": 10},
        )
    (tmp_path / "_manifest.json").unlink()
    assert ids(tfr.Dataset(tmp_path).batches(7)) == list(range(30))


@pytest.mark.parametrize("pattern", ["", "*.tfrecord"])
@pytest.mark.parametrize("fault", ["missing", "does not list", "truncated", "not the records"])
def test_the_manifest_shows_up_bad_shards(tmp_path, sharded, fault, pattern):
    if fault == "missing":
        sharded[1].unlink()
    elif fault == "does not list":
        shutil.copy(sharded[1], tmp_path / "left-over.tfrecord")
    else:
        sharded[1].write_bytes(sharded[2].read_bytes()[: 62 if fault == "truncated" else None])
    with pytest.raises(tfr.CorruptRecordError, match=fault):
        list(tfr.Dataset(tmp_path / pattern))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m.update(format_version=FORMAT_VERSION + 1), "Upgrade"),
        (lambda m: m.pop("shards"), "damaged"),
        (lambda m: m["shards"][0].update(name="../outside.tfrecord"), "plain file name"),
        (lambda m: m["shards"][0].update(name="/outside"), "plain file name"),
        (lambda m: m["shards"][0].update(staged="../x"), "plain file name"),
        (lambda m: m.update(replaced=["../x"]), "plain file name"),
        (lambda m: m["shards"][0].update(records=10**15), "do not fit"),
        (lambda m: m["schema"]["id"].update(dtype="object"), "dtype"),
        (lambda m: m.update(metadata={"a": json.loads("[" * 100 + "]" * 100)}), "manifest_depth"),
        (lambda m: m.update(metadata={"a": "x" * 10**5}), "manifest_bytes"),
    ],
)
def test_bad_manifests(tmp_path, sharded, change, words):
    tfr.limits.manifest_bytes = 10**5
    path = tmp_path / "_manifest.json"
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))
    with pytest.raises(tfr.TFRecordError, match=f"_manifest.json.*{words}"):
        tfr.Dataset(tmp_path)


def test_a_cut_manifest_is_an_error_that_repair_gets_past(tmp_path, sharded, tmp_path_factory):
    (tmp_path / "_manifest.json").write_text('{"format_version": 1, "sha')
    with pytest.raises(tfr.TFRecordError, match="damaged"):
        tfr.Dataset(tmp_path)
    assert tfr.repair(tmp_path, tmp_path_factory.mktemp("out")).records == 30


def test_a_dataset_that_is_replaced_while_open_is_never_mixed(tmp_path):
    skip_unless_open_files_can_be_replaced()
    rows = iter(tfr.write(tmp_path, {"x": np.zeros((3, 10**5), "u1")}, shard_records=1))
    next(rows)
    tfr.write(tmp_path, {"x": np.ones((3, 10**5), "u1")}, shard_records=1, overwrite=True)
    with pytest.raises(tfr.TFRecordError, match="replaced"):
        list(rows)


def test_random_access_names_the_bad_record(tmp_path):
    path = tmp_path / "f"
    path.write_bytes(
        flipped(framed(*(tfr.encode_example({"id": n}) for n in range(99))), 8 * (31 * 50 + 20))
    )
    dataset, seen = tfr.Dataset(path), []
    assert dataset[51] == {"id": 51}
    with pytest.raises(tfr.CorruptRecordError, match="record 50, offset 1550: the payload"):
        dataset[50]
    with pytest.raises(tfr.CorruptRecordError, match="record 50, offset 1550: the payload"):
        seen.extend(dataset[::-1].batches(10))
    assert ids(seen) == list(range(98, 50, -1))


def test_stats():
    values = np.random.default_rng(0).normal(1e9, 1, (70_000, 2))
    values[::7, 0] = np.nan
    found = tfr.stats({"x": values, "r": [[1, 3], None] * 35_000, "s": ["a"] * 70_000})
    assert (found["x"]["count"], found["x"]["missing"]) == (130_000, 10_000)
    assert (found["x"]["min"], found["x"]["max"]) == (np.nanmin(values), np.nanmax(values))
    assert found["x"]["mean"] == pytest.approx(np.nanmean(values), abs=1e-5)
    assert found["x"]["std"] == pytest.approx(np.nanstd(values), rel=1e-6)
    assert list(found["r"].values())[:7] == [70_000, 35_000, 0, 1, 3, 2, 1]
    assert list(found["r"])[7:] == ["quantiles", "histogram", "estimated"]
    assert (found["s"]["count"], found["s"]["mean"]) == (70_000, None)


def flat(value):
    return [x for item in value for x in flat(item)] if isinstance(value, list) else [value]


@pytest.mark.skipif(CORPUS is None, reason="TFRECORD_LITE_CORPUS is not set")
def test_the_corpus_of_real_files():
    entries = [
        e for e in json.loads(Path(CORPUS, "manifest.json").read_text()) if e["payload"] != "index"
    ]
    assert entries
    for entry in entries:
        path = Path(CORPUS, entry["file"])
        records = list(tfr.read_records(path))
        digest = hashlib.sha256(b"".join(len(r).to_bytes(8, "little") + r for r in records))
        assert (len(records), digest.hexdigest()) == (entry["records"], entry["records_sha256"])
        assert tfr.verify(path).ok
        if entry["payload"] not in ("example", "sequence_example"):
            with pytest.raises(tfr.DecodeError):
                list(tfr.Dataset(path))
            continue
        for row, record in zip(plain(tfr.Dataset(path)), records, strict=True):
            message = train.SequenceExample.FromString(record)
            expected = {n: feature_values(f) for n, f in message.context.feature.items()}
            for name, steps in message.feature_lists.feature_list.items():
                expected[name] = flat([feature_values(step) or [] for step in steps.feature])
            found = {name: flat(value) for name, value in row.items() if value is not None}
            assert found == {n: values for n, values in expected.items() if values is not None}


@pytest.mark.parametrize("read", [iter, lambda dataset: dataset.batches(100)])
def test_a_block_is_let_go_before_the_next_is_read(tmp_path, monkeypatch, read):
    columns = {"x": np.ones((6000, 1000), "f4"), "id": np.arange(6000)}
    dataset, buffers, held = tfr.write(tmp_path, columns), [], []

    def watched_buffer(size):
        held.append(sum(buffer() is not None for buffer in buffers))
        data = new_buffer(size)
        if size >= 2**20:
            buffers.append(weakref.ref(data.base))
        return data

    monkeypatch.setattr("tfrecord_lite._storage.read_buffer.new_buffer", watched_buffer)
    assert sum(np.sum(each["id"]) for each in read(dataset)) == sum(range(6000))
    assert len(buffers) > 3
    assert max(held) == 0
