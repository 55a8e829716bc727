"""The features of a TFDS dataset: how each lies in an Example, and what it is to a reader.

A leaf is a node with no children, inside any number of sequences. TFDS concatenates its items:

    in no sequence, or in one   KEY
    in two or more              KEY/ragged_flat_values, KEY/ragged_row_lengths_0, ...

An item is a flat list, or one bytes value that holds a raw array or its zlib stream. If two of its
dimensions vary, KEY above stands for both `KEY/shape` and `KEY/value`.
"""

from __future__ import annotations

import dataclasses
import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._codec.buffers import Array
from ..._codec.tensor import little_endian_bytes
from ..._encoding.values import decode_raw
from ..._errors import DecodeError, SchemaError
from ..._limits import check_limit, limits
from ..._schema.casting import DType
from ..._schema.column import as_nested
from ..._schema.feature import (
    EncodingName,
    Feature,
    array_dtype,
    fit_shape,
    nested_feature,
    replace,
    with_meaning,
)
from ..._schema.meaning import NO_MEANING, Meaning
from ..._schema.ragged import Ragged, nest, unnest
from .nodes import SEQUENCES, Kind, Node, children_of, content_of, kind_of_node, shape_of_node

Sizes = tuple[int | None, ...]


class Packing(Enum):
    """How an item is stored. The values are TFDS's."""

    LIST = "none"
    RAW = "bytes"
    ZLIB = "zlib"


@dataclass(frozen=True)
class Leaf:
    path: tuple[str, ...]  # The keys of the dicts above it.
    lengths: Sizes  # Of the sequences around it, outermost first.
    dtype: DType
    shape: Sizes  # Of one item.
    packing: Packing = Packing.LIST
    optional: bool = False
    meaning: Meaning = NO_MEANING
    classes: int | None = None  # If it has any, a file beside the shards may name them.

    @property
    def name(self) -> str:
        return "/".join(self.path)

    @property
    def has_classes(self) -> bool:
        return self.classes is not None

    @cached_property
    def is_plain(self) -> bool:
        """True if our decoder reads it by itself."""
        if self.packing is Packing.LIST:
            return len(self.lengths) < 2 and self.dtype != np.uint64
        return self.packing is Packing.RAW and not self.lengths and not self._has_shape_key

    @property
    def _has_shape_key(self) -> bool:
        return self.shape.count(None) > 1

    @cached_property
    def feature(self) -> Feature:
        """What a reader gets."""
        shape = (*self.lengths, *self.shape)
        if len(self.lengths) > 1 or (
            self.lengths and self.packing is not Packing.LIST and None in self.shape
        ):
            feature = nested_feature(self.dtype, (*[None] * len(self.lengths), *self.shape))
        elif self.is_plain:
            encoding: EncodingName = "list" if self.packing is Packing.LIST else "raw"
            feature = Feature(self.dtype, shape, encoding=encoding)
        else:
            # As "raw", a copy of this schema would take a zlib stream for the values.
            is_zlib = self.packing is Packing.ZLIB
            feature = Feature(self.dtype, shape, encoding="tensor" if is_zlib else None)
        return with_meaning(replace(feature, optional=self.optional), self.meaning)

    @cached_property
    def stored(self) -> dict[str, Feature]:
        """The keys that it has in an Example, and their features."""
        if self.is_plain:
            return {self.name: self.feature}
        stored = {}
        for key, (dtype, shape) in self._parts().items():
            if len(self.lengths) < 2:
                shape = (*self.lengths, *shape)
                stored[key] = Feature(dtype, shape, encoding="list", optional=self.optional)
                continue
            stored[f"{key}/ragged_flat_values"] = Feature(dtype, (None, *shape), encoding="list")
            stored |= dict.fromkeys(self._length_keys(key), Feature("int64", (None,)))
        return stored

    def _parts(self) -> dict[str, tuple[DType, Sizes]]:
        """Return the stored dtype and shape of one item, by key. The values come last."""
        int64 = np.dtype(np.int64)
        if self.packing is Packing.LIST:
            return {self.name: (int64 if self.dtype == np.uint64 else self.dtype, self.shape)}
        if self._has_shape_key:
            shapes = (int64, (len(self.shape),))
            return {f"{self.name}/shape": shapes, f"{self.name}/value": ("bytes", ())}
        return {self.name: ("bytes", ())}

    def _length_keys(self, key: str) -> list[str]:
        return [f"{key}/ragged_row_lengths_{level}" for level in range(len(self.lengths) - 1)]

    def restore(self, cells: Mapping[str, Any]) -> Any:
        """Turn one record's `stored` values into the reader's."""
        keys, flat = list(self._parts()), "/ragged_flat_values" * (len(self.lengths) > 1)
        items, shapes = cells[keys[-1] + flat], cells[keys[0] + flat]
        lengths = [cells[key] for key in self._length_keys(keys[-1])]
        if self.packing is Packing.LIST:
            return nest(items.view(np.uint64) if self.dtype == np.uint64 else items, lengths)
        if not self.lengths:
            return self._unpacked(items, shapes)
        if len(shapes) != len(items):
            raise SchemaError(f"it has {len(items)} values and {len(shapes)} shapes.")
        arrays = list(map(self._unpacked, items, shapes))
        if None in self.shape:
            return nest(as_nested(nested_feature(self.dtype, (None, *self.shape)), arrays), lengths)
        sizes = [size or 0 for size in self.shape]
        return nest(np.array(arrays, self.dtype).reshape(len(arrays), *sizes), lengths)

    def _unpacked(self, content: bytes, sizes: Any) -> Array:
        shape = tuple(sizes.tolist()) if self._has_shape_key else self.shape
        fits = (
            want in (None, size) and (size or 0) >= 0
            for want, size in zip(self.shape, shape, strict=True)
        )
        if not all(fits):
            raise SchemaError(f"its stored shape, {shape}, does not fit {self.shape}.")
        if self.packing is Packing.ZLIB:
            content = _inflated(content)
        return decode_raw(self._raw_item, shape, content)

    @cached_property
    def _raw_item(self) -> Feature:
        return Feature(self.dtype, (None,), encoding="raw")

    def store(self, value: Any) -> dict[str, Any]:
        """Undo `restore`."""
        lengths: list[Array] = []
        items = [value]
        if self.lengths:
            rows, lengths = unnest(value, len(self.lengths))
            items = [item for row in rows for item in row]
        arrays = [
            np.asarray(
                item.tolist() if isinstance(item, Ragged) else item, array_dtype(self.feature)
            )
            for item in items
        ]
        if self.packing is Packing.LIST:
            parts: list[list[Any]] = [
                [(a.view(np.int64) if a.dtype == np.uint64 else a)[()] for a in arrays]
            ]
        else:
            pack = zlib.compress if self.packing is Packing.ZLIB else bytes
            parts = [[pack(little_endian_bytes(array).data) for array in arrays]]
            if self._has_shape_key:
                parts.insert(
                    0, [fit_shape(a.shape, Feature(self.dtype, self.shape)) for a in arrays]
                )
        cells = {}
        for key, part in zip(self._parts(), parts, strict=True):
            cells[key + "/ragged_flat_values" * bool(lengths)] = part if self.lengths else part[0]
            cells |= zip(self._length_keys(key), lengths, strict=True)
        return cells


def _inflated(content: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        inflated = inflater.decompress(content, limits.expanded_bytes + 1)
    except zlib.error as error:
        raise DecodeError(f"its zlib stream is damaged: {error}.") from None
    check_limit("expanded_bytes", len(inflated), "it inflates to {} bytes or more")
    if not inflater.eof:
        raise DecodeError("its zlib stream is cut short.")
    return inflated


class Unknown(NamedTuple):
    """A node of a class that we do not know."""

    name: str
    python_class: str


def leaves_of(
    node: Node, path: tuple[str, ...] = (), lengths: Sizes = ()
) -> Iterator[Leaf | Unknown]:
    kind, content = kind_of_node(node), content_of(node)
    if kind in (Kind.DICT, Kind.TRANSLATION, Kind.TRANSLATIONS):
        for key, child in children_of(node).items():
            yield from leaves_of(child, (*path, key), lengths)
    elif kind in SEQUENCES:
        length = int(content["length"])
        yield from leaves_of(content["feature"], path, (*lengths, length if length > 0 else None))
    elif kind is None:
        yield Unknown("/".join(path), node["pythonClassName"])
    else:
        leaf, description = _leaf(kind, node, path, lengths), json.dumps(node, sort_keys=True)
        yield dataclasses.replace(leaf, meaning=leaf.meaning._replace(tfds=description))


def _leaf(kind: Kind, node: Node, path: tuple[str, ...], lengths: Sizes) -> Leaf:
    content, shape = content_of(node), shape_of_node(node)
    if kind in (Kind.IMAGE, Kind.MASK, Kind.VIDEO):
        if kind is Kind.VIDEO:
            lengths, shape = (*lengths, shape[0] if shape else None), shape[1:]
        is_mask = kind is Kind.MASK or bool(content.get("useColormap"))
        image = {
            "dtype": content.get("dtype", "uint8"),
            "shape": shape or (None, None, 1 if is_mask else 3),
        }
        meaning = Meaning.from_json({"image": image, "is_mask": is_mask})
        classes = int(content.get("label", {}).get("numClasses", 0)) if kind is Kind.MASK else None
        return Leaf(path, lengths, "bytes", (), meaning=meaning, classes=classes)
    if kind is Kind.TEXT:
        return Leaf(path, lengths, "str", ())
    if kind is Kind.LABEL:
        return Leaf(
            path, lengths, np.dtype(np.int64), (), classes=int(content.get("numClasses", 0))
        )
    if kind is Kind.BOX:
        meaning = Meaning.from_json({"box_format": content.get("bboxFormat") or "REL_YXYX"})
        return Leaf(path, lengths, np.dtype(np.float32), (4,), meaning=meaning)
    if content.get("lazyDecode"):  # An audio file, as it is.
        return Leaf(path, lengths, "bytes", ())
    dtype = Feature("bytes" if content["dtype"] in ("string", "object") else content["dtype"]).dtype
    packing = Packing(content.get("encoding", "none").lower())
    optional = bool(content.get("optional")) and not lengths
    return Leaf(path, lengths, dtype, shape, packing, optional)


def labels_file(leaf: Leaf) -> str:
    """Name the file of a leaf's class names."""
    return "-".join(key.replace("/", ".") for key in leaf.path) + ".labels.txt"
