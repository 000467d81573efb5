"""The flow field, as a stream function that is a sum of sine modes.

Coordinates are along and across the mean flow, in radii of the array of wells. At unit mean speed
the stream function is ``across + sum(amplitude * mode)``. The velocity is its curl, so every
choice of amplitudes conserves water.
"""

import numpy as np

from helpers.arrays import Array

# The modes vanish on the edges of this rectangle, which reaches further upstream than downstream.
ALONG_RANGE = (-3.0, 1.8)
ACROSS_RANGE = (-1.5, 1.5)
AREA = np.ptp(ALONG_RANGE) * np.ptp(ACROSS_RANGE)
MAX_WAVENUMBER = 20.0  # a wavelength of 0.3 radii: wells cannot resolve less

ALONG_WAVENUMBERS, ACROSS_WAVENUMBERS = (
    np.arange(np.pi, MAX_WAVENUMBER * (high - low), np.pi) / (high - low)
    for low, high in (ALONG_RANGE, ACROSS_RANGE)
)
WAVENUMBERS = np.hypot(ALONG_WAVENUMBERS[:, None], ACROSS_WAVENUMBERS)
IS_INCLUDED = WAVENUMBERS <= MAX_WAVENUMBER
MODE_COUNT = int(IS_INCLUDED.sum())
DARCY_FACTORS = (ACROSS_WAVENUMBERS**2 / WAVENUMBERS**4)[IS_INCLUDED]


def compute_prior_variances(variance: float, correlation_length: float, smoothness: float) -> Array:
    """Return the variance of each amplitude, to first order in the fluctuations of ln K.

    ln K has a Matérn covariance, which is exponential at `smoothness` 0.5 and tends to a Gaussian
    at large values. By Darcy's law, the spectrum of the stream function is that of ln K times
    `DARCY_FACTORS`.
    """
    nu, k = smoothness, WAVENUMBERS[IS_INCLUDED]
    decay = (1 + (k * correlation_length) ** 2 / (2 * nu)) ** -(nu + 1)
    spectrum = 2 * np.pi * variance * correlation_length**2 * decay
    return 4 / AREA * spectrum * DARCY_FACTORS


def _compute_phases(along: Array, across: Array) -> tuple[Array, Array]:
    """Return the arguments of the sines on each axis, with the modes on a new last axis."""
    return (
        (along[..., None] - ALONG_RANGE[0]) * ALONG_WAVENUMBERS,
        (across[..., None] - ACROSS_RANGE[0]) * ACROSS_WAVENUMBERS,
    )


def _to_matrix(amplitudes: Array) -> Array:
    matrix = np.zeros(IS_INCLUDED.shape)
    matrix[IS_INCLUDED] = amplitudes
    return matrix


def is_inside(along: Array, across: Array) -> np.ndarray:
    """Return which points lie in the rectangle that the modes describe."""
    return (along == along.clip(*ALONG_RANGE)) & (across == across.clip(*ACROSS_RANGE))


def evaluate_stream_function(amplitudes: Array, along: Array, across: Array) -> Array:
    """Return the stream function at the points (`along`, `across`)."""
    a, b = _compute_phases(along, across)
    return across + np.sum(np.sin(a) @ _to_matrix(amplitudes) * np.sin(b), axis=-1)


def compute_velocity(amplitudes: Array, along: Array, across: Array) -> Array:
    """Return the velocity's two components on the grid with the axes `along` and `across`."""
    (a, b), matrix = _compute_phases(along, across), _to_matrix(amplitudes)
    u = 1 + np.sin(a) @ matrix @ (np.cos(b) * ACROSS_WAVENUMBERS).T
    v = -(np.cos(a) * ALONG_WAVENUMBERS) @ matrix @ np.sin(b).T
    return np.array([u, v])


def project_on_modes(fields: Array, along: Array, across: Array) -> Array:
    """Return the sum of a vector field times the velocity of each mode, over the grid.

    The axes of `fields` are the location, the two components, the snapshot and the node. Those of
    the result are the location, the snapshot and the mode.
    """
    a, b = _compute_phases(along, across)
    left = np.array([np.sin(a).T, (-np.cos(a) * ALONG_WAVENUMBERS).T], np.float32)
    right = np.array([np.cos(b) * ACROSS_WAVENUMBERS, np.sin(b)], np.float32)
    partial_sums = fields.reshape(len(fields), 2, -1, len(across)) @ right
    sums = left[:, None] @ partial_sums.reshape(*fields.shape[:3], len(along), -1)
    return (sums[:, 0] + sums[:, 1])[..., IS_INCLUDED]
