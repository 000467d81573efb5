"""The response to a unit mass released at once over a rectangle that is aligned with the flow."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from helpers.arrays import Array, stack_broadcast
from helpers.plumes.physics.ctrw import CTRW
from helpers.plumes.physics.gaussian_means import RECTANGLE_TERMS, average_gaussians
from helpers.plumes.physics.propagators import (
    FBM,
    Propagator,
    Response,
    Values,
)
from helpers.plumes.physics.quadrature import BLOCK_SIZE, get_gauss_legendre_rule

# Adaptive quadrature applies this rule along both sides of each cell.
NODES, WEIGHTS = get_gauss_legendre_rule(8, np.dtype(float))
# These two rows map values at the nodes to their Legendre coefficients of degrees 6 and 7.
HIGHEST_MODES = (np.polynomial.legendre.legvander(2 * NODES - 1, 7)[:, 6:] * [13, 15]).T * WEIGHTS
# A cell is bisected if those coefficients exceed this fraction of the integral. The rule is exact
# to degree 15, so the error for a smooth density is far smaller.
MODE_TOLERANCE = 1e-4
MAX_BISECTIONS = 40
# In standard deviations: no point of a cell this long is more than 3 from a node.
MAX_CELL_SIDE = 32


def build_rectangle_kernel(propagator: Propagator) -> Propagator:
    """Return the response to a rectangle, in closed form if `propagator` has one."""
    response_method = type(propagator).response  # a subclass with another density has another
    if isinstance(propagator, CTRW) and response_method is CTRW.response:
        return CTRW(build_rectangle_kernel(propagator.cloud))
    if isinstance(propagator, FBM) and response_method is FBM.response:
        return GaussianRectangle(propagator)
    return QuadratureRectangle(propagator)


@dataclass(frozen=True)
class GaussianRectangle(Propagator):
    """The closed form for fBm, a product of two one-dimensional means: Eq. (7) of the paper."""

    inner: FBM
    nodes = 24

    def response(
        self, along: Array, across: Array, age: Array, p: Values, by: Collection[str] = ()
    ) -> Response:
        arguments = [along, across, age, *self.inner.get_medium(p), p["length"], p["width"]]
        shape, dtype = np.broadcast(*arguments).shape, np.result_type(along, across, age)
        terms = average_gaussians(stack_broadcast(arguments, shape, dtype))
        return {name: terms[RECTANGLE_TERMS.index(name)].reshape(shape) for name in ("value", *by)}


@dataclass(frozen=True)
class QuadratureRectangle(Propagator):
    """The mean of any propagator over the rectangle, by adaptive quadrature.

    Each evaluation point has its own partition of the rectangle into cells. In the arrays of cells,
    the last axis runs over all cells: `owners` indexes the evaluation points, and `corners` and
    `sizes` have a row for each axis, in fractions of the rectangle's sides from its centre.
    """

    inner: Propagator

    def response(
        self, along: Array, across: Array, age: Array, p: Values, by: Collection[str] = ()
    ) -> Response:
        inputs = {**p, "along": along, "across": across, "age": age}
        shape = np.broadcast_shapes(*map(np.shape, inputs.values()))
        inputs = {name: np.broadcast_to(value, shape).ravel() for name, value in inputs.items()}
        count = len(inputs["age"])
        sizes: Array = np.ones((2, count))
        corners: Array = np.full((2, count), -0.5)
        owners = np.arange(count)
        totals = {name: np.zeros(count) for name in ("value", *by)}
        for _ in range(MAX_BISECTIONS):
            if not owners.size:
                return {name: total.reshape(shape) for name, total in totals.items()}
            values = {name: value[owners].astype(float) for name, value in inputs.items()}
            integrals, modes = self._integrate_cells(values, corners, sizes, by)
            estimates = totals["value"] + np.bincount(owners, np.abs(integrals["value"]), count)
            should_split = modes > MODE_TOLERANCE * np.abs(estimates[owners])
            should_split |= _find_undersampled_sides(values, corners, sizes)
            is_converged = ~should_split.any(axis=0)
            for name, total in totals.items():
                total += np.bincount(owners[is_converged], integrals[name][is_converged], count)
            owners, corners, sizes = _bisect_cells(owners, corners, sizes, should_split)
        raise ValueError(f"The density of {self.inner.name} is not integrable over the rectangle.")

    def _integrate_cells(
        self, values: Values, corners: Array, sizes: Array, by: Collection[str]
    ) -> tuple[Response, Array]:
        """Return each cell's share of the response, and the size of its highest modes by axis."""
        offset_names = {"length": "along", "width": "across"}
        inner_by = list(dict.fromkeys(offset_names.get(name, name) for name in by))
        areas, cells_per_block = sizes.prod(axis=0), BLOCK_SIZE // len(NODES) ** 2
        integrals = {name: np.empty_like(areas) for name in ("value", *by)}
        modes = np.empty_like(sizes)
        for start in range(0, len(areas), cells_per_block):
            block = slice(start, start + cells_per_block)
            p = {name: value[block] for name, value in values.items()}
            u, v = corners[:, None, block] + sizes[:, None, block] * NODES[:, None]
            fractions = dict(zip(offset_names, np.broadcast_arrays(u[:, None], v), strict=True))
            along = p.pop("along") - fractions["length"] * p["length"]
            across = p.pop("across") - fractions["width"] * p["width"]
            terms = self.inner.response(along, across, p.pop("age"), p, inner_by)
            for side in offset_names.keys() & by:  # the chain rule, for the square of the side
                terms[side] = -fractions[side] * terms[offset_names[side]] / (2 * p[side])
            for name, integral in integrals.items():
                integral[block] = WEIGHTS @ (WEIGHTS @ terms[name])
            for axis, lines in enumerate((terms["value"].swapaxes(0, 1), terms["value"])):
                modes[axis, block] = WEIGHTS @ np.abs(HIGHEST_MODES @ lines).sum(axis=1)
        return {name: integral * areas for name, integral in integrals.items()}, modes * areas


def _find_undersampled_sides(p: Values, corners: Array, sizes: Array) -> np.ndarray:
    """Flag the sides of cells in which a peak on the drift path could lie unseen between nodes."""
    sides = np.array([p["length"], p["width"]])
    stds = np.sqrt(2 * np.array([p["D_long"], p["D_trans"]]) * p["age"] ** p["alpha"])
    max_offsets = np.array([p["along"], p["across"]]) - corners * sides
    path_ends = np.outer([1, 0], p["speed"] * p["age"])
    gaps = np.maximum(max_offsets - sizes * sides - path_ends, -max_offsets)
    is_near_path = gaps < MAX_CELL_SIDE / 4 * stds
    return is_near_path & is_near_path[1] & (sizes * sides > MAX_CELL_SIDE * stds)


def _bisect_cells(
    owners: np.ndarray, corners: Array, sizes: Array, should_split: np.ndarray
) -> tuple[np.ndarray, Array, Array]:
    """Return the children of the cells that have a flagged side, halving each such side."""
    quadrants = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
    has_child = (quadrants[..., None] <= should_split[:, None]).all(axis=0)
    quadrant, parent = np.nonzero(has_child & should_split.any(axis=0))
    sizes = np.where(should_split, sizes / 2, sizes)[:, parent]
    return owners[parent], corners[:, parent] + quadrants[:, quadrant] * sizes, sizes
