"""The baselines that `evaluate` scores beside an ensemble."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import ensemble_of

import eddycast as ec


def record(values, times):
    fields = np.broadcast_to(np.asarray(values, float)[:, None, None], (len(times), 3, 4))
    return xr.Dataset({"u": (("time", "y", "x"), fields)}, {"time": times})


def baselines(truth, start, lead=1, **options):
    """Each baseline's CRPS for one forecast of `truth`."""
    times = truth.time.values
    drawn = ensemble_of(np.zeros((1, 2, 1, 3, 4)), [times[start + lead]])
    drawn = drawn.assign_coords(start_time=("case", [times[start]]))
    scores = ec.evaluate(drawn, truth, details=False, **options)
    return {
        key: x["mean"]["crps"] for key, x in scores.items() if isinstance(x, dict) and "mean" in x
    }


def test_the_same_hour_knows_the_daily_cycle():
    hours = pd.date_range("2001-03-01", periods=200, freq="3h")
    found = baselines(record(np.sin(2 * np.pi * hours.hour / 24), hours), 160, lead=2)
    assert found["persistence"] == pytest.approx(1)
    assert (found["seasonal"], found["increments"]) == pytest.approx((0, 0), abs=1e-9)


@pytest.mark.parametrize(
    ("calendar", "step"), [("360_day", "D"), ("noleap", "D"), ("standard", "MS")]
)
def test_the_same_season_knows_the_yearly_cycle(calendar, step):
    times = xr.date_range("2001-01-01", "2006-07-15", freq=step, calendar=calendar, use_cftime=True)
    found = baselines(record([float(x.month in (6, 7, 8)) for x in times], times), len(times) - 2)
    assert found["seasonal"] == 0


def test_on_a_trend_increments_are_exact_and_the_recent_frames_lag():
    found = baselines(record(np.arange(40), np.arange(40.0)), 30, lead=3)
    assert (found["increments"], found["persistence"]) == (0, 3)
    # The mean error is 6.5, and two of eight consecutive numbers lie 3 apart on average.
    assert found["recent"] == pytest.approx(6.5 - 3 / 2)
    assert "seasonal" not in found


def test_increments_span_the_lead_time_in_training_data_of_another_step():
    past = record(np.arange(100) / 2, np.arange(100) / 2)
    assert (
        baselines(record(100 + np.arange(9), np.arange(9.0)), 0, 3, climatology=past)["increments"]
        == 0
    )


def test_no_baseline_sees_past_the_first_start_of_the_scored_record():
    truth = record(100.0 * (np.arange(40) > 20), np.arange(40.0))
    for options in ({}, {"climatology": truth}):
        assert set(baselines(truth, 20, **options).values()) == {100}


def test_holes_of_the_past_are_filled_from_its_other_states():
    past = np.full((3, 1, 2, 3, 4), 2.0)
    past[[0, 1, 2], :, :, [0, 1, 2], 1] = past[..., 0, 0] = np.nan
    found = baselines(record([5, 5], [0.0, 1.0]), 0, climatology=ensemble_of(past, (0, 1)))
    assert (found["climatology"], found["increments"]) == (3, 0)


def test_without_a_past_the_other_cases_stand_in():
    truth = ensemble_of(np.broadcast_to(np.eye(4)[0].reshape(4, 1, 1, 1, 1), (4, 1, 1, 2, 2)))
    # Three zeros miss the first case by 1, and two zeros and a one score 0 on the others.
    assert ec.evaluate(truth, truth)["other_cases"]["mean"]["crps"] == pytest.approx(1 / 4)
