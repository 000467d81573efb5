"""Part I: the heat equation on a line, and its one unknown number.

The PINNs and the published noise draws are imported from their own modules. Only `adam_pinn` and
`published` need torch.
"""

__lazy_modules__ = [
    "helpers.heat.field.estimate",
    "helpers.heat.field.result",
    "helpers.heat.known_form",
]

from helpers.heat import fast_pinn as fast_pinn
from helpers.heat.crank_nicolson import solve_rod
from helpers.heat.equation import HEAT, Equation, Jet
from helpers.heat.field.estimate import estimate_diffusivity
from helpers.heat.field.result import DiffusivityFit
from helpers.heat.known_form import KnownFormFit, fit_amplitudes, fit_known_form
from helpers.heat.rod import rod_readings, rod_temperature, sine_modes
from helpers.inference.parameters import Parameter

__all__ = [
    "HEAT",
    "DiffusivityFit",
    "Equation",
    "Jet",
    "KnownFormFit",
    "Parameter",
    "estimate_diffusivity",
    "fit_amplitudes",
    "fit_known_form",
    "rod_readings",
    "rod_temperature",
    "sine_modes",
    "solve_rod",
]
