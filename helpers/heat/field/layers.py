"""A likelihood-ratio test of one material against two layers.

A flow, together with small errors in the sensors' positions, gains and clocks, can imitate an
interface almost exactly. But that takes several coefficients for each sensor, and layers need two.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from helpers.arrays import Array
from helpers.heat.equation import Equation, Jet, ScaledEquation
from helpers.heat.field.checks import SIGNIFICANCE_LEVEL, check_sensor_effects
from helpers.heat.field.fit import Fit
from helpers.heat.field.fitting import fit_least_squares
from helpers.heat.field.screening import GROSS_ERROR
from helpers.inference.checks import Check, build_check
from helpers.inference.parameters import Parameter

LAYER_DEVIANCE = float(chdtri(2, SIGNIFICANCE_LEVEL))  # the critical value for two parameters
MIN_EFFECT_DEVIANCE = 20.0  # layers are not fitted if the sensor effects add less than this
INTERFACE_WIDTH = 0.08  # in rod lengths: the spacing of the central Chebyshev nodes
CONTRAST = Parameter("layer_contrast", (-3, 3), (-1, 1))  # the log ratio of the diffusivities
INTERFACE = Parameter("layer_interface", (0, 1), (0, 1))  # as a fraction of the rod's length


def _add_interface(model: ScaledEquation) -> ScaledEquation:
    """Replace u_xx in the equation by (g u_x)_x, where log g is a smooth step."""
    origin, length = model.record.origin[0], model.record.length

    def compute_residual(jet: Jet, x: Array, t: Array, p: Mapping[str, Array]) -> Array:
        step = np.tanh(((x - origin) / length - p[INTERFACE.name]) / INTERFACE_WIDTH)
        log_slope = p[CONTRAST.name] / 2 * (1 - step**2) / (INTERFACE_WIDTH * length)
        u_xx = np.exp(p[CONTRAST.name] / 2 * step) * (jet.u_xx + log_slope * jet.u_x)
        return model.equation.residual(jet._replace(u_xx=u_xx), x, t, p)

    parameters = (*model.equation.parameters, CONTRAST, INTERFACE)
    return replace(model, equation=Equation(parameters, compute_residual))


def _measure_effect_deviance(fit: Fit) -> float:
    """Return what the displacements, lags and gains add to the deviance, which layers may save."""
    posterior, effects = fit.posterior, slice(fit.model.record.sensor_count, None)
    variances, means = posterior.sensor_prior.variances[effects], posterior.sensor_means[effects]
    shrinkage = posterior.sensor_covariance[effects, effects] / variances
    return float(means @ (means / variances) - np.linalg.slogdet(shrinkage)[1])


def check_layers(fit: Fit | None) -> Check:
    """If a least-squares `fit` relies on sensor effects, measure how much better two layers fit."""
    decrease = 0.0
    is_suspected = (
        fit
        and fit.deviance.likelihood.basis.is_exact
        and _measure_effect_deviance(fit) > MIN_EFFECT_DEVIANCE
    )
    if fit and is_suspected and all(check.passed for check in check_sensor_effects(fit)):
        layered = fit_least_squares(_add_interface(fit.model), fit.deviance.progress_bar, fit)
        # The layers must replace the sensor effects, and differ by more than the interval's width.
        replaces_effects = layered.sensor_effects.std() < fit.sensor_effects.std() / 2
        contrast = layered.parameters[layered.model.get_index(CONTRAST.name)]
        is_material = abs(contrast) > 2 * max(1.96 * fit.relative_error, GROSS_ERROR)
        decrease = fit.cost - layered.cost if replaces_effects and is_material else 0.0
    message = "two layers of different diffusivity fit far better than one material"
    return build_check("model_fits", "layers", decrease, "<=", LAYER_DEVIANCE, message)
