"""The errors and warnings. All of them pickle, so they cross process boundaries whole."""

from __future__ import annotations

import re
import sys
import warnings
from types import FrameType
from typing import TypeVar

from ._hints import THIS_FEATURE, Hint, hint
from ._secrets import shown_url

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_Error = TypeVar("_Error", bound="TFRecordError")


class TFRecordError(ValueError):
    """The base of all errors about data. Its message gives the place, the cause and a hint.

    Each argument but `cause` is also an attribute, and is None where it is not known.

    Args:
        cause: What is wrong.
        path: The file or dataset.
        record: The record's number in that file, from 0.
        offset: Where the record's frame starts, in uncompressed bytes.
        feature: The feature's name.
        hint: What to do about it.

    Examples:
        >>> try:
        ...     tfr.write("out", {"x": [[], []]})
        ... except tfr.TFRecordError as error:
        ...     print(error.feature, error.hint, sep=": ")
        x: Declare it, as with Feature('int64', (None,)).
    """

    _hint: Hint | str | None = None  # An error from an old pickle has none of its own.

    def __init__(
        self,
        cause: str,
        *,
        path: str | None = None,
        record: int | None = None,
        offset: int | None = None,
        feature: str | None = None,
        hint: Hint | str | None = None,
    ) -> None:
        super().__init__(cause)
        self.path = shown_url(path) if isinstance(path, str) else path
        self.record = record
        self.offset = offset
        self.feature = feature
        self._hint = hint

    @property
    def hint(self) -> str | None:
        """What to do about it. Options are spelled as the function or command takes them."""
        return str(self._hint or "").replace(THIS_FEATURE, self.feature or "NAME") or None

    def __str__(self) -> str:
        place = [
            self.path,
            None if self.record is None else f"record {self.record}",
            None if self.offset is None else f"offset {self.offset}",
            None if self.feature is None else f"feature {self.feature!r}",
        ]
        where = ", ".join(part for part in place if part)
        return _escaped(f"{where}: {without_place(self)}" if where else without_place(self))


class CorruptRecordError(TFRecordError):
    """A file is damaged or cut short. It has the attributes of `TFRecordError`.

    Examples:
        >>> import io
        >>> try:
        ...     list(tfr.read_records(io.BytesIO(b"\\x05\\0\\0")))
        ... except tfr.CorruptRecordError as error:
        ...     print(error)
        <stream>, record 0, offset 0: truncated: a header needs 12 bytes, and 3 are left.
    """


class DecodeError(TFRecordError):
    """A record passes its checksums, but is not the message that was expected.

    Examples:
        >>> try:
        ...     tfr.decode_tensor(b"\\xff")
        ... except tfr.DecodeError as error:
        ...     print(error)
        these bytes are not a TensorProto.
    """


class SchemaError(TFRecordError):
    """The data and the schema disagree. It has the attributes of `TFRecordError`.

    Examples:
        >>> try:
        ...     tfr.Schema({"x": tfr.Feature("uint8")}).encode({"x": 300})
        ... except tfr.SchemaError as error:
        ...     print(error)
        feature 'x': 300 is outside the range of uint8, 0 to 255.
    """


class PrecisionWarning(UserWarning):
    """Values were rounded to a float, and the schema did not ask for it.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("ignore", tfr.PrecisionWarning)
        ...     print(tfr.write("out", {"x": [0.1]}).schema["x"])
        Feature('float32')
    """


class CorruptionWarning(UserWarning):
    """Damage was skipped. The message says what was lost.

    Examples:
        >>> import io, warnings
        >>> with warnings.catch_warnings(record=True) as caught:
        ...     warnings.simplefilter("always", tfr.CorruptionWarning)
        ...     list(tfr.read_records(io.BytesIO(b"\\x05\\0\\0"), on_corrupt="skip")), len(caught)
        ([], 1)
    """


def _escaped(message: str) -> str:
    """Escape the characters by which text from a file could steer a terminal."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", message)


def without_place(error: TFRecordError) -> str:
    """Return an error's cause and hint, without its path, record and feature."""
    return f"{error.args[0]} {error.hint}" if error.hint else str(error.args[0])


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
        error.path = path and shown_url(path)
        if record is not None:
            error.record = record
        if error.feature is None:
            error.feature = feature
    return error


def with_hint(error: _Error, advice: Hint | str) -> _Error:
    """Add an outer layer's advice after any that the error has."""
    error._hint = hint("{} {}", error._hint, advice) if error._hint else advice
    return error


def hinting_at(error: _Error, name: str) -> _Error:
    """Make the error's hint use `name` for its feature, as after a rename."""
    if isinstance(error._hint, Hint):
        error._hint = Hint(*(words.replace(THIS_FEATURE, name) for words in error._hint))
    return error


def fix_wording(error: TFRecordError) -> None:
    """Freeze the hint's wording, for an error that is about to leave a `worded_for` block."""
    error._hint = error.hint


def caused_by(error: _Error, problem: str) -> _Error:
    """Return a new error for `problem`, with the cause, place and hint of `error`."""
    outer = type(error)(f"{problem}: {error.args[0]}")
    vars(outer).update(vars(error))
    return outer


def warn(warning: Warning) -> None:
    """Warn at the nearest line outside this package, however deep the call is."""
    frame: FrameType | None = sys._getframe()
    level, ours = 1, ("tfrecord_lite.", "contextlib")  # It runs our context managers.
    while frame is not None and frame.f_globals.get("__name__", "").startswith(ours):
        frame, level = frame.f_back, level + 1
    warning.args = (_escaped(str(warning)),)
    warnings.warn(warning, stacklevel=level)
