"""The hybrid NMF fit for a given count of sources, repeated from many random starts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd

from helpers.arrays import Array
from helpers.data.clock import Time, convert_times
from helpers.inference.parameters import validate_known
from helpers.inference.studies import create_progress_bar, run_study
from helpers.inference.validation import NonNegativeInt, Range, validate_arguments
from helpers.plumes.fitting.multistart import draw_starts
from helpers.plumes.fitting.problem import Problem, SourceCount
from helpers.plumes.fitting.site import Site, build_site, build_well_table
from helpers.plumes.nmfk.descent import Descent
from helpers.plumes.nmfk.hopping import HOP_TOLERANCE, MAX_HOPS, hop_basins
from helpers.plumes.physics.model import Model, validate_kind
from helpers.plumes.physics.plume import Plume
from helpers.plumes.physics.propagators import DEFAULT_PROPAGATOR, Propagator

MAX_BATCH_SIZE = 200  # fixed, so that the random draws do not depend on the number of workers
MAX_STARTS = 100_000
MAX_READINGS = 500_000


class RestartSettings(NamedTuple):
    """The arguments of :func:`fit_sources` that control the restarts."""

    starts: int
    hops: int = MAX_HOPS
    hop_tolerance: float = HOP_TOLERANCE
    seed: int = 0
    progress: bool = False


@dataclass(frozen=True, repr=False)
class Restarts:
    """The fit that each restart reached, in order of increasing error.

    Attributes
    ----------
    plumes
        The fitted plumes, each with the source of largest mass first.
    errors
        Their relative errors R: the norm of the residuals over the norm of the readings.
    """

    plumes: tuple[Plume, ...]
    errors: Array

    @property
    def best(self) -> Plume:
        """The plume with the smallest error."""
        return self.plumes[0]

    def table(self) -> pd.DataFrame:
        """Return a row for each restart, with its error and its parameters."""
        table = pd.DataFrame([plume.parameters() for plume in self.plumes])
        table.insert(0, "error", self.errors)
        return table.rename_axis(index="rank", columns=None)

    def __repr__(self) -> str:
        return (
            f"{len(self.plumes)} fits with count {len(self.best.sources)}; relative errors from "
            f"{self.errors[0]:.3g} to {self.errors[-1]:.3g}"
        )


def _fit_batch(
    site: Site, model: Model, settings: RestartSettings, batch: tuple[int, int, int]
) -> list[tuple[float, Plume]]:
    """Return the relative error and the plume of each restart in one batch."""
    count, batch_index, size = batch
    problem = Problem(site, model, count)
    rng = np.random.default_rng([settings.seed, count, batch_index])
    with create_progress_bar(label="Minimising", show=settings.progress) as bar:
        descent = Descent(problem, rng, on_step=bar.update)
        solutions = descent.minimize_starts(draw_starts(problem, size, rng))
        hop_basins(descent, solutions, settings.hops, settings.hop_tolerance, rng)
        descent.refine_best(solutions)
    plumes = problem.to_plumes(solutions.vectors, solutions.masses)
    return list(zip(np.sqrt(solutions.costs).tolist(), plumes, strict=True))


def run_restarts(
    site: Site, model: Model, counts: Sequence[int], settings: RestartSettings
) -> dict[int, Restarts]:
    """Fit each of `counts` from random starts, in batches that joblib may run in parallel."""
    if not settings.hop_tolerance >= 0:
        raise ValueError(f"`hop_tolerance` must be 0 or more, not {settings.hop_tolerance}.")
    if Problem(site, model, max(counts)).parameter_count >= len(site.t):
        raise ValueError(
            f"{len(site.t)} readings after the release are too few for "
            f"{max(counts)} sources: there must be more readings than unknowns."
        )
    groups = np.array_split(range(settings.starts), math.ceil(settings.starts / MAX_BATCH_SIZE))
    batches = [(count, index, len(group)) for count in counts for index, group in enumerate(groups)]
    fit_batch = partial(_fit_batch, site, model, settings)
    results = run_study(fit_batch, batches, label="Restarts", progress=settings.progress)
    fits = sorted((fit for result in results for fit in result), key=lambda fit: fit[0])
    restarts = {}
    for count in counts:
        errors, plumes = zip(*(fit for fit in fits if len(fit[1].sources) == count), strict=True)
        restarts[count] = Restarts(plumes, np.array(errors))
    return restarts


def build_site_after_release(
    readings: pd.DataFrame, release_time: Time, model: Model, known: Mapping[str, float] | None
) -> Site:
    """Validate and scale the readings that were taken after `release_time`."""
    numeric_readings, clock = convert_times(readings, "days")
    table = build_well_table(numeric_readings, MAX_READINGS, censoring=False)
    known = validate_known(known, model.medium_parameters)
    known["release_time"] = clock.to_number(release_time)
    if (is_after_release := table["t"] > known["release_time"]).any():
        # The remaining rows are validated again, since they may all be from one well.
        table = build_well_table(table[is_after_release], MAX_READINGS, censoring=False)
        if not (table["value"] > 0).any():
            raise ValueError(
                "No reading after the release is above zero, so there is nothing to fit."
            )
    return build_site(table, known, clock)


@validate_arguments
def fit_sources(
    readings: pd.DataFrame,
    *,
    count: SourceCount,
    release_time: Time,
    starts: Annotated[int, Range(1, MAX_STARTS)] = 200,
    hops: NonNegativeInt = MAX_HOPS,
    hop_tolerance: float = HOP_TOLERANCE,
    kind: str = "point",
    known: Mapping[str, float] | None = None,
    propagator: Propagator = DEFAULT_PROPAGATOR,
    seed: NonNegativeInt = 0,
    progress: bool = True,
) -> Restarts:
    """Fit a medium and exactly `count` sources, by Eqs. (8) and (9) of Vangara et al. (2020).

    This finds the best fit and makes no claim that the count is right. The other arguments are
    those of :func:`helpers.scan_source_counts`, which does.

    Returns
    -------
    Restarts
        The fit of every restart, best first.

    Examples
    --------
    >>> from helpers.plumes import paper_plume, paper_readings
    >>> readings = paper_readings(paper_plume(alpha=0.8))
    >>> fit = fit_sources(readings, count=3, release_time=-5.0, starts=10)
    >>> round(fit.best.medium.alpha, 4)
    0.8
    """
    model = Model(propagator, validate_kind(kind))
    site = build_site_after_release(readings, release_time, model, known)
    settings = RestartSettings(starts, hops, hop_tolerance, seed, progress)
    return run_restarts(site, model, [count], settings)[count]
