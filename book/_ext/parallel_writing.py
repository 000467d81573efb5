"""Sphinx extension: write the HTML pages on every core, since `jupyter-book` has no --jobs option.

Reading stays serial, because sphinx-mathjax-offline does not declare parallel reading safe.
"""

import joblib
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment

PROCESS_COUNT = joblib.cpu_count()  # before execute_chapters.py sets LOKY_MAX_CPU_COUNT


def enable_workers(app: Sphinx, env: BuildEnvironment) -> None:
    app.parallel = PROCESS_COUNT


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("env-updated", enable_workers)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
