"""The jobs that look at a dataset, each both a function and a command.

Each takes paths or a dataset (`opening`), and returns its result for the caller or the command line
to show. `check` has `verify` and `repair`. `describe`, `preview`, `stats`, `compare` and `index`
have the function of their name. `stats` gets quantiles and the like from `distributions`, and
`compare` its verdicts from `changes`. Both bound their memory by `sampling`.
"""
