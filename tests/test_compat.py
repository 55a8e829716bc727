import gzip
import os

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import framed, plain, python
from tfrecord_lite import compat as tf


def old_script(tf, path):
    """Also run with the real TensorFlow, to compare the files."""

    def bytes_feature(value):
        if isinstance(value, type(tf.constant(0))):
            value = value.numpy()
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))

    with tf.io.TFRecordWriter(str(path), tf.io.TFRecordOptions(compression_type="GZIP")) as writer:
        for number in range(3):
            features = {
                "field": bytes_feature(tf.io.serialize_tensor(np.full((2, 2), number, "f4"))),
                "python": bytes_feature(tf.io.serialize_tensor(tf.constant([1.5, 2]))),
                "name": bytes_feature(tf.compat.as_bytes("é")),
                "n": tf.train.Feature(int64_list=tf.train.Int64List(value=[number])),
            }
            example = tf.train.Example(features=tf.train.Features(feature=features))
            example.features.feature["x"].float_list.value.append(0.5)
            writer.write(example.SerializeToString(deterministic=True))


def test_an_old_script_runs_and_replaces_what_was_there(tmp_path):
    path = tmp_path / "a.tfrecord"
    tfr.write(path, {"older": [1]})
    old_script(tf, path)
    expected = {
        "field": [[2, 2], [2, 2]],
        "python": [1.5, 2],
        "name": "é".encode(),
        "n": 2,
        "x": 0.5,
    }
    assert plain(tfr.Dataset(path)[2]) == expected
    assert gzip.decompress(path.read_bytes()) == framed(*tf.compat.v1.io.tf_record_iterator(path))


@pytest.mark.process
@pytest.mark.parametrize("ending", ["", "del writer", "raise KeyError"])
def test_a_writer_that_is_never_closed_ends_up_complete(tmp_path, ending):
    start = "import sys; from tfrecord_lite import compat as tf"
    lines = [
        start,
        "writer = tf.python_io.TFRecordWriter(sys.argv[1], 'ZLIB')",
        "writer.write('a')",
        ending,
    ]
    python("-c", "\n".join(lines), tmp_path / "f")
    assert list(tfr.read_records(tmp_path / "f", compression="zlib")) == [b"a"]


def test_flush_makes_records_readable(tmp_path):
    with tf.io.TFRecordWriter(tmp_path / "f") as writer:
        writer.write(b"a")
        writer.flush()
        assert list(tf.python_io.tf_record_iterator(tmp_path / "f")) == [b"a"]


def test_parse_tensor_never_casts():
    serialized = tf.io.serialize_tensor(np.ones(2))
    assert tf.io.parse_tensor(serialized, tf.float64).numpy().tolist() == [1, 1]
    with pytest.raises(tfr.SchemaError, match="float64.*float32"):
        tf.io.parse_tensor(serialized, tf.float32)


def test_other_names_point_to_our_equivalent():
    with pytest.raises(AttributeError, match="tfrecord_lite.Dataset"):
        tf.data  # noqa: B018
    with pytest.raises(AttributeError, match="tf.io.FixedLenFeature.*tfrecord_lite.Feature"):
        tf.io.FixedLenFeature  # noqa: B018


def script_with_files(tf, folder):
    """Also run with the real TensorFlow, to compare the results."""
    files = tf.io.gfile
    files.makedirs(f"{folder}/a/b")
    files.makedirs(f"{folder}/a/b")
    with files.GFile(f"{folder}/a/b/x.txt", "w") as file:
        file.write("é\r\n")
        file.write(b"two\n")
    with tf.compat.v1.gfile.FastGFile(f"{folder}/a/b/x.txt", "rb") as file:
        content = file.read()
    return [
        content,
        list(files.GFile(f"{folder}/a/b/x.txt")),
        tf.compat.as_str(tf.io.read_file(f"{folder}/a/b/x.txt").numpy()),
        [files.exists(f"{folder}/{name}") for name in ("a", "a/b/x.txt", "c")],
        [path.removeprefix(str(folder)) for path in files.glob(f"{folder}/a/*/*.txt")],
        [files.glob(f"{folder}/c/*"), files.listdir(f"{folder}/a")],
        list(tf.train.Int64List(value=[tf.constant(3) + 1]).value),
        list(tf.train.FloatList(value=tf.constant([3.0, 4.0]) / 2).value),
        [tf.constant(7, shape=(2, 1), name="a").shape.as_list(), int(tf.constant([5, 6])[1])],
        [bool(tf.constant("a") == "a"), files.exists("")],
    ]


@pytest.mark.parametrize("is_url", [False, True])
def test_files_and_constants(tmp_path, is_url):
    if is_url:
        pytest.importorskip("fsspec")
    assert script_with_files(tf, f"memory:///{tmp_path.name}" if is_url else tmp_path) == [
        "é\r\ntwo\n".encode(),
        ["é\n", "two\n"],
        "é\r\ntwo\n",
        [True, True, False],
        ["/a/b/x.txt" if is_url else os.path.join("/a", "b", "x.txt")],
        [[], ["b"]],
        [4],
        [1.5, 2],
        [[2, 1], 6],
        [True, False],
    ]
