"""Protobuf's wire format, one value at a time, and the tags of the Example messages.

The canonical form of an Example, which is what protobuf itself writes:

    0a len                                   Example.features (12: SequenceExample.feature_lists)
       0a len                                   one map entry, repeated, in any order
          0a len key
          12 len                                   Feature (or FeatureList: 0a len Feature, ...)
             0a len { 0a len bytes }...               BytesList, or
             12 len [ 0a len floats ]                 FloatList, packed, or
             1a len [ 0a len varints ]                Int64List, packed, or nothing: no kind
"""

from __future__ import annotations

from .buffers import Buffer

# Tags of length-delimited fields, by field number.
FIELD_1 = 0x0A
FIELD_2 = 0x12

# A Feature's kind is the tag of its list. NO_KIND and STEPS never appear on the wire.
BYTES, FLOATS, INTS = 0x0A, 0x12, 0x1A
NO_KIND, STEPS = 0x00, 0x01
KIND_NAMES = {
    BYTES: "a bytes list",
    FLOATS: "a float list",
    INTS: "an int64 list",
    STEPS: "a feature list",
}

MORE = 0x80  # Set in every byte of a varint but its last.
LOW_BITS = 0x7F
MAX_VARINT_BYTES = 10
MAX_LENGTH_BYTES = 5

# For a map entry under 128 bytes: the offset of the key's length, and the number of tag and length
# bytes before the values.
KEY_LENGTH_AT, TAGS_AND_LENGTHS = 3, 10

_UINT64 = 2**64 - 1
_SMALL_VARINTS = [bytes([value]) for value in range(MORE)]


class NeedsSlowPath(Exception):
    """A fast path cannot handle these bytes. The general path reads them, or says why not."""


def varint(value: int) -> bytes:
    if 0 <= value < MORE:
        return _SMALL_VARINTS[value]
    value &= _UINT64
    encoded = []
    while value >= MORE:
        encoded.append(value & LOW_BITS | MORE)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field_header(tag: int, length: int) -> bytes:
    return _SMALL_VARINTS[tag] + varint(length)


def field(tag: int, body: Buffer) -> bytes:
    return field_header(tag, len(body)) + body


def read_field(data: Buffer, position: int, limit: int) -> tuple[int, int, int]:
    """Return the tag, start and end of the length-delimited field at `position`."""
    start = position + 2
    if start > limit:
        raise NeedsSlowPath
    length = data[position + 1]
    if length >= MORE:
        length, shift = length & LOW_BITS, 7
        while data[start - 1] >= MORE:
            if start >= limit or shift == 7 * MAX_LENGTH_BYTES:
                raise NeedsSlowPath
            length |= (data[start] & LOW_BITS) << shift
            start, shift = start + 1, shift + 7
    if start + length > limit:
        raise NeedsSlowPath
    return data[position], start, start + length


def read_repeated(data: Buffer, position: int, limit: int) -> list[tuple[int, int]]:
    """Return the start and end of each item of a repeated field 1 that fills `position:limit`."""
    items = []
    while position < limit:
        tag, start, position = read_field(data, position, limit)
        if tag != FIELD_1:
            raise NeedsSlowPath
        items.append((start, position))
    return items


def key_order(name: str) -> bytes:
    """Return the sort key of deterministic protobuf: bytewise, but "ab" sorts before "a"."""
    return name.encode() + b"\xff"
