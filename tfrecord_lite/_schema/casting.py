"""Arrays to a feature's dtype, with no silent change of a value."""

from __future__ import annotations

import contextlib
import datetime
import numbers
import sys
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

import numpy as np

from .._codec.buffers import Array
from .._codec.tensor import TENSOR_DTYPES, bfloat16
from .._errors import SchemaError
from .._hints import cast_to, either, hint

DType = np.dtype[Any] | Literal["bytes", "str"]

TEXT_TYPES = (str, bytes, bytearray, memoryview)


def parse_dtype(dtype: Any) -> DType:
    name = dtype if isinstance(dtype, str) else None
    if dtype is bytes or name == "bytes":
        return "bytes"
    if dtype is str or name == "str":
        return "str"
    try:
        parsed: np.dtype[Any] = bfloat16() if name == "bfloat16" else np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError) as error:
        raise SchemaError(f"{dtype!r} is not a NumPy dtype, 'bytes' or 'str': {error}") from None
    if parsed.kind in "SUT":
        return "bytes" if parsed.kind == "S" else "str"
    if parsed.kind in "Mm" and np.datetime_data(parsed)[0] == "generic":
        raise SchemaError(f"{parsed} needs a unit, as in '{parsed}[ns]'.")
    storable = parsed.kind in "Mm" or (parsed.name in TENSOR_DTYPES and not parsed.hasobject)
    if dtype is None or not storable:
        raise SchemaError(f"a feature cannot have the dtype {dtype!r}.")
    return parsed if parsed.isnative else parsed.newbyteorder("=")


def kind_of(dtype: np.dtype[Any]) -> str:
    """Return NumPy's letter for a dtype's kind, but "f" for bfloat16, which calls itself void."""
    return "f" if dtype.kind == "V" and dtype.name == "bfloat16" else dtype.kind


def short_repr(value: object) -> str:
    if isinstance(value, TEXT_TYPES):
        value = value[:64]
    if isinstance(value, int) and value.bit_length() > 256:  # Python may refuse to print it.
        return f"an integer of {value.bit_length():,} bits"
    text = repr(value.item() if isinstance(value, np.number | np.str_ | np.bytes_) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def missing_types() -> frozenset[type]:
    """Return the types of None and of its stand-ins in NumPy and pandas. Float NaN is a value."""
    types = [type(None), type(np.ma.masked)]
    if pandas := sys.modules.get("pandas"):
        types += [type(pandas.NA), type(pandas.NaT)]
    return frozenset(types)


def is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and bool(value != value)


def nat_of(dtype: np.dtype[Any]) -> Any:
    """Return NaT in the unit of `dtype`. NumPy deprecates one that has no unit."""
    return np.array("NaT", dtype)[()]


def as_time(value: Any) -> Any:
    """Convert a time of Python's or pandas's to NumPy's, in UTC. Return anything else as it is."""
    if hasattr(value, "to_datetime64"):
        return value.to_datetime64()
    if hasattr(value, "to_timedelta64"):
        return value.to_timedelta64()
    if isinstance(value, datetime.datetime) and (offset := value.utcoffset()) is not None:
        return np.datetime64(value.replace(tzinfo=None)) - np.timedelta64(offset)
    if isinstance(value, datetime.date):
        return np.datetime64(value)
    return _as_duration(value) if isinstance(value, datetime.timedelta) else value


def _as_duration(value: datetime.timedelta) -> Any:
    """Convert to timedelta64 without NumPy's own conversion, which wraps at 292,000 years."""
    microseconds = value // datetime.timedelta.resolution
    if abs(microseconds) < 2**63:
        return np.timedelta64(microseconds, "us")
    if microseconds % 1000:
        raise SchemaError(f"no unit of timedelta64 can hold {value} exactly.")
    return np.timedelta64(microseconds // 1000, "ms")


def to_bytes_items(values: Array, dtype: DType) -> list[bytes]:
    """Return the items of a text array as bytes, in C order."""
    items: list[Any] = values.reshape(-1).tolist()
    types = set(map(type, items))
    try:
        if types <= {bytes} and dtype == "bytes":
            return items
        if types <= {str}:
            return list(map(str.encode, items))
        return [_to_bytes(item, dtype) for item in items]
    except (UnicodeEncodeError, UnicodeDecodeError) as error:
        raise SchemaError(
            f"expected text that UTF-8 can hold, found {short_repr(error.object)}."
        ) from None


def _to_bytes(item: object, dtype: DType) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, Decimal | UUID):  # Only text keeps every digit.
        return str(item).encode()
    if not isinstance(item, bytes | bytearray | memoryview):
        raise SchemaError(f"expected {dtype}, found {type(item).__name__} {short_repr(item)}.")
    if dtype == "str":
        bytes(item).decode()
    return bytes(item)


def to_strings(items: list[bytes]) -> list[str]:
    try:
        return list(map(bytes.decode, items))
    except UnicodeDecodeError as error:
        raise SchemaError(
            f"expected UTF-8 text, found {short_repr(error.object)}.",
            hint=hint(
                "{} would fit.", either("Feature('bytes')", '{"dtype": "bytes"} in --schema')
            ),
        ) from None


def cast(values: Array, dtype: np.dtype[Any]) -> Array:
    """Cast `values` to `dtype`, and refuse any change of a value but rounding to a float."""
    if values.dtype == dtype:
        return values
    if values.size == 0:
        return np.empty(values.shape, dtype)
    if values.dtype.hasobject and values.dtype.kind == "O":
        return _cast_objects(values, dtype)
    source, target = kind_of(values.dtype), kind_of(dtype)
    if source in "Mm" and source == target:
        return _cast_times(values, dtype)
    if source in "biuf" and target in "biu":
        return _cast_to_integers(values, dtype)
    if source in "biufc" and (target == "c" or (target == "f" and source != "c")):
        return _cast_to_floats(values, dtype)
    found = "text" if source in "SUT" else values.dtype
    raise SchemaError(f"expected {dtype}, found {found} {short_repr(values.flat[0])}.")


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    if dtype.kind == "b":
        return 0, 1
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _check_range(low: int, high: int, dtype: np.dtype[Any]) -> None:
    least, most = integer_range(dtype)
    if low < least or high > most:
        found = short_repr(low if low < least else high)
        raise SchemaError(f"{found} is outside the range of {dtype}, {least} to {most}.")


def _cast_to_integers(values: Array, dtype: np.dtype[Any]) -> Array:
    if kind_of(values.dtype) == "f":
        whole = np.isfinite(values) & (values == np.floor(values))
        if not whole.all():
            raise SchemaError(f"expected {dtype}, found {short_repr(values[~whole].flat[0])}.")
    if not np.can_cast(values.dtype, dtype):
        _check_range(int(values.min()), int(values.max()), dtype)
    return values.astype(dtype)


def _cast_to_floats(values: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(all="ignore"):
        result = values.astype(dtype)
    for part in (np.real, np.imag) if dtype.kind == "c" else (np.real,):
        infinite = np.isinf(part(result))
        if infinite.any() and (overflowed := infinite & ~np.isinf(part(values))).any():
            fix = hint("{} would keep it.", cast_to("float64")) if dtype.itemsize < 8 else None
            raise SchemaError(
                f"{short_repr(values[overflowed].flat[0])} is too large for {dtype}.", hint=fix
            )
    return result


def _cast_times(values: Array, dtype: np.dtype[Any]) -> Array:
    """Change the unit of times. That can wrap silently, so it is checked by changing back."""
    changed = ~np.isnat(values)
    result = np.full(values.shape, "NaT", dtype)
    # Months have no length in days, and some pairs of units have no common factor in 64 bits.
    with contextlib.suppress(OverflowError):
        if np.can_cast(values.dtype, dtype, "same_kind"):
            result = values.astype(dtype)
            changed &= result.astype(values.dtype) != values
    if changed.any():
        raise SchemaError(f"{dtype} cannot hold {values[changed].flat[0]} exactly.")
    return result


def _cast_objects(values: Array, dtype: np.dtype[Any]) -> Array:
    items = values.reshape(-1).tolist()
    if dtype.kind in "Mm":
        times = [as_time(item) for item in items]
        _expect(times, (np.datetime64, np.timedelta64), dtype)
        return np.array([cast(np.array(time), dtype) for time in times]).reshape(values.shape)
    _expect(
        items, (numbers.Complex if dtype.kind == "c" else numbers.Real, np.bool_, Decimal), dtype
    )
    if dtype.kind in "biu":
        for item in items:
            if item != item or item in (np.inf, -np.inf) or item != int(item):
                raise SchemaError(f"expected {dtype}, found {short_repr(item)}.")
        integers = [int(item) for item in items]
        _check_range(min(integers), max(integers), dtype)
        return np.array(integers, dtype).reshape(values.shape)
    try:
        wide = values.astype(np.complex128 if dtype.kind == "c" else np.float64)
    except OverflowError:
        raise SchemaError(f"an integer is too large for {dtype}.") from None
    for item in values[np.isinf(wide)].tolist():
        if isinstance(item, Decimal) and item.is_finite():
            raise SchemaError(f"{short_repr(item)} is too large for {dtype}.")
    return cast(wide, dtype)


def _expect(items: list[Any], types: tuple[type, ...], dtype: np.dtype[Any]) -> None:
    for kind in dict.fromkeys(map(type, items)):
        # NumPy counts a duration among the integers.
        if not issubclass(kind, types) or (kind is np.timedelta64 and dtype.kind != "m"):
            item = next(item for item in items if type(item) is kind)
            found = "text" if isinstance(item, TEXT_TYPES) else kind.__name__
            raise SchemaError(f"expected {dtype}, found {found} {short_repr(item)}.")


def is_whole(item: object) -> bool:
    """Tell whether a number is an integer by its type, or a decimal with no places."""
    if isinstance(item, Decimal):
        return item.as_tuple().exponent == 0
    return isinstance(item, int | np.integer)


def first_rounded(given: Array, stored: Array, *, asked_for: bool) -> tuple[Any, Any] | None:
    """Return the first value that a cast to a float changed, and what it became, or None.

    If the dtype was `asked_for`, rounding of floats is ignored. Rounding of integers, and of
    decimals in the widest float, always counts.
    """
    if given.dtype.kind in "iu" and given.size and max(-int(given.min()), given.max()) > 2**53:
        given = given.astype(object)  # NumPy would compare them as float64.
    if given.dtype.hasobject:
        widest = stored.dtype.name in ("float64", "complex128")
        for item, kept in zip(given.flat, stored.reshape(-1).tolist(), strict=True):
            if is_whole(item):
                changed = int(item) != kept
            elif isinstance(item, Decimal) and widest:
                changed = Decimal(repr(kept.real)) != item
            else:
                changed = not asked_for and item != kept
            if changed and kept == kept:
                return item, kept
    elif not asked_for or given.dtype.kind in "iu":
        differing = np.flatnonzero((stored != given) & (stored == stored))
        if len(differing):
            return given.flat[differing[0]], stored.flat[differing[0]].item()
    return None
