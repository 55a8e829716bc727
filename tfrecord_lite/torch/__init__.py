"""Batches for PyTorch, divided among ranks and loader workers.

For single rows, a `Dataset` is already a map-style dataset, and `collate` makes batches of them.
"""

from .._extras import require as _require

_require("torch", "tfrecord_lite.torch")

from ._batches import BatchDataset  # noqa: E402
from ._tensors import Masked, RaggedTensor, collate  # noqa: E402

__all__ = ["BatchDataset", "Masked", "RaggedTensor", "collate"]
