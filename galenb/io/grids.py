"""CSV, TSV, xlsx and BIDS files as frames of cells, indexed by the row numbers that a spreadsheet would show."""

import csv
import re
import warnings
import zipfile
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from galenb.errors import nearest
from galenb.intake.cells import GAPS, each, name_key, number, text, tidy
from galenb.io.study import Table

MAX_BYTES, MAX_XLSX_BYTES = 10**9, 3 * 10**8  # a workbook counts unzipped
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10**6, 20_000, 10**8
WORD = re.compile(r"[\W\d]{0,20}[^\W\d]")
MAX_LINE = 2 * 10**6
HEAD = 30  # the header is among this many first rows
ROW = " (row)"
ID_COLUMNS = ("RID", "PTID", "participant_id", "session_id", "names")
ENCODINGS = 'Save it as UTF-8, or name its encoding, as in encoding = "windows-1252" or encoding = "utf-16".'


def check_size(rows: int, columns: int, cells: int = MAX_CELLS) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > cells:
        raise ValueError(
            f"Too large: {rows:,} rows or more by {columns:,} columns. The limits are {MAX_ROWS:,} rows, "
            f"{MAX_COLUMNS:,} columns and {cells:,} cells. Keep only the columns or SNPs that you need."
        )


def read_grid(path: Path, spec: Table) -> pd.DataFrame:
    """The table in a file or BIDS folder.

    `attrs["decimal"]` is its decimal mark, where that is known, and `attrs["origins"]` is as in `Reader`.
    """
    if path.is_dir() or (path.name == "participants.tsv" and any(path.parent.glob("sub-*/sub-*_sessions.tsv"))):
        return _bids(path if path.is_dir() else path.parent, spec)
    return _file(path, spec)


def _file(path: Path, spec: Table) -> pd.DataFrame:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"Too large: the limit is {MAX_BYTES:,} bytes. Keep only the columns that you need.")
    if path.suffix.lower() in (".xls", ".ods", ".sav", ".dta", ".rda", ".rds", ".rdata", ".gz", ".zip", ".parquet"):
        raise ValueError(f"Cannot read {path.suffix} files. Save the table as CSV, TSV or xlsx.")
    words = [*ID_COLUMNS, *filter(None, [spec.subject, spec.visit])]
    words += [old for old, new in spec.rename.items() if name_key(new) in map(name_key, words)]
    named = [*words, spec.time, spec.diagnosis, spec.site, spec.death, *spec.scores]
    named += [column for columns in spec.modalities.values() for column in columns]
    read = _workbook if path.suffix.lower() in (".xlsx", ".xlsm") else _delimited
    try:
        frame, header, decimal = read(path, spec, {name_key(n) for n in named if n}, set(map(name_key, words)))
    except UnicodeError:
        raise ValueError(f"The file is not {spec.encoding or 'UTF-8'} text. {ENCODINGS}") from None
    for i in frame.select_dtypes(exclude=["number", "bool"]):
        frame[i] = each(frame[i], tidy)
    frame.columns = pd.Index([text(name) for name in header], dtype=object)
    if frame.shape[1] and frame.iloc[:, 0].isna().any():
        frame = frame[frame.notna().any(axis=1)]
    if frame.empty:
        raise ValueError("The table has no rows of data.")
    frame.attrs["decimal"] = decimal
    return frame


def _header(rows: Sequence[Sequence[Any]], named: Collection[str]) -> tuple[tuple[int, int], int]:
    """How much the likeliest row looks like the header, and its position."""
    words = [[cell for cell in row if isinstance(cell, str) and WORD.match(cell)] for row in rows]
    marks = [(len({name_key(w) for w in row if name_key(w) in named}), len(row)) for row in words] or [(0, 0)]
    return max(marks), marks.index(max(marks))


def _decimal(header: Sequence[Any], rows: Sequence[Sequence[Any]], spec: Table) -> str | None:
    """A comma, if some cell such as 12,5 can be read in no other way and none such as 12.5 says otherwise.

    A column that the study does not read has no say.
    """
    read = [spec.may_read(name) for name in header]
    cells = [cell for row in rows for cell, counts in zip(row, read, strict=False) if counts]
    cells = [cell for cell in cells if isinstance(cell, str) and re.search(r"\d[.,]\d", cell)]
    readings = {(number(cell, ",") is None, number(cell, ".") is None) for cell in cells}
    return "," if (False, True) in readings and (True, False) not in readings else None


def _delimited(path: Path, spec: Table, named: set[str], words: set[str]) -> tuple[pd.DataFrame, list, str | None]:
    encoding = spec.encoding or "utf-8-sig"
    with path.open(encoding=encoding) as file:
        lines = list(islice(iter(lambda: file.readline(MAX_LINE), ""), HEAD))
        if "\0" in "".join(lines):
            raise ValueError(f"The file is not plain text. {ENCODINGS}")
        check_size(1, max((line.count(mark) + 1 for line in lines for mark in ",\t;"), default=0))
        if max(map(len, lines), default=0) == MAX_LINE:
            raise ValueError(f"Too large: a row has {MAX_LINE:,} characters or more.")
        marks = ",\t;" if any(re.search(r"[,\t;]", line) for line in lines[:3] + lines[-1:]) else " "
        try:
            splits = {mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in marks}
        except csv.Error as error:
            raise ValueError(f"Not a table that can be read: {error}.") from None
        headers = {mark: _header(rows, named) for mark, rows in splits.items()}
        mark = max(headers, key=lambda mark: (headers[mark][0], len(splits[mark][headers[mark][1]]) if lines else 0))
        likeness, top = headers[mark]
        if not any(likeness):
            raise ValueError("The file is empty, or has no header row.")
        header, body = [name.lstrip("\ufeff") for name in splits[mark][top]], splits[mark][top + 1 :]
        header = _with_row_names(header, body, top, spec)
        row, fields, quotes = 0, 0, 0
        file.seek(0)
        for line in file:  # pandas would pad a short row in silence, and run out of memory on a huge table
            fields, quotes = fields + line.count(mark), quotes + (line.count('"') if '"' in line else 0)
            if quotes % 2 == 0:
                row += 1
                if row > top + 1 and fields + 1 < len(header) and line.strip(f" \n{mark}"):
                    raise ValueError(f"Row {row} has {fields + 1} fields, and the header has {len(header)}.")
                check_size(row - top - 1, len(header))
                fields = 0
    decimal = spec.decimal or (_decimal(header, body, spec) if mark != "," else None)
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        frame = pd.read_csv(
            path,
            sep=mark,
            encoding=encoding,
            skiprows=top + 1,
            header=None,
            names=range(len(header) + 1),
            dtype={i: object for i, name in enumerate(header) if name_key(name) in words or not (i or spec.subject)},
            decimal=decimal or ".",
            na_values=GAPS,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    extra = frame.pop(len(header)).notna().to_numpy()
    if extra.any() or not isinstance(frame.index, pd.RangeIndex):
        row = extra.argmax() + top + 2
        raise ValueError(f"Row {row} has more fields than the header. Put quotes round any cell with {mark!r} in it.")
    return frame.set_axis(frame.index + top + 2), header, decimal


def _with_row_names(header: list[str], body: list[list[str]], top: int, spec: Table) -> list[str]:
    """R's write.table starts each row with a name that has no header, which would shift every column by one."""
    if spec.row_names:
        return ["", *header]
    rows = [row for row in body if any(row)]
    one_more = rows and all(len(row) == len(header) + 1 for row in rows)
    if spec.row_names is None and one_more and len({row[0] for row in rows}) == len(rows):  # R's names never repeat
        raise ValueError(
            f"Every row from row {top + 2} has one more field than the header. If the first, such as "
            f"{rows[0][0][:40]!r}, is R's row names, set row_names = true. If each row just ends in a separator, set "
            "row_names = false. If a cell holds the separator, put quotes round it."
        )
    return header


def _workbook(path: Path, spec: Table, named: set[str], words: set[str]) -> tuple[pd.DataFrame, list, str | None]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        faults = _faults(path)
        with CalamineWorkbook.from_path(path) as book:
            if spec.sheet and spec.sheet not in book.sheet_names:
                raise ValueError(f"There is no sheet {spec.sheet!r}.{nearest(spec.sheet, book.sheet_names)}")
            names = [spec.sheet] if spec.sheet else book.sheet_names
            sheets = {
                n: book.get_sheet_by_name(n, load_merged_cells=False).to_python(skip_empty_area=False) for n in names
            }
    except (CalamineError, zipfile.BadZipFile, KeyError, ElementTree.ParseError):
        raise ValueError("Not a workbook that can be read. Save it again as xlsx, with no password.") from None
    headers = {name: _header(rows[:HEAD], named) for name, rows in sheets.items()}
    name = max(headers, key=lambda name: headers[name][0])
    likeness, top = headers[name]
    if not any(likeness):
        raise ValueError("The workbook is empty, or has no header row.")
    if len(alike := [other for other in headers if headers[other][0][0] == likeness[0] > 1]) > 1:
        raise ValueError(f'Sheets {alike} all have these columns. Choose one with sheet = "{name}".')
    rows = sheets[name]
    for letters, row, fault in faults.get(name, []):
        if int(row) <= len(rows) and _column(letters) <= len(rows[0]):
            rows[int(row) - 1][_column(letters) - 1] = fault
    body = [[None if cell == "" else cell for cell in row] for row in rows[top + 1 :]]
    frame = pd.DataFrame(body, range(top + 2, len(rows) + 1), range(len(rows[top])))
    return frame, rows[top], spec.decimal or _decimal(rows[top], body[:HEAD], spec)


def _faults(path: Path) -> dict[str, list[tuple[str, str, str]]]:
    """Each sheet's cells such as #DIV/0!, which calamine reads as empty. A workbook that is too large stops here."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_XLSX_BYTES:
            raise ValueError(f"Too large: the limit is {MAX_XLSX_BYTES:,} bytes unzipped. Save the table as CSV.")
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.attrib["Target"].lstrip("/").removeprefix("xl/") for link in links}
        faults = {}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            xml = archive.read(f"xl/{targets[link]}").decode()
            if corner := re.search(r'<dimension ref="\w+:([A-Z]+)(\d+)"', xml):
                check_size(int(corner[2]), _column(corner[1]), MAX_CELLS // 10)
            fault = r'<c r="([A-Z]+)(\d+)"[^>]* t="e"[^>]*>.*?<v>([^<]*)'
            faults[sheet.attrib["name"]] = re.findall(fault, xml) if ' t="e"' in xml else []
    return faults


def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**i for i, letter in enumerate(reversed(letters)))


def _bids(folder: Path, spec: Table) -> pd.DataFrame:
    """Every subject's sessions, with participants.tsv's value for any column that the subject's own file lacks."""
    people, sessions = _file(folder / "participants.tsv", spec), []
    for path in sorted(folder.glob("sub-*/sub-*_sessions.tsv")):
        try:
            rows = _file(path, spec).assign(participant_id=path.parent.name)
        except ValueError as error:
            raise ValueError(f"{path.name}: {error}") from None
        sessions.append(rows.rename(index=lambda row: f"{row} of {path.name}"))  # noqa: B023
    if not sessions:
        return people
    if "participant_id" not in people or people["participant_id"].duplicated().any():
        raise ValueError("participants.tsv needs the column participant_id, with each id once.")
    visits = pd.concat(sessions)
    ids, origins = visits["participant_id"], {}
    by_id = people.assign(**{ROW: [f"{row} of participants.tsv" for row in people.index]}).set_index("participant_id")
    theirs = by_id.reindex(ids).set_axis(visits.index)
    for name in theirs.columns.drop(ROW):
        own = visits[name] if name in visits else pd.Series(None, visits.index, dtype=object)
        lacking = own.notna().groupby(ids).transform("sum") == 0
        visits[name] = own.astype(object).mask(lacking, theirs[name]).infer_objects()
        origins[name] = theirs[ROW][lacking].dropna().to_dict()
    table = pd.concat([visits, people[~people["participant_id"].isin(ids)]])
    table.attrs = {"origins": origins}
    return table
