"""A continuous-time random walk (CTRW) whose waiting times have a power-law tail, exponent alpha.

A particle diffuses normally while it is mobile, and is trapped in between. Its total mobile time,
the operational time, is ``age**alpha`` times a random variable whose density is the Mainardi
function. The propagator is the normal one averaged over that density (subordination).
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from scipy.special import gammaln

from helpers.arrays import Array, stack_broadcast
from helpers.inference.compiled import compile_kernel, compute_exp
from helpers.inference.validation import validate_arguments
from helpers.plumes.physics.propagators import (
    ALPHA,
    D_LONG,
    D_TRANS,
    SPEED,
    Normal,
    Propagator,
    Response,
    Values,
)
from helpers.plumes.physics.quadrature import AgeRule, integrate_over_age

# As alpha tends to 1, the Mainardi function tends to a delta function, which no table resolves.
MIN_ALPHA, MAX_ALPHA = 0.2, 0.95
ALPHA_INTERVALS, TIME_INTERVALS = 150, 400  # of the table: rows in alpha, columns in time
ROWS_PER_ALPHA = ALPHA_INTERVALS / (MAX_ALPHA - MIN_ALPHA)
SERIES_TERMS = 1000
TAIL_CUTOFF = 12.0  # the table ends where the density has fallen by about exp(-TAIL_CUTOFF)


def _compute_max_operational_time(alpha: Array) -> Array:
    """Return the operational time at which the table ends, for an age of 1."""
    return (TAIL_CUTOFF / (1 - alpha)) ** (1 - alpha) / alpha**alpha


@cache
def _build_log_density_table(dtype: np.dtype) -> Array:
    """Tabulate the log density of the operational time over its maximum, with a row per alpha."""
    alpha = np.linspace(MIN_ALPHA, MAX_ALPHA, ALPHA_INTERVALS + 1)[:, None]
    n = np.arange(SERIES_TERMS, dtype=float)
    # The Mainardi function's power series. Its terms cancel to about exp(-2 * TAIL_CUTOFF).
    log_max_time = np.log(_compute_max_operational_time(alpha))
    log_magnitudes = (n + 1) * log_max_time + gammaln(alpha * (n + 1)) - gammaln(n + 1)
    magnitudes = compute_exp(log_magnitudes)
    coefficients = (-1.0) ** n * magnitudes * np.sin(np.pi * alpha * (n + 1)) / np.pi
    powers = compute_exp(np.outer(n, np.log(np.linspace(1e-12, 1, TIME_INTERVALS + 1))))
    return np.log(np.maximum(coefficients @ powers, 1e-8)).astype(dtype)


@compile_kernel
def _interpolate_density(table: Array, rows: Array, columns: Array) -> Array:
    """Return the density, and the derivatives of its logarithm by row and by log(column).

    The interpolation is bilinear, at the fractional indices `rows` and each row of `columns`.
    """
    result, real = np.empty((3, *columns.shape), columns.dtype), columns.dtype.type
    for node in range(len(columns)):
        for n in range(len(rows)):
            row, column = rows[n], columns[node, n]
            top = np.uint32(min(max(int(row), 0), ALPHA_INTERVALS - 1))
            left = np.uint32(min(max(int(column), 0), TIME_INTERVALS - 1))
            left_slope = table[top + 1, left] - table[top, left]
            cross_term = table[top + 1, left + 1] - table[top, left + 1] - left_slope
            row_fraction, column_fraction = row - real(top), column - real(left)
            d_column = table[top, left + 1] - table[top, left] + row_fraction * cross_term
            result[0, node, n] = (
                table[top, left] + row_fraction * left_slope + column_fraction * d_column
            )
            result[1, node, n] = left_slope + column_fraction * cross_term
            result[2, node, n] = column * d_column
        for n in range(len(rows)):  # apart from the table lookups, which prevent SIMD
            result[0, node, n] = compute_exp(result[0, node, n])
    return result


@validate_arguments
@dataclass(frozen=True)
class CTRW(Propagator):
    """A continuous-time random walk, for alpha from 0.2 to 0.95.

    Its peak lags and its tail is long. `speed` and both `D` are per ``time**alpha``, as in the
    time-fractional advection-dispersion equation. `cloud` is the propagator in operational time.
    """

    cloud: Propagator = field(default=Normal(), repr=False)

    name = "a continuous-time random walk"
    parameters = (
        replace(ALPHA, bounds=(MIN_ALPHA, MAX_ALPHA), start=(0.6, 0.9)),
        replace(SPEED, per_time="alpha"),
        D_LONG,
        D_TRANS,
    )
    nodes = 16

    def density(self, along: Array, across: Array, age: Array, p: Values) -> Array:
        if not np.all((p["alpha"] >= MIN_ALPHA - 1e-6) & (p["alpha"] <= MAX_ALPHA + 1e-6)):
            raise ValueError(f"A CTRW needs an alpha from {MIN_ALPHA} to {MAX_ALPHA}.")
        # Not self.response: in a subclass, that may be computed from this method.
        return CTRW.response(self, along, across, age, p)["value"]

    def response(
        self, along: Array, across: Array, age: Array, p: Values, by: Collection[str] = ()
    ) -> Response:
        alpha, table = p["alpha"], _build_log_density_table(along.dtype)
        max_time = _compute_max_operational_time(alpha) * age**alpha
        window = self.cloud.window(along, across, 1e-9 * max_time, max_time, p)
        (rows,) = stack_broadcast(
            [(alpha - MIN_ALPHA) * ROWS_PER_ALPHA], window[0].shape, table.dtype
        )
        inner_by = [name for name in by if name not in ("age", "alpha")]

        def sum_clouds(rule: AgeRule) -> Response:
            columns = (rule.ages * (TIME_INTERVALS / max_time)).reshape(len(rule.ages), -1)
            terms = _interpolate_density(table, rows, columns).reshape(3, *rule.ages.shape)
            # `age` and `alpha` act only through the weights.
            slopes = {"row": terms[1], "log_column": terms[2]} if by else {}
            rule = rule.multiply_weights(terms[0], slopes)
            return self.cloud.sum_responses(along, across, rule, p, inner_by)

        integrals = integrate_over_age(sum_clouds, *window, 2 * self.cloud.nodes)
        response = {name: integral / max_time for name, integral in integrals.items()}
        if by:  # the chain rule, through log(max_time) and the row of the table
            d_log_max_time = -response["value"] - response["log_column"]
            log_max_time_slope = np.log(age * (1 - alpha) / (TAIL_CUTOFF * alpha))
            d_alpha = d_log_max_time * log_max_time_slope + response["row"] * ROWS_PER_ALPHA
            response |= {"age": d_log_max_time * alpha / age, "alpha": d_alpha}
        return {name: response[name] for name in ("value", *by)}

    def window(
        self, along: Array, across: Array, youngest: Array, oldest: Array, p: Values
    ) -> tuple[Array, Array]:
        # The window opens when the largest operational time reaches that of the first arrival.
        max_time = _compute_max_operational_time(p["alpha"]) * oldest ** p["alpha"]
        arrival_time, _ = self.cloud.window(along, across, 1e-9 * max_time, max_time, p)
        min_age = oldest * np.maximum((arrival_time / max_time) ** (1 / p["alpha"]), 1e-9)
        return np.maximum(youngest, min_age), oldest
