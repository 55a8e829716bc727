"""The native engine: TensorFlow's reader and parser, with no Python in the graph."""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np
import tensorflow as tf

from .._columns.feature import Feature
from .._columns.images.form import ImageForm
from .._dataset.blocks.streamed import FILES_AT_ONCE
from .._dataset.dataset import Dataset
from .._dataset.epoch import Epoch
from .._dataset.files.manifest import Manifest
from .._dataset.files.shard import Shard
from .._dataset.internals import Internals
from .._dataset.random_access import as_numbers
from .._dataset.steps.images import DecodeImages
from .._errors import CorruptRecordError, without_place
from .._limits import limits
from .._storage.damage import Checks, ReadOptions
from .._storage.frame_writer import END_BYTES
from ._images import image_decoder
from ._parsing import parser
from ._seeds import shuffled

_READ_BUFFER_BYTES, _BLOCK_BYTES = 2**22, 2**19
_SHUFFLE_BUFFER_BYTES = 2**30
_FILTERED_AT_ONCE = 256
_FILES_AT_ONCE = 16
_REPLACED = b"it was replaced after it was opened. Open it again."


def native_batches(dataset: Dataset, epoch: Epoch) -> Any:
    inside, names = Internals(dataset), list(dataset.schema)
    files, (stored, decoders) = inside.files, _stored_and_decoders(dataset)
    parse = parser(stored)
    if files.options.salvage or files.options.checks is not Checks.ALL:
        raise ValueError("engine='native' always verifies, and cannot skip damage. Use 'decoded'.")
    if files.is_remote:
        raise ValueError("engine='native' reads local files. Use 'decoded', or parser(schema).")
    chosen, counts = _chosen(inside, bool(epoch.shuffle)), np.diff(files.bounds)
    used = (
        counts > 0 if chosen is None else np.diff(np.append(0, chosen.cumsum())[files.bounds]) > 0
    )
    ends = [_ends_of(shard, files.options) for shard in compress(files.shards, used)]
    described = (
        np.array([shard.present_location().path for shard in files.shards])[used],
        np.array([(contents.compression or "").upper() for contents in files.contents])[used],
        files.bounds[:-1][used],
        counts[used],
        *map(np.array, zip(*ends, strict=True)),
    )
    at_once, buffer_bytes, read_bytes = _FILES_AT_ONCE, _SHUFFLE_BUFFER_BYTES, _READ_BUFFER_BYTES
    if epoch.shuffle == "blocks":
        at_once, buffer_bytes, read_bytes = FILES_AT_ONCE, limits.window_bytes, _BLOCK_BYTES
    mask = None if chosen is None else tf.constant(chosen)

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def read(path: Any, compression: Any, first: Any, count: Any, *ends: Any) -> Any:
        path = _if_same_file(path, *ends)
        records = tf.data.TFRecordDataset(path, compression, read_bytes)
        # TensorFlow takes some cuts for the end of the file. The count turns them into errors.
        records = records.apply(tf.data.experimental.assert_cardinality(count))
        if mask is None:
            return records
        keep = tf.data.Dataset.from_tensor_slices(mask[first : first + count])
        groups = tf.data.Dataset.zip(
            records.batch(_FILTERED_AT_ONCE), keep.batch(_FILTERED_AT_ONCE)
        )
        return groups.map(tf.boolean_mask).unbatch()

    sources = tf.data.Dataset.from_tensor_slices(described)
    if manifests := [each for each in files.manifests if each.location.stamp()]:
        sources = _none_unless_replaced(manifests, sources).concatenate(sources)
    if epoch.shuffle:
        buffer = min(len(dataset), max(buffer_bytes // int(files.frame_sizes.max()), 1))
        records = shuffled(sources, int(used.sum()), epoch.seed).interleave(read, at_once)
        records = shuffled(records, buffer, epoch.seed)
    else:
        records = sources.flat_map(read)

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def parse_chosen(batch: Any) -> dict[str, Any]:
        parsed = parse(batch)
        return {n: decoders[n](parsed[n]) if n in decoders else parsed[n] for n in names}

    batches = records.batch(epoch.size, drop_remainder=epoch.drop_remainder)
    return batches.map(parse_chosen, tf.data.AUTOTUNE)


def _stored_and_decoders(dataset: Dataset) -> tuple[dict[str, Feature], dict[str, Any]]:
    """Return the features to parse, and a function for each of them that holds images to decode."""
    inside, schema = Internals(dataset), dict(dataset.schema)
    stored, decoders = inside.found_schema.features | (schema if inside.steps else {}), {}
    forms: dict[str, ImageForm] = {}
    for step in inside.steps:
        if isinstance(step, DecodeImages):
            forms |= step.forms
        elif not step.keeps_stored_form(schema):
            raise ValueError(
                "engine='native' parses the records as they are stored, and some of these features "
                "are mapped or restored afterwards. Use 'decoded', or write() the dataset first."
            )
    for name in forms.keys() & schema.keys():
        stored[name] = inside.found_schema.features[name]
        decoders[name] = image_decoder(name, stored[name], forms[name])
    return stored, decoders


def _hash(content: Any) -> Any:
    return tf.strings.to_hash_bucket_fast(content, 2**63 - 1)


def _ends_of(shard: Shard, options: ReadOptions) -> tuple[int, int, bytes]:
    """Return a shard's size, a hash of its ends, and what to say if the graph finds others.

    One that is not the manifest's gets a hash that nothing has, and so fails when it is reached.
    """
    try:
        with shard.open_confirmed(options) as file:
            size = shard.location.stamp_of(file).size
            return size, int(_hash(shard.read_ends(file))), _REPLACED
    except CorruptRecordError as error:
        stamp = shard.present_location().stamp()
        return stamp.size if stamp else 0, -1, without_place(error).encode()


def _if_same_file(path: Any, size: Any, expected: Any, complaint: Any) -> Any:
    """Assert in the graph that a file's ends are unchanged, since it cannot ask the file's time."""
    count = tf.clip_by_value(size, 1, END_BYTES)
    head, tail = (
        tf.data.FixedLengthRecordDataset(path, count, before, size - count - before, count).reduce(
            b"", lambda earlier, piece: earlier + piece
        )
        for before in (tf.zeros_like(size), size - count)
    )
    return _checked_path(path, _hash(head + tail) == expected, complaint)


def _checked_path(path: Any, is_same: Any, complaint: Any = _REPLACED) -> Any:
    with tf.control_dependencies([tf.debugging.Assert(is_same, [path, complaint])]):
        return tf.identity(path)


def _none_unless_replaced(manifests: list[Manifest], like: Any) -> Any:
    """Return an empty dataset typed as `like`, which raises if a manifest has changed."""
    paths = [manifest.location.path for manifest in manifests]
    hashes = [_hash(tf.io.read_file(path)) for path in paths]
    for manifest in manifests:
        manifest.check_current()

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def nothing(path: Any, expected: Any) -> Any:
        path = _checked_path(path, _hash(tf.io.read_file(path)) == expected)
        return like.take(tf.cast(path == "", tf.int64))

    return tf.data.Dataset.from_tensor_slices((paths, hashes)).flat_map(nothing)


def _chosen(inside: Internals, shuffle: bool) -> Any:
    """Return a mask of the view's records, or None for all."""
    if inside.selection is None:
        return None
    numbers, mask = as_numbers(inside.selection), np.zeros(inside.files.bounds[-1], bool)
    mask[numbers] = True
    if mask.sum() < len(numbers) or (not shuffle and (np.diff(numbers) < 0).any()):
        raise ValueError(
            "engine='native' reads files from start to end, so it cannot reorder or repeat the "
            "records of a view. Use 'decoded', or save the view with write()."
        )
    return mask
