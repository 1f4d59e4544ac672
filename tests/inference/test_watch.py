"""`sample` says when its members blow up, and only then."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from helpers import quick, trajectory

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.inference import ensembles
from eddycast.inference.sampling import Part
from eddycast.inference.watch import Watch
from eddycast.io.options import DataOptions
from eddycast.model.statistics import TrainingStatistics

RNG = np.random.default_rng


@pytest.fixture(scope="module")
def model():
    return quick(trajectory(), calibrate=False)


@pytest.mark.parametrize(("value", "name"), [(1e3, "e.nc"), (np.nan, "e.zarr")])
def test_a_blow_up_after_the_reference_ends_is_named_everywhere(
    model, monkeypatch, tmp_path, value, name
):
    def draw_parts(*arguments, draw=ensembles.draw_parts):
        for part in draw(*arguments):
            values = part.values.copy()
            values[0, 0, 2, 3] = value if part.first == 2 and part.step >= 4 else values[0, 0, 2, 3]
            yield replace(part, values=values)

    monkeypatch.setattr(ensembles, "draw_parts", draw_parts)
    truth = trajectory(3, seed=1)
    with pytest.warns(ec.InputWarning, match="1 of 4 members diverged, the first at step 5: u"):
        drawn = model.sample(
            truth, start=0, rollout=6, members=4, batch_size=2, output=tmp_path / name
        )
    with drawn:
        assert (drawn.diverged_step, drawn.diverged_field) == (5, "u")
        assert "step 5" in drawn.warnings
        assert ec.evaluate(drawn.isel(time=slice(4)), truth)["verdict"]["defect"] != "diverged"
    verdict = ec.evaluate(tmp_path / name, truth)["verdict"]
    assert (verdict["grade"], verdict["defect"]) == ("bad", "diverged")
    assert "at step 5" in verdict["sentences"][0]


def first_escape(training, members, start=None, older=False, **options):
    """Fields of `training` are `(time, x)`, and `members` is `(step, member, output, x)`."""
    data = xr.Dataset({name: (("time", "x"), x) for name, x in training.items()})
    windows = load_windows(data, DataOptions(**options))
    seen = TrainingStatistics.of(windows, windows)
    seen = TrainingStatistics(seen.extremes) if older else seen
    watch = Watch.of(
        windows.schema, seen, seen.extremes if start is None else np.array(start), 1e-6
    )
    parts = (Part(0, step, x, 0, 0.0) for step, x in enumerate(members))
    assert len(list(watch.over(parts, len(members)))) == len(members)
    return watch.attrs().get("diverged_step"), watch.attrs().get("diverged_field")


def waves(steps):
    return np.sin(0.7 * np.arange(steps)[:, None] + np.linspace(0, 6, 64))


@pytest.mark.parametrize(("older", "step"), [(False, 3), (True, 5)])
def test_growth_is_named_at_the_step_that_passes_the_limit(older, step):
    members = (waves(8) * 2 ** np.arange(8)[:, None])[:, None, None]
    assert first_escape({"u": waves(50)}, members, older=older) == (step, "u")


def test_a_diagnostic_field_has_a_range_too():
    training, members = {"u": waves(50), "p": 100 + waves(50)}, np.stack([waves(9)] * 2, 1)[:, None]
    members[:6, :, 1] += 100
    assert first_escape(training, members, inputs="u", fields="u,p") == (7, "p")
    assert first_escape(training, members, older=True, inputs="u", fields="u,p") == (None, None)


def test_starts_outside_the_range_are_no_blow_up():
    members = 20 + 5 * waves(9)[:, None, None]
    assert first_escape({"u": waves(50)}, members)[0] == 1
    assert first_escape({"u": waves(50)}, members, start=[[15], [25]])[0] is None


def test_rain_may_break_its_record():
    rain, members = (
        np.expm1(RNG(0).normal(size=x).clip(0) * 1.5) for x in ((300, 64), (500, 32, 1, 64))
    )
    assert members.max() > 2.5 * rain.max()
    assert first_escape({"u": rain}, members)[0] is None


def test_a_trend_may_go_on_but_not_turn_round():
    rising = waves(1000) + 0.05 * np.arange(1000)[:, None]
    assert first_escape({"u": rising[:100]}, rising[100:, None, None])[0] is None
    assert first_escape({"u": rising[:100]}, -rising[100:, None, None])[0] is not None
