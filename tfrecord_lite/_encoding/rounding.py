"""Cast numbers to the dtype that goes on the wire, and remember any rounding for a warning."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._errors import PrecisionWarning, warn
from .._hints import Hint, cast_to, hint, option
from .._schema.casting import cast, first_rounded, is_whole, kind_of, short_repr
from .._schema.feature import Feature, array_dtype, layout_of, stored_dtype


class Rounding:
    """Collects a warning for each feature that was rounded though the user did not ask for it."""

    def __init__(self) -> None:
        self.examples: dict[str, Hint] = {}
        self._reported: set[str] = set()

    def warn_once(self) -> None:
        if len(self._reported) == len(self.examples):
            return
        for name, example in self.examples.items():
            if name not in self._reported:
                warn(PrecisionWarning(f"feature {name!r}: {example}"))
                self._reported.add(name)


def to_stored(name: str, feature: Feature, given: Array, rounding: Rounding) -> Array:
    """Cast numbers to what `feature` stores. Integers for a list may keep a narrower dtype."""
    dtype, stored = array_dtype(feature), stored_dtype(feature)
    values = cast(given, dtype)
    if dtype.kind in "Mm":
        return values.view(np.int64)
    if dtype.kind in "biu" and dtype != np.uint64:
        return values
    values = cast(values, stored)
    if kind_of(stored) in "fc" and values is not given and name not in rounding.examples:
        asked_for = not feature._inferred and stored.itemsize >= dtype.itemsize
        if rounded := first_rounded(given, values, asked_for=asked_for):
            example = " became ".join(map(short_repr, rounded))
            fix = _how_to_keep(name, rounded[0], feature)
            rounding.examples[name] = hint("values were rounded ({}). {}", example, fix)
    return values


def _how_to_keep(name: str, given: Any, feature: Feature) -> Hint | str:
    if is_whole(given) and abs(int(given)) > 2**53:
        return "No float holds every integer of this size. Give it a feature of integers."
    if feature.dtype == np.float64 and not layout_of(feature).is_bytes:
        raw = option("encoding", {name: "raw"}, library="encoding='raw'")
        return hint("A list holds float32. Use {} to keep them.", raw)
    if feature.dtype == np.float64:
        return hint("Use {} to keep every digit.", cast_to("str", name))
    wide = cast_to("float64", name, library="Feature('float64', ...)")
    accept = "" if is_whole(given) else ", or 'float32' to accept this"
    return hint("Use {} to keep them{}.", wide, accept)
