"""CSV and other delimited files.

`dialect` finds the separator and the header, and splits the text into rows. `source` shows every
cell to `types`, which decides each column's type by the spellings in `cells`, and then reads the
file again by those types.
"""
