"""The rod's PINN in scimba, by natural gradient, for pinn_speed.py."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scimba_jax.domains.meshless_domains.domains_1d import Segment1D
from scimba_jax.nonlinear_approximation.approximation_spaces.approximation_spaces import (
    ApproximationSpace,
)
from scimba_jax.nonlinear_approximation.integration.monte_carlo import (
    DomainSampler,
    TensorizedSampler,
)
from scimba_jax.nonlinear_approximation.integration.monte_carlo_time import UniformTimeSampler
from scimba_jax.nonlinear_approximation.model_class.funcparam_scalar import ParamScalarFunction
from scimba_jax.nonlinear_approximation.networks.mlp import MLP
from scimba_jax.nonlinear_approximation.networks.scalar_param import ScalarParam
from scimba_jax.nonlinear_approximation.numerical_solvers.projectors import Projector
from scimba_jax.physical_models.abstract_physical_model import AbstractPhysicalModel
from scimba_jax.physical_models.abstract_residuals import InteriorResidual
from scimba_jax.physical_models.data_residuals import CollocDataResidual

jax.config.update("jax_enable_x64", True)


class Heat(InteriorResidual):
    def construct_residual(self, *variables: ParamScalarFunction) -> ParamScalarFunction:
        u, a = variables
        return u.d_t() - a * u.laplacian("x")


def center_inputs(t: jax.Array, x: jax.Array) -> tuple[jax.Array]:
    return (2 * jnp.concatenate([t, x]) - 1,)


def with_cold_ends(output: jax.Array, t: jax.Array, x: jax.Array) -> jax.Array:
    return 4 * x * (1 - x) * output


def compute_diffusivity(log_a: jax.Array, t: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.exp(log_a)


def build_network(seed: int) -> ApproximationSpace:
    models = MLP(2, 1, [8, 8], key=jax.random.PRNGKey(seed)), ScalarParam(0.0)
    return ApproximationSpace(
        {"x": 1, "t": 1},
        [(model, "scalar", None) for model in models],
        "t_x",
        center_inputs,
        [with_cold_ends, compute_diffusivity],
    )


def build_trainer(readings: np.ndarray, points: np.ndarray) -> Callable[[int, int], Callable]:
    x, t, value = readings.T[..., None]
    rod, period = Segment1D((0.0, 1.0), is_main_domain=True), (0.0, 1.0)
    inside, data = rod.get_label(), CollocDataResidual(1, "t_x", (t, x, value))
    model = AbstractPhysicalModel(rod, period)
    model.physical_residuals = {
        inside: Heat(domain=rod, size=1, model_type="t_x", time_domain=period)
    }
    model.add_data_residual("readings", data)
    samplers = [UniformTimeSampler(period), DomainSampler(rod)]
    sampler = TensorizedSampler(samplers, "t_x", False, False, {"readings": data})
    projector = Projector(
        model,
        build_network(0),
        sampler,
        weights={inside: [0.1], "readings": [1.0]},
        linesearch="armijo",
        matrix_regularization=1e-2,
        adaptive_matrix_regularization=True,
    )
    sample = {inside: (points[:, 1:], points[:, :1]), "readings": (t, x, value)}

    def take_step(carry: tuple, _: None) -> tuple:
        space, optimizer = carry
        _, space, optimizer = optimizer.update(space, sample)
        return (space, optimizer), jnp.exp(space.models[1].value[0])

    @partial(jax.jit, static_argnums=1)
    def run_steps(space: ApproximationSpace, steps: int) -> jax.Array:
        return jax.lax.scan(take_step, (space, projector.optimizer), length=steps)[1]

    return lambda seed, steps: partial(
        lambda space: np.asarray(run_steps(space, steps)), build_network(seed)
    )
