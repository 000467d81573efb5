"""Named parameters, and their indices in the vector that a solver optimises.

Fits work in scaled units, in which the readings span about one length and one time. The physics
declares each parameter once, and a `Layout` derives bounds, starts and conversions from that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from operator import le
from typing import Literal

import numpy as np

from helpers.arrays import Array
from helpers.inference.validation import validate_arguments

# The map from a value to the solver's coordinate, and its inverse
TRANSFORMS = {
    "linear": (np.positive, np.positive),
    "log": (np.log, np.exp),
    "square": (np.square, np.sqrt),
}


@validate_arguments
@dataclass(frozen=True)
class Parameter:
    """An unknown of a model.

    Attributes
    ----------
    name
        Its name in `known`, in results, and in the values that the model is given.
    bounds, start
        In scaled units: the range that is searched, and the range in which searches begin.
    length, per_time
        Its dimension is ``length**length / time**per_time``. If `per_time` is the name of another
        parameter, that parameter's value is the exponent.
    transform
        The solver optimises the value (``"linear"``), its ``"log"`` or its ``"square"``.
    limits
        The physically possible range. An unbounded confidence interval is clipped to it.
    per_source
        Whether each source has its own.
    factor
        A further factor from scaled units to the user's, as from radians to degrees.
    """

    name: str
    bounds: tuple[float, float]
    start: tuple[float, float]
    length: float = 0
    per_time: float | str = 0
    transform: Literal["linear", "log", "square"] = "linear"
    limits: tuple[float, float] = (0.0, np.inf)
    per_source: bool = False
    factor: float = 1.0

    def __post_init__(self) -> None:
        prefix = f"For the parameter {self.name!r},"
        for attribute in ("bounds", "start", "limits"):
            pair = tuple(getattr(self, attribute))
            if len(pair) != 2 or not all(isinstance(x, Real) for x in pair) or not le(*pair):
                raise ValueError(
                    f"{prefix} `{attribute}` must be (low, high) with low <= high, not {pair}."
                )
            object.__setattr__(self, attribute, pair)  # a list would not be hashable
        with np.errstate(divide="ignore", invalid="ignore"):
            is_start_finite = np.isfinite(self.to_coordinate(self.start)).all()
        if not is_start_finite or (self.transform != "linear" and self.bounds[0] < 0):
            raise ValueError(
                f"{prefix} the {self.transform} transform cannot represent `start` = {self.start} "
                f"and `bounds` = {self.bounds}. Only a linear one allows negative values."
            )

    def to_coordinate(self, value: Array | float | tuple[float, ...]) -> Array:
        """Convert a value in scaled units to the solver's coordinate."""
        return TRANSFORMS[self.transform][0](np.asarray(value))

    def to_value(self, coordinate: Array) -> Array:
        """Convert the solver's coordinate to a value in scaled units."""
        return TRANSFORMS[self.transform][1](coordinate)


@dataclass(frozen=True)
class Units:
    """The conversion from scaled units to the user's.

    Attributes
    ----------
    length, time
        The length and the time that are 1 in scaled units.
    origins
        By parameter name, the user's value that is 0 in scaled units.
    """

    length: float = 1.0
    time: float = 1.0
    origins: Mapping[str, float] = field(default_factory=dict)

    def get_scale(self, parameter: Parameter, values: Mapping[str, Array]) -> Array | float:
        """Return the factor from scaled to user units. `values` supplies a named `per_time`."""
        power = parameter.per_time
        exponent = values[power] if isinstance(power, str) else power
        return parameter.factor * self.length**parameter.length / self.time**exponent


@dataclass(frozen=True, eq=False)
class Layout:
    """The shared parameters, and then those of each of `count` sources, as one vector.

    `known` holds fixed values in the user's units; those entries have equal bounds. The vector is
    the last axis of every array, so the methods accept batches of vectors.
    """

    parameters: tuple[Parameter, ...]
    units: Units = Units()
    known: Mapping[str, float] = field(default_factory=dict)
    count: int = 0

    @cached_property
    def entries(self) -> dict[str, Parameter]:
        """The parameter of each entry, by the entry's name: ``speed``, ``x_1``, ``y_1``..."""
        entries = {
            parameter.name: parameter for parameter in self.parameters if not parameter.per_source
        }
        return entries | {
            f"{parameter.name}_{number}": parameter
            for number in range(1, self.count + 1)
            for parameter in self.parameters
            if parameter.per_source
        }

    @cached_property
    def present(self) -> tuple[Parameter, ...]:
        """The parameters that have at least one entry, in order of first appearance."""
        return tuple(dict.fromkeys(self.entries.values()))

    @cached_property
    def parameter_slices(self) -> dict[str, slice]:
        """The slice of the vector that holds each parameter, by name."""
        names = [parameter.name for parameter in self.entries.values()]
        stride = sum(parameter.per_source for parameter in self.parameters)
        slices = {}
        for parameter in self.present:
            first = names.index(parameter.name)
            slices[parameter.name] = (
                slice(first, None, stride) if parameter.per_source else slice(first, first + 1)
            )
        return slices

    @cached_property
    def tied(self) -> dict[str, str]:
        """The known parameters whose `per_time` is another parameter, with that one's name.

        A known ``D``, in length**2 / time**alpha, is constant in the user's units. Its scaled value
        therefore varies with ``alpha``.
        """
        return {
            name: parameter.per_time
            for name, parameter in self.entries.items()
            if name in self.known and isinstance(parameter.per_time, str)
        }

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The lower and upper bound of each entry, in the solver's coordinates."""
        rows: list[Array] = []
        for name, parameter in self.entries.items():
            if name in self.tied:
                rows.append(np.zeros(2))  # `to_values` does not read this entry
            elif name in self.known:
                offset = self.known[name] - self.units.origins.get(parameter.name, 0.0)
                rows.append(
                    parameter.to_coordinate(
                        np.full(2, offset / self.units.get_scale(parameter, {}))
                    )
                )
            else:
                rows.append(parameter.to_coordinate(parameter.bounds))
        low, high = np.array(rows, dtype=float).T
        return low, high

    @property
    def free(self) -> np.ndarray:
        """A mask of the entries that are fitted."""
        return np.less(*self.bounds)

    @cached_property
    def varying_names(self) -> tuple[str, ...]:
        """The parameters whose values change with the free entries."""
        free = [name for name, index in self.parameter_slices.items() if self.free[index].any()]
        return (*free, *(name for name, power in self.tied.items() if power in free))

    def resolve_tie(self, name: str, values: Mapping[str, Array]) -> tuple[str, Array | float]:
        """Return the fitted parameter that determines `name`, and the chain-rule factor.

        That is `name` itself and 1, unless `name` is `tied`. The factor is then the derivative of
        the coordinate of `name` with respect to its exponent `per_time`.
        """
        if name not in self.tied:
            return name, 1.0
        is_linear = self.entries[name].transform == "linear"
        return self.tied[name], np.log(self.units.time) * (values[name] if is_linear else 1.0)

    def to_values(self, vectors: Array) -> dict[str, Array]:
        """Return scaled values by name. The last axis runs over sources, or has size 1."""
        values = {
            parameter.name: parameter.to_value(vectors[..., self.parameter_slices[parameter.name]])
            for parameter in self.present
        }
        for name in self.tied:
            values[name] = self.known[name] / np.asarray(
                self.units.get_scale(self.entries[name], values)
            )
        return values

    def to_vectors(self, values: Mapping[str, Array], size: int) -> Array:
        """Pack scaled `values` into `size` vectors.

        A parameter that is missing from `values` gets the midpoint of its `start` range.
        """
        vectors = np.empty((size, len(self.entries)))
        for parameter in self.present:
            value = values.get(parameter.name)
            vectors[:, self.parameter_slices[parameter.name]] = (
                parameter.to_coordinate(parameter.start).mean()
                if value is None
                else parameter.to_coordinate(np.maximum(value, parameter.bounds[0]))
            )
        return vectors.clip(*self.bounds)

    def draw_vectors(self, size: int, rng: np.random.Generator) -> Array:
        """Draw `size` vectors uniformly from the parameters' `start` ranges."""
        low, high = np.array(
            [parameter.to_coordinate(parameter.start) for parameter in self.entries.values()]
        ).T
        return np.clip(rng.uniform(low, high, (size, len(low))), *self.bounds)

    def to_user_units(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Convert scaled `values`, by name, to the units of the readings."""
        converted = {}
        for parameter in self.present:
            origin, unit = (
                self.units.origins.get(parameter.name, 0.0),
                self.units.get_scale(parameter, values),
            )
            converted[parameter.name] = origin + values[parameter.name] * unit
            if parameter.name in self.known:  # exactly, without the rounding of two conversions
                converted[parameter.name][:] = self.known[parameter.name]
        return converted


def validate_known(known: object, parameters: Mapping[str, Parameter]) -> dict[str, float]:
    """Check the names and ranges in `known` against `parameters`, and return it with floats."""
    if known is None:
        return {}
    if not isinstance(known, Mapping):
        raise TypeError(f"`known` must map names to numbers, as a dict does, not be {known!r}.")
    for name, value in known.items():
        if name not in parameters:
            raise ValueError(f"`known` can hold {', '.join(parameters)}, but not {name!r}.")
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise ValueError(f"In `known`, `{name}` must be a finite number, not {value!r}.")
        (low, high), number = parameters[name].limits, float(value)
        if not low <= number <= high or (number == 0 and parameters[name].transform == "log"):
            raise ValueError(f"`{name}` must lie between {low:g} and {high:g}, not at {number:g}.")
    return {name: float(value) for name, value in known.items()}
