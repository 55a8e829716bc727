"""The names of the files that we keep beside records, and telling side files from shards.

Ours start with an underscore and have no dots but the last, so that none matches a user's
`*.tfrecord*` or `<name>*` glob.
"""

from __future__ import annotations

import json
import re
import unicodedata

from .._codec.checksum import crc
from .._codec.frame import HEADER_BYTES, valid_length
from .compression import Stream, StreamFault
from .fs.local import Location, Stamp

FOLDER_MANIFEST = "_manifest.json"
FOLDER_STAGING = "_manifest.staging"
FOLDER_TABLE = "_index.blocks"  # For the files that no manifest lists.
PREPARED_MANIFEST = "prepared.json"  # In the staging folder.
DECISION = re.compile(r"_commit-[0-9a-f]{16}\.staging")

_UNSAFE_NAME = re.compile(r"[/\\\0]|\A\.{0,2}\Z|\A[A-Za-z]:|::")
_JOINERS = "\u200c\u200d"  # Part of the spelling of Persian and other scripts.
_NEVER_RECORDS = (".crc", ".idx", ".index", ".tfindex", ".md5", ".sha256", ".staging", ".lock")
_SELDOM_RECORDS = (
    *(".json", ".jsonl", ".yaml", ".yml", ".toml", ".txt", ".md", ".rst", ".pbtxt", ".log"),
    *(".csv", ".tsv", ".py", ".ipynb", ".sh", ".png", ".jpg", ".pdf", ".ini", ".db", ".cfg"),
    *(".npy", ".npz", ".h5", ".hdf5", ".parquet", ".pkl", "readme", "license", "licence"),
)


def is_harmless_name(name: str) -> bool:
    """Return True if a file name has no characters that a terminal would hide or act on."""
    return name.isprintable() or all(
        c.isprintable() or unicodedata.category(c) == "Zs" or c in _JOINERS for c in name
    )


def folded(name: str) -> str:
    """Normalise a name's case and Unicode form, as Windows and macOS do to compare names."""
    return unicodedata.normalize("NFC", name).casefold()


def stamp_if_allowed(file: Location) -> Stamp | None:
    """Return an optional file's stamp, or None if it is absent or a store denies access."""
    try:
        return file.stamp()
    except PermissionError:
        return None


def names_one_file(name: str) -> bool:
    name = name.lower().removesuffix(".gz")
    return ".tfrec" in name or name.endswith((".tfr", ".record"))


def _plain_stem(name: str) -> str:
    return "_" + name.replace(".", "_")[:200]


def _unique_stem(name: str) -> str:
    return f"{_plain_stem(name)}-{crc(name.encode(errors='surrogateescape')):08x}"


def manifest_names(name: str) -> tuple[str, str]:
    """Name a single file's manifest: the usual name, and a spare in case another file has that."""
    return _plain_stem(name) + ".json", _unique_stem(name) + ".json"


def staging_name(name: str) -> str:
    return _plain_stem(name) + ".staging"


def table_beside(manifest: Location) -> Location:
    """Return the file that keeps the block tables of a manifest's shards."""
    return manifest.parent.child(manifest.name.removesuffix(".json") + ".blocks")


def index_name(name: str) -> str:
    """Name a file's index.

    It does not say whose it is, so `a.b` and `a_b` must get different names.
    """
    return (_unique_stem(name) if "_" in name or len(name) > 200 else _plain_stem(name)) + ".idx"


def forget_file(file: Location) -> None:
    """Remove the manifest and index of a file that has been replaced by other means."""
    # A manifest lists its shards first, so its start tells whose it is.
    own_name = f'"name": {json.dumps(file.name)}'.encode()
    for name in manifest_names(file.name):
        manifest = file.parent.child(name)
        if manifest.stamp() is not None and own_name in manifest.read_start(2**12):
            manifest.remove()
            table_beside(manifest).remove()
    file.parent.child(index_name(file.name)).remove()


def natural_order(text: str) -> list[tuple[int, str]]:
    """Return a sort key that puts `2` before `10`."""
    parts = re.split(r"([0-9]+)", text)
    return [(int(part), part) if index % 2 else (0, part) for index, part in enumerate(parts)]


def starts_with_frame(file: Location) -> bool:
    header = memoryview(bytearray(HEADER_BYTES))
    with file.open() as opened:
        try:
            count = Stream(opened, "auto").read_into(header)
        except StreamFault:
            return False
    return count == HEADER_BYTES and valid_length(header) is not None


def is_hidden(name: str) -> bool:
    name = name.lower()
    if name.startswith(".") or name.endswith((*_NEVER_RECORDS, "_$folder$")):
        return True
    return name.startswith("_") and (not names_one_file(name) or name.endswith(".json"))


def is_side_file(file: Location) -> bool:
    """Tell a side file by its name, so that a shard with a damaged start is never skipped."""
    if is_hidden(file.name):
        return True
    return file.name.lower().endswith(_SELDOM_RECORDS) and not starts_with_frame(file)


def is_surely_shard(file: Location) -> bool:
    return not is_side_file(file) and (names_one_file(file.name) or starts_with_frame(file))


def is_plain_name(name: object) -> bool:
    """Tell whether a name from a file's content stays inside its folder."""
    return isinstance(name, str) and not _UNSAFE_NAME.search(name)
