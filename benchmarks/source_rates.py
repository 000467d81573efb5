"""How often `find_sources`, told nothing, is right, is wrong or declines, by kind of site."""

import argparse
from collections.abc import Sequence
from itertools import product
from time import process_time

import pandas as pd
from aquifer_sites import (
    RESPONSES,
    SimulatedSite,
    score_result,
    simulate_background,
    simulate_meandering_survey,
    simulate_site,
    simulate_survey,
    simulate_well_rows,
)

from helpers import find_sources
from helpers.inference import run_study

SURVEYS = {"survey": simulate_survey, "meandering survey": simulate_meandering_survey}
SITE_KINDS = (*RESPONSES, *SURVEYS, "three rows of wells", "no source", "unequal backgrounds")


def simulate_case(kind: str, seed: int) -> SimulatedSite:
    """Simulate a site of one of the `SITE_KINDS`. The seed cycles through one to three sources."""
    if kind in RESPONSES:
        return simulate_site(kind, 1 + seed % 3, seed)
    if kind in SURVEYS:
        return SURVEYS[kind](1 + seed % 3, seed)
    if kind == "three rows of wells":
        return simulate_well_rows(seed)
    return simulate_background(seed, level_spread=float(kind == "unequal backgrounds"))


def run_case(case: tuple[str, int]) -> dict[str, object]:
    """Return the score and the CPU time of `find_sources` for one kind of site and one seed."""
    site, start = simulate_case(*case), process_time()
    result = find_sources(site.readings, progress=False)
    seconds = process_time() - start
    return {"site": case[0], "seconds": seconds} | score_result(result, site.locations)._asdict()


def measure_rates(
    case_count: int, first_seed: int, kinds: Sequence[str] = SITE_KINDS
) -> pd.DataFrame:
    """Run `find_sources` on `case_count` sites of each kind.

    Returns
    -------
    pandas.DataFrame
        A row for each kind of site. ``right``, ``wrong`` (although determined) and ``declined``
        are fractions of the sites. ``covered`` is the fraction of the 95% intervals for x and y
        that contain the truth, where the count is determined and right. ``seconds`` is the median
        CPU time.
    """
    seeds = range(first_seed, first_seed + case_count)
    cases = pd.DataFrame(run_study(run_case, product(kinds, seeds), label="Sites"))
    outcomes = {name: cases["outcome"] == name for name in ("right", "wrong", "declined")}
    by_site = cases.assign(**outcomes).groupby("site", sort=False)
    rates = by_site[list(outcomes)].mean()
    rates["covered"] = by_site["covered_count"].sum() / by_site["interval_count"].sum()
    rates["seconds"] = by_site["seconds"].median()
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=6, help="the number of sites of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--kind", choices=SITE_KINDS, action="append", help="default: all")
    options = parser.parse_args()
    rates = measure_rates(options.sites, options.first_seed, options.kind or SITE_KINDS)
    print(rates.to_string(float_format="{:.2f}".format, na_rep="-"))


if __name__ == "__main__":
    main()
