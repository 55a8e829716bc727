"""`verify` and `repair`."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Discovery, Paths
from .._dataset.files.earth_engine import exports_in
from .._dataset.files.shard import Shard
from .._dataset.files.shard_set import ShardSet
from .._encoding.decoder import Decoder
from .._errors import CorruptionWarning, SchemaError, TFRecordError
from .._limits import MAX_MESSAGE_BYTES, Size
from .._schema.errors import check_meanings
from .._schema.feature import Feature
from .._schema.infer import merge_meanings, merge_schemas
from .._storage.damage import Damage, ReadOptions
from .._storage.frame_reader import Block
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.names import FOLDER_MANIFEST
from .._storage.offsets import bounds_of
from .._write.commit import committing
from .._write.output import Output, OutputOptions
from .._write.write import write


@dataclass(frozen=True)
class Report:
    """What `verify` or `repair` found. It is true if there is no damage.

    Args:
        records: The number of sound records.
        damage: Every fault, in file order.

    Examples:
        >>> report = tfr.verify(tfr.write("out", {"id": [1, 2]}).files)
        >>> report.ok, report.records, report.damage
        (True, 2, [])
    """

    records: int
    damage: list[Damage]

    @property
    def ok(self) -> bool:
        """True if there is no damage."""
        return not self.damage

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(report_lines(self))


def report_lines(report: Report) -> list[str]:
    """Return a line for each fault, and a summary."""
    faults = f"{len(report.damage):,} fault{'s' * (len(report.damage) != 1)}"
    summary = f"{report.records:,} sound records, {'no damage' if report.ok else faults}"
    return [*map(str, report.damage), summary]


class _Inspection:
    """Reads every valid frame, and collects the damage instead of stopping at it."""

    def __init__(
        self, paths: Paths, split: str | None, most_bytes: Size, storage_options: StorageOptions
    ) -> None:
        self.damage: list[Damage] = []
        discovery = Discovery(self.damage.append, storage_options, strict=True)
        self.files = ShardSet(
            discovery.find(paths, split), ReadOptions.parse(True, "skip", most_bytes)
        )
        self.files.named, self.files.split, self.tfds = discovery.named, split, discovery.tfds

    def blocks(self, shard: Shard) -> Iterator[Block]:
        before = len(self.damage)
        for item in shard.read(self.files.options):
            if isinstance(item, Damage):
                self.damage.append(item)
            else:
                yield item
        if len(self.damage) == before and (fault := shard.size_fault()):
            self.damage.append(fault)


def verify(
    paths: Paths,
    *,
    split: str | None = None,
    max_record_bytes: Size = MAX_MESSAGE_BYTES,
    storage_options: StorageOptions = None,
) -> Report:
    """Check every record, and the files against their manifest, TFDS's lists and their numbers.

    Args:
        paths: Record files, as `Dataset` takes them.
        split: Check only this split of a folder.
        max_record_bytes: Treat a larger record as damage.
        storage_options: Options for fsspec, if a path is a URL.

    Examples:
        >>> _ = tfr.write("out", {"id": [1, 2]})
        >>> print(tfr.verify("out"))
        2 sound records, no damage
    """
    inspection, records = _Inspection(paths, split, max_record_bytes, storage_options), 0
    decoders = {
        id(manifest): Decoder(manifest.features, other_keys="refuse")
        for manifest in inspection.files.manifests
        if manifest.features is not None
    }
    counts = Counter[str]()
    for shard in inspection.files.shards:
        decoder = decoders.get(id(shard.manifest))
        for block in inspection.blocks(shard):
            misfits = list(_misfits(decoder, block, shard)) if decoder else []
            inspection.damage += misfits
            counts[shard.location.path] += len(block.frames)
            records += len(block.frames) - len(misfits)
    return Report(records, inspection.damage or list(_short_exports(inspection.files, counts)))


def _short_exports(files: ShardSet, counts: Mapping[str, int]) -> Iterator[Damage]:
    """Compare the records in each of Earth Engine's exports with the count in its mixer file."""
    if files.split is not None:
        return
    for folder in (each for each in files.named if each.is_folder()):
        for export in exports_in(folder, folder.listing()):
            paths = [folder.child(name).path for name in export.files.values()]
            found, patches = sum(counts.get(path, 0) for path in paths), export.patches()
            if patches not in (None, found):
                cause = f"it lists {patches:,} patches, and its files hold {found:,}."
                yield Damage(str(export.mixer), None, None, 0, cause)


def _misfits(decoder: Decoder, block: Block, shard: Shard) -> Iterator[Damage]:
    try:
        for _ in decoder.decode(block.frames):
            pass
    except TFRecordError:
        offsets = bounds_of(block).tolist()
        for index, record in enumerate(block.frames.tolist()):
            try:
                decoder.decode_row(record)
            except TFRecordError as error:
                yield Damage(
                    str(shard.location), block.record + index, offsets[index], 0, str(error)
                )


def repair(
    paths: Paths,
    out: PathLike,
    *,
    split: str | None = None,
    overwrite: bool = False,
    max_record_bytes: Size = MAX_MESSAGE_BYTES,
    storage_options: StorageOptions = None,
) -> Report:
    """Copy every sound record, and report what was lost. The input is never changed.

    Args:
        paths: Record files, as `Dataset` takes them.
        out: A folder, or one file, for the copy.
        split: Copy only this split of a folder.
        overwrite: Replace existing output.
        max_record_bytes: Treat a larger record as damage.
        storage_options: Options for fsspec, if a path is a URL.

    Examples:
        >>> import os
        >>> os.truncate(tfr.write("cut.tfrecord", {"id": [1, 2]}).files[0], 40)
        >>> tfr.repair("cut.tfrecord", "mended").ok, len(tfr.Dataset("mended"))
        (False, 1)
    """
    inspection = _Inspection(paths, split, max_record_bytes, storage_options)
    files, manifests = inspection.files, inspection.files.manifests
    options = OutputOptions(
        compression=None if str(out).endswith(".gz") or not manifests else manifests[0].compression,
        overwrite=overwrite,
        storage_options=storage_options,
    )
    output = Output(out, options)
    output.source_metadata = files.metadata()
    check_meanings(merge_meanings(each.features or {} for each in manifests))
    inputs = {_real(place) for s in files.shards for place in (s.location, s.location.parent)}
    inputs |= {_real(manifest.location.parent) for manifest in manifests}
    folders = {_real(m.location.parent) for m in manifests if m.location.name == FOLDER_MANIFEST}
    if _real(output.location) in inputs or (
        output.single and _real(output.location.parent) in folders
    ):
        raise ValueError(f"{output.location} is part of the input. Repair writes somewhere else.")
    blocks = (block.frames for shard in files.shards for block in inspection.blocks(shard))
    if any(inspection.tfds):  # Its records would lose their meaning without `features.json`.
        records = sum(map(len, blocks))
        storage: dict[str, Any] = {"storage_options": storage_options}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CorruptionWarning)  # The report has it all.
            valid = Dataset(
                paths, split=split, on_corrupt="skip", max_record_bytes=max_record_bytes, **storage
            )
            write(out, valid, overwrite=overwrite, **storage)
        return Report(records, inspection.damage)
    with committing(output) as commit:
        records = commit.prepare_copy(blocks, _known_features(files))
    return Report(records, inspection.damage)


def _real(location: Location) -> str:
    return location.path if location.is_remote else os.path.realpath(location.path)


def _known_features(files: ShardSet) -> Mapping[str, Feature] | None:
    if not all(shard.manifest and shard.manifest.features is not None for shard in files.shards):
        return None
    try:
        return merge_schemas(manifest.features or {} for manifest in files.manifests)
    except SchemaError:
        return None
