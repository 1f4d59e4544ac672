"""What a model can be given and predict: lead times, parameters, history, masks, finer grids."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import TINY, quick, same_weights, trajectory
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.core.layout import Axis
from eddycast.data.loading import load_windows
from eddycast.data.regrid import Regrid
from eddycast.io.options import DataOptions

RNG = np.random.default_rng(0)
DIMS = ("sample", "time", "x")


def learned(data, **options):
    """The network alone must learn it."""
    settings = TINY | {"batch_size": 16, "method": "uvit", "linear": False, "steps": 150}
    return ec.train(data, **settings | options)


def clock(times, runs=1):
    """A field that equals the time."""
    values = np.broadcast_to(np.asarray(times, float)[:, None], (runs, len(times), 4))
    return xr.Dataset({"u": (DIMS, values)}, {"time": times})


@given(st.lists(st.floats(0.5, 3), min_size=2, max_size=12), st.sampled_from([1, 2, "all"]))
def test_a_pair_has_its_own_lead_time_or_the_models(steps, lead):
    pairs = load_windows(clock(np.cumsum([0, *steps, 1, 1, 1])), DataOptions(lead=lead))
    taken = pairs.take(slice(None))
    spans = (taken.targets - taken.history)[:, 0, 0, 0]
    if pairs.schema.lead.span:
        np.testing.assert_allclose(taken.scalars[:, 0, 0], spans)
    else:
        np.testing.assert_allclose(spans, pairs.schema.lead.time, rtol=0.021)


def test_steps_that_vary_by_a_tenth_are_not_equal():
    times = np.cumsum(RNG.uniform(0.95, 1.05, 30))
    assert ec.inspect(clock(times))["scalar_inputs"] == ["lead time"]
    assert ec.inspect([clock(np.arange(5.0)), clock(2 * np.arange(5.0))])["lead"]["span"] == [1, 2]
    assert ec.inspect(clock(np.arange(9.0), 2), lead="all", max_lead=3)["pairs"] == 2 * (8 + 7 + 6)


def test_the_lead_time_is_learned():
    data = clock([0.0, 1, 3, 7], 20) + RNG.normal(size=(20, 1, 4)) * 30
    model, start = learned(data, lead="all"), data.isel(sample=[0]) + 0.5
    for options, time in (({}, 1), ({"lead": 2}, 3), ({"lead_time": 6}, 6)):
        drawn = model.sample(start, members=1, **options)
        assert drawn.time.values.tolist() == [time]
        assert float(drawn.u.mean() - start.u[0, 0].mean()) == pytest.approx(time, abs=0.5)
    assert model.sample(start, members=1, rollout=3).time.values.tolist() == [1, 3, 7]
    with pytest.warns(ec.InputWarning, match="lead time spans 20"):
        model.sample(start, lead_time=20)


def test_parameters_static_fields_and_history_reach_the_network():
    older, newer, terrain = RNG.normal(size=(3, 200, 4))
    rate = RNG.normal(size=200)
    states = np.stack([older, newer, older + terrain + rate[:, None]], axis=1)
    data = xr.Dataset(
        {"u": (DIMS, states), "terrain": (DIMS[::2], terrain), "rate": ("sample", rate)}
    )
    model, test = (
        learned(data.isel(sample=slice(180)), history=2, steps=250),
        data.isel(sample=slice(180, None)),
    )
    drawn = model.sample(test, members=1)
    assert float(abs(drawn.u[:, 0, 0].values - test.u[:, 2]).mean()) < 0.35
    raised = model.sample(test.drop_vars("rate"), members=1, parameters="rate=1")
    assert float((raised - drawn).u.mean()) == pytest.approx(1 - rate[180:].mean(), abs=0.25)
    for lacking, message in (
        ("rate", 'parameters="rate=VALUE"'),
        ("terrain", "static field terrain"),
    ):
        with pytest.raises(ec.InputError, match=message):
            model.sample(test.drop_vars(lacking))


def test_a_static_field_with_more_runs_than_the_fields_is_refused():
    data = trajectory().assign(terrain=(("case", "y", "x"), np.ones((2, 6, 8))))
    with pytest.raises(ec.InputError, match="static field has more runs"):
        load_windows(data, DataOptions(static="terrain"))


def test_terrain_that_all_runs_share_is_kept_in_the_model(tmp_path):
    data = trajectory().assign(terrain=(("y", "x"), RNG.normal(size=(6, 8))))
    quick(data).save(tmp_path / "m.safetensors")
    model = ec.load(tmp_path / "m.safetensors")
    xr.testing.assert_equal(model.sample(data[["u"]]), model.sample(data))


def test_each_run_and_field_keeps_its_own_mask(tmp_path):
    data = xr.concat([trajectory(seed=seed) for seed in range(3)], "sample")
    data = data.assign(v=data.u.where(data.y > 0), u=data.u.where(data.x != data.sample))
    test = data + 0.01
    quick(data).save(tmp_path / "m.safetensors")
    drawn = ec.load(tmp_path / "m.safetensors").sample(test, members=2, rollout=2)
    for name in "uv":
        np.testing.assert_array_equal(drawn[name][:, 1, 1].isnull(), test[name][:, 0].isnull())
    assert ec.evaluate(drawn, test)["mean"]["crps"] < 0.2


@given(st.integers(2, 9), st.integers(2, 20), st.booleans())
def test_regridding_is_exact_for_a_straight_line(coarse, fine, backwards):
    old, new = np.linspace(0, 1, coarse)[:: -1 if backwards else 1], np.linspace(0, 1, fine)
    regrid = Regrid(*([Axis(name="x", size=len(x), values=tuple(x))] for x in (old, new)))
    np.testing.assert_allclose(regrid(3 * old[None, None] + 1)[0, 0], 3 * new + 1)


def test_downscaling_from_another_file(tmp_path):
    fine = trajectory(30, (8, 12), x=np.arange(12.0), y=np.arange(8.0))
    fine["u"] = 0.1 * fine.u + 5 * np.sin(fine.time)
    coarse = fine.coarsen(x=4, y=2).mean()
    model = quick(fine, inputs_from=coarse, frames=":24", output=tmp_path / "m.safetensors")
    drawn = ec.load(tmp_path / "m.safetensors").sample(coarse.isel(time=slice(24, None)), members=4)
    assert drawn.u.shape == (6, 4, 1, 8, 12)
    assert drawn.valid_time.values[:, 0].tolist() == list(range(24, 30))
    assert ec.evaluate(drawn, fine)["mean"]["rmse"] < 0.15
    with pytest.raises(ec.InputError, match="`rollout` needs"):
        model.sample(coarse, rollout=2)


def test_outputs_may_be_other_fields():
    data = trajectory().assign(rain=lambda x: x.u**2)
    assert list(quick(data, inputs="u", fields="rain").sample(data[["u"]] + 0.01).data_vars) == [
        "rain"
    ]


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2001-01-01", periods=40, freq="MS"),
        pd.date_range("2001-01-31", periods=40, freq="ME"),
        pd.date_range("2001-01-01", periods=40, freq="MS") + pd.Timedelta(days=14),
        pd.date_range("2001-01-01", periods=40, freq="YS"),
        pd.date_range("2001-01-01", periods=40, freq="6h"),
        0.25 * np.arange(40),
    ],
)
def test_a_rollout_has_the_right_time_labels(times):
    data = trajectory(40, time=times)
    past = data.isel(time=slice(14))
    drawn = quick(past).sample(past, members=1, rollout=26)
    np.testing.assert_array_equal(drawn.time, data.time[14:])
    assert [row["step"] for row in ec.evaluate(drawn, data)["by_lead"]] == list(range(1, 27))


def test_a_rollout_feeds_each_member_its_own_past_in_any_batch(tmp_path):
    data = clock(np.arange(12.0)) + trajectory(12, (4,))
    model = quick(data, history=2)
    drawn = model.sample(
        data, start=-1, members=3, rollout=5, batch_size=2, output=tmp_path / "e.nc"
    )
    np.testing.assert_allclose(
        drawn.u[0].mean(["member", "x"]) - data.u[0, -1].mean(), np.arange(1, 6), atol=0.4
    )
    xr.testing.assert_allclose(drawn, model.sample(data, start=-1, members=3, rollout=5))


def test_sample_says_when_inputs_are_unfamiliar_or_were_trained_on(run, files, tmp_path):
    data = trajectory(30)
    model = quick(data)
    with pytest.warns(ec.InputWarning, match="u spans 27.* far outside"):
        model.sample(data + 273)
    with pytest.warns(ec.InputWarning, match="trained on 2 of these 3 starts"):
        model.sample(data, start="0,1,29")
    status, _, err = run(
        "sample",
        files / "model.safetensors",
        files / "train.nc",
        "--members",
        1,
        "-o",
        tmp_path / "e.nc",
    )
    assert status == 0
    assert "warning" in err
    assert "trained on 21 of these 24" in err


def test_data_that_streams_from_disk_trains_the_same_model(tmp_path):
    data = trajectory(40).assign(terrain=(("y", "x"), np.eye(6, 8)))
    assert same_weights(quick(data), quick(data, memory=0, scratch=str(tmp_path)))
    assert not list(tmp_path.iterdir())


def test_a_fixed_pattern_with_a_trend_is_carried_beyond_the_training_range():
    pattern, warming = RNG.normal(size=(2, 6, 8))
    years = np.arange(150)[:, None, None]
    data = trajectory(150)
    data["u"].values = 10 * pattern + 0.05 * years * (2 + warming) + RNG.normal(size=(150, 6, 8))
    scores = ec.evaluate(
        quick(data, frames=":120", method={"name": "rectified", "sampler_steps": 32}).sample(
            data, start="120:149", members=16
        ),
        data,
    )
    # The noise alone gives 1, and persistence √2.
    assert scores["mean"]["rmse"] < 1.15
    assert scores["mean"]["spread_skill"] == pytest.approx(1, abs=0.15)
