"""Progress bars, and the parallel execution of independent cases."""

__lazy_modules__ = ["joblib", "joblib.parallel"]

import sys
from collections.abc import Callable, Iterable

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from tqdm import tqdm

from helpers.inference.validation import validate_arguments

PROGRESS_DELAY_SECONDS = 2.0


def create_progress_bar(
    steps: Iterable | None = None, label: str = "", *, total: int | None = None, show: bool = True
) -> tqdm:
    """Create a tqdm bar that appears after two seconds and is erased at the end.

    Loop over it, or leave out `steps` and call ``update()`` inside a ``with`` block. With no
    `total` and no length it counts the steps. ``TQDM_DISABLE=1`` disables it, as does `show`.

    Examples
    --------
    >>> sum(create_progress_bar(range(4), "Adding"))
    6
    >>> with create_progress_bar(label="Searching") as bar:
    ...     _ = bar.update()
    """
    options = {} if show else {"disable": True}  # disable=False would overrule TQDM_DISABLE
    # A notebook shades stderr, so an erased bar would leave a pink strip there.
    stream = sys.stdout if type(sys.stderr).__module__.startswith("ipykernel") else None
    # Nested bars share one line, because a notebook cannot move the cursor up.
    return tqdm(
        steps,
        label,
        total,
        leave=False,
        file=stream,
        delay=PROGRESS_DELAY_SECONDS,
        position=0,
        **options,
    )


@validate_arguments
def run_study[Case, Result](
    experiment: Callable[[Case], Result],
    cases: Iterable[Case],
    *,
    label: str = "",
    progress: bool = True,
) -> list[Result]:
    """Return ``[experiment(case) for case in cases]``, computed through joblib.

    The cases run in this process unless a ``joblib.parallel_config`` block asks for workers or for
    another backend. An interrupt cancels the remaining cases.

    Parameters
    ----------
    experiment
        The function to call on each case.
    cases
        Its arguments, such as seeds.
    label
        The caption of the progress bar.
    progress
        Whether to show a progress bar after two seconds. ``TQDM_DISABLE=1`` also disables it.

    Examples
    --------
    >>> from joblib import parallel_config
    >>> with parallel_config("threading", n_jobs=2):
    ...     run_study(lambda seed: seed**2, range(4))
    [0, 1, 4, 9]
    """
    jobs = [delayed(experiment)(case) for case in cases]
    backend, _ = get_active_backend()
    if backend.supports_return_generator:
        results = Parallel(return_as="generator")(jobs)
        return list(create_progress_bar(results, label, total=len(jobs), show=progress))
    # Other backends return everything at once, so the bar counts the jobs as they are dispatched.
    return Parallel()(create_progress_bar(jobs, label, show=progress))
