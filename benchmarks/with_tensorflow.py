"""The TensorFlow baselines, at their best settings. Also writes the files that all sides read."""

from __future__ import annotations

import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from .measure import Case, Digest, drain
from .workloads import Spec, in_new_order, make, rows_of

tf.get_logger().setLevel("ERROR")

_KINDS = {"float32": tf.float32, "int64": tf.int64, "bytes": tf.string}


def _feature(spec: Spec, value: Any) -> Any:
    if spec.encoding == "raw":
        value = value.tobytes()
    elif spec.encoding == "tensor":
        value = tf.io.serialize_tensor(value).numpy()
    if isinstance(value, bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
    values = value.tolist() if spec.shape else [value.item()]
    if spec.dtype == "float32":
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def _example(specs: dict[str, Spec], row: dict[str, Any]) -> bytes:
    features = {name: _feature(specs[name], value) for name, value in row.items()}
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def write(name: str, scale: float, path: str) -> Case:
    """The usual loop."""
    specs, columns = make(name, scale)
    rows = rows_of(columns)

    def loop() -> None:
        with tf.io.TFRecordWriter(path) as writer:
            for row in rows:
                writer.write(_example(specs, row))

    return Case(loop, before=lambda: Path(path).unlink(missing_ok=True))


def prepare(source: str, path: str, repeats: int, shuffle_keys: bool) -> None:
    """The files that all sides read, at `path` and `path.gz`."""
    with open(source, "rb") as file:
        compression = "GZIP" if file.read(3) == b"\x1f\x8b\x08" else ""
    records = list(tf.compat.v1.io.tf_record_iterator(source, compression))
    if shuffle_keys:
        shuffler = random.Random(0)
        records = [in_new_order(record, tf.train, shuffler) for record in records]
    for target, options in ((path, ""), (f"{path}.gz", "GZIP")):
        with tf.io.TFRecordWriter(target, options) as writer:
            for record in records * repeats:
                writer.write(record)


def _parser(specs: dict[str, Spec]) -> Callable[[Any], dict[str, Any]]:
    features: dict[str, Any] = {}
    for name, spec in specs.items():
        kind = _KINDS[spec.dtype] if spec.encoding == "list" else tf.string
        if None in spec.shape:
            features[name] = tf.io.RaggedFeature(kind)
        else:
            default = tf.zeros(spec.shape, kind) if spec.optional else None
            shape = spec.shape if spec.encoding == "list" else ()
            features[name] = tf.io.FixedLenFeature(shape, kind, default)

    def parse(records: Any) -> dict[str, Any]:
        batch = tf.io.parse_example(records, features)
        for name, spec in specs.items():
            if spec.encoding == "raw":
                batch[name] = tf.io.decode_raw(batch[name], spec.dtype)
            elif spec.encoding == "tensor":
                batch[name] = tf.map_fn(
                    lambda value, dtype=spec.dtype: tf.io.parse_tensor(value, dtype),
                    batch[name],
                    fn_output_signature=spec.dtype,
                )
        return batch

    return parse


def digest_of(batches: Any) -> dict[str, int]:
    digest = Digest()
    for batch in batches:
        for name, value in batch.items():
            if isinstance(value, tf.RaggedTensor):
                digest.add(f"{name}/lengths", value.row_lengths().numpy().astype("int64"))
                value = value.values
            digest.add(name, value.numpy())
    return digest.sums


def read(specs: dict[str, Spec], path: str) -> Case:
    """At the best of three batch sizes."""
    compression = "GZIP" if path.endswith(".gz") else ""
    first = next(tf.compat.v1.io.tf_record_iterator(path, compression))

    def case(size: int) -> Case:
        records = tf.data.TFRecordDataset(path, compression, buffer_size=4 * 2**20)
        batches = records.batch(size).map(_parser(specs), tf.data.AUTOTUNE).prefetch(2)
        return Case(lambda: drain(batches), digest_of(batches))

    return min(map(case, (4, 16, 256) if len(first) > 10**5 else (64, 256, 1024)), key=Case.median)


def bridge(specs: dict[str, Spec], path: str) -> Case:
    from tfrecord_lite.tensorflow import to_dataset

    from .with_lite import open_dataset

    # Absent values are filled, as the baseline fills them.
    batches = to_dataset(open_dataset(specs, path, fill=True), 256)
    return Case(lambda: drain(batches), digest_of(batches))
