"""Detection of spikes, stuck sensors and swapped sensors, mostly without a model."""

from itertools import combinations, pairwise
from statistics import median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import lapack
from scipy.ndimage import binary_opening, maximum_filter1d, median_filter, percentile_filter

from helpers.arrays import Array
from helpers.heat.record import Record
from helpers.inference.compiled import compile_kernel

STENCIL_SIZE = 5
OUTLIER_Z_SCORE = 6.0  # Gaussian noise exceeds it once in 500 million readings
MODEL_TOLERANCE = 0.02  # of the signal: a smaller misfit may be ordinary model discrepancy
GROSS_ERROR = 0.05  # of the signal: a larger misfit suggests a fault or a local minimum
MAX_ROUGHNESS_RATIO = 3.0
MIN_RUN_LENGTH = 10
MAX_SWAP_SENSORS = 12  # with more sensors, no smooth solution can fit a swapped pair
MAD_TO_SD = 1.4826  # a Gaussian's standard deviation over its median absolute deviation
EXCLUDED_SIGMA = 1e6  # an excluded reading keeps its row, and a fitted value, with this sigma


@compile_kernel
def _compute_fourth_differences(t: Array, value: Array) -> Array:
    """Return fourth divided differences, normalised so that white noise keeps its variance."""
    differences = np.empty(len(t) - STENCIL_SIZE + 1)
    for first in range(len(differences)):
        stop, total, squared_norm = first + STENCIL_SIZE, 0.0, 0.0
        for i in range(first, stop):
            product = 1.0
            for j in range(first, stop):
                product *= 1.0 if i == j else (t[i] - t[j]) / (t[stop - 1] - t[first])
            total, squared_norm = total + value[i] / product, squared_norm + 1 / product**2
        differences[first] = total / np.sqrt(squared_norm)
    return differences


def _split_series(x: Array, t: Array, min_length: int = 3 * STENCIL_SIZE) -> list[np.ndarray]:
    """Return the rows of each sensor that has `min_length` distinct times, in order of time."""
    order = np.lexsort((t, x))
    is_first, is_distinct = np.ones((2, len(x)), dtype=bool)
    is_first[1:] = x[order[1:]] != x[order[:-1]]
    is_distinct[1:] = is_first[1:] | (t[order[1:]] != t[order[:-1]])
    rows, starts = order[is_distinct], is_first[is_distinct].nonzero()[0].tolist()
    return [rows[i:j] for i, j in pairwise([*starts, len(rows)]) if j - i >= min_length]


def _compute_prediction_error(value: Array) -> float:
    """Return the residual sd of a linear autoregression, which can predict a wave of any period."""
    order = min(len(value) // 4, 2 * STENCIL_SIZE)
    lags = (value - value.mean())[np.arange(len(value) - order)[:, None] + np.arange(order + 1)]
    return abs(lapack.dgeqrf(lags)[0][order, order]) / (len(lags) - order - 1) ** 0.5


def estimate_white_noise(record: Record) -> float:
    """Estimate the noise's sd from fourth differences, or return 0 if they cannot show it.

    Noise is unpredictable, and about equally rough at every sensor. Otherwise the signal is too
    fast for the sampling interval.
    """
    sds, prediction_errors = list[float](), list[float]()
    for rows in _split_series(record.x, record.t, 2 * STENCIL_SIZE):
        if np.ptp(value := record.value[rows]):
            differences = _compute_fourth_differences(record.t[rows], value)
            sds.append(float(differences @ differences / len(differences)) ** 0.5)
            prediction_errors.append(_compute_prediction_error(value))
    is_noise = sds and max(sds) < MAX_ROUGHNESS_RATIO * min(*sds, median(prediction_errors))
    return median(sds) if is_noise else 0.0


def _compute_interdecile_range(value: Array) -> float:
    low, high = np.quantile(value, [0.1, 0.9])
    return float(high - low)


def _find_largest_spikes(t: Array, value: Array, value_range: float) -> np.ndarray:
    """Return the index of the worst reading in each stencil whose fourth difference is extreme."""
    roughness = np.abs(_compute_fourth_differences(t, value))
    excess = (roughness - MODEL_TOLERANCE * value_range) / (OUTLIER_Z_SCORE * MAD_TO_SD)
    if 2 * np.count_nonzero(roughness < excess.max()) < len(roughness):  # below the median
        return np.arange(0)
    usual = np.median(roughness)
    local_median = median_filter(roughness, 5 * STENCIL_SIZE, mode="constant", cval=usual)
    is_peak = roughness == maximum_filter1d(roughness, 2 * STENCIL_SIZE - 1)
    starts = np.flatnonzero(is_peak & (excess > np.maximum(usual, local_median)))
    deviations = np.abs(value - median_filter(value, 5 * STENCIL_SIZE))
    times, values, deviations = (
        sliding_window_view(part, STENCIL_SIZE)[starts] for part in (t, value, deviations)
    )
    # The spike is the reading whose removal leaves the other four closest to a straight line.
    subsets = np.array([np.delete(np.arange(STENCIL_SIZE), each) for each in range(STENCIL_SIZE)])
    slope_ranges = np.ptp(np.diff(values[:, subsets]) / np.diff(times[:, subsets]), axis=2)
    # That is ambiguous at the edge of a burst of spikes, so a gross deviation takes precedence.
    is_gross = deviations.max(axis=1) > 2 * value_range
    return starts + np.where(is_gross, deviations.argmax(axis=1), slope_ranges.argmin(axis=1))


def interpolate_spikes(x: Array, t: Array, value: Array) -> Array:
    """Return a value interpolated from its neighbours for each spike, and NaN elsewhere.

    Spikes in most sensors at consecutive times indicate a logger fault, which affects them all.
    """
    is_spike, value_range = np.zeros(len(x), dtype=bool), _compute_interdecile_range(value)
    for rows in (all_series := _split_series(x, t)):
        kept = rows
        for _ in range(2 * STENCIL_SIZE):  # each pass removes one reading from every burst
            if not (spikes := _find_largest_spikes(t[kept], value[kept], value_range)).size:
                break
            if len(kept := np.delete(kept, spikes)) < 3 * STENCIL_SIZE:
                break
        is_spike[rows], is_spike[kept] = True, False
    replacements = np.full(len(x), np.nan)
    if not is_spike.any():
        return replacements
    t_indices = np.unique(t, return_inverse=True)[1]
    is_majority = np.bincount(t_indices, is_spike) > np.bincount(t_indices) / 2
    is_spike |= binary_opening(is_majority, [True, True])[t_indices]
    for rows in all_series:
        flagged, kept = rows[is_spike[rows]], rows[~is_spike[rows]]
        replacements[flagged] = np.interp(t[flagged], t[kept], value[kept])
    return replacements


def flag_constant_runs(x: Array, t: Array, value: Array) -> np.ndarray:
    """Flag runs of one value that are far longer than rounding makes the sensor's other runs."""
    is_constant = np.zeros(len(x), dtype=bool)
    for rows in _split_series(x, t):
        if np.count_nonzero(value[rows[1:]] == value[rows[:-1]]) < MIN_RUN_LENGTH - 1:
            continue
        lengths = np.bincount(np.cumsum(np.diff(value[rows], prepend=value[rows[0]]) != 0))
        usual_length = np.sort(np.append(lengths, [1, 1]))[-3]
        is_constant[rows] = np.repeat(lengths >= max(MIN_RUN_LENGTH, 3 * usual_length), lengths)
    return is_constant


def flag_shifted_runs(x: Array, t: Array, value: Array) -> np.ndarray:
    """Flag readings that abrupt steps, in their sensor alone, separate from most of its others."""
    (steps, z_scores), all_series = np.zeros((2, len(x))), _split_series(x, t)
    min_step = MODEL_TOLERANCE * _compute_interdecile_range(value)
    for rows in all_series:
        steps[rows[1:]] = np.diff(value[rows])
        sizes = np.abs(steps[rows])
        usual_sizes = np.maximum(median_filter(sizes, STENCIL_SIZE), sizes.mean() or 1.0)
        z_scores[rows] = (sizes - min_step) / usual_sizes
    if z_scores.max(initial=0) <= OUTLIER_Z_SCORE:
        return np.zeros(len(x), dtype=bool)
    t_indices, is_shifted = np.unique(t, return_inverse=True)[1], np.zeros(len(x), dtype=bool)
    for rows in all_series:
        other_z_scores = np.zeros(t_indices.max() + 1)
        np.maximum.at(other_z_scores, t_indices, z_scores * (x != x[rows[0]]))
        nearby = maximum_filter1d(other_z_scores, 2 * STENCIL_SIZE + 1)[t_indices[rows]]
        is_alone = nearby < np.maximum(OUTLIER_Z_SCORE / 3, z_scores[rows] / 10)
        levels = np.cumsum(steps[rows] * is_alone * (z_scores[rows] > OUTLIER_Z_SCORE))
        is_far = np.abs(levels - np.sort(levels)[len(rows) // 2]) > np.ptp(levels) / 4
        is_shifted[rows] = binary_opening(is_far, np.ones(STENCIL_SIZE))  # the rest are spikes
    return is_shifted


def find_smoothest_swap(record: Record) -> tuple[Array, float]:
    """Find the swap of two sensors that most reduces the readings' curvature in x.

    Return each reading's scaled x after the swap, and the ratio of the curvatures after and before.
    """
    x = np.union1d(record.x, [0, 1])
    x_indices, t_indices = np.searchsorted(x, record.x), np.unique(record.t, return_inverse=True)[1]
    if not 3 <= len(sensors := np.unique(x_indices)) <= MAX_SWAP_SENSORS:
        return record.x, 1.0
    grid = np.zeros((t_indices.max() + 1, len(x)))  # a held end stays at zero
    grid[t_indices, x_indices] = record.value
    grid = grid[np.bincount(t_indices) >= len(sensors)]
    anomalies = grid - grid.sum(axis=0) / max(len(grid), 1)
    pairs = np.array([(0, 0), *combinations(sensors, 2)])
    orders = np.tile(np.arange(len(x)), (len(pairs), 1))
    np.put_along_axis(orders, pairs, pairs[:, ::-1], axis=1)
    stencils = np.diff(np.diff(np.eye(len(x))[orders], axis=1) / np.diff(x)[:, None], axis=1)
    curvatures = np.sum(stencils @ (anomalies.T @ anomalies) * stencils, axis=(1, 2))
    best = np.argmin(curvatures)
    return x[orders[best, x_indices]], curvatures[best] / curvatures[0] if best else 1.0


def flag_outliers(value: Array, fitted: Array, sigma: Array | float) -> np.ndarray:
    """Flag the readings that are too far from a fit to be noise."""
    misfit = np.asarray(np.abs(value - fitted))
    noise = MAD_TO_SD * np.median(misfit / sigma) * np.asarray(sigma)
    return misfit > MODEL_TOLERANCE * _compute_interdecile_range(value) + OUTLIER_Z_SCORE * noise


def flag_isolated_outliers(
    x: Array, t: Array, value: Array, fitted: Array, sigma: Array | float
) -> np.ndarray:
    """Flag outliers that far exceed their neighbours in time. Others may be model discrepancy."""
    if not (is_outlier := flag_outliers(value, fitted, sigma)).any():
        return is_outlier
    order, local_sd = np.lexsort((t, x)), np.empty(len(x))
    misfit = np.asarray(np.abs(value - fitted) / sigma)
    # The 80th percentile of a Gaussian's magnitude is 1.28 standard deviations.
    local_sd[order] = percentile_filter(misfit[order], 80, 3 * STENCIL_SIZE) / 1.28
    return is_outlier & (misfit > OUTLIER_Z_SCORE * local_sd)
