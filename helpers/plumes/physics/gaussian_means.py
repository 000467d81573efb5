"""The mean of the Gaussian cloud over a rectangle, and its derivatives, in compiled loops."""

import numpy as np
from numba.extending import register_jitable
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from helpers.arrays import Array
from helpers.inference.compiled import INLINE, compile_kernel, compute_exp, compute_log
from helpers.plumes.physics.gaussian import GAUSSIAN_TERMS

# The derivatives for the sides are with respect to their squares.
RECTANGLE_TERMS = (*GAUSSIAN_TERMS, "length", "width")
# Mills' ratio, the normal tail over the density, is smooth in (z - PIVOT) / (z + PIVOT).
PIVOT, MILLS_DEGREE = 5.0, 21


def _fit_mills_polynomial() -> Array:
    """Interpolate ``(z + PIVOT)`` times Mills' ratio. The constant comes first."""
    u = chebyshev.chebpts1(MILLS_DEGREE + 1)
    z = PIVOT * (1 + u) / (1 - u)
    products = (z + PIVOT) * np.sqrt(np.pi / 2) * erfcx(z / np.sqrt(2))
    return chebyshev.cheb2poly(chebyshev.chebfit(u, products, MILLS_DEGREE))


MILLS_COEFFICIENTS = _fit_mills_polynomial()


@register_jitable(**INLINE)
def _compute_mills_ratio(z: float) -> float:
    """Return Mills' ratio at `z` >= 0 by arithmetic alone, since a call would prevent SIMD."""
    reciprocal, series = 1 / (z + PIVOT), 0.0
    u = (z - PIVOT) * reciprocal
    for index in range(MILLS_DEGREE + 1):
        series = series * u + MILLS_COEFFICIENTS[MILLS_DEGREE - index]
    return series * reciprocal


@compile_kernel
def _average_intervals(offsets: Array, stds: Array, sides: Array) -> Array:
    """Average one-dimensional Gaussians over intervals of length `sides`, centred on `offsets`.

    Returns rows for the mean, and its derivatives by the offset, log(variance) and side**2.
    """
    terms = np.empty((4, len(offsets)))
    for n in range(len(offsets)):
        # The interval is reflected into the upper tail, where no cancellation occurs.
        offset, side, precision = offsets[n], sides[n], 1 / stds[n]
        near, far = (abs(offset) - side / 2) * precision, (abs(offset) + side / 2) * precision
        near_pdf, far_pdf = compute_exp(-near * near / 2), compute_exp(-far * far / 2)
        near_tail = near_pdf * _compute_mills_ratio(abs(near))
        near_tail = near_tail if near > 0 else np.sqrt(2 * np.pi) - near_tail
        mass = near_tail - far_pdf * _compute_mills_ratio(far)
        scale = 1 / (np.sqrt(2 * np.pi) * side)
        terms[0, n] = mass * scale
        terms[1, n] = np.copysign(scale, offset) * (far_pdf - near_pdf) * precision
        terms[2, n] = (near * near_pdf - far * far_pdf) * scale / 2
        terms[3, n] = ((near_pdf + far_pdf) * side * precision / 2 - mass) * np.pi * scale**3
    return terms


@compile_kernel
def average_gaussians(inputs: Array) -> Array:
    """Return the `RECTANGLE_TERMS` for each column of `inputs`.

    Its rows are `along`, `across`, `age`, the `GAUSSIAN_PARAMETERS`, `length` and `width`.
    """
    size = inputs.shape[1]
    terms, log_ages = np.empty((len(RECTANGLE_TERMS), size), inputs.dtype), np.empty_like(inputs[0])
    intervals = np.empty((6, size))  # the differences of tails need double precision
    for n in range(size):
        log_ages[n] = compute_log(inputs[2, n])
        growth = compute_exp(inputs[3, n] * log_ages[n])
        intervals[0, n], intervals[3, n] = inputs[0, n] - inputs[4, n] * inputs[2, n], inputs[1, n]
        intervals[1, n] = np.sqrt(2 * inputs[5, n] * growth)
        intervals[4, n] = np.sqrt(2 * inputs[6, n] * growth)
        intervals[2, n], intervals[5, n] = inputs[7, n], inputs[8, n]
    long = _average_intervals(intervals[0], intervals[1], intervals[2])
    trans = _average_intervals(intervals[3], intervals[4], intervals[5])
    for n in range(size):
        terms[0, n] = long[0, n] * trans[0, n]
        terms[1, n], terms[2, n] = long[1, n] * trans[0, n], long[0, n] * trans[1, n]
        terms[6, n], terms[7, n] = long[2, n] * trans[0, n], long[0, n] * trans[2, n]
        terms[8, n], terms[9, n] = long[3, n] * trans[0, n], long[0, n] * trans[3, n]
    for n in range(size):
        age, d_along, d_log_growth = inputs[2, n], terms[1, n], terms[6, n] + terms[7, n]
        terms[3, n] = d_log_growth * inputs[3, n] / age - d_along * inputs[4, n]
        terms[4, n], terms[5, n] = d_log_growth * log_ages[n], -d_along * age
    return terms
