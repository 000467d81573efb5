"""Which readings to fit, and with which ends: a fault in part of a record is left out and named.

Each suspected fault is a hypothesis that is tested by fitting again. It is accepted only if the fit
then improves by a large factor, and no other hypothesis does about as well.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from tqdm import tqdm

from helpers.arrays import Array
from helpers.heat.equation import Equation, ScaledEquation
from helpers.heat.field.checks import CRITICAL_Z_SCORE, check_design
from helpers.heat.field.fit import Fit
from helpers.heat.field.layers import check_layers
from helpers.heat.field.likelihood import DISPLACEMENT_PRIOR_SD, RESPONSE_PRIOR_SD
from helpers.heat.field.modes import TRUNCATION_TOLERANCE
from helpers.heat.field.screening import (
    EXCLUDED_SIGMA,
    GROSS_ERROR,
    MIN_RUN_LENGTH,
    MODEL_TOLERANCE,
    estimate_white_noise,
    find_smoothest_swap,
    flag_constant_runs,
    flag_isolated_outliers,
    flag_shifted_runs,
    interpolate_spikes,
)
from helpers.heat.field.settings import SETTINGS
from helpers.heat.record import MAX_SENSORS, Ends, build_record
from helpers.inference.checks import Check, build_check, find_failures

EXCLUSION_RATIO = 3.0  # the factor by which leaving out readings must lower the error
EQUIVALENT_RATIO = 1.5  # two fits whose errors are within this factor are about as good
RUN_RATIO = 1.2  # the factor for a suspect run, which is evidence of a fault in itself
MIN_INNER_READINGS = 25  # with fewer, the basis can interpolate them, and the error means nothing
SWAP_DEVIANCE = 20.0  # the least decrease in the deviance that singles out a swap

RunDetector = Callable[[Array, Array, Array], np.ndarray]  # a mask from x, t and value
# From a model, a progress bar and any similar fit: a fit, or the check that prevented one
Method = Callable[[ScaledEquation, tqdm, Fit | None], Fit | Check]


@dataclass(frozen=True, eq=False)
class Selection:
    """A subset of the user's readings, and its fit, which is computed when first needed.

    Attributes
    ----------
    columns
        All the readings.
    is_kept
        Whether each reading belongs to the subset.
    replacements
        For each outlier, a plausible value, and NaN elsewhere. Outliers stay in the subset, so as
        to get a fitted value, but have no weight.
    notes
        A sentence for the verdict about each thing that was left out.
    similar
        A fit to nearly the same readings, near which to search.
    """

    columns: Mapping[str, Array]
    equation: Equation
    known: Mapping[str, float] | None
    ends: Ends
    method: Method
    progress_bar: tqdm
    is_kept: np.ndarray
    replacements: Array
    notes: tuple[str, ...] = ()
    similar: Fit | None = None

    @property
    def is_ignored(self) -> np.ndarray:
        """Which of the kept readings have no weight."""
        return np.isfinite(self.replacements[self.is_kept])

    @cached_property
    def model(self) -> ScaledEquation:
        kept = {name: column[self.is_kept] for name, column in self.columns.items()}
        kept["value"] = np.where(self.is_ignored, self.replacements[self.is_kept], kept["value"])
        kept["sigma"] = kept.get("sigma", 1.0) * np.where(self.is_ignored, EXCLUDED_SIGMA, 1.0)
        return ScaledEquation(self.equation, build_record(kept, self.ends), self.known)

    @cached_property
    def outcome(self) -> Fit | Check:
        failures = find_failures(check_design(self.model.record), "determined")
        return failures[0] if failures else self.method(self.model, self.progress_bar, self.similar)

    @property
    def fit(self) -> Fit | None:
        return self.outcome if isinstance(self.outcome, Fit) else None

    @property
    def fitted(self) -> Array:
        """The fit at each reading, in the user's units, or NaN where there is none."""
        fitted, record = np.full(len(self.is_kept), np.nan), self.model.record
        if self.fit:
            fitted[self.is_kept] = record.to_user_temperatures(record.value - self.fit.residuals)
        return fitted

    @property
    def error(self) -> float:
        """The standard deviation of all the errors but the offsets, in the user's units."""
        return self.model.record.temperature_unit * self.fit.total_error if self.fit else np.inf

    @property
    def has_only_noise(self) -> bool:
        """Whether `error` is about that of the fitted white noise, which no exclusion can lower."""
        fit = self.fit
        return fit is not None and fit.total_error < EQUIVALENT_RATIO * fit.error_sizes.noise

    def with_method(self, method: Method) -> "Selection":
        """Return the same subset, with the same `model`, to be fitted by another `method`."""
        vars(selection := replace(self, method=method))["model"] = self.model
        return selection

    def exclude_readings(self, mask: np.ndarray, *notes: str) -> "Selection":
        """Leave out the readings in `mask`, and screen the rest for spikes afresh."""
        is_kept, replacements = self.is_kept & ~mask, np.full(len(mask), np.nan)
        x, t, value = (self.columns[name][is_kept] for name in ("x", "t", "value"))
        replacements[is_kept] = interpolate_spikes(x, t, value)
        return replace(
            self, is_kept=is_kept, replacements=replacements, notes=self.notes + notes, similar=None
        )

    @cached_property
    def sensor_exclusions(self) -> list["Selection"]:
        """For a gross error, the subsets without the worst sensor or a neighbour, best first."""
        x, record, fit = self.columns["x"], self.model.record, self.fit
        positions = np.unique(x[self.is_kept])
        if not (fit and len(record.free_ends) + 1 < len(positions) <= MAX_SENSORS):
            return []
        # Layers leave sensor effects of several per cent, so those count half.
        error = max(np.hypot(*fit.error_sizes[:2]), fit.total_error / 2)
        if error < GROSS_ERROR * record.signal_std:
            return []
        errors = (fit.residuals + fit.sensor_effects) / record.sigma
        worst = int(np.argmax(np.bincount(record.sensor_indices, errors**2)))
        max_error, is_worst = self.error / EXCLUSION_RATIO, x == positions[worst]
        if _has_large_residuals(self, is_worst, max_error) or _estimate_min_error(self) > max_error:
            return []
        note = "Left out: the sensor at x = {:g}, which alone does not fit with the others."
        subsets = (
            self.exclude_readings(x == position, note.format(position))
            for position in positions[max(worst - 1, 0) : worst + 2]
        )
        return sorted(subsets, key=lambda subset: subset.error)


def _estimate_min_error(selection: Selection) -> float:
    """Estimate, without a model, the error that a good fit would leave."""
    record = selection.model.record
    model_error = TRUNCATION_TOLERANCE * record.signal_std
    return record.temperature_unit * max(estimate_white_noise(record), model_error)


def _has_persistent_error(selection: Selection) -> bool:
    if not selection.fit:
        return True
    sizes, signal = selection.fit.error_sizes, selection.model.record.signal_std
    return max(sizes.drift, sizes.offset) > max(sizes.noise, MODEL_TOLERANCE * signal)


def _is_consistent(fit: Fit, other: Fit) -> bool:
    """Test whether two fits agree in the diffusivity. A wrong one can absorb bad readings."""
    standard_error = np.hypot(fit.relative_error, other.relative_error)
    difference = abs(np.log(fit.diffusivity / other.diffusivity))
    return difference < max(CRITICAL_Z_SCORE * standard_error, GROSS_ERROR)


def _exclude_runs(selection: Selection, flag_runs: RunDetector, cause: str) -> Selection:
    """Leave out suspect runs of a sensor's readings, unless they fit as the rest do."""
    x, t, value = (selection.columns[name] for name in ("x", "t", "value"))
    is_used = selection.is_kept & np.isnan(selection.replacements)
    is_suspect = is_used.copy()
    is_suspect[is_used] = flag_runs(x[is_used], t[is_used], value[is_used])
    if not 0 < is_suspect.mean() < 0.5:
        return selection
    # Spikes within a run belong to it. Without their neighbours, they could not be found again.
    is_within = (t >= t[is_suspect].min()) & (t <= t[is_suspect].max())
    is_suspect |= is_within & np.isin(x, x[is_suspect]) & np.isfinite(selection.replacements)
    positions = ", ".join(f"{position:g}" for position in np.unique(x[is_suspect]))
    note = f"Left out: {is_suspect.sum()} readings at x = {positions}, {cause}"
    # A free end needs its sensor, so either that sensor or those times must be left out entirely.
    free_ends = np.sort(x[is_used])[[-end for end in selection.model.record.free_ends]]
    at_end, mask = is_suspect & np.isin(x, free_ends), is_suspect
    if at_end.any():
        by_sensor, by_time = np.isin(x, x[at_end]), np.isin(t, t[at_end])
        has_spare_sensor = len(np.unique(x[is_used & ~by_sensor])) > len(free_ends)
        drops_sensor = by_time.all() or (has_spare_sensor and by_sensor.sum() < by_time.sum())
        mask = is_suspect | (by_sensor if drops_sensor else by_time)
        if extra_count := mask.sum() - is_suspect.sum():
            note += f", and {extra_count} more {'from there' if drops_sensor else 'at those times'}"
    if mask[is_used].all():
        return selection
    rest = selection.exclude_readings(mask, f"{note}.")
    if selection.fit and rest.fit and not _is_consistent(selection.fit, rest.fit):
        return rest
    expected_error = rest.error if rest.fit else _estimate_min_error(selection)
    return selection if selection.error < RUN_RATIO * expected_error else rest


def _free_held_ends(selection: Selection) -> Selection:
    """Ignore `ends` if that lowers the error, offsets included, by `EXCLUSION_RATIO`."""
    if not selection.ends or not _has_persistent_error(selection):
        return selection
    note = "The readings fit far better without `ends`, which were set aside."
    freed = replace(selection, ends=None, notes=(*selection.notes, note))
    held_error, free_error = (
        np.hypot(each.error, each.model.record.temperature_unit * each.fit.error_sizes.offset)
        if each.fit
        else np.inf
        for each in (selection, freed)
    )
    return freed if free_error < held_error / EXCLUSION_RATIO else selection


def _is_degenerate(fit: Fit) -> bool:
    """Test for a fit that barely constrains the diffusivity, or relies on implausible effects."""
    is_displaced = fit.error_sizes.displacement > 2 * DISPLACEMENT_PRIOR_SD
    return fit.relative_error > 0.25 or fit.error_sizes.response > RESPONSE_PRIOR_SD or is_displaced


def _has_large_residuals(selection: Selection, mask: np.ndarray, max_error: float) -> bool:
    """Test, without a refit, whether white residuals outside `mask` far exceed `max_error`."""
    if not (selection.fit and selection.has_only_noise) or _is_degenerate(selection.fit):
        return False
    record = selection.model.record
    residuals = (selection.fit.residuals / record.sigma)[~mask[selection.is_kept][record.rows]]
    return bool(record.temperature_unit * residuals.std() > EQUIVALENT_RATIO * max_error)


def _trim_record(selection: Selection) -> Selection:
    """Leave out the start, the end or both, if the middle third of the times fits far better."""
    t, inner_count = selection.columns["t"], selection.model.record.is_inner.sum()
    times = np.unique(t[selection.is_kept])
    count, third = len(times), len(times) // 3
    if not selection.fit or third < MIN_RUN_LENGTH or inner_count < 3 * MIN_INNER_READINGS:
        return selection
    # A degenerate fit can have a small error, so less of an improvement is then required.
    max_error = selection.error / (
        EQUIVALENT_RATIO if _is_degenerate(selection.fit) else EXCLUSION_RATIO
    )
    if _has_large_residuals(selection, (t < times[third]) | (t >= times[-third]), max_error):
        return selection

    def keep_times(start: int, stop: int, *notes: str) -> Selection:
        return selection.exclude_readings((t < times[start]) | (t > times[stop - 1]), *notes)

    min_error = _estimate_min_error(middle := keep_times(third, count - third))
    if min_error > max_error or (middle_error := max(middle.error, min_error)) > max_error:
        return selection
    # Trimming can hide enough of one sensor's fault for the rest to pass, with a wrong estimate.
    competitors = [] if middle.has_only_noise else selection.sensor_exclusions
    if competitors and competitors[0].error < middle_error / EQUIVALENT_RATIO:
        return selection

    def fits_like_middle(part: Selection) -> bool:
        is_close = part.error < EQUIVALENT_RATIO * middle_error
        return bool(is_close and part.fit and middle.fit and _is_consistent(part.fit, middle.fit))

    def find_cut(build_part: Callable[[int], Selection]) -> int:
        """Bisect for the number of times to leave out, such that the rest fits like the middle."""
        if fits_like_middle(replace(build_part(0), similar=middle.fit)):
            return 0
        bad, good = 0, third
        for _ in range(SETTINGS.bisection_steps):
            cut = (bad + good + 1) // 2
            is_good = fits_like_middle(replace(build_part(cut), similar=middle.fit))
            bad, good = (bad, cut) if is_good else (cut, good)
        return good + 1  # the first reading that fits may still be slightly affected

    head = find_cut(lambda cut: keep_times(cut, count - third))
    tail = find_cut(lambda cut: keep_times(third, count - cut))
    # A short part can absorb a bad time at its edge. If the whole cannot, cut one step further.
    rest = selection
    for margin in (0, third // 2**SETTINGS.bisection_steps + 1):
        start, stop = head and head + margin, count - (tail and tail + margin)
        if not count / 2 < stop - start < count:  # a minority of the record cannot speak for it
            break
        parts = [f"before t = {times[start]:.10g}"] * (start > 0)
        parts += [f"after t = {times[stop - 1]:.10g}"] * (stop < count)
        note = f"Left out: the readings {' and '.join(parts)}, which do not fit with the rest."
        trimmed = keep_times(start, stop, note)
        rest = trimmed if trimmed.error < min(max_error, rest.error / EQUIVALENT_RATIO) else rest
        if fits_like_middle(trimmed):
            break
    return rest


def _exclude_faulty_sensor(selection: Selection) -> Selection:
    """Leave out the sensor with the largest residuals or a neighbour, if it alone is to blame."""
    if not selection.sensor_exclusions:
        return selection
    best, second, *_ = selection.sensor_exclusions
    margin = EQUIVALENT_RATIO if best.has_only_noise else EXCLUSION_RATIO
    is_singled_out = best.error < min(selection.error / EXCLUSION_RATIO, second.error / margin)
    return best if is_singled_out and best.fit and not _is_degenerate(best.fit) else selection


def _exclude_outliers(selection: Selection) -> Selection:
    """Ignore isolated large residuals, and refit, since a large outlier can mask a smaller one."""
    is_kept = selection.is_kept
    x, t, value = (selection.columns[name][is_kept] for name in ("x", "t", "value"))
    sigma = selection.columns["sigma"][is_kept] if "sigma" in selection.columns else 1.0
    for _ in range(SETTINGS.max_outlier_refits):
        if not (fit := selection.fit):
            break
        # A sensor with few readings could absorb an outlier in its displacement, lag and gain.
        record = selection.model.record
        expected = record.to_user_temperatures(record.value - fit.residuals - fit.sensor_effects)
        cleaned = np.where(selection.is_ignored, expected, value)
        if not (is_outlier := flag_isolated_outliers(x, t, cleaned, expected, sigma)).any():
            break
        replacements = selection.replacements.copy()
        replacements[np.flatnonzero(is_kept)[is_outlier]] = expected[is_outlier]
        selection = replace(selection, replacements=replacements)
    return selection


def check_sensor_order(selection: Selection) -> Check:
    """If a swap of two sensors is suspected, measure how much undoing it lowers the deviance."""
    record, decrease = selection.model.record, 0.0
    swapped_x, curvature_ratio = find_smoothest_swap(record)
    is_suspected = curvature_ratio < (1 if _has_persistent_error(selection) else 1 / 3)
    if selection.fit and is_suspected:
        swapped_model = replace(selection.model, record=replace(record, x=swapped_x))
        swapped = selection.method(swapped_model, selection.progress_bar, None)
        if isinstance(swapped, Fit):
            decrease = selection.fit.cost - swapped.cost
    message = "two sensors seem to be swapped. Check their positions"
    return build_check("model_fits", "sensor order", decrease, "<=", SWAP_DEVIANCE, message)


def select_readings(selection: Selection) -> tuple[Selection, list[Check]]:
    """Test each kind of fault in turn. Return what is left, and the checks that need a refit."""
    selection = _exclude_runs(selection, flag_constant_runs, "stuck at one value")
    selection = _exclude_runs(selection, flag_shifted_runs, "shifted by an abrupt step")
    selection = _exclude_outliers(_free_held_ends(selection))
    for exclude_fault in (_trim_record, _exclude_faulty_sensor):
        if (rest := exclude_fault(selection)) is not selection:
            selection = _exclude_outliers(rest)
    return selection, [check_sensor_order(selection), check_layers(selection.fit)]
