"""Print `docs/api.md`, which griffe2md makes from the docstrings of the public names."""

import re
import sys
import textwrap
from pathlib import Path

import griffe
import griffe2md

MODULES = ("sources", "tensorflow", "torch", "dask", "testing", "compat")
HEADER = "# API reference\n\n<!-- Made by docs/make_api.py from the docstrings. Edit those. -->\n"
CONFIG = {
    **griffe2md.default_config,
    "heading_level": 3,
    "members_order": "source",
    "show_if_no_docstring": False,
    "inherited_members": False,
    "show_bases": False,
    "summary": False,
    "separate_signature": False,
}
MODULE_CONFIG = {**CONFIG, "show_root_heading": False, "members": []}
HEADING = re.compile(r"(?m)^(#+) `(?:[a-z_][\w]*\.)*([\w.]+)(\(.*\))?.*`$")


def heading(match):
    """Shorten a heading to its public name, with any signature in a block below."""
    level, name, parameters = match.groups()
    # Hypothesis supplies a strategy's `draw`.
    call = textwrap.fill(name + re.sub(r"^\(draw(, )?", "(", parameters or ""), 96)
    block = "\n\n```py\n" + call.replace("\n", "\n    ") + "\n```" if parameters else ""
    return f"{level} {name}{block}"


def sections(package):
    for module in (package, *(package[name] for name in MODULES)):
        yield f"## {module.path}\n"
        yield griffe2md.render_object_docs(module, MODULE_CONFIG)
        for name in sorted(map(str, module.exports), key=str.casefold):
            if not module[name].is_module and module[name].has_docstring:
                yield HEADING.sub(heading, griffe2md.render_object_docs(module[name], CONFIG))


def page():
    package = griffe.load(
        "tfrecord_lite",
        search_paths=[Path(__file__).parent.parent],
        docstring_parser="google",
        docstring_options={"returns_multiple_items": False, "returns_named_value": False},
    )
    text = "\n".join([HEADER, *sections(package)])
    # The annotations name private aliases, and the descriptions say what each value may be.
    text = re.sub(r" \(<code>.*?</code>\)|(?<=\n- )<code>.*?</code> – ", "", text)
    text = re.sub(r"\[(\*\*\w+\*\*)\]\(#[\w.]+\)", r"\1", text)  # Attributes have no headings.
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
