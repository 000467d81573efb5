"""The checks behind `determined` and `model_fits`. They read a fit, and do no fitting."""

import numpy as np
from scipy.special import chdtri

from helpers.data.checks import SEE_RECIPES
from helpers.heat.field.fit import Fit
from helpers.heat.field.likelihood import DISPLACEMENT_PRIOR_SD
from helpers.heat.field.screening import GROSS_ERROR, MODEL_TOLERANCE
from helpers.heat.record import Record
from helpers.inference.checks import Check, build_check
from helpers.inference.profiles import compute_covariance

SIGNIFICANCE_LEVEL = 0.001
CRITICAL_Z_SCORE = 3.09  # one-sided, at that level
MAX_UNEXPLAINED_RATIO = 0.5
MAX_RESPONSE_SD = 0.025  # of the gains, and of the lags in radians
MAX_INTERVAL_RATIO = 10.0  # of the upper limit to the lower


def _measure_end_gap(record: Record, end: int) -> float:
    """Return the median time from an inner reading to one at `end`, in that sensor's intervals."""
    end_times = np.unique(record.t[record.x == end])
    inner_times = record.t[record.is_inner]
    if len(end_times) < 2 or not len(inner_times):  # scattered readings have no series
        return 0.0
    nearest = np.interp(inner_times, end_times, np.arange(len(end_times))).round().astype(int)
    return np.median(np.abs(inner_times - end_times[nearest])) / np.median(np.diff(end_times))


def check_design(record: Record) -> list[Check]:
    """Check, before any fit, that the readings could determine a diffusivity."""
    time_count, inner_count = len(np.unique(record.t)), len(np.unique(record.x[record.is_inner]))
    rounding = 1e-9 * (record.temperature_unit + np.abs(record.baseline).max())
    signal = record.signal_std * record.temperature_unit
    minimums = {
        "times": (time_count, 2, "all readings are from one time"),
        "inner sensors": (
            inner_count,
            1,
            "no sensor lies between the ends. Where an end's temperature is not given in `ends`, "
            "the outermost sensor stands for it. For two sensors and a periodic temperature, "
            f"{SEE_RECIPES}",
        ),
        "signal": (signal, rounding, "the temperature never changes"),
    }
    checks = [
        build_check("determined", name, value, ">=", minimum, message)
        for name, (value, minimum, message) in minimums.items()
    ]
    gap = max((_measure_end_gap(record, end) for end in record.free_ends), default=0)
    message = "an outermost sensor, which stands for its end, was not read while the others were"
    return [*checks, build_check("determined", "gaps at the ends", gap, "<=", 2, message)]


def _compare_halves(fit: Fit) -> tuple[float, float]:
    """Regress the residuals on the sensitivities, with opposite signs in the record's halves.

    Return the score statistic for a difference between the halves' parameters, and the root mean
    square change that it makes to the residuals, as a fraction of the signal.
    """
    record, count = fit.model.record, len(fit.parameters)
    contrasts = fit.sensitivities * np.sign(record.t - np.median(record.t))[:, None]
    columns = np.hstack([fit.sensitivities, contrasts])
    whitened = fit.posterior.whiten_columns(columns)
    pairs = zip(fit.posterior.windows, whitened, strict=True)
    scores = sum(window.whitened[:, -1] @ block for window, block in pairs)
    is_free = np.tile(fit.deviance.is_free[:count], 2)
    covariance = compute_covariance(fit.posterior.compute_gram(whitened), is_free)
    information = compute_covariance(covariance[count:, count:], is_free[count:])
    # The efficient score, from which the part that the sensitivities explain has been removed
    score = information @ covariance[count:] @ scores
    coefficients = covariance[:, count:] @ score
    change = fit.posterior.remove_basis_fit(columns @ coefficients[:, None])[:, 0] / record.sigma
    return float(score @ coefficients[count:]), float(change.std() / record.signal_std)


def _check_inner_sensors(fit: Fit) -> Check:
    """Compare the systematic errors at the inner sensors with the variation of the solution."""
    record, sizes = fit.model.record, fit.error_sizes
    effects, signal = (
        np.sqrt(np.average(each**2, weights=record.is_inner / record.sigma**2))
        for each in (fit.sensor_effects, record.subtract_sensor_means(fit.solution))
    )
    # Errors below the white noise are immaterial, even if there is no signal.
    ratio = np.hypot(effects, sizes.drift) / max(signal, sizes.noise / MAX_UNEXPLAINED_RATIO)
    message = (
        "it leaves much of the inner sensors' variation unexplained. Check the positions, the "
        "order of the times, and whether heat enters between the ends"
    )
    return build_check(
        "model_fits", "unexplained variation", ratio, "<=", MAX_UNEXPLAINED_RATIO, message
    )


def check_sensor_effects(fit: Fit) -> list[Check]:
    """Check that the fitted displacements, lags and gains are plausible for real sensors."""
    record, sizes = fit.model.record, fit.error_sizes
    min_spacing = np.diff(np.unique(record.x)).min(initial=1)
    max_displacement = np.clip(min_spacing / 10, DISPLACEMENT_PRIOR_SD / 2, DISPLACEMENT_PRIOR_SD)
    max_response = max(MAX_RESPONSE_SD, sizes.noise / record.signal_std)  # noise hides less
    # An interface between layers also reflects waves, which shows as lags and gains. The two kinds
    # of effect therefore share one budget, which is larger for widely spaced sensors.
    share = max(1 - sizes.response / max_response, 1 / 3)
    max_displacement = min(max_displacement, share * max(max_displacement, 0.08 * min_spacing))
    displacement, limit = record.length * np.array([sizes.displacement, max_displacement])
    advice = "Look for layers, a wrong position, or clocks that disagree"
    displaced = f"the sensors would have to be displaced by about {displacement:.2g}. {advice}"
    miscalibrated = f"the gains and lags would have to differ by {sizes.response:.0%}. {advice}"
    return [
        build_check("model_fits", "displacement", displacement, "<=", limit, displaced),
        build_check(
            "model_fits", "gain and lag", sizes.response, "<=", max_response, miscalibrated
        ),
    ]


def _check_residual_smoothness(fit: Fit) -> Check:
    """Test the lag-one autocorrelation of the residuals' increments.

    For white noise plus any AR(1) drift it is at most 0, with a standard error of 1 / sqrt(n).
    """
    record = fit.model.record
    order = np.lexsort((record.t, record.x))
    increments = np.diff((fit.residuals / record.sigma)[order]) * (np.diff(record.x[order]) == 0)
    correlation = increments[1:] @ increments[:-1] / (increments @ increments or 1.0)
    z_score = correlation * np.sqrt(np.count_nonzero(increments))
    is_material = fit.error_sizes.drift > MODEL_TOLERANCE * record.signal_std
    threshold = CRITICAL_Z_SCORE if is_material else np.inf
    message = "the residuals are too smooth to be noise. Look for a change with time"
    return build_check("model_fits", "residual smoothness", z_score, "<=", threshold, message)


def _check_halves(fit: Fit) -> Check:
    """Fail if the difference between the halves is both significant and material."""
    chi_square, effect = _compare_halves(fit)
    critical_value = chdtri(max(fit.model.layout.free.sum(), 1), SIGNIFICANCE_LEVEL)
    chance_effect = effect * np.sqrt(critical_value / max(chi_square, 1e-12))
    threshold = max(chance_effect, MODEL_TOLERANCE)
    message = "the two halves of the record need different parameters. Fit them separately"
    return build_check("model_fits", "halves agree", effect, "<=", threshold, message)


def _check_bounds(fit: Fit) -> Check:
    """Apply a one-sided score test to each parameter that lies on a bound."""
    name = list(fit.model.layout.entries)[np.argmax(fit.bound_z_scores)]
    message = f"the readings need a `{name}` beyond its allowed range"
    z_score = float(fit.bound_z_scores.max())
    return build_check("model_fits", "active bounds", z_score, "<=", CRITICAL_Z_SCORE, message)


def _check_refinement(fit: Fit) -> Check:
    """Compare the diffusivity's change under a finer basis with its interval's half-width.

    The change also widens the interval, so one below `GROSS_ERROR` need not void the estimate.
    """
    index = fit.model.get_index("diffusivity")
    shift = fit.refinement_shift[index]
    ratio = abs(shift) / max(fit.half_widths[int(shift > 0), index], GROSS_ERROR)
    message = "the estimate changes when the temperature is represented by a finer basis"
    return build_check("determined", "finer basis", ratio, "<=", 1, message)


def check_fit(fit: Fit) -> list[Check]:
    """Run every check of a fit. The verdict reports the first that fails."""
    return [
        _check_inner_sensors(fit),
        _check_halves(fit),
        *check_sensor_effects(fit),
        _check_residual_smoothness(fit),
        _check_bounds(fit),
        _check_refinement(fit),
    ]
