"""Writing a dataset.

`write` cuts a source into `tasks` of a shard each, which `workers` runs. A task encodes its rows,
and `shards` puts them into files in a staging folder. `commit` then makes them all appear at once
at the `output`. `resume` keeps the tasks of an interrupted run, if a `fingerprint` shows that it
was the same write. `append` holds a write to the schema of the dataset that it adds to, and
`meanings` settles what the stored features stand for. `writer` takes rows as they come, through the
same shards and commit.
"""
