"""Stock TensorFlow, with hand-written specs, against our files and the other way round."""

import gzip

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.docs.test_examples import run_example
from tests.helpers import COMPRESSIONS, DATA, ROOT, plain, python
from tests.test_compat import old_script, script_with_files
from tfrecord_lite import Feature, compat
from tfrecord_lite._storage import frame_writer

SCHEMA = {
    "ints": Feature("int64", (None,)),
    "floats": Feature("float32", (2,)),
    "name": Feature("bytes"),
    "raw": Feature("int16", (2, 2)),
    "tensor": Feature("float64", (None, None)),
    "steps": Feature("int64", (None, 2), encoding="steps"),
}
ROWS = [
    {
        "ints": np.arange(-2, n % 9) * 10**n % 2**62 - 5,
        "floats": np.float32([n, np.inf]),
        "name": bytes(n),
        "raw": np.full((2, 2), -n, "i2"),
        "tensor": np.full((n % 3, n % 4), 0.1),
        "steps": np.full((n % 3, 2), n),
    }
    for n in range(18)
]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_tensorflow_reads_what_we_write(tf, tmp_path, monkeypatch, compression):
    monkeypatch.setattr(frame_writer, "MEMBER_BYTES", 500)
    files = tfr.write(
        tmp_path, ROWS, schema=SCHEMA, shard_records=10, compression=compression
    ).files
    context = {
        "ints": tf.io.RaggedFeature(tf.int64),
        "floats": tf.io.FixedLenFeature([2], tf.float32),
        **dict.fromkeys(["name", "raw", "tensor"], tf.io.FixedLenFeature([], tf.string)),
    }
    steps, rows = {"steps": tf.io.FixedLenSequenceFeature([2], tf.int64)}, []
    for record in tf.data.TFRecordDataset(files, (compression or "").upper()):
        row, lists = tf.io.parse_single_sequence_example(record, context, steps)
        row["raw"] = tf.reshape(tf.io.decode_raw(row["raw"], tf.int16), [2, 2])
        row["tensor"] = tf.io.parse_tensor(row["tensor"], tf.float64)
        rows.append({name: value.numpy() for name, value in (row | lists).items()})
    assert plain(rows) == plain(ROWS)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_we_read_what_tensorflow_writes(tf, tmp_path, compression):
    with tf.io.TFRecordWriter(str(tmp_path / "f"), compression) as writer:
        for row in ROWS:
            message = tf.train.SequenceExample()
            context = message.context.feature
            context["ints"].int64_list.value.extend(row["ints"])
            context["floats"].float_list.value.extend(row["floats"])
            context["name"].bytes_list.value.append(row["name"])
            context["raw"].bytes_list.value.append(row["raw"].tobytes())
            context["tensor"].bytes_list.value.append(tf.io.serialize_tensor(row["tensor"]).numpy())
            steps = message.feature_lists.feature_list["steps"]
            for step in row["steps"]:
                steps.feature.add().int64_list.value.extend(step)
            writer.write(message.SerializeToString())
    dataset = tfr.Dataset(tmp_path / "f", {"raw": SCHEMA["raw"]})
    assert (dataset.schema, plain(dataset)) == (SCHEMA, plain(ROWS))


@pytest.mark.parametrize(
    "order", ["tensorflow, tfrecord_lite.compat", "tfrecord_lite.compat, tensorflow"]
)
def test_both_import_orders(tf, order):
    use = "print(*(m.train.Example().ByteSize() for m in (tensorflow, tfrecord_lite.compat)))"
    assert python("-c", f"import {order}; {use}").stdout == "0 0\n"


def test_an_old_script_writes_the_same_records_through_compat(tf, tmp_path):
    old_script(tf, tmp_path / "theirs")
    old_script(compat, tmp_path / "ours")
    theirs, ours = (gzip.decompress((tmp_path / name).read_bytes()) for name in ("theirs", "ours"))
    assert theirs == ours


@pytest.mark.parametrize(
    ("example", "pattern", "kinds"),
    [
        ("simulation_fields", "train.tfrecords_*", {"image_raw": "floats", "params_raw": "floats"}),
        (
            "wave_model",
            "waves/val/*.tfrecords",
            {"bathy": "tensor", "hs": "tensor", "height": "int64", "theta": "float32"},
        ),
        ("image_patches", "test.tfrecords", {"image": "raw uint8", "label": "float32"}),
        (
            "super_resolution",
            "pairs/*.tfrecord",
            {"hr": "floats", "lr": "floats", "lr_depth": "int64", "name": "string"},
        ),
        ("small_sequences", "*.tfrecord", {"corpus": "raw int32", "seq_len": "int64"}),
    ],
)
def test_a_hand_written_spec_reads_each_job(tf, tmp_path, example, pattern, kinds):
    run_example(example, tmp_path)
    dataset = tfr.Dataset(tmp_path / pattern)
    assert sorted(tf.io.gfile.glob(str(tmp_path / pattern))) == sorted(dataset.files)
    records = next(iter(tf.data.TFRecordDataset(dataset.files).batch(1000)))
    for name, kind in kinds.items():
        if kind == "floats":
            values = tf.io.parse_example(records, {name: tf.io.VarLenFeature(tf.float32)})[
                name
            ].values
        else:
            dtype = kind if kind in ("int64", "float32") else tf.string
            values = tf.io.parse_example(records, {name: tf.io.FixedLenFeature([], dtype)})[name]
        if kind == "tensor":
            values = tf.stack([tf.io.parse_tensor(value, tf.float32) for value in values])
        elif kind.startswith("raw"):
            values = tf.io.decode_raw(values, kind.split()[1])
        ours = dataset.to_numpy()[name].ravel().tolist()
        assert values.numpy().ravel().tolist() == (
            [t.encode() for t in ours] if kind == "string" else ours
        )


def test_compat_handles_files_as_tensorflow_does(tf, tmp_path):
    assert script_with_files(tf, tmp_path / "theirs") == script_with_files(
        compat, tmp_path / "ours"
    )


def test_tensorflow_parses_coco_from_its_csv_and_from_its_annotations(tf, tmp_path):
    coco, fixed, ragged = DATA / "foreign" / "coco", tf.io.FixedLenFeature, tf.io.RaggedFeature

    def parsed(folder, features):
        records = tf.data.TFRecordDataset(tfr.Dataset(tmp_path / folder).files)
        return tf.io.parse_example(next(iter(records.batch(6))), features)

    files = {"image": f"{coco}/images/{{filename}}"}
    tfr.convert(coco / "labels.csv", tmp_path / "a", load=files, label="label")
    batch = parsed("a", {"image": fixed((), tf.string), "label": fixed((), tf.int64)})
    colours = [int(tf.argmax(tf.io.decode_jpeg(image)[-1, -1])) for image in batch["image"]]
    assert (2 - batch["label"]).numpy().tolist() == colours

    script = ROOT / "examples" / "coco_detection.py"
    result = python(script, coco / "instances.json", coco / "images", tmp_path / "b")
    assert (result.returncode, result.stderr) == (0, "")
    features = {f"image/{n}": fixed((), tf.string) for n in ("encoded", "format", "source_id")}
    features |= {"image/height": fixed((), tf.int64), "image/object/class/text": ragged(tf.string)}
    features |= {"image/object/class/label": ragged(tf.int64)}
    features |= {f"image/object/bbox/{side}": ragged(tf.float32) for side in ("xmin", "ymax")}
    batch = parsed("b", features)
    heights = [len(tf.io.decode_jpeg(image)) for image in batch["image/encoded"]]
    assert heights == batch["image/height"].numpy().tolist() == [24, 28, 32, 36, 24, 28]
    assert batch["image/object/class/label"].to_list() == [[], [1], [1, 3]] * 2
    assert batch["image/object/class/text"].to_list()[2] == [b"c1", b"c3"]
    assert batch["image/object/bbox/xmin"].to_list()[2] == [0.25, 0.25]
    assert batch["image/object/bbox/ymax"].to_list()[2] == [0.375, 0.375]
