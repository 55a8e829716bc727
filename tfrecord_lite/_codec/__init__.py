"""Bytes in memory: frames, varints, Examples and tensors. There is no I/O and no schema here.

Records come in a buffer, and `framing` finds and checks them with `checksum`. They are then
`Spans`: arrays of starts and ends in that buffer. `example` and `tensor` read or write one message
by the rules in `wire`, and ask the protobuf runtime (`messages`) about anything unusual. For many
records at once, `scan/` finds the values, `varints` unpacks the integers, and `builder` does the
reverse. `buffers` has the NumPy operations on bytes that they all use. `any_message`
lists the fields of records that are no Examples.
"""
