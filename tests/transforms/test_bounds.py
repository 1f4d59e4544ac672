"""Bounded and intermittent fields, directions, cells that never change, and holes."""

import numpy as np
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from records import SMALL, record, red_noise, untrained, weather

import eddycast as ec
from eddycast.core.layout import Variable
from eddycast.data.dataset import WindowDataset
from eddycast.data.loading import load_windows
from eddycast.io.options import DataOptions
from eddycast.training.bounds import Range

NOISE = red_noise(4000, memory=0)


@pytest.mark.parametrize(
    ("values", "name", "expected"),
    [
        (NOISE, "air_temperature", (None, None, False)),
        (280 + NOISE, "air_temperature", (None, None, False)),
        (NOISE.clip(0) ** 2, "", (0, None, True)),
        (NOISE.clip(0) ** 2 - 1e-9, "", (0, None, True)),
        (np.exp(NOISE) + 1, "precipitation_flux", (0, None, True)),
        (NOISE, "tendency_of_snow_amount", (None, None, False)),
        (0.5 + NOISE / 20, "sea_ice_area_fraction", (0, 1, False)),
        (NOISE.clip(0, 1), "", (0, 1, False)),
        (NOISE.clip(-1.8), "sea_surface_temperature", (-1.8, None, False)),
    ],
)
def test_a_range_is_known_by_its_name_or_its_values(values, name, expected):
    field = Variable(name="a", attrs={"standard_name": name})
    found = Range.of(field, values, np.array([values.min(), values.max()]), is_dated=True)
    assert (found.low, found.high, bool(found.dry)) == expected


def test_rain_is_never_negative_and_as_often_zero_as_in_the_data():
    data = record((red_noise(200, 4, 6) - 0.5).clip(0) ** 2, "pr")
    model = ec.train(data, frames=":170", steps=200, **SMALL)
    drawn = model.sample(data, start="170:195", rollout=3, members=8).pr.values
    assert drawn.min() == 0
    assert (drawn == 0).mean() == pytest.approx(float((data.pr == 0).mean()), abs=0.1)


@pytest.mark.parametrize("method", ["one-step", "rectified"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_fraction_stays_between_zero_and_one(method, dtype):
    data = record((0.5 + red_noise(30, 4, 6)).clip(0, 1)).astype(dtype)
    drawn = untrained(data, method=method).sample(data, start=20, rollout=3, members=4).t
    assert (drawn.min(), drawn.max()) == (0, 1)


@pytest.mark.parametrize("least", [0, -180])
def test_a_direction_near_its_seam_is_not_averaged_to_the_opposite(least):
    values = (least + 15 * red_noise(60, 4, 6) - least) % 360 + least
    data = record(values, "wdir", units="degrees")
    drawn = untrained(data).sample(data, start=50, members=8).wdir.values
    assert least <= drawn.min() < drawn.max() <= least + 360
    assert abs((drawn - values[50] + 180) % 360 - 180).mean() < 15


@pytest.fixture(scope="module")
def model():
    return untrained(weather(), forcing="sun").model


@given(st.integers(0, 62))
def test_decoding_undoes_the_anomalies(model, pick):
    windows = load_windows(weather(), DataOptions(forcing="sun"))
    windows = windows.with_past(model.schema.history, model.schema.clock)
    batch = WindowDataset(windows).batch(np.array([pick]))
    encoding = model.scaling.anomalies.of(batch)
    assert len(model.scaling.anomalies.parts) >= 4
    assert encoding.batch.history.value.isfinite().all()
    found = encoding.decode(encoding.encode(batch.target)).value
    torch.testing.assert_close(found, batch.target.value, atol=1e-3, rtol=1e-4, equal_nan=True)


def test_land_comes_back_as_it_was_and_keeps_out_of_a_conserved_total():
    sea = np.arange(6) > 1
    values = red_noise(30, 4, 6) * sea
    weights = np.cos(np.radians(np.linspace(-75, 75, 4)))[:, None] * sea
    values -= np.average(values, (1, 2), weights)[:, None, None] * sea
    data = record(values + 3)
    drawn = untrained(data, conserved="t").sample(data, start=20, rollout=3, members=2).t.values
    assert (drawn[..., :2] == 3).all()
    np.testing.assert_allclose(np.average(drawn, (-2, -1), weights), 3, atol=1e-5)
    assert abs(drawn.mean((-2, -1)) - 3).max() > 0.01


def test_a_boundary_keeps_each_runs_own_value():
    values = red_noise(12, 6, 4, 6).swapaxes(0, 1)
    values[..., 0] = np.arange(6)[:, None, None]
    data = xr.Dataset({"u": (("run", "time", "y", "x"), values)})
    assert (untrained(data).sample(data + 0.25, members=2).u[3, ..., 0] == 3.25).all()


def test_cells_ahead_of_a_front_may_change():
    values = (np.arange(40) < np.arange(20)[:, None]) * (1 + red_noise(20, 40) ** 2)
    assert untrained(xr.Dataset({"u": (("time", "x"), values)})).model.still is None


@pytest.mark.parametrize("method", ["one-step", "rectified"])
def test_holes_that_move_are_filled_and_a_fixed_mask_is_kept(method):
    values = 100 + 10 * np.arange(6) + red_noise(40, 4, 6)
    clouded = np.where(np.random.default_rng(1).random(values.shape) < 0.3, np.nan, values)
    clouded[:, 0, 0] = np.nan
    data = record(clouded)
    drawn = untrained(data, method=method).sample(data, start="30:37", rollout=2, members=4)
    assert (np.isnan(drawn.t).sum(["lat", "lon"]) == 1).all()
    assert np.nanmax(abs(drawn.t.mean("member")[:, 0] - values[31:38])) < 5
    assert 0.2 < ec.evaluate(drawn, data)["mean"]["crps"] < 1


def test_a_missing_target_counts_for_nothing_in_the_loss(model):
    windows = load_windows(weather(), DataOptions(forcing="sun"))
    windows = windows.with_past(model.schema.history, model.schema.clock)
    batch = WindowDataset(windows).batch(np.array([5]))
    batch.targets.value[:] = torch.nan
    assert float(model.loss(batch).detach()) == pytest.approx(0, abs=1e-6)


def test_a_hole_in_the_start_of_a_whole_record_is_filled_with_a_warning():
    data = record(red_noise(40, 4, 6))
    model = untrained(data, frames=":30")
    data["t"][35, 2, 2] = np.nan
    with pytest.warns(ec.InputWarning, match="4.17% of a start is missing"):
        assert np.isfinite(model.sample(data, start=35).t).all()


def test_runs_keep_their_own_bodies_beside_a_stray_hole():
    data = xr.Dataset({"u": (("run", "time", "y", "x"), red_noise(6, 8, 4, 6))})
    data = data.where(data.x != data.run)
    data["u"][2, 3, 1, 5] = np.nan
    drawn = untrained(data).sample(data, members=2).u
    np.testing.assert_array_equal(np.isnan(drawn[:, 0, 0]), np.isnan(data.u[:, 0]))


def test_accumulated_rain_never_falls():
    data = record(red_noise(40, 4, 6).clip(0).cumsum(0), "RAINNC")
    drawn = untrained(data).sample(data, start=30, rollout=6, members=4).RAINNC
    assert drawn.diff("time").min() == 0
    assert untrained(record(red_noise(40, 4, 6).clip(0))).model.rising is None


def test_a_dry_day_is_not_taken_for_one_that_was_trained_on():
    data = record(red_noise(40, 4, 6).clip(0))
    data["t"][[5, 35]] = 0
    drawn = untrained(data, frames=":30").sample(data, start="6,35", members=1)
    assert drawn.trained_on.values.tolist() == [True, False]
