"""Apply the NetCDF and MATLAB attributes of an HDF5 dataset: packing, fill values and classes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..._codec.buffers import Array
from ..._errors import SchemaError, warn
from ..._hints import hint, option
from ..._source.base import FileColumn
from ..._source.file_array import ArrayColumn
from ..._storage.fs.local import Location

_Attributes = Mapping[str, Any]
_Function = Callable[[Array], Array]

_PACKING = {"scale_factor": 1, "add_offset": 0}
_FILLS = ("_FillValue", "missing_value")
_RANGES = ("valid_range", "valid_min", "valid_max")
_DEFAULT_FILLS = {
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    **dict.fromkeys(("f4", "f8"), 15 * 2.0**119),
}
_STORED = option("conventions", False)
_FIX = hint(
    "Pass {} to get the values that are meant, or {} to accept the stored ones.",
    option("conventions", True),
    _STORED,
)


def is_bare_dimension(name_attribute: object) -> bool:
    """Recognise the empty dataset that NetCDF keeps for a dimension with no coordinates."""
    return str(name_attribute).startswith("This is a netCDF dimension but not a netCDF variable")


def _netcdf_keys(attributes: _Attributes) -> list[str]:
    """List the NetCDF attributes that make the stored values differ from the real ones."""
    keys = [key for key, neutral in _PACKING.items() if attributes.get(key, neutral) != neutral]
    keys += [key for key in _FILLS if attributes.get(key, "nan") not in ("nan", "")]
    keys += [key for key in _RANGES if key in attributes]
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


def interpreter(dataset: Any, attributes: _Attributes, apply: bool) -> _Function | None:
    """Return a function that applies NetCDF's or MATLAB's conventions, or None if none is needed.

    Without `apply`, the function keeps the values, and only warns of NetCDF's default fill value.
    """
    matlab, dtype = attributes.get("MATLAB_class"), dataset.dtype
    if apply and matlab in ("logical", "char"):
        return _matlab_text if matlab == "char" else partial(np.asarray, dtype=bool)
    # NetCDF fills what was never written even where no attribute says so.
    packed = any(key in attributes for key in _PACKING)
    implied = "DIMENSION_LIST" in dataset.attrs and "_FillValue" not in attributes
    unwritten = implied and (dtype.kind == "f" or packed) and dtype.itemsize > 1
    unwritten = unwritten and dataset.fillvalue == _DEFAULT_FILLS.get(dtype.str[1:])
    if not apply:
        return _Watcher(dataset.name, dataset.fillvalue) if unwritten and not packed else None
    if dtype.kind not in "iuf" or not (unwritten or _netcdf_keys(attributes)):
        return None
    try:
        scale, offset = (float(attributes.get(key, neutral)) for key, neutral in _PACKING.items())
        fills = [fill for key in _FILLS for fill in np.ravel(attributes.get(key, [])).tolist()]
        least, most = attributes.get("valid_range") or (
            attributes.get("valid_min", -math.inf),
            attributes.get("valid_max", math.inf),
        )
        # By the CF conventions, unpacked values have the dtype of `scale_factor` and `add_offset`.
        types = [np.asarray(dataset.attrs[key]).dtype for key in _PACKING if key in attributes]
        return _Unpacking(
            scale,
            offset,
            [float(f) if isinstance(f, str) else f for f in fills]
            + [dataset.fillvalue] * bool(unwritten),
            (float(least), float(most)),
            "_Unsigned" in _netcdf_keys(attributes),
            np.result_type(np.float32, dtype, *types),
        )
    except (TypeError, ValueError):
        raise SchemaError(f"its {' or '.join(_netcdf_keys(attributes))} is not a number.") from None


class _Watcher:
    def __init__(self, name: str, fill: Any) -> None:
        self._name, self._fill, self._has_warned = name.lstrip("/"), fill, False

    def __call__(self, stored: Array) -> Array:
        if not self._has_warned and (stored == self._fill).any():
            self._has_warned = True
            cause = f"{self._name!r} holds {self._fill:.3g}, NetCDF's mark for an unwritten cell."
            warn(UserWarning(f"{cause} {_FIX}"))
        return stored


def _matlab_text(codes: Array) -> Array:
    """Turn each row of a char matrix into a string, without MATLAB's padding."""
    rows = np.ascontiguousarray(codes, "<u2")
    text = [row.tobytes().decode("utf-16-le", "surrogatepass").rstrip(" ") for row in rows]
    return np.array(text, object)


@dataclass(frozen=True)
class _Unpacking:
    """Undoes NetCDF's packing. A fill value becomes a missing scalar, or NaN inside an array."""

    scale: float
    offset: float
    fills: list[Any]
    valid: tuple[float, float]
    unsigned: bool
    float_dtype: np.dtype[Any]

    def __call__(self, stored: Array) -> Array:
        values = stored.view(stored.dtype.str.replace("i", "u")) if self.unsigned else stored
        has_gaps = bool(self.fills) or self.valid != (-math.inf, math.inf)
        with np.errstate(over="ignore"):
            missing = (values < self.valid[0]) | (values > self.valid[1])
            for fill in self.fills:
                missing |= np.isnan(stored) if fill != fill else (stored == fill) | (values == fill)
        if (self.scale, self.offset) != (1, 0) or (has_gaps and stored.ndim > 1):
            wide = values.astype(np.float64)
            if values.dtype.kind in "iu" and (np.abs(wide[~missing]) >= 2**53).any():
                raise SchemaError(
                    "its integers are too large for floats.", hint=hint("Use {}.", _STORED)
                )
            values = (np.where(missing, 0, wide) * self.scale + self.offset).astype(
                self.float_dtype
            )
        if not has_gaps:
            return values
        if stored.ndim == 1:
            return np.ma.MaskedArray(values, missing)
        return np.where(missing, values.dtype.type("nan"), values)


class Interpreted(FileColumn):
    """A column with a function applied to each slice."""

    def __init__(self, column: ArrayColumn, function: _Function) -> None:
        self._column, self._function, self.seek_rows = column, function, column.seek_rows

    @property
    def row_bytes(self) -> int | None:  # type: ignore[override]
        growth = 8 // self._column.dtype.itemsize if isinstance(self._function, _Unpacking) else 1
        return self._column.row_bytes and self._column.row_bytes * max(growth, 1)

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, rows: slice) -> Array:
        return self._function(self._column[rows])

    def fingerprint(self) -> object:
        known = self._column.fingerprint()
        return known and [known, type(self._function).__name__]
