"""`assert_round_trip` with the user's writer and reader."""

import runpy

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ROOT
from tfrecord_lite import Feature, testing

LISTS = Feature("int32", (None, None), encoding="steps")


def check(feature, wrote, read):
    testing.assert_round_trip({"x": feature}, {"x": [wrote]}, read=lambda path: [{"x": read}])


@pytest.mark.parametrize(
    ("feature", "wrote", "read"),
    [
        (Feature("int8", (2,)), [1, 2], np.int64([1, 2])),
        (Feature("float32"), np.float32(0.1), float(np.float32(0.1))),
        (Feature("float16"), np.float16("nan"), np.float32("nan")),
        (Feature("bool"), True, 1),
        (Feature("str", (None,)), ["\u00e9"], [b"\xc3\xa9"]),
        (Feature("M8[s]"), np.datetime64(7, "s"), 7),
        (Feature("int8", (None, 2)), np.zeros((0, 2), "i1"), []),
        (Feature("int8", default=3), None, 3),
        (LISTS, [[1], []], [[1], []]),
    ],
)
def test_a_reader_may_give_a_wider_dtype_and_text_as_bytes(feature, wrote, read):
    check(feature, wrote, read)


@pytest.mark.parametrize(
    ("feature", "wrote", "read", "words"),
    [
        (Feature("float64"), 0.1, np.float32(0.1), "wrote 0.1, read 0.10000000149"),
        (Feature("float32"), -0.0, 0.0, "wrote -0.0, read 0.0"),
        (Feature("int64"), 2**53 + 1, float(2**53), "wrote 9007199254740993"),
        (Feature("uint64"), 2**63 + 1, np.int64(2**63 - 1), "wrote 9223372036854775809"),
        (Feature("int8"), 1, [1], r"in shape: \(\) and \(1,\)"),
        (Feature("int8", (2, 2)), [[1, 2], [3, 4]], [[1, 2], [9, 4]], r"at \[1, 0\]: 3 and 9"),
        (Feature("int8", (2, 2)), [[1, 2], [3, 4]], np.arange(1, 5), "in shape"),
        (Feature("bytes"), b"a\0", np.array(b"a\0"), "from byte 1 on, of 2 and 1"),
        (Feature("str"), "1", 1, "wrote '1', read 1"),
        (Feature("int8", optional=True), None, 0, "wrote no value, read 0"),
        (Feature("int8", (None,), optional=True), [], None, r"wrote \[\], read no value"),
        (LISTS, [[1], [2, 3]], [[1, 0], [2, 3]], r"at \[0\] from item 1 on"),
    ],
)
def test_but_no_other_value_or_shape(feature, wrote, read, words):
    with pytest.raises(AssertionError, match=f"record 0, feature 'x': .*{words}"):
        check(feature, wrote, read)


def test_a_writer_alone_and_the_number_of_records():
    def write(path, rows, change=dict):
        with tfr.RecordWriter(path, compression="gzip") as writer:
            for row in rows:
                writer.write(tfr.encode_example(change(row)))
                row.clear()

    schema, data = {"x": Feature("int8")}, [{"x": 1}, {"x": 2}]
    testing.assert_round_trip(schema, data, write=write)
    for writer, words in [
        (lambda path, rows: write(path, rows[:1]), "2 records were written, and 1 were read"),
        (lambda path, rows: write(path, rows, lambda row: {"y": 1}), "record 0, feature 'x'"),
    ]:
        with pytest.raises(AssertionError, match=words):
            testing.assert_round_trip(schema, data, write=writer)
    with pytest.raises(TypeError, match="is for our writer"):
        testing.assert_round_trip(schema, data, write=write, compression="gzip")


def test_a_named_dimension_may_come_from_its_array():
    schema = {"image": Feature("uint8", ("h", 3)), "h": Feature("int32")}
    testing.assert_round_trip(schema, {"image": [np.zeros((4, 3), np.uint8)]})


def test_tensorflows_values(tf):
    check(Feature("str"), "a", tf.constant("a"))
    check(Feature("int8", (None,)), [0, 2], tf.RaggedTensor.from_tensor([[0, 2]])[0])
    ragged = tf.ragged.constant([[1], [], [0, 3], []])
    for value in (ragged, ragged.to_sparse()):
        check(LISTS, [[1], [], [0, 3], []], value)
        with pytest.raises(AssertionError, match=r"at \[2, 1\]: 4 and 3"):
            check(LISTS, [[1], [], [0, 4], []], value)


@pytest.mark.framework
def test_torchs_values():
    torch = pytest.importorskip("torch")
    for value in (torch.tensor([0.5, 0], requires_grad=True), torch.tensor([0.5, 0]).to_sparse()):
        check(Feature("float16", (2,)), [0.5, 0], value)
    check(LISTS, [[1], [2, 3]], [torch.tensor([1]), torch.tensor([2, 3])])


@pytest.mark.docs
def test_the_example_passes_and_can_fail(tf):
    example = runpy.run_path(str(ROOT / "examples/test_tensorflow_records.py"))
    example["test_records_come_back_unchanged"]()
    with pytest.raises(AssertionError, match="feature 'title'"):
        testing.assert_round_trip(
            example["SCHEMA"],
            [{"tokens": [], "title": b"a\0", "scores": [1, 2, 3], "label": 0}],
            write=lambda path, rows: example["write_records"](path, [rows[0] | {"title": b"a"}]),
            read=example["read_records"],
        )


def test_schema_from_spec(tf):
    from tfrecord_lite.tensorflow import feature_spec, schema_from_spec

    context = {
        "id": Feature("int64"),
        "grid": Feature("float32", (2, 3), default=np.ones((2, 3))),
        "name": Feature("bytes", default=b"\xff"),
        "ids": Feature("int64", (None,)),
    }
    for schema in (context, context | {"s": Feature("bytes", (None, None), encoding="steps")}):
        assert schema_from_spec(feature_spec(schema)) == schema
    io, ragged = tf.io, tf.io.RaggedFeature
    spec = {
        "a": io.FixedLenFeature([2], tf.string, ["x", "\u00e9"]),
        "b": io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True),
        "c": ragged(tf.float32, "values", [ragged.RowLengths("lengths")]),
        "d": ragged(tf.int64, partitions=[ragged.UniformRowLength(3)]),
        "e": io.SparseFeature("places", "weights", tf.float32, 9),
    }
    steps = {"f": io.FixedLenSequenceFeature([4], tf.float32), "g": io.VarLenFeature(tf.int64)}
    assert schema_from_spec((spec, steps)) == {
        "a": Feature("bytes", 2, default=[b"x", b"\xc3\xa9"]),
        "b": Feature("int64", (None, 2)),
        "d": Feature("int64", (None, 3)),
        **dict.fromkeys(["values", "weights"], Feature("float32", (None,))),
        **dict.fromkeys(["lengths", "places"], Feature("int64", (None,))),
        "f": Feature("float32", (None, 4), encoding="steps"),
        "g": Feature("int64", (None, None), encoding="steps"),
    }
    for wrong in (io.FixedLenFeature([], tf.int32), io.FixedLenFeature([None], tf.int64), "int"):
        with pytest.raises(tfr.SchemaError, match="feature 'x'"):
            schema_from_spec({"x": wrong})


def test_a_reader_may_mask_what_is_missing_and_fill_one_buffer_again():
    def read(path):
        values = np.ma.zeros(1, int)
        for values[0] in (1, np.ma.masked, 2):
            yield {"x": values}

    schema = {"x": Feature("int64", 1, optional=True)}
    testing.assert_round_trip(schema, {"x": [[1], None, [2]]}, read=read)
