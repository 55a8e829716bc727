"""One file of records, as bytes. Nothing here knows a schema or a manifest.

To read, `compression` gives a file as one uncompressed stream, `window` holds a part of it, and
`frame_reader` cuts that into blocks of checked records. `damage` says what is wrong with a bad
frame, and `salvage` finds where the records go on. `offsets` finds records by number. To write,
`frame_writer` compresses frames into a file, which `atomic_file` can make appear whole. `records`
is the public face of both ways. `names` has the names of our files and of other people's side
files, and `limited_files` reads the small ones. `fs/` does the system calls, and `arrays/` reads
arrays in HDF5 and NumPy files.
"""
