"""Columns to serialized Examples and back, by a schema. There is no I/O here.

Start at `encodings`, which has a class for each way of storing a feature. `row_encoder` and
`row_decoder` apply those to one record, and are the reference. `encoder` and `decoder` do the same
for a block of records with NumPy, and fall back on the reference to report an error. The decoder
finds values with `template` or `locate`, and leaves large ones `deferred` until `rebatch` copies
them into a batch. `infer` finds the features of records that have no schema.
"""
