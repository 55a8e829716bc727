"""A table with the bytes of a file added to each row."""

from __future__ import annotations

import copy
import errno
import os
import posixpath
import re
import stat
import string
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import partial, reduce
from itertools import accumulate
from typing import Any

from .._dataset.steps.base import ReadContext, Step
from .._errors import SchemaError, TFRecordError, located
from .._limits import MAX_MESSAGE_BYTES
from .._schema.casting import is_nan
from .._schema.column import Columns, cells_of, row_count
from .._schema.errors import check_names
from .._schema.feature import Feature, may_be_missing
from .._schema.inputs import check_name
from .._schema.nested_objects import Nesting
from .._source.any_data import as_source
from .._source.base import Source, infer_features, rereadable
from .._source.chunks import CHUNK_BYTES
from .._source.open_files import reopenable
from .._storage.fs.local import Location, StorageOptions
from .._storage.fs.remote import locate
from .._storage.fs.url import is_url
from .._storage.names import is_plain_name
from ._transformed import Transformed

_FILES_AT_ONCE = 32  # From a store.


def load(table: Any, files: Mapping[str, str], *, storage_options: StorageOptions = None) -> Source:
    """Add the bytes of a file to each row, found by a pattern over the row's values.

    A row in which such a value is missing has no file. The files are read as the rows are written,
    on the workers if there are any.

    Args:
        table: Anything that `write` takes. One that cannot be sliced, such as a CSV file, is held
            in memory.
        files: A format string, such as `"photos/{id:06d}.jpg"`, for each new feature. No path may
            leave the folder that stands before the first brace, not even through a link. A feature
            may take the place of a column that its pattern uses.
        storage_options: Options for fsspec, if a pattern is a URL.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("7.txt").write_bytes(b"seven")
        >>> tfr.write("out", tfr.sources.load({"id": [7]}, {"text": "{id}.txt"}))[0]["text"]
        b'seven'
    """
    return with_files(as_source(reopenable(table)), patterns_of(files, storage_options))


def patterns_of(files: Mapping[str, str], storage_options: StorageOptions) -> dict[str, Pattern]:
    if not isinstance(files, Mapping) or not files:
        raise ValueError("expected a pattern for each feature, as in {'image': 'photos/{id}.jpg'}")
    return {check_name(n): Pattern(os.fspath(text), storage_options) for n, text in files.items()}


class Pattern:
    """A folder, and how a row's values make a path within it."""

    def __init__(self, text: str, storage_options: StorageOptions) -> None:
        try:
            pieces = list(string.Formatter().parse(text))
        except ValueError as error:
            raise ValueError(f"{locate(text)} is not a format string: {error}") from None
        self.columns = list(dict.fromkeys(name for _, name, _, _ in pieces if name is not None))
        if "" in self.columns or not self.columns:
            raise ValueError(f"{locate(text)} needs a column's name in braces, such as {{id}}")
        if any(
            conversion or re.search(r"\{|\d{4}", spec or "") for _, _, spec, conversion in pieces
        ):
            raise ValueError(f"{locate(text)} may hold only names and formats, such as {{id:06d}}")
        start = pieces[0][0]
        cut = max(start.rfind("/"), -1 if is_url(start) else start.rfind(os.sep)) + 1
        self.folder = locate(start[:cut] or ".", storage_options)
        self._pieces = [(start[cut:], *pieces[0][1:3]), *(each[:3] for each in pieces[1:])]
        self._real_folder = os.path.join(os.path.realpath(self.folder.path), "")

    def __repr__(self) -> str:
        return f"{self.folder.path if not self.folder.is_remote else self.folder} {self._pieces}"

    def file(self, values: Mapping[str, Any]) -> Location | None:
        if any(value is None or is_nan(value) for value in values.values()):
            return None
        path = "".join(
            text + ("" if name is None else _spelled(name, values[name], spec or ""))
            for text, name, spec in self._pieces
        ).replace("\\", "/")
        if "\0" in path:
            raise SchemaError(f"no file has the name {path!r:.200}.")
        if self.folder.is_remote:
            steps = posixpath.normpath(path).split("/")
            if all(map(is_plain_name, steps)) and not is_url(path):
                return reduce(lambda folder, name: folder.child(name), steps, self.folder)
        else:
            file = self.folder.child(path)
            if os.path.join(os.path.realpath(file.path), "").startswith(self._real_folder):
                return file
        raise TFRecordError(f"the path {path!r:.200}, or a link on it, leads out of {self.folder}.")


def _spelled(name: str, value: Any, spec: str) -> str:
    if isinstance(value, bytes):
        value = os.fsdecode(value)
    if hasattr(value, "__len__") and not isinstance(value, str):
        raise SchemaError(f"a path needs one value of {name!r}, and this is a list.")
    try:
        return format(value, spec) if spec else str(value)
    except (ValueError, TypeError) as error:
        raise SchemaError(f"{value!r:.60} does not fit {{{name}:{spec}}}: {error}.") from None


def _content(file: Location) -> bytes:
    try:
        if not file.is_remote and not stat.S_ISREG(os.stat(file.path).st_mode):
            raise TFRecordError(f"{file} is not a file.")  # To open a pipe would wait for ever.
        with file.open() as opened:
            if (size := file.stamp_of(opened).size) > MAX_MESSAGE_BYTES:
                raise TFRecordError(f"{file} has {size:,} bytes, and a record holds 2 GiB.")
            return opened.read()
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL):
            raise
        raise TFRecordError(f"there is no file {file!s:.300}.") from None


def with_files(table: Source, patterns: dict[str, Pattern], path: str | None = None) -> Source:
    """Add a file's bytes to each row.

    A stream is held in memory first, so that it can be divided.
    """
    table = rereadable(table if table.length is not None else Held(table))
    return Transformed(table, _LoadFiles(table.names(), patterns, path))


class _LoadFiles(Step):
    takes_nested_objects = True

    def __init__(self, names: list[str], patterns: dict[str, Pattern], path: str | None) -> None:
        self._names, self._patterns, self._path = names, patterns, path
        for name, pattern in patterns.items():
            check_names(pattern.columns, names, path)
            if name in names and name not in pattern.columns:
                raise SchemaError("two features would have this name.", path=path, feature=name)

    def apply_in_parts(self, columns: Columns, context: ReadContext) -> Iterator[Columns]:
        start, size, rows = 0, 0, list[dict[str, bytes | None]]()
        for rows_read in self._contents(columns, context.first):
            rows += rows_read
            size += sum(len(each or b"") for row in rows_read for each in row.values())
            if size >= CHUNK_BYTES and start + len(rows) < row_count(columns):
                yield self._beside(columns, start, rows)
                start, size, rows = start + len(rows), 0, []
        yield self._beside(columns, start, rows)

    def _beside(self, chunk: Columns, start: int, rows: list[dict[str, bytes | None]]) -> Columns:
        own = {name: column[start : start + len(rows)] for name, column in chunk.items()}
        return own | {name: [row[name] for row in rows] for name in self._patterns}

    def _contents(self, chunk: Columns, first: int) -> Iterator[list[Any]]:
        """Read the files of a few rows at a time, or of one where threads would not help."""
        count, folders = row_count(chunk), [each.folder for each in self._patterns.values()]
        used = {name for pattern in self._patterns.values() for name in pattern.columns}
        cells = {name: cells_of(chunk.get(name, [None] * count)) for name in used}
        store = next((folder for folder in folders if folder.is_concurrent), None)
        step = _FILES_AT_ONCE if store else 1
        for start in range(0, count, step):
            rows = range(count)[start : start + step]
            yield (store or folders[0]).for_each(partial(self._row, cells, first), rows)

    def _row(self, cells: dict[str, list[Any]], first: int, row: int) -> dict[str, Any]:
        contents = {}
        for name, pattern in self._patterns.items():
            try:
                file = pattern.file({column: cells[column][row] for column in pattern.columns})
                contents[name] = file and _content(file)
            except TFRecordError as error:
                raise located(error, path=self._path, record=first + row, feature=name) from None
        return contents

    def leaves_unchanged(self, names: Iterable[str]) -> bool:
        return self._patterns.keys().isdisjoint(names)

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return {**given, **dict.fromkeys(self._patterns, Feature("bytes"))}

    def source_names(self, source: Source) -> list[str]:
        return list(dict.fromkeys([*self._names, *self._patterns]))

    def source_features(self, source: Source, declared: Container[str]) -> dict[str, Feature]:
        used = {name for pattern in self._patterns.values() for name in pattern.columns}
        features = infer_features(source, {n for n in self._names if n in declared} - used)
        for name, pattern in self._patterns.items():
            optional = any(may_be_missing(features[column]) for column in pattern.columns)
            features[name] = Feature("bytes", optional=optional)
        return features

    def preferred_features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return {name: feature for name, feature in given.items() if name not in self._patterns}

    def fingerprint(self) -> object:
        """Leave the files out, so that a run can resume once a missing one has been put there."""
        return repr(self._patterns)


class Held(Source):
    length: int

    def __init__(self, stream: Source) -> None:
        self._stream: Source = stream
        self._hold(list(stream.chunks()))

    def _hold(self, chunks: list[Columns]) -> None:
        self._chunks = chunks
        self._bounds = [0, *accumulate(map(row_count, chunks))]
        self.length = self._bounds[-1]

    def chunks(self) -> Iterator[Columns]:
        return iter(self._chunks or [{}])

    def part(self, start: int, stop: int) -> Source:
        part = copy.copy(self)
        part._stream = Source()  # It may not pickle, and a part is asked only for its rows.
        spans = zip(self._chunks, self._bounds, self._bounds[1:], strict=False)
        cuts = [
            (c, slice(max(start - a, 0), stop - a)) for c, a, b in spans if a < stop and start < b
        ]
        cuts = cuts or [(chunk, slice(0)) for chunk in self._chunks[:1]]
        part._hold([{name: each[rows] for name, each in chunk.items()} for chunk, rows in cuts])
        return part

    def nested_by(self, nesting: Nesting) -> Source:
        """Read the stream again, if it can be and its rows would differ."""
        other = self._stream if self._stream.is_iterator else self._stream.nested_by(nesting)
        return self if other is self._stream else Held(other)

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for chunk in self._chunks for name in chunk))

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        return self._stream.features(declared)

    def preferred_features(self) -> dict[str, Feature]:
        return self._stream.preferred_features()

    def metadata(self) -> dict[str, Any]:
        return self._stream.metadata()
