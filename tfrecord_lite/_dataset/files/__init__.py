"""The files of a dataset.

`discovery` turns the user's paths into a list of `Shard`s, each with the `manifest` that lists it,
if there is one. `splits` finds a folder's splits, and `split_expressions` chooses among them.
`families` groups shards by name, and `earth_engine` knows that service's names. A `shard` reads one
file and checks it against the manifest. A `shard_set` numbers the records of them all, and gives
them as `pieces`. `metadata` merges the metadata of several manifests. `blocks` says where the
shards' blocks lie, by tables that `indexing` takes from a manifest or a `table_file`.
"""
