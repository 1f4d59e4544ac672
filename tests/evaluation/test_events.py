"""Scores of events, and scores weighted by area, against the `scores` package."""

import numpy as np
import pytest
import scores
import scores.spatial
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from records import record, red_noise, untrained

import eddycast as ec
from eddycast.core.areas import band_areas, curvilinear_areas
from eddycast.data.dataset import WindowDataset
from eddycast.data.loading import load_windows
from eddycast.io.options import DataOptions

TRUTH = record(red_noise(1, 9, 12)).assign_coords(lon=np.arange(12.0))
NOISE = xr.DataArray(red_noise(5, 1, 9, 12, memory=0, seed=1), dims=("member", *TRUTH.t.dims))
DRAWN = TRUTH.assign(t=(0.7 * TRUTH.t + NOISE).transpose("member", ...))
WEIGHTS = np.cos(np.radians(TRUTH.lat))


def scored(truth=TRUTH, **options):
    return ec.evaluate(DRAWN, truth, events="t >= 0.5", details=False, **options)


@pytest.mark.parametrize("holes", [False, True])
def test_weighted_scores_agree(holes):
    truth = TRUTH.where(TRUTH.t < 1.2) if holes else TRUTH
    found, given = scored(truth), {"weights": WEIGHTS}
    crps = scores.probability.crps_for_ensemble(DRAWN.t, truth.t, "member", method="fair", **given)
    assert found["mean"]["crps"] == pytest.approx(float(crps))
    rmse = scores.continuous.rmse(DRAWN.t.mean("member"), truth.t, **given)
    assert found["mean"]["rmse"] == pytest.approx(float(rmse))
    brier = scores.probability.brier_score_for_ensemble(DRAWN.t, truth.t, "member", 0.5, **given)
    assert found["events"][0]["brier"] == pytest.approx(brier.item())


def test_the_fractions_skill_score_agrees():
    found = scored(area_weights=False)["events"][0]["fss"]
    assert found["window"] == [1, 3, 5, 9]
    sides = [x.t >= 0.5 for x in xr.broadcast(DRAWN, TRUTH)]
    for width, score in zip(found["window"], found["score"], strict=True):
        window = {"window_size": (width, width), "spatial_dims": ("lat", "lon")}
        assert score == pytest.approx(float(scores.spatial.fss_2d_binary(*sides, **window)))


def test_the_reliability_diagram_decomposes_the_brier_score():
    """Murphy (1973): reliability less resolution plus uncertainty."""
    event = scored()["events"][0]
    forecast, observed, share = map(np.array, event["reliability"].values())
    rate = event["base_rate"]
    parts = share @ ((forecast - observed) ** 2 - (observed - rate) ** 2) + rate * (1 - rate)
    chance, outcome = (DRAWN.t >= 0.5).mean("member"), (TRUTH.t >= 0.5) * 1.0
    assert parts == pytest.approx(
        float(scores.probability.brier_score(chance, outcome, weights=WEIGHTS))
    )


def test_a_perfect_ensemble_scores_its_noise_floor():
    ours, theirs = (record(red_noise(1, 20, 20, seed=i)) for i in range(2))
    ours, theirs = (
        x.expand_dims(member=12).copy(data={"t": red_noise(12, 1, 20, 20, memory=0, seed=i)})
        for i, x in enumerate((ours, theirs))
    )
    event = ec.evaluate(ours, theirs, events="t<0", details=False)["events"][0]
    assert event["brier"] == pytest.approx(event["noise_floor"], abs=0.01)
    assert event["noise_floor"] == pytest.approx(0.25, abs=0.01)


def test_events_are_printed_by_lead_and_drawn(tmp_path, run):
    data = record(red_noise(80, 4, 6, memory=0.9), hours=24)
    data.to_netcdf(tmp_path / "d.nc")
    untrained(data, frames=":50").sample(data, start="50:70", rollout=2, output=tmp_path / "e.nc")
    status, out, _ = run("evaluate", tmp_path / "e.nc", tmp_path / "d.nc", "--event", "t>0")
    assert (status, "t > 0, by step" in out, "weighted by their areas" in out) == (0, True, True)
    figures = ec.figures(data, tmp_path / "e.nc", events="t>0")
    first, second = figures.first.scores["events"][0]["by_lead"]
    assert first["brier"] < second["brier"] < second["baselines"]["climatology"]
    assert figures.event().axes[0].get_title() == "reliability"


@pytest.mark.parametrize(("text", "message"), [("t", "bad"), ("t>nan", "bad"), ("u>1", "field")])
def test_a_bad_event_is_refused(text, message):
    with pytest.raises(ec.InputError, match=message):
        ec.evaluate(DRAWN, TRUTH, events=text)


@given(st.integers(3, 200))
def test_bands_from_pole_to_pole_have_the_areas_of_the_sphere(count):
    latitudes = np.linspace(90, -90, count)
    edges = np.radians([90, *(latitudes[1:] + latitudes[:-1]) / 2, -90])
    areas = band_areas(latitudes)
    np.testing.assert_allclose(areas / areas.sum(), -np.diff(np.sin(edges)) / 2)


def test_the_cells_of_a_mercator_grid_shrink_as_the_squared_cosine():
    y, lon = np.meshgrid(np.linspace(0, 1.5, 150), np.arange(175, 185.0), indexing="ij")
    lat = np.arctan(np.sinh(y))
    ratios = curvilinear_areas(np.degrees(lat), (lon + 180) % 360 - 180) / np.cos(lat) ** 2
    np.testing.assert_allclose(ratios, ratios.mean(), rtol=0.01)


def test_cell_measures_come_before_the_latitude():
    truth = TRUTH.assign(cell=(TRUTH.lat > 0) + 0.5 + 0 * TRUTH.lon)
    truth["t"] = truth.t.assign_attrs(cell_measures="area: cell")
    rmse = scores.continuous.rmse(DRAWN.t.mean("member"), truth.t, weights=truth.cell)
    assert scored(truth)["mean"]["rmse"] == pytest.approx(float(rmse))


def test_the_loss_is_weighted_by_area():
    data = record(red_noise(12, 4, 6))
    model = untrained(data, method="uvit", linear=False, clock=False, network={}).model
    windows = load_windows(data, DataOptions(clock=False))

    def loss(row):
        batch = WindowDataset(windows).batch(np.array([0]))
        batch.targets.value[..., row, :] += 1e4
        return float(model.loss(batch).detach())

    assert loss(0) / loss(1) == pytest.approx(np.cos(np.radians(75)) / np.cos(np.radians(25)), 0.01)
