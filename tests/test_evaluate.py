import json

import numpy as np
import pytest
import xarray as xr
from helpers import ensemble_of, trajectory

import eddycast as ec

KEYS = {"mean_error", "std_error", "w1", "w1_normalized", "crps", "spread_ratio", "spectrum_error"}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_json_has_every_score_and_its_floor(files, run):
    status, out, _ = run("evaluate", files / "ensemble.nc", files / "test.nc", "--json")
    fields = json.loads(out)["fields"]
    assert status == 0
    assert list(fields) == ["ux", "uy"]
    for scores in fields.values():
        floor = scores.pop("noise_floor")
        assert scores.keys() == floor.keys() == KEYS
        assert min(*scores.values(), *floor.values()) > 0


def test_cases_are_scored_apart_then_averaged():
    truth = noise(2, 5, 1, 8, 8)
    drawn = truth + np.array([1, -3]).reshape(2, 1, 1, 1, 1)
    scores = ec.evaluate(ensemble_of(drawn), ensemble_of(truth))["fields"]["u"]
    assert scores["w1"] == pytest.approx(2)
    assert scores["w1_normalized"] == pytest.approx(2 / truth.std())
    assert scores["spread_ratio"] == pytest.approx(1)


def test_the_last_shared_time_is_scored_and_never_a_given_frame():
    truth = ensemble_of(np.arange(3.0).reshape(1, 1, 3, 1, 1) * np.full((4, 4), 10), (0, 1, 2))
    drawn = ensemble_of(np.full((1, 1, 3, 4, 4), 11.0), (0, 1, 5))
    assert ec.evaluate(drawn, truth)["fields"]["u"]["crps"] == 1
    unlabelled = drawn.isel(time=[0]).drop_vars("time")
    assert ec.evaluate(unlabelled, truth)["fields"]["u"]["crps"] == 9
    with pytest.raises(ec.InputError, match="shares no time"):
        ec.evaluate(drawn.isel(time=[2]), truth)


def test_one_true_outcome_supports_no_spread_and_no_floor():
    scores = ec.evaluate(ensemble_of(noise(1, 5, 1, 6, 8)), trajectory())["fields"]["u"]
    assert {key for key, value in scores.items() if value is None} == {"std_error", "spread_ratio"}
    assert set(scores["noise_floor"].values()) == {None}


@pytest.mark.parametrize("constant", [0.0, 7.1])
def test_a_constant_field_gives_null_and_never_nan(constant):
    same = ensemble_of(np.full((2, 6, 1, 7, 9), constant))
    scores = json.loads(json.dumps(ec.evaluate(same, same), allow_nan=False))["fields"]["u"]
    assert scores["w1"] == scores["crps"] == 0
    assert scores["spread_ratio"] is scores["spectrum_error"] is scores["w1_normalized"] is None


def test_masked_cells_are_left_out_but_a_hole_in_the_ensemble_is_refused():
    truth = noise(1, 4, 1, 6, 6)
    holed = truth.copy()
    holed[..., :2] = np.nan
    scores = ec.evaluate(ensemble_of(truth + 1), ensemble_of(holed))["fields"]["u"]
    assert scores["w1"] == pytest.approx(1)
    assert scores["spectrum_error"] is None
    with pytest.raises(ec.InputError, match="missing values"):
        ec.evaluate(ensemble_of(holed), ensemble_of(truth))


def test_climatology_is_training_end_states_whatever_the_input():
    truth = ensemble_of(np.zeros((3, 4, 1, 4, 4)))
    pairs = np.broadcast_to(np.array([100.0, 2.0]).reshape(1, 2, 1, 1), (10, 2, 4, 4))
    training = xr.Dataset({"u": (("sample", "time", "y", "x"), pairs)})
    assert ec.evaluate(truth, truth, climatology=training)["climatology"]["mean"]["w1"] == 2


def test_another_number_of_cases_is_refused():
    with pytest.raises(ec.InputError, match="2 cases"):
        ec.evaluate(ensemble_of(noise(2, 3, 1, 4, 4)), ensemble_of(noise(3, 3, 1, 4, 4)))


def test_the_seed_moves_the_noise_floor_and_no_score():
    pair = ensemble_of(noise(1, 8, 1, 6, 6)), ensemble_of(noise(1, 8, 1, 6, 6, seed=1))
    first, second = (ec.evaluate(*pair, seed=seed)["mean"] for seed in (0, 1))
    assert first.pop("noise_floor")["w1"] != second.pop("noise_floor")["w1"]
    assert first == pytest.approx(second)
