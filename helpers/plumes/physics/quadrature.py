"""Gauss-Legendre quadrature over age, vectorised over wells that each have their own limits."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array, stack_broadcast
from helpers.inference.compiled import compile_kernel, compute_exp, compute_log

# Integrand values per call: enough to amortise Python's overhead, few enough for the CPU cache
BLOCK_SIZE = 100_000


def sum_over_nodes(first: Array, second: Array) -> Array:
    """Return the sum of the products along the first axis."""
    return np.einsum("k...,k...->...", first, second)


class AgeRule(NamedTuple):
    """The nodes and weights of a sum over age, which run along the first axis.

    `log_derivatives` holds the derivative of log(`weights`) for each parameter that acts on them.
    """

    ages: Array
    weights: Array
    log_derivatives: Mapping[str, Array]

    def multiply_weights(self, factors: Array, log_derivatives: Mapping[str, Array]) -> "AgeRule":
        """Return the rule for an integrand that is multiplied by `factors`."""
        return AgeRule(
            self.ages, self.weights * factors, {**self.log_derivatives, **log_derivatives}
        )

    def differentiate_sum(self, terms: Array) -> dict[str, Array]:
        """Differentiate the sum of the weighted `terms` by each parameter of the weights."""
        return {name: sum_over_nodes(terms, slope) for name, slope in self.log_derivatives.items()}


@cache
def get_gauss_legendre_rule(node_count: int, dtype: np.dtype) -> Array:
    """Return the nodes on [0, 1] and their weights, as two rows."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    return np.array([(nodes + 1) / 2, weights / 2], dtype)


@compile_kernel
def _map_nodes(limits: Array, nodes: Array, weights: Array) -> Array:
    """Map a rule from [0, 1] to log(age) between each column of `limits`. Return ages, weights."""
    mapped = np.empty((2, len(nodes), limits.shape[1]), limits.dtype)
    log_ranges = np.empty_like(limits[0])
    for n in range(len(log_ranges)):
        log_ranges[n] = compute_log(limits[1, n] / limits[0, n])
    for index in range(len(nodes)):
        node, weight = nodes[index], weights[index]
        for n in range(len(log_ranges)):
            age = limits[0, n] * compute_exp(log_ranges[n] * node)
            mapped[0, index, n] = age
            mapped[1, index, n] = weight * log_ranges[n] * age  # d(age) = age d(log age)
    return mapped


def integrate_over_age(
    apply_rule: Callable[[AgeRule], dict[str, Array]],
    min_age: Array,
    max_age: Array,
    node_count: int,
) -> dict[str, Array]:
    """Integrate a response from `min_age` to `max_age`, with nodes in log(age).

    Single precision, which the coarse stages of a search use, gets `node_count` nodes. Double
    precision gets four times as many. `apply_rule` sums the response over a block of the nodes.
    """
    shape, dtype = np.broadcast(min_age, max_age).shape, np.result_type(min_age, max_age)
    limits = stack_broadcast([min_age, max_age], shape, dtype)
    node_count *= 1 if dtype == np.float32 else 4
    nodes, weights = get_gauss_legendre_rule(node_count, dtype)
    sums: dict[str, Array] = {}
    nodes_per_block = max(BLOCK_SIZE // max(limits.shape[1], 1), 1)
    for start in range(0, node_count, nodes_per_block):
        block = slice(start, start + nodes_per_block)
        mapped = _map_nodes(limits, nodes[block], weights[block])
        ages, age_weights = mapped.reshape(*mapped.shape[:2], *shape)
        for name, values in apply_rule(AgeRule(ages, age_weights, {})).items():
            sums[name] = sums[name] + values if start else values
    return sums
