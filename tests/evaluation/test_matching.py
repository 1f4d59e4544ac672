"""Each case is scored against its own run, at its own time."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import ensemble_of, quick, trajectory, write
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.io.sketch import sketch


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def crps(*sides, **options):
    return ec.evaluate(*sides, details=False, **options)["mean"]["crps"]


@pytest.fixture(scope="module")
def model():
    return quick([trajectory(seed=seed) for seed in range(20, 26)])


@pytest.fixture(scope="module")
def runs():
    return [trajectory(3 + seed, seed=seed) for seed in range(4)]


@pytest.fixture(scope="module")
def drawn(model, runs):
    return model.sample(runs, members=3, rollout=2)


def test_another_order_a_renamed_copy_or_more_runs_change_nothing(model, runs, tmp_path):
    for folder, names in (("a", "1 2 10 11"), ("b", "11 10 2 1")):
        (tmp_path / folder).mkdir()
        for name, run in zip(names.split(), runs, strict=True):
            write(run, tmp_path / folder / f"run{name}.nc")
    listed, path = sorted((tmp_path / "a").iterdir()), tmp_path / "e.nc"
    with model.sample(listed, members=3, output=path) as drawn:
        assert drawn.source_file.values.tolist() == ["run1.nc", "run10.nc", "run11.nc", "run2.nc"]
    right = crps(path, listed, match="order")
    assert crps(path, tmp_path / "a", match="order") > 5 * right
    write(trajectory(seed=9), tmp_path / "b" / "run0.nc")
    assert crps(path, tmp_path / "a") == crps(path, tmp_path / "b") == pytest.approx(right)
    shutil.copy(tmp_path / "b" / "run0.nc", tmp_path / "b" / "run2.nc")
    with pytest.raises(ec.InputError, match="case 1 started from a state that"):
        crps(path, tmp_path / "b")


def test_a_selection_of_cases_and_a_packed_copy_keep_their_runs(drawn, runs):
    scores = [x["fields"]["u"]["crps"] for x in ec.evaluate(drawn, runs)["by_case"]]
    assert crps(drawn.isel(case=[3, 1]), runs) == pytest.approx((scores[3] + scores[1]) / 2)
    assert crps(drawn, [x.round(3) for x in runs[::-1]]) == pytest.approx(np.mean(scores), 0.01)


def test_a_crop_or_a_new_mask_leaves_the_starts_untold_and_is_no_contradiction(drawn, runs):
    masked = [run.where(run.x > 1) for run in runs]
    assert crps(drawn, masked) == pytest.approx(
        crps(drawn.isel(x=slice(2, None)), [run.isel(x=slice(2, None)) for run in runs])
    )


def test_runs_from_one_initial_state_are_told_apart_by_their_parameters():
    def run(value):
        data = trajectory(4, seed=0)
        return data.assign(u=data.u + value * data.time, Re=float(value))

    runs = [run(value) for value in (10, 30, 20, 50, 40)]
    model = quick(runs)
    drawn = model.sample(runs, members=2)
    assert crps(drawn, runs[::-1]) == pytest.approx(crps(drawn, runs, match="order"))
    with pytest.raises(ec.InputError, match="has Re = 90, where"):
        crps(model.sample(runs[0], start=0, parameters="Re=90", members=2), runs[0])
    starts = runs[0].drop_vars("Re").expand_dims(member=2).assign(Re=("member", [15.0, 45.0]))
    assert model.sample(starts, members=3).Re.values.tolist() == [[15, 45, 15]]


def test_another_programs_cases_are_matched_by_label_or_by_a_start_that_they_hold():
    truth = ensemble_of(noise(3, 1, 2, 4, 4), (0, 1))
    assert crps(truth.isel(case=[2, 0, 1]), truth) == 0
    ends = truth.isel(time=[1]).assign_coords(case=["a", "b", "c"])
    assert crps(ends.isel(case=[2, 0]), ends) == 0
    with pytest.raises(ec.InputError, match="case 2 is of d"):
        crps(ends.assign_coords(case=["a", "b", "d"]), ends)


@pytest.mark.parametrize("holds_start", [False, True])
def test_another_programs_rollout_is_scored_from_its_start(holds_start):
    truth = ensemble_of(noise(3, 1, 1, 4, 4) + 0.1 * noise(3, 1, 3, 4, 4, seed=1), range(3))
    junk = ensemble_of(noise(3, 4, 3, 4, 4, seed=2), range(3))
    junk.u[:, :, 0] = truth.u.values[:, :, 0]
    scores = ec.evaluate(junk if holds_start else junk.isel(time=[1, 2]), truth)
    assert [row["lead_time"] for row in scores["by_lead"]] == [1, 2]
    assert scores["by_lead"][0]["best_baseline"] == "persistence"
    assert scores["verdict"]["grade"] == "bad"
    with pytest.raises(ec.InputError, match="started from a state"):
        ec.evaluate(junk, -truth)


def test_a_reference_with_a_file_for_each_member_is_one_ensemble():
    truth = ensemble_of(noise(1, 3, 1, 4, 4)).isel(case=0).assign_coords(member=[0, 1, 2])
    files = [truth.isel(member=number) for number in range(3)]
    assert crps(truth + 1, files) == pytest.approx(crps(truth + 1, truth))


def test_fine_runs_are_found_by_the_numbers_in_their_names(tmp_path):
    for kind in ("coarse", "fine"):
        (tmp_path / kind).mkdir()
    for number in (1, 2, 10):
        fine = trajectory(2, (8, 8), number)
        write(fine, tmp_path / "fine" / f"fine_{number}.nc")
        write(fine.coarsen(y=2, x=2).mean(), tmp_path / "coarse" / f"coarse_{number}.nc")
    model = quick(tmp_path / "fine", inputs_from=tmp_path / "coarse")
    drawn = model.sample(sorted((tmp_path / "coarse").iterdir()), start=1, members=2)
    found = [x["reference"] for x in ec.evaluate(drawn, tmp_path / "fine")["by_case"]]
    assert found == ["fine_1.nc", "fine_10.nc", "fine_2.nc"]


def test_forecasts_are_scored_at_their_valid_times():
    dates = pd.date_range("2020-01-01", periods=12, freq="6h")
    truth = trajectory(12).assign_coords(time=dates)
    leads = pd.to_timedelta([12, 24], "h")
    values = np.stack([truth.u.values[2:7], truth.u.values[4:9]], axis=1)
    issued = ("time", dates[:5], {"standard_name": "forecast_reference_time"})
    forecast = xr.Dataset(
        {"u": (("time", "step", "y", "x"), values)}, {"time": issued, "step": leads}
    )
    for part in (forecast, forecast.isel(step=1)):
        scores = ec.evaluate(part.expand_dims(number=2), truth)
        assert (scores["mean"]["rmse"], scores["cases"], scores["independent_cases"]) == (0, 5, 2)
        change = np.abs(truth.u.values[4:9] - truth.u.values[:5]).mean()
        assert scores["persistence"]["mean"]["crps"] == pytest.approx(change)


def test_a_lone_run_says_where_it_starts(model):
    with pytest.warns(ec.InputWarning, match="last frame, at time 11.*start=0"):
        drawn = model.sample(trajectory(), members=2)
    with pytest.raises(ec.InputError, match="earlier `start`"):
        ec.evaluate(drawn, trajectory())


@given(st.floats(0, 360), st.floats(-80, 80))
def test_directions_are_scored_around_the_circle(truth, error):
    def wind(degrees):
        data = ensemble_of(
            np.broadcast_to(np.reshape(degrees, (1, -1, 1, 1, 1)) % 360, (1, 2, 1, 2, 2))
        )
        data.u.attrs = {"units": "degree", "standard_name": "wind_from_direction"}
        return data

    drawn, outcome = wind([truth + error - 5, truth + error + 5]), wind(truth).isel(member=[0])
    scores = ec.evaluate(drawn, outcome, details=False)["mean"]
    assert (scores["rmse"], scores["spread"]) == pytest.approx((abs(error), 50**0.5), abs=1e-6)


def test_a_sketch_keeps_distances_and_its_definition():
    pairs = noise(200, 2, 1, 20, 30)
    gaps = [np.linalg.norm((sketch(a) - sketch(b))[0, 2:]) for a, b in pairs]
    assert np.mean(np.square(gaps)) == pytest.approx(2, rel=0.1)
    assert (2 * sketch(np.array([[1.0, 2, 4, 8]]))[0, 2:]).tolist() == [
        0,
        0,
        0,
        0,
        0,
        0,
        1,
        0,
        0,
        0,
        -12,
        0,
    ]
