"""From the arguments of `Dataset` to its shards and their decoding."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from .._encoding.schema import checked_features
from .._errors import SchemaError, warn
from .._hints import Hint
from .._schema.errors import check_meanings
from .._schema.feature import Feature, as_declared, is_text
from .._schema.infer import merge_meanings
from .._storage.damage import ReadOptions
from .._storage.fs.local import StorageOptions
from .._storage.names import stamp_if_allowed
from .decoding import Decoding
from .files.discovery import ChosenSplits, Discovery, Paths
from .files.shard_set import ShardSet
from .files.split_expressions import ALL, EVERY_SPLIT, chosen_records, is_plain
from .find_schema import find_schema
from .random_access import Selection, as_numbers
from .tfds.folder import INFO_FILE, TfdsFolder
from .tfds.restore import Restore
from .view import View


def open_records(
    paths: Paths,
    split: str | None,
    declared: Mapping[str, Feature] | None,
    columns: Iterable[str] | None,
    options: ReadOptions,
    storage_options: StorageOptions,
) -> tuple[View, Decoding]:
    discovery = Discovery(options.report, storage_options)
    files = ShardSet(discovery.find(paths, split), options)
    files.named, files.split = discovery.named, ALL if split == EVERY_SPLIT else split
    declared, steps = checked_features(declared), []
    if any(discovery.tfds):
        tfds = _one_kind(discovery.tfds)
        files.own_metadata = tfds.metadata()
        if tfds.tree is not None:
            restore, declared = _restoring(tfds, files, declared)
            steps.append(restore)
    decoding = Decoding(files, declared, columns, steps)
    _warn_if_meanings_differ(files, decoding.columns)
    _warn_if_dtypes_differ(files, declared)
    return View(files, _selection(files, discovery.chosen)), decoding


def _selection(files: ShardSet, folders: list[ChosenSplits]) -> Selection | None:
    """Return the numbers of the records that a split expression chose, or None for all."""
    if all(is_plain(each.terms) for each in folders):
        return None
    files.look_up_counts()
    runs, first = [], 0
    for terms, shards in folders:
        lengths = {name: [c.records for c in files.count(each)] for name, each in shards.items()}
        runs += [range(first + r.start, first + r.stop) for r in chosen_records(terms, lengths)]
        first += sum(map(sum, lengths.values()))
    return runs[0] if len(runs) == 1 else np.concatenate(list(map(as_numbers, runs)))


def _warn_if_meanings_differ(files: ShardSet, columns: list[str] | None) -> None:
    try:
        check_meanings(merge_meanings((each.features or {} for each in files.manifests), columns))
    except SchemaError as error:
        warn(UserWarning(str(error)))


def _warn_if_dtypes_differ(files: ShardSet, declared: Mapping[str, Feature]) -> None:
    """Raw bytes do not tell their dtype, so only the manifest shows that one would misread them."""
    for name, feature in declared.items():
        for manifest in () if is_text(feature) else files.manifests:
            written = (manifest.features or {}).get(name, feature)
            if written.encoding in ("raw", "raw_steps") and written.dtype != feature.dtype:
                cause = f"it was written as {written}, and the schema says {feature.dtype}."
                fix = "A schema converts nothing: read it as written, and then use astype."
                warn(UserWarning(f"{manifest.location}, feature {name!r}: {cause} {fix}"))
                break


def warn_if_tfds_is_unread(files: ShardSet) -> None:
    """Warn that images are about to be decoded without what a TFDS folder says of them."""
    for folder in (shard.location.parent for shard in files.shards[:1] if files.split is None):
        if stamp_if_allowed(folder.child(INFO_FILE)):
            split = Hint("split=", "from_split=", "--from-split")
            cause = f"without {split}, TFDS's masks and float images are taken for ordinary ones."
            warn(UserWarning(f"{folder}: {cause}"))


def _one_kind(folders: list[TfdsFolder | None]) -> TfdsFolder:
    """Return the first TFDS folder, after checking that all have its features and class names."""
    first = next(filter(None, folders))
    for other in folders:
        if other is not first and (other is None or other.leaves() != first.leaves()):
            cause = "another of the folders has other features or classes than this TFDS one."
            raise SchemaError(cause, path=str(first.location), hint="Open each by itself.")
    return first


def _restoring(
    tfds: TfdsFolder, files: ShardSet, declared: dict[str, Feature]
) -> tuple[Restore, dict[str, Feature]]:
    """Return TFDS's restoring step, and the `declared` features that are read as stored instead."""
    leaves, unknown = tfds.leaves()
    own = {leaf.name: leaf.feature for leaf in leaves}
    declared = as_declared({n: f for n, f in declared.items() if f != own.get(n)}, own)
    leaves = [leaf for leaf in leaves if leaf.name not in declared]
    as_stored = list(declared)
    if unknown:
        known = {key: feature for leaf in leaves for key, feature in leaf.stored.items()}
        keys = find_schema(files, known | declared, None).features.keys() - known.keys()
        for name, python_class in unknown:
            cause = f"{name!r} is a {python_class:.200}, which we do not know"
            warn(UserWarning(f"{tfds.location}: {cause}, so it comes as it is stored."))
            as_stored += sorted(key for key in keys if not name or f"{key}/".startswith(f"{name}/"))
    return Restore(leaves, as_stored), declared
