"""What an Arrow schema's metadata says beyond the types: ours, and Hugging Face's."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._schema.feature import Feature, meaning_of
from .._schema.inputs import field_name
from .._schema.meaning import is_list_of_names

_METADATA_KEY, _HUGGING_FACE_KEY = b"tfrecord_lite_metadata", b"huggingface"


def schema_notes(features: Mapping[str, Feature], metadata: Mapping[str, Any]) -> dict[bytes, str]:
    """Note a dataset's metadata, and its classes as Hugging Face reads them."""
    labels: dict[str, Any] = {}
    for name, feature in features.items():
        names = meaning_of(feature).class_names
        if names and feature.dtype == np.int64 and feature.shape in ((), (None,)):
            label = {"names": names, "_type": "ClassLabel"}
            labels[name] = {"feature": label, "_type": "Sequence"} if feature.shape else label
    notes = {_METADATA_KEY: metadata, _HUGGING_FACE_KEY: labels and {"info": {"features": labels}}}
    return {key: json.dumps(note) for key, note in notes.items() if note}


def noted_metadata(schema: Any) -> dict[str, Any]:
    return _parsed(schema, _METADATA_KEY)


def hugging_face_types(schema: Any) -> dict[str, dict[str, Any]]:
    """Return Hugging Face's description of each feature, by our name for it."""
    info = _parsed(schema, _HUGGING_FACE_KEY).get("info")
    features = info.get("features") if isinstance(info, dict) else None
    if not isinstance(features, dict):
        return {}
    return dict(pair for name, node in features.items() for pair in _described(name, node))


def class_names_in(description: Mapping[str, Any]) -> tuple[str, ...]:
    names = description.get("names") if description.get("_type") == "ClassLabel" else None
    return tuple(names) if names and is_list_of_names(names) else ()


def _described(name: str, node: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(node, list):  # As lists were written before version 4.
        for item in node[:1]:
            yield from _described(name, item)
    elif isinstance(node, dict) and isinstance(node.get("_type"), str):
        yield from _described(name, node["feature"]) if "feature" in node else [(name, node)]
    elif isinstance(node, dict):
        for key, inner in node.items():
            yield from _described(field_name(name, key), inner)


def _parsed(schema: Any, key: bytes) -> dict[str, Any]:
    """Parse a JSON entry of the metadata. A bad one is ignored, since other tools may edit it."""
    try:
        note = json.loads((schema.metadata or {})[key])
    except (KeyError, ValueError, RecursionError):
        return {}
    return note if isinstance(note, dict) else {}
