"""Fill Numba's cache with the package's kernels, by calling its functions on small inputs.

The tasks share few kernels, so they run in parallel. Each imports what it needs, since the parent
process needs none of it. A stamp file skips them all until one of their inputs changes.
"""

import compileall
import hashlib
import os
import platform
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import joblib

PACKAGE = Path(__file__).parents[1] / "helpers"
STAMP = PACKAGE / "__pycache__/precompiled.nbi"  # Numba's suffix, so it is deleted with the cache


def compile_plume_kernels() -> None:
    from helpers import find_sources, scan_source_counts
    from helpers.plumes import CTRW, Source, fit_sources, paper_plume, paper_readings

    wells = paper_readings(paper_plume(), noise=0.03, times=6)
    scan_source_counts(wells, release_time=-5.0, counts=[1], starts=8, progress=False)
    fit_sources(wells, count=1, release_time=-5.0, kind="sustained", starts=1, progress=False)
    find_sources(wells, release_time=-5.0, max_count=1, heterogeneous=False, progress=False)
    # The search runs in float32. A plume is evaluated in float64, which is compiled separately.
    leak = replace(paper_plume(alpha=0.8), sources=(Source(0.0, 0.0, 1.0, duration=1.0),))
    rectangle = replace(leak, sources=(Source(0.0, 0.0, 1.0, length=1.0, width=1.0),))
    for plume in (leak, rectangle, replace(leak, propagator=CTRW())):
        plume.concentration(0.0, 0.0, 1.0)


def compile_heat_kernels() -> None:
    from helpers import estimate_diffusivity
    from helpers.heat import rod_readings

    for method in ("least_squares", "pinn"):
        estimate_diffusivity(rod_readings(), method=method, ends={0.0: 0.0, 1.0: 0.0})


def compile_chapter_kernels() -> None:
    """Compile the published PINN and the Bayesian one, which the estimator does not use."""
    from helpers.heat import rod_readings
    from helpers.heat.adam_pinn import train_pinns
    from helpers.heat.pinn_posterior import pinn_posterior

    train_pinns([rod_readings()], epochs=1)
    pinn_posterior(rod_readings(), noise=0.1, ends={0.0: 0.0, 1.0: 0.0}, chains=2, draws=4)


def compile_transport_kernels() -> None:
    """Call the heterogeneous aquifer's kernels directly, since even a small fit takes seconds."""
    import numpy as np

    from helpers.plumes.field.heterogeneous import stencils

    stride = 5
    fields = np.zeros((6, 2, stride**2), np.float32)
    stencils.integrate_fields(fields, fields[:, 0].copy(), stride, 1)
    gradient = stencils.append_gradient(fields[0], stride, np.ones(2, np.float32))
    stencils.convolve_in_time(gradient, gradient)


def run_task(task: Callable[[], None]) -> None:
    """Run `task`, and fail on a warning that a user would otherwise see at the first call."""
    from numba import NumbaWarning

    with warnings.catch_warnings(action="error", category=NumbaWarning):
        task()


def hash_inputs() -> str:
    """Return a hash of the sources, and of the machine and versions that a cache is valid for."""
    settings = platform.uname(), sys.version, version("numba"), os.getenv("NUMBA_CACHE_DIR")
    sources = (path.read_bytes() for path in [Path(__file__), *sorted(PACKAGE.rglob("*.py"))])
    return hashlib.sha256(repr(settings).encode() + b"".join(sources)).hexdigest()


def main() -> None:
    # With PYTHONDONTWRITEBYTECODE set, as in many containers, every process would compile these.
    compileall.compile_dir(PACKAGE, quiet=1)
    input_hash = hash_inputs()
    if STAMP.exists() and STAMP.read_text() == input_hash:
        return
    tasks = (
        compile_heat_kernels,
        compile_plume_kernels,
        compile_chapter_kernels,
        compile_transport_kernels,
    )
    with ProcessPoolExecutor(min(joblib.cpu_count(), len(tasks))) as pool:
        list(pool.map(run_task, tasks))
    STAMP.parent.mkdir(exist_ok=True)
    STAMP.write_text(input_hash)


if __name__ == "__main__":
    main()
