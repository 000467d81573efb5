"""95% intervals for the selected fit, joined with those of every fit that is about as good."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import fdtri, softmax

from helpers.arrays import Array
from helpers.plumes.field.criterion import (
    DECISIVE_MARGIN,
    compute_noise_penalty,
    compute_score,
    rank_fits,
)
from helpers.plumes.field.fit import Fit, refit_with_inflated_noise
from helpers.plumes.field.gaussian_process import NO_DISCREPANCY, infer_discrepancy
from helpers.plumes.field.noise import NOISE_PARAMETER_COUNT, NoiseFit, weight_readings
from helpers.plumes.field.settings import SearchSettings
from helpers.plumes.field.surface import Surface
from helpers.plumes.field.variants import Leaching
from helpers.plumes.field.well_effects import is_survey
from helpers.plumes.fitting.multistart import find_duplicate_solutions
from helpers.plumes.fitting.objective import compute_weighted_columns
from helpers.plumes.fitting.site import Site
from helpers.plumes.fitting.weighted import WeightedReadings

AIC_PENALTY = 2.0
GAIN_SPREAD_GRID = np.geomspace(1e-8, 0.5, 45)  # a log-uniform prior


def get_max_location_width(site: Site) -> float:
    """Return the widest interval that locates a source, in radii of the array.

    A survey's intervals rest on a linearised discrepancy, so they are trusted over a shorter range.
    """
    return 0.5 if is_survey(site) else 1.0


def build_surfaces(fits: Sequence[Fit], penalty: float, settings: SearchSettings) -> list[Surface]:
    """Return a chi-square `Surface` and its threshold, for the best fit and each alternative.

    `fits` and `penalty` are those of `select_model`. The first surface's fit is the one that is
    reported: `fits[0]`, with its sources ordered by mass and its error model corrected. The list is
    empty if there is no source.
    """
    if fits[0].count == 0:
        return []
    fit, site = fits[0], fits[0].problem.site
    if fit.discrepancy.is_significant and not is_survey(site):
        fit = refit_with_inflated_noise(fit, settings)
    fit, threshold = _correct_for_leverage(_reorder_sources(fit))
    weighted = weight_readings(site, fit.noise, censored_damping=0.0)
    # If the model fixes alpha, then that sets the unit of D_long and D_trans on every surface.
    reference_alpha = fit.problem.layout.known.get("alpha")
    best = Surface(fit, weighted, threshold, infer_discrepancy(fit), reference_alpha)
    surfaces = [best]

    # Physics too weak to be selected can still move the sources, so alternatives are scored by AIC.
    # Discrepancy inflates a difference of scores by the same factor as it does the penalty.
    inflation = penalty / compute_noise_penalty(site)
    aic_penalty = AIC_PENALTY * inflation
    for other in rank_fits(fits, aic_penalty):
        difference = compute_score(other, aic_penalty) - compute_score(fits[0], aic_penalty)
        deficit = max(difference, 0) / inflation
        # Another minimum of the same model is a discrete choice, which takes more to rule out.
        cutoff = max(0.9 * threshold, DECISIVE_MARGIN * (other.model == fit.model))
        if other.count == fit.count and deficit < cutoff:
            other = _reorder_sources(other, reference=fit)
            if not _is_duplicate(other, surfaces, settings.duplicate_distance):
                remaining = max(threshold - deficit, 0.1 * threshold)
                discrepancy = (
                    infer_discrepancy(other) if best.discrepancy.is_detected else NO_DISCREPANCY
                )
                surfaces.append(
                    replace(best, fit=other, threshold=remaining, discrepancy=discrepancy)
                )
    return surfaces


def _is_duplicate(fit: Fit, surfaces: Sequence[Surface], distance: float) -> bool:
    """Return whether one of the `surfaces` is at the same minimum of the same model as `fit`."""
    vectors = [surface.fit.vector for surface in surfaces if surface.fit.model == fit.model]
    first_rows = find_duplicate_solutions(fit.problem, np.array([*vectors, fit.vector]), distance)
    return first_rows[-1] < len(vectors)


def _reorder_sources(fit: Fit, reference: Fit | None = None) -> Fit:
    """Order the sources by mass, or to match `reference`, and wrap the direction likewise."""
    values, problem = dict(fit.values), fit.problem
    order = np.argsort(np.where(problem.is_position_known, -np.inf, -fit.masses), kind="stable")
    centre = 0.0
    if reference:
        locations = (np.vstack([each.values["x"], each.values["y"]]).T for each in (reference, fit))
        _, order = linear_sum_assignment(cdist(*locations))
        centre = reference.values["direction"].item()
    values["direction"] = (values["direction"] - centre + np.pi) % (2 * np.pi) - np.pi + centre
    for parameter in problem.layout.parameters:
        if parameter.per_source:
            values[parameter.name] = values[parameter.name][:, order]
    return Fit(problem, problem.to_vectors(values, 1)[0], fit.masses[order], fit.noise)


def _estimate_gain_spread(
    noise: NoiseFit, data: WeightedReadings, basis: Array, residual: Array
) -> float:
    """Return the posterior root mean square of the gain spread, by restricted likelihood (REML)."""
    plume, rows = data.weight * noise.plume, np.vstack([basis, residual])
    deviances = []
    for spread in GAIN_SPREAD_GRID:
        trial = replace(data, gain=spread * plume)
        products = trial.compute_products(rows)
        products[:-1, :-1] += 1e-12 * np.eye(len(basis))
        *pivots, residual_norm = np.diag(np.linalg.cholesky(products + 1e-9 * np.eye(len(rows))))
        deviances.append(residual_norm**2 + 2 * np.log(pivots).sum() + trial.log_determinant)
    return float(np.sqrt(softmax(-np.array(deviances) / 2) @ GAIN_SPREAD_GRID**2))


def _correct_for_leverage(fit: Fit) -> tuple[Fit, float]:
    """Return the fit with a corrected gain spread, and the chi-square threshold for 95%.

    Fitting the plume shrinks the residuals, so maximum likelihood underestimates both the noise
    and the spread of the gains.
    """
    problem, site = fit.problem, fit.problem.site
    data = weight_readings(site, fit.noise, censored_damping=0.0)
    _, (columns,) = compute_weighted_columns(problem, data, fit.vector[None], fit.masses[None])
    jacobian, residual = columns[:-1], columns[-1]
    jacobian = jacobian / (np.linalg.norm(jacobian, axis=1, keepdims=True) + 1e-100)
    jacobian = jacobian[np.r_[problem.layout.free, [True] * fit.count]]
    eigenvalues, eigenvectors = np.linalg.eigh(jacobian @ jacobian.T)
    is_nonzero = eigenvalues > 1e-10
    basis = (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).T @ jacobian

    spread = fit.noise.gain_spread
    if not is_survey(site):
        spread = max(_estimate_gain_spread(fit.noise, data, basis, residual), spread)
    # A reading's leverage is both its influence and the fraction of its noise that is absorbed.
    leverage = np.sum(basis**2, axis=0)
    absorbed_fraction = min(leverage @ leverage / leverage.sum(), 0.8)
    degrees_of_freedom = site.uncensored_count - problem.parameter_count - NOISE_PARAMETER_COUNT
    threshold = fdtri(1, degrees_of_freedom, 0.95) / (1 - absorbed_fraction)
    return replace(fit, noise=replace(fit.noise, gain_spread=spread)), float(threshold)


def _list_comparable_labels(best: Surface, other: Surface) -> list[str]:
    """Return the quantities that have the same dimension and meaning on both surfaces."""
    is_same_kind = other.fit.model.kind == best.fit.model.kind
    return [
        label
        for label, (parameter, *_) in other.quantities.items()
        if label in best.quantities
        and parameter.per_time == best.quantities[label].parameter.per_time
        and (is_same_kind or parameter.name not in ("strength", "release_time"))
    ]


def _flag_undetermined(table: pd.DataFrame, surface: Surface) -> list[bool]:
    """Return, for each row of `table`, whether its interval is too wide to be informative."""
    site = surface.fit.problem.site
    max_widths = {
        "alpha": 1,
        "direction": 90,
        "x": get_max_location_width(site) * site.units.length,
        "y": get_max_location_width(site) * site.units.length,
        "release_time": site.units.time * (1 + np.abs(surface.fit.values["release_time"]).max()),
    }
    parameters = (quantity.parameter for quantity in surface.quantities.values())
    return [
        high - low >= max_widths.get(each.name, np.inf) or (each.transform == "log" and low == 0)
        for each, low, high in zip(parameters, table["low"], table["high"], strict=True)
    ]


def _list_untraceable_labels(table: pd.DataFrame, fit: Fit) -> list[str]:
    """Return the coordinates of each spill whose cloud may have drifted for any length of time.

    A spill lies upstream of its cloud by speed * age. A profile can miss that this is unbounded,
    since at a fitted speed of 0 the location does not change with the age.
    """
    is_leak = fit.model.release.is_continuous or isinstance(fit.model.propagator, Leaching)
    if is_leak or table.loc["speed", "high"] == 0:
        return []
    widths = (table["high"] - table["low"]).to_dict()
    return [
        f"{axis}_{number}"
        for number in np.flatnonzero(~fit.problem.is_position_known) + 1
        if np.isinf(widths.get(f"release_time_{number}", widths.get("release_time", 0)))
        for axis in "xy"
    ]


def compute_intervals(surfaces: Sequence[Surface]) -> pd.DataFrame:
    """Join the profile intervals of the first surface with the linearised ones of the others.

    Returns
    -------
    pandas.DataFrame
        By parameter: ``estimate``, ``low``, ``high``, and whether it is ``undetermined``.
    """
    if not surfaces:
        table = pd.DataFrame(columns=["estimate", "low", "high"], dtype=float)
        return table.assign(undetermined=False).rename_axis("parameter")
    best, *alternatives = surfaces
    table, release = best.compute_limits(linearized=False), best.fit.model.release
    for other in alternatives:
        labels = _list_comparable_labels(best, other)
        limits = other.compute_limits(linearized=True).loc[labels]
        table.loc[labels, "low"] = np.minimum(table.loc[labels, "low"], limits["low"])
        table.loc[labels, "high"] = np.maximum(table.loc[labels, "high"], limits["high"])
    if "direction" in best.fit.problem.layout.varying_names:
        estimate, *ends = table.loc["direction"]
        offsets = np.clip(np.subtract(ends, estimate), -180, 180)
        if table.loc["speed", "low"] <= 0 and not release.is_continuous:
            offsets = np.array([-180, 180])  # a cloud that may be at rest has no direction
        table.loc["direction", ["low", "high"]] = estimate + offsets
    table.loc[_list_untraceable_labels(table, best.fit), ["low", "high"]] = -np.inf, np.inf
    # A strength is a mass per duration or area, so it is unbounded if that extent may be zero.
    for number in range(1, best.fit.count + 1):
        if any(table.loc[f"{extent.name}_{number}", "low"] == 0 for extent in release.extents):
            table.loc[f"strength_{number}", "high"] = np.inf
    return table.assign(undetermined=_flag_undetermined(table, best)).rename_axis("parameter")
