"""`[NAME=]SOURCE...` to one source: named ones side by side, unnamed ones one after another."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping
from typing import Any

from ... import sources
from ..._columns.feature import Feature
from ..._columns.forms import Columns
from ..._columns.source.base import Source, Wrapper
from ..._columns.source.in_memory import as_source
from ..._dataset.dataset import Dataset
from ..._storage.fs.local import is_pattern
from ..._storage.fs.remote import locate
from ..._storage.names import is_hidden, natural_order
from ...sources._common import chosen
from ...sources._detect import KIND_WORDS, applies, kind_of_source, open_as

_Group = list[tuple[str, str]]  # The kind and the path of each source of one name.

# The options that only some kinds of source have.
_FLAGS = {
    "separator": "--separator",
    "encoding": "--text-encoding",
    "decimal": "--decimal",
    "date_order": "--date-order",
    "header_line": "--header-line",
    "names": "--names",
    "decode": "--decode",
    "size": "--resize",
    "color": "--color",
    "allow_pickle": "--allow-pickle",
    "conventions": "--conventions",
}


def open_sources(
    arguments: list[str],
    options: dict[str, Any],
    access: dict[str, Any],
    record_schema: Mapping[str, Feature],
) -> tuple[Source, Dataset | None]:
    """The source, and the same as a dataset if it is nothing but TFRecords.

    Options that were not given are left out of `options`, but for `columns` and `dtypes`.
    """
    storage = access["storage_options"]
    groups: dict[str, _Group] = {}
    for name, pattern in map(_split_name, arguments):
        group = groups.setdefault(name, [])
        for path in _expanded(pattern, storage):
            group.append((kind_of_source(locate(path, storage), "allow_pickle" in options), path))
    _check_options(groups, options, access)
    options = {**options, "storage_options": storage}
    if list(groups) == [""] and {kind for kind, _ in groups[""]} == {"records"}:
        paths = [path for _, path in groups[""]]
        dataset = Dataset(paths, record_schema, columns=options["columns"], **access)
        return as_source(dataset), dataset
    if list(groups) == [""]:
        return _one_after_another(groups[""], options, access), None
    folders = {
        n: each[0][1] for n, each in groups.items() if n and [k for k, _ in each] == ["images"]
    }
    parts = {
        name: _one_after_another(group, _for_part(name, options), access)
        for name, group in groups.items()
        if name not in folders
    }
    if folders:
        settings = {k: options[k] for k in options.keys() & {"decode", "size", "color"}}
        if isinstance(sizes := settings.get("size"), dict):
            settings["size"] = {name: sizes[name] for name in sizes.keys() & folders.keys()}
        settings["storage_options"] = storage
        if not parts:
            return sources.images(folders, columns=options["columns"], **settings), None
        if "" in parts:
            raise ValueError("beside named image folders, every source needs a NAME=")
        parts[""] = sources.images(folders, **settings)
    joined = sources.join(parts)
    return (joined if options["columns"] is None else _Selected(joined, options["columns"])), None


def _check_options(
    groups: dict[str, _Group], options: Mapping[str, Any], access: dict[str, Any]
) -> None:
    """Refuse a flag that none of the sources has a use for."""
    everything = [each for group in groups.values() for each in group]
    kinds = dict.fromkeys(kind for kind, _ in everything)
    unused = [
        f for o, f in _FLAGS.items() if o in options and not any(applies(o, k) for k in kinds)
    ]
    unused += ["--limit record_bytes"] * ("max_record_bytes" in access and "records" not in kinds)
    if unused:
        for kind, path in everything:
            if kind == "records":  # So is a path at which there is nothing, the likelier mistake.
                Dataset(path, **access)
        there = " or ".join(KIND_WORDS[kind] for kind in kinds)
        raise ValueError(f"{' and '.join(unused)} cannot apply to {there}")
    folders = [n or "image" for n, group in groups.items() if "images" in dict(group)]
    for name in options["size"] if isinstance(options.get("size"), dict) else ():
        if name not in folders:
            raise ValueError(f"--resize {name}: the folders of images are {folders}")


def _split_name(argument: str) -> tuple[str, str]:
    name, equals, path = argument.partition("=")
    is_path = "://" in name or os.path.exists(argument)  # As in data/year=2024/x.parquet.
    return (name, path) if equals and not is_path else ("", argument)


def _expanded(path: str, storage: Any) -> list[str]:
    """A glob over TFRecords is left to `Dataset`, which checks it against the manifests."""
    location = locate(path, storage)
    if not is_pattern(path) or location.stamp() is not None or location.is_folder():
        return [path]
    matches = sorted(location.glob(), key=lambda match: natural_order(match.shown))
    visible = [match for match in matches if not is_hidden(match.name)]
    if not visible or kind_of_source(visible[0]) == "records":
        return [path]
    return [str(match) for match in visible]


def _for_part(name: str, options: dict[str, Any]) -> dict[str, Any]:
    dtypes = {key.removeprefix(f"{name}/"): dtype for key, dtype in options["dtypes"].items()}
    size = options.get("size")
    size = size.get(name or "image") if isinstance(size, dict) else size
    return {**options, "dtypes": dtypes, "columns": None, "size": size}


def _one_after_another(group: _Group, options: dict[str, Any], access: dict[str, Any]) -> Source:
    # A lone array is named after its file, so all take the name of the first.
    name = os.path.splitext(locate(group[0][1], options["storage_options"]).name)[0]
    return sources.concat(
        Dataset(path, columns=options["columns"], **access)
        if kind == "records"
        else open_as(kind, path, {**options, "name": name})
        for kind, path in group
    )


class _Selected(Wrapper):
    def __init__(self, source: Source, names: list[str]) -> None:
        super().__init__(source)
        available = source.names()
        self._names = chosen(dict.fromkeys(available), names, None)
        self._others = set(available) - set(names)

    def changed(self, chunk: Columns) -> Columns:
        return {name: chunk[name] for name in self._names if name in chunk}

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        unread = self._others | {name for name in self._names if name in declared}
        return self.changed(self.source.features(unread))

    def fingerprint(self) -> object:
        return [self.source.fingerprint(), self._names]
