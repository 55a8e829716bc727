"""What NetCDF and MATLAB mean by the attributes that they put on an HDF5 dataset."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._columns.source import FileColumn
from .._errors import SchemaError, warn
from .._storage.location import Location
from .._storage.stored_array import ArrayColumn

_Attributes = Mapping[str, Any]

_PACKING = {"scale_factor": 1, "add_offset": 0}
_FILLS = ("_FillValue", "missing_value")
_FIX = (
    "Pass conventions=True (--conventions) to get the values that are meant, or "
    "conventions=False (--no-conventions) to accept the stored ones."
)


def is_bare_dimension(name_attribute: object) -> bool:
    """NetCDF keeps a dimension with no coordinates as a dataset that holds nothing."""
    return str(name_attribute).startswith("This is a netCDF dimension but not a netCDF variable")


def _netcdf_keys(attributes: _Attributes) -> list[str]:
    """Those that make a stored value differ from the one that is meant."""
    keys = [key for key, neutral in _PACKING.items() if attributes.get(key, neutral) != neutral]
    keys += [key for key in _FILLS if attributes.get(key, "nan") not in ("nan", "")]
    return keys + ["_Unsigned"] * (str(attributes.get("_Unsigned")).lower() == "true")


def warn_of(attributes: Mapping[str, _Attributes], location: Location) -> None:
    matlab = [
        name for name, each in attributes.items() if each.get("MATLAB_class", "struct") != "struct"
    ]
    packed = [
        f"{name!r} has {' and '.join(keys)}"
        for name, each in attributes.items()
        if (keys := _netcdf_keys(each)) and name != "/"
    ]
    if matlab:
        cause = f"MATLAB stores the axes of {matlab[:5]} in reverse, so each record is a column."
        warn(UserWarning(f"{location}: {cause} {_FIX}"))
    if packed:
        cause = f"{', '.join(packed[:5])}{', ...' * (len(packed) > 5)}, which are not applied."
        warn(UserWarning(f"{location}: {cause} {_FIX}"))


def applied(column: ArrayColumn, attributes: _Attributes) -> FileColumn:
    matlab = attributes.get("MATLAB_class")
    if matlab == "logical":
        return _Interpreted(column, partial(np.asarray, dtype=bool), 1)
    if matlab == "char":
        return _Interpreted(column, _matlab_text, 1)
    if not _netcdf_keys(attributes) or column.dtype.base.kind not in "iuf":
        return column
    try:
        scale, offset = (float(attributes.get(key, neutral)) for key, neutral in _PACKING.items())
        fills = [fill for key in _FILLS for fill in np.ravel(attributes.get(key, [])).tolist()]
        fills = [float(fill) if isinstance(fill, str) else fill for fill in fills]
    except (TypeError, ValueError):
        cause = f"its {' or '.join(_netcdf_keys(attributes))} is not a number."
        raise SchemaError(cause, path=str(column.array.location)) from None
    unpack = partial(_unpacked, scale, offset, fills, "_Unsigned" in _netcdf_keys(attributes))
    return _Interpreted(column, unpack, 8 // column.dtype.base.itemsize)


def _matlab_text(codes: Array) -> Array:
    """Each row of a char matrix is a string, which MATLAB pads with spaces."""
    rows = np.ascontiguousarray(codes, "<u2")
    text = [row.tobytes().decode("utf-16-le", "surrogatepass").rstrip(" ") for row in rows]
    return np.array(text, object)


def _unpacked(
    scale: float, offset: float, fills: list[Any], unsigned: bool, stored: Array
) -> Array:
    """A fill value is a missing value where it is a record's only one, and NaN inside an array."""
    values = stored.view(stored.dtype.str.replace("i", "u")) if unsigned else stored
    missing = np.zeros(stored.shape, bool)
    with np.errstate(over="ignore"):
        for fill in fills:
            missing |= np.isnan(stored) if fill != fill else (stored == fill) | (values == fill)
    if (scale, offset) != (1, 0) or (fills and stored.ndim > 1):
        if values.dtype.kind in "iu" and (np.abs(values[~missing].astype(float)) >= 2**53).any():
            raise SchemaError("its integers are too large for floats. Use conventions=False.")
        # As in xarray: float32 holds every count of up to 16 bits.
        narrow = values.dtype.itemsize <= 2 or values.dtype.str[1:] == "f4"
        values = (values.astype(np.float64) * scale + offset).astype("f4" if narrow else "f8")
    if not fills:
        return values
    if stored.ndim == 1:
        return np.ma.MaskedArray(values, missing)
    return np.where(missing, values.dtype.type("nan"), values)


class _Interpreted(FileColumn):
    """A column with a function applied to each slice, which makes it `growth` times as large."""

    def __init__(
        self, column: ArrayColumn, function: Callable[[Array], Array], growth: int
    ) -> None:
        self._column, self._function, self._growth = column, function, max(growth, 1)
        self.seek_rows = column.seek_rows

    @property
    def row_bytes(self) -> int | None:  # type: ignore[override]
        return self._column.row_bytes and self._column.row_bytes * self._growth

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, rows: slice) -> Array:
        return self._function(self._column[rows])

    def fingerprint(self) -> object:
        known = self._column.fingerprint()
        return known and [known, "conventions"]
