"""The same rows in each kind of file that a shuffle by blocks treats differently."""

import contextlib
import os

import numpy as np
import pytest

import tfrecord_lite as tfr
from tfrecord_lite._dataset.files.shard import Shard
from tfrecord_lite._storage import compression, frame_writer
from tfrecord_lite._storage.fs.local import Location

COUNT = 3000
TABLED = ["plain", "equal frames", "gzip", "foreign, indexed"]
LAYOUTS = [*TABLED, "no table", "zlib", "foreign", "foreign gzip", "foreign gzip, indexed"]


def columns(layout, seed=0):
    random = np.random.default_rng(seed)
    if layout == "equal frames":
        return {
            "id": np.arange(COUNT, dtype="f4"),
            "x": random.integers(0, 256, (COUNT, 200), "u1"),
        }
    blobs = [None if n % 11 == 0 else random.bytes(100 + n * 7 % 200) for n in range(COUNT)]
    return {"id": np.arange(COUNT), "x": blobs}


def written(folder, layout, seed=0):
    """Write ten shards of about 70 kB, and return their folder."""
    codec = next((name for name in ("gzip", "zlib") if name in layout), None)
    schema = {"id": tfr.Feature("int32", encoding="raw")} if layout == "equal frames" else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frame_writer, "MEMBER_BYTES", 2000)
        options = {"shard_records": COUNT // 10, "compression": codec, "overwrite": True}
        tfr.write(folder, columns(layout, seed), schema=schema, **options)
    if "foreign" in layout or layout == "no table":
        (folder / "_manifest.blocks").unlink(missing_ok=True)
    if "foreign" in layout:
        (folder / "_manifest.json").unlink()
    if "indexed" in layout:
        tfr.index(folder)
    return folder


def stored_bytes(dataset):
    return sum(map(os.path.getsize, dataset.files))


@contextlib.contextmanager
def bytes_read(monkeypatch):
    """Yield a list that gets the size of each read, but for those that check a file's ends."""
    sizes, read_ranges, fill = [], Location.read_ranges, compression.fill

    def counted_ranges(location, file, offsets, lengths, target):
        sizes.append(int(lengths.sum()))
        return read_ranges(location, file, offsets, lengths, target)

    def counted_fill(file, view):
        count = fill(file, view)
        sizes.append(count * hasattr(file, "name"))
        return count

    with monkeypatch.context() as patch:
        patch.setattr(Location, "read_ranges", counted_ranges)
        patch.setattr(compression, "fill", counted_fill)
        patch.setattr(Shard, "_ends_match", lambda shard, file: True)
        yield sizes
