"""TFDS folders, with no TFDS. `tests/tensorflow/test_tfds.py` asks the real thing."""

import json
import pickle
import shutil
import warnings
import zlib

import pytest

import tfrecord_lite as tfr
from tests.helpers import ROOT, flipped, foreign_file, load, plain, python
from tests.tfds_values import SAMPLES, as_text, dtype_of, flattened, sample

pytest.importorskip("PIL")
CLASS = "tensorflow_datasets.core.features"


@pytest.fixture
def images(tmp_path):
    return shutil.copytree(sample("toy_images"), tmp_path / "toy" / "1.0.0")


def edit(path, change):
    fields = json.loads(path.read_text())
    change(fields)
    path.write_text(json.dumps(fields))


def folder_of(path, features, rows):
    foreign_file(path / "x-train.tfrecord-00000-of-00001", rows)
    splits = [{"name": "train", "shardLengths": [str(len(rows))]}]
    (path / "dataset_info.json").write_text(json.dumps({"name": "x", "splits": splits}))
    (path / "features.json").write_text(json.dumps(features))
    return tfr.Dataset(path, split="train")


def old(kind, **content):
    return {"type": f"{CLASS}.module.{kind}", "content": content}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_samples_equal_what_tfds_decodes(name):
    for split, rows in load(f"tfds/{name}.expected.json").items():
        dataset = tfr.Dataset(sample(name), split=split).decode_images()
        found = [{n: (dtype_of(v), as_text(plain(v))) for n, v in row.items()} for row in dataset]
        assert found == list(map(flattened, rows))


@pytest.mark.process
def test_nothing_of_tensorflow_is_imported():
    code = (
        f"import sys, tfrecord_lite as t; list(t.Dataset({str(sample('toy_zoo'))!r}, split='all'));"
        "assert not [name for name in sys.modules if name.startswith('tensorflow')]"
    )
    assert python("-c", code, cwd=ROOT).returncode == 0


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("decoded", [False, True])
def test_a_dataset_with_steps_is_a_whole_dataset(name, decoded, tmp_path):
    dataset = tfr.Dataset(sample(name), split="train")
    stored = list(dataset.records())
    dataset = dataset.decode_images() if decoded else dataset
    rows = plain(dataset)
    assert list(dataset.records()) == stored
    assert plain([dataset[n] for n in range(len(dataset))]) == rows
    assert plain(pickle.loads(pickle.dumps(dataset[::-1]))) == rows[::-1]
    batches = [plain(batch) for batch in dataset.batches(2)]
    assert {n: [c for b in batches for c in b[n]] for n in rows[0]} == plain(dataset.to_numpy())
    assert plain(dataset.to_numpy()) == {n: [row[n] for row in rows] for n in rows[0]}
    copy = tfr.write(tmp_path / "copy", dataset[1:], compression="gzip", workers=2)
    assert (plain(copy), copy.class_names) == (rows[1:], dataset.class_names)
    assert tfr.stats(dataset).keys() == rows[0].keys() == set(dataset.to_pandas())


@pytest.mark.parametrize("name", list(tfr.Dataset(sample("toy_zoo"), split="train").schema))
def test_each_feature_can_be_read_alone(name):
    whole = plain(tfr.Dataset(sample("toy_zoo"), split="train"))
    alone = tfr.Dataset(sample("toy_zoo"), split="train", columns=[name])
    assert plain(alone) == [{name: row[name]} for row in whole]


def test_without_a_split_the_records_are_as_stored(images):
    with pytest.warns(UserWarning, match="'test', 'train', 'validation'.*are read as one"):
        mixed = tfr.Dataset(images)
    assert plain(mixed) == plain(tfr.Dataset(sorted(images.glob("*.tfrecord-*"))))
    assert mixed.schema["objects/bbox"] == tfr.Feature("float32", (None,))
    assert len(mixed) == len(tfr.Dataset(images, split="all")) == 19


def test_a_parent_stands_for_its_one_version(images):
    assert len(tfr.Dataset(images.parent, split="test")) == 3
    with pytest.raises(ValueError, match="no split 'dev'.*'train', 'validation', 'test'"):
        tfr.Dataset(images, split="dev")
    shutil.copytree(images, images.parent / "2.0.0")
    with pytest.raises(ValueError, match="several.*1.0.0.*2.0.0"):
        tfr.Dataset(images.parent, split="test")


def test_len_is_free_and_is_checked(images):
    def lie(info):
        info["splits"][0]["shardLengths"][0] = "7"

    edit(images / "dataset_info.json", lie)
    train = tfr.Dataset(images, split="train")
    assert len(train) == 13
    for read in (list, lambda each: each[0], lambda each: list(each.batches(4, shuffle=True))):
        with pytest.raises(tfr.TFRecordError, match="lists 7 records, and the file has 6"):
            read(train)
    assert "lists 7 records" in tfr.verify(images).damage[0].cause


def test_absent_shards_and_splits(images):
    for shard in images.glob("*-test.*"):
        shard.unlink()
    assert len(tfr.Dataset(images, split="train")) == 12
    assert tfr.describe(images)["splits"] == {"train": 12, "test": 3, "validation": 4}
    assert "the split 'test'" in tfr.verify(images).damage[0].cause
    assert tfr.verify(images, split="train").ok
    with pytest.raises(FileNotFoundError, match="split 'test'"):
        tfr.Dataset(images, split="test")
    next(images.glob("*-train.*-00001-of*")).unlink()
    with pytest.raises(tfr.TFRecordError, match="00001-of-00002.*missing"):
        tfr.Dataset(images, split="train")


def test_damage_can_be_skipped(images):
    shard = next(images.glob("*-train.*-00000-of*"))
    shard.write_bytes(flipped(shard.read_bytes(), 8 * 40))
    with pytest.warns(tfr.CorruptionWarning):
        train = tfr.Dataset(images, split="train", on_corrupt="skip")
        assert len(list(train)) == len(train) == 11


def test_the_older_form_of_features(tmp_path):
    features = old(
        "FeaturesDict",
        label=old("ClassLabel", num_classes=2),
        image=old("Image", shape=[None, None, 3], dtype="uint8", encoding_format=None),
        boxes=old("Sequence", feature=old("Tensor", shape=[2], dtype="int32"), length=None),
        text=old("Text"),
    )
    (tmp_path / "label.labels.txt").write_bytes(b"no\r\nyes\r\n")
    row = {"label": 1, "image": b"x", "boxes": [1, 2, 3, 4], "text": "é"}
    dataset = folder_of(tmp_path, features, [row])
    assert plain(dataset) == [row | {"boxes": [[1, 2], [3, 4]]}]
    assert dataset.class_names == {"label": ["no", "yes"]}


def test_the_oldest_folders_are_inferred(images):
    def oldest(info):
        for split in info["splits"]:
            split["numShards"] = str(len(split.pop("shardLengths")))

    edit(images / "dataset_info.json", oldest)
    (images / "features.json").unlink()
    train = tfr.Dataset(images, split="train")
    assert (len(train), train.schema["image/filename"].dtype) == (12, "bytes")


def test_an_unknown_class_comes_as_stored(tmp_path):
    features = old("FeaturesDict", n=old("Scalar", dtype="int8"), odd={"type": "os.system"})
    with pytest.warns(UserWarning, match="'odd' is a os.system"):
        dataset = folder_of(tmp_path, features, [{"n": 1, "odd/a": [1.5, 2], "odd/b": b"x"}])
    assert plain(dataset) == [{"n": 1, "odd/a": [1.5, 2], "odd/b": b"x"}]


def test_an_absent_optional_tensor_is_missing(tmp_path):
    features = old("FeaturesDict", n=old("Tensor", dtype="uint64", shape=[], optional=True))
    assert plain(folder_of(tmp_path, features, [{"n": -1}, {}])) == [{"n": 2**64 - 1}, {"n": None}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"junk", "zlib stream is damaged"), (zlib.compress(bytes(10**6)), "expanded_bytes")],
    ids=["damaged", "huge"],
)
def test_a_bad_zlib_tensor_names_its_record(tmp_path, content, cause):
    tfr.limits.expanded_bytes = 10**5
    features = old("FeaturesDict", z=old("Tensor", dtype="uint8", shape=[None], encoding="zlib"))
    rows = iter(folder_of(tmp_path, features, [{"z": zlib.compress(b"\7")}, {"z": content}]))
    assert plain(next(rows)) == {"z": [7]}
    with pytest.raises(tfr.TFRecordError, match=f"00001, record 1, feature 'z'.*{cause}"):
        next(rows)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"filepathTemplate": "../{SHARD_INDEX}"}, "not a path inside its folder"),
        ({"filepathTemplate": "/etc/{SHARD_INDEX}"}, "not a path inside its folder"),
        ({"name": "a/../../b"}, "not a path inside its folder"),
        ({"shardLengths": [], "numShards": str(10**12)}, "over 1,000,000 shards"),
        ({"shardLengths": ["-1"]}, "out of range"),
        ({"shardLengths": ["many"]}, "damaged"),
    ],
)
def test_a_bad_list_of_shards_is_refused(images, change, cause):
    edit(images / "dataset_info.json", lambda info: info["splits"][0].update(change))
    with pytest.raises(tfr.TFRecordError, match=f"dataset_info.json.*{cause}"):
        tfr.Dataset(images, split="test")


@pytest.mark.parametrize("name", ["dataset_info.json", "features.json"])
def test_the_json_files_have_the_limits_of_a_manifest(images, name):
    for content, cause in [
        ("[" * 10**5, "manifest_depth"),
        ("{", "damaged"),
        (" " * 10**6, "over"),
    ]:
        tfr.limits.manifest_bytes = 5 * 10**5
        (images / name).write_text(content)
        with pytest.raises(tfr.TFRecordError, match=f"{name}.*{cause}"):
            tfr.Dataset(images, split="train")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert len(tfr.Dataset(images)) == 19


def test_a_borrowed_schema_does_not_misread_a_zlib_stream(tmp_path):
    features = old("FeaturesDict", z=old("Tensor", dtype="uint8", shape=[None], encoding="zlib"))
    dataset = folder_of(tmp_path, features, [{"z": zlib.compress(b"\7")}])
    assert plain(tfr.Dataset(tmp_path, dataset.schema, split="train")) == [{"z": [7]}]
    with pytest.raises(tfr.TFRecordError, match="feature 'z'"):
        tfr.Dataset(dataset.files, dataset.schema)[0]


def test_repair_keeps_the_values(tmp_path):
    zoo = shutil.copytree(sample("toy_zoo"), tmp_path / "zoo")
    rows, (shard,) = plain(tfr.Dataset(zoo, split="train")), zoo.glob("*-of-*")
    shard.write_bytes(flipped(shard.read_bytes(), 8 * 40))
    report = tfr.repair(zoo, tmp_path / "out", split="train")
    assert (report.ok, report.records) == (False, len(rows) - 1)
    assert plain(tfr.Dataset(tmp_path / "out")) == rows[1:]


def test_class_names_are_held_to_their_number(images):
    (images / "label.labels.txt").write_bytes(b"\xef\xbb\xbfcat\rdog\r\r")
    with pytest.warns(UserWarning, match="labels.txt: it has 2 names for 3 classes"):
        assert tfr.Dataset(images, split="test").class_names["label"] == ["cat", "dog"]


def test_convert_asks_for_a_split(images, tmp_path):
    with pytest.raises(FileNotFoundError, match="Choose one with from_split="):
        tfr.convert(tmp_path, tmp_path / "out")
