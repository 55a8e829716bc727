"""The meanings of the features that a write stores, and an append's check of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._dataset.files.manifest import Manifest, with_all_meanings_from
from .._errors import SchemaError, warn
from .._hints import hint, option
from .._schema.errors import check_meanings
from .._schema.feature import Feature, as_declared, meaning_of, with_meaning
from .._schema.meaning import DROPPED, NO_MEANING, Meaning
from .._schema.meaning_in_metadata import showing_meanings, with_meanings_from
from .._schema.origins import Origins, warn_of_dropped
from .output import Output

Features = Mapping[str, Feature]

_RENUMBER = option("append", True, library="convert(append=True)")


def with_source_meanings(written: Features, source: Features, declared: Features) -> Features:
    """Give the written features the meanings that are `declared`, or else the source's."""
    meant = {**source, **as_declared(declared, source)}
    return {
        name: with_meaning(feature, meant[name]._meaning if name in meant else NO_MEANING)
        for name, feature in written.items()
    }


def after_transform(
    source: Features, origins: Origins, declared: Features, output: Output
) -> Features:
    """Return the source's features by their new names, without the meanings of changed values.

    A meaning that is given anew, in the `declared` features or the metadata, is kept.
    """
    features = {new: source[old] for new, old in origins.items() if old}
    for name in [name for name, old in origins.items() if name in source and not old]:
        meaning, anew = meaning_of(source[name]), declared.get(name)
        if meaning == NO_MEANING or (anew and meaning_of(anew) == meaning):
            features[name] = source[name]
            continue
        features[name] = with_meaning(source[name], DROPPED)
        given = with_meanings_from(output.metadata, {name: anew or features[name]})[name]
        if meaning.described() and not meaning_of(given).described():
            fix = "To keep that, or to give another, pass schema= or metadata=."
            if output.joined:
                fix = "Its new values are taken to mean what the dataset's do."
            warn_of_dropped(name, "the transform", meaning, fix)
    return features


def to_store(
    output: Output, features: Features | None, kept: Manifest | None
) -> tuple[Features | None, dict[str, Any]]:
    """Return the features and the metadata for a manifest. Every write passes through here.

    `features` are those of the new records, and `kept` is the dataset that an append adds to.
    """
    metadata = kept.metadata if kept else output.source_metadata | output.metadata
    if features is None:
        return kept.features if kept else None, metadata
    features = with_all_meanings_from(output.metadata, features)
    check_meanings(features)
    if kept and kept.features:
        return _after_append(kept.features, features, str(output.location)), metadata
    return features, showing_meanings(metadata, features)


def check_meanings_fit(kept: Features, given: Features) -> None:
    """Refuse new records whose values would stand for something else in the dataset."""
    for name in [name for name in given if name in kept]:
        old, new = meaning_of(kept[name]), meaning_of(given[name])
        if old.class_names and new.class_names != old.class_names[: len(new.class_names)]:
            raise SchemaError(
                f"the dataset numbers the classes {list(old.class_names)!s:.200}, and the new "
                f"records number {list(new.class_names)!s:.200}.",
                hint=hint("{} numbers them anew, by name.", _RENUMBER),
                feature=name,
            )
        for key, value in new.arithmetic().items():
            if (has := old.arithmetic().get(key, "none")) != value:
                cause = f"For {key!r} it has {has!s:.200}, not {value!s:.200}."
                raise SchemaError(f"an append keeps the metadata. {cause}", feature=name)
        if mismatch := _appended(old, new).mismatch:
            raise SchemaError(f"the dataset and the new records have {mismatch}.", feature=name)


def _after_append(kept: Features, given: Features, path: str) -> Features:
    """Return the features of the longer dataset. Warn of new values that seem to be raw."""
    check_meanings_fit(kept, given)
    features, raw = dict(kept), dict[str, list[str]]()
    for name in [name for name in kept if name in given]:
        old, new = meaning_of(kept[name]), meaning_of(given[name])
        both = _appended(old, new)  # Its images may have more sizes now, or be named as masks.
        meaning = kept[name]._meaning._replace(image=old.image and both.image, is_mask=both.is_mask)
        features[name] = with_meaning(kept[name], meaning)
        for key in old.arithmetic().keys() - new.arithmetic().keys():
            raw.setdefault(key, []).append(name)
    for key, names in sorted(raw.items()):
        cause = f"{names} were written with {option(key)}, and the new records are not."
        warn(UserWarning(f"{path}: {cause}"))
    return features


def _appended(old: Meaning, new: Meaning) -> Meaning:
    """Merge all but the classes and the arithmetic, for which an append has rules of its own."""
    return Meaning(image=old.image, is_mask=old.is_mask, box_format=old.box_format).merged(
        Meaning(image=new.image, is_mask=new.is_mask, box_format=new.box_format)
    )
