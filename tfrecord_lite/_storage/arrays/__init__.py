"""Arrays in files, read a slice of rows at a time by whichever process needs them.

`base` turns any such array into a column for a source, and `hdf5` reads one HDF5 dataset. They
serve both `sources.hdf5` and the open h5py datasets that a user gives to `write`.
"""
