"""The reader's notebooks, which must run in plain Jupyter with the `chapters` extra alone."""

import ast
import posixpath
import re
import sys
import tomllib
from dataclasses import replace
from importlib.metadata import packages_distributions
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pyflakes.checker import Checker
from pyflakes.messages import UndefinedName

from course.syntax import parse_cell
from edition.book import read_book
from edition.cells import COLLAPSED_KEY, LANDING_FILE, build_install_cells
from edition.myst import parse_page
from edition.notebook import build_page_notebook
from edition.output_directory import build_edition
from edition.pages import Page
from edition.parameters import apply_suggestion, find_parameter_cells, parse_suggestions
from edition.reading_time import format_reading_time
from edition.solutions import ATTEMPT_SOURCE, RESTORE_SOURCE, find_assigned_names

ROOT = Path(__file__).parents[2]
BOOK = read_book(ROOT)
PAGES = [page for page in BOOK.pages.values() if page.notebook]
NUMBERED = [page for page in PAGES if page.number]
CHAPTERS = [page for page in PAGES if page.is_chapter]
MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin, double_inline=True)
MYST = re.compile(
    r"\{[\w:-]+\}`|(?:```|:::) *\{|^:::|^\(.+\)=$|\$\$ *\(\w+-|^: |\[\^", re.MULTILINE
)


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: Path(page.name).name)


def get_sources(notebook, kind):
    return [cell.source for cell in notebook.cells if cell.cell_type == kind]


def render_markdown(notebook):
    return BeautifulSoup(
        MARKDOWN.render("\n\n".join(get_sources(notebook, "markdown"))), "html.parser"
    )


@pytest.fixture(scope="module")
def importable():
    """What can be imported after `pip install ".[chapters]"` alone."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = list(map(Requirement, project["dependencies"] + extras["chapters"]))
    for requirement in requirements:  # an extra may include another, which extends this list
        if requirement.name == project["name"]:
            requirements += [
                Requirement(line) for name in requirement.extras for line in extras[name]
            ]
    declared = {canonicalize_name(requirement.name) for requirement in requirements}
    modules = {
        module
        for module, providers in packages_distributions().items()
        if declared & set(map(canonicalize_name, providers))
    }
    return modules | sys.stdlib_module_names | {"helpers"}


def find_undefined_names(tree):
    messages = Checker(tree, builtins=["display", "get_ipython"]).messages
    return {each.message_args[0] for each in messages if isinstance(each, UndefinedName)}


def find_missing_names(notebook, importable):
    """Return the undefined names, and the imported packages that are not in `importable`."""
    tree = parse_cell("\n".join(get_sources(notebook, "code")))
    imported = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module)
    return find_undefined_names(tree) | ({name.split(".")[0] for name in imported} - importable)


def test_chapters_extra_provides_every_import_of_every_notebook(edition, importable):
    missing = {path: find_missing_names(notebook, importable) for path, notebook in edition.items()}
    assert {path: names for path, names in missing.items() if names} == {}


def test_undefined_name_or_undeclared_import_is_detected(importable):
    cells = [
        ":tags: [remove-cell]\nimport myst_nb\nchecked = 1",
        ":tags: [book-only]\nimport numba\ncompared = 2",
        "import sklearn\nfrom adepy.uniform import point2\nprint(checked, compared)",
    ]
    source = "".join(f"```{{code-cell}} ipython3\n{cell}\n```\n" for cell in cells)
    notebook = build_page_notebook(BOOK, Page("page", "", "", parse_page(source)))
    assert find_missing_names(notebook, importable) == {"adepy", "checked", "compared"}


@parametrize_pages(CHAPTERS)
def test_chapter_has_a_parameters_cell_and_uses_its_constants(edition, page):
    notebook = edition[page.notebook]
    (cell,) = find_parameter_cells(notebook)
    values = parse_suggestions(cell.source)
    assert 2 <= len(values) <= 4
    later = notebook.cells[notebook.cells.index(cell) + 1 :]
    tree = parse_cell("\n".join(each.source for each in later if each.cell_type == "code"))
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for name, each in values.items():
        assert each["A"] != each["B"]
        assert {type(node.ctx) for node in names if node.id == name} == {ast.Load}, name


def test_apply_suggestion_replaces_the_defaults():
    cell = nbformat.v4.new_code_cell(metadata={"tags": ["parameters"]})
    cell.source = 'N = 3  # how many; try 2 or 4\nAT = (0, 1)  # here or there; try (1, 2) or "end"'
    notebook = nbformat.v4.new_notebook(cells=[cell])
    assert apply_suggestion(notebook, "A").cells[0].source == "N = 2\nAT = (1, 2)"
    assert apply_suggestion(notebook, "B").cells[0].source == "N = 4\nAT = 'end'"
    with pytest.raises(ValueError, match="found: N = 3"):
        parse_suggestions("N = 3  # how many")


def find_faults(notebooks):
    """Yield raw MyST, duplicate cell ids, and links to missing notebooks or cells."""
    for path, notebook in notebooks.items():
        ids = [cell.id for cell in notebook.cells]
        if len(set(ids)) < len(ids):
            yield path, "a repeated id"
        for text in get_sources(notebook, "markdown"):
            yield from ((path, text[raw.start() :][:40]) for raw in MYST.finditer(text))
        for link in render_markdown(notebook).select("a:not([href^=http])"):
            file, _, cell = link["href"].partition("#cell-id=")
            file = posixpath.normpath(posixpath.join(path, "..", file)) if file else path
            if file not in notebooks or cell not in ["", *(c.id for c in notebooks[file].cells)]:
                yield path, link["href"]


def test_the_edition_is_plain_markdown_and_its_links_work(edition):
    assert list(find_faults(edition)) == []
    for notebook in edition.values():
        nbformat.validate(notebook)


@pytest.mark.parametrize(
    "source", ["{ref}`nowhere`", "{cite:p}`nobody`", "```{unknown}\n```", "[There](nowhere.md)"]
)
def test_untranslatable_syntax_is_detected(source):
    notebook = build_page_notebook(BOOK, Page("page", "", "", parse_page(source)), standalone=True)
    assert len(list(find_faults({"page.ipynb": notebook}))) == 1


def test_the_landing_page_links_to_everything_and_handouts_have_no_solutions(edition):
    links = {link["href"] for link in render_markdown(edition[LANDING_FILE]).select("a")}
    assert links == set(edition) - {LANDING_FILE}
    for directory in ("heat", "plumes", "doubt", "appendices"):
        assert {f"{path.stem}.ipynb" for path in (ROOT / "book" / directory).glob("*.md")} <= links
    for master in (ROOT / "assignments").glob("*.md"):
        code = "\n".join(get_sources(edition[f"assignments/{master.stem}.ipynb"], "code"))
        assert "raise NotImplementedError" in code and not re.search("BEGIN [A-Z]", code)


def test_assignments_page_links_to_every_assignment(edition):
    links = {
        link["href"] for link in render_markdown(edition["reference/assignments.ipynb"]).select("a")
    }
    expected = {f"../assignments/{path.stem}.ipynb" for path in ROOT.glob("assignments/*.md")}
    assert expected and expected <= links


def test_chapter_15_links_to_the_notebook_on_input_files(edition):
    links = render_markdown(edition["15-field.ipynb"]).select("a")
    assert "reference/input-files.ipynb" in {link["href"] for link in links}


def test_without_masters_the_landing_page_refers_to_the_instructor(specimen):
    notebooks = build_edition(specimen)
    assert "your instructor hands out" in render_markdown(notebooks[LANDING_FILE]).text
    assert list(find_faults(notebooks)) == []


@parametrize_pages(NUMBERED)
def test_each_solution_is_collapsed_below_an_attempt_cell(edition, page):
    cells = edition[page.notebook].cells
    collapsed_indices = [n for n, cell in enumerate(cells) if cell.metadata.get(COLLAPSED_KEY)]
    assert len(collapsed_indices) == sum(block.kind == "exercise" for block in page.blocks)
    assert all(cells[n - 1].source == ATTEMPT_SOURCE for n in collapsed_indices)
    # A collapsed heading hides everything up to the next heading of at least its level.
    is_in_solution = False
    for block, following in pairwise(b for b in page.blocks if "remove-cell" not in b.tags):
        is_in_solution = block.kind == "solution-start" or (
            is_in_solution and block.kind != "solution-end"
        )
        assert not (is_in_solution and block.kind == "heading")
        if block.kind == "solution-end":
            assert following.kind in ("exercise", "heading")


@parametrize_pages(NUMBERED)
def test_solutions_use_no_variable_that_an_earlier_solution_assigns(edition, page):
    code = "\n".join(get_sources(edition[page.notebook], "code"))
    assigned_names = set()
    for solution in code.split(RESTORE_SOURCE)[1:]:
        assert find_undefined_names(parse_cell(solution)) & assigned_names == set()
        assigned_names |= find_assigned_names(solution)


REASSIGNED_PAGE = """```{code-cell} ipython3
rate = 2
def scale(value):
    answer = rate * value
    return answer
```
```{exercise}
```
```{solution-start} exercise
```
```{code-cell} ipython3
result = scale(rate)
```
```{solution-end}
```
"""


def test_solution_restores_the_chapters_variables_and_keeps_the_students_own():
    page = Page("page", "", "", parse_page(REASSIGNED_PAGE))
    notebook = build_page_notebook(replace(BOOK, archive_url=None), page)
    code, namespace = "\n".join(get_sources(notebook, "code")), {}
    for rate in (2, 3):  # Run All twice, with another parameter and another attempt
        attempt = f"rate = scale = None; answer = {rate}"
        exec(code.replace("rate = 2", f"rate = {rate}").replace(ATTEMPT_SOURCE, attempt), namespace)
        assert (namespace["result"], namespace["answer"]) == (rate**2, rate)


@parametrize_pages(CHAPTERS)
def test_chapter_opens_with_its_learning_objectives_and_reading_time(edition, page):
    objectives = page.blocks[1]
    assert (objectives.title, objectives.options) == (
        "Learning objectives",
        {"class": "objectives"},
    )
    assert 3 <= len(re.findall(r"(?m)^- ", objectives.text)) <= 5
    assert "Reading time: about" in render_markdown(edition[page.notebook]).blockquote.text


def test_reading_time_counts_the_visible_text_before_the_exercises():
    words = "word " * 1200
    source = f"""{words}

```{{code-cell}} ipython3
{words}
```
```{{code-cell}} ipython3
:tags: [remove-cell]
{words}
```
```{{exercise}}
{words}
```
{words}
"""
    assert "about 20 minutes" in format_reading_time(Page("page", "", "1", parse_page(source)))


@pytest.mark.parametrize("missing_module", [None, "helpers", "sklearn", "torch"])
def test_install_cell_runs_pip_only_if_a_module_is_missing(monkeypatch, missing_module):
    url = "https://github.com/owner/book/archive/HEAD.zip"
    (cell,) = build_install_cells(replace(BOOK, archive_url=url))
    tree, shell = parse_cell(cell.source), Mock()
    if missing_module:
        monkeypatch.setitem(sys.modules, missing_module, None)
    exec(compile(tree, "cell", "exec"), {"get_ipython": lambda: shell})
    pip = ("pip", f'install --quiet "diffusion-book-helpers[chapters] @ {url}"')
    assert [call.args for call in shell.run_line_magic.mock_calls] == (
        [pip] if missing_module else []
    )
    assert build_install_cells(replace(BOOK, archive_url=None)) == []


def assert_matches_html(notebook, path):
    """Check that the notebook has the HTML page's numbering, and all of its paragraphs."""
    html = re.search(r"(?s)<article.*</article>", path.read_text("utf-8"))[0]
    article = BeautifulSoup(re.sub(r"(?s)<pre>.*?</pre>", "", html), "html.parser")  # no prose
    prose = "\n".join(get_sources(notebook, "markdown"))
    for selector, pattern in [
        ("figcaption .caption-number", r"^\*\*Fig\. ([\w.]+)\*\*"),
        (".exercise .caption-number", r"^### Exercise ([\w.]+)"),
        (".eqno", r"\\tag\{([\w.]+)\}"),
    ]:
        numbers = [each.text.split()[-1].strip("()#") for each in article.select(selector)]
        assert re.findall(pattern, prose, re.MULTILINE) == numbers

    def strip_punctuation(text):
        return re.sub(r"[\W_]", "", text)

    for each in article.select(".cell_output .output, .admonition-title, .citation"):
        each.extract()
    notebook_text = strip_punctuation(render_markdown(notebook).text)
    assert [
        each.text
        for each in article.select("h1, p")
        if strip_punctuation(each.text) not in notebook_text
    ] == []


@parametrize_pages(NUMBERED)
def test_a_notebook_and_its_download_match_the_html(built_book, edition, page):
    assert_matches_html(edition[page.notebook], built_book / f"{page.name}.html")
    assert f"_sources/{page.name}.ipynb" in (built_book / f"{page.name}.html").read_text("utf-8")
    download = nbformat.read(built_book / f"_sources/{page.name}.ipynb", as_version=4)
    assert get_sources(download, "code") == get_sources(edition[page.notebook], "code")
    assert list(find_faults({"alone.ipynb": download})) == []


def test_specimen_notebooks_match_the_html(specimen):
    notebooks = build_edition(specimen)
    for page in read_book(specimen).pages.values():
        assert_matches_html(notebooks[page.notebook], specimen / f"_build/html/{page.name}.html")
    assert (
        "After (A.1) in Appendix A: First comes (B.1)."
        in render_markdown(notebooks["b-second.ipynb"]).text
    )

    html = (specimen / "_build/html/book/heat/01-page.html").read_text("utf-8")
    assert "Reading time: about 5 minutes" in html

    download = nbformat.read(specimen / "_build/html/_sources/book/heat/01-page.ipynb", 4)
    code = [cell for cell in download.cells if cell.cell_type == "code"]
    assert "github.com/owner/book/archive" in code[0].source
    assert "secret-token" not in nbformat.writes(download)
    assert not any("assert" in cell.source for cell in code)


def test_the_benchmarks_have_no_download(built_book):
    assert ".ipynb" not in (built_book / "book/reference/benchmarks.html").read_text("utf-8")
