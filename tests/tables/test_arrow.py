"""Arrow's types in, and every schema out and back."""

import datetime
import itertools
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import enough_examples, foreign_file, plain, recorded_warnings, small_chunks
from tfrecord_lite import Feature, sources, testing
from tfrecord_lite._source.any_data import as_source

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
pc = pytest.importorskip("pyarrow.compute")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

NAMES = map(str, itertools.count())
UUID = uuid.UUID(int=2**127 + 7)
GRID = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
POINT = pa.struct([("x", pa.int8()), ("tags", pa.list_(pa.string()))])


def needs_pyarrow(major):
    if int(pa.__version__.partition(".")[0]) < major:
        pytest.skip(f"could not import pyarrow {major}")


def write(data, **options):
    return tfr.write(next(NAMES), data, **options)


def stream(table, rows=1):
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(rows))


def parquet(table):
    try:
        pq.write_table(table, path := f"{next(NAMES)}.parquet", row_group_size=2)
        pq.read_table(path)
    except pa.ArrowException:
        pytest.skip("Parquet cannot hold this")
    return sources.parquet(path)


def tensors(mask=None, **options):
    kind = pa.fixed_shape_tensor(pa.uint8(), (2, 3), **options)
    rows = [None if gone else each.ravel() for each, gone in zip(GRID, mask or [0, 0], strict=True)]
    return pa.ExtensionArray.from_storage(kind, pa.array(rows, kind.storage_type))


def optional(dtype, shape=(), **options):
    return Feature(dtype, shape, optional=True, **options)


def same(cells, kind, feature):
    return lambda: pa.array(cells, kind()), {"x": (feature, cells)}


SINCE = {"uuid": 18, "bool8": 18, "json": 19}  # The release of pyarrow that added the type.
WAYS = {"table": lambda table: table, "stream": stream, "parquet": parquet}
TYPES = {
    "int": same([2**62 + 1, None], pa.int64, optional("int64")),
    "uint64": same([2**64 - 1, 0], pa.uint64, Feature("uint64")),
    "bool": same([True, None, False], pa.bool_, optional("bool")),
    "float16": (lambda: pa.array(np.float16([0.5])), {"x": (Feature("float16"), [0.5])}),
    "text": same(["é", None, ""], pa.large_string, optional("str")),
    "text that is never there": same([None, None], pa.string, optional("str")),
    "views": same(["a" * 20, None], lambda: pa.string_view(), optional("str")),
    "bytes": same([b"a\0", b"\0\0"], lambda: pa.binary(2), Feature("bytes")),
    "null": same([None], pa.null, optional("bytes")),
    "list": same([[1], None, []], lambda: pa.list_(pa.int8()), optional("int8", (None,))),
    "list view": same(
        [[1, 2], [3, 4]], lambda: pa.list_view(pa.int32()), Feature("int32", (None,))
    ),
    "list view, null": (
        lambda: pa.ListViewArray.from_arrays([0, 1], [2, 1], [1, 2], mask=pa.array([True, False])),
        {"x": (optional("int64", (None,)), [None, [2]])},
    ),
    "empty lists": same([[], []], lambda: pa.large_list(pa.string()), Feature("str", (None,))),
    "fixed text": same([["a", "b"]], lambda: pa.list_(pa.string(), 2), Feature("str", (2,))),
    "fixed, null": same([None, [1, 2]], lambda: pa.list_(pa.int32(), 2), optional("int32", (2,))),
    "fixed text, null": same([["a"], None], lambda: pa.list_(pa.string(), 1), optional("str", 1)),
    "rows of pairs": same(
        [[[1, 2]], []], lambda: pa.list_(pa.list_(pa.int32())), Feature("int32", (None, 2))
    ),
    "matrices": same(GRID.tolist(), lambda: pa.list_(pa.list_(pa.uint8())), Feature("u1", (2, 3))),
    "matrices of any size": same(
        [[[1, 2]], [[1], [2]]], lambda: pa.list_(pa.list_(pa.int32())), Feature("i4", (None, None))
    ),
    "uneven lists": same(
        [[[1], [2, 3]], [], [[4, 5]]],
        lambda: pa.list_(pa.list_(pa.int32())),
        Feature("int32", (None, None), encoding="steps"),
    ),
    "uneven three deep": same(
        [[[["a"], []], [["b", "c"]]], None],
        lambda: pa.list_(pa.list_(pa.list_(pa.string()))),
        optional("str", (None, None, None), encoding="ragged"),
    ),
    "tensor": (tensors, {"x": (Feature("uint8", (2, 3)), GRID)}),
    "tensor, null": (lambda: tensors([1, 0]), {"x": (optional("u1", (2, 3)), [None, GRID[1]])}),
    "tensor, permuted": (
        lambda: tensors(permutation=[1, 0]),
        {"x": (Feature("uint8", (3, 2)), GRID.transpose(0, 2, 1))},
    ),
    "struct": (
        lambda: pa.array([{"x": 1, "tags": ["a"]}, None], POINT),
        {"x/x": (optional("int8"), [1, None]), "x/tags": (optional("str", [None]), [["a"], None])},
    ),
    "list of structs": (
        lambda: pa.array([[{"x": 1, "tags": ["a"]}, {"x": 2, "tags": []}], []], pa.list_(POINT)),
        {
            "x/x": (Feature("int8", (None,)), [[1, 2], []]),
            "x/tags": (Feature("str", (None, None), encoding="steps"), [[["a"], []], []]),
        },
    ),
    "map": (
        lambda: pa.array([[("a", 1), ("b", 2)], None], pa.map_(pa.string(), pa.int32())),
        {
            "x/key": (optional("str", (None,)), [["a", "b"], None]),
            "x/value": (optional("int32", (None,)), [[1, 2], None]),
        },
    ),
    "dictionary": (
        lambda: pa.DictionaryArray.from_arrays([1, None, 1], ["a", "b"]),
        {"x": (optional("str"), ["b", None, "b"])},
    ),
    "runs": (lambda: pc.run_end_encode([7, 7, None]), {"x": (optional("int64"), [7, 7, None])}),
    "decimal": (
        lambda: pa.array([Decimal("0.25"), None], pa.decimal256(40, 2)),
        {"x": (optional("float32"), [0.25, None])},
    ),
    "whole decimal": same([2**62 + 1], lambda: pa.decimal128(38), Feature("int64")),
    "uuid": (
        lambda: pa.array([None, UUID.bytes], pa.uuid()),
        {"x": (optional("str"), [None, str(UUID)])},
    ),
    "json": same(['{"a": 1}'], lambda: pa.json_(), Feature("str")),
    "bool8": (lambda: pa.Bool8Array.from_numpy(np.int8([2, 0])), {"x": (Feature(bool), [1, 0])}),
    "date": same([datetime.date(1, 2, 3), None], pa.date32, optional("M8[D]")),
    "time in a zone": (
        lambda: pa.array([1], pa.timestamp("ns", "Asia/Tokyo")),
        {"x": (Feature("M8[ns]"), np.array([1], "M8[ns]"))},
    ),
    "time of day": (
        lambda: pa.array([datetime.time(1, 2), None], pa.time32("ms")),
        {"x": (optional("m8[ms]"), [datetime.timedelta(minutes=62), None])},
    ),
    "interval": (
        lambda: pa.array([(0, -1, 5)], pa.month_day_nano_interval()),
        {"x": (Feature("m8[ns]"), [5 - 86400 * 10**9])},
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", TYPES)
def test_each_type(kind, way):
    needs_pyarrow(SINCE.get(kind, 0))
    make, expected = TYPES[kind]
    array = make()
    array = pa.concat_arrays([array, array]).slice(len(array))  # So that offsets count.
    dataset = write(WAYS[way](pa.table({"x": array})))
    assert dataset.schema == {name: feature for name, (feature, _) in expected.items()}
    for name, (_, cells) in expected.items():
        assert plain([row[name] for row in dataset]) == plain(cells)


@pytest.mark.parametrize("kind", TYPES)
def test_each_type_with_no_rows_and_on_workers(kind):
    needs_pyarrow(SINCE.get(kind, 0))
    make, expected = TYPES[kind]
    table = pa.table({"x": make()})
    assert list(write(table[:0]).schema) == list(write(stream(table[:0])).schema) == list(expected)
    parts = [pickle.loads(pickle.dumps(as_source(table).part(n, n + 1))) for n in range(len(table))]
    schema = write(table).schema
    assert [plain(write(part, schema=schema))[0] for part in parts] == plain(write(table))


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (lambda: pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])]), "union"),
        (lambda: pa.array([(1, 0, 0)], pa.month_day_nano_interval()), "interval.*months"),
        (lambda: pa.array([[1], [2, None]]), "record 1.*'x'.*(null|None)"),
        (lambda: pa.array([["a"], ["a", None]]), "record 1.*'x'.*(null|None)"),
        (lambda: pa.array([[{"n": 1}], [{"n": 1}, {}]]), "record 1.*'x/n'.*(null|None)"),
        (lambda: pa.array([b"\xff"]).view(pa.string()), "'x'.*cannot be read"),
    ],
)
def test_what_no_feature_holds_is_refused_by_name(array, words):
    table = pa.table({"x": array()}).append_column("y", pa.array(range(len(array()))))
    with pytest.raises(tfr.SchemaError, match=words):
        write(table)
    assert list(tfr.convert(table, "rest", drop="x").schema) == ["y"]


@pytest.mark.parametrize("way", WAYS)
def test_a_null_among_floats_is_nan(way):
    table = pa.table({"x": pa.array([[1, None], None], pa.list_(pa.float32()))})
    with pytest.warns(UserWarning, match="'x'.*read as NaN"):
        assert plain(write(WAYS[way](table))) == [{"x": [1, "nan"]}, {"x": None}]


def test_two_names_that_come_out_the_same():
    with pytest.raises(tfr.SchemaError, match="'a/b': two features"):
        write(pa.table({"a": [[{"b": 1}]], "a/b": [2]}))
    with pytest.raises(TypeError, match="one column"):
        write(pa.chunked_array([[1]]))


def test_a_stream_is_read_once_and_as_it_comes(monkeypatch):
    small_chunks(monkeypatch, 2)
    table = pa.table({"x": [1, 2, 3, 4, None]})
    assert plain(write(stream(table))) == table.to_pylist()

    def failing():
        yield from table.to_batches()
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        tfr.write("failed", pa.RecordBatchReader.from_batches(table.schema, failing()))
    with pytest.raises(TypeError, match="only once"):
        tfr.convert(stream(table), "out")


@pytest.mark.parametrize("layout", ["plain", "dictionary", "view"])
def test_chunks_stay_small_and_few(layout):
    cells = pa.array([b"a"] * 50_000 + [bytes(2**20)] * 64)
    array = cells.dictionary_encode() if layout == "dictionary" else cells
    if layout == "view":
        array = pa.array(cells.to_pylist(), pa.binary_view())
    chunks = list(as_source(pa.table({"x": array})).chunks())
    assert max(sum(map(len, chunk["x"])) for chunk in chunks) <= 2**24
    assert sum(len(chunk["x"]) for chunk in chunks) == len(cells)
    assert len(chunks) < 40


def test_rows_share_the_texts_of_a_dictionary():
    texts = pa.array(["word", None, "x" * 2**20, "word"]).dictionary_encode()
    column = next(as_source(pa.table({"x": texts})).chunks())["x"]
    assert column[0] is column[3]
    assert plain(write(pa.table({"x": texts}))) == [{"x": each} for each in texts.to_pylist()]


@pytest.mark.process
def test_workers_get_only_their_rows():
    table = pa.table({"id": np.arange(100_000), "text": ["word"] * 100_000})
    assert len(pickle.dumps(as_source(table).part(500, 510))) < 5000
    dataset = write(table, workers=2, shard_records=30_000, resume=True)
    assert pa.table(dataset).equals(table)


def has_lost_sizes(schema, dataset):
    """Lists cannot tell the sizes that follow an empty dimension."""
    cells = (row[name] for row in dataset for name, f in schema.items() if None in f.shape[1:])
    return any(0 in getattr(cell, "shape", ())[:-1] for cell in cells)


@pytest.mark.parametrize("way", WAYS)
def test_any_schema_survives(way):
    survived = []

    @enough_examples()
    @given(st.data())
    def check(data):
        schema = data.draw(testing.schemas())
        columns = data.draw(testing.columns(schema, max_size=4))
        for name in (name for name, feature in schema.items() if feature.dtype == "M8[D]"):
            schema = {**schema, name: Feature("M8[W]")}  # Arrow has no room for most days.
            columns[name] = [np.datetime64(2**62, "W")] * len(columns[name])
        stored = write(columns, schema=schema, metadata={"a": [1]})
        with recorded_warnings() as caught:
            if way == "parquet":
                tfr.export(stored, path := f"{next(NAMES)}.parquet")
                back = write(sources.open(path))
            else:
                (table := pa.table(stored)).validate(full=True)
                back = write(WAYS[way](table))
        assert all("no NaT" in str(each.message) for each in caught)
        assert (back.schema, back.metadata, plain(back)) == (schema, {"a": [1]}, plain(stored))
        has_default = any(feature.default is not None for feature in schema.values())
        if not (caught or has_default or has_lost_sizes(schema, stored)):
            survived.append(list(back.records()) == list(stored.records()))

    check()
    assert len(survived) > 20
    assert all(survived)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("shape", [(1, None, 1), (None, None, 2), (2, None, 3, 2), (2, None, 0, 2)])
def test_fixed_sizes_after_an_empty_dimension_survive(way, rows, shape):
    cells = [np.ones([size if n is None else n for n in shape], "i4") for size in (0, 2)][:rows]
    cells.append(np.ones([shape[0] or 1, 0, *shape[2:]], "i4"))
    schema = {"x": Feature("int32", shape, optional=True)}
    table = pa.table(stored := write({"x": cells}, schema=schema))
    undescribed = pa.table({"x": table["x"]})
    for back in write(WAYS[way](table)), write(WAYS[way](undescribed), schema=schema):
        assert [row["x"].shape for row in back] == [cell.shape for cell in cells]
        assert (back.schema, plain(back)) == (schema, plain(stored))


def test_what_arrow_gets():
    columns = {
        "grid": GRID,
        "tokens": tfr.Ragged([1], [0, 1, 1]),
        "pair": np.ma.array([[1, 2], [0, 0]], mask=[[0, 0], [1, 1]]),
        "text": ["a", None],
        "when": np.array([1, "NaT"], "M8[s]"),
    }
    with pytest.warns(UserWarning, match="no NaT"):
        table = pa.table(dataset := write(columns))
    assert table.schema.types == [
        pa.list_(pa.list_(pa.uint8(), 3), 2),
        pa.list_(pa.int64()),
        pa.list_(pa.int64(), 2),
        pa.string(),
        pa.timestamp("s"),
    ]
    assert table.to_pylist() == plain(dataset)
    assert np.isnat(write(table)[1]["when"])
    assert pa.schema(dataset) == table.schema
    with pytest.raises(pa.ArrowException, match="'x': Arrow cannot hold"):
        pa.table(write({"x": np.array([2**40], "M8[D]")}))


def test_views_steps_and_foreign_files_stream(tmp_path):
    dataset = write({"id": range(9)}, compression="gzip", shard_records=4)
    view = dataset.select([7, 1]).map(lambda batch: {"half": batch["id"] / 2})
    assert pa.table(view).to_pydict() == {"half": [3.5, 0.5]}
    assert pa.table(dataset[:0]).schema.types == [pa.int64()]
    wanted = pa.schema([("id", pa.int8())])
    assert pa.RecordBatchReader.from_stream(dataset, schema=wanted).read_all().schema == wanted
    file = foreign_file(tmp_path / "a.tfrecord", [{"x": [1, 2]}, {"x": [3]}])
    assert pa.table(tfr.Dataset(file)).to_pydict() == {"x": [[1, 2], [3]]}
    opened = tfr.Dataset(file, {"x": Feature("int64", (None,))})
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(pa.ArrowException, match="truncated"):
        pa.table(opened)


def test_a_note_gives_way_to_an_edit():
    table = pa.table(tfr.convert({"n": np.int8([1, 2]), "label": ["b", "a"]}, "a", label="label"))
    field = table.schema.field("n")
    floats = table.set_column(0, field.with_type(pa.float32()), pa.array([0.5, 1], pa.float32()))
    assert write(floats).schema["n"] == Feature("float32")
    with_null = write(table.set_column(0, field, pa.array([1, None], pa.int8())))
    assert (with_null.schema["n"], with_null.class_names) == (optional("i1"), {"label": ["a", "b"]})


def test_a_null_inner_list_and_gaps_among_integers_that_are_to_be_floats():
    with pytest.warns(UserWarning, match="read as an empty list"):
        assert plain(write(pa.table({"x": [[[1, 2], None]]}))) == [{"x": [[1, 2], []]}]
    options = {"cast": {"x": "float32"}, "fill_nan": 9}
    with pytest.warns(UserWarning, match="read as NaN"):
        filled = tfr.convert(pa.table({"x": [[1, None]]}), "a", **options)
    assert plain(filled) == [{"x": [1, 9]}]
