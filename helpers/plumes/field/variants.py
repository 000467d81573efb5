"""Variants of any propagator, for two departures that extra sources can imitate closely.

Neither need leave a trace in the residuals, so no goodness-of-fit test can guard against them. Each
source has to win against them in model selection instead.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from helpers.arrays import Array
from helpers.inference.parameters import Parameter
from helpers.plumes.physics.model import UNBOUNDED, Model
from helpers.plumes.physics.propagators import Response, Values, Wrapper, get_tail_cutoff
from helpers.plumes.physics.quadrature import AgeRule, integrate_over_age

TILT = Parameter("tilt", (-5.0, 5.0), (-0.5, 0.5), limits=UNBOUNDED)
LEACHING_RATE = Parameter("leaching_rate", (0.01, 30.0), (0.5, 3.0), per_time=1, transform="log")


@dataclass(frozen=True)
class Variant(Wrapper):
    """The propagator `inner` with one more `parameter`, which can turn the change off."""

    parameter: ClassVar[Parameter]
    description: ClassVar[str]

    def __post_init__(self) -> None:
        vars(self).update(
            name=f"{self.inner.name}, {self.description}",
            parameters=(*self.inner.parameters, self.parameter),
            held=self.inner.held,
            nodes=self.inner.nodes,
        )

    def density(self, along: Array, across: Array, age: Array, p: Values) -> Array:
        return self.response(along, across, age, p)["value"]


@dataclass(frozen=True)
class Tilted(Variant):
    """Clouds whose axes are not those of the flow: an anisotropic aquifer, or a skewed map.

    A shear of `tilt` along the flow, per unit distance across it, gives any dispersion tensor.
    """

    parameter = TILT
    description = "tilted from the flow"

    def sum_responses(
        self, along: Array, across: Array, rule: AgeRule, p: Values, by: Collection[str]
    ) -> Response:
        inner_by = dict.fromkeys("along" if name == "tilt" else name for name in by)
        inner_by |= {"along": None} if "across" in by else {}
        response = self.inner.sum_responses(along - p["tilt"] * across, across, rule, p, inner_by)
        if "across" in by:
            response["across"] = response["across"] - p["tilt"] * response["along"]
        if "tilt" in by:
            response["tilt"] = -across * response["along"]
        return response

    def window(
        self, along: Array, across: Array, youngest: Array, oldest: Array, p: Values
    ) -> tuple[Array, Array]:
        return self.inner.window(along - p["tilt"] * across, across, youngest, oldest, p)


@dataclass(frozen=True)
class Leaching(Variant):
    """A spill that enters the aquifer at the rate ``k exp(-k t)``, where k is `leaching_rate`.

    This is a leak that declines. It tends to a running leak as k falls, and to an instant spill as
    k grows.
    """

    parameter = LEACHING_RATE
    description = "leaching in at a declining rate"

    def response(
        self, along: Array, across: Array, age: Array, p: Values, by: Collection[str] = ()
    ) -> Response:
        rate, cutoff = p["leaching_rate"], get_tail_cutoff(age)
        inner_by = [name for name in by if name not in ("age", "leaching_rate")]

        def sum_parcels(rule: AgeRule) -> Response:
            exponent = rate * (rule.ages - age)
            slopes = {"leaching_rate": 1 + exponent} if by else {}
            rule = rule.multiply_weights(rate * np.exp(exponent), slopes)
            return self.inner.sum_responses(along, across, rule, p, inner_by)

        min_age = np.maximum(age - cutoff / rate, math.exp(-cutoff) * age)
        window = self.inner.window(along, across, min_age, age, p)
        response = integrate_over_age(sum_parcels, *window, self.nodes)
        if "age" in by:  # by Leibniz's rule
            instant = self.inner.response(along, across, age, p)["value"]
            response["age"] = rate * (instant - response["value"])
        return {name: response[name] for name in ("value", *by)}


def estimate_relative_cost(model: Model) -> int:
    """Return ``model.relative_cost``, with the quadrature of `Leaching` included."""
    is_leaching = isinstance(model.propagator, Leaching)
    return model.relative_cost * (model.propagator.nodes if is_leaching else 1)
