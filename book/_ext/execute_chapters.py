"""Sphinx extension: run the chapters side by side, and again whenever `helpers` changes.

myst-nb runs one page at a time and keys its cache on the cells alone. This fills the cache before
myst-nb looks, in a directory named after everything else that the outputs depend on.
"""

import hashlib
import importlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import joblib
import jupytext
from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn, JupyterCacheAbstract
from jupyter_cache.executors.utils import ExecutionResult, single_nb_execution
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.errors import SphinxError
from sphinx.util import logging
from traitlets.config import Config as TraitletsConfig

logger = logging.getLogger(__name__)

# One core a chapter, as on Binder, and no progress bars in the pages.
KERNEL_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "LOKY_MAX_CPU_COUNT": "1",
    "TQDM_DISABLE": "1",
}
# Without this, each kernel prints a warning that its connection is not encrypted.
KERNEL_CONFIG = TraitletsConfig({"KernelManager": {"transport_encryption": "auto"}})
# Skips the garbage collections at a kernel's shutdown, which take about a second.
KERNEL_STARTUP_CODE = "import atexit, gc; atexit.register(gc.freeze); del atexit, gc"


class ChapterFailed(SphinxError):
    category = "A chapter failed"


def compute_fingerprint(root: Path) -> str:
    """Return a hash of the package, its data, the benchmarks and the pinned versions."""
    digest = hashlib.sha256()
    for path in sorted(
        [root / "requirements.txt", *root.glob("helpers/**/*"), *root.glob("benchmarks/*")]
    ):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def select_cache(app: Sphinx, config: Config) -> None:
    """Use the cache of the current fingerprint, and delete the others."""
    current = Path(app.outdir).parent / "executed" / compute_fingerprint(Path(app.srcdir))
    for stale in set(current.parent.glob("*")) - {current}:
        shutil.rmtree(stale)
    config.nb_execution_cache_path = str(current)


def get_cached_seconds(cache: JupyterCacheAbstract, notebook: NotebookNode) -> float | None:
    try:
        return float(cache.match_cache_notebook(notebook).data["execution_seconds"])
    except KeyError:
        return None


def collect_stderr(notebook: NotebookNode) -> str:
    """Return the warnings, including those from cells that the page hides."""
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return "".join(output.text for output in outputs if output.get("name") == "stderr")


def sort_slowest_first(pages: list[str], slowest: list[str]) -> list[str]:
    """Order `pages`, so that no slow one starts last and leaves the other cores idle."""
    return [page for page in slowest if page in pages] + sorted(set(pages) - set(slowest))


def execute_pages(app: Sphinx, env: BuildEnvironment, pages: list[str]) -> None:
    """Execute the pages that are not in the cache, and report each one as it finishes."""
    if app.config.nb_execution_mode == "off":
        return
    cache = get_cache(app.config.nb_execution_cache_path)
    pending = {}
    for page in sort_slowest_first(pages, app.config.slowest_pages):
        notebook = jupytext.read(env.doc2path(page))
        if "kernelspec" not in notebook.metadata:
            continue
        if (seconds := get_cached_seconds(cache, notebook)) is None:
            pending[page] = notebook
        else:
            logger.info(f"{seconds:6.1f} s  {page} (cached)")

    def execute_page(page: str) -> ExecutionResult:
        return single_nb_execution(
            pending[page],
            cwd=str(Path(env.doc2path(page)).parent),
            timeout=app.config.nb_execution_timeout,
            allow_errors=False,
            config=KERNEL_CONFIG,
            extra_arguments=[f"--IPKernelApp.exec_lines={KERNEL_STARTUP_CODE}"],
        )

    # Build Matplotlib's font cache here. A chapter that did so might say so on stderr, and fail.
    importlib.import_module("matplotlib.font_manager")
    worker_count = joblib.cpu_count()
    os.environ.update(KERNEL_ENVIRONMENT)
    logger.info(f"Pages to run: {len(pending)}, up to {worker_count} at a time, slowest first")
    failures = []
    with ThreadPoolExecutor(worker_count) as pool:
        futures = {pool.submit(execute_page, page): page for page in pending}
        for finished_count, future in enumerate(as_completed(futures), start=1):
            page, result = futures[future], future.result()
            error = result.err or collect_stderr(result.nb)
            status = f"{'FAILED; ' if error else ''}{len(pending) - finished_count} remaining"
            logger.info(f"{result.time:6.1f} s  {page} ({status})")
            if error:
                failures.append(f"{page}\n{error}")
                continue
            bundle = CacheBundleIn(result.nb, page, data={"execution_seconds": result.time})
            cache.cache_notebook_bundle(bundle, check_validity=False, overwrite=True)
    if failures:
        raise ChapterFailed("\n".join(failures))


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_config_value("slowest_pages", [], "")
    app.connect("config-inited", select_cache)
    app.connect("env-before-read-docs", execute_pages)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
