from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from helpers.inference.marquardt import Quadratic
from helpers.inference.parameters import Layout, Parameter, Units, validate_known
from helpers.inference.profiles import compute_profile_limits
from helpers.inference.validation import NonNegativeInt, validate_argument

ALPHA = Parameter("alpha", (0.1, 1.9), (0.5, 1.5), limits=(0, 2))
DISPERSION = Parameter("D", (1e-3, 10), (0.1, 1), length=2, per_time="alpha", transform="log")
POSITION = Parameter("x", (-5, 5), (-1, 1), length=1, limits=(-np.inf, np.inf), per_source=True)
UNITS = Units(10.0, 4.0, {"x": 100.0})


def test_layout_converts_units_by_dimension():
    layout = Layout((ALPHA, POSITION, DISPERSION), UNITS, count=2)
    vectors = layout.to_vectors({"alpha": 0.5, "D": 0.2, "x": np.array([-1.0, 0.3])}, 1)
    assert list(layout.entries) == ["alpha", "D", "x_1", "x_2"]
    converted = layout.to_user_units(layout.to_values(vectors))
    actual = np.hstack([converted[name] for name in ("alpha", "D", "x")])
    np.testing.assert_allclose(actual, [[0.5, 0.2 * 100 / 2, 90, 103]])


def test_known_value_is_constant_in_user_units_as_alpha_varies():
    layout = Layout((ALPHA, DISPERSION, POSITION), UNITS, {"D": 3.0, "x_2": 120.0}, count=2)
    values = layout.to_values(layout.draw_vectors(5, np.random.default_rng(0)))
    assert layout.free.tolist() == [True, False, True, False]
    np.testing.assert_allclose(values["D"] * 100 / 4 ** values["alpha"], 3.0)
    np.testing.assert_allclose(values["x"][:, 1], 2.0)


@pytest.mark.parametrize("known", [{"alpha": "NE"}, {"alpha": 3}, {"D": 0}, {"beta": 1}])
def test_invalid_known_value_is_named_in_the_error(known):
    table = {"alpha": ALPHA, "D": DISPERSION}
    assert validate_known({"alpha": 1}, table) == {"alpha": 1.0}
    with pytest.raises(ValueError, match=next(iter(known))):
        validate_known(known, table)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"name": 3}, TypeError, "`name` must be text"),
        ({"bounds": 5}, TypeError, "`bounds` must be a tuple"),
        ({"length": "m"}, TypeError, "`length` must be a number"),
        ({"bounds": (2, 1)}, ValueError, r"'alpha', `bounds` must be \(low, high\)"),
        ({"start": (0, 1, 2)}, ValueError, "`start` must be"),
        ({"limits": (0, np.nan)}, ValueError, "`limits` must be"),
        ({"bounds": (0, None)}, ValueError, "`bounds` must be"),
        ({"start": (0, np.inf)}, ValueError, "`start`"),
        ({"transform": "exp"}, ValueError, "`transform` must be 'linear' or"),
        ({"transform": "log", "start": (0, 1)}, ValueError, "log transform"),
        ({"transform": "square", "bounds": (-1, 1)}, ValueError, "square transform"),
    ],
)
def test_parameter_rejects_invalid_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        replace(ALPHA, **changes)


def test_parameter_accepts_lists_and_arrays_as_ranges():
    assert {replace(ALPHA, bounds=[0.1, 1.9], start=np.array([0.5, 1.5]))} == {ALPHA}


@pytest.mark.parametrize("seed", [None, -1, 1.5, True])
def test_invalid_integer_is_named_in_the_error(seed):
    validate_argument("seed", np.int64(3), NonNegativeInt)
    with pytest.raises(ValueError, match="`seed` must be a whole number"):
        validate_argument("seed", seed, NonNegativeInt)


def build_objective(residuals, jacobian):
    def evaluate_objective(points):
        r, J = np.array([residuals(p) for p in points]), np.array([jacobian(p) for p in points])
        return Quadratic((r**2).sum(1), (J.mT @ r[..., None])[..., 0], J.mT @ J, r[:, :0])

    return evaluate_objective


def test_profiles_of_a_linear_model_equal_wald_intervals():
    design = np.random.default_rng(0).normal(size=(20, 3)) * [1, 5, 20]
    objective = build_objective(lambda p: design @ p, lambda p: design)
    bounds = np.full(3, -50.0), np.full(3, 50.0)
    low, high = compute_profile_limits(objective, np.zeros(3), bounds, 3.84)
    exact = np.sqrt(3.84 * np.diag(np.linalg.inv(design.T @ design)))
    np.testing.assert_allclose([-low, high], [exact, exact], rtol=1e-3)


def test_profile_interval_can_be_asymmetric_and_unbounded():
    # One reading of exp(-p), equal to 0.15 with a noise of 0.1, cannot rule out a large p.
    objective = build_objective(lambda p: 10 * np.exp(-p) - 1.5, lambda p: [-10 * np.exp(-p)])
    low, high = compute_profile_limits(
        objective, -np.log([0.15]), (np.full(1, -9.0), np.full(1, 9.0)), 4
    )
    assert low[0] == pytest.approx(brentq(lambda p: 10 * np.exp(-p) - 3.5, 0, 2), abs=0.02)
    assert high[0] == np.inf


def test_profile_limit_stays_finite_when_another_parameter_reaches_its_bound():
    stiffness = 10.0
    jacobian = np.array([[1.0, 0.0], [stiffness, -stiffness]]) / 0.1
    objective = build_objective(lambda p: jacobian @ p, lambda p: jacobian)
    for bound in np.linspace(0.05, 0.095, 10):
        bounds = np.array([-9.0, -9.0]), np.array([9.0, bound])
        high = compute_profile_limits(objective, np.zeros(2), bounds, 1.0)[1][0]
        exact = np.roots(
            [1 + stiffness**2, -2 * bound * stiffness**2, (stiffness * bound) ** 2 - 0.01]
        )
        assert high == pytest.approx(exact.max(), rel=0.07)
