"""Find features where the user has declared none.

`values` infers them from Python values and arrays, for writing, and has the rules for merging and
widening features. `records` infers them from serialized Examples, for files with no manifest.
"""
