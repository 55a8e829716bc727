"""`inspect`, `head`, `count` and `stats`."""

from __future__ import annotations

from itertools import islice
from typing import Annotated, Any

import typer

import tfrecord_lite as tfr

from .._columns.feature import Feature, type_text
from .._columns.schema import features_from_json
from .._tools.describe import count_records
from .._tools.printable import short_number
from .options import AsJson, Limit, Paths, SchemaFile, Select, Storage, open_dataset
from .terminal import json_line, show, show_json, show_table


def count(paths: Paths, storage: Storage = None, limit: Limit = None) -> None:
    """Print the number of records."""
    show(str(count_records(open_dataset(paths, None, None, storage, limit))))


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
    found = tfr.stats(open_dataset(paths, schema, select, storage, limit))
    if as_json:
        show_json(found)
        return
    header = ["count", "missing", "nan", "min", "max", "mean", "std"]
    rows = [[name, *(short_number(each[key]) for key in header)] for name, each in found.items()]
    show_table([["feature", *header], *rows])


def inspect(
    paths: Paths,
    as_json: AsJson = False,
    schema: SchemaFile = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Describe the files and their features, with or without a manifest."""
    facts = tfr.describe(open_dataset(paths, schema, None, storage, limit))
    if as_json:
        show_json(facts)
    else:
        _show_facts(facts)


def _show_facts(facts: dict[str, Any]) -> None:
    files = facts["files"]
    lines = [
        ["files", files[0] if len(files) == 1 else f"{len(files):,}: {files[0]} to {files[-1]}"],
        ["records", facts["records"]],
        ["size", f"{facts['bytes']:,} bytes"],
        ["compression", facts["compression"] or "none"],
    ]
    lines += [["schema", f"from {facts['schema_from']}"]] if "schema_from" in facts else []
    show_table(lines + ([["metadata", json_line(facts["metadata"])]] if facts["metadata"] else []))
    show()
    if facts["schema"] is None:
        show(facts["problem"])
    else:
        _show_features(features_from_json(facts["schema"]), facts["notes"])


def _show_features(features: dict[str, Feature], notes: dict[str, str]) -> None:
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
