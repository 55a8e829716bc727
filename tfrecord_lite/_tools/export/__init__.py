"""A writer for each format of `export`.

Each goes through the records a chunk at a time. What it writes converts back to the same
values, or else it says which features do not.
"""

from .hdf5 import write_hdf5
from .npz import write_npz
from .parquet import write_parquet
from .text import write_csv, write_jsonl

WRITERS = {
    ".h5": write_hdf5,
    ".hdf5": write_hdf5,
    ".npz": write_npz,
    ".parquet": write_parquet,
    ".csv": write_csv,
    ".jsonl": write_jsonl,
}
