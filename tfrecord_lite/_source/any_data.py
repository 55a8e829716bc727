"""`as_source`: choose the source for each kind of data that `write` takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._schema.inputs import columns_of, is_pandas
from .base import Source
from .in_memory import ColumnSource
from .rows import RowSource


def as_source(data: Any) -> Source:
    if isinstance(data, Source):
        return data
    if hasattr(type(data), "__tfrecord_source__"):  # A `Dataset`, which lies in a layer above.
        own: Source = data.__tfrecord_source__()
        return own
    refuse_splits(data)
    structured = isinstance(data, np.ndarray) and data.dtype.names
    if isinstance(data, Mapping) or is_pandas(data, "DataFrame") or structured:
        return ColumnSource(data)
    if isinstance(data, list | tuple) and (columns := columns_of(data)):
        return ColumnSource(columns)
    from .arrow import arrow_source  # Late: plain arrays need none of Arrow's modules.
    from .hugging_face import HuggingFace, is_hugging_face, labels_of

    if is_hugging_face(data):
        return HuggingFace(data)
    if hasattr(data, "__arrow_c_stream__"):
        return arrow_source(data)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | np.ndarray):
        return RowSource(data, labels_of(data))
    raise TypeError(
        "data must be a mapping of columns, a DataFrame, an Arrow stream, an iterable of row "
        f"dicts, a source or a Dataset, not {type(data).__name__}. "
        "Name a lone array, as in {'x': array}."
    )


def refuse_splits(data: Any) -> None:
    if type(data).__name__ in ("DatasetDict", "IterableDatasetDict"):
        raise TypeError(f"a DatasetDict holds the splits {list(data)}. Write each by itself.")
