"""Threads and processes. Nothing here knows of records.

`counting` finds how many cores there are, and `threads` reads ahead or shares a loop. `spawning`
starts every worker process, for reading and for writing. `processes` is the pool for reading, whose
arguments and results lie in `shared_memory`. `pickling` sends the user's functions, and `user_code`
detects when a worker's copy of one would be wrong.
"""
