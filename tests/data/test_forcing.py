"""Forcing is known at the predicted time, and drives a rollout."""

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import same_weights, write
from records import SMALL, record, red_noise, untrained

import eddycast as ec
from eddycast.data.dataset import WindowDataset
from eddycast.data.loading import load_windows
from eddycast.data.options import StartOptions
from eddycast.data.starts import choose_starts
from eddycast.io.options import DataOptions


def driven(frames=120, seed=0):
    sun = red_noise(frames, memory=0, seed=seed)
    data = record(sun[:, None, None] + 0.1 * red_noise(frames, 4, 6, seed=seed + 1), hours=24)
    return data.assign(sun=("time", sun.astype("f4"), {"units": "W"}))


@pytest.fixture(scope="module")
def model():
    return ec.train(driven(), forcing="sun", steps=150, calibrate=False, **SMALL)


def test_a_number_drives_a_rollout(model):
    data = driven(seed=5)
    drawn = model.sample(data, start=10, rollout=8, members=8)
    assert list(drawn.data_vars) == ["t"]
    found = drawn.t.mean(["case", "member", "lat", "lon"]).values
    assert abs(found - data.sun.values[11:19]).mean() < 0.3


def test_the_forcing_may_lie_in_another_file_with_other_times(model, tmp_path, run):
    data = driven(seed=5)
    expected = model.sample(data, start=10, rollout=3, members=2).t.values
    model.save(tmp_path / "m.safetensors")
    write(data[["t"]].isel(time=slice(11)), tmp_path / "past.nc")
    write(xr.decode_cf(data[["sun"]]).isel(time=slice(11, 20)).drop_encoding(), tmp_path / "sun.nc")
    words = "sample", tmp_path / "m.safetensors", tmp_path / "past.nc", "--members", 2
    words += "--rollout", 3, "-o", tmp_path / "e.nc"
    assert "lacks the forcing sun; give that with --forcing-from" in run(*words)[2]
    assert run(*words, "--forcing-from", tmp_path / "sun.nc")[0] == 0
    np.testing.assert_allclose(xr.load_dataset(tmp_path / "e.nc").t, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.isel(time=slice(12)), "lacks the time 2001-01-13"),
        (lambda x: x.assign(sun=x.sun.where(x.time != 24 * 12)), "missing at time 2001-01-13"),
        (lambda x: x.assign(sun=x.sun.assign_attrs(units="J")), "sun is in 'J', not 'W'"),
        (lambda x: x.isel(time=0), "no time axis"),
        (lambda x: x.expand_dims(run=3), "other runs"),
    ],
)
def test_forcing_that_does_not_fit_is_refused(model, change, message):
    with pytest.raises(ec.InputError, match=message):
        model.sample(driven(), start=10, rollout=3, forcing_from=change(driven()[["sun"]]))


def test_forcing_far_from_that_of_training_is_warned_of(model):
    with pytest.warns(ec.InputWarning, match="its sun spans"):
        model.sample(driven(seed=5), start=10, forcing_from=driven()[["sun"]] + 20)


@pytest.mark.parametrize("dated", [True, False])
def test_training_and_sampling_read_the_same_forcing_and_dates(dated):
    runs = xr.concat([driven(12, seed) for seed in range(3)], "run")
    runs["strip"] = runs.t.isel(lon=0, drop=True)
    runs = runs if dated else runs.drop_vars("time")
    options = DataOptions(forcing="sun,strip", lead=2, history=2, frames="1:")
    windows = load_windows(runs, options)
    chain = windows.chains(np.array([len(windows) // 3]), 3)
    trained = WindowDataset(windows.unrolled(chain)).batch(np.array([0]))
    starts = choose_starts(runs, windows.schema, StartOptions(start=3, rollout=3), None, None)
    drawn = WindowDataset(starts.windows).batch(np.array([1]))
    np.testing.assert_array_equal(drawn.forcing.value[0, :, 0, 0, 0], runs.sun[1, 5:10:2])
    np.testing.assert_array_equal(drawn.forcing.value[0, :, 1, :, 4], runs.strip[1, 5:10:2])
    assert drawn.forcing.value.equal(trained.forcing.value)
    if dated:
        torch.testing.assert_close(drawn.dates.value, trained.dates.value)
        later = drawn.advanced(drawn.history.map(lambda x: x[:, 0]))
        assert (365.2425 * later.step_dates[0, :, 2]).tolist() == pytest.approx([4, 2, 6], abs=1e-3)


def test_forcing_from_other_data_and_from_open_train_the_same_model():
    data = driven(40)
    model = untrained(data, forcing="sun")
    assert same_weights(model, untrained(data[["t"]], forcing="sun", forcing_from=data[["sun"]]))
    assert same_weights(model, untrained(ec.open(data, forcing="sun")))
    assert ec.inspect(data, forcing="sun")["roles"] == {"t": "prognostic", "sun": "forcing"}


def test_an_input_that_is_also_forcing_is_fed_on():
    data = driven(40)
    data["sun"] = data.sun.broadcast_like(data.t)
    model = untrained(data, fields="t", inputs="t,sun", forcing="sun")
    assert np.isfinite(model.sample(data, start=30, rollout=3).t).all()
    with pytest.raises(ec.InputError, match="both"):
        untrained(data, fields="t,sun", forcing="sun")
