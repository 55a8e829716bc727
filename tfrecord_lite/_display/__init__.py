"""Values for people to look at.

`printable` turns them into JSON and into short, harmless text. `pictures` turns those that are
images or fields into PIL images. The command line, `preview` and a notebook's view all use them.
"""
