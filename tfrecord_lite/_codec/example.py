"""One Example or SequenceExample: a map from names to lists of bytes, floats or integers.

Writing comes first, then reading. The canonical form, which `wire` draws, is parsed by hand. The
protobuf runtime rewrites anything else into that form, so there is no second general parser.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from .._errors import DecodeError, SchemaError, warn
from .._hints import either
from .._limits import MAX_MESSAGE_BYTES
from . import messages
from .buffers import Array, Buffer
from .varints import decode_list, is_packed_list
from .wire import (
    BYTES,
    FIELD_1,
    FIELD_2,
    FLOATS,
    INTS,
    KEY_LENGTH_AT,
    MORE,
    NO_KIND,
    TAGS_AND_LENGTHS,
    NeedsSlowPath,
    field,
    field_header,
    key_order,
    read_field,
    read_repeated,
)

# A kind, and the packed bytes of a numeric list or the items of a bytes list.
RawList = tuple[int, Any]
RawContext = dict[str, RawList]
RawSteps = dict[str, list[RawList]]

NOT_AN_EXAMPLE = "this record is not an Example."
READ_BYTES = either("read_records gives its bytes.", "Python's read_records gives its bytes.")


def join_record(context: Mapping[str, bytes], steps: Mapping[str, bytes] | None) -> bytes:
    """Build a record from the encoded map entries of its features and of any feature lists."""
    record = field(FIELD_1, b"".join([context[name] for name in sorted(context, key=key_order)]))
    if steps is not None:
        record += field(FIELD_2, b"".join([steps[name] for name in sorted(steps, key=key_order)]))
    if len(record) > MAX_MESSAGE_BYTES:
        entries = {**context, **(steps or {})}
        raise too_large(len(record), {name: len(entry) for name, entry in entries.items()})
    return record


def map_entry(name: str, value: bytes) -> bytes:
    header = field(FIELD_1, name.encode()) + field_header(FIELD_2, len(value))
    return field_header(FIELD_1, len(header) + len(value)) + header + value


def numeric_feature(kind: int, packed: bytes) -> bytes:
    if not packed:
        return field_header(kind, 0)
    header = field_header(FIELD_1, len(packed))
    return field_header(kind, len(header) + len(packed)) + header + packed


def bytes_feature(items: Iterable[Buffer]) -> bytes:
    return field(BYTES, repeated(items))


def repeated(items: Iterable[Buffer]) -> bytes:
    """Encode items as a repeated field 1, which is the body of a BytesList or a FeatureList."""
    return b"".join([field(FIELD_1, item) for item in items])


def decode_example(buffer: Buffer, names: Iterable[str] = ()) -> dict[str, Any]:
    """Decode an Example with no schema.

    Args:
        buffer: A serialized Example.
        names: Keep only these features. By default, all that have a kind.

    Returns:
        For each name, a 1-D array of float32 or int64, or a list of bytes.

    Examples:
        >>> tfr.decode_example(tfr.encode_example({"a": 7, "b": "hi"}))
        {'a': array([7]), 'b': [b'hi']}
    """
    wanted = {names} if isinstance(names, str) else set(names)
    record = as_bytes(buffer)
    context, _ = split_record(record, sequence=False)
    if lost := [name for name in _feature_list_names(record) if not wanted or name in wanted]:
        cause = f"the feature lists {lost} are left out. Use decode_sequence_example."
        warn(UserWarning(f"this record is a SequenceExample, and {cause}"))
    return _context_values(
        {name: raw for name, raw in context.items() if not wanted or name in wanted}
    )


def decode_sequence_example(buffer: Buffer) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Decode a SequenceExample with no schema.

    Args:
        buffer: A serialized SequenceExample.

    Returns:
        The context, as from `decode_example`, and a list of steps for each feature list. A step
        with no kind is an empty list.

    Examples:
        >>> tfr.decode_sequence_example(tfr.encode_sequence_example({"id": 1}, {"x": [[2], [3]]}))
        ({'id': array([1])}, {'x': [array([2]), array([3])]})
    """
    context, steps = split_record(as_bytes(buffer), sequence=True)
    lists = {name: [list_values(step) for step in raw] for name, raw in steps.items()}
    return _context_values(context), lists


def list_values(raw: RawList) -> Array | list[bytes]:
    """Return a new float32 or int64 array, or a list of bytes."""
    kind, payload = raw
    if kind == FLOATS:
        return np.frombuffer(payload, "<f4").astype(np.float32)
    if kind == INTS:
        return decode_list(payload)
    if kind == NO_KIND:
        return []
    return payload or EmptyBytesList()


def _context_values(context: RawContext) -> dict[str, Any]:
    return {name: list_values(raw) for name, raw in context.items() if raw[0] != NO_KIND}


def split_record(record: bytes, *, sequence: bool) -> tuple[RawContext, RawSteps]:
    """Check a record and return its lists by name. Feature lists are read only if `sequence`."""
    try:
        return _split_canonical(record, sequence)
    except (NeedsSlowPath, UnicodeDecodeError):
        return _split_canonical(canonical_form(record, sequence=sequence), sequence)


def _split_canonical(record: bytes, sequence: bool) -> tuple[RawContext, RawSteps]:
    context: RawContext = {}
    steps: RawSteps = {}
    position = 0
    while position < len(record):
        section, first, position = read_field(record, position, len(record))
        if section != FIELD_1 and not (sequence and section == FIELD_2):
            raise NeedsSlowPath
        while first < position:
            if section == FIELD_1 and (usual := _usual_entry(record, first, position)):
                name, context[name], first = usual
                continue
            entry_tag, entry, first = read_field(record, first, position)
            key_tag, key, key_end = read_field(record, entry, first)
            value_tag, start, end = read_field(record, key_end, first)
            if (entry_tag, key_tag, value_tag, end) != (FIELD_1, FIELD_1, FIELD_2, first):
                raise NeedsSlowPath
            name = record[key:key_end].decode()
            if section == FIELD_1:
                context[name] = _split_feature(record, start, end)
            else:
                features = read_repeated(record, start, end)
                steps[name] = [_split_feature(record, *feature) for feature in features]
    return context, steps


def _split_feature(record: bytes, position: int, limit: int) -> RawList:
    if position == limit:
        return NO_KIND, b""
    kind, start, end = read_field(record, position, limit)
    if end != limit:
        raise NeedsSlowPath
    if kind == BYTES:
        return kind, [record[a:b] for a, b in read_repeated(record, start, end)]
    if start < limit:
        tag, start, end = read_field(record, start, limit)
        if tag != FIELD_1 or end != limit:
            raise NeedsSlowPath
    packed = record[start:end]
    if (kind == FLOATS and len(packed) % 4 == 0) or (kind == INTS and is_packed_list(packed)):
        return kind, packed
    raise NeedsSlowPath


def _usual_entry(record: bytes, position: int, limit: int) -> tuple[str, RawList, int] | None:
    """Parse a map entry of under 128 bytes, by a cache of headers. Return its name, list and end.

    Return None if the entry is longer, or is not in the usual form.
    """
    if limit - position <= KEY_LENGTH_AT or record[position + 1] >= MORE:
        return None
    start = position + record[position + KEY_LENGTH_AT] + TAGS_AND_LENGTHS
    header = _parse_entry_header(record[position:start]) if start <= limit else None
    if header is None or (end := start + record[start - 1]) > limit:
        return None
    (name, kind), values = header, record[start:end]
    if kind == INTS and not is_packed_list(values):
        return None
    return name, (kind, [values] if kind == BYTES else values), end


@lru_cache(maxsize=2**13)
def _parse_entry_header(header: bytes) -> tuple[str, int] | None:
    """Return the name and kind in an entry's header, or None if it is not in the canonical form."""
    key, kind, size = header[KEY_LENGTH_AT + 1 : -6], header[-4], header[-1]
    if kind not in (BYTES, FLOATS, INTS) or (kind == FLOATS and size % 4):
        return None
    values = bytes(size)
    entry = field(
        FIELD_1, field(FIELD_1, key) + field(FIELD_2, field(kind, field(FIELD_1, values)))
    )
    return (key.decode(), kind) if entry == header + values else None


def _feature_list_names(record: bytes) -> list[str]:
    with contextlib.suppress(NeedsSlowPath):
        if not record or read_field(record, 0, len(record))[::2] == (FIELD_1, len(record)):
            return []  # Nothing follows the features.
    try:
        return list(split_record(record, sequence=True)[1])
    except DecodeError:  # In an Example, field 2 is merely an unknown field.
        return []


def parse_with_runtime(record: Buffer, *, sequence: bool) -> Any:
    name = "SequenceExampleEntries" if sequence else "ExampleEntries"
    return messages.parse(f"tfrecord_lite.{name}", record, NOT_AN_EXAMPLE, READ_BYTES)


def canonical_form(record: Buffer, *, sequence: bool) -> bytes:
    """Rewrite a record in the canonical form, by way of the protobuf runtime."""
    message = parse_with_runtime(record, sequence=sequence)
    message.DiscardUnknownFields()
    sections = [(FIELD_1, message.context)]
    if sequence:
        sections.append((FIELD_2, message.feature_lists))
    rewritten = b""
    for tag, section in sections:
        # Entries are rebuilt because the runtime leaves out an empty key or value.
        entries = (map_entry(each.key, each.value.SerializeToString()) for each in section.entry)
        rewritten += field(tag, b"".join(entries))
    return rewritten


def too_large(size: int, entry_sizes: Mapping[str, int]) -> SchemaError:
    largest = max(entry_sizes, key=entry_sizes.__getitem__)
    return SchemaError(
        f"the record would take {size:,} bytes, and protobuf reads at most 2 GiB. This feature is "
        f"its largest, at {entry_sizes[largest]:,}. Split it over several records.",
        feature=largest,
    )


def as_bytes(buffer: object) -> bytes:
    if isinstance(buffer, bytes):
        return buffer
    try:
        return memoryview(buffer).tobytes()  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"a record must be bytes, not {type(buffer).__name__}") from None


class EmptyBytesList(list[bytes]):
    """An empty list that remembers its kind, so that it can be encoded again."""
