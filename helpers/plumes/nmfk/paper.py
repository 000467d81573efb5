"""The aquifer of Vangara et al. (2020), in km and years, and their rules for the count.

The paper gives the medium and the three sources of its Fig. 1. The detector grid and the five
sources are the ones in its authors' code, pyHNMFk. The four-source layout is ours.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from helpers.data.clock import convert_times
from helpers.inference.validation import Seed, validate_arguments
from helpers.plumes.fitting.site import EXACT_FIT_ERROR
from helpers.plumes.nmfk.clustering import cluster_restarts
from helpers.plumes.nmfk.count_rule import MIN_SILHOUETTE
from helpers.plumes.nmfk.restarts import build_site_after_release
from helpers.plumes.nmfk.scan import SourceScan
from helpers.plumes.physics.model import Model
from helpers.plumes.physics.plume import Medium, Plume, Source

DETECTOR_X = (-0.2, 0.0, 0.2, 0.4, 0.6)
DETECTOR_Y = (-0.4, -0.2, 0.0, 0.2, 0.4, 0.6)
LAYOUTS = {
    3: ((-0.36, -0.2, 0.25), (-0.08, 0.2, 0.6), (-0.16, 0.0, 0.15)),
    4: ((-0.3, 0.4, 0.5), (-0.1, 0.15, 0.3), (-0.25, -0.25, 0.4), (0.15, -0.05, 0.6)),
    5: (
        (-0.25, 0.45, 0.4),
        (-0.08, 0.2, 0.3),
        (-0.15, 0.25, 0.2),
        (0.1, -0.1, 0.5),
        (0.3, 0.3, 0.7),
    ),
}


@validate_arguments
def paper_plume(alpha: float = 1.0, count: int = 3) -> Plume:
    """Return the paper's medium with the exponent `alpha`, and 3 (Fig. 1), 4 or 5 point sources.

    Strengths are in units of 10^12 mg/km, so concentrations are in mg per litre.
    """
    if count not in LAYOUTS:
        raise ValueError(f"There are layouts of 3, 4 and 5 sources, not of {count}.")
    medium = Medium(alpha=alpha, speed=0.05, D_long=0.005, D_trans=0.00125)
    return Plume(medium, tuple(Source(*row) for row in LAYOUTS[count]), release_time=-5.0)


@validate_arguments
def paper_readings(
    plume: Plume, noise: float = 0.0, seed: Seed = 0, times: int = 80
) -> pd.DataFrame:
    """Simulate what 30 detectors record at evenly spaced times from 0 to 50 years.

    Rows run through the times of one detector, then the next. As in the paper's Eq. (11), each
    value is multiplied by ``1 + noise * z``, with z uniform between -1 and 1.

    Examples
    --------
    >>> paper_readings(paper_plume()).shape
    (2400, 4)
    """
    grid = np.meshgrid(DETECTOR_X, DETECTOR_Y, np.linspace(0, 50, times), indexing="ij")
    x, y, t = (axis.ravel() for axis in grid)
    factor = 1 + noise * np.random.default_rng(seed).uniform(-1, 1, len(t))
    return pd.DataFrame({"x": x, "y": y, "t": t, "value": plume.concentration(x, y, t) * factor})


@validate_arguments
def cluster_all_restarts(scan: SourceScan, readings: pd.DataFrame) -> pd.DataFrame:
    """Return the table of `scan` with every restart clustered, as the paper does.

    `readings` must be those that were scanned.
    """
    release_time = next(iter(scan.fits.values())).centroid.release_time
    site = build_site_after_release(convert_times(readings, "days")[0], release_time, Model(), None)
    fits = {n: cluster_restarts(site, fit.restarts, fraction=1) for n, fit in scan.fits.items()}
    return replace(scan, fits=fits).table()


def _find_best_count(scores: pd.Series) -> int | None:
    return int(scores.idxmin()) if len(scores) else None


@validate_arguments
def paper_count(table: pd.DataFrame, min_silhouette: float = MIN_SILHOUETTE) -> int | None:
    """Apply the paper's rule: of the counts with stable clusters, take the best centroids.

    `table` comes from :func:`cluster_all_restarts`. The paper gives no threshold for the
    silhouette, so the default is its authors' code's. The answer is None if no count is above it.
    """
    return _find_best_count(
        table["error"].clip(lower=EXACT_FIT_ERROR)[table["silhouette"] > min_silhouette]
    )


@validate_arguments
def code_count(scan: SourceScan, readings: pd.DataFrame) -> int | None:
    """Apply the rule of the authors' code: the lowest AIC with a silhouette above 0.7.

    Both come from the best quarter of the restarts. For n sources and N readings, the code's AIC is
    ``2 n + N log(mean error)``, plus a constant. See :ref:`ref-counting-rules`.
    """
    errors = {n: fit.restarts.errors for n, fit in scan.fits.items()}
    mean = pd.Series({n: each[: len(each) // 4].mean() for n, each in errors.items()})
    aic = len(readings) * np.log(mean.clip(lower=EXACT_FIT_ERROR)) + 2 * mean.index
    return _find_best_count(aic[scan.table()["silhouette"] > MIN_SILHOUETTE])
