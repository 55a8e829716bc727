"""How a dataset's records are decoded: its schema, found when first needed, and its decoder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from .._codec.checksum import crc
from .._codec.spans import Spans
from .._encoding.decoder import Decoder
from .._encoding.deferred import Decoded
from .._encoding.row_decoder import OtherKeys
from .._encoding.schema import Schema, checked_features
from .._errors import SchemaError, TFRecordError, located, with_hint
from .._hints import either, hint
from .._schema.column import Columns, Row, full_column, rows_of
from .._schema.errors import check_names
from .._schema.feature import Feature, without_dimensions
from .._schema.meaning_in_metadata import showing_meanings
from .files.pieces import Piece, merge_small
from .files.shard_set import ShardSet
from .find_schema import FoundSchema, find_schema
from .steps.base import ReadContext, Step
from .steps.chain import Chain, LocatedRows, Place

_SAMPLED = hint(
    "The schema was inferred from a sample. To infer it from every record, pass {}.",
    either(
        "schema=Schema.infer(Dataset(paths))", "what `convert PATH --dry-run` prints as --schema"
    ),
)
_ROWS = ReadContext()


class Decoding:
    """How some shards' records become rows: a decoder, and then a chain of steps.

    `declared` are the user's features, for the stored keys. `columns` are chosen from what the last
    step delivers, and each step tells the one before it what it needs for them.
    """

    def __init__(
        self,
        files: ShardSet,
        declared: Mapping[str, Feature] | None,
        columns: Iterable[str] | None,
        steps: Sequence[Step] = (),
    ) -> None:
        self._files: ShardSet | None = files
        self.declared, self.steps = checked_features(declared), tuple(steps)
        names = [columns] if isinstance(columns, str) else columns
        self.columns = None if names is None else list(dict.fromkeys(names))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "decoder"}

    def __str__(self) -> str:
        declared = f", schema={crc(repr(self.declared).encode()):08x}" if self.declared else ""
        steps = f", steps={crc(repr(self.steps).encode()):08x}" if self.steps else ""
        return declared + steps + ("" if self.columns is None else f", columns={self.columns}")

    @cached_property
    def _stored_columns(self) -> list[str] | None:
        wanted = self.columns
        for step in reversed(self.steps):
            wanted = step.inputs(wanted)
        return wanted

    def _find(self, *, exhaustive: bool) -> FoundSchema:
        assert self._files is not None
        known = (self.steps[0].stored_features() if self.steps else {}) | self.declared
        return find_schema(self._files, known, self._stored_columns, exhaustive=exhaustive)

    @cached_property
    def found(self) -> FoundSchema:
        return self._find(exhaustive=False)

    def with_columns(self, columns: Iterable[str] | None) -> Decoding:
        assert self._files is not None
        return Decoding(self._files, self.declared, columns, self.steps)

    def narrowed(self, columns: Iterable[str]) -> Decoding:
        """Return it with fewer columns, and the features that it has found already."""
        fewer = self.with_columns(columns)
        if "found" in vars(self):
            check_names(fewer.columns or (), self.schema)
            fewer.found = self.found
        return fewer

    def then(self, step: Step) -> Decoding:
        """Return this decoding with one more step."""
        longer = self.with_columns(None if step.runs_user_code else self.columns)
        longer.steps, longer.found = (*self.steps, step), self.found
        return longer

    def exhaustive(self) -> Decoding:
        """Return the same decoding with a schema that every record has been seen to fit."""
        exhaustive = self.with_columns(self.columns)
        exhaustive.found = self._find(exhaustive=True) if self.found.sampled else self.found
        return exhaustive

    def detached(self) -> Decoding:
        """Return a copy without the list of files, which is small enough to send to a worker."""
        detached = self.with_columns(self.columns)
        detached.found, detached._files = self.found, None
        return detached

    @property
    def expands(self) -> bool:
        return any(step.expands for step in self.steps)

    @property
    def runs_user_code(self) -> bool:
        return any(step.runs_user_code for step in self.steps)

    @cached_property
    def _delivered(self) -> list[dict[str, Feature]]:
        """The features after the decoder, and after each step."""
        features = self.found.features
        names = list(features) if self._stored_columns is None else self._stored_columns
        delivered = [{name: without_dimensions(features[name], names) for name in names}]
        for step in self.steps:
            delivered.append(step.features(delivered[-1]))
        return delivered

    @cached_property
    def schema(self) -> Schema:
        features = self._delivered[-1]
        return Schema(features if self.columns is None else {n: features[n] for n in self.columns})

    @cached_property
    def decoder(self) -> Decoder:
        # TFDS passes over keys that its features lack.
        unlisted: OtherKeys = "refuse" if self._stored_columns is None else "check"
        is_all = self.columns is None and all(step.reads is None for step in self.steps)
        other_keys: OtherKeys = unlisted if is_all else "skip"
        return Decoder(self.found.features, self._stored_columns, other_keys=other_keys)

    def metadata(self, files: ShardSet) -> dict[str, Any]:
        """Return the metadata of the files, as far as it holds for these rows."""
        stored = files.metadata()
        return showing_meanings(stored, self._delivered[-1]) if self.runs_user_code else stored

    def empty(self) -> Columns:
        if not self.steps:
            return self.decoder.empty()
        return {name: full_column(feature, []) for name, feature in self.schema.items()}

    def decode(self, pieces: Iterable[Piece], context: ReadContext = _ROWS) -> Iterator[Decoded]:
        if self.steps:
            chain = Chain(zip(self.steps, self._delivered[1:], strict=True))
            for columns, rows in chain.run(self._stored_blocks(pieces), context):
                yield Decoded({name: columns[name] for name in self.schema}, rows)
            return
        decoder = self.decoder
        for piece in merge_small(pieces):
            try:
                yield from decoder.decode(piece.frames)
            except TFRecordError as error:
                raise self._placed(error, *piece.place(error.record or 0)) from None
            del piece  # Its buffer can serve the next read.

    def _stored_blocks(self, pieces: Iterable[Piece]) -> Iterator[LocatedRows]:
        for frames, place in merge_small(pieces):
            done = 0
            try:
                for columns, rows in self.decoder.decode(frames):
                    yield LocatedRows(columns, rows, partial(_after, place, done))
                    done += rows
            except TFRecordError as error:
                raise self._placed(error, *place(error.record or 0)) from None

    def chunks(self, pieces: Iterable[Piece]) -> Iterator[Columns]:
        """Yield an empty chunk that gives the types, then the rows a few megabytes at a time."""
        yield self.empty()
        yield from map(Decoded.finished, self.decode(pieces))

    def decode_row(self, payload: bytes, path: str, record: int, position: int) -> Row:
        if self.steps:
            piece = Piece(Spans.of([payload]), lambda index: (path, record))
            (block,) = self.decode([piece], ReadContext(position))
            return rows_of(block.finished(), 1)[0]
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


def _after(place: Place, skipped: int, row: int) -> tuple[str | None, int | None]:
    return place(skipped + row)
