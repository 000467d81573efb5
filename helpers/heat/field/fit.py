"""A maximum of the marginal likelihood, and the quantities that derive from it."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.heat.equation import ScaledEquation
from helpers.heat.field.deviance import Deviance
from helpers.heat.field.intervals import compute_deviance_threshold, compute_half_widths
from helpers.heat.field.likelihood import DRIFT, FINITE_DIFFERENCE_STEP, NOISE
from helpers.heat.field.posterior import Posterior


class ErrorSizes(NamedTuple):
    """The fitted standard deviation of each kind of sensor error, in scaled units."""

    noise: float
    drift: float
    offset: float
    displacement: float
    response: float


@dataclass(frozen=True, eq=False)
class Fit:
    """A minimum of the deviance, in the record's scaled units. Its properties are computed lazily.

    Attributes
    ----------
    optimum
        The equation's parameters, followed by the hyperparameters.
    preliminary_optimum
        For a fit with displacements, lags and gains, the optimum without them.
    with_flow
        If the speed was fixed at 0 between held ends, the deviance in which it is free.
    refinement_shift
        The change in the equation's parameters with a finer basis.
    """

    deviance: Deviance
    optimum: Array
    preliminary_optimum: Array = field(default_factory=lambda: np.empty(0))
    with_flow: Deviance | None = None
    refinement_shift: Array = field(default_factory=lambda: np.zeros(1))

    @property
    def model(self) -> ScaledEquation:
        return self.deviance.likelihood.model

    @property
    def parameters(self) -> Array:
        return self.optimum[: self.deviance.likelihood.parameter_count]

    @property
    def diffusivity(self) -> float:
        """The estimate, in the user's units."""
        return self.model.to_user_values(self.parameters)["diffusivity"].item()

    @property
    def cost(self) -> float:
        return float(self.deviance.evaluate_at(self.optimum).cost)

    @cached_property
    def posterior(self) -> Posterior:
        return self.deviance.compute_posterior(self.optimum)

    @cached_property
    def residuals(self) -> Array:
        """The readings minus the solution and the sensor effects, which leaves noise and drift."""
        return self.posterior.compute_residuals()

    @cached_property
    def _sensor_errors(self) -> Array:
        return self.deviance.likelihood.effects.columns @ self.posterior.sensor_means

    @property
    def solution(self) -> Array:
        """The fitted solution of the equation at each reading."""
        return self.model.record.value - self.residuals - self._sensor_errors

    @cached_property
    def projector(self) -> Posterior:
        """The posterior whose `remove_basis_fit` leaves only what no solution can explain.

        With the fitted prior, it would also leave the part of a solution that the prior shrinks.
        """
        if (likelihood := self.deviance.likelihood).basis.is_exact:
            with suppress(np.linalg.LinAlgError):  # too ill-conditioned, so shrinkage is negligible
                return likelihood.widen_prior(factor=100).compute_posterior(self.optimum)
        return self.posterior

    @cached_property
    def sensitivities(self) -> Array:
        """The solution's derivative by each parameter, less what the basis can imitate."""
        basis, count = self.deviance.likelihood.basis, len(self.parameters)
        steps = FINITE_DIFFERENCE_STEP * np.maximum(np.abs(self.parameters), 1)
        designs = basis.build_designs(self.parameters + steps * np.eye(count + 1, count, -1))
        solutions = np.empty((count + 1, len(self.model.record.t)))
        for rows, design, z in zip(
            basis.window_rows, designs, self.posterior.basis_means, strict=True
        ):
            solutions[:, rows] = design.compute_solutions(z)
        return self.projector.remove_basis_fit((solutions[1:] - solutions[0]).T / steps)

    @cached_property
    def sensor_effects(self) -> Array:
        """What the displacements, lags and gains add to each reading."""
        return self.model.record.subtract_sensor_means(self._sensor_errors)

    @cached_property
    def total_error(self) -> float:
        """The standard deviation of all the errors but the offsets."""
        return float(np.linalg.norm([*self.error_sizes[:2], self.sensor_effects.std()]))

    @cached_property
    def error_sizes(self) -> ErrorSizes:
        likelihood = self.deviance.likelihood
        hyperparameters = self.optimum[likelihood.parameter_count :]
        total, inflation = np.exp(hyperparameters[[NOISE, DRIFT]])
        noise, drift = total * np.sqrt([1 / inflation, 1 - 1 / inflation])
        offset = likelihood.compute_effect_sds(hyperparameters)[0]
        sizes = noise, drift, offset, *likelihood.compute_relative_sds(hyperparameters)
        return ErrorSizes(*map(float, sizes))

    @cached_property
    def standard_errors(self) -> Array:
        return np.sqrt(np.abs(self.deviance.compute_parameter_covariance(self.optimum).diagonal()))

    @property
    def relative_error(self) -> float:
        """The standard error of the diffusivity's logarithm."""
        return self.standard_errors[self.model.get_index("diffusivity")]

    @property
    def bound_z_scores(self) -> Array:
        """For each parameter on a bound, the standard errors by which its optimum lies beyond."""
        (low, high), gradient = (
            self.deviance.bounds,
            self.deviance.evaluate_at(self.optimum).gradient,
        )
        outward_slopes = gradient * (1.0 * (self.optimum <= low) - (self.optimum >= high))
        return outward_slopes[: len(self.parameters)] * self.standard_errors

    @cached_property
    def deviance_threshold(self) -> float:
        return compute_deviance_threshold(self.deviance, self.optimum, self.posterior)

    @cached_property
    def half_widths(self) -> Array:
        """The distance to each parameter's lower limit (row 0) and upper limit (row 1)."""
        return compute_half_widths(self.deviance, self.optimum, self.deviance_threshold)

    def with_refinement_shift(self, shift: Array) -> "Fit":
        """Return a copy with this `refinement_shift`, and the properties computed so far."""
        vars(fit := copy(self))["refinement_shift"] = shift
        return fit

    def is_converged(self, max_z_score: float) -> bool:
        """Test whether a finer basis moves the diffusivity by at most so many standard errors."""
        shift = self.refinement_shift[self.model.get_index("diffusivity")]
        return abs(shift) <= max_z_score * self.relative_error

    def predict_parameters(self, deviance: Deviance) -> Array:
        """Return the parameters after one bounded Newton step on another, similar `deviance`."""
        vector = deviance.approximate_at(self.optimum).find_minimum(self.optimum, 1e-3)
        return vector[: len(self.parameters)]
