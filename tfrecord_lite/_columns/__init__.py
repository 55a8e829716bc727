"""Typed values: features, schemas, inference, and rows and batches to records and back. No I/O."""
