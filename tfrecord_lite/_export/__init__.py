"""`export`, and a writer for each of its formats.

`export.py` chooses the writer and gives it a file that appears only when it is whole. Each writer
takes the dataset a chunk of columns at a time. What it writes converts back to the same values, or
else it warns of the features that do not. `common.py` has what several formats share.
`tfds.py` writes a folder instead, by the tree of features that `tfds_tree.py` chooses.
"""
