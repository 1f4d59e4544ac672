import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import quick, trajectory, write

import eddycast as ec


@pytest.fixture(scope="module")
def model(files):
    return ec.load(files / "model.safetensors")


@pytest.fixture
def reference(files):
    return xr.load_dataset(files / "test.nc")


def test_the_ensemble_has_the_documented_layout(files):
    ensemble = xr.load_dataset(files / "ensemble.nc")
    assert ensemble.ux.sizes == {"case": 2, "member": 6, "time": 1, "y": 16, "x": 16}
    assert ensemble.ux.dims == ("case", "member", "time", "y", "x")
    assert ensemble.time.values.tolist() == [1.0]
    assert ensemble.attrs["network_calls"] == 8
    assert ensemble.attrs["sampling_seconds"] > 0


def test_a_member_depends_on_its_seed_and_not_on_the_batch(model, reference):
    first, *others = (model.sample(reference, members=5, batch_size=n).ux for n in (1, 2, 8))
    for other in [*others, model.sample(reference, members=9).ux[:, :5]]:
        np.testing.assert_allclose(other, first, atol=1e-5)
    assert first.std("member").min() > 0
    assert abs(model.sample(reference, members=5, seed=1).ux - first).max() > 0.01


def test_members_start_from_their_own_states_in_turn():
    starts = xr.concat([trajectory(2, seed=seed) for seed in range(3)], "member")
    drawn = quick(trajectory()).sample(starts, members=7).u[0, :, 0]
    np.testing.assert_allclose(drawn, starts.u[[0, 1, 2, 0, 1, 2, 0], 0], atol=0.3)


def test_a_slow_field_is_learned_as_a_change_from_the_last_frame(tmp_path):
    data = trajectory(40)
    data["fast"] = data.u.dims, np.random.default_rng(1).normal(size=data.u.shape)
    model = quick(data, lead=2, output=tmp_path / "m.safetensors")
    fields = ec.inspect(tmp_path / "m.safetensors")["fields"]
    assert [field["learns"] for field in fields.values()] == ["change", "state"]
    drawn = model.sample(data, members=50)
    assert drawn.time.values.tolist() == [41]
    np.testing.assert_allclose(drawn.u.mean("member")[0, 0], data.u[-1], atol=0.06)


def test_inputs_are_matched_by_name_and_may_lack_coordinates(model, reference):
    expected = model.sample(reference)
    reordered = reference[["uy", "ux"]].transpose(..., "x", "y").drop_vars(["x", "y", "time"])
    xr.testing.assert_equal(model.sample(reordered), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.isel(x=slice(0, 7)), "its grid is y 6 × x 7"),
        (lambda data: data.assign_coords(x=data.x + 0.5), "other x coordinates"),
        (lambda data: data.rename(u="v"), "unknown field 'u'"),
        (lambda data: data.assign(u=data.u.assign_attrs(units="degC")), "in 'degC', not 'K'"),
        (lambda data: data.where(data.x > 0), "missing values"),
    ],
)
def test_inputs_unlike_the_training_data_are_refused(change, message):
    data = trajectory(x=np.arange(8))
    data.u.attrs["units"] = "K"
    with pytest.raises(ec.InputError, match=message):
        quick(data).sample(change(data))


@pytest.mark.parametrize("shape", [(9,), (7, 5), (3, 4, 5)])
def test_constants_masks_and_large_offsets_come_back(shape):
    data = trajectory(shape=shape).astype("f8")
    data = data.assign(u=1e9 + data.u, zero=0 * data.u, seven=0 * data.u + 7).where(data.x != 2)
    drawn = quick(data, precision="auto").sample(data, members=4).isel(case=0, time=0)
    assert (drawn.isnull() == (drawn.x == 2)).all().to_array().all()
    filled = drawn.drop_isel(x=2)
    assert (filled.zero == 0).all()
    assert (filled.seven == 7).all()
    assert 0 < abs(drawn.u - data.u[-1]).max() < 0.5


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2001-01-01", periods=13, freq="6h"),
        xr.date_range("1850-02-25", periods=13, calendar="360_day", use_cftime=True),
        pd.timedelta_range("0h", periods=13, freq="12h"),
        np.arange(13, dtype="f4") * 0.1,
    ],
)
def test_predictions_carry_the_time_they_are_for(tmp_path, times):
    data = trajectory(13, time=times)
    write(data, tmp_path / "all.nc")
    model = quick(data)
    for inputs, start, cases in [
        (data.isel(time=slice(12)), None, 1),
        (tmp_path / "all.nc", "8:", 4),
    ]:
        write(model.sample(inputs, start=start, members=1), tmp_path / "e.nc")
        drawn = xr.load_dataset(tmp_path / "e.nc").u.values[:cases, 0, 0]
        scores = ec.evaluate(tmp_path / "e.nc", data)
        assert scores["cases"] == cases
        assert scores["fields"]["u"]["crps"] == pytest.approx(
            abs(drawn - data.u.values[-cases:]).mean()
        )


def test_a_climate_model_file_comes_back_on_its_own_coordinates(real_data, tmp_path):
    path = real_data / "A1B_north_america.nc"
    write(quick(path, frames=":200").sample(path, start="199:239", members=2), tmp_path / "e.nc")
    drawn, truth = xr.load_dataset(tmp_path / "e.nc"), xr.load_dataset(path)
    assert drawn.air_temperature.dims == ("case", "member", "time", "latitude", "longitude")
    assert drawn.air_temperature.units == "K"
    for axis in ("latitude", "longitude"):
        xr.testing.assert_identical(drawn[axis].variable, truth[axis].variable)
    assert drawn.valid_time.values[:, 0].tolist() == truth.time.values[200:].tolist()
    assert ec.evaluate(drawn, path)["cases"] == 40


@pytest.mark.parametrize("lead_time", [0.01, 0.9, 1.05])
def test_a_prediction_is_never_scored_at_a_time_that_is_only_near(lead_time):
    model = quick(trajectory(time=lead_time * np.arange(12)))
    reference = trajectory(2).expand_dims(sample=2)
    drawn = model.sample(reference, members=2)
    assert drawn.time.values.tolist() == pytest.approx([lead_time])
    with pytest.raises(ec.InputError, match="shares no time"):
        ec.evaluate(drawn, reference)


def test_a_month_ahead_meets_its_reference_whatever_the_months_length():
    data = trajectory(15, time=pd.date_range("2001", periods=15, freq="MS"))
    drawn = quick(data).sample(data.isel(time=[-2]), members=2)
    assert ec.evaluate(drawn, data)["mean"] == ec.evaluate(drawn, data.isel(time=[-1]))["mean"]
