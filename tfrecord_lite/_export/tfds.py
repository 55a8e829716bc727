"""A TFDS folder: the shards of each split and the files that describe them, in one commit."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._codec.frame import FRAME_OVERHEAD
from .._codec.frame_blocks import build_frames
from .._codec.spans import Spans
from .._dataset.dataset import Dataset
from .._dataset.files.manifest import ShardEntry
from .._dataset.files.metadata import merged_metadata
from .._dataset.files.split_expressions import ALL
from .._dataset.tfds.folder import (
    CREDITS,
    FEATURES_FILE,
    INFO_FILE,
    METADATA_KEY,
    USUAL_TEMPLATE,
    shard_names,
    tree_in,
)
from .._dataset.tfds.leaves import Leaf, Packing, labels_file, leaves_of
from .._dataset.tfds.nodes import Kind, Node, children_of, kind_of_node, make
from .._encoding.encoder import Encoder
from .._errors import SchemaError, caused_by, located, warn, with_hint
from .._hints import SCHEMA, SELECT, hint, option
from .._images.header import Header, read_header
from .._schema.column import Column, Columns, cells_of, present_rows, row_count
from .._schema.errors import check_meanings
from .._schema.feature import Feature, array_dtype, is_text, meaning_of, without_dimensions
from .._schema.infer import merge_schemas
from .._schema.inputs import uniquely_named
from .._schema.meaning import Meaning
from .._schema.ragged import Ragged, innermost, ragged_of
from .._schema.to_array import to_array
from .._storage.fs.local import Location
from .._storage.limited_files import check_depth
from .._storage.names import is_harmless_name, is_plain_name
from .._write.commit import committing
from .._write.output import Output
from .common import RENAME
from .tfds_tree import sequence_groups, tree_for

_VERSION = re.compile(r"\d+\.\d+\.\d+")
_SPLIT_NAME = re.compile(r"[A-Za-z0-9_][\w-]{0,99}", re.ASCII)


def write_tfds(splits: Mapping[str, Dataset], output: Output) -> None:
    for name in splits or [None]:
        if not isinstance(name, str) or not _SPLIT_NAME.fullmatch(name) or name == ALL:
            raise ValueError(f"TFDS needs splits named with letters, digits, _ and -, not {name!r}")
    sources = {name: dataset.__tfrecord_source__() for name, dataset in splits.items()}
    metadata = merged_metadata([source.metadata() for source in sources.values()])
    original = metadata[METADATA_KEY] if isinstance(metadata.get(METADATA_KEY), dict) else {}
    try:
        features = merge_schemas(source.features() for source in sources.values())
    except SchemaError as error:
        fix = hint("Open them all with one {}.", SCHEMA)
        raise with_hint(caused_by(error, "the splits disagree"), fix) from None
    check_meanings(features)
    records = _Records({n: without_dimensions(f) for n, f in features.items()}, tree_in(metadata))
    name, version = _identity(output.location)
    with committing(output) as commit:
        shards, names, listed = [], [], []
        for split, source in sources.items():
            writer, done = commit.shard_writer(), 0
            for chunk in source.chunks():
                try:
                    writer.write(records.encode(chunk), None)
                except SchemaError as error:
                    place = f"{output.location}, split {split!r}"
                    raise located(error, path=place, record=done + (error.record or 0)) from None
                done += row_count(chunk)
            staged = writer.finish(even_if_empty=True)
            shards += staged
            names += shard_names(USUAL_TEMPLATE, name, split, len(staged))
            listed.append(_split_info(split, [shard.entry for shard in staged]))
        info = {"name": name, "version": version, "fileFormat": "tfrecord", "splits": listed}
        side_files = records.side_files()
        side_files[INFO_FILE] = _as_json(_credits(original, records.tree) | info)
        commit.prepare(shards, records.stored, names=names, side_files=side_files)


def _identity(folder: Location) -> tuple[str, str]:
    """Take the dataset's name and version from a path such as `NAME/1.0.0`."""
    has_version = _VERSION.fullmatch(folder.name)
    name = re.sub("[^a-z0-9]+", "_", (folder.parent if has_version else folder).name.lower())[:100]
    name = name.strip("_")
    name = name if name[:1].isalpha() else f"dataset_{name}".strip("_")
    return name, folder.name if has_version else "1.0.0"


def _split_info(name: str, shards: list[ShardEntry]) -> dict[str, Any]:
    payloads = sum(shard.bytes - FRAME_OVERHEAD * shard.records for shard in shards)
    lengths = [str(shard.records) for shard in shards]
    return {
        "name": name,
        "numBytes": str(payloads),
        "shardLengths": lengths,
        "filepathTemplate": USUAL_TEMPLATE,
    }


def _credits(original: Mapping[str, Any], tree: Node) -> dict[str, Any]:
    credits = {key: original[key] for key in CREDITS if key in original}
    supervised = re.findall(
        r'"(?:featureKey|input|output)": "(.*?)"', json.dumps(credits.get("supervisedKeys"))
    )
    if kind_of_node(tree) is not Kind.DICT or not set(supervised) <= children_of(tree).keys():
        credits.pop("supervisedKeys", None)
    return credits


def _as_json(fields: object) -> bytes:
    return json.dumps(fields, indent=2).encode() + b"\n"


class _Records:
    """Encodes chunks as TFDS stores them.

    It also notes what `features.json` needs and the schema lacks: the images' headers, and which
    features had missing values.
    """

    def __init__(self, features: dict[str, Feature], original: Node | None) -> None:
        if not features or "" in features:
            raise SchemaError("TFDS needs features, each with a name.")
        self._features = features
        self.tree, self._added = tree_for(features, original)
        check_depth(self.tree, None, "its tree of features")  # Or we could not read it back.
        self._groups = list(sequence_groups(self.tree))
        self._leaves = {
            leaf.name: dataclasses.replace(
                leaf, optional=leaf.optional or self._can_be_optional(leaf)
            )
            for leaf in leaves_of(self.tree)
            if isinstance(leaf, Leaf)
        }
        stored = (pair for leaf in self._leaves.values() for pair in leaf.stored.items())
        self.stored = uniquely_named(stored)
        self._encoder = Encoder(self.stored)
        self._with_missing: set[str] = set()
        self._headers: dict[str, set[Header | None]] = {
            name: set() for name in self._added if features[name].dtype == "bytes"
        }

    def _can_be_optional(self, leaf: Leaf) -> bool:
        is_fixed_list = leaf.packing is Packing.LIST and not leaf.lengths and None not in leaf.shape
        return leaf.name in self._added and is_fixed_list and not leaf.has_classes

    def encode(self, chunk: Columns) -> Spans:
        count, columns = row_count(chunk), {}
        whole = {
            n: self._filled(leaf, chunk.get(n, [None] * count)) for n, leaf in self._leaves.items()
        }
        self._check_lengths(whole)
        for name, leaf in self._leaves.items():
            column = whole[name]
            if name in self._headers:
                self._headers[name].update(_headers_in(column))
            if leaf.classes and leaf.dtype != "bytes":
                _check_labels(leaf, column)
            if array_dtype(self._features[name]).kind in "Mm":
                column = [c if c is None else _as_ticks(c) for c in cells_of(column)]
            if leaf.is_plain:
                columns[name] = column
                continue
            cells = [{} if cell is None else leaf.store(cell) for cell in cells_of(column)]
            columns |= {key: [each.get(key) for each in cells] for key in leaf.stored}
        return build_frames(self._encoder.build(columns, count))

    def _filled(self, leaf: Leaf, column: Column) -> Column:
        """Put TFDS's stand-in for each missing value, unless the key may simply be absent."""
        present = present_rows(column)
        if present is None or present.all():
            return column
        self._with_missing.add(leaf.name)
        if leaf.optional:
            return column
        if leaf.has_classes and not leaf.lengths and leaf.dtype != "bytes":
            stand_in: Any = -1
        elif leaf.feature.shape[:1] == (None,):
            stand_in = np.empty(
                [size or 0 for size in leaf.feature.shape], array_dtype(self._features[leaf.name])
            )
        else:
            raise SchemaError(
                "it is missing, which TFDS has no way to say of this dtype and shape.",
                record=int(present.argmin()),
                feature=leaf.name,
                hint=hint("Give it a default, or leave it out with {}.", SELECT),
            )
        return [stand_in if cell is None else cell for cell in cells_of(column)]

    def _check_lengths(self, columns: Columns) -> None:
        for first, *others in filter(None, self._groups):
            expected = np.array(list(map(len, columns[first])))
            for name in others:
                lengths = np.array(list(map(len, columns[name])))
                for row in np.flatnonzero(lengths != expected).tolist():
                    cause = (
                        f"it has {lengths[row]} steps, and {first!r} beside it has {expected[row]}."
                    )
                    raise SchemaError(cause, record=row, feature=name)

    def side_files(self) -> dict[str, bytes]:
        """Finish the tree, warn of what TFDS will read differently, and return the files."""
        files: dict[str, bytes] = {}
        for name, leaf in self._leaves.items():
            feature, node = self._features[name], self._added.get(name)
            if node is not None and name in self._with_missing and leaf.optional:
                dtype = "string" if is_text(feature) else str(leaf.dtype)
                _replace(
                    node,
                    make(
                        Kind.TENSOR, dtype=dtype, shape=leaf.shape, encoding="none", optional=True
                    ),
                )
            elif node is not None and (
                image := _image_node(self._headers.get(name), meaning_of(feature))
            ):
                _replace(node, image)
            if meaning_of(feature).is_mask and node and kind_of_node(node) is not Kind.MASK:
                fix = (
                    f"For a palette, store its indexes first, with {option('image_format', 'png')}."
                )
                warn(UserWarning(f"{name!r} is no mask in TFDS, which needs grey PNGs. {fix}"))
            names = meaning_of(feature).class_names
            if names and (
                leaf.has_classes or (node is not None and kind_of_node(node) is Kind.MASK)
            ):
                files[_checked_labels_file(leaf, names, files)] = "".join(
                    f"{n}\n" for n in names
                ).encode()
            elif names:
                warn(UserWarning(f"TFDS has no room for the class names of {name!r}."))
        if filled := sorted(self._with_missing & self._added.keys()):
            how = "-1 for a class, an empty list, empty text, or the least value of the dtype"
            warn(UserWarning(f"TFDS has no missing values. In {filled} it will give {how}."))
        changed = {
            n: str(leaf.dtype)
            for n, leaf in self._leaves.items()
            if str(leaf.dtype) != str(self._features[n].dtype) and not leaf.has_classes
        }
        if changed:
            warn(UserWarning(f"TFDS lacks some dtypes, so these are stored as others: {changed}."))
        return files | {FEATURES_FILE: _as_json(self.tree)}


def _headers_in(column: Column) -> Iterator[Header | None]:
    """Yield each image's header, and None for what TFDS could not decode as one array."""
    for cell in cells_of(column):
        values = () if cell is None else to_array(innermost(cell)).flat
        headers = set(map(read_header, values))
        sizes = {each and (each.height, each.width) for each in headers}
        yield from headers if len(sizes) < 2 else [None]


def _check_labels(leaf: Leaf, column: Column) -> None:
    for row, cell in enumerate(cells_of(column)):
        labels = np.ravel(innermost(cell))
        for label in labels[(labels < -1) | (labels >= leaf.classes)]:
            cause = f"the label {label} is none of its {leaf.classes} classes, nor -1."
            raise SchemaError(cause, record=row, feature=leaf.name)


def _as_ticks(cell: Any) -> Any:
    if isinstance(cell, Ragged):
        return ragged_of(_as_ticks(cell.values), cell.row_splits)
    return cell.view(np.int64)


def _replace(node: Node, new: Node) -> None:
    node.clear()
    node.update(new)


def _image_node(found: set[Header | None] | None, meaning: Meaning) -> Node | None:
    """Describe values that were all PNG or JPEG, and of one bit depth."""
    headers = [header for header in found or () if header]
    if not found or len(headers) < len(found):
        return None
    heights, widths, channels, dtypes = map(set, zip(*headers, strict=True))
    if len(dtypes) > 1:
        return None
    sizes = [each.pop() if len(each) == 1 else None for each in (heights, widths)]
    # TensorFlow decodes to 1, 3 or 4 channels, and a JPEG never to 4.
    depth = 1 if channels == {1} else 4 if channels <= {2, 4} else 3
    dtype, depth = (
        (meaning.image.dtype, meaning.image.shape[2] or depth)
        if meaning.image
        else (dtypes.pop(), depth)
    )
    node = {"dtype": dtype, "shape": (*sizes, depth)}
    if meaning.is_mask and depth == 1:
        return make(
            Kind.MASK, **node, useColormap=True, label={"numClasses": str(len(meaning.class_names))}
        )
    return make(Kind.IMAGE, **node)


def _checked_labels_file(leaf: Leaf, names: Sequence[str], taken: Container[str]) -> str:
    file = labels_file(leaf)
    if (
        not is_plain_name(file)
        or not is_harmless_name(file)
        or file in taken
        or len(file.encode()) > 255
    ):
        raise SchemaError(
            "no file of class names can be named after it.", feature=leaf.name, hint=RENAME
        )
    odd = [name for name in names if name != name.strip() or name.splitlines() != [name]]
    if odd or len(set(names)) < len(names):
        cause = "TFDS needs class names that differ, each on one line with no space around it"
        raise SchemaError(f"{cause}{f', unlike {odd[0]!r}' if odd else ''}.", feature=leaf.name)
    return file
