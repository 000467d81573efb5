"""Smooth model discrepancy as a Gaussian process, in the model linearised about one fit.

    discrepancy = g(x, y, t) * plume + h(x, y, t) * (derivative of the plume across the flow)

The field g is a relative error, and h a sideways displacement, as in a plume that meanders. Each is
a Matérn-3/2 process, interpolated between a few knots. The amplitude and the correlation length are
averaged over a grid, weighted by the restricted likelihood. Chapter 15 explains the method.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from helpers.arrays import Array
from helpers.inference.profiles import compute_covariance
from helpers.plumes.field.fit import Fit
from helpers.plumes.field.noise import weight_readings
from helpers.plumes.fitting.objective import compute_weighted_columns
from helpers.plumes.fitting.site import Site
from helpers.plumes.physics.plume import to_flow_frame

KNOT_COUNT = 40
CORRELATION_LENGTHS = (0.04, 0.15, 0.5, 1.3)  # in radii of the array
TIME_FACTOR = 0.25  # the distance in radii that counts as much as the typical age of the plume
# For g alone, h alone and both: a column for each field, which scales its range of amplitudes. That
# of h is larger, since a modest displacement changes the tails of a plume by a large fraction.
FIELD_WEIGHTS = ([[1], [0]], [[0], [4]], np.diag([1, 2]) / np.sqrt(2))
# The prior of the amplitude is log-uniform. It ends where the linearisation would no longer hold.
MIN_SIZE = 0.1  # as a fraction of the noise
MAX_SIZE = 0.5  # as a fraction of the plume
AMPLITUDE_COUNT = 16
MIN_EVIDENCE = 2.0  # what AIC asks of one more parameter, here the amplitude


class DiscrepancyPosterior(NamedTuple):
    """What the residuals of one fit imply about a smooth discrepancy.

    Attributes
    ----------
    evidence
        Twice the logarithm of the Bayes factor for such a discrepancy, against none.
    bias_covariance
        The expected outer product of the bias in the fit's vector, followed by its masses.
    relative_size
        The root mean square of the part that the parameters cannot absorb, over that of the plume.
    """

    evidence: float
    bias_covariance: Array | float
    relative_size: float

    @property
    def is_detected(self) -> bool:
        """Whether the readings favour a discrepancy by more than `MIN_EVIDENCE`."""
        return self.evidence > MIN_EVIDENCE


NO_DISCREPANCY = DiscrepancyPosterior(-np.inf, 0.0, 0.0)


def infer_discrepancy(fit: Fit) -> DiscrepancyPosterior:
    """Return the posterior of the discrepancy, with a flat prior on the parameters of `fit`."""
    problem, site = fit.problem, fit.problem.site
    data = weight_readings(site, fit.noise, censored_damping=0.0)
    _, (columns,) = compute_weighted_columns(problem, data, fit.vector[None], fit.masses[None])
    gradient_x, gradient_y = (columns[problem.entry_indices[name]].sum(axis=0) for name in "xy")
    _, slope = to_flow_frame(gradient_x, gradient_y, fit.values["direction"].item())
    factors = np.array([data.weight * fit.noise.plume, slope])
    norms = np.linalg.norm(factors, axis=1, keepdims=True) + 1e-100
    basis, prior_roots = _build_basis(site, factors / norms)

    # Regress the basis and the residual on the Jacobian. The coefficients are biases.
    products = data.compute_products(np.vstack([basis, columns[-1], columns[:-1]]))
    targets, regressors = slice(len(basis) + 1), slice(len(basis) + 1, None)
    is_free = np.r_[problem.layout.free, [True] * fit.count]
    covariance = compute_covariance(products[regressors, regressors], is_free)
    biases = covariance @ products[regressors, targets]
    projected = products[targets, targets] - products[targets, regressors] @ biases

    degrees_of_freedom = site.uncensored_count - problem.parameter_count
    limits = MIN_SIZE * np.sqrt(site.uncensored_count), MAX_SIZE * norms[0]
    prior_variances = np.geomspace(*limits, AMPLITUDE_COUNT) ** 2
    evidence, moment = _average_over_priors(
        projected, prior_roots, prior_variances, degrees_of_freedom
    )
    relative_size = np.sqrt(np.abs(np.sum(moment * projected[:-1, :-1]))) / norms[0, 0]
    return DiscrepancyPosterior(evidence, biases[:, :-1] @ moment @ biases[:, :-1].T, relative_size)


def _compute_correlation(points: Array, others: Array, length: float) -> Array:
    """Return the Matérn-3/2 correlation of each of `points` with each of `others`."""
    scaled_distance = np.sqrt(3) * cdist(points, others) / length
    return (1 + scaled_distance) * np.exp(-scaled_distance)


def _build_basis(site: Site, factors: Array) -> tuple[Array, list[Array]]:
    """Discretise the fields, whose effect on each reading is multiplied by a row of `factors`.

    Returns
    -------
    basis
        A row for each field and knot: the effect of a unit value there on the weighted readings.
    prior_roots
        For each length and each of `FIELD_WEIGHTS`, a square root of those values' covariance.
    """
    points = np.column_stack([site.x, site.y, TIME_FACTOR * site.t])
    # Farthest-point sampling, weighted so that the knots lie where the fields have an effect
    rows, distance, importance = [], np.full(len(points), 1e3), np.hypot(*factors)
    for _ in range(KNOT_COUNT):
        rows.append(np.argmax(distance * importance))
        distance = np.minimum(distance, cdist(points[rows[-1:]], points)[0])
    knots = points[np.unique(rows)]
    kernels = [
        _compute_correlation(knots, knots, length) + 1e-8 * np.eye(len(knots))
        for length in CORRELATION_LENGTHS
    ]
    cross_correlation = _compute_correlation(knots, points, CORRELATION_LENGTHS[-1])
    basis = factors[:, None] * np.linalg.solve(kernels[-1], cross_correlation)
    roots = [np.kron(*each) for each in product(FIELD_WEIGHTS, np.linalg.cholesky(kernels))]
    return basis.reshape(-1, len(points)), roots


def _average_over_priors(
    products: Array, prior_roots: list[Array], prior_variances: Array, degrees_of_freedom: int
) -> tuple[float, Array]:
    """Return the evidence, and the posterior mean of the outer product of the knots' values.

    `products` holds the inner products of the basis and then the residual. Each of the
    `prior_roots` is combined with each row of `prior_variances`. The variance of the noise is
    estimated anew for each such prior, as a fraction of the fitted one.
    """
    # The residuals of an exact fit are below the noise, and are no evidence of anything.
    chi_square = max(products[-1, -1], degrees_of_freedom)
    deviances, posteriors = [], []
    for root in prior_roots:
        # The coefficients of these modes are independent under both the prior and the likelihood.
        eigenvalues, eigenvectors = np.linalg.eigh(root.T @ products[:-1, :-1] @ root)
        modes, shrinkage = root @ eigenvectors, 1 + prior_variances * eigenvalues.clip(0)
        scores, variances = products[-1, :-1] @ modes, prior_variances / shrinkage
        noise_ratios = np.maximum(1 - variances @ scores**2 / chi_square, 1e-12)
        deviances.append(degrees_of_freedom * np.log(noise_ratios) + np.log(shrinkage).sum(axis=1))
        posteriors.append((modes, variances * scores, variances * noise_ratios[:, None]))
    log_ratios = -np.array(deviances) / 2
    moments = [
        modes @ (np.diag(weights @ variances) + (means.T * weights) @ means) @ modes.T
        for (modes, means, variances), weights in zip(posteriors, softmax(log_ratios), strict=True)
    ]
    return 2 * float(logsumexp(log_ratios, b=1 / log_ratios.size)), np.sum(moments, axis=0)
