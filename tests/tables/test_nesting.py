"""One rule for objects, whichever way they come."""

import gzip
import io
import json
import uuid
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import plain, small_chunks
from tfrecord_lite import Feature, sources
from tfrecord_lite.sources import _json_text

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*fork:DeprecationWarning")

BOXES = [
    {"box": [1, 2], "class": {"name": "a"}, "parts": [{"n": 1}], "score": 0.5},
    {"box": [3, 4], "class": {"name": "b"}, "parts": [{"n": 2}, {"n": 3}], "score": 1},
]
ROWS = [
    {"id": 0, "meta": None, "objects": []},
    {"id": 1, "meta": {"size": {"w": 7}}, "objects": BOXES},
    {"id": 2, "meta": {"size": None}, "objects": None},
    {"id": 3, "meta": None, "objects": [{"box": [5, 6], "class": {"name": "c"}, "parts": []}]},
]
FLAT = {
    "id": [0, 1, 2, 3],
    "meta/size/w": [None, 7, None, None],
    "objects/box": [[], [[1, 2], [3, 4]], None, [[5, 6]]],
    "objects/class/name": [[], ["a", "b"], None, ["c"]],
    "objects/parts/n": [[], [[1], [2, 3]], None, [[]]],
    "objects/score": [[], [0.5, 1], None, None],
}
SCHEMA = {
    "id": Feature("int64"),
    "meta/size/w": Feature("int64", optional=True),
    "objects/box": Feature("int64", (None, 2), optional=True),
    "objects/class/name": Feature("str", (None,), optional=True),
    "objects/parts/n": Feature("int64", (None, None), encoding="steps", optional=True),
    "objects/score": Feature("float32", (None,), optional=True),
}


def lines(rows):
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return sources.open("a.jsonl")


def array(rows):
    Path("a.json").write_text(json.dumps(rows, indent=1))
    return sources.open("a.json")


def table(rows):
    return pytest.importorskip("pyarrow").Table.from_pylist(rows)


def parquet(rows):
    pytest.importorskip("pyarrow.parquet").write_table(table(rows), "a.parquet", row_group_size=1)
    return sources.open("a.parquet")


WAYS = [list, iter, pd.DataFrame, lines, array, table, parquet]


def by_name(dataset):
    return {name: plain([row[name] for row in dataset]) for name in dataset.schema}


@pytest.mark.parametrize("way", WAYS)
def test_the_same_features_from_every_format(way):
    dataset = tfr.write("out", way(ROWS))
    assert (dataset.schema, by_name(dataset)) == (SCHEMA, FLAT)
    assert tfr.Schema.infer(way(ROWS)) == SCHEMA
    assert tfr.stats(way(ROWS))["objects/parts/n"]["max"] == 3


@pytest.mark.parametrize("way", WAYS)
def test_where_the_chunks_end_changes_nothing(way, monkeypatch):
    small_chunks(monkeypatch, 1)
    dataset = tfr.write("out", way(ROWS), schema=SCHEMA if way is iter else None, shard_records=3)
    assert (dataset.schema, by_name(dataset)) == (SCHEMA, FLAT)


def test_a_stream_whose_objects_start_late(monkeypatch):
    small_chunks(monkeypatch, 1)
    rows = [{"a": None}, {"a": [{"b": 1}]}, {"a": []}]
    assert by_name(tfr.write("out", iter(rows))) == {"a/b": [None, [1], []]}


@pytest.mark.parametrize("way", [way for way in WAYS if way is not iter])
def test_choosing_among_fields(way):
    def names(**options):
        return list(tfr.convert(way(ROWS), dry_run=True, **options))

    assert names(select=["objects/class", "id"]) == ["objects/class/name", "id"]
    assert names(drop=["objects", "meta/size/w"]) == ["id"]
    assert names(select="objects", drop=["objects/parts", "objects/box"]) == [
        "objects/class/name",
        "objects/score",
    ]
    for option in ("select", "drop"):
        with pytest.raises(tfr.SchemaError, match="'objects/x': there is no such.*'id'"):
            names(**{option: "objects/x"})


def test_a_writer_and_a_schema():
    with tfr.Writer("out") as writer:
        for row in (ROWS[1], ROWS[1] | {"objects": []}, ROWS[1] | {"objects": BOXES[::-1] * 2}):
            writer.write(row)
        writer.write_batch({"id": [5], "meta": {"size": [{"w": 8}]}, "objects": [BOXES]})
    assert by_name(tfr.Dataset("out"))["objects/score"] == [[0.5, 1], [], [1, 0.5] * 2, [0.5, 1]]
    schema, expected = tfr.Schema(SCHEMA), list(tfr.write("rows", ROWS).records())
    assert list(map(schema.encode, ROWS)) == schema.encode_batch(pd.DataFrame(ROWS)) == expected


@pytest.mark.parametrize("way", WAYS)
def test_a_transform_gets_lists_of_objects_whole_and_may_return_them(way):
    def first(batch):
        return {"first": [objects[0] for objects in batch["objects"]]}

    dataset = tfr.write("out", way([{"objects": BOXES}]), transform=first)
    assert plain(dataset[0])["first/parts/n"] == [1]


@pytest.mark.parametrize("way", WAYS)
def test_a_field_that_only_some_objects_have(way):
    def stored(first):
        rows = [{"m": [{"k": 0, "x": first}]}, {"m": [{"k": 1, "x": first}, {"k": 2}]}]
        return plain(tfr.write("out", way(rows), overwrite=True)[1]["m/x"])

    with pytest.warns(UserWarning, match="'m/x'.*as NaN"):
        assert stored(0.5) == [0.5, "nan"]
    with pytest.warns(UserWarning, match="'m/x'.*as empty text"):
        assert stored("a") == ["a", ""]
    with pytest.warns(UserWarning, match="'m/x'.*as an empty list"):
        assert stored([7]) == [[7], []]
    with pytest.raises(tfr.SchemaError, match="record 1, feature 'm/x'.*(null|None)"):
        stored(1)


def test_a_null_among_json_floats(run):
    lines([{"x": [0.5, None, 1]}, {"x": None}])
    assert "read as NaN" in run("convert a.jsonl -o out --fill-nan 9").err
    assert by_name(tfr.Dataset("out")) == {"x": [[0.5, 9, 1], None]}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([{"a": {"b": 1}, "a/b": 2}], "a/b.*(two features|twice)|twice"),
        ([{"a": [{"b": 1}], "a/b": 2}], "'a/b': two features"),
        ([{"a": [{"b": 1}]}, {"a": [2]}], "record 0, feature 'a': found the dict"),
        ([{"a": [{"b": 1}]}, {"a": [{"b": "x"}]}], "record 1, feature 'a/b': found str"),
        ([{"a": [{"b": 1}]}, {"a": [{"b": [1]}]}], "record 1, feature 'a/b'"),
        ([{"a": [{str(n): 1}]} for n in range(2000)], "distinct keys"),
    ],
)
@pytest.mark.parametrize("way", [list, lines])
def test_what_has_no_flat_form(way, rows, words):
    with pytest.raises(tfr.TFRecordError, match=words):
        tfr.write("out", way(rows))


def test_python_values_among_the_fields():
    rows = [{"a": [{"mask": np.ones((n, 2), "u1"), "id": uuid.UUID(int=n)}] * n} for n in (1, 2)]
    dataset = tfr.write("out", rows)
    assert dataset.schema["a/mask"] == Feature("uint8", (None, None, 2))
    assert dataset[1]["a/id"].tolist() == [str(uuid.UUID(int=2))] * 2
    (loop := {}).update(a=loop)
    with pytest.raises(tfr.SchemaError, match="too deep"):
        tfr.write("loop", [loop])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


@given(st.lists(st.dictionaries(st.text(max_size=3), VALUES, max_size=3)), st.integers(1, 40))
def test_an_array_is_read_alike_wherever_its_blocks_end(rows, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_json_text, "_BLOCK_CHARACTERS", block)
        text = json.dumps(rows, indent=block % 3 or None, ensure_ascii=block % 2)
        assert [row for _, row in _json_text.objects_in(io.StringIO(text))] == rows


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_an_array_as_people_save_it(codec, packed):
    Path("data").write_bytes(packed('\r\n [\r\n{"a": "é"} ,\r\n{"a": "b"}]\r\n'.encode(codec)))
    assert by_name(tfr.convert("data", "out")) == {"a": ["é", "b"]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[{"a": 1},\n{"a": 2}', "line 2, the file ends too soon"),
        ('[{"a": 1},\n{"a": "b', "record 1.*line 2, Unterminated"),
        ('[{"a": 1}\n{"a": 2}]', "line 2, a comma"),
        ('[{"a": 1},\n]', "record 1.*line 2"),
        ('[{"a": 1}]\n[{"a": 2}]', "line 2, there is more"),
        ("[\n[1, 2]]", "line 2, it holds a list"),
        ('{\n"a": 1\n}', "line 1.*one array of objects"),
    ],
)
def test_what_is_no_array_of_objects(text, words):
    Path("a.json").write_text(text)
    with pytest.raises(tfr.DecodeError, match=f"a.json.*{words}"):
        tfr.convert("a.json", "out")


def test_one_object_is_one_record_with_a_warning():
    Path("a.json").write_text('{"images": [{"id": 1}, {"id": 2}]}')
    with pytest.warns(UserWarning, match="one object, so there is one record"):
        assert len(tfr.convert("a.json", "out")) == 1


HIT = np.dtype([("x", "f4"), ("at", [("row", "i2")])])
EVENT = np.dtype([("id", "i4"), ("first", HIT), ("pair", HIT, (2,))])


@pytest.mark.process
@pytest.mark.parametrize("way", ["h5", "open h5", "h5 being written", "npy", "npz", "memory"])
def test_nested_compounds(way):
    events = np.zeros(3, EVENT)
    events["first"]["at"]["row"], events["pair"]["x"] = [1, 2, 3], [[1, 2]] * 3
    np.save("a.npy", events), np.savez("a.npz", e=events)
    with h5py.File("a.h5", "w") as file:
        file["e"] = events
    with h5py.File("a.h5", "a" if way == "h5 being written" else "r") as file:
        data = f"a.{way}" if way.isalnum() else {"e": file["e"]}
        data = {"e": events} if way == "memory" else data
        dataset = tfr.convert(data, "out", workers=2, shard_records=2)
    row = {"id": 0, "first/x": 0, "first/at/row": 3, "pair/x": [1, 2], "pair/at/row": [0, 0]}
    assert plain(dataset[2]) == {"e/" * (way != "npy") + name: row[name] for name in row}


def test_hdf5_lists_of_compounds():
    hit = np.dtype([("x", "f4"), ("n", "i2")])
    with h5py.File("a.h5", "w") as file:
        hits = file.create_dataset("hits", (3,), h5py.vlen_dtype(hit))
        hits[0] = np.zeros(1, hit)
        hits[1], hits[2] = np.array([(0.5, 1), (1, 2)], hit), np.array([(2, 3)], hit)
    dataset = tfr.convert("a.h5", "out", shard_records=1)
    assert by_name(dataset) == {"hits/x": [[0], [0.5, 1], [2]], "hits/n": [[0], [1, 2], [3]]}
    assert dataset.schema["hits/n"] == Feature("int16", (None,))


def test_a_table_that_pytables_has_indexed():
    with pytest.importorskip("tables").open_file("a.h5", "w") as file:
        file.create_table("/", "t", np.zeros(3, EVENT[["id", "first"]])).cols.id.create_index()
    assert list(tfr.convert("a.h5", "out").schema) == ["t/id", "t/first/x", "t/first/at/row"]


@pytest.fixture
def pillow():
    return pytest.importorskip("PIL.Image")


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I", "F", "CMYK"])
@pytest.mark.parametrize("way", [list, iter])
def test_a_pil_image_loses_nothing(pillow, mode, way):
    image = pillow.frombytes(mode, (4, 2), bytes(range(7, 250, 7)))
    image = image.convert("L").quantize(5) if mode == "P" else image
    row = tfr.write("out", way([{"a": image, "b": [{"c": image}], "d": [image]}]))[0]
    for content in (row["a"], *row["b/c"], *row["d"]):
        assert np.array_equal(pillow.open(io.BytesIO(content)), image)


@pytest.mark.parametrize("way", [list, iter])
def test_an_image_that_was_only_opened_keeps_its_file(pillow, way):
    pillow.new("RGB", (32, 16), "red").save("a.jpg")
    with pillow.open("a.jpg") as opened, pillow.open("a.jpg") as drawn, pillow.open("a.jpg") as cut:
        drawn.putpixel((0, 0), (1, 2, 3)), cut.draft("RGB", (16, 8))
        dataset = tfr.write("out", way({"image": each} for each in (opened, drawn, cut, None)))
    assert (dataset[0]["image"], dataset[3]["image"]) == (Path("a.jpg").read_bytes(), None)
    pixels = dataset.decode_images()
    assert (pixels[1]["image"][0, 0].tolist(), pixels[2]["image"].shape) == ([1, 2, 3], (8, 16, 3))


def test_pil_images_elsewhere(pillow):
    image = pillow.new("RGB", (3, 2), "red")
    pixels = tfr.write("a", {"x": [image]}, schema={"x": Feature("uint8", (2, 3, 3))})
    assert np.array_equal(pixels[0]["x"], image)
    turned = tfr.write("b", [{"x": image}], transform=lambda b: {"x": [b["x"][0].resize((1, 1))]})
    assert turned.decode_images()[0]["x"].shape == (1, 1, 3)
    assert tfr.convert([{"x": image}], "c", resize=(4, 4))[0]["x"].shape == (4, 4, 3)
    with tfr.Writer("d") as writer:
        writer.write({"x": image})
    assert np.array_equal(tfr.Dataset("d").decode_images()[0]["x"], image)
    with pytest.raises(tfr.SchemaError, match="'x'.*mode HSV"):
        tfr.write("e", [{"x": image.convert("HSV")}])


@pytest.mark.parametrize("way", WAYS)
def test_a_field_that_is_always_null(way):
    dataset = tfr.write("out", way([{"m": [{"role": "a", "refusal": None}]}, {"m": []}]))
    assert by_name(dataset) == {"m/role": [["a"], []], "m/refusal": [None, None]}


@pytest.mark.parametrize("way", [way for way in WAYS if way is not iter])
def test_integers_with_gaps_can_be_cast(way):
    rows = [{"m": [{"k": 0, "w": 1}, {"k": 1}]}]
    with pytest.warns(UserWarning, match="read as NaN"):
        dataset = tfr.convert(way(rows), "out", cast={"m/w": "float32"}, fill_nan={"m/w": 9})
    assert by_name(dataset)["m/w"] == [[1, 9]]


@pytest.mark.parametrize("way", WAYS)
def test_rows_with_no_objects_can_be_appended(way):
    tfr.write("out", ROWS)
    rows = [{"id": 4, "meta": None, "objects": []}, {"id": 5, "meta": None, "objects": None}]
    added = by_name(tfr.write("out", way(rows), append=True)[4:])
    assert (added["meta/size/w"], added["objects/parts/n"]) == ([None, None], [[], None])


def test_nested_values_come_back_from_pandas():
    dataset = tfr.write("a", [{"c": [{"i": ["a"]}, {"i": ["b", "c"]}]}, {"c": []}])
    back = tfr.write("b", dataset.to_pandas())
    assert (back.schema, plain(back)) == (dataset.schema, plain(dataset))


@pytest.mark.parametrize("way", [list, iter])
def test_a_tiff_is_an_image_and_a_closed_file_is_none(pillow, way):
    dataset = tfr.write("a", way([{"x": pillow.new("F", (2, 1), 0.5)}]))
    assert dataset.decode_images()[0]["x"].tolist() == [[[0.5], [0.5]]]
    pillow.new("L", (1, 1)).save("a.png")
    with pillow.open("a.png") as closed:
        pass
    with pytest.raises(tfr.SchemaError, match="was closed"):
        tfr.write("b", way([{"x": closed}]))
