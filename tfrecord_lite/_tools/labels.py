"""The labels and boxes in a row, as TFDS and TensorFlow's detection API lay them out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from .._codec.buffers import Array
from .._columns.feature import Feature, is_text, meaning_of
from .._columns.forms import Row
from .._columns.ragged import innermost
from .._columns.to_array import to_array

_DETECTION = "image/object/"
_CORNERS = [f"{_DETECTION}bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
_LABELS = ("image/class/text", "image/class/label", "label")


class Box(NamedTuple):
    """Its sides, as shares of the image's width and height."""

    left: float
    top: float
    right: float
    bottom: float
    label: str


def _word(value: Any, feature: Feature) -> str:
    names = meaning_of(feature).class_names
    if isinstance(value, np.integer) and 0 <= value < len(names):
        return names[value]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def label_of(row: Row, schema: Mapping[str, Feature]) -> str:
    """Return the record's classes or, for an episode, its instruction."""
    scalars = [name for name in schema if not schema[name].shape and row[name] is not None]
    named = [n for n in scalars if meaning_of(schema[n]).class_names and not is_text(schema[n])]
    chosen = named or [name for name in _LABELS if name in scalars][:1]
    for name in () if chosen else schema:
        if name.endswith("instruction") and is_text(schema[name]) and row[name] is not None:
            return "".join(
                _word(text, schema[name]) for text in to_array(innermost(row[name])).flat[:1]
            )
    return ", ".join(_word(row[name], schema[name]) for name in chosen)


def boxes_of(row: Row, schema: Mapping[str, Feature], width: int, height: int) -> Iterator[Box]:
    def values(name: str) -> Array:
        return to_array([] if row.get(name) is None else innermost(row[name])).reshape(-1)

    def labelled(sides: Array, labels: list[str]) -> Iterator[Box]:
        name = next((name for name in labels if len(values(name)) == len(sides)), None)
        words = (
            [_word(value, schema[name]) for value in values(name)] if name and len(sides) else []
        )
        pairs = zip_longest(sides.tolist(), words, fillvalue="")
        return (Box._make([*each, word]) for each, word in pairs)

    corners = list(map(values, _CORNERS))
    if len(set(map(len, corners))) == 1 and corners[0].dtype.kind == "f":
        yield from labelled(
            np.array(corners).T, [f"{_DETECTION}class/{n}" for n in ("text", "label")]
        )
    for name, feature in schema.items():
        if box_format := meaning_of(feature).box_format:
            sides = values(name).reshape(-1, 4).astype(np.float64)
            sides = sides[:, [1, 0, 3, 2]] if box_format.endswith("YXYX") else sides
            if box_format.endswith("XYWH"):
                sides[:, 2:] += sides[:, :2]
            sides /= 1 if box_format.startswith("REL_") else np.array([width, height] * 2)
            group = name[: name.rfind("/") + 1]
            siblings = [
                n for n in schema if n.startswith(group) and schema[n].shape == feature.shape[:-1]
            ]
            classes = [
                n for n in siblings if meaning_of(schema[n]).class_names or n.endswith("label")
            ]
            yield from labelled(sides, classes)
