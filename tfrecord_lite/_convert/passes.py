"""The passes of a conversion: statistics, a scratch copy if it reorders, and the write."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Container, Iterator
from dataclasses import dataclass

from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._dataset.shuffle import permuted
from .._errors import SchemaError, warn
from .._schema.errors import check_names
from .._schema.feature import Feature, array_dtype, may_be_missing
from .._secrets import shown_url
from .._source.any_data import as_source
from .._source.base import Source
from .._storage.fs.local import Location
from .._storage.names import FOLDER_MANIFEST, folded
from .._tools.stats import stats
from .._write.commit import Commit, committing_together, reserving
from .._write.output import Output, OutputOptions, RunOptions
from .._write.write import cheap_to_read, prepare_source, write, write_source
from .recipe import Recipe


@dataclass(frozen=True)
class Conversion:
    """One run of `convert`.

    `to_measure` names the features whose statistics are still to be taken.
    """

    source: Source
    recipe: Recipe
    to_measure: list[str]
    out: Location
    options: OutputOptions
    run: RunOptions

    def features(self) -> dict[str, Feature]:
        """Return the schema that would be written. It takes no statistics."""
        untouched = {name: {"mean": 0.0, "std": 1.0} for name in self.to_measure}
        return self._recipe_with(untouched).features(self.source)

    def in_order(self, output: Output) -> Dataset:
        """Write the rows as they come, after a pass for any statistics."""
        # Only the statistics can tell whether an interrupted write was the same one.
        with contextlib.nullcontext() if self.run.resume else reserving(output) as reserved:
            recipe = self.recipe
            if self.to_measure:
                self.features()  # A wrong name should fail before the long pass.
                recipe = self._recipe_with(self._moments(self._named().applied_to(self.source)))
            write_source(output, recipe.applied_to(self.source), self.run, reserved)
        return Dataset(self.out.given, storage_options=output.storage_options)

    def reordered(
        self,
        dataset: Dataset | None,
        split: dict[str, float],
        by: str | None,
        shuffle: bool,
        seed: int,
    ) -> list[Dataset]:
        """Split or shuffle the rows, and return the parts.

        Statistics come from the first part alone, so that none leak in from the rest. If the source
        is a `dataset`, it may need no scratch copy.
        """
        outs = [self.out.child(name) for name in split] or [self.out]
        for other in self.out.listing().keys() - split.keys() if split else ():
            for name in (name for name in split if folded(name) == folded(other)):
                if self.out.child(name).stamp() == self.out.child(other).stamp():
                    raise ValueError(f"{self.out.child(other)} is there, and is {name!r} too here")
        outputs = [Output(out.given, self.options) for out in outs]
        first, second = self._in_two_steps()
        as_it_is = dataset if first == Recipe() else None
        with (
            committing_together(outputs) as commits,
            self._seekable(first.applied_to(self.source), as_it_is, commits[0]) as whole,
        ):
            check_names([] if by is None else [by], whole.schema)
            parts = whole.split(split.values(), seed=seed, by=by) if split else [whole]
            second = dataclasses.replace(
                second, standardize={**second.standardize, **self._moments(parts[0])}
            )
            for commit, part in zip(commits, parts, strict=True):
                part = part.select(permuted(range(len(part)), seed)) if shuffle else part
                with cheap_to_read(as_source(part), commit) as source:
                    prepare_source(commit, second.applied_to(source), self.run)
        if split:
            self._warn_of_other_parts(split)
        return [Dataset(o.location.given, storage_options=o.storage_options) for o in outputs]

    def _warn_of_other_parts(self, written: Container[str]) -> None:
        listing = self.out.listing()
        others = [self.out.child(n) for n in sorted(listing) if listing[n] and n not in written]
        for other in [self.out, *others]:
            if other.child(FOLDER_MANIFEST).stamp():
                cause = "is no part of this split, and may hold the same records as its parts"
                warn(UserWarning(f"{other} {cause}. It was left as it is."))

    def _recipe_with(self, moments: dict[str, dict[str, float]]) -> Recipe:
        return dataclasses.replace(self.recipe, standardize={**self.recipe.standardize, **moments})

    def _named(self) -> Recipe:
        return Recipe(
            rename=self.recipe.rename,
            constants=self.recipe.constants,
            declared=self.recipe.declared,
        )

    def _in_two_steps(self) -> tuple[Recipe, Recipe]:
        """Split the recipe into what needs no statistics, and what must wait for them."""
        recipe = self.recipe
        if not self.to_measure:
            return recipe, Recipe()
        final = self.features()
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

    def _moments(self, data: Source | Dataset) -> dict[str, dict[str, float]]:
        moments = {}
        for name, found in stats(data, self.to_measure).items() if self.to_measure else ():
            if found["std"] is None or not math.isfinite(found["std"]):
                raise SchemaError(
                    "it has no finite mean and deviation to standardise by.", feature=name
                )
            moments[name] = {"mean": found["mean"], "std": found["std"]}
        return moments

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
