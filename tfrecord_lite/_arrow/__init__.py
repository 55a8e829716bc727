"""Arrow's arrays as columns and back, a whole column at a time. Parquet goes through it too.

`leaves` finds the features in a schema by its types, and `values` reads one from an array.
`reader` puts them together for a table, with what `notes` finds in the schema's metadata. `writer`
goes the other way, and leaves such notes. `sizes` cuts batches to size. pyarrow is imported only
when one of them is used.
"""
