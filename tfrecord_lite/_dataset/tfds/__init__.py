"""Folders of TensorFlow Datasets (TFDS), read with neither TFDS nor TensorFlow.

`folder` reads `dataset_info.json`, which lists the splits and their shards, and `features.json`.
`nodes` brings that file's tree to one form. `leaves` walks the tree, and says how each feature is
stored and what it is once restored. `restore` is the step that gets from one to the other.
`_export/tfds.py` goes the opposite way through the same leaves.
"""
