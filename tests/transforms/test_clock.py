"""The date is an input, and a long forecast relaxes to the climatology."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from records import record, red_noise, untrained

import eddycast as ec
from eddycast.core.calendars import Clock
from eddycast.io.timeline import Timeline

SPACE = ["case", "member", "lat", "lon"]


def forecast(model, data, start, steps):
    return model.sample(data, start=start, rollout=steps, members=16).t.mean(SPACE).values


@given(
    st.sampled_from(["standard", "noleap", "all_leap", "360_day"]),
    st.integers(1700, 2400),
    st.integers(0, 23),
)
def test_new_year_is_the_start_of_the_cycle_in_every_calendar(calendar, year, hour):
    times = Timeline(np.array([hour]), {"units": f"hours since {year}-01-01", "calendar": calendar})
    ((day, season, years),) = Clock(cycles=(), origin=30).dates(times.absolute, calendar)
    assert day == pytest.approx(hour / 24, abs=1e-6)
    assert abs((season + 0.5) % 1 - 0.5) < 2.5 / 365
    assert years == pytest.approx(year - 2000, abs=0.01)


def test_the_daily_cycle_survives_a_rollout():
    cycle = 5 * np.sin(2 * np.pi * np.arange(400) / 8)
    data = record(280 + cycle[:, None, None] + red_noise(400, 4, 6, memory=0.5), hours=3)
    model = untrained(data, frames=":360")
    assert model.model.schema.clock.cycles == ("day",)
    assert abs(forecast(model, data, 365, 32) - 280 - cycle[366:398])[4:].max() < 0.3


@pytest.mark.parametrize(("calendar", "days"), [("360_day", 360), ("noleap", 365)])
def test_a_long_forecast_relaxes_to_the_season_and_the_trend(calendar, days):
    years = np.arange(500) * 10 / days
    usual = 8 * np.cos(2 * np.pi * years) + 0.5 * years
    data = record(usual[:, None, None] + red_noise(500, 4, 6, memory=0.5), "t", 240, calendar)
    data["t"][399] += 5
    errors = forecast(untrained(data, frames=":390"), data, 399, 100) - usual[400:]
    assert errors[0] > 1.5
    assert abs(errors[20:]).max() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_spell_of_weather_is_no_trend(seed):
    model = untrained(record(red_noise(200, 4, 6, memory=0.95, seed=seed), hours=24))
    assert model.model.schema.clock is None


def test_a_trend_that_bends_is_set_on_the_recent_past():
    years = np.arange(200)
    usual = 6 / (1 + np.exp((135 - years) / 15))
    noise = 0.3 * red_noise(200, 4, 6, memory=0)
    data = record(usual[:, None, None] + noise, hours=24 * 360, calendar="360_day")
    drawn = untrained(data, frames=":150").sample(data, start=195, members=32)
    # The last slope would end 2 too high.
    assert float(drawn.t.mean()) == pytest.approx(usual[196], abs=0.8)


def test_inputs_without_dates_are_refused_unless_the_clock_is_off():
    data = record(red_noise(40, 4, 6))
    undated = data.drop_vars("time")
    with pytest.raises(ec.InputError, match="needs the date"):
        untrained(data).sample(undated, start=5)
    assert np.isfinite(untrained(data, clock=False).sample(undated, start=5).t).all()


def test_fine_tuning_keeps_the_clock_of_the_first_record(tmp_path):
    data = record(0.05 * np.arange(300)[:, None, None] + red_noise(300, 4, 6, memory=0.3), hours=24)
    untrained(data, frames=":200").save(tmp_path / "a.safetensors")
    later = data.isel(time=slice(200, 260))
    tuned = ec.train(later, start_from=tmp_path / "a.safetensors", steps=2, calibrate=False)
    assert forecast(tuned, data, 270, 20)[-1] == pytest.approx(0.05 * 290, abs=0.7)
    assert tuned.training["validation_losses"][-1][1] < 4


def test_the_members_of_a_large_ensemble_share_one_climatology():
    cycle = 5 * np.sin(2 * np.pi * np.arange(40) / 4)
    runs = [record(cycle[:, None, None] + red_noise(40, 4, 6, seed=i)) for i in range(6)]
    model = untrained(xr.concat(runs, "run"))
    assert abs(forecast(model, runs[0], 0, 39) - cycle[1:])[15:].max() < 0.5
