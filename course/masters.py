"""Read and validate the masters, and derive their student versions with nbgrader."""

import copy
import os
import re
from pathlib import Path

import jupytext
from nbformat import NotebookNode
from nbgrader import preprocessors, utils

from course.hidden_tests import extract_checks
from course.student_data import has_placeholder, insert_student_data
from course.syntax import parse_cell

STUDENT_VERSION_PREPROCESSORS = (
    preprocessors.LockCells,
    preprocessors.ClearSolutions,
    preprocessors.ClearHiddenTests,
    preprocessors.ClearMarkScheme,
    preprocessors.ComputeChecksums,
)


def get_masters_directory(root: Path) -> Path:
    """Return $MASTERS, or else assignments/, for the book in `root`. It may not exist."""
    return root / os.path.expanduser(os.getenv("MASTERS", "assignments"))


def read_masters(directory: Path) -> dict[str, NotebookNode]:
    """Return every master in `directory`, by assignment name."""
    masters = {}
    for path in sorted(directory.glob("[0-9]*.md")):
        try:
            masters[path.stem] = _read_master(path)
        except Exception as error:  # from YAML, nbgrader, or the master's data recipe
            raise ValueError(f"{path}: {type(error).__name__}: {error}") from error
    if not masters:
        raise ValueError(f"There are no masters in {directory}. Set MASTERS to their directory.")
    return masters


def _read_master(path: Path) -> NotebookNode:
    master = jupytext.read(path)
    master.metadata = NotebookNode(kernelspec=master.metadata.kernelspec)
    for index, cell in enumerate(master.cells):
        cell.id = f"cell-{index}"
        # nbgrader would release the region that follows a misspelt opening marker.
        for region in ("SOLUTION", "HIDDEN TESTS", "MARK SCHEME", "STUDENT DATA"):
            if cell.source.count(f"BEGIN {region}") != cell.source.count(f"END {region}"):
                raise ValueError(f"BEGIN and END {region} do not pair in\n{cell.source}")
        if is_test(cell):
            parse_cell(cell.source)
            extract_checks(cell)
    preprocessors.CheckCellMetadata().preprocess(master, {})
    if any(has_placeholder(cell.source) for cell in build_student_version(master).cells):
        raise ValueError("a placeholder may appear only in hidden tests and model answers.")
    if any("BEGIN STUDENT DATA" in cell.source for cell in insert_student_data(master).cells):
        raise ValueError("### BEGIN STUDENT DATA and its END must each be a whole line.")
    return master


def build_student_version(master: NotebookNode) -> NotebookNode:
    """Return a copy of `master` without solutions, hidden tests and marking guides."""
    notebook = copy.deepcopy(master)
    for preprocessor in STUDENT_VERSION_PREPROCESSORS:
        notebook, _ = preprocessor().preprocess(notebook, {})
    for cell in notebook.cells:
        cell.metadata.pop("key", None)
    return notebook


def is_capstone(master: NotebookNode) -> bool:
    """Return whether a test of `master` uses true values that are withheld from the student."""
    return any(is_test(cell) and has_placeholder(cell.source) for cell in master.cells)


def get_grade_id(cell: NotebookNode) -> str | None:
    """Return nbgrader's id of `cell`, if it has one."""
    return cell.metadata.get("nbgrader", {}).get("grade_id")


def get_named_cells(notebook: NotebookNode) -> dict[str, NotebookNode]:
    """Return the solution, test and locked cells, by grade id."""
    return {grade_id: cell for cell in notebook.cells if (grade_id := get_grade_id(cell))}


def get_max_points(notebook: NotebookNode) -> dict[str, float]:
    """Return the points of each graded cell, by grade id."""
    return {
        grade_id: float(cell.metadata.nbgrader.points)
        for grade_id, cell in get_named_cells(notebook).items()
        if utils.is_grade(cell) or utils.is_task(cell)
    }


def is_test(cell: NotebookNode) -> bool:
    """Return whether `cell` is graded automatically."""
    return utils.is_grade(cell) and not utils.is_solution(cell)


def get_cell_titles(master: NotebookNode) -> dict[str, str]:
    """Return a title for each named cell: the preceding heading and the grade id."""
    titles, heading = {}, ""
    for cell in master.cells:
        if grade_id := get_grade_id(cell):
            titles[grade_id] = f"{heading} ({grade_id})" if heading else grade_id
        elif cell.cell_type == "markdown":
            headings = re.findall(r"^#+ (.+?)(?: \(\d+ points\))?$", cell.source, re.MULTILINE)
            heading = headings[-1] if headings else heading
    return titles
