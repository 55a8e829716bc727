"""Decoding on worker processes, with the results of one reader.

A feed (in `feeds`) cuts an epoch into `tasks` of whole batches. Workers read plain local files for
themselves, and are handed the records of any other: `choice` has the rule. `job` is what a worker
does, and `run` keeps them busy and delivers their results in order. `workers` owns the processes,
and `auto` uses them where a `trial` finds that they pay.

No error comes from a worker. If one fails, the caller's process reads those records as it would
with no workers, and so raises the same error after the same rows.
"""
