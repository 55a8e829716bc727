"""Guess the fields of a protobuf message without its `.proto` definition."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from .._errors import DecodeError
from .._hints import Hint, hint
from .example import READ_BYTES, canonical_form
from .messages import empty_message_class
from .tensor import sniff_tensor
from .wire import FIELD_1, FIELD_2, NeedsSlowPath, read_field

_WIRE_TYPES = {0: "varint", 1: "fixed64", 3: "group", 5: "fixed32"}
# A time, and then the version of the file, or a step and a summary.
_EVENT = re.compile(rb"(?s)\x09.{8}(\x1a.brain\.Event:|(\x10[\x80-\xff]*[\0-\x7f])?\x2a)")
_MOST_LEVELS, _MOST_VALUES, _MOST_FIELDS = 3, 256, 100


def message_fields(records: list[bytes], prefix: str = "") -> dict[str, str]:
    """Return each field's type by its path of numbers, such as "2.1".

    The result is empty if a record is not protobuf. The wire format does not tell strings from
    inner messages, so those types are guesses.
    """
    from google.protobuf import message, unknown_fields

    values: dict[tuple[int, int], list[Any]] = {}
    repeated = set()
    for record in records:
        try:
            fields: Any = unknown_fields.UnknownFieldSet(empty_message_class().FromString(record))
        except (message.DecodeError, RecursionError):
            return {}
        repeated |= {n for n, count in Counter(f.field_number for f in fields).items() if count > 1}
        for field in fields:
            values.setdefault((field.field_number, field.wire_type), []).append(field.data)
    found: dict[str, str] = {}
    for (number, wire_type), items in sorted(values.items())[:_MOST_FIELDS]:
        name, kind, inner = f"{prefix}{number}", _WIRE_TYPES.get(wire_type), {}
        if kind is None and all(map(_is_text, items[:_MOST_VALUES])):
            kind = "text"
        elif kind is None:
            is_deep = name.count(".") + 1 >= _MOST_LEVELS
            inner = {} if is_deep else message_fields(items[:_MOST_VALUES], f"{name}.")
            kind = "message" if inner else "bytes"
        found |= {name: "repeated " * (number in repeated) + kind, **inner}
    return found


def what_reads(record: bytes) -> Hint | str:
    """Name the message in a record that is no Example, if it is a well-known one."""
    if _EVENT.match(record):
        known = "It is a TensorBoard event, which tf.compat.v1.train.summary_iterator reads."
    elif sniff_tensor(record):
        known = "It is a tensor, as tf.data's save writes them, which decode_tensor reads."
    elif _is_ranking_list(record):
        known = "It is a ranking list (ExampleListWithContext, or ELWC), which TF-Ranking reads."
    else:
        return READ_BYTES
    return hint("{} {}", known, READ_BYTES)


def _is_ranking_list(record: bytes) -> bool:
    """Tell whether each field of a message is an Example: the documents, and their query."""
    position, has_features = 0, False
    try:
        while position < len(record):
            tag, start, position = read_field(record, position, len(record))
            if tag not in (FIELD_1, FIELD_2):
                return False
            has_features |= len(canonical_form(record[start:position], sequence=False)) > 4
    except (NeedsSlowPath, DecodeError):
        return False
    return has_features


def _is_text(content: bytes) -> bool:
    """Guess whether bytes are text. An inner message mostly starts with a control character."""
    text = content[:1024].decode(errors="replace")
    return (
        text[:1].isprintable() and "".join(text.split()).isprintable() and "\ufffd" not in text[:-3]
    )
