"""`load`, `label`, `labels_from` and `drop`."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import DATA, plain
from tfrecord_lite import Feature, sources
from tfrecord_lite.sources import _load

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*fork:DeprecationWarning")


@pytest.fixture
def files():
    os.makedirs("f/sub")
    for name in ("0", "1", "2", "007", "sub/a b"):
        Path(f"f/{name}.bin").write_bytes(name.encode())
    Path("secret.bin").write_bytes(b"secret")


@pytest.mark.process
@pytest.mark.parametrize("more", ["", "--workers 2 --shard-records 2", "--shuffle", "--resize 4x4"])
def test_coco_from_its_csv(run, more):
    if "resize" in more:
        pytest.importorskip("PIL")
    shutil.copytree(DATA / "foreign" / "coco", "coco")
    run(
        f"convert coco/labels.csv -o out --load image=coco/images/{{filename}} --label label {more}"
    )
    dataset = tfr.Dataset("out")
    assert (len(dataset), dataset.class_names) == (6, {"label": ["blue", "green", "red"]})
    for row in dataset:
        colour = int(row["filename"][3]) % 3
        assert row["label"] == 2 - colour
        if "resize" in more:
            assert row["image"][-1, -1].argmax() == colour
        else:
            assert row["image"] == Path("coco/images", row["filename"]).read_bytes()


def test_patterns(files):
    def loaded(cells, pattern):
        source = sources.load({"a/id": cells}, {"x": pattern})
        return [row["x"] for row in tfr.write("out", source, overwrite=True)]

    assert loaded(np.int8([7]), "f/{a/id:03d}.bin") == loaded([7], "f/00{a/id}.bin") == [b"007"]
    assert loaded(["sub\\a b", None, b"sub/../1"], "f/{a/id}.bin") == [b"sub/a b", None, b"1"]
    assert loaded([os.path.abspath("f/2.bin")], "{a/id}") == [b"2"]
    for pattern, words in [("f/x", "in braces"), ("f/{", "format string"), ("{b}", "no such")]:
        with pytest.raises(ValueError, match=words):
            loaded([1], pattern)
    for cells, words in [([[1]], "is a list"), (["a"], "does not fit"), ([5], "no file")]:
        with pytest.raises(tfr.TFRecordError, match=f"record 0, feature 'x'.*{words}"):
            loaded(cells, "f/{a/id:d}")


@pytest.mark.parametrize(
    "name", ["../secret", "sub/../../secret", "..\\secret", "/", "link", "sub"]
)
def test_no_path_leaves_the_folder(files, name):
    if name == "link":
        if os.name == "nt":
            pytest.skip("links need a privilege on Windows")
        os.symlink(os.path.abspath("secret.bin"), "f/link.bin")
    name = {"/": os.path.abspath("secret.bin"), "sub": "sub"}.get(name, f"{name}.bin")
    with pytest.raises(tfr.TFRecordError, match="record 1.*(leads out of f|is not a file)"):
        tfr.write("out", sources.load({"id": ["0.bin", name]}, {"x": "f/{id}"}))
    assert not os.path.exists("out")


@pytest.mark.process
@pytest.mark.parametrize("more", ["", "--workers 2 --shard-records 1"])
def test_a_missing_file_names_its_row_and_the_run_can_resume(files, run, more):
    Path("t.csv").write_text("id\n0\n1\n2\n3\n")
    line = f"convert t.csv -o out --load x=f/{{id}}.bin --resume {more}"
    message = run(line, 1).err
    assert "t.csv, record 3, feature 'x': there is no file" in message
    assert "3.bin" in message
    Path("f/3.bin").write_bytes(b"3")
    run(line)
    assert [row["x"] for row in tfr.Dataset("out")] == [b"0", b"1", b"2", b"3"]


def test_a_streams_files_are_read_once_and_by_the_workers(files, monkeypatch):
    import threading

    readers, read = [], _load._content
    monkeypatch.setattr(
        _load, "_content", lambda file: readers.append(threading.current_thread()) or read(file)
    )
    Path("t.csv").write_text("id,y\n" + "0,a\n1,b\n" * 4)
    with ThreadPoolExecutor(2) as pool:
        tfr.convert(
            "t.csv", "o", load={"x": "f/{id}.bin"}, label="y", workers=pool, shard_records=2
        )
    assert len(readers) == 8
    assert threading.current_thread() not in readers


def test_large_files_make_small_chunks():
    Path("0").write_bytes(bytes(2**21))
    chunks = list(sources.load({"id": [0] * 9}, {"x": "{id}"}).chunks())
    assert (
        [len(chunk["x"]) for chunk in chunks] == [len(c["id"]) for c in chunks] == [2, 2, 2, 2, 1]
    )


def test_load_beside_select_drop_and_rename(files):
    table = {"id": [1], "y": ["a"], "z": [0]}

    def row(**options):
        return plain(tfr.convert(table, "out", overwrite=True, **options)[0])

    assert row(load={"x": "f/{id}.bin"}, select="y") == {"y": "a", "x": b"1"}
    assert row(load={"x": "f/{id}.bin"}, drop=["id", "z"], rename={"x": "w"}) == {
        "y": "a",
        "w": b"1",
    }
    assert row(load={"id": "f/{id}.bin"}, drop="y") == {"id": b"1", "z": 0}
    with pytest.raises(tfr.SchemaError, match="'y': two features"):
        row(load={"y": "f/{id}.bin"})


def test_files_on_a_store(s3, bucket, options):
    s3.pipe({f"{bucket}/f/{n}.bin": b"%d" % n for n in range(40)} | {f"{bucket}/s.bin": b"secret"})

    def loaded(cells):
        source = sources.load({"id": cells}, {"x": bucket + "/f/{id}.bin"}, storage_options=options)
        return [int(row["x"]) for row in tfr.write("out", source, overwrite=True)]

    assert loaded(range(40)) == list(range(40))
    for name, words in [("../s", "leads out"), ("a::file://s", "leads out"), ("40", "no file")]:
        with pytest.raises(tfr.TFRecordError, match=f"record 1.*{words}"):
            loaded(["0", name])


@pytest.mark.parametrize(
    ("cells", "names", "numbers"),
    [
        (["b", None, "a", "b"], ["a", "b"], [1, None, 0, 1]),
        ([b"b", b"a"], ["a", "b"], [1, 0]),
        ([10, 9, None], ["9", "10"], [1, 0, None]),
        (np.array([True, False]), ["False", "True"], [1, 0]),
        ([["b", "a"], [], None], ["a", "b"], [[1, 0], [], None]),
        (np.array([["b", "a"]]), ["a", "b"], [[1, 0]]),
    ],
)
def test_label(cells, names, numbers):
    dataset = tfr.convert({"x": cells}, "out", rename={"x": "y"}, label="y", cast={"y": "int32"})
    assert (dataset.class_names, plain([row["y"] for row in dataset])) == ({"y": names}, numbers)
    assert dataset.schema["y"].dtype == np.int32


@pytest.mark.parametrize("word", ["NA", "n/a", "null", "NaN", "?"])
def test_a_word_for_no_label_becomes_a_class_with_a_warning(word):
    Path("in.csv").write_text(f"id,kind\n1,cat\n2,{word}\n3,\n4,none\n5,-\n")
    with pytest.warns(UserWarning, match=rf"'kind': the names \['{re.escape(word)}'\] may mean"):
        dataset = tfr.convert("in.csv", "out", label="kind")
    assert dataset.class_names == {"kind": sorted(["cat", word, "none", "-"])}
    assert [row["kind"] is None for row in dataset] == [False, False, True, False, False]


def test_every_part_of_a_split_has_all_the_classes(run):
    Path("t.csv").write_text("y,x\n" + "".join(f"c{n},{n}\n" for n in range(8)))
    run("convert t.csv -o out --label y --cast y=int8 --split a=0.5,b=0.5 --standardize x")
    parts = [tfr.Dataset(f"out/{name}") for name in "ab"]
    assert [part.class_names for part in parts] == [{"y": [f"c{n}" for n in range(8)]}] * 2
    assert sorted(row["y"] for part in parts for row in part) == list(range(8))


def test_labels_from(run):
    train = tfr.convert(
        [{"o": [{"y": "b"}, {"y": "c"}], "label": "a"}], "t", label=["o/y", "label"]
    )
    rows = [{"o": [{"y": "c"}], "label": "a"}]
    dataset = tfr.convert(rows, "a", labels_from="t")
    assert (plain(dataset), dataset.class_names) == ([{"o/y": [1], "label": 0}], train.class_names)
    assert tfr.convert(rows, "b", labels_from=train, label="o/y")[0]["label"] == "a"
    assert tfr.convert({"x": [1]}, "c", constant={"o/y": "c"}, labels_from="t")[0]["o/y"] == 1
    assert tfr.Dataset("c").class_names == {"o/y": ["b", "c"]}
    with pytest.raises(tfr.SchemaError, match="record 1, feature 'label': 'z' is none of.*of t"):
        tfr.convert([{"label": "a"}, {"label": "z"}], "d", labels_from="t")
    with pytest.raises(tfr.SchemaError, match="it has class names for"):
        tfr.convert([{"x": "a"}], "d", labels_from="t")
    with pytest.raises(tfr.SchemaError, match="'x': it has no class names"):
        tfr.convert([{"x": "a"}], "d", labels_from="t", label="x")
    with pytest.raises(tfr.SchemaError, match="text or an integer"):
        tfr.convert({"x": [0.5]}, "d", label="x")


def test_a_folder_that_lacks_a_class_is_numbered_anew():
    pillow = pytest.importorskip("PIL.Image")
    for folder in ("one/cat", "one/dog", "two/dog"):
        os.makedirs(folder), pillow.new("L", (1, 1)).save(f"{folder}/a.png")
    tfr.convert("one", "a"), tfr.convert("two", "alone")
    for given in ("two", "alone"):
        dataset = tfr.convert(given, "b", labels_from="a", shuffle=True, overwrite=True)
        assert (dataset[0]["label"], dataset.class_names) == (1, {"label": ["cat", "dog"]})
        assert dataset.metadata["class_names"] == ["cat", "dog"]


def test_what_is_dropped_cannot_stop_a_conversion(run):
    with h5py.File("a.h5", "w") as file:
        file["x"], file["short"] = np.arange(3), np.arange(2)
    Path("a.csv").write_text("x,odd\n1,12%\n2,3\n3,4\n")
    Path("a.jsonl").write_text('{"x": 1, "odd": [1, "a"]}\n')
    run("convert a.h5 a.csv a.jsonl -o out --drop short,odd")
    assert tfr.Dataset("out").schema == {"x": Feature("int64")}
    assert "leaves no feature" in run("convert out -o none --drop x", 2).err
    assert "no such feature" in run("convert out -o none --drop y", 1).err
    run("convert a=out b=out -o one --drop a")
    assert list(tfr.Dataset("one").schema) == ["b"]
