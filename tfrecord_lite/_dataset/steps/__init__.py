"""Steps: what a dataset does to its columns after they are decoded.

`base` says what a step is, and `chain` runs some on a stream of rows. `images` and `mapping` are
the steps of `decode_images` and `map`. The one that restores TFDS's values is in `tfds`.
"""
