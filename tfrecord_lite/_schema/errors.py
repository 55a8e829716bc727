"""The errors and hints that encoding, decoding and inference share when data and schema differ."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence

from .._errors import SchemaError, warn
from .._hints import DROP, SCHEMA, SELECT, Hint, either, hint, option
from .casting import short_repr
from .feature import Feature, Shape, array_dtype, meaning_of, named_dimensions


def would_fit(dtype: object, shape: Shape, encoding: str | None = None) -> Hint:
    """Suggest the feature that would read a value which the schema's own does not."""
    fields = {"dtype": str(dtype), "shape": shape} | ({"encoding": encoding} if encoding else {})
    python = f"Feature({str(dtype)!r}, {shape}{f', encoding={encoding!r}' if encoding else ''})"
    return hint("{} would fit.", either(python, f"{json.dumps(fields)} in --schema"))


def check_names(wanted: Iterable[str], available: Collection[str], path: object = None) -> None:
    """Refuse a name that is not among the `available` features, and list those."""
    for name in wanted:
        if name not in available:
            raise SchemaError(
                f"there is no such feature. There are {list(available)}.",
                path=None if path is None else str(path),
                feature=name,
            )


def check_dimensions(features: Mapping[str, Feature]) -> None:
    """Refuse a named dimension that is not a scalar int feature of the same schema."""
    for name, feature in features.items():
        for dimension in named_dimensions(feature):
            size = features.get(dimension)
            if size is None or size.shape or array_dtype(size).kind not in "iu":
                found = "is not in the schema" if size is None else f"is {size}"
                raise SchemaError(
                    f"its dimension {dimension!r} must be a scalar int feature, but {found}.",
                    feature=name,
                )


def missing_value(keys: Sequence[str]) -> SchemaError:
    """Report a required value that is absent. Listing the record's `keys` shows a misspelling."""
    listed = ", ".join(map(short_repr, keys[:20])) + ", ..." * (len(keys) > 20)
    optional = either("optional=True", '"optional": true in --schema,')
    return SchemaError(
        f"the value is missing. The record's keys are: {listed or 'none'}.",
        hint=hint("If it may be missing, give the feature {} or a default.", optional),
    )


def not_in_schema(name: object) -> SchemaError:
    return SchemaError(
        "it is not in the schema.",
        feature=str(name),
        hint=hint("Declare it with {}, as optional if records lack it.", SCHEMA),
    )


def not_in_dataset(name: str) -> SchemaError:
    fix = hint("Leave it out with {}.", DROP)
    return SchemaError("an append keeps the schema, which lacks it.", feature=name, hint=fix)


def in_both_sections() -> SchemaError:
    return SchemaError(
        "the context and a feature list both have this name.",
        hint=leave_out("decode_sequence_example"),
    )


def leave_out(reader: str) -> Hint:
    """Suggest doing without a feature, or else a `reader` that needs no schema."""
    return hint(
        "Leave it out with {}{}.", SELECT, either(f", or read the records with {reader}", "")
    )


def different_classes(shown: str, feature: str | None = None) -> SchemaError:
    """Report that one label would stand for two classes."""
    fix = "Convert each with {} one that has all the classes, or leave the label out with {}."
    fix_words = hint(fix, option("labels_from", library="convert(labels_from=)"), SELECT)
    return SchemaError(
        f"the sources number different classes: {shown}.", feature=feature, hint=fix_words
    )


def check_meanings(features: Mapping[str, Feature]) -> None:
    """Refuse a feature in which different classes have met, and warn of other differences."""
    for name, feature in features.items():
        meaning = meaning_of(feature)
        if meaning.conflict:
            raise different_classes(meaning.conflict, name)
        if meaning.mismatch:
            cause = f"the sources have {meaning.mismatch}, so their values may not be comparable."
            warn(UserWarning(f"feature {name!r}: {cause}"))
