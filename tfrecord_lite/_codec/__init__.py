"""The TFRecord and Example formats, as bytes in memory. There is no I/O and no schema here.

Start with `frame`, the framing of a record, and `example`, the message inside it, whose wire format
is in `wire`. `tensor` is TensorFlow's serialized tensor. Anything unusual goes to the protobuf
runtime, through `messages`.

The rest does the same for a block of records at once, with NumPy. Records are then `spans`: arrays
of starts and ends in one of the `buffers`. `frame_blocks` finds and checks them, `scan/` finds
their values, `varints` unpacks integers, and `builder` writes messages.
"""
