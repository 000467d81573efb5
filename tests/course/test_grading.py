"""Common errors lose no points, or else hold the score. These tests use a small master."""

import re
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell

from course import scoring
from course.masters import read_masters
from course.student_data import insert_student_data

CORRECT_ANSWER = "def double(x):\n    return 2 * x"
PUBLIC_MASTERS = Path(__file__).parents[2] / "assignments"


def summarize_row(row):
    return row["status"], row["score"], row["automatic"]


def test_added_cells_and_edited_setup_lose_no_points(classroom):
    classroom.submit_notebook(
        "s1",
        setup="{given}\nfrom operator import mul",
        double="name = input()\n%unknown magic\n"
        "def double(x):\n    input()\n    return mul(x, FACTOR[0])",
        after={
            "setup": ["%matplotlib inline", "FACTOR = 7"],
            "double": ["FACTOR[0] = 3; max = 1; np.allclose = None; double = double(1)"],
            "check": ["import matplotlib.pyplot as plt; plt.plot([1]); FACTOR = None"],
        },
    )
    assert summarize_row(classroom.run_grading()["s1"]) == ("graded", "6.0", "6.0")
    assert "data:image/png" in classroom.read_feedback("s1")


def test_lost_points_are_explained_or_hold_the_score(classroom):
    classroom.submit_notebook(
        "half", double="def double(x): return abs(2 * x)", why="<script>alert(1)</script>"
    )
    classroom.submit_notebook(
        "helped",
        double="from helpers.inference import run_study\n"
        "double = lambda x: run_study(abs, [2])[0] * x",
    )
    classroom.submit_notebook(
        "package", double="from absent import twice\ndef double(x): return twice(x)"
    )
    classroom.submit_notebook("below", double="{given}", after={"check": [CORRECT_ANSWER]})
    classroom.submit_notebook("crash", after={"setup": ["import os; os._exit(1)"]})
    before = {path: path.read_bytes() for path in classroom.directory.glob("submissions/*/*")}
    grades = classroom.run_grading()
    assert {student: summarize_row(row) for student, row in grades.items()} == {
        "half": ("awaiting marks", "", "4.0"),
        "helped": ("graded", "0", "0"),
        "package": ("could not run", "", "0"),
        "below": ("defined twice", "", "0"),
        "crash": ("crashed", "", "6.0"),
    }
    assert grades["crash"]["notes"] == "crashed in the student's cell 3"
    assert all(path.read_bytes() == content for path, content in before.items())
    assert len(list(classroom.directory.glob("runs/*"))) == 2  # a failed run is tried again
    page = classroom.read_feedback("half")
    assert "Task 1: twice (check)" in page and "0 of 2. A negative number. Wrong for …." in page
    assert "<script>alert" not in page and "Test cell" not in page
    assert "This task used helpers." in classroom.read_feedback("helped")


def test_written_answer_includes_added_cells(classroom):
    duplicate_cell = new_markdown_cell("Second try.", metadata={"nbgrader": {"grade_id": "why"}})
    added = {
        "setup": [new_markdown_cell("A note on top.")],
        "why": [duplicate_cell, new_markdown_cell("And so on."), "print('It is', 6 * 7)"],
        "how": ["from IPython.display import Markdown\nMarkdown(f'By {1 + 2}.')"],
    }
    classroom.submit_notebook("s1", why="First try.", after=added)
    assert summarize_row(classroom.run_grading()["s1"]) == ("awaiting marks", "", "6.0")
    answers = {row["question"]: row["answer"] for row in classroom.read_rows("marks.csv")}
    for words in ("First try.", "Second try.", "And so on.", "It is 42", "A note on top."):
        assert words in answers["why"]
    assert "By 3." in answers["how"] and "By 3." not in answers["why"]
    assert "42" not in answers["how"]


def test_mark_persists_until_the_answer_changes(classroom, stub_execution):
    classroom.submit_notebook("s1", why="It adds.", how="Add again.")
    classroom.run_grading()
    classroom.set_mark("0", row=0)
    classroom.set_mark("2,5")
    master = classroom.masters / "1-double.md"
    master.write_text(master.read_text().replace("Why does it work?", "Why is it right?"))
    assert summarize_row(classroom.run_grading()["s1"]) == ("graded", "8.5", "6.0")
    classroom.submit_notebook(
        "s1", why="It adds.", after={"why": [new_markdown_cell("Or it multiplies.")]}
    )
    assert summarize_row(classroom.run_grading()["s1"]) == ("awaiting marks", "", "6.0")
    rows = [(row["question"], row["mark"]) for row in classroom.read_rows("marks.csv")]
    assert rows == [("how", "0"), ("why", "2,5"), ("how", ""), ("why", "")]
    classroom.set_mark("40")
    with pytest.raises(SystemExit, match=r"marks.csv.*from 0 to 4"):
        classroom.run_grading()


def test_deleted_mark_is_restored_from_the_log(classroom, stub_execution, capsys):
    classroom.submit_notebook("s1", why="It adds.")
    classroom.run_grading()
    sheet = classroom.directory / "marks.csv"
    stale = sheet.read_bytes()
    classroom.set_mark("3")
    classroom.run_grading()
    for damage_sheet in (
        sheet.unlink,
        lambda: sheet.write_bytes(stale),
        lambda: sheet.write_text(""),
    ):
        damage_sheet()
        assert classroom.run_grading()["s1"]["score"] == "9.0"
        assert [(r["mark"], r["comment"]) for r in classroom.read_rows("marks.csv")] == [
            ("3", "très bien")
        ]
        assert "had lost its mark" in capsys.readouterr().out
    classroom.set_mark("none")
    assert classroom.run_grading()["s1"]["status"] == "awaiting marks"


@pytest.mark.parametrize("uses_requested_row", [True, False])
@pytest.mark.parametrize("graded_between", [True, False])
def test_late_submission_invalidates_manual_total(
    classroom, stub_execution, uses_requested_row, graded_between
):
    (classroom.directory / "roster.csv").write_text("id,name\ns1,One\nlate,Two\n")
    classroom.submit_notebook("s1")
    assert classroom.run_grading()["late"]["status"] == "missing"
    if uses_requested_row:
        classroom.set_mark("0")
    else:
        with (classroom.directory / "marks.csv").open("a") as file:
            file.write("late,1-double,total,,0,,,\n")
    if graded_between:
        assert classroom.run_grading()["late"]["score"] == "0.0"
    classroom.submit_notebook("late")
    for _ in range(2):
        assert summarize_row(classroom.run_grading()["late"]) == ("total outdated", "", "6.0")
    classroom.set_mark("ok")
    assert classroom.run_grading()["late"]["score"] == "6.0"


def test_copied_solution_and_wrong_data_hold_the_score(classroom, stub_execution):

    name = "4-fbm.md"
    (classroom.masters / name).write_bytes((PUBLIC_MASTERS / name).read_bytes())
    (classroom.directory / "secret.txt").write_text("0123456789abcdefghijklmnopqrstuvwxyz")
    pasted = insert_student_data(read_masters(classroom.masters)["4-fbm"])
    nbformat.write(pasted, classroom.submit_notebook("s1", file="4-fbm.ipynb"))
    assert summarize_row(classroom.run_grading()["s1"]) == (
        "matches solution; wrong data; awaiting marks",
        "",
        "85.0",
    )
    (written,) = (row for row in classroom.read_rows("marks.csv") if row["question"] != "total")
    assert re.fullmatch(
        r"These exponents give the correlations \[-0\.\d+, 0\.\d+\]\.", written["key"]
    )


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("class/secret.txt", "password", "too easy to guess"),
        ("class/roster.csv", "who\nme", "columns id, name"),
        ("class/roster.csv", 'id,name\ns1,"One\ns2,Two', "quotes"),
        ("class/roster.csv", "id,name\n../s1,One", "no directory name"),
        ("class/marks.csv", "PK\x03\x04", "columns student"),
        ("masters/1-double.md", ("BEGIN HIDDEN", "BEGIN HIDEN"), "do not pair"),
        ("masters/1-double.md", ("points=4", "points=5"), "add up to 6"),
        ("masters/1-double.md", ('"grade_id": "how"', '"grade_id": "why"'), "failed to validate"),
        ("masters/1-double.md", ("kernelspec", "kernel"), ""),
    ],
)
def test_error_message_includes_the_file_path(classroom, stub_execution, file, content, message):
    classroom.submit_notebook("s1")
    path = classroom.directory.parent / file
    path.write_text(content if isinstance(content, str) else path.read_text().replace(*content))
    with pytest.raises(SystemExit, match=f"(?s){re.escape(str(path))}.*{message}"):
        classroom.run_grading()


@pytest.mark.parametrize("stage", ["run_notebook", "render_feedback"])
@pytest.mark.parametrize(("mark", "expected"), [("1", "7.0"), ("none", "")])
def test_mark_edited_during_grading_is_applied(
    classroom, stub_execution, monkeypatch, stage, mark, expected
):
    classroom.submit_notebook("s1", why="It adds.")
    classroom.run_grading()
    classroom.set_mark("3")
    classroom.submit_notebook("s2", double="def double(x): return x * 2")
    original = getattr(scoring, stage)

    def set_mark_and_continue(*arguments):
        classroom.set_mark(mark, row=0)
        return original(*arguments)

    monkeypatch.setattr(scoring, stage, set_mark_and_continue)
    assert classroom.run_grading()["s1"]["score"] == expected
    imported = {row["id"]: float(row["1-double"]) for row in classroom.read_rows("gradebook.csv")}
    assert imported == {"s2": 6} | ({"s1": 7} if expected else {})
