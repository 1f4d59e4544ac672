"""The closed forms of momentum flow, against the paper's Algorithm 1 run many times."""

import numpy as np
import pytest
import torch
from helpers import quick, trajectory
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.integrators import SAMPLERS
from eddycast.methods.chain import Chain
from eddycast.methods.momentum import Momentum
from eddycast.methods.rectified import Rectified
from eddycast.ops.condition import Condition

DATA, DRAWS = 1.7, 100_000
GAMMAS = [[], [0.9], [0.9] * 4, [0.9] * 9, [0.99, 0.9, 0.5, 0.2]]


def simulated(gammas):
    """`(anchor, draw)` and `(segment, draw)`."""
    rng = np.random.default_rng(0)
    beta = 1 / np.cumprod(np.sqrt([1, *gammas])).sum()
    velocities = [beta * (rng.normal(size=DRAWS) - DATA)]
    for gamma in gammas:
        velocities.append(
            gamma**0.5 * velocities[-1] + (1 - gamma) ** 0.5 * beta * rng.normal(size=DRAWS)
        )
    return DATA + np.cumsum([np.zeros(DRAWS), *velocities], axis=0), np.array(velocities)


def regression(wanted, *given):
    """The intercept, the gains and the deviation of what is left."""
    columns = np.column_stack([np.ones(DRAWS), *given])
    fit = np.linalg.lstsq(columns, wanted, rcond=None)[0]
    return [*fit, (wanted - columns @ fit).std()]


@pytest.mark.parametrize("gammas", GAMMAS)
def test_the_marginals_are_those_of_the_chain(gammas):
    chain = Chain(gammas)
    for index, anchor in enumerate(simulated(gammas)[0]):
        share, deviation = chain.marginal(index)
        assert (share * DATA, deviation) == pytest.approx((anchor.mean(), anchor.std()), abs=0.012)
    assert share == pytest.approx(0, abs=1e-12)


def test_the_end_variance_is_the_chains_and_not_that_of_eq_9():
    assert Chain([0.9] * 9).marginal(10)[1] ** 2 == pytest.approx(1.330, abs=5e-4)


@pytest.mark.parametrize("gammas", GAMMAS)
def test_the_samplers_posterior_is_that_of_the_chain(gammas):
    chain, (anchors, velocities) = Chain(gammas), simulated(gammas)
    for segment, velocity in enumerate(velocities):
        law = chain.law(torch.tensor([1 - (segment + 0.7) / chain.count]), segment)
        gain = law.noise_rate / law.noise
        found = torch.cat([(law.data_rate - gain * law.data) * DATA, gain, law.scatter]).tolist()
        fit = regression(-chain.count * velocity, anchors[segment] + 0.7 * velocity)
        assert found == pytest.approx(fit, rel=0.01, abs=0.015)


def net(x, tau, condition):
    return (x + tau[:, None]).sin()


@pytest.mark.parametrize("settings", [{"anchors": 1}, {"anchors": 4, "gamma": 1}])
def test_one_anchor_or_no_decay_is_rectified_flow(settings):
    data = torch.randn(64, 8, dtype=torch.float64)
    results = []
    for method in (Rectified(time_powers=(1, 1)), Momentum(time_powers=(1, 1), **settings)):
        loss = method.loss(net, data, Condition(), np.random.default_rng(0))
        drawn = method.sample(net, data, Condition(), SAMPLERS["heun"], 8)
        results.append((loss, drawn.x, drawn.predicted_mean, drawn.member_calls))
    torch.testing.assert_close(*results)


@given(st.integers(1, 12), st.integers(1, 60), st.floats(0.5, 2), st.floats(0.5, 2))
def test_no_step_crosses_an_anchor(anchors, steps, first, second):
    segments = list(Momentum(anchors=anchors, time_powers=(first, second)).segment_times(steps))
    assert sum(len(times) - 1 for _, times in segments) == max(steps, anchors)
    for segment, times in segments:
        assert [times[0], times[-1]] == pytest.approx(
            1 - np.array([segment + 1, segment]) / anchors
        )
        assert (np.diff(times) > 0).all()


def test_its_flags_reach_the_model(tmp_path):
    path = tmp_path / "m.safetensors"
    quick(trajectory(), method="momentum", anchors=3, gamma="0.99,0.9", output=path)
    assert ec.inspect(path)["method"]["gamma"] == [0.99, 0.9]
    assert ec.load(path).sample(trajectory(), sampler="posterior", steps=3).network_calls == 3
    for options in ({"anchors": 3}, {"method": "momentum", "anchors": 2, "gamma": (0.9, 0.8)}):
        with pytest.raises(ec.InputError, match="anchors"):
            quick(trajectory(), **options)
