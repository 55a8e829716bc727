"""Values to serialized Examples.

`write` and `Writer` hand their rows to `inferring`, which finds the features and then uses an
`Encoder` from `batch`. That encodes a column at a time, and on any error goes through `row`, the
reference, to find the bad record. Both cast numbers through `rounding`, which notes any loss.
`schemaless` is `encode_example`, which needs no features.
"""
