"""Batch equals row by row equals the protobuf runtime, and the batch path stays vectorised."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import COMPRESSIONS, assert_same_rows, by_protobuf, plain, refuse, reordered
from tfrecord_lite import Feature, testing
from tfrecord_lite._codec import varints
from tfrecord_lite._codec.scan import any_order
from tfrecord_lite._codec.spans import Spans
from tfrecord_lite._encoding.decoder import Decoder
from tfrecord_lite._encoding.encoder import Encoder
from tfrecord_lite._encoding.locate import Locator
from tfrecord_lite._schema.column import rows_of
from tfrecord_lite.compat import train


@given(testing.schemas(), st.data(), st.sampled_from(COMPRESSIONS), st.integers(1, 30))
def test_whole_datasets_round_trip(schema, data, compression, shard_records):
    columns = data.draw(testing.columns(schema, max_size=12))
    testing.assert_round_trip(schema, columns, compression=compression, shard_records=shard_records)
    assert tfr.Schema.from_json(schema.to_json()) == schema


@given(testing.schemas(), st.data(), st.randoms(use_true_random=True), st.booleans())
def test_any_key_order_and_any_block_boundary(schema, data, random, shuffle_keys):
    rows = data.draw(st.lists(testing.rows(schema), min_size=1, max_size=5))
    records = [schema.encode(row) for row in random.choices(rows, k=random.randint(7, 70))]
    given = [reordered(record, random) for record in records] if shuffle_keys else records
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(any_order, "_ENTRIES_AT_ONCE", random.randint(1, 100))
        # Long lists would make very many of the smallest pieces.
        piece_bytes = random.randint(8, 100) + sum(map(len, records)) // 2000
        patch.setattr(varints, "_PIECE_BYTES", piece_bytes)
        patch.setattr(Decoder, "_decode_rows", refuse)
        patch.setattr(any_order, "canonical_form", refuse)
        patch.setattr("tfrecord_lite._encoding.decoder._FEW_RECORDS", 0)
        batch = schema.decode_batch(given)
        encoded = schema.encode_batch(batch)
    expected = [schema.decode(record) for record in records]
    assert_same_rows(rows_of(batch, len(given)), expected)
    assert_same_rows([schema.decode(record) for record in encoded], expected)


@pytest.mark.parametrize("count", [0, 1, 15, 16, 500, 2047, 2048])
@pytest.mark.parametrize("bits", [7, 28, 29, 63, 64])
def test_a_rows_ints_equal_protobuf_at_any_count_and_width(count, bits):
    edges = [edge for power in range(min(bits, 63)) for edge in (2**power - 1, 2**power)]
    edges += [2**bits - 1] if bits < 64 else [-1, -(2**63), 2**63 - 1]
    values = np.random.default_rng(count).choice(np.array(edges, np.int64), count)
    values[:1] = edges[-1]
    ids = train.Feature(int64_list=train.Int64List(value=values.tolist()))
    expected = train.Example(features=train.Features(feature={"ids": ids}))
    schema = tfr.Schema({"ids": tfr.Feature("int64", (None,))})
    assert schema.encode({"ids": values}) == expected.SerializeToString()


@pytest.mark.parametrize("shuffle_keys", [False, True])
@pytest.mark.parametrize("prefix", ["", "a/long/common/prefix/" * 3, "x" * 200])
def test_a_wide_table_equals_protobuf(monkeypatch, shuffle_keys, prefix):
    random, count = np.random.default_rng(0), 300
    columns = {}
    for bits in (6, 13, 27, 40, 55, 62):
        numbers = random.integers(0, 2 ** random.integers(1, bits + 1, count))
        columns[f"i{bits}"], columns[f"negative{bits}"] = numbers, -numbers
    columns["f"] = random.random((count, 3), np.float32)
    columns["s"] = [random.bytes(size) for size in random.integers(0, 200, count)]
    columns["pixels"] = [[bytes([n]) for n in random.bytes(50)] for _ in range(count)]
    columns["tokens"] = [
        random.integers(-5, 50_000, size) for size in random.integers(0, 90, count)
    ]
    if shuffle_keys:
        columns["some"] = np.ma.array(np.arange(count), mask=random.random(count) < 0.3)
    columns = {prefix + name: column for name, column in columns.items()}
    schema = tfr.Schema.infer(columns)
    monkeypatch.setattr(Encoder, "_build_by_rows", refuse)
    monkeypatch.setattr(Decoder, "_decode_rows", refuse)
    records = schema.encode_batch(columns)
    if shuffle_keys:
        records = [reordered(record, random) for record in records]
    elif len(prefix) < 100:
        monkeypatch.setattr(Locator, "in_any_order", refuse)
    rows = plain(rows_of(schema.decode_batch(records), count))
    assert rows == plain(rows_of(columns, count))
    for row, record in zip(rows, records, strict=True):
        lists = {n: v if isinstance(v, list) else [v] for n, v in row.items() if v is not None}
        assert lists == by_protobuf(record)


@given(
    st.lists(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)), min_size=7),
    st.integers(8, 100),
    st.sampled_from([0, 127, 128]),
)
def test_long_lists_are_decoded_where_they_lie(lists, piece_bytes, filler):
    """One long list makes the gaps worth passing over. They hold bytes that could be varints."""
    lists = [*lists[:3], [filler] * 400 * len(lists), *lists[3:]]
    schema = tfr.Schema({"a": Feature("int64", (None,)), "b": Feature("float32")})
    records = schema.encode_batch({"a": lists, "b": np.full(len(lists), -1, "f4")})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(varints, "_PIECE_BYTES", piece_bytes)
        patch.setattr(Spans, "packed", refuse)
        found = schema.decode_batch(records)["a"].tolist()
    assert found == lists == [by_protobuf(record)["a"] for record in records]


def test_a_list_that_runs_on_into_a_gap_is_an_error():
    schema = tfr.Schema({"a": Feature("int64", (None,))})
    records = schema.encode_batch({"a": [[300] * 200] * 10})
    records[5] = records[5][:-1] + b"\x82"
    with pytest.raises(tfr.DecodeError, match="record 5"):
        schema.decode_batch(records)


@pytest.mark.parametrize("sizes", [[0], [3], [0, 1, 2], [5, 900], [1500]])
def test_strings_keep_their_zeros(sizes):
    random = np.random.default_rng(0)
    strings = [bytes(random.integers(0, 2, size, np.uint8)) for size in random.choice(sizes, 400)]
    columns = {"one": strings[:200], "two": list(zip(strings[::2], strings[1::2], strict=True))}
    schema = tfr.Schema({"one": Feature("bytes"), "two": Feature("bytes", (2,))})
    assert plain(schema.decode_batch(schema.encode_batch(columns))) == plain(columns)


@pytest.mark.parametrize("shuffle", [False, True])
def test_pixels_as_strings_fill_batches_from_several_blocks(tmp_path, shuffle):
    pixels = np.random.default_rng(0).integers(0, 3, (40, 20, 10, 1), np.uint8)
    strings = pixels.view("V1")[..., 0].astype(object)
    strings[25, 3, 3] = b"longer"
    schema = {"pixels": Feature("bytes", (20, 10)), "id": Feature("int64")}
    padding = np.zeros((40, 2000), "f4")  # So that the shards are not merged into one block.
    columns = {"pixels": strings, "id": np.arange(40), "padding": padding}
    dataset = tfr.write(tmp_path, columns, schema=schema, shard_records=11)
    for batch in dataset.batches(7, shuffle=shuffle, seed=0):
        assert batch["pixels"].tolist() == strings[batch["id"]].tolist()
    assert plain([row["pixels"] for row in dataset]) == strings.tolist()


def test_a_few_odd_records_do_not_slow_the_rest(monkeypatch):
    schema = tfr.Schema({"a": Feature("int64", (None,))})
    records = schema.encode_batch({"a": [[n] for n in range(100)]})
    records[10] = bytes.fromhex("0a0d0a0b0a016112061a0408010802")  # Not packed.
    records[20] += records[21]  # The later key wins.
    records[30] += b"\x48\x01"  # An unknown field.
    monkeypatch.setattr(Decoder, "_decode_rows", refuse)
    assert schema.decode_batch(records)["a"].tolist() == [by_protobuf(r)["a"] for r in records]


def test_every_record_may_have_keys_of_its_own():
    records = [tfr.encode_example({"id": n, f"word {n}": 1.0}) for n in range(3000)]
    assert tfr.Schema({"id": Feature("int64")}).decode_batch(records)["id"].tolist() == [
        *range(3000)
    ]


@pytest.mark.parametrize("count", [1, 40])
def test_the_type_of_a_column_follows_the_schema(count):
    schema = tfr.Schema(
        {
            "fixed": Feature("uint8", (2,)),
            "ragged": Feature("int32", (None, 2), optional=True),
            "grid": Feature("float32", (None, None), optional=True),
            "text": Feature("str", optional=True),
            "masked": Feature("int64", (2,), optional=True),
            "filled": Feature("float32", (2,), default=7),
        }
    )
    full = {"fixed": [1, 2], "ragged": [[1, 2]], "grid": [[0.5]], "text": "a", "masked": [3, 4]}
    batch = schema.decode_batch([schema.encode(full), schema.encode({"fixed": [5, 6]})] * count)
    assert (type(batch["fixed"]), batch["fixed"].dtype) == (np.ndarray, np.uint8)
    assert batch["ragged"].tolist()[:2] == [[[1, 2]], []]
    assert (batch["grid"].shape, plain(batch["grid"][:2])) == ((2 * count,), [[[0.5]], None])
    assert (batch["text"].dtype, batch["text"][:2].tolist()) == (object, ["a", None])
    assert batch["filled"][:2].tolist() == [[7, 7], [7, 7]]
    assert type(batch["masked"]) is np.ma.MaskedArray
    assert batch["masked"][:2].tolist() == [[3, 4], [None, None]]
    assert (batch["masked"].sum(), batch["masked"].filled(0)[1].tolist()) == (7 * count, [0, 0])
    batch["masked"][1] = 9
    assert batch["masked"][1].tolist() == [9, 9]
    assert type(schema.decode_batch([schema.encode(full)] * count)["masked"]) is np.ma.MaskedArray


def test_named_dimensions_are_filled_in_and_checked():
    sizes = {"h": Feature("int64"), "w": Feature("int64")}
    schema = tfr.Schema({"image": Feature("float32", ("h", "w")), **sizes})
    images = [np.ones((2, 3), "f4"), np.ones((3, 1), "f4")] * 10
    records = schema.encode_batch({"image": images})
    assert by_protobuf(records[1]) == {"image": [1, 1, 1], "h": [3], "w": [1]}
    assert plain(schema.decode_batch(records)["image"]) == plain(images)
    with pytest.raises(tfr.SchemaError, match=r"record 1, feature 'image'.*'h' is 2"):
        schema.encode_batch({"image": images, "h": [2] * 20})


def test_steps_are_feature_lists():
    schema = tfr.Schema({"s": Feature("int64", (None, 2), encoding="steps")})
    message = train.SequenceExample.FromString(schema.encode({"s": [[1, 2], [3, 4]]}))
    steps = message.feature_lists.feature_list["s"].feature
    assert [list(step.int64_list.value) for step in steps] == [[1, 2], [3, 4]]


@pytest.mark.filterwarnings("ignore::tfrecord_lite.PrecisionWarning")
def test_assert_round_trip_can_fail():
    with pytest.raises(AssertionError, match="record 0, feature 'x'"):
        testing.assert_round_trip({"x": Feature("float32")}, {"x": [0.1]})


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("dtype", ["int8", "float32", "bool", "M8[s]"])
def test_a_masked_column_is_as_numpy_s_constructor_makes_it(tmp_path, dtype, shape):
    """The decoder sets MaskedArray's private attributes itself, so a NumPy may change under it."""
    values = np.ones((40, *shape), "i1").astype(dtype)
    mask = np.zeros(values.shape, bool)
    mask[::3] = True
    dataset = tfr.write(tmp_path, {"x": np.ma.MaskedArray(values, mask)})
    ours, other = (batch["x"] for batch in dataset.batches(20))
    theirs = np.ma.MaskedArray(np.asarray(ours).copy(), mask[:20].copy())

    def assign(array):
        array[0], array[1], array.fill_value = values[0], np.ma.masked, values.flat[0]
        return array.harden_mask()

    assert {key: repr(value) for key, value in vars(ours).items()} == {
        key: repr(value) for key, value in vars(theirs).items()
    }
    for use in (
        lambda array: array,
        lambda array: (array[2:7], array[0], array.T, array.reshape(-1), array.copy()),
        lambda array: (array.max(), array.count(), array == array, array.compressed()),
        lambda array: np.ma.concatenate([array, array]),
        lambda array: pickle.loads(pickle.dumps(array)),
        assign,
    ):
        assert repr(use(ours)) == repr(use(theirs))
    assert (other.hardmask, other.mask.tolist()) == (False, mask[20:].tolist())
    assert repr(other.fill_value) == repr(np.ma.MaskedArray(values).fill_value)
