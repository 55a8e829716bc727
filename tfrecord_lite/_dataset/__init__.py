"""Reading many files as one dataset. Writing is in `_write`.

A `Dataset` is a `View` and a `Decoding`. The view says which records, out of the shards that
`files/` found. It yields them as pieces, in the order that an `epoch` asks for: straight through,
by `blocks/`, or by `random_access` in an order from `shuffle`. `tally` checks each shard's checksum
on the way. The decoding gets a schema from `find_schema`, turns the pieces into columns, and passes
those through its `steps`. `opening` makes both from the user's arguments, with `tfds/` for a TFDS
folder. `choosing` and `splitting` make the views of `filter` and `split`. `as_source` lets a
dataset be written again. `parallel/` spreads a reading over processes. The rest of the package sees
inside a dataset only through `internals`.
"""
