import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import helpers
from helpers.inference.compiled import compute_exp, compute_log, get_min_exponent
from helpers.inference.linalg import factorize_free_block, fill_gram, solve_factorized


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_exp_matches_numpy(dtype):
    compiled_exp = numba.vectorize(lambda exponent: compute_exp(exponent))
    exponents = np.linspace(get_min_exponent(dtype) + 1, 30, 10_001, dtype=dtype)
    errors = np.abs(compiled_exp(exponents) / np.exp(exponents.astype(float)) - 1)
    # Rounding the exponent alone changes the result by its size times the precision.
    assert (errors < np.finfo(dtype).eps * (2 + np.abs(exponents))).all()
    with np.errstate(invalid="ignore"):
        limits = compiled_exp(np.array([-np.inf, -1e4, np.nan], dtype))
    np.testing.assert_array_equal(limits, [0, 0, np.nan])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_log_matches_numpy(dtype):
    compiled_log = numba.vectorize(lambda value: compute_log(value))
    values = np.r_[np.geomspace(1e-30, 1e30, 5001), np.linspace(0.5, 2, 5001)].astype(dtype)
    expected = np.log(values.astype(float))
    np.testing.assert_allclose(compiled_log(values), expected, rtol=3 * np.finfo(dtype).eps)


def test_cached_kernel_is_recompiled_when_a_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "helpers"
    (package / "inference").mkdir(parents=True)
    shutil.copy(Path(helpers.__file__).parent / "inference/compiled.py", package / "inference")
    (package / "__init__.py").touch()
    header = "from helpers.inference.compiled import compile_kernel\n@compile_kernel\n"
    caller = f"from helpers.inner import get_inner\n{header}def get_outer(): return get_inner()"
    (package / "outer.py").write_text(caller)
    script = "from helpers.outer import get_outer; print(get_outer())"
    for expected in (1, 22):
        (package / "inner.py").write_text(f"{header}def get_inner(): return {expected}")
        assert (
            int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) == expected
        )


@pytest.mark.parametrize("size", [1, 2, 3, 4, 11])
def test_gram_and_solve_match_numpy(size):
    rng = np.random.default_rng(size)
    vectors, rhs = rng.normal(size=(size, 37)), rng.normal(size=size)
    gram, solution, is_free = np.empty((size, size)), np.empty(size), np.arange(size) % 3 != 1
    fill_gram(vectors, gram)
    np.testing.assert_allclose(gram, vectors @ vectors.T, atol=1e-12)
    solve_factorized(factorize_free_block(gram, is_free), rhs, solution)
    expected = np.zeros(size)
    expected[is_free] = np.linalg.solve(gram[np.ix_(is_free, is_free)], rhs[is_free])
    np.testing.assert_allclose(solution, expected, atol=1e-12)
