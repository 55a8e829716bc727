"""The errors and warnings. All of them pickle, so they cross process boundaries whole."""

from __future__ import annotations

import sys
import warnings
from types import FrameType
from typing import TypeVar

_Error = TypeVar("_Error", bound="TFRecordError")


class TFRecordError(ValueError):
    """Bad data. `path`, `record`, `offset` and `feature` give the place, where it is known."""

    def __init__(
        self,
        cause: str,
        *,
        path: str | None = None,
        record: int | None = None,
        offset: int | None = None,
        feature: str | None = None,
    ) -> None:
        super().__init__(cause)
        self.path = path
        self.record = record
        self.offset = offset
        self.feature = feature

    def __str__(self) -> str:
        place = [
            self.path,
            None if self.record is None else f"record {self.record}",
            None if self.offset is None else f"offset {self.offset}",
            None if self.feature is None else f"feature {self.feature!r}",
        ]
        where = ", ".join(part for part in place if part)
        return f"{where}: {self.args[0]}" if where else str(self.args[0])


class CorruptRecordError(TFRecordError):
    """A file is damaged or cut. `offset` is the frame's start in the uncompressed stream."""


class DecodeError(TFRecordError):
    """A sound frame holds a malformed message."""


class SchemaError(TFRecordError):
    """The data and the schema disagree."""


class PrecisionWarning(UserWarning):
    """Values were rounded to float32, and the schema did not ask for it."""


class CorruptionWarning(UserWarning):
    """Damage was passed over. The message says what was lost."""


def located(
    error: _Error,
    *,
    path: str | None = None,
    record: int | None = None,
    feature: str | None = None,
) -> _Error:
    """Add what an outer layer knows of the place.

    An error that names its file already is about some other file, such as the source of a copy,
    and stays as it is.
    """
    if error.path is None:
        error.path = path
        if record is not None:
            error.record = record
        if error.feature is None:
            error.feature = feature
    return error


def warn(warning: Warning) -> None:
    """Warn at the nearest line outside this package, however deep the call is."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("tfrecord_lite."):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
