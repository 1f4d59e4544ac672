"""The critic and the shot noise, which give members their sharp structures."""

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import TINY, quick, trajectory
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from eddycast.data.loading import load_windows
from eddycast.methods.critic import Critic
from eddycast.metrics.structure import flatness
from eddycast.networks.shot_noise import HEIGHT, REACH, ShotNoise
from eddycast.ops.compensated import Compensated
from eddycast.training.budget import Budget
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions
from eddycast.training.status import Status


def peaks(runs, seed):
    """Each run ends with two narrow peaks on a ring, at places that its start does not tell."""
    rng, x = np.random.default_rng(seed), np.arange(64)
    distances = (x - rng.uniform(0, 64, (runs, 2, 1)) + 32) % 64 - 32
    values = np.stack([rng.normal(size=(runs, 1)) + 0 * x, np.exp(-(distances**2)).sum(1)], 1)
    coords = {"time": [0.0, 1.0], "x": ("x", x, {"period": 64})}
    return xr.Dataset({"u": (("sample", "time", "x"), values.astype("f4"))}, coords)


@pytest.mark.parametrize("seed", range(3))
def test_following_the_critic_turns_noise_into_rare_peaks(seed):
    torch.manual_seed(seed)
    states = peaks(16, seed).u.values[:, 1:]
    truth, noise = Compensated.of(states), 0.2 * torch.randn(2, *states.shape)
    critic, members = Critic(truth, torch.float32), noise.clone().requires_grad_()
    optimizers = critic.optimizer(), torch.optim.Adam([members], 0.01)
    for _ in range(200):
        critic(truth, torch.ones(1, 1), members - truth.value, 1.0).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    before, after, wanted = (
        np.median(flatness(np.diff(x.detach().numpy().reshape(-1, 64), 2)))
        for x in (noise, members, truth.value)
    )
    assert before < 0.25 * wanted
    assert after == pytest.approx(wanted, rel=0.5)


@given(st.lists(st.tuples(st.integers(2, 14), st.booleans()), min_size=1, max_size=2), st.data())
def test_shot_noise_is_a_convolution_of_its_events(axes, data):
    torch.manual_seed(data.draw(st.integers(0, 9)))
    shape, periodic = zip(*axes, strict=True)
    shots = ShotNoise(2, periodic)
    shots.free.data.normal_()
    sizes = torch.randn(1, 2, *shape)
    # At such a rate every event happens.
    found = shots(torch.cat([sizes, torch.full_like(sizes, 50)], 1), torch.zeros(1, 1, *shape))
    side = 2 * REACH + 1
    patterns = shots._patterns([side] * len(shape)).detach().numpy()
    patterns = np.fft.fftshift(patterns, axes=tuple(range(2, patterns.ndim)))
    for field in range(2):
        expected = 0
        for events, pattern in zip(sizes[0].numpy(), patterns[field], strict=True):
            for axis, wraps in enumerate(periodic):
                edges = [(REACH * (i == axis),) * 2 for i in range(len(shape))]
                events = np.pad(events, edges, "wrap" if wraps else "constant")
            expected += ndimage.convolve(events, pattern)[(slice(REACH, -REACH),) * len(shape)]
        np.testing.assert_allclose(found[0, field].detach(), HEIGHT * expected, atol=1e-3)


def gradient_of(states, errors, unit=1.0):
    torch.manual_seed(0)
    truth, errors = Compensated.of(states), errors.clone().requires_grad_()
    critic = Critic(truth, torch.float32)
    term = critic(truth, torch.full((2, *[1] * (states.ndim - 2)), unit), errors, 1.0)
    term.backward()
    assert term == 0
    assert all(x.grad.isfinite().all() and x.grad.any() for x in critic.parameters())
    return errors.grad


@pytest.mark.parametrize("shape", [(9,), (3, 12), (4, 5, 9)])
@pytest.mark.parametrize(("unit", "offset"), [(1e-25, 0.0), (1e25, 0.0), (1e-3, 1e5)])
def test_the_critic_does_not_depend_on_units(shape, unit, offset):
    rng = np.random.default_rng(0)
    states = rng.normal(size=(4, 2, *shape))
    states[:, 1, ..., 0] = np.nan
    errors = torch.from_numpy(rng.normal(size=(2, *states.shape)) * ~np.isnan(states)).float()
    expected, found = gradient_of(states, errors), gradient_of(offset + unit * states, errors, unit)
    assert (found - expected).norm() < 0.01 * expected.norm()


def test_members_that_are_nearly_exact_are_left_alone():
    states, errors = np.random.default_rng(0).normal(size=(4, 2, 16)), torch.randn(2, 4, 2, 16)
    assert gradient_of(states, 0.01 * errors).norm() < 0.01 * gradient_of(states, errors).norm()


@pytest.mark.parametrize(
    ("data", "changes", "expected"),
    [
        (peaks(8, 0), {}, True),
        (peaks(8, 0), {"method": "rectified"}, False),
        (trajectory(), {}, False),
        (trajectory().isel(time=np.arange(12)) * np.resize([1, -1], 12)[:, None, None], {}, True),
    ],
)
def test_only_long_steps_of_one_step_get_a_critic_and_shot_noise(data, changes, expected):
    options = TrainOptions.parse(TINY | changes | {"steps": 1})
    model = Trainer(load_windows(data, options), options).model
    assert (model.critic is not None, model.network.shots is not None) == (expected, expected)


def test_a_model_file_holds_no_critic():
    assert not [name for name in quick(peaks(8, 0)).model.state_dict() if "critic" in name]


@pytest.mark.parametrize(("tolerance", "best"), [(1.0, 100), (1.08, 200)])
def test_beside_a_critic_only_a_clear_rise_of_the_loss_keeps_old_weights(tolerance, best):
    losses = [(50, 1.3), (100, 1.0), (200, 1.05), (300, 1.2)]
    status = Status(Budget(300, 300, None), validation_losses=losses, tolerance=tolerance)
    assert status.best == best
