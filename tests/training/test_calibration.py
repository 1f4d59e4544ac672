"""The size of the perturbation, and what `train` says of its held-out rollouts."""

import math

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import TINY, quick, tiny, trajectory, waves, write
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.training import calibration
from eddycast.training.perturbation import PRIOR_SIZE, fit_size
from eddycast.training.rollouts import LeadScores, Rollouts


def gaussian(noise, slope):
    """Normal members have a variance of noise² + (slope × size)², and an error of 1."""

    def scores_at(size):
        variance = noise**2 + (slope * size) ** 2
        crps = math.sqrt(2 * (1 + variance) / math.pi) - math.sqrt(variance / math.pi)
        return LeadScores(np.ones(1), np.ones(1), *np.reshape([crps, variance, 1.0], (3, 1, 1)))

    return scores_at


@given(st.floats(0, 0.7), st.floats(5, 1000), st.sampled_from([1, 1.3]))
def test_the_size_gives_the_wanted_spread_wherever_the_search_begins(noise, slope, aim):
    _, scores = fit_size(gaussian(noise, slope), 0.025, 10.0, aim)
    assert scores.spread_skill == pytest.approx(aim, rel=0.06)


@pytest.mark.parametrize(("noise", "slope"), [(1.0, 10), (1.5, 10), (0.5, 0)])
def test_nothing_is_perturbed_where_that_gains_nothing(noise, slope):
    assert fit_size(gaussian(noise, slope), 0.025, 10.0, 1)[0] == 0


def test_a_size_at_which_members_blow_up_is_never_chosen():
    def scores_at(size):
        return gaussian(0.1, 10 if size < 0.01 else math.nan)(size)

    assert 0 < fit_size(scores_at, 0.025, 10.0, 1)[0] < 0.01


def spread_over_error(model, test, lead):
    drawn = model.sample(test, members=16, rollout=lead).u.isel(time=-1, drop=True)
    variance = drawn.var("member", ddof=1).mean()
    error = np.mean((drawn.mean("member").values - test.u.values[:, lead]) ** 2)
    return math.sqrt(variance / (error - variance / 16))


@pytest.mark.parametrize("method", ["one-step", "uvit"])
def test_the_spread_covers_a_models_own_error_at_every_lead(method, monkeypatch):
    monkeypatch.setattr(calibration, "LEAST_CALLS", 4000)
    model = quick(
        waves(runs=80, frames=9), steps=90, **tiny(method) | {"network": {"widths": (16, 24)}}
    )
    test = waves(runs=24, frames=9, seed=1)
    for lead in (1, 8):
        assert 0.6 < spread_over_error(model, test, lead) < 1.6
    assert model.training["horizon"] == 8
    covered = spread_over_error(model, test, 8)
    model.model.dispersion = model.model.dispersion._replace(size=0.0)
    assert spread_over_error(model, test, 8) < 0.75 * covered


def test_a_short_record_that_ends_calmly_does_not_give_a_narrow_ensemble():
    changes = np.random.default_rng(0).normal(size=(40, 64)) * np.r_[[1.0] * 35, [0.5] * 5][:, None]
    model = quick(xr.Dataset({"u": (("time", "x"), changes.cumsum(0))}), linear=False, steps=40)
    assert model.training["held_out"]["u"]["spread_skill"] > 1.1


def test_with_no_held_out_data_the_size_is_the_prior():
    model = quick(trajectory(), validation=0)
    assert (model.model.dispersion.size, model.training["calibration"]) == (PRIOR_SIZE, "prior")
    assert quick(trajectory(), validation=0, calibrate=False).model.dispersion.size == 0


@pytest.mark.parametrize("side", [64, 256])
def test_a_short_run_calibrates_on_as_many_cells_whatever_the_grid(side, monkeypatch):
    calls, score = [], Rollouts.scores
    monkeypatch.setattr(Rollouts, "scores", lambda *x: calls.append(x[0].calls) or score(*x))
    network = {"widths": (8, 8, 8, 8), "heads": 1}
    quick(trajectory(12, (side, side)), steps=1, batch_size=1, network=network)
    assert 0 < sum(calls) * side**2 <= 1.5 * calibration.LEAST_CELLS


def test_train_says_how_far_ahead_it_beats_the_baselines(tmp_path, run):
    noise = np.random.default_rng(0).normal(size=(10, 5, 200))
    write(xr.Dataset({"u": (("sample", "time", "x"), noise)}), tmp_path / "noise.nc")
    options = "--steps", 2, "--set", "network.widths=8", "-o", tmp_path / "m.safetensors"
    status, _, said = run("train", tmp_path / "noise.nc", *options)
    assert status == 0
    assert "spread / error  crps / baseline's" in said
    assert "does not beat the best simple forecast" in said
    assert [row["step"] for row in ec.load(options[-1]).training["by_lead"]] == [1, 2, 4]


def test_the_bar_is_full_only_after_calibration(monkeypatch):
    shown = []
    monkeypatch.setattr(
        "eddycast.workflows.progress.ProgressBar.update", lambda *x: shown.append(x)
    )
    ec.train(waves(), steps=3, **TINY)
    fractions = [x[1] for x in shown]
    assert fractions == sorted(fractions)
    assert fractions[-2] < fractions[-1] == 1
    assert shown[-2][2] == "calibrating"


def test_calibration_runs_in_float32_as_sampling_does(monkeypatch):
    seen = []
    monkeypatch.setattr(
        calibration.Calibration, "run", lambda x, _: seen.append(x.model.dtype) or {}
    )
    assert quick(waves(), precision="bfloat16").training["precision"] == "bfloat16"
    assert seen == [torch.float32]
