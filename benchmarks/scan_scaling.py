"""How CPU time or peak memory grows with ten times the readings, or the starts."""

import argparse
import tracemalloc
from collections.abc import Callable
from functools import partial
from time import process_time

import pandas as pd
from threadpoolctl import threadpool_limits

import helpers
from helpers.plumes import paper_plume, paper_readings

type Search = Callable[[pd.DataFrame], object]


def simulate_readings(date_count: int) -> pd.DataFrame:
    return paper_readings(paper_plume(alpha=0.8), noise=0.03, times=date_count)


def measure_seconds(search: Search, readings: pd.DataFrame) -> float:
    start_time = process_time()
    search(readings)
    return process_time() - start_time


def measure_megabytes(search: Search, readings: pd.DataFrame) -> float:
    """Return the peak memory. Tracing it slows `search` severalfold, so it is not timed."""
    tracemalloc.start()
    search(readings)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def print_costs(cases: list[tuple[str, Search, int]], trace_memory: bool) -> None:
    """Print the cost of each (name, search, date count), and its ratio to the first one's."""
    measure_cost, unit = (measure_megabytes, "MB") if trace_memory else (measure_seconds, "s")
    cases[0][1](simulate_readings(8))  # loads the compiled kernels
    costs = []
    for name, search, date_count in cases:
        readings = simulate_readings(date_count)
        costs.append(cost := measure_cost(search, readings))
        print(f"{name:18}{len(readings):8}   {cost:5.1f} {unit} ({cost / costs[0]:4.1f} x)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="measure memory instead of time")
    trace_memory = parser.parse_args().memory
    scan = partial(helpers.scan_source_counts, release_time=-5.0, progress=False)
    scan = partial(scan, counts=[2, 3, 4], known={"direction": 0.0})
    find = partial(helpers.find_sources, release_time=-5.0, progress=False)
    print(f"{'':18}readings   {'peak memory' if trace_memory else 'CPU time'}")
    sizes = [(100, 80), (100, 800), (1000, 80)]
    print_costs(
        [(f"scan, {n} starts", partial(scan, starts=n), date_count) for n, date_count in sizes],
        trace_memory,
    )
    print_costs([("find_sources", find, date_count) for date_count in (100, 1000)], trace_memory)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
