"""The linear forecast of a record, and how much of the past it takes."""

import numpy as np
import pytest
import torch
from helpers import waves
from records import SMALL, record, red_noise, untrained

import eddycast as ec
from eddycast.data.dataset import WindowDataset
from eddycast.data.loading import load_windows
from eddycast.io.options import DataOptions
from eddycast.training.linear import Regression


def swinging(frames=300):
    """Each cell is an oscillator, whose direction only two frames show."""
    x = np.random.default_rng(0).normal(size=(frames, 4, 6))
    for i in range(2, frames):
        x[i] += 1.2 * x[i - 1] - 0.8 * x[i - 2]
    return record(x, hours=24)


@pytest.fixture(scope="module")
def model():
    return untrained(swinging(), frames=":250")


def test_held_out_data_chooses_the_history(model):
    assert model.model.schema.history == 2
    carry = model.model.scaling.linear.carry.flatten()
    assert carry.tolist() == pytest.approx([1.2, -0.8], abs=0.05)
    assert untrained(record(red_noise(250, 4, 6), hours=24)).model.schema.history == 1
    assert untrained(swinging(), history=3).model.schema.history == 3


def test_a_solvers_whole_state_needs_no_past():
    assert untrained(waves(runs=1, frames=200)).model.schema.history == 1


def test_starts_that_lack_a_chosen_history_still_work(model):
    data = swinging()
    alone = model.sample(data.isel(time=[280]), members=2).t.values
    assert np.isfinite(alone).all()
    for lacking, start in ((slice(280, None), 0), ([270, 271, 272, 280, 281, 282], 3)):
        drawn = model.sample(data.isel(time=lacking), start=start, members=2)
        np.testing.assert_allclose(drawn.t.values, alone, atol=1e-5)
    assert abs(model.sample(data, start=280, members=2).t.values - alone).max() > 0.1
    runs = data.expand_dims(run=2)
    assert (model.sample(runs, members=1).start_time.dt.dayofyear == 1).all()


def test_a_history_that_was_asked_for_is_needed():
    with pytest.raises(ec.InputError, match="start=1 or later"):
        untrained(swinging(), history=2).sample(swinging(), start=0)


def test_with_a_weak_ridge_the_forecast_is_least_squares():
    values = red_noise(200, 2, 3)
    values[1:] += 0.5 * np.roll(values[:-1], 1, 2)
    windows = load_windows(record(values), DataOptions(history=2, clock=False))
    batch = WindowDataset(windows).batch(np.arange(len(windows)))
    left = Regression.of(windows).fitted(1e-9).encode(batch.target, batch).value.flatten(1)
    design = torch.cat([batch.states.value.flatten(1), torch.ones(len(batch), 1)], 1).numpy()
    targets = batch.target.value.flatten(1).numpy()
    expected = targets - design @ np.linalg.lstsq(design, targets, rcond=None)[0]
    np.testing.assert_allclose(left, expected, atol=1e-3)


def test_the_spread_of_smooth_weather_covers_its_error_at_every_lead():
    """Noise that is drawn cell by cell would average out, and leave the large scales too sure."""
    y, x = np.meshgrid(np.linspace(0, 3, 8), np.linspace(0, 3, 8))
    patterns = np.array([np.ones_like(x), np.sin(x), np.cos(y), np.sin(x + y)])
    data = record(np.tensordot(red_noise(700, 4), patterns, 1), hours=24)
    model = ec.train(data, frames=":400", steps=20, **SMALL)
    drawn = model.sample(data, start="400:690:3", rollout=6, members=8).t.values
    for lead in (1, 6):
        members, truth = (v.mean((-1, -2)) for v in (drawn[:, :, lead - 1], data.t.values))
        error = np.mean((members.mean(1) - truth[400 + lead : 690 + lead : 3]) ** 2)
        assert 0.75 < np.sqrt(9 / 8 * members.var(1, ddof=1).mean() / error) < 1.35


def test_a_run_on_the_clock_ends_once_it_has_overfitted(monkeypatch):
    monkeypatch.setattr("eddycast.training.status.LEAST_STEPS", 100)
    monkeypatch.setattr("eddycast.training.status.Status.best", 25)
    data = record(red_noise(30, 4, 6))
    assert ec.train(data, minutes=60, calibrate=False, **SMALL).training["steps"] == 100


def test_a_long_history_on_a_large_grid_costs_no_modes(monkeypatch):
    monkeypatch.setattr("eddycast.training.normalization.SAMPLE_VALUES", 200)
    assert len(untrained(swinging()).model.scaling.modes) == 4 * 6
