"""Find and report the records with an image that cannot be decoded.

This is a pass of its own, so that the rest know their lengths and can be divided and resumed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate

from .._cores.threads import for_each_number
from .._errors import CorruptionWarning, DecodeError, TFRecordError, warn
from .._images.form import ImageForm
from .._images.search import images_in
from .._schema.column import cells_of, row_count
from .._schema.feature import meaning_of
from ..sources._image_files import ImageFiles, read_image
from .opened import OpenedInput

_FILES_AT_ONCE = 1024

_Image = tuple[int, str, Callable[[], bytes]]  # A row, a feature, and how to get the bytes.


def skipped_rows(groups: Mapping[str, Sequence[OpenedInput]]) -> dict[OpenedInput, list[int]]:
    """Return the rows to leave out of each input.

    A row goes from all the inputs that are joined.
    """
    bad: set[int] = set()
    bounds: dict[str, list[int]] = {}
    for name, group in groups.items():
        checked = list(map(_bad_rows, group))
        bounds[name] = [0, *accumulate(count for _, count in checked)]
        bad.update(
            first + row
            for (rows, _), first in zip(checked, bounds[name], strict=False)
            for row in rows
        )
    total = max(each[-1] for each in bounds.values())
    if bad and len(bad) == total:
        raise DecodeError(f"each of the {total:,} records has a bad image, so none is left.")
    if bad:
        warn(CorruptionWarning(f"{len(bad):,} of {total:,} records are skipped for a bad image."))
    return {
        opened: sorted(row - first for row in bad if first <= row < stop)
        for name, group in groups.items()
        for opened, first, stop in zip(group, bounds[name], bounds[name][1:], strict=False)
    }


def _bad_rows(opened: OpenedInput) -> tuple[set[int], int]:
    """Warn of each bad image. Return their rows, and the number of all the rows."""
    forms = {
        n: ImageForm.find(meaning_of(f), first, as_array=False)
        for n, (f, first) in opened.images.items()
    }
    bad, total = set(), 0
    for images, total in _images_of(opened):  # noqa: B007
        for (row, name, _), cause in zip(images, _faults(images, forms), strict=True):
            if cause:
                path, record = opened.place(name, row)
                placed = TFRecordError(cause, path=path, record=record, feature=name)
                warn(CorruptionWarning(str(placed)))
                bad.add(row)
    return bad, total


def _faults(images: list[_Image], forms: Mapping[str, ImageForm]) -> list[str]:
    causes = [""] * len(images)

    def check(number: int) -> None:
        _, name, content = images[number]
        try:
            forms[name].pixels(content())
        except TFRecordError as error:
            causes[number] = error.args[0]

    for_each_number(check, len(images))
    return causes


def _images_of(opened: OpenedInput) -> Iterator[tuple[list[_Image], int]]:
    """Yield the images of some rows at a time, with the number of rows so far."""
    data, done = opened.data, 0
    if isinstance(data, ImageFiles):
        for start in range(0, len(data), _FILES_AT_ONCE):
            rows = range(len(data))[start : start + _FILES_AT_ONCE]
            files = [(row, name, data.file(name, row)) for row in rows for name in data.roots]
            yield [(row, name, partial(read_image, file)) for row, name, file in files], rows.stop
        return
    for chunk in opened.chunks():
        images: list[_Image] = [
            (row, name, partial(bytes, content))
            for name in opened.images
            for row, cell in enumerate(cells_of(chunk.get(name, [])), done)
            for content in images_in(cell)
        ]
        yield images, (done := done + row_count(chunk))
