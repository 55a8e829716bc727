import os
import pickle
from pathlib import Path

import pandas as pd
import pytest

import tfrecord_lite as tfr
from tests.helpers import ids, plain
from tfrecord_lite import Feature, sources
from tfrecord_lite._source.base import read_rows

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*fork:DeprecationWarning")


def put(path, metadata=None, **columns):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pq.write_table(pa.table(columns, metadata=metadata), path, row_group_size=2)


@pytest.mark.process
@pytest.mark.parametrize("options", [{}, {"workers": 2, "shard_records": 3}, {"shard_records": 1}])
def test_as_spark_writes_it(options):
    put("t/year=9/zip=007/part-0.snappy.parquet", id=[0, 1, 2])
    put("t/year=9/zip=007/part-1.snappy.parquet", id=pa.array([], pa.int64()))
    put("t/year=10/zip=a%2Fb%20c/000000_0", id=[3])
    put("t/year=__HIVE_DEFAULT_PARTITION__/zip=1/part-0.parquet", id=[4, 5, 6])
    put("t/_temporary/0/part-9.parquet", id=[99])
    for name in ("_SUCCESS", "year=9/zip=007/.part-0.snappy.parquet.crc", "notes.txt"):
        Path("t", name).write_text("x")
    dataset = tfr.convert("t", "out", **options)
    assert plain(dataset.to_numpy()) == {
        "id": list(range(7)),
        "year": [9, 9, 9, 10, None, None, None],
        "zip": ["007"] * 3 + ["a/b c"] + ["1"] * 3,
    }
    assert plain(tfr.convert("t", "years", select="year", **options).to_numpy())["year"][3] == 10


@pytest.mark.framework
def test_as_dask_writes_it():
    dask_frame = pytest.importorskip("dask.dataframe")
    frame = pd.DataFrame({"id": range(24), "kind": ["a", "b"] * 12}, index=[5] * 24)
    parts = dask_frame.from_pandas(frame.reset_index(drop=True), npartitions=12)
    parts.to_parquet("plain", write_metadata_file=True)
    assert plain(tfr.convert("plain", "a")) == frame.to_dict("records")
    parts.to_parquet("split", partition_on=["kind"])
    assert plain(tfr.convert("split", "b")) == frame.sort_values(["kind", "id"]).to_dict("records")


def test_parts_whose_schemas_grew():
    put("t/1.parquet", n=pa.array([1], pa.int8()), s=[None], k=pa.array(["a"]).dictionary_encode())
    put("t/2.parquet", s=["b"], n=[2**40], k=["c"], new=[[0.5]])
    assert plain(tfr.convert("t", "out")) == [
        {"n": 1, "s": None, "k": "a", "new": None},
        {"n": 2**40, "s": "b", "k": "c", "new": [0.5]},
    ]
    put("t/3.parquet", n=["three"])
    with pytest.raises(tfr.SchemaError, match="3.parquet, feature 'n': it is string here"):
        tfr.convert("t", "bad")
    assert len(tfr.convert("t", "rest", drop="n")) == 3
    put("t/3.parquet", n=[0.5])
    put("t/2.parquet", n=[2**60 + 1])
    with pytest.raises(tfr.SchemaError, match="2.parquet, feature 'n': it does not fit double"):
        tfr.convert("t", "rounded")


def test_parts_that_number_other_classes():
    os.mkdir("t")
    for name in "ab":
        tfr.export(tfr.convert([{"y": name}, {"y": "c"}], name, label="y"), f"t/{name}.parquet")
    for given in ("t", "t/*.parquet"):
        with pytest.raises(tfr.SchemaError, match="different classes"):
            tfr.convert(given, "out")


def test_splits_by_folder_and_a_missing_part():
    put("t/en/train/0000.parquet", id=[0])
    put("t/en/test/0000.parquet", id=[1])
    assert ids(tfr.convert("t", "a", from_split="test").batches(9)) == [1]
    assert len(tfr.convert("t", "b", from_split="all")) == 2
    with pytest.raises(ValueError, match=r"no split 'dev'.*\['test', 'train'\]"):
        tfr.convert("t", "c", from_split="dev")
    with pytest.raises(ValueError, match="only a folder has splits"):
        tfr.convert("t/en/test/0000.parquet", "c", from_split="test")
    put("u/train-00000-of-00002-0a1b.parquet", id=[0])
    with pytest.warns(UserWarning, match="only 1 of 2"):
        tfr.convert("u", "d")


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
def test_a_table_with_a_log_is_refused(log):
    put("t/part-0.parquet", id=[0])
    put(f"t/{log}", id=[0])
    with pytest.raises(tfr.TFRecordError, match="Delta Lake|Hudi|Iceberg"):
        tfr.convert("t", "out")


def test_a_damaged_part_and_an_unfinished_job():
    put("t/part-0.parquet", id=[0])
    os.mkdir("t/_temporary")
    with pytest.warns(UserWarning, match="under way or has failed"):
        tfr.convert("t", "out")
    os.rmdir("t/_temporary")
    Path("t/part-1.parquet").touch()
    with pytest.raises(tfr.TFRecordError, match="part-1.parquet: not a readable Parquet"):
        tfr.convert("t", "other")


def test_a_table_beside_images_leaves_them_a_folder_of_images():
    put("t/labels.parquet", id=[0])
    pytest.importorskip("PIL.Image").new("L", (1, 1)).save("t/a.png")
    assert tfr.convert("t", "out").schema["image"] == Feature("bytes")


def test_a_part_holds_only_its_files():
    for n in range(200):
        put(f"t/{n}.parquet", id=[n])
    source = sources.parquet("t")
    part = pickle.loads(content := pickle.dumps(source.part(99, 101)))
    assert (read_rows(part, 0, 2)["id"].tolist(), len(content) < 5000) == ([99, 100], True)


def test_on_a_store(s3, bucket, options):
    put("t/k=a/part-0.parquet", id=[0, 1, 2])
    put("t/k=b/part-0.parquet", id=[3])
    s3.put("t", f"{bucket}/t", recursive=True)
    dataset = tfr.convert(f"{bucket}/t", "out", storage_options=options, shard_records=2)
    assert plain(dataset.to_numpy()) == {"id": [0, 1, 2, 3], "k": list("aaab")}


def test_a_glob_keeps_its_partitions_and_a_partition_may_be_the_split():
    put("t/split=train/a.parquet", at=pa.array([1], pa.timestamp("ms")))
    put("t/split=test/a.parquet", at=pa.array([1], pa.timestamp("ns", "UTC")))
    for pattern in ("t/*/*.parquet", "t/**/*.parquet", "t/split=*"):
        dataset = tfr.convert(pattern, "a", overwrite=True)
        assert plain(dataset.to_numpy()) == {"at": [1, 10**6], "split": ["test", "train"]}
    assert [row["split"] for row in tfr.convert("t", "b", from_split="train")] == ["train"]
