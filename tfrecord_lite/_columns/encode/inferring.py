"""The schema of a write in progress: declared features, and inferred ones that may still widen."""

from __future__ import annotations

from collections.abc import Mapping

from ..._codec.builder import Builder
from ..._errors import SchemaError
from ..feature import Feature, fit_shape, named_dimensions, replace
from ..forms import Columns, cells_of
from ..infer.values import UNTYPED, Survey, profile_column, widened
from .batch import Encoder
from .rounding import Rounding, check_dimensions


def with_dimensions(features: Mapping[str, Feature]) -> dict[str, Feature]:
    """Add the named dimensions that the data will take from the shapes of its arrays."""
    complete = dict(features)
    for feature in features.values():
        for dimension in named_dimensions(feature):
            complete.setdefault(dimension, Feature("int64", optional=feature.optional))
    check_dimensions(complete)
    return complete


class InferringEncoder:
    """Encodes chunks, and widens inferred features as far as written records stay readable.

    `hints` are the features of a source before a transform, kept for the columns that still fit.
    """

    def __init__(
        self,
        declared: Mapping[str, Feature],
        hints: Mapping[str, Feature] | None = None,
    ) -> None:
        self._fixed = dict(declared)
        self._hints = dict(hints or {})
        self._survey = Survey()
        self.rounding = Rounding()
        self.encoder: Encoder | None = None

    @property
    def features(self) -> Mapping[str, Feature]:
        return self.encoder.features if self.encoder else with_dimensions(self._fixed)

    def build(self, columns: Columns, count: int, first_record: int) -> Builder:
        """The records of a chunk. After an error the draft is as it was."""
        if self._hints and count:
            self._fixed = {**_fitting_hints(self._hints, columns), **self._fixed}
            self._hints = {}
        open_columns = {name: column for name, column in columns.items() if name not in self._fixed}
        survey = self._survey.including(open_columns, count, first_record)
        encoder = self.encoder
        if encoder is None or survey.profiles != self._survey.profiles or not self._survey.rows:
            features = {**survey.features(), **self._fixed}
            order = [*(self.features if encoder else ()), *columns, *features]
            ordered = {name: features[name] for name in order if name in features}
            encoder = Encoder(with_dimensions(ordered), self.rounding)
            self._check_widening(encoder.features, open_columns, first_record)
        builder = encoder.build(columns, count, first_record)
        if count or self.encoder is None:
            self.encoder, self._survey = encoder, survey if count else self._survey
        return builder

    def _check_widening(self, new: Mapping[str, Feature], columns: Columns, first: int) -> None:
        for name, old in self.features.items() if self._survey.rows else ():
            if (
                old is UNTYPED
                or name not in columns
                or _can_read_records_written_as(new[name], old)
            ):
                continue
            raise SchemaError(
                f"the earlier records were written as {old}, which cannot hold this one. "
                f"Declare it: schema={{{name!r}: {new[name]}}}.",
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


def _can_read_records_written_as(new: Feature, old: Feature) -> bool:
    try:
        return widened(old, new) == new
    except SchemaError:
        return False


def _fitting_hints(hints: Mapping[str, Feature], columns: Columns) -> dict[str, Feature]:
    fitting = {}
    for name in hints.keys() & columns.keys():
        hint = hints[name]
        try:
            profile = profile_column(columns[name])
            if profile.shape is not None and profile.dtype is not None:
                if str(profile.dtype) != str(hint.dtype) or len(profile.shape) != len(hint.shape):
                    continue
                fit_shape(tuple(-1 if size is None else int(size) for size in profile.shape), hint)
        except SchemaError:
            continue
        if all(dimension in columns for dimension in named_dimensions(hint)):
            optional = hint.optional or (profile.optional and hint.default is None)
            fitting[name] = replace(hint, optional=optional)
    return fitting
