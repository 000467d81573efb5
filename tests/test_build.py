"""The build's promises, tried on tiny books with the real configuration."""

import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import joblib
import pytest
import yaml

from book._ext.execute_chapters import sort_slowest_first

ROOT = Path(__file__).parent.parent
PAGE = """---
jupytext:
  text_representation: {{extension: .md, format_name: myst}}
kernelspec: {{name: python3, display_name: Python 3, language: python}}
---

# A page

```{{code-cell}} ipython3
{code}
```
"""


@pytest.fixture
def book(tmp_path):
    for name in ("book/_ext", "book/_static", "course", "edition"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("_config.yml", "requirements.txt", "book/references.bib"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "helpers").mkdir()
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: page\n")
    return tmp_path


def write_pages(book, **code_by_page):
    """Write a book with one cell on each page, in the order of the keywords."""
    for name, code in code_by_page.items():
        (book / f"{name}.md").write_text(PAGE.format(code=code))
    root, *chapters = code_by_page
    contents = {"format": "jb-book", "root": root, "chapters": [{"file": n} for n in chapters]}
    (book / "_toc.yml").write_text(yaml.safe_dump(contents))


@pytest.fixture
def build_book(book, build_command):
    return partial(subprocess.run, build_command, cwd=book, capture_output=True, text=True)


def test_chapters_find_the_font_cache_built_and_run_again_after_an_edit(
    book, build_book, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # it would precede this book's `helpers`
    monkeypatch.setenv("MPLCONFIGDIR", str(book / ".fonts"))
    code = "import glob, helpers\nassert glob.glob('.fonts/fontlist*')\nprint(helpers.ANSWER)"
    (book / "page.md").write_text(PAGE.format(code=code))
    for answer in ("first-answer", "second-answer"):
        (book / "helpers" / "__init__.py").write_text(f"ANSWER = {answer!r}")
        run = build_book()
        assert run.returncode == 0 and "WARNING" not in run.stderr, run.stderr
        assert " s  page (0 remaining)\n" in run.stdout
        assert answer in (book / "_build/html/page.html").read_text("utf-8")


def test_a_broken_reference_fails_the_build_and_its_rerun(book, build_book):
    (book / "page.md").write_text("# A page\n\n{ref}`nowhere`\n")
    for _ in range(2):
        run = build_book()
        assert run.returncode != 0
        assert "undefined label: 'nowhere'" in run.stderr


def test_each_page_is_reported_when_it_finishes_and_failed_pages_fail_the_rerun(book, build_book):
    # With two workers, the first page to start cannot finish until another has been stored.
    wait_for_cache = (
        "import glob, time\n"
        f"for _ in range({600 if joblib.cpu_count() > 1 else 0}):\n"
        "    if glob.glob('_build/executed/*/executed/*/base.ipynb'):\n"
        "        break\n"
        "    time.sleep(0.1)\n"
    )
    hidden_warning = ":tags: [remove-cell]\nimport warnings\nwarnings.warn('careful')"
    write_pages(book, error=wait_for_cache + "1 / 0", valid="pass", warning=hidden_warning)
    first_run, rerun = build_book(), build_book()
    for run in (first_run, rerun):
        assert run.returncode != 0
        assert "ZeroDivisionError" in run.stderr and "careful" in run.stderr
        assert set(re.findall(r" s  (\w+) \(FAILED", run.stdout)) == {"error", "warning"}
    assert " s  valid (cached)" in rerun.stdout

    reports = re.findall(r" s  (\w+) \((?:FAILED; )?(\d) remaining", first_run.stdout)
    pages, remaining_counts = zip(*reports, strict=True)
    assert remaining_counts == ("2", "1", "0")
    assert (pages.index("valid") < pages.index("error")) == (joblib.cpu_count() > 1)


def test_the_pages_to_start_first_exist():
    config = yaml.safe_load((ROOT / "_config.yml").read_text("utf-8"))
    slowest = config["sphinx"]["config"]["slowest_pages"]
    assert [page for page in slowest if not (ROOT / f"{page}.md").exists()] == []
    assert sort_slowest_first(["a", "c", "b", "d"], ["d", "gone", "b"]) == ["d", "b", "a", "c"]
