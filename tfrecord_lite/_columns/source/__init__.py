"""The input of a write, as chunks of columns.

`base` defines `Source`, which is all that the writer knows of its input. `in_memory` makes sources
of mappings, DataFrames and iterables of rows, and the public `sources` package makes them of
files. `chunks` measures and joins chunks. If the write has a `transform`, `transform_input` first
gives each chunk the forms that reading would.
"""
