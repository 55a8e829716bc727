"""File-system access, with one interface for local paths and URLs.

Every path that a user gives goes through `remote.locate`, and becomes a `local.Location` or a
`remote.RemoteLocation`. Both have the same methods, so callers tell them apart only to tune their
reads. A remote location parses its address with `url`, and sends requests to one of the `stores`
through `retrying`. `ranged_file` reads a remote file, with read-ahead. `staging` is a locked folder
in which output is built. `file_types` guesses what a file is from its first bytes.
"""
