"""How a dataset's records are decoded: its schema, found when first needed, and its decoder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from .._codec.checksum import crc
from .._codec.spans import Spans
from .._columns.decode.assemble import Decoded, slicer
from .._columns.decode.batch import Decoder
from .._columns.decode.row import OtherKeys
from .._columns.feature import Feature, without_dimensions
from .._columns.forms import Columns, Row, approximate_bytes, rows_of
from .._columns.schema import Schema, checked_features
from .._errors import SchemaError, TFRecordError, located, with_hint
from .._hints import either, hint
from .files.shard_set import Piece, ShardSet, merge_small
from .find_schema import FoundSchema, find_schema
from .steps import Step

_SAMPLED = hint(
    "The schema was inferred from a sample. To infer it from every record, pass {}.",
    either(
        "schema=Schema.infer(Dataset(paths))", "what `convert PATH --dry-run` prints as --schema"
    ),
)


_STEP_BYTES = 2**23  # A step that expands its input gets about this much to deliver at once.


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

    def then(self, step: Step) -> Decoding:
        """Return this decoding with one more step."""
        longer = self.with_columns(self.columns)
        longer.steps, longer.found = (*self.steps, step), self.found
        return longer

    def exhaustive(self, *, keep_files: bool = False) -> Decoding:
        """Return the same decoding with a schema that every record has been seen to fit.

        Unless it is to `keep_files`, it is small to send to a worker.
        """
        exhaustive = self.with_columns(self.columns)
        exhaustive.found = self._find(exhaustive=True) if self.found.sampled else self.found
        exhaustive._files = self._files if keep_files else None
        return exhaustive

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
        other_keys: OtherKeys = unlisted if self.columns is None else "skip"
        return Decoder(self.found.features, self._stored_columns, other_keys=other_keys)

    def empty(self) -> Columns:
        return self._stepped(Decoded(self.decoder.empty(), 0)).columns

    def decode(self, pieces: Iterable[Piece]) -> Iterator[Decoded]:
        decoder = self.decoder
        for piece in merge_small(pieces):
            try:
                blocks = decoder.decode(piece.frames)
                yield from self._through_steps(blocks) if self.steps else blocks
            except TFRecordError as error:
                raise self._placed(error, *piece.place(error.record or 0)) from None
            del piece  # Its buffer can serve the next read.

    def _through_steps(self, blocks: Iterable[Decoded]) -> Iterator[Decoded]:
        """Apply the steps, to few rows at a time if they expand. A bad row raises in its turn."""
        expands, done = any(step.expands for step in self.steps), 0
        for block in blocks:
            start, count = 0, 1 if expands else block.rows
            while start < block.rows:
                stop = min(start + count, block.rows)
                try:
                    result = self._stepped(_some_rows(block, start, stop))
                except TFRecordError as error:
                    if not error.record:
                        raise located(error, record=done + start) from None
                    count = error.record
                    continue
                yield result
                if expands:
                    size = sum(map(approximate_bytes, result.columns.values()))
                    count = min(4 * count, _STEP_BYTES * result.rows // max(size, 1) + 1)
                start = stop
            done += block.rows

    def _stepped(self, block: Decoded) -> Decoded:
        columns = block.columns
        for step, features in zip(self.steps, self._delivered[1:], strict=True):
            columns = step.apply(columns, features)
        return Decoded({name: columns[name] for name in self.schema}, block.rows)

    def chunks(self, pieces: Iterable[Piece]) -> Iterator[Columns]:
        """Yield an empty chunk that gives the types, then the rows a few megabytes at a time."""
        yield self.empty()
        yield from map(Decoded.finished, self.decode(pieces))

    def decode_row(self, payload: bytes, path: str, record: int) -> Row:
        if self.steps:
            blocks = list(self.decode([Piece(Spans.of([payload]), lambda index: (path, record))]))
            return rows_of(blocks[0].finished(), 1)[0]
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


def _some_rows(block: Decoded, start: int, stop: int) -> Decoded:
    if stop - start == block.rows:
        return block
    rows = slice(start, stop)
    return Decoded(
        {name: slicer(column)(rows) for name, column in block.columns.items()}, stop - start
    )
