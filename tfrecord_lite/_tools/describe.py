"""`describe`: what a dataset holds, from its manifests and its first records."""

from __future__ import annotations

import re
from itertools import islice
from typing import Any

import numpy as np

from .._codec.tensor import sniff_tensor
from .._columns.feature import Feature, feature_to_json
from .._columns.ragged import Ragged
from .._columns.to_array import to_array
from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Paths
from .._dataset.internals import Internals
from .._errors import DecodeError, SchemaError
from .._storage.fs.file_types import FileType, looks_like
from .._storage.fs.local import StorageOptions
from .opening import as_dataset
from .printable import jsonable, short_number

_SAMPLE_ROWS = 32
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")


def describe(paths: Dataset | Paths, *, storage_options: StorageOptions = None) -> dict[str, Any]:
    """Describe the files and their features, as `inspect --json` prints them.

    Files with no manifest are read through, to count their records.

    Args:
        paths: Record files, as `Dataset` takes them, or a `Dataset`.
        storage_options: Options for fsspec, if a path is a URL.

    Returns:
        Values that JSON can hold: `files`, `records`, `bytes`, `compression`, `metadata`,
        `schema`, `schema_from`, and `notes` on each feature's first values. If no schema fits
        the records, `schema` is None and `problem` says why.

    Examples:
        >>> _ = tfr.write("out", {"id": [1, 2]})
        >>> facts = tfr.describe("out")
        >>> facts["records"], facts["schema"]["id"]["dtype"], facts["notes"]
        (2, 'int64', {'id': '1 to 2'})
    """
    dataset = as_dataset(paths, storage_options)
    inside = Internals(dataset)
    shards = inside.files.shards
    codecs = {shard.compression() for shard in shards}
    facts: dict[str, Any] = {
        "files": dataset.files,
        "records": count_records(dataset),
        "bytes": sum(shard.stored_bytes() for shard in shards),
        "compression": " and ".join(sorted(c or "none" for c in codecs)) if any(codecs) else None,
        "metadata": dataset.metadata,
    }
    try:
        facts.update(_feature_facts(dataset))
    except (DecodeError, SchemaError) as error:
        if inside.is_adjusted or any(each.features for each in inside.files.manifests):
            raise
        what = (
            "The records are not Examples"
            if isinstance(error, DecodeError)
            else "No one schema fits"
        )
        first = _bytes_note(list(islice(dataset.records(), _SAMPLE_ROWS)))
        facts.update(schema=None, problem=f"{what}: {error} They look like: {first}.")
    return dict(jsonable(facts))


def count_records(dataset: Dataset) -> int:
    """Believe a manifest if the files are of its sizes. Read and check any other files."""
    inside = Internals(dataset)
    if all(shard.entry and not shard.size_fault() for shard in inside.files.shards):
        return len(dataset)
    return sum(map(len, inside.frames()))


def _feature_facts(dataset: Dataset) -> dict[str, Any]:
    inside = Internals(dataset)
    rows, shards = list(islice(dataset, _SAMPLE_ROWS)), inside.files.shards
    notes = {
        name: _note(feature, [row[name] for row in rows if row[name] is not None])
        for name, feature in dataset.schema.items()
    }
    described = all(shard.manifest and shard.manifest.features is not None for shard in shards)
    origin = "a sample of the records" if inside.found_schema.sampled else "all the records"
    return {
        "schema": {name: feature_to_json(feature) for name, feature in dataset.schema.items()},
        "schema_from": "the manifest" if described else origin,
        "notes": {name: note for name, note in notes.items() if note},
    }


def _span(numbers: list[Any]) -> str:
    least, most = short_number(min(numbers)), short_number(max(numbers))
    return str(least) if least == most else f"{least} to {most}"


def _note(feature: Feature, values: list[Any]) -> str:
    if not values:
        return ""
    arrays = [value.values if isinstance(value, Ragged) else to_array(value) for value in values]
    flat = np.concatenate([array.reshape(-1) for array in arrays])
    notes = [f"{_span([a.size for a in arrays])} values"] if None in feature.shape else []
    if feature.dtype == "bytes" and len(flat):
        notes.append(_bytes_note(flat[:256].tolist()))
    elif feature.dtype == "str" and len(flat):
        notes.append(repr(flat[0][:30]))
    elif flat.dtype.kind in "iufM" and len(known := flat[flat == flat]):
        ends = [known.min(), known.max()]
        notes.append(_span(ends if flat.dtype.kind == "M" else [end.item() for end in ends]))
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
