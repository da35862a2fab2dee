"""The book's first page: what the methods are, what was found and on which data, and how the book was made."""

from collections import Counter
from collections.abc import Iterable, Sequence

from galenb import versions
from galenb.home import NOTEBOOKS
from galenb.report import chapter, markup, outputs
from galenb.report.entry import Entry
from galenb.wording import listed

OPENING = """\
---
html_theme.sidebar_secondary.remove: true
---
# GALE and DIML, rebuilt and tested

Two papers propose ways to get more from the brain scans of an Alzheimer's study. **GALE** (Lu et al., 2020) turns a
person's visits, however many, into one short vector from which to predict test scores. **DIML** (Shi et al., 2014)
learns a distance between people, so that a person's nearest neighbours tell their stage of the disease."""
NO_ADNI = "The papers' own data, ADNI, were not available to us, so we test their claims and not their numbers."
KEY = """\
Each method meets its simple rival: principal component analysis (PCA), or plain nearest neighbours. Brackets hold 95%
intervals."""
VERDICTS = """\
A claim **held** when the evidence is wholly on its side, and **did not hold** when it is wholly against, on any
one of its parts. Open a line for each claim and its evidence."""
SEEDS = """\
The seed is 0 for the simulator, the folds and the models, and a repeated split counts up from 0.
A worked example shows its own seed."""
OPENING_PICTURES = ("gale idea", "diml idea")
CITED = ("Python", "galenb", "numpy", "scipy", "pandas", "scikit-learn", "numba", "jax")


def source(entries: list[Entry], real: set[str], unavailable: Sequence[str]) -> str:
    """Write the page in Markdown. `real` labels the real cohorts, and `unavailable` names the downloads that failed."""
    current = [entry for entry in entries if entry.current]
    main_runs = [entry for entry in current if not _is_aside(entry)]
    further_runs = [entry for entry in current if _is_aside(entry)]
    findings = _findings(main_runs)
    no_findings = "None of the notebooks that are up to date in this book has a finding."
    parts = [
        OPENING,
        _data(current, real, unavailable),
        _not_run(entries),
        _out_of_date(entries),
        _section("What we found", f"{KEY}\n\n{findings}" if findings else no_findings),
        _section("Notebooks that ended early", _early_ends(current)),
        _section("The two ideas in pictures", _pictures(main_runs)),
        _section("What we found on other cohorts", _findings(further_runs)),
        _section("Every claim and its verdict", _verdicts(current)),
        _section("How this book was made", _making(entries)),
    ]
    return "\n\n".join(filter(None, parts))


def _is_aside(entry: Entry) -> bool:
    """Tell whether a run is a further one, or was given no cohort and so shows only its made-up example."""
    return bool(entry.further) or entry.parameters.get("cohort") == ""


def _section(heading: str, body: str) -> str:
    return f"## {heading}\n\n{body}" if body else ""


def _bullets(lines: Iterable[str]) -> str:
    items = "".join(f"<li>{line}</li>" for line in lines)
    return f'<ul class="findings">{items}</ul>' if items else ""


def _data(current: list[Entry], real: set[str], unavailable: Sequence[str]) -> str:
    """Say which real cohorts the pages rest on, and which data could not be had."""
    used = {label for entry in current for label in entry.data if label in real}
    for entry in current:  # a notebook may also load a cohort that none of its parameters names
        for item in outputs.all_items(entry.notebook):
            if item["cohort"] and item.get("provenance") == "real":
                used.add(item["label"])

    sentences = [NO_ADNI]
    if used:
        sentences.append(f"The real data here are {listed(sorted(used))}.")
    else:
        sentences.append("No finding here rests on real data.")
    if unavailable:
        sentences.append(f"These open cohorts could not be downloaded, and are left out: {listed(unavailable)}.")
    return f"<p>{markup.text(' '.join(sentences))}</p>"


def _not_run(entries: list[Entry]) -> str:
    numbers = {path.name[:2] for path in NOTEBOOKS.glob("[0-9]*.ipynb")}
    absent = sorted(numbers - {entry.number for entry in entries})
    return f"These notebooks have not been run, and are not in this book: {listed(absent)}." if absent else ""


def _out_of_date(entries: list[Entry]) -> str:
    links = [markup.link(entry.page, entry.title) for entry in entries if not entry.current]
    if not links:
        return ""
    summary = f"Out of date: {len(links)} of the {len(entries)} notebook pages. Their findings are left out."
    advice = "The code or the data have changed since they were made. Run them again."
    return f'<details class="notice"><summary>{summary}</summary><p>{advice}</p>{_bullets(links)}</details>'


def _findings(entries: list[Entry]) -> str:
    lines = []
    for entry in entries:
        for finding in entry.results("finding"):
            evidence = markup.link(entry.address(finding), f"Evidence in {entry.number}")
            lines.append(f"{markup.badges(finding.item)} {markup.text(finding.item['caption'])} {evidence}")
    return _bullets(lines)


def _early_ends(entries: list[Entry]) -> str:
    lines = []
    for entry in entries:
        for end in entry.results("early end"):
            lines.append(f"{markup.link(entry.page, entry.title)}: {markup.text(end.item['caption'])}")
    return _bullets(lines)


def _pictures(entries: list[Entry]) -> str:
    shown = []
    for entry in entries:
        for figure in entry.results("figure"):
            if figure.item["name"] in OPENING_PICTURES:
                more = markup.link(entry.address(figure), f"Notebook {entry.number} explains it")
                body = f'{chapter.picture(figure)}{markup.caption(figure.item)}<p class="downloads">{more}</p>'
                shown.append(f'<div class="result figure-result">{body}</div>')
    return "\n\n".join(shown)


def _verdicts(entries: list[Entry]) -> str:
    """Fold each table of verdicts behind a line that counts them."""
    folds = []
    for entry in entries:
        for table in entry.results("table"):
            if not table.item["name"].startswith("verdicts"):
                continue
            claims = outputs.unpack(table.item)
            counts = ", ".join(f"{count} {verdict}" for verdict, count in sorted(Counter(claims["verdict"]).items()))
            summary = f"{markup.text(entry.title)} {markup.badges(table.item)} {markup.text(counts)}"
            evidence = markup.link(entry.address(table), f"Evidence in {entry.number}")
            body = f"{_table(claims.to_numpy().tolist())}<p>{evidence}</p>"
            folds.append(f'<details class="verdicts"><summary>{summary}</summary>{body}</details>')
    return "\n\n".join([VERDICTS, *folds]) if folds else ""


def _making(entries: list[Entry]) -> str:
    """Give the versions, the seeds, each cohort's hash and each run's parameters."""
    installed = ", ".join(f"{name} {versions.libraries().get(name, '')}" for name in CITED)
    hashes = {label: digest for entry in entries if entry.current for label, digest in entry.data.items()}
    parameters = []
    for entry in entries:
        settings = ", ".join(f"{name} = {value!r}" for name, value in entry.parameters.items())
        parameters.append([entry.title, settings])
    parts = [
        f"<p>It was made with {markup.text(installed)}.</p>",
        SEEDS,
        f"<details><summary>The hash of each cohort's data</summary>{_table(hashes.items())}</details>",
        f"<details><summary>The parameters of each notebook</summary>{_table(parameters)}</details>",
    ]
    return "\n\n".join(parts)


def _table(rows: Iterable[Sequence[object]]) -> str:
    lines = []
    for row in rows:
        cells = "".join(f"<td>{markup.text(value)}</td>" for value in row)
        lines.append(f"<tr>{cells}</tr>")
    return f'<div class="scrolls"><table class="table">{"".join(lines)}</table></div>'
