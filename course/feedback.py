"""Render nbgrader's feedback page, with the hidden tests removed and the student's HTML escaped."""

import copy
import re
from collections.abc import Mapping
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

import jinja2
import nbformat
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import InvalidNotebook, IPythonRenderer, MarkdownWithMath
from nbformat import NotebookNode
from nbgrader import utils

from course.marks import Mark
from course.masters import get_cell_titles, get_grade_id, get_max_points, get_named_cells
from course.outcomes import Outcome
from course.sandbox_client import FAULT_MESSAGES


def render_feedback(
    executed_notebook: NotebookNode,
    handout: NotebookNode,
    outcomes: Mapping[str, list[Outcome]],
    marks: Mapping[str, Mark],
    faults: Mapping[int, str],
    title: str,
    score: float,
) -> str:
    """Return the HTML page. `marks` holds the written answers that have been marked so far."""
    notebook, handout_cells = copy.deepcopy(executed_notebook), get_named_cells(handout)
    max_points = get_max_points(handout)
    for index, cell in enumerate(notebook.cells):
        if index in faults:
            cell.outputs = [_build_stream_output(FAULT_MESSAGES[faults[index]])]
        if not (grade_id := get_grade_id(cell)):
            continue
        mark = marks.get(grade_id, Mark(0, "Not marked yet." if grade_id in max_points else ""))
        if grade_id in outcomes:
            mark = Mark(sum(outcome.points for outcome in outcomes[grade_id]))
            cell.outputs += map(_format_outcome, outcomes[grade_id])
        cell.metadata.nbgrader.update(score=mark.points, comment=mark.comment)
        if not utils.is_solution(cell):
            cell.source = handout_cells[grade_id].source
    header = {"notebook": escape(title), "score": score, "max_score": sum(max_points.values())}
    resources = {"nbgrader": header | {"late_penalty": 0}}
    page = _get_exporter().from_notebook_node(notebook, resources)[0]
    for grade_id, text in get_cell_titles(handout).items():  # nbgrader titles each "Test cell"
        link = f'<li><a href="#{grade_id}">'
        page = re.sub(
            f"(?<={re.escape(link)})[^<]*", escape(text).replace("\\", r"\\"), page, count=1
        )
    return page


def _format_outcome(outcome: Outcome) -> NotebookNode:
    check = outcome.check
    text = f"{outcome.points:g} of {check.points:g}. {check.title}. {outcome.reason}"
    return _build_stream_output(text, "stdout" if outcome.points == check.points else "stderr")


def _build_stream_output(text: str, stream: str = "stderr") -> NotebookNode:
    return nbformat.v4.new_output("stream", name=stream, text=text.strip() + "\n")


@jinja2.pass_context
def _render_markdown(context: Mapping[str, Any], source: str) -> str:
    renderer = IPythonRenderer(
        escape=True,
        allow_harmful_protocols=False,
        exclude_anchor_links=True,
        attachments=context.get("cell", {}).get("attachments"),
    )
    try:
        return MarkdownWithMath(renderer=renderer).render(source)
    except InvalidNotebook:  # `source` refers to a missing attachment
        return f"<pre>{escape(source)}</pre>"


@cache
def _get_exporter() -> HTMLExporter:
    formgrader = files("nbgrader") / "server_extensions" / "formgrader"
    exporter = HTMLExporter(
        template_name="feedback",
        extra_template_basedirs=[str(formgrader / "templates")],
        extra_template_paths=[str(formgrader / "static/node_modules/bootstrap/dist/css")],
        filters={"markdown2html": _render_markdown},
        optimistic_validation=True,  # once, instead of after each preprocessor
    )
    exporter.register_preprocessor("nbconvert.preprocessors.CSSHTMLHeaderPreprocessor", True)
    return exporter
