"""Each assignment, solved in two ways, left blank, and with a plausible mistake in each task."""

import re
import warnings
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pytest
from nbgrader import utils
from scipy.optimize import least_squares

from course.classroom import Classroom
from course.grading import grade_submissions
from course.hidden_tests import extract_checks
from course.masters import (
    build_student_version,
    get_max_points,
    get_named_cells,
    is_test,
    read_masters,
)
from course.roster import Roster
from course.sandbox import Sandbox
from course.similarity import compute_fingerprints, find_copied_solutions
from course.student_data import find_data_labels, insert_student_data

MASTERS = read_masters(Path(__file__).parents[2] / "assignments")
FINGERPRINTS = {name: compute_fingerprints(master) for name, master in MASTERS.items()}
SECRET = "a secret for the tests alone"
# For each test: some text of the solution, and a replacement that leaves out the task's main idea.
MISTAKES = {
    "1-least-squares": {
        "test_temperature": ("p[0] * k**2 + p[1]", "0 * k + p[1]"),
        "test_jacobian": ("(k**2 * p[2:])", "p[2:]"),
        "test_fit": ("step = step / 2", "pass"),
        "test_covariance_bound": ("J / sigma[:, None]", "J / sigma.mean()"),
        "test_derived_error": (
            "gradient @ covariance @ gradient",
            "gradient**2 @ np.diag(covariance)",
        ),
        "test_bias_from_holding": ("J / sigma[:, None]", "J"),
        "test_repeat_experiment": ("values - truth", "values - values.mean()"),
    },
    "2-pinn": {
        "test_network": ("xi**2", "xi.abs()"),
        "test_residual": ("(u_xixi + 2 * ratio)", "3 * u_xixi"),
        "test_surface_residual": ("slope + b * surface", "0 * slope"),
        "test_collocation": ("(1 / 3), torch.rand(count)", "(1 / 3), torch.rand(count) ** 2"),
        "test_minimise": ("return loss().item()", "return 0.0"),
        "test_fit_ball": ("logs], 400", "logs], 2"),
        "test_heat_budget": ("crossed.item()", "lost.item()"),
    },
    "3-design": {
        "test_log_sensitivities": ("(model(p * f) - model(p / f)) / 2e-5", "model(p)"),
        "test_blind_directions": ("1e-6 * singular.max()", "1e-6"),
        "test_twin": ("[ratio**2, ratio**2, ratio]", "ratio"),
        "test_profile": ("2 * fit.cost", "fit.cost"),
        "test_interval": ("else 0.0", "else values[0]"),
        "test_prediction_variance": ("np.linalg.solve(information, J.T).T", "J"),
        "test_optimal_shares": ("len(blind_directions(J))", "False"),
    },
    "4-fbm": {
        "test_step_covariance": ("D * dt**alpha", "D * dt"),
        "test_draw_steps": ("np.fft.fft(circle).real", "gamma[0] + 0 * circle"),
        "test_track_exponent": ("np.log2(mean_square(2) / mean_square(1))", "1.0"),
        "test_predict": ("    every =", "    alpha = 1\n    every ="),
        "test_from_surveys": (" / np.log(k)", " / np.log(2)"),
        "test_green_with_wall": ("age**alpha", "age"),
        "test_bounce": ("return positions", "return abs(start + steps.sum(axis=1))"),
    },
    "5-nmfk": {
        "test_update": ("present * (W @ H)", "W @ H"),
        "test_normalise": ("np.argsort(-W.sum(axis=0))", "slice(None)"),
        "test_distances": ("np.sqrt(A)[:, None] - np.sqrt(B)[None]", "A[:, None] - B[None]"),
        "test_align": ("min(runs, key=", "min(runs[:1], key="),
        "test_weakest_silhouette": ("min(means)", "np.mean(means)"),
        "test_held_out_error": ("predict(masked)", "predict(C)"),
        "test_extremes": (
            "extrapolate_water(g, h), extrapolate_water(h, g)",
            "np.eye(len(g))[:2]",
        ),
    },
    "6-mystery-site": {
        "site-model-test": ("(after - before)", "0"),
        "site-whiten-test": ("errors.shape[1]", "12"),
        "site-misfits-test": (
            "np.arcsinh(model / KNEE) - np.arcsinh(values / KNEE)",
            "model - values",
        ),
        "site-search-test": ("np.linalg.pinv(fit.jac.T @ fit.jac)", "fit.jac.T @ fit.jac"),
        "site-count-test": ("freedom + 5 * np.sqrt(2 * freedom)", "np.inf"),
        "site-forecast-test": (
            "gradient @ covariance @ gradient",
            "gradient**2 @ np.diag(covariance)",
        ),
        "site-variance-test": ("np.linalg.inv(covariance)", "covariance"),
    },
    "7-regularisation": {
        "test_solve_temperature": ("speed * (count + 1) / 2", "-speed * (count + 1) / 2"),
        "test_compute_misfit": ("speed).T", "speed)"),
        "test_fit_profile": ("-2 * np.diff", "-1 * np.diff"),
        "test_choose_beta": (".max()", ".min()"),
        "test_compute_resolution": ("jacobian / np.reshape(sigma, (-1, 1))", "jacobian"),
        "test_select_models": ("stats.chi2.ppf(0.999, reading_count - count)", "np.inf"),
    },
}


def build_second_solution(name, student="s1"):
    """Return the handout, solved by other methods than the master's."""
    notebook = build_student_version(insert_student_data(MASTERS[name], SECRET, student))
    text = (Path(__file__).with_name("solutions") / f"{name}.txt").read_text("utf-8")
    for section in text.split("# %% ")[1:]:
        cell, _, source = section.partition("\n")
        get_named_cells(notebook)[cell].source = source
    return notebook


@contextmanager
def create_namespace():
    """Yield globals for exec, and restore the process-wide settings that an assignment changes."""
    with warnings.catch_warnings(action="ignore"), matplotlib.rc_context():
        names = {}
        try:
            yield names
        finally:
            if torch := names.get("torch"):
                torch.set_default_dtype(torch.float32)


def is_passing(source, names):
    try:
        exec(source, names)
    except Exception:
        return False
    return True


def get_cells_through_last_test(notebook):
    cells = [cell for cell in get_named_cells(notebook).values() if cell.cell_type == "code"]
    return cells[: max(n for n, cell in enumerate(cells) if is_test(cell)) + 1]


def test_each_assignment_totals_100_points():
    assert {
        name: sum(get_max_points(master).values()) for name, master in MASTERS.items()
    } == dict.fromkeys(MISTAKES, 100)


@pytest.mark.parametrize(
    "name", ["1-least-squares", "3-design", "4-fbm", "5-nmfk", "7-regularisation"]
)
def test_second_solution_passes_and_is_not_flagged_as_copied(name):
    notebook, tests = build_second_solution(name), get_named_cells(MASTERS[name])
    assert not find_copied_solutions(notebook.cells, list(FINGERPRINTS.values()))
    with create_namespace() as names:
        for key, cell in get_named_cells(notebook).items():
            if cell.cell_type == "code":
                exec(cell.source.replace("plt.show()", "plt.close()"), names)
            for part in extract_checks(tests[key]) if is_test(cell) else []:
                exec(part.source, names)


@pytest.mark.parametrize("name", ["2-pinn", "6-mystery-site"])
def test_second_solution_gets_full_marks_in_the_sandbox(name, tmp_path, sandbox, monkeypatch):
    monkeypatch.setattr("course.grading.read_masters", lambda _: MASTERS)  # they are slow to read
    cells = get_named_cells(MASTERS[name])
    written = {
        key: points
        for key, points in get_max_points(MASTERS[name]).items()
        if not is_test(cells[key])
    }
    rows = [f"s1,{name},{key},,{points},,," for key, points in written.items()]
    header = "student,assignment,question,out_of,mark,comment,answer,version"
    (tmp_path / "marks.csv").write_text("\n".join([header, *rows]))
    (tmp_path / "submissions/s1").mkdir(parents=True)
    notebook = build_second_solution(name)
    notebook.cells.append(nbformat.v4.new_code_cell("YEARS = np.arange(2, 14, 1 / 12)"))
    nbformat.write(notebook, tmp_path / f"submissions/s1/{name}.ipynb")
    (result,) = grade_submissions(
        {name: MASTERS[name]}, Classroom(tmp_path, Roster(), SECRET), Sandbox(600)
    )
    assert (result.notes_by_status, result.score) == ({}, 100)
    assert "Traceback" not in result.feedback


@pytest.mark.parametrize("name", MASTERS)
def test_solution_passes_and_mutations_fail_visible_and_hidden_tests(name):
    master = insert_student_data(MASTERS[name], SECRET, "s2")
    released = get_named_cells(build_student_version(master))
    with create_namespace() as names:
        for cell in get_cells_through_last_test(master):
            if not is_test(cell):
                exec(cell.source, names)
                answer = cell.source
                continue
            key = cell.metadata.nbgrader.grade_id
            for source in [released[key].source, *(part.source for part in extract_checks(cell))]:
                exec(source, names)
            if key in MISTAKES[name]:
                right, wrong = MISTAKES[name][key]
                assert right in answer
                exec(answer.replace(right, wrong), names)
                assert not is_passing(released[key].source, names), key
                assert not all(is_passing(part.source, names) for part in extract_checks(cell)), key
                exec(answer, names)


@pytest.mark.parametrize("stub", ["raise NotImplementedError()", "pass"])
@pytest.mark.parametrize("name", MASTERS)
def test_blank_answer_earns_no_points(name, stub):
    master = insert_student_data(MASTERS[name], SECRET, "s1")
    released = get_named_cells(build_student_version(master))
    with create_namespace() as names:
        for cell in get_cells_through_last_test(master):
            key = cell.metadata.nbgrader.grade_id
            if is_test(cell):
                earned = [
                    part.points for part in extract_checks(cell) if is_passing(part.source, names)
                ]
                assert not any(earned), key
            else:
                is_passing(released[key].source.replace("raise NotImplementedError()", stub), names)


@pytest.mark.parametrize("name", MASTERS)
def test_handout_has_self_checks_and_unique_data_but_no_solutions(name):
    keys = [(SECRET, "s1"), (SECRET, "s2"), (SECRET + "!", "s1"), (None, "")]
    handouts = [build_student_version(insert_student_data(MASTERS[name], *key)) for key in keys]
    assert len(set().union(*(find_data_labels(item.cells) for item in handouts))) == 4
    text = nbformat.writes(handouts[0])
    assert not re.search(r'BEGIN|points=|_supported|_truth|Model answer|Marking guide|"key"', text)
    assert not re.search(r"\d{20}", text)  # the seed
    assert all("assert" in cell.source for cell in handouts[0].cells if is_test(cell))


def get_solution_cells(name, cell_type):
    cells = get_named_cells(MASTERS[name]).items()
    return {key: c for key, c in cells if utils.is_solution(c) and c.cell_type == cell_type}


@pytest.mark.parametrize("name", MASTERS)
def test_copied_code_is_detected_after_renaming_but_one_matching_answer_is_not(name):
    fingerprints, pasted = FINGERPRINTS[name], {}
    for key, cell in get_solution_cells(name, "code").items():
        source = re.sub(r"\b(p|u|fit|estimate|alpha|runs)\b(?!=)", r"my_\1", cell.source)
        pasted[key] = nbformat.v4.new_code_cell(re.sub(r"###.*", "# my own work", source))
        assert find_copied_solutions([pasted[key]], [fingerprints]) == []
    longest = sorted(pasted, key=lambda key: len(fingerprints[key].ngrams))[-3:]
    for keys in (longest, pasted):
        assert find_copied_solutions([pasted[key] for key in keys], [fingerprints]) == sorted(keys)


@pytest.mark.parametrize("name", MASTERS)
def test_one_copied_written_answer_is_detected(name):
    key, cell = list(get_solution_cells(name, "markdown").items())[-1]
    pasted = nbformat.v4.new_markdown_cell(f"In my opinion: {cell.source.upper()}")
    assert find_copied_solutions([pasted], [FINGERPRINTS[name]]) == [key]


def test_independent_solution_with_two_coinciding_answers_is_not_flagged():
    """The second solution's adjoint gradient is the master's, apart from its names."""
    name = "7-regularisation"
    cells, solutions = build_second_solution(name).cells, get_solution_cells(name, "code")
    fingerprints = [FINGERPRINTS[name]]
    assert find_copied_solutions([*cells, solutions["compute_resolution"]], fingerprints) == []
    found = find_copied_solutions([*cells, solutions["solve_temperature"]], fingerprints)
    assert found == ["compute_misfit", "solve_temperature"]


@pytest.mark.parametrize("student", ["s1", "s2", "s3"])
def test_no_steady_flow_fits_the_capstone(student):
    """All the models of `find_sources` have one speed."""
    cells = get_named_cells(insert_student_data(MASTERS["6-mystery-site"], SECRET, student))
    with create_namespace() as names:
        for key in ("site-setup", "site-readings", "site-model", "site-whiten"):
            exec(cells[key].source, names)
        for key in ("site-model-test", "site-sources-test"):
            exec(extract_checks(cells[key])[0].source, names)
    best, readings = names["_ours"], (names["WELLS"], names["YEARS"], names["VALUES"])
    with np.errstate(all="ignore"):
        steady = least_squares(
            lambda p: names["misfits"](np.insert(p, 1, p[1]), *readings),
            np.delete(best.theta, 1),
            x_scale="jac",
        )
    assert best.chi2 < 400 and 2 * steady.cost > 3 * best.chi2


@pytest.mark.parametrize("student", ["s1", "s2", "s3", "s4"])
def test_model_selection_agrees_with_the_key_of_assignment_7(student, capsys):
    cells = get_named_cells(insert_student_data(MASTERS["7-regularisation"], SECRET, student))
    with create_namespace() as names:
        for key in ("pipe_setup", "pipe_data", "solve_temperature", "select_models", "pipe_models"):
            exec(cells[key].source, names)
    wet_pipe = re.match(r"Pipe (\w) is wet", cells["pipe_diagnosis"].metadata.key)[1]
    expected = {"A": "wrong flow", "B": "wrong flow", wet_pipe: "wet patch"}
    assert dict(re.findall(r"pipe (\w) supports \['(.*)'\]", capsys.readouterr().out)) == expected
