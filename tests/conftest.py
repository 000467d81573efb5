"""Settings of the test process, and the programs that several directories of tests start."""

import gc
import os
import shutil
import sys

import pytest
from playwright.sync_api import sync_playwright

# The headless shell has no user interface to load, which saves about a second on each new page.
BROWSER_PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
BROWSER_ARGUMENTS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
# rfc3987_syntax takes over a second to import. jsonschema imports it, if it can, for a string
# format that neither a notebook's schema nor that of _config.yml uses.
JUPYTER_BOOK_SCRIPT = """import gc, sys
sys.modules["rfc3987_syntax"] = None
gc.set_threshold(100_000)
from jupyter_book.cli.main import main
main()"""

gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # later garbage collections do not traverse the imported libraries


@pytest.fixture(scope="session")
def build_command():
    """The command that `make book` runs, with a shorter start-up."""
    return [sys.executable, "-Pc", JUPYTER_BOOK_SCRIPT, "build", ".", "-W", "--keep-going", "--all"]


@pytest.fixture(scope="session")
def skip_or_fail():
    """The function to call with the reason when a prerequisite is missing."""
    return pytest.fail if os.environ.get("REQUIRE_BOOK_TESTS") else pytest.skip


# Playwright keeps an event loop running, which must end before another module starts a kernel.
@pytest.fixture(scope="module")
def browser(skip_or_fail):
    program = next(filter(None, map(shutil.which, BROWSER_PROGRAMS)), None)
    if not program:
        skip_or_fail("No Chromium is on PATH. On Debian, install chromium-headless-shell.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=BROWSER_ARGUMENTS)
        yield browser
        browser.close()
