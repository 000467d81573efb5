"""A PINN as a least-squares problem: one error for each collocation point and each reading.

A long record is cut into windows of time. Each has a small network of its own, and all share the
equation's parameters. Held ends are a hard constraint: the network is multiplied by an envelope
that vanishes there. Everything is in the record's scaled units, with a row for each window.

The arrays are so small that a NumPy call costs more than its arithmetic, so the loops are compiled.
Only the equation's residual, which users may write, is plain NumPy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from helpers.arrays import Array
from helpers.heat import small_network
from helpers.heat.equation import Jet, ScaledEquation
from helpers.heat.record import Period, Record
from helpers.heat.small_network import count_weights, locate_derivatives
from helpers.inference.compiled import compile_kernel

# The coefficients of 1, x and x^2 in the envelope, keyed by the ends that are free
ENVELOPES = {(): (0, 4, -4), (0,): (1, -1, 0), (1,): (0, 1, 0), (0, 1): (1, 0, 0)}
FINITE_DIFFERENCE_STEP = 1e-6
INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2
FIRST_PARAMETER_ROW = 5  # of `Evaluation.residuals`
INVERSE_POWERS = {"linear": 1, "square": 0.5, "log": 0}  # by transform; 0 stands for exp


class Evaluation(NamedTuple):
    """The networks and the PDE at one iterate.

    Attributes
    ----------
    iterate
        A row for each window: its weights, and then a copy of the shared unknowns.
    signals
        For each window, the signals of its network's layers, and then that of u.
    residuals
        The PDE residual at the collocation points of all windows. Any rows after the first have a
        finite-difference step in u, u_x, u_xx or u_t, and then in each free parameter.
    """

    iterate: Array
    signals: Array
    residuals: Array


class ProblemArrays(NamedTuple):
    """The part of a `PinnProblem` that compiled code reads and writes.

    Attributes
    ----------
    inputs, envelope
        The signals from `_build_signals`.
    durations, value, nuisance_columns, error_weights
        For each window: its length, its readings, their nuisance columns, and each error's weight.
    units, baseline, conversions
        The conversion to the user's units of the jet, and then of the parameters.
    jets, parameters, residuals
        Buffers for the arguments and the result of the equation's residual. Their rows are those of
        `Evaluation.residuals`.
    """

    width: int
    collocation_count: int
    inputs: Array
    envelope: Array
    durations: Array
    value: Array
    nuisance_columns: Array
    error_weights: Array
    units: Array
    baseline: Array
    conversions: Array
    jets: Array
    parameters: Array
    residuals: Array


@compile_kernel
def _build_points(
    readings: tuple[Array, ...], periods: Array, count: int, lattice_shift: float
) -> tuple[Array, np.ndarray]:
    """Return x, t and 1 / sigma at each window's collocation points and readings, given theirs.

    Also return the readings' indices. Windows are padded to one length by repeating their last
    reading with zero weight.
    """
    (x, t, sigma), spans, size = readings, np.zeros((len(periods), 2), np.intp), 0
    for window in range(len(periods)):
        for time in t:
            spans[window, 0] += time < periods[window, 0]
            spans[window, 1] += time <= periods[window, 1]
        size = max(size, spans[window, 1] - spans[window, 0])
    points, rows = (
        np.zeros((3, len(periods), count + size)),
        np.empty((len(periods), size), np.intp),
    )
    for window in range(len(periods)):
        t_first, duration = periods[window, 0], (periods[window, 1] - periods[window, 0]) or 1.0
        for n in range(count):
            points[0, window, n] = (lattice_shift + n * INVERSE_GOLDEN_RATIO) % 1
            points[1, window, n] = t_first + duration * (n / max(count - 1, 1)) ** 1.5
        for n in range(size):
            row = rows[window, n] = min(spans[window, 0] + n, spans[window, 1] - 1)
            points[0, window, count + n], points[1, window, count + n] = x[row], t[row]
            points[2, window, count + n] = (row == spans[window, 0] + n) / sigma[row]
    return points, rows


@compile_kernel
def _build_signals(
    x: Array, t: Array, periods: Array, coefficients: tuple[int, int, int], count: int
) -> tuple[Array, Array]:
    """Return the signals of each window's inputs, which run from -1 to 1, and of its envelope.

    In place of the envelope's d/dt is the factor that converts the network's d/dt to that of u.
    """
    inputs = np.zeros((len(x), 2, x.shape[1] + 3 * count))
    envelope, (constant, linear, quadratic) = np.empty((len(x), inputs.shape[2])), coefficients
    dx, dxx, dt = locate_derivatives(inputs.shape[2], count)
    for window in range(len(x)):
        x_input, t_input, e = inputs[window, 0], inputs[window, 1], envelope[window]
        t_first, duration = periods[window, 0], (periods[window, 1] - periods[window, 0]) or 1.0
        for n, position in enumerate(x[window]):
            x_input[n], t_input[n] = 2 * position - 1, 2 * (t[window, n] - t_first) / duration - 1
            e[n] = constant + position * (linear + position * quadratic)
            if n < count:
                x_input[dx + n], t_input[dt + n], e[dt + n] = 2, 2, e[n] / duration
                e[dx + n], e[dxx + n] = linear + 2 * quadratic * position, 2 * quadratic
    return inputs, envelope


@compile_kernel
def _run_forward(inputs: Array, envelope: Array, count: int, width: int, weights: Array) -> Array:
    """Evaluate each window's network, and u = envelope * network by the product rule."""
    signals = np.empty((len(weights), 2 * width + 2, envelope.shape[1]))
    dx, dxx, _ = locate_derivatives(envelope.shape[1], count)
    for window in range(len(weights)):
        small_network.forward(weights[window], inputs[window], count, signals[window, :-1])
        v, u, e = signals[window, -2], signals[window, -1], envelope[window]
        for n in range(len(v)):  # final for the values and d/dt
            u[n] = e[n] * v[n]
        for n in range(count):
            u[dx + n] = e[n] * v[dx + n] + e[dx + n] * v[n]
            u[dxx + n] = e[n] * v[dxx + n] + 2 * e[dx + n] * v[dx + n] + e[dxx + n] * v[n]
    return signals


def _tabulate_conversions(model: ScaledEquation) -> Array:
    """Express `model.to_user_values` as a table that compiled code can read.

    A parameter is ``origin + unit * shared[index] ** power / shared[divisor]``, and its row holds
    index, divisor, power, unit and origin. A negative divisor is left out.
    """
    layout, rows = model.layout, []
    indices = {layout.parameters[entry].name: n for n, entry in enumerate(model.free_indices)}
    for each, low in zip(layout.parameters, layout.bounds[0], strict=True):
        unit, origin = layout.units.get_scale(each, {}), layout.units.origins.get(each.name, 0.0)
        if each.name in indices:
            divisor = (
                indices.get("loss", -1) if each.name == "ambient" and model.has_ambient else -1
            )
            rows.append([indices[each.name], divisor, INVERSE_POWERS[each.transform], unit, origin])
        else:
            rows.append([0, -1, 1, 0, origin + unit * each.to_value(low)])
    return np.array(rows, dtype=float)


@compile_kernel
def prepare_residual(arrays: ProblemArrays, iterate: Array, row_count: int) -> Array:
    """Fill `row_count` rows of the residual's arguments, and return the networks' signals."""
    count, jets, baseline = arrays.collocation_count, arrays.jets, arrays.baseline
    signals = _run_forward(arrays.inputs, arrays.envelope, count, arrays.width, iterate)
    offsets = (0, *locate_derivatives(signals.shape[2], count))
    for window, k in np.ndindex(len(signals), 4):
        part, unit, first = (
            signals[window, -1, offsets[k] :],
            arrays.units[k],
            max(window * count, 0),
        )
        for row in range(row_count):
            step = FINITE_DIFFERENCE_STEP * (row == 1 + k)
            for n in range(count):
                jets[k, row, first + n] = unit * (part[n] + step) + baseline[k, first + n]
    shared, table = iterate[0, count_weights(arrays.width) :], arrays.conversions
    for k, row in np.ndindex(len(table), row_count):
        index, divisor, power = int(table[k, 0]), int(table[k, 1]), table[k, 2]
        stepped_index = row - FIRST_PARAMETER_ROW
        value = shared[index] + FINITE_DIFFERENCE_STEP * (index == stepped_index)
        value = value**power if power else np.exp(value)
        if divisor >= 0:
            value /= shared[divisor] + FINITE_DIFFERENCE_STEP * (divisor == stepped_index)
        arrays.parameters[k, row, 0] = table[k, 3] * value + table[k, 4]
    return signals


@compile_kernel
def weight_residuals(arrays: ProblemArrays, residuals: Array, weight: float) -> None:
    """Implement `PinnProblem.set_physics_weight`."""
    count = arrays.collocation_count
    for window, duration in enumerate(arrays.durations):
        total_norm = 0.0
        for row in range(1, FIRST_PARAMETER_ROW):
            square = 0.0
            for n in range(window * count, (window + 1) * count):
                square += (residuals[row, n] - residuals[0, n]) ** 2
            total_norm += np.sqrt(square) / (duration if row == FIRST_PARAMETER_ROW - 1 else 1.0)
        arrays.error_weights[window, :count] = np.sqrt(weight) * FINITE_DIFFERENCE_STEP / total_norm


@compile_kernel
def fill_errors(
    arrays: ProblemArrays, iterate: Array, signals: Array, residuals: Array, errors: Array
) -> None:
    """Implement `PinnProblem.compute_errors`."""
    count, columns, weights = (
        arrays.collocation_count,
        arrays.nuisance_columns,
        arrays.error_weights,
    )
    first = iterate.shape[1] - columns.shape[2]  # the index of the first nuisance coefficient
    for window in range(len(errors)):
        for n in range(count):
            errors[window, n] = weights[window, n] * residuals[0, window * count + n]
        for n in range(columns.shape[1]):
            misfit = signals[window, -1, count + n] - arrays.value[window, n]
            for k in range(columns.shape[2]):
                misfit += columns[window, n, k] * iterate[0, first + k]
            errors[window, count + n] = weights[window, count + n] * misfit


@compile_kernel
def fill_jacobians(
    arrays: ProblemArrays, iterate: Array, signals: Array, residuals: Array, out: Array
) -> None:
    """Implement `PinnProblem.compute_jacobians`."""
    count, weight_count = arrays.collocation_count, count_weights(arrays.width)
    adjoint, d_jet = np.empty((1, signals.shape[2])), np.empty((4, count))
    d_v, (dx, dxx, dt) = adjoint[0], locate_derivatives(signals.shape[2], count)
    columns = arrays.nuisance_columns
    for window in range(len(iterate)):
        error_weights, first = arrays.error_weights[window], max(window * count, 0)
        for row in range(weight_count, out.shape[1]):
            k = row - out.shape[1] + columns.shape[2]  # negative for the equation's parameters
            for n in range(out.shape[2]):
                is_nonzero = k >= 0 and n >= count
                out[window, row, n] = (
                    error_weights[n] * columns[window, n - count, k] if is_nonzero else 0
                )
        for row in range(1, len(residuals)):
            column = weight_count + row - FIRST_PARAMETER_ROW
            partial = d_jet[row - 1] if row < FIRST_PARAMETER_ROW else out[window, column]
            for n in range(count):
                difference = residuals[row, first + n] - residuals[0, first + n]
                partial[n] = error_weights[n] * difference * (1 / FINITE_DIFFERENCE_STEP)
        e = arrays.envelope[window]  # apply the transpose of the product rule
        for n in range(dx):
            d_v[n] = e[n] * error_weights[n]
        for n in range(count):
            d_u, d_u_x, d_u_xx = d_jet[0, n], d_jet[1, n], d_jet[2, n]
            d_v[n] = e[n] * d_u + e[dx + n] * d_u_x + e[dxx + n] * d_u_xx
            d_v[dx + n] = e[n] * d_u_x + 2 * e[dx + n] * d_u_xx
            d_v[dxx + n], d_v[dt + n] = e[n] * d_u_xx, e[dt + n] * d_jet[3, n]
        weights, layers = iterate[window, :weight_count], signals[window, :-1]
        inputs = arrays.inputs[window]
        small_network.fill_jacobian(weights, inputs, count, layers, adjoint, out[window])


def compute_jet(
    record: Record, period: Period, width: int, weights: Array, x: Array, t: Array
) -> Array:
    """Return u, u_x, u_xx and u_t at the points (x, t), for the network of one window."""
    periods, coefficients = np.array([period]), ENVELOPES[record.free_ends]
    inputs, envelope = _build_signals(x[None], t[None], periods, coefficients, len(x))
    return _run_forward(inputs, envelope, len(x), width, np.array([weights]))[0, -1].reshape(4, -1)


class PinnProblem:
    """The errors of a network for each period, and their derivatives.

    The windows share a vector of unknowns, called `shared`: the equation's free parameters, and
    then a coefficient for each of the `nuisance_columns`.

    Parameters
    ----------
    width
        The number of neurons in each hidden layer.
    collocation_count, lattice_shift
        Each window has this many collocation points, on a golden-ratio lattice that is shifted
        along x. They are denser near the window's start, where fine detail has not yet decayed.
    nuisance_columns
        A row for each reading. A linear combination of them is added to the networks' values.
    """

    def __init__(
        self,
        model: ScaledEquation,
        periods: Sequence[Period],
        width: int,
        collocation_count: int,
        lattice_shift: float,
        nuisance_columns: Array,
    ) -> None:
        self.model, self.periods, self.collocation_count = model, periods, collocation_count
        self.width, self.weight_count = width, count_weights(width)
        record, count, bounds = model.record, collocation_count, np.array(periods)
        self.durations = np.array([(t_last - t_first) or 1.0 for t_first, t_last in periods])
        readings = record.x, record.t, record.sigma
        points, rows = _build_points(readings, bounds, count, lattice_shift)
        x, t, error_weights = points[0], points[1], points[2]
        self.is_reading, self.nuisance_columns = (
            error_weights[:, count:] > 0,
            nuisance_columns[rows],
        )
        signals = _build_signals(x, t, bounds, ENVELOPES[record.free_ends], count)
        x, t = x[:, :count].ravel(), t[:, :count].ravel()
        self.points, self.free_count = record.to_user_units(x, t), len(model.free_indices)
        self.row_count = FIRST_PARAMETER_ROW + self.free_count
        names = [each.name for each in model.equation.parameters]
        jets, residuals = np.empty((4, self.row_count, len(x))), np.empty((self.row_count, len(x)))
        parameters = np.empty((len(names), self.row_count, 1))
        self.arrays = ProblemArrays(
            width,
            count,
            *signals,
            self.durations,
            record.value[rows],
            self.nuisance_columns,
            error_weights,
            *model.get_jet_scaling(x),
            _tabulate_conversions(model),
            jets,
            parameters,
            residuals,
        )
        self._views = {
            n: (
                Jet(jets[0, :n], jets[1, :n], jets[2, :n], jets[3, :n]),
                {name: parameters[k, :n] for k, name in enumerate(names)},
                residuals[:n],
            )
            for n in (1, self.row_count)
        }

    def call_residual(self, row_count: int) -> Array:
        """Fill and return `row_count` rows of the residuals, after `prepare_residual`."""
        jet, parameters, out = self._views[row_count]
        residuals = self.model.equation.residual(jet, *self.points, parameters.copy())
        if getattr(residuals, "shape", ()) != out.shape:
            raise ValueError("The equation's residual must give a number for each point.")
        out[...] = residuals
        return out

    def evaluate_iterate(self, iterate: Array, differentiate: bool = True) -> Evaluation:
        """Run the networks, and call the equation's residual once for all windows."""
        row_count = self.row_count if differentiate else 1
        signals = prepare_residual(self.arrays, iterate, row_count)
        return Evaluation(iterate, signals, self.call_residual(row_count).copy())

    def set_physics_weight(self, weight: float, evaluation: Evaluation) -> None:
        """Set the weight of each window's mean squared residual in the loss.

        The residual is first divided by the sum of its coefficients' magnitudes, which is 1 + a for
        the heat equation, so that it is of order 1.
        """
        weight_residuals(self.arrays, evaluation.residuals, float(weight))

    def compute_errors(self, evaluation: Evaluation) -> Array:
        """Return the weighted PDE residuals, followed by the weighted data misfits."""
        fill_errors(self.arrays, *evaluation, errors := np.empty(self.arrays.error_weights.shape))
        return errors

    def compute_jacobians(self, evaluation: Evaluation) -> Array:
        """Differentiate the errors. The shape is (windows, weights + shared unknowns, errors)."""
        jacobians = np.empty((*evaluation.iterate.shape, self.arrays.error_weights.shape[1]))
        fill_jacobians(self.arrays, *evaluation, jacobians)
        return jacobians
