"""A Hugging Face `Dataset`, read as the Arrow table that it is, with the features of its rows."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from .._arrow.leaves import ArrowLeaf
from .._arrow.notes import hugging_face_types
from .._arrow.reader import ArrowReader, named_leaves
from .._codec.buffers import Array
from .._schema.column import Columns, map_values, object_array
from .._schema.feature import Feature, is_text
from .._schema.inputs import uniquely_named
from .._schema.nested_objects import Nesting
from .._schema.pil import upright
from .arrow import ArrowTable
from .base import Source
from .rows import RowSource

_ROWS, _ROWS_WITH_FILES = 4096, 64


def is_hugging_face(data: object) -> bool:
    """True for a Hugging Face `Dataset` with no format or transform that changes its rows."""
    dataset: Any = data
    kind = getattr(sys.modules.get("datasets"), "Dataset", None)
    if not (isinstance(kind, type) and hasattr(kind, "with_format") and isinstance(data, kind)):
        return False
    given = dataset.format
    return given["type"] in (None, "arrow") and given["columns"] == dataset.column_names


def labels_of(rows: Any) -> dict[str, Feature]:
    """Return the features with class names, if the rows are a Hugging Face dataset's own."""
    is_theirs = type(rows).__module__.startswith("datasets.") and getattr(rows, "features", None)
    if not is_theirs or getattr(rows, "format", {}).get("type") == "custom":
        return {}
    schema = rows.features.arrow_schema
    return ArrowReader(schema, dict(named_leaves(schema, whole=False)), Nesting()).labels()


class _Slices:
    """The rows in their present order, with the bytes of any images that are only paths."""

    def __init__(self, dataset: Any, embed: bool) -> None:
        self._dataset, self._embed = dataset.with_format("arrow"), embed
        self.column_names, self.columns = dataset.data.column_names, dataset.data.columns

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, rows: slice) -> Any:
        table = self._dataset[rows]
        if table.num_columns and table.column(0).num_chunks > 16:  # A shuffle gives one a row.
            table = table.combine_chunks()
        if not (self._embed and len(table)):
            return table
        embedded = sys.modules["datasets.table"].embed_table_storage(table)
        return embedded.replace_schema_metadata(table.schema.metadata)


def _as_in_a_row(mode: str | None, contents: Array) -> Array:
    images = [upright(each, mode) if isinstance(each, bytes) else each for each in contents.flat]
    return object_array(images).reshape(contents.shape)


class HuggingFace(ArrowTable):
    even = True

    def __init__(self, dataset: Any) -> None:
        described = hugging_face_types(dataset.data.schema)
        self._images = {
            name: each.get("mode")
            for name, each in described.items()
            if each["_type"] == "Image" and each.get("decode", True)
        }
        self._dataset = dataset
        step = _ROWS_WITH_FILES if self._images else _ROWS
        super().__init__(_Slices(dataset, bool(self._images)), step)

    def chosen(self, leaves: list[tuple[str, ArrowLeaf]]) -> dict[str, ArrowLeaf]:
        """Name an image's bytes `image` and not `image/bytes`, as it appears in a row."""
        names = {f"{name}/bytes": name for name in self._images}
        paths = {f"{name}/path" for name in self._images}
        return uniquely_named((names.get(n, n), leaf) for n, leaf in leaves if n not in paths)

    def chunks(self) -> Iterator[Columns]:
        """Yield images as a row has them: upright, and in the feature's mode."""
        for chunk in super().chunks():
            for name in self._images.keys() & chunk.keys():
                chunk[name] = map_values(chunk[name], partial(_as_in_a_row, self._images[name]))
            yield chunk

    def nested_by(self, nesting: Nesting) -> Source:
        declared = (nesting.declared.get(name) for name in self._images)
        if nesting.whole or any(feature and not is_text(feature) for feature in declared):
            return RowSource(self._dataset, self.reader.labels()).nested_by(nesting)
        return super().nested_by(nesting)

    def part(self, start: int, stop: int) -> Source:
        part = super().part(start, stop)
        vars(part).pop("_dataset", None)  # Less to pickle.
        return part
