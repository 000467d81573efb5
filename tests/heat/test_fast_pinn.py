import numpy as np
import pandas as pd
import pytest

from helpers.heat import HEAT, Equation, Parameter, rod_readings, rod_temperature
from helpers.heat.fast_pinn import train_fast_pinn
from helpers.heat.pinn_training import CACHE_BYTES, Stage, solve_blocks

COLD_ENDS = {0.0: 0.0, 1.0: 0.0}
POSITIVE = {"bounds": (1e-9, 1e3), "transform": "log"}


def simulate_readings(solution, positions, times, noise=0.0):
    x, t = (axis.ravel() for axis in np.meshgrid(positions, times, indexing="ij"))
    value = np.random.default_rng(0).normal(solution(x, t), noise)
    return pd.DataFrame({"x": x, "t": t, "value": value})


def compute_burgers_residual(jet, x, t, p):
    return jet.u_t + jet.u * jet.u_x - p["viscosity"] * jet.u_xx


BURGERS = Equation((Parameter("viscosity", start=(0.01, 1), **POSITIVE),), compute_burgers_residual)


@pytest.mark.parametrize("ends", [COLD_ENDS, {0.0: 0.0}, {1.0: 0.0}, None])
def test_the_jet_and_the_jacobian_match_finite_differences(ends):
    readings = rod_readings(0.05).assign(sigma=np.linspace(1, 2, 105))
    pinn = train_fast_pinn(
        readings,
        ends=ends,
        equation=BURGERS,
        stages=[Stage(3, 0, 2)],
        width=5,
        points=16,
        windows=2,
    )
    x, t, h = np.array([0.2, 0.7]), np.array([0.1, 0.8]), 1e-4
    left, u, right, early, late = (
        pinn.compute_scaled_jet(x + dx, t + dt)[0]
        for dx, dt in [(-h, 0), (0, 0), (h, 0), (0, -h), (0, h)]
    )
    slopes = [(right - left) / (2 * h), (right - 2 * u + left) / h**2, (late - early) / (2 * h)]
    np.testing.assert_allclose(pinn.compute_scaled_jet(x, t)[1:], slopes, rtol=1e-5, atol=1e-6)

    def compute_last_errors(vector):
        iterate = np.array([np.append(pinn.weights[0], vector[-1]), vector])
        return pinn.problem.compute_errors(pinn.problem.evaluate_iterate(iterate))[1, : 16 + 50]

    vector = pinn.state.iterate[1]
    steps = 1e-5 * np.eye(len(vector))
    columns = [
        (compute_last_errors(vector + n) - compute_last_errors(vector - n)) / 2e-5 for n in steps
    ]
    np.testing.assert_allclose(pinn.jacobians()[1].T, columns, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("windows", [1, 2])
@pytest.mark.parametrize("bound_sign", [0, 1, -1])
def test_the_block_solve_matches_a_dense_one(windows, bound_sign):
    rng = np.random.default_rng(0)
    jacobians = rng.normal(size=(windows, 6, 9))  # four weights of their own, and two unknowns
    ridges, slope = np.array([0.3, 0.3, 0.3, 0.3, 0.1, 2]), rng.normal(size=(windows, 6))
    grams = jacobians @ jacobians.mT
    indices = [[*range(2 + 4 * n, 6 + 4 * n), 0, 1] for n in range(windows)]
    embedding = np.eye(2 + 4 * windows)[indices]  # from one long vector to the windows' rows
    dense = (embedding.mT @ (grams + np.diag(ridges)) @ embedding).sum(axis=0)
    dense_rhs = np.einsum("wrv,wr->v", embedding, slope)
    expected = np.linalg.solve(dense, dense_rhs)
    if bound_sign * expected[0] < 0:
        expected = np.append(0, np.linalg.solve(dense[1:, 1:], dense_rhs[1:]))
    factors = np.linalg.cholesky(grams + np.diag(ridges)).mT.copy()
    step = solve_blocks(factors, slope, np.array([bound_sign, 0.0]), np.ones(2, dtype=bool))
    np.testing.assert_allclose(step, embedding @ expected, atol=1e-12)


@pytest.mark.parametrize("known", [{}, {"loss": 0.3}, {"ambient": 7}, {"diffusivity": 2}])
def test_the_residual_receives_the_unknowns_in_the_units_of_the_readings(known):
    received = {}

    def compute_residual(jet, x, t, p):
        received.update({name: value[0, 0] for name, value in p.items()})
        return HEAT.residual(jet, x, t, p) - p["source"]

    source = Parameter("source", (0, 50), (1, 5), transform="square")
    equation = Equation((*HEAT.parameters, source), compute_residual)
    readings = rod_readings(0.05) * [3, 5, 7] + [1, 2, 20]
    pinn = train_fast_pinn(readings, equation=equation, known=known, stages=[Stage(1, 0, 2)])
    pinn.jacobians()
    assert received == pytest.approx(pinn.unknowns, rel=1e-12)


def test_the_default_schedule_reaches_a_tenth_of_a_per_cent_in_a_dozen_steps():
    pinns = [
        train_fast_pinn(rod_readings(), ends=COLD_ENDS, start=1, seed=seed) for seed in range(7)
    ]
    errors = np.array([abs(pinn.history["diffusivity"][[12, 20]] / 0.1 - 1) for pinn in pinns])
    assert np.median(errors[:, 0]) < 1e-3 and errors[:, 1].max() < 1e-3
    assert np.median([len(pinn.history) for pinn in pinns]) < 60  # it does not polish for ever
    assert pinns[0].history.groupby("stage")["loss"].is_monotonic_decreasing.all()


@pytest.mark.parametrize("start", [1e-4, 30])
def test_steps_of_limited_length_come_in_from_a_far_start(start):
    path = train_fast_pinn(rod_readings(), ends=COLD_ENDS, start=start).history["diffusivity"]
    assert np.abs(np.diff(np.log([start, *path]))).max() == pytest.approx(1)
    assert path.iloc[-1] == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize("points", [50, 700])
def test_a_step_is_the_same_for_jacobians_inside_and_outside_the_cache(points):
    start, pinn = (
        train_fast_pinn(rod_readings(), ends=COLD_ENDS, stages=[Stage(1, 0, steps)], points=points)
        for steps in (0, 1)
    )
    problem, iterate, (jacobian,) = start.problem, start.state.iterate, start.jacobians()
    errors = problem.compute_errors(problem.evaluate_iterate(iterate))[0]
    matrix = jacobian.T @ jacobian + start.state.damping * np.eye(106)
    step = -np.linalg.solve(matrix, errors @ jacobian)
    probe_errors = problem.compute_errors(problem.evaluate_iterate(iterate + 0.1 * step))[0]
    step -= (
        np.linalg.solve(matrix, (probe_errors - errors - 0.1 * jacobian @ step) @ jacobian) * 100
    )
    assert (jacobian.nbytes > CACHE_BYTES) == (points == 700)
    np.testing.assert_allclose(pinn.weights - start.weights, [step[:-1]], atol=1e-8)


def test_windows_divide_the_times_as_array_split_does():
    for windows in (1, 4, 21):
        pinn = train_fast_pinn(rod_readings(), stages=[Stage(1, 0, 0)], windows=windows)
        parts = np.array_split(np.arange(21) / 20, windows)
        assert pinn.problem.periods == [(part[0], part[-1]) for part in parts]
        assert list(pinn.problem.is_reading.sum(axis=1)) == [5 * len(part) for part in parts]


def test_a_plain_table_is_validated_like_any_other():
    readings = rod_readings(0.05)
    plain, annotated = map(train_fast_pinn, [readings, readings.assign(site="A")])
    pd.testing.assert_frame_equal(plain.history, annotated.history, check_exact=True)
    with pytest.raises(ValueError, match="not a finite number"):
        train_fast_pinn(readings.assign(value=np.inf))
    with pytest.raises(ValueError, match="empty"):
        train_fast_pinn(readings[:0])


def test_a_stage_minimises_the_loss_that_it_describes():
    readings = rod_readings(0.05)
    pinn = train_fast_pinn(
        readings, ends=COLD_ENDS, start=0.2, stages=[Stage(30, 0.01, 5)], points=50
    )
    u, (x, t), h = pinn.temperature, pinn.points, 1e-4
    u_t, u_xx = (
        (u(x, t + h) - u(x, t - h)) / (2 * h),
        (u(x + h, t) - 2 * u(x, t) + u(x - h, t)) / h**2,
    )
    residuals = (u_t - pinn.diffusivity * u_xx) / (1 + 0.2)
    squares = np.sum((u(readings.x, readings.t) - readings.value) ** 2) + 30 * np.mean(residuals**2)
    loss = squares / np.mean(readings.value**2) + 0.01 * np.sum(pinn.weights**2)
    assert (len(x), len(pinn.history)) == (50, 5)
    assert pinn.history["loss"].iloc[-1] == pytest.approx(loss, rel=1e-5)


def test_temperature_is_in_the_units_of_the_readings():
    def compute_temperature(x, t):
        return 20 + 0.1 * (x - 5) + 30 * rod_temperature((x - 5) / 200, (t - 60) / 300)

    readings = simulate_readings(
        compute_temperature, np.linspace(25, 185, 5), np.linspace(60, 360, 21)
    )
    pinn = train_fast_pinn(readings, ends={5: 20, 205: 40}, windows=2)
    x, t = np.linspace(5, 205, 9)[:, None], np.array([100, 200, 300])
    np.testing.assert_allclose(pinn.temperature(x, t), compute_temperature(x, t), atol=0.1)
    assert pinn.diffusivity == pytest.approx(0.1 * 200**2 / 300, rel=1e-3)


def test_burgers_viscosity_from_a_travelling_shock():
    def compute_shock(x, t):
        return 3 - 2 * np.tanh(2 * (x - 3 * t - 1) / (2 * 0.3))

    readings = simulate_readings(
        compute_shock, np.linspace(0, 5, 15), np.linspace(0, 1, 21), noise=0.01
    )
    unknowns = train_fast_pinn(readings, equation=BURGERS).unknowns
    assert unknowns == pytest.approx({"viscosity": 0.3}, rel=0.02)


def test_a_reaction_rate_from_a_travelling_wave_of_the_fisher_equation():
    def compute_residual(jet, x, t, p):
        return jet.u_t - p["diffusivity"] * jet.u_xx - p["rate"] * jet.u * (1 - jet.u / 500)

    def compute_wave(x, t):
        return 500 / (1 + np.exp(np.sqrt(0.2 / (6 * 4)) * x - 5 * 0.2 * t / 6)) ** 2

    rate = Parameter("rate", (-10, 10), (0, 0.1))
    readings = simulate_readings(
        compute_wave, np.linspace(-30, 60, 12), np.linspace(0, 20, 21), noise=0.2
    )
    pinn = train_fast_pinn(
        readings, equation=Equation((HEAT.parameters[0], rate), compute_residual)
    )
    assert pinn.unknowns == pytest.approx({"diffusivity": 4, "rate": 0.2}, rel=0.03)


def test_a_diffusivity_that_varies_with_depth():
    def compute_residual(jet, x, t, p):
        stretch = 1 + p["slope"] * x
        return jet.u_t - p["surface"] * stretch * (stretch * jet.u_xx + 2 * p["slope"] * jet.u_x)

    def compute_wave(x, t, omega=2 * np.pi / 86_400):
        power = -0.5 - np.sqrt(0.25 + 1j * omega / (4e-7 * 2**2))
        return 10 + 5 * ((1 + 2 * x) ** power * np.exp(1j * omega * t)).real

    unknowns = (
        Parameter("surface", start=(1e-7, 1e-5), **POSITIVE),
        Parameter("slope", (-3, 9), (-1, 1)),
    )
    readings = simulate_readings(
        compute_wave, np.linspace(0, 0.3, 7), np.arange(0, 86_400, 1800), noise=0.005
    )
    pinn = train_fast_pinn(readings, equation=Equation(unknowns, compute_residual), windows=2)
    assert pinn.unknowns == pytest.approx({"surface": 4e-7, "slope": 2}, rel=0.02)


def test_an_unknown_stops_at_its_bound_and_the_others_adapt():
    def compute_temperature(x, t):
        return rod_temperature(x, t) * np.exp(0.3 * t)

    readings = simulate_readings(
        compute_temperature, np.linspace(0.1, 0.9, 5), np.linspace(0, 1, 21), noise=0.01
    )
    pinn = train_fast_pinn(
        readings, ends=COLD_ENDS, equation=HEAT, known={"speed": 0, "ambient": 0}
    )
    assert 0 <= pinn.unknowns["loss"] < 1e-5
    assert pinn.diffusivity == pytest.approx(
        train_fast_pinn(readings, ends=COLD_ENDS).diffusivity, 0.01
    )


def test_a_seed_fixes_the_training():
    first, again, other = (train_fast_pinn(rod_readings(0.05), seed=seed) for seed in (4, 4, 5))
    pd.testing.assert_frame_equal(first.history, again.history, check_exact=True)
    assert first.diffusivity != other.diffusivity


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"equation": compute_burgers_residual}, "`equation`"),
        ({"equation": Equation(BURGERS.parameters, lambda jet, *_: np.log(-abs(jet.u)))}, "finite"),
        ({"equation": Equation(BURGERS.parameters, lambda *_: 0.0)}, "each point"),
        ({"stages": Stage(1, 0, 1)}, "`stages`"),
        ({"stages": [(1, 0, 1)]}, "`stages`"),
        ({"known": {"diffusivity": 0.1}}, "at least one"),
        ({"known": {"loss": 0}}, "'loss'"),
        ({"width": 2.5}, "`width`"),
        ({"points": 0}, "`points`"),
        ({"windows": 22}, "`windows`"),
        ({"start": -1}, "`start`"),
        ({"start": "0.1"}, "`start`"),
        ({"seed": None}, "`seed`"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        train_fast_pinn(rod_readings(), **options)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(("1", 0, 1), "physics"), ((1, -1, 1), "decay"), ((1, 0, 0.5), "steps")],
)
def test_a_bad_stage_names_its_cause(arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Stage(*arguments)
