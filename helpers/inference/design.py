"""Optimal experimental design by coordinate exchange."""

from collections.abc import Callable, Mapping
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

from helpers.arrays import Array
from helpers.inference.studies import create_progress_bar
from helpers.inference.validation import validate_arguments

MIN_RELATIVE_REDUCTION = 1e-9  # a smaller reduction of the cost may be only rounding error
GAP_TOLERANCE = 1e-6  # relative; lets grid points that are one gap apart pass despite rounding


def _validate_values(values: ArrayLike, description: str) -> Array:
    numbers = np.array(values, dtype=float)
    if numbers.ndim != 1 or not numbers.size or not np.isfinite(numbers).all():
        raise ValueError(f"{description} must be a list of one or more finite numbers.")
    return numbers


def _is_separated(values: Array, others: Array, gap: float) -> np.ndarray:
    """Return a mask of the `values` that are at least `gap` from all of `others`."""
    return np.all(np.abs(values[:, None] - others) >= gap * (1 - GAP_TOLERANCE), axis=1)


def _validate_gaps(design: Mapping[str, Array], gaps: Mapping[str, float]) -> None:
    for name, gap in gaps.items():
        if not 0 <= gap < np.inf:
            raise ValueError(f"The gap for {name!r} must be finite and not negative, not {gap}.")
        if np.any(np.diff(np.sort(design[name])) < gap * (1 - GAP_TOLERANCE)):
            raise ValueError(f"Two starting values of {name!r} are closer than its gap, {gap}.")


@validate_arguments
def improve_design(
    cost: Callable[..., float],
    start: Mapping[str, ArrayLike],
    candidates: Mapping[str, ArrayLike],
    gaps: Mapping[str, float] | None = None,
) -> dict[str, Array]:
    """Move each setting in turn to its best candidate, until no single move lowers the cost.

    This is coordinate exchange. It finds a local optimum, so try more than one `start`.

    Parameters
    ----------
    cost
        Returns the cost of a design, given its settings as keyword arguments. Typically it is a
        standard error from :func:`cramer_rao_bound`. It may be infinite, and must not depend on the
        order of the values within a setting.
    start
        The initial design: for each setting, such as positions or times, its values.
    candidates
        The values that each setting may move to. A setting that is left out stays as it started.
    gaps
        The minimum distance between two values of a setting. By default values may be repeated.

    Returns
    -------
    dict
        The values of each setting, sorted.

    Raises
    ------
    ValueError
        If the start violates a gap, a cost is NaN, or no design with a finite cost is found.

    Examples
    --------
    The slope of a straight line is best measured from the two ends:

    >>> from helpers.inference import cramer_rao_bound
    >>> def compute_slope_error(x):
    ...     return cramer_rao_bound(np.column_stack([x, np.ones(len(x))]), noise=1.0)[0]
    >>> start, candidates = {"x": [0.2, 0.4, 0.6, 0.8]}, {"x": np.linspace(0, 1, 11)}
    >>> improve_design(compute_slope_error, start, candidates)
    {'x': array([0., 0., 1., 1.])}
    """
    gaps = gaps or {}
    if unknown := sorted({*candidates, *gaps} - {*start}):
        raise ValueError(f"`start` has no setting named {unknown[0]!r}, only {list(start)}.")
    design = {
        name: _validate_values(values, f"`start[{name!r}]`") for name, values in start.items()
    }
    candidate_values = {
        name: _validate_values(values, f"`candidates[{name!r}]`")
        for name, values in candidates.items()
    }
    _validate_gaps(design, gaps)

    def evaluate_cost(trial: dict[str, Array]) -> float:
        progress_bar.update()
        if np.isnan(value := float(cost(**trial))):
            raise ValueError(f"`cost` returned NaN for {trial}. Return infinity to rule it out.")
        return value

    coordinates = [(name, index) for name in candidate_values for index in range(len(design[name]))]
    with create_progress_bar(label="Designs tried") as progress_bar:
        best_cost, optimal_count = evaluate_cost(design), 0
        for name, index in cycle(coordinates):
            values, others = candidate_values[name], np.delete(design[name], index)
            for value in values[_is_separated(values, others, gaps.get(name, 0.0))]:
                trial = design | {name: design[name].copy()}
                trial[name][index] = value
                trial_cost = evaluate_cost(trial)
                if trial_cost + MIN_RELATIVE_REDUCTION * abs(trial_cost) < best_cost:
                    design, best_cost, optimal_count = trial, trial_cost, 0
            optimal_count += 1  # the coordinates that are at their best, given all the others
            if optimal_count == len(coordinates):
                break
    if not np.isfinite(best_cost):
        raise ValueError("No design with a finite cost was found. Try another `start`.")
    return {name: np.sort(values) for name, values in design.items()}
