"""Sources side by side pair up by position. This notices when their file names say otherwise."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from .._errors import SchemaError, warn
from .._schema.column import Columns, cells_of
from .._source.base import Source
from .._source.chunks import chunk_rows
from ._image_files import IMAGE_SUFFIXES

_FIX = "Rows pair up by position, so put them in the order of the images, where 2 comes before 10."


def check_pairing(parts: Mapping[str, Source]) -> None:
    files = {name: names for name, part in parts.items() if (names := part.row_info().file_names)}
    if not files:
        return
    first, paths = next(iter(files.items()))
    images = _Images(paths)
    for name, part in parts.items():
        if name not in files:
            _check_table(name, part.chunks(), images)
        elif name != first:
            _check_table(name, iter([{"name": files[name]}]), images)


class _Names(Enum):
    """Which image a table's cell names."""

    OWN = auto()
    OTHER = auto()
    UNKNOWN = auto()


class _Images:
    def __init__(self, paths: Sequence[str]) -> None:
        self.paths = paths
        self._stems = [os.path.splitext(path)[0] for path in paths]
        self._known = {key for stem in self._stems for key in _keys(stem)}

    def compare(self, cell: Any, row: int) -> _Names | None:
        """Tell which image the cell of this row names, or None if it is no file name."""
        text = (
            cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else str(cell)
        ).replace("\\", "/")
        is_file = text.lower().endswith(IMAGE_SUFFIXES)
        for key in _keys(os.path.splitext(text)[0] if is_file else text):
            if key in self._known and row < len(self._stems):
                return _Names.OWN if key in _keys(self._stems[row]) else _Names.OTHER
        return _Names.UNKNOWN if is_file else None


def _keys(stem: str) -> list[str]:
    """Return a stem with its folder, since two classes may share a stem, and then without."""
    steps = [step.lstrip("0") or "0" if step.isdigit() else step for step in stem.split("/")]
    return ["/".join(steps[-2:]), steps[-1]]


def _check_table(source: str, chunks: Iterator[Columns], images: _Images) -> None:
    """Refuse a table that names the images in another order, unless some column has the right one.

    A column counts only if all its values are file names.
    """
    faults: dict[str, dict[_Names, tuple[int, Any]]] | None = None
    distinct: dict[str, set[Any]] = {}
    first_row = 0
    for chunk in chunks:
        faults = {name: {} for name in chunk} if faults is None else faults
        for name in [name for name in faults if name in chunk]:
            for row, cell in enumerate(cells_of(chunk[name]), first_row):
                is_name = isinstance(cell, str | int | np.integer) or (
                    isinstance(cell, bytes) and len(cell) < 4096
                )
                verdict = images.compare(cell, row) if is_name else None
                if verdict is None and cell is not None:
                    del faults[name]
                    break
                faults[name].setdefault(verdict or _Names.UNKNOWN, (row, cell))
                if not isinstance(cell, str | bytes):
                    distinct.setdefault(name, set()).add(cell)
        first_row += chunk_rows(chunk)
        if not faults:
            return
    if not faults or any(found.keys() == {_Names.OWN} for found in faults.values()):
        return
    for name, found in faults.items():
        row, cell = found.get(_Names.OTHER) or found.get(_Names.UNKNOWN) or (0, None)
        cause = (
            f"row {row} of {source!r} has {cell!s:.80} as its {name!r}, but lies beside the image "
            f"{images.paths[min(row, len(images.paths) - 1)]}."
        )
        if _Names.OTHER in found and isinstance(cell, str | bytes):
            raise SchemaError(cause, hint=_FIX)
        # Numbers may be labels and not names, unless no two are equal.
        if cell is not None and (isinstance(cell, str | bytes) or len(distinct[name]) == first_row):
            warn(UserWarning(f"{cause} {_FIX}"))
