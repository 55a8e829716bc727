"""Read shards with TensorFlow's ops, adding checks for a truncated or replaced file."""

from __future__ import annotations

from itertools import compress
from typing import IO, Any

import numpy as np
import tensorflow as tf

from .._codec import frame_blocks
from .._codec.buffers import Array, new_buffer
from .._codec.frame import FOOTER_BYTES
from .._dataset.files.manifest import Manifest
from .._dataset.files.shard import Shard
from .._dataset.files.shard_set import ShardSet
from .._errors import CorruptRecordError, without_place
from .._storage.damage import ReadOptions
from .._storage.frame_writer import END_BYTES
from ._calls import graph_function

_FILTERED_AT_ONCE = 256
_TAIL_BYTES, _MOST_TRIED = (END_BYTES, 2**17, 2**20, 2**23, 2**26), 8
_SKIPPED_BYTES = 2**20
_REPLACED = b"it was replaced after it was opened. Open it again."


class Shards:
    """Reads the files that hold the `chosen` records: a mask over all records, or None for all."""

    def __init__(self, files: ShardSet, chosen: Array | None, buffer_bytes: int) -> None:
        self._buffer_bytes, self._is_counted = buffer_bytes, files.is_counted()
        self._mask = None if chosen is None else tf.constant(chosen)
        bounds = files.bounds if self._is_counted else np.arange(len(files.shards) + 1, dtype="i8")
        used = np.diff(bounds if chosen is None else np.append(0, chosen.cumsum())[bounds]) > 0
        shards = list(compress(files.shards, used))
        kinds = (
            [each.compression for each in files.contents]
            if self._is_counted
            else [None] * len(used)
        )
        described = (
            [shard.present_location().path for shard in shards],
            [(kind or "").upper() for kind in compress(kinds, used)],
            bounds[:-1][used],
            np.diff(bounds)[used],
            *map(np.array, zip(*(_ends_of(shard, files.options) for shard in shards), strict=True)),
        )
        self.count, self._described = len(shards), described
        self._manifests = _hashes_of([each for each in files.manifests if each.location.stamp()])

    def described(self) -> Any:
        """Return a dataset with `read`'s arguments for each file."""
        described = tf.data.Dataset.from_tensor_slices(self._described)
        if not self._manifests[0]:
            return described

        @graph_function
        def nothing_unless_replaced(path: Any, expected: Any) -> Any:
            path = _checked_path(path, _hash(tf.io.read_file(path)) == expected)
            return described.take(tf.cast(path == "", tf.int64))

        manifests = tf.data.Dataset.from_tensor_slices(self._manifests)
        return manifests.flat_map(nothing_unless_replaced).concatenate(described)

    @graph_function
    def read(self, path: Any, compression: Any, first: Any, count: Any, *ends: Any) -> Any:
        records = _records(_if_same_file(path, *ends), compression, self._buffer_bytes)
        if self._is_counted:  # TensorFlow takes some truncations for a normal end of file.
            records = records.apply(tf.data.experimental.assert_cardinality(count))
        if self._mask is None:
            return records
        keep = tf.data.Dataset.from_tensor_slices(self._mask[first : first + count])
        groups = tf.data.Dataset.zip(
            records.batch(_FILTERED_AT_ONCE), keep.batch(_FILTERED_AT_ONCE)
        )
        return groups.map(tf.boolean_mask).unbatch()


def _records(path: Any, compression: Any, buffer_bytes: int, offset: Any = 0) -> Any:
    """Read like `TFRecordDataset`, but from a byte `offset`, and without its slow `flat_map`."""
    variant = tf.raw_ops.TFRecordDatasetV2(
        filenames=[path],
        compression_type=compression,
        buffer_size=buffer_bytes,
        byte_offsets=[offset],
    )
    return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))


def last_records(shard: Shard, file: IO[bytes]) -> tuple[int, bytes] | None:
    """Find valid records at the end of a plain file. Return their offset and joined payloads."""
    size = shard.location.stamp_of(file).size
    for count in _TAIL_BYTES:
        file.seek(origin := max(size - count, 0))
        (tail := new_buffer(size - origin))[: size - origin] = memoryview(file.read(size - origin))
        for start in frame_blocks.find_headers(tail, 0, size - origin)[:_MOST_TRIED].tolist():
            frames = frame_blocks.find_frames(tail, start, size - origin)
            is_last = len(frames) and frames.ends[-1] + FOOTER_BYTES == size - origin
            if is_last and frame_blocks.check_frames(frames).all():
                return origin + start, b"".join(frames.views())
        if not origin:
            break
    return None


def ends_with_a_record(shard: Shard) -> bool:
    """Return True if the file is plain and ends with a whole record.

    TensorFlow can take a truncated last record for the end of the file, but notices other damage.
    """
    with shard.open() as file:
        return not shard.compression() and last_records(shard, file) is not None


def _hash(content: Any) -> Any:
    return tf.strings.to_hash_bucket_fast(content, 2**63 - 1)


def _ends_of(shard: Shard, options: ReadOptions) -> tuple[int, int, int, bytes]:
    """Return the size, offset, hash and message for `_if_same_file`.

    A file that does not match its manifest gets an impossible hash, and fails when it is reached.
    """
    try:
        with shard.open_confirmed(options) as file:
            size, ends, offset = shard.location.stamp_of(file).size, shard.read_ends(file), -1
            is_slow_to_skip = size > _SKIPPED_BYTES and not shard.compression()
            if is_slow_to_skip and (found := last_records(shard, file)):
                offset, ends = found[0], ends[:END_BYTES] + found[1]
            return size, offset, int(_hash(ends)), _REPLACED
    except CorruptRecordError as error:
        stamp = shard.present_location().stamp()
        return stamp.size if stamp else 0, -1, -1, without_place(error).encode()


def _if_same_file(path: Any, size: Any, offset: Any, expected: Any, complaint: Any) -> Any:
    """Return `path`, with a graph assertion that the file's first and last bytes are unchanged.

    A graph cannot read a modification time. TensorFlow can seek only to a record, so without a
    record's `offset` it reads through the file to reach the last bytes.
    """
    count = tf.clip_by_value(size, 1, END_BYTES)

    def piece_at(start: Any, buffer: Any) -> Any:
        return tf.data.FixedLengthRecordDataset(path, count, start, size - count - start, buffer)

    head = piece_at(tf.zeros_like(size), count)
    tail = tf.cond(
        offset < 0,
        lambda: piece_at(size - count, _SKIPPED_BYTES // 4),
        lambda: _records(path, "", 0, offset).take(END_BYTES).ignore_errors(),
    )
    ends = head.concatenate(tail).concatenate(tf.data.Dataset.from_tensors(b""))
    ends = tf.strings.reduce_join(ends.batch(2 * END_BYTES).take(1).get_single_element())
    return _checked_path(path, _hash(ends) == expected, complaint)


def _checked_path(path: Any, is_same: Any, complaint: Any = _REPLACED) -> Any:
    with tf.control_dependencies([tf.debugging.Assert(is_same, [path, complaint])]):
        return tf.identity(path)


def _hashes_of(manifests: list[Manifest]) -> tuple[list[str], Array]:
    paths = [manifest.location.path for manifest in manifests]
    hashes = np.array([int(_hash(tf.io.read_file(path))) for path in paths], np.int64)
    for manifest in manifests:
        manifest.check_current()
    return paths, hashes
