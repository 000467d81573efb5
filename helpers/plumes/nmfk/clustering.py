"""NMFk's clustering: do independent restarts find the same sources?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from helpers.arrays import Array
from helpers.inference.residuals import lag_one_correlation
from helpers.inference.validation import validate_arguments
from helpers.plumes.fitting.site import Site
from helpers.plumes.fitting.weighted import compute_relative_residuals
from helpers.plumes.nmfk.restarts import Restarts
from helpers.plumes.physics.plume import Medium, Plume, Source


@dataclass(frozen=True)
class CountFit:
    """The restarts and the clusters of one source count.

    Attributes
    ----------
    restarts
        The fit of every restart.
    centroid
        The plume made of the cluster means of the best quarter of the restarts.
    error, silhouette
        The centroid's relative error R, and the mean cosine silhouette of those clusters.
    correlation
        The lag-one autocorrelation of the best fit's residuals, within each detector.
    """

    restarts: Restarts
    centroid: Plume
    error: float
    silhouette: float
    correlation: float


def _compute_features(plumes: Sequence[Plume], centre: tuple[float, float], radius: float) -> Array:
    """Return the paper's vectors (x, y, strength), independent of units and of the origin.

    Positions are measured from `centre` in units of `radius`, and masses in units of the first
    plume's total. The shape is (plumes, sources, 3).
    """
    rows = np.array([[(s.x, s.y, s.mass) for s in plume.sources] for plume in plumes])
    return (rows - [*centre, 0]) / [radius, radius, rows[0, :, 2].sum() or 1]


def _normalize_vectors(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


@validate_arguments
def cluster_sources(features: Array) -> np.ndarray:
    """Cluster by cosine similarity, with one source from each restart in each cluster.

    Parameters
    ----------
    features
        Shape (restarts, sources, features). The first restart seeds the clusters.

    Returns
    -------
    ndarray
        ``members[m, k]`` is the source of restart m that belongs to cluster k.
    """
    directions = _normalize_vectors(features)
    restarts = np.arange(len(features))[:, None]
    centres, members = directions[0], np.zeros(features.shape[:2], dtype=int)
    for _ in range(100):
        similarity = centres @ directions.mT
        assignment = np.array(
            [linear_sum_assignment(each, maximize=True)[1] for each in similarity]
        )
        if np.array_equal(assignment, members):
            break
        members = assignment
        centres = _normalize_vectors(directions[restarts, members].mean(axis=0))
    return members


@validate_arguments
def cosine_silhouette(clusters: Array) -> float:
    """Return the mean silhouette of `clusters`, of shape (members, clusters, features).

    The mean cosine to a cluster is one dot product with the mean of its unit vectors, so no table
    of all pairs is needed and the cost is linear in the members. One cluster scores 1.
    """
    size, count, _ = clusters.shape
    if size < 2:
        raise ValueError("A silhouette needs two or more members in each cluster.")
    if count == 1:
        return 1.0
    directions = _normalize_vectors(clusters)
    distance = np.maximum(1 - directions @ directions.mean(axis=0).T, 0)
    within = np.einsum("mkk->mk", distance) * size / (size - 1)
    between = np.where(np.eye(count, dtype=bool), np.inf, distance).min(axis=2)
    return float(np.mean((between - within) / np.maximum(np.maximum(between, within), 1e-12)))


def _average_sources(sources: Sequence[Source]) -> Source:
    # Strength per unit area or time is correlated with the extent, so the mass is averaged.
    *fields, mass = np.mean([[*vars(s).values(), s.mass] for s in sources], axis=0).tolist()
    mean = replace(Source(*fields), strength=1.0)
    return replace(mean, strength=mass / mean.mass)


def _average_media(media: Sequence[Medium]) -> Medium:
    # Without drift, a medium rotated by 90 or 180 degrees gives the same plume. Exclude those.
    angles = [(medium.direction - media[0].direction + 180) % 360 - 180 for medium in media]
    rows = [
        list((vars(medium) | {"direction": media[0].direction + angle}).values())
        for medium, angle in zip(media, angles, strict=True)
        if abs(angle) < 45
    ]
    return Medium(**dict(zip(vars(media[0]), np.mean(rows, axis=0).tolist(), strict=True)))


def compute_centroid(plumes: Sequence[Plume], members: np.ndarray) -> Plume:
    """Return the mean medium, with a source at the mean of each cluster, by falling mass."""
    sources = [
        _average_sources(
            [plume.sources[index] for plume, index in zip(plumes, cluster, strict=True)]
        )
        for cluster in members.T
    ]
    sources.sort(key=lambda source: -source.mass)
    medium = _average_media([plume.medium for plume in plumes])
    extras = {name: float(np.mean([p.extras[name] for p in plumes])) for name in plumes[0].extras}
    return replace(plumes[0], medium=medium, sources=tuple(sources), extras=extras)


def cluster_restarts(site: Site, restarts: Restarts, fraction: float = 0.25) -> CountFit:
    """Cluster the best `fraction` of the restarts. The authors' code keeps a quarter."""
    plumes = restarts.plumes[: int(fraction * len(restarts.plumes))]
    features = _compute_features(
        plumes, (site.units.origins["x"], site.units.origins["y"]), site.units.length
    )
    members = cluster_sources(features)
    centroid = compute_centroid(plumes, members)
    silhouette = cosine_silhouette(np.take_along_axis(features, members[..., None], axis=1))
    correlation = lag_one_correlation(
        compute_relative_residuals(site, restarts.best), site.well, site.t
    )
    error = float(np.linalg.norm(compute_relative_residuals(site, centroid)))
    return CountFit(restarts, centroid, error, silhouette, correlation)
