"""The result of `estimate_diffusivity`: intervals in the user's units, checks and a verdict."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from helpers.arrays import Array
from helpers.heat.field.checks import MAX_INTERVAL_RATIO, check_design, check_fit
from helpers.heat.field.fit import Fit
from helpers.heat.field.screening import flag_outliers
from helpers.heat.field.selection import Selection
from helpers.heat.report import DiffusivityReport
from helpers.inference.checks import Check, build_check, find_failures, tabulate_checks

UNDETERMINED = "The diffusivity is not determined"
# If one of these fails, the estimate is not even an average.
GROSS_MISFIT_CHECKS = {"sensor order", "unexplained variation"}

Intervals = dict[str, tuple[float, float, float]]  # the estimate, low and high of each parameter


@dataclass(frozen=True, repr=False, eq=False)
class DiffusivityFit(DiffusivityReport):
    """The outcome of :func:`helpers.estimate_diffusivity`, in the units of the readings.

    Attributes
    ----------
    verdict
        What the readings could and could not tell, in words.
    estimate, low, high
        The diffusivity and its 95% interval. Where the readings set no bound, the interval runs to
        0 or to infinity. If it spans more than a factor of ten, the estimate is NaN.
    noise, drift
        The fitted standard deviations of the errors: the part that is new in each reading, and the
        part that persists from one reading of a sensor to the next.
    offset, displacement
        Those of the sensors' constant errors, and of the errors in their positions.
    readings
        The readings with their own index, and the columns ``fitted``, ``residual`` and
        ``outlier``. The fitted values include each sensor's offset, displacement, lag and gain.
        ``outlier`` marks what was left out; a sensor or a period that was left out has no fitted
        values. Any dates have become seconds.
    """

    verdict: str
    readings: pd.DataFrame
    _intervals: Intervals
    _checks: list[Check]
    estimate: float = np.nan
    low: float = 0.0
    high: float = np.inf
    noise: float = np.nan
    drift: float = np.nan
    offset: float = np.nan
    displacement: float = np.nan

    @property
    def model_fits(self) -> bool:
        """Whether the equation explains the readings. If not, any estimate is only an average."""
        return not find_failures(self._checks, "model_fits")

    @property
    def determined(self) -> bool:
        """Whether every check passed, so that you may act on the estimate."""
        return all(check.passed for check in self._checks)

    def summary(self) -> pd.DataFrame:
        """Return the ``estimate``, ``low`` and ``high`` of ``diffusivity``, ``speed`` and ``loss``.

        A positive speed is towards larger x. Another equation has its own rows.
        """
        table = pd.DataFrame(self._intervals, index=["estimate", "low", "high"]).T
        return table.rename_axis("parameter")

    def checks(self) -> pd.DataFrame:
        """Return a row for each check behind `determined` and `model_fits`.

        The columns are ``statistic``, ``threshold``, ``passed``, ``decides`` (the attribute that a
        failure makes false) and ``message``.
        """
        return tabulate_checks(self._checks)


def _compute_scaled_intervals(fit: Fit) -> Array:
    """Return rows for the estimate, low and high, widened by what the fit cannot rule out.

    Each plausible shift of a parameter counts as one more standard error on its own side.
    """
    estimates, half_widths = fit.parameters.copy(), fit.half_widths.copy()
    # A bound that the readings press against may hide a bias, however far from significant.
    slopes = fit.deviance.evaluate_at(fit.optimum).gradient[: len(estimates)]
    covariance = fit.deviance.compute_parameter_covariance(fit.optimum)
    bound_shift = -covariance @ (slopes * (fit.bound_z_scores > 0))
    shifts = np.array([bound_shift, fit.refinement_shift * fit.model.is_logarithm])
    if fit.with_flow:
        speed, flow_estimates = fit.model.get_index("speed"), fit.predict_parameters(fit.with_flow)
        shifts = np.vstack([shifts, flow_estimates - estimates])
        estimates[speed], shifts[:, speed] = flow_estimates[speed], 0
        variance = fit.with_flow.compute_parameter_covariance(fit.optimum)[speed, speed]
        half_widths[:, speed] = np.sqrt(fit.deviance_threshold * abs(variance))
    shift_sds = np.linalg.norm([shifts.clip(max=0), shifts.clip(min=0)], axis=1)
    lows, highs = estimates + [[-1], [1]] * np.hypot(half_widths, 1.96 * shift_sds)
    # An interval that reaches a bound is open. An estimate on the loss's bound is rounded to 0.
    (lower_bounds, upper_bounds), is_free = fit.model.layout.bounds, fit.model.layout.free
    lows[is_free & (lows <= lower_bounds)] = -np.inf
    highs[is_free & (highs >= upper_bounds)] = np.inf
    estimates = np.where(is_free & (estimates <= lower_bounds), estimates.round(5), estimates)
    return np.array([estimates, lows, highs])


def _compute_intervals(fit: Fit) -> Intervals:
    """Return the intervals in the user's units. An estimate is NaN if its interval is too wide."""
    layout, intervals = fit.model.layout, {}
    values = layout.to_user_units(layout.to_values(_compute_scaled_intervals(fit)))
    for name in fit.model.reported_names:
        parameter = layout.entries[name]
        estimate, low, high = map(float, np.clip(values[name][:, 0], *parameter.limits))
        is_bounded = high < (MAX_INTERVAL_RATIO * low if parameter.transform == "log" else np.inf)
        intervals[name] = estimate if is_bounded and low > -np.inf else np.nan, low, high
    return intervals


def _check_interval_width(low: float, high: float) -> Check:
    bounds = [f"above {low:.3g}"] * (low > 0) + [f"below {high:.3g}"] * (high < np.inf)
    message = f"the readings show only that it is {' and '.join(bounds)}"
    if not bounds:
        message = "widely different values fit the readings about equally well"
    ratio = high / low if low else np.inf
    return build_check("determined", "interval width", ratio, "<=", MAX_INTERVAL_RATIO, message)


def _describe_diffusivity(estimate: float, low: float, high: float, checks: list[Check]) -> str:
    answer = f"The diffusivity is {estimate:.4g} (95% interval {low:.4g} to {high:.4g})"
    if failures := find_failures(checks, "model_fits"):
        average = f"{answer}, but only as a kind of average"
        opening = average if np.isfinite(estimate) else UNDETERMINED
        return f"{opening}, for the equation does not fit: {failures[0].message}."
    if failures := find_failures(checks, "determined"):
        return f"{UNDETERMINED}: {failures[0].message}."
    if low == high:
        return f"The diffusivity was given as {estimate:.4g}."
    return f"{answer}, if the initial profile was smooth."


def _describe_outliers(labels: pd.Index) -> str:
    listed = ", ".join(map(str, labels[:5])) + f" and {len(labels) - 5} more" * (len(labels) > 5)
    return f"Left out, as outliers: row{'s' * (len(labels) > 1)} {listed}." if len(labels) else ""


def _tabulate_readings(selection: Selection, index: pd.Index) -> pd.DataFrame:
    columns, fitted, is_kept = selection.columns, selection.fitted, selection.is_kept
    is_outlier = ~is_kept
    is_outlier[is_kept] = selection.is_ignored
    if selection.fit:  # a suspected spike that agrees with the fit is no outlier
        sigma = columns["sigma"][is_kept] if "sigma" in columns else 1.0
        is_outlier[is_kept] &= flag_outliers(columns["value"][is_kept], fitted[is_kept], sigma)
    residual = columns["value"] - fitted
    return pd.DataFrame(dict(columns, fitted=fitted, residual=residual, outlier=is_outlier), index)


def build_diffusivity_fit(
    selection: Selection, refit_checks: list[Check], index: pd.Index
) -> DiffusivityFit:
    """Check the fit of `selection`, and report it. `index` is that of the user's table."""
    model, record, outcome = selection.model, selection.model.record, selection.outcome
    readings, checks = _tabulate_readings(selection, index), check_design(record)
    intervals: Intervals = {
        name: (np.nan, *model.layout.entries[name].limits) for name in model.reported_names
    }
    if isinstance(outcome, Check):
        verdict = " ".join([f"{UNDETERMINED}: {outcome.message}.", *selection.notes])
        checks = [check for check in checks if check.name != outcome.name] + [outcome]
        return DiffusivityFit(verdict, readings, intervals, checks)

    fitted_intervals = _compute_intervals(outcome)
    width_check = _check_interval_width(*fitted_intervals["diffusivity"][1:])
    checks += [*refit_checks, *check_fit(outcome), width_check]
    failed_names = {check.name for check in checks if not check.passed}
    is_misfit = bool(find_failures(checks, "model_fits"))
    is_average = is_misfit and width_check.passed and failed_names.isdisjoint(GROSS_MISFIT_CHECKS)
    if is_average or failed_names <= {width_check.name}:
        intervals = fitted_intervals
    estimate, low, high = intervals["diffusivity"]
    noise, drift, offset = (record.temperature_unit * float(sd) for sd in outcome.error_sizes[:3])
    persistence = ", mostly in errors that persist" * (drift > noise)
    sentences = [
        _describe_diffusivity(estimate, low, high, checks),
        f"The residuals are about {np.hypot(noise, drift):.2g}{persistence}.",
        *selection.notes,
        _describe_outliers(index[readings["outlier"].to_numpy() & selection.is_kept]),
    ]
    verdict = " ".join(filter(None, sentences))
    sizes = noise, drift, offset, record.length * outcome.error_sizes.displacement
    return DiffusivityFit(verdict, readings, intervals, checks, estimate, low, high, *sizes)
