"""One file at a time: paths, streams, compression, salvage, offsets and atomic output."""
