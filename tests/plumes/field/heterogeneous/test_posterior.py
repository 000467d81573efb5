"""The Jacobian, the prior and the tempered likelihood of a heterogeneous fit."""

import numpy as np
import pandas as pd
import pytest

from helpers.data.clock import Clock
from helpers.plumes.field.heterogeneous.likelihood import Noise, compute_weights
from helpers.plumes.field.heterogeneous.plume import HeterogeneousFlow
from helpers.plumes.field.heterogeneous.posterior import Hyperparameters, Parameterization
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.site import build_site, build_well_table
from helpers.plumes.physics.model import Model


def build_parameterization(kind="point", staggered=False, value=1.0, censored=False):
    x, y, t = (axis.ravel() for axis in np.meshgrid([-1, 0, 1], [-0.3, 0, 0.3], np.arange(1, 11)))
    columns = {"value": np.where(t > 5, 100, value), "censored": censored & (t <= 5)}
    table = build_well_table(pd.DataFrame({"x": x, "y": y, "t": t, **columns}), 100, censoring=True)
    site = build_site(table, {}, Clock())
    problem = Problem(site, Model(HeterogeneousFlow(), kind, staggered, decays=True), count=2)
    return Parameterization(problem, spacing=np.array([0.06, 0.04]))


@pytest.mark.parametrize(("kind", "staggered"), [("point", False), ("sustained", True)])
def test_jacobian_matches_finite_differences_of_the_readings(kind, staggered):
    parameterization = build_parameterization(kind, staggered)
    slices, rng = parameterization.slices, np.random.default_rng(0)
    vector, deviations = parameterization.build_prior(Hyperparameters())
    vector[slices["amplitude"]] = rng.normal(0, deviations[slices["amplitude"]])
    vector[slices["x"]], vector[slices["y"]] = [0.4, 0.5], [-0.1, 0.15]
    vector[slices["decay"]], vector[slices["source_variance"]] = 0.3, 1e-3
    vector[slices["release_time"]] = -0.2
    _, jacobian = parameterization.linearize_readings(vector)
    for name in slices.keys() - {"alpha"}:
        step = np.zeros(len(vector))
        step[slices[name]] = np.linspace(1, 0.3, len(step[slices[name]]))
        step *= np.minimum(0.05 * deviations, 2e-3)
        above, below = (parameterization.compute_readings(vector + s * step) for s in (1, -1))
        expected = (above - below) / 2
        assert np.linalg.norm(jacobian @ step - expected) < 0.08 * np.linalg.norm(expected), name


@pytest.mark.parametrize(("censored", "expected"), [(False, 0.02), (True, 0.002)])
def test_background_prior_follows_the_low_readings(censored, expected):
    parameterization = build_parameterization(value=2.0, censored=censored)
    _, deviations = parameterization.build_prior(Hyperparameters())
    assert deviations[parameterization.slices["background"]] == pytest.approx(expected, rel=0.05)


def test_tempering_keeps_the_weight_of_a_missing_plume():
    site = build_parameterization().problem.site
    fitted = site.value / 20
    assert compute_weights(site, Noise(0.002, 0.2), fitted).min() < 0.25
    assert compute_weights(site, Noise(0.002, 0.2, temperature=50), fitted).min() == 1
