"""Objects as a feature for each field, and lists of objects as a list for each field."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from .._codec.buffers import Array, offsets_of
from .._errors import SchemaError, located, warn
from .casting import is_nan, kind_of, missing_types
from .column import Column, Columns, Row, object_array, rows_of, with_gaps
from .feature import Feature, is_text
from .inputs import as_column, check_name, check_sparsity, field_name, uniquely_named
from .nested_lists import NullFill, list_column
from .pil import encoded, is_pil
from .ragged import Ragged, innermost, ragged_of
from .to_array import MAX_RANK, to_array

_NEVER_NESTED = {int, float, bool, str, bytes, *np.sctypeDict.values()} - {np.void, np.object_}
_NOTHING = object()


def fields_of(dtype: np.dtype[Any]) -> list[tuple[tuple[str, ...], np.dtype[Any]]]:
    """List the path and dtype of each innermost field. A plain dtype is one, with no path."""
    if not (names := dtype.base.names):
        return [((), dtype.base)]
    return [((n, *path), inner) for n in names for path, inner in fields_of(dtype.base[n])]


class _Level(NamedTuple):
    """One level of lists above some items."""

    row_splits: Array
    missing: Array


class Nesting:
    """Flattens the objects in the chunks of one source into `outer/inner` columns.

    A null or an empty list shows no fields, so it gets those that earlier chunks had or that are
    `declared`. With `whole`, as for a transform, nothing is flattened.
    """

    def __init__(
        self, declared: Mapping[str, Feature] | None = None, *, whole: bool = False
    ) -> None:
        self.declared, self.whole = dict(declared or {}), whole
        self.path: str | None = None  # For warnings.
        self.is_wanted: Callable[[str], bool] | None = None  # Other fields are not looked at.
        self.known: dict[str, None] = {}
        self._under: dict[str, list[str]] = {}
        self._warned: set[str] = set()
        # Integers with gaps among them can be stored in these.
        self.floats = {name for name, each in self.declared.items() if is_float(each.dtype)}
        self.learn(self.declared)

    def anew(self, path: str | None = None) -> Nesting:
        """Return a `Nesting` with the same options, which has seen no chunks."""
        other = Nesting(self.declared, whole=self.whole)
        other.path, other.floats = path, self.floats
        return other

    def learn(self, names: Iterable[str]) -> None:
        """Note features that hold values, and so the objects that their names lead through."""
        for name in [name for name in names if name not in self.known]:
            self.known[name], outer = None, name
            while outer := outer.rpartition("/")[0]:
                self._under.setdefault(outer, []).append(name)

    def is_object(self, name: str) -> bool:
        """Tell whether a name has had fields, and no value of its own."""
        return name in self._under and name not in self.known

    def fields(self, name: str) -> list[str]:
        """Name the features to produce for a column that has only nulls and empty lists."""
        return self._under[name] if self.is_object(name) else [name]

    def flat(self, columns: Columns) -> Columns:
        if self.whole:
            return columns
        pairs: list[tuple[str, Column]] = []
        for name, column in columns.items():
            try:
                is_nested = _hide_objects(column)
                fields = list(self._fields(name, column, [], False)) if is_nested else []
            except SchemaError as error:
                raise located(error, feature=name) from None
            self.learn(inner for inner, each in fields if not is_blank(each))
            pairs += fields if is_nested else [(name, column)]
        return self._with_blanks_spread(uniquely_named(pairs))

    def flat_row(self, row: Mapping[str, Any]) -> tuple[Row, Columns] | None:
        """Return a row with its objects taken apart, also as columns. None if it has none."""
        if type(row) is not dict and not isinstance(row, Mapping):
            return None
        if _NEVER_NESTED.issuperset(map(type, row.values())):
            return None
        if not any(map(self._may_change, row, row.values())):
            return None
        columns = self.flat({check_name(name): [value] for name, value in row.items()})
        return rows_of(columns, 1)[0], columns

    def _may_change(self, name: str, value: Any) -> bool:
        if type(value) in _NEVER_NESTED or (type(value) is np.ndarray and not _holds_more(value)):
            return False
        return self.is_object(name) or _hide_objects([value])

    def lists(self, name: str, lists: Ragged, *, of_objects: bool) -> Column:
        filling = NullFill(partial(self.report, name), name in self.floats)
        column = list_column(lists, of_objects, None if self.whole else filling)
        if isinstance(column, Ragged) and of_objects and name not in self.known:
            is_null = len(innermost(lists)) > 0 and is_blank(column)  # Nothing tells its type.
            return [None] * len(column) if is_null else column
        return column

    def report(self, name: str, fill: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            place = f"{self.path}, " if self.path else ""
            cause = f"a null in a list, or a field that only some objects have, is read as {fill}"
            warn(UserWarning(f"{place}feature {name!r}: {cause}."))

    def _with_blanks_spread(self, columns: Columns) -> Columns:
        spread: Columns = {}
        for name, column in columns.items():
            if self.is_object(name) and is_blank(column):
                spread |= {each: column for each in self._under[name] if each not in columns}
            else:
                spread[name] = column
        return spread

    def _fields(
        self, name: str, items: Any, levels: list[_Level], in_objects: bool
    ) -> Iterator[tuple[str, Column]]:
        """Yield a column for each field of `items`, which lie under some `levels` of lists."""
        if len(levels) > MAX_RANK or name.count("/") > 4 * MAX_RANK:
            raise SchemaError("its lists and objects nest too deep.")
        if self.is_wanted and not self.is_wanted(name):
            return
        if _is_structured(items):
            for key in items.dtype.names:
                yield from self._fields(field_name(name, key), items[key], levels, bool(levels))
            return
        if isinstance(items, np.ndarray) and not items.dtype.hasobject:
            yield name, self._column(name, items, levels, in_objects)
            return
        items = as_column(items)
        gaps = _gaps_among(items)
        present = [item for item, gone in zip(items, gaps.tolist(), strict=True) if not gone]
        examples = list(dict(zip(map(type, present), present, strict=True)).values())
        if examples and all(isinstance(each, Mapping) for each in examples) and any(present):
            keys = dict.fromkeys(chain.from_iterable(present))
            check_sparsity(len(keys), len(present), sum(map(len, present)))
            objects: list[Any] = [
                {} if gone else item for item, gone in zip(items, gaps, strict=True)
            ]
            for key in keys:
                values = [each.get(key) for each in objects]
                yield from self._fields(field_name(name, key), values, levels, bool(levels))
        elif examples and all(map(_is_list, examples)) and (levels or _hide_objects(present)):
            lengths = np.zeros(len(items), np.int64)
            lengths[~gaps] = list(map(len, present))
            level = _Level(offsets_of(lengths), gaps)
            yield from self._fields(name, _end_to_end(present), [*levels, level], in_objects)
        elif any(map(is_pil, examples)):
            yield from self._fields(name, self._images(name, items), levels, in_objects)
        elif examples and all(isinstance(each, Mapping) for each in examples):  # All are empty.
            yield from self._fields(name, [None] * len(items), levels, bool(levels))
        else:
            leaves = with_gaps(_as_array(present), gaps) if levels else items
            yield name, self._column(name, leaves, levels, in_objects)

    def _column(self, name: str, values: Any, levels: list[_Level], in_objects: bool) -> Column:
        if not levels:
            return as_column(values)
        lists = reduce(lambda inner, level: ragged_of(inner, *level), reversed(levels), values)
        return self.lists(name, lists, of_objects=in_objects)

    def _images(self, name: str, items: list[Any]) -> list[Any]:
        """Encode images, unless they are declared as pixels."""
        as_pixels = name in self.declared and not is_text(self.declared[name])
        convert: Any = np.asarray if as_pixels else encoded
        return [convert(item) if is_pil(item) else item for item in items]


def is_float(dtype: Any) -> bool:
    return not isinstance(dtype, str) and kind_of(dtype) == "f"


def is_blank(column: Column) -> bool:
    """Tell whether a column has nothing but nulls and empty lists."""
    return _first_value(column) is _NOTHING


def holds_values(column: Column) -> bool:
    """Tell whether a column is a feature as it is: it is not blank, and has no objects."""
    return not is_blank(column) and not _hide_objects(column)


def _is_structured(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.names is not None


def _holds_more(array: Array) -> bool:
    return array.dtype.hasobject or array.dtype.names is not None


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _first_value(items: Any, depth: int = MAX_RANK) -> Any:
    """Return the first value under any lists. If it is an object, so is the whole column."""
    items = innermost(items)
    if not isinstance(items, list | tuple | np.ndarray) or not depth:
        return items
    if isinstance(items, np.ndarray):
        if items.dtype.kind != "O":
            return items
        items = items.flat
    missing = missing_types()
    for item in items:
        if type(item) not in missing and not is_nan(item):
            value = _first_value(item, depth - 1)
            if value is not _NOTHING:
                return value
        elif is_nan(item) and depth < MAX_RANK:  # Only a whole cell is missing as NaN.
            return item
    return _NOTHING


def _hide_objects(items: Any) -> bool:
    value = None if isinstance(items, Ragged) else _first_value(items)
    return (
        type(value) is dict
        or _is_structured(value)
        or is_pil(value)
        or (isinstance(value, Mapping) and value is not items)
    )


def _gaps_among(items: list[Any]) -> Array:
    """Find the nulls. Beside objects or text, NaN is how pandas spells one."""
    types, missing = set(map(type, items)), missing_types()
    if float in types and not types.isdisjoint({dict, list, str}):
        return np.array([type(item) in missing or is_nan(item) for item in items], bool)
    return np.fromiter(map(missing.__contains__, map(type, items)), bool, len(items))


def _end_to_end(lists: Sequence[Any]) -> Any:
    forms = {(e.dtype, e.shape[1:]) if type(e) is np.ndarray else None for e in lists}
    if len(forms) == 1 and None not in forms:
        return np.concatenate(lists)
    return list(chain.from_iterable(lists))


def _as_array(values: list[Any]) -> Array:
    """Make one axis of values. Any that cannot share a dtype are left for inference to report."""
    is_mixed = any(map(_is_list, dict(zip(map(type, values), values, strict=True)).values()))
    return object_array(values) if is_mixed or not values else to_array(values)
