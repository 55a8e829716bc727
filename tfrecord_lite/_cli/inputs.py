"""`[NAME=]SOURCE...` to one source: named ones side by side, unnamed ones one after another."""

from __future__ import annotations

import copy
import os
from collections.abc import Container, Iterator, Mapping
from typing import Any

from .. import sources
from .._columns.columns import Columns
from .._columns.feature import Feature
from .._columns.source import Source, as_source
from .._dataset.dataset import Dataset
from .._storage.remote import locate
from .._storage.sidecars import is_hidden, natural_order
from ..sources._common import chosen
from ..sources._detect import kind_of_source


def open_sources(
    arguments: list[str],
    options: dict[str, Any],
    access: dict[str, Any],
    record_schema: Mapping[str, Feature],
) -> tuple[Source, Dataset | None]:
    """The source, and the same as a dataset if it is nothing but TFRecords."""
    storage = access["storage_options"]
    groups: dict[str, list[str]] = {}
    for name, path in map(_split_name, arguments):
        groups.setdefault(name, []).extend(_expanded(path, storage))
    kinds = {
        name: {kind_of_source(locate(p, storage)) for p in paths} for name, paths in groups.items()
    }
    options = {**options, "storage_options": storage}
    if kinds == {"": {"records"}}:
        dataset = Dataset(groups[""], record_schema, columns=options["columns"], **access)
        return as_source(dataset), dataset
    if list(groups) == [""]:
        return _one_after_another(groups[""], options), None
    folders = {
        n: paths[0]
        for n, paths in groups.items()
        if n and kinds[n] == {"images"} and len(paths) == 1
    }
    parts = {
        n: _one_after_another(paths, _for_part(n, options))
        for n, paths in groups.items()
        if n not in folders
    }
    if folders:
        settings = {key: options[key] for key in ("decode", "size", "color", "storage_options")}
        if not parts:
            return sources.images(folders, columns=options["columns"], **settings), None
        if "" in parts:
            raise ValueError("beside named image folders, every source needs a NAME=")
        parts[""] = sources.images(folders, **settings)
    joined = sources.join(parts)
    return (joined if options["columns"] is None else _Selected(joined, options["columns"])), None


def _split_name(argument: str) -> tuple[str, str]:
    name, equals, path = argument.partition("=")
    is_path = "://" in name or os.path.exists(argument)  # As in data/year=2024/x.parquet.
    return (name, path) if equals and not is_path else ("", argument)


def _expanded(path: str, storage: Any) -> list[str]:
    """A glob over TFRecords is left to `Dataset`, which checks it against the manifests."""
    location = locate(path, storage)
    if not any(character in path for character in "*?[") or location.stamp() is not None:
        return [path]
    matches = sorted(location.glob(), key=lambda match: natural_order(match.shown))
    visible = [match for match in matches if not is_hidden(match.name)]
    if not visible or kind_of_source(visible[0]) == "records":
        return [path]
    return [str(match) for match in visible]


def _for_part(name: str, options: dict[str, Any]) -> dict[str, Any]:
    dtypes = {key.removeprefix(f"{name}/"): dtype for key, dtype in options["dtypes"].items()}
    return {**options, "dtypes": dtypes, "columns": None}


def _one_after_another(paths: list[str], options: dict[str, Any]) -> Source:
    # A lone array is named after its file, so all take the name of the first.
    name = os.path.splitext(locate(paths[0], options["storage_options"]).name)[0]
    return sources.concat(sources.open(path, name=name, **options) for path in paths)


class _Selected(Source):
    def __init__(self, source: Source, names: list[str]) -> None:
        available = source.names()
        self._source, self._names = source, chosen(dict.fromkeys(available), names, None)
        self._others, self.length = set(available) - set(names), source.length

    def _kept(self, chunk: Columns) -> Columns:
        return {name: chunk[name] for name in self._names if name in chunk}

    def read(self, start: int, stop: int) -> Columns:
        return self._kept(self._source.read(start, stop))

    def chunks(self) -> Iterator[Columns]:
        return map(self._kept, self._source.chunks())

    def part(self, start: int, stop: int) -> Source:
        part = copy.copy(self)
        part._source, part.length = self._source.part(start, stop), stop - start
        return part

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        unread = self._others | {name for name in self._names if name in declared}
        return self._kept(self._source.features(unread))

    def expected_rows(self) -> int | None:
        return self._source.expected_rows()

    def metadata(self) -> dict[str, Any]:
        return self._source.metadata()

    def fingerprint(self) -> str | None:
        inner = self._source.fingerprint()
        return inner and inner + repr(self._names)
