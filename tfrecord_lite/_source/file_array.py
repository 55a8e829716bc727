"""Arrays in files as columns that pickle, so that each worker reads its own rows."""

from __future__ import annotations

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import reduce
from typing import IO, TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from .._codec.buffers import Array
from .._errors import SchemaError, located
from .._limits import MAX_MESSAGE_BYTES, check_limit
from .._storage.fs.local import Location
from .base import FileColumn

if TYPE_CHECKING:
    from zipfile import ZipFile

_Value = TypeVar("_Value")
_File = TypeVar("_File", bound="IO[bytes] | ZipFile")

Field = tuple[str, ...]  # The path to a field of a structured array. Empty for the whole.


class PerThread(threading.local):
    """A cache of open files and cursors, of which each thread and process has its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return PerThread, ()

    @property
    def values(self) -> dict[str, Any]:
        if vars(self).get("process") != os.getpid():
            vars(self).update(process=os.getpid(), held={})
        held: dict[str, Any] = vars(self)["held"]
        return held

    def get(self, name: str, make: Callable[[], _Value], key: object = None) -> _Value:
        """Return the value cached as `name`. Call `make` if it is absent or `key` changed."""
        values = self.values
        if name not in values or values[name][0] != key:
            values.pop(name, None)  # Free the old value first, since it may be large.
            values[name] = key, make()
        value: _Value = values[name][1]
        return value


class OwnedFile(Generic[_File]):
    """An open file that is closed when this object is freed, even from a reference cycle."""

    def __init__(self, file: _File) -> None:
        self.file: _File = file
        weakref.finalize(self, file.close)


class Scratch(OwnedFile[IO[bytes]]):
    """A temporary file with no name."""

    def __init__(self) -> None:
        super().__init__(tempfile.TemporaryFile())  # noqa: SIM115


class StoredArray:
    """An array whose first axis runs over the records. Its fields, if any, share each read."""

    seek_rows = 1
    is_readable_elsewhere = True

    def __init__(self, location: Location, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.location, self.shape, self.dtype = location, shape, dtype
        self.fields: list[str] = []  # The top-level fields that the columns use.
        self.columns = 0
        self.held = PerThread()

    @property
    def row_bytes(self) -> int:
        """The bytes of memory that reading one row takes."""
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def check_header(self, name: str, unwritten_bytes: int = 0) -> None:
        """Refuse a shape that is past the limits. A few bytes of header can claim any size."""
        try:
            if self.row_bytes > MAX_MESSAGE_BYTES:
                raise SchemaError(
                    f"each row of {self.shape} takes {self.row_bytes:,} bytes, and a record holds "
                    "at most 2 GiB. The first axis must run over the records."
                )
            if not self.row_bytes:
                unwritten_bytes = 16 * self.shape[0]  # Each record has a frame all the same.
            what = f"its shape, {self.shape}, claims {{}} bytes that the file does not hold"
            check_limit("unwritten_bytes", unwritten_bytes, what)
        except SchemaError as error:
            raise located(error, path=str(self.location), feature=name) from None

    def read(self, start: int, stop: int) -> Array:
        raise NotImplementedError

    def dtype_of(self, field: Field) -> np.dtype[Any]:
        return reduce(lambda dtype, name: dtype.base[name], field, self.dtype)

    def values(self, start: int, stop: int, field: Field) -> Array:
        if not field:
            return self.read(start, stop)
        rows = self.held.get("rows", lambda: self.read(start, stop), (start, stop))
        return reduce(lambda array, name: array[name], field, rows)

    def varies(self, field: Field) -> bool:
        """Tell whether the field holds variable-length lists."""
        return False

    def fingerprint(self) -> str | None:
        raise NotImplementedError


class ArrayColumn(FileColumn):
    """An array, or one field of a structured one."""

    def __init__(self, array: StoredArray, field: Field = ()) -> None:
        self.array, self._field = array, field
        self.dtype = array.dtype_of(field)
        self.seek_rows, self.is_readable_elsewhere = array.seek_rows, array.is_readable_elsewhere
        self.is_uniform = not array.varies(field)
        if self.dtype.hasobject and self.is_uniform:  # Strings are mostly short.
            self.max_rows_per_read *= 8
        array.fields += [name for name in field[:1] if name not in array.fields]
        array.columns += 1

    @property
    def row_bytes(self) -> int | None:  # type: ignore[override]
        share = self.array.row_bytes // self.array.columns
        return None if self.dtype.hasobject else share

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (
            super().__reduce_ex__(protocol)
            if self.is_readable_elsewhere
            else (np.asarray, (self[:],))
        )

    def __len__(self) -> int:
        return self.array.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        return self.array.values(start, stop, self._field)

    def fingerprint(self) -> object:
        known = self.array.fingerprint()
        return known and [known, self._field]
