"""A frozen mapping of names to features, which encodes and decodes records."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from .._codec.buffers import Buffer
from .._codec.example import as_bytes
from .._codec.spans import Spans
from .._errors import SchemaError, TFRecordError, located
from .decode.batch import Decoder
from .decode.rebatch import join_columns
from .encode.batch import Encoder
from .encode.rounding import check_dimensions
from .feature import Feature, feature_from_json, feature_to_json
from .forms import Columns, Row, as_columns, check_name, row_count
from .infer.values import Survey
from .source.base import Source
from .source.chunks import chunk_rows
from .source.in_memory import as_source

_RECORDS_BYTES = 2**22  # Long lists of records are decoded in blocks of about this size.


class Schema(Mapping[str, Feature]):
    """The features of a dataset, by name.

    >>> schema = Schema({"label": Feature("int32")})
    >>> schema.decode_batch(schema.encode_batch({"label": [3, 5]}))
    {'label': array([3, 5], dtype=int32)}
    """

    def __init__(self, mapping: Mapping[str, Feature]) -> None:
        self._features = checked_features(mapping)
        check_dimensions(self._features)

    def __getitem__(self, name: str) -> Feature:
        return self._features[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __hash__(self) -> int:
        return hash(frozenset(self._features.items()))

    def __repr__(self) -> str:
        return f"Schema({self._features!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self._features,)

    @classmethod
    def infer(cls, data: Any) -> Schema:
        """The schema of anything that `write` takes, from all of its rows.

        For a `Dataset` with no manifest this reads every record, where `Dataset.schema` samples.
        """
        return cls(infer_features(as_source(data)))

    def to_json(self) -> str:
        lines = [f"  {json.dumps(n)}: {json.dumps(feature_to_json(f))}" for n, f in self.items()]
        return "{\n" + ",\n".join(lines) + "\n}"

    @classmethod
    def from_json(cls, text: str | bytes) -> Schema:
        return cls(features_from_text(text))

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._features)

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._features)

    def encode(self, row: Mapping[str, Any]) -> bytes:
        """One serialized Example, or SequenceExample if a feature has steps."""
        record = self._encoder.encode_row(row)
        self._encoder.rounding.warn_once()
        return record

    def decode(self, record: Buffer) -> Row:
        """The schema's features from one record. Any others that it holds are passed over."""
        return self._decoder.decode_row(as_bytes(record))

    def encode_batch(self, columns: Any) -> list[bytes]:
        """One record for each row of a mapping of columns, or of a DataFrame."""
        columns = as_columns(columns)
        records = self._encoder.build(columns, row_count(columns)).to_spans().tolist()
        self._encoder.rounding.warn_once()
        return records

    def decode_batch(self, records: Iterable[Buffer]) -> Columns:
        """The schema's features from many records, as one column each."""
        spans = Spans.of([as_bytes(record) for record in records])
        step = max(_RECORDS_BYTES * len(spans) // len(spans.data), 1)
        pieces: list[Columns] = []
        for first in range(0, len(spans), step):
            try:
                pieces += [
                    each.columns for each in self._decoder.decode(spans[first : first + step])
                ]
            except TFRecordError as error:
                raise located(error, record=first + (error.record or 0)) from None
        pieces = pieces or [self._decoder.empty()]
        return {name: join_columns([piece[name] for piece in pieces]) for name in self}


def checked_features(mapping: Mapping[str, Feature] | None) -> dict[str, Feature]:
    """A `schema=` argument, which may cover only some features."""
    if mapping is not None and not isinstance(mapping, Mapping):
        raise TypeError(f"a schema maps names to Features. Found {type(mapping).__name__}.")
    for name, feature in (mapping or {}).items():
        if not isinstance(feature, Feature):
            raise SchemaError(
                f"expected a Feature, such as Feature('float32', (3,)), found {feature!r}.",
                feature=name,
            )
    return {check_name(name): feature for name, feature in (mapping or {}).items()}


def features_from_text(text: str | bytes) -> dict[str, Feature]:
    try:
        return features_from_json(json.loads(text, object_pairs_hook=_without_repeats))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SchemaError(f"the schema is not valid JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise SchemaError(f"the schema gives {name!r} twice.")
        fields[name] = value
    return fields


def features_from_json(fields: object) -> dict[str, Feature]:
    if not isinstance(fields, dict):
        raise SchemaError("a schema is a JSON object that maps names to features.")
    features = {}
    for name, feature in fields.items():
        try:
            features[check_name(name)] = feature_from_json(feature)
        except SchemaError as error:
            raise located(error, feature=name) from None
    return features


def infer_features(source: Source, declared: Container[str] = ()) -> dict[str, Feature]:
    """The features, but for those `declared`, reading as much of the source as that takes."""
    known = source.features(declared)
    survey, order = Survey(), {}
    for chunk in source.chunks():
        order.update(dict.fromkeys(chunk))
        unknown = {n: column for n, column in chunk.items() if n not in known and n not in declared}
        survey = survey.including(unknown, chunk_rows(chunk), survey.rows)
        if source.expected_rows() is not None and not unknown:
            break
    features = {**survey.features(), **known}
    return {name: features[name] for name in {**order, **features} if name not in declared}
