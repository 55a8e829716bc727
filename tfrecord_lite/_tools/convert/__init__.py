"""`convert`: from any inputs, through the user's changes, to one dataset or the parts of a split.

`convert` checks the options, with `values` for those that go by feature name. `inputs` opens the
inputs as one source. `recipe` wraps it in the changes, such as renaming and scaling. `passes` takes
the statistics, makes a scratch copy if the order is to change, and writes. To split and
standardise, it applies the recipe in two halves.
"""
