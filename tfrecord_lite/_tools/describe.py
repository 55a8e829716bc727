"""`describe`: what a dataset holds, from its manifests and its first records."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from .._codec.any_message import message_fields
from .._codec.tensor import sniff_tensor
from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Discovery, Paths
from .._dataset.files.shard import Shard
from .._dataset.files.shard_set import ShardSet
from .._dataset.files.splits import Splits
from .._dataset.internals import Internals
from .._dataset.tfds.folder import FEATURES_FILE, TfdsFolder
from .._dataset.tfds.restore import Restore
from .._display.printable import jsonable, short_number
from .._errors import DecodeError, SchemaError
from .._schema.feature import Feature
from .._schema.feature_json import feature_to_json
from .._schema.inputs import is_pandas
from .._schema.ragged import innermost
from .._schema.to_array import to_array
from .._source.base import Source
from .._storage.damage import ReadOptions
from .._storage.fs.file_types import FileType, looks_like
from .._storage.fs.local import StorageOptions
from .opening import as_dataset, open_whole, splits_at

_SAMPLE_ROWS = 32
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")


def describe(
    paths: Dataset | Paths, *, split: str | None = None, storage_options: StorageOptions = None
) -> dict[str, Any]:
    """Describe the files and their features, as `inspect --json` prints them.

    Files with no manifest are read through, to count their records.

    Args:
        paths: Record files, as `Dataset` takes them, or a `Dataset`.
        split: Describe this split of a folder. A TFDS folder then shows TFDS's features.
        storage_options: Options for fsspec, if a path is a URL.

    Returns:
        Values that JSON can hold: `files`, `records`, `bytes`, `compression`, `metadata`, the
        records of each of a folder's `splits`, `schema`, `schema_from`, `class_names`, and `notes`
        on each feature's first values. If no schema fits, `schema` is None and `problem` says why.
        Records of another protobuf message have their `fields` listed.

    Examples:
        >>> _ = tfr.write("out", {"id": [1, 2]})
        >>> facts = tfr.describe("out")
        >>> facts["records"], facts["schema"]["id"]["dtype"], facts["notes"]
        (2, 'int64', {'id': '1 to 2'})
    """
    if isinstance(paths, Dataset | Mapping | Source) or is_pandas(paths, "DataFrame"):
        dataset = as_dataset(paths, split, None)
    else:
        dataset = open_whole(paths, split=split, storage_options=storage_options)
    inside = Internals(dataset)
    shards = inside.files.shards
    named = inside.files.named
    splits = splits_at(named[0]) if len(named) == 1 else None
    codecs = {shard.compression() for shard in shards}
    facts: dict[str, Any] = {
        "files": [str(shard.location) for shard in inside.files.shards],
        "records": count_records(dataset, splits),
        "bytes": sum(shard.stored_bytes() for shard in shards),
        "compression": " and ".join(sorted(c or "none" for c in codecs)) if any(codecs) else None,
        "metadata": dataset.metadata,
        "splits": split_sizes(splits, inside.files.options) if splits else {},
    }
    try:
        facts.update(inside.fitted(_feature_facts))
    except (DecodeError, SchemaError) as error:
        if (
            inside.is_adjusted
            or inside.steps
            or any(each.features for each in inside.files.manifests)
        ):
            raise
        what = (
            "The records are not Examples"
            if isinstance(error, DecodeError)
            else "No one schema fits"
        )
        records = list(islice(dataset.records(), _SAMPLE_ROWS))
        first = _bytes_note(records)
        if isinstance(error, DecodeError) and (fields := message_fields(records)):
            facts["fields"], first = (
                fields,
                f"protobuf messages of {_span(list(map(len, records)))} bytes",
            )
        facts.update(schema=None, problem=f"{what}: {error} They look like: {first}.")
    return dict(jsonable(facts))


def count_records(dataset: Dataset, splits: Splits | None = None) -> int:
    """Count the records. Trust a manifest or TFDS if the sizes match, and read any other files."""
    inside = Internals(dataset)
    shards = inside.files.shards
    if all(shard.entry and not shard.size_fault() for shard in shards):
        return len(dataset)
    if splits and splits.tfds and (listed := _as_listed(splits.tfds, shards)) is not None:
        return listed if inside.selection is None else len(dataset)
    return sum(map(len, inside.frames()))


def _as_listed(tfds: TfdsFolder, shards: list[Shard]) -> int | None:
    """Return TFDS's count for these shards, if they are whole splits of the listed sizes."""
    sizes, records = {shard.name: shard.stored_bytes() for shard in shards}, 0
    for split in tfds.splits.values():
        if split.records and sizes.keys() >= set(split.files):
            if sum(map(sizes.pop, split.files)) != split.stored_bytes:
                return None
            records += sum(split.records)
    return None if sizes else records


def split_sizes(splits: Splits, options: ReadOptions) -> dict[str, int | None]:
    """Count each split's records. One that is absent, and has no listed size, gets None."""

    def size(name: str) -> int | None:
        if splits.tfds and (records := splits.tfds.splits[name].records):
            return sum(records)
        try:
            # Opening the dataset has given any warnings.
            discovery = Discovery(lambda damage: None, None, quiet=True)
            shards = discovery.of_split(splits, name, asked_for=True)
        except FileNotFoundError:
            return None
        return int(ShardSet(shards, options).bounds[-1]) if shards else None

    return {name: size(name) for name in splits.files}


def _feature_facts(dataset: Dataset) -> dict[str, Any]:
    inside = Internals(dataset)
    rows, shards = list(islice(dataset, _SAMPLE_ROWS)), inside.files.shards
    notes = {
        name: _note(feature, [row[name] for row in rows if row[name] is not None])
        for name, feature in dataset.schema.items()
    }
    is_restored = any(isinstance(step, Restore) for step in inside.steps)
    described = all(shard.manifest and shard.manifest.features is not None for shard in shards)
    origin = "a sample of the records" if inside.found_schema.sampled else "all the records"
    return {
        "schema": {name: feature_to_json(feature) for name, feature in dataset.schema.items()},
        "schema_from": FEATURES_FILE if is_restored else "the manifest" if described else origin,
        "class_names": dataset.class_names,
        "notes": {name: note for name, note in notes.items() if note},
    }


def _span(numbers: list[Any]) -> str:
    least, most = short_number(min(numbers)), short_number(max(numbers))
    return str(least) if least == most else f"{least} to {most}"


def _note(feature: Feature, values: list[Any]) -> str:
    if not values:
        return ""
    arrays = [to_array(innermost(value)) for value in values]
    flat = np.concatenate([array.reshape(-1) for array in arrays])
    notes = [f"{_span([a.size for a in arrays])} values"] if None in feature.shape else []
    if feature.dtype == "bytes" and len(flat):
        notes.append(_bytes_note(flat[:256].tolist()))
    elif feature.dtype == "str" and len(flat):
        notes.append(repr(flat[0][:30]))
    elif flat.dtype.kind in "biufmM" and len(known := flat[flat == flat]):
        ends = [known.min(), known.max()]
        notes.append(_span(ends if flat.dtype.kind in "mM" else [end.item() for end in ends]))
    return ", ".join(notes)


def _bytes_note(values: list[bytes]) -> str:
    kinds = dict.fromkeys(_kind_of_bytes(value) for value in values if value)
    words = " or ".join(re.sub("^an? ", "", str(kind)) for kind in kinds) or "empty"
    note = f"{words} of {_span([len(value) for value in values] or [0])} bytes"
    if list(kinds) == [FileType.TEXT]:
        return f"{note}, such as {max(values[:4], key=len).decode()[:30]!r}"
    return note


def _kind_of_bytes(value: bytes) -> FileType | str:
    if tensor := sniff_tensor(value):
        return f"tensor of {tensor[0]}"
    file_type = looks_like(value)
    if file_type and file_type not in (FileType.TEXT, FileType.INDEX):
        return file_type
    try:
        return "raw data" if _CONTROLS.search(value.decode()) else FileType.TEXT
    except UnicodeDecodeError:
        return "raw data"
