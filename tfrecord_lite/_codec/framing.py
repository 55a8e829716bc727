"""The TFRecord frame, one at a time and a buffer at a time.

    | length: u64 | masked CRC of length: u32 | payload ... | masked CRC of payload: u32 |
    '------------------ header ---------------'             '---------- footer ----------'

"Frames" are `Spans` of payloads whose headers and footers lie around them in the buffer.
"""

from __future__ import annotations

import struct

import numpy as np

from .checksum import crc, masked_crc, masked_crcs, masked_length_crcs, unmask
from .layout import Layout
from .spans import (
    Array,
    Buffer,
    Spans,
    as_slice,
    at_every_byte,
    gather,
    load_words,
    new_buffer,
    offsets_of,
    view_of,
)

HEADER_BYTES = 12
FOOTER_BYTES = 4
FRAME_OVERHEAD = HEADER_BYTES + FOOTER_BYTES

_SAMPLE_FRAMES = 32  # These give the size of a frame, and about as many lie between landmarks.
_SMALL_FRAME = 2**12  # Above this, the search for landmarks costs more than a Python step a frame.
_FEWEST_LANDMARKS = 48

_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_HEADER = struct.Struct("<QI")
# Data followed by (its CRC ^ this) leaves the CRC register as it was before the data.
_REWIND = np.uint32(0x9BE09BAB)


def frame_header(length: int) -> bytes:
    packed = _LENGTH.pack(length)
    return packed + _CHECKSUM.pack(masked_crc(packed))


def sound_length(header: Buffer) -> int | None:
    """The payload length that a header gives, or None if it fails its checksum."""
    length, checksum = _HEADER.unpack_from(header)
    return int(length) if masked_crc(header[:8]) == checksum else None


def stated_length(header: Buffer) -> int:
    return int(_LENGTH.unpack_from(header)[0])


def length_but_for_one_bit(header: Buffer) -> int | None:
    """The length of the sound header that is one flipped bit away, if there is one."""
    bits = int.from_bytes(header[:HEADER_BYTES], "little")
    for bit in range(8 * HEADER_BYTES):
        length = sound_length((bits ^ 1 << bit).to_bytes(HEADER_BYTES, "little"))
        if length is not None:
            return length
    return None


def payload_is_sound(frame: memoryview) -> bool:
    stored: int = _CHECKSUM.unpack(frame[-FOOTER_BYTES:])[0]
    return masked_crc(frame[HEADER_BYTES:-FOOTER_BYTES]) == stored


def frames_between(data: Array, bounds: Array) -> Spans:
    return Spans(data, bounds[:-1] + HEADER_BYTES, bounds[1:] - FOOTER_BYTES)


def whole_frames(frames: Spans) -> Spans:
    """The spans of the frames with their headers and footers."""
    return Spans(frames.data, frames.starts - HEADER_BYTES, frames.ends + FOOTER_BYTES)


def footers(frames: Spans) -> Array:
    return load_words(frames.data, frames.ends, "<u4")[0]


def build_frames(payloads: Layout) -> Spans:
    """Write payloads straight into their frames, end to end in a new buffer."""
    lengths = payloads.sizes
    bounds = offsets_of(lengths + FRAME_OVERHEAD)
    frames = frames_between(new_buffer(int(bounds[-1])), bounds)
    payloads.write(frames.data, frames.starts)
    at_every_byte(frames.data, "<u8")[bounds[:-1]] = lengths
    checksums = at_every_byte(frames.data, "<u4")
    checksums[frames.starts - 4] = masked_length_crcs(lengths)
    checksums[frames.ends] = masked_crcs(frames)
    return frames


def find_frames(data: Array, start: int, stop: int) -> Spans:
    """The whole frames from `start` on that end by `stop`. They are still to be checked."""
    equal = _bounds_of_equal_frames(data, start, stop)
    bounds = _walk_on(data, equal, stop, _SAMPLE_FRAMES)
    if len(bounds) == len(equal) + _SAMPLE_FRAMES:
        bounds = np.concatenate([bounds, _walk_from_landmarks(data, bounds, stop)])
        bounds = _walk_on(data, bounds, stop, stop)
    return frames_between(data, bounds)


def _walk_on(data: Array, bounds: Array, stop: int, most: int) -> Array:
    """These bounds, and those of at most `most` more frames."""
    view, read_length, position = view_of(data), _LENGTH.unpack_from, int(bounds[-1])
    ends = []
    for _ in range(most):
        position += read_length(view, position)[0] + FRAME_OVERHEAD
        if position > stop:
            break
        ends.append(position)
    return np.concatenate([bounds, np.array(ends)]) if ends else bounds


def _walk_from_landmarks(data: Array, bounds: Array, stop: int) -> Array:
    """More bounds: walk in lockstep from headers that are found all over the buffer.

    A payload can hold what looks like a header, so frames count only for as long as they chain.
    """
    start, sizes = int(bounds[-1]), np.diff(bounds[-_SAMPLE_FRAMES - 1 :])
    spacing, reach = int(sizes.sum()), 2 * int(sizes.max())
    if reach > 2 * _SMALL_FRAME or stop - start < _FEWEST_LANDMARKS * spacing:
        return bounds[:0]
    probes = np.arange(start, stop - reach, spacing)
    probe, offset = np.divmod(_small_headers(gather(data, probes, reach)), reach)
    is_first = np.diff(probe, prepend=0) > 0
    cursors = np.append(start, (probes[probe] + offset)[is_first])
    limits, lengths, steps = np.append(cursors[1:], stop), at_every_byte(data, "<u4"), [cursors]
    for step in range(1, 4 * _SAMPLE_FRAMES):
        cursors = cursors + lengths[cursors]
        cursors += FRAME_OVERHEAD
        steps.append(np.minimum(cursors, limits, out=cursors))
        if step >= _SAMPLE_FRAMES and (cursors == limits).all():
            break
    walked = np.array(steps).T
    places = walked[walked < limits[:, None]]
    stated = load_words(data, places[:-1], "<u8")[0].view(np.int64)
    chained = np.diff(places) - FRAME_OVERHEAD == stated
    chained &= stated >= 0
    return places[1:] if chained.all() else places[1 : chained.argmin() + 1]


def _small_headers(data: Array) -> Array:
    """Where sound headers start that give a length from 1 to 2**16 - 1, which ends in six zeros."""
    zeros = data[:-4] == 0
    two = zeros[:-1] & zeros[1:]
    places = np.flatnonzero((two[2:-4] & two[4:-2] & two[6:]) > two[:-6])
    words = at_every_byte(data, "<u4")
    found: Array = places[masked_length_crcs(words[places]) == words[places + 8]]
    return found


def _bounds_of_equal_frames(data: Array, start: int, stop: int) -> Array:
    """Leading frames of one length are found by one strided comparison."""
    length = stated_length(view_of(data)[start:])
    stride = length + FRAME_OVERHEAD
    if stride > stop - start:
        return np.array([start])
    differs = at_every_byte(data, "<u8")[start : stop - stride + 1 : stride] != length
    count = int(differs.argmax()) or len(differs)
    return start + stride * np.arange(count + 1)


def check_frames(frames: Spans, *, payloads: bool = True) -> Array:
    """Which of these frames, lying end to end, pass their checksums."""
    if not len(frames) or (payloads and _all_sound(frames)):
        return np.ones(len(frames), bool)
    stored = load_words(frames.data, frames.starts - 4, "<u4")[0]
    sound: Array = stored == masked_length_crcs(frames.lengths)
    if payloads:
        sound &= footers(frames) == masked_crcs(frames)
    return sound


def _all_sound(frames: Spans) -> bool:
    """Check every length and payload in one CRC call.

    Each checksum is swapped, for the moment, for the word that rewinds the CRC register if the
    checksum is right. The CRC of the whole run is then that of no bytes: zero. An error stays in
    the register and is multiplied by x for each later bit, so equal errors could cancel only
    2**31 - 1 bytes apart, the order of x.
    """
    data, positions = frames.data, (frames.starts - 4, frames.ends)
    stored = np.array([gather(data, each, 4) for each in positions]).view("<u4")
    checksums, (headers, ends) = at_every_byte(data, "<u4"), map(as_slice, positions)
    checksums[headers], checksums[ends] = unmask(stored) ^ _REWIND
    total = crc(data[frames.starts[0] - HEADER_BYTES : frames.ends[-1] + FOOTER_BYTES])
    checksums[headers], checksums[ends] = stored
    return total == 0


def find_headers(data: Array, start: int, stop: int) -> Array:
    """Every position in `start:stop` at which a whole, sound header starts."""
    words = at_every_byte(data[start:stop], "<u4")
    count = max(stop - start - HEADER_BYTES + 1, 0)
    candidates = np.flatnonzero(words[4 : 4 + count] == 0)  # The high half of a length.
    found: Array = candidates[masked_length_crcs(words[candidates]) == words[candidates + 8]]
    return found + start
