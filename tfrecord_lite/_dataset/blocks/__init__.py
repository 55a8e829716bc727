"""`shuffle="blocks"`: runs of neighbouring records in a random order, mixed within a window.

This is CorgiPile (arXiv 2206.05830). `order` puts the blocks of all shards in a random order, gives
each rank a run of it, and cuts that into windows. `tabled` reads a window's blocks by their block
tables. `streamed` serves files with no table: it reads many at once, a part of each for a window.
`mixing` shuffles each window, and reads the next while this one is decoded.
"""
