"""Choose the tree of `features.json` for some features of ours.

If they came from TFDS, its tree is kept for those that are still as they were. Every other feature
is added by its name, in which a slash goes one level down, and one that was only renamed brings its
node along. As in RLDS, the features under `steps/` become a Dataset of steps.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import json
from collections.abc import Container, Iterator, Mapping
from typing import Any

import numpy as np

from .._dataset.tfds.folder import MALFORMED
from .._dataset.tfds.leaves import Leaf, Packing, leaves_of
from .._dataset.tfds.nodes import (
    SEQUENCES,
    Kind,
    Node,
    children_of,
    content_of,
    kind_of_node,
    make,
    normalised,
)
from .._errors import SchemaError, warn
from .._schema.feature import Feature, array_dtype, is_nested, meaning_of, nested_levels
from .common import RENAME

_STEPS = "steps"


def tree_for(
    features: Mapping[str, Feature], original: Node | None
) -> tuple[Node, dict[str, Node]]:
    """Return the tree, and the nodes that were made anew for some of the features."""
    leaves = [each for each in leaves_of(original) if isinstance(each, Leaf)] if original else []
    alike = [leaf for leaf in leaves if _fits(leaf, features.get(leaf.name))]
    kept = {leaf.name for leaf in alike if leaf.meaning.tfds == features[leaf.name]._meaning.tfds}
    # A Tensor's node says no more than the feature does.
    if lost := [each.name for each in alike if each.name not in kept and not _is_tensor(each)]:
        warn(UserWarning(f"the values of {lost} may have changed, so they are described anew."))
    if original is None or (kept != features.keys() and kind_of_node(original) is not Kind.DICT):
        original, kept = make(Kind.DICT, features={}), set()
    tree = _pruned(original, "", kept) or make(Kind.DICT, features={})
    added = {n: _add(tree, n, features, n, 0) for n in features if n not in kept}
    _drop_empty(tree)
    return tree, {name: node for name, node in added.items() if node}


def _is_tensor(leaf: Leaf) -> bool:
    node = json.loads(str(leaf.meaning.tfds))
    return kind_of_node(node) in (Kind.TENSOR, Kind.SCALAR, Kind.TEXT) and len(node) == 2


def _own_node(feature: Feature, depth: int) -> tuple[Node, int] | None:
    """Return the node that the feature had in TFDS, if it still fits, as `_leaf_for` does."""
    with contextlib.suppress(*MALFORMED):
        node = normalised(json.loads(str(feature._meaning.tfds)))
        (item,) = leaves_of(node)
        if isinstance(item, Leaf):
            outer = len(feature.shape) - len(item.feature.shape)
            lengths: Any = (*feature.shape[: max(outer, 0)], *item.lengths)
            if outer >= depth and _fits(dataclasses.replace(item, lengths=lengths), feature):
                return node, outer - depth
    return None


def _fits(leaf: Leaf, feature: Feature | None) -> bool:
    def facts(each: Feature) -> object:
        return str(each.dtype), each.shape, is_nested(each), meaning_of(each).image

    if feature is None or facts(feature) != facts(leaf.feature):
        return False
    classes = len(meaning_of(feature).class_names)
    return classes in (0, leaf.classes) and (leaf.optional or not feature.optional)


def _pruned(node: Node, name: str, kept: Container[str]) -> Node | None:
    """Copy a node with only the `kept` leaves. Dicts stay even if empty, to be added to."""
    kind, node = kind_of_node(node), copy.deepcopy(node)
    if kind in SEQUENCES:
        inner = content_of(node)["feature"] = _pruned(content_of(node)["feature"], name, kept)
        return inner and node
    if kind not in (Kind.DICT, Kind.TRANSLATION, Kind.TRANSLATIONS):
        return node if name in kept else None
    prefix = f"{name}/" if name else ""
    children = {key: _pruned(child, prefix + key, kept) for key, child in children_of(node).items()}
    if kind is not Kind.DICT and all(children.values()):
        return node
    notes = {key: node[key] for key in ("description",) if key in node}
    return (
        make(Kind.DICT, features={key: child for key, child in children.items() if child}) | notes
    )


def _dict_under(node: Node) -> tuple[Node | None, list[int]]:
    """Return the dict inside any sequences, or None for a leaf, and those sequences' lengths."""
    lengths = []
    while kind_of_node(node) in SEQUENCES:
        lengths.append(int(content_of(node)["length"]))
        node = content_of(node)["feature"]
    return node if kind_of_node(node) is Kind.DICT else None, lengths


def _drop_empty(node: Node) -> bool:
    """Remove the dicts with no leaves under a node, and tell whether it has none itself."""
    if (inner := _dict_under(node)[0]) is None:
        return False
    children = content_of(inner)["features"]
    for key in [key for key, child in children.items() if _drop_empty(child)]:
        del children[key]
    return not children


def _add(
    node: Node, name: str, features: Mapping[str, Feature], rest: str, depth: int
) -> Node | None:
    """Add a feature to a dict that lies in `depth` sequences. `rest` is its name from there.

    Return its node, unless that is the one which it had in TFDS.
    """
    children, shape = content_of(node)["features"], features[name].shape[depth:]
    key, _, below = rest.partition("/")
    group = name.removesuffix(f"/{below}")
    if key and below and key not in children and group not in features:
        children[key] = make(Kind.DICT, features={})
        if group == _STEPS and all(f.shape for n, f in features.items() if n.startswith("steps/")):
            children[key] = make(Kind.DATASET, feature=children[key], length="-1")
    inner, lengths = _dict_under(children[key]) if below and key in children else (None, [])
    fits = len(lengths) <= len(shape) and all(
        n in (-1, size) for n, size in zip(lengths, shape, strict=False)
    )
    if inner is not None and fits:
        return _add(inner, name, features, below, depth + len(lengths))
    if rest in children and not _drop_empty(children[rest]):
        raise SchemaError("TFDS needs its name for a group of others.", feature=name, hint=RENAME)
    own = _own_node(features[name], depth)
    leaf, levels = own or _leaf_for(features[name], depth)
    children[rest] = leaf
    for size in reversed(shape[:levels]):
        # TFDS cannot parse a fixed length beside another sequence.
        length = size if size and depth + levels == 1 else -1
        children[rest] = make(Kind.SEQUENCE, feature=children[rest], length=str(length))
    return None if own else leaf


def _leaf_for(feature: Feature, depth: int) -> tuple[Node, int]:
    """Return a node for the items, and how many more sequences must go around it."""
    shape, meaning = feature.shape[depth:], meaning_of(feature)
    if feature.dtype == "str":
        return make(Kind.TEXT), len(shape)
    if feature.dtype == "bytes":  # It may yet turn out to be images.
        return make(Kind.TENSOR, dtype="string", shape=(), encoding="none"), len(shape)
    if meaning.class_names and not meaning.is_mask and len(shape) < 2:
        return make(Kind.LABEL, numClasses=str(len(meaning.class_names))), len(shape)
    if meaning.box_format and shape and feature.dtype == np.float32:
        box = make(Kind.BOX, dtype="float32", shape=(4,), bboxFormat=meaning.box_format)
        return box, len(shape) - 1
    levels = max(nested_levels(feature) - depth, 0) if is_nested(feature) else 0
    item, dtype = shape[levels:], array_dtype(feature)
    needs_bytes = 0 in item or item.count(None) > (0 if depth + levels else 1)
    # TensorFlow has no times, TFDS no bfloat16, and `decode_raw` no uint32.
    if dtype.kind in "Mm" or (dtype == np.uint32 and needs_bytes):
        dtype = np.dtype(np.int64)
    dtype = np.dtype(np.float32) if dtype.kind == "V" else dtype
    is_narrow = bool(item) and dtype.itemsize <= 2 and dtype.kind != "b" and not feature.optional
    as_bytes = needs_bytes or is_narrow or dtype == np.float64 or dtype.kind == "c"
    packing = Packing.RAW if as_bytes else Packing.LIST
    return make(Kind.TENSOR, dtype=dtype.name, shape=item, encoding=packing.value), levels


def sequence_groups(node: Node, path: tuple[str, ...] = ()) -> Iterator[list[str]]:
    """Yield the names of the leaves in each outermost sequence, which must be equally long."""
    if kind_of_node(node) is Kind.DICT:
        for key, child in children_of(node).items():
            yield from sequence_groups(child, (*path, key))
    elif kind_of_node(node) in SEQUENCES:
        yield [leaf.name for leaf in leaves_of(node, path)]
