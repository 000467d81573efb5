"""The search over source counts and kinds of release, ranked by Laplace's evidence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.inference.checks import find_failures
from helpers.plumes.field.criterion import DECISIVE_MARGIN
from helpers.plumes.field.heterogeneous.checks import check_model
from helpers.plumes.field.heterogeneous.fit import FlowFit, optimize_fit
from helpers.plumes.field.heterogeneous.likelihood import Noise
from helpers.plumes.field.heterogeneous.plume import scale_coordinates
from helpers.plumes.field.heterogeneous.posterior import Hyperparameters, Parameterization
from helpers.plumes.field.heterogeneous.starts import (
    INITIAL_TEMPERATURE,
    convert_release,
    fit_uniform,
    scan_candidates,
    split_largest_source,
)
from helpers.plumes.field.heterogeneous.transport import Scenario
from helpers.plumes.field.settings import SearchSettings
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.site import Site
from helpers.plumes.physics.model import Model

MAX_SPACING = np.array([0.075, 0.05])  # along and across the flow; a quarter of the shortest wave
COARSENING = 1.3  # of the grid during the search
# A uniform fit that gains less than this factor from a change is fitting the flow's irregularities.
UNIFORM_COST_FACTOR = 1.4
MAX_FEWER_SOURCES_COST_RATIO = 2.5  # smaller counts with a worse uniform fit are not tried
MAX_FAILED_MOVES = 3  # consecutive moves from a fit that fails its checks, before the search stops
RELOCATION_TEMPERATURE = 7.0  # after one source is added, removed or moved

get_score = attrgetter("penalized_score")


class Trial(NamedTuple):
    """The start of one fit. `move` names the change that led to it."""

    move: str
    model: Model
    scenario: Scenario
    temperature: float = 1.0


def select_flow(
    site: Site,
    models: Sequence[Model],
    locations: Sequence[tuple[float, float]],
    noise: Noise,
    settings: SearchSettings,
    on_trial: Callable[[], object],
) -> list[FlowFit]:
    """Return every fit of a stepwise search, the best first; or none if the site is too costly.

    `locations` are those of suspected sources, in the user's units. `noise` is an initial estimate.
    """
    search = FlowSearch(site, models, noise, settings, on_trial)
    if not search.run_trial(search.choose_first_trial()):
        return []
    failed_move_count, has_moved = 0, True
    while has_moved:
        has_failed_checks = bool(find_failures(check_model(search.fits[0]), "model_fits"))
        # Where no flow fits, every added source or parameter would seem to help.
        failed_move_count = failed_move_count + 1 if has_failed_checks else 0
        trials = search.propose_trials(has_failed_checks)
        has_moved = failed_move_count <= MAX_FAILED_MOVES and any(map(search.run_trial, trials))
    for location in [] if has_failed_checks else locations:
        search.try_location(*location)
    return search.fits


def choose_spacing(scenario: Scenario) -> Array:
    """Return spacings that resolve the clouds at the typical age, within a factor 2 of the most."""
    return np.clip(0.45 * np.sqrt(2 * scenario.dispersion), MAX_SPACING / 2, MAX_SPACING)


def refine_grid(fit: FlowFit) -> FlowFit:
    """Refit with a cell Péclet number of at most 2, or as close to that as is affordable.

    On a coarser grid the error depends on where a source lies between nodes. That passes for
    information, and can make the interval of its location several times too narrow. The score of
    the result is not comparable with those of the search.
    """
    spacing, length = choose_spacing(fit.scenario), 2 * fit.scenario.D_long
    spacing[0] = np.clip(length / (fit.scenario.speed + 1e-9), MAX_SPACING[0] / 2, spacing[0])
    parameterization = replace(fit.parameterization, spacing=spacing)
    return optimize_fit(parameterization, fit.vector, fit.noise, fit.hyperparameters) or fit


@dataclass
class FlowSearch:
    """The state of a search.

    Attributes
    ----------
    site, models, noise, settings, on_trial
        As for `select_flow`.
    spacing
        Of the grid. All fits share it, so that its error does not enter their comparison.
    fits
        The best first.
    uniform_fits
        The results of `fit_uniform`, by model and count.
    history
        By move, model and count: the best score at the time of that trial.
    """

    site: Site
    models: Sequence[Model]
    noise: Noise
    settings: SearchSettings
    on_trial: Callable[[], object]
    spacing: Array = field(default_factory=lambda: COARSENING * MAX_SPACING)
    fits: list[FlowFit] = field(default_factory=list)
    uniform_fits: dict[tuple[Model, int], tuple[Array, float]] = field(default_factory=dict)
    history: dict[tuple[str, Model, int], float] = field(default_factory=dict)

    def start_from_uniform(self, model: Model, count: int) -> tuple[float, Trial]:
        """Return the cost of the uniform fit, and the trial that starts from it."""
        parameterization = Parameterization(Problem(self.site, model, count), self.spacing)
        if (model, count) not in self.uniform_fits:
            parent = self.uniform_fits.get((model, count - 1), (None,))[0]
            rng = self.settings.create_generator(f"uniform {model.describe(count)}")
            self.uniform_fits[model, count] = fit_uniform(parameterization, self.noise, parent, rng)
        vector, cost = self.uniform_fits[model, count]
        scenario = parameterization.to_scenario(vector)
        return cost, Trial("restart", model, scenario, INITIAL_TEMPERATURE)

    def choose_first_trial(self) -> Trial:
        """Choose a kind and a count by uniform fits."""
        # Within a kind, decay starts at zero and costs little, and separate start times come later.
        by_kind = {model.kind: model for model in self.models if not model.staggered}
        models = [model for model in by_kind.values() if not model.release.extents]
        models, best_cost = models or list(by_kind.values()), np.inf
        for count in range(1, self.settings.max_count + 1):
            starts = [self.start_from_uniform(model, count) for model in models]
            starts.sort(key=itemgetter(0))
            cost = starts[0][0]
            if count > 1 and cost * UNIFORM_COST_FACTOR >= best_cost:
                break
            best_cost, choice = starts[0]
            models = [trial.model for other, trial in starts if other <= UNIFORM_COST_FACTOR * cost]
        return choice

    def propose_trials(self, has_failed_checks: bool) -> Iterator[Trial]:
        """Yield changes to the best fit. If it `has_failed_checks`, simpler models are omitted."""
        fit = self.fits[0]
        model, count, scenario = fit.problem.model, fit.problem.count, fit.scenario
        if not (has_failed_checks and model.decays):
            yield Trial("decay", replace(model, decays=not model.decays), scenario)
        if not has_failed_checks and count > 1:
            # The readings need that source least whose mass has the largest relative error.
            rows = fit.covariance_root[fit.parameterization.slices["log_mass"]]
            fewer = scenario.select_sources(np.argsort(np.vecdot(rows, rows))[:-1].tolist())
            smaller = replace(model, staggered=model.staggered and count > 2)
            yield Trial("remove", smaller, fewer, RELOCATION_TEMPERATURE)

        # A flow that was fitted around a spurious source keeps needing it, so start afresh too.
        starts = [self.start_from_uniform(model, other) for other in range(1, count + 1)]
        cost, uniform = starts[-1]
        yield from (trial for other, trial in starts if other < MAX_FEWER_SOURCES_COST_RATIO * cost)
        yield Trial("split", model, split_largest_source(uniform.scenario), INITIAL_TEMPERATURE)

        x, y, masses, errors = scan_candidates(fit)
        node = np.argmax(masses / errors)
        if masses[node] > np.sqrt(DECISIVE_MARGIN) * errors[node]:
            larger = scenario.select_sources([*range(count), int(np.argmax(scenario.mass))])
            larger.x[-1], larger.y[-1], larger.mass[-1] = x[node], y[node], masses[node]
            yield Trial("add", model, larger, RELOCATION_TEMPERATURE)

        if count > 1:
            yield Trial("timing", replace(model, staggered=not model.staggered), scenario)
        for kind in model.release.adjacent_kinds:
            yield Trial("kind", replace(model, kind=kind), convert_release(fit, kind))

    def try_location(self, x: float, y: float) -> None:
        """Try a source that is fixed at (x, y): in place of the nearest free one, and beside it."""
        problem, scenario = self.fits[0].problem, self.fits[0].scenario
        fixed_count = int(problem.is_position_known.sum())
        known = {**problem.site.known, f"x_{fixed_count + 1}": x, f"y_{fixed_count + 1}": y}
        self.site = replace(problem.site, known=known)
        scaled_x, scaled_y, _ = scale_coordinates(self.site.units, *np.array([x, y, 0]))
        distances = np.hypot(scenario.x - scaled_x, scenario.y - scaled_y)
        free = sorted(range(fixed_count, problem.count), key=distances.item)
        for indices in filter(None, (free, [0, *free])):
            start = scenario.select_sources([*range(fixed_count), *indices])
            self.run_trial(Trial(f"fix at {x}, {y}", problem.model, start, RELOCATION_TEMPERATURE))

    def run_trial(self, trial: Trial) -> bool:
        """Fit `trial` unless it is redundant. Return whether it gave a new best fit."""
        move, model, scenario, temperature = trial
        count, parent = len(scenario.x), self.fits[0] if self.fits else None
        score = parent.penalized_score if parent else np.inf
        key = move, replace(model, decays=False), count
        is_redundant = self.history.get(key, np.inf) < score + 3 * DECISIVE_MARGIN
        if is_redundant or model not in self.models or count > self.settings.max_count:
            return False
        self.history[key] = -np.inf if temperature == INITIAL_TEMPERATURE else score
        self.on_trial()

        parameterization = Parameterization(Problem(self.site, model, count), self.spacing)
        well_effects: Array = np.zeros(self.site.well_count + 1)
        hyperparameters = Hyperparameters()
        if parent and temperature == 1:
            slices, hyperparameters = parent.parameterization.slices, parent.hyperparameters
            well_effects = parent.vector[slices["background"].start : slices["gain"].stop]
        vector = parameterization.to_vector(scenario, well_effects)
        noise = (parent.noise if parent else self.noise)._replace(temperature=temperature)
        fit = optimize_fit(
            parameterization, vector, noise, hyperparameters, score + DECISIVE_MARGIN
        )
        if fit and not parent:
            self.spacing = COARSENING * choose_spacing(fit.scenario)
            parameterization = replace(parameterization, spacing=self.spacing)
            fit = optimize_fit(parameterization, fit.vector, fit.noise, fit.hyperparameters)
        if fit:
            self.fits = sorted([*self.fits, fit], key=get_score)
        return fit is not None and fit is self.fits[0]
