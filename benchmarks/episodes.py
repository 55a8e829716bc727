"""Real robot episodes, read by TFDS and by us. Each side is imported only in its own process."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .measure import Case, Digest, drain, settled

_SHARDS, _BATCH = 4, 8


def repeat(source: str, folder: str, times: int) -> int:
    """Make a TFDS folder whose shards each hold the source's train shard `times` over."""
    info = json.loads(Path(source, "dataset_info.json").read_text())
    (split,) = (each for each in info["splits"] if each["name"] == "train")
    content = next(Path(source).glob("*-train.tfrecord-*")).read_bytes()
    records = int(split["shardLengths"][0]) * times
    size = int(split["numBytes"]) * times * _SHARDS
    info["splits"] = [split | {"shardLengths": [str(records)] * _SHARDS, "numBytes": str(size)}]
    Path(folder, "dataset_info.json").write_text(json.dumps(info))
    shutil.copyfile(f"{source}/features.json", f"{folder}/features.json")
    for index in range(_SHARDS):
        name = f"{info['name']}-train.tfrecord-{index:05d}-of-{_SHARDS:05d}"
        Path(folder, name).write_bytes(content * times)
    os.sync()
    return records * _SHARDS


def _digest(episodes: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    digest = Digest()
    for episode in episodes:
        for name in ("steps/action", "steps/observation/state", "steps/language_embedding"):
            digest.add(name, episode[name])
    return digest.sums


def with_lite(folder: str, decode: bool) -> Case:
    import tfrecord_lite as tfr

    stored = tfr.Dataset(folder, split="train")
    episodes = tfr.Loader(stored.decode_images() if decode else stored, _BATCH)
    return settled(Case(lambda: drain(episodes), _digest(stored)))


def with_tfds(folder: str, decode: bool) -> Case:
    """Each episode's steps come as one batch, with no Python between the episodes."""
    os.environ["NO_GCE_CHECK"] = "true"
    import tensorflow as tf
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    # Skipping the decoding of `steps` gives their arrays whole, which is TFDS's fastest way.
    episodes = tfds.builder_from_directory(folder).as_dataset(
        split="train",
        decoders=None if decode else {"steps": tfds.decode.SkipDecoding()},
        read_config=tfds.ReadConfig(try_autocache=False, interleave_cycle_length=1),
    )
    if decode:
        episodes = episodes.map(
            lambda each: each | {"steps": each["steps"].batch(2**10).get_single_element()},
            tf.data.AUTOTUNE,
        )

    def flat() -> Iterator[dict[str, Any]]:
        for steps in (episode["steps"] for episode in episodes):
            named = {f"steps/{name}": value for name, value in steps.items()}
            yield named | {"steps/observation/state": steps["observation"]["state"]}

    return Case(lambda: drain(episodes), _digest(flat()))
