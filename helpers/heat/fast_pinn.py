"""A small PINN trained by Levenberg-Marquardt, on a given schedule or one that suits the noise."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from helpers.arrays import Array
from helpers.heat import small_network
from helpers.heat.equation import DIFFUSIVITY, Equation, Jet, ScaledEquation
from helpers.heat.pinn_problem import PinnProblem, compute_jet
from helpers.heat.pinn_training import Optimizer, Stage, TrainingState
from helpers.heat.record import Period, build_record, validate_rod_columns
from helpers.inference.parameters import validate_known
from helpers.inference.studies import create_progress_bar
from helpers.inference.validation import (
    NonNegativeInt,
    Range,
    validate_argument,
    validate_arguments,
)


def _compute_diffusion_residual(jet: Jet, x: Array, t: Array, p: Mapping[str, Array]) -> Array:
    return jet.u_t - p["diffusivity"] * jet.u_xx


DIFFUSION = Equation((DIFFUSIVITY,), _compute_diffusion_residual)

# Here `physics` is per reading, and `decay` per unit of the current misfit variance. A large
# physics weight from the start would drive the network to the trivial solution u = 0.
DEFAULT_STAGES = (
    Stage(0.003, 0.0, 4, thinning=4),
    Stage(0.03, 0.0, 30, 0.02, thinning=4),
    Stage(0.5, 0.02, 30, 0.02, thinning=2),
    Stage(10.0, 0.05, 30, 0.001),
)


class TrainingPlan(NamedTuple):
    """The size of the networks, and the stages of their training.

    Attributes
    ----------
    is_relative
        Whether the stages' weights are scaled to the data, as for `DEFAULT_STAGES`.
    skip_ratio
        The last stage is skipped if its initial loss is below this multiple of its data term.
    """

    width: int
    collocation_count: int
    stages: tuple[Stage, ...]
    is_relative: bool = True
    skip_ratio: float = 0.0


@dataclass(frozen=True, eq=False)
class Pinn:
    """A trained PINN.

    Attributes
    ----------
    stages
        The losses that were minimised.
    problem, state, steps
        The trainer's internal state, in scaled units.
    """

    stages: tuple[Stage, ...]
    problem: PinnProblem = field(repr=False)
    state: TrainingState = field(repr=False)
    steps: Array = field(repr=False)

    @cached_property
    def history(self) -> pd.DataFrame:
        """The `stage`, the value of each unknown and the `loss`, after each step."""
        model = self.problem.model
        values = model.to_user_values(model.insert_known(self.steps[:, 2:]))
        columns = {name: value[:, 0] for name, value in values.items()}
        return pd.DataFrame(
            {"stage": self.steps[:, 0].astype(int), **columns, "loss": self.steps[:, 1]},
            pd.RangeIndex(1, len(self.steps) + 1, name="step"),
        )

    @property
    def stage(self) -> Stage:
        """The last loss."""
        return self.stages[-1]

    @property
    def unknowns(self) -> dict[str, float]:
        """The value of each of the equation's parameters, in the units of the readings."""
        model = self.problem.model
        values = model.to_user_values(model.insert_known(self.shared))
        return {name: value.item() for name, value in values.items()}

    @property
    def diffusivity(self) -> float:
        """The unknown of that name."""
        return self.unknowns["diffusivity"]

    @property
    def weights(self) -> Array:
        """A row for each window: the first layer's matrix, its bias, the second's, and so on."""
        return self.state.iterate[:, : self.problem.weight_count]

    @property
    def shared(self) -> Array:
        """The unknowns that the windows share, in scaled units.

        :meta private:
        """
        return self.state.iterate[0, self.problem.weight_count :]

    @property
    def points(self) -> tuple[Array, Array]:
        """The positions and the times of the last stage's collocation points."""
        return self.problem.points

    def compute_scaled_jet(self, x: Array, t: Array) -> Array:
        """Return u, u_x, u_xx and u_t, all in scaled units.

        :meta private:
        """
        record, periods, width = self.problem.model.record, self.problem.periods, self.problem.width
        window_indices = np.searchsorted([t_first - 1e-9 for t_first, _ in periods[1:]], t)
        jet = np.empty((4, len(x)))
        for index in np.unique(window_indices):
            mask, weights = window_indices == index, self.weights[index]
            jet[:, mask] = compute_jet(record, periods[index], width, weights, x[mask], t[mask])
        return jet

    @validate_arguments
    def temperature(self, x: ArrayLike, t: ArrayLike) -> Array:
        """Return the network's temperature at positions `x` and times `t`, broadcast together."""
        record, (x, t) = self.problem.model.record, np.array(np.broadcast_arrays(x, t), float)
        scaled_x = (x.ravel() - record.origin[0]) / record.length
        u = self.compute_scaled_jet(scaled_x, (t.ravel() - record.origin[1]) / record.duration)[0]
        baseline = np.interp(scaled_x, [0, 1], record.baseline)
        return (baseline + record.temperature_unit * u).reshape(x.shape)

    def jacobians(self) -> list[Array]:
        """Return, for each window, the Jacobian of the errors that the last loss squares.

        The rows are the collocation points and then the readings, in order of time. The columns
        are the weights and then the unknowns, scaled and transformed. Weight decay is not included.
        """
        problem = self.problem
        padded = problem.compute_jacobians(problem.evaluate_iterate(self.state.iterate))
        row_counts = problem.collocation_count + problem.is_reading.sum(axis=1)
        return [jacobian.T[:count] for jacobian, count in zip(padded, row_counts, strict=True)]


def _get_initial_unknowns(
    model: ScaledEquation, window_duration: float, start: Mapping[str, float]
) -> list[float]:
    """Take each free parameter from `start`, in the user's units, or else use its default."""
    layout, unknowns = model.layout, []
    for index in model.free_indices:
        each = layout.parameters[index]
        if each.name in start:
            offset = start[each.name] - layout.units.origins.get(each.name, 0.0)
            coordinate = each.to_coordinate(offset / layout.units.get_scale(each, {}))
        elif each == DIFFUSIVITY:
            coordinate = each.to_coordinate(0.3 / window_duration)
        else:
            coordinate = each.to_coordinate(each.start).mean(axis=0)
        low, high = (bound[index] for bound in layout.bounds)
        unknowns.append(min(max(float(coordinate), low), high))
    return unknowns


def train_networks(
    model: ScaledEquation,
    periods: Sequence[Period],
    plan: TrainingPlan,
    seed: int,
    nuisance_columns: Array,
    start: Mapping[str, float] | None = None,
) -> Pinn:
    """Train a network for each period, from random weights."""
    rng = np.random.default_rng(seed)
    window_duration = sum(t_last - t_first for t_first, t_last in periods) / len(periods) or 1.0
    shared = _get_initial_unknowns(model, window_duration, start or {})
    shared += [0.0] * nuisance_columns.shape[1]
    weights = [small_network.draw_initial_weights(plan.width, rng) for _ in periods]
    state = TrainingState(np.concatenate([weights, [shared] * len(periods)], axis=1))
    lattice_shift, steps, point_count = rng.random(), [], 0
    stages: list[Stage] = []
    progress_bar, start_time = None, monotonic()

    def record_step(loss: float, unknowns: Array) -> None:
        nonlocal progress_bar
        steps.append([len(stages) - 1, loss, *unknowns.tolist()])
        if monotonic() > start_time + 0.1:  # a bar would slow a short training by a tenth
            if progress_bar is None:
                progress_bar = stack.enter_context(create_progress_bar(label="Training"))
            progress_bar.update(len(steps) - progress_bar.n)

    # A trial step may overflow. Its loss is then not finite, and the step is rejected.
    with ExitStack() as stack, np.errstate(all="ignore"):
        for stage in plan.stages:
            if plan.is_relative:
                stage = stage.scale_to_data(len(model.record.t) / len(periods), state.variance)
            if point_count != (point_count := max(plan.collocation_count // stage.thinning, 1)):
                problem = PinnProblem(
                    model, periods, plan.width, point_count, lattice_shift, nuisance_columns
                )
                optimizer = Optimizer(problem)
            stages.append(stage)
            skip_ratio = plan.skip_ratio * (len(stages) == len(plan.stages))
            state = optimizer.minimize_loss(stage, state, skip_ratio, record_step)
    return Pinn(tuple(stages), problem, state, np.array(steps).reshape(-1, 2 + len(shared)))


@validate_arguments
def train_fast_pinn(
    readings: pd.DataFrame,
    *,
    ends: Mapping[float, float] | None = None,
    equation: Equation = DIFFUSION,
    known: Mapping[str, float] | None = None,
    stages: Sequence[Stage] | None = None,
    width: Annotated[int, Range(1, 64)] = 8,
    points: Annotated[int, Range(1, 10_000)] = 256,
    windows: int = 1,
    start: float | Mapping[str, float] | None = None,
    seed: NonNegativeInt = 0,
) -> Pinn:
    """Train one PINN by Levenberg-Marquardt, and return it without checking the fit.

    For a PINN that is sized, checked and given an interval, use
    :func:`helpers.estimate_diffusivity` with ``method="pinn"``.

    Parameters
    ----------
    readings, ends
        As for :func:`helpers.estimate_diffusivity`.
    equation, known
        An :class:`~helpers.heat.Equation`, which may be nonlinear, and the values of any of its
        parameters that need no fitting. The default is ``u_t = diffusivity * u_xx``.
    stages
        The losses to minimise in turn. By default the weight of the physics rises to ten for each
        reading, the decay to a twentieth of the mean squared misfit so far, and the number of
        collocation points from a quarter of `points` to all.
    width, points, windows
        The record is cut into `windows` periods. Each has a network with two hidden layers of
        `width` tanh neurons (at most 64), and `points` collocation points (at most 10,000).
    start
        The diffusivity to start from, or the starts of any unknowns by name. By default each is in
        the middle of its `start`, and the diffusivity is 0.3 of the length squared over a window's
        time.
    seed
        Sets the initial weights and the collocation points.

    Examples
    --------
    >>> from helpers.heat import rod_readings
    >>> pinn = train_fast_pinn(rod_readings(), ends={0.0: 0.0, 1.0: 0.0})
    >>> print(f"{pinn.diffusivity:.4f}")
    0.1000
    """
    for stage in stages or ():
        validate_argument("stages", stage, Stage)
    parameters = {each.name: each for each in equation.parameters}
    try:
        by_name = start if start is None or isinstance(start, Mapping) else {"diffusivity": start}
        starts = validate_known(by_name, parameters)
    except ValueError as error:
        raise ValueError(f"`start` is not usable. {error}".replace("`known`", "`start`")) from None
    model = ScaledEquation(equation, build_record(validate_rod_columns(readings), ends), known)
    if not model.free_indices:
        raise ValueError("`known` must leave at least one of the equation's parameters unknown.")
    times = np.unique(model.record.t)
    if not 1 <= windows <= len(times):
        raise ValueError(
            f"`windows` must be a whole number from 1 to {len(times):,}, not {windows}."
        )
    periods = [(part[0], part[-1]) for part in np.array_split(times, windows)]
    plan = TrainingPlan(width, points, tuple(stages or DEFAULT_STAGES), is_relative=not stages)
    return train_networks(model, periods, plan, seed, np.empty((len(readings), 0)), starts)
