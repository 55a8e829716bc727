"""Independent references for the tests: a plain framer, and the protobuf runtime."""

import contextlib
import gc
import importlib.util
import json
import os
import re
import struct
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import crc32c
import numpy as np
import pytest
from hypothesis import settings

import tfrecord_lite as tfr
from tfrecord_lite.compat import train

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
COMPRESSIONS = [None, "gzip", "zlib"]


def load(name):
    return json.loads((DATA / name).read_text(encoding="utf-8"))


def checksum(data):
    crc = crc32c.crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(*records):
    return b"".join(header(len(record)) + record + checksum(record) for record in records)


def foreign_file(path, rows):
    """A file with no manifest, from rows or serialized records."""
    path.write_bytes(framed(*(r if isinstance(r, bytes) else tfr.encode_example(r) for r in rows)))
    return path


def flipped(data, bit):
    damaged = bytearray(data)
    damaged[bit // 8] ^= 1 << bit % 8
    return bytes(damaged)


def plain(value):
    """Values as nested lists that compare with ==, NaN included."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if type(value) is np.ndarray and value.dtype.kind in "fc" and value.size > 8:
        parts = np.stack([value.real, value.imag], -1) if value.dtype.kind == "c" else value
        items = parts.astype(object)
        items[parts != parts] = "nan"
        return items.tolist()
    if isinstance(value, np.ndarray | np.generic):
        is_text = value.dtype.kind == "O" and set(map(type, value.flat)) <= {str, bytes}
        return value.tolist() if value.dtype.kind in "biuMm" or is_text else plain(value.tolist())
    if isinstance(value, list | tuple | tfr.Ragged | tfr.Dataset):
        return [plain(item) for item in value]
    if isinstance(value, complex):
        return [plain(value.real), plain(value.imag)]
    return "nan" if isinstance(value, float) and value != value else value


def assert_same_rows(found, expected):
    """Compare as `plain` does, but spare it the long arrays that have the same bytes."""

    def parts(value):
        if isinstance(value, tfr.Ragged):
            return value.row_splits.tobytes(), parts(value.values)
        is_numbers = type(value) is np.ndarray and not value.dtype.hasobject
        return (value.dtype, value.shape, value.tobytes()) if is_numbers else plain(value)

    for row, wanted in zip(found, expected, strict=True):
        assert row.keys() == wanted.keys()
        for name, value in row.items():
            assert parts(value) == parts(wanted[name]) or plain(value) == plain(wanted[name])


def feature_values(feature):
    kind = feature.WhichOneof("kind")
    return None if kind is None else plain(list(getattr(feature, kind).value))


def by_protobuf(record):
    """An Example's lists as the runtime reads them, less those with no kind."""
    features = train.Example.FromString(record).features.feature
    return {n: feature_values(f) for n, f in features.items() if f.WhichOneof("kind")}


def reordered(record, random):
    """An Example or SequenceExample with its entries in a new order."""
    message, result = train.SequenceExample.FromString(record), b""
    for field, section in message.ListFields():
        (map_field,) = section.DESCRIPTOR.fields
        items = sorted(getattr(section, map_field.name).items())
        entries = [type(section)(**{map_field.name: dict([i])}).SerializeToString() for i in items]
        random.shuffle(entries)
        whole = train.SequenceExample(**{field.name: section}).SerializeToString()
        result += whole[: len(whole) - sum(map(len, entries))] + b"".join(entries)
    return result


def refuse(*arguments, **options):
    raise AssertionError("this fell off the vectorised path")


def tree(folder):
    """Every file under a folder, with its bytes."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def ids(batches):
    return [int(number) for batch in batches for number in np.asarray(batch["id"])]


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def processes(code, arguments):
    """Run a program with each list of arguments, all at once. Give the JSON that each prints."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    commands = [[sys.executable, "-c", code, *map(str, each)] for each in arguments]
    running = [subprocess.Popen(command, **pipes) for command in commands]
    try:
        with ThreadPoolExecutor(len(running)) as threads:
            outputs = list(threads.map(lambda each: each.communicate(timeout=300), running))
    finally:
        for each in running:
            each.kill()
    assert not any(each.returncode for each in running), [errors[-3000:] for _, errors in outputs]
    return [json.loads(printed.splitlines()[-1]) for printed, _ in outputs]


def checking_that_the_group_ends(code):
    """A process group that is still held at exit aborts now and then. Make that fail every time."""
    before = "import weakref\ngroup = weakref.ref(torch.distributed.group.WORLD)\n"
    after = "assert group() is None, 'the process group is still held'\n"
    return re.sub(r".*destroy_process_group\(\)\n", lambda end: before + end[0] + after, code)


@contextlib.contextmanager
def recorded_warnings():
    """Yield a list of every warning of the block, and none from the garbage of earlier tests."""
    gc.disable()
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield caught
    finally:
        gc.enable()


def read_ids(dataset):
    return [int(dataset[n]["id"]) for n in range(0, len(dataset), 37)] + ids(dataset.batches(100))


def skip_unless_open_files_can_be_replaced():
    if os.name == "nt":
        pytest.skip("Windows replaces no open file")


def small_chunks(monkeypatch, rows):
    """Cut data in memory, iterators, Arrow and JSON into chunks of at most this many rows."""
    for module in ("in_memory", "rows", "arrow"):
        monkeypatch.setattr(f"tfrecord_lite._source.{module}.MOST_CHUNK_ROWS", rows)
    monkeypatch.setattr("tfrecord_lite.sources._jsonl._MOST_ROWS", rows)


def require(package):
    """Skip a test whose package is missing, without importing it into this process."""
    if not importlib.util.find_spec(package):
        pytest.skip(f"could not import {package!r}")


def enough_examples():
    """The settings for a property that counts its cases, and so cannot do with a few."""
    return settings(max_examples=max(settings().max_examples, 60))
