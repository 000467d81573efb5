"""The computational budgets of `find_sources`."""

from dataclasses import dataclass

import numpy as np

from helpers.plumes.fitting.multistart import DUPLICATE_DISTANCE


@dataclass(frozen=True)
class SearchSettings:
    """The seed and the budgets of the search. Statistical thresholds are not among them.

    Attributes
    ----------
    seed
        Combined with the identity of each trial to seed that trial.
    max_count
        The largest number of sources to try.
    max_stalled_steps
        The search stops growing after this many consecutive sources that only fit discrepancy.
    restart_count
        The number of random starts in a trial that has no parent fit.
    random_start_count
        The number of random starts that join those derived from a parent fit.
    new_source_start_count
        The number of locations that are drawn for an added source.
    screening_iterations, finalist_count, finalist_iterations
        Every start gets `screening_iterations` of Levenberg-Marquardt. The `finalist_count` best
        then get up to `finalist_iterations` more.
    sample_size, min_sample_size
        Screening uses ``sample_size // model.relative_cost`` readings, or `min_sample_size` if
        that is more.
    max_refinement_rounds, refinement_iterations
        The limit on alternations between fitting the plume and fitting the error model, and on the
        iterations of Levenberg-Marquardt in each.
    high_relative_cost
        A model this expensive to evaluate is tried last, and abandoned early if it fits badly.
    duplicate_distance
        Two solutions are one minimum if their sources agree to this many radii of the array.
    """

    seed: int = 0
    max_count: int = 10
    max_stalled_steps: int = 2
    restart_count: int = 16
    random_start_count: int = 6
    new_source_start_count: int = 8
    screening_iterations: int = 8
    finalist_count: int = 3
    finalist_iterations: int = 20
    sample_size: int = 2000
    min_sample_size: int = 250
    max_refinement_rounds: int = 12
    refinement_iterations: int = 10
    high_relative_cost: int = 100
    duplicate_distance: float = DUPLICATE_DISTANCE

    def create_generator(self, identity: str) -> np.random.Generator:
        """Return the generator of one trial, whose draws do not depend on which others ran."""
        return np.random.default_rng([self.seed, *identity.encode()])
