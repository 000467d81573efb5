import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from playwright.sync_api import expect

from edition.output_directory import build_edition

ROOT = Path(__file__).parents[2]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def built_book(skip_or_fail):
    if not (ROOT / "_build/html/searchindex.js").exists():  # the last file that a build writes
        skip_or_fail("The book is not built. Run `make book` first.")
    return ROOT / "_build/html"


@pytest.fixture(scope="session")
def edition():
    return build_edition(ROOT)


class SiteHandler(SimpleHTTPRequestHandler):
    def end_headers(self):
        # The browser then also reuses the compiled scripts, as it does on a published site.
        self.send_header("Cache-Control", "max-age=600" if "/_static/" in self.path else "no-store")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def serve():
    @contextmanager
    def serve_directory(directory):
        """Yield the directory's URL, which is below the server's root, as on GitHub Pages."""
        handler = partial(SiteHandler, directory=directory.parent)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/{directory.name}/"
            finally:
                server.shutdown()

    return serve_directory


@contextmanager
def open_phone_page(browser):
    with browser.new_context(viewport={"width": 360, "height": 740}, has_touch=True) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def phone(browser):
    """A page that a module's tests share: a new one starts with an empty cache."""
    with open_phone_page(browser) as page:
        yield page


@pytest.fixture
def isolated_phone(browser):
    """A page for a test that changes its settings or its storage."""
    with open_phone_page(browser) as page:
        yield page


@pytest.fixture(scope="session")
def specimen(build_command, tmp_path_factory):
    """A small built book that uses every supported construct, and has a GitHub remote."""
    root = tmp_path_factory.mktemp("specimen")
    shutil.copytree(Path(__file__).with_name("specimen"), root, dirs_exist_ok=True)
    for name in ("book/_ext", "book/_static", "course", "edition"):
        shutil.copytree(ROOT / name, root / name)
    shutil.copy(ROOT / "requirements.txt", root)
    config = (ROOT / "_config.yml").read_text("utf-8")
    (root / "_config.yml").write_text(re.sub(r"\n  url: .*", '\n  url: ""', config), "utf-8")
    remote = "https://user:secret-token@github.com/owner/book.git"
    environment = os.environ | {"GITHUB_REPOSITORY": ""}
    for command in (
        ["git", "init", "--quiet"],
        ["git", "remote", "add", "origin", remote],
        build_command,
    ):
        subprocess.run(command, cwd=root, env=environment, check=True)
    return root
