"""Bytes in memory: frames, varints, Examples and tensors. No I/O, and no schema."""
