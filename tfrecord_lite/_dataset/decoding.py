"""How a dataset's records are decoded: its schema, found when first needed, and its decoder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from .._codec.checksum import crc
from .._columns.decode.assemble import Decoded
from .._columns.decode.batch import Decoder
from .._columns.feature import Feature, without_dimensions
from .._columns.forms import Columns, Row
from .._columns.schema import Schema, checked_features
from .._errors import SchemaError, TFRecordError, located, with_hint
from .._hints import either, hint
from .files.shard_set import Piece, ShardSet, merge_small
from .find_schema import FoundSchema, find_schema

_SAMPLED = hint(
    "The schema was inferred from a sample. To infer it from every record, pass {}.",
    either(
        "schema=Schema.infer(Dataset(paths))", "what `convert PATH --dry-run` prints as --schema"
    ),
)


class Decoding:
    """A schema and a decoder for some shards, given the user's features and choice of columns."""

    def __init__(
        self,
        files: ShardSet,
        declared: Mapping[str, Feature] | None,
        columns: Iterable[str] | None,
    ) -> None:
        self._files: ShardSet | None = files
        self.declared = checked_features(declared)
        names = [columns] if isinstance(columns, str) else columns
        self.columns = None if names is None else list(dict.fromkeys(names))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "decoder"}

    def __str__(self) -> str:
        declared = f", schema={crc(repr(self.declared).encode()):08x}" if self.declared else ""
        return declared + ("" if self.columns is None else f", columns={self.columns}")

    def _find(self, *, exhaustive: bool) -> FoundSchema:
        assert self._files is not None
        return find_schema(self._files, self.declared, self.columns, exhaustive=exhaustive)

    @cached_property
    def found(self) -> FoundSchema:
        return self._find(exhaustive=False)

    def with_columns(self, columns: list[str]) -> Decoding:
        assert self._files is not None
        return Decoding(self._files, self.declared, columns)

    def exhaustive(self) -> Decoding:
        """Return the same decoding with a schema that every record has been seen to fit.

        It no longer refers to the files, so it is small to send to a worker.
        """
        exhaustive = self.with_columns([])
        exhaustive.columns, exhaustive._files = self.columns, None
        exhaustive.found = self._find(exhaustive=True) if self.found.sampled else self.found
        return exhaustive

    @cached_property
    def schema(self) -> Schema:
        features = self.found.features
        names = list(features) if self.columns is None else self.columns
        return Schema({name: without_dimensions(features[name], names) for name in names})

    @cached_property
    def decoder(self) -> Decoder:
        other_keys: Any = "refuse" if self.columns is None else "skip"
        return Decoder(self.found.features, self.columns, other_keys=other_keys)

    def decode(self, pieces: Iterable[Piece]) -> Iterator[Decoded]:
        decoder = self.decoder
        for piece in merge_small(pieces):
            try:
                yield from decoder.decode(piece.frames)
            except TFRecordError as error:
                raise self._placed(error, *piece.place(error.record or 0)) from None
            del piece  # Its buffer can serve the next read.

    def chunks(self, pieces: Iterable[Piece]) -> Iterator[Columns]:
        """Yield an empty chunk that gives the types, then the rows a few megabytes at a time."""
        yield self.decoder.empty()
        yield from map(Decoded.finished, self.decode(pieces))

    def decode_row(self, payload: bytes, path: str, record: int) -> Row:
        decoder = self.decoder
        try:
            return decoder.decode_row(payload)
        except TFRecordError as error:
            raise self._placed(error, path, record) from None

    def _placed(self, error: TFRecordError, path: str, record: int) -> TFRecordError:
        guessed = self.found.sampled and error.feature not in self.declared
        if guessed and isinstance(error, SchemaError):
            with_hint(error, _SAMPLED)
        return located(error, path=path, record=int(record))
