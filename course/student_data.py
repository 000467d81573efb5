"""Insert one student's data into a master, seeded by the student's id and the secret."""

__lazy_modules__ = ["course.capstone_site"]  # it imports `helpers.plumes`, which few masters need

import copy
import hashlib
import hmac
import re
from numbers import Real
from typing import Any

import numpy as np
from nbformat import NotebookNode

from course.capstone_site import draw_site

RECIPE_PATTERN = re.compile(
    r"^### BEGIN STUDENT DATA\n(.*)^### END STUDENT DATA", re.DOTALL | re.MULTILINE
)
SEED_PLACEHOLDER = '"<the seed>"'
PLACEHOLDER_PATTERN = re.compile(r'"<(_\w+)>"')  # a recipe's variable that students do not receive
# A capstone without a recipe gets its site from `course.capstone_site` through these two.
READINGS_PLACEHOLDER = 'SUPPLY, CANDIDATES, WELLS, VALUES = "<the readings>"'
TRUTH_PLACEHOLDER = '"<the truth>"'


def has_student_data(master: NotebookNode) -> bool:
    """Return whether each student gets different data."""
    sources = (cell.source for cell in master.cells)
    return any(READINGS_PLACEHOLDER in text or RECIPE_PATTERN.search(text) for text in sources)


def has_placeholder(text: str) -> bool:
    """Return whether `text` refers to a value that is withheld from students."""
    return TRUTH_PLACEHOLDER in text or bool(PLACEHOLDER_PATTERN.search(text))


def find_data_labels(cells: list[NotebookNode]) -> set[str]:
    """Return the hashes that label the data sets in `cells`."""
    code = "\n".join(cell.source for cell in cells)
    return set(re.findall(r"^(?:SITE|DATA) = [\"']([0-9a-f]{8})[\"']", code, re.MULTILINE))


def insert_student_data(
    master: NotebookNode, secret: str | None = None, student: str = ""
) -> NotebookNode:
    """Return a copy of `master` with `student`'s data, or the book's if `secret` is None."""

    def derive_seed(suffix: str = "") -> int:
        message = (student + suffix).encode()
        return int.from_bytes(hmac.digest(secret.encode(), message, "sha256")) if secret else 0

    notebook = copy.deepcopy(master)
    namespace: dict[str, Any] = {}
    for cell in notebook.cells:
        if READINGS_PLACEHOLDER in cell.source or TRUTH_PLACEHOLDER in cell.source:
            site = draw_site(np.random.default_rng(derive_seed()))
            site_code = _add_label("SITE", site.to_code())
            cell.source = cell.source.replace(READINGS_PLACEHOLDER, site_code)
            cell.source = cell.source.replace(TRUTH_PLACEHOLDER, str(site.truth.tolist()))
        if recipe := RECIPE_PATTERN.search(cell.source):
            namespace = {"np": np}
            seed = derive_seed(f"/{cell.metadata.nbgrader.grade_id}")
            exec(recipe[1].replace(SEED_PLACEHOLDER, str(seed)), namespace)
            lines = [
                f"{name} = {_format_literal(value)}"
                for name, value in namespace.items()
                if not name.startswith("_") and isinstance(value, Real | np.ndarray)
            ]
            cell.source = cell.source.replace(recipe[0], _add_label("DATA", "\n".join(lines)))
        if cell.cell_type == "markdown":  # a model answer's paragraphs for the column `key`
            paragraphs = filter(PLACEHOLDER_PATTERN.search, cell.source.split("\n\n"))
            cell.metadata.key = _fill_placeholders(" ".join(paragraphs), namespace)
        cell.source = _fill_placeholders(cell.source, namespace)
    return notebook


def _fill_placeholders(text: str, values: dict[str, Any]) -> str:
    return PLACEHOLDER_PATTERN.sub(lambda match: str(np.asarray(values[match[1]]).tolist()), text)


def _add_label(name: str, code: str) -> str:
    return f'{name} = "{hashlib.sha256(code.encode()).hexdigest()[:8]}"\n{code}'


def _format_literal(value: Any) -> str:
    array = np.asarray(value)
    text = str(array.tolist())
    if array.ndim > 1:
        text = "[\n" + "".join(f"    {row},\n" for row in array.tolist()) + "]"
    return f"np.array({text})".replace("nan", "np.nan") if array.ndim else text
