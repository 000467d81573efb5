"""The equation that the readings obey. Least squares and the PINNs all read it from here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.heat.record import Record
from helpers.inference.parameters import Layout, Parameter, Units, validate_known


class Jet(NamedTuple):
    """The temperature and its derivatives, at some points."""

    u: Array
    u_x: Array
    u_xx: Array
    u_t: Array


@dataclass(frozen=True)
class Equation:
    """A partial differential equation in x and t, with named unknowns.

    Attributes
    ----------
    parameters
        The unknowns. The `bounds` and `start` of one that declares no dimension are in the units
        of the readings. With a dimension, they are in units of the record's length and duration.
    residual
        ``residual(jet, x, t, p)`` is zero where the equation holds. It is plain NumPy arithmetic
        on ``jet.u``, ``jet.u_x``, ``jet.u_xx``, ``jet.u_t`` and the values ``p[name]``, written as
        ``jet.u_t - ...``. All that it sees is in the units of the readings.
    """

    parameters: tuple[Parameter, ...]
    residual: Callable[[Jet, Array, Array, Mapping[str, Array]], Array]

    def __post_init__(self) -> None:
        parameters = isinstance(self.parameters, tuple | list) and self.parameters
        if not parameters or not all(isinstance(each, Parameter) for each in parameters):
            raise TypeError("An equation's `parameters` must be a tuple of one or more Parameter.")
        if len({each.name for each in parameters}) < len(parameters):
            raise ValueError("Two of the equation's parameters have the same name.")
        if not callable(self.residual):
            raise TypeError("An equation's `residual` must be a function of (jet, x, t, p).")


def _compute_heat_residual(jet: Jet, x: Array, t: Array, p: Mapping[str, Array]) -> Array:
    advection, heat_loss = p["speed"] * jet.u_x, p["loss"] * (jet.u - p["ambient"])
    return jet.u_t - p["diffusivity"] * jet.u_xx + advection + heat_loss


UNBOUNDED = (-np.inf, np.inf)
DIFFUSIVITY = Parameter(
    "diffusivity", (1e-5, 1e6), (0.1, 1e3), length=2, per_time=1, transform="log"
)
SPEED = Parameter("speed", (-1e5, 1e5), (-1, 1), length=1, per_time=1, limits=UNBOUNDED)
LOSS = Parameter("loss", (1e-6, 1e5), (0, 0.2), per_time=1)
AMBIENT = Parameter("ambient", (-1e6, 1e6), (-1, 1), limits=UNBOUNDED)
HEAT = Equation((DIFFUSIVITY, SPEED, LOSS, AMBIENT), _compute_heat_residual)


@dataclass(frozen=True, eq=False)
class ScaledEquation:
    """An equation in a record's scaled units, with its unknowns packed in a vector.

    `known` is in the user's units. Vectors may have any leading axes.
    """

    equation: Equation
    record: Record
    known: Mapping[str, float] | None

    @cached_property
    def layout(self) -> Layout:
        parameters = {
            each.name: self._normalize_parameter(each) for each in self.equation.parameters
        }
        known = validate_known(self.known, parameters)
        level = float(sum(self.record.baseline) / 2)
        if known.get("loss") == 0 and self.has_ambient:
            known.setdefault("ambient", level)
        origins = {"ambient": level} if self.has_ambient else {}
        units = Units(self.record.length, self.record.duration, origins)
        return Layout(tuple(parameters.values()), units, known)

    @cached_property
    def has_ambient(self) -> bool:
        """Whether the equation has the standard loss to its surroundings."""
        return {LOSS, AMBIENT} <= set(self.equation.parameters)

    @property
    def reported_names(self) -> list[str]:
        """The names in a result. The ambient is a nuisance, and undefined without a loss."""
        return [name for name in self.layout.entries if name != "ambient" or not self.has_ambient]

    @cached_property
    def is_logarithm(self) -> np.ndarray:
        """Whether each entry of the vector is the logarithm of its parameter."""
        return np.array([each.transform == "log" for each in self.equation.parameters])

    def get_index(self, name: str) -> int:
        """Return the index of a parameter in the vector."""
        return list(self.layout.entries).index(name)

    @property
    def has_optional_flow(self) -> bool:
        """Whether the speed is unknown between two held ends, where it is usually zero."""
        is_free = SPEED in self.equation.parameters and "speed" not in self.layout.known
        return is_free and not self.record.free_ends

    def _normalize_parameter(self, each: Parameter) -> Parameter:
        """Rescale a parameter that declares no dimension, so that its start is of order 1."""
        if each == AMBIENT:
            return replace(each, factor=self.record.temperature_unit)
        if each.bounds[0] < each.limits[0]:  # the default limits are those of a positive quantity
            each = replace(each, limits=UNBOUNDED)
        if each.length or each.per_time or each.transform == "log":
            return each
        magnitude = max(map(abs, each.start)) or 1.0
        bounds, start = (
            (low / magnitude, high / magnitude) for low, high in (each.bounds, each.start)
        )
        return replace(each, bounds=bounds, start=start, factor=each.factor * magnitude)

    @cached_property
    def _has_ambient_product(self) -> bool:
        return self.has_ambient and self.layout.known.keys().isdisjoint(["loss", "ambient"])

    def to_vector(self, values: Mapping[str, Array]) -> Array:
        """Invert `to_user_values`, within the bounds. A missing value gets its default start."""
        units = self.layout.units
        scaled = {
            name: (values[name] - units.origins.get(name, 0.0)) / units.get_scale(each, values)
            for name, each in self.layout.entries.items()
            if name in values
        }
        if self._has_ambient_product:
            scaled["ambient"] = scaled["ambient"] * scaled["loss"]
        return self.layout.to_vectors(scaled, 1)[0]

    def to_user_values(self, vectors: Array) -> dict[str, Array]:
        """Return the unknowns by name, in the user's units, each with a last axis of length one."""
        scaled = self.layout.to_values(vectors)
        if self._has_ambient_product:
            # The entry for `ambient` holds loss * ambient, in which the equation is linear. The
            # ambient itself is unidentifiable as the loss nears zero, where a solver would stall.
            scaled["ambient"] = scaled["ambient"] / scaled["loss"]
        return self.layout.to_user_units(scaled)

    @cached_property
    def free_indices(self) -> list[int]:
        """The indices in the vector of the parameters that are fitted."""
        return self.layout.free.nonzero()[0].tolist()

    def insert_known(self, unknowns: Array) -> Array:
        """Return whole vectors, with the free parameters from the leading entries of `unknowns`."""
        vectors = np.tile(self.layout.bounds[0], (*unknowns.shape[:-1], 1))
        vectors[..., self.free_indices] = unknowns[..., : len(self.free_indices)]
        return vectors

    def get_jet_scaling(self, x: Array) -> tuple[Array, Array]:
        """Return the units of u, u_x, u_xx and u_t, and the baseline's jet at the scaled `x`."""
        record, (u_left, u_right) = self.record, self.record.baseline
        denominators = np.array([1, record.length, record.length**2, record.duration])
        baseline, temperature_difference = np.zeros((4, *x.shape)), u_right - u_left
        baseline[0] = u_left + temperature_difference * x
        baseline[1] = temperature_difference / record.length
        return record.temperature_unit / denominators, baseline

    def bind_residual(self, x: Array, t: Array) -> Callable[[Array, Mapping[str, Array]], Array]:
        """Return the scaled residual at these scaled points, as a function of jet and parameters.

        The scaled u, u_x, u_xx and u_t are stacked along an axis before those of `x`.
        """
        record, (units, baseline) = self.record, self.get_jet_scaling(x)
        units, unit = units.reshape(4, *[1] * x.ndim), record.temperature_unit / record.duration
        x, t = record.to_user_units(x, t)
        return lambda jet, p: self.equation.residual(Jet(*(units * jet + baseline)), x, t, p) / unit
