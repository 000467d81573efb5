"""A Bayesian PINN whose prior on the diffusivity is the stated one and no other.

The network's inputs are x and the *progress* tau = 1 - exp(-a t / TIME_SCALE). In those variables
the heat equation does not contain a, so the physics cannot favour one a over another: only the
readings can. The output weights enter linearly and are integrated out exactly. HMC samples the
rest: log a, then the hidden layer's weights for x, its weights for tau, and its biases.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import blas, lapack
from threadpoolctl import threadpool_limits

from helpers.arrays import Array
from helpers.heat.record import build_record, validate_rod_columns
from helpers.heat.report import DiffusivityReport
from helpers.heat.small_network import compute_tanh
from helpers.inference.compiled import compile_kernel
from helpers.inference.hmc import Chains, Mixing, mixing, sample_hmc
from helpers.inference.validation import (
    NonNegativeInt,
    Range,
    validate_arguments,
)

NEURON_COUNT, COLLOCATION_COUNT = 64, 128
HIDDEN_PRIOR_SD, OUTPUT_PRIOR_SD = 0.7, 300.0
TIME_SCALE = 0.1  # the value of a t at which tau reaches 1 - 1/e
MIN_TOLERANCE = 0.01  # the network's approximation error, in scaled temperature
MAX_READINGS = 2000
MAX_POSTERIOR_SD = 0.35  # of log a: beyond this, the network's prior shapes the answer


def _solve_ridge(features: Array, gram: Array) -> tuple[Array, float]:
    """Return ``features @ inv(A)`` and log det(A) / 2, given the lower triangle `gram` of A.

    A is too ill-conditioned to invert, so its two triangular factors are applied in turn.
    """
    factor, status = lapack.dpotrf(gram, lower=True)
    if status:
        return np.full_like(features, np.nan), np.nan
    half_log_det = np.log(factor.diagonal()).sum()
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    whitened = blas.dtrmm(1.0, inverse, features.T, lower=True)
    gain = blas.dtrmm(1.0, inverse, whitened, lower=True, trans_a=True, overwrite_b=True)
    return gain.T, half_log_det


@compile_kernel
def _compute_features(hidden: Array, inputs: Array, coefficients: Array) -> tuple[Array, Array]:
    """Return h and its part in the error, each indexed by point and neuron."""
    activations = np.empty((len(inputs), hidden.shape[1]))
    features = np.empty(activations.shape)
    for n in range(len(inputs)):
        x, tau = inputs[n, 0], inputs[n, 1]
        c, c_x, c_xx, c_tau = coefficients[n]
        for j in range(hidden.shape[1]):
            activations[n, j] = compute_tanh(hidden[0, j] * x + hidden[1, j] * tau + hidden[2, j])
        for j in range(hidden.shape[1]):
            h, z_x, z_tau = activations[n, j], 2 * hidden[0, j], 2 * hidden[1, j]
            slope_factor = c_x * z_x + c_tau * z_tau - 2 * c_xx * z_x * z_x * h
            features[n, j] = c * h + (1 - h * h) * slope_factor
    return activations, features


@compile_kernel
def _backpropagate_features(
    hidden: Array,
    inputs: Array,
    coefficients: Array,
    activations: Array,
    errors: Array,
    output_weights: Array,
    adjoint: Array,
) -> Array:
    """Return the energy's gradient with respect to `hidden`.

    Its gradient with respect to the features is `adjoint` plus the outer product of `errors` and
    `output_weights`. That with respect to z, where h = tanh(z), is left in `adjoint`.
    """
    gradient = np.zeros(hidden.shape)
    for n in range(len(inputs)):
        x, tau, error = inputs[n, 0], inputs[n, 1], errors[n]
        c, c_x, c_xx, c_tau = coefficients[n]
        for j in range(hidden.shape[1]):
            h, z_x, z_tau = activations[n, j], 2 * hidden[0, j], 2 * hidden[1, j]
            weight = (adjoint[n, j] + error * output_weights[j]) * (1 - h * h)
            curvature = 2 * c_xx * z_x * z_x
            d_z = weight * (c - 2 * h * (c_x * z_x + c_tau * z_tau) + curvature * (3 * h * h - 1))
            gradient[0, j] += d_z * x + weight * (2 * c_x - 8 * c_xx * z_x * h)
            gradient[1, j] += d_z * tau + weight * 2 * c_tau
            gradient[2, j] += d_z
            adjoint[n, j] = d_z
    return gradient


@dataclass(frozen=True, eq=False)
class PinnEnergy:
    """Minus the log posterior and its gradient, on the unit rod with both ends at zero.

    Attributes
    ----------
    x, t, value, noise
        The readings, and the standard deviation of each.
    points, tolerance
        Rows of collocation points (x, tau), and the standard deviation allowed to each residual.
    centre, spread
        The mean and standard deviation of the normal prior on log a.
    """

    x: Array
    t: Array
    value: Array
    noise: Array | float
    points: Array
    tolerance: float
    centre: float
    spread: float

    def __call__(self, positions: Array) -> tuple[Array, Array]:
        energies, gradients, _ = zip(*map(self.evaluate_chain, positions), strict=True)
        return np.array(energies), np.array(gradients)

    @cached_property
    def _rows(self) -> tuple[Array, Array]:
        """The inputs 2x - 1 and 2 tau - 1, and the coefficients of the error, at each point.

        Each neuron gives u = 4 x (1 - x) h, with the residual (1 - tau) u_tau - TIME_SCALE u_xx.
        That is a linear combination of h, h_x, h_xx and h_tau. The readings' tau is left at 0.
        """
        x, tau = self.points.T
        inputs = 2 * np.vstack([self.points, np.column_stack([self.x, 0 * self.t])]) - 1
        envelope, coefficients = 4 * x * (1 - x), np.zeros((len(inputs), 4))
        u_xx_factors = np.column_stack([np.full(len(x), -8), 8 - 16 * x, envelope])
        coefficients[: len(x)] = np.column_stack([-TIME_SCALE * u_xx_factors, (1 - tau) * envelope])
        coefficients /= self.tolerance
        coefficients[len(x) :, 0] = 4 * self.x * (1 - self.x) / self.noise
        return inputs, coefficients

    def evaluate_chain(self, position: Array) -> tuple[float, Array, float]:
        """Return one chain's energy, its gradient, and the loss at the best output weights."""
        log_a, weights, count = position[0], np.array(position[1:], float), len(self.points)
        scaled_t, hidden = np.exp(log_a) / TIME_SCALE * self.t, weights.reshape(3, -1)
        inputs, coefficients = self._rows[0].copy(), self._rows[1]
        inputs[count:, 1] -= 2 * np.expm1(-scaled_t)
        activations, features = _compute_features(hidden, inputs, coefficients)
        physics, data, target = features[:count], features[count:], self.value / self.noise
        gram = blas.dsyrk(1.0, physics.T, lower=True)
        gram.flat[:: len(gram) + 1] += OUTPUT_PRIOR_SD**-2
        prior_gain, prior_half_log_det = _solve_ridge(physics, gram)
        gain, half_log_det = _solve_ridge(features, blas.dsyrk(1.0, data.T, 1.0, gram, lower=True))
        output_weights = target @ gain[count:]
        errors = features @ output_weights
        errors[count:] -= target
        loss = float(errors @ errors + output_weights @ output_weights / OUTPUT_PRIOR_SD**2)
        z_score = (log_a - self.centre) / self.spread
        prior_penalty = z_score**2 + weights @ weights / HIDDEN_PRIOR_SD**2
        energy = (loss + prior_penalty) / 2 + half_log_det - prior_half_log_det

        # Backpropagation: d_name is the derivative of the energy with respect to `name`.
        gain[:count] -= prior_gain
        d_hidden = _backpropagate_features(
            hidden, inputs, coefficients, activations, errors, output_weights, d_z := gain
        )
        d_log_a = d_z[count:] @ hidden[1] @ (2 * scaled_t * np.exp(-scaled_t))
        d_weights = d_hidden.ravel() + weights / HIDDEN_PRIOR_SD**2
        return energy, np.concatenate([[d_log_a + z_score / self.spread], d_weights]), loss


@dataclass(frozen=True, repr=False, eq=False)
class PinnPosterior(DiffusivityReport):
    """The outcome of :func:`pinn_posterior`, in the units of the readings.

    Attributes
    ----------
    verdict
        What the readings could and could not tell, in words.
    diffusivities
        The draws, of shape (chains, draws). They are kept even when they cannot be trusted.
    mixing, chains
        The diagnostics of those draws, and the sampler's output, in scaled units.
    estimate, low, high
        The posterior's mean and central 95% interval. They are NaN, 0 and infinity if the chains
        did not mix, the network did not fit, or the readings do not determine the diffusivity.
    """

    verdict: str
    diffusivities: Array
    mixing: Mixing
    chains: Chains = field(repr=False)
    estimate: float = np.nan
    low: float = 0.0
    high: float = np.inf

    def _get_display_table(self) -> pd.DataFrame:
        checks = {"R-hat": self.mixing.r_hat, "effective draws": round(self.mixing.effective_size)}
        return self.summary().assign(**checks)


def _draw_starts(energy: PinnEnergy, count: int, rng: np.random.Generator) -> tuple[Array, float]:
    """Return overdispersed starts for `count` chains, and the approximate posterior sd of log a."""
    hidden = rng.normal(0, HIDDEN_PRIOR_SD, (count, 3 * NEURON_COUNT))
    bracket = energy.centre + energy.spread * np.array([-5, 5])
    for _ in range(3):  # refine a grid of log a around the minimum for the first network
        grid, spacing = np.linspace(bracket[0], bracket[1], 40, retstep=True)
        energies = energy(np.column_stack([grid, np.tile(hidden[0], (len(grid), 1))]))[0]
        bracket = grid[energies < energies.min() + 10][[0, -1]] + [-spacing, spacing]
    density = np.exp(energies.min() - energies)
    mean, sd = np.average(grid, weights=density), np.sqrt(np.cov(grid, aweights=density, ddof=0))
    return np.column_stack([mean + sd * np.linspace(-3, 3, count), hidden]), float(sd)


def _run_chains(energy: PinnEnergy, starts: Array, sd: float, draws: int, seed: int) -> Chains:
    """Run HMC, after a pilot run that tunes the hidden weights' step apart from that of log a."""
    # Three leapfrog steps of 0.7 sd are about a quarter period of log a, which decorrelates it.
    scales = np.append(0.7 * sd, np.full(3 * NEURON_COUNT, 0.3))
    pilot = sample_hmc(energy, starts, scales=scales, draws=1, warmup=25, leaps=3, seed=seed)
    scales[1:] *= pilot.step
    starts = np.column_stack([starts[:, 0], pilot.draws[:, -1, 1:]])
    return sample_hmc(energy, starts, scales=scales, draws=draws, warmup=25, leaps=3, seed=seed + 1)


def _find_undetermined_reason(energy: PinnEnergy, chains: Chains, checks: Mixing) -> str | None:
    loss = np.min([energy.evaluate_chain(position)[2] for position in chains.draws[:, -1]])
    if loss > stats.chi2.isf(1e-4, len(energy.t)):
        return (
            "the network cannot both obey the equation and fit the readings to within `noise`. "
            "Check the noise and the ends; or the initial profile may be too sharp for it"
        )
    if not checks.mixed:
        return (
            f"the chains did not mix (R-hat {checks.r_hat:.2f}, {checks.effective_size:.0f} "
            "effective draws), so their spread means nothing. Ask for more `draws`"
        )
    if chains.divergent > 0.01:
        return f"{chains.divergent:.0%} of the trajectories diverged, so the chains did not mix"
    log_a = chains.draws[:, :, 0]
    sd_ratio = log_a.std() / energy.spread
    if sd_ratio > 0.8:
        return (
            f"the readings taught next to nothing. The posterior is {sd_ratio:.0%} as wide as "
            "the prior"
        )
    if sd_ratio > 1 / 3 or log_a.std() > MAX_POSTERIOR_SD:
        return "the readings narrow the prior too little for an interval that does not rest on it"
    if abs(log_a.mean() - energy.centre) > 4 * energy.spread:
        return "the readings ask for a value far outside `prior`. Check its units"
    return None


def _is_increasing(*values: float) -> bool:
    return bool(np.all(np.diff(values) > 0))


@validate_arguments
def pinn_posterior(
    readings: pd.DataFrame,
    *,
    noise: float,
    ends: Mapping[float, float],
    prior: tuple[float, float] | None = None,
    chains: Annotated[int, Range(2)] = 4,  # R-hat needs at least 2 chains of 4 draws
    draws: Annotated[int, Range(4)] = 250,
    seed: NonNegativeInt = 0,
) -> PinnPosterior:
    """Sample the posterior of the diffusivity under a Bayesian PINN, by Hamiltonian Monte Carlo.

    The initial profile is unknown but smooth, and the errors are independent and Gaussian. If the
    noise or an end is unknown, or errors persist, use :func:`helpers.estimate_diffusivity`.

    Parameters
    ----------
    readings, ends
        As for :func:`helpers.estimate_diffusivity`, but with both ends, and at most 2,000 rows.
    noise
        The standard deviation of a reading; with a ``sigma`` column, that of the median reading.
    prior
        The range that holds the diffusivity with probability 95% beforehand, its logarithm being
        normal. By default, 0.001 to 1 times the length squared over the readings' duration.
    chains, draws
        The number of chains, and of draws kept from each.
    seed
        Sets the collocation points, the starts and the sampler.
    """
    record = build_record(validate_rod_columns(readings), ends)
    if record.free_ends:
        raise ValueError("The Bayesian PINN needs the temperatures of both `ends`.")
    if len(record.t) > MAX_READINGS:
        raise ValueError(f"The limit is {MAX_READINGS:,} readings, not {len(record.t):,}.")
    if not _is_increasing(0, noise, np.inf):
        raise ValueError(f"`noise` must be a positive number, not {noise!r}.")
    if prior is not None and not (np.shape(prior) == (2,) and _is_increasing(0, *prior, np.inf)):
        raise ValueError(f"`prior` must be two positive diffusivities, in order, not {prior!r}.")

    low, high = np.log([0.001, 1] if prior is None else np.divide(prior, record.diffusivity_unit))
    # Give the physics the same total weight as the readings, whatever their number.
    tolerance_ratio = min(1, np.sqrt(COLLOCATION_COUNT / len(record.t)))
    min_noise = MIN_TOLERANCE / tolerance_ratio * record.temperature_unit
    scaled_noise = max(noise, min_noise) / record.temperature_unit
    energy = PinnEnergy(
        record.x,
        record.t,
        record.value,
        scaled_noise * record.sigma,
        stats.qmc.Sobol(2, seed=seed).random(COLLOCATION_COUNT),
        scaled_noise * tolerance_ratio,
        centre=(low + high) / 2,
        spread=(high - low) / (2 * 1.96),
    )
    with threadpool_limits(1):  # the matrices are too small to gain from threads
        starts, log_a_sd = _draw_starts(energy, chains, np.random.default_rng([seed, 1]))
        samples = _run_chains(energy, starts, log_a_sd, draws, seed)

    diffusivities = np.exp(samples.draws[:, :, 0]) * record.diffusivity_unit
    result = PinnPosterior("", diffusivities, mixing(diffusivities), samples)
    if reason := _find_undetermined_reason(energy, samples, result.mixing):
        return replace(result, verdict=f"The diffusivity is not determined: {reason}.")
    mean, low, high = map(
        float, (diffusivities.mean(), *np.quantile(diffusivities, [0.025, 0.975]))
    )
    verdict = (
        f"The diffusivity is {mean:.4g} (95% credible interval {low:.4g} to {high:.4g}), if the "
        "initial profile was smooth and the errors are independent. The chains agree on it, but "
        "were not checked on the network's weights."
    )
    if noise < min_noise:
        verdict += f" The noise was taken to be {min_noise:.2g}, the network's resolution."
    return replace(result, verdict=verdict, estimate=mean, low=low, high=high)
