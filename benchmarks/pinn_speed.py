"""CPU time to a lasting 0.1% error in the rod's diffusivity: our PINN, scimba and jinns.

All train the same network on the exact readings, in float64, from a = 1, on one core. "Lasting"
means that the error stays under 0.1% to the end of a long training. Each trainer is then timed for
the median number of steps that this took. Ours is timed as users call it, checks and setting up
included; the peers are timed only in their compiled loops. Needs the group `benchmarks`.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

# From a seed and a number of steps, to a call that trains and returns something with the estimates
Trainer = Callable[[int, int], Callable]

ENDS = {0.0: 0.0, 1.0: 0.0}
LONG = 60  # steps
PEERS = ("scimba", "jinns")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def build_our_trainer(seed: int, steps: int) -> Callable:
    """The default schedule, cut short after so many steps."""
    from helpers.heat import rod_readings
    from helpers.heat.fast_pinn import train_fast_pinn

    train = partial(train_fast_pinn, rod_readings(), ends=ENDS, start=1.0, seed=seed)
    whole = train()
    counts = whole.history["stage"].iloc[:steps].value_counts(sort=False)
    return partial(train, stages=[replace(whole.stages[at], steps=n) for at, n in counts.items()])


def load_peer(name: str, problem: Path) -> Trainer:
    return importlib.import_module(f"pinn_{name}").build_trainer(**np.load(problem))


def count_steps(train: Trainer, seed: int) -> float:
    found = train(seed, LONG)()
    estimates = found if isinstance(found, np.ndarray) else found.history["diffusivity"]
    steps = np.flatnonzero(~(np.abs(estimates / 0.1 - 1) < 1e-3))[-1] + 2
    return steps if steps <= len(estimates) else np.inf


def measure_cold_start(name: str, work_directory: Path, steps: int) -> float:
    """Return the least CPU time of a new process that trains once, with compiled code cached."""
    problem = str(work_directory / "256.npz")
    code = f"import pinn_speed as p; p.load_peer({name!r}, {problem!r})(0, {steps})()"
    if name == "ours":
        code = (
            "from helpers.heat import rod_readings; from helpers.heat import fast_pinn;"
            f"fast_pinn.train_fast_pinn(rod_readings(), ends={ENDS}, start=1.0)"
        )
    cache = {
        "PYTHONDONTWRITEBYTECODE": "",
        "JAX_COMPILATION_CACHE_DIR": str(work_directory),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    run = partial(
        subprocess.run, [sys.executable, "-c", code], cwd=Path(__file__).parent, check=True
    )
    times = [sum(os.times()[2:4])]
    for _ in range(4):  # the first run fills the caches
        run(env=os.environ | ONE_THREAD | cache)
        times.append(sum(os.times()[2:4]))
    return np.diff(times).min()


def main(work_directory: Path, seeds: range) -> None:
    import pandas as pd

    from helpers.heat import rod_readings
    from helpers.heat.fast_pinn import train_fast_pinn

    trainers: dict[str, Trainer] = {"ours": build_our_trainer}
    for count in (256, 64, 32, 16):  # our schedule starts with fewer points, so the peers may too
        points = np.transpose(train_fast_pinn(rod_readings(), ends=ENDS, points=count).points)
        np.savez(problem := work_directory / f"{count}.npz", readings=rod_readings(), points=points)
        trainers |= {
            name + f", {count} points" * (count < 256): load_peer(name, problem) for name in PEERS
        }
    needed = pd.DataFrame(
        {name: [count_steps(each, s) for s in seeds] for name, each in trainers.items()}
    )
    steps = np.ceil(needed.median().clip(upper=LONG)).astype(int)

    def measure_warm_run(name: str, seed: int) -> float:
        call = trainers[name](seed, int(steps[name]))
        return 1e3 * min(timeit.repeat(call, timer=process_time, number=1, repeat=4))

    table = pd.DataFrame({"converged": np.isfinite(needed).sum(), "steps": steps})
    table["warm (ms)"] = pd.DataFrame(
        [{name: measure_warm_run(name, s) for name in trainers} for s in seeds]
    ).median()
    table["cold (s)"] = pd.Series(
        {name: measure_cold_start(name, work_directory, steps[name]) for name in ("ours", *PEERS)}
    )
    for column in ("warm (ms)", "cold (s)"):
        table[f"{column[:4]} / ours"] = table[column] / table[column]["ours"]
    print(f"Of {len(seeds)} seeds:\n{table.round(2).to_string(na_rep='')}")


if __name__ == "__main__":
    from threadpoolctl import threadpool_limits

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    if hasattr(os, "sched_setaffinity"):  # XLA has no setting that keeps it to one thread
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as work_directory, threadpool_limits(1):
        main(Path(work_directory), range(parser.parse_args().seeds))
