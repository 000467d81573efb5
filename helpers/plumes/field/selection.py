"""Stepwise selection: the search over models and source counts for the fit with the lowest score.

From the best fit so far, the search tries one source fewer, one source more and each single change
of the physics. A fit in a poor local minimum makes an extra source look necessary, so the search
also relocates sources, and restarts from random vectors. `neighbours.py` lists these moves.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from helpers.plumes.field.criterion import (
    DECISIVE_MARGIN,
    compute_full_penalty,
    compute_noise_penalty,
    compute_score,
    count_required_readings,
    rank_fits,
)
from helpers.plumes.field.discrepancy import ABSORPTION_FACTOR
from helpers.plumes.field.fit import Fit, fit_model
from helpers.plumes.field.neighbours import (
    CLOSE_FIT_DISCREPANCY,
    INITIAL_KINDS,
    Neighbourhood,
    Trial,
)
from helpers.plumes.field.noise import fit_background
from helpers.plumes.field.proposals import propose_starts
from helpers.plumes.field.settings import SearchSettings
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.site import Site
from helpers.plumes.physics.model import Model


def select_model(
    site: Site, models: Sequence[Model], settings: SearchSettings, on_trial: Callable[[], object]
) -> tuple[list[Fit], float]:
    """Search the `models` and the source counts for the fit with the lowest score.

    Missing sources look like model discrepancy. So the search first uses the penalty for noise
    alone, and only the misfit that then remains counts as discrepancy.

    Parameters
    ----------
    site, models, settings
        The readings; the candidate models, the simplest first; and the budgets.
    on_trial
        Called before each trial, to show progress.

    Returns
    -------
    fits : list of Fit
        Every fit that was made, the best first. One has no source.
    penalty : float
        The penalty per parameter by which they are ranked.
    """
    search = StepwiseSearch(site, models, settings, on_trial)
    noise_penalty, stalled_steps = compute_noise_penalty(site), 0
    search.initialize_fits()
    while stalled_steps < settings.max_stalled_steps:
        previous = search.find_best_fit(noise_penalty)
        if not (previous and search.try_neighbours(previous, noise_penalty)):
            break
        fit = search.find_best_fit(noise_penalty) or previous
        if fit.count > previous.count:
            stalled_steps = stalled_steps + 1 if search.is_stalled(previous, fit) else 0

    # A fit that wins despite the full penalty may leave less discrepancy, which lowers the penalty.
    penalty, fits = np.inf, rank_fits(search.fits, noise_penalty)
    while (full_penalty := compute_full_penalty(fits[0])) < penalty:
        penalty = full_penalty
        search.search_until_stable(penalty)
        fits = rank_fits(search.fits, penalty)

    # The winner must also beat every smaller fit, given the discrepancy that it leaves itself.
    penalty = full_penalty
    search.search_until_stable(penalty)
    return rank_fits(search.fits, penalty), penalty


def _is_equivalent(fit: Fit, earlier: Fit) -> bool:
    """Return whether `fit` has the model and count of `earlier`, and is not decisively better."""
    improvement = earlier.noise.deviance - fit.noise.deviance
    margin = DECISIVE_MARGIN + 1e-3 * fit.problem.site.uncensored_count
    return (fit.model, fit.count) == (earlier.model, earlier.count) and improvement < margin


@dataclass
class StepwiseSearch:
    """The state of a search.

    Attributes
    ----------
    site, models, settings, on_trial
        As for `select_model`.
    fits
        The fits so far. The first has no source.
    trials
        The trials so far.
    """

    site: Site
    models: Sequence[Model]
    settings: SearchSettings
    on_trial: Callable[[], object]
    fits: list[Fit] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)

    @property
    def counts(self) -> range:
        """The source counts that may be tried. Each fixed location has a source."""
        fixed_count = sum(name.startswith("x_") for name in self.site.known)
        return range(max(fixed_count, 1), self.settings.max_count + 1)

    def initialize_fits(self) -> None:
        """Fit the background alone, and then the fewest sources of each initial kind."""
        simplest, empty = self.models[0], np.zeros(0)
        background = fit_background(self.site)
        self.fits.append(Fit(Problem(self.site, simplest, 0), empty, empty, background))
        for kind in (simplest.kind, *INITIAL_KINDS):
            leader = self.find_best_fit(compute_noise_penalty(self.site))
            if kind != "steady" or not leader or leader.discrepancy.is_stationary:
                self._run_trial(
                    Trial(self.fits[0], replace(simplest, kind=kind), self.counts.start)
                )

    def try_neighbours(self, fit: Fit, penalty: float) -> bool:
        """Try the models and counts next to `fit`, and return whether that gave any new fit."""
        fit_count, ranked_fits = (
            len(self.fits),
            rank_fits(self.fits, compute_noise_penalty(self.site)),
        )
        neighbourhood = Neighbourhood(
            fit, ranked_fits, self.models, self.settings.high_relative_cost
        )
        for move in neighbourhood.list_moves():
            for trial in move():
                self._run_trial(trial)
            if not _is_equivalent(self.find_best_fit(penalty) or fit, fit):
                break  # the search continues from the better fit
        return len(self.fits) > fit_count

    def search_until_stable(self, penalty: float) -> None:
        """Try the neighbours of the best fit, until no trial is left."""
        fit = self.find_best_fit(penalty)
        while fit and self.try_neighbours(fit, penalty):
            fit = self.find_best_fit(penalty)

    def is_stalled(self, previous: Fit, fit: Fit) -> bool:
        """Return whether the sources that `fit` adds to `previous` fit only discrepancy."""
        # If up to max_count sources were missing, one would remove 1 / max_count of the misfit.
        min_decrease = fit.discrepancy.allowance / ABSORPTION_FACTOR / self.settings.max_count
        is_small_step = previous.noise.deviance - fit.noise.deviance < min_decrease
        is_close_fit = fit.discrepancy.relative_size < CLOSE_FIT_DISCREPANCY
        # The wells' gains can absorb a missing source, so also compare `relative_size`.
        is_halved = fit.discrepancy.relative_size < previous.discrepancy.relative_size / 2
        is_selected = rank_fits(self.fits, compute_full_penalty(fit))[0] is fit
        return (is_small_step or is_close_fit) and not (is_halved or is_selected)

    def find_best_fit(self, penalty: float) -> Fit | None:
        """Return the best fit with sources."""
        return next(iter(rank_fits(self.fits[1:], penalty)), None)

    def _run_trial(self, trial: Trial) -> None:
        """Add the fits of `trial`, unless it is ruled out or a repeat."""
        parent, model, count = trial
        was_tried = any(
            (model, count) == (earlier_model, earlier_count) and _is_equivalent(parent, earlier)
            for earlier, earlier_model, earlier_count in self.trials
        )
        if was_tried or count not in self.counts or model not in self.models:
            return
        self.trials.append(trial)
        problem = Problem(self.site, model, count)
        if count_required_readings(problem) > self.site.uncensored_count:
            return
        self.on_trial()
        identity = f"{model.describe(count)} from {parent.model.describe(parent.count)}"
        rng = self.settings.create_generator(identity)
        starts = propose_starts(parent, problem, self.settings, rng)
        # A fit whose score is two margins behind its parent's affects no decision.
        penalty = compute_noise_penalty(self.site)
        score_cutoff = compute_score(parent, penalty) + 2 * DECISIVE_MARGIN
        deviance_cutoff = score_cutoff - penalty * problem.parameter_count
        self.fits += fit_model(problem, starts, parent, deviance_cutoff, self.settings, rng)
