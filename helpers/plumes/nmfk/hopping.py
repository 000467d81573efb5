"""Basin hopping, which moves restarts out of local minima. It is this book's addition to NMFk.

The paper averages all its restarts, so one that ends in a local minimum biases the centroids. Each
restart is compared with the lowest cost in its batch, but never receives other parameters.
"""

import numpy as np

from helpers.plumes.fitting.multistart import draw_starts, redraw_sources
from helpers.plumes.fitting.site import EXACT_FIT_ERROR
from helpers.plumes.nmfk.descent import Descent, Solutions

MAX_HOPS = 30
HOP_TOLERANCE = 0.1  # well above the 1% of the cost that a redundant source gains by fitting noise


def hop_basins(
    descent: Descent,
    solutions: Solutions,
    max_hops: int,
    tolerance: float,
    rng: np.random.Generator,
) -> None:
    """Improve, in place, each solution whose cost exceeds the lowest by the fraction `tolerance`.

    A hop redraws one source, or every second time all the parameters. It then minimises, and keeps
    the result if its cost is lower.
    """
    problem, (vectors, _, costs) = descent.problem, solutions
    for hop_index in range(max_hops):
        rows = np.flatnonzero(costs > (1 + tolerance) * costs.min() + EXACT_FIT_ERROR**2)
        if not rows.size:
            break
        if hop_index % 2 == 0:
            source_index = rng.integers(problem.count, size=(len(rows), 1))
            mask = source_index == np.arange(problem.count)
            starts = redraw_sources(problem, vectors[rows], mask, rng)
        else:  # moving one source cannot leave a minimum in which the medium is wrong
            starts = draw_starts(problem, len(rows), rng)
        trials = descent.minimize_starts(starts)
        is_better = trials.costs < costs[rows]
        for current, trial in zip(solutions, trials, strict=True):
            current[rows[is_better]] = trial[is_better]
