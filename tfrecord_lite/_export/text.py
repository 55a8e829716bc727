"""JSON Lines and CSV. Neither keeps dtypes, so each warns of what would not come back."""

from __future__ import annotations

import base64
import csv
import json
import warnings
from collections import Counter
from typing import IO, Any

import numpy as np

from .. import sources
from .._codec.checksum import crc
from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._display.printable import jsonable
from .._errors import SchemaError, TFRecordError, warn, without_place
from .._hints import SCHEMA, option
from .._schema.casting import cast
from .._schema.column import Column, cells_of, only_present, present_rows
from .._schema.feature import Feature, array_dtype, has_steps, is_nested, is_text
from .._schema.inputs import uniquely_named
from .._schema.to_array import to_array
from .common import RENAME, local_path

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_EXACT = "To get everything back as it is, export to .parquet."

_to_json = json.JSONEncoder(ensure_ascii=False).encode


def _json_cells(column: Column) -> list[Any]:
    if not isinstance(column, np.ndarray) or column.dtype.hasobject:
        return list(map(jsonable, cells_of(column)))
    cells, present = jsonable(np.asarray(column)), present_rows(column)
    if present is not None:
        cells = [cell if there else None for cell, there in zip(cells, present, strict=True)]
    return list(cells)


def write_jsonl(dataset: Dataset, file: IO[bytes]) -> None:
    if not dataset.schema:
        file.writelines(b"{}\n" for _ in dataset)
    for batch in Internals(dataset).chunks():
        rows = zip(*map(_json_cells, batch.values()), strict=True)
        file.writelines(
            f"{_to_json(dict(zip(batch, row, strict=True)))}\n".encode() for row in rows
        )
    doubts: dict[str, list[str]] = {}
    for name, feature in dataset.schema.items():
        if doubt := _jsonl_doubt(feature):
            doubts.setdefault(doubt, []).append(name)
    if doubts:
        listed = "; ".join(f"{names} {doubt}" for doubt, names in doubts.items())
        warn(UserWarning(f"if this file is converted back, {listed}. {_EXACT}"))


def _jsonl_doubt(feature: Feature) -> str | None:
    if array_dtype(feature).kind in "Mmc":
        return "will be text"
    if is_nested(feature):
        return (
            f"will need {option('encoding', {'NAME': 'steps'}) if has_steps(feature) else SCHEMA}"
        )
    if feature.dtype == np.uint64:
        return f"may need {option('cast', {'NAME': 'uint64'})}"
    if feature.dtype == "bytes":
        return (
            f"will be text if it is all UTF-8, unless you pass {option('cast', {'NAME': 'bytes'})}"
        )
    return None


def write_csv(dataset: Dataset, file: IO[bytes]) -> None:
    header = uniquely_named((_as_text(name), name) for name in dataset.schema)
    for name in header.values():
        if "\0" in name:
            raise SchemaError("a table cannot hold the NUL in its name.", hint=RENAME, feature=name)
    written = _Checksums()
    with local_path(file) as path:
        with open(path, "w", encoding="utf-8", newline="") as text:
            writer = csv.writer(text)
            writer.writerow(header)
            for batch in Internals(dataset).chunks():
                columns = []
                for name, feature in dataset.schema.items():
                    cells = _json_cells(batch[name])
                    written.add(name, cells)
                    columns.append(_csv_cells(name, feature, cells))
                writer.writerows(zip(*columns, strict=True))
        if doubt := _csv_doubt(path, dataset, written):
            warn(UserWarning(f"if this file is converted back, {doubt} {_EXACT}"))


def _as_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def _csv_cells(name: str, feature: Feature, cells: list[Any]) -> list[Any]:
    """Spell values as cells. Arrays go as JSON, and so do bytes that are no text."""

    def text_cell(cell: Any) -> Any:
        if isinstance(cell, str) and "\0" in cell:
            if feature.dtype == "str":
                raise SchemaError(
                    "a table cannot hold the NUL in its text.", hint=_EXACT, feature=name
                )
            cell = {"base64": base64.b64encode(cell.encode()).decode()}
        return _as_text(cell) if isinstance(cell, str) else cell and _to_json(cell)

    if feature.shape:
        return [None if cell is None else _to_json(cell) for cell in cells]
    return list(map(text_cell, cells)) if is_text(feature) else cells


class _Checksums(Counter[str]):
    def add(self, name: str, cells: list[Any]) -> None:
        self[name] = crc("".join(f"{cell!r}," for cell in cells).encode(), self[name])


def _csv_doubt(path: str, dataset: Dataset, written: _Checksums) -> str | None:
    """Read the CSV file back, and describe any difference from the dataset."""
    schema, read = dataset.schema, _Checksums()
    differing = {
        name for name, feature in schema.items() if feature.shape or feature.dtype == "bytes"
    }
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for chunk in sources.csv(path).chunks() if differing != schema.keys() else ():
                for name in chunk.keys() & schema.keys() - differing:
                    try:
                        read.add(name, _cells_as(schema[name], chunk[name]))
                    except SchemaError:
                        differing.add(name)
    except TFRecordError as error:
        return f"it will need options: {without_place(error)}"
    names = [name for name in schema if name in differing or read[name] != written[name]]
    return f"{names} will have other types or values." if names else None


def _cells_as(feature: Feature, column: Column) -> list[Any]:
    if is_text(feature):
        return _json_cells(column) if isinstance(column, list) else [Ellipsis]
    present = present_rows(column)
    values = to_array(only_present(column, present))
    cells = iter(_json_cells(cast(values, array_dtype(feature))))
    return list(cells) if present is None else [next(cells) if there else None for there in present]
