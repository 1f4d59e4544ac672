import gc
import json

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import ensemble_of, trajectory

import eddycast as ec
from eddycast.distributed.world import World
from eddycast.evaluation.evaluation import Evaluation
from eddycast.evaluation.options import EvaluateOptions, SampleScoring
from eddycast.evaluation.samples import SampleReference

KEYS = {"mean_error", "std_error", "w1", "w1_normalized", "crps", "spread_ratio", "spectrum_error"}
KEYS |= {"rmse", "spread", "spread_skill", "energy_score", "variogram_score"}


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
    assert scores["spectrum_error"] == pytest.approx(0, abs=1e-5)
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


def test_spread_is_the_root_of_the_mean_variance():
    pair = np.sqrt(0.5) * np.array([[-1, -3], [1, 3]])
    for shape in ((1, 2, 1, 1, 2), (2, 2, 1, 1, 1)):  # two cells, then two cases
        drawn = np.broadcast_to(
            (pair if shape[0] == 1 else pair.T).reshape(shape), (*shape[:3], 2, 2)
        )
        scores = ec.evaluate(ensemble_of(drawn), ensemble_of(np.ones_like(drawn[:, :1])))["mean"]
        assert scores["spread"] == pytest.approx(np.sqrt(5))
        assert scores["spread_skill"] == pytest.approx(np.sqrt(5 * 1.5))


def test_a_rollout_is_scored_by_lead_time_beside_persistence_and_climatology():
    truth = trajectory(20)
    truth["u"].values = np.broadcast_to(np.arange(20.0)[:, None, None], (20, 6, 8))
    drawn = ensemble_of(np.full((1, 10, 3, 6, 8), 12.0), (10, 11, 12)).assign_coords(
        start_time=("case", [9])
    )
    rows = ec.evaluate(drawn, truth)["by_lead"]
    assert [row["lead_time"] for row in rows] == [1, 2, 3]
    assert [row["mean"]["crps"] for row in rows] == [2, 1, 0]
    assert [row["persistence"]["mean"]["crps"] for row in rows] == [1, 2, 3]
    assert [row["climatology"]["mean"]["rmse"] for row in rows] == [5.5, 6.5, 7.5]


def test_coordinates_are_matched_by_value():
    east = {"units": "degrees_east"}
    truth = ensemble_of(noise(1, 3, 1, 6, 8)).assign_coords(
        y=np.arange(6.0), x=("x", np.arange(0, 360, 45.0), east)
    )
    part = truth.isel(y=[4, 3, 2], x=[6, 7, 0, 1]).assign_coords(x=("x", [-90.0, -45, 0, 45], east))
    assert ec.evaluate(part, truth)["mean"]["w1"] == 0
    with pytest.raises(ec.InputError, match="its grid"):
        ec.evaluate(part.assign_coords(y=part.y + 0.5), truth)


@pytest.mark.parametrize("block", [60, 420, 60_000])
def test_scores_do_not_depend_on_how_much_is_read_at_once(monkeypatch, block):
    drawn, truth = (ensemble_of(5 + noise(1, 100, 1, 6, 10, seed=seed)) for seed in (0, 1))
    whole = ec.evaluate(drawn, truth)["mean"]
    for module in ("members", "scores"):
        monkeypatch.setattr(f"eddycast.evaluation.{module}.BLOCK_VALUES", block)
    parts = ec.evaluate(drawn, truth)["mean"]
    assert parts.pop("noise_floor") == pytest.approx(whole.pop("noise_floor"), rel=0.25)
    assert parts == pytest.approx(whole)
    assert parts["spread"] == pytest.approx(
        drawn.u.var("member", ddof=1).mean().item() ** 0.5, rel=1e-9
    )


def test_a_device_without_float64_scores_on_the_host():
    drawn, truth = (ensemble_of(noise(2, 5, 1, 8, 8, seed=seed)) for seed in (0, 1))

    def scores(device):
        fields = Evaluation.open(drawn, truth, None, EvaluateOptions(), World(device)).scores
        points = SampleReference(noise(20, 2), "points", None, SampleScoring(), device)
        return fields, points.scores(noise(9, 2, seed=1)), points.floors(9)

    assert scores(torch.device("mps")) == scores(torch.device("cpu"))


@pytest.mark.parametrize("call", ["evaluate", "report"])
def test_the_files_can_be_overwritten_without_a_garbage_collection(tmp_path, call):
    truth = ensemble_of(noise(1, 4, 2, 8, 8), (0, 1))
    drawn = ensemble_of(noise(1, 4, 1, 8, 8, seed=1), (1,))
    files = {tmp_path / f"{i}.nc": data for i, data in enumerate((drawn, truth, truth + 1))}
    for path, data in files.items():
        data.to_netcdf(path)
    ensemble, reference, past = files
    gc.disable()
    try:
        if call == "evaluate":
            assert "climatology" in ec.evaluate(ensemble, reference, climatology=past)
        else:
            ec.report(reference, ensemble, climatology=past, output=tmp_path / "page.html")
        for path, data in files.items():
            data.to_netcdf(path)
    finally:
        gc.enable()
