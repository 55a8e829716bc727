"""A property test of a hand-written TensorFlow writer and parser. Run it with `pytest`."""

import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfrecord_lite import testing
from tfrecord_lite.tensorflow import schema_from_spec

# The code under test, as a team might have it.

SPEC = {
    "tokens": tf.io.VarLenFeature(tf.int64),
    "title": tf.io.FixedLenFeature((), tf.string),
    "scores": tf.io.FixedLenFeature((3,), tf.float32),
    "label": tf.io.FixedLenFeature((), tf.int64),
}


def write_records(path, rows):
    with tf.io.TFRecordWriter(path) as writer:
        for row in rows:
            example = tf.train.Example()
            feature = example.features.feature
            feature["tokens"].int64_list.value.extend(row["tokens"])
            feature["title"].bytes_list.value.append(row["title"])
            feature["scores"].float_list.value.extend(row["scores"])
            feature["label"].int64_list.value.append(row["label"])
            writer.write(example.SerializeToString())


def read_records(path):
    return (tf.io.parse_single_example(record, SPEC) for record in tf.data.TFRecordDataset(path))


# The test.

SCHEMA = schema_from_spec(SPEC)


@settings(deadline=None)
@given(testing.columns(SCHEMA, values={"label": st.integers(0, 9)}, sizes={"tokens": (0, 2048)}))
def test_records_come_back_unchanged(columns):
    testing.assert_round_trip(SCHEMA, columns, write=write_records, read=read_records)
