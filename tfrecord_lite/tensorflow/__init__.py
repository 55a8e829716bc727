"""Datasets as `tf.data` pipelines, and parsers for pipelines of your own.

model.fit(to_dataset(train, 256, x="image", y="label", shuffle=True), epochs=5)
"""

from .._extras import require as _require

_require("tensorflow", "tfrecord_lite.tensorflow")

from ._parsing import feature_spec, parser  # noqa: E402
from ._pipeline import to_dataset  # noqa: E402

__all__ = ["feature_spec", "parser", "to_dataset"]
