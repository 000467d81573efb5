"""Matrix products and triangular solves for compiled kernels, on matrices that fit in the cache.

BLAS first copies its operands into a packed layout, which for such sizes costs as much as the
arithmetic. Numba cannot keep a tile of the result in SIMD registers, so that step is in LLVM's IR.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from helpers.arrays import Array
from helpers.inference.compiled import compile_kernel

TILE_ROWS, TILE_BYTES = 4, 64  # a row of a tile is two AVX2 registers


@intrinsic
def _multiply_tile(
    _: Any, left: Any, right: Any, out: Any, row: Any, column: Any, accumulate: Any
) -> tuple[Any, Callable]:
    """Compute the tile of `multiply_matrices` whose first entry is ``out[row, column]``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lane_count, size = 8 * TILE_BYTES // out.dtype.bitwidth, out.dtype.bitwidth // 8
        vector = ir.VectorType(context.get_value_type(out.dtype), lane_count)
        zeros, lane_zero = vector(None), ir.VectorType(ir.IntType(32), lane_count)(None)
        arrays = [
            context.make_array(signature.args[n])(context, builder, arguments[n]) for n in range(3)
        ]

        def get_pointer(n: int, *indices: Any) -> Any:
            pointer = cgutils.get_item_pointer(
                context, builder, signature.args[n], arrays[n], indices
            )
            return builder.bitcast(pointer, vector.as_pointer()) if n else pointer

        first_row, first_column, keeps_out = arguments[3:]
        rows, row_count = [], builder.extract_value(arrays[2].shape, 0)
        for n in range(TILE_ROWS):  # a row beyond the last one repeats the tile's first
            index = builder.add(first_row, first_row.type(n))
            rows.append(
                builder.select(builder.icmp_signed("<", index, row_count), index, first_row)
            )
        targets = [get_pointer(2, each, first_column) for each in rows]
        initial = [builder.select(keeps_out, builder.load(p, align=size), zeros) for p in targets]
        sums = [cgutils.alloca_once_value(builder, value) for value in initial]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as loop:
            entries = builder.load(get_pointer(1, loop.index, first_column), align=size)
            for each, total in zip(rows, sums, strict=True):
                scalar = builder.load(get_pointer(0, each, loop.index))
                lanes = builder.insert_element(zeros, scalar, cgutils.int32_t(0))
                factor = builder.shuffle_vector(lanes, zeros, lane_zero)
                product = builder.fmul(factor, entries, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for total, target in zip(sums, targets, strict=True):
            builder.store(builder.load(total), target, align=size)

    return types.void(left, right, out, types.intp, types.intp, types.boolean), generate_code


@compile_kernel
def multiply_matrices(left: Array, right: Array, out: Array, accumulate: bool) -> None:
    """Write ``left @ right`` to `out`, or add it if `accumulate` is true.

    The rows of `right` and of `out` must be contiguous. `left` may be a transpose, and only its
    first ``len(right)`` columns are used.
    """
    tile_columns = TILE_BYTES // out.itemsize
    tiled_count = out.shape[1] - out.shape[1] % tile_columns
    for row in range(0, len(out), TILE_ROWS):
        for column in range(0, tiled_count, tile_columns):
            _multiply_tile(left, right, out, row, column, accumulate)  # type: ignore[call-arg]
    for column in range(tiled_count, out.shape[1]):
        for row in range(len(out)):
            total = out[row, column] if accumulate else out.dtype.type(0)
            for k in range(len(right)):
                total += left[row, k] * right[k, column]
            out[row, column] = total


@compile_kernel
def substitute_forward(factor: Array, vector: Array, count: int) -> None:
    """Solve U'y = `vector` in place for its first `count` entries, and eliminate those.

    U is the upper triangle of `factor`. Its rows are taken four at a time, because each loop over a
    short row costs more to start than to run.
    """
    for first in range(0, count, 4):
        stop = min(first + 4, count)
        for i in range(first, stop):
            for k in range(first, i):
                vector[i] -= factor[k, i] * vector[k]
            vector[i] /= factor[i, i]
        a, b, c, d = first, min(first + 1, stop - 1), min(first + 2, stop - 1), stop - 1
        y_a, y_b = vector[a], vector[b] * (a + 1 < stop)
        y_c, y_d = vector[c] * (a + 2 < stop), vector[d] * (a + 3 < stop)
        for j in range(max(stop, 0), len(vector)):
            vector[j] -= (
                y_a * factor[a, j] + y_b * factor[b, j] + y_c * factor[c, j] + y_d * factor[d, j]
            )


@compile_kernel
def substitute_backward(factor: Array, vector: Array, count: int) -> None:
    """Solve U x = `vector` in place for the first `count` entries, given x in the rest."""
    for stop in range(count, 0, -4):
        a, b, c, d = stop - 1, max(stop - 2, 0), max(stop - 3, 0), max(stop - 4, 0)
        sum_a = sum_b = sum_c = sum_d = 0.0
        for j in range(max(stop, 0), len(vector)):
            sum_a, sum_b = sum_a + factor[a, j] * vector[j], sum_b + factor[b, j] * vector[j]
            sum_c, sum_d = sum_c + factor[c, j] * vector[j], sum_d + factor[d, j] * vector[j]
        sums = sum_a, sum_b, sum_c, sum_d
        for i in range(a, d - 1, -1):
            total = vector[i] - sums[a - i]
            for k in range(i + 1, stop):
                total -= factor[i, k] * vector[k]
            vector[i] = total / factor[i, i]
