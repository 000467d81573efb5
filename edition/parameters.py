"""A chapter's `parameters` cell, whose comments suggest two other values for each constant."""

import ast
import copy
import re

from nbformat import NotebookNode

LINE_PATTERN = re.compile(r"(?P<name>\w+) = (?P<value>.+?)  # .+; try (?P<A>.+) or (?P<B>.+)")


def find_parameter_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """Return the cells that are tagged `parameters`."""
    return [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]


def parse_suggestions(source: str) -> dict[str, dict[str, object]]:
    """Parse lines of the form `NAME = value  # meaning; try A or B`, by NAME."""
    suggestions = {}
    for line in source.splitlines():
        if not (match := LINE_PATTERN.fullmatch(line)):
            raise ValueError(f"Expected `NAME = value  # meaning; try A or B`, but found: {line}")
        suggestions[match["name"]] = {
            key: ast.literal_eval(match[key]) for key in ("value", "A", "B")
        }
    return suggestions


def apply_suggestion(notebook: NotebookNode, choice: str) -> NotebookNode:
    """Return a copy with every constant set to its suggestion `choice`, "A" or "B"."""
    changed = copy.deepcopy(notebook)
    (cell,) = find_parameter_cells(changed)
    values = parse_suggestions(cell.source)
    cell.source = "\n".join(f"{name} = {options[choice]!r}" for name, options in values.items())
    return changed
