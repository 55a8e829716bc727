"""Files of named arrays: `hdf5` and `numpy`.

Each lists what a file offers, and `common` opens the chosen arrays as the columns of a source.
`conventions` undoes what NetCDF and MATLAB do to their values, and `restored` puts together a
feature that `export` spread over several arrays.
"""
