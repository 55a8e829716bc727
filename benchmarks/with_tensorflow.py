"""The TensorFlow baselines, at their best settings. Also writes the files that all sides read."""

from __future__ import annotations

import itertools
import os
import random
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from .measure import Case, Digest, busy_share, drain, paced, settled
from .workloads import Spec, in_new_order, make, rows_of

tf.get_logger().setLevel("ERROR")

_KINDS = {"float32": tf.float32, "int64": tf.int64, "bytes": tf.string}
# For records of at least so many bytes.
_BATCH_SIZES = [(10**5, (4, 16, 256)), (10**4, (64, 256, 1024)), (0, (256, 1024, 4096))]
_BUFFER, _BUFFER_BYTES = 10_000, 2**28  # Of a shuffle.


class Settings(NamedTuple):
    parsed: int
    files: int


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


def _write_records(records: list[bytes], path: str, compression: str = "") -> None:
    with tf.io.TFRecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)


def write_shards(name: str, scale: float, paths: list[str], with_gzip: bool) -> None:
    """The files that all sides read. Each has the same records."""
    specs, columns = make(name, scale)
    records = [_example(specs, row) for row in rows_of(columns)]
    if name == "mixed":
        shuffler = random.Random(0)
        records = [in_new_order(record, tf.train, shuffler) for record in records]
    for suffix, compression in [("", ""), (".gz", "GZIP")][: 1 + with_gzip]:
        _write_records(records, paths[0] + suffix, compression)
        for path in paths[1:]:
            shutil.copyfile(paths[0] + suffix, path + suffix)


def _records(path: str) -> Iterator[bytes]:
    return tf.compat.v1.io.tf_record_iterator(path, _compression(path))


def _compression(path: str) -> str:
    with open(path, "rb") as file:
        return "GZIP" if file.read(3) == b"\x1f\x8b\x08" else ""


def repeat(source: str, path: str, times: int) -> None:
    _write_records(list(_records(source)) * times, path)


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


def _pipeline(
    specs: dict[str, Spec], paths: list[str], settings: Settings, shuffle: bool, size: int | None
) -> Any:
    """With a `size`, its batches have that many rows, however many it parses at once."""

    def records(files: Any) -> Any:
        return tf.data.TFRecordDataset(files, _compression(paths[0]), buffer_size=4 * 2**20)

    def in_batches(stream: Any) -> Any:
        if shuffle:
            stream = stream.shuffle(min(_BUFFER, _BUFFER_BYTES // len(next(_records(paths[0])))))
        return stream.batch(settings.parsed)

    names = tf.data.Dataset.from_tensor_slices(paths)
    # This gives up the order of the files, which we keep.
    several = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
    if settings.files == 1:
        serialized = in_batches(records(paths))
    else:
        serialized = names.interleave(lambda n: in_batches(records(n)), settings.files, **several)
    batches = serialized.map(_parser(specs), tf.data.AUTOTUNE)
    if size and size != settings.parsed:  # `rebatch` takes no ragged tensors.
        is_dense = all(None not in spec.shape for spec in specs.values())
        batches = batches.rebatch(size) if is_dense else batches.flat_map(partial(_cut, size))
    return batches.prefetch(2)


def _cut(size: int, batch: dict[str, Any]) -> Any:
    first = next(iter(batch.values()))
    rows = first.nrows() if isinstance(first, tf.RaggedTensor) else tf.shape(first, "int64")[0]
    starts = tf.data.Dataset.range(0, rows, size)
    return starts.map(lambda n: {name: each[n : n + size] for name, each in batch.items()})


def tune(
    specs: dict[str, Spec],
    paths: list[str],
    shuffle: bool = False,
    size: int | None = None,
    trial_seconds: float = 0.6,
) -> str:
    """Find the best number of records to parse at once, and of files to read at a time."""
    record_bytes = len(next(_records(paths[0])))
    sizes = next(sizes for least, sizes in _BATCH_SIZES if record_bytes >= least)
    cores = len(os.sched_getaffinity(0))

    def speed(settings: Settings) -> float:
        batches = iter(_pipeline(specs, paths * 1000, settings, shuffle, size))
        drain(itertools.islice(batches, 2))
        start, rows = time.perf_counter(), 0
        while (seconds := time.perf_counter() - start) < trial_seconds:
            rows += next(iter(next(batches).values())).shape[0]
        return rows / seconds

    best = max(itertools.starmap(Settings, itertools.product(sizes, {1, cores})), key=speed)
    return f"{best.parsed} × {best.files}"


def _settings(tuned: str) -> Settings:
    return Settings(*map(int, tuned.split("×")))


def read(
    specs: dict[str, Spec],
    paths: list[str],
    tuned: str,
    shuffle: bool = False,
    size: int | None = None,
) -> Case:
    pipeline = partial(_pipeline, specs, settings=_settings(tuned), size=size)
    case = paced(lambda files: partial(drain, pipeline(files, shuffle=shuffle)), paths)
    return case._replace(digest=digest_of(pipeline(paths[:1], shuffle=False)))


def busy(
    specs: dict[str, Spec], paths: list[str], tuned: str, shuffle: bool, pause: float
) -> float:
    return busy_share(_pipeline(specs, paths * 1000, _settings(tuned), shuffle, 256), pause)


def _bridged(specs: dict[str, Spec], paths: list[str], **options: Any) -> Any:
    from tfrecord_lite.tensorflow import to_dataset

    from .with_lite import open_dataset

    # Absent values are filled, as the baseline fills them.
    return to_dataset(open_dataset(specs, paths, fill=True), 256, **options)


def bridge(specs: dict[str, Spec], paths: list[str], engine: str, shuffle: bool | str) -> Case:
    pipeline = partial(_bridged, specs, engine=engine)
    case = paced(lambda files: partial(drain, pipeline(files, shuffle=shuffle)), paths)
    case = settled(case) if engine == "decoded" else case
    return case._replace(digest=digest_of(pipeline(paths[:1])))


def bridge_busy(
    specs: dict[str, Spec], paths: list[str], shuffle: bool | str, pause: float
) -> float:
    return busy_share(_bridged(specs, paths, shuffle=shuffle, repeat=True), pause)
