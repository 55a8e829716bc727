"""The steps that work on each encoded image of some features, on all cores."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._codec.buffers import Array, offsets_of
from ..._cores.threads import for_each_number
from ..._encoding.deferred import finished
from ..._errors import SchemaError, TFRecordError, located
from ..._images.encode import as_jpeg, as_png
from ..._images.form import ImageForm
from ..._images.masks import as_mask
from ..._images.search import images_in
from ..._limits import check_limit, limits
from ..._schema.column import (
    Column,
    Columns,
    as_nested,
    cells_of,
    full_column,
    object_array,
    with_missing,
)
from ..._schema.feature import (
    Feature,
    fixed_shape,
    is_nested,
    meaning_of,
    nested_feature,
    ragged_tail,
    replace,
    with_meaning,
    without_dimensions,
)
from ..._schema.meaning import ImageType
from ..._schema.ragged import Ragged, ragged_of
from ..._schema.to_array import to_array
from .base import ReadContext, Step

_USUAL_RATIO = 100  # The most that photographs are compressed.


@dataclass(frozen=True)
class _ImageStep(Step):
    forms: dict[str, ImageForm]
    expands = True

    def leaves_unchanged(self, names: Iterable[str]) -> bool:
        return self.forms.keys().isdisjoint(names)

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return {
            n: self._feature(f, self.forms[n]) if n in self.forms else f for n, f in given.items()
        }

    def apply(
        self, columns: Columns, delivered: Mapping[str, Feature], context: ReadContext
    ) -> Columns:
        changed = dict(columns)
        for name in (name for name in self.forms if name in columns):
            images = _Images(cells_of(finished(columns[name])), context)
            try:
                changed[name] = self._column(images, self.forms[name], delivered[name])
            except TFRecordError as error:
                raise located(error, feature=name) from None
        return changed

    def _feature(self, encoded: Feature, form: ImageForm) -> Feature:
        raise NotImplementedError

    def _column(self, images: _Images, form: ImageForm, feature: Feature) -> Column:
        raise NotImplementedError


@dataclass(frozen=True)
class MarkMasks(Step):
    """Changes no value, and gives some features of images the meaning of a mask."""

    names: tuple[str, ...]

    def leaves_unchanged(self, names: Iterable[str]) -> bool:
        return set(self.names).isdisjoint(names)

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return {name: as_mask(f) if name in self.names else f for name, f in given.items()}

    def apply(
        self, columns: Columns, delivered: Mapping[str, Feature], context: ReadContext
    ) -> Columns:
        return columns


class DecodeImages(_ImageStep):
    def fitting_rows(self, columns: Columns, room: int) -> int | None:
        sizes = [
            _Images(cells_of(finished(columns[name])), ReadContext()).pixel_bytes(form)
            for name, form in self.forms.items()
            if name in columns
        ]
        return int(np.cumsum(sum(sizes)).searchsorted(room, "right")) if sizes else None

    def _feature(self, encoded: Feature, form: ImageForm) -> Feature:
        dtype, shape = form.type.dtype, (*without_dimensions(encoded).shape, *form.type.shape)
        nested = is_nested(encoded)
        feature = nested_feature(np.dtype(dtype), shape) if nested else Feature(dtype, shape)
        feature = replace(feature, optional=encoded.optional and encoded.default is None)
        return with_meaning(feature, meaning_of(encoded)._replace(is_mask=form.is_mask))

    def _column(self, images: _Images, form: ImageForm, feature: Feature) -> Column:
        images.check_size(form)
        shape, tail = fixed_shape(feature), ragged_tail(feature)
        if None in form.type.shape or (shape is None and tail is None):
            pixels = images.results(form.pixels, [None] * len(images.contents))
            return images.column(pixels, feature, lambda each: _stacked(each, form.type))
        # The threads copy into the batch itself, which would otherwise take one core's time.
        sizes: Any = (len(images.contents), *form.type.shape)
        room = images.results(form.pixels, np.empty(sizes, feature.dtype))
        cells = [cell for cell in images.cells if cell is not None]
        if shape is not None:
            column = room.reshape(len(cells), *shape)
        else:
            splits = offsets_of(np.fromiter(map(len, cells), np.int64, len(cells)))
            column = ragged_of(room.reshape(splits[-1], *tail or ()), splits)
        return with_missing(feature, column, np.array([c is not None for c in images.cells], bool))


@dataclass(frozen=True)
class RecodeImages(_ImageStep):
    """Stores images again, as JPEGs of some `quality` or else as PNGs. Masks are always PNGs."""

    quality: int | None

    def _feature(self, encoded: Feature, form: ImageForm) -> Feature:
        meaning = meaning_of(encoded)
        image = form.type if meaning.image else None
        if image and image.dtype == "uint16" and image.shape[2] == 2:
            image = ImageType(image.dtype, (*image.shape[:2], 4))
        return with_meaning(encoded, meaning._replace(image=image, is_mask=form.is_mask, tfds=None))

    def recoded(self, form: ImageForm, content: bytes) -> bytes:
        pixels = form.pixels(content)
        return (
            as_jpeg(pixels, self.quality) if self.quality and not form.is_mask else as_png(pixels)
        )

    def _column(self, images: _Images, form: ImageForm, feature: Feature) -> Column:
        recoded = images.results(lambda each: self.recoded(form, each), list(images.contents))
        return images.column(recoded, feature, object_array)


class _Images:
    """The images in some cells, as one list. A cell has one, a list of them, or lists of lists."""

    def __init__(self, cells: list[Any], context: ReadContext) -> None:
        self.cells, self._turn = cells, context
        found = [(row, content) for row, cell in enumerate(cells) for content in images_in(cell)]
        self._rows, self.contents = [row for row, _ in found], [content for _, content in found]

    def pixel_bytes(self, form: ImageForm) -> Array:
        """Return the size of each row's result."""
        if None in form.type.shape:
            return self._by_row(map(form.result_bytes, self.contents))
        return self._by_row([form.result_bytes(b"")] * len(self.contents))

    def _by_row(self, sizes: Iterable[int]) -> Array:
        rows = np.array(self._rows, np.intp)
        return np.bincount(rows, np.fromiter(sizes, float, len(rows)), len(self.cells))

    def check_size(self, form: ImageForm) -> None:
        """Refuse a row whose images expand past the limit, and by more than photographs do."""
        if len(set(self._rows)) == len(self._rows):
            return
        sizes = self.pixel_bytes(form)
        for row in np.flatnonzero(sizes > limits.expanded_bytes).tolist():
            if sizes[row] > _USUAL_RATIO * self._by_row(map(len, self.contents))[row]:
                try:
                    check_limit("expanded_bytes", int(sizes[row]), "its images take {} bytes")
                except TFRecordError as error:
                    raise located(error, record=row) from None

    def results(self, function: Callable[[bytes], Any], room: Any) -> Any:
        def job(number: int) -> None:
            try:
                room[number] = function(self.contents[number])
            except TFRecordError as error:
                raise located(error, record=self._rows[number]) from None

        for_each_number(job, len(self.contents), self._turn.prefetch, self._turn.cores)
        return room

    def column(
        self, results: list[Any], feature: Feature, stack: Callable[[list[Any]], Any]
    ) -> Column:
        """Build the result's column, with the same nesting as the encoded images had."""
        remaining, cells = iter(results), []
        for row, cell in enumerate(self.cells):
            if cell is None or isinstance(cell, bytes | bytearray | memoryview):
                cells.append(None if cell is None else next(remaining))
            elif is_nested(feature):
                cells.append(as_nested(feature, _refilled(cell, remaining)))
            else:
                outer = to_array(cell)
                try:
                    array = stack([next(remaining) for _ in range(outer.size)])
                except SchemaError as error:
                    raise located(error, record=row) from None
                cells.append(array.reshape(*outer.shape, *array.shape[1:]))
        return full_column(feature, cells)


def _refilled(lists: Any, results: Iterator[Any]) -> Any:
    is_list = isinstance(lists, list | tuple | np.ndarray | Ragged)
    return [_refilled(item, results) for item in lists] if is_list else next(results)


def _stacked(images: list[Any], wanted: ImageType) -> Any:
    if len(shapes := {image.shape for image in images}) > 1:
        raise SchemaError(
            f"its images differ in shape, {sorted(shapes)[:2]}, so they make no array.",
            hint="Give them one size and colour.",
        )
    shape = shapes.pop() if shapes else tuple(size or 0 for size in wanted.shape)
    return np.array(images, wanted.dtype).reshape(len(images), *shape)
