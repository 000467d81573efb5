"""The compiled mean over a rectangle, against SciPy's normal distribution."""

import numpy as np
import pytest
from scipy.stats import norm

from helpers.plumes import FBM
from helpers.plumes.physics.rectangles import GaussianRectangle


@pytest.mark.parametrize("side", [0.01, 1.0, 12.0])
def test_mean_keeps_its_relative_precision_far_into_both_tails(side):
    along = np.linspace(-15, 15, 601)
    values = {"alpha": 1.0, "speed": 0.0, "D_long": 0.5, "D_trans": 0.5}  # unit variances at age 1
    p = {name: np.array(value) for name, value in (values | {"length": side, "width": 2.0}).items()}
    actual = GaussianRectangle(FBM()).response(along, np.zeros(1), np.ones(1), p)["value"]
    mass = norm.sf(np.abs(along) - side / 2) - norm.sf(np.abs(along) + side / 2)
    np.testing.assert_allclose(actual, mass / side * (norm.cdf(1) - 0.5), rtol=1e-11)
