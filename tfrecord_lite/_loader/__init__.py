"""The feed of a training run: epoch after epoch, made ahead, and with a state to resume from.

A `plan` gives any epoch's batches from any place, and has no position of its own. It may be a
`mixture` of datasets, with `bucketing` after that. `loader` keeps the position, and `prefetching`
has the threads.
"""
