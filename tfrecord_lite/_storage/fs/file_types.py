"""What some bytes seem to be, from how they start."""

from __future__ import annotations

import re

from ..._codec.wire import varint

_SIGNATURES = {
    b"version https://git-lfs": "a Git LFS pointer",
    b"PK\x03\x04": "a zip archive",
    b"PK\x05\x06": "a zip archive",
    b"PAR1": "a Parquet file",
    b"\x89HDF\r\n\x1a\n": "an HDF5 file",
    b"\x93NUMPY": "a .npy file",
    b"\x89PNG\r\n\x1a\n": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"GIF87a": "a GIF image",
    b"GIF89a": "a GIF image",
    b"II*\x00": "a TIFF image",
    b"MM\x00*": "a TIFF image",
    b"%PDF-": "a PDF document",
    b"\x1f\x8b\x08": "gzip data",
    b"\x28\xb5\x2f\xfd": "Zstandard data",
    b"BZh": "bzip2 data",
    b"\xfd7zXZ\x00": "xz data",
    b"\xff\x06\x00\x00sNaPpY": "Snappy data",
    b"\x04\x22\x4d\x18": "LZ4 data",
    b"CDF\x01": "a NetCDF-3 file",
    b"CDF\x02": "a NetCDF-3 file",
    b"CDF\x05": "a NetCDF-3 file",
    b"\x0e\x03\x13\x01": "an HDF4 file",
    b"MATLAB 5.0 MAT-file": "a MATLAB file from before version 7.3",
    b"ARROW1": "an Arrow file",
    b"Obj\x01": "an Avro file",
    b"SQLite format 3\x00": "an SQLite database",
    b"\xd0\xcf\x11\xe0": "an old Microsoft Office file",
}
_PATTERNS = {
    rb"(?s)RIFF....WEBP": "a WebP image",
    rb"(?s)RIFF....WAVE": "WAV audio",
    rb"(?s)BM....\0\0\0\0": "a BMP image",
    rb"(?s).{257}ustar": "a tar archive",
    rb"\x80[\x02\x03][c(}\]]|\x80[\x04\x05]\x95": "a pickle",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)": "an HTML page",
    rb"(\xef\xbb\xbf)?\s*<\?xml": "an XML document",
    rb"0 \d+\r?\n(\d+ \d+\r?\n)*[\d \r]*\Z": "an index file",
    rb"(\xef\xbb\xbf)?\s*(\{\s*[\"}]|\[\s*[\[{\"])": "JSON",
    rb"\xff\xfe[^\0]\0|\xfe\xff\0[^\0]": "text",
    rb"[\t\n\r\x20-\x7e\x80-\xff]*[\x20-\x7e]{3}[\t\n\r\x20-\x7e\x80-\xff]*\Z": "text",
}

_UNPACK = "Decompress it first: only gzip and zlib are read."
_FIXES = {
    "a Git LFS pointer": "Run `git lfs pull` to fetch the data.",
    "a NetCDF-3 file": "Save it as NetCDF-4, as `nccopy -k nc4` does.",
    "a MATLAB file from before version 7.3": "Save it with `save -v7.3`.",
    **{f"{name} data": _UNPACK for name in ("Snappy", "LZ4", "Zstandard", "bzip2", "xz")},
}

SNIFF_BYTES = 512


def looks_like(start: bytes) -> str | None:
    """Words that can follow "it looks like", or None."""
    start = start[:SNIFF_BYTES]
    for signature, words in _SIGNATURES.items():
        if start.startswith(signature):
            return words
    if _is_snappy_block(start):
        return "Snappy data"
    return next((words for pattern, words in _PATTERNS.items() if re.match(pattern, start)), None)


def fix_for(kind: str | None) -> str:
    """A sentence to follow the refusal of such a file, with a space before it, or nothing."""
    return f" {_FIXES[kind]}" if kind in _FIXES else ""


def _is_snappy_block(start: bytes) -> bool:
    """Hadoop's blocks have no magic, but give their plain size twice: as an int, then a varint."""
    plain, packed = int.from_bytes(start[:4], "big"), int.from_bytes(start[4:8], "big")
    return 0 < packed < 2 * plain + 32 < 2**28 and plain > 0 and start.startswith(varint(plain), 8)
