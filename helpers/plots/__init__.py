"""Figures. Importing this package loads matplotlib; `import helpers` does not."""

# From Python 3.15, `use_style` alone does not load the numerical code that these import.
__lazy_modules__ = [
    "helpers.plots.field.rods",
    "helpers.plots.field.sources",
    "helpers.plots.plumes",
]

from helpers.plots.animation import Animation, animate
from helpers.plots.field.rods import plot_rod_fit, plot_rod_residuals
from helpers.plots.field.sources import plot_curves, plot_map, plot_next_well, plot_residuals
from helpers.plots.plumes import plot_layout, plot_scan
from helpers.plots.style import use_style

__all__ = [
    "Animation",
    "animate",
    "plot_curves",
    "plot_layout",
    "plot_map",
    "plot_next_well",
    "plot_residuals",
    "plot_rod_fit",
    "plot_rod_residuals",
    "plot_scan",
    "use_style",
]
