"""Every kind of meaning, through every path that copies, changes, merges, appends or exports."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import recorded_warnings
from tests.images import png
from tfrecord_lite import Feature, sources
from tfrecord_lite._dataset.tfds.nodes import Kind, make
from tfrecord_lite._schema.feature import meaning_of, with_meaning
from tfrecord_lite._schema.meaning import Meaning

pytest.importorskip("pyarrow")

IDS = np.arange(12)


def with_classes(path, other):
    names = ["dog", "eel", "fox"] if other else ["cat", "dog", "eel"]
    return tfr.convert({"id": IDS, "v": names * 4}, path, label="v")


def standardized(path, other):
    return tfr.convert({"id": IDS, "v": IDS * (1 + other)}, path, standardize="v")


def per_channel(path, other):
    values = np.stack([IDS, IDS**2 * (1 + other)], 1)
    return tfr.convert({"id": IDS, "v": values}, path, standardize="v", per_channel="v")


def scaled(path, other):
    return tfr.convert({"id": IDS, "v": IDS}, path, scale={"v": 2 + other})


def masks(path, other):
    files = [png(np.full((2, 2, 1), n, np.uint8)) for n in IDS]
    return tfr.convert({"id": IDS, "v": files}, path, mask="v")


def boxes(path, other):
    box = with_meaning(Feature("float32", 4), Meaning(box_format="XYWH" if other else "REL_YXYX"))
    values = np.arange(48, dtype="f4").reshape(12, 4) / 64
    return tfr.write(path, {"id": IDS, "v": values}, schema={"v": box})


def audio(path, other):
    node = make(Kind.AUDIO, dtype="int64", shape=(3,), sampleRate="8000", encoding="none")
    metadata = {"tfds": {"features": make(Kind.DICT, features={"v": node})}}
    return tfr.write(path, {"id": IDS, "v": np.arange(36).reshape(12, 3)}, metadata=metadata)


# How each is made, and the part of the meaning that it has.
KINDS = {
    with_classes: "class_names",
    standardized: "scalings",
    per_channel: "scalings",
    scaled: "scalings",
    masks: "is_mask",
    boxes: "box_format",
    audio: "tfds",
}
COMPARABLE = [with_classes, standardized, per_channel, scaled, boxes]


def meant(kind, dataset, name="v"):
    return getattr(meaning_of(dataset.schema[name]), KINDS[kind])


def through_a_file(suffix):
    def path(ds):
        tfr.export(ds, f"file.{suffix}")
        return tfr.convert(f"file.{suffix}", "out")

    return path


def appended(ds):
    tfr.write("out", ds)
    tfr.write("out", ds, append=True, transform=lambda batch: batch)
    with tfr.Writer("out", schema=ds.schema, append=True) as writer:
        writer.write(ds[0])
    return tfr.convert(ds, "out", append=True, shuffle=True)


def repaired(ds):
    tfr.repair(ds.files, "out")
    return tfr.Dataset("out")


def some_rows(batch):
    return {name: column[batch["id"] % 5 > 0][::-1] for name, column in batch.items()}


KEEPING = {
    "view": lambda ds: ds.filter(lambda batch: batch["id"] > 2)[::-1].split([0.5, 0.5])[0],
    "pickle": lambda ds: pickle.loads(pickle.dumps(ds)),
    "columns": lambda ds: tfr.write("out", tfr.Dataset("a", columns=["v"])),
    "declared": lambda ds: tfr.Dataset("a", tfr.Schema.from_json(ds.schema.to_json())),
    "copy": lambda ds: tfr.write("out", ds, compression="gzip", shards=5),
    "repair": repaired,
    "map": lambda ds: tfr.write("out", ds.map(lambda batch: batch | {"id": -batch["id"]})),
    "map, anew": lambda ds: ds.map(changed, schema=ds.schema),
    "transform": lambda ds: tfr.write("out", ds, transform=lambda b: b | {"id": -b["id"]}),
    "transform of rows": lambda ds: tfr.write("out", ds, transform=some_rows),
    "transform, anew": lambda ds: tfr.write("out", ds, transform=changed, schema=ds.schema),
    "convert": lambda ds: tfr.convert("a", "out", drop="id", constant={"k": 1}),
    "split": lambda ds: tfr.convert(ds, "out", split={"p": 0.5, "q": 0.5}, standardize="id")["q"],
    "merge": lambda ds: tfr.write("out", tfr.Dataset(["a", "a"])),
    "concat": lambda ds: tfr.write("out", sources.concat([ds, ds[:3]])),
    "append": appended,
    "arrow": lambda ds: tfr.write("out", pytest.importorskip("pyarrow").table(ds)),
    **{suffix: through_a_file(suffix) for suffix in ("parquet", "h5", "npz")},
}
RENAMING = {
    "convert": lambda ds: tfr.convert(ds, "out", rename={"v": "w"}),
    "map": lambda ds: tfr.write("out", ds.map(lambda batch: {"w": batch["v"]})),
    "transform": lambda ds: tfr.write("out", ds, transform=lambda batch: {"w": batch["v"]}),
    "join": lambda ds: tfr.convert({"w": tfr.Dataset("a", columns=["v"]), "k": IDS}, "out"),
}


def changed(batch):
    values = batch["v"]
    if values.dtype == object:
        return batch | {"v": np.array([each + b"\0" for each in values], object)}
    return batch | {"v": (2 - values).astype(values.dtype)}


def changed_in_place(batch):
    batch["v"][...] = changed(batch)["v"]
    return batch


def changed_with_fewer_rows(batch):
    return changed(some_rows(batch))


@pytest.mark.parametrize("path", KEEPING)
@pytest.mark.parametrize("kind", KINDS)
def test_it_follows_its_feature(kind, path):
    dataset = kind("a", False)
    result = KEEPING[path](dataset)
    assert meant(kind, dataset) and meant(kind, result) == meant(kind, dataset)
    for key in dataset.metadata.keys() & {"standardize", "scale"}:
        assert result.metadata[key]["v"] == dataset.metadata[key]["v"]


@pytest.mark.parametrize("path", RENAMING)
@pytest.mark.parametrize("kind", KINDS)
def test_it_follows_a_rename(kind, path):
    dataset = kind("a", False)
    result = RENAMING[path](dataset)
    assert meant(kind, result, "w") == meant(kind, dataset)
    for key in dataset.metadata.keys() & {"standardize", "scale"}:
        assert result.metadata[key] == {"w": dataset.metadata[key]["v"]}


@pytest.mark.parametrize("function", [changed, changed_in_place, changed_with_fewer_rows])
@pytest.mark.parametrize("kind", KINDS)
def test_a_change_drops_it(kind, function):
    dataset = kind("a", False)
    with recorded_warnings() as caught:
        results = [tfr.write("transformed", dataset, transform=function)]
        assert len(caught) == (kind is not audio)
        if function is not changed_with_fewer_rows:
            results += [mapped := dataset.map(function), tfr.write("mapped", mapped)]
            assert len(caught) == (kind is not audio) + (KINDS[kind] == "scalings")
    assert all("'v' loses its" in str(each.message) for each in caught)
    for result in results:
        assert not meant(kind, result) and not result.metadata.keys() & {"standardize", "scale"}


APPENDS = {
    "write": lambda other: tfr.write("a", other, append=True),
    "transform": lambda other: tfr.write("a", other, append=True, transform=some_rows),
    "map": lambda other: tfr.write("a", other.map(lambda batch: batch), append=True),
    "arrow": lambda ds: tfr.write("a", pytest.importorskip("pyarrow").table(ds), append=True),
    "Writer": lambda other: tfr.Writer("a", schema=other.schema, append=True),
    "convert": lambda other: tfr.convert(other, "a", append=True),
    "convert, changing": lambda other: tfr.convert(other, "a", append=True, cast={"id": "int64"}),
    "split": lambda other: tfr.convert(other, ".", split={"a": 1}, append=True),
}


@pytest.mark.parametrize("path", APPENDS)
@pytest.mark.parametrize("kind", COMPARABLE)
def test_an_append_compares_it(kind, path):
    kind("a", False)
    with pytest.raises(tfr.SchemaError, match="feature 'v'"):
        APPENDS[path](kind("b", True))
    assert len(tfr.Dataset("a")) == 12


def parquet_parts(first, second):
    Path("parts").mkdir()
    tfr.export(first, "parts/0.parquet"), tfr.export(second, "parts/1.parquet")
    return tfr.convert("parts", "out")


MERGES = {
    "write": lambda a, b: tfr.write("out", tfr.Dataset(["a", "b"])),
    "declared": lambda a, b: tfr.write("out", tfr.Dataset(["a", "b"], a.schema)),
    "concat": lambda a, b: tfr.write("out", sources.concat([a, b])),
    "transform": lambda a, b: tfr.write("out", sources.concat([a, b]), transform=some_rows),
    "convert": lambda a, b: tfr.convert(["a", "b"], "out", shuffle=True),
    "repair": lambda a, b: tfr.repair(["a", "b"], "out"),
    "export": lambda a, b: tfr.export(["a", "b"], "out.h5"),
    "tfds": lambda a, b: tfr.export({"train": a, "test": b}, "tfds/1.0.0", format="tfds"),
    "parquet": parquet_parts,
    "mix": lambda a, b: tfr.Loader([a, b], 2, mix=[1, 1], repeat=True),
}


@pytest.mark.parametrize("path", MERGES)
@pytest.mark.parametrize("kind", COMPARABLE)
def test_a_merge_compares_it(kind, path):
    first, second = kind("a", False), kind("b", True)
    with recorded_warnings() as caught:
        if kind is with_classes:
            with pytest.raises(tfr.SchemaError, match="classes"):
                MERGES[path](first, second)
            return
        MERGES[path](first, second)
    assert any("'v': the sources have different" in str(each.message) for each in caught)
    assert not Path("out").exists() or not meant(kind, tfr.Dataset("out"))


@pytest.mark.parametrize("name", ["v", "renamed/w"])
@pytest.mark.parametrize("kind", [with_classes, masks, boxes, audio])
def test_tfds_gets_it(kind, name):
    dataset = kind("a", False)
    tfr.export(tfr.convert(dataset, "b", rename={"v": name}), "tfds/1.0.0", format="tfds")
    assert meant(kind, tfr.Dataset("tfds", split="train"), name) == meant(kind, dataset)


def test_tfds_describes_changed_values_anew():
    tfr.write("b", audio("a", False).map(changed))
    with pytest.warns(UserWarning, match=r"\['v'\] may have changed"):
        tfr.export("b", "tfds/1.0.0", format="tfds")
    assert "Audio" not in Path("tfds/1.0.0/features.json").read_text()


def test_an_append_lets_tfds_images_have_other_sizes_and_no_other_labels():
    rows = [{"image": png(np.zeros((8, 8, 3), np.uint8)), "label": name} for name in "abc"]
    tfr.export(tfr.convert(rows, "a", label="label"), "tfds/1.0.0", format="tfds")
    tfr.write("copy", tfr.Dataset("tfds", split="train"))
    small = {"image": [png(np.zeros((4, 4, 3), np.uint8))], "label": [0]}
    tfr.export(tfr.write("copy", small, append=True), "again/1.0.0", format="tfds")
    assert tfr.Dataset("again", split="train").decode_images()[3]["image"].shape == (4, 4, 3)
    with pytest.raises(tfr.SchemaError, match="12 is none of its 3 classes"):
        longer = tfr.write("copy", small | {"label": [12]}, append=True)
        tfr.export(longer, "wrong/1.0.0", format="tfds")


def test_dropping_a_class_and_renumbering_the_rest_is_a_change():
    def without_cats(batch):
        kept = batch["v"] > 0
        return {"id": batch["id"][kept], "v": batch["v"][kept] - 1}

    pets = with_classes("a", False)
    with pytest.warns(UserWarning, match="loses its class names"):
        assert tfr.write("b", pets, transform=without_cats).class_names == {}
    anew = {"class_names": {"v": ["dog", "eel"]}}
    result = tfr.write("c", pets, transform=without_cats, metadata=anew)
    assert result.class_names == anew["class_names"]


def test_a_change_in_one_shard_counts_for_all():
    def late(batch):
        return batch | {"v": np.where(batch["id"] == 11, 0, batch["v"])}

    with pytest.warns(UserWarning, match="loses its class names"):
        result = tfr.write("b", with_classes("a", False), transform=late, shard_records=4)
    assert result.class_names == {}


def test_a_map_that_changes_labels_only_in_later_rows_warns():
    def late(batch):
        batch["v"][batch["id"] == 11] = 0
        return batch

    mapped = with_classes("a", False).select([0] * 16 + [11]).map(late)
    with pytest.warns(UserWarning, match="not in the first 16 rows"):
        mapped.to_numpy()


def test_a_schema_does_no_arithmetic_and_renumbers_nothing():
    train, raw = standardized("a", False), {"id": IDS, "v": IDS.astype("f4")}
    test = tfr.write("test", raw, schema=train.schema)
    assert test.metadata == {}
    ready = tfr.convert(test, "ready", schema=train, stats_from=train)
    assert np.array_equal(ready.to_numpy()["v"], train.to_numpy()["v"])
    with pytest.warns(UserWarning, match="its classes and the schema's differ"):
        tfr.write("c", with_classes("b", True), schema=with_classes("d", False).schema)


def test_raw_records_beside_standardised_ones_get_a_warning():
    standardized("a", False)
    raw = tfr.write("raw", {"id": [0], "v": np.float32([100])})
    with pytest.warns(UserWarning, match="different arithmetic"):
        assert tfr.write("both", tfr.Dataset(["a", "raw"])).metadata == {}
    with pytest.warns(UserWarning, match="and the new records are not"):
        tfr.write("a", raw, append=True)


@pytest.mark.parametrize("meaning", [{"scalings": [{"mean": 1}]}, {"scalings": 3}, {"tfds": 1}])
def test_a_damaged_meaning_is_a_damaged_manifest(meaning):
    standardized("a", False)
    fields = json.loads((manifest := Path("a/_manifest.json")).read_text())
    manifest.write_text(json.dumps(fields | {"meanings": {"v": meaning}}))
    with pytest.raises(tfr.TFRecordError, match="the manifest is damaged"):
        tfr.Dataset("a")


@pytest.mark.parametrize("own", [2.5, {"v": "log"}, {"other": 3}, ["a"], [], None])
def test_a_users_own_entries_of_those_names_stay(own):
    metadata = dict.fromkeys(["scale", "standardize", "class_names", "tfds"], own)
    dataset = tfr.write("a", {"v": [0.5]}, metadata=metadata)
    assert tfr.write("b", dataset.map(changed)).metadata == metadata


@pytest.mark.parametrize("other", ["caf\u00e9 ", "Caf\u00e9", "cafe\u0301", "caf\u00e9\u200b"])
def test_labels_that_look_alike_get_a_warning(other):
    with pytest.warns(UserWarning, match="differ only by spaces, letter case or Unicode form"):
        dataset = tfr.convert({"y": ["caf\u00e9", other, "tea"], "id": IDS[:3]}, "a", label="y")
    assert len(dataset.class_names["y"]) == 3


def test_a_column_that_is_replaced_in_arrow_loses_its_class_names():
    table = pytest.importorskip("pyarrow").table(with_classes("a", False))
    assert tfr.write("b", table.set_column(1, "v", [IDS % 2])).class_names == {}
