"""The native engine: TensorFlow's reader and parser, with no Python in the graph."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from .._dataset.blocks.streamed import FILES_AT_ONCE
from .._dataset.dataset import Dataset
from .._dataset.epoch import Epoch
from .._dataset.internals import Internals
from .._dataset.random_access import as_numbers
from .._dataset.steps.images import DecodeImages
from .._images.form import ImageForm
from .._limits import limits
from .._schema.feature import Feature
from .._storage.damage import Checks
from ._calls import graph_function
from ._epochs import Epochs
from ._images import image_decoder
from ._parsing import parser
from ._seeds import seeds_for_shuffle, shuffled
from ._shards import Shards, ends_with_a_record

_READ_BUFFER_BYTES, _BLOCK_BYTES = 2**22, 2**19
_SHUFFLE_BUFFER_BYTES = 2**30
_FILES_AT_ONCE = 16
_FEW_BATCHES = 64


def check_native(dataset: Dataset) -> None:
    files = Internals(dataset).files
    if files.options.salvage or files.options.checks is not Checks.ALL:
        raise ValueError("engine='native' always verifies, and cannot skip damage. Use 'decoded'.")
    if files.is_remote:
        raise ValueError("engine='native' reads local files. Use 'decoded', or parser(schema).")


def can_go_uncounted(dataset: Dataset, epoch: Epoch) -> bool:
    """True if records need no count: each file ends with a whole one, and they fill a batch."""
    files = (inside := Internals(dataset)).files
    if epoch.shuffle is True or any(each.known_contents(files.options) for each in files.shards):
        return False
    size = sum(shard.stored_bytes() for shard in files.shards)
    is_large = size > _FEW_BATCHES * epoch.size * inside.record_bytes()
    return is_large and all(map(ends_with_a_record, files.shards))


def native_batches(dataset: Dataset, epoch: Epoch, epochs: Epochs) -> Any:
    inside, names = Internals(dataset), list(dataset.schema)
    stored, decoders = _stored_and_decoders(dataset)
    parse = parser(stored)
    at_once, buffer_bytes, read_bytes = _FILES_AT_ONCE, _SHUFFLE_BUFFER_BYTES, _READ_BUFFER_BYTES
    if epoch.shuffle == "blocks":
        at_once, buffer_bytes, read_bytes = FILES_AT_ONCE, limits.window_bytes, _BLOCK_BYTES
    shards = Shards(inside.files, _chosen(inside, bool(epoch.shuffle)), read_bytes)
    buffer = max(buffer_bytes // inside.record_bytes(), 1)
    buffer = min(buffer, len(dataset)) if inside.files.is_counted() else buffer

    def one_epoch(seeds: Any, number: Any, start: Any) -> Any:
        if epoch.shuffle:
            files = shuffled(shards.described(), shards.count, seeds[0], number)
            records = shuffled(files.interleave(shards.read, at_once), buffer, seeds[1], number)
        else:
            records = shards.described().flat_map(shards.read)
        return records.batch(epoch.size, drop_remainder=epoch.drop_remainder).skip(start)

    @graph_function
    def parse_chosen(records: Any) -> dict[str, Any]:
        marks = {}
        if epoch.pad:
            places, real = tf.range(epoch.size), tf.size(records)
            marks[epoch.pad] = places < real
            records = tf.cond(
                real < epoch.size, lambda: tf.gather(records, places % real), lambda: records
            )
        parsed = parse(records)
        return {n: decoders[n](parsed[n]) if n in decoders else parsed[n] for n in names} | marks

    seeds = [seeds_for_shuffle(epoch.seed) if epoch.shuffle else (0, 0) for _ in range(2)]
    return epochs.flat_map(one_epoch, np.array(seeds, np.int64)).map(parse_chosen, tf.data.AUTOTUNE)


def _stored_and_decoders(dataset: Dataset) -> tuple[dict[str, Feature], dict[str, Any]]:
    """Return the features to parse, and an image decoder for each feature that needs one."""
    inside, schema = Internals(dataset), dict(dataset.schema)
    stored, decoders = inside.found_schema.features | (schema if inside.steps else {}), {}
    forms: dict[str, ImageForm] = {}
    for step in inside.steps:
        if isinstance(step, DecodeImages):
            forms |= step.forms
        elif not step.leaves_unchanged(schema):
            raise ValueError(
                "engine='native' parses the records as they are stored, and some of these features "
                "are mapped or restored afterwards. Use 'decoded', or write() the dataset first."
            )
    for name in forms.keys() & schema.keys():
        stored[name] = inside.found_schema.features[name]
        decoders[name] = image_decoder(name, stored[name], forms[name])
    return stored, decoders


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
