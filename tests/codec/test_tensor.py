import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfrecord_lite as tfr
from tests.helpers import load
from tfrecord_lite._codec.messages import message_class

Tensor = message_class("tfrecord_lite.Tensor")


def tensor(dtype, shape, **fields):
    dims = [{"size": size} for size in shape]
    return Tensor(dtype=dtype, shape={"dim": dims}, **fields).SerializeToString()


@pytest.mark.parametrize("case", load("tensor_cases.json"), ids=lambda case: case["name"])
def test_tensor_case(case):
    if case["dtype"] == "bfloat16":
        pytest.importorskip("ml_dtypes")
    array = tfr.decode_tensor(bytes.fromhex(case["hex"]))
    if case["dtype"] == "string":
        assert [item.hex() for item in array.flat] == case["values_hex"]
    else:
        assert (array.dtype.name, array.tobytes().hex()) == (case["dtype"], case["values_hex"])
    assert list(array.shape) == case["shape"]
    assert array.flags.writeable
    if case["made_by"] == "serialize_tensor":
        assert tfr.encode_tensor(array).hex() == case["hex"]


NUMBERS = st.sampled_from([order + code for code in "?bBhHiIqQefdFD" for order in "<>"])


@given(arrays.arrays(NUMBERS, arrays.array_shapes(min_dims=0, min_side=0)))
def test_tensors_round_trip(array):
    decoded = tfr.decode_tensor(tfr.encode_tensor(array.T))
    assert (decoded.dtype.name, decoded.shape) == (array.dtype.name, array.T.shape)
    np.testing.assert_array_equal(decoded, array.T)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1.5, "f4"), ([1, 2], "i4"), ([2**40], "i8"), (True, "?"), (np.float64(1), "f8"), ("é", "O")],
)
def test_python_values_take_tensorflows_dtypes(value, dtype):
    assert tfr.decode_tensor(tfr.encode_tensor(value)).dtype == dtype


def test_odd_forms_read_as_in_tensorflow():
    assert tfr.decode_tensor(tensor(4, [2], int_values=[300, 1, 9])).tolist() == [44, 1]
    assert tfr.decode_tensor(tensor(7, [2], content=b"\x01\x02abc")).tolist() == [b"a", b"bc"]
    assert tfr.decode_tensor(tensor(4, [1], content=b"\x07", int_values=[1])).tolist() == [7]


@pytest.mark.parametrize(
    ("serialized", "words"),
    [
        (b"", "dtype code 0"),
        (b"\xff", "not a TensorProto"),
        (tensor(1, [2], content=b"abc"), "needs 8 bytes, found 3"),
        (tensor(1, [-1]), "negative"),
        (tensor(10, [1], content=b"\x02"), "neither 0 nor 1"),
        (tensor(1, [1] * 255), "limits.tensor_rank"),
        (tensor(1, [10**6, 10**6], float_bits=[1]), "limits.tensor_bytes"),
        (tensor(1, [0, 2**62, 2**62]), "cannot make"),
        (tensor(7, [2], content=b"\x05a"), "2 strings"),
    ],
)
def test_bad_tensors(serialized, words):
    with pytest.raises(tfr.DecodeError, match=words):
        tfr.decode_tensor(serialized)


def test_the_fill_limit_is_adjustable():
    serialized = tensor(4, [2000], int_values=[5])
    assert tfr.decode_tensor(serialized).sum() == 10_000
    tfr.limits.tensor_bytes = "1kB"
    with pytest.raises(tfr.DecodeError, match="2,000 bytes"):
        tfr.decode_tensor(serialized)


def test_bfloat16_without_its_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(tfr.DecodeError, match="pip install ml_dtypes"):
        tfr.decode_tensor(tensor(14, []))


@pytest.mark.parametrize("value", [np.datetime64("2020"), [[1], [1, 2]], [1, "a"], 1e39, None])
def test_values_that_a_tensor_cannot_hold(value):
    with pytest.raises(tfr.SchemaError):
        tfr.encode_tensor(value)
