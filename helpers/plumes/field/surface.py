"""The chi-square around one fit, from which intervals and forecasts are computed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from helpers.arrays import Array
from helpers.inference.marquardt import Quadratic
from helpers.inference.parameters import Parameter
from helpers.inference.profiles import (
    compute_covariance,
    compute_profile_limits,
    differentiate_quantities,
)
from helpers.plumes.field.fit import Fit
from helpers.plumes.field.gaussian_process import DiscrepancyPosterior
from helpers.plumes.field.well_effects import is_survey
from helpers.plumes.fitting.objective import compute_concentrations, compute_products
from helpers.plumes.fitting.problem import MEDIUM
from helpers.plumes.fitting.weighted import WeightedReadings

PROFILE_SAMPLE_SIZE = 2000
STRENGTH = Parameter("strength", (1e-12, 1e12), (1.0, 1.0), transform="log", per_source=True)


class Quantity(NamedTuple):
    """A row of the summary. `estimate` is in the user's units, in which a scaled 1 is `unit`."""

    parameter: Parameter
    source_index: int
    estimate: float
    unit: float


@dataclass(frozen=True, eq=False)
class Surface:
    """The chi-square as a function of a *point*: a fit's vector, followed by its masses.

    Attributes
    ----------
    fit
        The minimum.
    weighted
        The readings with their weights.
    threshold
        The increase in chi-square at the edge of the confidence region.
    discrepancy
        The smooth discrepancy that the intervals allow for.
    reference_alpha
        If given, a parameter per time**alpha is converted to one per time**reference_alpha, with
        the same effect at the age of the strongest signal.
    """

    fit: Fit
    weighted: WeightedReadings
    threshold: float
    discrepancy: DiscrepancyPosterior
    reference_alpha: float | None = None

    @cached_property
    def point(self) -> Array:
        """The point of the fit."""
        return np.r_[self.fit.vector, np.clip(self.fit.masses, *STRENGTH.bounds)]

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The lower and the upper bounds of a point."""
        (low, high), (min_mass, max_mass) = self.fit.problem.layout.bounds, STRENGTH.bounds
        return np.r_[low, [min_mass] * self.fit.count], np.r_[high, [max_mass] * self.fit.count]

    @cached_property
    def sample(self) -> WeightedReadings:
        """A subsample with the fitted plume as its target, so that its minimum is at the fit."""
        fit, weighted = self.fit, self.weighted
        plume = compute_concentrations(fit.problem, weighted, fit.vector, fit.masses)
        return replace(weighted, target=weighted.weight * plume).subsample(PROFILE_SAMPLE_SIZE)

    @cached_property
    def curvature(self) -> Array:
        """The Gauss-Newton matrix J'J at the fit."""
        return self.evaluate(self.point[None]).curvature[0]

    @cached_property
    def covariance(self) -> Array:
        """The covariance matrix of the point."""
        return compute_covariance(self.curvature, np.less(*self.bounds))

    def _split_points(self, points: Array) -> list[Array]:
        """Return the vectors and the masses."""
        return np.split(points, [len(self.fit.vector)], axis=-1)

    def _to_user_units(self, points: Array) -> dict[str, Array]:
        """Return the parameters at each point by name, in the units of the readings."""
        problem = self.fit.problem
        values = problem.to_user_units(*self._split_points(points))
        if self.reference_alpha is not None:
            factor = problem.site.units.time ** (values["alpha"] - self.reference_alpha)
            for name, parameter in problem.model.medium_parameters.items():
                if parameter.per_time == "alpha" and name not in problem.site.known:
                    values[name] = values[name] * factor
        return values

    def evaluate(self, points: Array) -> Quadratic:
        """Return the chi-square, its gradient and its curvature at each point."""
        vectors, masses = self._split_points(points)
        _, products = compute_products(self.fit.problem, self.sample, vectors, masses)
        return Quadratic(products[:, -1, -1], products[:, :-1, -1], products[:, :-1, :-1], masses)

    def evaluate_linearized(self, points: Array) -> Quadratic:
        """Approximate :meth:`evaluate` by the model linearised at the fit, which is far cheaper."""
        steps = points - self.point
        gradient, curvature = steps @ self.curvature, np.tile(self.curvature, (len(steps), 1, 1))
        return Quadratic(np.sum(gradient * steps, axis=1), gradient, curvature, steps)

    @cached_property
    def quantities(self) -> dict[str, Quantity]:
        """The rows of the summary by label: the medium, each source, then a shared release time."""
        problem, model = self.fit.problem, self.fit.model
        values = self._to_user_units(self.point)
        parameters = {each.name: each for each in model.parameters} | {"strength": STRENGTH}
        names = dict.fromkeys([*MEDIUM, "x", "y", "strength", *parameters])
        rows = [(name, name, 0) for name in names if name in model.medium_parameters]
        for index in range(problem.count):
            rows += [(f"{n}_{index + 1}", n, index) for n in names if parameters[n].per_source]
        if "release_time" in problem.layout.varying_names and not model.staggered:
            rows.append(("release_time", "release_time", 0))
        quantities = {}
        for label, name, index in rows:
            unit = float(np.squeeze(problem.site.units.get_scale(parameters[name], values)))
            quantities[label] = Quantity(parameters[name], index, values[name][index], unit)
        return quantities

    def compute_quantities(self, points: Array) -> Array:
        """Return the quantities at each point, scaled and transformed as for the solver."""
        values = self._to_user_units(points)
        columns = [
            parameter.to_coordinate(values[parameter.name][..., index] / unit)
            for parameter, index, _, unit in self.quantities.values()
        ]
        return np.stack(columns, axis=-1)

    @cached_property
    def gradients(self) -> Array:
        """The derivatives of the quantities (columns) with respect to the point."""
        return differentiate_quantities(self.compute_quantities, self.point[None])[1][0]

    @cached_property
    def is_location(self) -> np.ndarray:
        """Which quantities are x_1, y_1, x_2 and so on."""
        return np.array([label.startswith(("x_", "y_")) for label in self.quantities])

    def compute_limits(self, linearized: bool) -> pd.DataFrame:
        """Return each quantity's ``estimate``, ``low`` and ``high``.

        The limits are those of the profile likelihood. They are then widened by the root of the
        ratio of the mean square error to the variance.
        """
        objective = self.evaluate_linearized if linearized else self.evaluate
        profile_limits = compute_profile_limits(
            objective, self.point, self.bounds, self.threshold, self.compute_quantities
        )
        centres = self.compute_quantities(self.point)
        variances, square_biases = (
            np.abs(np.sum(self.gradients * np.dot(matrix, self.gradients), axis=0))
            for matrix in (self.covariance, self.discrepancy.bias_covariance)
        )
        # A survey cannot tell discrepancy from noise, so its locations always allow for one.
        is_always_widened = self.is_location & is_survey(self.fit.problem.site)
        is_widened = is_always_widened | self.discrepancy.is_detected
        factors = np.sqrt(1 + is_widened * square_biases / (variances + 1e-300))
        limits = centres + factors * (np.array(profile_limits) - centres)
        rows = {}
        for label, coordinates in zip(self.quantities, limits.T, strict=True):
            parameter, _, estimate, unit = self.quantities[label]
            if parameter.transform == "square":
                coordinates = np.maximum(coordinates, 0)
            with np.errstate(over="ignore"):
                low, high = np.clip(parameter.to_value(coordinates) * unit, *parameter.limits)
            if label in self.fit.problem.layout.known:
                low = high = estimate
            rows[label] = estimate, min(low, estimate), max(high, estimate)
        return pd.DataFrame(rows, index=["estimate", "low", "high"]).T

    def compute_location_correlations(self) -> Array:
        """Return the correlation of x and y for each source."""
        gradients = self.gradients[:, self.is_location]
        covariance = gradients.T @ self.covariance @ gradients
        x_variances, y_variances = np.diag(covariance).reshape(-1, 2).T
        return np.diag(covariance, 1)[::2] / np.sqrt(np.abs(x_variances * y_variances) + 1e-300)
