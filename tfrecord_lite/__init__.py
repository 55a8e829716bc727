"""Write, read and check TFRecord files without TensorFlow.

The names below, and the modules `sources`, `compat`, `tensorflow`, `torch`, `dask` and `testing`,
are the public API. Everything that starts with an underscore may change. The examples assume
`import numpy as np` and `import tfrecord_lite as tfr`, and each runs in an empty folder.
"""

from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from . import sources
    from ._codec.example import decode_example, decode_sequence_example
    from ._codec.tensor import decode_tensor, encode_tensor
    from ._convert.convert import convert
    from ._dataset.dataset import Dataset
    from ._encoding.schema import Schema
    from ._encoding.schemaless import encode_example, encode_sequence_example
    from ._export.export import export
    from ._loader.loader import Loader
    from ._schema.feature import Feature
    from ._schema.ragged import Ragged
    from ._storage.damage import Damage
    from ._storage.records import RecordWriter, read_records
    from ._tools.check import Report, repair, verify
    from ._tools.compare import compare
    from ._tools.describe import describe
    from ._tools.index import index
    from ._tools.preview import preview
    from ._tools.stats import stats
    from ._write.write import write
    from ._write.writer import Writer
else:
    # Few programs need more than a part of the package, so each is imported at its first use.
    _NAMES = {
        "_codec.example": ("decode_example", "decode_sequence_example"),
        "_codec.tensor": ("decode_tensor", "encode_tensor"),
        "_encoding.schemaless": ("encode_example", "encode_sequence_example"),
        "_schema.feature": ("Feature",),
        "_schema.ragged": ("Ragged",),
        "_encoding.schema": ("Schema",),
        "_dataset.dataset": ("Dataset",),
        "_loader.loader": ("Loader",),
        "_storage.damage": ("Damage",),
        "_storage.records": ("RecordWriter", "read_records"),
        "_tools.check": ("Report", "repair", "verify"),
        "_convert.convert": ("convert",),
        "_tools.compare": ("compare",),
        "_tools.describe": ("describe",),
        "_export.export": ("export",),
        "_tools.index": ("index",),
        "_tools.preview": ("preview",),
        "_tools.stats": ("stats",),
        "_write.write": ("write",),
        "_write.writer": ("Writer",),
    }

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "sources":
            return import_module(".sources", __name__)
        for module in (module for module, names in _NAMES.items() if name in names):
            return globals().setdefault(name, getattr(import_module(f".{module}", __name__), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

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
    "compare",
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
