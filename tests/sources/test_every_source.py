"""The same values through every source and every export: equal, or else warned of or refused."""

import csv
import datetime
import gc
import json
import math
import os
import tempfile
import warnings
from decimal import Decimal
from fractions import Fraction

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import enough_examples, plain, recorded_warnings
from tfrecord_lite import Feature, sources
from tfrecord_lite._cli import app
from tfrecord_lite.sources._detect import OPTIONS, SourceKind

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

EDGES = [sign * (2**bits + more) for bits in (24, 53, 62) for more in (0, 1) for sign in (1, -1)]
INTS = st.sampled_from([*EDGES, 2**63 - 1, -(2**63), 0]) | st.integers(-(2**63), 2**63 - 1)
FLOATS = st.floats() | st.floats(width=32) | st.sampled_from([0.5, 19.99, 1e300])
NANOSECONDS = {"D": 86400 * 10**9, "s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
TICKS = st.integers(-(2**63) + 1, 2**63 - 1) | st.integers(-(10**6), 10**6)
KINDS = {
    "int": INTS,
    "large int": st.integers(2**63 - 2, 2**64 + 2) | st.integers(0, 9),
    "float": FLOATS,
    "int or float": INTS | st.just(0.5),
    "decimal": st.decimals(-(10**6), 10**6, places=2),
    "long decimal": st.decimals(-(10**20), 10**20, places=9),
    "whole decimal": INTS.map(Decimal),
    "bool": st.booleans(),
    "datetime": st.datetimes(),
    "date": st.dates(),
    "duration": st.timedeltas() | st.just(datetime.timedelta.max),
    "any unit": st.builds(np.datetime64, TICKS, st.sampled_from(list(NANOSECONDS))),
    "text": st.text(max_size=5) | st.sampled_from(["007", "1", "NA", "NaN", "=1", " a", "a;b"]),
    "bytes": st.binary(max_size=4),
}
DTYPES = [None, None, None, "int64", "uint64", "float32", "float64", "M8[ns]", "M8[s]", "m8[us]"]


@st.composite
def columns(draw):
    values = KINDS[draw(st.sampled_from(list(KINDS)))]
    if draw(st.integers(0, 3)) == 0:
        values = st.lists(values | st.none() if draw(st.booleans()) else values, max_size=3)
    return draw(st.lists(values | st.none() if draw(st.booleans()) else values, min_size=1))


def meaning(value):
    """A value with its type taken away, and nothing else."""
    if isinstance(value, list | tfr.Ragged) or (isinstance(value, np.ndarray) and value.ndim):
        return [meaning(item) for item in value]
    if isinstance(value, datetime.timedelta):
        return "duration", value // datetime.timedelta.resolution * 1000
    if isinstance(value, datetime.date):
        value = np.datetime64(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        kind = "time" if isinstance(value, np.datetime64) else "duration"
        return kind, int(value.view("i8")) * NANOSECONDS[np.datetime_data(value.dtype)[0]]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value)
    return Fraction(value) if isinstance(value, int | float | Decimal) else value


def is_same(given, read, dtype):
    """A declared float may round a fraction, and float64 stands for the decimal that it prints."""
    if isinstance(given, list) and read is not None:
        pairs = zip(given, read, strict=False)
        return len(given) == len(read) and all(is_same(*pair, dtype) for pair in pairs)
    if isinstance(given, Decimal) and dtype == "float64" and read is not None:
        return Decimal(repr(float(read))) == given or Decimal(float(read)) == given
    has_places = isinstance(given, Decimal) and given.as_tuple().exponent
    if dtype == "float32" and (isinstance(given, float) or has_places):
        given = np.float32(float(given))
    return meaning(given) == meaning(read)


class CannotHold(Exception):
    """The format itself would change these values before we see them."""


def require(condition):
    if not condition:
        raise CannotHold


def leaves(cells):
    return [x for cell in cells for x in (cell if isinstance(cell, list) else [cell])]


def arrow(cells):
    require(len({type(x) for x in leaves(cells)} - {type(None)}) == 1)
    times = [x for x in leaves(cells) if isinstance(x, np.datetime64)]
    require(len({x.dtype for x in times}) < 2 and all(x.dtype != "M8[D]" for x in times))
    require(all(abs(x).days < 10**8 for x in leaves(cells) if isinstance(x, datetime.timedelta)))
    try:
        return pa.array(cells)
    except (pa.ArrowException, OverflowError):
        raise CannotHold from None


def array(cells):
    require(len({type(x) for x in leaves(cells)}) == 1 and None not in leaves(cells))
    require(len({np.shape(cell) for cell in cells}) == 1)
    require(len({getattr(x, "dtype", "") for x in leaves(cells)}) == 1)
    values = np.array(cells)
    require(not values.dtype.hasobject and meaning(values) == meaning(cells))
    return values


def masked(cells):
    present = array([cell for cell in cells if cell is not None])
    values = np.ma.masked_all((len(cells), *present.shape[1:]), present.dtype)
    values[[cell is not None for cell in cells]] = present
    return {"x": values}


def from_hdf5(cells):
    values = array(cells)
    require(values.dtype.kind != "U")
    with h5py.File("in.h5", "w") as file:
        file["x"] = (
            values.astype(h5py.opaque_dtype(values.dtype)) if values.dtype.kind == "M" else values
        )
    return sources.open("in.h5")


def from_npz(cells):
    np.savez_compressed("in.npz", x=array(cells))
    return sources.open("in.npz")


def from_parquet(cells):
    try:
        pq.write_table(pa.table({"x": arrow(cells)}), "in.parquet", row_group_size=3)
    except pa.ArrowException:
        raise CannotHold from None
    return sources.open("in.parquet")


def from_jsonl(cells):
    require(all(type(x) in (int, float, bool, str, type(None)) for x in leaves(cells)))
    with open("in.jsonl", "w") as file:
        file.writelines(json.dumps({"x": cell}) + "\n" for cell in cells)
    return sources.open("in.jsonl")


def from_csv(cells):
    """Text is left to the exports, since a table has no way to say that "1" is text."""
    require(
        all(
            type(x) in (int, float, bool, datetime.date, datetime.datetime, type(None))
            for x in cells
        )
    )
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows([("row", "x"), *enumerate(cells)])
    # A whole number that is past int64 is a code, unless it is declared.
    numbers = any(type(cell) is int and cell >= 2**63 for cell in cells)
    return sources.csv("in.csv", columns=["x"], dtypes={"x": "uint64"} if numbers else None)


def object_frame(cells):
    require(not any(isinstance(cell, float) and cell != cell for cell in cells))  # Missing, there.
    return pd.DataFrame({"x": pd.Series(np.fromiter(cells, object), dtype=object)})


SOURCES = {
    "lists": lambda cells: {"x": cells},
    "arrays": masked,
    "rows": lambda cells: [{"x": cell} for cell in cells],
    "generator": lambda cells: ({"x": cell} for cell in cells),
    "frame of objects": object_frame,
    "frame of Arrow": lambda cells: pd.DataFrame(
        {"x": pd.arrays.ArrowExtensionArray(arrow(cells))}
    ),
    "hdf5": from_hdf5,
    "npz": from_npz,
    "parquet": from_parquet,
    "jsonl": from_jsonl,
    "csv": from_csv,
}


def unless_told(action):
    """The values that `action` stores, or None if it warned or refused."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        try:
            return [row["x"] for row in action()]
        except (tfr.TFRecordError, UserWarning, CannotHold):
            return None


@pytest.fixture
def anew(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda: os.chdir(tempfile.mkdtemp(dir=tmp_path))


@pytest.mark.parametrize("name", SOURCES)
def test_values_arrive_as_they_were(anew, name):
    arrived = []

    @enough_examples()
    @given(columns(), st.sampled_from(DTYPES), st.sampled_from([None, dict]))
    def check(cells, dtype, transform):
        anew()
        shape = (None,) if any(isinstance(cell, list) for cell in cells) else ()
        schema = {"x": Feature(dtype, shape, optional=True)} if dtype else None
        read = unless_told(
            lambda: tfr.write("d", SOURCES[name](cells), schema=schema, transform=transform)
        )
        if read is not None:
            assert is_same(cells, read, dtype)
            arrived.append(cells)

    check()
    assert arrived, "refusing everything would pass too"


def from_npy(cells):
    np.save("x.npy", array(cells))
    return sources.open("x.npy")


@pytest.mark.parametrize(
    "make", [from_npy, from_npz, from_hdf5, from_parquet, from_jsonl, from_csv]
)
def test_a_source_in_a_reference_cycle_closes_its_files(anew, make):
    """An error's traceback makes such a cycle, and the collector frees it in no fixed order."""
    gc.collect()
    with recorded_warnings() as caught:
        cycle = [make([1, 2, 3])]
        cycle.append(cycle)
        assert len(tfr.write("d", cycle[0])) == 3
        del cycle
        gc.collect()
    assert [str(each.message) for each in caught] == []


def through(suffix):
    app(["export", "d", "-o", f"out.{suffix}"], standalone_mode=False)
    return tfr.write(f"from_{suffix}", sources.open(f"out.{suffix}"))


@pytest.mark.parametrize("suffix", ["h5", "npz", "parquet", "jsonl", "csv"])
def test_values_come_back_from_an_export(anew, suffix):
    arrived = []

    @enough_examples()
    @given(columns(), st.sampled_from([None, None, "float64", "uint64"]))
    @example([1, None, -2], None)
    @example([0.5, 1e30], None)
    def check(cells, dtype):
        anew()
        shape = (None,) if any(isinstance(cell, list) for cell in cells) else ()
        schema = {"x": Feature(dtype, shape, optional=True)} if dtype else None
        stored = unless_told(lambda: tfr.write("d", {"x": cells}, schema=schema))
        if stored is not None and (read := unless_told(lambda: through(suffix))) is not None:
            assert meaning(read) == meaning(stored)
            arrived.append(cells)

    check()
    assert len(arrived) > 3


@pytest.mark.parametrize("suffix", ["h5", "npz", "parquet"])
def test_any_schema_comes_back_from_a_binary_export(anew, suffix):
    from tfrecord_lite import testing

    refusals = ("steps of varying length", "would drop the NUL", "Parquet cannot hold", "no NaT")

    @given(st.data())
    def check(data):
        anew()
        schema = {"x": data.draw(testing.features())}
        stored = tfr.write("d", data.draw(testing.columns(schema, max_size=5)), schema=schema)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", UserWarning)
                back = through(suffix)
        except (tfr.SchemaError, UserWarning) as error:
            assert any(words in str(error) for words in refusals), error
            return
        assert plain(back) == plain(stored)
        assert [(f.dtype, f.shape) for f in back.schema.values()] == [
            (f.dtype, f.shape) for f in schema.values()
        ]

    check()


@pytest.mark.parametrize("kind", SourceKind)
def test_every_reader_takes_the_options_that_convert_relies_on(kind):
    assert OPTIONS[kind] >= {"columns", "storage_options"}
