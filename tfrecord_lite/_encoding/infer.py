"""Infer the features of files that have no manifest from their records."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._codec.any_message import what_reads
from .._codec.buffers import Array
from .._codec.example import NOT_AN_EXAMPLE, canonical_form
from .._codec.scan.any_order import Entries, Scanner
from .._codec.scan.fields import split_repeated
from .._codec.scan.payloads import count_values, split_steps
from .._codec.spans import Spans
from .._codec.tensor import sniff_tensor, tensor_header
from .._codec.wire import (
    BYTES,
    FIELD_1,
    FIELD_2,
    KIND_NAMES,
    NO_KIND,
    STEPS,
    NeedsSlowPath,
    read_field,
)
from .._errors import DecodeError, SchemaError, located, with_hint
from .._schema.errors import in_both_sections, leave_out
from .._schema.feature import USUAL_DTYPES, Feature, Shape, replace
from .._schema.infer import UNTYPED, Profile, widened
from .._schema.inputs import check_sparsity

Place = tuple[str, int | None]  # A file and a record in it.

# Allows sparser keys than in Python rows, since an absent key costs the decoder far less.
_KEYS_TIMES = 16


@dataclass
class _Lists:
    """What the lists seen under one key have in common."""

    records: int = 0
    # For each kind, where its first non-empty list was seen.
    first_place: dict[int, Place] = field(default_factory=dict)
    empty_kind: int = NO_KIND
    least: int = 2**62
    most: int = 0
    # The values' profile as serialized tensors. None once a value is not a matching tensor.
    tensors: Profile | None = field(default_factory=Profile)

    def add(self, kinds: Array, counts: Array, places: _Places) -> None:
        if not len(kinds):
            return
        self.least, self.most = min(self.least, counts.min()), max(self.most, counts.max())
        self.empty_kind = self.empty_kind or int(kinds.max())
        for kind in USUAL_DTYPES.keys() - self.first_place.keys():
            found = (kinds == kind) & (counts > 0)
            if found.any():
                self.first_place[kind] = places.of(int(found.argmax()))

    def add_tensors(self, values: Spans) -> None:
        header, size = b"", -1
        for value in values.views():
            if self.tensors is None:
                return
            if len(value) == size and value[: len(header)] == header:
                continue
            found = sniff_tensor(value)
            try:
                self.tensors = found and _same_dtype(self.tensors, Profile(*found))
            except SchemaError:
                self.tensors = None
            if found and not found[0].hasobject:
                header, size = tensor_header(*found), len(value)

    def dtype(self) -> str:
        if len(self.first_place) > 1:
            (kind, place), (other, (path, record)), *_ = sorted(
                self.first_place.items(), key=lambda item: (item[1][0], item[1][1] or 0)
            )
            where = place[0] if place[1] is None else f"{place[0]}, record {place[1]}"
            raise SchemaError(
                f"found {KIND_NAMES[other]}, but {KIND_NAMES[kind]} in {where}.",
                hint=leave_out("decode_example"),
                path=path,
                record=record,
            )
        return USUAL_DTYPES[next(iter(self.first_place), self.empty_kind) or BYTES]

    def shape(self) -> Shape:
        if self.least != self.most or self.most == 0:
            return (None,)
        return () if self.most == 1 else (int(self.most),)


def _same_dtype(first: Profile, second: Profile) -> Profile | None:
    return first.merged(second) if first.dtype is None or first.dtype == second.dtype else None


@dataclass(frozen=True)
class _Places:
    path: str
    first_record: int | None
    records: Array

    def of(self, index: int) -> Place:
        known = self.first_record is not None
        return self.path, (self.first_record or 0) + int(self.records[index]) if known else None


class RecordSurvey:
    """Scans blocks of records, and infers features that can decode them all."""

    def __init__(self) -> None:
        self.records = 0
        self._scanner = Scanner()
        self._keys = self._scanner.keys
        self._context: dict[str, _Lists] = {}
        self._steps: dict[str, _Lists] = {}
        self._nested: DecodeError | None = None
        self._first = b""  # The first record, which may tell what the others are.
        self._sound_files: set[str] = set()
        self._faults: dict[str, DecodeError] = {}

    def add(self, records: Spans, path: str, first_record: int | None) -> None:
        """Scan a block. A record that is not an Example is left for the decoder to report."""
        numbers = np.arange(len(records))
        self._first = self._first or b"".join(records[:1].tolist())
        try:
            data, entries, counts = self._scan(records)
        except NeedsSlowPath:
            numbers, records = self._well_formed(records, path, first_record)
            data, entries, counts = self._scan(records)
        self.records += len(records)
        if len(entries.keys) or _all_empty_examples(records):
            self._sound_files.add(path)
        elif len(records):
            cause = "no record has a field of an Example."
            self._faults.setdefault(path, DecodeError(cause, path=path, record=first_record))
        bounds = np.flatnonzero(np.diff(entries.keys * 2 + (entries.kinds == STEPS), prepend=-1))
        for start, stop in zip(bounds.tolist(), [*bounds[1:].tolist(), None], strict=False):
            some = Entries(*(column[start:stop] for column in entries))
            places = _Places(path, first_record, numbers[some.records])
            self._add_key(some, Spans(data, some.starts, some.ends), counts[start:stop], places)

    def _scan(self, records: Spans) -> tuple[Array, Entries, Array]:
        """Return the buffer, the entries sorted by key and record, and the length of each list.

        If a record repeats a key, only the last entry is kept.
        """
        data, groups = self._scanner.scan(records, sequence=True)
        nothing = Entries(*np.empty((len(Entries._fields), 0), np.int64))
        entries = Entries(*map(np.concatenate, zip(nothing, *groups, strict=True)))
        counts = count_values(entries.kinds, Spans(data, entries.starts, entries.ends))
        self._keys.check_utf8(entries.keys)
        groups_of = entries.keys * 2 + (entries.kinds == STEPS)
        order = np.argsort(
            groups_of.astype(np.min_scalar_type(2 * len(self._keys.keys))), kind="stable"
        )
        last = order[np.diff((groups_of * len(records) + entries.records)[order], append=-1) != 0]
        return data, entries.only(last), counts[last]

    def _well_formed(self, records: Spans, path: str, first: int | None) -> tuple[Array, Spans]:
        kept = {}
        for number, record in enumerate(records.tolist()):
            try:
                rewritten = canonical_form(record, sequence=True)
                kept[number] = rewritten if len(rewritten) > 4 else record
            except DecodeError:
                place = None if first is None else first + number
                self._faults.setdefault(path, DecodeError(NOT_AN_EXAMPLE, path=path, record=place))
        return np.array(list(kept), np.int64), Spans.of(list(kept.values()))

    def _add_key(self, entries: Entries, payloads: Spans, counts: Array, places: _Places) -> None:
        key, kinds = self._keys.keys[entries.keys[0]], entries.kinds
        name = key.decode()
        if _is_map_entry(key):
            cause = "its keys are themselves messages, so it only happens to parse as an Example."
            self._nested = DecodeError(cause, path=places.path)
        if kinds[0] == STEPS:
            lists = self._steps.setdefault(name, _Lists())
            lists.records += len(kinds)
            step_kinds, steps, _ = split_steps(payloads)
            step_places = _Places(places.path, places.first_record, places.records.repeat(counts))
            lists.add(step_kinds, count_values(step_kinds, steps), step_places)
            return
        lists = self._context.setdefault(name, _Lists())
        present = np.flatnonzero(kinds != NO_KIND)
        lists.records += len(present)
        present_places = _Places(places.path, places.first_record, places.records[present])
        lists.add(kinds[present], counts[present], present_places)
        if lists.tensors and len(present):
            if lists.shape() == () and list(lists.first_place) == [BYTES]:
                lists.add_tensors(split_repeated(payloads[present[:1]])[0])
                if lists.tensors:
                    lists.add_tensors(split_repeated(payloads[present])[0])
            else:
                lists.tensors = None

    def names(self) -> list[str]:
        return sorted({*self._context, *self._steps})

    def features(self, wanted: Callable[[str], bool]) -> dict[str, Feature]:
        """Return the `wanted` features in name order. The other features cannot cause an error."""
        if self._nested:
            raise with_hint(self._nested, what_reads(self._first))
        for path, fault in self._faults.items():
            if path not in self._sound_files:
                raise with_hint(fault, what_reads(self._first))
        names, features = list(filter(wanted, self.names())), {}
        values = sum((self._steps.get(name) or self._context[name]).records for name in names)
        try:
            check_sparsity(len(names), self.records, values, times=_KEYS_TIMES)
        except SchemaError as error:
            raise located(error, path=min(self._sound_files)) from None
        for name in names:
            try:
                features[name] = self._feature(name)
            except SchemaError as error:
                error.feature = name
                raise
        return features

    def _feature(self, name: str) -> Feature:
        if name in self._steps and name in self._context:
            raise located(in_both_sections(), path=next(iter(self._sound_files)))
        lists = self._steps.get(name) or self._context[name]
        optional = lists.records < self.records
        if name in self._steps:
            return Feature(
                lists.dtype(), (None, *lists.shape()), encoding="steps", optional=optional
            )
        if not lists.records:
            return UNTYPED
        if lists.tensors:
            dtype: Any = "bytes" if lists.tensors.dtype == np.dtype(object) else lists.tensors.dtype
            return Feature(dtype, lists.tensors.shape or (), encoding="tensor", optional=optional)
        return Feature(lists.dtype(), lists.shape(), optional=optional)


def common_inferred(first: Feature, second: Feature) -> Feature:
    """Return the feature that one survey of the records behind both of these would give."""
    features = [first, second]
    axis = int(first.encoding == "steps")  # The axis of the values in a list.
    if UNTYPED in features or "tensor" in (first.encoding, second.encoding):
        return widened(first, second)
    if first.shape != second.shape:
        features = [replace(each, shape=(*each.shape[:axis], None)) for each in features]
    return widened(*features)


def _is_map_entry(key: bytes) -> bool:
    """Tell whether a key is itself a map entry, as when an ExampleListWithContext is parsed."""
    try:
        name_tag, name_start, name_end = read_field(key, 0, len(key))
        value_tag, value_start, end = read_field(key, name_end, len(key))
    except NeedsSlowPath:
        return False
    filled = name_start < name_end and value_start < end
    return filled and (name_tag, value_tag, end) == (FIELD_1, FIELD_2, len(key))


def _all_empty_examples(records: Spans) -> bool:
    return bool(len(records)) and set(records[:64].tolist()) <= {b"", b"\n\0", b"\n\0\x12\0"}
