"""Write, read and check TFRecord files without TensorFlow.

The names below, and the modules `sources`, `compat`, `tensorflow`, `torch`, `dask` and `testing`,
are the public API. Everything that starts with an underscore may change.
"""

from ._codec.example import decode_example, decode_sequence_example
from ._codec.tensor import decode_tensor, encode_tensor
from ._columns.feature import Feature
from ._columns.ragged import Ragged
from ._columns.schema import Schema
from ._columns.untyped import encode_example, encode_sequence_example
from ._dataset.check import Report, repair, verify
from ._dataset.dataset import Dataset
from ._dataset.stats import stats
from ._dataset.write import write
from ._dataset.writer import Writer
from ._errors import (
    CorruptionWarning,
    CorruptRecordError,
    DecodeError,
    PrecisionWarning,
    SchemaError,
    TFRecordError,
)
from ._limits import limits
from ._storage.reader import Damage
from ._storage.records import RecordWriter, read_records

__version__ = "0.1.0"

__all__ = [
    "CorruptRecordError",
    "CorruptionWarning",
    "Damage",
    "Dataset",
    "DecodeError",
    "Feature",
    "PrecisionWarning",
    "Ragged",
    "RecordWriter",
    "Report",
    "Schema",
    "SchemaError",
    "TFRecordError",
    "Writer",
    "decode_example",
    "decode_sequence_example",
    "decode_tensor",
    "encode_example",
    "encode_sequence_example",
    "encode_tensor",
    "limits",
    "read_records",
    "repair",
    "stats",
    "verify",
    "write",
]
