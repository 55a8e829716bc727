"""`export`: a dataset back to HDF5, NumPy, Parquet, CSV or JSON Lines."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import IO

from .._dataset.files.metadata import metadata_of, metadata_to_write
from .._errors import SchemaError, located
from .._storage.fs.remote import locate
from .._storage.records import AtomicFile
from .._tools.export import WRITERS
from .options import (
    Limit,
    Out,
    Overwrite,
    Paths,
    SchemaFile,
    Select,
    Storage,
    names,
    open_dataset,
    storage_options,
)


def export(
    paths: Paths,
    out: Out,
    overwrite: Overwrite = False,
    schema: SchemaFile = None,
    select: Select = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Write the records to one .h5, .npz, .parquet, .csv or .jsonl file."""
    suffix = os.path.splitext(out)[1].lower()
    if suffix not in WRITERS:
        raise ValueError(f"--out must end in one of {', '.join(WRITERS)}")
    dataset = open_dataset(paths, schema, select, storage, limit, out)
    try:
        if not dataset.schema and suffix != ".jsonl" and len(dataset):
            raise SchemaError("the records have no features, so only .jsonl can hold them.")
        metadata_to_write(metadata_of(dataset._view.files.manifests, names(select)))
        with whole_or_nothing(out, overwrite, storage) as file:
            WRITERS[suffix](dataset, file)
    except SchemaError as error:
        raise located(error, path=out) from None


@contextlib.contextmanager
def whole_or_nothing(out: str, overwrite: bool, storage: Storage) -> Iterator[IO[bytes]]:
    output = AtomicFile(locate(out, storage_options(storage)), overwrite)
    try:
        yield output.file
        output.commit()
    finally:
        output.abort()
