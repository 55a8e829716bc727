"""`convert`: from any inputs, through the user's changes, to one dataset or the parts of a split.

`convert` lists the stages. `options` checks the arguments, and `earlier` reads what they take from
an existing dataset. `inputs` opens the inputs as one source, with `images` and `skipping` for the
image options. `classes` numbers its labels, and `recipe` has the other changes, such as renaming
and scaling. `moments` finds the statistics. `passes` makes a scratch copy if the order is to
change, and writes.
"""
