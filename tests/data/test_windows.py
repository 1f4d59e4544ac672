import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import trajectory
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.io.options import DataOptions, pick_frames
from eddycast.io.reader import read


@pytest.mark.parametrize("order", [("time", "y", "x"), ("time", "x", "y"), ("x", "y", "time")])
@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_axes_are_found_by_name_in_either_netcdf_format(tmp_path, order, engine):
    field = np.broadcast_to(100.0 * np.arange(12)[:, None] + np.arange(20), (2, 12, 20))
    data = xr.Dataset({"u": (("time", "y", "x"), field)}).transpose(*order)
    data.to_netcdf(tmp_path / "a.nc", engine=engine)
    assert read(tmp_path / "a.nc").read()[0, 0, 1, 0, 3, 7] == 307


def test_a_dimension_that_could_be_runs_is_not_taken_for_space():
    with pytest.raises(ec.InputError, match="'experiment' could be runs or space"):
        read(trajectory().expand_dims(experiment=3))


def both_ends(pairs):
    frames = np.concatenate([pairs.frames[:, :1], pairs.frames[:, -1:]], axis=1)
    return pairs.stores.outputs[frames]


@given(st.integers(1, 8), st.integers(4, 30), st.integers(1, 3), st.floats(0, 0.5))
def test_pairs_stay_within_a_run_and_validation_shares_no_frame(runs, frames, lead, fraction):
    labels = 1000.0 * np.arange(runs)[:, None] + np.arange(frames)
    data = xr.Dataset({"u": (("run", "time", "x"), np.repeat(labels[..., None], 2, axis=-1))})
    pairs = load_windows([data], DataOptions(lead=lead))
    assert len(pairs) == runs * (frames - lead)
    assert (np.diff(both_ends(pairs), axis=1) == lead).all()
    training, held = map(both_ends, pairs.split(fraction, np.random.default_rng(0)))
    assert len(training)
    assert not np.intersect1d(training, held).size
    if runs >= 5:
        assert not np.intersect1d(training // 1000, held // 1000).size
    elif runs == 1 and held.size:
        assert held.min() > training[:, 0].max()


def test_no_pair_crosses_a_gap_a_missing_frame_or_the_end_of_a_file():
    data = trajectory(20).drop_isel(time=5)
    data["u"][10] = np.nan
    assert ec.inspect(data)["pairs"] == 15
    assert len(load_windows([data, trajectory(3)], DataOptions())) == 17


def test_frames_are_put_in_order_of_time():
    data = trajectory()
    np.testing.assert_array_equal(
        read(data.isel(time=slice(None, None, -1))).read(), read(data).read()
    )


def test_calendar_months_are_one_regular_step():
    assert (
        ec.inspect(trajectory(30, time=pd.date_range("2001", periods=30, freq="MS")))["pairs"] == 29
    )


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([trajectory(time=[0, 0, *range(1, 11)])], "repeated"),
        ([trajectory().isel(time=0)], "no time axis"),
        ([trajectory(), trajectory(shape=(6, 9))], "its grid is y 6 × x 9, not y 6 × x 8"),
    ],
)
def test_data_that_would_train_wrongly_is_refused(sources, message):
    with pytest.raises(ec.InputError, match=message):
        load_windows(sources, DataOptions())


@pytest.mark.parametrize(
    ("text", "frames"), [("-1", [9]), (":3", [0, 1, 2]), ("0, 8:", [0, 8, 9]), ("-5:-1:2", [5, 7])]
)
def test_frames_are_picked_as_in_python(text, frames):
    assert pick_frames(text, 10, "--start").tolist() == frames


@pytest.mark.parametrize("text", ["10", "-11", "5:5", "a", "", "::0"])
def test_a_choice_of_no_frame_is_refused(text):
    with pytest.raises(ec.InputError, match="start"):
        pick_frames(text, 10, "--start")


@pytest.mark.parametrize(
    ("stored", "dims"),
    [
        (("time", "level", "y", "x"), "time,channel,y,x"),
        (("time", "member", "y", "x"), "time,channel,y,x"),
        (("time", "level", "lat", "lon"), "time,sample,y,x"),
    ],
)
def test_remembered_dims_rename_known_axes_as_in_training(stored, dims):
    data = xr.Dataset({"u": (stored, np.random.default_rng(0).normal(size=(5, 3, 4, 4)))})
    options = DataOptions(dims=dims)
    trained = read(data, options)
    again = read(data, like=trained.layout, remembered=options.reading())
    np.testing.assert_array_equal(again.read(), trained.read())


def test_remembered_dims_do_not_turn_a_grid_whose_axes_are_named():
    options = DataOptions(dims="time,y,x")
    like = read(np.zeros((3, 4, 4)), options).layout
    turned = xr.Dataset({"field": (("time", "lon", "lat"), np.zeros((3, 4, 4)))})
    with pytest.raises(ec.InputError, match="its grid is lat 4"):
        read(turned, like=like, remembered=options.reading())


@pytest.mark.parametrize("channels", [{}, {"channel": 2}])
def test_quality_flags_are_fields_only_if_named(channels):
    data = trajectory().expand_dims(channels)
    data = data.assign(qc=data.u > 0, state=(data.u > 1).assign_attrs(flag_values=[0, 1]))
    data.u.attrs["ancillary_variables"] = "qc"
    assert {name[0] for name in read(data).layout.names} == {"u"}
    flag = "qc_1" if channels else "qc"
    assert read(data, DataOptions(fields=flag)).layout.names == (flag,)


def test_a_short_first_axis_may_be_channels():
    with pytest.raises(ec.InputError, match=r'time,z,y,x.*dims="channel,z,y,x"'):
        read(np.zeros((4, 10, 10, 10)))


def test_a_variable_along_an_axis_with_no_labels_is_no_field():
    data = trajectory().assign(stamps=lambda x: x.u.expand_dims(part=[np.nan] * 3, axis=1))
    assert read([data[{"time": slice(i, i + 6)}] for i in (0, 6)]).layout.names == ("u",)
