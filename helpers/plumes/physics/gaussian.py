"""The Gaussian cloud of fractional Brownian motion, for NumPy's arrays and for compiled loops.

Its centre is at ``speed * age``, and its variances are ``2 * D * age**alpha``. `medium` holds the
values of `GAUSSIAN_PARAMETERS`, and `shrinkage` is ``age**-alpha``.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from helpers.arrays import Array
from helpers.inference.compiled import INLINE, compile_kernel, compute_exp, compute_log

type Real = Any  # an array, or in a compiled loop a scalar of either precision
type MediumValues = tuple[Real, ...]

GAUSSIAN_PARAMETERS = ("alpha", "speed", "D_long", "D_trans")
# The density, then its partial derivatives. Those for each D are with respect to its logarithm.
GAUSSIAN_TERMS = ("value", "along", "across", "age", *GAUSSIAN_PARAMETERS)

# In a compiled loop, a literal would promote float32 to float64.
ZERO, QUARTER, HALF, ONE, TWO, THREE, TINY = np.array([0, 0.25, 0.5, 1, 2, 3, 1e-12], np.float32)


@register_jitable(**INLINE)
def compute_gaussian(
    along: Real, across: Real, age: Real, shrinkage: Real, medium: MediumValues
) -> Real:
    """Return the concentration due to a unit mass, times 4 pi."""
    _, speed, D_long, D_trans = medium
    lag = speed * age - along
    exponent = lag * lag * (QUARTER / D_long) + across * across * (QUARTER / D_trans)
    return compute_exp(-shrinkage * exponent) * shrinkage * (ONE / np.sqrt(D_long * D_trans))


@register_jitable(**INLINE)
def differentiate_gaussian(
    value: Real,
    along: Real,
    across: Real,
    age: Real,
    log_age: Real,
    shrinkage: Real,
    medium: MediumValues,
) -> tuple[Real, ...]:
    """Return the `GAUSSIAN_TERMS`, given any multiple `value` of the density."""
    alpha, speed, D_long, D_trans = medium
    lag = speed * age - along
    d_along = value * shrinkage * lag * (HALF / D_long)
    d_across = value * shrinkage * across * (-HALF / D_trans)
    d_long, d_trans = HALF * (d_along * lag - value), -HALF * (d_across * across + value)
    d_age = (d_long + d_trans) * alpha / age - d_along * speed
    d_alpha, d_speed = (d_long + d_trans) * log_age, -d_along * age
    return value, d_along, d_across, d_age, d_alpha, d_speed, d_long, d_trans


@compile_kernel
def sum_gaussians(
    inputs: Array, ages: Array, weights: Array, term_count: int, is_normal: bool
) -> tuple[Array, Array]:
    """Return the first `term_count` of the `GAUSSIAN_TERMS` summed over ages, and the summands.

    `inputs` has a column for each well, with `along`, `across` and the medium. `ages` and `weights`
    have a row for each age, as do the summands, which are the weighted densities. If `is_normal`,
    alpha is held at 1, and the derivative with respect to it is left at zero.
    """
    sums, values = np.zeros((term_count, inputs.shape[1]), inputs.dtype), np.empty_like(weights)
    log_ages, shrinkages = np.zeros_like(sums[0]), np.empty_like(sums[0])
    for node in range(len(ages)):
        age, weight, value = ages[node], weights[node], values[node]
        if is_normal:
            for n in range(len(age)):
                shrinkages[n] = ONE / age[n]
        else:
            for n in range(len(age)):
                log_ages[n] = compute_log(age[n])
                shrinkages[n] = compute_exp(-inputs[2, n] * log_ages[n])
        for n in range(len(age)):
            medium = inputs[2, n], inputs[3, n], inputs[4, n], inputs[5, n]
            density = compute_gaussian(inputs[0, n], inputs[1, n], age[n], shrinkages[n], medium)
            value[n] = weight[n] * density * inputs.dtype.type(0.25 / np.pi)
            sums[0, n] += value[n]
        for n in range(len(age) if term_count > 1 else 0):
            medium = inputs[2, n], inputs[3, n], inputs[4, n], inputs[5, n]
            terms = differentiate_gaussian(
                value[n], inputs[0, n], inputs[1, n], age[n], log_ages[n], shrinkages[n], medium
            )
            for index in range(1, len(GAUSSIAN_TERMS)):
                sums[index, n] += terms[index]
    return sums, values


@register_jitable(**INLINE)
def _estimate_window(
    along: Real, across: Real, youngest: Real, oldest: Real, medium: MediumValues, cutoff: Real
) -> tuple[Real, Real]:
    """Return the ages, either side of its minimum, at which E has increased by about `cutoff`.

    The density is proportional to exp(-E). The age that minimises E is a root of a quadratic.
    """
    alpha, speed, D_long, D_trans = medium
    # The offset across the flow is stretched to make the cloud round. It is positive at the source.
    across_squared = across * across * D_long / D_trans + TINY * TINY * D_long
    distance = np.sqrt(along * along + across_squared)
    linear_term = along / distance * (alpha - ONE)
    root = linear_term + np.sqrt(linear_term * linear_term + alpha * (TWO - alpha))
    peak_age = min(max(alpha * distance / (speed * root + TINY * TINY), youngest), oldest)

    # E is Q / age**alpha, for a quadratic Q. These are derivatives with respect to log(age).
    factor, drift = QUARTER / D_long * compute_exp(-alpha * compute_log(peak_age)), speed * peak_age
    min_exponent = factor * ((drift - along) ** 2 + across_squared)
    quadratic_slope = TWO * factor * drift * (drift - along)
    slope = quadratic_slope - alpha * min_exponent
    curvature = (ONE - alpha) * quadratic_slope + TWO * factor * drift * drift - alpha * slope
    max_step = THREE * HALF * cutoff

    def estimate_limit(sign: Real, tail_power: Real) -> Real:
        """Return the limit on the side where E tends to age**(sign * tail_power)."""
        # First model E as a cosh of log(age), or as linear if the peak was clipped.
        sinh = tail_power * np.sqrt(HALF * cutoff / (abs(curvature) + TINY))
        cosh_step = TWO * compute_log(sinh + np.sqrt(ONE + sinh * sinh)) / tail_power
        step = sign * min(cosh_step, ONE / (abs(slope) / cutoff + ONE / max_step))
        # Then lengthen the step if the exact increase falls short of `cutoff`.
        quadratic = (drift * compute_exp(step) - along) ** 2 + across_squared
        increase = factor * quadratic * compute_exp(-alpha * step) - min_exponent
        increase += max((alpha - ONE) * step, ZERO)  # from the prefactor, age**(1 - alpha)
        step *= min(max(cutoff / (abs(increase) + TINY), ONE), THREE)
        return peak_age * compute_exp(min(max(step, -max_step), max_step))

    return max(estimate_limit(-ONE, alpha), youngest), min(estimate_limit(ONE, TWO - alpha), oldest)


@compile_kernel
def estimate_windows(inputs: Array, cutoff: float) -> Array:
    """Apply `_estimate_window` to each column of `inputs`, which lists its arguments in order."""
    windows, real = np.empty((2, inputs.shape[1]), inputs.dtype), inputs.dtype.type
    for n in range(inputs.shape[1]):
        medium = inputs[4, n], inputs[5, n], inputs[6, n], inputs[7, n]
        windows[0, n], windows[1, n] = _estimate_window(
            inputs[0, n], inputs[1, n], inputs[2, n], inputs[3, n], medium, real(cutoff)
        )
    return windows
