"""The grid in space and time, and interpolation on it. Its axes are along and across the flow."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyvander
from scipy.sparse import csr_array

from helpers.arrays import Array

KERNEL_WIDTH = 0.9  # in spacings: the narrowest kernel that a grid samples without aliasing
# Interpolation is of sixth order in space and time. Errors that vary from node to node would
# pass for information about a source's location, and make its interval too narrow.
STENCIL = np.arange(6)
LAGRANGE_COEFFICIENTS = np.linalg.inv(np.vander(STENCIL, increasing=True))


@dataclass(frozen=True, eq=False)
class Grid:
    """Evenly spaced nodes, and the ages at which a solution is stored.

    Attributes
    ----------
    along, across
        The nodes on each axis. The concentration is zero at the two outermost on every side.
    ages
        The ages of the snapshots, from zero.
    substep_count
        The number of time steps between snapshots.
    """

    along: Array
    across: Array
    ages: Array
    substep_count: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.along), len(self.across)

    @property
    def spacing(self) -> Array:
        return np.array([self.along[1] - self.along[0], self.across[1] - self.across[0]])

    @property
    def node_update_count(self) -> int:
        """The number of nodes times the number of time steps, which measures a run's cost."""
        return math.prod(self.shape) * len(self.ages) * self.substep_count

    def build_weights(self, along: Array, across: Array, variance: float = 0.0) -> Array:
        """Return a flattened field for each point, with unit sum and this `variance` about it.

        With no variance the weights interpolate, and add no width to a plume. They are a Gaussian,
        with Hermite polynomials that correct its second and fourth moments.
        """
        factors = []
        for nodes, points, h in zip(
            (self.along, self.across), (along, across), self.spacing, strict=True
        ):
            width = KERNEL_WIDTH * h
            squares = np.minimum(((nodes - points[:, None]) / width) ** 2, 60)
            excess = (variance / width**2 - 1) / 2
            correction = 1 + excess * (squares - 1) + excess**2 / 2 * ((squares - 6) * squares + 3)
            gaussian = np.exp(-squares / 2) / (KERNEL_WIDTH * np.sqrt(2 * np.pi))
            factors.append((gaussian * correction).astype(np.float32))
        return (factors[0][:, :, None] * factors[1][:, None]).reshape(len(along), -1)

    def interpolate_in_time(self, series: Array, ages: Array, location: np.ndarray) -> Array:
        """Interpolate ``series[location[i]]`` at ``ages[i]``, with zero at a negative age.

        The axes of `series` are the location, the snapshot and, optionally, one more.
        """
        position = ages / self.ages[1]
        first = np.clip(position.astype(int) - 2, 0, len(self.ages) - len(STENCIL))
        weights = polyvander(position - first, STENCIL[-1]) @ LAGRANGE_COEFFICIENTS
        weights = (weights * (ages >= 0)[:, None]).astype(series.dtype)
        columns = (location * len(self.ages) + first)[:, None] + STENCIL
        rows = series.reshape(-1, *series.shape[2:])
        entries = weights.ravel(), columns.ravel(), len(STENCIL) * np.arange(len(ages) + 1)
        return csr_array(entries, shape=(len(ages), len(rows))) @ rows
