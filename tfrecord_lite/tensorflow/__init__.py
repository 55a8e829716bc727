"""Datasets as `tf.data` pipelines, and parsers for pipelines of your own.

`to_dataset` takes batches from one of two engines, our decoder or TensorFlow's own reader and
parser. It arranges them as `x` and `y`, and prefetches them to the device. `parser` and
`feature_spec` are the second engine's parsing by itself, and `schema_from_spec` goes the other way.
"""

from .._extras import require as _require

_require("tensorflow", "tfrecord_lite.tensorflow")

from ._parsing import feature_spec, parser  # noqa: E402
from ._pipeline import to_dataset  # noqa: E402
from ._specs import schema_from_spec  # noqa: E402

__all__ = ["feature_spec", "parser", "schema_from_spec", "to_dataset"]
