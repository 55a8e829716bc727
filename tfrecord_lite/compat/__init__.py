"""The writing half of TensorFlow's API, for old scripts: `from tfrecord_lite import compat as tf`.

It has `train`, `io`, `gfile`, `python_io`, `compat` and the dtypes, with TensorFlow's arguments.
The messages are real protobuf messages, from a pool of our own. TensorFlow's classes do not accept
them, so exchange bytes. Any other name raises an error that points to our equivalent.

Examples:
    >>> from tfrecord_lite import compat as tf
    >>> feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[7]))
    >>> example = tf.train.Example(features=tf.train.Features(feature={"id": feature}))
    >>> with tf.io.TFRecordWriter("old.tfrecord") as writer:
    ...     writer.write(example.SerializeToString())
    >>> tfr.Dataset("old.tfrecord").to_numpy()
    {'id': array([7])}
"""

from __future__ import annotations

import os as _os
import weakref as _weakref
from collections.abc import Iterator as _Iterator
from typing import Any as _Any

import numpy as _np

from .._codec import messages as _messages
from .._codec import tensor as _tensor_proto
from .._errors import SchemaError as _SchemaError
from .._schema import casting as _casting
from .._schema import to_array as _arrays
from .._storage import compression as _compression
from .._storage import names as _sidecars
from .._storage import records as _records
from .._storage.fs import remote as _remote
from . import _files
from ._tensor import Tensor as _Tensor

__all__ = ["compat", "constant", "gfile", "io", "python_io", "train"]

_READ = "tfrecord_lite.Dataset(path) reads and decodes records with no feature spec"
_EQUIVALENTS = {
    "data": f"{_READ}, and tfrecord_lite.tensorflow.to_dataset feeds them to tf.data",
    "parse_example": "tfrecord_lite.Schema(...).decode_batch(records) parses Examples",
    "parse_single_example": "tfrecord_lite.decode_example(record) parses an Example",
    "parse_single_sequence_example": "tfrecord_lite.decode_sequence_example(record) parses one",
    "FixedLenFeature": "use tfrecord_lite.Feature(dtype, shape)",
    "VarLenFeature": "use tfrecord_lite.Feature(dtype, (None,))",
    "RaggedFeature": "use tfrecord_lite.Feature(dtype, (None,))",
    "decode_raw": "use tfrecord_lite.Feature(dtype, shape, encoding='raw')",
    "image": "tfrecord_lite.sources.images(folder) decodes and resizes images",
}


def _not_here(path: str, name: str) -> AttributeError:
    if name.startswith("__"):
        return AttributeError(name)
    hint = _EQUIVALENTS.get(name, f"{_READ}, and tfrecord_lite.write(path, data) writes them")
    hint = "use os, shutil or fsspec" if path.endswith("gfile") else hint
    return AttributeError(f"{path}.{name} is not in tfrecord_lite.compat: {hint}.")


class _Namespace:
    def __init__(self, path: str, **members: _Any) -> None:
        vars(self).update(members, _path=path)

    def __getattr__(self, name: str) -> _Any:
        raise _not_here(vars(self).get("_path", "tf"), name)


def constant(
    value: _Any, dtype: _Any = None, shape: _Any = None, name: str | None = None
) -> _Tensor:
    """Make a tensor, as `tf.constant` does. It has `numpy()`, and serves as a number or a list.

    Args:
        value: An array, or nested lists.
        dtype: The dtype to cast to. A cast that would change a value is an error.
        shape: The shape to give the values. A single value fills it.
        name: As in eager TensorFlow, it names nothing.

    Examples:
        >>> from tfrecord_lite import compat as tf
        >>> tf.constant([1, 2], tf.uint8).numpy()
        array([1, 2], dtype=uint8)
    """
    value = value.numpy() if isinstance(value, _Tensor) else value
    if dtype is None or _np.dtype(dtype).hasobject:
        values = _tensor_proto.as_tensor(value)
        if dtype is not None and values.size and not values.dtype.hasobject:
            raise TypeError(f"cannot make a string of {value!r}")
    else:
        values = _casting.cast(_arrays.to_array(value), _np.dtype(dtype))
    if shape is not None and values.size == 1:
        values = _np.broadcast_to(values.reshape(()), shape)
    return _Tensor((values if shape is None else values.reshape(shape)).copy())


def _read_file(filename: _Any, name: str | None = None) -> _Tensor:
    path = filename.numpy() if isinstance(filename, _Tensor) else filename
    with _files.GFile(_os.fsdecode(path), "rb") as file:
        return _Tensor(file.read())


def _serialize_tensor(tensor: _Any, name: str | None = None) -> _Tensor:
    return constant(_tensor_proto.encode_tensor(tensor))


def _parse_tensor(serialized: _Any, out_type: _Any, name: str | None = None) -> _Tensor:
    values = _tensor_proto.decode_tensor(
        serialized.numpy() if hasattr(serialized, "numpy") else serialized
    )
    if values.dtype != _np.dtype(out_type):
        raise _SchemaError(
            f"the tensor holds {values.dtype}, and out_type is {_np.dtype(out_type)}."
        )
    return _Tensor(values)


class _TFRecordOptions:
    """Only `compression_type` has an effect. zlib's tuning does not change what is read back."""

    def __init__(
        self,
        compression_type: _Any = None,
        flush_mode: _Any = None,
        input_buffer_size: _Any = None,
        output_buffer_size: _Any = None,
        window_bits: _Any = None,
        compression_level: _Any = None,
        compression_method: _Any = None,
        mem_level: _Any = None,
        compression_strategy: _Any = None,
    ) -> None:
        self.compression_type = compression_type
        _compression_of(self)


def _compression_of(options: _Any) -> str | None:
    name = getattr(options, "compression_type", options)
    return _compression.parse_compression({0: None, 1: "zlib", 2: "gzip"}.get(name, name))


def _finish(writer: _records.RecordWriter, file: _Any, process: int) -> None:
    if _os.getpid() == process:  # A forked child must not write its parent's records again.
        with file:
            writer.close()


class _TFRecordWriter:
    """Like TensorFlow's writer, truncates the file at once, and completes it even if not closed."""

    def __init__(self, path: _Any, options: _Any = None) -> None:
        compression, location = _compression_of(options), _remote.locate(path)
        file = location.create() if location.is_remote else open(location.path, "wb", buffering=0)  # noqa: SIM115
        _sidecars.forget_file(location)
        self._writer = _records.RecordWriter(file, compression=compression)
        self._finalizer = _weakref.finalize(self, _finish, self._writer, file, _os.getpid())

    def write(self, record: _Any) -> None:
        self._writer.write(record.encode() if isinstance(record, str) else record)

    def flush(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> _TFRecordWriter:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _tf_record_iterator(path: _Any, options: _Any = None) -> _Iterator[bytes]:
    return _records.read_records(path)


_MESSAGES = (
    *("Example", "SequenceExample", "Features", "Feature", "FeatureList", "FeatureLists"),
    *("BytesList", "FloatList", "Int64List"),
)
_DTYPES = {name: _np.dtype(name) for name in _tensor_proto.TENSOR_DTYPES - {"object", "bfloat16"}}
_DTYPES["string"] = _np.dtype(object)
_WRITING = {"TFRecordWriter": _TFRecordWriter, "TFRecordOptions": _TFRecordOptions}
_TENSORS = {"serialize_tensor": _serialize_tensor, "parse_tensor": _parse_tensor}
_FILES = {
    "read_file": _read_file,
    "gfile": _Namespace(
        "tf.io.gfile",
        **{
            n: getattr(_files, n)
            for n in ("GFile", "exists", "glob", "isdir", "listdir", "makedirs")
        },
    ),
}
_TEXT = {"as_bytes": _files.as_bytes, "as_str": _files.as_str, "as_text": _files.as_str}
_VERSION_1 = {
    **_WRITING,
    "tf_record_iterator": _tf_record_iterator,
    "TFRecordCompressionType": _Namespace("TFRecordCompressionType", NONE=0, ZLIB=1, GZIP=2),
}

train = _Namespace("tf.train", **{n: _messages.message_class(f"tensorflow.{n}") for n in _MESSAGES})
"""The messages: `Example`, `SequenceExample`, and the features and lists inside them."""

io = _Namespace("tf.io", **_WRITING, **_TENSORS, **_FILES)
"""`TFRecordWriter`, `TFRecordOptions`, `serialize_tensor`, `parse_tensor`, `read_file`, `gfile`."""

gfile = _Namespace(
    "tf.gfile",
    GFile=_files.GFile,
    FastGFile=_files.GFile,
    Open=_files.GFile,
    Exists=_files.exists,
    Glob=_files.glob,
    IsDirectory=_files.isdir,
    ListDirectory=_files.listdir,
    MakeDirs=_files.makedirs,
)
"""Files and URLs under TensorFlow 1's names, such as `GFile` and `Glob`."""

python_io = _Namespace("tf.python_io", **_VERSION_1)
"""TensorFlow 1's `TFRecordWriter`, its options, and `tf_record_iterator`."""

compat = _Namespace(
    "tf.compat",
    **_TEXT,
    v1=_Namespace(
        "tf.compat.v1",
        train=train,
        io=_Namespace("tf.compat.v1.io", **_VERSION_1, **_TENSORS, **_FILES),
        gfile=gfile,
        read_file=_read_file,
        python_io=python_io,
        constant=constant,
        compat=_Namespace("tf.compat.v1.compat", **_TEXT),
        **_DTYPES,
    ),
)
"""`as_bytes`, `as_str` and `as_text`, and TensorFlow 1's names under `v1`."""


def __getattr__(name: str) -> _Any:
    if name in _DTYPES:
        return _DTYPES[name]
    if name == "Tensor":
        return _Tensor
    raise _not_here("tf", name)
