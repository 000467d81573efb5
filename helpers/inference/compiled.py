"""The settings with which Numba compiles the package's inner loops, and exp and log for them.

A kernel is compiled at its first call and cached in `__pycache__`. `make clean` deletes the cache.
"""

import math
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import overload, register_jitable

# These let sums be reordered for SIMD instructions. NaN and infinity still behave as in NumPy.
FAST_MATH = {"reassoc", "contract", "nsz"}
# For a scalar function within a loop. A call, or a test for division by zero, would prevent SIMD.
# "arcp" lets a division by a loop's constant become a multiplication.
INLINE: Any = {"fastmath": FAST_MATH | {"arcp"}, "forceinline": True, "error_model": "numpy"}
INLINE_IN_ORDER = INLINE | {"fastmath": {"contract"}}  # where the order of the operations matters


@cache
def _hash_sources(module_name: str) -> int:
    """Return a checksum of a module's source and of those that it imports from this package."""
    module = sys.modules[module_name]
    owners = {str(getattr(value, "__module__", "")) for value in vars(module).values()}
    imported = [name for name in owners - {module_name} if name.startswith("helpers.")]
    return zlib.crc32(Path(str(module.__file__)).read_bytes()) + sum(map(_hash_sources, imported))


def compile_kernel[Function: Callable](function: Function) -> Function:
    """Decorate a function of arrays and scalars, to be compiled once for each set of dtypes."""
    # Numba names the cache after the function, and would miss a change to a callee's file.
    function.__qualname__ += f"_{_hash_sources(function.__module__):x}"
    options: Any = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, cache=True, fastmath=FAST_MATH, **options))


@register_jitable(**INLINE_IN_ORDER)
def evaluate_polynomial(coefficients: tuple, x: Any) -> Any:
    """Apply Horner's scheme to `coefficients`, which start with that of the highest power."""
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@cache
def get_min_exponent(dtype: Any) -> float:
    """Return the exponent below which exp counts as 0. Products of subnormal numbers are slow."""
    return float(np.log(np.finfo(dtype).tiny) / 3)


def compute_exp(exponent: Any) -> Any:
    """Return ``exp(exponent)``, or 0 below :func:`get_min_exponent`. Kernels may call this too."""
    min_exponent = exponent.dtype.type(get_min_exponent(exponent.dtype))
    return np.exp(np.maximum(exponent, min_exponent)) - np.exp(min_exponent)


@overload(compute_exp, jit_options=INLINE_IN_ORDER)
def _build_scalar_exp(exponent: Any) -> Callable:
    """Implement `compute_exp` by arithmetic alone: a call to the C library would prevent SIMD."""
    real, integer = (getattr(np, f"{kind}{exponent.bitwidth}") for kind in ("float", "int"))
    mantissa_bits, bias = np.finfo(real).nmant, np.finfo(real).maxexp - 1
    min_exponent, max_exponent = real(get_min_exponent(real)), real(bias * math.log(2))
    degree = 7 if real is np.float32 else 13  # the series' remainder is then below the rounding
    coefficients = tuple(real(1 / math.factorial(n)) for n in range(degree, -1, -1))
    odd, even = coefficients[::2], coefficients[1::2]  # the processor evaluates both at once

    def compute_scalar_exp(exponent: Any) -> Any:
        # exp(x) = 2**power * exp(remainder), where |remainder| <= log(2) / 2
        clipped = min(max(exponent, min_exponent), max_exponent)
        power = np.rint(clipped * real(1 / math.log(2)))
        remainder = clipped - power * real(math.log(2))
        square = remainder * remainder
        series = evaluate_polynomial(even, square) + remainder * evaluate_polynomial(odd, square)
        scale = integer((np.int32(power) + bias) << mantissa_bits).view(real)
        return real(0) if exponent <= min_exponent else series * scale

    return compute_scalar_exp


def compute_log(value: Any) -> Any:
    """Return the logarithm of a positive, finite and normal `value`. Kernels may call this too."""
    return np.log(value)


@overload(compute_log, jit_options=INLINE_IN_ORDER)
def _build_scalar_log(value: Any) -> Callable:
    """Implement `compute_log` by arithmetic alone, as for `compute_exp`."""
    real, integer = (getattr(np, f"{kind}{value.bitwidth}") for kind in ("float", "int"))
    mantissa_bits, offset = np.finfo(real).nmant, real(math.sqrt(0.5)).view(integer)
    term_count = 4 if real is np.float32 else 10
    coefficients = tuple(real(2 / (2 * n + 1)) for n in reversed(range(term_count)))

    def compute_scalar_log(value: Any) -> Any:
        # value = 2**power * (1 + z) / (1 - z), where |z| < 0.18
        bits = real(value).view(integer)
        power = integer(bits - offset) >> mantissa_bits
        mantissa = integer(bits - (power << mantissa_bits)).view(real)
        z = (mantissa - real(1)) / (mantissa + real(1))
        series = evaluate_polynomial(coefficients, z * z)
        return real(np.int32(power)) * real(math.log(2)) + z * series

    return compute_scalar_log
