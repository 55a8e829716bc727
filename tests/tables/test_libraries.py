"""Polars, DuckDB and Hugging Face's datasets, in both directions."""

import datetime
import io
import os
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import plain
from tfrecord_lite import Feature, sources

pa = pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

COLUMNS = {
    "id": np.int16([1, 2, 3]),
    "text": ["a" * 20, None, "é"],
    "blob": [b"\0", b"", b"\xff"],
    "tokens": [[1, 2], [], None],
    "grid": np.arange(12, dtype=np.float32).reshape(3, 2, 2),
    "when": np.array([1, 2, 3], "M8[us]"),
    "took": np.array([1, 2, 3], "m8[ns]") * 1000,
}
CHATS = [{"chat": [{"role": "user", "n": 1}, {"role": "bot", "n": 2}]}, {"chat": []}]
FLAT_CHATS = [{"chat/role": ["user", "bot"], "chat/n": [1, 2]}, {"chat/role": [], "chat/n": []}]


@pytest.fixture
def ours():
    return tfr.write("ours", COLUMNS, shard_records=2, compression="gzip")


@pytest.mark.process
def test_polars(ours):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(ours)
    assert frame.schema["grid"] == pl.Array(pl.Float32, (2, 2))
    assert frame["tokens"].to_list() == COLUMNS["tokens"]
    back = tfr.write("back", frame, workers=2, shard_records=1)
    assert (back.schema, plain(back)) == (ours.schema, plain(ours))

    own = pl.DataFrame(CHATS).with_columns(kind=pl.Series(["b", "a"], dtype=pl.Categorical))
    dataset = tfr.convert(own, "own", label="kind")
    assert plain(dataset) == [FLAT_CHATS[0] | {"kind": 1}, FLAT_CHATS[1] | {"kind": 0}]
    assert plain(tfr.write("column", {"chat": own["chat"]})) == FLAT_CHATS
    own.write_parquet("parts", partition_by="kind")
    assert tfr.convert("parts", "from_parts").to_numpy()["kind"].tolist() == ["a", "b"]


def test_duckdb(ours):
    duckdb = pytest.importorskip("duckdb")
    with duckdb.connect() as database:
        database.register("ours", ours)
        assert database.sql("select sum(id), max(len(tokens)) from ours").fetchall() == [(6, 2)]
        back = tfr.write("back", database.sql("select * from ours order by id"))
        assert (back.schema, plain(back)) == (ours.schema, plain(ours))

        query = "select [{'role': 'user', 'n': 1}] chat, map {'k': 0.5} m, time '01:00' t"
        row = {"chat/role": ["user"], "chat/n": [1], "m/key": ["k"], "m/value": [0.5]}
        row["t"] = datetime.timedelta(hours=1)
        assert plain(tfr.write("own", database.sql(query))) == [row]


def test_duckdb_relations_of_one_connection_lose_no_rows():
    duckdb = pytest.importorskip("duckdb")
    with duckdb.connect() as database:
        first, second = (database.sql(f"select range id from range({n})") for n in (1_200_000, 5))
        dataset = tfr.convert([first, second], "both", standardize="id")
        assert len(dataset) == 1_200_005
        with pytest.raises(duckdb.Error, match="open result"):
            tfr.write("joined", sources.join({"a": first, "b": first}))


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    return pytest.importorskip("datasets")


@pytest.fixture
def pets(datasets):
    pillow = pytest.importorskip("PIL.Image")
    for n in range(3):
        pillow.new("RGB", (4, 2), (80 * n, 0, 0)).save(f"{n}.jpg")
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["dog", "cat"]),
        "boxes": [{"kind": datasets.ClassLabel(names=["ear", "eye"])}],
        "ids": [datasets.Value("int64")],
        "grid": datasets.Array2D((1, 2), "int32"),
    }
    columns = {
        "image": [{"bytes": Path(f"{n}.jpg").read_bytes(), "path": None} for n in range(3)],
        "label": [1, 0, -1],
        "boxes": [[{"kind": 1}], [], [{"kind": 0}, {"kind": 1}]],
        "ids": [[1, 2]] * 3,
        "grid": [[[1, 2]]] * 3,
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


CLASSES = {"label": ["dog", "cat"], "boxes/kind": ["ear", "eye"]}


@pytest.mark.framework
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("workers", [1, 2])
def test_a_hugging_face_dataset(pets, workers):
    dataset = tfr.write("out", pets.select([2, 0]), workers=workers, shard_records=1)
    assert dataset.class_names == CLASSES
    assert [row["image"] for row in dataset] == [Path(f"{n}.jpg").read_bytes() for n in (2, 0)]
    assert plain(dataset[1])["boxes/kind"] == [1]
    assert (dataset.schema["ids"].shape, dataset.schema["grid"].shape) == ((2,), (1, 2))
    assert tfr.convert(pets, "small", resize=(1, 2))[0]["image"].shape == (1, 2, 3)


@pytest.mark.framework
def test_its_rows_are_as_they_were_for_a_transform_a_format_or_pixels(pets):
    def widths(batch):
        return {"width": [image.width for image in batch["image"]], "label": batch["label"]}

    dataset = tfr.write("a", pets, transform=widths)
    assert (dataset[0]["width"], dataset.class_names) == (4, {"label": ["dog", "cat"]})
    pixels = tfr.write("b", pets, schema={"image": Feature("uint8", (2, 4, 3))})
    assert np.array_equal(pixels[2]["image"], pets[2]["image"])
    doubled = pets.with_transform(lambda batch: {"n": [2 * n for n in batch["label"]]})
    assert tfr.write("c", doubled).to_numpy()["n"].tolist() == [2, 0, -2]
    assert list(tfr.write("d", pets.with_format(None, ["label"])).schema) == ["label"]


@pytest.mark.framework
def test_images_that_are_only_paths(datasets, pets):
    paths = datasets.Dataset.from_dict({"image": [os.path.abspath("1.jpg")], "n": [1]})
    paths = paths.cast_column("image", datasets.Image())
    assert tfr.write("a", paths)[0]["image"] == Path("1.jpg").read_bytes()
    with pytest.warns(UserWarning, match="only paths"):
        tfr.write("b", paths.data.table)


@pytest.mark.framework
def test_hugging_faces_parquet(datasets, pets):
    os.makedirs("repo/data")
    Path("repo/README.md").write_text("# Pets")
    Path("repo/figure.jpg").write_bytes(Path("0.jpg").read_bytes())
    pets.to_parquet("repo/data/train-00000-of-00001.parquet")
    pets.select([1]).to_parquet("repo/data/test-00000-of-00001.parquet")
    dataset = tfr.convert("repo", "out", from_split="train", rename={"label": "y"}, shuffle=True)
    assert dataset.class_names == {"y": ["dog", "cat"], "boxes/kind": ["ear", "eye"]}
    assert dataset.decode_images().to_numpy()["image/bytes"][0].shape == (2, 4, 3)
    assert tfr.write("plain", sources.parquet("repo", split="test")).class_names == CLASSES
    with pytest.warns(UserWarning, match=r"splits \['test', 'train'\] are read as one"):
        assert len(tfr.convert("repo", "both")) == 4


@pytest.mark.framework
def test_to_hugging_face(datasets, pets):
    ours = tfr.write("out", pets)
    tfr.export(ours, "out.parquet")
    from_file = datasets.Dataset.from_parquet("out.parquet", cache_dir="cache")
    for theirs in (datasets.Dataset(pa.table(ours)), from_file):
        assert theirs.features["label"].names == ["dog", "cat"]
        assert theirs.features["boxes/kind"].feature.names == ["ear", "eye"]
        assert theirs[2]["boxes/kind"] == [0, 1]
        image = theirs.cast_column("image", datasets.Image())[1]["image"]
        assert image == pytest.importorskip("PIL.Image").open(io.BytesIO(ours[1]["image"]))


@pytest.mark.framework
def test_their_other_forms(datasets, pets):
    assert tfr.write("a", pets.to_iterable_dataset()).class_names == CLASSES
    splits = datasets.DatasetDict(train=pets, test=pets)
    for action in (lambda: tfr.write("b", splits), lambda: tfr.convert(splits, "b")):
        with pytest.raises(TypeError, match="holds the splits"):
            action()
    splits.save_to_disk("saved")
    for path in ("saved", "saved/train"):
        with pytest.raises(tfr.TFRecordError, match="load_from_disk"):
            tfr.convert(path, "b")


def test_a_query_whose_rows_change_gets_no_wrong_labels():
    with pytest.importorskip("duckdb").connect() as database:
        query = database.sql("select uuid()::text y from range(3)")
        with pytest.raises(tfr.SchemaError, match="'y'.*same rows twice"):
            tfr.convert(query, "out", label="y")
