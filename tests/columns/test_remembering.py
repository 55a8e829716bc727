"""A decoder remembers headers and layouts. What it remembers must never change what it reads."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.fuzz import by_runtime
from tests.helpers import assert_same_rows, flipped, plain, refuse, reordered
from tfrecord_lite import Feature, testing
from tfrecord_lite._codec.scan import any_order, key_cache
from tfrecord_lite._codec.wire import field
from tfrecord_lite._encoding.decoder import Decoder
from tfrecord_lite._encoding.locate import Locator
from tfrecord_lite._schema.column import rows_of
from tfrecord_lite._schema.feature import named_dimensions


@pytest.fixture(autouse=True, scope="module")
def learn_at_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(key_cache, "_COST_OF_A_REBUILD", 0)
        patch.setattr(key_cache, "_COST_FOR_EACH_HEADER", 0)
        yield


def batch_rows(schema, records):
    return plain(rows_of(schema.decode_batch(records), len(records)))


def as_lists(row):
    return {
        name: np.ravel(np.array(v, object)).tolist() for name, v in row.items() if v is not None
    }


def assert_reads_as_alone(schema, record, neighbours):
    """The record's values, which are also protobuf's, or its error, in the midst of others."""
    records = [*neighbours[:4], record, *neighbours[4:]]
    try:
        alone = plain(schema.decode(record))
    except tfr.TFRecordError as error:
        with pytest.raises(type(error), match="record 4"):
            schema.decode_batch(records)
        return
    assert batch_rows(schema, records)[4] == alone
    lists = {n: v for n, v in alone.items() if schema[n].encoding == "list"}
    assert as_lists(lists) == {n: v for n, v in by_runtime(record).items() if n in lists}


@given(testing.schemas(), st.data(), st.randoms(use_true_random=True))
def test_known_headers_give_the_same_rows(schema, data, random):
    rows = data.draw(st.lists(testing.rows(schema), min_size=2, max_size=6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Decoder, "_decode_rows", refuse)
        patch.setattr(key_cache, "_MOST_HEADERS", random.choice([3, 1000]))
        patch.setattr("tfrecord_lite._encoding.decoder._FEW_RECORDS", 0)
        for known in range(1, len(rows) + 1):
            records = [schema.encode(row) for row in random.choices(rows[:known], k=30)]
            batch = schema.decode_batch([reordered(record, random) for record in records])
            assert_same_rows(rows_of(batch, 30), list(map(schema.decode, records)))


SMALL = {
    "n": Feature("int64", optional=True),
    "wide": Feature("int64", optional=True),
    "f": Feature("float32", optional=True),
    "pair": Feature("int64", (2,), optional=True),
    "text": Feature("bytes", optional=True),
}
SMALL_ROW = {"n": 300, "wide": -2, "f": 0.5, "pair": [200, 999], "text": b"ab\0"}


def test_known_headers_are_not_taken_apart_and_hide_no_changed_bit(monkeypatch):
    schema, random = tfr.Schema(SMALL), np.random.default_rng(0)
    record = schema.encode(SMALL_ROW)
    neighbours = [reordered(record, random) for _ in range(29)] + [schema.encode({"f": 1.0})]
    expected = batch_rows(schema, neighbours)
    with monkeypatch.context() as patch:
        patch.setattr(any_order, "read_entries", refuse)
        assert batch_rows(schema, neighbours) == expected
    for bit in range(8 * len(record)):
        assert_reads_as_alone(schema, flipped(record, bit), neighbours)


def test_a_header_with_padded_lengths_is_not_trusted():
    """Its last tag lies past the bytes that are compared."""

    def padded(tag, body):
        return bytes([tag, 0x80 | len(body), 0]) + body

    def record(last_tag):
        value = padded(0x12, padded(0x1A, padded(last_tag, b"\x07")))
        return field(0x0A, field(0x0A, field(0x0A, b"n") + value))

    schema = tfr.Schema({"n": Feature("int64", (None,), optional=True), "f": SMALL["f"]})
    neighbours = [record(0x0A)] * 29 + [schema.encode({"f": 1.0})]
    assert batch_rows(schema, neighbours)[0]["n"] == [7]
    assert by_runtime(record(0x22)) == {"n": []}
    assert_reads_as_alone(schema, record(0x22), neighbours)


@given(testing.schemas(), st.data())
def test_a_layout_gives_the_same_rows(schema, data):
    records = [schema.encode(data.draw(testing.rows(schema))) for _ in range(3)]
    for first, second in itertools.product(records, repeat=2):
        schema.decode_batch([first] * 8)
        rows = [schema.decode(record) for record in (first, second)]
        assert_same_rows(rows_of(schema.decode_batch([first, second] * 4), 8), rows * 4)


@given(testing.schemas(), st.data())
def test_equal_records_need_no_table(schema, data):
    row = data.draw(testing.rows(schema))
    records = [schema.encode(row)] * 8
    expected = batch_rows(schema, records)
    has_layout = all(row.get(n) is not None and not named_dimensions(f) for n, f in schema.items())
    with pytest.MonkeyPatch.context() as patch:
        if has_layout:
            patch.setattr(Locator, "in_same_order", refuse)
            patch.setattr(Locator, "in_any_order", refuse)
        assert batch_rows(schema, records) == expected == [plain(schema.decode(records[0]))] * 8


def arrays(random, count):
    """Columns whose records are all of one layout, with values of every size of varint."""
    columns = {
        "large": random.random((count, 300), np.float32),
        "raw": random.integers(0, 256, (count, 40, 30), np.uint8),
        "tensor": random.random((count, 2, 100)),
        "small tensor": random.integers(0, 99, (count, 3), np.int16),
        "floats": random.random((count, 3), np.float32),
        "text": [random.bytes(5) for _ in range(count)],
        "flag": random.random(count) < 0.5,
        "negative": -random.integers(1, 2**62, (count, 2)),
        "unlike": random.integers([0, 200], [99, 999], (count, 2)),
    }
    for size in range(1, 10):
        columns[f"i{size}"] = random.integers(2 ** (7 * size - 7), 2 ** (7 * size) - 1, count)
    declared = {
        "tensor": Feature("float64", (2, 100), encoding="tensor"),
        "small tensor": Feature("int16", (3,), encoding="tensor", optional=True),
    }
    return tfr.Schema({**tfr.Schema.infer(columns), **declared}), columns


@pytest.mark.parametrize("shuffle", [False, True])
def test_arrays_are_cut_out_of_a_file_by_their_layout(tmp_path, monkeypatch, shuffle):
    schema, columns = arrays(np.random.default_rng(0), 100)
    dataset = tfr.write(tmp_path, columns, schema=schema, shard_records=37)
    dataset.to_numpy()
    monkeypatch.setattr(Locator, "in_same_order", refuse)
    monkeypatch.setattr(Locator, "in_any_order", refuse)
    monkeypatch.setattr(Decoder, "_decode_rows", refuse)
    batches = list(dataset.batches(16, shuffle=shuffle, seed=0))
    found = {name: np.concatenate([batch[name] for batch in batches]) for name in schema}
    order = np.argsort(found["i9"])[np.argsort(np.argsort(columns["i9"]))]
    assert plain({name: column[order] for name, column in found.items()}) == plain(columns)
    assert type(batches[0]["small tensor"]) is np.ma.MaskedArray
    assert all(each.flags.writeable and each.flags.carray for each in batches[1].values())


def test_a_layout_hides_no_changed_bit():
    features = {
        **SMALL,
        "flag": Feature("bool"),
        "large": Feature("float32", (256,)),
        "tensor": Feature("bool", (2,), encoding="tensor"),
    }
    schema, large = tfr.Schema(features), np.full(256, 1.5, "f4")
    record = schema.encode({**SMALL_ROW, "flag": True, "large": large, "tensor": [True, False]})
    inside = range(record.index(large.tobytes()) + 2, record.index(large.tobytes()) + 1022)
    for bit in range(8 * len(record)):
        if bit // 8 not in inside:
            schema.decode_batch([record] * 8)
            assert_reads_as_alone(schema, flipped(record, bit), [record] * 8)


@pytest.mark.parametrize("record", [b"", b"\x0a\x00"])
def test_records_with_no_features_can_be_decoded_twice(record):
    schema = tfr.Schema({})
    assert [schema.decode_batch([record] * 8) for _ in range(2)] == [{}, {}]


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64", "datetime64[s]", "float16"])
@pytest.mark.parametrize("width", [600, 9000])
def test_large_arrays_of_unusual_types(tmp_path, dtype, width):
    if dtype == "bfloat16":
        dtype = pytest.importorskip("ml_dtypes").bfloat16
    values = np.random.default_rng(0).integers(0, 99, (30, width)).astype(dtype)
    schema = {"x": Feature(dtype, (width,), encoding="raw")}
    dataset = tfr.write(tmp_path, {"x": values, "id": range(30)}, schema=schema, shard_records=11)
    for shuffle in (False, True):
        for batch in dataset.batches(8, shuffle=shuffle, seed=0):
            assert batch["x"].dtype == dtype
            assert batch["x"].tobytes() == values[batch["id"]].tobytes()
