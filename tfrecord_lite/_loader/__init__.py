"""Batches for a training run: epoch after epoch, prefetched, and with a state to resume from.

`plan` yields any epoch's batches from any batch on, and keeps no position. It uses `mixture` to
interleave datasets, and then `bucketing` to group rows by length. `loader` keeps the position, and
`prefetching` runs the background threads.
"""
