"""A model and a count of sources at a site: the meaning of the solver's vectors.

A mass is the total that a source releases, in scaled units; for a point source it is the strength.
The masses are not in the vector, since the concentration is linear in them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated

import numpy as np

from helpers.arrays import Array
from helpers.inference.parameters import Layout
from helpers.inference.validation import Range
from helpers.plumes.fitting.site import Site
from helpers.plumes.physics.model import Model
from helpers.plumes.physics.plume import Medium, Plume, Source
from helpers.plumes.physics.propagators import Values

MEDIUM = ("alpha", "speed", "direction", "D_long", "D_trans")
MAX_COUNT = 20

type SourceCount = Annotated[int, Range(1, MAX_COUNT)]


@dataclass(frozen=True, eq=False)
class Problem:
    """The mapping between the solver's vectors and plumes, for one model and one count.

    A vector holds the position of a source's cloud at `reference_time`, and not the point of
    release. The latter is strongly correlated with the speed, which would slow the solver.
    """

    site: Site
    model: Model
    count: int

    @cached_property
    def layout(self) -> Layout:
        known = {**self.model.propagator.held, **self.site.known}
        parameters = {parameter.name: parameter for parameter in self.model.parameters}
        if self.model.release.is_steady and not any(
            parameters[n].per_time for n in known if n in parameters
        ):
            # Without a known rate, a steady plume does not determine the speed. These bounds let
            # it reach its steady state since STEADY_RELEASE_TIME.
            parameters["speed"] = replace(parameters["speed"], bounds=(0.3, 3.0), start=(1.0, 1.0))
        return Layout(tuple(parameters.values()), self.site.units, known, self.count)

    @cached_property
    def entry_indices(self) -> dict[str, np.ndarray]:
        """For each parameter, the index of the vector's entry that applies to each source."""
        indices, slices = np.arange(len(self.layout.entries)), self.layout.parameter_slices
        return {name: np.resize(indices[entries], self.count) for name, entries in slices.items()}

    @cached_property
    def is_position_known(self) -> np.ndarray:
        """A mask of the sources whose position is known."""
        return np.array([f"x_{n + 1}" in self.site.known for n in range(self.count)], bool)

    @cached_property
    def reference_time(self) -> Array:
        """For each source, the scaled time at which the vector gives its cloud's position.

        It is 1, the typical age; or 0 if the position is known or the release is ongoing.
        """
        return np.where(self.is_position_known | self.model.release.is_ongoing, 0.0, 1.0)

    @cached_property
    def parameter_count(self) -> int:
        """The number of fitted parameters, masses included."""
        return int(self.layout.free.sum()) + self.count if self.count else 0

    def _advect_sources(self, values: Values, sign: int) -> dict[str, Array]:
        """Move the sources downstream (`sign` 1) or upstream (-1) for `reference_time`."""
        distance, angle = sign * self.reference_time * values["speed"], values["direction"]
        return {
            **values,
            "x": values["x"] + distance * np.cos(angle),
            "y": values["y"] + distance * np.sin(angle),
        }

    def to_values(self, vectors: Array) -> dict[str, Array]:
        """Return the scaled values by name, with each source at its point of release."""
        return self._advect_sources(self.layout.to_values(vectors), -1)

    def to_vectors(self, values: Values, size: int) -> Array:
        """Invert :meth:`to_values`. `values` may come from another model."""
        return self.layout.to_vectors(self._advect_sources(values, 1), size)

    def to_user_units(self, vectors: Array, masses: Array) -> dict[str, Array]:
        """Return each parameter and ``strength`` by name, with the sources along the last axis."""
        values, units = self.to_values(vectors), self.site.units
        converted = self.layout.to_user_units(values)
        strength = masses * self.site.peak * units.length**2
        if self.model.release.is_ongoing:
            strength = strength / units.time
        extents = math.prod(converted[extent.name] for extent in self.model.release.extents)
        return converted | {"strength": strength / extents}

    def to_plumes(self, vectors: Array, masses: Array) -> list[Plume]:
        """Return a plume for each vector, in the units of the readings, largest mass first."""
        converted, model = self.to_user_units(vectors, masses), self.model
        if "direction" not in self.site.known:
            converted["direction"] = (converted["direction"] + 180) % 360 - 180
        start = converted["release_time"].min(axis=1, keepdims=True)
        converted["delay"] = converted.pop("release_time") - start
        if model.release.is_continuous:
            converted.setdefault("duration", np.array(np.inf))
        source_fields = [name for name in Source.__annotations__ if name in converted]
        sources = np.stack(
            np.broadcast_arrays(*(converted.pop(name) for name in source_fields)), axis=-1
        )
        order = np.argsort(
            np.where(self.is_position_known, -np.inf, -masses), axis=1, kind="stable"
        )
        plumes = []
        for row, ranked in enumerate(np.take_along_axis(sources, order[..., None], 1).tolist()):
            shared = {name: float(value[row, 0]) for name, value in converted.items()}
            plumes.append(
                Plume(
                    Medium(**{name: shared.pop(name) for name in MEDIUM}),
                    tuple(
                        Source(**dict(zip(source_fields, fields, strict=True))) for fields in ranked
                    ),
                    float(start[row, 0]),
                    model.propagator,
                    shared,
                    self.site.clock,
                )
            )
        return plumes
