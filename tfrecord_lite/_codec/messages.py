"""The protobuf classes for `proto/`, in a pool of our own.

Nothing enters the default pool, where the same names would clash with TensorFlow's.
`docs/development.md` says how to rebuild `descriptors.pb`.
"""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from .._errors import DecodeError
from .._hints import Hint
from .buffers import Buffer


@cache
def _pool() -> Any:
    # Late: most records never need the runtime.
    from google.protobuf import descriptor_pb2, descriptor_pool

    pool: Any = descriptor_pool.DescriptorPool()
    with open(os.path.join(os.path.dirname(__file__), "descriptors.pb"), "rb") as file:
        for proto in descriptor_pb2.FileDescriptorSet.FromString(file.read()).file:
            pool.Add(proto)
    return pool


@cache
def message_class(name: str) -> Any:
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(name))


def parse(name: str, buffer: Buffer, complaint: str, advice: Hint | None = None) -> Any:
    from google.protobuf import message

    try:
        return message_class(name).FromString(bytes(buffer))
    # The last two come from the pure-Python backend.
    except (message.DecodeError, UnicodeDecodeError, RecursionError):
        raise DecodeError(complaint, hint=advice) from None


@cache
def empty_message_class() -> Any:
    """Return a message class with no fields, which parses every field as an unknown field."""
    from google.protobuf import descriptor_pb2

    file = descriptor_pb2.FileDescriptorProto(name="empty.proto", package="tfrecord_lite")
    file.message_type.add(name="Empty")
    _pool().Add(file)
    return message_class("tfrecord_lite.Empty")
