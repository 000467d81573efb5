"""The moves of the stepwise search: the models and source counts to try next from a fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from helpers.plumes.field.criterion import PARAMETERS_PER_SOURCE
from helpers.plumes.field.discrepancy import MAX_DISCREPANCY
from helpers.plumes.field.fit import Fit
from helpers.plumes.field.variants import Leaching, Tilted, Variant
from helpers.plumes.physics.ctrw import CTRW
from helpers.plumes.physics.model import Model

# No small change turns one of these kinds into another, so each is searched from its own start.
INITIAL_KINDS = ("point", "running", "steady")
MAX_NOISE_RATIO = 2.0  # a kind that leaves this multiple of another's noise is far behind
# Slower physics, and a kind that is far behind, are tried once this many sources have been added.
DEFERRAL_COUNT = 3
CLOSE_FIT_DISCREPANCY = 3 * MAX_DISCREPANCY  # as a fraction of the plume


class Trial(NamedTuple):
    """A model and a count to fit, starting from `parent`; or at random if that has no source."""

    parent: Fit
    model: Model
    source_count: int


type Move = Callable[[], Iterator[Trial]]


def _is_adjacent(model: Model, other: Model) -> bool:
    """Return whether one small change turns `model` into `other`."""
    variant = type(other.propagator)
    if issubclass(variant, Variant) and not isinstance(model.propagator, variant):
        return False  # `_propose_variants` makes this change
    if isinstance(model.propagator, Leaching) and other.kind == "running":
        return other == replace(model, propagator=model.propagator.inner, kind="running")
    if other.release.is_steady:
        model = replace(model, staggered=False)
    changes = sum(getattr(model, each.name) != getattr(other, each.name) for each in fields(Model))
    return changes == 1 and other.kind in (model.kind, *model.release.adjacent_kinds)


@dataclass(frozen=True)
class Neighbourhood:
    """The trials around one fit.

    Attributes
    ----------
    fit
        The fit to improve on.
    ranked_fits
        All the fits so far, the best first. One has no source.
    models
        The candidate models, the simplest first.
    high_relative_cost
        A model that is this expensive to evaluate is tried last.
    """

    fit: Fit
    ranked_fits: Sequence[Fit]
    models: Sequence[Model]
    high_relative_cost: int

    def list_moves(self) -> list[Move]:
        """Return the groups of trials, in the order in which to run them."""
        return [
            self._propose_fewer_sources,
            self._propose_simpler_physics,
            self._propose_larger_models,
            self._propose_slower_physics,
            self._propose_variants,
            self._propose_other_minima,
        ]

    def _get_reduced_model(self) -> Model:
        """Return the model of `fit`, for one source fewer."""
        model = self.fit.model
        return replace(model, staggered=model.staggered and self.fit.count > 2)

    def _list_reduced_fits(self) -> list[Fit]:
        """Return the best fit with the same physics and one source fewer, if there is one."""
        reduced = self._get_reduced_model(), self.fit.count - 1
        return [f for f in self.ranked_fits if f.count and (f.model, f.count) == reduced][:1]

    def _list_competitors(self) -> list[Fit]:
        """Return the best fit of each other initial kind, if it is due another source.

        While sources are missing, the kind that fits best need not be the true one. A rectangle
        can fit two point sources, so a competitor may grow until it has as many parameters.
        """
        fits = [each for each in self.ranked_fits if each.count]
        max_excess = 2 * self.fit.problem.site.uncensored_count * np.log(MAX_NOISE_RATIO)
        best_fits = {
            each.model.kind: each
            for each in reversed(fits)
            if not isinstance(each.model.propagator, Variant)
        }
        competitors = []
        for kind in INITIAL_KINDS:
            if kind != self.fit.model.kind and (other := best_fits.get(kind)):
                leader = next(each for each in fits if each.count <= other.count)
                is_behind = other.noise.deviance - leader.noise.deviance > max_excess
                extra_parameters = self.fit.problem.parameter_count - other.problem.parameter_count
                lead = max(self.fit.count - other.count, extra_parameters // PARAMETERS_PER_SOURCE)
                if lead >= DEFERRAL_COUNT * is_behind:
                    competitors.append(other)
        return competitors

    def _propose_physics(self, parent: Fit, max_relative_cost: float = np.inf) -> Iterator[Trial]:
        """Yield each small change of the physics of `parent` that could suit the readings."""
        for model in self.models:
            if (
                _is_adjacent(parent.model, model)
                and model.relative_cost <= max_relative_cost
                and (parent.count > 1 or not model.staggered)
                and (parent.discrepancy.is_stationary or not model.release.is_steady)
            ):
                yield Trial(parent, model, parent.count)

    def _propose_fewer_sources(self) -> Iterator[Trial]:
        yield Trial(self.fit, self._get_reduced_model(), self.fit.count - 1)

    def _propose_simpler_physics(self) -> Iterator[Trial]:
        problem = self.fit.problem
        for trial in self._propose_physics(self.fit):
            if replace(problem, model=trial.model).parameter_count < problem.parameter_count:
                yield trial

    def _propose_larger_models(self) -> Iterator[Trial]:
        """Add a source to `fit` and its competitors, or physics that is no slower to evaluate."""
        for parent in (self.fit, *self._list_competitors()):
            yield Trial(parent, parent.model, parent.count + 1)
            yield from self._propose_physics(parent, parent.model.relative_cost)
        if self.fit.count >= DEFERRAL_COUNT:
            yield from self._propose_slower_physics()

    def _propose_slower_physics(self) -> Iterator[Trial]:
        """Change the competitors' physics too, since a leak can fit the long tail of a CTRW."""
        for parent in (self.fit, *self._list_competitors()):
            yield from self._propose_physics(parent, self.high_relative_cost)

    def _propose_variants(self) -> Iterator[Trial]:
        """Add each variant of the propagator, both beside all the sources and in place of one."""
        model = self.fit.model
        base = model.propagator.inner if isinstance(model.propagator, Variant) else model.propagator
        base = self.models[0].propagator if isinstance(base, CTRW) else base
        # A rectangle and a steady plume have no variants, so the nearest kind is used.
        nearest_kind = {"rectangle": "point", "steady": "running"}.get(model.kind, model.kind)
        changes: list[tuple[Variant, str]] = [(Tilted(base), nearest_kind)]
        if not model.release.is_steady:
            changes.append((Leaching(base), "point"))
        parents = [self.fit, *self._list_reduced_fits()]
        for (propagator, kind), parent in product(changes, parents):
            if propagator != model.propagator:
                is_staggered = model.staggered and parent.count > 1
                yield Trial(
                    parent, Model(propagator, kind, is_staggered, model.decays), parent.count
                )

    def _propose_other_minima(self) -> Iterator[Trial]:
        """Yield the remaining changes of the physics, relocations of the sources, and restarts."""
        fit = self.fit
        yield from self._propose_physics(fit)
        yield Trial(fit, fit.model, fit.count)
        # Extra sources can compensate for a local minimum of a close fit with fewer sources.
        for smaller in {each.count: each for each in reversed(self.ranked_fits)}.values():
            is_close = smaller.discrepancy.relative_size < CLOSE_FIT_DISCREPANCY
            if 0 < smaller.count < fit.count and is_close:
                yield Trial(smaller, smaller.model, smaller.count)
        # An extra source can also compensate for physics that was deferred, such as a long tail.
        for reduced in self._list_reduced_fits():
            yield from self._propose_physics(reduced, self.high_relative_cost)
        # A poor fit may be in a local minimum, or may improve only with two more sources.
        if fit.discrepancy.is_significant and fit.model.relative_cost <= self.high_relative_cost:
            background = next(each for each in self.ranked_fits if not each.count)
            yield from (Trial(background, fit.model, fit.count + extra) for extra in (1, 2))
