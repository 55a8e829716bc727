"""One feature's dtype, shape and encoding, and the rules that follow from them."""

from __future__ import annotations

import json
import math
import numbers
from collections.abc import Container, Iterable, Mapping
from dataclasses import FrozenInstanceError
from typing import Any, Literal, NamedTuple

import numpy as np

from .._codec.buffers import Array
from .._codec.wire import BYTES, FLOATS, INTS
from .._errors import SchemaError, warn
from .casting import DType, cast, kind_of, parse_dtype, to_bytes_items, to_strings
from .feature_json import FIELDS, feature_to_json
from .meaning import NO_MEANING, Meaning
from .to_array import MAX_RANK, to_array

EncodingName = Literal["list", "raw", "tensor", "steps", "raw_steps", "ragged"]
Dimension = int | str | None
Shape = tuple[Dimension, ...]

# The dtype in which each kind of list holds its values.
USUAL_DTYPES = {BYTES: "bytes", FLOATS: "float32", INTS: "int64"}


class Layout(NamedTuple):
    """What an encoding can hold, and where it puts it. Its code is in `_encoding.encodings`."""

    is_bytes: bool = False  # The values are packed into bytes, and are not the items of a list.
    is_steps: bool = False  # It is a SequenceExample's feature list.
    is_nested: bool = False  # Each value is a `Ragged`.
    holds_text: bool = True
    keeps_shape: bool = False  # So more than one dimension may vary.
    format_version: int = 1  # The first manifest that can name it.


LAYOUTS = {
    "list": Layout(),
    "raw": Layout(is_bytes=True, holds_text=False),
    "tensor": Layout(is_bytes=True, keeps_shape=True),
    "steps": Layout(is_steps=True, keeps_shape=True),
    "raw_steps": Layout(
        is_bytes=True, is_steps=True, holds_text=False, keeps_shape=True, format_version=2
    ),
    "ragged": Layout(is_bytes=True, is_nested=True, keeps_shape=True, format_version=2),
}


class Feature:
    """How one feature is typed, shaped and stored. It is frozen, and its arguments are attributes.

    Args:
        dtype: A NumPy dtype, `"bytes"` or `"str"`.
        shape: The shape of one record's value. A dimension is an int, None if it varies, or the
            name of an int feature in the same record.
        encoding: `"list"`, `"raw"`, `"tensor"`, `"steps"`, `"raw_steps"` or `"ragged"`. By
            default, the usual one that keeps the values exact.
        optional: A missing value reads as None. Otherwise it is an error.
        default: A missing value reads as this.

    Examples:
        >>> tfr.Feature("uint8", (32, 32, 3))
        Feature('uint8', (32, 32, 3), encoding='raw')
    """

    dtype: DType
    shape: Shape
    encoding: EncodingName
    optional: bool
    default: Any
    _meaning = NO_MEANING
    _inferred = False  # Nobody asked for this dtype, so rounding to it deserves a warning.

    def __init__(
        self,
        dtype: Any,
        shape: Iterable[Dimension] | int = (),
        *,
        encoding: EncodingName | None = None,
        optional: bool = False,
        default: Any = None,
    ) -> None:
        fields = vars(self)
        fields.update(dtype=parse_dtype(dtype), shape=_parse_shape(shape), optional=bool(optional))
        fields["encoding"] = encoding or _usual_encoding(self.dtype, self.shape)
        _check_encoding(self)
        fields["default"] = None if default is None else _parse_default(self, default)
        fields["_identity"] = json.dumps(feature_to_json(self))

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"a Feature is frozen: cannot set {name!r}")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"a Feature is frozen: cannot delete {name!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Feature) and vars(self)["_identity"] == vars(other)["_identity"]

    def __hash__(self) -> int:
        return hash(vars(self)["_identity"])

    def __repr__(self) -> str:
        parts = [repr(str(self.dtype))]
        if self.shape:
            parts.append(repr(self.shape))
        if self.encoding != "list" or _usual_encoding(self.dtype, self.shape) != "list":
            parts.append(f"encoding={self.encoding!r}")
        if self.optional:
            parts.append("optional=True")
        if self.default is not None:
            parts.append(f"default={to_array(self.default).tolist()!r}")
        return f"Feature({', '.join(parts)})"


def inferred(feature: Feature) -> Feature:
    vars(feature)["_inferred"] = True
    return feature


def replace(feature: Feature, **changes: Any) -> Feature:
    fields = {name: getattr(feature, name) for name in FIELDS}
    changed = Feature(**{**fields, **changes})
    vars(changed)["_meaning"] = feature._meaning
    return inferred(changed) if feature._inferred and "dtype" not in changes else changed


def meaning_of(feature: Feature) -> Meaning:
    """Return as much of the feature's meaning as its present dtype and shape allow."""
    meaning, dtype = feature._meaning, array_dtype(feature)
    if meaning is NO_MEANING:
        return meaning
    if meaning.image and feature.dtype != "bytes":
        meaning = meaning._replace(image=None)
    if dtype.kind not in "iu" and not meaning.image:
        meaning = meaning._replace(class_names=(), possible_classes=())
    return meaning if feature.shape[-1:] == (4,) else meaning._replace(box_format=None)


def with_meaning(feature: Feature, meaning: Meaning) -> Feature:
    if meaning == feature._meaning:
        return feature
    changed = replace(feature)
    vars(changed)["_meaning"] = meaning
    return changed


def inheriting(
    features: Mapping[str, Feature], earlier: Mapping[str, Feature]
) -> dict[str, Feature]:
    """Copy the meanings of the `earlier` features to those of the same name that have none."""
    return {
        name: with_meaning(feature, earlier[name]._meaning)
        if name in earlier and feature._meaning == NO_MEANING
        else feature
        for name, feature in features.items()
    }


def as_declared(
    declared: Mapping[str, Feature], found: Mapping[str, Feature]
) -> dict[str, Feature]:
    """Return the user's features, with the meanings that the data was `found` to have.

    A feature from another dataset's schema brings its own meaning, but not its scalings: to declare
    a feature does no arithmetic.
    """
    features = {}
    for name, feature in declared.items():
        given, own = feature._meaning, found[name]._meaning if name in found else NO_MEANING
        if given._replace(scalings=()) == NO_MEANING or own.conflict or own.mismatch:
            given = own
        elif conflict := Meaning(own.class_names).merged(Meaning(given.class_names)).conflict:
            cause = f"its classes and the schema's differ: {conflict}. The schema's names are used"
            warn(UserWarning(f"feature {name!r}: {cause}, and no label is renumbered."))
        features[name] = with_meaning(feature, given._replace(scalings=own.scalings))
    return features


def renamed_features(
    features: Mapping[str, Feature], names: Mapping[str, str]
) -> dict[str, Feature]:
    """Rename features, also where a dimension names them."""
    renamed = {}
    for name, feature in features.items():
        shape = [names.get(size, size) if isinstance(size, str) else size for size in feature.shape]
        renamed[names.get(name, name)] = (
            replace(feature, shape=shape) if named_dimensions(feature) else feature
        )
    return renamed


def without_dimensions(feature: Feature, kept: Container[str] = ()) -> Feature:
    """Replace each dimension that names a feature outside `kept` with one that varies."""
    if all(name in kept for name in named_dimensions(feature)):
        return feature
    shape = [None if isinstance(size, str) and size not in kept else size for size in feature.shape]
    keeps_shape = shape.count(None) == 1 and (not has_steps(feature) or shape[0] is None)
    return replace(feature, shape=shape, encoding=feature.encoding if keeps_shape else "tensor")


def type_text(dtype: object, shape: Iterable[Dimension]) -> str:
    """Spell a type as in `int32[2, 2]`, or `float32` for a scalar."""
    dimensions = ", ".join(map(str, shape))
    return f"{dtype}[{dimensions}]" if dimensions else str(dtype)


def is_text(feature: Feature) -> bool:
    return isinstance(feature.dtype, str)


def array_dtype(feature: Feature) -> np.dtype[Any]:
    return np.dtype(object) if isinstance(feature.dtype, str) else feature.dtype


def fixed_shape(feature: Feature) -> tuple[int, ...] | None:
    fixed = tuple(size for size in feature.shape if isinstance(size, int))
    return fixed if len(fixed) == len(feature.shape) else None


def ragged_tail(feature: Feature) -> tuple[int, ...] | None:
    """Return the dimensions after the first, if only the first varies."""
    tail = tuple(size for size in feature.shape[1:] if isinstance(size, int))
    only_first = len(tail) == len(feature.shape) - 1 and not isinstance(feature.shape[0], int)
    return tail if only_first else None


def named_dimensions(feature: Feature) -> list[str]:
    return [size for size in feature.shape if isinstance(size, str)]


def layout_of(feature: Feature) -> Layout:
    return LAYOUTS[feature.encoding]


def has_steps(feature: Feature) -> bool:
    """Tell whether it is a SequenceExample's feature list."""
    return LAYOUTS[feature.encoding].is_steps


def is_nested(feature: Feature) -> bool:
    """Tell whether one record's value is a `Ragged`, whose rows may differ in length."""
    layout = LAYOUTS[feature.encoding]
    return layout.is_nested or (layout.is_steps and feature.shape[1:2] == (None,))


def nested_levels(feature: Feature) -> int:
    """Count the dimensions of a nested feature up to its last that varies."""
    return 1 + feature.shape[1:].count(None)


def nested_feature(dtype: DType, shape: Shape) -> Feature:
    """Make a nested feature, with a level of lists for each dimension up to the last None."""
    levels = len(shape) - shape[::-1].index(None)
    tail = shape[levels:]
    fits_a_list = _usual_encoding(dtype, (None, *tail)) == "list"
    encoding: EncodingName = "ragged" if levels > 2 else "steps" if fits_a_list else "raw_steps"
    return Feature(dtype, (*[None] * levels, *tail), encoding=encoding)


def may_be_missing(feature: Feature) -> bool:
    return feature.optional or feature.default is not None


def filled_bytes(feature: Feature) -> int:
    """Return the room that a missing value takes in a batch."""
    shape = fixed_shape(feature)
    if not may_be_missing(feature):
        return 0
    count = math.prod(shape) if shape is not None else int(np.size(feature.default))
    return count * array_dtype(feature).itemsize


def list_kind(feature: Feature) -> int:
    """Return the kind of list that holds the values (of each step, if the feature has steps)."""
    if isinstance(feature.dtype, str) or LAYOUTS[feature.encoding].is_bytes:
        return BYTES
    return FLOATS if kind_of(feature.dtype) == "f" else INTS


def stored_dtype(feature: Feature) -> np.dtype[Any]:
    """Return the dtype of the values on the wire."""
    kind, dtype = list_kind(feature), array_dtype(feature)
    if kind == INTS or dtype.kind in "Mm":
        return np.dtype(np.int64)
    return np.dtype(np.float32) if kind == FLOATS else dtype


def fit_shape(given: tuple[int, ...], feature: Feature) -> tuple[int, ...]:
    """Return the shape that a value is stored with.

    A fixed shape also takes a value that differs only by being flat or by axes of size one.
    Anything else, such as a transposed array, would be misread.
    """
    shape, fixed = feature.shape, fixed_shape(feature)
    if len(given) == len(shape):
        sizes = _with_untold_sizes(given, shape) if given.count(0) > 1 else given
        if all(
            not isinstance(want, int) or want == n for want, n in zip(shape, sizes, strict=True)
        ):
            if 0 in sizes and None in shape and not layout_of(feature).keeps_shape:
                _check_empty_shape(sizes, feature)
            return sizes
    elif _is_empty_start(given, shape):
        rest = [size if isinstance(size, int) else 0 for size in shape[len(given) :]]
        return fit_shape((*given, *rest), feature)
    elif (
        fixed is not None
        and math.prod(given) == math.prod(fixed)
        and (
            1 in (len(given), len(fixed))
            or [size for size in given if size != 1] == [size for size in fixed if size != 1]
        )
    ):
        return fixed
    found = f"shape {given}" if given else "a scalar"
    raise SchemaError(f"expected {type_text(feature.dtype, shape)}, found {found}.")


def _with_untold_sizes(given: tuple[int, ...], shape: Shape) -> tuple[int, ...]:
    """Fill in the sizes after an empty dimension from `shape`. Nested lists give 0 for those."""
    told = given.index(0) + 1
    rest = zip(shape[told:], given[told:], strict=True)
    return (*given[:told], *(want if isinstance(want, int) and not n else n for want, n in rest))


def _is_empty_start(given: tuple[int, ...], shape: Shape) -> bool:
    """Tell whether `given` is `shape` cut off at an empty dimension, as nested lists leave it."""
    fits = all(
        want == n or not isinstance(want, int) for want, n in zip(shape, given, strict=False)
    )
    return given[-1:] == (0,) and len(given) < len(shape) and fits


def _check_empty_shape(given: tuple[int, ...], feature: Feature) -> None:
    if given[feature.shape.index(None)] != 0:
        raise SchemaError(f"the empty shape {given} can be stored only with encoding='tensor'.")


def _parse_shape(shape: Any) -> Shape:
    sizes = tuple(shape) if isinstance(shape, Iterable) and not isinstance(shape, str) else (shape,)
    for size in sizes:
        whole = isinstance(size, numbers.Integral) and not isinstance(size, bool) and int(size) >= 0
        if not (whole or size is None or isinstance(size, str)):
            raise SchemaError(
                f"a dimension is an int, None (it varies) or a feature's name, not {size!r}."
            )
    if (
        len(sizes) > MAX_RANK
        or math.prod(int(n) for n in sizes if n and not isinstance(n, str)) > 2**31
    ):
        raise SchemaError(f"no record can hold the shape {sizes}.")
    return tuple(size if size is None or isinstance(size, str) else int(size) for size in sizes)


def _usual_encoding(dtype: DType, shape: Shape) -> EncodingName:
    if shape.count(None) > 1 or (None in shape and 0 in shape):
        return "tensor"
    if isinstance(dtype, str):
        return "list"
    exact_only_as_bytes = dtype.kind == "c" or dtype.name in ("float64", "uint64")
    narrow_array = bool(shape) and dtype.itemsize <= 2 and dtype.kind != "b"
    return "raw" if exact_only_as_bytes or narrow_array else "list"


def _check_encoding(feature: Feature) -> None:
    encoding, shape = feature.encoding, feature.shape
    if encoding not in tuple(LAYOUTS):
        raise SchemaError(f"encoding must be one of {tuple(LAYOUTS)}, not {encoding!r}.")
    layout = layout_of(feature)
    if not layout.holds_text and is_text(feature):
        raise SchemaError(f"{feature.dtype} has no {encoding} encoding. Use 'list' or 'tensor'.")
    if not layout.is_bytes and array_dtype(feature).kind == "c":
        raise SchemaError(f"a list cannot hold {feature.dtype}. Use 'raw' or 'tensor'.")
    if not layout.keeps_shape and shape.count(None) > 1:
        raise SchemaError(
            f"the {encoding} encoding does not keep the shape, so only one dimension may be None. "
            "Name the others after int features, or use encoding='tensor'."
        )
    if layout.is_nested and (shape[:2] != (None, None) or None in shape[nested_levels(feature) :]):
        raise SchemaError("the ragged encoding needs two or more None, and then fixed sizes.")
    if has_steps(feature) and (not shape or None in shape[2:]):
        raise SchemaError("steps need a first dimension, and only the first two may be None.")
    if is_nested(feature) and not all(
        isinstance(n, int) and n for n in shape[nested_levels(feature) :]
    ):
        raise SchemaError(
            "lists of varying length need fixed sizes, above 0, after their varying dimensions."
        )


def _parse_default(feature: Feature, default: Any) -> Any:
    if named_dimensions(feature) or is_nested(feature):
        raise SchemaError("a feature of this shape cannot have a default. Use optional=True.")
    try:
        given = to_array(default)
        if isinstance(feature.dtype, str):
            items = to_bytes_items(given, feature.dtype)
            values = np.array(to_strings(items) if feature.dtype == "str" else items, object)
        else:
            values = cast(given, feature.dtype).copy()
        scalar = given.ndim == 0 and fixed_shape(feature) is not None  # It fills any fixed shape.
        values = values.reshape(() if scalar else fit_shape(given.shape, feature))
    except SchemaError as error:
        raise SchemaError(f"bad default: {error}") from None
    values.flags.writeable = False
    return values if values.ndim else values[()]


def default_array(feature: Feature) -> Array:
    """Return the default, read-only and with the feature's whole shape."""
    values = to_array(feature.default)
    return np.broadcast_to(values, fixed_shape(feature) or values.shape)
