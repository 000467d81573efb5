"""95% intervals, by Laplace's approximation around each fit that is nearly as good as the best."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import approx_fprime, linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import ndtri, softmax

from helpers.arrays import Array
from helpers.plumes.field.heterogeneous.fit import FlowFit
from helpers.plumes.field.heterogeneous.posterior import Hyperparameters

# Laplace's approximation linearises about one flow field, and is too narrow: Chapter 19 measures
# by how much. This factor is a judgement, checked by the coverage on simulated aquifers.
INFLATION = 1.4
Z_95 = float(ndtri(0.975))
DRAW_COUNT = 8000
SCORE_TEMPERATURE = 2.0  # the scores are approximate, so they are softened before they are weights


def draw_offsets(fit: FlowFit, size: int, rng: np.random.Generator, width: int) -> Array:
    """Draw deviations of the vector's first `width` entries from the inflated posterior."""
    root = (fit.covariance_root * fit.prior[1][:, None])[:width]
    # A square root with only `width` columns needs fewer random numbers.
    return INFLATION * rng.standard_normal((size, width)) @ np.linalg.qr(root.T, mode="r")


def _tabulate_vectors(fit: FlowFit, vectors: Array, order: np.ndarray) -> pd.DataFrame:
    """Return a column for each parameter in the user's units, with the sources in this `order`."""
    problem, masses = fit.problem, fit.parameterization.slices["log_mass"]
    low, high = (bound[: masses.start] for bound in fit.parameterization.bounds)
    values = problem.to_user_units(
        vectors[:, : masses.start].clip(low, high), np.exp(vectors[:, masses])
    )
    per_source = [each.name for each in problem.layout.parameters if each.per_source]
    per_source.insert(2, "strength")
    columns = {name: value[:, 0] for name, value in values.items() if name not in per_source}
    for number, index in enumerate(order, start=1):
        columns |= {f"{name}_{number}": values[name][:, index] for name in per_source}
    return pd.DataFrame(columns)


def draw_parameters(
    best: FlowFit, fits: Sequence[FlowFit], rng: np.random.Generator
) -> pd.DataFrame:
    """Draw from the `fits` with the free and fixed sources of `best`, by their evidence.

    `best` replaces the first of `fits`, and is the first row. An entry is NaN if it has another
    meaning in its fit.
    """
    is_known = best.problem.is_position_known
    fits = [fit for fit in fits if np.array_equal(fit.problem.is_position_known, is_known)]
    weights = softmax(-np.array([fit.penalized_score for fit in fits]) / (2 * SCORE_TEMPERATURE))
    order = np.argsort(np.where(is_known, -np.inf, -best.scenario.mass), kind="stable")
    locations = np.column_stack([best.scenario.x, best.scenario.y])[order]
    tables = [_tabulate_vectors(best, best.vector[None], order)]
    for fit, size in zip(
        [best, *fits[1:]], np.round(DRAW_COUNT * weights).astype(int), strict=True
    ):
        _, order = linear_sum_assignment(cdist(locations, np.c_[fit.scenario.x, fit.scenario.y]))
        width = fit.parameterization.slices["log_mass"].stop
        table = _tabulate_vectors(
            fit, fit.vector[:width] + draw_offsets(fit, size, rng, width), order
        )
        if fit.problem.model.kind != best.problem.model.kind:
            table = table.drop(columns=table.filter(regex="^(strength|release_time)").columns)
        tables.append(table.assign(decay=table.get("decay", 0.0)))
    draws = pd.concat(tables, ignore_index=True)[tables[0].columns]
    if "direction" not in best.problem.site.known:
        centre = (draws["direction"].iloc[0] + 180) % 360 - 180
        draws["direction"] = centre + (draws["direction"] - centre + 180) % 360 - 180
    return draws


def _compute_hyperparameter_limits(fit: FlowFit) -> Array:
    """Return rows of estimate, low and high, from the Fisher information of the evidence."""
    well_count = fit.problem.site.well_count

    def compute_log_variances(offsets: Array) -> Array:
        return np.log(Hyperparameters.from_offsets(offsets).compute_variances(well_count))

    offsets = fit.hyperparameters.to_offsets()
    slopes = approx_fprime(offsets, compute_log_variances, 1e-5)
    root = fit.covariance_root[-len(slopes) :]
    resolution = np.eye(len(root)) - root @ root.T
    information = slopes.T @ resolution**2 @ slopes / 2 + np.eye(len(offsets))
    half_widths = INFLATION * Z_95 * np.sqrt(np.diag(np.linalg.inv(information)))
    return np.array([Hyperparameters.from_offsets(offsets + s * half_widths) for s in (0, -1, 1)])


def compute_intervals(fit: FlowFit, draws: pd.DataFrame) -> pd.DataFrame:
    """Return, by parameter: ``estimate``, ``low``, ``high`` and whether it is ``undetermined``."""
    estimate, (low, high) = draws.iloc[0], draws.quantile([0.025, 0.975]).to_numpy()
    table = pd.DataFrame(
        {"estimate": estimate, "low": estimate.clip(upper=low), "high": estimate.clip(high)}
    )
    limits = _compute_hyperparameter_limits(fit)
    table.loc["log_K_variance"] = limits[:, 0]
    table.loc["correlation_length"] = limits[:, 1] * fit.problem.site.units.length
    # As for a uniform flow, the order is the aquifer, the sources, and a shared release time.
    ranks = table.index.str.contains(r"_\d+$") + 2 * (table.index == "release_time")
    table = table.iloc[np.argsort(ranks, kind="stable")]
    return table.assign(undetermined=False).rename_axis("parameter")
