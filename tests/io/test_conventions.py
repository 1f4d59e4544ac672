"""The ways in which other tools write places, dates, units and forecasts."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import eddycast as ec
from eddycast.core.units import same_units
from eddycast.io.options import DataOptions
from eddycast.io.reader import read, read_all
from eddycast.io.timeline import Timeline


def record(times, name="u", units="K"):
    values = np.random.default_rng(0).normal(size=(len(times), 6, 8))
    field = (("time", "y", "x"), values, {"units": units})
    return xr.Dataset({name: field}, {"time": times})


def nest(times, spacing, west=10.0, name="u", timed=False):
    data = record(times, name)
    east = xr.DataArray(west + spacing * np.tile(np.arange(8), (6, 1)), dims=("y", "x"))
    return data.assign_coords(XLONG=east.expand_dims(time=len(times)).variable if timed else east)


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("later", [[0, 1], [2, 3]])
def test_nests_of_one_size_are_refused(timed, later):
    nests = [nest([0, 1], 0.3, timed=timed), nest(later, 0.1, timed=timed)]
    with pytest.raises(ec.InputError, match=r"another grid.*XLONG"):
        read_all(nests, DataOptions())


def test_one_place_may_be_a_turn_away_or_staggered():
    assert read([nest([0, 1], 0.3, -20), nest([2, 3], 0.3, 340)]).counts == (1, 1, 4)
    assert read([nest([0, 1], 0.3), nest([0, 1], 0.3, 10.15, "v")]).layout.names == ("u", "v")
    with pytest.raises(ec.InputError, match="another grid"):
        read([nest([0, 1], 0.3), nest([0, 1], 0.3, 15, "v")])


@pytest.mark.parametrize(
    ("digits", "units", "calendar", "last"),
    [
        ([20191231.0, 20191231.5, 20200101.0], "day as %Y%m%d.%f", "standard", "2020-01-01 00"),
        ([20210229.25, 20210230.25, 20210301.25], "day as %Y%m%d.%f", "360_day", "2021-03-01 06"),
        ([201911.0, 201912.0, 202001.0], "month as %Y%m.%f", "standard", "2020-01-01 00"),
    ],
)
def test_absolute_dates_have_no_gap(digits, units, calendar, last):
    times = read(
        record(digits).assign_coords(time=("time", digits, {"units": units, "calendar": calendar}))
    ).times
    assert times.regular.all()
    assert times.label(times.values[-1]).startswith(last)


def test_even_steps_in_float32_stay_even():
    values = (1e5 + 0.05 * np.arange(40)).astype(np.float32).astype(float)
    assert Timeline(values).regular.all()
    assert Timeline(values).lead(1).time == pytest.approx(0.05, rel=0.01)
    assert np.flatnonzero(~Timeline(np.delete(values, 9)).regular).tolist() == [8]


def test_only_spellings_of_one_unit_agree():
    groups = [
        ["K", "kelvin", "Kelvin", "degK"],
        ["degC", "degrees Celsius", "°C"],
        ["m s-1", "m/s", "m s**-1", "m.s^-1", "metres per second"],
        ["kg m-2 s-1", "kg/m2/s", "kg/(m^2 s)"],
        ["1/s", "s-1"],
        *([x] for x in ["m s-2", "cm/s", "m", "ms", "mm", "Mm", "10 m", "kg/kg", "mol/mol", "1"]),
    ]
    spellings = [(kind, text) for kind, group in enumerate(groups) for text in group]
    for kind, text in spellings:
        assert [x for _, x in spellings if same_units(text, x)] == groups[kind]


def test_files_may_spell_a_unit_differently():
    first, second = record([0, 1]), record([2, 3], units="kelvin")
    assert read([first, second]).counts == (1, 1, 4)
    assert read(second, like=read(first).layout).counts == (1, 1, 2)


def hindcast():
    values = np.random.default_rng(0).normal(size=(2, 4, 3, 6, 8))
    return xr.Dataset(
        {"u": (("init", "number", "lead", "y", "x"), values)},
        {
            "init": pd.to_datetime(["2020-01-01", "2020-02-01"]),
            "number": range(4),
            "lead": ("lead", [1, 2, 3], {"units": "days"}),
        },
    )


def test_init_and_lead_are_a_forecast():
    series = read(hindcast())
    assert (series.counts, series.layout.dims) == ((2, 4, 3), ("y", "x"))
    assert series.times.label(series.times.values[1, 2]).startswith("2020-02-04")


@pytest.mark.parametrize("starts", [0, slice(None)])
@pytest.mark.parametrize("members", [[0, 1, 2, 3], [[0], [1], [2], [3]]])
def test_a_file_for_each_member_is_one_ensemble(starts, members):
    data = hindcast().isel(init=starts)
    whole, parts = read(data), read([data.isel(number=x) for x in members])
    np.testing.assert_array_equal(parts.read(), whole.read())
    np.testing.assert_array_equal(parts.times.absolute, whole.times.absolute)
    np.testing.assert_array_equal(parts.dataset.start_time, whole.dataset.start_time)
