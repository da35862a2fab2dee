"""A table as LaTeX that fits the page, and needs no package but booktabs.

A long cell is wrapped. A table that is still too wide or too long is cut into parts, each with its headings.
Lengths are in points, for the page of LaTeX's `article` class, which is smaller than most.
"""

import re
import unicodedata
from functools import cache
from itertools import takewhile

import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

from galenb.report.outputs import rounded

PAGE_WIDTH = 345
PAGE_HEIGHT = 510  # 550, less the rules and the space under the caption
LINE_HEIGHT = 9.5  # of \footnotesize
CAPTION_LINE_HEIGHT = 12
CAPTION_SCALE = 1.2  # how much wider its letters are than the table's
PADDING = 3  # on each side of a column
WRAP_WIDTHS = (240, 200, 160, 135, 110, 90, 70)  # the widths at which to try wrapping the cells
LONGEST_WORD = 20  # letters; a longer word may be broken

# The widths of characters in \footnotesize, rounded up. Every other character counts as one of the widest.
WIDEST = 8.8
CHARACTER_WIDTHS = {
    **dict.fromkeys("ACDGHKNOQRUVXYm%+=<>−±", 7.1),
    **dict.fromkeys("BEFJLPSTZw", 6.2),
    **dict.fromkeys("bdhknpquvxy", 4.8),
    **dict.fromkeys("0123456789ago_/*?", 4.3),
    **dict.fromkeys("cez", 3.8),
    **dict.fromkeys("Ifrst()-", 3.4),
    **dict.fromkeys("j :;![]|", 2.9),
    **dict.fromkeys("il.,", 2.4),
}

# Beyond ASCII and accented letters, pdflatex can set these with no further package.
SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩℓµßæÆœŒøØłŁ±×·°²³−–—‘’“”…→←≤≥≠≈∞√"
ACCENTED_LETTER = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
# After the end of a row, LaTeX would read [ and * as options. A bare | would come out as a dash.
OWN_ESCAPES = {"[": "{[}", "]": "{]}", "*": "{*}", "|": r"{\textbar}"}


def table(values: pd.DataFrame, digits: int, caption: str) -> str:
    """Write a flat table as one `table` environment, or as several if it needs more than a page."""
    shown = rounded(values, digits)
    rows = [[str(heading) for heading in shown.columns], *shown.to_numpy().tolist()]
    is_number = [pd.api.types.is_numeric_dtype(kind) for kind in values.dtypes]
    layouts = [_parts(rows, widths, is_number, caption) for widths in _choices_of_widths(rows)]
    fewest_parts = min(layouts, key=len)
    return "\\clearpage\n".join(fewest_parts)  # LaTeX can hold only so many tables that wait for a page


def _parts(rows: list[list[str]], widths: list[float], is_number: list[bool], caption: str) -> list[str]:
    """Write as many `table` environments as the rows need at these widths. The first row holds the headings."""
    caption_lines = _count_lines(f"Table 100: {caption} (Continued.)", PAGE_WIDTH / CAPTION_SCALE)
    height = PAGE_HEIGHT - CAPTION_LINE_HEIGHT * caption_lines

    parts: list[str] = []
    for columns in _groups_of_columns(widths, is_number):
        own_widths = [widths[column] for column in columns]
        alignment = "".join("r" if is_number[column] else "l" for column in columns)
        headings, *body = [[row[column] for column in columns] for row in rows]
        for page in _pages_of_rows(body, own_widths, height - _height(headings, own_widths)):
            lines = [_line(row, own_widths, alignment) for row in [headings, *page]]
            parts.append(_environment(lines, alignment, caption, continued=bool(parts)))
    return parts


def escape(text: str) -> str:
    """Make any text safe to set, and let LaTeX break a very long word."""
    words = []
    for word in text.split():
        pieces = ["".join(map(_escape_character, piece)) for piece in _pieces(word)]
        words.append(r"\allowbreak{}".join(pieces))
    return " ".join(words)


def _pieces(text: str) -> list[str]:
    """Cut text at the places where a line may end. A character that cannot be set is given as its code point."""
    settable = "".join(letter if _can_be_set(letter) else f"(U+{ord(letter):04X})" for letter in " ".join(text.split()))
    return re.findall(rf"\S{{1,{LONGEST_WORD}}}", settable)


def _can_be_set(letter: str) -> bool:
    if letter.isascii():
        return letter.isprintable()
    return letter in SYMBOLS or bool(ACCENTED_LETTER.fullmatch(unicodedata.normalize("NFD", letter)))


def _escape_character(letter: str) -> str:
    if letter in OWN_ESCAPES:
        return OWN_ESCAPES[letter]
    if letter.isascii() and letter.isalnum():
        return letter
    return unicode_to_latex(letter, unknown_char_policy="replace", unknown_char_warning=False)


@cache
def _width(text: str) -> float:
    return sum(CHARACTER_WIDTHS.get(letter, WIDEST) for letter in " ".join(_pieces(text)))


def _span(widths: list[float]) -> float:
    """Give the width of these columns side by side."""
    return sum(widths) + 2 * PADDING * len(widths)


def _choices_of_widths(rows: list[list[str]]) -> list[list[float]]:
    """List ways to set the columns' widths, from the widest down. No column is narrower than its longest word."""
    columns = list(zip(*rows, strict=True))
    longest_words = [max(map(_width, _pieces(" ".join(column))), default=0) for column in columns]
    longest_cells = [max(map(_width, column[1:]), default=0) for column in columns]
    with_headings = [max(map(_width, column)) for column in columns]
    choices = [with_headings]
    for limit in WRAP_WIDTHS:
        choices.append([max(word, min(cell, limit)) for word, cell in zip(longest_words, longest_cells, strict=True)])
    return [widths for widths in choices if _span([max(widths, default=0)]) <= PAGE_WIDTH]


def _groups_of_columns(widths: list[float], is_number: list[bool]) -> list[list[int]]:
    """Share the columns among parts that fit the page. The leading columns of text name the rows, so each has them."""
    columns = range(len(widths))
    room_for_names = PAGE_WIDTH - _span([max(widths, default=0)])
    names = list(takewhile(lambda i: not is_number[i] and _span(widths[: i + 1]) <= room_for_names, columns))
    groups = [names.copy()]
    for column in columns[len(names) :]:
        if _span([widths[i] for i in [*groups[-1], column]]) > PAGE_WIDTH:
            groups.append(names.copy())
        groups[-1].append(column)
    return groups


def _pages_of_rows(rows: list[list[str]], widths: list[float], height: float) -> list[list[list[str]]]:
    """Share the rows among parts of at most this height."""
    pages: list[list[list[str]]] = [[]]
    used = 0.0
    for row in rows:
        needed = _height(row, widths)
        if pages[-1] and used + needed > height:
            pages.append([])
            used = 0.0
        pages[-1].append(row)
        used += needed
    return pages


def _height(row: list[str], widths: list[float]) -> float:
    return LINE_HEIGHT * max(map(_count_lines, row, widths), default=1)


def _count_lines(text: str, width: float) -> int:
    lines = [""]
    for word in _pieces(text):
        if _width(f"{lines[-1]} {word}") > width:
            lines.append("")
        lines[-1] += f" {word}"
    return len(lines)


def _line(row: list[str], widths: list[float], alignment: str) -> str:
    cells = []
    for text, width, side in zip(row, widths, alignment, strict=True):
        if _width(text) <= width:
            cells.append(escape(text))
        else:
            ragged = r"\raggedright" if side == "l" else r"\raggedleft"
            cells.append(rf"\parbox[t]{{{width:.1f}pt}}{{{ragged} {escape(text)}\strut}}")
    return " & ".join(cells) + r" \\"


def _environment(lines: list[str], alignment: str, caption: str, continued: bool) -> str:
    headings, *body = lines
    source = [r"\begin{table}[htbp]"]
    if continued:
        source.append(r"\addtocounter{table}{-1}")
        caption += " (Continued.)"
    source += [
        rf"\caption{{\protect\raggedright {escape(caption)}}}",
        r"\smallskip",
        rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{PADDING}pt}}",
        rf"\begin{{tabular}}{{{alignment or 'l'}}}",
        r"\toprule",
        headings,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(source) + "\n"
