"""The tree in `features.json`. Its older forms are brought to the one that TFDS writes today:

    {"pythonClassName": "tensorflow_datasets.core.features.MODULE.CLASS", KIND: CONTENT}

A class's name is only ever compared. Nothing that a file names is imported.
"""

from __future__ import annotations

import json
import re
from enum import Enum
from typing import Any

Node = dict[str, Any]
_PACKAGE = "tensorflow_datasets.core.features"


class Kind(Enum):
    """The classes that we know, each with its module, its name and the key of its content."""

    DICT = "features_dict", "FeaturesDict", "featuresDict"
    SEQUENCE = "sequence_feature", "Sequence", "sequence"
    DATASET = "dataset_feature", "Dataset", "sequence"
    TENSOR = "tensor_feature", "Tensor", "tensor"
    SCALAR = "scalar", "Scalar", "tensor"
    TEXT = "text_feature", "Text", "text"
    LABEL = "class_label_feature", "ClassLabel", "classLabel"
    IMAGE = "image_feature", "Image", "image"
    MASK = "labeled_image", "LabeledImage", "image"
    VIDEO = "video_feature", "Video", "video"
    BOX = "bounding_boxes", "BBoxFeature", "boundingBox"
    AUDIO = "audio_feature", "Audio", "audio"
    TRANSLATION = "translation_feature", "Translation", "translation"
    TRANSLATIONS = "translation_feature", "TranslationVariableLanguages", "translation"


_KINDS = {kind.value[1]: kind for kind in Kind}
SEQUENCES = (Kind.SEQUENCE, Kind.DATASET)
# The older form has other fields too, which TFDS would refuse in the newer.
_FIELDS = {
    *("shape", "dtype", "encoding", "optional", "minimum", "maximum", "numClasses", "label"),
    *("encodingFormat", "useColormap", "ffmpegExtraArgs", "bboxFormat", "fileFormat"),
    *("sampleRate", "lazyDecode", "languages", "variableLanguagesPerExample"),
}


def make(kind: Kind, **content: Any) -> Node:
    module, name, key = kind.value
    if isinstance(content.get("shape"), list | tuple):
        sizes = [str(-1 if size is None else size) for size in content["shape"]]
        content["shape"] = {"dimensions": sizes}
    return {"pythonClassName": f"{_PACKAGE}.{module}.{name}", key: content}


def kind_of_node(node: Node) -> Kind | None:
    """Return the class of a node in today's form, or None if we do not know it."""
    kind = _named_kind(node["pythonClassName"])
    return kind if kind and kind.value[2] in node else None


def _named_kind(python_class: str) -> Kind | None:
    is_standard = python_class.startswith(f"{_PACKAGE}.")
    return _KINDS.get(python_class.rpartition(".")[2]) if is_standard else None


def content_of(node: Node) -> dict[str, Any]:
    kind = kind_of_node(node)
    content: dict[str, Any] = node[kind.value[2]] if kind else {}
    return content


def shape_of_node(node: Node) -> tuple[int | None, ...]:
    sizes = map(int, content_of(node).get("shape", {}).get("dimensions", ()))
    return tuple(None if size == -1 else size for size in sizes)


def normalised(node: Node) -> Node:
    """Return a node of either form, and all under it, in today's."""
    python_class = node["type"] if "type" in node else node["pythonClassName"]
    kind = _named_kind(python_class)
    if kind is None:
        return {"pythonClassName": python_class}
    is_proto = kind.value[2] in node or bool(node.get("proto_cls"))
    content = node.get(kind.value[2], node.get("content", node.get("jsonFeature", {}).get("json")))
    content = json.loads(content) if isinstance(content, str) else content
    if kind is Kind.DICT:
        children = content.get("features", {}) if is_proto else content
        content = {"features": {name: normalised(child) for name, child in children.items()}}
    elif kind in SEQUENCES:
        length = str(int(content.get("length") or -1))
        content = {"feature": normalised(content["feature"]), "length": length}
    elif content.get("use_encoder"):  # Text as the numbers of a vocabulary.
        return {"pythonClassName": python_class}
    else:
        given = {_camel_case(key): value for key, value in content.items() if value is not None}
        content = {key: value for key, value in given.items() if key in _FIELDS}
        if isinstance(given.get("labels"), int):
            content["label"] = {"numClasses": given["labels"]}
        if kind is Kind.TRANSLATIONS:
            content["variableLanguagesPerExample"] = True
        if kind in (Kind.AUDIO, Kind.TENSOR, Kind.SCALAR):
            content.setdefault("encoding", "none")
        if kind in (Kind.VIDEO, Kind.MASK):
            content.setdefault("dtype", "uint8")
    notes = {key: node[key] for key in ("description", "valueRange") if key in node}
    return make(kind, **content) | notes


def _camel_case(key: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), key)


def children_of(node: Node) -> dict[str, Node]:
    """Return the named parts of a dict or of a translation."""
    if kind_of_node(node) is Kind.TRANSLATION:
        return {language: make(Kind.TEXT) for language in content_of(node)["languages"]}
    if kind_of_node(node) is Kind.TRANSLATIONS:
        texts = make(Kind.SEQUENCE, feature=make(Kind.TEXT), length="-1")
        return {"language": texts, "translation": texts}
    return dict(content_of(node)["features"])
