"""Steps: what a dataset does to its columns after they are decoded."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._columns.decode.assemble import as_nested, column_of_cells, finished, with_missing
from .._columns.feature import (
    Feature,
    is_nested,
    meaning_of,
    nested_feature,
    replace,
    with_meaning,
    without_dimensions,
)
from .._columns.forms import Column, Columns, cells_of
from .._columns.images import decode_image, is_image, read_header
from .._columns.meaning import ImageType
from .._columns.misfits import check_names
from .._columns.ragged import Ragged
from .._errors import SchemaError, TFRecordError, located


class Step:
    """Turns some columns into others, with as many rows. It pickles, and its repr names it."""

    expands = False  # Whether its result may be many times as large as what it is given.

    def stored_features(self) -> dict[str, Feature]:
        """Return what it knows of the stored keys, if it is the first step."""
        return {}

    def keeps_stored_form(self, names: Iterable[str]) -> bool:
        """Tell whether any parser would get these features from the records without this step."""
        return False

    def inputs(self, wanted: list[str] | None) -> list[str] | None:
        """Name the columns that it needs to deliver the `wanted` ones. None stands for all."""
        return wanted

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        """Return the features of what it delivers."""
        raise NotImplementedError

    def apply(self, columns: Columns, delivered: Mapping[str, Feature]) -> Columns:
        """Return the `delivered` columns. An error's record counts from the first row given."""
        raise NotImplementedError


def converted_cells(
    name: str, cells: Iterable[Any], convert: Callable[[Any], Any], first_row: int = 0
) -> list[Any]:
    """Convert each cell. None stays missing."""
    converted = []
    for row, cell in enumerate(cells, first_row):
        try:
            converted.append(None if cell is None else convert(cell))
        except TFRecordError as error:
            raise located(error, record=row, feature=name) from None
    return converted


def as_column(feature: Feature, converted: list[Any]) -> Column:
    column = column_of_cells(feature, [cell for cell in converted if cell is not None])
    return with_missing(feature, column, np.array([cell is not None for cell in converted], bool))


@dataclass(frozen=True)
class DecodeImages(Step):
    types: dict[str, ImageType]
    expands = True

    def keeps_stored_form(self, names: Iterable[str]) -> bool:
        return self.types.keys().isdisjoint(names)

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return {n: _pixels(f, self.types[n]) if n in self.types else f for n, f in given.items()}

    def apply(self, columns: Columns, delivered: Mapping[str, Feature]) -> Columns:
        def part(name: str, start: int, cells: Iterable[Any]) -> list[Any]:
            convert = partial(_decoded, feature=delivered[name], wanted=self.types[name])
            return converted_cells(name, cells, convert, start)

        # A task for each core, since one for each row would cost more than a small image does.
        cores, tasks = os.cpu_count() or 1, []
        decoded: dict[str, list[Any]] = {name: [] for name in self.types if name in columns}
        for name in decoded:
            cells = list(cells_of(finished(columns[name])))
            size = max(-(-len(cells) // cores), 1)
            tasks += [(name, at, cells[at : at + size]) for at in range(0, len(cells), size)]
        with ThreadPoolExecutor(cores) as threads:  # The decoders release the GIL.
            parts = (threads.map if len(tasks) > 1 else map)(lambda task: part(*task), tasks)
            for (name, _, _), pixels in zip(tasks, parts, strict=True):
                decoded[name] += pixels
        return columns | {name: as_column(delivered[name], each) for name, each in decoded.items()}


def _pixels(encoded: Feature, image: ImageType) -> Feature:
    outer = without_dimensions(encoded).shape
    if not is_nested(encoded):
        feature = Feature(image.dtype, (*outer, *image.shape))
    else:
        shape = (*outer, *image.shape)
        feature = nested_feature(np.dtype(image.dtype), shape)
    feature = replace(feature, optional=encoded.optional and encoded.default is None)
    return with_meaning(feature, meaning_of(encoded))


def _decoded(cell: Any, feature: Feature, wanted: ImageType) -> Any:
    """Decode one image, or a list of them into one array."""
    if isinstance(cell, bytes):
        return decode_image(cell, wanted)
    if isinstance(cell, Ragged):
        return as_nested(feature, _each_decoded(cell, wanted))
    images = [decode_image(content, wanted) for content in cell.flat]
    if len(shapes := {image.shape for image in images}) > 1:
        raise SchemaError(
            f"its images differ in shape, {sorted(shapes)[:2]}, so they make no array."
        )
    shape = shapes.pop() if shapes else tuple(size or 0 for size in wanted.shape)
    return np.array(images, wanted.dtype).reshape(*cell.shape, *shape)


def _each_decoded(lists: Any, wanted: ImageType) -> Any:
    if isinstance(lists, bytes):
        return decode_image(lists, wanted)
    return [_each_decoded(item, wanted) for item in lists]


def image_types(
    schema: Mapping[str, Feature], names: list[str] | None, first_value: Callable[[str], Any]
) -> dict[str, ImageType]:
    """Choose the features to decode, and say what each decodes to.

    With no `names`, take those that are known to be images, or else those whose `first_value` is.
    """
    check_names(names or (), schema)
    encoded = [name for name, feature in schema.items() if feature.dtype == "bytes"]
    for name in set(names or ()) - set(encoded):
        raise SchemaError(f"only bytes can be decoded as images, not {schema[name]}.", feature=name)
    if names is None:
        names = [name for name in encoded if meaning_of(schema[name]).image]
        names = names or [name for name in encoded if is_image(first_value(name))]
    if not names:
        raise SchemaError(f"no feature holds encoded images. Those of bytes are {encoded}.")

    def by_first_value(name: str) -> ImageType:
        header = read_header(first_value(name) or b"")
        return ImageType(header.dtype if header else "uint8", (None, None, None))

    return {name: meaning_of(schema[name]).image or by_first_value(name) for name in names}
