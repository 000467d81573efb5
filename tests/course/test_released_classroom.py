"""Masters and classrooms that the released commits handed out, graded and took marks for.

Each zip is named after the commit that wrote its files. The marks.csv of 352f7f5 was then saved in
the format of a European Excel: semicolons and cp1252.
"""

import csv
import json
import shutil
from pathlib import Path

import nbformat

from course.masters import read_masters
from course.student_data import find_data_labels, insert_student_data


def unpack_fixture(classroom, commit):
    shutil.rmtree(classroom.directory)
    archive = Path(__file__).with_name(f"made-by-{commit}.zip")
    shutil.unpack_archive(archive, classroom.directory.parent)


def read_scores(classroom):
    rows = classroom.read_rows("grades.csv")
    return {(row["student"], row["assignment"]): row["score"] for row in rows}


def read_handouts(classroom):
    paths = classroom.directory.glob("release/**/*.ipynb")
    return {path: nbformat.read(path, 4).cells for path in paths}


def test_352f7f5_classroom_keeps_its_marks_and_data(classroom):
    unpack_fixture(classroom, "352f7f5")
    with (classroom.directory / "marks.csv").open(encoding="cp1252", newline="") as file:
        marks = list(csv.DictReader(file, delimiter=";"))
    graded, released = read_scores(classroom), read_handouts(classroom)
    assert sorted(filter(None, graded.values())) == ["0.0", "5.0", "7.0", "8.5", "9.0", "9.5"]

    classroom.run_command("assignments")
    assert read_handouts(classroom) == released and len(released) == 6
    for _ in range(2):
        classroom.run_grading()
        assert read_scores(classroom) == graded
    assert classroom.read_rows("marks.csv")[: len(marks)] == marks

    # The marker of s2 was shown half an answer. That mark stands until the whole has one.
    (whole,) = (
        row for row in classroom.read_rows("marks.csv") if "and ends here." in row["answer"]
    )
    classroom.set_mark("4", classroom.read_rows("marks.csv").index(whole))
    shutil.copytree(classroom.directory / "submissions/s3", classroom.directory / "submissions/s4")
    classroom.run_grading()
    assert read_scores(classroom) == graded | {("s2", "1-double"): "10.0", ("s4", "1-double"): ""}


def test_fe656ad_classroom_keeps_its_marks_and_data(classroom):
    unpack_fixture(classroom, "fe656ad")
    expected, released = read_scores(classroom), read_handouts(classroom)
    marks = classroom.read_rows("marks.csv")
    # That commit made a separate student of a name with a middle initial.
    expected["di@example.org", "1-double"] = expected.pop(("Di M Evans", "1-double"))
    assert sorted(expected.values()) == ["", "0", "10.5", "2.0", "4.5", "9.0"]

    classroom.run_command("assignments")
    assert read_handouts(classroom) == released and len(released) == 6
    for _ in range(2):
        classroom.run_grading()
        assert read_scores(classroom) == expected
    assert classroom.read_rows("marks.csv") == marks


def test_fe656ad_masters_give_each_student_the_same_data(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("made-by-fe656ad.zip"), tmp_path)
    secret = (tmp_path / "class/secret.txt").read_text()
    expected = json.loads((tmp_path / "data-labels.json").read_text())
    masters = read_masters(tmp_path / "book-masters")
    assert len(masters) == 6
    for name, master in masters.items():
        for student, label in expected[name].items():
            assert find_data_labels(insert_student_data(master, secret, student).cells) == {label}
