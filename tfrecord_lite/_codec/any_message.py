"""Guess the fields of a protobuf message without its `.proto` definition."""

from __future__ import annotations

from collections import Counter
from typing import Any

from .messages import empty_message_class

_WIRE_TYPES = {0: "varint", 1: "fixed64", 3: "group", 5: "fixed32"}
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


def _is_text(content: bytes) -> bool:
    """Guess whether bytes are text. An inner message mostly starts with a control character."""
    text = content[:1024].decode(errors="replace")
    return (
        text[:1].isprintable() and "".join(text.split()).isprintable() and "\ufffd" not in text[:-3]
    )
