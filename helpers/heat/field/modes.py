"""The least-squares basis: decaying eigenmodes, plus the responses to oscillations at the ends.

Space is discretised by Chebyshev collocation, and time is integrated exactly. The initial profile
is a sine series. The temperature at a free end is a sum of sinusoids, each with its own periodic
response.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from helpers.arrays import Array
from helpers.heat.equation import HEAT, ScaledEquation
from helpers.heat.field.eigensolver import Eigensolver
from helpers.heat.field.likelihood import FIRST_BASIS_INDEX, Basis
from helpers.heat.field.posterior import Prior
from helpers.heat.field.screening import (
    EXCLUDED_SIGMA,
    OUTLIER_Z_SCORE,
    STENCIL_SIZE,
    estimate_white_noise,
)
from helpers.heat.field.serial_covariance import SerialCovariance
from helpers.heat.record import Record
from helpers.inference.compiled import compile_kernel

MAX_FREQUENCIES = 20  # for each end in each window
SPARE_FREQUENCIES = 4
BASE_DEGREE = 20  # of the Chebyshev series in x
DEGREES_PER_REFINEMENT = 8
TRUNCATION_TOLERANCE = 0.01  # of an end's series, as a fraction of the signal's standard deviation
PILOT_WINDOW_STRIDE = 4
PILOT_TIMES = 3 * (MAX_FREQUENCIES + SPARE_FREQUENCIES)  # for each sensor in each window
SOURCE_TIME_STEPS = 500
MIN_EXPONENT = -50.0  # a mode has then decayed, and exp is slow where it underflows
UNIT_JETS = np.eye(5, 4, -1)  # a jet of zeros, then a unit jet for each of u, u_x, u_xx and u_t


class UnsupportedEquationError(ValueError):
    """The equation's solutions are not sums of eigenmodes."""

    def __str__(self) -> str:
        return f"Least squares needs an equation that {self.args[0]}. Use `method='pinn'`."


def _get_frequencies(count: int, duration: float) -> Array:
    """Return frequencies whose sums need not be periodic in `duration`. The lowest fit trends."""
    index = np.arange(count)
    return 2 * np.pi / (1.3 * duration) * index**2 / (index + 3)


def _count_frequencies(t: Array, value: Array, duration: float, max_variance: float) -> int:
    """Count the sinusoids that fit a series with a mean squared residual below `max_variance`."""
    if len(t) <= STENCIL_SIZE:
        return MAX_FREQUENCIES // 2
    sinusoids = np.exp(1j * np.outer(t, _get_frequencies(MAX_FREQUENCIES, duration))).view(float)
    ridge = TRUNCATION_TOLERANCE * np.eye(2 * MAX_FREQUENCIES, 2 * MAX_FREQUENCIES + 1)
    # The last column of R in a QR factorisation gives the residual of every nested regression.
    augmented = np.vstack([np.column_stack([sinusoids, value - value.mean()]), ridge])
    mean_squares = np.cumsum(np.square(np.linalg.qr(augmented, "r"))[::-1, -1])[::-2] / len(t)
    return int(np.argmax(np.append(mean_squares < max_variance, True)))


@dataclass(frozen=True, eq=False)
class Window:
    """A window of time: its rows of the record, and the sinusoids that each free end needs."""

    record: Record
    rows: np.ndarray
    duration: float
    frequency_count: int
    spare_count: int = SPARE_FREQUENCIES

    @cached_property
    def frequencies(self) -> Array:
        return _get_frequencies(self.frequency_count + self.spare_count, self.duration)

    @cached_property
    def positions(self) -> tuple[Array, np.ndarray, np.ndarray]:
        """The distinct positions, each row's index among them, and the first row of each."""
        x, starts, indices = np.unique(self.record.x[self.rows], True, True)
        return x, indices, starts

    @cached_property
    def times(self) -> tuple[Array, np.ndarray]:
        """The distinct times, and each row's index among them."""
        return np.unique(self.record.t[self.rows], return_inverse=True)

    @cached_property
    def phasors(self) -> np.ndarray:
        """The value of exp(i omega t) at each distinct time, for each free end's frequencies."""
        omega = np.tile(self.frequencies, len(self.record.free_ends))
        return np.exp(1j * np.outer(self.times[0] - self.times[0][0], omega))

    @cached_property
    def row_phasors(self) -> np.ndarray:
        return self.phasors[self.times[1]]


@compile_kernel
def _sum_products(
    spatial: Array, temporal: Array, x_indices: np.ndarray, t_indices: np.ndarray
) -> Array:
    """Return ``sum(spatial[:, x_indices] * temporal[:, t_indices], -1)`` without the copies."""
    sums = np.zeros((len(spatial), len(x_indices)))
    for vector in range(len(spatial)):
        for row in range(len(x_indices)):
            left = spatial[vector, x_indices[row]]
            right, total = temporal[vector % len(temporal), t_indices[row]], 0.0
            for term in range(len(left)):
                total += left[term] * right[term]
            sums[vector, row] = total
    return sums


class ModalDesign(NamedTuple):
    """A `WindowDesign` in which each term is a function of x times a function of t.

    Attributes
    ----------
    modes
        The eigenmodes at each position. The first axis of every array is the vector.
    decays, forced
        At each time, each mode's decay since the window began, and its amplitude due to the source.
    modal_sines
        The modes' amplitudes in each sine wave of the initial profile.
    transfers
        The complex response at each position to each of the window's phasors, if an end is free.
    """

    window: Window
    modes: np.ndarray
    decays: np.ndarray
    forced: np.ndarray
    modal_sines: np.ndarray
    transfers: np.ndarray | None

    def _sum_terms(self, spatial: np.ndarray, temporal: np.ndarray) -> Array:
        """Sum the products' real parts at each row. Complex factors are viewed as real pairs."""
        left, right = (np.ascontiguousarray(a).view(float) for a in (spatial.conj(), temporal))
        return _sum_products(left, right, self.window.positions[1], self.window.times[1])

    def _compute_mode_values(self, subset: slice | int) -> np.ndarray:
        """Return each decaying mode at each row, for a subset of the vectors."""
        products = self.modes[subset].take(self.window.positions[1], axis=-2)
        products *= self.decays[subset].take(self.window.times[1], axis=-2)
        return products

    def build_matrix(self, vector_index: int = 0) -> tuple[Array, Array]:
        subset = slice(vector_index, vector_index + 1)
        mean = self._sum_terms(self.modes[subset], self.forced[subset])[0]
        profile = (self._compute_mode_values(vector_index) @ self.modal_sines[vector_index]).real
        if self.transfers is None:
            return mean, profile
        responses = self.transfers[vector_index].take(self.window.positions[1], axis=0)
        responses *= self.window.row_phasors
        return mean, np.concatenate([profile, responses.view(float)], axis=1)

    def compute_solutions(self, z: Array) -> Array:
        profile_z, end_z = z[: self.modes.shape[2]], z[self.modes.shape[2] :].view(complex)
        amplitudes = self.forced + self.decays * (self.modal_sines @ profile_z)[:, None]
        solutions = self._sum_terms(self.modes, amplitudes)
        if self.transfers is not None:
            solutions += self._sum_terms(self.transfers * end_z.conj(), self.window.phasors[None])
        return solutions

    def contract_columns(self, weights: Array, errors: SerialCovariance) -> Array:
        size, weights = self.modes.shape[2], errors.whiten_columns(weights, is_transposed=True)
        moments = self._compute_mode_values(slice(None)).mT @ weights[:, :size]
        traces = (moments * self.modal_sines).sum(axis=(1, 2))
        if self.transfers is None:
            return traces.real
        end_weights = weights[:, size : size + 2 * self.transfers.shape[2]].view(complex)
        spectra = np.add.reduceat(
            self.window.row_phasors * end_weights.conj(), self.window.positions[2]
        )
        return (traces + (self.transfers * spectra).sum(axis=(1, 2))).real


def _find_step_times(t: Array, value: Array, max_variance: float) -> list[float]:
    """Return the first time after each large step, which no sum of a few sinusoids can follow."""
    if len(steps := np.abs(np.diff(value))) <= 2 * STENCIL_SIZE:
        return []
    min_step = max(OUTLIER_Z_SCORE * steps.mean(), np.ptp(value) / 5, 10 * np.sqrt(max_variance))
    return list(t[1:][steps > min_step])


def _split_windows(record: Record, rows: np.ndarray, max_variance: float) -> list[Window]:
    """Bisect the record until `MAX_FREQUENCIES` suffice in each window, for a linear cost.

    A new window also starts after each step at an end. Both ends get the same frequencies: if the
    deeper one lacked a faint wave, a displacement of its sensor would supply it.
    """
    t, count, step_times = record.t[rows], 0, list[float]()
    duration = max(np.ptp(t), record.sampling_interval)
    for end in record.free_ends:
        end_rows = rows[(record.x[rows] == end) & (record.sigma[rows] < EXCLUDED_SIGMA**0.5)]
        times, indices = np.unique(record.t[end_rows], return_index=True)
        values = record.value[end_rows[indices]]
        count = max(count, _count_frequencies(times, values, duration, max_variance))
        step_times += _find_step_times(times, values, max_variance)
    is_long = count > MAX_FREQUENCIES and len(np.unique(t)) > 4 * STENCIL_SIZE
    if step_times or is_long:
        is_early = t < min(step_times, default=t.min() + duration / 2)
        halves = rows[is_early], rows[~is_early]
        return [window for half in halves for window in _split_windows(record, half, max_variance)]
    return [Window(record, rows, duration, count)]


def split_record(record: Record) -> list[Window]:
    """Return windows in which a few sinusoids follow each free end to about the noise."""
    noise = estimate_white_noise(record) if record.free_ends else 0.0
    max_variance = 1.5 * noise**2 + (TRUNCATION_TOLERANCE * record.signal_std) ** 2
    return _split_windows(record, np.lexsort((record.t, record.x)), max_variance)


def subsample_windows(windows: list[Window]) -> list[Window]:
    """Return the windows of a pilot fit, or none if it would need over half of the readings."""
    record = windows[0].record
    subsample = [
        replace(each, rows=each.rows[:: len(each.rows) // (PILOT_TIMES * record.sensor_count) or 1])
        for each in windows[PILOT_WINDOW_STRIDE - 1 :: PILOT_WINDOW_STRIDE] or windows
    ]
    return subsample if 2 * sum(len(each.rows) for each in subsample) < len(record.t) else []


@cache
def _get_series_matrix(degree: int, order: int) -> Array:
    """Return the matrix from the values at the nodes to a derivative's Chebyshev series."""
    vandermonde = chebyshev.chebvander(chebyshev.chebpts2(degree + 1), degree)
    return chebyshev.chebder(np.linalg.inv(vandermonde), order, scl=2)


def _build_interpolator(x: Array, degree: int, order: int) -> Array:
    """Return the matrix from the values at the nodes to the derivative of `order` at `x`."""
    polynomials = np.cos(np.outer(np.arccos(2 * x - 1), np.arange(degree - order + 1)))
    return polynomials @ _get_series_matrix(degree, order)


@cache
def _get_collocation(degree: int) -> tuple[Array, Array, Array]:
    """Return the inner nodes, and there the matrices for u, u_x and u_xx, and the sine series."""
    nodes = (chebyshev.chebpts2(degree + 1)[1:-1] + 1) / 2
    matrices = np.stack([_build_interpolator(nodes, degree, order) for order in range(3)], axis=1)
    return nodes, matrices, np.sin(np.pi * np.outer(nodes, np.arange(1, degree)))


def _count_source_steps(model: ScaledEquation) -> int:
    """Return the number of time steps for the source term; raise if the PDE is unsupported."""
    rng, times = np.random.default_rng(0), np.linspace(0, 1, 101)[:, None] ** 1.1
    values = model.to_user_values(model.layout.draw_vectors(1, rng))
    random_jet, nodes = rng.normal(0, 3, 4), _get_collocation(BASE_DEGREE)[0]
    jets = np.vstack([UNIT_JETS, random_jet]).T[..., None, None] + np.zeros(
        (len(times), len(nodes))
    )
    residuals = model.bind_residual(nodes[None, None], times[None])(jets, values)
    if not np.isfinite(residuals).all():
        raise ValueError("The equation's residual is not finite all along the rod.")
    source, coefficients = residuals[0], residuals[1:5] - residuals[0]
    atol = 1e-9 * np.abs(residuals).max()
    if np.abs(source + np.tensordot(random_jet, coefficients, 1) - residuals[5]).max() > atol:
        raise UnsupportedEquationError("is linear in u and its derivatives")
    if np.abs(coefficients - coefficients[:, :1]).max() > atol:
        raise UnsupportedEquationError("depends on t only through a source term")
    if np.any(coefficients[2] * coefficients[3] >= 0):
        raise UnsupportedEquationError("has u_t and u_xx with opposite signs")
    return SOURCE_TIME_STEPS if np.abs(source - source[0]).max() > atol else 1


def _compute_decays(exponents: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(exponents, MIN_EXPONENT))


@compile_kernel
def _compute_low_pass_prior(spectra: Array, hyperparameters: Array) -> tuple[Array, Array]:
    """Return the fields of a `Prior`, given the result of `ModalSolver._describe_spectra`."""
    variances = np.empty(len(spectra))
    slopes, sums = np.zeros((len(hyperparameters), len(spectra))), np.zeros(len(hyperparameters))
    for n, spectrum in enumerate(spectra):
        index = int(spectrum[3])  # of the series' log sd, which its log cutoff follows
        attenuation = 1 / (1 + (spectrum[0] * np.exp(-hyperparameters[index + 1])) ** 2)
        variances[n], slopes[index + 1, n] = spectrum[1] * attenuation**4, 4 * (1 - attenuation)
        sums[index] += variances[n]
        sums[index + 1] += variances[n] * slopes[index + 1, n]
    for n, spectrum in enumerate(spectra):
        index = int(spectrum[3])
        power = np.exp(2 * hyperparameters[index]) * variances[n] / sums[index]
        variances[n] = power + spectrum[2]
        slopes[index, n] = share = power / variances[n]
        slopes[index + 1, n] = share * (slopes[index + 1, n] - sums[index + 1] / sums[index])
    return variances, slopes


class ModalSolver:
    """The solutions of a model's linear equation, evaluated at the readings of its record.

    Each level of `refinement` adds frequencies at the free ends, and modes in the initial profile.
    """

    def __init__(self, model: ScaledEquation, windows: list[Window], refinement: int = 0) -> None:
        self.model, spare_count = model, SPARE_FREQUENCIES * (1 + 2 * refinement)
        self.windows = [replace(window, spare_count=spare_count) for window in windows]
        self.degree = degree = BASE_DEGREE + DEGREES_PER_REFINEMENT * refinement
        self.inner_nodes, self.differentiators, self.sines = _get_collocation(degree)
        self.interpolators = [
            [_build_interpolator(window.positions[0], degree, order) for window in self.windows]
            for order in range(2)
        ]
        self.eigensolver = Eigensolver(np.eye(degree - 1), np.eye(degree - 1))
        self.spectra = [self._describe_spectra(window.frequencies) for window in self.windows]
        self.step_count = count = 1 if model.equation is HEAT else _count_source_steps(model)
        # The residual is evaluated for each unit jet, and for a zero jet in each source step.
        times = np.maximum(np.arange(-4, count), 0)[:, None, None] + 0.5
        self.residual = model.bind_residual(self.inner_nodes[None, None], times / count)

    def _describe_spectra(self, omega: Array) -> Array:
        """Describe the coefficients of the initial profile and of each free end, for their prior.

        Each has a row: its frequency, bandwidth, minimum variance and first hyperparameter's index.
        """
        index = FIRST_BASIS_INDEX
        series = [np.arange(1.0, self.degree)[:, None] * [1, 0, 0, 0] + [0, 1, 0, index]]
        for _ in self.model.record.free_ends:
            index += 2
            # The mean of an end is unknown, however small its variance.
            columns = omega, np.gradient(omega), omega == 0, np.full(len(omega), index)
            series.append(np.column_stack(columns).repeat(2, axis=0))
        return np.concatenate(series)

    def build_designs(self, vectors: Array, order: int = 0) -> Iterator[ModalDesign]:
        """Yield the designs of `Basis`, or with `order` 1 their derivatives with respect to x."""
        count, shape = self.step_count, (len(vectors), len(self.inner_nodes))
        jets = np.eye(4, 4 + count)[..., None, None] + np.zeros(shape)
        residuals = self.residual(jets, self.model.to_user_values(vectors))
        factor = -1 / (residuals[3] - residuals[4])  # solves the equation for u_t
        coefficients, sources = factor * (residuals[:3] - residuals[4]), factor * residuals[4:]
        operators = (coefficients.T @ self.differentiators).swapaxes(0, 1)
        eigenvalues, eigenvectors, to_modal = self.eigensolver.diagonalize_batch(
            operators[..., 1:-1]
        )
        end_forcing, modal_sines = to_modal @ operators[..., :: self.degree], to_modal @ self.sines

        # Duhamel's integral, with the source constant over each time step
        rates = eigenvalues[:, None]
        equilibria = sources.swapaxes(0, 1) @ to_modal.mT / -rates
        transients, step_decays = -equilibria, np.exp(eigenvalues / count)
        for step in range(count - 1):
            transients[:, step + 1] += equilibria[:, step] + step_decays * transients[:, step]

        for window, interpolator in zip(self.windows, self.interpolators[order], strict=True):
            t, modes = window.times[0][:, None], interpolator[:, 1:-1] @ eigenvectors
            decays = _compute_decays(rates * (t - t[0]))
            if count > 1:
                steps = np.minimum(t[:, 0] * count, count - 1).astype(int)
                step_decays = _compute_decays(rates * (t - steps[:, None] / count))
                forced = equilibria[:, steps] + transients[:, steps] * step_decays
            else:
                forced = equilibria + transients * _compute_decays(rates * t[0]) * decays
            transfers = None
            if ends := window.record.free_ends:
                resolvent = 1 / (1j * window.frequencies - rates.mT)
                responses = [
                    (modes * end_forcing[:, None, :, end]) @ resolvent + interpolator[:, -end, None]
                    for end in ends
                ]
                transfers = np.concatenate(responses, axis=2)
            yield ModalDesign(window, modes, decays, forced, modal_sines, transfers)

    def compute_u_x(self, vector: Array, coefficients: Sequence[Array]) -> Array:
        u_x = np.empty(len(self.model.record.t))
        for design, z in zip(self.build_designs(vector[None], 1), coefficients, strict=True):
            u_x[design.window.rows] = design.compute_solutions(z)[0]
        return u_x

    def build_basis(self) -> Basis:
        """Give each series a low-pass spectrum, whose total sd and cutoff are hyperparameters."""
        # From a low cutoff, the profile's high modes are fitted as drift, which is a local minimum.
        ranges = [(1e-4, 0.5, 100.0), (0.5, 9.0, 100.0)]
        highest = median(window.frequencies[-1] for window in self.windows)
        for _ in self.model.record.free_ends:
            ranges += [(1e-4, 1.0, 100.0), (0.1, highest / 3, 10 * highest)]

        def compute_prior(hyperparameters: Array, index: int) -> Prior:
            return Prior(*_compute_low_pass_prior(self.spectra[index], hyperparameters))

        rows = [window.rows for window in self.windows]
        return Basis(
            rows, self.build_designs, self.compute_u_x, compute_prior, ranges, is_exact=True
        )
