"""A feature as JSON, the form in manifests and schema files."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import SchemaError
from .casting import DType, kind_of, parse_dtype
from .to_array import to_array

if TYPE_CHECKING:  # Features are compared by their JSON, so that module imports this one.
    from .feature import Feature

FIELDS = {"dtype", "shape", "encoding", "optional", "default"}


def feature_to_json(feature: Feature) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "dtype": str(feature.dtype),
        "shape": list(feature.shape),
        "encoding": feature.encoding,
    }
    if feature.optional:
        fields["optional"] = True
    if feature.default is not None:
        fields["default"] = _default_to_json(feature.default)
    return fields


def _default_to_json(default: Any) -> Any:
    values = to_array(default)
    items = [_item_to_json(item) for item in values.flat]
    return np.array(items, object).reshape(values.shape).tolist()


def _item_to_json(item: Any) -> Any:
    if isinstance(item, bytes):
        return item.decode("latin-1")
    if isinstance(item, str):
        return item
    if item.dtype.kind in "Mm":
        return int(item.view(np.int64))
    plain = item.item()
    # JSON has no NaN, infinity or complex number, so they go as Python spells them.
    return repr(plain) if isinstance(plain, complex) or not math.isfinite(plain) else plain


def arguments_from_json(fields: object) -> dict[str, Any]:
    """Return the arguments for `Feature`."""
    if not isinstance(fields, Mapping) or not isinstance(fields.get("dtype"), str):
        raise SchemaError('expected an object such as {"dtype": "float32", "shape": [3]}.')
    if unknown := sorted(fields.keys() - FIELDS):
        raise SchemaError(f"unknown field {unknown[0]!r}. The fields are {sorted(FIELDS)}.")
    if not isinstance(fields.get("optional", False), bool):
        raise SchemaError('"optional" must be true or false.')
    default = fields.get("default")
    if default is not None:
        dtype, stored = parse_dtype(fields["dtype"]), np.array(default, object)
        try:
            items = [_item_from_json(item, dtype) for item in stored.flat]
        except (ValueError, OverflowError) as error:
            raise SchemaError(f"bad default: {error}") from None
        default = np.fromiter(items, object, len(items)).reshape(stored.shape)
    return {**fields, "default": default}


def _item_from_json(item: Any, dtype: DType) -> Any:
    if isinstance(dtype, str):
        return item.encode("latin-1") if dtype == "bytes" and isinstance(item, str) else item
    if dtype.kind in "Mm" and isinstance(item, int):
        return np.int64(item).view(dtype)
    if isinstance(item, str) and kind_of(dtype) in "fc":
        return complex(item) if dtype.kind == "c" else float(item)
    return item
