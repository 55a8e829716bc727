"""A Parquet file, or a folder of them, as one table."""

from __future__ import annotations

import copy
from collections.abc import Container, Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..._arrow.leaves import ArrowLeaf
from ..._arrow.reader import meant_features
from ..._codec.buffers import offsets_of
from ..._dataset.files.split_expressions import chosen_records, is_plain
from ..._errors import SchemaError, located
from ..._hints import DROP, hint
from ..._schema.column import Columns
from ..._schema.errors import different_classes
from ..._schema.feature import Feature, meaning_of, with_meaning
from ..._schema.infer import merge_meanings
from ..._source.arrow import ArrowSource
from ..._source.base import RandomAccessSource, RowInfo, Source
from ..._source.file_array import PerThread
from ..._storage.fs.local import Location, PathLike, StorageOptions
from ..._storage.fs.remote import locate
from .._common import Choice, Names, chosen, existing_file
from .._ranges import Ranges
from .file import ParquetFile, range_indexes, unit_for_int96
from .folder import partition_values, parts_in


def parquet(
    path: PathLike,
    *,
    columns: Names = None,
    split: str | None = None,
    storage_options: StorageOptions = None,
) -> Source:
    """Read a Parquet file, or a folder of parts with their `NAME=VALUE` partition columns.

    Lists become varying dimensions, and a struct's fields `outer/inner`.

    Args:
        path: The file, the folder, or a glob.
        columns: Read only these.
        split: Read only the parts that are named after this split, as Hugging Face names them.
            It may be an expression, as for `Dataset`.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> import pyarrow, pyarrow.parquet
        >>> pyarrow.parquet.write_table(pyarrow.table({"x": [[1], [2, 3]]}), "table.parquet")
        >>> tfr.write("out", tfr.sources.parquet("table.parquet")).to_numpy()["x"].tolist()
        [[1], [2, 3]]
    """
    location = locate(path, storage_options)
    if location.is_folder() or (location.has_pattern and not location.stamp()):
        terms, splits = parts_in(location, split)
        parts = {name: file for each in splits.values() for name, file in each.items()}
        table = _Parquet(location, parts, Choice.of(columns))
        rows = dict(zip(parts, map(len, table.files), strict=True))
        lengths = {name: [rows[part] for part in each] for name, each in splits.items()}
        return table if is_plain(terms) else Ranges(table, chosen_records(terms, lengths))
    if split is not None:
        raise ValueError(f"only a folder has splits, and {location} is none")
    return _Parquet(location, {"": existing_file(path, storage_options)}, Choice.of(columns))


class _Parquet(RandomAccessSource, ArrowSource):
    def __init__(self, location: Location, parts: dict[str, Location], choice: Choice) -> None:
        self._location, self._choice, self._held = location, choice, PerThread()
        self.files = [ParquetFile(file) for file in parts.values()]
        self._int96_unit, self._ranges = "ns", dict[str, range]()
        self._partition_fields, values = partition_values(list(parts))
        for file, each in zip(self.files, values, strict=True):
            file.partition = each
        if "" in parts:
            with self.files[0].opened() as opened:
                self._ranges = range_indexes(opened)
        else:
            self.unnamed_indexes += ("__null_dask_index__",)
        footers: list[Any] = location.for_each(self._read_footer, self.files)
        if unit_for_int96(self.files) != self._int96_unit:
            self._int96_unit = "us"
            # The unit is part of the schema.
            footers = location.for_each(self._read_footer, self.files)
        schemas, complete = zip(*footers, strict=True)
        super().__init__(self._unified(schemas), str(location))
        self._meanings = self._merged_meanings(schemas)
        self._bounds = offsets_of(np.array(list(map(len, self.files)), np.int64))
        self.length = int(self._bounds[-1])
        self.complete = set.intersection(*complete)
        self.doubtful = set(self.reader.columns) - self.complete

    def _read_footer(self, file: ParquetFile) -> tuple[Any, set[str]]:
        """Return a file's Arrow schema, and the selectable columns that have no null."""
        with file.opened(self._int96_unit) as opened:
            schema = opened.schema_arrow
            complete = file.survey(opened, list(filter(self._choice.reaches, schema.names)))
        given = {name for name, value in file.partition.items() if value is not None}
        return schema, complete | (given - set(schema.names)) | self._ranges.keys()

    def _unified(self, schemas: tuple[Any, ...]) -> Any:
        """Merge the parts' schemas into one. A column that a part lacks is null in that part."""
        import pyarrow

        fields = list(schemas[0])
        places = {field.name: place for place, field in enumerate(fields)}
        for file, schema in zip(self.files, schemas, strict=True):
            for field in schema if schema != schemas[0] else ():
                if (place := places.setdefault(field.name, len(fields))) == len(fields):
                    fields.append(field)
                elif self._choice.reaches(field.name):
                    fields[place] = _common_field(fields[place], field, file.location)
        indexes = [pyarrow.field(name, pyarrow.int64()) for name in self._ranges]
        partitions = [field for field in self._partition_fields if field.name not in places]
        nullable = [field.with_nullable(True) for field in fields]
        return pyarrow.schema([*indexes, *nullable, *partitions], schemas[0].metadata)

    def _merged_meanings(self, schemas: tuple[Any, ...]) -> dict[str, Feature]:
        """Compare the parts' notes, and return the features as they hold for all the parts."""
        merged: dict[str, Feature] = {}
        for file, schema in zip(self.files, schemas, strict=True):
            if not schema.equals(schemas[0], True):
                schemas_so_far = [merged or meant_features(schemas[0]), meant_features(schema)]
                merged = merge_meanings(schemas_so_far, self.reader.leaves)
                for name, feature in merged.items():
                    if conflict := meaning_of(feature).conflict:
                        raise located(different_classes(conflict, name), path=str(file.location))
        return merged

    def _with_merged_meanings(self, features: dict[str, Feature]) -> dict[str, Feature]:
        return {n: with_meaning(f, self._meanings.get(n, f)._meaning) for n, f in features.items()}

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        return self._with_merged_meanings(super().features(declared))

    def preferred_features(self) -> dict[str, Feature]:
        return self._with_merged_meanings(super().preferred_features())

    def chosen(self, leaves: list[tuple[str, ArrowLeaf]]) -> dict[str, ArrowLeaf]:
        return chosen(leaves, self._choice, self._location)

    def batches(self, columns: list[str]) -> Iterator[Any]:
        return chain.from_iterable(self._batches_of(file, columns, 0) for file in self.files)

    def _batches_of(self, file: ParquetFile, columns: list[str], group: int) -> Iterator[Any]:
        """Yield a part's rows from a row group on, with the table's columns and types."""
        import pyarrow

        schema = pyarrow.schema(map(self.reader.schema.field, columns))
        first = int(file.bounds[group])
        for batch in file.batches(columns, self._int96_unit, group):
            if batch.schema != schema:
                rows = slice(first, first + len(batch))
                arrays = [self._array(file, batch, field, rows) for field in schema]
                batch = pyarrow.RecordBatch.from_arrays(arrays, schema=schema)
            first += len(batch)
            yield batch

    def _array(self, file: ParquetFile, batch: Any, field: Any, rows: slice) -> Any:
        import pyarrow

        if field.name in self._ranges:
            numbers = self._ranges[field.name][rows]
            return pyarrow.array(
                np.arange(len(numbers), dtype=np.int64) * numbers.step + numbers.start
            )
        try:
            if field.name in batch.schema.names:
                array = batch[field.name]
                return array if array.type == field.type else array.cast(field.type)
            if (value := file.partition.get(field.name)) is None:
                return pyarrow.nulls(len(batch), field.type)
            return pyarrow.repeat(value, len(batch)).cast(field.type)
        except pyarrow.ArrowException as error:
            cause = f"it does not fit {field.type}, which holds the other parts: {error}"
            raise SchemaError(cause, path=str(file.location), feature=field.name) from None

    def read_some(self, start: int, stop: int) -> Columns:
        """Read rows from `start`, and at most up to `stop`.

        Continue the previous read if possible, since a row group can be read only from its start.
        """
        if start >= stop or not self.reader.columns:
            return self.reader.columns_of(None)
        number = int(self._bounds.searchsorted(start, side="right")) - 1
        file, (start, stop) = self.files[number], np.array([start, stop]) - self._bounds[number]
        group = int(file.bounds.searchsorted(start, side="right")) - 1
        owner, tables, first, table = self._held.values.pop("cursor", (None, None, 0, ()))
        if owner != (file, self.reader) or not (
            first <= start and file.bounds[group] <= first + len(table)
        ):
            tables = self.tables(self._batches_of(file, self.reader.columns, group))
            first, table = int(file.bounds[group]), ()
        while start >= first + len(table):
            first, table = first + len(table), next(tables)
        if min(stop, first + len(table)) < len(file):
            self._held.values["cursor"] = (file, self.reader), tables, first, table
        return self.reader.columns_of(table.slice(start - first, stop - start))

    def part(self, start: int, stop: int) -> Source:
        """Return rows `start:stop` as a source with only their files, which is less to pickle."""
        first = min(int(self._bounds.searchsorted(start, side="right")), len(self.files)) - 1
        last = max(int(self._bounds.searchsorted(stop)), first + 1)
        fewer, base = copy.copy(self), int(self._bounds[first])
        fewer.files, fewer._bounds = self.files[first:last], self._bounds[first : last + 1] - base
        return RandomAccessSource.part(fewer, start - base, stop - base)

    def row_info(self) -> RowInfo:
        groups = (int(np.diff(file.bounds).max(initial=1)) for file in self.files)
        return RowInfo(self.length, max(groups))

    def fingerprint(self) -> object:
        files = self._location.for_each(lambda file: file.location.fingerprint(), self.files)
        return [files, self.names()]


def _common_field(first: Any, second: Any, file: Location) -> Any:
    import pyarrow

    if first.type == second.type:
        return first
    try:
        schemas = [pyarrow.schema([each.with_type(_plain(each.type))]) for each in (first, second)]
        return pyarrow.unify_schemas(schemas, promote_options="permissive").field(0)
    except pyarrow.ArrowException:
        raise SchemaError(
            f"it is {second.type} here, and {first.type} in the parts before.",
            hint=hint("Leave it out with {}.", DROP),
            path=str(file),
            feature=first.name,
        ) from None


def _plain(kind: Any) -> Any:
    """Strip dictionary encoding and time zones from an Arrow type, since a feature has neither."""
    import pyarrow

    if pyarrow.types.is_dictionary(kind):
        return kind.value_type
    return pyarrow.timestamp(kind.unit) if pyarrow.types.is_timestamp(kind) else kind
