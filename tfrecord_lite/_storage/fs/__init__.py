"""Paths and URLs.

Every path that a user gives goes through `remote.locate`, and becomes a `local.Location` or a
`remote.RemoteLocation`. Those have the same methods, so nothing above asks which it has but to tune
its reads. A remote one walks a `url`, and asks one of the `stores` under the rule of `retrying`.
`ranged_file` reads it ahead. `staging` is a locked folder in which output is built. `file_types`
guesses what a file is from its first bytes.
"""
