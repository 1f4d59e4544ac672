import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eddycast.solvers.marching import BlowUp, march
from eddycast.solvers.simd import LANES, aligned_zeros
from eddycast.solvers.spectral.batched import BatchedSpectral
from eddycast.solvers.spectral.compiled import CompiledSpectral
from eddycast.solvers.spectral.lane_fft import transform, twiddles
from eddycast.solvers.spectral.modes import truncate


def batched(velocity, viscosity):
    return BatchedSpectral(velocity, viscosity, torch.device("cpu"))


both_paths = pytest.mark.parametrize("path", [CompiledSpectral, batched])


def advance(path, velocity, time, viscosity=0.0):
    count = len(velocity)
    stepper = path(velocity, np.broadcast_to(viscosity, count).astype(float))
    return next(march(stepper, np.broadcast_to(time, count).astype(float)[:, None]))


def grid(size, rank=2):
    """x, y[, z] in radians."""
    return np.meshgrid(*[2 * np.pi * np.arange(size) / size] * rank, indexing="ij")[::-1]


def noise(batch, size, rank):
    return np.random.default_rng(0).normal(size=(batch, rank, *[size] * rank))


def gradient(field, rank):
    """The derivatives along x, y[, z], on a new first axis."""
    axes, size = range(-rank, 0), field.shape[-1]
    k = np.meshgrid(*[2j * np.pi * np.fft.fftfreq(size, 1 / size)] * rank, indexing="ij")[::-1]
    modes = np.fft.fftn(field, axes=axes)
    return np.stack([np.fft.ifftn(factor * modes, axes=axes).real for factor in k])


@given(st.integers(0, 7), st.integers(0, 3))
def test_the_lane_transform_agrees_with_numpy(twos, threes):
    size = 2**twos * 3**threes
    lines = aligned_zeros(2 * size, 2, LANES)
    lines[:size] = np.random.default_rng(size).normal(size=(size, 2, LANES))
    expected = np.fft.fft(lines[:size, 0] + 1j * lines[:size, 1], axis=0)
    found = lines[transform(lines, 0, size, twiddles(size)) :][:size]
    np.testing.assert_allclose(found[:, 0] + 1j * found[:, 1], expected, atol=1e-5 * size**0.5)


@both_paths
@pytest.mark.parametrize(("size", "mode", "viscosity"), [(16, 1, 0.01), (16, 4, 0), (15, 4, 1e-3)])
def test_a_taylor_green_vortex_decays_at_the_exact_rate(path, size, mode, viscosity):
    x, y = (mode * axis for axis in grid(size))
    start = np.stack([np.cos(x) * np.sin(y), -np.sin(x) * np.cos(y)])[None] * 0.4
    rate = viscosity * 8 * (np.pi * mode) ** 2 + 0.05 / size * max(0, 2 * mode**2 - size)
    times = np.linspace(0, 0.7, 21)
    states = march(path(start, np.full(1, float(viscosity))), times[None])
    for time, state in zip(times, states, strict=True):
        np.testing.assert_allclose(state, start * math.exp(-time * rate), atol=1e-5)


@both_paths
@pytest.mark.parametrize("rank", [2, 3])
def test_the_rate_is_the_projected_advection(path, rank):
    # So few modes that their products neither alias nor meet the spectral viscosity.
    x, y, *z = grid(16, rank)
    waves = [np.sin(y) + np.cos(2 * x + y + sum(z)), np.sin(2 * x - sum(z)), np.cos(x - y + sum(z))]
    start = advance(path, np.stack(waves[:rank])[None], 0).astype(float)
    expected = advance(
        path, -np.einsum("j...,ji...->i...", start[0], gradient(start[0], rank))[None], 0
    )
    assert np.abs(expected).max() > 1
    found = (advance(path, start, 3e-4) - start) / 3e-4
    np.testing.assert_allclose(found, expected, atol=0.005 * np.abs(expected).max())


@both_paths
@pytest.mark.parametrize("rank", [2, 3])
def test_projection_removes_a_gradient_and_the_mean_and_nothing_else(path, rank):
    potential = truncate(noise(1, 9, rank)[0, 0], 9, rank)
    slopes = gradient(potential, rank)
    swirl = np.zeros_like(slopes)
    swirl[0], swirl[-1] = slopes[-1], -slopes[0]
    np.testing.assert_allclose(advance(path, (swirl + slopes + 3)[None], 0)[0], swirl, atol=1e-4)


@both_paths
@pytest.mark.parametrize("rank", [2, 3])
def test_divergence_and_mean_stay_zero(path, rank):
    end = advance(path, noise(1, 12, rank), 0.3)[0].astype(float)
    slopes = gradient(end, rank)
    assert np.abs(np.trace(slopes)).max() < 1e-6 * np.abs(slopes).max()
    assert np.abs(end.reshape(rank, -1).mean(1)).max() < 1e-7


def test_time_stepping_is_third_order():
    def end(steps):
        times = np.linspace(0, 0.05, steps + 1)[None]
        return list(march(batched(noise(1, 16, 2), np.zeros(1)), times))[-1]

    errors = [np.linalg.norm(end(steps) - end(200)) for steps in (10, 20)]
    assert math.log2(errors[0] / errors[1]) == pytest.approx(3, abs=0.2)


@both_paths
@pytest.mark.parametrize("rank", [2, 3])
def test_energy_is_lost_to_the_damping_alone(path, rank):
    """Aliasing would break this budget."""
    times = np.linspace(0, 0.2, 201)
    states = np.concatenate(list(march(path(noise(1, 12, rank), np.full(1, 1e-4)), times[None])))
    energy = np.abs(np.fft.fftn(states.astype(float), axes=range(-rank, 0))) ** 2
    squared = sum(np.meshgrid(*[np.fft.fftfreq(12, 1 / 12) ** 2] * rank))
    rate = 1e-4 * 4 * np.pi**2 * squared + 0.05 / 12 * np.maximum(squared - 12, 0)
    lost = np.trapezoid((2 * rate * energy).reshape(len(times), -1).sum(1), times)
    assert energy[0].sum() - energy[-1].sum() == pytest.approx(lost, rel=2e-3)


@given(st.integers(8, 21), st.sampled_from([2, 3]), st.integers(1, 3))
def test_the_two_paths_agree(size, rank, batch):
    start, viscosity = noise(batch, size, rank), [0, 1e-3, 1e-1][:batch]
    ends = (
        advance(path, start, [0.03, 0.01, 0.02][:batch], viscosity)
        for path in (CompiledSpectral, batched)
    )
    np.testing.assert_allclose(*ends, atol=2e-5)


def test_a_sample_is_bit_for_bit_the_same_in_any_batch():
    start = (noise(8, 16, 2) * np.arange(1, 9).reshape(8, 1, 1, 1)).astype("f4")
    together = advance(CompiledSpectral, start, 0.2)
    np.testing.assert_array_equal(together[[3]], advance(CompiledSpectral, start[[3]], 0.2))


@both_paths
@pytest.mark.parametrize("value", [np.nan, 1e30])
def test_an_unusable_sample_is_named(path, value):
    start = noise(3, 8, 2).astype("f4")
    start[1, 0, 2, 2] = value
    with pytest.raises(BlowUp, match=r"sample 1 .* blew up at time 0"):
        advance(path, start, 0.1)


def test_truncation_keeps_resolved_waves_and_drops_the_rest():
    (x, y), (coarse_x, coarse_y) = grid(32), grid(8)
    field = np.sin(3 * x - 2 * y) + np.cos(4 * x) + np.sin(9 * y)
    np.testing.assert_allclose(
        truncate(field, 8, 2), np.sin(3 * coarse_x - 2 * coarse_y), atol=1e-9
    )
