"""The compiled loops of the transport solver.

A field is a flattened single-precision grid with `stride` nodes in each row, and zeros in its two
outermost nodes on every side. Differences are central and of fourth order.
"""

import numpy as np

from helpers.arrays import Array
from helpers.inference.compiled import compile_kernel
from helpers.inference.linalg import copy_entries

ONE_EIGHTH, ONE_SIXTEENTH = np.float32(1 / 8), np.float32(1 / 16)
# Added to every node, because arithmetic on the subnormal numbers of a plume's tails is slow
OFFSET = np.float32(1e-14)


@compile_kernel
def _slice_neighbours(field: Array, stride: int, step: int) -> tuple[Array, Array, Array, Array]:
    """Return views of the nodes at -2, -1, 1 and 2 times `step` from the inner ones."""
    first = 2 * stride + 2
    return (
        field[first - 2 * step :],
        field[first - step :],
        field[first + step :],
        field[first + 2 * step :],
    )


@compile_kernel
def _apply_stage(
    base: Array, field: Array, factor: float, coefficients: Array, stride: int, out: Array
) -> None:
    """Set `out` to ``base + factor * A @ field``, where A is the transport operator."""
    # Loops over views that start at index 0 are the ones that the compiler vectorises.
    w2, w1, e1, e2 = _slice_neighbours(field, stride, stride)
    s2, s1, n1, n2 = _slice_neighbours(field, stride, 1)
    sw2, sw1, ne1, ne2 = _slice_neighbours(field, stride, stride + 1)
    nw2, nw1, se1, se2 = _slice_neighbours(field, stride, stride - 1)
    first, scale = 2 * stride + 2, np.float32(factor)
    u, v, mask = coefficients[0][first:], coefficients[1][first:], coefficients[5][first:]
    d_xx, d_xy, d_yy = coefficients[2][first:], coefficients[3][first:], coefficients[4][first:]
    base, centre, out = base[first:], field[first:], out[first:]
    for i in range(len(field) - 2 * first):
        middle = np.float32(30 / 16) * centre[i]
        rate = d_xx[i] * (e1[i] + w1[i] - (e2[i] + w2[i]) * ONE_SIXTEENTH - middle)
        rate += d_yy[i] * (n1[i] + s1[i] - (n2[i] + s2[i]) * ONE_SIXTEENTH - middle)
        far_corners = (ne2[i] + sw2[i] - nw2[i] - se2[i]) * ONE_SIXTEENTH
        rate += d_xy[i] * (ne1[i] + sw1[i] - nw1[i] - se1[i] - far_corners)
        rate -= u[i] * (e1[i] - w1[i] - (e2[i] - w2[i]) * ONE_EIGHTH)
        rate -= v[i] * (n1[i] - s1[i] - (n2[i] - s2[i]) * ONE_EIGHTH)
        out[i] = mask[i] * (base[i] + scale * rate + OFFSET)


@compile_kernel
def integrate_fields(fields: Array, coefficients: Array, stride: int, substep_count: int) -> None:
    """Fill ``fields[:, 1:]`` from ``fields[:, 0]``, by `substep_count` Runge-Kutta steps each.

    The rows of `coefficients` multiply the differences for -c_x, -c_y, c_xx, c_xy and c_yy, each
    scaled to give its nearest nodes a weight of 1. The last row is a mask of the inner nodes.
    """
    mask = coefficients[-1]
    a, b, c = np.zeros_like(mask), np.zeros_like(mask), np.zeros_like(mask)
    for run in range(fields.shape[0]):
        for i in range(len(c)):
            c[i] = fields[run, 0, i] * mask[i]
        for snapshot in range(1, fields.shape[1]):
            for _ in range(substep_count):  # for a linear equation, RK4 is Horner's scheme
                _apply_stage(c, c, 1 / 4, coefficients, stride, a)
                _apply_stage(c, a, 1 / 3, coefficients, stride, b)
                _apply_stage(c, b, 1 / 2, coefficients, stride, a)
                _apply_stage(c, a, 1.0, coefficients, stride, b)
                b, c = c, b
            copy_entries(c, fields[run, snapshot])


@compile_kernel
def append_gradient(series: Array, stride: int, scales: Array) -> Array:
    """Return `series` and its two derivatives, weighted for the trapezoidal rule in time.

    `scales` are 2 / 3 over each spacing. A row of zeros follows the last snapshot.
    """
    result = np.zeros((3, len(series) + 1, series.shape[1]), np.float32)
    for row in range(len(series)):
        field = series[row] * np.float32(1.0 if row else 0.5)
        copy_entries(field, result[0, row])
        for axis, step in enumerate((stride, 1)):
            w2, w1, e1, e2 = _slice_neighbours(field, stride, step)
            out, scale = result[axis + 1, row][2 * stride + 2 :], scales[axis]
            for i in range(len(field) - 4 * stride - 4):
                out[i] = scale * (e1[i] - w1[i] - (e2[i] - w2[i]) * ONE_EIGHTH)
    return result


@compile_kernel
def convolve_in_time(first: Array, second: Array) -> Array:
    """Return the sum of the convolutions of three pairs of series, at every second snapshot.

    Both arguments are laid out like the result of `append_gradient`.
    """
    (a, b, c), (d, e, f) = (first[0], first[1], first[2]), (second[0], second[1], second[2])
    result = np.zeros((len(a) // 2, a.shape[1]), np.float32)
    for n in range(1, len(result)):
        for m in range(0, 2 * n + 1, 2):  # two snapshots for each store; row -1 is zero
            k = 2 * n - m
            for i in range(a.shape[1]):
                total = a[m, i] * d[k, i] + b[m, i] * e[k, i] + c[m, i] * f[k, i]
                total += a[m + 1, i] * d[k - 1, i] + b[m + 1, i] * e[k - 1, i]
                result[n, i] += total + c[m + 1, i] * f[k - 1, i]
    return result
