"""The parameters of a heterogeneous fit, their priors, and the readings that they predict.

A vector holds the entries of the uniform `Problem`, the logarithm of each mass, the variance of a
source's mass about its centre, the coupling of dispersion to the flow, the background, a gain for
each well, and the mode amplitudes.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.plumes.field.heterogeneous.adjoint import (
    differentiate_by_modes,
    sample_adjoint,
    solve_adjoint,
)
from helpers.plumes.field.heterogeneous.stream_function import (
    MODE_COUNT,
    compute_prior_variances,
    is_inside,
)
from helpers.plumes.field.heterogeneous.transport import (
    Points,
    Scenario,
    build_grid,
    compute_plume,
    sample_plume,
    solve_forward,
)
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.physics.plume import to_flow_frame

MAX_NODE_UPDATES = 2_500_000  # in one run; a typical site needs a tenth of that
MAX_SNAPSHOT_COUNT = 150
# These do not alter the adjoint solution, so their derivatives need no further run.
SOURCE_PARAMETERS = ("x", "y", "release_time", "duration", "log_mass", "source_variance")
# The mean and standard deviation of each Gaussian prior, in the solver's scaled coordinates. They
# are weak: the dispersivities, for instance, are 5% and 1% of the radius to within a factor of 7.
PRIORS = {
    "speed": (1.0, 1.0),
    "direction": (0.0, 10.0),
    "D_long": (np.log(0.05), 1.0),
    "D_trans": (np.log(0.01), 1.0),
    "decay": (0.0, 1.0),
    "x": (0.0, 1.0),
    "y": (0.0, 1.0),
    "duration": (0.0, 1.0),
    "release_time": (0.0, 1.0),
    "log_mass": (np.log(0.2), 2.0),
    "source_variance": (0.0, 0.04**2),
    "coupling": (0.5, 0.5),
}
# Of the finite differences
STEPS = {name: min(0.02 * deviation, 1e-3) for name, (_, deviation) in PRIORS.items()}
HYPERPRIOR_DEVIATIONS = np.array([1.5, 0.7, 1.0, 1.3])


class Hyperparameters(NamedTuple):
    """The Matérn covariance of ln K, and the standard deviation of the wells' gains."""

    variance: float = 0.3
    correlation_length: float = 0.25
    smoothness: float = 2.0
    gain_spread: float = 0.03

    def compute_variances(self, well_count: int) -> Array:
        """Return the prior variances of the gains and then of the amplitudes."""
        gain_variances = np.full(well_count, self.gain_spread**2)
        return np.concatenate([gain_variances, compute_prior_variances(*self[:3])])

    def to_offsets(self) -> Array:
        """Return the logarithms, in standard deviations of their prior about the defaults."""
        return np.log(np.divide(self, Hyperparameters())) / HYPERPRIOR_DEVIATIONS

    @staticmethod
    def from_offsets(offsets: Array) -> "Hyperparameters":
        """Invert `to_offsets`."""
        return Hyperparameters(*np.exp(offsets * HYPERPRIOR_DEVIATIONS) * Hyperparameters())


@dataclass(frozen=True, eq=False)
class Parameterization:
    """The mapping from vectors to concentrations, for one `problem` and one grid `spacing`."""

    problem: Problem
    spacing: Array

    @cached_property
    def slices(self) -> dict[str, slice]:
        """The slice of the vector that holds each parameter, by name."""
        layout = self.problem.layout
        width = len(layout.entries)
        sizes = {
            "log_mass": self.problem.count,
            "source_variance": 1,
            "coupling": 1,
            "background": 1,
            "gain": self.problem.site.well_count,
            "amplitude": MODE_COUNT,
        }
        ranges = pairwise(accumulate(sizes.values(), initial=width))
        shared = {
            name: slice(*part.indices(width)) for name, part in layout.parameter_slices.items()
        }
        return shared | {name: slice(*ends) for name, ends in zip(sizes, ranges, strict=True)}

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        low, high = np.outer([-1, 1], np.full(self.slices["amplitude"].stop, np.inf))
        width = len(self.problem.layout.entries)
        low[:width], high[:width] = self.problem.layout.bounds
        low[self.slices["source_variance"]] = low[self.slices["coupling"]] = 0
        high[self.slices["coupling"]] = 1
        return low, high

    @cached_property
    def points(self) -> Points:
        """The readings' locations and times."""
        site = self.problem.site
        return Points.from_rows(site.x, site.y, site.t)

    def build_prior(self, hyperparameters: Hyperparameters) -> tuple[Array, Array]:
        """Return the mean and the standard deviation of each entry. A known one has no spread."""
        low, high = self.bounds
        means, deviations = np.zeros((2, len(low)))
        for name, entries in self.slices.items():
            means[entries], deviations[entries] = PRIORS.get(name, (0.0, 0.0))
        # The background is at most the level of the low readings. A non-detect counts as a tenth of
        # its limit, or a background below the limit would be fitted to the noise of the tails.
        site = self.problem.site
        levels = np.abs(site.value) * np.where(site.censored, 0.1, 1)
        deviations[self.slices["background"]] = np.quantile(levels, 0.1)
        variances = hyperparameters.compute_variances(site.well_count)
        deviations[-len(variances) :] = np.sqrt(variances)
        return np.where(low < high, means, low), deviations * (low < high)

    def to_scenario(self, vector: Array) -> Scenario:
        problem = self.problem
        defaults = {"decay": 0.0, "duration": np.inf if problem.model.release.is_ongoing else 0.0}
        values = defaults | problem.to_values(vector[: len(problem.layout.entries)])
        fields: dict[str, Any] = {}
        for name in ("speed", "direction", "D_long", "D_trans", "decay"):
            fields[name] = np.asarray(values[name]).item()
        for name in ("x", "y", "release_time", "duration"):
            fields[name] = values[name] + np.zeros(problem.count)
        return Scenario(
            **fields,
            mass=np.exp(vector[self.slices["log_mass"]]),
            source_variance=vector[self.slices["source_variance"]].item(),
            coupling=vector[self.slices["coupling"]].item(),
            amplitudes=vector[self.slices["amplitude"]],
        )

    def compute_readings(self, vector: Array) -> Array | None:
        """Return the expected readings; or None if a source is beyond the modes, or too costly."""
        scenario = self.to_scenario(vector)
        if not is_inside(*to_flow_frame(scenario.x, scenario.y, scenario.direction)).all():
            return None
        grid = build_grid(scenario, self.points, self.spacing)
        if grid.node_update_count > MAX_NODE_UPDATES or len(grid.ages) > MAX_SNAPSHOT_COUNT:
            return None
        return self._apply_well_effects(vector, compute_plume(scenario, grid, self.points))

    def linearize_plume(self, vector: Array, points: Points) -> tuple[Array, Array]:
        """Return the concentration at `points`, and its Jacobian with a row for each."""
        scenario = self.to_scenario(vector)
        grid = build_grid(scenario, points, self.spacing)
        responses, adjoint = solve_forward(scenario, grid), solve_adjoint(scenario, grid, points)
        plume = sample_plume(scenario, grid, responses, points)
        jacobian = np.zeros((len(points.t), len(vector)))
        jacobian[:, self.slices["amplitude"]] = differentiate_by_modes(
            scenario, grid, responses, adjoint, points
        )

        def perturb_scenario(name: str, fraction: float) -> Scenario:
            perturbed = vector.copy()
            perturbed[self.slices[name]] += fraction * STEPS[name]
            return self.to_scenario(perturbed)

        varying = {*self.problem.layout.varying_names, "log_mass", "source_variance", "coupling"}
        for name in varying.difference(SOURCE_PARAMETERS):
            change = compute_plume(perturb_scenario(name, 1), grid, points) - plume
            jacobian[:, self.slices[name]] = change[:, None] / STEPS[name]
        # The sources add, so one perturbation gives the derivative for each. Location and release
        # time are nearly collinear, so they need central differences.
        names = [name for name in SOURCE_PARAMETERS if name in varying]
        scenarios = [perturb_scenario(name, half) for name in names for half in (0.5, -0.5)]
        parts = sample_adjoint(scenarios, grid, adjoint, points)
        for name, changes in zip(names, parts[::2] - parts[1::2], strict=True):
            columns = jacobian[:, self.slices[name]].T  # a view, with one row if they share `name`
            columns[:] = changes.reshape(len(columns), -1, len(plume)).sum(axis=1) / STEPS[name]
        return plume, jacobian

    def linearize_readings(self, vector: Array) -> tuple[Array, Array]:
        """Return the expected readings, and their Jacobian with a row for each."""
        well = self.problem.site.well
        plume, jacobian = self.linearize_plume(vector, self.points)
        jacobian[np.arange(len(well)), self.slices["gain"].start + well] = plume
        jacobian *= np.exp(vector[self.slices["gain"]])[well, None]
        jacobian[:, self.slices["background"]] = 1
        return self._apply_well_effects(vector, plume), jacobian

    def _apply_well_effects(self, vector: Array, plume: Array) -> Array:
        gains = vector[self.slices["gain"]][self.problem.site.well]
        return vector[self.slices["background"]] + np.exp(gains) * plume

    def to_vector(self, scenario: Scenario, well_effects: Array) -> Array:
        """Invert `to_scenario`. `well_effects` are the background and the gains."""
        values = {name: np.atleast_1d(value)[None] for name, value in vars(scenario).items()}
        if not self.problem.model.staggered:
            values["release_time"] = values["release_time"].mean(keepdims=True)
        (head,) = self.problem.to_vectors(values, 1)
        scalars = scenario.source_variance, scenario.coupling
        return np.r_[head, np.log(scenario.mass), scalars, well_effects, scenario.amplitudes]
