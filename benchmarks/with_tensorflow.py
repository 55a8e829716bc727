"""The TensorFlow baselines, at their best settings. Also writes the files that all sides read."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .measure import Digest, drain, timed
from .workloads import Spec, make, rows_of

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


def _in_new_order(record: bytes, shuffler: random.Random) -> bytes:
    """Protobuf keeps one key order in a process, so its entries are shuffled afterwards."""
    features = tf.train.Example.FromString(record).features.feature
    entries = [tf.train.Features(feature={n: features[n]}).SerializeToString() for n in features]
    shuffler.shuffle(entries)
    return record[: len(record) - sum(map(len, entries))] + b"".join(entries)


def write(name: str, scale: float, path: str) -> list[float]:
    """Time the usual loop, and leave its records at `path` and `path.gz`."""
    specs, columns = make(name, scale)
    rows = rows_of(columns)

    def loop() -> None:
        with tf.io.TFRecordWriter(path) as writer:
            for row in rows:
                writer.write(_example(specs, row))

    times = []
    for _ in range(3):
        if os.path.exists(path):
            os.remove(path)
        times += timed(loop, 1, warm=False)
    records = list(tf.compat.v1.io.tf_record_iterator(path))
    if name == "mixed":
        shuffler = random.Random(0)
        records = [_in_new_order(record, shuffler) for record in records]
    for target, options in ((path, ""), (f"{path}.gz", "GZIP")):
        with tf.io.TFRecordWriter(target, options) as writer:
            for record in records:
                writer.write(record)
    return times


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


def read(described: dict[str, list[Any]], path: str) -> dict[str, Any]:
    """The best of several batch sizes."""
    specs = {name: Spec(*fields) for name, fields in described.items()}
    compression = "GZIP" if path.endswith(".gz") else ""
    large = any(spec.encoding == "tensor" for spec in specs.values())
    results = []
    for size in (4, 16, 256) if large else (64, 256, 1024):
        records = tf.data.TFRecordDataset(path, compression, buffer_size=4 * 2**20)
        batches = records.batch(size).map(_parser(specs), tf.data.AUTOTUNE).prefetch(2)
        results.append(timed(lambda batches=batches: drain(batches)))
    best = min(results, key=lambda times: sorted(times)[len(times) // 2])
    return {"times": best, "digest": digest_of(batches)}


def bridge(described: dict[str, list[Any]], path: str) -> dict[str, Any]:
    from tfrecord_lite.tensorflow import to_dataset

    from .with_lite import open_dataset

    # tf.data has no masks, so absent values are filled, as the baseline fills them.
    batches = to_dataset(open_dataset(described, path, fill=True), 256)
    return {"times": timed(lambda: drain(batches)), "digest": digest_of(batches)}
