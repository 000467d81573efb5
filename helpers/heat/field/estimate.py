"""The entry point: select the readings, fit them, and check the fit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from helpers.data.checks import count_excluded_rows, describe_excluded_rows
from helpers.data.clock import convert_times
from helpers.heat.equation import HEAT, Equation
from helpers.heat.field import pinn
from helpers.heat.field.fitting import fit_least_squares
from helpers.heat.field.modes import UnsupportedEquationError
from helpers.heat.field.result import DiffusivityFit, build_diffusivity_fit
from helpers.heat.field.screening import interpolate_spikes
from helpers.heat.field.selection import Selection, select_readings
from helpers.heat.record import Ends, validate_rod_columns
from helpers.inference.checks import Check
from helpers.inference.studies import create_progress_bar
from helpers.inference.validation import NonNegativeInt, validate_arguments

_get_thread_pools = cache(ThreadpoolController)  # finding them takes as long as a small fit


def _select_for_pinn(all_readings: Selection, seed: int) -> tuple[Selection, list[Check]]:
    """Select the readings by least squares if the equation allows, since that is much faster."""
    if (count := len(all_readings.is_kept)) > pinn.MAX_READINGS:
        raise ValueError(f"The PINN takes at most {pinn.MAX_READINGS:,} readings, not {count:,}.")
    try:
        selection, refit_checks = select_readings(all_readings)
    except UnsupportedEquationError:
        return select_readings(all_readings.with_method(partial(pinn.fit_pinn, seed=seed)))
    method = partial(pinn.fit_pinn, seed=seed, reference=selection.fit)
    return selection.with_method(method), refit_checks


@validate_arguments
def estimate_diffusivity(
    readings: pd.DataFrame,
    *,
    method: str = "least_squares",
    ends: Ends = None,
    known: Mapping[str, float] | None = None,
    equation: Equation = HEAT,
    seed: NonNegativeInt = 0,
) -> DiffusivityFit:
    """Estimate the diffusivity in ``u_t = a u_xx - speed u_x - loss (u - ambient)``, with the rest.

    The initial profile and any end that is not given are fitted too. The 95% intervals allow for
    each sensor's noise, drift and offset, and for small errors in its position, clock and gain.
    Spikes, a faulty sensor, and an unusable start or end of the record are left out and named. The
    fit must then pass the checks in :meth:`~helpers.heat.DiffusivityFit.checks`. Of two initial
    profiles that explain the readings equally well, the smoother is preferred.

    Parameters
    ----------
    readings
        Columns ``x``, ``t`` and ``value``, in any units and any order. The diffusivity is in units
        of ``x**2 / t``; dates count in seconds. An optional ``sigma`` column gives the relative
        size of each reading's noise. At most 200,000 rows, at 20,000 different times.
    method
        How the temperature is represented. ``"least_squares"``: a sum of the equation's own
        solutions. ``"pinn"``: a physics-informed neural network, for at most 50,000 rows. Either
        way the intervals are profiles of the marginal likelihood.
    ends
        The position of each end whose temperature is held fixed, mapped to that temperature. Where
        an end is not given, the temperature at the outermost sensor may vary freely. Ends that
        the readings contradict are set aside, and the verdict says so. Between two held ends, a
        flow is fitted if the readings show one, and otherwise only widens the interval.
    known
        Values that need no fitting, by name. ``{"loss": 0, "speed": 0}`` is the ideal rod, whose
        interval is several times narrower, and wrong if the rod is not ideal.
    equation
        Another :class:`~helpers.heat.Equation`, with a parameter named ``diffusivity``. For least
        squares it must be linear in u and its derivatives, and only a source may depend on t.
    seed
        Sets the PINN's initial weights and collocation points. Least squares needs none.

    Examples
    --------
    >>> from helpers.heat import rod_readings
    >>> fit = estimate_diffusivity(rod_readings(noise=0.01), ends={0.0: 0.0, 1.0: 0.0})
    >>> fit.low < 0.1 < fit.high
    True
    """
    if method not in ("least_squares", "pinn"):
        raise ValueError(f"`method` must be 'least_squares' or 'pinn', not {method!r}.")
    if "diffusivity" not in [parameter.name for parameter in equation.parameters]:
        raise ValueError("The equation needs a parameter named 'diffusivity'.")
    numeric_readings, clock = convert_times(readings, "seconds")
    columns, all_rows = validate_rod_columns(numeric_readings), np.ones(len(readings), dtype=bool)
    spikes = interpolate_spikes(columns["x"], columns["t"], columns["value"])
    # The matrices are too small to gain from threads.
    with _get_thread_pools().limit(limits=1), create_progress_bar(label="Fitting") as progress_bar:
        selection = Selection(
            columns, equation, known, ends, fit_least_squares, progress_bar, all_rows, spikes
        )
        if method == "pinn":
            selection, refit_checks = _select_for_pinn(selection, seed)
        else:
            selection, refit_checks = select_readings(selection)
        result = build_diffusivity_fit(selection, refit_checks, readings.index)
    notes = [
        result.verdict,
        clock.describe(),
        describe_excluded_rows(count_excluded_rows(readings)),
    ]
    return replace(result, verdict=" ".join(filter(None, notes)))
