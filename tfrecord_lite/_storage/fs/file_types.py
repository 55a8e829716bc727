"""What some bytes seem to be, from how they start."""

from __future__ import annotations

import re
from enum import Enum

from ..._codec.wire import varint


class FileType(Enum):
    """The values are words that can follow "it looks like"."""

    GIT_LFS_POINTER = "a Git LFS pointer"
    ZIP = "a zip archive"
    PARQUET = "a Parquet file"
    HDF5 = "an HDF5 file"
    NPY = "a .npy file"
    PNG = "a PNG image"
    JPEG = "a JPEG image"
    GIF = "a GIF image"
    TIFF = "a TIFF image"
    WEBP = "a WebP image"
    BMP = "a BMP image"
    PDF = "a PDF document"
    GZIP = "gzip data"
    ZSTANDARD = "Zstandard data"
    BZIP2 = "bzip2 data"
    XZ = "xz data"
    SNAPPY = "Snappy data"
    LZ4 = "LZ4 data"
    NETCDF_3 = "a NetCDF-3 file"
    HDF4 = "an HDF4 file"
    OLD_MATLAB = "a MATLAB file from before version 7.3"
    ARROW = "an Arrow file"
    ARROW_STREAM = "an Arrow stream"
    ARRAY_RECORD = "an ArrayRecord or Riegeli file"
    LIBSVM = "a LibSVM file"
    CHECKPOINT = "part of a TensorFlow checkpoint, or of a tf.data cache"
    SAVED_MODEL = "part of a SavedModel"
    KERAS_MODEL = "a Keras model"
    SAVED_DATASET = "part of what tf.data's save or snapshot wrote"
    AVRO = "an Avro file"
    SQLITE = "an SQLite database"
    OLD_OFFICE = "an old Microsoft Office file"
    WAV = "WAV audio"
    FLAC = "FLAC audio"
    TAR = "a tar archive"
    PICKLE = "a pickle"
    HTML = "an HTML page"
    XML = "an XML document"
    INDEX = "an index file"
    JSON = "JSON"
    TEXT = "text"

    def __str__(self) -> str:
        return self.value


IMAGE_TYPES = {
    FileType.PNG,
    FileType.JPEG,
    FileType.GIF,
    FileType.TIFF,
    FileType.WEBP,
    FileType.BMP,
}
_SIGNATURES = {
    b"version https://git-lfs": FileType.GIT_LFS_POINTER,
    b"PK\x03\x04": FileType.ZIP,
    b"PK\x05\x06": FileType.ZIP,
    b"PAR1": FileType.PARQUET,
    b"\x89HDF\r\n\x1a\n": FileType.HDF5,
    b"\x93NUMPY": FileType.NPY,
    b"\x89PNG\r\n\x1a\n": FileType.PNG,
    b"\xff\xd8\xff": FileType.JPEG,
    b"GIF87a": FileType.GIF,
    b"GIF89a": FileType.GIF,
    b"II*\x00": FileType.TIFF,
    b"MM\x00*": FileType.TIFF,
    b"fLaC": FileType.FLAC,
    b"%PDF-": FileType.PDF,
    b"\x1f\x8b\x08": FileType.GZIP,
    b"\x28\xb5\x2f\xfd": FileType.ZSTANDARD,
    b"BZh": FileType.BZIP2,
    b"\xfd7zXZ\x00": FileType.XZ,
    b"\xff\x06\x00\x00sNaPpY": FileType.SNAPPY,
    b"\x04\x22\x4d\x18": FileType.LZ4,
    b"CDF\x01": FileType.NETCDF_3,
    b"CDF\x02": FileType.NETCDF_3,
    b"CDF\x05": FileType.NETCDF_3,
    b"\x0e\x03\x13\x01": FileType.HDF4,
    b"MATLAB 5.0 MAT-file": FileType.OLD_MATLAB,
    b"ARROW1": FileType.ARROW,
    b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": FileType.ARRAY_RECORD,
    b"\0\0\x06\x08\x01\x1a\x02\x08\x01": FileType.CHECKPOINT,
    b"model_checkpoint_path:": FileType.CHECKPOINT,
    b"Obj\x01": FileType.AVRO,
    b"SQLite format 3\x00": FileType.SQLITE,
    b"\xd0\xcf\x11\xe0": FileType.OLD_OFFICE,
}
_PATTERNS = {
    rb"(?s)RIFF....WEBP": FileType.WEBP,
    rb"(?s)RIFF....WAVE": FileType.WAV,
    rb"(?s)BM....\0\0\0\0": FileType.BMP,
    rb"(?s).{257}ustar": FileType.TAR,
    rb"\x80[\x02\x03][c(}\]]|\x80[\x04\x05]\x95": FileType.PICKLE,
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)": FileType.HTML,
    rb"(\xef\xbb\xbf)?\s*<\?xml": FileType.XML,
    rb"(?s)\xff\xff\xff\xff...\0[\x04-\x40]\0\0\0": FileType.ARROW_STREAM,
    rb"(\xef\xbb\xbf)?(#.*\n)*[-+\d][\d.,eE+-]*([ \t]+(qid|\d+):[-+.\d][\d.eE+-]*)+"
    rb"[ \t]*(#|\r?\n|[ \t][\d:+.-]*\Z|\Z)": FileType.LIBSVM,
    rb"0 \d+\r?\n(\d+ \d+\r?\n)*[\d \r]*\Z": FileType.INDEX,
    rb"(\xef\xbb\xbf)?\s*(\{\s*[\"}]|\[\s*[\[{\"])": FileType.JSON,
    rb"\xff\xfe[^\0]\0|\xfe\xff\0[^\0]": FileType.TEXT,
    rb"[\t\n\r\x20-\x7e\x80-\xff]*[\x20-\x7e]{3}[\t\n\r\x20-\x7e\x80-\xff]*\Z": FileType.TEXT,
}
# What TensorFlow saves has no signature.
_NAMES = {
    r"\.data-\d{5}-of-\d{5}$": FileType.CHECKPOINT,
    r"\b(saved_model|fingerprint|keras_metadata)\.pb$": FileType.SAVED_MODEL,
    r"\.keras$": FileType.KERAS_MODEL,
    r"\b(dataset_spec\.pb|snapshot\.metadata|\d{8}\.snapshot)$": FileType.SAVED_DATASET,
}

# Formats that are kept where TFRecords are, and what reads them.
NEIGHBOURS = {
    FileType.ARROW: "Read it with pyarrow.ipc.open_file, and give that table to `write`.",
    FileType.ARROW_STREAM: "Read it with pyarrow.ipc.open_stream, and give that to `write`.",
    FileType.ARRAY_RECORD: "The array_record package and Grain read it.",
    FileType.LIBSVM: "sklearn.datasets.load_svmlight_file reads it.",
    FileType.CHECKPOINT: "tf.train.load_checkpoint reads it, or the pipeline that cached it.",
    FileType.SAVED_MODEL: "tf.saved_model.load reads its folder.",
    FileType.KERAS_MODEL: "keras.saving.load_model reads it.",
    FileType.SAVED_DATASET: "tf.data.Dataset.load reads it, or the pipeline that wrote it.",
}
_UNPACK = "Decompress it first: only gzip and zlib are read."
_FIXES = {
    **NEIGHBOURS,
    FileType.GIT_LFS_POINTER: "Run `git lfs pull` to fetch the data.",
    FileType.NETCDF_3: "Save it as NetCDF-4, as `nccopy -k nc4` does.",
    FileType.OLD_MATLAB: "Save it with `save -v7.3`.",
    **dict.fromkeys(
        (FileType.SNAPPY, FileType.LZ4, FileType.ZSTANDARD, FileType.BZIP2, FileType.XZ), _UNPACK
    ),
}

SNIFF_BYTES = 512


def looks_like(start: bytes, name: str = "") -> FileType | None:
    """Guess what kind of file starts with these bytes, and has this name."""
    for pattern, file_type in _NAMES.items() if name else ():
        if re.search(pattern, name):
            return file_type
    start = start[:SNIFF_BYTES]
    for signature, file_type in _SIGNATURES.items():
        if start.startswith(signature):
            return file_type
    if _is_snappy_block(start):
        return FileType.SNAPPY
    return next((each for pattern, each in _PATTERNS.items() if re.match(pattern, start)), None)


def fix_for(file_type: FileType | None) -> str | None:
    """Say how to turn such a file into one that we read, if there is a usual way."""
    return _FIXES.get(file_type) if file_type else None


def _is_snappy_block(start: bytes) -> bool:
    """Recognise Hadoop's blocks, which have no magic but give their size as int and varint."""
    plain, packed = int.from_bytes(start[:4], "big"), int.from_bytes(start[4:8], "big")
    return 0 < packed < 2 * plain + 32 < 2**28 and plain > 0 and start.startswith(varint(plain), 8)
