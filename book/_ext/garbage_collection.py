"""Sphinx extension: collect garbage less often, since the documents' nodes live to the end.

At Python's default threshold, traversing them takes over a quarter of Sphinx's time.
"""

import atexit
import gc

from sphinx.application import Sphinx

ALLOCATION_THRESHOLD = 1_000_000


def setup(app: Sphinx) -> dict[str, bool]:
    gc.set_threshold(ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)  # skips the collections at interpreter shutdown
    return {"parallel_read_safe": True, "parallel_write_safe": True}
