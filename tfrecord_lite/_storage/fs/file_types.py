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
    AVRO = "an Avro file"
    SQLITE = "an SQLite database"
    OLD_OFFICE = "an old Microsoft Office file"
    WAV = "WAV audio"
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
    rb"0 \d+\r?\n(\d+ \d+\r?\n)*[\d \r]*\Z": FileType.INDEX,
    rb"(\xef\xbb\xbf)?\s*(\{\s*[\"}]|\[\s*[\[{\"])": FileType.JSON,
    rb"\xff\xfe[^\0]\0|\xfe\xff\0[^\0]": FileType.TEXT,
    rb"[\t\n\r\x20-\x7e\x80-\xff]*[\x20-\x7e]{3}[\t\n\r\x20-\x7e\x80-\xff]*\Z": FileType.TEXT,
}

_UNPACK = "Decompress it first: only gzip and zlib are read."
_FIXES = {
    FileType.GIT_LFS_POINTER: "Run `git lfs pull` to fetch the data.",
    FileType.NETCDF_3: "Save it as NetCDF-4, as `nccopy -k nc4` does.",
    FileType.OLD_MATLAB: "Save it with `save -v7.3`.",
    **dict.fromkeys(
        (FileType.SNAPPY, FileType.LZ4, FileType.ZSTANDARD, FileType.BZIP2, FileType.XZ), _UNPACK
    ),
}

SNIFF_BYTES = 512


def looks_like(start: bytes) -> FileType | None:
    """Guess what kind of file starts with these bytes."""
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
