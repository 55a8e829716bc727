"""What the JSON files in a TFDS folder say: its splits, their shards, and its features."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from ..._codec.frame import FRAME_OVERHEAD
from ..._errors import DecodeError, TFRecordError, warn
from ..._schema.feature import Feature, with_meaning
from ..._schema.inputs import uniquely_named
from ..._storage.fs.local import Location
from ..._storage.limited_files import check_depth, read_limited, too_deep
from ..._storage.names import is_plain_name
from .leaves import Leaf, Unknown, labels_file, leaves_of
from .nodes import Node, normalised

INFO_FILE, FEATURES_FILE = "dataset_info.json", "features.json"
METADATA_KEY = "tfds"
# What an export of the same records should still say.
CREDITS = ("description", "citation", "location", "redistributionInfo", "supervisedKeys")
USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MOST_SHARDS, _MOST_NAME_CHARACTERS = 10**6, 1024
MALFORMED = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError)


def tree_in(metadata: Mapping[str, Any]) -> Node | None:
    """Return the tree of features that a copy of a TFDS folder keeps, unless it is malformed."""
    try:
        tree = normalised(metadata[METADATA_KEY]["features"])
        for leaf in leaves_of(tree):
            _ = isinstance(leaf, Leaf) and leaf.stored
    except MALFORMED:
        return None
    return tree


def with_descriptions_from(
    metadata: Mapping[str, Any], features: Mapping[str, Feature]
) -> dict[str, Feature]:
    """Give each feature the node that has its name in the metadata's tree."""
    described, tree = dict(features), tree_in(metadata)
    for leaf in leaves_of(tree) if tree else ():
        if isinstance(leaf, Leaf) and (feature := features.get(leaf.name)):
            meaning = feature._meaning._replace(tfds=leaf.meaning.tfds)
            described[leaf.name] = feature if meaning.scalings else with_meaning(feature, meaning)
    return described


class ListedSplit(NamedTuple):
    files: list[str]  # Relative to the folder, with forward slashes.
    records: list[int] | None  # In each file. The oldest folders do not say.
    stored_bytes: int | None  # Of all the files.


def shard_names(template: str, dataset: str, split: str, count: int) -> list[str]:
    digits = max(len(str(count)), 5)
    template = template.replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
    fields = {
        "DATASET": dataset,
        "SPLIT": split,
        "FILEFORMAT": "tfrecord",
        "NUM_SHARDS": f"{count:0{digits}d}",
    }
    if max(map(len, (template, dataset, split))) > _MOST_NAME_CHARACTERS:
        raise ValueError("the names of its shards are too long")
    for field, value in fields.items():
        template = template.replace(f"{{{field}}}", value)[: _MOST_NAME_CHARACTERS + 1]
    if len(template) > _MOST_NAME_CHARACTERS or not all(map(is_plain_name, template.split("/"))):
        raise ValueError(f"the shard name {template[:200]!r} is not a path inside its folder")
    if count > 1 and "{SHARD_INDEX}" not in template:
        raise ValueError(f"the shards of {split!r} all have the name {template!r}")
    return [template.replace("{SHARD_INDEX}", f"{index:0{digits}d}") for index in range(count)]


class TfdsFolder:
    """`locate_file` finds a file by its name, which may be on its way there in a commit."""

    def __init__(self, location: Location, locate_file: Callable[[str], Location]) -> None:
        self.location, self._locate_file = location, locate_file
        self._info = self._json(INFO_FILE)
        self.splits: dict[str, ListedSplit] = {}

    @staticmethod
    def at(location: Location, locate_file: Callable[[str], Location]) -> TfdsFolder | None:
        """Return None unless it is TFDS's. Hugging Face has another file of that name."""
        folder = TfdsFolder(location, locate_file)
        if not isinstance(folder._info, dict) or not isinstance(folder._info.get("splits"), list):
            return None
        with folder._checking(INFO_FILE):
            folder._read_splits()
        return folder

    @contextlib.contextmanager
    def _checking(self, name: str) -> Iterator[None]:
        path = str(self.location.child(name))
        try:
            yield
        except RecursionError:
            raise too_deep(path, "it") from None
        except MALFORMED as error:
            if type(error) is TFRecordError:
                raise
            reason = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise DecodeError(
                f"it is damaged, or not as TFDS writes it: {reason}.", path=path
            ) from None

    def _content(self, name: str) -> bytes | None:
        file = self._locate_file(name)
        return read_limited(file, stamp, "it") if (stamp := file.stamp()) else None

    def _json(self, name: str) -> Any:
        with self._checking(name):
            content = self._content(name)
            fields = None if content is None else json.loads(content)
            check_depth(fields, str(self.location.child(name)), "it")
        return fields

    def _read_splits(self) -> None:
        info, shards = self._info, 0
        formats = [info.get("fileFormat") or "tfrecord", *info.get("alternativeFileFormats", ())]
        if "tfrecord" not in formats:
            named = " (ArrayRecord)" * (formats[0] == "array_record")
            raise TFRecordError(
                f"its fileFormat is {formats[0]!r}{named}, not 'tfrecord'.",
                path=str(self.location),
                hint="tfds.data_source reads it, and `tfds convert_format` makes TFRecords of it.",
            )
        for split in info["splits"]:
            records = [int(count) for count in split.get("shardLengths", ())]
            count, size = (
                len(records) or int(split.get("numShards", 0)),
                int(split.get("numBytes", 0)),
            )
            if (shards := shards + count) > _MOST_SHARDS:
                raise ValueError(f"it lists over {_MOST_SHARDS:,} shards")
            if min([count, size, *records]) < 0 or max(sum(records), size) >= 2**50:
                raise ValueError(f"the counts of {split['name']!r} are out of range")
            template = split.get("filepathTemplate") or USUAL_TEMPLATE
            self.splits[split["name"]] = ListedSplit(
                shard_names(template, info["name"], split["name"], count),
                records or None,
                size + FRAME_OVERHEAD * sum(records) if size and records else None,
            )

    @cached_property
    def tree(self) -> Node | None:
        """The tree of `features.json`, in today's form. The oldest folders have none."""
        fields = self._json(FEATURES_FILE)
        with self._checking(FEATURES_FILE):
            return None if fields is None else normalised(fields)

    def leaves(self) -> tuple[list[Leaf], list[Unknown]]:
        with self._checking(FEATURES_FILE):
            found = list(leaves_of(self.tree)) if self.tree else []
            leaves = [each for each in found if isinstance(each, Leaf)]
            uniquely_named((key, leaf.feature) for leaf in leaves for key in leaf.stored)
        named = [self._with_class_names(leaf) if leaf.has_classes else leaf for leaf in leaves]
        return named, [each for each in found if isinstance(each, Unknown)]

    def _with_class_names(self, leaf: Leaf) -> Leaf:
        names = dict.fromkeys([labels_file(leaf), f"{leaf.name.replace('/', '-')}.labels.txt"])
        for name in filter(is_plain_name, names):
            if (content := self._content(name)) is not None:
                with self._checking(name):
                    lines = map(str.strip, io.StringIO(content.decode("utf-8-sig"), newline=None))
                classes = tuple(filter(None, lines))
                if leaf.classes and len(classes) != leaf.classes:
                    counts = f"{len(classes):,} names for {leaf.classes:,} classes"
                    warn(UserWarning(f"{self.location.child(name)}: it has {counts}."))
                meaning = leaf.meaning._replace(class_names=classes)
                return dataclasses.replace(leaf, meaning=meaning)
        return leaf

    def metadata(self) -> dict[str, Any]:
        """Return what `export` needs to write such a folder from any copy of its records."""
        kept = {key: self._info[key] for key in ("name", "version", *CREDITS) if key in self._info}
        return {METADATA_KEY: kept | ({"features": self.tree} if self.tree else {})}
