"""What the names of other people's shards tell: which belong together, and which are missing."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import islice

_SPLIT_WORD = re.compile(r"train(ing)?|val(id(ation|ate)?)?|test(ing)?|dev|eval")
_NUMBERED = re.compile(r"(?P<stem>.*?)(?P<index>\d{1,18})-of-(?P<count>\d{1,18})(?P<suffix>\D*)")
_AT_COUNT = re.compile(r"(?P<stem>.+)@(?P<count>[1-9]\d{0,5})(?P<suffix>\.\D*)?")
# From the first of these on, a name says only which shard it is, and in what format.
_AFTER_THE_STEM = re.compile(r"(?i)[-_.]?\d+-of-\d+.*|\.(tf_?rec\w*|records?|tfr)\b.*|\.\w+$")


def at_count(name: str) -> list[str] | None:
    """Spell out `name@64` or `name@64.gz`, as Beam writes it, or return None."""
    if (match := _AT_COUNT.fullmatch(name)) is None:
        return None
    stem, count, suffix = match["stem"], int(match["count"]), match["suffix"] or ""
    return [f"{stem}-{index:05d}-of-{count:05d}{suffix}" for index in range(count)]


def numbering_faults(names: Iterable[str], chosen: Container[str]) -> Iterator[tuple[str, str]]:
    """Yield a pattern and a cause for each family with a gap, or with shards of several runs.

    Only the families of `chosen` names count.
    """
    runs: dict[str, dict[int, Counter[int]]] = {}
    wanted, unzipped = set(), set()
    for match in filter(None, map(_NUMBERED.fullmatch, names)):
        suffix = re.sub(r"\.(gz|zlib)$", "", match["suffix"])
        pattern = f"{match['stem']}*{match['suffix']}"
        indices = runs.setdefault(pattern, {}).setdefault(int(match["count"]), Counter())
        indices[int(match["index"])] += 1
        if match[0] in chosen:
            wanted.add(pattern)
            if (twin := (match["stem"], match["index"], match["count"], suffix)) in unzipped:
                yield match[0], "this shard is here twice, once compressed."
            unzipped.add(twin)
    for pattern in sorted(wanted):
        (count, indices), *others = sorted(runs[pattern].items())
        if others:
            counts = " and of ".join(map(str, sorted(runs[pattern])))
            yield pattern, f"these shards are of {counts}, so they come from different runs."
            continue
        if (found := indices.total()) > count:
            yield pattern, f"{found:,} shards of {count:,} are here, so some are of another run."
        first = int(count in indices and 0 not in indices)  # Some tools count from 1.
        missing = list(islice((n for n in range(first, first + count) if n not in indices), 6))
        if missing:
            listed = ", ".join(map(str, missing[:5])) + ", ..." * (len(missing) > 5)
            yield pattern, f"only {len(indices):,} of {count:,} shards are here. Missing: {listed}."


def families(names: Iterable[str]) -> dict[str, list[str]]:
    """Group shards by the part of their names that tells them apart, such as `train`."""
    by_stem: dict[str, list[str]] = {}
    for name in names:
        stem = _AFTER_THE_STEM.sub("", name, count=1)
        # Numbers at the end are the shard's, as in `train07-230`, unless the name has others.
        stem = stem if _NUMBERED.fullmatch(name) else stem.rstrip("0123456789-_.")
        by_stem.setdefault(stem, []).append(name)
    if len(by_stem) == 1:
        words = {stem: re.split(r"[-_.]", stem)[-1] for stem in by_stem}
        return {
            word if is_split_name(word) else stem: by_stem[stem] for stem, word in words.items()
        }
    shared = re.sub(r"[^-_.]*$", "", os.path.commonprefix(list(by_stem)))  # noqa: RUF071
    return {stem.removeprefix(shared) or stem: files for stem, files in by_stem.items()}


def is_split_name(name: str) -> bool:
    return any(map(_SPLIT_WORD.fullmatch, re.findall("[a-z]+", name.lower())))


def are_splits(found: Mapping[str, list[str]]) -> bool:
    """Tell whether families are splits, and not just files with various names."""
    is_numbered = all(_NUMBERED.fullmatch(files[0]) for files in found.values())
    return any(map(is_split_name, found)) or (is_numbered and len(found) > 1)
