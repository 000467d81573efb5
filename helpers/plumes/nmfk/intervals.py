"""The scan's intervals. Its fit weights all readings alike, so they use sandwich errors."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

from helpers.arrays import Array
from helpers.inference.fisher import sandwich_errors, sensitivities
from helpers.inference.residuals import improvement
from helpers.inference.validation import validate_arguments
from helpers.plumes.fitting.multistart import DUPLICATE_DISTANCE, find_duplicate_positions
from helpers.plumes.fitting.site import EXACT_FIT_ERROR, Site
from helpers.plumes.fitting.weighted import compute_relative_residuals, weight_uniformly
from helpers.plumes.nmfk.restarts import Restarts
from helpers.plumes.physics.model import Model
from helpers.plumes.physics.plume import Plume

Z_95 = 1.96
MAX_ERROR_RATIO = 1.2  # restarts with a larger error, relative to the best, are not worth testing


@validate_arguments
def match_sources(plume: Plume, reference: Plume) -> Plume:
    """Return `plume` with its sources in the order of their nearest counterparts in `reference`."""
    if len(plume.sources) != len(reference.sources):
        raise ValueError("Only plumes with the same number of sources can be matched.")
    positions = ([(source.x, source.y) for source in each.sources] for each in (reference, plume))
    order = linear_sum_assignment(cdist(*positions))[1]
    return replace(plume, sources=tuple(plume.sources[index] for index in order))


def _find_equivalent_minima(site: Site, restarts: Restarts) -> list[tuple[Plume, float]]:
    """Return the minima within the 95% likelihood-ratio limit of the best, and their statistics."""
    values, errors = weight_uniformly(site).target, np.maximum(restarts.errors, EXACT_FIT_ERROR)
    best = values + compute_relative_residuals(site, restarts.best)
    plumes = restarts.plumes[: np.searchsorted(errors, MAX_ERROR_RATIO * errors[0])]
    positions = np.array([[(source.x, source.y) for source in plume.sources] for plume in plumes])
    first_rows = find_duplicate_positions(positions, DUPLICATE_DISTANCE * site.units.length)
    minima = []
    for plume in (plumes[row] for row in np.unique(first_rows)):
        chi_square = improvement(values, values + compute_relative_residuals(site, plume), best)
        if chi_square < Z_95**2:
            minima.append((match_sources(plume, restarts.best), chi_square))
    return minima


def compute_intervals(site: Site, model: Model, restarts: Restarts) -> pd.DataFrame:
    """Return the best fit and 95% intervals, which span every minimum that fits as well."""
    plume = restarts.best
    estimate = plume.parameters()
    base_names = estimate.index.str.replace(r"_\d+$", "", regex=True)
    declared = {each.name: each for each in model.parameters}
    lower_limits, upper_limits = np.array([model.get_limits(name) for name in base_names]).T
    scales = estimate.to_numpy().copy()
    for index, name in enumerate(base_names):
        if name in declared and declared[name].transform != "log":
            scales[index] = site.units.get_scale(declared[name], estimate)
    scales[scales == 0] = 1.0
    free = ~estimate.index.isin([*site.known, *model.propagator.held])

    def compute_residuals(values: Array) -> Array:
        allowed = np.clip(values, lower_limits[free], upper_limits[free])
        changes = dict(zip(estimate.index[free], allowed, strict=True))
        return compute_relative_residuals(site, plume.with_parameters(changes))

    jacobian = sensitivities(compute_residuals, estimate[free], scales[free])
    noise = np.hypot(
        compute_relative_residuals(site, plume), EXACT_FIT_ERROR / np.sqrt(len(jacobian))
    )
    errors = np.zeros(len(estimate))
    # Student's t with Satterthwaite's degrees of freedom, since a few readings hold most noise.
    degrees_of_freedom = min(np.sum(noise**2) ** 2 / np.sum(noise**4), len(noise) - free.sum())
    errors[free] = sandwich_errors(jacobian, noise) * stdtrit(degrees_of_freedom, 0.975) / Z_95

    angle = base_names == "direction"
    below, above = np.zeros((2, len(estimate)))
    for minimum, chi_square in _find_equivalent_minima(site, restarts):
        shift = (minimum.parameters() - estimate).to_numpy()
        shift = np.where(angle, (shift + 180) % 360 - 180, shift)
        half_width = errors * np.sqrt(Z_95**2 - chi_square)
        below, above = np.minimum(below, shift - half_width), np.maximum(above, shift + half_width)
    limit = np.where(angle, 180, np.inf)
    low = np.maximum(estimate + np.maximum(below, -limit), lower_limits)
    high = np.minimum(estimate + np.minimum(above, limit), upper_limits)
    return pd.DataFrame({"estimate": estimate, "low": low, "high": high})
