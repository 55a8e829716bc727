"""Inference, and the rule that nothing changes silently."""

import datetime
import pickle
import warnings

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import plain, recorded_warnings
from tfrecord_lite import Feature, Ragged, Schema
from tfrecord_lite._codec import example
from tfrecord_lite._encoding import encoder as encode_batch


@pytest.mark.parametrize(
    ("column", "feature"),
    [
        (np.zeros((2, 3), "u1"), Feature("uint8", (3,), encoding="raw")),
        (np.zeros((2, 3), "f2"), Feature("float16", (3,), encoding="raw")),
        (np.zeros(2, "u1"), Feature("uint8", encoding="list")),
        (np.zeros((2, 3), bool), Feature("bool", (3,), encoding="list")),
        (np.zeros((2, 3), ">i4"), Feature("int32", (3,), encoding="list")),
        (np.zeros(2, "f8"), Feature("float32", encoding="list")),
        (np.zeros(2, "u8"), Feature("uint64", encoding="raw")),
        (np.zeros(2, "c16"), Feature("complex128", encoding="raw")),
        (np.zeros(2, "M8[ms]"), Feature("datetime64[ms]", encoding="list")),
        (np.zeros((0, 4), "f4"), Feature("float32", (4,))),
        (np.array(["a", "é"]), Feature("str")),
        ([b"a\0", None], Feature("bytes", optional=True)),
        ([1, 2.5], Feature("float32")),
        ([[], [1, 2]], Feature("int64", (None,))),
        ([[], [[1, 2]]], Feature("int64", (None, 2))),
        ([["a"], ["b", "c"]], Feature("str", (None,))),
        ([np.ones((1, 2), "u1"), np.ones((2, 3), "u1")], Feature("uint8", (None, None))),
        ([datetime.date(2020, 1, 2)], Feature("datetime64[D]")),
        (Ragged(np.int32([1, 2]), [0, 1, 2]), Feature("int32", (None,))),
        (np.ma.array([1, 2], mask=[0, 1]), Feature("int64", optional=True)),
    ],
)
def test_inference_and_round_trip(tmp_path, column, feature):
    assert Schema.infer({"x": column}) == {"x": feature}
    dataset = tfr.write(tmp_path, {"x": column})
    assert dataset.schema == {"x": feature}
    assert [plain(row["x"]) for row in dataset] == plain(column)


@pytest.mark.parametrize(
    ("feature", "good", "bad", "words"),
    [
        (Feature("float32"), 1.0, 1e39, "too large"),
        (Feature("float16"), 1.0, 70000.0, "too large"),
        (Feature("float32"), 1.0, "1.5", "found text"),
        (Feature("float32"), 1.0, 1j, "complex"),
        (Feature("float32"), 1.0, None, "missing"),
        (Feature("float32", (2,)), [1, 2], [1, None], "None"),
        (Feature("int64"), 1, 1.5, "1.5"),
        (Feature("int64"), 1, float("nan"), "nan"),
        (Feature("int64"), 1, 2**63, "range"),
        (Feature("int64"), 1, 2.0**63, "range"),
        (Feature("int64", (None,)), [1], b"ab", "text"),
        (Feature("uint8", (1,)), [1], [256], "range"),
        (Feature("uint32"), 1, -1, "range"),
        (Feature("uint64", encoding="list"), 1, 2**63, "range"),
        (Feature("bool"), True, 2, "range"),
        (Feature("str"), "a", b"\xff", "UTF-8"),
        (Feature("bytes"), b"a", 5, "int"),
        (Feature("M8[s]"), np.datetime64(1, "s"), np.datetime64(1, "ms"), "exactly"),
        (Feature("int64", (2, 3)), np.ones((2, 3), int), np.ones((3, 2), int), r"\(3, 2\)"),
        (Feature("int64", (None,)), [1], [[1, 2]], r"\(1, 2\)"),
        (Feature("int64", (2,)), [1, 2], np.ma.array([1, 2], mask=[0, 1]), "masked"),
    ],
)
def test_a_value_that_would_change_is_an_error(tmp_path, feature, good, bad, words):
    schema = Schema({"x": feature})
    with pytest.raises(tfr.SchemaError, match=f"feature 'x'.*{words}"):
        schema.encode({"x": bad})
    with pytest.raises(tfr.SchemaError, match=f"out, record 17, feature 'x'.*{words}"):
        tfr.write(
            tmp_path / "out", {"x": [good] * 17 + [bad, good]}, schema=schema, shard_records=5
        )
    assert list(tmp_path.iterdir()) == []


def test_large_integers_beside_floats_stay_exact():
    schema = Schema({"x": Feature("int64"), "v": Feature("int64", (None,))})
    columns = {"x": [2**60 + 1, 1.0], "v": [np.array([2**60 + 1]), np.array([1.0])]}
    batch = schema.decode_batch(schema.encode_batch(columns))
    assert plain(batch) == {"x": [2**60 + 1, 1], "v": [[2**60 + 1], [1]]}


def test_one_precision_warning_for_each_feature_that_changed(tmp_path):
    columns = {"a": np.full(9, 0.1), "b": [0.1] * 9, "exact": np.full(9, 0.5), "nan": [np.nan] * 9}
    with recorded_warnings() as caught:
        tfr.write(tmp_path / "inferred", columns, shard_records=2)
    assert sorted(str(warning.message)[:11] for warning in caught) == ["feature 'a'", "feature 'b'"]
    assert {(each.category, each.filename) for each in caught} == {(tfr.PrecisionWarning, __file__)}
    schema = {"a": Feature("float64"), "b": Feature("float32")}
    assert tfr.write(tmp_path / "declared", columns, schema=schema)[0]["a"] == 0.1


def test_rounding_warns_in_a_writer_and_for_integers(tmp_path):
    with recorded_warnings() as caught, tfr.Writer(tmp_path) as writer:
        for value in (0.5, 0.1, 0.2):
            writer.write({"x": value})
    assert [each.category for each in caught] == [tfr.PrecisionWarning]
    with pytest.warns(tfr.PrecisionWarning, match="16777217"):
        Schema({"x": Feature("float32")}).encode({"x": 16777217})


def test_a_warning_that_is_set_to_raise_leaves_no_output(tmp_path):
    with warnings.catch_warnings(), pytest.raises(tfr.PrecisionWarning):
        warnings.simplefilter("error")
        tfr.write(tmp_path / "out", {"x": [0.1]})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"a": [1, 2], "b": [1]}, "feature 'b'.*1 rows, but 'a' has 2"),
        ({"a": [1, 2, "x"]}, "record 2, feature 'a'.*str after int64"),
        ({"a": [[1], 2]}, "record 1, feature 'a'"),
        ({"a": [[], []]}, "feature 'a'.*empty lists"),
        ({"a": 5}, "feature 'a'.*length"),
        ({"a": "text"}, "feature 'a'.*length"),
        ({"a": [1, {"b": 1}]}, "record 1, feature 'a'.*dict"),
        ({3: [1]}, "must be a str"),
        ([{"a": 1}, 7], "record 1.*mapping"),
    ],
)
def test_data_that_has_no_schema(tmp_path, data, words):
    with pytest.raises(tfr.SchemaError, match=words):
        tfr.write(tmp_path / "out", data)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("feature", "stored", "words"),
    [
        (Feature("int64"), 0.5, "found a float list. Feature.'float32'"),
        (Feature("int16", (2,), encoding="list"), bytes(4), r"encoding='raw'\) would fit"),
        (Feature("int64", (2,)), tfr.encode_tensor(np.ones(2)), "'float64'.*'tensor'. would fit"),
        (Feature("int64", (2,)), b"[1, 2]", r"Feature\('bytes', \(\)\) would fit"),
        (Feature("int64", (2,)), [b"1", b"2"], r"Feature\('bytes', \(2,\)\) would fit"),
        (Feature("int64"), [1, 2], "needs 1 values, found 2"),
        (Feature("int64", default=1), np.int64([]), "found 0"),
        (Feature("int64"), None, "missing"),
        (Feature("int8"), 200, "range"),
        (Feature("str"), b"\xff", "UTF-8"),
        (Feature("int64", (None, 2)), [1, 2, 3], "multiple of 2"),
        (Feature("bool", (1,), encoding="raw"), b"\2", "neither 0 nor 1"),
        (Feature("int32", (2, 2), encoding="raw"), bytes(32), r"16 bytes, found 32. int64\[2, 2\]"),
        (Feature("float32", (2,), encoding="tensor"), tfr.encode_tensor(np.ones(2)), "float64"),
    ],
)
def test_a_record_that_does_not_fit_is_named(feature, stored, words):
    schema = Schema({"x": feature})
    good = np.zeros([2 if size is None else size for size in feature.shape], int)
    records = [schema.encode({"x": "a" if feature.dtype == "str" else good})] * 50
    records[33] = tfr.encode_example({"x": stored})
    with pytest.raises(tfr.SchemaError, match=f"record 33, feature 'x'.*{words}"):
        schema.decode_batch(records)


def test_a_record_over_protobufs_limit_names_its_largest_feature(monkeypatch):
    monkeypatch.setattr(example, "MAX_MESSAGE_BYTES", 1000)
    monkeypatch.setattr(encode_batch, "MAX_MESSAGE_BYTES", 1000)
    schema = Schema({"a": Feature("bytes"), "big": Feature("bytes")})
    with pytest.raises(tfr.SchemaError, match="'big'.*2 GiB"):
        schema.encode({"a": bytes(400), "big": bytes(700)})
    with pytest.raises(tfr.SchemaError, match="record 1, feature 'big'.*2 GiB"):
        schema.encode_batch({"a": [b"", bytes(400)], "big": [b"", bytes(700)]})


@pytest.mark.parametrize(
    "make",
    [
        lambda: Feature("object"),
        lambda: Feature("nonsense"),
        lambda: Feature("datetime64"),
        lambda: Feature("int64", (-1,)),
        lambda: Feature("int64", encoding="zip"),
        lambda: Feature("str", encoding="raw"),
        lambda: Feature("int64", (None, None), encoding="list"),
        lambda: Feature("int64", encoding="steps"),
        lambda: Feature("uint8", default=300),
        lambda: Schema({"x": Feature("int64", ("n",))}),
        lambda: Schema({"x": Feature("int64", ("n",)), "n": Feature("float32")}),
        lambda: Schema({"x": "int64"}),
        lambda: Schema.from_json('{"x": {"dtype": "int64", "shpae": []}}'),
        lambda: Schema.from_json("[" * 10**5),
        lambda: Ragged([1, 2], [0, 3]),
    ],
)
def test_bad_declarations(make):
    with pytest.raises(tfr.SchemaError):
        make()


def test_features_and_schemas_are_frozen_values():
    feature = Feature("float32", [2], default=[np.nan, -np.inf])
    schema = Schema({"x": feature, "b": Feature(bytes, default=b"\xff\0")})
    assert (
        len({schema, pickle.loads(pickle.dumps(schema)), Schema.from_json(schema.to_json())}) == 1
    )
    assert "NaN" not in schema.to_json()
    with pytest.raises(AttributeError):
        feature.shape = ()
    with pytest.raises(TypeError):
        schema["y"] = feature


def test_ragged():
    ragged = Ragged([1, 2, 3], [0, 1, 1, 3])
    assert (len(ragged), ragged.lengths.tolist(), ragged[-1].tolist()) == (3, [1, 0, 2], [2, 3])
    assert ragged.padded(-1).tolist() == [[1, -1], [-1, -1], [2, 3]]
    assert (ragged[1:].tolist(), ragged[::-2].tolist()) == ([[], [2, 3]], [[2, 3], [1]])
    with pytest.raises(IndexError):
        ragged[3]


@pytest.mark.parametrize("kind", [tfr.CorruptRecordError, tfr.DecodeError, tfr.SchemaError])
def test_errors_pickle_with_their_place(kind):
    error = pickle.loads(pickle.dumps(kind("why", path="f", record=0, offset=7)))
    assert (type(error), error.path, error.record, error.offset) == (kind, "f", 0, 7)
    assert str(error) == "f, record 0, offset 7: why"
