"""Decoding on worker processes, with the same results as without them.

One of the `feeds` cuts an epoch into `tasks` of whole batches. Workers read plain local files for
themselves, and are sent the records of any other. `job` is what a worker does, and `run` keeps them
busy and delivers their results in order. `workers` owns the processes, and `auto` uses them where
they prove faster.

No error comes from a worker. If one fails, the parent reads those records as it would with no
workers, and so raises the same error after the same rows.
"""
