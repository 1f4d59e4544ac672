"""Held-out rollouts, the choices that they make, and training on several steps."""

import signal

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import TINY, quick, same_weights, tiny, waves
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.core.errors import Stopped
from eddycast.data.loading import load_windows
from eddycast.io.options import DataOptions
from eddycast.training import loop, normalization, stability
from eddycast.training.budget import Budget
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions
from eddycast.training.rollouts import Rollouts
from eddycast.training.status import Status

SMALL = TINY | {"network": {"widths": (16,), "heads": 1, "embedding": 8}, "calibrate": False}


def counting(runs, frames):
    """Each frame holds its own number, plus 100 for each run before it."""
    values = 100.0 * np.arange(runs)[:, None] + np.arange(frames)
    return xr.Dataset({"u": (("sample", "time", "x"), values[..., None] + np.zeros(4))})


@given(st.integers(1, 3), st.integers(1, 2), st.sets(st.integers(8, 13), max_size=2))
def test_a_chain_follows_its_run_up_to_the_end_or_a_missing_frame(lead, history, missing):
    data = counting(2, 14)
    data.u[:, sorted(missing)] = np.nan
    windows = load_windows(data, DataOptions(lead=lead, history=history))
    for pick, reach in enumerate(windows.reach):
        chain = windows.unrolled(windows.chains(np.array([pick]), reach)).take(np.zeros(1, int))
        start, targets = chain.history[0, 0, 0, 0], chain.targets[0, :, 0, 0]
        assert targets.tolist() == [start + lead * (step + 1) for step in range(reach)]
        after = targets[-1] % 100 + lead
        assert after >= 14 or after in missing


@given(st.integers(8, 2000), st.integers(2, 4))
def test_rollouts_keep_within_their_calls(calls, members):
    windows = load_windows(counting(3, 30), DataOptions())
    assert 0 < Rollouts.within(calls, windows, members, 0).calls <= calls


def test_the_baselines_have_their_exact_scores():
    windows = load_windows(counting(1, 20), DataOptions())
    found = Rollouts.within(200, windows, 2, 0).baselines(windows)
    assert found["persistence"].crps[:, 0].tolist() == found["persistence"].leads.tolist()
    assert not found["increments"].crps.any()
    assert found["climatology"].crps[0] > 1


def test_the_runs_at_the_ends_of_a_parameters_range_are_not_held_out():
    data = counting(6, 3).assign(Re=("sample", [3.0, 1, 4, 6, 2, 5]))
    windows = load_windows(data, DataOptions(parameters="Re"))
    held = {windows.split(0.1, np.random.default_rng(i))[1].parameters[0, 0] for i in range(40)}
    assert held == {2, 3, 4, 5}


def test_the_kept_weights_follow_the_rollouts_and_not_the_loss():
    status = Status(Budget(200, 200, None), validation_losses=[(50, 3), (100, 2), (150, 1)])
    assert status.best == 150
    status.rollout_scores = [(50, 1.0), (100, 1.01), (150, 2.0)]
    assert status.best == 100


@pytest.mark.parametrize("scored", [1, 2, 3])
def test_a_loss_over_several_steps_has_gradients_only_through_the_scored_ones(scored):
    options = TrainOptions(unroll=3, steps=5, **tiny("uvit"))
    trainer = Trainer(load_windows(waves(), options), options)
    list(trainer.run())
    model, batch = trainer.ema, trainer.batch(0)
    start = batch.history.value.requires_grad_()
    loss = model.loss(batch, scored=scored)
    states = torch.stack([x.state.value for x in model.rollout(batch)], 1)
    errors = (states - batch.targets.value) / model.scaling.unit
    assert loss.item() == pytest.approx(errors[:, -scored:].square().mean().item(), rel=1e-3)
    loss.backward()
    assert bool(start.grad.any()) == (scored == 3)


@pytest.mark.parametrize("method", ["one-step", "rectified"])
def test_several_steps_train_alike_in_micro_batches_and_with_a_mask(method):
    data = waves().where(lambda x: x.x > 0)
    options = {"unroll": 2, "pushforward": 1, "steps": 3, "optimizer": "adamw", "calibrate": False}
    whole, split = (
        quick(data, accumulate=count, **options | tiny(method)).training["validation_losses"][0][1]
        for count in (1, 2)
    )
    assert whole == pytest.approx(split, rel=1e-3)


def test_more_steps_than_the_runs_have_are_refused():
    with pytest.raises(
        ec.InputError, match="need 4 steps in a row, but the training data allows 2"
    ):
        quick(waves(frames=3), unroll=2, pushforward=2)


@pytest.fixture
def early_trial(monkeypatch):
    monkeypatch.setattr(loop, "TRIAL_STEPS", 30)
    monkeypatch.setattr(stability, "MOST_CALLS", 64)


def test_pushforward_is_on_unless_chance_decides_a_step_and_longer_against_drift(
    early_trial, monkeypatch
):
    def chosen(data):
        # The waves' empty shells would take up most of these few steps.
        options = SMALL | {"method": {"spectral_weight": 0}}
        return ec.train(data, steps=62, carry="change", **options).training["pushforward"]

    monkeypatch.setattr(stability, "DETERMINISTIC", 0.8)  # these models have hardly begun
    monkeypatch.setattr(stability, "COLLAPSE", 1.0)
    assert chosen(waves(runs=20)) == 1
    monkeypatch.setattr(stability, "ESCAPE", -0.4)  # any member now counts as out of range
    assert chosen(waves(runs=20)) == 3
    walks = np.random.default_rng(0).normal(size=(20, 20, 16)).cumsum(1)
    assert chosen(xr.Dataset({"u": (("sample", "time", "x"), walks)})) == 0


@pytest.mark.parametrize(
    ("own", "true", "drifts"), [(1.0, 1.0, False), (0.98, 1.0, True), (0.98, 0.98, False)]
)
def test_a_free_run_that_dies_down_drifts_unless_the_flow_does_too(monkeypatch, own, true, drifts):
    data = waves(runs=1) * xr.DataArray(true ** np.arange(20), dims="time")
    windows = load_windows(data, DataOptions())
    states = [data.u.values[:, 0] * own**step for step in range(64)]
    monkeypatch.setattr(stability, "free_run", lambda *_: states)
    assert stability._escapes(windows, Rollouts.within(64, windows, 2, 0)) == drifts


def test_a_carry_that_drifts_gives_way_to_the_state_even_after_a_resume(
    early_trial, monkeypatch, signal_at, tmp_path
):
    def amplify(scaling, *_):
        """Stand in for a forecast that is unstable."""
        if scaling.carries:
            scaling.targets.residual.carry *= 3

    monkeypatch.setattr(normalization, "damp", amplify)
    data, output = waves(), tmp_path / "m.safetensors"
    whole = ec.train(data, steps=62, **SMALL)
    assert whole.training["carry"] == "state"
    assert abs(whole.sample(data * 0.9, members=1, rollout=50).u).max() < 100  # not 3⁵⁰
    signal_at(75, signal.SIGTERM)
    with pytest.raises(Stopped, match="step 45"):
        ec.train(data, steps=62, output=output, **SMALL)
    assert same_weights(ec.train(data, output=output, resume=True), whole)
