"""Decoding and resizing images, by tf.data and by us. Each side is imported in its own process."""

from __future__ import annotations

import glob
import io
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .measure import Case, drain, megabytes, settled


class Kind(NamedTuple):
    format: str
    stored: tuple[int, int]
    size: tuple[int, int] | None
    count: int


KINDS = {
    "photos": Kind("JPEG", (375, 500), (224, 224), 2048),
    "large JPEGs": Kind("JPEG", (3000, 4000), (224, 224), 64),
    "small PNGs": Kind("PNG", (32, 32), None, 25600),
}
CASES = [
    (name, on) for name, kind in KINDS.items() for on in ([False, True] if kind.size else [None])
]
_BATCH, _DISTINCT, _SHARDS = 64, 16, 4

_latest: list[Any] = []  # Gives the first batch of the case that this process made last.


def _picture(height: int, width: int, random: np.random.Generator) -> Any:
    """Make noise whose detail falls off as that of a photograph does, with duller colours."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(width), np.fft.fftfreq(height)))
    noise = np.fft.rfft2(random.standard_normal((4, height, width), np.float32))
    planes = np.fft.irfft2(noise / np.maximum(frequency, 1 / width) ** 1.2, (height, width))
    pixels = 128 + (48 * planes[0] + 16 * planes[1:]) / planes.std()
    return np.moveaxis(pixels, 0, 2).clip(0, 255).astype(np.uint8)


def prepare(name: str, folder: str, scale: float) -> int:
    import PIL.Image

    import tfrecord_lite as tfr

    kind, random, files = KINDS[name], np.random.default_rng(0), []
    for _ in range(_DISTINCT):
        image = PIL.Image.fromarray(_picture(*kind.stored, random))
        image.save(file := io.BytesIO(), kind.format, quality=90)
        files.append(file.getvalue())
    count = max(round(kind.count * scale), _BATCH)
    columns = {"image": [files[n % _DISTINCT] for n in range(count)], "label": np.arange(count)}
    tfr.write(f"{folder}/images", columns, shard_records=-(-count // _SHARDS), overwrite=True)
    return count


def with_lite(name: str, folder: str, antialias: bool | None) -> Case:
    import tfrecord_lite as tfr

    kind = KINDS[name]
    options = {"size": kind.size or kind.stored, "antialias": antialias is not False}
    pixels = tfr.Dataset(f"{folder}/images").decode_images(color="rgb", **options)
    _latest[:] = [lambda: next(pixels.batches(_BATCH))["image"]]
    return settled(Case(partial(drain, tfr.Loader(pixels, _BATCH))))


def with_tensorflow(
    name: str, folder: str, antialias: bool | None, settings: dict[str, Any]
) -> Case:
    import tensorflow as tf

    kind = KINDS[name]
    spec = {
        "image": tf.io.FixedLenFeature((), tf.string),
        "label": tf.io.FixedLenFeature((), "int64"),
    }

    def decode(example: dict[str, Any]) -> dict[str, Any]:
        if kind.size is None:
            return example | {"image": tf.io.decode_png(example["image"], 3)}
        pixels = tf.io.decode_jpeg(
            example["image"], 3, settings["ratio"], dct_method=settings["dct_method"]
        )
        pixels = tf.image.resize(pixels, kind.size, antialias=antialias)
        return example | {"image": tf.cast(pixels, tf.uint8) if settings["uint8"] else pixels}

    def parse(records: Any) -> Any:
        return tf.io.parse_example(records, spec)

    auto = tf.data.AUTOTUNE
    records = tf.data.TFRecordDataset(
        sorted(glob.glob(f"{folder}/images/*.tfrecord*")), None, 2**22
    )
    if settings["parse"] == "batches":
        images = records.batch(_BATCH).map(parse).unbatch().map(decode, auto)
    else:
        images = records.map(lambda record: decode(tf.io.parse_single_example(record, spec)), auto)
    batches = images.batch(_BATCH).prefetch(auto)
    _latest[:] = [lambda: next(iter(batches))["image"].numpy()]
    return Case(lambda: drain(batches))


def tune(name: str, folder: str, antialias: bool | None) -> tuple[dict[str, Any], str]:
    """Choose each of tf.data's settings in turn. It may decode a large JPEG smaller as we do."""
    choices: dict[str, list[Any]] = {"parse": ["batches", "records"]}
    if KINDS[name].size:
        choices["ratio"] = [4] if antialias and name == "large JPEGs" else [1]
        choices |= {"dct_method": ["INTEGER_FAST", "INTEGER_ACCURATE"], "uint8": [True, False]}
    best = {key: values[0] for key, values in choices.items()}
    least = with_tensorflow(name, folder, antialias, best).median()
    for key, values in choices.items():
        for other in (best | {key: value} for value in values[1:]):
            if (seconds := with_tensorflow(name, folder, antialias, other).median()) < least:
                best, least = other, seconds
    return best, ", ".join(f"{key}={value}" for key, value in best.items())


def first_batch() -> Any:
    return _latest[0]().astype(np.float32)


def memory(folder: str) -> list[list[str]]:
    """Read shuffled and mirrored photos for twenty epochs."""
    import tfrecord_lite as tfr

    pixels = tfr.Dataset(f"{folder}/images").decode_images(size=(224, 224), antialias=False)
    mirrored = pixels.map(lambda batch: batch | {"image": batch["image"][:, :, ::-1]})
    rows = []
    for epoch in range(1, 21):
        drain(mirrored.batches(_BATCH, shuffle=True, seed=0, epoch=epoch))
        if epoch in (1, 2, 5, 10, 20):
            rows.append([f"{epoch * len(pixels):,}", f"{megabytes():.0f}"])
    return rows
