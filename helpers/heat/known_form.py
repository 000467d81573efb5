"""The reference estimator: a least-squares fit that knows the form of the rod's solution."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from helpers.arrays import Array
from helpers.data.checks import validate_columns
from helpers.heat.rod import sine_modes
from helpers.inference.validation import validate_arguments


@dataclass(frozen=True)
class KnownFormFit:
    """A diffusivity, the best amplitudes for it, and the sum of squared misfits they leave."""

    diffusivity: float
    amplitudes: Array
    misfit: float


def _solve_amplitudes(
    x: Array, t: Array, value: Array, diffusivity: float, modes: int
) -> KnownFormFit:
    basis = sine_modes(x, t, diffusivity, modes)
    amplitudes = np.linalg.lstsq(basis, value)[0]
    return KnownFormFit(diffusivity, amplitudes, float(np.sum((basis @ amplitudes - value) ** 2)))


@validate_arguments
def fit_amplitudes(readings: pd.DataFrame, diffusivity: float, modes: int = 2) -> KnownFormFit:
    """Fit the amplitudes of the first `modes` sine waves, at a given diffusivity."""
    x, t, value = (readings[name].to_numpy() for name in ("x", "t", "value"))
    return _solve_amplitudes(x, t, value, diffusivity, modes)


@validate_arguments
def fit_known_form(readings: pd.DataFrame, modes: int = 2) -> KnownFormFit:
    """Fit a diffusivity between 0.001 and 10, and `modes` amplitudes, to readings of the unit rod.

    For other rods, and for an interval, use :func:`helpers.estimate_diffusivity`.

    Raises
    ------
    ValueError
        If the readings are all from one time, or the misfit has no minimum in that range.

    Examples
    --------
    >>> from helpers.heat import rod_readings
    >>> print(f"{fit_known_form(rod_readings()).diffusivity:.6f}")
    0.100000
    """
    x, t, value, *_ = validate_columns(readings, ["x", "t", "value"]).values()
    if t.min() == t.max():
        raise ValueError("The diffusivity is not determined: all readings are from one time.")

    def compute_misfit(log_diffusivity: float) -> float:
        return _solve_amplitudes(x, t, value, np.exp(log_diffusivity), modes).misfit

    grid = np.log(np.geomspace(1e-3, 10, 17))
    best_index = int(np.argmin([compute_misfit(point) for point in grid]))
    if best_index in (0, len(grid) - 1):
        raise ValueError("The misfit has no minimum for a diffusivity between 0.001 and 10.")
    optimum = minimize_scalar(
        compute_misfit, bounds=grid[[best_index - 1, best_index + 1]], options={"xatol": 1e-9}
    )
    return _solve_amplitudes(x, t, value, float(np.exp(optimum.x)), modes)
