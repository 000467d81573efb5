"""Profile-likelihood intervals of an equation's parameters."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from helpers.arrays import Array
from helpers.heat.field.deviance import Deviance
from helpers.heat.field.likelihood import DRIFT, SENSOR_EFFECTS
from helpers.heat.field.posterior import Posterior
from helpers.heat.field.settings import SETTINGS
from helpers.inference.profiles import compute_profile_limits

PRIOR_SLOPE = 8.0  # about half the most that the basis's prior adds to d(deviance)/d(log a)
SLOPE_PER_COEFFICIENT = 0.25  # what each coefficient that the readings determine adds to that
DIFFUSE_VARIANCE = 25.0  # of the basis coefficients: a practically flat prior
MAX_QUADRATIC_HALF_WIDTH = 0.1  # in a logarithm: within this range the deviance is quadratic


def _compute_variance(deviance: Deviance, vector: Array) -> float:
    index = deviance.likelihood.model.get_index("diffusivity")
    return abs(deviance.compute_parameter_covariance(vector)[index, index])


def compute_deviance_threshold(deviance: Deviance, optimum: Array, posterior: Posterior) -> float:
    """Return the increase in the deviance at the limits of a 95% interval."""
    likelihood = deviance.likelihood
    record = likelihood.model.record
    # Persistent errors are sampled about once per sensor, so their fitted variance is uncertain.
    # Satterthwaite's formula converts their share of the variance into degrees of freedom.
    indices = likelihood.parameter_count + np.array([DRIFT, *SENSOR_EFFECTS])
    white_only = optimum.copy()
    white_only[indices] = deviance.bounds[0, indices]
    variance, white_variance = (_compute_variance(deviance, each) for each in (optimum, white_only))
    persistent_share = max(1 - white_variance / (variance or 1.0), 0)
    residual_dof = max(len(record.t) - deviance.is_free.sum(), 1)
    dof = 1 / (persistent_share**2 / max(record.sensor_count - 1, 2) + 1 / residual_dof)
    # Where the readings alone say little, the basis's prior biases the optimum. The allowance for
    # that is capped, so that a bound which the readings clearly set is still reported.
    diffuse = replace(deviance, likelihood=likelihood.widen_prior(extra_variance=DIFFUSE_VARIANCE))
    prior_allowance = PRIOR_SLOPE**2 * min(_compute_variance(diffuse, optimum), 0.25)
    # Coefficients that fit only noise seem to carry information, and their number grows with the
    # record. Without this term, a month of one pure wave would seem to determine three parameters.
    coefficient_count = sum(
        np.sum(1 - each.covariance.diagonal() / each.prior.variances) for each in posterior.windows
    )
    prior_allowance += (SLOPE_PER_COEFFICIENT * coefficient_count) ** 2 * min(white_variance, 0.25)
    return stdtrit(dof, 0.975) ** 2 + prior_allowance


def compute_half_widths(deviance: Deviance, optimum: Array, threshold: float) -> Array:
    """Return the distances from `optimum` to the lower and the upper limit of each parameter.

    Logarithms are profiled. The equation is usually linear in the other parameters, which get Wald
    intervals, widened by the ratio of the profile intervals to their own Wald intervals.
    """
    variances = np.abs((covariance := deviance.compute_parameter_covariance(optimum)).diagonal())
    wald = np.sqrt(threshold * variances)
    profiled = np.flatnonzero(deviance.likelihood.model.is_logarithm & (wald > 0))
    is_quadratic = np.all(wald[profiled] < MAX_QUADRATIC_HALF_WIDTH)
    half_widths = np.array([wald, wald])
    newton_step = -covariance @ deviance.evaluate_at(optimum).gradient[: len(wald)]
    distances = np.hypot(wald, newton_step) + np.array([-newton_step, newton_step])
    if is_quadratic and np.all(distances <= np.abs(deviance.bounds - optimum)[:, : len(wald)]):
        distances = distances[:, profiled]  # exact, since no bound is within reach
    else:
        objective = deviance.approximate_at(optimum) if is_quadratic else deviance
        limits = compute_profile_limits(
            objective.evaluate_batch,
            optimum,
            (objective.bounds[0], objective.bounds[1]),
            threshold,
            lambda vectors: vectors[..., profiled],
            SETTINGS.profile_tolerance,
        )
        distances = np.abs(np.array(limits) - optimum[profiled])
    half_widths[:, wald > 0] *= np.max(distances / wald[profiled], initial=1)
    half_widths[:, profiled] = distances
    if not deviance.likelihood.effects.min_sds.any():
        return half_widths
    # Sensor errors that leave no misfit get a fitted variance of 0, and can still bias the result.
    conservative = replace(deviance, likelihood=replace(deviance.likelihood, uses_min_sds=True))
    extra_variances = (
        np.abs(conservative.compute_parameter_covariance(optimum).diagonal()) - variances
    )
    return np.sqrt(half_widths**2 + 1.96**2 * np.maximum(extra_variances, 0))
