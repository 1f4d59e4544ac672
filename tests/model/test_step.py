"""The model's step and rollout, and a network of the user's own."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from helpers import TINY, quick, same_weights, trajectory
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import eddycast as ec
from eddycast.data.dataset import WindowDataset
from eddycast.data.options import StartOptions
from eddycast.data.starts import choose_starts
from eddycast.model.surrogate import Surrogate
from eddycast.ops.compensated import Compensated


def batch_of(surrogate, data, rollout):
    seen, options = surrogate.statistics, StartOptions(start="1", rollout=rollout)
    starts = choose_starts(data, surrogate.model.schema, options, seen.static, seen.input_mask)
    return WindowDataset(starts.windows).batch(np.arange(1))


def masked():
    return trajectory(30).where(lambda x: x.x > 0), {"history": 2, "conserved": "u"}


def gas():
    return ec.simulate("richtmyer-meshkov", samples=3, size=8, solver_size=8, snapshots=3), {}


def shear():
    return ec.simulate("shear-layer", samples=3, size=8, snapshots=3), {"method": "rectified"}


@pytest.mark.parametrize("problem", [masked, gas, shear])
def test_a_gradient_flows_through_a_rollout_of_three_steps(problem):
    data, options = problem()
    surrogate = quick(data, steps=6, calibrate=False, **options)
    model, batch = surrogate.model, batch_of(surrogate, data, 3)
    start = batch.history.value.requires_grad_()
    weights = torch.randn(start.shape[2:], generator=torch.Generator().manual_seed(0))

    def outcome():
        torch.manual_seed(0)
        states = [prediction.state.value for prediction in model.rollout(batch)]
        assert len(states) == 3
        return (states[-1].double() * weights).nansum()

    outcome().backward()
    gradients = torch.cat([x.grad.flatten() for x in model.parameters() if x.grad is not None])
    assert gradients.isfinite().all()
    assert gradients.any()
    with torch.no_grad():
        direction = 2e-3 * start.grad / start.grad.abs().max()
        ends = []
        for shift in (direction, -2 * direction):
            start += shift
            ends.append(outcome())
    assert float(ends[0] - ends[1]) == pytest.approx(
        2 * float((start.grad * direction).sum()), 0.05
    )


@given(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9), st.floats(-1, 1))
def test_compensated_sums_keep_twelve_digits(a, b, small):
    a, b = np.array([a]), np.array([b])
    found = (Compensated.of(a + small) + Compensated.of(b) - Compensated.of(a)).numpy()
    assert found == pytest.approx(small + b, abs=1e-12 * (1 + abs(a[0]) + abs(b[0])), rel=0)


@pytest.mark.parametrize("options", [{"linear": False}, {}, {"conserved": "u", "positive": "u"}])
def test_a_small_signal_on_a_large_offset_is_learned_as_it_is_alone(options):
    walk = trajectory(40).astype("f8")
    plain, raised = (
        (quick(data, steps=5, **options).sample(data, members=2, rollout=3).u - offset) / unit
        for offset, unit in ((10, 1), (1e5, 1e-4))
        for data in [offset + unit * walk]
    )
    np.testing.assert_allclose(raised, plain, atol=5e-3)
    assert (plain.diff("time") != 0).all()


def test_other_small_signals_on_one_offset_are_not_taken_for_training_data():
    seen, unseen = (1e5 + 1e-4 * trajectory(seed=seed).astype("f8") for seed in (0, 1))
    model = quick(seen)
    assert [model.sample(x, start=0, members=1).trained_on.item() for x in (seen, unseen)] == [1, 0]


def test_values_that_float32_cannot_hold_are_refused():
    with pytest.raises(ec.InputError, match=r"u is of the order of .*other units"):
        quick(1e40 * trajectory().astype("f8"))


class Padded(nn.Conv2d):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs, 3, padding=1)


class Own(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.norm, self.last = (
            Padded(inputs, 24),
            nn.BatchNorm2d(24),
            Padded(24, outputs),
        )
        self.frozen = nn.Conv2d(24, 24, 1).requires_grad_(False)
        self.unused = nn.Linear(24, 24)
        self.pinned = nn.BatchNorm2d(24)
        self.pinned.running_mean.fill_(-0.5)
        self.register_buffer("shift", torch.rand(24, 1, 1), persistent=False)
        self.gain = 1 + torch.rand(24, 1, 1) / 4
        nn.init.eye_(self.frozen.weight[..., 0, 0])
        nn.init.constant_(self.first.bias, 5)

    def forward(self, x):
        x = self.pinned(self.norm(self.first(x))) * self.gain - self.shift
        return self.last(self.frozen(x).relu())

    def train(self, mode=True):
        super().train(mode)
        self.pinned.eval()
        return self


def test_a_network_with_batch_norm_and_frozen_and_unused_weights(tmp_path, signal_at):
    data = xr.concat([trajectory(4, seed=seed) for seed in range(12)], "run")
    data["u"] = data.u.isel(time=0) * (-1) ** data.time
    path, options = tmp_path / "m.safetensors", {"network": Own, "steps": 60, "progress": False}
    trained = ec.train(data, **options)
    own = trained.model.network.module
    assert own.frozen.weight[..., 0, 0].equal(torch.eye(24))
    assert (own.pinned.running_mean == -0.5).all()
    assert own.norm.running_mean.mean() == pytest.approx(5, abs=0.2)
    drawn = trained.sample(data, members=4)
    assert abs(drawn.u.mean("member").values[:, 0] + data.u.isel(time=0).values).mean() < 0.3

    signal_at(25, 15)
    with pytest.raises(KeyboardInterrupt):
        ec.train(data, output=path, **options)
    assert same_weights(ec.train(data, output=path, resume=True, **options), trained)
    xr.testing.assert_equal(Surrogate.load(path, Own).sample(data, members=4), drawn)
    xr.testing.assert_allclose(trained.sample(data, members=4, batch_size=1), drawn, atol=1e-4)
    assert ec.inspect(path)["network"] == {"name": "custom"}
    with pytest.raises(ec.InputError, match=r"ec.load\(path, network=build\)"):
        ec.load(path)
    with pytest.raises(ec.InputError, match="trained with another network"):
        Surrogate.load(path, Padded)


def test_a_model_says_what_it_is():
    text = repr(quick(trajectory()))
    assert text.startswith(
        "<eddycast one-step model: u -> u on y 6 × x 8, 1 stored step ahead; unet"
    )
    assert text.endswith("trained for 2 steps>")


def test_the_log_opens_in_pandas_and_survives_a_resume(tmp_path, signal_at):
    data, path = trajectory(40), tmp_path / "m.safetensors"
    signal_at(25, 15)
    with pytest.raises(KeyboardInterrupt):
        ec.train(data, output=path, steps=55, calibrate=False, **TINY)
    assert pd.read_csv(f"{path}.log.csv").step.tolist() == [10, 20]
    model = ec.train(data, output=path, resume=True)
    record = model.training
    log = pd.read_csv(f"{path}.log.csv", index_col="step")
    assert log.index.tolist() == [10, 20, 30, 40, 50, 55]
    assert log.validation_loss.dropna().to_dict() == pytest.approx(
        dict(record["validation_losses"]), 1e-5
    )
    held = ec.evaluate(model.sample(data, start="35:39", members=64), data, details=False)["mean"]
    for key in ("crps", "rmse", "spread"):
        assert log[f"validation_u_{key}"][record["kept_step"]] == pytest.approx(held[key], rel=0.2)
    (tmp_path / "notes.csv").write_text("mine")
    with pytest.raises(ec.InputError, match="no training log"):
        quick(data, log=str(tmp_path / "notes.csv"))
