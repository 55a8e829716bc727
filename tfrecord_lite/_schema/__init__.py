"""What values are: features, columns, and the rules for types. It knows no bytes.

A `feature` describes one value of a record, and its `meaning` says what the values stand for.
`meaning_in_metadata` shows that to users, and `origins` tells whether their code has kept it. A
`column` holds one feature's values for many records, as an array or a `ragged`. `inputs` turns the
user's data into columns, and `nested_objects`, `nested_lists` and `pil` flatten what is inside
them. `infer` finds their features. `to_array` and `casting` convert values without changing any.
`errors` words what writing and reading both report.
"""
