"""The step that the row and batch encoders share: values to the dtype that goes on the wire."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._codec.buffers import Array
from ..._errors import PrecisionWarning, SchemaError, warn
from ..casting import cast, first_rounded, is_whole, kind_of, short_repr
from ..feature import Feature, array_dtype, named_dimensions, stored_dtype


class Rounding:
    """The features whose values were rounded without being asked, with words for each."""

    def __init__(self) -> None:
        self.examples: dict[str, str] = {}
        self._reported: set[str] = set()

    def warn_once(self) -> None:
        if len(self._reported) == len(self.examples):
            return
        for name, example in self.examples.items():
            if name not in self._reported:
                warn(PrecisionWarning(f"feature {name!r}: {example.replace('NAME', name)}"))
                self._reported.add(name)


def to_stored(name: str, feature: Feature, given: Array, rounding: Rounding) -> Array:
    """Numbers in the form that `feature` stores. Integers for a list may keep a narrower dtype."""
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
            fix = _fix_for(rounded[0], feature)
            rounding.examples[name] = f"values were rounded ({example}). {fix}"
    return values


def _fix_for(given: Any, feature: Feature) -> str:
    wide = "Feature('float64', ...) (--cast NAME=float64)"
    if is_whole(given) and abs(int(given)) > 2**53:
        return "No float holds every integer of this size. Give it a feature of integers."
    if feature.dtype == np.float64 and feature.encoding in ("list", "steps"):
        return "A list holds float32. Use encoding='raw' (--encoding NAME=raw) to keep them."
    if feature.dtype == np.float64:
        return "Declare it as Feature('str') (--cast NAME=str) to keep every digit."
    accept = "" if is_whole(given) else ", or as 'float32' to accept this"
    return f"Declare it as {wide} to keep them{accept}."


def check_dimensions(features: Mapping[str, Feature]) -> None:
    """A named dimension must be a scalar int feature of the same schema."""
    for name, feature in features.items():
        for dimension in named_dimensions(feature):
            size = features.get(dimension)
            if size is None or size.shape or array_dtype(size).kind not in "iu":
                found = "is not in the schema" if size is None else f"is {size}"
                raise SchemaError(
                    f"its dimension {dimension!r} must be a scalar int feature, but {found}.",
                    feature=name,
                )


def missing_value(keys: Sequence[str]) -> SchemaError:
    """`keys` are those of the record, among which a misspelt name shows."""
    listed = ", ".join(map(short_repr, keys[:20])) + ", ..." * (len(keys) > 20)
    return SchemaError(
        f"the value is missing. The record's keys are: {listed or 'none'}. "
        "If it may be missing, give the feature optional=True or a default."
    )


def not_in_schema(name: object) -> SchemaError:
    return SchemaError(
        "it is not in the schema. Declare it with schema=, as optional if records lack it.",
        feature=str(name),
    )
