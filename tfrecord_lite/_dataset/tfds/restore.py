"""The step that gives a TFDS dataset's features their dtypes, shapes and nesting."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..._encoding.deferred import finished
from ..._errors import TFRecordError, located
from ..._schema.column import Columns, cells_of, full_column
from ..._schema.errors import check_names
from ..._schema.feature import Feature, array_dtype, replace
from ..steps.base import ReadContext, Step
from .leaves import Leaf, Packing


class Restore(Step):
    """Delivers each of the `leaves`, and the keys in `as_stored` just as they are decoded."""

    def __init__(self, leaves: Iterable[Leaf], as_stored: Iterable[str]) -> None:
        self._leaves = {leaf.name: leaf for leaf in leaves}
        self._names = list(dict.fromkeys([*self._leaves, *as_stored]))
        self.expands = any(leaf.packing is Packing.ZLIB for leaf in self._leaves.values())

    def __repr__(self) -> str:
        return "TFDS"

    def leaves_unchanged(self, names: Iterable[str]) -> bool:
        return all(self._leaves[name].is_plain for name in names if name in self._leaves)

    def stored_features(self) -> dict[str, Feature]:
        """Return the features of the leaves' keys. As in TFDS, an absent list is an empty one."""
        stored = {}
        for leaf in self._leaves.values():
            for key, feature in leaf.stored.items():
                if feature.encoding == "list" and None in feature.shape and not feature.optional:
                    empty = np.empty(
                        [int(size or 0) for size in feature.shape], array_dtype(feature)
                    )
                    feature = replace(feature, default=empty)
                stored[key] = feature
        return stored

    def inputs(self, wanted: list[str] | None) -> list[str]:
        check_names(wanted or (), self._names)
        return [
            key for name in (self._names if wanted is None else wanted) for key in self._keys(name)
        ]

    def _keys(self, name: str) -> list[str]:
        return list(self._leaves[name].stored) if name in self._leaves else [name]

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return {
            name: self._leaves[name].feature if name in self._leaves else given[name]
            for name in self._names
            if self._keys(name)[0] in given
        }

    def apply(
        self, columns: Columns, delivered: Mapping[str, Feature], context: ReadContext
    ) -> Columns:
        restored = {}
        for name, feature in delivered.items():
            leaf = self._leaves.get(name)
            if leaf is None or leaf.is_plain:
                restored[name] = columns[name]
                continue
            rows = zip(*(cells_of(finished(columns[key])) for key in leaf.stored), strict=True)
            restored[name] = full_column(
                feature, [_restored(leaf, *each) for each in enumerate(rows)]
            )
        return restored


def _restored(leaf: Leaf, record: int, cells: tuple[Any, ...]) -> Any:
    if any(cell is None for cell in cells):
        return None
    try:
        return leaf.restore(dict(zip(leaf.stored, cells, strict=True)))
    except TFRecordError as error:
        raise located(error, record=record, feature=leaf.name) from None
