import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from eddycast.solvers.euler.batched import BatchedEuler
from eddycast.solvers.euler.compiled import CompiledEuler
from eddycast.solvers.euler.formulas import conserved
from eddycast.solvers.marching import BlowUp, march


def batched(states, boundary):
    return BatchedEuler(states, boundary, torch.device("cpu"))


both_paths = pytest.mark.parametrize("path", [CompiledEuler, batched])


def gas(*primitive):
    return np.stack(conserved(np.broadcast_arrays(*primitive))).astype("f4")[None]


def advance(path, states, boundary, time):
    return next(march(path(states, boundary), np.full((len(states), 1), time)))


def rough_gas(rows, columns, seed=0):
    rho, ux, uy, p = np.random.default_rng(seed).uniform(1, 2, (4, rows, columns))
    return gas(rho, 2 * ux - 3, 6 * uy - 8, p)


def exact_sod(speed):
    """(rho, u, p) at x / t = `speed`: a rarefaction, a contact and a shock."""
    sound = math.sqrt(1.4)

    def behind_fan(p):
        return 5 * sound * (1 - p ** (1 / 7))

    def behind_shock(p):
        return (p - 0.1) * math.sqrt(2 / (2.4 * 0.125) / (p + 0.1 / 6))

    p = brentq(lambda p: behind_fan(p) - behind_shock(p), 0.1, 1)
    u, shocked = behind_fan(p), 0.125 * (p / 0.1 + 1 / 6) / (p / 0.6 + 1)
    assert (p, u) == pytest.approx((0.30313, 0.92745), abs=1e-5)
    fan = np.clip((sound + speed) / 1.2, 0, u)
    cooled = 1 - 0.2 * fan / sound
    ahead = speed > u * shocked / (shocked - 0.125)
    rho = np.where(speed < u, cooled**5, shocked)
    return np.where(ahead, 0.125, rho), np.where(ahead, 0, fan), np.where(ahead, 0.1, cooled**7)


@both_paths
@pytest.mark.parametrize("drift", [0, 1.5, -2.5])
def test_sods_shock_tube_also_in_supersonic_frames(path, drift):
    x = (np.arange(400)[None] + 0.5) / 400 - 0.5
    start = gas(np.where(x < 0, 1, 0.125), drift, 0.0, np.where(x < 0, 1, 0.1))
    rho, u, p = exact_sod(x / 0.12 - drift)
    exact = gas(rho, u + drift, 0.0, p)
    error = np.abs(advance(path, start, "open", 0.12) - exact).mean(axis=(0, 2, 3))
    assert (error <= 0.005 * np.abs(exact).max(axis=(0, 2, 3))).all()


@both_paths
def test_a_smooth_wave_converges_at_second_order(path):
    def error(size):
        x = (np.arange(size) + 0.5) / size

        def wave(time):
            return gas(1 + 0.2 * np.sin(2 * np.pi * (x + x[:, None] - 0.5 * time)), 1.0, -0.5, 1.0)

        return np.abs(advance(path, wave(0), "periodic", 0.2) - wave(0.2)).mean()

    assert math.log2(error(64) / error(128)) == pytest.approx(2, abs=0.2)


@both_paths
def test_a_contact_at_rest_stays_sharp(path):
    start = gas(np.where(np.arange(20) < 7, 10, 1)[:, None] * np.ones(9), 0.0, 0.0, 1.0)
    np.testing.assert_allclose(advance(path, start, "periodic", 1.0), start, atol=1e-5)


@both_paths
def test_a_shock_leaves_through_an_open_boundary(path):
    behind, ahead = (3.86859, 11.2536, 0.0, 167.345), (1.0, 0.0, 0.0, 1.0)
    start = gas(
        *(np.where(np.arange(100)[None] < 90, a, b) for a, b in zip(behind, ahead, strict=True))
    )
    end = advance(path, start, "open", 0.1)
    np.testing.assert_allclose(end[0, 0], behind[0], rtol=0.1)
    np.testing.assert_allclose(end[0, 1] / end[0, 0], behind[1], rtol=0.1)


@both_paths
def test_totals_are_conserved_to_rounding(path):
    start = rough_gas(24, 20)
    totals = (
        x.mean(axis=(2, 3), dtype=float) for x in (advance(path, start, "periodic", 0.5), start)
    )
    np.testing.assert_allclose(*totals, atol=1e-6)


@both_paths
def test_x_and_y_are_treated_alike(path):
    def transposed(states):
        return states[:, [0, 2, 1, 3]].swapaxes(2, 3).copy()

    start = rough_gas(13, 13)
    ends = advance(path, transposed(start), "open", 0.1), advance(path, start, "open", 0.1)
    np.testing.assert_allclose(ends[0], transposed(ends[1]), atol=1e-4)


@given(st.integers(1, 20), st.integers(1, 34), st.sampled_from(["periodic", "open"]))
def test_the_two_paths_agree(rows, columns, boundary):
    start = np.concatenate([rough_gas(rows, columns, seed) for seed in range(2)])
    ends = (advance(path, start, boundary, 0.05) for path in (CompiledEuler, batched))
    np.testing.assert_allclose(*ends, atol=2e-4)


@both_paths
@pytest.mark.parametrize(
    ("channel", "value"), [(0, -1), (0, 0), (3, 0.1), (2, np.nan), (3, np.inf)]
)
def test_a_state_that_is_not_physical_is_named(path, channel, value):
    start = np.concatenate([gas(np.ones((9, 11)), 1.0, 0.0, 1.0)] * 3)
    start[2, channel, 8, 10] = value
    with pytest.raises(BlowUp, match=r"sample 2 .* lost positive density or pressure at time 0"):
        advance(path, start, "open", 0.1)
