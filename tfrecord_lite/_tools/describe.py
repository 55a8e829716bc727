"""`inspect`, `head`, `count` and `stats`."""

from __future__ import annotations

import re
from itertools import islice
from typing import Annotated, Any

import numpy as np
import typer

from .._cli.options import AsJson, Limit, Paths, SchemaFile, Select, Storage, open_dataset
from .._cli.terminal import json_line, show, show_json, show_table
from .._codec.tensor import sniff_tensor
from .._columns.feature import Feature, feature_to_json, type_text
from .._columns.ragged import Ragged
from .._columns.to_array import to_array
from .._dataset.dataset import Dataset
from .._errors import DecodeError, SchemaError
from .._storage.fs.file_types import looks_like
from . import stats as statistics

_SAMPLE_ROWS = 32
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1b\x7f]")


def _count(dataset: Dataset) -> int:
    """A manifest is believed if the files are of its sizes. Other files are read and checked."""
    shards = dataset._view.files.shards
    if all(shard.entry and not shard.size_fault() for shard in shards):
        return len(dataset)
    return sum(len(piece.frames) for piece in dataset._view.pieces())


def count(paths: Paths, storage: Storage = None, limit: Limit = None) -> None:
    """Print the number of records."""
    show(str(_count(open_dataset(paths, None, None, storage, limit))))


def head(
    paths: Paths,
    number: Annotated[int, typer.Option("-n", min=0, metavar="N", help="How many records.")] = 5,
    schema: SchemaFile = None,
    select: Select = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Print the first records as JSON Lines."""
    for row in islice(open_dataset(paths, schema, select, storage, limit), min(number, 2**62)):
        show(json_line(row))


def stats(
    paths: Paths,
    as_json: AsJson = False,
    schema: SchemaFile = None,
    select: Select = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Print each feature's count, missing values, range, mean and deviation."""
    found = statistics.stats(open_dataset(paths, schema, select, storage, limit))
    if as_json:
        show_json(found)
        return
    header = ["count", "missing", "nan", "min", "max", "mean", "std"]
    rows = [[name, *(_short(each[key]) for key in header)] for name, each in found.items()]
    show_table([["feature", *header], *rows])


def _short(value: object) -> object:
    return f"{value:.6g}" if isinstance(value, float) else value


def inspect(
    paths: Paths,
    as_json: AsJson = False,
    schema: SchemaFile = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Describe the files and their features, with or without a manifest."""
    dataset = open_dataset(paths, schema, None, storage, limit)
    shards = dataset._view.files.shards
    facts: dict[str, Any] = {
        "files": dataset.files,
        "records": _count(dataset),
        "bytes": sum(shard.stored_bytes() for shard in shards),
        "compression": " and ".join(sorted({s.compression() or "none" for s in shards})),
        "metadata": dataset.metadata,
    }
    try:
        facts.update(_feature_facts(dataset))
    except (DecodeError, SchemaError) as error:
        if schema is not None or any(s.manifest and s.manifest.features for s in shards):
            raise
        what = (
            "The records are not Examples"
            if isinstance(error, DecodeError)
            else "No one schema fits"
        )
        first = _bytes_note(list(islice(dataset.records(), _SAMPLE_ROWS)))
        facts.update(schema=None, problem=f"{what}: {error} They look like: {first}.")
    if as_json:
        show_json({**facts, "compression": None} if facts["compression"] == "none" else facts)
    else:
        _show_facts(facts, dataset)


def _feature_facts(dataset: Dataset) -> dict[str, Any]:
    rows, shards = list(islice(dataset, _SAMPLE_ROWS)), dataset._view.files.shards
    notes = {
        name: _note(feature, [row[name] for row in rows if row[name] is not None])
        for name, feature in dataset.schema.items()
    }
    described = all(shard.manifest and shard.manifest.features is not None for shard in shards)
    origin = "a sample of the records" if dataset._decoding.found.sampled else "all the records"
    return {
        "schema": {name: feature_to_json(feature) for name, feature in dataset.schema.items()},
        "schema_from": "the manifest" if described else origin,
        "notes": {name: note for name, note in notes.items() if note},
    }


def _show_facts(facts: dict[str, Any], dataset: Dataset) -> None:
    files = facts["files"]
    lines = [
        ["files", files[0] if len(files) == 1 else f"{len(files):,}: {files[0]} to {files[-1]}"],
        ["records", facts["records"]],
        ["size", f"{facts['bytes']:,} bytes"],
        ["compression", facts["compression"]],
    ]
    lines += [["schema", f"from {facts['schema_from']}"]] if "schema_from" in facts else []
    show_table(lines + ([["metadata", json_line(facts["metadata"])]] if facts["metadata"] else []))
    show()
    if facts["schema"] is None:
        show(facts["problem"])
    else:
        show_features(dict(dataset.schema), facts["notes"])


def show_features(features: dict[str, Feature], notes: dict[str, str]) -> None:
    rows = [["feature", "type", "encoding", "if missing", "first records"]]
    for name, feature in features.items():
        missing = "None" if feature.optional else "error"
        missing = missing if feature.default is None else json_line(feature.default)[:30]
        rows.append(
            [
                name,
                type_text(feature.dtype, feature.shape),
                feature.encoding,
                missing,
                notes.get(name, ""),
            ]
        )
    show_table(rows)


def _span(numbers: list[Any]) -> str:
    least, most = _short(min(numbers)), _short(max(numbers))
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
    note = (
        f"{' or '.join(kinds) or 'empty'} of {_span([len(value) for value in values] or [0])} bytes"
    )
    return (
        f"{note}, such as {max(values[:4], key=len).decode()[:30]!r}"
        if list(kinds) == ["text"]
        else note
    )


def _kind_of_bytes(value: bytes) -> str:
    if tensor := sniff_tensor(value):
        return f"tensor of {tensor[0]}"
    kind = looks_like(value)
    if kind and kind not in ("text", "an index file"):
        return kind.removeprefix("a ").removeprefix("an ")
    try:
        return "raw data" if _CONTROLS.search(value.decode()) else "text"
    except UnicodeDecodeError:
        return "raw data"
