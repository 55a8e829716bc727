"""Files that are near to what we read: each is read rightly, or is named."""

import glob
import gzip
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import DATA, foreign_file, framed, plain


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_named(run, path, words):
    for command in ("inspect", "verify", "convert -o out"):
        said = "".join(run(f"{command} {path}", 1))
        assert words in said and "checksum" not in said and "lost" not in said


def test_what_tensorflow_saves_is_named(tf, run):
    rows, module = tf.data.Dataset.range(3), tf.Module()
    module.weight = tf.Variable(1.0)
    rows.save("saved"), list(rows.cache("cache")), tf.saved_model.save(module, "model")
    tf.train.Checkpoint(module).save("checkpoints/c")
    with (writer := tf.summary.create_file_writer("logs")).as_default():
        tf.summary.write("loss", 0.5, step=1)
    writer.close()
    assert_named(run, "saved", "tf.data.Dataset.load")
    assert_named(run, "model", "tf.saved_model.load")
    for path in ("checkpoints", "cache.index", *glob.glob("cache.data*")):
        assert_named(run, path, "checkpoint")
    assert "TensorBoard event" in run("inspect logs").out
    assert "decode_tensor" in run("head saved/*/*/*.snapshot", 1).err


@pytest.mark.framework
def test_array_record_is_named_or_passed_over(run):
    module = pytest.importorskip("array_record.python.array_record_module")
    tfr.export(tfr.write("a", {"id": [0]}), "toy/1.0.0", format="tfds")
    os.remove("toy/1.0.0/_manifest.json")
    writer = module.ArrayRecordWriter(path := "toy/1.0.0/toy-train.array_record-00000-of-00001", "")
    writer.write(tfr.encode_example({"id": 0}))
    writer.close()
    assert_named(run, path, "ArrayRecord")
    assert tfr.verify("toy/1.0.0") == tfr.Report(1, [])


def test_an_arrow_stream_is_named(run):
    pyarrow = pytest.importorskip("pyarrow")
    with pyarrow.ipc.new_stream("a.arrow", (table := pyarrow.table({"a": [1]})).schema) as stream:
        stream.write(table)
    assert_named(run, "a.arrow", "pyarrow.ipc.open_stream")


@pytest.mark.parametrize("tags", [b"\x0a\x0a\x12", b"\x0a\x0a"])
def test_a_ranking_list_is_named(tags):
    example = tfr.encode_example({"relevance": 1})
    Path("a").write_bytes(framed(b"".join(bytes([tag, len(example)]) + example for tag in tags)))
    with pytest.raises(tfr.DecodeError, match=r"ELWC.*TF-Ranking"):
        list(tfr.Dataset("a"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2 qid:1 1:0.5 3:0.25 # a\n0 qid:1 2:0.75\n", "LibSVM"),
        ("+1 1:0.5\r\n-1 2:1e-3 7:1\r\n", "LibSVM"),
        ("# made by hand\n1,3 1:1\n2 4:1\n", "LibSVM"),
        ("a.png 0\nmy b.png 1\n", "looks like data"),
        ("0 good film\n1 bad\n", "looks like data"),
        ("a.png,cat\nb.JPG,dog\n", "looks like data"),
        ("2024-01-01,rain\n2024-01-02,sun\n2024-01-03,sun\n", "looks like data"),
    ],
)
def test_a_first_row_of_data_is_no_header(run, text, words):
    Path("a.txt").write_bytes(text.encode())
    assert words in run("convert a.txt -o out", 1).err


def test_a_list_of_files_and_labels(run):
    Path("a.txt").write_text("a.png 0\nb.png 1\n")
    assert plain(tfr.convert("a.txt", "a", names=["file", "y"]))[1] == {"file": "b.png", "y": 1}
    Path("b.txt").write_text("file y\na.png 0\nb.png 1\n")
    assert "--separator" in run("convert b.txt -o b").err


def test_a_folder_of_csv_parts_is_one_table(run):
    os.mkdir("d")
    parts = ["id,code\n1,007\n", "", "id,code\n", "code,id\n12,2\n"]
    for number, text in enumerate(parts):
        Path(f"d/part-{number}.csv").write_text(text)
    Path("d/part-10.csv.gz").write_bytes(gzip.compress(b"id,code\n3,5\n"))
    Path("d/_SUCCESS").touch(), Path("d/README.md").write_text("{}")
    rows = [{"id": 1, "code": "007"}, {"id": 2, "code": "12"}, {"id": 3, "code": "5"}]
    assert plain(tfr.convert("d", "a")) == plain(tfr.write("b", tfr.sources.open("d"))) == rows
    Path("d/part-4.csv").write_text("id,code\n4,1\nx,2\n")
    assert "part-4.csv, feature 'id': line 3" in run("convert d -o c", 1).err
    Path("d/part-4.csv").write_text("id;code\n4;1\n"), Path("d/part-5.csv.bz2").touch()
    said = run("convert d -o c", 1).err
    assert "its separator is ';'" in said and "['part-5.csv.bz2'] are no parts" in said
    Path("d/part-4.csv").write_text("id,other\n4,1\n")
    assert "has the column 'code'" in run("convert d -o c", 1).err
    os.renames("d/part-4.csv", "d/year=2024/part-4.csv")
    assert "hold a column" in run("convert d -o c", 1).err


@pytest.mark.parametrize("suffix", ["jsonl", "json"])
def test_a_folder_of_json_parts_is_one_table(run, suffix):
    os.mkdir("d")
    Path(f"d/train.{suffix}").write_text('{"id": 1}\n')
    Path(f"d/val.{suffix}").write_text('{"id": 2, "x": 0.5}\n')
    assert "['train', 'val'] are read as one" in run("convert d -o a").err
    assert plain(tfr.Dataset("a")) == [{"id": 1, "x": None}, {"id": 2, "x": 0.5}]


def test_numbers_in_quotes_can_be_cast():
    rows = [{"id": "9007199254740993", "x": ["1.5"]}, {"id": 2, "x": []}, {"x": ["-3", "1e2"]}]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = plain(tfr.convert("a.jsonl", "a", cast={"id": "int64", "x": "float32"}))
    assert [list(row.values()) for row in found] == [[2**53 + 1, [1.5]], [2, []], [None, [-3, 100]]]
    for value in ("1.5", "1_000", "x", "300"):
        with pytest.raises(tfr.SchemaError, match="record 1, feature 'id'"):
            tfr.convert([{"id": "1"}, {"id": value}], "b", cast={"id": "uint8"})


@pytest.mark.parametrize(
    "rows",
    [
        [{"o": None}, {"o": {"tags": [{"a": 1}]}}, {"o": {"tags": None}}, {"o": {"tags": []}}],
        [{"o": {"p": {}}}, {"o": {"p": {"q": [{"r": [{"s": "x"}]}]}}}, {"o": {"p": None}}, {}],
        [{"id": 1, "o": []}, {"id": 2, "o": [{"a": {"b": 1}}]}, {"id": 3, "never": None}],
    ],
)
def test_a_file_appends_to_the_dataset_that_was_made_from_it(rows):
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    once = plain(tfr.convert("a.jsonl", "a"))
    tfr.convert("a.jsonl", "a", append=True)
    assert plain(tfr.write("a", tfr.sources.jsonl("a.jsonl"), append=True)) == once * 3


def test_a_file_that_an_earth_engine_export_lacks():
    shutil.copytree(DATA / "foreign/earth_engine", "whole")
    assert tfr.verify("whole").ok
    os.mkdir("d")
    Path("d/scene-mixer.json").write_text('{"totalPatches": 4}')
    for number in (0, 1, 2):
        foreign_file(Path(f"d/scene-{number:05}.tfrecord"), [{"B2": 0.5}])
    assert "lists 4 patches, and its files hold 3" in str(tfr.verify("d"))
    os.remove("d/scene-00001.tfrecord")
    with pytest.warns(UserWarning, match=r"lacks the files \[1\]"):
        tfr.Dataset("d")


@pytest.mark.framework
def test_a_tensor_that_numpy_cannot_take_is_named():
    torch = pytest.importorskip("torch")
    eye = torch.eye(2)
    for value in (eye.to_sparse(), eye.to("meta"), eye.clone().requires_grad_()):
        for data in ({"x": value}, [{"x": value}], {"x": [value]}):
            with pytest.raises(tfr.SchemaError, match="feature 'x'"):
                tfr.write("a", data)


def test_a_files_control_characters_are_escaped():
    tfr.export(tfr.write("a", {"id": [1]}), "d/1.0.0", format="tfds")
    tree = json.loads((file := Path("d/1.0.0/features.json")).read_text())
    tree["featuresDict"]["features"]["id"] = {"pythonClassName": "\x1b[2J"}
    file.write_text(json.dumps(tree))
    with pytest.warns(UserWarning, match=r"is a \\u001b\[2J"):
        tfr.Dataset("d", split="train")
    assert str(tfr.TFRecordError("\x07", path="a\x1b")) == "a\\u001b: \\u0007"


def test_a_tfds_export_that_we_could_not_read_is_refused():
    with pytest.raises(tfr.TFRecordError, match="nests deeper"):
        tfr.export(tfr.write("a", {"k/" * 21 + "v": [1]}), "d/1.0.0", format="tfds")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_orientation_is_not_applied(orientation):
    pillow = pytest.importorskip("PIL.Image")
    pixels, exif = np.arange(72, dtype=np.uint8).reshape(4, 6, 3), pillow.Exif()
    exif[274] = orientation
    for format in ("TIFF", "PNG"):
        pillow.fromarray(pixels).save(file := io.BytesIO(), format, exif=exif)
        dataset = tfr.write(format, {"image": [file.getvalue()]})
        assert np.array_equal(dataset.decode_images()[0]["image"], pixels)
        assert np.array_equal(dataset.decode_images(size=(4, 6))[0]["image"], pixels)


@pytest.mark.framework
@pytest.mark.parametrize("mode", [None, "L"])
def test_hugging_faces_images_are_as_its_rows_have_them(mode):
    datasets, pillow = pytest.importorskip("datasets"), pytest.importorskip("PIL.Image")
    files, exif = [], pillow.Exif()
    for exif[274], format in [(6, "JPEG"), (3, "PNG"), (1, "JPEG")]:
        image = pillow.fromarray(np.arange(72, dtype=np.uint8).reshape(4, 6, 3) * 3)
        image.save(file := io.BytesIO(), format, exif=exif)
        files.append(file.getvalue())
    features = datasets.Features({"a": datasets.Image(mode), "b": [datasets.Image(mode)]})
    theirs = datasets.Dataset.from_dict(
        {"a": [*files, None], "b": [[f] for f in files] + [[]]}, features
    )
    ours = tfr.write("a", theirs, shards=2)
    assert (ours[2]["a"] == files[2]) == (mode is None)
    for row, wanted in zip(ours[:3].decode_images(), theirs, strict=False):
        assert np.array_equal(row["a"].squeeze(), wanted["a"])
        assert np.array_equal(row["b"][0].squeeze(), wanted["b"][0])
