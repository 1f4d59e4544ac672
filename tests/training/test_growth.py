"""The perturbation's growth with the lead, on errors whose statistics are known."""

import numpy as np
import pytest
import torch
from helpers import quick, waves
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.model.dispersion import Dispersion
from eddycast.training.growth import GrowthFit
from eddycast.training.options import TrainOptions
from eddycast.training.rollouts import LEAST_STARTS, LeadScores, Rollouts

LEADS = np.array([1, 2, 4, 8, 16, 32, 64])


def scores_of(setting, noise, rate):
    """Noise adds up as a random walk, and a perturbation in full. The error is lead ** rate."""
    steps = np.arange(1, 65)
    drift = 100 * setting.size * np.cumsum(steps**setting.power)[LEADS - 1]
    variance = (setting.temperature * noise) ** 2 * LEADS + drift**2
    error = LEADS ** (2.0 * rate)
    return LeadScores(LEADS, np.full(7, 16), *(x[:, None] for x in (error, variance, error)))


@given(st.floats(0.3, 2), st.floats(1, 1.5), st.floats(0.002, 0.05))
def test_the_spread_matches_an_error_that_grows_faster_than_it(noise, rate, guess):
    fit, setting = GrowthFit(scores_of(Dispersion(0), noise, rate), 10**6, True), Dispersion(guess)
    for _ in range(2):
        setting = fit.refitted(setting, scores_of(setting, noise, rate))
    assert scores_of(setting, noise, rate).spread_skills == pytest.approx(1, abs=0.25)


def test_a_lead_that_few_stretches_of_data_reach_gets_a_wider_spread():
    def last_ratio(windows):
        fit, tried = GrowthFit(scores_of(Dispersion(0), 1, 1.2), windows, True), Dispersion(0.01)
        return scores_of(fit.refitted(tried, scores_of(tried, 1, 1.2)), 1, 1.2).spread_skills[-1]

    assert last_ratio(128) > 1.1 * last_ratio(10**6)


def test_a_stored_perturbation_grows_up_to_its_last_step_and_then_fades(tmp_path):
    model = quick(waves(), calibrate=False)
    model.model.dispersion = Dispersion(0.01, 0.5, 0.6, until=4, fades_after=6)
    model.save(tmp_path / "m")
    model, sizes = ec.load(tmp_path / "m"), []
    model.model.network.register_forward_pre_hook(lambda _, x: sizes.append((x[2].gains - 1).std()))
    model.sample(waves(runs=1), members=2, rollout=22)
    sizes = torch.stack(sizes[1:])
    squares = (sizes / sizes[0]).numpy() ** 2
    assert [*squares[:6], squares[-1]] == pytest.approx([1, 2, 3, 4, 4, 4, 1], rel=1e-3)
    assert model.model.dispersion.temperature == 0.6


def test_several_starts_reach_the_last_lead_of_short_runs():
    windows = load_windows(waves(runs=5, frames=51), TrainOptions())
    last = Rollouts.within(1500, windows, 4, 0).batches[-1]
    assert len(last) >= LEAST_STARTS
    assert last.shape[1] == 50
