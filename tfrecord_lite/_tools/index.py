"""`index`: files of record offsets, in the format of NVIDIA's DALI."""

from __future__ import annotations

from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Paths
from .._dataset.files.shard import Shard
from .._dataset.internals import Internals
from .._errors import TFRecordError
from .._storage.fs.local import Location, StorageOptions
from .._storage.offsets import Offsets, write_indexes
from .opening import as_dataset


def index(
    paths: Dataset | Paths, *, split: str | None = None, storage_options: StorageOptions = None
) -> list[str]:
    """Write a DALI index beside each file, so that shuffling can start without a scan.

    Args:
        paths: Uncompressed record files, as `Dataset` takes them, or a `Dataset`.
        split: Index only this split of a folder.
        storage_options: Options for fsspec, if a path is a URL.

    Returns:
        The paths of the index files.

    Examples:
        >>> _ = tfr.write("train.tfrecord", {"id": [1, 2]})
        >>> tfr.index("train.tfrecord")
        ['_train_tfrecord.idx']
    """
    files = Internals(as_dataset(paths, split, storage_options)).files
    for shard in files.shards:
        shard.location.check_writable()
        if compression := shard.compression():
            raise TFRecordError(
                f"an index needs an uncompressed file, and this is {compression}.",
                path=str(shard.location),
            )

    def offsets_of(shard: Shard) -> tuple[Location, Offsets]:
        offsets = shard.read_contents(files.options).offsets  # Never from an earlier index.
        assert offsets is not None
        return shard.location, offsets

    return [index.given for index in write_indexes(map(offsets_of, files.shards))]
