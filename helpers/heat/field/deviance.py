"""The deviance of a likelihood as an objective: cached, bounded, and minimised."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import override

import numpy as np
from tqdm import tqdm

from helpers.arrays import Array
from helpers.heat.field.likelihood import NOISE, Likelihood
from helpers.heat.field.posterior import Posterior
from helpers.heat.field.settings import SETTINGS
from helpers.inference.marquardt import Quadratic, minimize_batch
from helpers.inference.profiles import compute_covariance

MAX_SECANT_DEVIANCE = 20.0  # over a step that changes the deviance more, its curvature changes too
MIN_SECANT_RATIO = 1.5  # of the observed curvature to the predicted: Newton's method diverges at 2


@dataclass(frozen=True, eq=False)
class Deviance:
    """Minus twice a log likelihood, within `bounds`. Each evaluation advances `progress_bar`."""

    likelihood: Likelihood
    bounds: Array
    progress_bar: tqdm
    cache: dict[bytes, Quadratic] = field(default_factory=dict, init=False)
    covariances: dict[bytes, Array] = field(default_factory=dict, init=False)
    last_posterior: dict[bytes, Posterior] = field(default_factory=dict, init=False)

    @cached_property
    def is_free(self) -> np.ndarray:
        return np.less(*self.bounds)

    def evaluate_at(self, vector: Array) -> Quadratic:
        """Return the deviance at `vector`, half its gradient, and a regularised curvature."""
        if (key := vector.tobytes()) in self.cache:
            return self.cache[key]
        self.progress_bar.update()
        self.last_posterior.clear()  # a posterior is as large as the design matrix
        try:
            with np.errstate(over="raise", invalid="raise"):
                quadratic, posterior = self.likelihood.compute_quadratic(vector, self.is_free)
        except (np.linalg.LinAlgError, FloatingPointError):  # the optimiser rejects this step
            failure = Quadratic(np.array(np.inf), 0 * vector, np.eye(len(vector)), np.empty(0))
            return self.cache.setdefault(key, failure)
        # The average information vanishes where a variance is far too large. A ridge of half the
        # gradient limits the Newton step in any logarithm to 2.
        ridge, count = np.abs(quadratic.gradient) / 2, self.likelihood.parameter_count
        ridge[:count] *= self.likelihood.model.is_logarithm
        ridge[count:] += 0.2
        quadratic.curvature.flat[:: len(vector) + 1] += ridge
        self.cache[key], self.last_posterior[key] = quadratic, posterior
        return quadratic

    def compute_posterior(self, vector: Array) -> Posterior:
        cached = self.last_posterior.get(vector.tobytes())
        return cached or self.likelihood.compute_posterior(vector)

    def evaluate_batch(self, vectors: Array) -> Quadratic:
        return Quadratic(*map(np.array, zip(*map(self.evaluate_at, vectors), strict=True)))

    def _correct_curvature(self, previous: Array, vector: Array) -> Array:
        """Return the curvature at `vector`, with a BFGS update if the last step overshot a minimum.

        Where the error model is wrong, the average information can be under half the true
        curvature. The steps in the noise and the correlation time would then oscillate.
        """
        before, after = self.evaluate_at(previous), self.evaluate_at(vector)
        if not abs(float(after.cost) - float(before.cost)) < MAX_SECANT_DEVIANCE:
            return after.curvature
        step, observed = vector - previous, after.gradient - before.gradient
        predicted = after.curvature @ step
        if step @ observed <= MIN_SECANT_RATIO * step @ predicted:
            return after.curvature
        added, removed = (np.outer(each, each) / (step @ each) for each in (observed, predicted))
        return after.curvature + added - removed

    def find_minimum(
        self, start: Array, tolerance: float = SETTINGS.tolerance, damping: float = 1e-3
    ) -> Array:
        """Return the local minimum reached from `start`, to within `tolerance` in the deviance."""
        # The hyperparameters' share of the deviance grows with the record, and so may its error.
        tolerance *= max(len(self.likelihood.model.record.t) / SETTINGS.tolerance_readings, 1)
        path: list[Array] = []
        if np.isinf(self.evaluate_at(start := start.clip(*self.bounds)).cost):
            return start

        def evaluate_on_path(vectors: Array, _rows: np.ndarray, _max_costs: Array) -> Quadratic:
            path.append(vectors[0].copy())
            quadratic = self.evaluate_at(path[-1])
            if len(path) > 1:
                quadratic = quadratic._replace(curvature=self._correct_curvature(*path[-2:]))
            return Quadratic(*(np.array([each]) for each in quadratic))

        minima, _ = minimize_batch(
            evaluate_on_path,
            start[None],
            (self.bounds[0], self.bounds[1]),
            steps=SETTINGS.max_steps,
            tolerance=0.0,
            absolute_tolerance=tolerance,
            target_cost=-np.inf,
            min_predicted_reduction=tolerance / 3,
            damping=damping,
        )
        return minima[0]

    def rank_starts(self, candidates: Array) -> Array:
        """Append hyperparameters to vectors of the equation's layout, and sort by likelihood."""
        likelihood = self.likelihood
        reading_count = sum(map(len, likelihood.basis.window_rows))
        count, defaults = likelihood.parameter_count, likelihood.hyperparameter_ranges[1]
        starts = np.hstack([candidates, [defaults] * len(candidates)]).clip(*self.bounds)
        designs = list(likelihood.basis.build_designs(starts[:, :count]))
        posteriors = (
            likelihood.solve_coefficients(designs, start[count:], k)
            for k, start in enumerate(starts)
        )
        sums, log_determinants = np.transpose(
            [(each.sum_of_squares, each.log_determinant) for each in posteriors]
        )
        variances = sums / reading_count + 1e-12
        starts[:, count + NOISE] += np.log(variances) / 2
        return starts[np.argsort(reading_count * np.log(variances) + log_determinants)]

    def compute_parameter_covariance(self, vector: Array) -> Array:
        """Return the covariance of the equation's parameters, given the hyperparameters."""
        if (key := vector.tobytes()) not in self.covariances:
            block = slice(self.likelihood.parameter_count)
            curvature = self.evaluate_at(vector).curvature[block, block]
            self.covariances[key] = compute_covariance(curvature, self.is_free[block])
        return self.covariances[key]

    def approximate_at(self, center: Array) -> "Deviance":
        """Return the quadratic approximation about `center`, with the hyperparameters fixed."""
        bounds, count = self.bounds.copy(), self.likelihood.parameter_count
        bounds[:, count:] = center[count:]
        expansion = center, self.evaluate_at(center)
        return QuadraticDeviance(self.likelihood, bounds, self.progress_bar, *expansion)


@dataclass(frozen=True, eq=False)
class QuadraticDeviance(Deviance):
    """The second-order Taylor expansion of a deviance, which costs nothing to evaluate."""

    center: Array
    expansion: Quadratic

    @override
    def evaluate_at(self, vector: Array) -> Quadratic:
        step, (cost, gradient, curvature, _) = vector - self.center, self.expansion
        new_gradient = gradient + curvature @ step
        return Quadratic(cost + step @ (gradient + new_gradient), new_gradient, curvature, _)
