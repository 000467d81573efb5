"""The heterogeneous step of `find_sources`: when to try it, and the result that it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from helpers.arrays import Array
from helpers.inference.checks import Check, build_check, find_failures
from helpers.plumes.field.candidates import split_known
from helpers.plumes.field.criterion import DECISIVE_MARGIN, compute_noise_penalty, compute_score
from helpers.plumes.field.fit import Fit
from helpers.plumes.field.heterogeneous import forecast
from helpers.plumes.field.heterogeneous.checks import check_grid, check_model, check_sources
from helpers.plumes.field.heterogeneous.fit import SOURCE_PENALTY, FlowFit
from helpers.plumes.field.heterogeneous.intervals import compute_intervals, draw_parameters
from helpers.plumes.field.heterogeneous.likelihood import MIN_FLOOR, MIN_FRACTION, Noise
from helpers.plumes.field.heterogeneous.plume import HeterogeneousFlow, HeterogeneousPlume
from helpers.plumes.field.heterogeneous.resolution import estimate_resolution
from helpers.plumes.field.heterogeneous.selection import refine_grid, select_flow
from helpers.plumes.field.noise import OUTLIER_THRESHOLD, NoiseFit, fit_noise, weight_readings
from helpers.plumes.field.result import ErrorModel, SourceEstimate, describe_model
from helpers.plumes.field.settings import SearchSettings
from helpers.plumes.field.verdict import write_verdict
from helpers.plumes.physics.model import Model
from helpers.plumes.physics.propagators import Normal

KINDS = ("point", "sustained", "running")
# Fewer wells, or fewer readings in each, cannot constrain a flow field; more cost too much.
WELL_COUNTS = range(10, 101)
MIN_READINGS_PER_WELL = 6
MAX_READING_COUNT = 10_000


@dataclass(frozen=True, repr=False)
class HeterogeneousEstimate(SourceEstimate):
    """A `SourceEstimate` from a heterogeneous fit. The inherited fits are the uniform ones."""

    _flow_fits: Sequence[FlowFit]
    _refined_fit: FlowFit
    _draws: pd.DataFrame
    _settings: SearchSettings

    @property
    def _model(self) -> Model:
        return self._flow_fits[0].problem.model

    def _list_model_rows(self) -> list[dict[str, object]]:
        rows = super()._list_model_rows()
        return rows[-len(self._flow_rows) :] + rows[: -len(self._flow_rows)]

    def _list_evidence_columns(self) -> dict[str, pd.Series]:
        site = self._flow_fits[0].problem.site
        by_count = {fit.problem.count: fit for fit in self._flow_fits[::-1]}
        errors = {
            n: np.linalg.norm((site.value - fit.fitted)[~site.censored])
            for n, fit in by_count.items()
        }
        scores = pd.Series({count: fit.score for count, fit in by_count.items()}).sort_index()
        thresholds = scores.diff() * 0 + SOURCE_PENALTY
        return {
            "error": pd.Series(errors).sort_index() / np.linalg.norm(site.value[~site.censored]),
            "likelihood_ratio": -scores.diff(),
            "critical_value": thresholds,
            "noise_critical_value": thresholds,
        }

    def _predict_scaled(self, x: Array, y: Array, t: Array) -> Array:
        rng = self._settings.create_generator("forecast")
        return forecast.predict_concentrations(self._refined_fit, x, y, t, rng)

    def _compute_location_errors(self, x: Array, y: Array, t: Array) -> tuple[float, Array]:
        return forecast.compute_location_errors(self._refined_fit, x, y, t)

    def _compute_location_correlations(self) -> Sequence[float]:
        # The correlation is undefined for a location that `known` fixes.
        correlations = self._draws.filter(regex="^[xy]_").corr().fillna(0)
        return np.diag(correlations, 1)[::2].tolist()


def try_heterogeneous_flow(
    uniform: SourceEstimate,
    known: Mapping[str, float],
    models: Sequence[Model],
    settings: SearchSettings,
    on_trial: Callable[[], object],
) -> SourceEstimate:
    """Fit a heterogeneous flow if no uniform one fits. Return that result if it fits the readings.

    Otherwise return `uniform`, with a note on what was tried. `models` are the uniform candidates.
    `known` includes any locations that the uniform fit rejected.
    """
    closest = min(uniform._fits, key=lambda fit: fit.noise.deviance)
    site = closest.problem.site
    models = [
        replace(model, propagator=HeterogeneousFlow())
        for model in models
        if model.propagator == Normal() and model.kind in KINDS
    ]
    if (
        uniform.determined
        or uniform.model_fits
        or not (models and _is_promising(uniform._fits[0], closest))
    ):
        return uniform

    noise = Noise(
        max(closest.noise.floor, 2 * MIN_FLOOR), max(closest.noise.fraction, 2 * MIN_FRACTION)
    )
    physics, locations = split_known(known)
    fits = select_flow(replace(site, known=physics), models, locations, noise, settings, on_trial)
    if not fits:
        return uniform
    rows = [_describe_fit(fit) for fit in fits]
    uniform = replace(uniform, _flow_rows=rows)
    fit, advantage = fits[0], _check_advantage(rows[0]["score"], uniform._fits)
    if all(check.passed for check in [*check_model(fit), advantage]):
        fit = refine_grid(fit)
    model_checks = [*check_model(fit), advantage, check_grid(fit)]
    if failures := find_failures(model_checks, "model_fits"):
        note = f"A heterogeneous flow does not fit either: {failures[0].message}."
        return replace(uniform, verdict=f"{uniform.verdict} {note}")
    return _build_estimate(uniform, fit, fits, model_checks, settings, locations)


def _is_promising(fit: Fit, closest: Fit) -> bool:
    """Return whether the readings could determine a flow that removes the misfit of `fit`.

    `fit` is the selected uniform fit, and `closest` is the one with the lowest deviance.
    """
    site = fit.problem.site
    # The penalty for a large discrepancy can reject every source, although sources explain most of
    # the variance. A decrease of 1 per reading is 63% of it.
    if not fit.count and fit.noise.deviance - closest.noise.deviance > site.uncensored_count:
        fit = closest
    has_time_series = MIN_READINGS_PER_WELL * site.well_count <= len(site.t) <= MAX_READING_COUNT
    # A smaller misfit could not be told from the error of the grid.
    is_misfit_large = max(fit.discrepancy.relative_size, fit.noise.gain_spread) > MIN_FRACTION
    # The flow is inferred from the arrival of a plume, which a stationary one does not show.
    has_arrivals = fit.count > 0 and not fit.discrepancy.is_stationary
    return site.well_count in WELL_COUNTS and has_time_series and is_misfit_large and has_arrivals


def _check_advantage(score: float, uniform_fits: Sequence[Fit]) -> Check:
    """Check that the flow beats every uniform fit, whose wells may have gains of any size.

    Otherwise the flow could be bending only to imitate wells that read high or low.
    """
    penalty = compute_noise_penalty(uniform_fits[0].problem.site)
    margin = min(compute_score(fit, penalty) for fit in uniform_fits) - score
    message = "it explains the readings no better than a uniform flow"
    return build_check(
        "model_fits", "margin over uniform flow", margin, ">=", DECISIVE_MARGIN, message
    )


def _describe_fit(fit: FlowFit) -> dict[str, Any]:
    """Return the row of `models()`, with the deviance under the uniform fits' error model."""
    site, background = fit.problem.site, fit.background
    plume, scale = (fit.fitted - background).clip(0), fit.noise.compute_scale(fit.fitted)
    noise = NoiseFit(plume, fit.fitted, scale, *fit.noise[:2], background)
    for _ in range(3):
        noise = fit_noise(site, plume, noise, weight_readings(site, noise))
    return describe_model(fit.problem.model, fit.problem.count) | {
        "unknowns": fit.effective_parameter_count,
        "deviance": noise.deviance,
        "shape_credit": 0.0,
        "score": noise.deviance + fit.penalized_score - fit.deviance,
    }


def _build_plume(fit: FlowFit) -> HeterogeneousPlume:
    problem, scenario = fit.problem, fit.scenario
    (plume,) = problem.to_plumes(
        fit.vector[None, : len(problem.layout.entries)], scenario.mass[None]
    )
    return HeterogeneousPlume(
        **vars(plume),
        coupling=scenario.coupling,
        amplitudes=scenario.amplitudes,
        source_variance=scenario.source_variance,
        spacing=fit.parameterization.spacing,
        units=problem.site.units,
    )


def _build_estimate(
    uniform: SourceEstimate,
    fit: FlowFit,
    fits: Sequence[FlowFit],
    model_checks: Sequence[Check],
    settings: SearchSettings,
    locations: Sequence[tuple[float, float]],
) -> HeterogeneousEstimate:
    """Describe `fit`, which is the first of the search's `fits` on a finer grid."""
    site, slices = fit.problem.site, fit.parameterization.slices
    draws = draw_parameters(fit, fits, settings.create_generator("posterior draws"))
    intervals = compute_intervals(fit, draws)
    resolution, count = estimate_resolution(fit), fit.problem.count
    checks = check_sources(fits, intervals, resolution["separation"], settings.max_count)
    checks += model_checks
    background = fit.background * site.peak
    readings = pd.DataFrame(
        {
            "censored": site.censored,
            "fitted": fit.fitted * site.peak,
            "noise": fit.noise.compute_scale(fit.fitted) * site.peak,
            "background": background,
            "gain": np.expm1(fit.vector[slices["gain"]])[site.well],
            "outlier": np.abs(fit.residuals) > OUTLIER_THRESHOLD,
        }
    )
    larger = (each.penalized_score for each in fits if each.problem.count == count + 1)
    margin = min(larger, default=np.inf) - fits[0].penalized_score
    verdict = write_verdict(
        fit.problem, checks, intervals, resolution, margin, readings["outlier"].sum()
    )
    fixed = [(site.known.get(f"x_{n}"), site.known.get(f"y_{n}")) for n in range(1, count + 1)]
    for x, y in (location for location in locations if location not in fixed):
        verdict += (
            f" The readings are fitted better without a source fixed at ({x:.10g}, {y:.10g})."
        )
    floor, fraction, _ = fit.noise
    changes = {
        "count": count,
        "verdict": verdict,
        "determined": not find_failures(checks, "determined"),
        "model_fits": True,
        "plume": _build_plume(fit),
        "errors": ErrorModel(
            background, floor * site.peak, fraction, fit.hyperparameters.gain_spread, 0.0
        ),
        "resolution": resolution,
        "readings": readings,
        "_intervals": intervals,
        "_checks": checks,
    }
    return HeterogeneousEstimate(
        **vars(uniform) | changes,
        _flow_fits=fits,
        _refined_fit=fit,
        _draws=draws,
        _settings=settings,
    )
