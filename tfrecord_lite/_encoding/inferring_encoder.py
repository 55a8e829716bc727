"""The one policy by which `write` and `Writer` infer features while they encode."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .._codec.builder import Builder
from .._errors import SchemaError, located
from .._hints import Hint, either, hint
from .._schema.column import Columns, cells_of
from .._schema.errors import check_dimensions, not_in_dataset
from .._schema.feature import Feature, fit_shape, is_nested, named_dimensions, replace
from .._schema.feature_json import feature_to_json
from .._schema.infer import UNTYPED, Survey, profile_column, widened
from .._schema.inputs import columns_of
from .._schema.ragged import Ragged
from .encoder import Encoder
from .rounding import Rounding


def with_dimensions(features: Mapping[str, Feature]) -> dict[str, Feature]:
    """Add the named dimensions that the data will take from the shapes of its arrays."""
    complete = dict(features)
    for feature in features.values():
        for dimension in named_dimensions(feature):
            complete.setdefault(dimension, Feature("int64", optional=feature.optional))
    check_dimensions(complete)
    return complete


class InferringEncoder:
    """Encodes rows by the `declared` features, and infers the others from the rows themselves.

    A feature gets its type from its first values, and is optional if earlier rows lacked it. With
    `widening`, later rows may add features and widen them, as far as the records so far stay
    readable. `write` needs that, since it cuts its input into chunks at arbitrary places. Without
    it, such a row is an error, which lets the caller of a `Writer` pass over it.

    `preferred` are a source's features from before a transform, kept for the columns that they
    still fit. With `appending`, the declared features are all that there may be. After an error,
    the encoder is as it was.
    """

    def __init__(
        self,
        declared: Mapping[str, Feature],
        preferred: Mapping[str, Feature] | None = None,
        *,
        widening: bool = True,
        appending: bool = False,
    ) -> None:
        self._fixed, self._preferred = dict(declared), dict(preferred or {})
        self._widening, self._appending = widening, appending
        self._survey = Survey()
        self._encoder: Encoder | None = None
        self._final: Encoder | None = None  # The encoder, once no row can change it.
        self.rounding = Rounding()

    @property
    def features(self) -> Mapping[str, Feature]:
        return self._encoder.features if self._encoder else with_dimensions(self._fixed)

    def build(self, columns: Columns, count: int, first_record: int) -> Builder:
        """Encode a chunk of `count` rows. Errors number them from `first_record`."""
        encoder, survey = self._encoder_for(columns, count, first_record)
        builder = encoder.build(columns, count, first_record)
        if count or self._encoder is None:
            self._accept(encoder, survey if count else self._survey)
        return builder

    def encode_row(self, row: Mapping[str, Any], columns: Columns | None = None) -> bytes:
        """Encode one row. `columns` is the same row as columns, if flattening has made those."""
        if self._final:
            return self._final.encode_row(row)
        encoder, survey = self._encoder_for(columns or columns_of([row]), 1, 0)
        record = encoder.encode_row(row)
        self._accept(encoder, survey)
        return record

    def _encoder_for(self, columns: Columns, count: int, first: int) -> tuple[Encoder, Survey]:
        for name in columns if self._appending else ():
            if name not in self._fixed:
                raise located(not_in_dataset(name), record=first)
        if self._preferred and count:
            self._fixed = {**_still_fitting(self._preferred, columns), **self._fixed}
            self._preferred = {}
        takes_new = self._widening or not self._survey.rows
        inferred = {
            name: column
            for name, column in columns.items()
            if name not in self._fixed and (takes_new or name in self._survey.profiles)
        }
        survey, encoder = self._survey.including(inferred, count, first), self._encoder
        if encoder is None or survey.profiles != self._survey.profiles or not self._survey.rows:
            features = {**survey.features(), **self._fixed}
            order = [*(self.features if encoder else ()), *columns, *features]
            ordered = {name: features[name] for name in order if name in features}
            encoder = Encoder(with_dimensions(ordered), self.rounding)
            self._check_widening(encoder.features, inferred, first)
        return encoder, survey

    def _accept(self, encoder: Encoder, survey: Survey) -> None:
        self._encoder, self._survey = encoder, survey
        if not self._widening and not self._final:
            self._fixed = {n: f for n, f in encoder.features.items() if f is not UNTYPED}
            untyped = {n: p for n, p in survey.profiles.items() if n not in self._fixed}
            self._survey, self._final = Survey(untyped, survey.rows), None if untyped else encoder

    def _check_widening(self, new: Mapping[str, Feature], columns: Columns, first: int) -> None:
        for name, old in self.features.items() if self._survey.rows else ():
            if (
                old is UNTYPED
                or name not in columns
                or _can_read_records_written_as(new[name], old)
            ):
                continue
            raise SchemaError(
                f"the earlier records were written as {old}, which cannot hold this one.",
                hint=hint("Declare it: {}.", _declaration(name, new[name])),
                record=first + self._first_misfit(name, old, columns),
                feature=name,
            )

    def _first_misfit(self, name: str, old: Feature, columns: Columns) -> int:
        profile = self._survey.profiles[name]
        for row, cell in enumerate(cells_of(columns[name])):
            profile = profile.merged(profile_column([cell]))
            if not _can_read_records_written_as(profile.feature(), old):
                return row
        return 0


def _declaration(name: str, feature: Feature) -> Hint:
    in_json = json.dumps({name: feature_to_json(feature)})
    return either(f"schema={{{name!r}: {feature}}}", f"{in_json} in --schema")


def _can_read_records_written_as(new: Feature, old: Feature) -> bool:
    try:
        return widened(old, new) == new
    except SchemaError:
        return False


def _still_fitting(preferred: Mapping[str, Feature], columns: Columns) -> dict[str, Feature]:
    """Return the `preferred` features whose dtype and shape these columns still have."""
    fitting = {}
    for name in preferred.keys() & columns.keys():
        feature, column = preferred[name], columns[name]
        if is_nested(feature) and any(isinstance(cell, Ragged) for cell in cells_of(column)):
            fitting[name] = feature  # Inference would take it for an uneven array.
            continue
        try:
            profile = profile_column(columns[name])
            if profile.shape is not None and profile.dtype is not None:
                if str(profile.dtype) != str(feature.dtype) or len(profile.shape) != len(
                    feature.shape
                ):
                    continue
                fit_shape(
                    tuple(-1 if size is None else int(size) for size in profile.shape), feature
                )
        except SchemaError:
            continue
        if all(dimension in columns for dimension in named_dimensions(feature)):
            optional = feature.optional or (profile.optional and feature.default is None)
            fitting[name] = replace(feature, optional=optional)
    return fitting
