"""`index`: scan files once, and keep their counts, their block tables and DALI's offsets."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from .._codec.checksum import crc
from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Paths
from .._dataset.files.indexing import by_table_file
from .._dataset.files.shard import Shard
from .._dataset.files.shard_set import scan_each
from .._dataset.files.table_file import Indexed, needs_table, read_table_file, table_file_bytes
from .._dataset.internals import Internals
from .._errors import TFRecordError
from .._storage.block_table import TableMaker
from .._storage.damage import ReadOptions
from .._storage.fs.local import Location, StorageOptions
from .._storage.fs.staging import unique_name
from .._storage.names import index_name
from .._storage.offsets import index_bytes
from .opening import as_dataset

_Stage = Callable[[Location, bytes], None]


def index(
    paths: Dataset | Paths, *, split: str | None = None, storage_options: StorageOptions = None
) -> list[str]:
    """Scan files once, so that `len` and shuffles need not.

    Each plain file gets a DALI index beside it. One more file in the folder keeps the counts, and
    the table by which `shuffle="blocks"` reads plain files.

    Args:
        paths: Record files, as `Dataset` takes them, or a `Dataset`.
        split: Index only this split of a folder.
        storage_options: Options for fsspec, if a path is a URL.

    Returns:
        The path of each plain file's index, and of each file that keeps compressed ones' counts.

    Examples:
        >>> _ = tfr.write("train.tfrecord", {"id": [1, 2]})
        >>> tfr.index("train.tfrecord")
        ['_train_tfrecord.idx']
    """
    files = Internals(as_dataset(paths, split, storage_options)).files
    for shard in files.shards:
        shard.location.check_writable()
        if shard.manifest and (compression := shard.manifest.compression):
            cause = f"an index needs an uncompressed file, and this is {compression}."
            raise TFRecordError(f"{cause} Its manifest has its count.", path=str(shard.location))
    staged: list[tuple[Location, Location]] = []  # All are made before any appears.

    def stage(target: Location, content: bytes) -> None:
        staged.append((temporary := target.parent.child(f"_{unique_name()}"), target))
        temporary.write_bytes(content)

    try:
        scanned = scan_each(files.shards, partial(_scan, files.options, stage), is_kept=True)
        written = [target.given for _, target in staged]
        found = dict(zip(files.shards, scanned, strict=True))
        for location, shards in by_table_file(files.shards):
            if new := {shard.name: each for shard in shards if (each := found[shard])}:
                stage(location, table_file_bytes(read_table_file(location, quietly=True) | new))
                written += [location.given] * any(each.compression for each in new.values())
        for temporary, target in staged:
            temporary.rename(target)
    finally:
        for temporary, _ in staged:
            temporary.remove()
    return written


def _scan(
    options: ReadOptions, stage: _Stage, shard: Shard, reached: Callable[[int], None]
) -> Indexed | None:
    """Stage a shard's DALI index, and return what the table file is to say of it, if anything."""
    with shard.open() as file:
        stamp, ends = shard.location.stamp_of(file), crc(shard.read_ends(file))
    records, raw_bytes, compression, offsets = shard.read_contents(options, reached)
    blocks = TableMaker()
    if offsets is not None:
        stage(shard.location.parent.child(index_name(shard.location.name)), index_bytes(offsets))
        if records:
            blocks.add(offsets.lengths)
    if options.salvage:
        return None  # Its counts would hold only for readers that skip the same damage.
    if shard.entry:
        return Indexed.of(shard.entry, blocks.table()) if needs_table(shard.entry) else None
    found = Indexed(blocks.table(), records, stamp.size, ends=ends, identity=stamp.identity)
    return found._replace(compression=compression, raw_bytes=raw_bytes) if compression else found
