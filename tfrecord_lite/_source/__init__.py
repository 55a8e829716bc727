"""The input of a write, as chunks of columns.

`base` defines `Source`, which is all that the writer knows of its input. `any_data` picks one for
the user's data: `in_memory` for mappings and DataFrames, `rows`, `arrow` or `hugging_face`. Columns
in files are read through `file_array` and `hdf5_array`, and `open_files` lets workers reopen the
user's own. `transform_input` prepares chunks for a `transform`. The public `sources` package has a
source for each file format.
"""
