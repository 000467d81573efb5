"""A student's first visit to the edition, in a real JupyterLab with the settings of `make lab`."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
import pytest
from playwright.sync_api import expect

from edition.book import read_book
from edition.cells import LANDING_FILE
from edition.myst import parse_page
from edition.notebook import build_page_notebook
from edition.output_directory import refresh_notebook
from edition.pages import Page

ROOT = Path(__file__).parents[2]


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


@pytest.fixture(scope="module")
def notebook_directory(edition, tmp_path_factory):
    directory = tmp_path_factory.mktemp("notebooks")
    for name, notebook in edition.items():
        refresh_notebook(directory / name, notebook)
    return directory


@pytest.fixture(scope="module")
def lab_url(notebook_directory, tmp_path_factory):
    """Yield the URL of the landing page, on a server with its own Jupyter directories."""
    tmp_path = tmp_path_factory.mktemp("jupyter")
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(tmp_path / name) for name in names}
    command = [
        sys.executable,
        "-m",
        "jupyterlab",
        notebook_directory,
        "--no-browser",
        "--allow-root",
    ]
    options = ["--ip=127.0.0.1", "--port=0", "--LabApp.app_settings_dir=.binder/settings"]
    with subprocess.Popen(command + options, cwd=ROOT, env=environment) as server:
        try:
            runtime = tmp_path / "JUPYTER_RUNTIME_DIR"
            wait_until(lambda: list(runtime.glob("jpserver-*-open.html")))
            details = json.loads(next(runtime.glob("jpserver-*.json")).read_text("utf-8"))
            yield f"{details['url']}lab/tree/{LANDING_FILE}?token={details['token']}"
        finally:
            # An orderly shutdown takes seconds. The children are the server's kernels.
            for process in [*psutil.Process(server.pid).children(), server]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@pytest.fixture(scope="module")
def lab(browser, lab_url):
    """Yield a browser page with JupyterLab, which takes seconds to load and so is shared."""
    with browser.new_context(viewport={"width": 1100, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.goto(lab_url)
        page.locator(".jp-NotebookPanel h1").wait_for()
        yield page


def click_menu_item(page, menu, item):
    page.locator(".lm-MenuBar-itemLabel").get_by_text(menu, exact=True).click()
    page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()


def wait_for_idle_kernel(panel):
    panel.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").wait_for()


def find_panel(page, name):
    """Return the panel of the tab `name`. Locating it by role would scan every cell at each use."""
    tab_id = page.locator(".lm-DockPanel-tabBar .lm-TabBar-tab", has_text=name).get_attribute("id")
    return page.locator(f".jp-NotebookPanel[aria-labelledby='{tab_id}']")


def open_notebook(page, name):
    """Open the file `name` in a new tab, and return the tab's panel."""
    click_menu_item(page, "File", "Open from Path…")
    page.locator(".jp-Dialog input[type=text]").fill(name)
    page.keyboard.press("Enter")
    return find_panel(page, name)


def scroll_into_view(panel, target):
    """Scroll down from the top until `target` is drawn, which happens only near the screen."""
    outer = panel.locator(".jp-WindowedPanel-outer")
    outer.evaluate("element => element.scrollTo(0, 0)")
    scroll = "element => element.scrollBy(0, 600)"
    wait_until(lambda: target.first.is_visible() or outer.evaluate(scroll))


@pytest.fixture(scope="module")
def chapter(lab):
    """Return the panel of Chapter 1, opened by its link. It takes seconds to draw, so is shared."""
    lab.get_by_role("tab", name=LANDING_FILE).click()
    lab.get_by_role("link", name="Chapter 1:").click()
    panel = find_panel(lab, "01-rod.ipynb")
    expect(panel.locator("h1", has_text="1. A rod")).to_be_visible()
    wait_for_idle_kernel(panel)
    return panel


def test_shift_enter_skips_a_collapsed_solution_and_the_run_button_opens_it(lab, chapter):
    active_cell = chapter.locator(".jp-Cell.jp-mod-active")
    collapsed_headings = chapter.locator(".jp-Cell.jp-MarkdownHeadingCollapsed")
    chapter.locator("h3", has_text="Exercise 1.1").click()
    for expected in ("Try it here", "Solution to Exercise 1.1", "Exercise 1.2"):
        lab.keyboard.press("Shift+Enter")
        expect(active_cell).to_contain_text(expected)
        expect(active_cell).to_be_in_viewport()
        expect(active_cell).to_be_focused()
    expect(collapsed_headings.first).to_contain_text("Solution to Exercise 1.1")

    # The button does what Shift+Enter does in a JupyterLab without the book's settings.
    solution = chapter.locator(".jp-Cell:has(h4)", has_text="Solution to Exercise 1.1")
    solution.locator("h4").click()
    chapter.get_by_role("button", name="Run this cell and advance").click()
    expect(active_cell).to_contain_text("Restore the chapter's variables")
    expect(active_cell).to_be_in_viewport()
    solution.hover()
    solution.locator(".jp-collapseHeadingButton").click()
    expect(collapsed_headings.first).to_contain_text("Solution to Exercise 1.1")


def test_a_student_opens_runs_and_saves_a_chapter(lab, chapter, notebook_directory, edition):
    path, panel = notebook_directory / "01-rod.ipynb", chapter
    scroll_into_view(panel, panel.locator("mjx-labels"))
    scroll_into_view(panel, panel.locator("p > strong").get_by_text("Fig. 1.1", exact=True))

    reference = panel.locator("a", has_text="Exercise 1.").first
    scroll_into_view(panel, reference)
    exercise = reference.text_content()
    reference.click()
    expect(panel.locator("h3", has_text=exercise)).to_be_in_viewport()

    question = panel.locator("details").first
    scroll_into_view(panel, question)
    expect(question.locator("p").first).to_be_hidden()
    question.locator("summary").click(position={"x": 5, "y": 8})
    expect(question.locator("p").first).to_be_visible()

    def is_last_cell_saved():
        with suppress(OSError, json.JSONDecodeError):  # the server may be writing the file
            cells = json.loads(path.read_text("utf-8"))["cells"]
            if [cell for cell in cells if "outputs" in cell][-1]["execution_count"]:
                return True
        wait_for_idle_kernel(panel)
        lab.keyboard.press("Control+s")
        return False

    wait_for_idle_kernel(panel)
    click_menu_item(lab, "Run", "Run All Cells")
    wait_until(is_last_cell_saved)

    click_menu_item(lab, "File", "Close Tab")
    panel.wait_for(state="detached")
    panel = open_notebook(lab, path.name)
    scroll_into_view(panel, panel.locator(".jp-OutputArea img"))
    scroll_into_view(panel, panel.locator("h4", has_text="Solution to Exercise 1.1"))
    expect(panel.locator("button", has_text="cells hidden").first).to_be_visible()
    click_menu_item(lab, "File", "Close Tab")  # or its remaining cells are drawn during later tests

    assert refresh_notebook(path, edition[path.name])
    outputs = [output for c in nbformat.read(path, 4).cells for output in c.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any("Warning" in output.get("text", "") or "ename" in output for output in outputs)


FAILING_PAGE = """# Errors

```{exercise}
```

```{solution-start} exercise
```

```{code-cell} ipython3
assert False, "in a solution"
```

```{solution-end}
```

## After the solution

```{code-cell} ipython3
import time

from helpers.inference import studies

studies.PROGRESS_DELAY_SECONDS = 0.01
for _ in studies.create_progress_bar(range(2)):
    time.sleep(0.11)
```

```{code-cell} ipython3
import matplotlib.pyplot as plt

from helpers.plots import animate

figure, ax = plt.subplots(figsize=(4, 16))
animate(figure, ax.axhline, range(2), alt="A tall figure", label=str)
```

```{code-cell} ipython3
def check_answer(value):
    assert value == 42, f"expected 42, not {value}"


check_answer(6 * 9)
```
"""


@pytest.fixture(scope="module")
def failed_run(lab, notebook_directory):
    """Return the notebook's panel after Run All has stopped at the last cell of FAILING_PAGE."""
    page = Page("errors", "", "", parse_page(FAILING_PAGE))
    notebook = build_page_notebook(read_book(ROOT), page, standalone=True)
    nbformat.write(notebook, notebook_directory / "errors.ipynb")
    lab.set_viewport_size({"width": 1100, "height": 1400})
    panel = open_notebook(lab, "errors.ipynb")
    wait_for_idle_kernel(panel)
    click_menu_item(lab, "Run", "Run All Cells")
    panel.locator(".jp-OutputArea", has_text="expected 42, not 54").wait_for()
    return panel


def test_traceback_is_coloured_and_has_no_escape_codes(failed_run):
    traceback = failed_run.locator(".jp-OutputArea").last
    text = traceback.inner_text()
    # The escape character may appear raw, as ^[, as \x1b or as a symbol. Its arguments follow it.
    assert re.findall(r"\x1b|\^\[|\\x1b|\u241b|\[[\d;]+m", text) == []
    assert "check_answer(6 * 9)" in text and "AssertionError: expected 42, not 54" in text
    assert traceback.locator("[class*=ansi-]").count() > 0


def test_error_in_a_collapsed_solution_does_not_stop_run_all(failed_run):
    expect(failed_run.get_by_role("button", name="cells hidden")).to_be_visible()
    expect(failed_run.locator(".jp-CodeCell .jp-InputPrompt").last).to_contain_text(
        re.compile(r"\d")
    )


def test_finished_progress_bar_leaves_no_stderr_output(failed_run):
    outputs = failed_run.locator(".jp-CodeCell", has_text="create_progress_bar").locator(
        ".jp-OutputArea-output"
    )
    expect(outputs).to_have_attribute("data-mime-type", "application/vnd.jupyter.stdout")


def test_animation_and_its_controls_fit_the_pane(failed_run):
    animation = failed_run.locator(".animation")
    animation.scroll_into_view_if_needed()
    expect(animation.get_by_role("button", name="Play")).to_be_visible()
    pane_height = failed_run.locator(".jp-WindowedPanel-outer").bounding_box()["height"]
    assert pane_height / 2 < animation.bounding_box()["height"] < pane_height


def test_nbgrader_menu_is_not_offered(lab):
    menus = lab.get_by_role("menubar").inner_text().lower().split()
    assert "kernel" in menus and "nbgrader" not in menus
