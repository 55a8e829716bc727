"""Paths and URLs.

Every path that a user gives goes through `remote.locate`, and becomes a `local.Location` or a
`remote.RemoteLocation`. Those have the same methods, so nothing above asks which it has but to tune
its reads. `staging` is a locked folder in which output is built. `file_types` guesses what a file
is from its first bytes.
"""
