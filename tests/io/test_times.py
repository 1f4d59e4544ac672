"""Times, wherever a file keeps them, and forecasts."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import quick, trajectory

import eddycast as ec
from eddycast.io.options import DataOptions
from eddycast.io.reader import read, read_all
from eddycast.io.timeline import Timeline

DAYS = pd.date_range("2020-02-27", periods=3)
LEADS = pd.to_timedelta([6, 12, 18], "h")
HOURS = {"units": "hours since 2020-02-27"}
VALID = [[6, 12, 18], [30, 36, 42], [54, 60, 66]]


def hours(times):
    times = times if isinstance(times, Timeline) else Timeline.of(times)
    return Timeline(np.zeros(1), HOURS).converted(times).tolist()


def weatherbench(lead="prediction_timedelta"):
    values = np.random.default_rng(0).normal(size=(2, 3, 3, 4, 5))
    dims = ("number", "time", lead, "lat", "lon")
    return xr.Dataset({"u": (dims, values)}, {"time": DAYS, lead: LEADS})


def cfgrib():
    data = weatherbench("step")
    data.coords["valid_time"] = (data.time + data.step).assign_attrs(standard_name="time")
    data.time.attrs["standard_name"] = "forecast_reference_time"
    return data


def cf():
    data = weatherbench("ahead").rename(time="issued", number="draw")
    return data.assign_coords(
        ahead=("ahead", [360, 720, 1080], {"standard_name": "forecast_period", "units": "minutes"}),
        issued=data.issued.assign_attrs(standard_name="forecast_reference_time"),
        draw=("draw", [0, 1], {"standard_name": "realization"}),
    )


@pytest.fixture(params=["decoded", "on disk"])
def stored(request, tmp_path):
    def store(data):
        if request.param == "decoded":
            return data
        data.to_netcdf(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.nc")
        return path

    return store


@pytest.mark.parametrize("make", [weatherbench, cfgrib, cf])
def test_each_reference_time_is_a_case_at_its_valid_times(make, stored):
    series = read(stored(make()))
    assert (series.counts, series.layout.dims) == ((3, 2, 3), ("lat", "lon"))
    assert hours(series.times) == VALID
    assert series.dataset.start_time.dims == (series.dims.case,)
    assert hours(series.dataset.start_time) == [0, 24, 48]
    np.testing.assert_array_equal(series.read()[:, :, :, 0], make().u.values.swapaxes(0, 1))


@pytest.mark.parametrize("make", [weatherbench, cfgrib])
def test_one_reference_time_gives_no_cases(make, stored):
    series = read(stored(make().isel(time=1)))
    assert (series.has_cases, hours(series.times)) == (False, VALID[1])
    assert hours(series.dataset.start_time) == 24


@pytest.mark.parametrize("make", [weatherbench, cfgrib])
def test_one_lead_time_gives_a_record(make, stored):
    data = make()
    series = read(stored(data.isel({data.u.dims[2]: 1})))
    assert (series.counts, hours(series.times)) == ((1, 2, 3), [12, 36, 60])
    assert hours(series.dataset.start_time) == [0, 24, 48]


def test_an_analysis_has_no_start():
    data = weatherbench("step").isel(step=0).assign_coords(step=pd.Timedelta(0))
    assert "start_time" not in read(data).dataset.coords


@pytest.mark.parametrize(
    "parts",
    [
        [{"time": i} for i in range(3)],
        [{"time": [0]}, {"time": [1, 2]}],
        [{"time": i, "step": j} for i in range(3) for j in range(3)],
    ],
    ids=["by start", "by starts", "by start and lead"],
)
def test_forecasts_in_several_files_keep_their_starts(parts, stored):
    series = read([stored(cfgrib().isel(part)) for part in parts])
    assert (hours(series.times), hours(series.dataset.start_time)) == (VALID, [0, 24, 48])
    np.testing.assert_array_equal(series.read(), read(cfgrib()).read())


def test_files_of_one_lead_time_each_keep_their_starts():
    data = weatherbench("step").assign_coords(step=LEADS - LEADS[0])
    series = read([data.isel(step=i) for i in range(3)])
    assert hours(series.dataset.start_time) == [[0, 24, 48]] * 3


def test_files_of_one_member_each_are_members():
    whole = cfgrib().isel(time=0).assign_coords(number=[0, 1])
    assert read([whole.isel(number=i) for i in range(2)]).counts == (1, 2, 3)


def test_stacked_ensembles_keep_what_they_say_of_each_case():
    parts = [
        cfgrib().isel(time=[i]).assign_coords(origin=("time", [name]))
        for i, name in enumerate(["a", "longer"])
    ]
    assert read(parts).dataset.coords["origin"].values.tolist() == ["a", "longer"]


def test_a_lead_with_no_units_is_not_added_to_dates():
    with pytest.raises(ec.InputError, match="give step units"):
        read(weatherbench("step").assign_coords(step=[1, 2, 3]))


def test_a_solvers_steps_are_time():
    data = trajectory(4).rename(time="step").assign_coords(step=[0, 50, 100, 150])
    assert read(data).times.values.tolist() == [0, 50, 100, 150]
    assert read([data.isel(step=i) for i in (2, 0, 1)]).times.values.tolist() == [0, 50, 100]
    assert read(data.drop_vars("step")).counts == (1, 1, 4)
    assert read(data.assign(t=("step", [0, 0.5, 1, 1.5]))).times.step == 0.5


AT = [0, 3, 6, 12]
DATES = DAYS[0] + pd.to_timedelta(AT, "h")
CLOCKS = {
    "WRF text": ("Time", {"Times": ("Time", np.array(DATES.strftime("%F_%T"), "S"))}),
    "WRF minutes": ("Time", {"XTIME": ("Time", AT, HOURS)}),
    "NEMO": (
        "time_counter",
        {
            "time_counter": ("time_counter", np.zeros(4), HOURS),
            "time_centered": ("time_counter", AT, HOURS | {"standard_name": "time"}),
        },
    ),
    "a counter": ("time", {"time": ("time", range(4)), "date": ("time", AT, HOURS)}),
    "auxiliary": ("record", {"time": ("record", AT, HOURS)}),
    "ISO text": ("date", {"date": ("date", (DATES + LEADS[0]).strftime("%FT%T+06:00").tolist())}),
}


@pytest.mark.parametrize("kind", CLOCKS)
def test_times_are_found_where_the_file_keeps_them(kind, stored):
    dim, clocks = CLOCKS[kind]
    data = xr.Dataset({"u": ((dim, "y", "x"), trajectory(4).u.values), **clocks})
    assert hours(read(stored(data)).times) == AT
    for parts in ([[2, 3], [0, 1]], [[3], [0], [1], [2]]):
        assert hours(read([stored(data.isel({dim: part})) for part in parts]).times) == AT


@pytest.mark.parametrize(
    "label",
    [
        lambda x, at: x.assign(scan=((), at, HOURS)),
        lambda x, at: x.assign(a=((), 0, HOURS), b=((), at, HOURS | {"standard_name": "time"})),
        lambda x, at: x.assign_attrs(time_coverage_start=f"2020-02-27T{at:02}:00:00Z"),
    ],
)
def test_frames_with_a_scalar_time_are_one_run(label, stored):
    frame = trajectory().isel(time=0, drop=True)
    (series,) = read_all([stored(label(frame, at)) for at in AT[::-1]], DataOptions())
    assert hours(series.times) == AT


@pytest.mark.parametrize(
    ("unit", "calendar"),
    [("months", "360_day"), ("years", "360_day"), ("months", "standard"), ("years", "noleap")],
)
def test_months_and_years_go_from_training_to_scores(tmp_path, unit, calendar):
    attrs = {"units": f"{unit} since 1990-01-01", "calendar": calendar}
    trajectory(time=("time", np.arange(12) + 0.5, attrs)).to_netcdf(path := tmp_path / "a.nc")
    quick(path).sample(path, start="3,4", members=2, rollout=2, output=tmp_path / "e.nc").close()
    with xr.open_dataset(tmp_path / "e.nc") as drawn:
        times = read(path).times.converted(read(drawn).times)
    np.testing.assert_allclose(times, [[4.5, 5.5], [5.5, 6.5]])
    assert ec.evaluate(tmp_path / "e.nc", path)["cases"] == 2


def test_decoded_months_are_read():
    attrs = {"units": "months since 1990-01-01", "calendar": "360_day"}
    data = xr.decode_cf(trajectory(time=("time", np.arange(12), attrs)))
    assert read(data).times.lead(1).time == 30 * 86400
