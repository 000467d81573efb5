"""Tests of book.css and book.js, on a specimen book with the real configuration.

Most also run without those two files, to show that they then detect the fault.
"""

import json
import re
import shutil
from io import BytesIO
from pathlib import Path

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

FIND_FAULTS = Path(__file__).with_name("faults.js").read_text("utf-8")
PAGE = "book/heat/01-page.html"

# The lightest colour of the article's text at the moment of printing, from 0 (black) to 255.
WATCH_PRINTING = """addEventListener("beforeprint", () => {
  const texts = [...document.querySelectorAll("article :is(h1, h2, p, code, pre, pre span)")];
  const colours = texts.map((text) => getComputedStyle(text).color.match(/\\d+/g).slice(0, 3));
  window.lightest = Math.max(...colours.map((rgb) => rgb.reduce((sum, n) => sum + n / 3, 0)));
  window.answerShown = document.querySelector(".sd-dropdown").open;
})"""


@pytest.fixture(scope="module")
def patched(specimen):
    return specimen / "_build/html"


@pytest.fixture(scope="module")
def unpatched(patched, tmp_path_factory):
    directory = shutil.copytree(patched, tmp_path_factory.mktemp("unpatched") / "html")
    for name in ("book.js", "book.css"):
        (directory / "_static" / name).write_text("")
    return directory


def test_formulas_printed_text_and_bars_fit_a_phone(phone, patched, unpatched):
    phone.goto((patched / PAGE).as_uri())
    assert phone.evaluate(FIND_FAULTS) == []
    rows = phone.locator(".printed-row").all()
    assert len(rows) == 2 and all(row.bounding_box()["height"] < 25 for row in rows)
    assert phone.locator(".too-wide").count() == 1  # the others have shrunk to fit

    phone.goto((unpatched / PAGE).as_uri())
    faults = phone.evaluate(FIND_FAULTS)
    kinds = [kind for kind, _ in faults]
    assert set(kinds) == {"formula cut off", "unwrapped text", "missed tap", "link in a bar"}
    assert kinds.count("formula cut off") == 3
    assert any("Code that fills" in detail for kind, detail in faults if kind == "missed tap")


def test_wide_table_shows_every_column_on_a_phone(phone, patched, unpatched):
    for directory, is_patched in [(patched, True), (unpatched, False)]:
        phone.goto((directory / PAGE).as_uri())
        phone.evaluate("window.contentFitted")
        last_cell = phone.get_by_role("cell", name="998.1").bounding_box()
        frame = phone.locator(".output:has(table)").bounding_box()
        assert (last_cell["x"] + last_cell["width"] <= frame["x"] + frame["width"]) == is_patched


def test_a_tap_on_a_solutions_number_opens_that_solution(phone, patched, unpatched):
    for directory, shown in [(patched, [True, True]), (unpatched, [False, False])]:
        phone.goto((directory / PAGE).as_uri())
        phone.evaluate("MathJax.startup.promise")
        first, second = phone.locator(".solution").all()
        first.locator(".toggle-button").tap()
        second.locator(".admonition-title").tap(position={"x": 170, "y": 18})
        classes = [each.get_attribute("class") for each in (first, second)]
        assert ["toggle-hidden" not in each for each in classes] == shown


def test_dark_theme_prints_dark_text_and_is_restored(isolated_phone, patched, unpatched):
    isolated_phone.add_init_script("localStorage.setItem('mode', 'dark')")
    for directory, is_legible in [(patched, True), (unpatched, False)]:
        isolated_phone.goto((directory / PAGE).as_uri())
        isolated_phone.evaluate(WATCH_PRINTING)
        isolated_phone.pdf()
        assert (isolated_phone.evaluate("lightest") < 150) == is_legible
        assert isolated_phone.evaluate("answerShown") == is_legible
        expect(isolated_phone.locator("html")).to_have_attribute("data-theme", "dark")


def test_printed_code_matches_its_source(phone, patched, unpatched):
    source = (patched / "_sources" / PAGE).with_suffix(".md").read_text("utf-8")
    (long_line,) = re.findall(r"(?m)^standard_deviations = .*", source)
    for directory, is_patched in [(patched, True), (unpatched, False)]:
        phone.goto((directory / PAGE).as_uri())
        pages = PdfReader(BytesIO(phone.pdf(format="A5"))).pages
        printed_text = "".join(page.extract_text() for page in pages)
        assert ("".join(long_line.split()) in "".join(printed_text.split())) == is_patched


def test_printed_code_is_not_cut_off_and_collapsed_cells_leave_no_frame(
    isolated_phone, patched, unpatched
):
    isolated_phone.set_viewport_size({"width": 640, "height": 900})
    isolated_phone.emulate_media(media="print")
    for directory, is_patched in [(patched, True), (unpatched, False)]:
        isolated_phone.goto((directory / PAGE).as_uri())
        code = isolated_phone.locator("pre", has_text="standard_deviations")
        assert code.evaluate("pre => pre.scrollWidth <= pre.clientWidth") == is_patched
        assert isolated_phone.locator("details.hide").is_hidden() == is_patched


def test_contents_drawer_closes_after_a_choice(phone, patched, unpatched):
    for directory, is_patched in [(patched, True), (unpatched, False)]:
        phone.goto((directory / PAGE).as_uri())
        phone.locator(".secondary-toggle:visible").click()
        link = phone.locator(".bd-sidebar-secondary").get_by_role("link", name="Precision")
        link.click()
        phone.wait_for_url("**#precision")
        assert phone.locator("dialog[open]").count() == (not is_patched)


@pytest.mark.parametrize("query", ["Cramer-Rao", "Cram\u00e9r\u2013Rao"])
def test_search_ignores_accents_and_links_to_the_section_without_tex(phone, serve, patched, query):
    with serve(patched) as site:
        phone.goto(f"{site}search.html?q={query}")
        result = phone.locator("#search-results li")
        expect(result.locator("p")).to_have_text(
            "The Cram\u00e9r\u2013Rao bound on … limits the precision."
        )
        expect(result.locator("a")).to_have_attribute("href", f"{site}{PAGE}#precision")


def test_bibliography_shows_no_numbers(phone, patched, unpatched):
    for directory, is_patched in [(patched, True), (unpatched, False)]:
        phone.goto((directory / "book/reference/bibliography.html").as_uri())
        assert phone.locator(".citation").first.inner_text().startswith("[") != is_patched


def click_download(page, url):
    page.goto(url)
    page.locator(".dropdown-download-buttons > button").click()
    page.locator(".btn-download-notebook-button").click()


def test_a_notebook_is_saved_from_disk_and_from_a_server(phone, serve, patched, unpatched):
    notebook = patched / "_sources/book/heat/01-page.ipynb"
    with serve(patched) as site:
        for url in ((patched / PAGE).as_uri(), site + PAGE):
            with phone.expect_download() as download:
                click_download(phone, url)
            assert download.value.suggested_filename == notebook.name
            assert download.value.path().read_bytes() == notebook.read_bytes()

    with phone.expect_popup() as popup:
        click_download(phone, (unpatched / PAGE).as_uri())
    assert "cells" in json.loads(popup.value.locator("pre").inner_text())


def test_the_binder_button_opens_the_edition(patched):
    page = (patched / PAGE).read_text("utf-8")
    assert re.search(
        r"mybinder.org/v2/gh/owner/book/HEAD\?urlpath=lab/tree/notebooks/01-page.ipynb", page
    )
    assert "secret-token" not in page
    assert "mybinder.org" not in (patched / "book/reference/glossary.html").read_text("utf-8")
