"""Readings with the weights of a least-squares fit. The paper's scan is the case of white noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.inference.compiled import compile_kernel
from helpers.inference.linalg import compute_dot, fill_gram
from helpers.plumes.fitting.site import Site
from helpers.plumes.physics.plume import Plume

MIN_EFFECT = 1e-4  # the norm, in standard deviations of the noise, of an effect worth allowing for


class ErrorDirections(NamedTuple):
    """The directions in which the errors are correlated. Each array is empty for white noise.

    Attributes
    ----------
    edges
        The first row of each well, and then the number of rows.
    by_well
        A row for the gains and one for the levels, if they vary. Each well's part of a row is one
        direction.
    background
        The direction of a uniform background.
    background_variance
        The variance with which the readings alone determine that background.
    log_determinant
        The term of the deviance that comes from marginalising the gains and the levels.
    """

    edges: np.ndarray
    by_well: Array
    background: Array
    background_variance: float = 0.0
    log_determinant: float = 0.0


@compile_kernel
def fill_products(columns: Array, effects: ErrorDirections, products: Array) -> None:
    """Fill `products` with the columns' inner products, less their components along `effects`."""
    fill_gram(columns, products)
    if not len(effects.background):
        return
    edges, well_count = effects.edges, len(effects.edges) - 1
    components = np.zeros((len(columns), len(effects.by_well) * well_count + 1), columns.dtype)
    for index, column in enumerate(columns):
        components[index, -1] = compute_dot(column, effects.background)
        for kind, effect in enumerate(effects.by_well):
            for well in range(well_count):
                rows = slice(edges[well], edges[well + 1])
                components[index, kind * well_count + well] = compute_dot(
                    column[rows], effect[rows]
                )
    explained = np.empty(products.shape)
    fill_gram(components, explained)
    for index in range(len(columns)):
        # Rounding must not leave a column that is all background with a negative squared norm.
        products[index, index] *= 1 + 1e-13
        for other in range(len(columns)):
            products[index, other] -= explained[index, other]


@dataclass(frozen=True, eq=False)
class WeightedReadings:
    """The readings of a site, or some of them. `target` is the value times the `weight`.

    Attributes
    ----------
    x, y, t
        Their precision is that in which the plume is computed.
    gain, level
        The weighted change in each reading when its well's gain, or its level, is one standard
        deviation high. If they are given, a uniform background is allowed for as well.
    """

    x: Array
    y: Array
    t: Array
    well: np.ndarray
    weight: Array
    target: Array
    gain: Array | None = None
    level: Array | None = None

    def to_precision(self, dtype: type) -> "WeightedReadings":
        """Return a copy in the precision `dtype`. Weights stay double if wells have effects."""
        names = ("x", "y", "t") if self.gain is not None else ("x", "y", "t", "weight", "target")
        return replace(self, **{name: getattr(self, name).astype(dtype) for name in names})

    def subsample(self, size: int, offset: float = 0.0) -> "WeightedReadings":
        """Draw about `size` readings by systematic importance sampling, favouring large values.

        Each weight is divided by the root of its inclusion probability, so the cost is unbiased.
        """
        if len(self.t) <= size:
            return self
        signal = np.abs(self.target, dtype=float)
        probability = np.minimum(
            size * (0.75 * signal / (signal.sum() or 1) + 0.25 / len(signal)), 1
        )
        is_sampled = np.diff(np.floor(np.cumsum(probability) + offset), prepend=0) > 0
        factor = np.sqrt(1 / probability[is_sampled], dtype=self.weight.dtype)
        columns = [self.weight, self.target, self.gain, self.level]
        x, y, t, well = (each[is_sampled] for each in (self.x, self.y, self.t, self.well))
        weighted = (each[is_sampled] * factor for each in columns if each is not None)
        return WeightedReadings(x, y, t, well, *weighted)

    @cached_property
    def effects(self) -> ErrorDirections:
        """The directions that :meth:`compute_products` marginalises, by Gram-Schmidt."""
        if self.gain is None or self.level is None:
            return ErrorDirections(np.zeros(0, int), np.zeros((0, 0)), np.zeros(0))
        directions: list[Array] = []

        def sum_by_well(values: Array) -> Array:
            return np.bincount(self.well, values)

        def orthogonalize_column(column: Array) -> Array:
            return column - sum(each * sum_by_well(each * column)[self.well] for each in directions)

        log_determinant = 0.0
        for effect in (self.gain, self.level):
            if effect @ effect > MIN_EFFECT**2:
                remainder = orthogonalize_column(effect)
                precisions = 1 + np.maximum(sum_by_well(effect * remainder), 0)  # 1 is the prior's
                directions.append(remainder / np.sqrt(precisions)[self.well])
                log_determinant += np.log(precisions).sum()
        remainder = orthogonalize_column(self.weight)
        variance = 1 / float(self.weight @ (remainder + 1e-12 * self.weight))
        edges = np.searchsorted(self.well, np.arange(self.well[-1] + 2))
        by_well = np.reshape(directions, (-1, len(self.well)))
        return ErrorDirections(edges, by_well, remainder * variance**0.5, variance, log_determinant)

    @property
    def log_determinant(self) -> float:
        """The term of the deviance that comes from marginalising the wells' effects."""
        return self.effects.log_determinant

    def estimate_background(self, columns: Array) -> tuple[Array, float]:
        """Return the background that best fits each column, and the variance of that estimate."""
        variance = self.effects.background_variance
        return columns @ self.effects.background * variance**0.5, variance

    def compute_products(self, columns: Array) -> Array:
        """Return the columns' inner products, with background, gains and levels marginalised."""
        products = np.empty((*columns.shape[:-1], columns.shape[-2]))
        for index in np.ndindex(columns.shape[:-2]):
            fill_products(np.ascontiguousarray(columns[index]), self.effects, products[index])
        return products


def weight_uniformly(site: Site) -> WeightedReadings:
    """Weight the readings as in the paper's Eq. (9): the cost is the squared relative error."""
    weight = np.ones(len(site.t)) if site.sigma is None else site.sigma.min() / site.sigma
    weight = weight / np.linalg.norm(weight * site.value)
    return WeightedReadings(site.x, site.y, site.t, site.well, weight, weight * site.value)


def compute_relative_residuals(site: Site, plume: Plume) -> Array:
    """Return the weighted model minus the readings. Their norm is the relative error R."""
    units, data = site.units, weight_uniformly(site)
    x, y = (units.origins[name] + units.length * getattr(site, name) for name in "xy")
    model = plume.concentration(x, y, units.origins["release_time"] + units.time * site.t)
    return data.weight * model / site.peak - data.target
