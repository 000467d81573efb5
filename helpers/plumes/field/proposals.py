"""Starting vectors for a trial, derived from a parent fit that differs from it in one respect."""

from dataclasses import replace

import numpy as np

from helpers.arrays import Array
from helpers.plumes.field.fit import Fit
from helpers.plumes.field.settings import SearchSettings
from helpers.plumes.fitting.multistart import draw_starts, redraw_sources
from helpers.plumes.fitting.objective import compute_weighted_columns
from helpers.plumes.fitting.problem import Problem
from helpers.plumes.fitting.weighted import weight_uniformly
from helpers.plumes.physics.model import Model
from helpers.plumes.physics.plume import to_flow_frame

# Scaled parameters by name, with a row for each start and a column for each source
type StartValues = dict[str, Array]


def propose_starts(
    parent: Fit, problem: Problem, settings: SearchSettings, rng: np.random.Generator
) -> Array:
    """Return a row for each starting vector of `problem`, by how it differs from `parent`."""
    if parent.count == 0:
        return draw_starts(problem, settings.restart_count, rng)
    count = parent.count

    def to_vectors(values: StartValues) -> Array:
        return problem.to_vectors(values, len(values["x"]))

    def redraw_starts(indices: np.ndarray, mask: np.ndarray) -> Array:
        """Start from the parent's sources `indices`, and redraw those in each row of `mask`."""
        vectors = to_vectors(_select_sources(parent, np.broadcast_to(indices, mask.shape)))
        return redraw_sources(_target_residuals(parent, problem), vectors, mask, rng)

    if problem.count > count:  # split a source, or add one
        is_new = np.tile(np.arange(count + 1) == count, (settings.new_source_start_count, 1))
        starts = [
            to_vectors(_split_each_source(parent, rng)),
            redraw_starts(np.r_[:count, 0], is_new),
        ]
    elif problem.count < count:
        starts = [to_vectors(_convert_values(_remove_each_source(parent), parent.model, problem))]
    elif problem.model == parent.model:  # move each source in turn
        relocated = redraw_starts(np.arange(count), np.eye(count, dtype=bool))
        starts = [to_vectors(_mirror_each_source(parent)), relocated]
    else:
        return to_vectors(_convert_values(parent.values, parent.model, problem))
    return np.vstack([*starts, draw_starts(problem, settings.random_start_count, rng)])


def _select_sources(fit: Fit, indices: np.ndarray) -> StartValues:
    """Return a start for each row of `indices`, with the sources of `fit` that the row lists."""
    per_source = {each.name for each in fit.problem.layout.parameters if each.per_source}
    return {
        name: value[0, indices] if name in per_source else np.repeat(value, len(indices), axis=0)
        for name, value in fit.values.items()
    }


def _shift_sources(values: StartValues, indices: np.ndarray, along: Array, across: Array) -> None:
    """In start i, move source ``indices[i]`` along and across the flow, in place."""
    steps = to_flow_frame(along, across, -values["direction"][:, 0])
    for axis, step in zip("xy", steps, strict=True):
        values[axis][np.arange(len(indices)), indices] += step


def _target_residuals(fit: Fit, problem: Problem) -> Problem:
    """Return `problem` with the positive residuals of `fit` as the signal for drawing sources."""
    site, noise = fit.problem.site, fit.noise
    residual = np.where(site.censored, 0, site.value - noise.background - noise.plume) / noise.scale
    signal = np.clip(site.apply_median_filter(residual), 0, 30) ** 3 + 1e-9  # favours the largest
    return replace(problem, site=replace(site, signal=signal))


def _split_each_source(fit: Fit, rng: np.random.Generator) -> StartValues:
    """Split each source in two: roughly along the flow in one start, and across it in another."""
    indices = np.repeat(np.arange(fit.count), 2)
    all_sources = np.tile(np.arange(fit.count), (len(indices), 1))
    values = _select_sources(fit, np.column_stack([all_sources, indices]))
    angles = np.tile([0, np.pi / 2], fit.count) + rng.uniform(-0.5, 0.5, len(indices))
    along = 0.5 * np.sqrt(values["D_long"][:, 0]) * np.cos(angles)
    across = 0.5 * np.sqrt(values["D_trans"][:, 0]) * np.sin(angles)
    _shift_sources(values, indices, -along, -across)
    _shift_sources(values, np.full(len(indices), fit.count), along, across)
    return values


def _remove_each_source(fit: Fit) -> StartValues:
    """Omit each source in turn, unless its location is fixed."""
    removable = np.flatnonzero(~fit.problem.is_position_known)
    return _select_sources(fit, np.array([np.delete(np.arange(fit.count), n) for n in removable]))


def _mirror_each_source(fit: Fit) -> StartValues:
    """Reflect each source in turn in the streamline through the well where it is strongest.

    A row of wells along the flow reads the same from a source on either side.
    """
    site, indices = fit.problem.site, np.arange(fit.count)
    data = replace(weight_uniformly(site), weight=np.ones(len(site.t)))
    _, (columns,) = compute_weighted_columns(
        fit.problem, data, fit.vector[None], fit.masses[None], with_jacobian=False
    )
    peak_rows = np.argmax(columns[:-1], axis=1)
    dx, dy = site.x[peak_rows] - fit.values["x"][0], site.y[peak_rows] - fit.values["y"][0]
    _, across = to_flow_frame(dx, dy, fit.values["direction"][0])
    values = _select_sources(fit, np.tile(indices, (fit.count, 1)))
    _shift_sources(values, indices, np.zeros(fit.count), 2 * across)
    return values


def _convert_values(values: StartValues, old_model: Model, problem: Problem) -> StartValues:
    """Convert `values` of `old_model` to values that give a similar plume in `problem`."""
    values, model = dict(values), problem.model
    if old_model.staggered and not model.staggered:
        values["release_time"] = values["release_time"].mean(axis=1, keepdims=True)
    if model.release.is_steady:
        # A steady plume has no time scale, so rescale time to make the speed 1.
        speed = np.maximum(values["speed"], 0.01)
        values |= {name: np.full_like(speed, held) for name, held in model.propagator.held.items()}
        for name in model.medium_parameters.keys() & values.keys():
            power = model.medium_parameters[name].per_time
            exponent = values[power] if isinstance(power, str) else power
            values[name] = values[name] / speed**exponent
    elif old_model.release.is_steady:
        values["release_time"] = np.full(values["speed"].shape, -10.0)
    elif model.kind != old_model.kind:
        values |= {extent.name: np.array(extent.start[0]) for extent in model.release.extents}
        if old_model.release.is_ongoing:
            values["duration"] = 0.7 * (problem.site.t.max() - values["release_time"])
    return values
