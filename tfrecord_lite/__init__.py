"""Write, read and check TFRecord files without TensorFlow.

The names below, and the modules `sources`, `compat`, `tensorflow`, `torch`, `dask` and `testing`,
are the public API. Everything that starts with an underscore may change. The examples assume
`import numpy as np` and `import tfrecord_lite as tfr`, and each runs in an empty folder.
"""

from typing import TYPE_CHECKING

from ._codec.example import decode_example, decode_sequence_example
from ._codec.tensor import decode_tensor, encode_tensor
from ._columns.encode.schemaless import encode_example, encode_sequence_example
from ._columns.feature import Feature
from ._columns.ragged import Ragged
from ._columns.schema import Schema
from ._dataset.dataset import Dataset
from ._errors import (
    CorruptionWarning,
    CorruptRecordError,
    DecodeError,
    PrecisionWarning,
    SchemaError,
    TFRecordError,
)
from ._limits import limits
from ._moved import register_old_modules as _register_old_modules
from ._storage.damage import Damage
from ._storage.records import RecordWriter, read_records

if TYPE_CHECKING:
    from . import sources
    from ._loader.loader import Loader
    from ._tools.check import Report, repair, verify
    from ._tools.convert.convert import convert
    from ._tools.describe import describe
    from ._tools.export.export import export
    from ._tools.index import index
    from ._tools.preview import preview
    from ._tools.stats import stats
    from ._write.write import write
    from ._write.writer import Writer
else:
    # Not every reader needs these, so they are imported when they are first used.
    _LATE = {
        "Loader": "_loader.loader",
        "Report": "_tools.check",
        "repair": "_tools.check",
        "verify": "_tools.check",
        "convert": "_tools.convert.convert",
        "describe": "_tools.describe",
        "export": "_tools.export.export",
        "index": "_tools.index",
        "preview": "_tools.preview",
        "stats": "_tools.stats",
        "write": "_write.write",
        "Writer": "_write.writer",
    }

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "sources":
            return import_module(".sources", __name__)
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_LATE[name]}", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_register_old_modules()

__version__ = "0.2.0"

__all__ = [
    "CorruptRecordError",
    "CorruptionWarning",
    "Damage",
    "Dataset",
    "DecodeError",
    "Feature",
    "Loader",
    "PrecisionWarning",
    "Ragged",
    "RecordWriter",
    "Report",
    "Schema",
    "SchemaError",
    "TFRecordError",
    "Writer",
    "convert",
    "decode_example",
    "decode_sequence_example",
    "decode_tensor",
    "describe",
    "encode_example",
    "encode_sequence_example",
    "encode_tensor",
    "export",
    "index",
    "limits",
    "preview",
    "read_records",
    "repair",
    "sources",
    "stats",
    "verify",
    "write",
]
