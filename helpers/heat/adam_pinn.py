"""The inverse PINN of *Noisy data and identifiability*, trained by the published recipe.

Torch draws the published random numbers. The loss and its gradient are in `adam_loss`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from helpers.arrays import Array
from helpers.data.checks import validate_readings
from helpers.heat.adam_loss import (
    COLLOCATION_POINTS,
    END_POINTS,
    WIDTHS,
    Array32,
    PinnLoss,
    split_layers,
)
from helpers.heat.optional import torch
from helpers.inference.compiled import compile_kernel
from helpers.inference.studies import create_progress_bar
from helpers.inference.validation import (
    NonNegativeInt,
    validate_arguments,
)

WEIGHT_LEARNING_RATE = 1e-3
DIFFUSIVITY_LEARNING_RATE = 1e-2
ADAM_DECAYS, ADAM_EPSILON = (0.9, 0.999), 1e-8  # the defaults of torch.optim.Adam


@dataclass(frozen=True, eq=False)
class TrainedPinn:
    """A network, and the record of its training.

    Attributes
    ----------
    diffusivity
        The estimate after the last step.
    history
        Row n holds `diffusivity` and the loss terms `data`, `ends` and `residual` after n steps.
    weights
        Each layer's matrix and then its bias, end to end.
    """

    diffusivity: float
    history: pd.DataFrame = field(repr=False)
    weights: torch.Tensor = field(repr=False)

    @validate_arguments
    def temperature(self, x: ArrayLike, t: ArrayLike) -> Array:
        """Return the network's temperature at positions `x` and times `t`, broadcast together."""
        points = np.stack(np.broadcast_arrays(x, t), axis=-1)
        h = 2 * points.astype(float) - 1
        *hidden_layers, output_layer = split_layers(self.weights.numpy())
        for layer in hidden_layers:
            h = np.tanh(h @ layer[:-1] + layer[-1])
        return (h @ output_layer[:-1] + output_layer[-1])[..., 0]


@validate_arguments
def train_pinns(
    data_sets: Sequence[pd.DataFrame],
    start: ArrayLike = 1.0,
    *,
    epochs: NonNegativeInt = 5000,
    seed: NonNegativeInt = 0,
    learn_diffusivity: bool = True,
) -> list[TrainedPinn]:
    """Train one PINN on each table of readings of the unit rod, by the published recipe.

    The network has three hidden layers of 32 tanh neurons, in float32. The loss adds the mean
    squares of the misfit, of the temperature at 200 points on the ends, and of the residual at
    1000 points. Adam's learning rate is 0.001 for the weights and 0.01 for log a.

    Like the recipe, this returns a number whether or not the readings determine one, and it weights
    all readings alike. For an estimate with an interval, use :func:`helpers.estimate_diffusivity`.

    Parameters
    ----------
    data_sets
        Tables with columns `x`, `t` and `value`, with `x` and `t` between 0 and 1. A column `y`
        or `z` must be constant: for a plate, see Chapter 20.
    start
        The diffusivity to start from: one number, or one for each table.
    epochs
        The number of Adam steps.
    seed
        Sets the initial weights and the points, which are the same for every table. Torch's
        global random state is neither used nor changed.
    learn_diffusivity
        If false, the diffusivity stays at `start` and only the temperature is learned.

    Returns
    -------
    list of TrainedPinn
        One for each table, in order. The trainings do not influence each other.

    Examples
    --------
    >>> from helpers.heat import rod_readings
    >>> (pinn,) = train_pinns([rod_readings()], epochs=10)
    >>> list(pinn.history), len(pinn.history)
    (['diffusivity', 'data', 'ends', 'residual'], 11)
    """
    if isinstance(data_sets, pd.DataFrame):
        raise TypeError("`data_sets` must be a list of tables. For one table, pass [readings].")
    tables = [_validate_table(readings) for readings in data_sets]
    if not tables:
        raise ValueError("`data_sets` is empty.")
    starts = np.asarray(start)
    if starts.dtype.kind not in "iuf" or starts.shape not in ((), (len(tables),)):
        raise ValueError(f"`start` must be one number, or one for each of {len(tables)} tables.")
    if not np.all((starts > 0) & np.isfinite(starts)):
        raise ValueError("`start` must be positive and finite.")
    log_a_rate = DIFFUSIVITY_LEARNING_RATE if learn_diffusivity else 0.0
    return [
        _train_pinn(table, table_start, log_a_rate, epochs, seed)
        for table, table_start in zip(tables, np.broadcast_to(starts, len(tables)), strict=True)
    ]


@compile_kernel
def _take_adam_step(
    parameters: Array32, gradient: Array32, moments: Array, rates: Array, step_number: int
) -> None:
    """Update the running mean and mean square of the gradient, and then the `parameters`."""
    mean_decay, square_decay = ADAM_DECAYS
    mean_scale, square_scale = (
        1 / (1 - mean_decay**step_number),
        1 / (1 - square_decay**step_number),
    )
    for i in range(len(parameters)):
        moments[0, i] += (1 - mean_decay) * (gradient[i] - moments[0, i])
        moments[1, i] += (1 - square_decay) * (gradient[i] * gradient[i] - moments[1, i])
        root_mean_square = np.sqrt(square_scale * moments[1, i])
        parameters[i] -= rates[i] * mean_scale * moments[0, i] / (root_mean_square + ADAM_EPSILON)


@np.errstate(over="ignore", invalid="ignore")  # overflow is detected in the history
def _train_pinn(
    table: Array, start: float, log_a_rate: float, epochs: int, seed: int
) -> TrainedPinn:
    """Run Adam on the weights and log a, for one table with columns x, t and value."""
    parameters = np.append(_draw_initial_weights(seed), np.float32(math.log(start)))
    rates = np.append(np.full(len(parameters) - 1, WEIGHT_LEARNING_RATE), log_a_rate)
    loss = PinnLoss(parameters, table, *_sample_points(seed))
    moments, history = np.zeros((2, len(parameters))), np.empty((epochs + 1, 4))
    for epoch in create_progress_bar(range(epochs + 1), "Training"):
        terms, gradient = loss.compute_terms_and_gradient()
        history[epoch] = row = np.exp(parameters[-1]), *terms
        if not all(map(math.isfinite, row)):
            raise ValueError(
                f"The loss overflowed at epoch {epoch}. The recipe expects temperatures and a "
                "starting diffusivity of about 1."
            )
        if epoch < epochs:
            _take_adam_step(parameters, gradient, moments, rates, epoch + 1)

    frame = pd.DataFrame(history, columns=["diffusivity", "data", "ends", "residual"])
    weights = torch.from_numpy(parameters[:-1])
    return TrainedPinn(float(history[-1, 0]), frame.rename_axis("epoch"), weights)


def _validate_table(readings: pd.DataFrame) -> Array:
    """Return the columns x, t and value, or raise ValueError if they are not of the unit rod."""
    table = validate_readings(readings, ["x", "t", "value"])
    for name in ("y", "z"):
        if name in readings and readings[name].nunique() > 1:
            raise ValueError(
                f"The readings differ in `{name}`, but `train_pinns` solves u_t = a u_xx in one "
                'dimension. For a plate, see Chapter 20, "A PINN for your own PDE". If the '
                f"sensors lie along a rod, put their distances along it in `x` and drop `{name}`."
            )
    for name in ("x", "t"):
        if not table[name].between(0, 1).all():
            raise ValueError(
                f"The recipe needs {name} between 0 and 1, but the readings run from "
                f"{table[name].min():g} to {table[name].max():g}."
            )
    return table[["x", "t", "value"]].to_numpy(float)


def _sample_points(seed: int) -> tuple[Array32, Array32]:
    """Draw the (x, t) on the ends and inside the rod, in the published order."""
    generator = torch.Generator().manual_seed(seed)
    x, t, end_t, end_choice = (
        torch.rand(count, generator=generator, dtype=torch.float32).numpy()
        for count in (COLLOCATION_POINTS, COLLOCATION_POINTS, END_POINTS, END_POINTS)
    )
    return np.column_stack([end_choice < 0.5, end_t]), np.column_stack([x, t])


def _draw_initial_weights(seed: int) -> Array32:
    """Draw the weights that `torch.nn.Linear` layers would have after `torch.manual_seed(seed)`."""
    generator = torch.Generator().manual_seed(seed)
    pieces = []
    for inputs, outputs in pairwise(WIDTHS):
        bound = 1 / math.sqrt(inputs)
        for shape in ((outputs, inputs), (outputs, 1)):
            piece = torch.empty(shape, dtype=torch.float32)
            pieces.append(piece.uniform_(-bound, bound, generator=generator).T.flatten())
    return torch.cat(pieces).numpy()
