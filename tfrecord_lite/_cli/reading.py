"""`inspect`, `head`, `count` and `stats`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

import typer

import tfrecord_lite as tfr

from .._dataset.internals import Internals
from .._dataset.tfds.folder import METADATA_KEY
from .._display.printable import shortened
from .._display.statistics import ASCII_BARS, BARS, tables
from .._encoding.schema import features_from_json
from .._schema.column import Row
from .._schema.feature import Feature, type_text
from .._storage.fs.remote import locate
from .._tools.describe import count_records
from .._tools.opening import open_whole, splits_at
from .options import (
    AsJson,
    Limit,
    Paths,
    SchemaFile,
    Select,
    Split,
    Storage,
    open_dataset,
    storage_options,
)
from .terminal import json_line, show, show_json, show_table


def count(paths: Paths, split: Split = None, storage: Storage = None, limit: Limit = None) -> None:
    """Print the number of records."""
    dataset = open_dataset(paths, split, storage, limit)
    show(
        str(
            count_records(
                dataset, splits_at(locate(paths[0], storage_options(storage))) if split else None
            )
        )
    )


def head(
    paths: Paths,
    number: Annotated[int, typer.Option("-n", min=0, metavar="N", help="How many records.")] = 5,
    skip: Annotated[int, typer.Option("--skip", min=0, metavar="N", help="Start at record N.")] = 0,
    schema: SchemaFile = None,
    select: Select = None,
    split: Split = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Print the first records as JSON Lines. On a terminal, long values are shortened."""
    dataset = open_dataset(paths, split, storage, limit, schema=schema, select=select)
    inside, stop = Internals(dataset), min(skip + number, 2**62)

    def rows(each: tfr.Dataset) -> Iterator[Row]:
        can_seek = skip and inside.files.is_counted()
        return iter(each[skip:stop]) if can_seek else islice(each, min(skip, stop), stop)

    def tried(each: tfr.Dataset) -> tfr.Dataset:
        with contextlib.suppress(
            tfr.CorruptRecordError, tfr.DecodeError
        ):  # Raised in its turn below.
            for _ in rows(each):
                pass
        return each

    # Every line is to have the same schema, so a sampled one is tried before any is printed.
    for row in rows(inside.fitted(tried) if number and inside.found_schema.sampled else dataset):
        show(json_line(shortened(row) if sys.stdout.isatty() else row))


def stats(
    paths: Paths,
    as_json: AsJson = False,
    schema: SchemaFile = None,
    select: Select = None,
    split: Split = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Print each feature's counts, range, mean, quantiles, histogram and commonest values."""
    found = tfr.stats(open_dataset(paths, split, storage, limit, schema=schema, select=select))
    if as_json:
        show_json(found)
        return
    has_blocks = (sys.stdout.encoding or "").lower().startswith("utf")
    for number, table in enumerate(tables(found, BARS if has_blocks else ASCII_BARS)):
        if number:
            show()
        show_table(table)


def inspect(
    paths: Paths,
    as_json: AsJson = False,
    schema: SchemaFile = None,
    split: Split = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Describe the files and their features, with or without a manifest."""
    facts = tfr.describe(
        open_dataset(paths, split, storage, limit, schema=schema, opener=open_whole)
    )
    if as_json:
        show_json(facts)
    else:
        _show_facts(facts, split)


def _show_facts(facts: dict[str, Any], split: str | None) -> None:
    files = facts["files"]
    lines = [
        ["files", files[0] if len(files) == 1 else f"{len(files):,}: {files[0]} to {files[-1]}"],
        ["records", facts["records"]],
        ["size", f"{facts['bytes']:,} bytes"],
        ["compression", facts["compression"] or "none"],
    ]
    if facts["splits"]:
        sizes = [f"{name} {'absent' if n is None else n}" for name, n in facts["splits"].items()]
        lines.append(["splits", ", ".join(sizes) + " (choose one with --split)" * (split is None)])
    lines += [["schema", f"from {facts['schema_from']}"]] if "schema_from" in facts else []
    metadata = dict(facts["metadata"])
    if isinstance(tfds := metadata.get(METADATA_KEY), dict):  # The features are shown below.
        metadata[METADATA_KEY] = shortened({k: v for k, v in tfds.items() if k != "features"})
    show_table(lines + ([["metadata", json_line(metadata)]] if metadata else []))
    show()
    if facts["schema"] is None:
        show(facts["problem"])
        if "fields" in facts:
            show()
            show_table([["field", "type"], *facts["fields"].items()])
        return
    notes = dict(facts["notes"])
    for name, classes in facts["class_names"].items():
        listed = ", ".join(classes[:5]) + ", ..." * (len(classes) > 5)
        notes[name] = f"{notes.get(name, 'none')}, of {len(classes):,} classes: {listed}"
    _show_features(features_from_json(facts["schema"]), notes)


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
