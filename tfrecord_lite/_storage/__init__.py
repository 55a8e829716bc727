"""One file of records, as bytes. Nothing here knows a schema or a manifest.

To read, `compression` gives a file as one uncompressed stream, `read_buffer` holds a part of it,
and `frame_reader` cuts that into blocks of checked records. `damage` says what is wrong with a bad
frame, and `salvage` finds where the records go on. `offsets` finds records by number. To write,
`frame_writer` compresses frames into a file, which `atomic_file` can make appear whole. `records`
is the public API for both. `names` has the names of our files, and `fs/` does the system calls.
"""
