"""One file of a dataset: reading it through, and finding its records by number.

The manifest's checksum covers every record, so only a full read can verify it. A partial read first
compares the file's size and its first and last bytes. If those differ, the file is read through, to
tell a swapped shard from the right one with a damaged record.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Generator
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from ..._codec.buffers import Array
from ..._codec.checksum import crc
from ..._codec.frame import HEADER_BYTES
from ..._storage.compression import Compression, detect_compression
from ..._storage.damage import Checks, Damage, ReadOptions, error_for
from ..._storage.frame_reader import Block, FrameReader
from ..._storage.frame_writer import END_BYTES, add_to_checksum
from ..._storage.fs.local import Location, Stamp
from ..._storage.offsets import Offsets, bounds_of, hop_through, read_index
from .manifest import BadManifest, Manifest
from .table_file import Indexed

_STALE = "If another tool changed it on purpose, remove the manifest."
_SMALL_SHARD_BYTES = 2**23  # With no checksum of its ends, a shard up to this size is read through.

Reached = Callable[[int], None] | None  # Called with the file offset that a scan has reached.


class Contents(NamedTuple):
    """What a shard holds. `offsets` is None if it is compressed, or has not been scanned."""

    records: int
    raw_bytes: int
    compression: Compression
    offsets: Offsets | None = None


class Listed(NamedTuple):
    """What TFDS says of a shard: its records, and about how many bytes."""

    records: int
    bytes: int | None


class Shard:
    """One file. It keeps no open handle, so it pickles and forks, and costs no file descriptor."""

    def __init__(self, folder: Location, name: str, manifest: Manifest | None) -> None:
        self._folder, self.name, self.manifest = folder, name, manifest
        self.entry = manifest.by_name[name] if manifest else None
        self.listed: Listed | None = None
        self._scanned: Contents | None = None
        self._indexed: Contents | None = None
        # The file's stamp when `_scanned` or `_indexed` was set.
        self._counted_stamp: Stamp | None = None
        # The file's stamp when its ends last matched the manifest, and when its full checksum did.
        self._confirmed: Stamp | None = None
        self._checked: Stamp | None = None

    @cached_property
    def location(self) -> Location:
        return self._folder.child(self.name)

    def at(self, location: Location) -> Shard:
        """Use the URL exactly as the user wrote it, since a signed URL may depend on that."""
        self.location = location
        return self

    def present_location(self) -> Location:
        if self.manifest and self.entry and self.entry.staged:
            staged = self.manifest.staging.child(self.entry.staged)
            if staged.stamp() is not None:
                return staged
        return self.location

    def stored_bytes(self) -> int:
        if self.entry:
            return self.entry.bytes
        stamp = self.location.stamp()
        return stamp.size if stamp else 0

    def expected_bytes(self) -> int:
        """Return the file's approximate size: from the manifest or TFDS, or else from the file."""
        return (not self.entry and self.listed and self.listed.bytes) or self.stored_bytes()

    def compression(self) -> Compression:
        if self.manifest and self.manifest.compression:
            return self.manifest.compression
        return detect_compression(self.present_location().read_start(HEADER_BYTES))

    def open(self) -> IO[bytes]:
        location = self.present_location()
        try:
            file = location.open()
        except FileNotFoundError:
            if self.manifest:
                self.manifest.check_current()
            file = self.location.open()  # It may have been renamed into place just now.
        try:
            if self.manifest:
                self.manifest.check_current()
            elif self._counted_stamp and self.location.stamp() != self._counted_stamp:
                raise error_for(self._fault("the file changed after it was opened. Open it again."))
        except BaseException:
            file.close()
            raise
        return file

    def open_ahead(self) -> IO[bytes]:
        """Open the file for `read`, and start prefetching it if it is remote."""
        file = self.open()
        self.location.expect_whole(file)
        return file

    def open_confirmed(self, options: ReadOptions) -> IO[bytes]:
        """Open the file for a partial read, after checking it against the manifest."""
        file = self.open()
        try:
            if self._is_vouched_for(options):
                stamp = self.location.stamp_of(file)
                if stamp not in (self._confirmed, self._checked) and not self._ends_match(file):
                    self.check_records(options)
                self._confirmed = stamp
        except BaseException:
            file.close()
            raise
        return file

    def _is_vouched_for(self, options: ReadOptions) -> bool:
        """Return True if a partial read must check the file against its manifest."""
        return self.entry is not None and options.checks is not Checks.NONE and not options.salvage

    def _ends_match(self, file: IO[bytes]) -> bool:
        entry = self.entry
        if entry is None or self.location.stamp_of(file).size != entry.bytes:
            return False
        if entry.ends is None:
            return entry.bytes > _SMALL_SHARD_BYTES
        return crc(self.read_ends(file)) == entry.ends

    def read_ends(self, file: IO[bytes]) -> bytes:
        """Read the first and the last `END_BYTES`, which overlap in a small file."""
        size = self.location.stamp_of(file).size
        count = min(size, END_BYTES)
        ends = np.zeros(2 * count, np.uint8)
        if count:
            where = np.array([0, size - count], np.int64)
            self.present_location().read_ranges(file, where, np.full(2, count), ends)
            file.seek(0)  # Windows has no read that leaves the position alone.
        return ends.tobytes()

    def is_unchecked(self, options: ReadOptions) -> bool:
        """Tell whether the records have yet to be verified against the manifest's checksum."""
        known = self._checked is not None and self._confirmed in (None, self._checked)
        return self._is_vouched_for(options) and not known

    def check_footers(self, footers: Array, options: ReadOptions) -> None:
        """Verify the manifest's checksum from the CRCs that a reader collected."""
        if self.entry and crc(footers) == self.entry.checksum:
            self._checked = self._confirmed
        else:
            self.check_records(options)

    def check_records(self, options: ReadOptions) -> None:
        """Read the whole file to verify the manifest's checksum.

        Damaged records are ignored, unless the file's size also differs from the manifest's.
        """
        for item in self._read(options, None, None, with_damage=bool(self.size_fault())):
            if isinstance(item, Damage):
                raise error_for(item)

    def _fault(self, cause: str, record: int | None = None, offset: int | None = None) -> Damage:
        return Damage(str(self.location), record, offset, 0, cause)

    def size_fault(self) -> Damage | None:
        """Report a file that is not of the size that its manifest gives, without reading it."""
        stamp = self.present_location().stamp()
        if self.entry is None or stamp is None or stamp.size == self.entry.bytes:
            return None
        what = "truncated: the" if stamp.size < self.entry.bytes else "the"
        cause = (
            f"{what} manifest gives {self.entry.bytes:,} bytes, and the file has {stamp.size:,}."
        )
        return self._fault(f"{cause} {_STALE}")

    def read(
        self, options: ReadOptions, block_bytes: int | None = None, file: IO[bytes] | None = None
    ) -> Generator[Block | Damage]:
        """Yield all the blocks and damage, and then any disagreement with the manifest."""
        return self._read(options, block_bytes, file, with_damage=True)

    def _read(
        self,
        options: ReadOptions,
        block_bytes: int | None,
        opened: IO[bytes] | None,
        *,
        with_damage: bool,
    ) -> Generator[Block | Damage]:
        records = offset = checksum = 0
        damaged = False
        with opened or self.open() as file:
            stamp = self.location.stamp_of(file)
            for item in self._reader(file, options, block_bytes):
                if isinstance(item, Block):
                    records, offset = records + len(item.frames), item.end
                    checksum = add_to_checksum(checksum, item.frames) if self.entry else 0
                damaged |= isinstance(item, Damage)
                if with_damage or isinstance(item, Block):
                    yield item
                del item  # Its buffer can serve the next read.
        entry, listed = self.entry, self.listed
        if listed and records != listed.records and not damaged:
            what = "truncated: " * (records < listed.records)
            counts = f"{listed.records:,} records, and the file has {records:,}"
            cause = f"{what}dataset_info.json lists {counts}."
            yield self._fault(cause, records, offset)
        if entry is None or damaged:
            return
        if records != entry.records:
            what = "truncated: the" if records < entry.records else "the"
            cause = (
                f"{what} manifest lists {entry.records:,} records, and the file has {records:,}."
            )
            lost = max((entry.raw_bytes or entry.bytes) - offset, 0)
            yield Damage(str(self.location), records, offset, lost, f"{cause} {_STALE}")
        elif checksum == entry.checksum:
            self._checked = stamp
        elif options.checks is not Checks.NONE:
            yield self.other_records()

    def other_records(self) -> Damage:
        return self._fault(f"these are not the records that the manifest describes. {_STALE}")

    def _reader(
        self, file: IO[bytes], options: ReadOptions, block_bytes: int | None
    ) -> FrameReader:
        name = str(self.location)
        reader = FrameReader(file, name, options, block_bytes=block_bytes)
        expected = self.manifest.compression if self.manifest else None
        if options.salvage and expected == "gzip" and reader.compression is None:
            file.seek(0)  # The magic itself is damaged, and later members may be valid.
            return FrameReader(file, name, options, expected, block_bytes)
        return reader

    def adopt(self, indexed: Indexed) -> bool:
        """Take a table file's counts, and return True, if they describe this file or a copy."""
        stamp = self.location.stamp()
        if stamp is None or stamp.size != indexed.bytes:
            return False
        if stamp.identity != indexed.identity or stamp.identity == "0":
            with self.location.open(stamp) as file:
                if crc(self.read_ends(file)) != indexed.ends:
                    return False
        raw_bytes = indexed.bytes if indexed.raw_bytes is None else indexed.raw_bytes
        self._indexed = Contents(indexed.records, raw_bytes, indexed.compression)
        self._counted_stamp = self._counted_stamp or stamp
        return self.listed is None or self.listed.records == indexed.records

    def known_contents(self, options: ReadOptions) -> Contents | None:
        if self._scanned or options.salvage:
            return self._scanned
        if (entry := self.entry) and self.manifest:
            return Contents(
                entry.records, entry.raw_bytes or entry.bytes, self.manifest.compression
            )
        if self.listed:
            return Contents(self.listed.records, self.expected_bytes(), None)
        return self._indexed

    def contents(self, options: ReadOptions) -> Contents:
        return self.known_contents(options) or self.scan(options)

    def has_offsets(self) -> bool:
        """Tell whether the file is plain, and its offsets are known without reading it."""
        if self._scanned:
            return self._scanned.offsets is not None
        is_plain = self.manifest is not None and not self.manifest.compression
        return is_plain and bool(self.entry and self.entry.frame_bytes)

    def scan(self, options: ReadOptions, reached: Reached = None) -> Contents:
        """Count the records and, in a plain file, find their offsets. The result is kept."""
        if self._scanned is None:
            stamp = self.location.stamp()
            contents = self._quick_contents(options) or self.read_contents(options, reached)
            self._counted_stamp, self._scanned = stamp, contents
        return self._scanned

    def _quick_contents(self, options: ReadOptions) -> Contents | None:
        entry = self.entry
        if options.salvage or (self.manifest and self.manifest.compression) or self.size_fault():
            return None
        offsets: Offsets | None
        if entry and entry.frame_bytes:
            offsets = Offsets.between(
                np.arange(entry.records + 1, dtype=np.int64) * entry.frame_bytes
            )
        elif (offsets := read_index(self.present_location())) is None:
            with self.open() as file:
                offsets = hop_through(file, self.location, options.max_record_bytes)
        counts = {each.records for each in (entry, self.listed, self._indexed) if each}
        if offsets is None or counts - {len(offsets.starts)}:
            return None
        return Contents(len(offsets.starts), int(offsets.stops[-1:].sum()), None, offsets)

    def read_contents(self, options: ReadOptions, reached: Reached = None) -> Contents:
        if not options.salvage and options.checks is Checks.ALL:
            # Payloads are checked later, when the records are read.
            options = dataclasses.replace(options, checks=Checks.LENGTHS)
        compression, records, raw_bytes, runs = self.compression(), 0, 0, []
        for item in self.read(options, file=(file := self.open())):
            if isinstance(item, Damage):
                options.report(item)
                continue
            if reached:
                reached(file.tell())
            bounds = bounds_of(item)
            records, raw_bytes = records + len(item.frames), raw_bytes + int(bounds[-1] - bounds[0])
            if compression is None:
                runs.append(bounds)
        return Contents(
            records, raw_bytes, compression, None if compression else Offsets.of_runs(runs)
        )

    @property
    def has_members(self) -> bool:
        return bool(self.entry and self.entry.members)

    def members(self, options: ReadOptions) -> Array | None:
        """Return the block table of its gzip members, or None.

        It is None when damage is being skipped, since that renumbers the records.
        """
        return None if options.salvage else self._members

    @cached_property
    def _members(self) -> Array | None:
        return self.listed_members() if self.has_members and not self.size_fault() else None

    def listed_members(self) -> Array:
        assert self.manifest and self.entry and self.entry.members
        try:
            table = np.array(self.entry.members.replace(":", " ").split(), np.int64).reshape(-1, 2)
            sums = table.sum(axis=0).tolist()
            if table.min() >= 0 and sums == [self.entry.bytes, self.entry.records]:
                return table
        except (ValueError, OverflowError):
            pass
        raise BadManifest(
            f"the manifest is damaged: the gzip members of {self.name!r} do not add up.",
            path=str(self.manifest.location),
        )
