"""The step that the row and batch encoders share: values to the dtype that goes on the wire."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from .._codec.buffers import Array
from .._errors import PrecisionWarning, SchemaError, warn
from .casting import cast, first_rounded, kind_of
from .feature import Feature, array_dtype, named_dimensions, stored_dtype


class Rounding:
    """The features whose values were rounded without being asked, with an example of each."""

    def __init__(self) -> None:
        self.examples: dict[str, str] = {}
        self._reported: set[str] = set()

    def warn_once(self) -> None:
        if len(self._reported) == len(self.examples):
            return
        for name, example in self.examples.items():
            if name not in self._reported:
                warn(
                    PrecisionWarning(
                        f"feature {name!r}: values were rounded ({example}). Declare it as "
                        "Feature('float64', ...) to keep them, or as 'float32' to accept this."
                    )
                )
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
        if not asked_for or given.dtype.kind in "iu":
            example = first_rounded(given, values)
            if example:
                rounding.examples[name] = example
    return values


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


def missing_value() -> SchemaError:
    return SchemaError("the value is missing. Give the feature optional=True or a default.")


def not_in_schema(name: object) -> SchemaError:
    return SchemaError(
        "it is not in the schema. Declare it with schema=, as optional if records lack it.",
        feature=str(name),
    )
