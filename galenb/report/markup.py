"""The pieces of HTML that notebooks and the book share. Any text may be a user's, so all of it is escaped here."""

import html
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

# Where a result's numbers come from, and the colour of its badge. The colours stay apart for colour-blind readers.
PROVENANCE_COLOURS = {"real": "#a8e6cf", "simulated": "#ffdf9e", "published": "#d9d9d9"}
REBUILT_COLOUR = "#bcd9f7"
UNKNOWN_COLOUR = "#ffffff"

# The style travels with each badge, because JupyterLab does not load the book's style sheet.
BADGE_STYLE = "color: #111; padding: 1px 6px; border-radius: 4px; font-size: 85%; font-weight: 600"


def text(words: object) -> str:
    """Escape words so that HTML, Markdown and MathJax all show them as they are."""
    one_line = " ".join(str(words).split())  # in Markdown, a blank line would end the HTML around it
    return _without_formulas(html.escape(one_line))


def scrolling(table: str) -> str:
    """Put a table, whose cells are escaped already, into a box that scrolls sideways if the table is too wide."""
    return f'<div class="scrolls">{_without_formulas(table)}</div>'


def attribute(words: str) -> str:
    """Escape words for the value of an attribute, such as a picture's `alt`."""
    return html.escape(" ".join(words.split()))


def link(address: str, words: str, download: bool = False) -> str:
    """Make a link to a page or a file of the book."""
    return f'<a href="{quote(address, safe="/#")}"{" download" if download else ""}>{text(words)}</a>'


def badges(item: Mapping[str, Any]) -> str:
    """Show whether a result is real, simulated or published, and whether it is our rebuild of a part of a paper."""
    label = item["label"]
    provenance = item.get("provenance", "")
    if provenance and provenance not in re.findall(r"\w+", label.lower()):
        label = f"{provenance.capitalize()}: {label}"

    shown = []
    if label:
        shown.append(_badge(label, provenance, PROVENANCE_COLOURS.get(provenance, UNKNOWN_COLOUR)))
    if item.get("rebuilds"):
        shown.append(_badge(f"Our rebuild of {item['rebuilds']}", "rebuilt", REBUILT_COLOUR))
    return " ".join(shown)


def caption(item: Mapping[str, Any]) -> str:
    """Make a paragraph of a result's badges and its caption."""
    return f"<p>{badges(item)} {text(item['caption'])}</p>"


def _without_formulas(escaped: str) -> str:
    return escaped.replace("$", "<span>$</span>")  # MathJax pairs no $ across elements


def _badge(words: str, kind: str, colour: str) -> str:
    return f'<span class="provenance {kind}" style="background-color: {colour}; {BADGE_STYLE}">{text(words)}</span>'
