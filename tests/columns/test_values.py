"""Values arrive as they were, and a transform sees them as `batches` would give them."""

import datetime
import json
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import tfrecord_lite as tfr
from tests.helpers import plain, skip_unless_open_files_can_be_replaced, small_chunks
from tfrecord_lite import Feature, Ragged, sources


@pytest.fixture(autouse=True)
def in_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pa():
    pytest.importorskip("pyarrow.parquet")
    return pytest.importorskip("pyarrow")


def stored(data, **features):
    return [row["x"] for row in tfr.write("d", data, schema=features, overwrite=True)]


@pytest.mark.parametrize(
    "cell",
    [
        [[1], [np.ma.masked]],
        (np.ma.array([1, 2], mask=[0, 1]), np.array([1, 2])),
        pd.array([1, None]),
        [pd.Series([1.5, None], dtype="Float64")],
    ],
)
def test_no_mask_is_dropped_at_any_depth(cell):
    for encode in (lambda: stored({"x": [cell]}), lambda: tfr.encode_example({"x": cell})):
        with pytest.raises(tfr.SchemaError, match="masked"):
            encode()
    with pytest.raises(tfr.SchemaError, match="masked"):
        tfr.encode_tensor([[np.ma.array([1, 2], mask=[0, 1])]])


@pytest.mark.parametrize(
    "cell",
    [
        [np.int64(2**53 + 1), 1.0],
        [np.array([2**53 + 1]), np.array([1.0])],
        [np.uint64(2**53 + 1), np.int64(1)],
        pd.DataFrame({"a": [2**53 + 1], "b": [1.0]}),
    ],
)
def test_integers_take_no_detour_through_floats(cell):
    feature = Feature("int64", np.shape(cell))
    assert stored({"x": [cell]}, x=feature)[0].ravel().tolist() == [2**53 + 1, 1]
    with pytest.warns(tfr.PrecisionWarning, match="9007199254740993"):
        stored({"x": [cell]}, x=Feature("float64", np.shape(cell)))


def test_integers_in_text_files():
    Path("a.csv").write_text(f"x\n{2**64 - 1}\n{2**53 + 1}.0\n")
    table = sources.csv("a.csv", dtypes={"x": "uint64"})
    assert stored(table, x=Feature("uint64")) == [2**64 - 1, 2**53 + 1]
    Path("b.csv").write_text(f"x\n{2**53 + 1}\n0.5\n")
    Path("b.jsonl").write_text(f'{{"x": {2**53 + 1}}}\n{{"x": 0.5}}\n')
    for name in ("b.csv", "b.jsonl"):
        with pytest.warns(tfr.PrecisionWarning, match="9007199254740993"):
            stored(sources.open(name))


def test_decimals(pa):
    long = Decimal("12345678901234567890.123456789")
    assert stored({"x": [Decimal(2**62 + 1)]}) == [2**62 + 1]
    assert stored({"x": [long]}, x=Feature("str")) == [str(long)]
    with pytest.warns(tfr.PrecisionWarning, match="every digit"):
        stored({"x": [long]}, x=Feature("float64"))
    for precision in (10, 30):
        prices = pa.array(
            [[Decimal("19.99"), Decimal("0.07")]], pa.list_(pa.decimal128(precision, 2))
        )
        pa.parquet.write_table(pa.table({"x": prices}), "a.parquet")
        found = stored(sources.parquet("a.parquet"), x=Feature("float64", (None,)))
        assert plain(found) == [[19.99, 0.07]]


def test_times():
    far, fine = np.datetime64("9999-12-31"), np.datetime64(1, "ns")
    for cells in (
        [[far, fine]],
        [np.array([far]), np.array([fine])],
        [far, np.datetime64(1, "as")],
    ):
        with pytest.raises(tfr.SchemaError):
            stored({"x": cells})
    with pytest.raises(tfr.SchemaError, match="exactly"):
        stored({"x": [np.timedelta64(1, "M")]}, x=Feature("m8[s]"))
    with pytest.raises(tfr.SchemaError):
        stored({"x": [[np.timedelta64(1, "s"), 5]]})
    assert stored({"x": [datetime.timedelta(999_999_999)]}) == [np.timedelta64(999_999_999, "D")]
    east = datetime.timezone(datetime.timedelta(hours=2))
    assert stored({"x": [datetime.datetime(1, 1, 1, tzinfo=east)]}) == [
        np.datetime64("0000-12-31T22")
    ]


def test_old_parquet_times(pa):
    def through_int96(**columns):
        table = pa.table(columns)
        pa.parquet.write_table(
            table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False
        )
        return sources.parquet("a.parquet")

    far, fine = np.array(["9999-12-31", "0001-01-01"], "M8[us]"), np.array([1, 2], "M8[ns]")
    assert stored(through_int96(x=far)) == list(far)
    assert stored(through_int96(x=fine)) == list(fine)
    assert plain(stored(through_int96(x=[far.tolist()]))) == [far.tolist()]
    with pytest.raises(tfr.SchemaError, match="INT96"):
        through_int96(x=far, y=fine)


def test_whatever_a_generator_reuses_is_copied():
    def rows():
        inner, buffer = np.zeros(1, int), bytearray(1)
        row = {
            "late in a list": [inner, [0]],
            "in a tuple": (inner,),
            "buffers": [b"", buffer, memoryview(buffer)],
            "in objects": np.fromiter([buffer], object),
        }
        for number in range(2):
            inner[0] = buffer[0] = row["late in a list"][1][0] = number
            yield row

    first = plain(tfr.write("d", rows())[0])
    assert list(first.values()) == [[[0], [0]], [[0]], [b"", b"\0", b"\0"], [b"\0"]]


def test_missing_text_is_missing(monkeypatch):
    small_chunks(monkeypatch, 2)
    cells, expected = ["a", np.nan, np.nan, np.float32("nan")], ["a", None, None, None]
    rows = [{"x": cell} for cell in cells]
    assert stored(rows) == stored(iter(rows)) == stored(rows[::-1])[::-1] == expected
    assert stored({"x": np.full(2, np.nan)}, x=Feature("str", optional=True)) == [None, None]
    assert stored({"x": [np.nan, ["a"]]})[0] is None
    assert stored(pd.DataFrame({"x": pd.array([None], "string")})) == [None]
    assert tfr.stats(rows)["x"]["missing"] == 3
    with pytest.raises(tfr.SchemaError):
        stored({"x": [["a", np.nan]]})


def test_gaps_among_json_numbers():
    Path("a.jsonl").write_text('{"x": "n/a", "s": "n/a"}\n{"x": 2, "s": "b"}\n{"x": "", "s": ""}\n')
    dataset = tfr.write("d", sources.jsonl("a.jsonl"))
    assert plain(dataset.to_numpy()) == {"x": [None, 2, None], "s": ["n/a", "b", ""]}


ROWS = [
    {"n": 1, "gap": 0.5, "text": "a", "pair": [1, 2], "list": [1], "words": ["a", "b"]},
    {"n": 2, "gap": 1.5, "text": "b", "pair": [3, 4], "list": [2], "words": ["c", "d"]},
    {"n": 3, "gap": None, "text": None, "pair": [5, 6], "list": [3, 4], "words": ["e"]},
]


def form(column):
    values = column.values if isinstance(column, Ragged) else column
    return type(column), values.dtype.kind, values.shape[1:]


def parquet_of(rows):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = pa.Table.from_pylist(rows)
    pairs = table["pair"].cast(pa.list_(pa.int64(), 2))
    parquet.write_table(table.set_column(3, "pair", pairs), "a.parquet")
    return sources.parquet("a.parquet")


def jsonl_of(rows):
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return sources.jsonl("a.jsonl")


@pytest.mark.parametrize(
    "make",
    [
        list,
        iter,
        jsonl_of,
        parquet_of,
        lambda rows: pd.DataFrame(rows).astype({"gap": "Float64"}),
        lambda rows: tfr.write("first", rows),
        lambda rows: sources.concat([rows[:2], rows[2:]]),
    ],
)
def test_a_transform_gets_the_forms_of_batches(make):
    expected, seen = tfr.write("expected", ROWS), []

    def transform(batch):
        seen.append({name: form(column) for name, column in batch.items()})
        return batch

    result = tfr.write("d", make(ROWS), transform=transform, shard_records=1)
    assert seen == [{n: form(column) for n, column in expected.to_numpy().items()}] * len(seen)
    assert (plain(result), result.schema) == (ROWS, expected.schema)


def test_a_transform_gets_what_no_array_holds_as_objects():
    rows = [{"x": {"k": 1}, "y": 2**53 + 1}, {"x": {"k": 2}, "y": 0.5}]
    dataset = tfr.write(
        "d", rows, transform=lambda b: {"x": [x["k"] for x in b["x"]], "y": b["y"].astype(str)}
    )
    assert plain(dataset.to_numpy()) == {"x": [1, 2], "y": [str(2**53 + 1), "0.5"]}


@pytest.mark.process
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("how", ["replaced", "in memory", "unflushed", "map"])
def test_workers_read_the_open_file_and_not_its_name(how):
    if how in ("map", "replaced"):
        skip_unless_open_files_can_be_replaced()
    if how == "map":
        np.save("a.npy", np.arange(4))
        column = np.load("a.npy", mmap_mode="r")
        np.save("b.npy", np.arange(4) + 100)
        Path("b.npy").replace("a.npy")
        file = h5py.File("unused", "w")
    else:
        with h5py.File("a.h5", "w") as first, h5py.File("b.h5", "w") as second:
            first["x"], second["x"] = np.arange(4) * (how == "replaced"), np.arange(4) + 100
        core = {"driver": "core", "backing_store": False} if how == "in memory" else {}
        file = h5py.File("a.h5", "r" if how == "replaced" else "r+", **core)
        column = file["x"]
        if how == "replaced":
            Path("b.h5").replace("a.h5")
        else:
            column[:] = np.arange(4)
    with file:
        dataset = tfr.write("d", {"x": column}, workers=2, shard_records=2)
    assert dataset.to_numpy()["x"].tolist() == [0, 1, 2, 3]


@pytest.mark.process
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_h5py_view_goes_to_workers():
    with h5py.File("a.h5", "w") as file:
        file["x"] = ["a", "b", "c"]
        dataset = tfr.write("d", {"x": file["x"].asstr()}, workers=2, shard_records=2)
    assert dataset.to_numpy()["x"].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("number", ["1e999", "-1.5e-400"])
def test_a_number_that_no_float_holds(number):
    for content in (f"x\n0.0e-400\n{number}\n", f'{{"x": 0.0e-400}}\n{{"x": {number}}}'):
        Path("in").write_text(content)
        with pytest.raises(tfr.TFRecordError, match=f"(?i){number}.*no float|no float.*{number}"):
            stored(sources.open("in"))


def test_arithmetic_on_large_integers_warns(run):
    np.save("x.npy", 1_700_000_000 + np.arange(3))
    assert "--cast x=float64" in run("convert x.npy -o a --scale x=1/60").err
    assert "warning" not in run("convert x.npy -o b --scale x=1/60 --cast x=float64").err
    assert len(set(tfr.Dataset("b").to_numpy()["x"])) == 3
