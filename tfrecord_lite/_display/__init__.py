"""Format values for display, for the command line, `preview` and notebooks.

`printable` turns values into JSON and into short, escaped text. `pictures` turns images and numeric
grids into PIL images. `notebook` uses both to show a dataset as HTML. `statistics` lays out
the result of `stats`, and `differences` finds and words where two values differ.
"""
