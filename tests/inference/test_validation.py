import numpy as np
import pytest
from matplotlib.figure import Figure

from helpers import modflow_file, read_readings
from helpers.heat import fit_known_form, rod_readings, rod_temperature, solve_rod
from helpers.inference import cramer_rao_bound, improve_design
from helpers.inference.hmc import mixing
from helpers.plots import plot_layout, plot_map
from helpers.plumes import paper_plume, paper_readings


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve_rod([0, 1, 0], 0.1, 1.0, 2.5), "`steps` must be a whole number, not 2.5"),
        (lambda: rod_temperature(0.5, t="noon"), "`t` must be numbers, not 'noon'"),
        (lambda: rod_readings(None), "`noise` must be a number"),
        (lambda: fit_known_form(rod_readings(), "two"), "`modes` must be a whole number"),
        (lambda: mixing([[1, 2, 3, 4]] * 2), "`draws` must be a NumPy array"),
        (lambda: improve_design(3, {"x": [1]}, {}), "`cost` must be a function"),
        (lambda: read_readings(3), "`path` must be text or .* an open file or .*DataFrame"),
        (lambda: read_readings("a.csv", units={"mg/L": "1000"}), "`units` must give a factor"),
        (lambda: read_readings("a.csv", degrees=2), "`degrees` must be True or False"),
        (lambda: plot_map(None, Figure().subplots()), "`result` must be of type SourceEstimate"),
        (lambda: plot_layout(p := paper_plume(), paper_readings(p), "km"), "`ax` must be of type"),
    ],
)
def test_type_error_names_the_argument(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize("grid", ["medium", None, np.array(["fine", "coarse"])])
def test_literal_error_lists_the_choices(grid):
    assert modflow_file("coarse").exists()
    with pytest.raises(ValueError, match="`grid` must be 'fine' or 'coarse', not"):
        modflow_file(grid)


def test_other_errors_pass_unchanged():
    with pytest.raises(ValueError, match="`noise` must be positive"):
        cramer_rao_bound([[1.0]], 0)


def test_seed_accepts_a_generator():
    assert len(rod_readings(0.1, seed=np.random.default_rng(0))) == 105
