"""Serialized Examples to rows and batches.

Start at `batch`, which tries its paths on a block of records, in order. `template` cuts the values
out of records that are all alike. Otherwise `locate` finds each feature in each record, and
`column` decodes a feature at a time. `row` decodes one record, and is the reference for the rest.
Large values are `deferred`: they stay in the block until `rebatch` copies them into a batch of the
size that was asked for. `assemble` builds columns, and fills in their missing rows.
"""
