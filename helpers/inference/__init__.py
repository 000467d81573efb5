"""Optimisation and statistics for both the heat and the plume problems, independent of physics."""

__lazy_modules__ = ["helpers.inference.residuals"]

from helpers.inference.design import improve_design
from helpers.inference.fisher import cramer_rao_bound, sandwich_errors, sensitivities
from helpers.inference.parameters import Parameter
from helpers.inference.residuals import improvement, lag_one_correlation
from helpers.inference.studies import run_study

__all__ = [
    "Parameter",
    "cramer_rao_bound",
    "improve_design",
    "improvement",
    "lag_one_correlation",
    "run_study",
    "sandwich_errors",
    "sensitivities",
]
