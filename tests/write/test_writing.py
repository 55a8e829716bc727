import fnmatch
import gzip
import os
from pathlib import Path

import h5py
import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import COMPRESSIONS, foreign_file, framed, ids, plain, python, small_chunks, tree
from tfrecord_lite import Feature
from tfrecord_lite._encoding.decoder import Decoder


def test_every_kind_of_data_gives_the_same_bytes(tmp_path):
    columns = {"id": np.arange(50), "x": np.arange(150, dtype="f4").reshape(50, 3)}
    rows = [{name: column[n] for name, column in columns.items()} for n in range(50)]
    options = {"shard_records": 20, "compression": "GZIP"}
    dataset = tfr.write(tmp_path / "arrays", columns, **options)
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.update(columns)
        kinds = [
            {name: file[name] for name in columns},
            rows,
            iter(rows),
            dataset,
            dataset.to_pandas(),
        ]
        for number, data in enumerate(kinds):
            tfr.write(tmp_path / str(number), data, **options)
            assert tree(tmp_path / str(number)) == tree(tmp_path / "arrays")
    with tfr.Writer(tmp_path / "writer", **options) as writer:
        writer.write(rows[0])
        writer.write_batch({name: column[1:49] for name, column in columns.items()})
        writer.write(rows[49])
    assert tree(tmp_path / "writer") == tree(tmp_path / "arrays")
    assert list(tree(tmp_path / "arrays"))[:2] == [
        "_manifest.json",
        "part-00000-of-00003.tfrecord.gz",
    ]


@pytest.mark.process
def test_the_same_bytes_in_every_process(tmp_path):
    code = "import sys, tfrecord_lite as t; "
    code += "t.write(sys.argv[1], {k: [1] for k in 'zebra'}, compression='gzip')"
    for seed in "12":
        python("-c", code, tmp_path / seed, env={**os.environ, "PYTHONHASHSEED": seed}, check=True)
    assert tree(tmp_path / "1") == tree(tmp_path / "2")


@pytest.mark.parametrize("streamed", [False, True])
def test_shard_bytes_is_a_limit_that_is_mostly_used(tmp_path, streamed):
    random = np.random.default_rng(0)
    rows = [{"x": random.bytes(size)} for size in random.integers(100, 900, 600)]
    dataset = tfr.write(tmp_path, iter(rows) if streamed else rows, shard_bytes="20kB")
    sizes = [os.path.getsize(file) for file in dataset.files]
    assert (min(sizes[:-1]) > 10_000, max(sizes) <= 20_000) == (True, True)
    assert list(dataset) == rows


def test_shard_names(tmp_path):
    columns = {"name": ["a.1", "b", "é"], "n": [5, 6, 7]}
    dataset = tfr.write(
        tmp_path / "ok", columns, shard_records=2, shard_name="{name}-{n:02}-{index}of{count}.gz"
    )
    assert [Path(file).name for file in dataset.files] == ["a.1-05-0of2.gz", "é-07-1of2.gz"]
    assert gzip.decompress(Path(dataset.files[0]).read_bytes())
    for bad in ("../{index}", "same", "{missing}", "_manifest.json", "{name.upper}", "{name}/{n}"):
        with pytest.raises(ValueError, match="shard_name"):
            tfr.write(tmp_path / "bad", columns, shard_records=1, shard_name=bad)
        assert os.listdir(tmp_path) == ["ok"]


def test_single_files_never_share_a_manifest_and_ours_match_no_glob(tmp_path):
    dtypes = {
        "train.tfrecords_1": "i1",
        "train.tfrecords.1": "i2",
        "a.tfr": "i4",
        "a.record.gz": "u1",
    }
    for name, dtype in dtypes.items():
        tfr.write(tmp_path / name, {"x": np.ones(1, dtype)})
    for name, dtype in dtypes.items():
        assert tfr.Dataset(tmp_path / name).schema["x"].dtype == dtype
    ours = set(os.listdir(tmp_path)) - set(dtypes)
    assert "_train_tfrecords_1.json" in ours
    assert not [
        name for glob in ("*.tfrecord*", "train*", "a*") for name in fnmatch.filter(ours, glob)
    ]


def test_overwrite_removes_only_the_datasets_own_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    tfr.write(tmp_path, {"id": range(9)}, shard_records=2)
    before = tree(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite"):
        tfr.write(tmp_path, {"id": [1]})
    assert tree(tmp_path) == before
    tfr.write(tmp_path, {"id": [1]}, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == [
        "_manifest.json",
        "notes.txt",
        "part-00000-of-00001.tfrecord",
    ]
    with pytest.raises(FileExistsError, match="notes.txt"):
        tfr.write(tmp_path, {"id": [1]}, overwrite=True, shard_name="notes.txt")
    foreign_file(tmp_path / "theirs.tfrecord", [{"id": 1}])
    with pytest.raises(FileExistsError, match="theirs"):
        tfr.write(tmp_path, {"id": [2]}, overwrite=True)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_a_dataset_may_be_written_over_itself(tmp_path, compression):
    dataset = tfr.write(tmp_path, {"id": range(20)}, shard_records=5, compression=compression)
    again = tfr.write(tmp_path, dataset[::-1], shard_records=5, overwrite=True)
    assert ids(again.batches(8)) == list(range(19, -1, -1))


def test_a_dataset_is_copied_without_decoding(tmp_path, monkeypatch):
    first = tfr.write(tmp_path / "a", {"id": np.int8([1, 2, 3])}, metadata={"k": np.arange(2)})
    tfr.write(tmp_path / "b", {"id": np.int8([4])}, metadata={"k": [0, 1], "only": "b"})
    with monkeypatch.context() as patch:
        patch.setattr(Decoder, "decode", None)
        merged = tfr.write(
            tmp_path / "c", tfr.Dataset([tmp_path / "a", tmp_path / "b"]), shard_records=3
        )
    assert (merged.schema, merged.metadata) == (first.schema, {"k": [0, 1], "only": "b"})
    assert ids(merged.batches(2)) == [1, 2, 3, 4]
    (tmp_path / "text").write_bytes(framed(b"not", b"examples"))
    assert list(tfr.write(tmp_path / "d", tfr.Dataset(tmp_path / "text")).records()) == [
        b"not",
        b"examples",
    ]


def test_a_transform_may_change_rows_and_never_changes_the_input(tmp_path):
    def evens_twice(batch):
        batch["id"] *= 10
        kept = batch["id"][batch["id"] % 20 == 0].repeat(2)
        return {"id": kept, "text": kept.astype(str)}

    given = np.arange(5)
    dataset = tfr.write(tmp_path, {"id": given}, transform=evens_twice, shard_records=1)
    assert [row["text"] for row in dataset] == ["0", "0", "20", "20", "40", "40"]
    assert given.tolist() == [0, 1, 2, 3, 4]


def test_a_transform_keeps_what_it_does_not_touch(tmp_path):
    schema = {
        "exact": Feature("float64"),
        "v": Feature("int16", (None,), encoding="list", optional=True),
    }
    first = tfr.write(
        tmp_path / "a", {"exact": [0.1, 0.2, 0.3], "v": [[1], None, []]}, schema=schema
    )
    second = tfr.write(tmp_path / "b", first, transform=lambda batch: batch)
    assert (second.schema, plain(second)) == (first.schema, plain(first))


def test_a_stream_widens_its_schema_where_written_records_allow(tmp_path, monkeypatch):
    small_chunks(monkeypatch, 2)
    rows = [{"v": [1], "late": None}] * 3 + [{"v": [1, 2], "late": 0.5, "new": "a"}, {}]
    dataset = tfr.write(tmp_path / "ok", iter(rows))
    assert plain(dataset) == [{"v": None, "late": None, "new": None} | row for row in rows]
    with pytest.raises(
        tfr.SchemaError, match=r"record 3, feature 'x'.*schema=\{'x': Feature\('float32'"
    ):
        tfr.write(tmp_path / "bad", iter([{"x": 1}] * 3 + [{"x": 0.5}]))


def test_a_generator_may_reuse_its_buffers(tmp_path):
    def rows():
        row = {"x": np.zeros(2, int)}
        for number in range(3):
            row["x"][:] = number
            yield row

    assert tfr.write(tmp_path, rows()).to_numpy()["x"].tolist() == [[0, 0], [1, 1], [2, 2]]


def test_a_bad_row_fails_in_its_call_and_the_writer_goes_on(tmp_path):
    reused = np.zeros(2, "f4")
    with tfr.Writer(tmp_path) as writer:
        with pytest.raises(tfr.SchemaError):
            writer.write({"x": "text", "y": object()})
        writer.write({"x": reused, "later": None})
        reused += 1
        for bad in ({"x": np.zeros(3)}, {"x": "ab"}, {}, {"x": reused, "typo": 1}, 5):
            with pytest.raises(tfr.SchemaError, match="record 1"):
                writer.write(bad)
        with pytest.raises(tfr.SchemaError, match="record 2"):
            writer.write_batch({"x": [reused, [1e39, 0]]})
        writer.write({"x": reused, "later": 7})
    assert plain(tfr.Dataset(tmp_path)) == [{"x": [0, 0], "later": None}, {"x": [1, 1], "later": 7}]


def test_progress_goes_to_standard_error(tmp_path, capsys):
    tfr.write(tmp_path, {"id": range(50)}, progress=True)
    out, err = capsys.readouterr()
    assert (out, "50/50" in err, "records/s" in err) == ("", True, True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a", {"shard_records": 0}),
        ("a", {"shard_bytes": "lots"}),
        ("a", {"compression": "zip"}),
        ("a", {"metadata": {"x": object()}}),
        ("a", {"workers": 0}),
        ("a.tfrecord", {"shard_records": 5}),
    ],
)
def test_bad_options_touch_nothing(tmp_path, name, options):
    with pytest.raises(ValueError):
        tfr.write(tmp_path / name, {"id": [1]}, **options)
    assert os.listdir(tmp_path) == []
