"""Work on several cores. Nothing here knows of records.

`counting` finds how many there are. `threads` shares one loop among threads, and `ahead` has them
work ahead in streams. `processes` is a pool, started by `spawning`, whose arguments and results lie
in the shared memory of `slabs`. `user_code` tells when a worker's copy of a function will not do.
"""
