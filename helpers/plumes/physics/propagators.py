"""Propagators (Green's functions): the concentration due to a unit mass released at a point.

All arguments broadcast. `along` and `across` are the offsets of the well from the source, parallel
and perpendicular to the flow. `age` is the time since the release, and is positive. `p` maps the
name of each parameter to its values.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from helpers.arrays import Array, stack_broadcast
from helpers.inference.parameters import Parameter
from helpers.plumes.physics.gaussian import (
    GAUSSIAN_PARAMETERS,
    GAUSSIAN_TERMS,
    compute_gaussian,
    differentiate_gaussian,
    estimate_windows,
    sum_gaussians,
)
from helpers.plumes.physics.quadrature import AgeRule, sum_over_nodes

type Values = Mapping[str, Array]
type Response = dict[str, Array]

FINITE_DIFFERENCE_STEP = 1e-7

ALPHA = Parameter("alpha", (0.01, 1.99), (0.3, 1.7), limits=(0.0, 2.0))
SPEED = Parameter("speed", (0.0, 100.0), (0.2, 1.5), length=1, per_time=1)
# The starts are large, because the gradient vanishes for a narrow plume that misses every well.
D_LONG = Parameter("D_long", (1e-7, 100.0), (0.01, 0.2), 2, "alpha", "log")
D_TRANS = Parameter("D_trans", (1e-7, 100.0), (0.01, 0.2), 2, "alpha", "log")


class Propagator:
    """The base class of transport models. A subclass needs only a `name` and a :meth:`density`.

    :meth:`response` and :meth:`window` describe one particular density. A subclass that replaces
    its parent's density, such as that of :class:`FBM`, therefore gets the generic versions of both
    unless it defines its own.

    Attributes
    ----------
    name
        The model's name in verdicts and tables.
    parameters
        Its :class:`~helpers.inference.Parameter` declarations. Add your own to the inherited ones.
    held
        The values of any parameters that are fixed, by name.
    nodes
        The number of quadrature nodes that resolves the density over the ages in :meth:`window`.
    """

    name: str = ""
    parameters: tuple[Parameter, ...] = (ALPHA, SPEED, D_LONG, D_TRANS)
    held: ClassVar[Mapping[str, float]] = {}
    nodes: int = 48

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        defaults = {
            "name": cls.__name__,
            "response": Propagator.response,
            "window": Propagator.window,
            "nodes": max(cls.nodes, Propagator.nodes),
        }
        for attribute, default in defaults.items():
            owner = next(base for base in cls.__mro__ if attribute in vars(base))
            # Reset the attribute if the class that defines it has a different, concrete density.
            if getattr(owner, "density", cls.density) not in (cls.density, Propagator.density):
                setattr(cls, attribute, default)

    def density(self, along: Array, across: Array, age: Array, p: Values) -> Array:
        """Return the concentration due to a unit mass, in any consistent units."""
        raise NotImplementedError(f"{type(self).__name__} must define `density`.")

    def response(
        self, along: Array, across: Array, age: Array, p: Values, by: Collection[str] = ()
    ) -> Response:
        """Return the density and its partial derivatives, by finite differences unless overridden.

        Parameters
        ----------
        along, across, age, p
            As for :meth:`density`.
        by
            The names of the arguments and parameters to differentiate with respect to. A parameter
            with a `transform` stands for its transformed value, such as ``log(D_long)``.

        Returns
        -------
        dict
            The density under ``"value"``, and a derivative under each name in `by`.
        """
        inputs = {"along": along, "across": across, "age": age, **p}
        inputs = {name: np.asarray(value, dtype=float) for name, value in inputs.items()}
        parameters = {parameter.name: parameter for parameter in self.parameters}

        def evaluate_density(values: Values) -> Array:
            return self.density(values["along"], values["across"], values["age"], values)

        response, step = {"value": evaluate_density(inputs)}, FINITE_DIFFERENCE_STEP
        for name in by:
            if parameter := parameters.get(name):
                perturbed = parameter.to_value(parameter.to_coordinate(inputs[name]) + step)
            else:
                perturbed = inputs[name] + step
            difference = evaluate_density(inputs | {name: perturbed}) - response["value"]
            response[name] = difference / step
        return response

    def sum_responses(
        self, along: Array, across: Array, rule: AgeRule, p: Values, by: Collection[str]
    ) -> Response:
        """Return the weighted sum of :meth:`response` over the ages of a quadrature `rule`.

        :meta private:
        """
        response = self.response(along, across, rule.ages, p, by)
        sums = {name: sum_over_nodes(term, rule.weights) for name, term in response.items()}
        return sums | rule.differentiate_sum(response["value"] * rule.weights)

    def window(
        self, along: Array, across: Array, youngest: Array, oldest: Array, p: Values
    ) -> tuple[Array, Array]:
        """Return the limits of integration over age, within `youngest` to `oldest`.

        The density at the well is taken to be negligible at other ages.
        """
        return np.maximum(youngest, 1e-4 * oldest), oldest


def get_tail_cutoff(array: Array) -> float:
    """Return the drop in log density at which a tail is truncated, for the dtype of `array`."""
    return 11.0 if array.dtype == np.float32 else 24.0


@dataclass(frozen=True)
class Wrapper(Propagator):
    """A change to the propagator `inner`. A subclass defines it once, in `sum_responses`."""

    inner: Propagator

    def __post_init__(self) -> None:
        vars(self).update(nodes=self.inner.nodes)

    def response(
        self, along: Array, across: Array, age: Array, p: Values, by: Collection[str] = ()
    ) -> Response:
        ages = np.full((1, *np.broadcast(along, across, age, *p.values()).shape), age)
        return self.sum_responses(along, across, AgeRule(ages, np.ones_like(ages), {}), p, by)

    def window(
        self, along: Array, across: Array, youngest: Array, oldest: Array, p: Values
    ) -> tuple[Array, Array]:
        return self.inner.window(along, across, youngest, oldest, p)


@dataclass(frozen=True)
class FBM(Propagator):
    """Fractional Brownian motion: Eq. (2) of Vangara et al. (2020).

    The density is Gaussian, with mean ``speed * age`` and variances ``2 * D * age**alpha``.
    """

    name = "fractional Brownian motion"
    nodes = 12

    def get_medium(self, p: Values) -> tuple:
        """Return the values of `GAUSSIAN_PARAMETERS`. A held value takes precedence over `p`.

        :meta private:
        """
        return tuple(self.held.get(name, p[name]) for name in GAUSSIAN_PARAMETERS)

    def density(self, along: Array, across: Array, age: Array, p: Values) -> Array:
        if "alpha" in self.held and not np.allclose(p["alpha"], alpha := self.held["alpha"]):
            raise ValueError(
                f"{self.name.capitalize()} has alpha = {alpha:g}. For another exponent, use FBM()."
            )
        # Not self.response: in a subclass, that may be computed from this method.
        return FBM.response(self, along, across, age, p)["value"]

    def response(
        self, along: Array, across: Array, age: Array, p: Values, by: Collection[str] = ()
    ) -> Response:
        medium, log_age = self.get_medium(p), np.log(age)
        shrinkage = np.exp(-medium[0] * log_age)
        value = compute_gaussian(along, across, age, shrinkage, medium) / (4 * np.pi)
        if not by:
            return {"value": value}
        terms = differentiate_gaussian(value, along, across, age, log_age, shrinkage, medium)
        return {name: terms[GAUSSIAN_TERMS.index(name)] for name in ("value", *by)}

    def sum_responses(
        self, along: Array, across: Array, rule: AgeRule, p: Values, by: Collection[str]
    ) -> Response:
        if type(self).response is not FBM.response:  # a subclass may have another density
            return super().sum_responses(along, across, rule, p, by)
        shape, dtype = rule.ages.shape, rule.ages.dtype
        inputs = stack_broadcast([along, across, *self.get_medium(p)], shape[1:], dtype)
        ages, weights = (
            np.ascontiguousarray(each, dtype).reshape(shape[0], -1) for each in rule[:2]
        )
        term_count, is_normal = len(GAUSSIAN_TERMS) if by else 1, self.held.get("alpha") == 1
        sums, values = sum_gaussians(inputs, ages, weights, term_count, is_normal)
        response = {n: sums[GAUSSIAN_TERMS.index(n)].reshape(shape[1:]) for n in ("value", *by)}
        return response | rule.differentiate_sum(values.reshape(shape))

    def window(
        self, along: Array, across: Array, youngest: Array, oldest: Array, p: Values
    ) -> tuple[Array, Array]:
        arguments = [along, across, youngest, oldest, *self.get_medium(p)]
        shape = np.broadcast(*arguments).shape
        inputs = stack_broadcast(arguments, shape, along.dtype)
        min_age, max_age = estimate_windows(inputs, get_tail_cutoff(along)).reshape(2, *shape)
        return min_age, max_age


@dataclass(frozen=True)
class Normal(FBM):
    """Normal diffusion with a drift: the advection-dispersion equation, or fBm with alpha = 1."""

    name = "normal diffusion"
    held: ClassVar[Mapping[str, float]] = {"alpha": 1.0}


DEFAULT_PROPAGATOR = FBM()
