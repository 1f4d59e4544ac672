import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from torchdiffeq import odeint

import eddycast as ec
from eddycast.integrators import SAMPLERS, integrate, power_times
from eddycast.integrators.curvature import Curvature
from eddycast.integrators.dormand_prince import Dopri5
from eddycast.methods.base import ODE_SAMPLERS

ONE = torch.ones(1, dtype=torch.float64)
STARTS = torch.tensor([[1.0, 0.0], [0.3, -2.0], [-1.5, 0.5]], dtype=torch.float64)
RATES = torch.tensor([0.5, 3.0, 9.0], dtype=torch.float64)


def swirl(x, tau, rates=RATES):
    """Nonlinear and not autonomous, so that every condition on a tableau matters."""
    turned = torch.stack([-x[:, 1], x[:, 0].sin()], 1)
    return (rates * (1 + tau))[:, None] * turned + (3 * tau).cos()[:, None]


def torchdiffeqs(times, **options):
    grid = torch.tensor(times, dtype=torch.float64)
    return odeint(lambda tau, x: swirl(x, tau.expand(3)), STARTS, grid, **options)[-1]


def scipys(end, rates=RATES):
    def velocity(tau, x):
        return swirl(torch.tensor(x).view(3, 2), tau * torch.ones(3).double(), rates).flatten()

    solved = solve_ivp(velocity, (0, end), STARTS.flatten(), "DOP853", rtol=1e-13, atol=1e-13)
    return torch.tensor(solved.y[:, -1]).view(3, 2)


@pytest.fixture(scope="module")
def exact():
    return scipys(1)


@pytest.mark.parametrize(("steps", "expected"), [(1, 2), (4, 2.44140625), (8, 2.56578451)])
def test_euler_takes_the_steps_that_it_is_asked_for(steps, expected):
    solution = integrate(lambda x, tau: x, ONE, power_times(steps), SAMPLERS["euler"])
    assert float(solution.x) == pytest.approx(expected)
    assert solution.calls == steps


@pytest.mark.parametrize("power", [1, 1.5])
@pytest.mark.parametrize("name", [name for name in SAMPLERS if name != "dopri5"])
def test_every_scheme_has_its_declared_order(name, power):
    sampler, rates = SAMPLERS[name], RATES / 8
    exact = scipys(1, rates)

    def error(steps):
        times = power_times(steps, power, power)
        end = integrate(swirl, STARTS, times, sampler, rates, noise=lambda x, tau: 0 * x)
        return (end.x - exact).norm()

    assert math.log2(error(64) / error(128)) == pytest.approx(sampler.order, abs=0.15)


def test_one_step_of_dopri5_errs_at_sixth_order():
    def error(size):
        end = integrate(swirl, STARTS, [0, size], Dopri5(atol=1e9), RATES)
        assert end.calls == 7
        return (end.x - scipys(size)).norm()

    assert math.log2(error(0.008) / error(0.004)) == pytest.approx(Dopri5.order + 1, abs=0.15)


def test_euler_maruyama_has_weak_order_one():
    """For dx = -x dtau + √2 dW the variance is the sum of the squared answers to single kicks."""

    def error(steps):
        kicks = iter(math.sqrt(2) * torch.eye(steps, dtype=torch.float64))
        end = integrate(
            lambda x, tau: -x,
            torch.zeros(steps, dtype=torch.float64),
            power_times(steps),
            SAMPLERS["euler-maruyama"],
            noise=lambda x, tau: next(kicks),
        )
        return abs(end.x.square().sum() - (1 - math.exp(-2)))

    assert math.log2(error(64) / error(128)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("euler", "euler"), ("midpoint", "midpoint"), ("heun", "heun2"), ("rk4", "rk4")],
)
def test_fixed_steps_agree_with_torchdiffeq(ours, theirs):
    times = power_times(11, 1.3, 1.5)
    found = integrate(swirl, STARTS, times, SAMPLERS[ours], RATES).x
    torch.testing.assert_close(found, torchdiffeqs(times, method=theirs), rtol=0, atol=1e-12)


@pytest.mark.parametrize("tolerance", [1e-4, 1e-8])
def test_dopri5_is_as_accurate_and_as_cheap_as_torchdiffeqs(tolerance, exact):
    sampler = Dopri5(rtol=tolerance, atol=tolerance)
    ours = integrate(swirl, STARTS, power_times(16), sampler, RATES)
    for member in (1, 2):
        calls = []

        def velocity(tau, x, member=member, calls=calls):
            calls.append(tau)
            return swirl(x, tau[None], RATES[[member]])

        span = torch.tensor([0.0, 1.0], dtype=torch.float64)
        theirs = odeint(velocity, STARTS[[member]], span, rtol=tolerance, atol=tolerance)[-1, 0]
        assert (ours.x[member] - exact[member]).norm() < 3 * (theirs - exact[member]).norm()
        assert int(ours.member_calls[member]) == pytest.approx(len(calls), rel=0.3)


@pytest.mark.parametrize("name", ODE_SAMPLERS)
@given(steps=st.integers(1, 12))
def test_a_member_goes_its_own_way_and_its_calls_are_counted(name, steps):
    seen = []

    def velocity(x, tau, members):
        seen.extend(members.tolist())
        assert ((tau >= 0) & (tau <= 1 + 1e-12)).all()
        return swirl(x, tau, RATES[members])

    times, sampler = power_times(steps), SAMPLERS[name]
    together = integrate(velocity, STARTS, times, sampler, torch.arange(3))
    assert together.member_calls.tolist() == np.bincount(seen).tolist()
    assert together.calls == len(seen) / 3
    alone = integrate(swirl, STARTS[1:2], times, sampler, RATES[1:2])
    torch.testing.assert_close(alone.x[0], together.x[1])


@pytest.mark.parametrize("name", ["dopri5", "curvature"])
def test_a_bent_path_gets_more_calls(name):
    calls = integrate(swirl, STARTS, power_times(8), SAMPLERS[name], RATES).member_calls
    assert calls[0] < calls[1] < calls[2]


@pytest.mark.parametrize("name", ODE_SAMPLERS)
@pytest.mark.parametrize("value", [0.0, 2.0, math.nan, math.inf])
def test_a_still_straight_or_broken_path_arrives(name, value):
    end = integrate(lambda x, tau: 0 * x + value, STARTS, power_times(4), SAMPLERS[name])
    if math.isfinite(value):
        torch.testing.assert_close(end.x, STARTS + value)
    else:
        assert not end.x.isfinite().any()


def test_curvature_follows_equations_5_to_7():
    """The velocity jumps from 4 to 8 after the start, so the steps can be worked out on paper.

    tau    trend (Eq. 5)    step (Eq. 7)                 velocity used (Eq. 6)
    0      4                1 / √(0 + 4) = 1/2           4
    1/2    7                1 / √(8 · 1 + 8) = 1/4       7.8
    3/4    7.75             1 / √10, cut to 1/4          7.95
    """
    sampler = Curvature(
        ema=0.25, alpha=0.2, ortho_filter=False, kappa=8, calibration=(0, 0), adapt=(9, 1),
        limits=(0.01, 9),
    )  # fmt: skip
    visited = []

    def jump(x, tau):
        visited.append(float(tau))
        return torch.full_like(x, 8.0 if tau > 0 else 4.0)

    found = integrate(jump, STARTS[:1], power_times(1), sampler)
    assert visited == pytest.approx([0, 1 / 2, 3 / 4])
    torch.testing.assert_close(found.x, STARTS[:1] + 4 / 2 + 7.8 / 4 + 7.95 / 4)
    assert found.calls == 3


@pytest.mark.parametrize(
    "change",
    [
        {"ema": 0.25}, {"alpha": 0.2}, {"gamma": 2}, {"gate": 0.9}, {"calibration": "0.2,0.9"},
        {"ortho_filter": False}, {"damp": 0.1}, {"kappa": 1}, {"lipschitz": 2},
        {"adapt": (1, 0.9)}, {"adapt": (2, 0.7)}, {"limits": (0.5, 0.6)},
    ],
    ids=str,
)  # fmt: skip
def test_every_knob_of_curvature_acts(change):
    default, changed = (
        integrate(swirl, STARTS, power_times(8), sampler, RATES).x
        for sampler in (Curvature(), Curvature.parse(change))
    )
    assert (default - changed).abs().max() > 1e-4


def test_a_stochastic_scheme_needs_noise():
    with pytest.raises(ec.InputError, match="needs an equation with noise"):
        integrate(swirl, STARTS, power_times(4), SAMPLERS["euler-maruyama"])
