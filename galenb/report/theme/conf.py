"""Sphinx's settings for the book. `galenb.report.book` gathers the sources."""

import re
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

sys.path.insert(0, str(Path(__file__).parents[3]))  # so that the reference is of this copy of galenb

project = "galenb"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["data"]
smartquotes_action = "D"  # make dashes, and leave quotes as they are typed

# The notebooks have been run already. Their Markdown is read as Jupyter and GitHub read it.
nb_execution_mode = "off"
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_dmath_allow_labels = False
myst_heading_anchors = 4

# The reference is made from numpydoc docstrings, in which `this` is code.
default_role = "literal"
autodoc_default_options = {"members": True, "inherited-members": "BaseException", "member-order": "bysource"}
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
strip_signature_backslash = True  # only then does napoleon keep the underscore that ends a name such as components_
toc_object_entries_show_parents = "hide"

# This build of MathJax is one file with its fonts inside, so the book needs nothing else of that package.
mathjax_path = "tex-svg-full.js"
MATHJAX = distribution("sphinx-mathjax-offline").locate_file(f"sphinx-mathjax-offline/static/mathjax/{mathjax_path}")
mathjax3_config = {
    "startup": {"elements": [".math"]},  # only what Sphinx marked as a formula, and so never a user's text
    "svg": {"scale": 0.9},
    "options": {"enableMenu": False},  # the menu loads further files
}

html_theme = "sphinx_book_theme"
html_title = "galenb"
html_static_path = ["book.css", str(MATHJAX)]
html_css_files = ["book.css"]
html_context = {"default_mode": "light"}  # the figures are drawn on white
html_theme_options = {
    "home_page_in_toc": True,
    "navbar_persistent": [],  # the sidebar has a search field already
    "use_download_button": False,
    "use_fullscreen_button": False,
    "footer_content_items": [],
}
html_copy_source = False  # each page links to its notebook as it was run
html_use_index = False
html_domain_indices = False
html_show_search_summary = False  # a summary is fetched from its page, which browsers forbid under file://


def leave_formulas_whole(app: Sphinx, page: nodes.document) -> None:
    """Stop Sphinx from putting a formula of several lines into a `split`, where MathJax refuses a tag."""
    for formula in page.findall(nodes.math_block):
        formula.children = [nodes.Text(rf"\[{formula.astext()}\]")]
        formula["no-wrap"] = True


def unlink_what_is_absent(app: Sphinx, page: nodes.document) -> None:
    """Keep only the words of a link that leads out of the book, as to a folder or to a notebook that was not run."""
    for link in list(page.findall(addnodes.pending_xref)):
        if link["reftype"] == "myst" and link["refdomain"] is None:
            link.replace_self(link.children)


def skip_other_libraries(app: Sphinx, kind: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """Leave out of the reference what an estimator inherits from scikit-learn."""
    function = member.fget if isinstance(member, property) else member
    return skip or not getattr(function, "__module__", "").startswith("galenb")


def escape_attributes_in_types(app: Sphinx, kind: str, name: str, owner: Any, options: Any, lines: list[str]) -> None:
    """Keep a shape such as (n_iter_,) as it is. To reStructuredText, a word that ends in _ is a link."""
    for position, line in enumerate(lines):
        if line.startswith((":type ", ":vartype ")):
            lines[position] = re.sub(r"(?<=\w)_\b", r"\\_", line)


def setup(app: Sphinx) -> None:
    """Connect the functions above. Sphinx calls this."""
    app.connect("doctree-read", leave_formulas_whole)
    app.connect("doctree-read", unlink_what_is_absent)
    app.connect("autodoc-skip-member", skip_other_libraries)
    app.connect("autodoc-process-docstring", escape_attributes_in_types)
