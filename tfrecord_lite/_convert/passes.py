"""The passes of a conversion: statistics, a scratch copy if it reorders, and the write."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from .._dataset.dataset import Dataset
from .._dataset.files.manifest import current_manifest
from .._dataset.internals import Internals
from .._dataset.shuffle import permuted
from .._dataset.splitting import STABLE, Splitting
from .._errors import SchemaError, warn
from .._hints import hint, option
from .._schema.errors import check_names
from .._schema.feature import Feature, array_dtype, may_be_missing
from .._schema.meaning import Moments, Scaling
from .._secrets import shown_url
from .._source.any_data import as_source
from .._source.base import Source
from .._storage.fs.local import Location
from .._storage.names import FOLDER_MANIFEST, folded
from .._write.commit import Commit, committing_together, reserving
from .._write.output import Output, OutputOptions, RunOptions
from .._write.write import cheap_to_read, prepare_source, write, write_source
from .moments import measured
from .recipe import Recipe


@dataclass(frozen=True)
class Conversion:
    """One run of `convert`.

    `to_measure` names the features whose statistics are still to be taken, some `per_channel`.
    """

    source: Source
    recipe: Recipe
    to_measure: list[str]
    per_channel: list[str]
    out: Location
    options: OutputOptions
    run: RunOptions

    @cached_property
    def features(self) -> dict[str, Feature]:
        """The schema that would be written. It takes no statistics, but may read the source."""
        untouched = dict.fromkeys(self.to_measure, (Moments(0.0, 1.0),))
        features = self._recipe_with(untouched).features(self.source)
        for name in self.per_channel if self.to_measure else ():
            if not isinstance((features[name].shape or [None])[-1], int):
                cause = (
                    f"{option('per_channel')} needs a last axis of one size, not {features[name]}."
                )
                raise SchemaError(
                    cause, feature=name, hint=hint("Set it with {}.", option("reshape"))
                )
        return features

    def in_order(self, output: Output) -> Dataset:
        """Write the rows as they come, after a pass for any statistics."""
        # Only the statistics can tell whether an interrupted write was the same one.
        with contextlib.nullcontext() if self.run.resume else reserving(output) as reserved:
            recipe = self.recipe
            if self.to_measure:
                _ = self.features  # A wrong name should fail before the long pass.
                recipe = self._recipe_with(self._moments(self._named().applied_to(self.source)))
            write_source(output, recipe.applied_to(self.source), self.run, reserved)
        return Dataset(self.out.given, storage_options=output.storage_options)

    def reordered(
        self,
        dataset: Dataset | None,
        split: list[str],
        splitting: Splitting | None,
        shuffle_seed: int | None,
    ) -> list[Dataset]:
        """Split the rows into the parts that `split` names, or shuffle them, or both.

        Statistics come from the first part alone, so that none leak in from the rest. If the source
        is a `dataset`, it may need no scratch copy.
        """
        outs = [self.out.child(name) for name in split] or [self.out]
        for other in self.out.listing().keys() - set(split) if split else ():
            for name in (name for name in split if folded(name) == folded(other)):
                if self.out.child(name).stamp() == self.out.child(other).stamp():
                    raise ValueError(f"{self.out.child(other)} is there, and is {name!r} too here")
        outputs = [Output(out.given, self.options) for out in outs]
        first, second = self._in_two_steps()
        # A random map goes by a row's position, so in views each part would get the same values.
        is_random = split and dataset is not None and Internals(dataset).is_random
        as_it_is = dataset if first == Recipe() and not is_random else None
        with (
            committing_together(outputs) as commits,
            self._seekable(first.applied_to(self.source), as_it_is, commits[0]) as whole,
        ):
            parts = self._split(whole, splitting, outs) if splitting else [whole]
            second = dataclasses.replace(
                second, standardize={**second.standardize, **self._moments(parts[0])}
            )
            for commit, part in zip(commits, parts, strict=True):
                if shuffle_seed is not None:
                    part = part.select(permuted(range(len(part)), shuffle_seed))
                with cheap_to_read(as_source(part), commit) as source:
                    prepare_source(commit, second.applied_to(source), self.run)
        if split:
            self._warn_of_other_parts(split)
        return [Dataset(o.location.given, storage_options=o.storage_options) for o in outputs]

    def _split(self, whole: Dataset, splitting: Splitting, outs: list[Location]) -> list[Dataset]:
        """Divide the records. An append takes account of those that the parts have already."""
        check_names(filter(None, [splitting.feature]), whole.schema)
        old = {
            out.name: Dataset(out.given, storage_options=self.options.storage_options)
            for out in (outs if self.options.append else ())
            if current_manifest(out.child(FOLDER_MANIFEST))
        }
        sizes = [len(old.get(out.name, ())) for out in outs]
        groups = {
            name: Internals(part).groups(splitting.feature)
            for name, part in old.items()
            if splitting.feature is not None and len(part)
        }
        classes = {
            key: [groups[out.name][key] if out.name in groups else 0 for out in outs]
            for key in (set().union(*groups.values()) if splitting.stratify else ())
        }
        splitting = dataclasses.replace(splitting, earlier=sizes, earlier_classes=classes)
        parts = Internals(whole).split(splitting)
        if splitting.by is not None and groups:
            named = {out.name: part for out, part in zip(outs, parts, strict=True)}
            _check_groups_stay_whole(groups, named, splitting.by, self.out)
        return parts

    def _warn_of_other_parts(self, written: Container[str]) -> None:
        listing = self.out.listing()
        others = [self.out.child(n) for n in sorted(listing) if listing[n] and n not in written]
        for other in [self.out, *others]:
            if other.child(FOLDER_MANIFEST).stamp():
                cause = "is no part of this split, and may hold the same records as its parts"
                warn(UserWarning(f"{other} {cause}. It was left as it is."))

    def _recipe_with(self, moments: Mapping[str, tuple[Scaling, ...]]) -> Recipe:
        return dataclasses.replace(self.recipe, standardize={**self.recipe.standardize, **moments})

    def _named(self) -> Recipe:
        return Recipe(
            rename=self.recipe.rename,
            constants=self.recipe.constants,
            reshape=self.recipe.reshape,
            declared=self.recipe.declared,
        )

    def _in_two_steps(self) -> tuple[Recipe, Recipe]:
        """Split the recipe into what needs no statistics, and what must wait for them."""
        recipe = self.recipe
        if not self.to_measure:
            return recipe, Recipe()
        final = self.features
        naming = Recipe(rename=recipe.rename, constants=recipe.constants, reshape=recipe.reshape)
        changing = {*self.to_measure, *recipe.standardize, *recipe.scale}
        if recipe.fill_nan:
            given = naming.features(self.source)
            changing |= {name for name in given if array_dtype(given[name]).kind == "f"}
        # Values that are still to change wait as float64, so that they are rounded only once.
        waiting = {
            name: Feature("float64", f.shape, encoding="tensor", optional=may_be_missing(f))
            for name, f in final.items()
            if name in changing
        }
        # The rest waits. The casts and encodings are part of `final`.
        arithmetic = dataclasses.replace(
            recipe, rename={}, constants={}, reshape={}, cast={}, encodings={}, declared=final
        )
        return dataclasses.replace(naming, declared={**final, **waiting}), arithmetic

    def _moments(self, data: Source | Dataset) -> dict[str, tuple[Scaling, ...]]:
        found = measured(data, self.to_measure, self.per_channel)
        return {name: (moments,) for name, moments in found.items()}

    @contextlib.contextmanager
    def _seekable(
        self, source: Source, dataset: Dataset | None, commit: Commit
    ) -> Iterator[Dataset]:
        """Yield the rows as uncompressed records, which can be read in any order."""
        if dataset is not None and not Internals(dataset).files.is_compressed:
            yield dataset
            return
        with commit.scratch() as path:
            try:
                copy = write(
                    path,
                    source,
                    storage_options=commit.output.storage_options,
                    **self.run._asdict(),
                )
            except SchemaError as error:
                error.path = str(self.out) if error.path == shown_url(path) else error.path
                raise
            yield copy


def _check_groups_stay_whole(
    old: Mapping[str, Counter[bytes]], new: Mapping[str, Dataset], by: str, out: Location
) -> None:
    """Refuse an append that would put a group into another part than the one that has it."""
    groups = {name: Internals(part).groups(by) for name, part in new.items()}
    for name, there in old.items():
        for other in (other for other in groups if other != name and groups[other] & there):
            value = min(groups[other] & there).decode(errors="replace")
            raise SchemaError(
                f"the group {value!r:.100} is in {name!r}, and would be in {other!r} too.",
                path=str(out),
                feature=by,
                hint=hint("Split all the data with {}, the same shares and the same seed.", STABLE),
            )
