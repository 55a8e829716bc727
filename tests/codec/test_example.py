import numpy as np
import pytest
from google.protobuf.internal import api_implementation
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import by_protobuf, load, plain
from tfrecord_lite.compat import train

CASES = load("wire_cases.json")
DTYPES = {"bytes": "bytes", "float": "float32", "int64": "int64"}


def as_in_cases(values):
    if isinstance(values, list) or values.dtype == object:
        return {"kind": "bytes", "values": [item.hex() for item in values]}
    if values.dtype == np.float32:
        return {"kind": "float", "values": [f"{bits:08x}" for bits in values.view(np.uint32)]}
    assert values.dtype == np.int64
    return {"kind": "int64", "values": values.tolist()}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_wire_case(case):
    record, expected = bytes.fromhex(case["hex"]), case["protobuf"]
    typed = {n: f for n, f in expected.get("features", {}).items() if f["kind"] in DTYPES}
    schema = tfr.Schema({n: tfr.Feature(DTYPES[f["kind"]], (None,)) for n, f in typed.items()})

    def outcome(decode):
        try:
            return {name: as_in_cases(values) for name, values in decode().items()}
        except tfr.DecodeError:
            return None

    single = outcome(lambda: tfr.decode_example(record))
    batch = outcome(lambda: {n: c[39] for n, c in schema.decode_batch([record] * 40).items()})
    if case.get("depends_on_protobuf_version"):
        assert (single is None) == (batch is None)
        if "_in_entry" in case["name"]:
            assert list(single) == ["a"], "an entry with an unknown field must not be dropped"
    else:
        assert single == batch == (None if "error" in expected else typed)


LISTS = (
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=70).map(lambda v: np.array(v, np.int64))
    | st.lists(st.floats(width=32, allow_nan=False), max_size=40).map(np.float32)
    | st.lists(st.binary(max_size=140), min_size=1, max_size=3)
)


def message_for(values):
    if isinstance(values, list):
        return train.Feature(bytes_list=train.BytesList(value=values))
    if values.dtype == np.float32:
        return train.Feature(float_list=train.FloatList(value=values.tolist()))
    return train.Feature(int64_list=train.Int64List(value=values.tolist()))


@given(st.dictionaries(st.text(max_size=4), LISTS, max_size=5))
def test_examples_agree_with_protobuf(mapping):
    features = train.Features(feature={name: message_for(v) for name, v in mapping.items()})
    theirs = train.Example(features=features).SerializeToString(deterministic=True)
    ours = tfr.encode_example(mapping)
    assert by_protobuf(ours) == plain(tfr.decode_example(theirs)) == plain(mapping)
    assert ours == theirs or api_implementation.Type() != "upb"


@given(st.dictionaries(st.text(max_size=3), LISTS, max_size=3), LISTS, st.integers(0, 3))
def test_sequence_examples_agree_with_protobuf(context, step, steps):
    record = tfr.encode_sequence_example(context, {"s": [step] * steps})
    message = train.SequenceExample.FromString(record)
    assert list(message.feature_lists.feature_list["s"].feature) == [message_for(step)] * steps
    decoded = tfr.decode_sequence_example(message.SerializeToString())
    assert plain(decoded) == plain([context, {"s": [step] * steps}])


def test_plain_values_are_flattened_and_none_is_left_out():
    row = {"t": True, "s": "é", "m": np.eye(2, dtype=np.uint8), "f": 0.5, "gone": None, "z": b"\0"}
    expected = {"t": [1], "s": ["é".encode()], "m": [1, 0, 0, 1], "f": [0.5], "z": [b"\0"]}
    assert by_protobuf(tfr.encode_example(row)) == expected
    assert list(tfr.decode_example(tfr.encode_example(row), names=["s", "other"])) == ["s"]


def test_an_empty_list_keeps_its_kind_and_none_is_guessed():
    record = tfr.encode_example({"b": np.empty(0, "S1"), "f": np.float32([]), "i": np.int64([])})
    assert tfr.encode_example(tfr.decode_example(record)) == record
    with pytest.raises(tfr.SchemaError, match="'x'.*kind"):
        tfr.encode_example({"x": []})


@pytest.mark.parametrize("value", [2**63, [1, 2**63], 1e39, 1j, [1, "a"], {"a": 1}, "\ud800"])
def test_values_that_a_list_cannot_hold(value):
    with pytest.raises(tfr.SchemaError, match="feature 'x'"):
        tfr.encode_example({"x": value})


def test_rounding_warns():
    with pytest.warns(tfr.PrecisionWarning, match="'x'"):
        tfr.encode_example({"x": 0.1})


def test_results_are_writable_and_own_their_memory():
    record = bytearray(tfr.encode_example({"f": [0.5], "i": [3]}))
    decoded = tfr.decode_example(record)
    record[:] = bytes(len(record))
    decoded["f"] += 1
    decoded["i"] += 1
    assert plain(decoded) == {"f": [1.5], "i": [4]}
