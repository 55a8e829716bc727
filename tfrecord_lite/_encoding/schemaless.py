"""Encode plain values as Examples, with no schema. Each value becomes a flat list."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._codec.example import EmptyBytesList, join_record, map_entry, repeated
from .._errors import SchemaError, located
from .._schema.casting import TEXT_TYPES, kind_of, missing_types, to_bytes_items
from .._schema.feature import Feature, inferred
from .._schema.infer import profile_column
from .._schema.inputs import check_name
from .._schema.to_array import to_array
from .rounding import Rounding, to_stored
from .values import list_feature

_BYTES = Feature("bytes", (None,))
_FLOATS = inferred(Feature("float32", (None,)))
_INTS = Feature("int64", (None,))


def encode_example(mapping: Mapping[str, Any]) -> bytes:
    """Serialize an Example with no schema. Arrays are flattened, and None is left out.

    Args:
        mapping: Numbers, text, bytes, or arrays of them, by name.

    Examples:
        >>> tfr.encode_example({"a": 7}).hex()
        '0a0c0a0a0a016112051a030a0107'
    """
    return _encode(mapping, None)


def encode_sequence_example(
    context: Mapping[str, Any], feature_lists: Mapping[str, Iterable[Any]]
) -> bytes:
    """Serialize a SequenceExample with no schema.

    Args:
        context: Values by name, as for `encode_example`.
        feature_lists: For each name, a list of steps or an array of them.

    Examples:
        >>> record = tfr.encode_sequence_example({}, {"words": [["a", "b"], ["c"]]})
        >>> tfr.decode_sequence_example(record)[1]
        {'words': [[b'a', b'b'], [b'c']]}
    """
    return _encode(context, feature_lists)


def _encode(context: Mapping[str, Any], feature_lists: Mapping[str, Any] | None) -> bytes:
    rounding, missing = Rounding(), missing_types()
    entries, steps = {}, {}
    name = ""
    try:
        for name, value in context.items():
            if type(value) not in missing:
                entries[check_name(name)] = map_entry(name, _feature(name, value, rounding))
        for name, value in (feature_lists or {}).items():
            if type(value) not in missing:
                steps[check_name(name)] = map_entry(name, _feature_list(name, value, rounding))
    except SchemaError as error:
        raise located(error, feature=name) from None
    record = join_record(entries, None if feature_lists is None else steps)
    rounding.warn_once()
    return record


def _feature_list(name: str, steps: Any, rounding: Rounding) -> bytes:
    if isinstance(steps, TEXT_TYPES) or not isinstance(steps, Iterable):
        raise SchemaError(f"expected a list of steps, found {type(steps).__name__}.")
    steps = [[] if step is None else step for step in steps]
    # All steps share one kind, as TensorFlow requires, so an empty one can take it from the rest.
    typed = [_flat(step) for step in steps if type(step) is not list or step]
    if not typed:
        return repeated([b""] * len(steps))
    feature = _list_type(typed)
    return repeated([_list(name, feature, to_array(step), rounding) for step in steps])


def _feature(name: str, value: Any, rounding: Rounding) -> bytes:
    values = _flat(value)
    return _list(name, _list_type([values]), to_array(values), rounding)


def _flat(value: Any) -> Any:
    if isinstance(value, EmptyBytesList) and not value:
        return np.empty(0, "S1")
    values = to_array(value).reshape(-1)
    return [] if isinstance(value, list | tuple) and not values.size else values


def _list_type(cells: list[Any]) -> Feature:
    dtype = profile_column(cells).dtype
    if dtype is None:
        raise SchemaError(
            "an empty list does not tell its kind. Pass an empty array of float32, int64 or bytes."
        )
    if isinstance(dtype, str):
        return _BYTES
    if dtype.kind in "Mm":
        return Feature(dtype, (None,))
    return _FLOATS if kind_of(dtype) in "fc" else _INTS


def _list(name: str, feature: Feature, values: Any, rounding: Rounding) -> bytes:
    if feature is _BYTES:
        return list_feature(feature, np.array(to_bytes_items(values, "bytes"), object))
    return list_feature(feature, to_stored(name, feature, values, rounding))
