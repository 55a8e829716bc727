"""A frozen mapping of names to features, which encodes and decodes records."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from .._codec.buffers import Buffer
from .._codec.example import as_bytes
from .._codec.spans import Spans
from .._errors import SchemaError, TFRecordError, located
from .._schema.column import Columns, Row, join_columns, row_count
from .._schema.errors import check_dimensions
from .._schema.feature import Feature
from .._schema.feature_json import arguments_from_json, feature_to_json
from .._schema.inputs import as_columns, check_name
from .._schema.nested_objects import Nesting
from .._source.any_data import as_source
from .decoder import Decoder
from .deferred import finished
from .encoder import Encoder

_RECORDS_BYTES = 2**22  # Long lists of records are decoded in blocks of about this size.


class Schema(Mapping[str, Feature]):
    """A frozen mapping of names to features, which encodes and decodes records.

    Args:
        mapping: A `Feature` for each name.

    Examples:
        >>> tfr.Schema({"label": tfr.Feature("int32")})["label"].dtype
        dtype('int32')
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
        """Infer a schema from all the rows of some data.

        Args:
            data: Anything that `write` takes. For a `Dataset` with no manifest this reads every
                record, where `Dataset.schema` reads a sample.

        Examples:
            >>> tfr.Schema.infer({"tokens": [[1], [2, 3]]})
            Schema({'tokens': Feature('int64', (None,))})
        """
        from .._source.base import infer_features

        return cls(infer_features(as_source(data)))

    def to_json(self) -> str:
        """Return the schema as the JSON that `--schema` takes.

        Examples:
            >>> print(tfr.Schema({"id": tfr.Feature("int8")}).to_json())
            {
              "id": {"dtype": "int8", "shape": [], "encoding": "list"}
            }
        """
        lines = [f"  {json.dumps(n)}: {json.dumps(feature_to_json(f))}" for n, f in self.items()]
        return "{\n" + ",\n".join(lines) + "\n}"

    @classmethod
    def from_json(cls, text: str | bytes) -> Schema:
        """Read a schema from JSON.

        Args:
            text: An object with the arguments of a `Feature` for each name.

        Examples:
            >>> tfr.Schema.from_json('{"x": {"dtype": "float32", "shape": [null]}}')
            Schema({'x': Feature('float32', (None,))})
        """
        return cls(features_from_text(text))

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._features)

    @cached_property
    def _nesting(self) -> Nesting:
        return Nesting(self._features)

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self._features)

    def encode(self, row: Mapping[str, Any]) -> bytes:
        """Serialize one row as an Example, or as a SequenceExample if a feature has steps.

        Args:
            row: A value for each feature.

        Examples:
            >>> tfr.Schema({"a": tfr.Feature("int8")}).encode({"a": 7}).hex()
            '0a0c0a0a0a016112051a030a0107'
        """
        flat = self._nesting.flat_row(row)
        record = self._encoder.encode_row(flat[0] if flat else row)
        self._encoder.rounding.warn_once()
        return record

    def decode(self, record: Buffer) -> Row:
        """Decode the schema's features from one record, and skip any others.

        Args:
            record: A serialized Example or SequenceExample.

        Examples:
            >>> schema = tfr.Schema({"x": tfr.Feature("int8", (2,), encoding="list")})
            >>> schema.decode(tfr.encode_example({"x": [1, 2], "other": 3}))
            {'x': array([1, 2], dtype=int8)}
        """
        return self._decoder.decode_row(as_bytes(record))

    def encode_batch(self, columns: Any) -> list[bytes]:
        """Serialize a record for each row.

        Args:
            columns: A mapping of names to columns, or a DataFrame.

        Examples:
            >>> len(tfr.Schema({"label": tfr.Feature("int32")}).encode_batch({"label": [3, 5]}))
            2
        """
        columns = self._nesting.flat(as_columns(columns))
        records = self._encoder.build(columns, row_count(columns)).to_spans().tolist()
        self._encoder.rounding.warn_once()
        return records

    def decode_batch(self, records: Iterable[Buffer]) -> Columns:
        """Decode many records into a column for each feature.

        Args:
            records: Serialized Examples or SequenceExamples.

        Examples:
            >>> schema = tfr.Schema({"label": tfr.Feature("int32")})
            >>> schema.decode_batch(schema.encode_batch({"label": [3, 5]}))
            {'label': array([3, 5], dtype=int32)}
        """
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
        return {name: join_columns([finished(piece[name]) for piece in pieces]) for name in self}


def checked_features(mapping: Mapping[str, Feature] | None) -> dict[str, Feature]:
    """Check a `schema=` argument, which may cover only some features."""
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
            features[check_name(name)] = Feature(**arguments_from_json(feature))
        except SchemaError as error:
            raise located(error, feature=name) from None
    return features
