"""The book in a browser: one that is built from the committed notebooks, and one from a study with hostile names."""

import json
import re
from pathlib import Path
from urllib.parse import unquote, urlparse

import nbformat
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import galenb
from galenb.home import HOME, NOTEBOOKS
from galenb.report import book, chapter, cli, front, outputs, run
from galenb.report.entry import Entry
from galenb.report.folders import Folders

pytestmark = pytest.mark.slow
DESKTOP, PHONE = 1280, 390
SCREEN_HEIGHT = 800
CODE_COLUMNS = 88

# Lists the faults of a page whose formulas have been typeset.
FAULTS = r"""() => {
  const faults = [];
  const report = (fault, element) => faults.push(`${fault}: ${element.outerHTML.slice(0, 150)}`);
  const article = document.querySelector("article");
  const scrolls = overflow => ["auto", "scroll"].includes(overflow);
  article.querySelectorAll("details").forEach(fold => fold.open = true);

  for (const formula of article.querySelectorAll(".math")) {
    if (!formula.querySelector("mjx-container")) report("not typeset", formula);
    const error = formula.querySelector("[data-mjx-error], [data-mml-node=merror], [fill=red]");
    if (error) report("bad formula", error);
  }
  const prose = article.cloneNode(true);
  prose.querySelectorAll(".math, .cell, code, pre, .findings, .provenance, details").forEach(part => part.remove());
  faults.push(...(prose.textContent.match(/.*[$\\].*/g) ?? []).map(line => `stray TeX: ${line}`));
  article.querySelectorAll(".problematic").forEach(part => report("bad markup", part));
  [...document.images].filter(image => !image.naturalWidth).forEach(image => report("no picture", image));

  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page is wider than the window");
  for (const element of article.querySelectorAll("*:not(svg *, mjx-assistive-mml, mjx-assistive-mml *)")) {
    const style = getComputedStyle(element);
    if (scrolls(style.overflowY) && element.scrollHeight > element.clientHeight) report("traps the wheel", element);

    // The nearest box that clips an element must hold it, or else scroll to it.
    let frame = element.parentElement;
    while (frame !== article && getComputedStyle(frame).overflowX === "visible") frame = frame.parentElement;
    const inner = element.getBoundingClientRect(), outer = frame.getBoundingClientRect();
    const hiddenRight = inner.right > outer.right + 1 && !scrolls(getComputedStyle(frame).overflowX);
    if (inner.width && (hiddenRight || inner.left < outer.left - 1)) report("cut off", element);
  }
  return faults;
}"""


class Reader:
    """A browser with no network, which notes whatever goes wrong in it."""

    def __init__(self, browser, width):
        self.faults = []
        self.page = browser.new_context(offline=True, viewport={"width": width, "height": SCREEN_HEIGHT}).new_page()
        self.page.on("request", self.note_the_network)
        for event in ("requestfailed", "pageerror", "dialog"):
            self.page.on(event, lambda what: self.faults.append(what))

    def note_the_network(self, request):
        if not request.url.startswith(("file:", "data:")):
            self.faults.append(request.url)

    def open(self, file):
        self.page.goto(file.as_uri())
        self.page.evaluate("window.MathJax?.startup.promise")
        return self.page

    def inspect(self, file):
        page = self.open(file)
        faults = page.evaluate(FAULTS)
        for address in map(urlparse, set(page.evaluate("[...document.links].map(link => link.href)"))):
            if address.scheme == "file" and not leads_somewhere(Path(unquote(address.path)), unquote(address.fragment)):
                faults.append(f"broken link: {address.geturl()}")
        self.faults += [f"{file.name}: {fault}" for fault in faults]

    def search(self, report, words):
        self.page.goto(f"{(report / 'search.html').as_uri()}?q={words}")
        self.page.locator(".search-summary", has_text=re.compile("finished|did not match")).wait_for()
        return self.page.locator("ul.search a").all_inner_texts()


def leads_somewhere(file, anchor):
    return file.is_file() and (not anchor or f'id="{anchor}"' in file.read_text("utf-8"))


def pages(report):
    return [file for file in sorted(report.rglob("*.html")) if "_static" not in file.parts and file.stem != "search"]


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    """The folders of a book of the committed notebooks. Their pictures stand in for the files for print."""
    entries = []
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        notebook = nbformat.read(path, 4)
        for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
            if outputs.item_of(output).get("kind") == "figure":
                outputs.item_of(output)["files"] = dict.fromkeys(["png", "pdf"], output.data["image/png"])
        entries.append(Entry(path.stem, notebook, {}, {}, current=True))
    root = tmp_path_factory.mktemp("book")
    folders = Folders(root / "results", root / "private", root / "private")
    book.build(entries, folders, set(), [])
    return folders


class TestCommittedNotebooks:
    def test_sphinx_has_no_complaint(self, committed):
        assert (committed.book / "sphinx.log").read_text() == ""

    def test_the_first_page_says_when_notebooks_are_missing(self, committed):
        assert "have not been run" not in (committed.report / "index.html").read_text("utf-8")
        assert "have not been run, and are not in this book: 00, 01, 02" in front.source([], set(), [])

    @pytest.mark.parametrize("width", [DESKTOP, PHONE])
    def test_every_page_is_whole_with_no_network(self, committed, browser, width):
        reader = Reader(browser, width)
        formulas = 0
        for file in pages(committed.report):
            reader.inspect(file)
            formulas += reader.page.locator("mjx-container").count()
        assert not reader.faults, "\n".join(map(str, reader.faults))
        assert formulas > 200

    def test_the_inspection_sees_each_kind_of_fault(self, committed, browser):
        page = Reader(browser, PHONE).open(committed.report / "notebooks/03_admm.html")
        page.add_style_tag(content="pre {overflow: hidden !important}")
        page.add_style_tag(content="div.math {height: 9px; overflow: auto !important}")
        page.evaluate(r"""async () => {
          const planted = String.raw`<p>$x$ <span class="math">\(\nonsense\)</span></p>`;
          document.querySelector("article").insertAdjacentHTML("beforeend", planted);
          await MathJax.typesetPromise([".math"]);
        }""")
        kinds = {fault.partition(":")[0] for fault in page.evaluate(FAULTS)}
        assert kinds == {"cut off", "traps the wheel", "stray TeX", "bad formula"}

    def test_search_works_from_a_file(self, committed, browser):
        reader = Reader(browser, DESKTOP)
        assert any(title.startswith("03") for title in reader.search(committed.report, "Procrustes"))
        assert "galenb.compare_vectors" in reader.search(committed.report, "compare_vectors")
        assert reader.faults == []

    def test_a_page_has_its_neighbours_and_room_for_its_code(self, committed, browser):
        page = Reader(browser, DESKTOP).open(committed.report / "notebooks/02_reweighting.html")
        neighbours = [page.locator(f"a.{side}").get_attribute("href")[:2] for side in ("left-prev", "right-next")]
        assert neighbours == ["01", "03"]
        overflow = "(code, line) => { code.textContent = line; return code.scrollWidth - code.clientWidth }"
        assert page.locator(".cell_input pre").first.evaluate(overflow, "x" * CODE_COLUMNS) == 0

    def test_on_a_phone_the_contents_and_the_search_open(self, committed, browser):
        page = Reader(browser, PHONE).open(committed.report / "index.html")
        page.locator(".primary-toggle:visible").click()
        page.get_by_role("link", name=re.compile("^04")).click(timeout=5000)
        page.wait_for_url("**/04_diml.html")
        page.locator(".search-button__button:visible").last.click()
        page.locator("dialog input").fill("Procrustes", timeout=5000)
        page.keyboard.press("Enter")
        page.wait_for_url("**/search.html?q=Procrustes")

    def test_the_reference_has_every_name_that_the_manual_imports(self, committed):
        names = {f"galenb.{name}" for name in galenb.__all__}
        for file in HOME.glob("docs/*.md"):
            for module, listed in re.findall(r"(?m)^from (galenb\S*) import (.+)$", file.read_text("utf-8")):
                names |= {f"{module}.{name}" for name in listed.split(", ")}
        reference = (committed.report / "reference.html").read_text("utf-8")
        assert [name for name in names if f'id="{name}"' not in reference] == []
        assert "<strong>components_</strong>" in reference  # a fitted attribute keeps its underscore
        assert 'id="galenb.DIML.transform"' in reference and "get_metadata_routing" not in reference


# It tries HTML, a role, formulas, a link, a substitution, and leaving its paragraph for a directive.
HOSTILE = (
    '"><img src=x onerror=alert(1)><blink>!</blink> {kbd}`role` $x^2$ \\(y\\) \\begin{equation}z\\end{equation} '
    "[link](nowhere) {{ 7*7 }}\n\n```{note}\ndirective\n```\n\n# heading"
)
PARTICIPANT = "zq81participant"
CELLS = {
    "parameters": 'cohort = "simulated"\nword = ""',
    "setup": "import pandas as pd\nfrom galenb.plots import canvas\nfrom galenb.report.page import Page, open_cohort",
    "results": """
study = open_cohort(cohort)
page = Page(study)
table = pd.DataFrame({word: [word], study.features.columns[0]: [1.5]})
page.table(table, word, word, rebuilds="Table 1")
page.table(table, "unshown", word, show=False)
Page("Published").table(table, "theirs", word)
page.figure(canvas()[0], "gale idea", word)
page.finding(f"It has {len(study)} subjects. {word}")
page.verdicts([(word, word, word)])
print(word)""",
    "solution": "print('forty' + 'two')",
}


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """The book of one notebook, whose further run is on a study in which every name is hostile."""
    folder = tmp_path_factory.mktemp("secret-folder")
    column = " ".join(HOSTILE.split()).replace("*", "")
    visits = pd.DataFrame({"id": [f"{PARTICIPANT}1", f"{PARTICIPANT}2"], "years": 0, column: [1, 3]})
    visits.to_csv(folder / "v.csv", index=False)
    study = folder / "<blink>$a$ {kbd}`b`.toml"
    table = '[[tables]]\npath = "v.csv"\nsubject = "id"\ntime = "years"\nmodalities.M = ["*blink*"]\n'
    study.write_text(f"name = {json.dumps(HOSTILE)}\n{table}")

    prose = "# 20 · Trial\n\n[Absent](05_gale_table1.ipynb), [licence](../LICENSE) and [manual](../docs/running.md)."
    cells = [nbformat.v4.new_markdown_cell(prose)]
    cells += [nbformat.v4.new_code_cell(source, metadata={"tags": [tag]}) for tag, source in CELLS.items()]
    (folder / "notebooks").mkdir()
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "notebooks/20_trial.ipynb")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GALENB_OUT", str(folder))
        patch.setattr(run, "NOTEBOOKS", folder / "notebooks")
        patch.setattr(run, "FURTHER_RUNS", {"20": []})
        cli.main(["-p", "also", str(study), "-p", "word", HOSTILE])
    return folder / "results"


class TestHostileStudy:
    @pytest.mark.parametrize("width", [DESKTOP, PHONE])
    def test_users_text_stays_text(self, hostile, browser, width):
        reader = Reader(browser, width)
        for file in [hostile / "index.html", *hostile.glob("notebooks/*.html"), hostile / "README.html"]:
            reader.inspect(file)
            planted = "blink, img[src=x], article kbd, .note, mjx-container, [href=nowhere], #heading"
            assert reader.page.locator(planted).count() == 0, file.name
        assert any("onerror" in title for title in reader.search(hostile, "subjects"))
        assert reader.page.locator("blink, img[src=x]").count() == 0
        assert [fault for fault in reader.faults if "stray TeX" not in str(fault)] == []

        findings = reader.open(hostile / "index.html").locator(".findings li").all_inner_texts()
        assert [" ".join(HOSTILE.split()) in finding for finding in findings] == [True, True]

    def test_no_id_and_no_local_path_is_in_any_file(self, hostile):
        files = [file for file in hostile.rglob("*") if file.is_file()]
        assert {"searchindex.js", "20_trial.ipynb"} <= {file.name for file in files}
        for secret in (PARTICIPANT, "secret-folder", str(HOME)):
            assert [file.name for file in files if secret.encode() in file.read_bytes()] == []

    def test_the_first_screen_has_the_main_runs_finding_which_leads_to_its_place(self, hostile, browser):
        page = Reader(browser, DESKTOP).open(hostile / "index.html")
        (finding,) = page.locator("#what-we-found li").all()
        assert "456 subjects" in finding.inner_text() and finding.locator(".provenance.simulated").count() == 1
        assert finding.bounding_box()["y"] < SCREEN_HEIGHT / 2 < page.locator("article img").bounding_box()["y"]
        assert page.locator("#what-we-found-on-other-cohorts .provenance.real").count() == 1
        finding.locator("a").click()
        assert "456 subjects" in page.locator(":target").inner_text()

    def test_results_have_their_badges_and_downloads_and_solutions_are_folded(self, hostile, browser):
        page = Reader(browser, DESKTOP).open(hostile / "notebooks/20_trial.html")
        results = page.locator(".table-result, .figure-result").all()
        downloads = [result.locator("[download]").all_inner_texts() for result in results]
        assert downloads == [*[["CSV", "LaTeX"]] * 3, ["PNG", "PDF"], ["CSV", "LaTeX"]]
        badges = [result.locator(".provenance").all_inner_texts() for result in results[:3]]
        assert badges == [["Simulated cohort", "Our rebuild of Table 1"], ["Simulated cohort"], ["Published"]]
        assert page.locator("article p", has_text="Absent").locator("a").all_inner_texts() == ["licence", "manual"]

        assert page.locator(".tag_parameters pre").is_visible() and page.locator(".tag_setup pre").is_hidden()
        assert page.get_by_text("fortytwo").is_hidden()
        page.get_by_text("Show the solution").click()
        assert page.get_by_text("fortytwo").is_visible()


def test_a_notebook_with_no_heading_keeps_its_first_cell_and_is_called_by_its_name():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("# a comment\nx = 1")])
    entry = Entry("13_mine", notebook, {}, {}, current=True)
    top, first = nbformat.reads(chapter.source(entry, [entry]).decode(), 4).cells
    assert top.source.startswith("# 13_mine\n") and first.source == notebook.cells[0].source


def test_pages_are_typeset_again_only_when_a_source_or_a_kept_page_has_changed(tmp_path, capsys):
    def typeset(word):
        made = book.typeset({"index.md": f"# {word}".encode()}, tmp_path)
        return made, "Building" in capsys.readouterr().out

    first, _ = typeset("aardvark")
    assert typeset("aardvark") == (first, False)
    (tmp_path / "html/index.html").unlink()
    assert typeset("aardvark")[0].keys() == first.keys()
    second, _ = typeset("zebra")
    assert b"zebra" in second["searchindex.js"] and b"aardvark" not in b"".join(second.values())
    with pytest.raises(ValueError, match=r"Sphinx could not build the book.*sphinx\.log"):
        book.typeset({"other.md": b"# No first page"}, tmp_path)
