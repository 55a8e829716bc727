"""`Dataset`: records in files, read as rows or batches, whole or through views."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, overload

from .._codec.checksum import crc
from .._cores.exiting import closed_at_exit
from .._encoding.deferred import Decoded
from .._encoding.schema import Schema
from .._errors import SchemaError, warn
from .._images.form import ImageForm, channels_for, check_fit, checked_size, is_known
from .._images.masks import as_mask, has_usual_key, warn_if_blended
from .._images.search import are_images, encoded_features, first_values, warn_of_boxes
from .._limits import MAX_MESSAGE_BYTES, Size, whole_number
from .._schema.column import Columns, Row, rows_of
from .._schema.errors import check_meanings, check_names
from .._schema.feature import Feature, meaning_of
from .._schema.inputs import TypedRows, listed
from .._schema.to_pandas import as_dataframe
from .._storage.damage import ReadOptions
from .._storage.fs.local import StorageOptions
from .batching import in_batches, read_batches
from .choosing import passing
from .epoch import Epoch
from .files.discovery import Paths
from .opening import open_records, warn_if_tfds_is_unread
from .random_access import RecordCache, as_numbers
from .splitting import Splitting
from .steps.base import ReadContext, Step
from .steps.images import DecodeImages
from .steps.mapping import SAMPLE_ROWS, Map
from .view import View

if TYPE_CHECKING:
    import pandas

    from .._arrow.writer import ArrowWriter
    from .as_source import DatasetSource

_Result = TypeVar("_Result")


class Dataset:
    """The records in some files, as rows, batches or views.

    Iterating gives each row as a dict, `ds[i]` gives one, and a slice gives a view. A dataset holds
    no open file, so threads and forked processes may share it. Its pickle is a handle for another
    process of the same release, and is not stored data.

    Args:
        paths: A file, a folder, a glob, `name@64` or a URL, or a list of them.
        schema: Features for some or all names. The rest come from the manifest, or are inferred
            from the records.
        split: A split of a TFDS folder, of a folder that `convert` split, or of shards with names
            such as `train-00000-of-01024`. `"all"` is every split, and `"train[:80%]+test"` means
            what it does in TFDS. With it, a TFDS folder gives TFDS's dtypes and shapes.
        columns: Read only these features.
        verify: Check both checksums of every record.
        on_corrupt: `"raise"`, or `"skip"` to pass over damage with a `CorruptionWarning`.
        max_record_bytes: Treat a larger record as damage.
        storage_options: Options for fsspec, if a path is a URL.

    Examples:
        >>> _ = tfr.write("out", {"x": [[1, 2], [3, 4], [5, 6]]})
        >>> ds = tfr.Dataset("out")
        >>> len(ds), ds[1]
        (3, {'x': array([3, 4])})
    """

    def __init__(
        self,
        paths: Paths,
        schema: Mapping[str, Feature] | None = None,
        *,
        split: str | None = None,
        columns: Iterable[str] | None = None,
        verify: bool = True,
        on_corrupt: str = "raise",
        max_record_bytes: Size = MAX_MESSAGE_BYTES,
        storage_options: StorageOptions = None,
    ) -> None:
        options = ReadOptions.parse(verify, on_corrupt, max_record_bytes)
        self._view, self._decoding = open_records(
            paths, split, schema, columns, options, storage_options
        )
        self._cache = RecordCache()

    @property
    def schema(self) -> Schema:
        """The features that rows and batches have."""
        return self._decoding.schema

    @property
    def files(self) -> list[str]:
        """The record files, in reading order. A view gives those of the whole dataset."""
        return [shard.location.given for shard in self._view.files.shards]

    @property
    def metadata(self) -> dict[str, Any]:
        """What was given to `write`. Where manifests differ, an entry lists their values."""
        return self._decoding.metadata(self._view.files)

    @property
    def class_names(self) -> dict[str, list[str]]:
        """The names of the classes, for each feature that has them."""
        meanings = {name: meaning_of(feature) for name, feature in self.schema.items()}
        return {name: list(each.class_names) for name, each in meanings.items() if each.class_names}

    def __repr__(self) -> str:
        return f"Dataset({self._view}{self._decoding})"

    def _repr_html_(self) -> str:
        from .._display.notebook import as_html  # Late: only a notebook needs it.

        return as_html(self._view.facts(), lambda: self.schema, self)

    def __len__(self) -> int:
        return len(self._view.numbers)

    def __iter__(self) -> Iterator[Row]:
        return self._rows_in_turn(ReadContext())

    @closed_at_exit
    def _rows_in_turn(self, context: ReadContext) -> Iterator[Row]:
        for decoded in self._decoding.decode(self._view.pieces(), context):
            rows = rows_of(decoded.finished(), decoded.rows)
            del decoded  # Its buffer can serve the next read.
            yield from rows

    @overload
    def __getitem__(self, index: slice) -> Dataset: ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> Row: ...
    def __getitem__(self, index: slice | SupportsIndex) -> Dataset | Row:
        if isinstance(index, slice):
            return self.select(index)
        if not hasattr(index, "__index__") or getattr(index, "ndim", False):
            raise TypeError(
                f"a Dataset's index is a record number, not {type(index).__name__}. "
                "Use select() for several records, and columns= for features."
            )
        shard, record, position = self._view.find(operator.index(index))
        payload = self._cache.read(shard, record, self._view.files.options)
        return self._decoding.decode_row(payload, str(shard.location), record, position)

    def __getitems__(self, indices: Sequence[int]) -> list[Row]:
        """Read several rows at once, as PyTorch's DataLoader asks for them."""
        chosen = self.select(indices)
        # A shuffling loader groups them anew in each epoch, and so gets new random values.
        seed = crc(as_numbers(chosen._view.numbers).tobytes())
        return TypedRows(chosen._rows_in_turn(ReadContext(seed=seed)), self.schema)

    def batches(
        self,
        size: int,
        *,
        shuffle: bool | str = False,
        seed: int | None = None,
        epoch: int = 0,
        start: int = 0,
        drop_remainder: bool = False,
        rank: int = 0,
        world_size: int = 1,
        equal_batches: bool = False,
        pad: str | None = None,
        workers: int | str | None = None,
    ) -> Iterator[Columns]:
        """Iterate over dicts of columns.

        Args:
            size: The rows in each batch but the last.
            shuffle: Read in a random order. `"blocks"` takes runs of records from the whole
                dataset and mixes them in a window, and is fast at any size. True is a permutation,
                for plain local files that stay in memory.
            seed: With `epoch`, fixes that order and the values of a random `map`. If it is None,
                each call has new ones.
            epoch: Gives another order for the same seed.
            start: Leave out this many batches, without reading them.
            drop_remainder: Leave out a last batch that is short.
            rank: This process's number. It gets its own share of the epoch's records.
            world_size: The number of processes, which all pass the same `seed` and `epoch`.
            equal_batches: Give every rank as many batches, by leaving out fewer than `world_size`
                records (or batches, with `drop_remainder`).
            pad: Fill short batches with repeats of real rows, and add a bool feature of this name
                that is False for them. Every rank then has as many batches, and no record is lost.
            workers: The cores to use, each by a process that lasts as long as the dataset.
                `"auto"` starts processes only where they pay. By default there is none, and threads
                decode images and inflate. The batches and the errors are the same for any value.

        Examples:
            >>> ds = tfr.write("out", {"id": range(5)})
            >>> [batch["id"].tolist() for batch in ds.batches(2)]
            [[0, 1], [2, 3], [4]]
            >>> [batch["id"].tolist() for batch in ds.batches(2, rank=1, world_size=2)]
            [[2, 3], [4]]
        """
        wanted = Epoch(
            size,
            shuffle=shuffle,
            seed=seed,
            number=epoch,
            start=start,
            drop_remainder=drop_remainder,
            rank=rank,
            world_size=world_size,
            equal_batches=equal_batches,
            pad=pad,
            workers=workers,
        )
        return read_batches(self._view, self._decoding, wanted)

    def to_numpy(self) -> Columns:
        """Read all the records as one batch.

        Examples:
            >>> tfr.write("out", {"id": range(3)}).to_numpy()
            {'id': array([0, 1, 2])}
        """
        return self._fitted(Dataset._as_one_batch)

    def _as_one_batch(self) -> Columns:
        batches = list(in_batches(self._view, self._decoding.decode(self._view.pieces()), 2**62))
        return batches[0] if batches else self._decoding.empty()

    def to_pandas(self) -> pandas.DataFrame:
        """Read all the records as a DataFrame.

        Arrays become cells, and optional numbers get nullable dtypes.

        Examples:
            >>> tfr.write("out", {"id": [1, None]}).to_pandas()["id"].tolist()
            [1, <NA>]
        """
        return self._fitted(lambda fitted: as_dataframe(fitted._as_one_batch(), fitted.schema))

    def __arrow_c_schema__(self) -> object:
        return self._arrow_writer().schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Stream the records to pyarrow, Polars or DuckDB, which call this by themselves."""
        stream = self._arrow_writer().stream(self._decoding.chunks(self._view.pieces()))
        return stream.__arrow_c_stream__(requested_schema)

    def _arrow_writer(self) -> ArrowWriter:
        check_meanings(self.schema)
        from .._arrow.writer import ArrowWriter

        return ArrowWriter(self.schema, self.metadata)

    @closed_at_exit
    def records(self) -> Iterator[bytes]:
        """Iterate over the stored bytes of each record, checked but not decoded.

        Examples:
            >>> [tfr.decode_example(record) for record in tfr.write("out", {"id": [7]}).records()]
            [{'id': array([7])}]
        """
        for piece in self._view.pieces():
            yield from piece.frames.tolist()

    def decode_images(
        self,
        names: str | Iterable[str] | None = None,
        *,
        size: tuple[int, int] | None = None,
        color: str | None = None,
        fit: str = "stretch",
        antialias: bool = True,
        masks: str | Iterable[str] | None = None,
    ) -> Dataset:
        """Return the same records with encoded images as pixels. It needs the `images` extra.

        Pixels are (height, width, channels), and keep their bit depth. A list of images gives one
        array with a leading dimension. They are decoded as they are read, on all cores.

        Args:
            names: The features to decode. By default, those that TFDS calls images, or else those
                whose first values are images.
            size: Resize to this (height, width), bilinearly.
            color: Convert to `"rgb"` or `"grey"`. By default, TFDS's channels or each image's own.
                With `size`, those that hold all of the first images.
            fit: `"stretch"`, or `"crop"` to keep the proportions and cut out the middle.
            antialias: Use every pixel when shrinking. False is faster, and is what
                `tf.image.resize` does by default.
            masks: Features whose pixels are class numbers. They are decoded too, are resized by the
                nearest pixel, and keep their channels. A palette gives its indexes. TFDS's masks
                and the usual keys, such as `image/object/mask`, need not be named.

        Examples:
            >>> import io, PIL.Image
            >>> PIL.Image.new("RGB", (4, 3)).save(png := io.BytesIO(), "PNG")
            >>> ds = tfr.write("out", {"image": [png.getvalue()]})
            >>> ds.decode_images()[0]["image"].shape
            (3, 4, 3)
            >>> ds.decode_images(size=(2, 2), color="grey").schema["image"].shape
            (2, 2, 1)
        """
        size, channels = None if size is None else checked_size(size), channels_for(color)
        check_fit(fit, size)
        if not (antialias or size):
            raise ValueError("antialias=False needs a size to resize to")
        chosen, named = listed(names), encoded_features(self.schema, listed(masks) or [])
        wanted = dict.fromkeys([*encoded_features(self.schema, chosen), *named])
        schema = {
            name: as_mask(each) if name in named or has_usual_key(name) else each
            for name, each in self.schema.items()
        }
        found = self._first_images({name: schema[name] for name in wanted})
        forms = {
            name: ImageForm.find(meaning_of(schema[name]), first, size, channels, fit, antialias)
            for name, first in found.items()
            if chosen or name in named or are_images(schema[name], first)
        }
        if not forms:
            encoded = [name for name, feature in schema.items() if feature.dtype == "bytes"]
            raise SchemaError(
                f"no feature holds encoded images. Those of bytes are {encoded}.",
                hint="Name one, if its first values do not tell." if encoded else None,
            )
        if size:
            warn_of_boxes(schema, fit)
        for name, form in forms.items():
            warn_if_blended(name, form, found[name], lossy=False)
        return self._then(DecodeImages(forms))

    def _first_images(self, features: Mapping[str, Feature]) -> dict[str, list[bytes]]:
        """Return some first values of each of these features whose type of image is unknown."""
        unknown = [name for name, each in features.items() if not is_known(meaning_of(each))]
        if unknown:
            warn_if_tfds_is_unread(self._view.files)
        chunks = self._decoding.chunks(self._view.pieces())
        return {name: [] for name in features} | first_values(chunks, unknown)

    def map(
        self,
        function: Callable[..., Mapping[str, Any]],
        *,
        schema: Mapping[str, Feature] | None = None,
        random: bool = False,
    ) -> Dataset:
        """Return the same records, changed by a function as they are read.

        Args:
            function: Takes a batch, which is a dict of columns, and returns one with as many rows.
                `batches` gives it each batch once, and other readers give it any number of rows.
            schema: The features of all that it returns. By default they are found by calling it
                now, on the first 16 rows, and a later batch that does not fit them is an error. A
                column that it hands on keeps its feature, and any other loses its meaning.
            random: Pass a NumPy `Generator` too. It is fixed by the seed, the epoch and the batch's
                place, so `start` gives the same values and each rank or shard has its own. `ds[i]`,
                `to_numpy` and `write` have no seed: they call the function for each row, whose
                position fixes its values. NumPy may change the values between its releases.

        Examples:
            >>> ds = tfr.write("out", {"x": [1, 2, 3]})
            >>> ds.map(lambda batch: batch | {"half": batch["x"] / 2}).to_numpy()
            {'x': array([1, 2, 3]), 'half': array([0.5, 1. , 1.5])}
        """
        step = Map(function, random, self._decoding.columns, len(self._decoding.steps))
        if schema is None:
            step.infer(self._first_batch(), self.schema)
        else:
            step.declare(schema, self.schema)
        return self._then(step)

    def _first_batch(self) -> Columns:
        return next(self.batches(SAMPLE_ROWS, seed=0, workers=1), None) or self._decoding.empty()

    def _then(self, step: Step) -> Dataset:
        other = copy.copy(self)
        other._decoding = self._decoding.then(step)
        return other

    def select(self, indices: Any) -> Dataset:
        """Return a view of some records. Nothing is read or copied.

        Args:
            indices: Their positions, in the order wanted. A slice or a mask works too.

        Examples:
            >>> tfr.write("out", {"id": [10, 11, 12]}).select([2, 0]).to_numpy()
            {'id': array([12, 10])}
        """
        return self._with(self._view.chosen(indices))

    def filter(
        self, function: Callable[[Columns], Any], *, columns: Iterable[str] | None = None
    ) -> Dataset:
        """Return a view of the records that pass a test. They are read now, once.

        Args:
            function: Takes a batch of any size, and returns a bool for each row. A masked one, as
                from comparing a missing value, is false.
            columns: The features that it needs, which are then all that is decoded.

        Examples:
            >>> ds = tfr.write("out", {"id": range(5)})
            >>> ds.filter(lambda batch: batch["id"] % 2 == 1).to_numpy()
            {'id': array([1, 3])}
        """
        if any(step.is_random for step in self._decoding.steps):
            warn(UserWarning("a random map gives other values in each reading than filter saw."))
        names = listed(columns)
        return self.select(self._fitted(lambda each: passing(each._blocks(names), function)))

    def shard(self, index: int, count: int) -> Dataset:
        """Return a view of one of several runs of records, whose sizes differ by at most one.

        Args:
            index: Which run, from 0.
            count: How many runs.

        Examples:
            >>> tfr.write("out", {"id": range(5)}).shard(1, 2).to_numpy()
            {'id': array([2, 3, 4])}
        """
        count = whole_number(count, "count", least=1)
        if whole_number(index, "index", least=0) >= count:
            raise ValueError(f"index must be less than count, {count}, not {index}")
        return self.select(slice(len(self) * index // count, len(self) * (index + 1) // count))

    def split(
        self,
        fractions: Iterable[float],
        *,
        seed: int = 0,
        by: str | None = None,
        stratify: str | None = None,
        stable: bool = False,
    ) -> list[Dataset]:
        """Return disjoint random views that together hold every record.

        Args:
            fractions: The share of each view, which it gets within one record. They add up to 1.
            seed: Fixes the choice, on every machine and in every release.
            by: Keep records with equal values of this feature in one view. The shares are then
                only as near as the groups allow.
            stratify: Give each view its share of every value of this feature, within one record.
                Missing values are a class of their own.
            stable: Let a group's view depend only on its value of `by`, the fractions and the
                seed, so that nothing moves as the data grows. The shares are then met on average.
                A value counts as it is spelled, whatever its dtype, and a label as its class name.

        Examples:
            >>> train, test = tfr.write("out", {"id": range(10)}).split([0.8, 0.2])
            >>> len(train), len(test)
            (8, 2)
        """
        return self._split(Splitting(list(fractions), seed, by, stratify, stable))

    def _split(self, splitting: Splitting) -> list[Dataset]:
        return list(map(self.select, splitting.positions(self._view, self._decoding)))

    def _blocks(self, names: Iterable[str] | None) -> Iterator[Decoded]:
        """Decode some of its features, or all of them."""
        if names is not None and self._decoding.columns is not None:
            check_names(names, self.schema)
        decoding = self._decoding if names is None else self._decoding.narrowed(names)
        return decoding.decode(self._view.pieces())

    def _fitted(self, job: Callable[[Dataset], _Result]) -> _Result:
        """Run a job.

        If the sampled schema proves wrong, infer it from all records and run again.
        """
        try:
            return job(self)
        except SchemaError:
            if "found" not in vars(self._decoding) or not self._decoding.found.sampled:
                raise
        other = copy.copy(self)
        other._decoding = self._decoding.exhaustive()
        return job(other)

    def _with(self, view: View) -> Dataset:
        other = copy.copy(self)
        other._view = view
        return other

    def __tfrecord_source__(self) -> DatasetSource:
        from .as_source import DatasetSource  # Late: a reader needs no sources.

        return DatasetSource(self._view, self._decoding)
