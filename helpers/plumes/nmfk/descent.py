"""The local minimisation of each restart: Levenberg-Marquardt on growing samples of the readings.

Most steps are spent in finding a basin, which needs neither all the readings nor double precision.
Every restart of a batch gets the same samples and tolerances, and none is merged with another.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.inference.marquardt import Quadratic
from helpers.plumes.fitting.multistart import minimize_from_starts
from helpers.plumes.fitting.objective import compute_products
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.site import EXACT_FIT_ERROR
from helpers.plumes.fitting.weighted import weight_uniformly

SMALL_SAMPLE_SIZE, INTERMEDIATE_SAMPLE_SIZE, FINAL_SAMPLE_SIZE = 150, 450, 3000
DOUBLE_PRECISION_COST = 1e-5  # below this cost, single precision stalls the minimisation
REFINED_COUNT = 8  # how many restarts are refined on all readings, if those exceed the final sample


class Stage(NamedTuple):
    """The settings of `minimize_batch` for one stage of the descent."""

    steps: int
    tolerance: float
    target_cost: float
    damping: float


FIND_BASIN = Stage(steps=25, tolerance=2e-2, target_cost=1e-8, damping=0.1)
APPROACH_MINIMUM = Stage(steps=25, tolerance=1.5e-3, target_cost=1e-8, damping=1e-3)
APPROACH_EXACT_FIT = Stage(
    steps=300, tolerance=1.5e-3, target_cost=EXACT_FIT_ERROR**2 / 1000, damping=1e-6
)
# With less damping, redundant sources overshoot. With more, close ones stop short of the minimum.
CONVERGE = Stage(steps=20, tolerance=1e-3, target_cost=EXACT_FIT_ERROR**2 / 10, damping=1e-4)
POLISH = Stage(steps=20, tolerance=1e-8, target_cost=1e-18, damping=1e-5)


class Solutions(NamedTuple):
    """A row for each restart: its vector, its sources' masses, its squared relative error."""

    vectors: Array
    masses: Array
    costs: Array

    def update_rows(self, rows: np.ndarray, vectors: Array, quadratic: Quadratic) -> None:
        """Store the output of a minimisation in `rows`. Its linear coefficients are the masses."""
        self.vectors[rows], self.costs[rows] = vectors, quadratic.cost
        self.masses[rows] = quadratic.coefficients


class Descent:
    """The samples and the random generator that the restarts of one batch share."""

    def __init__(
        self, problem: Problem, rng: np.random.Generator, on_step: Callable[[], object]
    ) -> None:
        self.problem, self.readings = problem, weight_uniformly(problem.site)
        self.small_sample, self.intermediate_sample, self.final_sample = (
            self.readings.subsample(size, rng.random())
            for size in (SMALL_SAMPLE_SIZE, INTERMEDIATE_SAMPLE_SIZE, FINAL_SAMPLE_SIZE)
        )
        self._minimize = partial(minimize_from_starts, problem, rng=rng, on_step=on_step)

    def minimize_starts(self, starts: Array) -> Solutions:
        """Take each row of `starts` to a local minimum of the cost on the final sample."""
        small, intermediate, final_float32 = (
            sample.to_precision(np.float32)
            for sample in (self.small_sample, self.intermediate_sample, self.final_sample)
        )
        vectors, _ = self._minimize(small, starts, **FIND_BASIN._asdict())
        vectors, quadratic = self._minimize(intermediate, vectors, **APPROACH_MINIMUM._asdict())
        solutions = Solutions(vectors, quadratic.coefficients, quadratic.cost)
        # Nearly exact fits continue in double precision, and the others in single.
        needs_double = quadratic.cost < DOUBLE_PRECISION_COST
        for rows, sample, stage in [
            (needs_double, self.small_sample, APPROACH_EXACT_FIT),
            (needs_double, self.final_sample, CONVERGE),
            (~needs_double, final_float32, CONVERGE),
        ]:
            if rows.any():
                minima = self._minimize(sample, vectors[rows], **stage._asdict())
                solutions.update_rows(rows, *minima)
        return solutions

    def refine_best(self, solutions: Solutions) -> None:
        """Recompute the costs on all the readings, and converge the best solution, in place."""
        vectors, masses, costs = solutions
        if self.final_sample is not self.readings:
            dtype = float if costs.min() < DOUBLE_PRECISION_COST else np.float32
            readings = self.readings.to_precision(dtype)
            masses[:], products = compute_products(
                self.problem, readings, vectors, with_jacobian=False
            )
            costs[:] = products[:, -1, -1]
            rows = np.argsort(costs)[:REFINED_COUNT]
            minima = self._minimize(readings, vectors[rows], **CONVERGE._asdict())
            solutions.update_rows(rows, *minima)
        best = np.argsort(costs)[:1]
        vector, quadratic = self._minimize(self.readings, vectors[best], **POLISH._asdict())
        # Rounding in single precision must not rank another solution above the polished one.
        np.maximum(costs, quadratic.cost * (1 + 1e-9), out=costs)
        solutions.update_rows(best, vector, quadratic)
