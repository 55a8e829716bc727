"""What a shuffle costs a model: softmax regression on data that is sorted by class."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

import tfrecord_lite as tfr

_CLASSES, _FEATURES, _RECORDS, _SHARDS = 20, 64, 100_000, 10
_WINDOWS, _BATCH, _EPOCHS, _SEEDS, _RATE = 24, 128, 2, 5, 0.2

Batches = Callable[[int, int], Iterable[dict[str, Any]]]  # For a seed and an epoch.


def _sample(count: int, seed: int) -> dict[str, Any]:
    centres = np.random.default_rng(0).normal(0, 0.3, (_CLASSES, _FEATURES))
    labels = np.arange(count) * _CLASSES // count
    noise = np.random.default_rng(seed).normal(size=(count, _FEATURES))
    return {"x": (centres[labels] + noise).astype(np.float32), "label": labels}


def _accuracy(batches: Batches, seed: int, test: dict[str, Any]) -> float:
    """Train by plain SGD, with a rate that falls in a straight line to 0."""
    weights, bias = np.zeros((_FEATURES, _CLASSES)), np.zeros(_CLASSES)
    steps = _EPOCHS * -(-_RECORDS // _BATCH)
    stream = (batch for epoch in range(_EPOCHS) for batch in batches(seed, epoch))
    for step, batch in enumerate(stream):
        x, labels = np.asarray(batch["x"]), np.asarray(batch["label"])
        error = np.exp((scores := x @ weights + bias) - scores.max(axis=1, keepdims=True))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(len(x)), labels] -= 1
        error *= _RATE * (1 - step / steps) / len(x)
        weights -= x.T @ error
        bias -= error.sum(axis=0)
    return 100 * float(np.mean((test["x"] @ weights + bias).argmax(axis=1) == test["label"]))


def _with_lite(dataset: tfr.Dataset, shuffle: bool | str) -> Batches:
    return lambda seed, epoch: dataset.batches(_BATCH, shuffle=shuffle, seed=seed, epoch=epoch)


def _with_tensorflow(dataset: tfr.Dataset, files_at_once: int) -> Batches:
    import tensorflow as tf

    from tfrecord_lite.tensorflow import parser

    def batches(seed: int, epoch: int) -> Iterator[dict[str, Any]]:
        files = tf.data.Dataset.from_tensor_slices(dataset.files).shuffle(
            99, _EPOCHS * seed + epoch
        )
        records = files.interleave(tf.data.TFRecordDataset, files_at_once)
        mixed = records.shuffle(_RECORDS // _WINDOWS, _EPOCHS * seed + epoch)
        return iter(mixed.batch(_BATCH).map(parser(dataset.schema)).as_numpy_iterator())

    return batches


def measure(folder: str) -> list[list[str]]:
    rows, test = [], _sample(50_000, 2)
    for shards in (1, _SHARDS):
        columns, options = _sample(_RECORDS, 1), {"shard_records": _RECORDS // shards}
        dataset = tfr.write(f"{folder}/{shards}", columns, **options)
        tfr.limits.window_bytes = sum(len(each) + 16 for each in dataset.records()) // _WINDOWS

        ways = [_with_lite(dataset, True), _with_lite(dataset, "blocks")]
        ways += [_with_tensorflow(dataset, min(shards, 16)), _with_lite(dataset, False)]
        found = [[_accuracy(way, seed, test) for seed in range(_SEEDS)] for way in ways]
        cells = (
            f"{statistics.fmean(each):.2f} ({min(each):.2f}–{max(each):.2f})" for each in found
        )
        rows.append([str(shards), *cells])
    return rows
