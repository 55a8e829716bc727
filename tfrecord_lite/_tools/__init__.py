"""The jobs that are both a function and a command.

Each takes paths or a dataset (`opening`), works through the layers below, and returns its result
for the caller or the command line to show. `check` has `verify` and `repair`. `convert/`,
`export/`, `describe`, `preview`, `stats` and `index` have the function of their name. `labels`
finds the classes and boxes that `preview` draws.
"""
