"""Hypothesis strategies and an assertion, for property tests of your own writers and parsers."""

from .._extras import require as _require

_require("hypothesis", "tfrecord_lite.testing")

from ._round_trip import assert_round_trip  # noqa: E402
from ._strategies import columns, features, rows, schemas  # noqa: E402

__all__ = ["assert_round_trip", "columns", "features", "rows", "schemas"]
