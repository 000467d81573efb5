"""Wrappers that extend any propagator with first-order decay or a continuous release."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from helpers.arrays import Array
from helpers.inference.compiled import compute_exp
from helpers.inference.parameters import Parameter
from helpers.plumes.physics.propagators import (
    Propagator,
    Response,
    Values,
    Wrapper,
    get_tail_cutoff,
)
from helpers.plumes.physics.quadrature import AgeRule, integrate_over_age

DECAY = Parameter("decay", (0.0, 30.0), (0.0, 0.3), per_time=1)
DURATION = Parameter("duration", (1e-4, 40.0), (0.05, 1.0), per_time=-1, per_source=True)
# A small rectangle differs from a point in proportion to the squares of its sides.
LENGTH = Parameter("length", (3e-5, 5.0), (0.02, 0.4), 1, transform="square", per_source=True)
WIDTH = replace(LENGTH, name="width")


@dataclass(frozen=True)
class FirstOrderDecay(Wrapper):
    """The response of `inner`, multiplied by ``exp(-decay * age)``."""

    def sum_responses(
        self, along: Array, across: Array, rule: AgeRule, p: Values, by: Collection[str]
    ) -> Response:
        slopes = {"decay": -rule.ages} if "decay" in by else {}
        rule = rule.multiply_weights(compute_exp(-p["decay"] * rule.ages), slopes)
        inner_by = [name for name in by if name != "decay"]
        response = self.inner.sum_responses(along, across, rule, p, inner_by)
        if "age" in by:
            response["age"] = response["age"] - p["decay"] * response["value"]
        return response


@dataclass(frozen=True)
class ContinuousRelease(Propagator):
    """A unit mass released uniformly over ``p["duration"]``: Eq. (5) of the paper.

    The response is that of `inner`, integrated over the ages of the parcels released so far. If `p`
    has no duration, the release is still running, at a unit rate.
    """

    inner: Propagator

    def response(
        self, along: Array, across: Array, age: Array, p: Values, by: Collection[str] = ()
    ) -> Response:
        duration = p.get("duration", np.inf)
        min_age = np.maximum(age - duration, math.exp(-get_tail_cutoff(age)) * age)
        inner_by = [name for name in by if name not in ("age", "duration")]
        window = self.inner.window(along, across, min_age, age, p)
        response = integrate_over_age(
            lambda rule: self.inner.sum_responses(along, across, rule, p, inner_by),
            *window,
            self.inner.nodes,
        )
        # `age` and `duration` appear only in the limits, so Leibniz's rule gives their derivatives.
        if "age" in by:
            response["age"] = self.inner.response(along, across, age, p)["value"]
        if "duration" not in p:
            return response
        # `age - duration` is rounded, so normalise a brief release by the range actually covered.
        age_range = np.where(age > 2 * duration, np.maximum(age - min_age, 1e-12 * age), duration)
        if by:
            youngest = self.inner.response(along, across, min_age, p)["value"]
            lower_limit_term = youngest * (age > duration)
            response["age"] = response.get("age", 0) - lower_limit_term
            response["duration"] = lower_limit_term - response["value"] / age_range
        return {name: response[name] / age_range for name in ("value", *by)}
