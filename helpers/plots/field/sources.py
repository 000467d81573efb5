"""Figures for the result of `find_sources`."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from helpers.data.clock import Time, Times
from helpers.inference.validation import PositiveInt, validate_arguments
from helpers.plots.style import UNCLIPPED, mark_outliers
from helpers.plumes import HeterogeneousPlume, SourceEstimate

RADIUS_95 = np.sqrt(-2 * np.log(0.05))  # the Mahalanobis radius of a 95% ellipse
RESIDUAL_LIMIT = 6.0


def _format_time_label(result: SourceEstimate) -> str:
    clock = result.clock
    return f"{clock.unit} after {clock.origin}".removesuffix(" 00:00:00") if clock.unit else "time"


def _draw_sources(ax: Axes, result: SourceEstimate, numbered: bool) -> None:
    """Draw each source with its 95% ellipse, or with a question mark if that is unbounded."""
    estimates = result.summary()["estimate"]
    positions = estimates.filter(regex="^[xy]_").to_numpy().reshape(-1, 2)
    ax.plot(*positions.T, "D", color="C3", markersize=3.5, label="source", zorder=3)
    angles, label = np.linspace(0, 2 * np.pi, 60), "95% region"
    for index, covariance in enumerate(result.compute_location_covariances()):
        if is_bounded := np.isfinite(covariance).all():
            variances, eigenvectors = np.linalg.eigh(covariance)
            ellipse = eigenvectors * np.sqrt(np.abs(variances)) @ [np.cos(angles), np.sin(angles)]
            outline = positions[index, :, None] + RADIUS_95 * ellipse
            ax.fill(*outline, color="C3", alpha=0.25, label=label)
            label = f"_{label}"  # the legend skips such a label
        name = f"{index + 1 if numbered else ''}{'' if is_bounded else '?'}"
        ax.annotate(name, positions[index], (5, 5), textcoords="offset points")


def _draw_flow(ax: Axes, result: SourceEstimate, wells: pd.DataFrame) -> None:
    """Draw an arrow along the flow at the centre of the `wells`, if its direction is known."""
    direction = result.summary().loc["direction"]
    if direction["high"] - direction["low"] < 180:
        angle, centre = np.radians(direction["estimate"]), wells.mean().to_numpy()
        half_arrow = 0.09 * np.ptp(wells, axis=0).max() * np.array([np.cos(angle), np.sin(angle)])
        style = {"color": "C0", "arrowstyle": "->", "lw": 2}
        ax.annotate("", centre + half_arrow, centre - half_arrow, arrowprops=style)
        ax.plot([], [], " ", marker=r"$\rightarrow$", markersize=10, color="C0", label="flow")


def _draw_streamlines(ax: Axes, plume: HeterogeneousPlume) -> None:
    """Draw streamlines within the axis limits, with the same flow between all neighbours."""
    x, y = np.meshgrid(np.linspace(*ax.get_xlim(), 80), np.linspace(*ax.get_ylim(), 80))
    values = plume.compute_stream_function(x, y)
    ax.contour(x, y, values, 16, colors="C0", linewidths=0.6, linestyles="-", alpha=0.7, zorder=0.5)
    ax.plot([], [], color="C0", linewidth=0.6, label="streamline")


def _draw_contours(ax: Axes, result: SourceEstimate, time: Time | None) -> None:
    """Draw labelled contours of the fitted concentration at `time`, within the axis limits."""
    readings, clock = result.readings, result.clock
    plume = (readings["fitted"] - readings["background"]).clip(lower=0) + 1e-300
    mean_time = np.average(readings["t"], weights=plume)
    t = readings["t"].iloc[np.argmin(np.abs(readings["t"] - mean_time))]
    t = t if time is None else clock.to_number(time, "time")
    x, y = np.meshgrid(np.linspace(*ax.get_xlim(), 70), np.linspace(*ax.get_ylim(), 70))
    grid = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), "t": t})
    values = result.predict(grid)["estimate"].fillna(0).to_numpy().reshape(x.shape)
    # The highest powers of ten that the plume reaches, if they stand out from the background
    levels = 10 ** (np.floor(np.log10(values.max() + 1e-300)) - np.array([2, 1, 0]))
    levels = levels[levels > max(2 * result.errors.background, values.min(), 1e-4 * plume.max())]
    if levels.size:
        lines = ax.contour(x, y, values, levels, colors="C2", linewidths=0.8, zorder=1)
        ax.clabel(lines, fmt="%g", fontsize="x-small")
        when = str(clock.to_date(t)).removesuffix(" 00:00:00") if clock.unit else f"t = {t:.4g}"
        name = readings.attrs.get("units", {}).get("value", "concentration")
        ax.plot([], [], color="C2", linewidth=0.8, label=f"{name} at {when}")


@validate_arguments
def plot_map(
    result: SourceEstimate,
    ax: Axes | None = None,
    unit: str = "",
    *,
    numbered: bool = True,
    well_names: bool = True,
    contours: bool = True,
    time: Time | None = None,
    legend: bool = True,
) -> Axes:
    """Map the wells (dots), the sources (diamonds) with their 95% ellipses, and the plume.

    An arrow shows the direction of the flow, and a heterogeneous flow also gets its streamlines. A
    source whose position is unbounded gets a question mark instead of an ellipse.

    Parameters
    ----------
    result
        The result of :func:`~helpers.find_sources`.
    ax
        The axes to draw on. The default is the current axes.
    unit
        The unit of length, for the axis labels. The default is the one that the file stated.
    numbered
        Whether to number the sources. Turn it off to overlay sources that have their own numbers.
    well_names
        Whether to name the wells, if the readings have a column ``well``.
    contours, time
        Whether to draw contours of the fitted concentration, and for which time: a date if the
        readings had dates. The default is the sampling time nearest the middle of the signal.
    legend
        Whether to add a legend above the map.
    """
    ax = ax or plt.gca()
    wells = result.readings.drop_duplicates(["x", "y"])
    ax.plot(wells["x"], wells["y"], ".", color="0.25", markersize=4, label="well")
    if well_names and "well" in wells:
        for x, y, name in wells[["x", "y", "well"]].dropna().itertuples(index=False):
            text = ax.annotate(str(name), (x, y), (0, -3), textcoords="offset points")
            text.set(fontsize="xx-small", ha="center", va="top", parse_math=False)
    unit = unit or result.readings.attrs.get("units", {}).get("x", "")
    suffix = f" ({unit})" if unit else ""
    ax.set(xlabel=f"$x${suffix}", ylabel=f"$y${suffix}", aspect="equal")
    ax.margins(0.08)
    ax.ticklabel_format(style="plain", useOffset=False)  # map coordinates in full
    ax.locator_params(nbins=4)
    if result.count:
        _draw_sources(ax, result, numbered)
        _draw_flow(ax, result, wells[["x", "y"]])
        if isinstance(result.plume, HeterogeneousPlume):
            _draw_streamlines(ax, result.plume)
        if contours:
            _draw_contours(ax, result, time)
    if legend:
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small")
    return ax


@validate_arguments
def plot_next_well(
    result: SourceEstimate, times: Times, ax: Axes | None = None, unit: str = ""
) -> Axes:
    """Shade the map by how much one more well, read at `times`, would locate the sources better.

    The colour is the ``reduction`` of :meth:`~helpers.plumes.SourceEstimate.rank_wells`, and a star
    marks the best position.
    """
    ax = plot_map(result, ax, unit, contours=False, legend=False)
    x, y = np.meshgrid(np.linspace(*ax.get_xlim(), 25), np.linspace(*ax.get_ylim(), 25))
    ranked = result.rank_wells(pd.DataFrame({"x": x.ravel(), "y": y.ravel()}), times)
    percent = 100 * ranked["reduction"].sort_index().to_numpy().reshape(x.shape)
    shading = ax.contourf(x, y, percent, cmap="YlGnBu", alpha=0.7, zorder=0)
    ax.figure.colorbar(shading, ax=ax, label="reduction of the error in position (%)")
    best = ranked.iloc[0]
    ax.plot(
        best["x"],
        best["y"],
        "*",
        color="C1",
        markersize=13,
        markeredgecolor="black",
        label="next well",
        **UNCLIPPED,
    )
    return ax


def _plot_well(ax: Axes, result: SourceEstimate, rows: pd.DataFrame, log: bool) -> None:
    well, t = rows.iloc[0], np.linspace(rows["t"].min(), rows["t"].max(), 200)
    plume = result.plume.concentration(well["x"], well["y"], t) if result.plume else 0 * t
    curve = well["background"] + (1 + well["gain"]) * plume
    detects, non_detects = rows[~rows["censored"] & ~rows["outlier"]], rows[rows["censored"]]
    ax.plot(t, curve, color="black", linewidth=1, zorder=3, label="fit")
    ax.plot(detects["t"], detects["value"], ".", color="C0", label="reading")
    ax.plot(
        non_detects["t"], non_detects["value"], "v", color="C1", markersize=6, label="non-detect"
    )
    positive_values = pd.concat([detects, non_detects])["value"].loc[lambda value: value > 0]
    if log and len(positive_values):
        ax.set_yscale("log")
        # The readings set the limits, because the fit's tails may be orders of magnitude lower.
        ax.set_ylim(positive_values.min() / 1.5, positive_values.max() * 1.5)
    outliers = rows[rows["outlier"] & ~rows["censored"]]
    mark_outliers(ax, outliers["t"], outliers["value"])
    name = well.get("well") or f"({well['x']:.8g}, {well['y']:.8g})"
    ax.set_title(str(name), parse_math=False)


@validate_arguments
def plot_curves(result: SourceEstimate, wells: PositiveInt = 12, *, log: bool = False) -> Figure:
    """Plot the readings (dots) and the fit (line) at the `wells` with the highest readings.

    Triangles are non-detects. Crosses are outliers, clipped to the axis limits. `log`
    gives a logarithmic scale to each well that has positive readings, and shows only those.
    """
    by_well = result.readings.groupby(["x", "y"])
    selected_wells = by_well["value"].quantile(0.9).nlargest(wells).index.sort_values()
    column_count = min(len(selected_wells), 2)
    row_count = math.ceil(len(selected_wells) / column_count)
    figure = plt.figure(figsize=(6.0, 0.8 + 1.6 * row_count), layout="constrained")
    for number, position in enumerate(selected_wells, start=1):
        ax = figure.add_subplot(row_count, column_count, number)
        _plot_well(ax, result, by_well.get_group(position), log)
    figure.legend(handles=ax.lines, loc="outside upper center", ncols=4)
    figure.supxlabel(_format_time_label(result), fontsize="medium")
    figure.supylabel("concentration", fontsize="medium")
    return figure


@validate_arguments
def plot_residuals(result: SourceEstimate, ax: Axes | None = None) -> Axes:
    """Plot the standardised residuals against time, with a line for each well.

    Noise makes jagged lines that stay mostly in the shaded band, and model error smooth ones.
    Non-detects are left out. Crosses are outliers, clipped to the axis limits.
    """
    ax = ax or plt.gca()
    table = result.readings.sort_values("t").query("not censored")
    standardized = (table["value"] - table["fitted"]) / table["noise"]
    table = table.assign(residual=standardized.clip(-RESIDUAL_LIMIT, RESIDUAL_LIMIT))
    ax.axhspan(-2, 2, color="0.92")
    # A NaN after each well's last reading breaks the line, so one artist draws all the wells.
    separators = table.drop_duplicates(["x", "y"]).assign(t=np.inf, residual=np.nan)
    lines = pd.concat([table, separators]).sort_values(["x", "y", "t"])
    ax.plot(
        lines["t"],
        lines["residual"].mask(lines["outlier"]),
        ".-",
        color="C0",
        linewidth=0.5,
        markersize=1,
        alpha=0.6,
    )
    outliers = table[table["outlier"]]
    ax.set(xlabel=_format_time_label(result), ylabel="residual / noise")
    ax.set_ylim(-RESIDUAL_LIMIT, RESIDUAL_LIMIT)
    mark_outliers(ax, outliers["t"], outliers["residual"], markersize=3)
    return ax
