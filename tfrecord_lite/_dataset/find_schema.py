"""A dataset's schema: what the user declared, then the manifests, then inference."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from .._codec.buffers import new_buffer
from .._codec.frame import FRAME_OVERHEAD
from .._codec.frame_blocks import check_frames, find_frames, find_headers
from .._codec.spans import Spans
from .._encoding.infer import RecordSurvey, common_inferred
from .._errors import SchemaError, TFRecordError, caused_by, located
from .._limits import limits
from .._schema.errors import check_dimensions, check_names
from .._schema.feature import Feature, as_declared, named_dimensions, replace
from .._schema.infer import merge_meanings, merge_schemas
from .._storage.damage import Damage, ReadOptions, error_for
from .files.discovery import Discovery
from .files.shard import Shard
from .files.shard_set import ShardSet

_SAMPLED_FILES = 64
_SAMPLED_PLACES = 16
_MOST_SISTERS = 8
_LEAST_RECORDS = 16  # However large they are, so that a length that varies is seen to.


class FoundSchema(NamedTuple):
    """The features by which a dataset is decoded."""

    features: dict[str, Feature]
    sampled: bool  # True if the schema came from a sample.


def find_schema(
    files: ShardSet,
    declared: Mapping[str, Feature],
    columns: Sequence[str] | None,
    *,
    exhaustive: bool = False,
) -> FoundSchema:
    """Take each feature from the first that has it: `declared`, the manifests, the records."""
    described = [m.features for m in files.manifests if m.features is not None]
    wanted = None
    if columns is not None:
        given = [
            schema[name] for schema in (declared, *described) for name in columns if name in schema
        ]
        wanted = {*columns, *(size for feature in given for size in named_dimensions(feature))}

    def is_open(name: str) -> bool:
        return name not in declared and (wanted is None or name in wanted)

    try:
        features = merge_schemas(
            {n: f for n, f in each.items() if is_open(n)} for each in described
        )
    except SchemaError as error:
        path = str(files.manifests[-1].location)
        raise located(caused_by(error, "the manifests disagree"), path=path) from None
    names, sampled = [name for schema in described for name in schema], False
    foreign = [s for s in files.shards if s.manifest is None or s.manifest.features is None]
    if foreign and (wanted is None or not wanted <= {*declared, *features}):
        survey, sampled = _survey(foreign, files.options, exhaustive)
        inferred = survey.features(lambda n: is_open(n) and n not in features)
        for name, feature in _as_in_other_splits(inferred, files).items():
            features[name] = replace(feature, optional=True) if described else feature
        names += survey.names()
    features.update(as_declared(declared, merge_meanings(described, declared)))
    check_names(columns or (), sorted({*names, *features}), files.shards[0].location)
    ordered = {
        n: features[n]
        for n in [*names, *features]
        if n in features and (wanted is None or n in wanted)
    }
    check_dimensions(ordered)
    return FoundSchema(ordered, sampled)


def _as_in_other_splits(features: dict[str, Feature], files: ShardSet) -> dict[str, Feature]:
    """Widen the features that were inferred from one split, so that they hold its sisters too.

    A feature that another split lacks altogether, as a test set may lack labels, stays as it is.
    """
    widest = dict(features)
    for shards in _other_splits(files):
        with contextlib.suppress(OSError, TFRecordError):  # That split's own reader reports it.
            for name, other in (
                _survey(shards, files.options, False)[0].features(features.__contains__).items()
            ):
                with contextlib.suppress(SchemaError):
                    widest[name] = common_inferred(widest[name], other)
    return widest


def _other_splits(files: ShardSet) -> list[list[Shard]]:
    """Return the shards that have no manifest in each of the folder's first few other splits."""
    if files.split is None or len(files.named) != 1:
        return []
    own, others = {shard.location.path for shard in files.shards}, []
    discovery = Discovery(lambda damage: None, None, quiet=True)
    with contextlib.suppress(OSError, ValueError):
        splits = discovery.splits_of(files.named[0])
        for name in islice(splits.files, _MOST_SISTERS):
            with contextlib.suppress(OSError, TFRecordError):
                shards = discovery.of_split(splits, name, asked_for=True)
                others.append([s for s in shards if not s.manifest and s.location.path not in own])
    return [shards for shards in others if shards]


def _survey(
    shards: list[Shard], options: ReadOptions, exhaustive: bool
) -> tuple[RecordSurvey, bool]:
    """Read everything if it is small, and otherwise pieces from across the files."""
    sampler = _Sampler(options)
    budget, unread = (2**63 if exhaustive else limits.inference_bytes), list(reversed(shards))
    if exhaustive or _fit_in(shards, budget):  # Compressed ones may still turn out not to.
        while unread and sampler.read_start(unread[-1], budget - sampler.bytes_read):
            unread.pop()
    if unread:
        places = np.linspace(len(unread) - 1, 0, min(len(unread), _SAMPLED_FILES)).astype(int)
        pieces = max(_SAMPLED_PLACES // len(places), 1)
        size = max(limits.inference_bytes // 4 // (len(places) * pieces), 1)
        for place in places.tolist():
            sampler.read_start(unread[place], size, -(-_LEAST_RECORDS // len(places)))
            sampler.read_inside(unread[place], pieces - 1, size)
    if sampler.damage and not sampler.bytes_read and not options.salvage:
        raise error_for(sampler.damage)
    return sampler.survey, bool(unread)


def _fit_in(shards: list[Shard], budget: int) -> bool:
    for shard in shards:
        budget -= shard.stored_bytes()
        if budget < 0:
            return False
    return True


class _Sampler:
    """Infers features from a part of the records.

    It ignores damage, which reading reports later.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self.survey = RecordSurvey()
        self.bytes_read = self._longest = 0
        self.damage: Damage | None = None

    def read_start(self, shard: Shard, budget: int, least_records: int = 0) -> bool:
        """Survey a file from its start. Return True if it ended within the budget."""
        with contextlib.closing(shard.read(self._options, min(max(budget, 2**12), 2**21))) as items:
            for item in items:
                if isinstance(item, Damage):
                    self.damage = self.damage or item
                    continue
                self.survey.add(item.frames, str(shard.location), item.record)
                size = int(item.frames.lengths.sum()) + FRAME_OVERHEAD * len(item.frames)
                self._longest = max(self._longest, int(item.frames.lengths.max()))
                self.bytes_read, budget = self.bytes_read + size, budget - size
                if budget < 0 and item.record + len(item.frames) >= least_records:
                    return False
        return True

    def read_inside(self, shard: Shard, pieces: int, size: int) -> None:
        # Only where records are far smaller than a piece, which then cannot lie inside one.
        if 4 * self._longest < size < shard.stored_bytes():
            for frames in _pieces_of(shard, pieces, size):
                self.survey.add(frames, str(shard.location), None)


def _pieces_of(shard: Shard, pieces: int, size: int) -> Iterator[Spans]:
    """Yield runs of frames from evenly spaced places in a plain file, the last at its end."""
    offsets = np.linspace(0, shard.stored_bytes() - size, pieces + 1).astype(np.int64)[1:]
    with shard.open() as file:
        for offset in offsets.reshape(-1, 1):
            data = new_buffer(size)
            if not shard.location.read_ranges(file, offset, np.array([size]), data):
                return
            for reach in (size // 64, size // 2):
                if len(headers := find_headers(data, 0, reach)):
                    frames = find_frames(data, int(headers[0]), size)
                    if len(frames) and frames.ends[-1] > size // 2 and check_frames(frames).all():
                        yield frames
                    break
