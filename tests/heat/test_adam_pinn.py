import math

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.optim.adam import adam

from helpers.heat import rod_readings, rod_temperature
from helpers.heat.adam_pinn import train_pinns


def train_plainly(readings, start, epochs, seed):
    """The recipe with torch's own layers and nested autograd: the history, and the network."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        hidden = [part for size in (2, 32, 32) for part in (nn.Linear(size, 32), nn.Tanh())]
        network = nn.Sequential(*hidden, nn.Linear(32, 1))

    def compute_temperature(x, t):
        return network(2 * torch.stack([x, t], dim=-1) - 1)[..., 0]

    stream = torch.Generator().manual_seed(seed)
    x, t, end_t, coin = (torch.rand(size, generator=stream) for size in (1000, 1000, 200, 200))
    inside = [x.requires_grad_(), t.requires_grad_()]
    *where, measured = torch.tensor(readings[["x", "t", "value"]].to_numpy()).float().T
    log_a = nn.Parameter(torch.tensor(math.log(start)))
    # Adam's functional form, since its class spends seconds on importing torch's compiler
    parameters, rates = [*network.parameters(), log_a], [0.001] * 8 + [0.01]
    states = [([0 * p.detach()], [0 * p.detach()], [], [torch.zeros(())]) for p in parameters]
    defaults = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}
    defaults |= {"amsgrad": False, "maximize": False}
    history = []
    for epoch in range(epochs + 1):
        u_x, u_t = torch.autograd.grad(compute_temperature(x, t).sum(), inside, create_graph=True)
        (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
        errors = [
            compute_temperature(*where) - measured,
            compute_temperature((coin < 0.5).float(), end_t),
            u_t - log_a.exp() * u_xx,
        ]
        terms = torch.stack([error.square().mean() for error in errors])
        history.append([log_a.exp().item(), *terms.tolist()])
        if epoch < epochs:
            gradients = torch.autograd.grad(terms.sum(), parameters)
            for p, gradient, state, rate in zip(parameters, gradients, states, rates, strict=True):
                adam([p.data], [gradient], *state, lr=rate, **defaults)
    return np.array(history), compute_temperature


@pytest.mark.parametrize(("start", "seed"), [(1.0, 0), (0.01, 3)])
def test_training_follows_plain_autograd(start, seed):
    readings = rod_readings(0.05, seed=1)
    history, compute_temperature = train_plainly(readings, start, 40, seed)
    (pinn,) = train_pinns([readings], start, epochs=40, seed=seed)
    np.testing.assert_allclose(pinn.history, history, rtol=1e-3)
    assert pinn.diffusivity == pytest.approx(history[-1, 0], rel=1e-4)
    x = torch.linspace(0, 1, 7)
    expected = compute_temperature(x, x.flip(0)).detach()
    np.testing.assert_allclose(pinn.temperature(x.numpy(), 1 - x.numpy()), expected, atol=1e-4)


def test_trainings_of_several_tables_are_independent():
    tables = [rod_readings(0.1, seed=1), rod_readings().query("t == 0"), rod_readings(0.1, seed=2)]
    starts = [1.0, 0.01, 0.3]
    batch = train_pinns(tables, starts, epochs=20)
    for together, table, start in zip(batch, tables, starts, strict=True):
        (alone,) = train_pinns([table], start, epochs=20)
        np.testing.assert_allclose(together.history, alone.history, rtol=1e-4)


def test_training_approaches_the_exact_solution():
    (pinn,) = train_pinns([rod_readings()], epochs=1500)
    x, t = np.linspace(0, 1, 21), np.linspace(0, 1, 11)[:, None]
    assert pinn.diffusivity == pytest.approx(0.1, rel=0.07)
    assert np.std(pinn.temperature(x, t) - rod_temperature(x, t)) < 0.03
    assert pinn.temperature(0.5, 0.5).shape == ()


def test_a_known_diffusivity_stays_put_while_the_network_learns():
    with torch.no_grad():  # a caller's setting must not stop the training
        (pinn,) = train_pinns([rod_readings()], 0.1, epochs=30, learn_diffusivity=False)
    np.testing.assert_allclose(pinn.history["diffusivity"], 0.1, rtol=1e-6)
    assert pinn.history["data"].iloc[-1] < pinn.history["data"].iloc[0] / 2


def test_the_global_random_state_is_left_alone():
    before = torch.get_rng_state()
    train_pinns([rod_readings()], epochs=1, seed=5)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        ([], {}, "empty"),
        ([rod_readings().assign(value=np.nan)], {}, "not a finite number"),
        ([rod_readings().assign(t=60.0)], {}, "t between 0 and 1"),
        ([rod_readings().assign(value=1e30)], {}, "overflowed"),
        ([rod_readings()], {"start": 0.0}, "positive"),
        ([rod_readings()], {"start": [1.0, 2.0]}, "one for each"),
        ([rod_readings()], {"epochs": -1}, "whole number"),
        ([rod_readings()], {"start": "high"}, "`start` must be numbers"),
        ([rod_readings()], {"seed": None}, "`seed`"),
    ],
)
def test_bad_input_is_named(tables, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train_pinns(tables, **options)


def test_a_bare_table_is_refused_with_the_cure():
    with pytest.raises(TypeError, match=r"\[readings\]"):
        train_pinns(rod_readings())


@pytest.mark.parametrize("name", ["y", "z"])
@pytest.mark.parametrize("layout", ["grid", "scattered"])
def test_second_coordinate_is_refused_with_a_pointer_to_chapter_20(name, layout):
    readings = rod_readings()
    if layout == "grid":
        plate = pd.concat([readings.assign(**{name: y}) for y in (0.3, 0.5)], ignore_index=True)
    else:  # no two sensors have the same x
        plate = readings.assign(**{name: np.sin(9 * readings["x"]) ** 2})
    with pytest.raises(ValueError, match=f"differ in `{name}`.*Chapter 20"):
        train_pinns([plate], epochs=2)


def test_constant_y_column_does_not_change_the_result():
    with_y, without_y = train_pinns([rod_readings().assign(y=0.5), rod_readings()], epochs=2)
    pd.testing.assert_frame_equal(with_y.history, without_y.history)
