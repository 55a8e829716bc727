"""What must hold for any bytes at all. The tests call these on seeded mutations.

For a coverage-guided run: `python -m tests.fuzz {framer,example,tensor,batch} -max_total_time=600`.
"""

import io
import itertools
import sys

if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["tfrecord_lite"]):
        import tfrecord_lite  # noqa: F401

from google.protobuf.message import DecodeError as ProtobufError

import tfrecord_lite as tfr
from tfrecord_lite._codec import messages
from tfrecord_lite._schema.column import rows_of

from .helpers import feature_values, framed, load, plain, recorded_warnings

SCHEMA = tfr.Schema(
    {
        "a": tfr.Feature("int64", (None,), optional=True),
        "b": tfr.Feature("float32", (None,), optional=True),
        "c": tfr.Feature("bytes", (None,), optional=True),
        "n": tfr.Feature("int64", optional=True),
    }
)
NEIGHBOUR = SCHEMA.encode({"a": [1, -2, 300], "b": [0.5], "c": [b"xy", b""], "n": 70000})


def by_runtime(record):
    """The lists by name, or None. Read as repeated entries, because upb's maps drop odd ones."""
    try:
        message = messages.message_class("tfrecord_lite.ExampleEntries").FromString(record)
    except (ProtobufError, UnicodeDecodeError):
        return None
    lists = {entry.key: feature_values(entry.value) for entry in message.context.entry}
    return {name: values for name, values in lists.items() if values is not None}


def framer(data):
    delivered = []
    try:
        delivered.extend(tfr.read_records(io.BytesIO(data)))
        sound = True
    except tfr.CorruptRecordError:
        sound = False
    with recorded_warnings() as caught:
        salvaged = list(tfr.read_records(io.BytesIO(data), on_corrupt="skip"))
    assert salvaged[: len(delivered)] == delivered
    assert sound == (not caught)
    if data[3:8] == bytes(5) and not data.startswith(b"\x1f\x8b"):
        assert all(framed(record) in data for record in salvaged)
        assert not sound or framed(*delivered) == data


def example(data):
    try:
        found = plain(tfr.decode_example(data))
    except tfr.DecodeError:
        found = None
    assert found == by_runtime(data)
    try:
        context, _ = tfr.decode_sequence_example(data)
    except tfr.DecodeError:
        return
    assert plain(context) == found


def tensor(data):
    tfr.limits.tensor_bytes = 2**16
    try:
        array = tfr.decode_tensor(data)
    except tfr.DecodeError:
        return
    assert plain(tfr.decode_tensor(tfr.encode_tensor(array)).ravel()) == plain(array.ravel())


def batch(data):
    """Among sound neighbours, and among copies of itself, a record reads as it does alone."""
    try:
        alone = plain(SCHEMA.decode(data))
    except tfr.TFRecordError as error:
        alone = type(error)
    else:
        expected = by_runtime(data)
        assert {**alone, "n": alone["n"] if alone["n"] is None else [alone["n"]]} == {
            name: expected.get(name) for name in SCHEMA
        }
    SCHEMA.decode_batch([NEIGHBOUR] * 8)  # The decoder remembers their layout.
    fresh = tfr.Schema(dict(SCHEMA))
    for schema, others in itertools.product((fresh, SCHEMA), (NEIGHBOUR, data)):
        records = [others] * 15 + [data] + [others] * 15
        try:
            rows = plain(rows_of(schema.decode_batch(records), len(records)))
        except tfr.TFRecordError as error:
            assert (type(error), error.record) == (alone, records.index(data))
        else:
            beside = plain(SCHEMA.decode(others))
            assert rows == [alone if record == data else beside for record in records]


def seeds(target):
    examples = [NEIGHBOUR, *(bytes.fromhex(case["hex"]) for case in load("wire_cases.json"))]
    if target is tensor:
        return [bytes.fromhex(case["hex"]) for case in load("tensor_cases.json")]
    if target is not framer:
        return examples
    files = []
    for compression in (None, "gzip", "zlib"):
        with tfr.RecordWriter(file := io.BytesIO(), compression=compression) as writer:
            for record in [*examples[:4], framed(b"inner"), bytes(40)]:
                writer.write(record)
        files += [file.getvalue(), 2 * file.getvalue()]
    return files


TARGETS = {target.__name__: target for target in (framer, example, tensor, batch)}

if __name__ == "__main__":
    import pathlib
    import tempfile

    chosen = TARGETS[sys.argv.pop(1)]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds(chosen)):
            pathlib.Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], chosen)
        atheris.Fuzz()
