"""Levels and staggered grids come back as they were, and outputs keep their place on the Earth."""

import numpy as np
import pytest
import xarray as xr
from helpers import same_weights
from records import record, red_noise, untrained

import eddycast as ec

SIZES = np.array([3e-6, 1e-4, 1e-2])


def atmosphere(frames=40):
    data = record(1e5 + 100 * red_noise(frames, 4, 6), "sp")
    q = SIZES[:, None, None] * (1 + 0.1 * red_noise(frames, 3, 4, 6, seed=1))
    data["q"] = ("time", "plev", "lat", "lon"), q.astype("f4"), {"units": "1"}
    return data.assign_coords(plev=("plev", [50, 500, 1000], {"units": "hPa"}))


def c_grid(frames=12):
    """Its values never change, so a model gives them back."""
    rng = np.random.default_rng(0)
    shapes = {
        "u": {"k": 2, "y": 4, "x_u": 6},
        "v": {"k": 2, "y_v": 5, "x": 5},
        "h": {"y": 4, "x": 5},
    }
    fields = {k: (tuple(x), rng.normal(size=tuple(x.values()))) for k, x in shapes.items()}
    coords = {"x": np.arange(5) + 0.5, "x_u": np.arange(6.0)}
    return xr.Dataset(fields, coords).expand_dims(time=np.arange(frames))


@pytest.mark.parametrize("output", [None, "e.nc", "e.zarr"])
def test_each_level_has_its_own_scale_and_its_own_scores(output, tmp_path):
    data = atmosphere()
    output = output and tmp_path / output
    drawn = untrained(data, frames=":30").sample(data, start="30:39", members=4, output=output)
    assert drawn.q.dims == ("case", "member", "time", "plev", "lat", "lon")
    assert "plev" not in drawn.sp.dims
    assert drawn.plev.identical(data.plev)
    scores = ec.evaluate(output or drawn, data.isel(plev=[2, 0, 1]), details=False)["fields"]
    assert set(scores) == {"sp", "q_50", "q_500", "q_1000"}
    shares = [scores[f"q_{x}"]["crps"] for x in (50, 500, 1000)] / SIZES
    assert (abs(shares - 0.035) < 0.015).all()


def test_single_levels_can_be_chosen():
    data = atmosphere()
    drawn = untrained(data, fields="q_500,sp", positive="q_500").sample(data, start=30, members=2)
    assert drawn.q_500.dims == drawn.sp.dims
    assert list(ec.evaluate(drawn, data, details=False)["fields"]) == ["q_500", "sp"]
    assert ec.inspect(data, positive="q")["positive"] == ["q_50", "q_500", "q_1000"]


def test_the_z_of_a_box_is_no_level():
    box = xr.Dataset({"u": (("time", "z", "y", "x"), red_noise(6, 3, 4, 5))})
    box["wall"] = box.u.isel(z=0)
    assert list(ec.inspect(box)["grid"]) == ["z", "y", "x"]
    assert list(ec.inspect(box, fields="u,wall")["fields"]) == ["u_0", "u_1", "u_2", "wall"]
    drawn = untrained(box, fields="u,wall").sample(box, start=0, members=2)
    assert len(ec.evaluate(drawn, box, details=False)["fields"]) == 4


def test_levels_can_stay_an_axis_in_space():
    data = atmosphere(12)
    model = untrained(data, levels="")
    assert model.model.layout.dims == ("plev", "lat", "lon")
    assert model.sample(data, start=0, members=2).q.shape[-3:] == (3, 4, 6)


@pytest.mark.parametrize("output", [None, "e.nc"])
def test_staggered_fields_come_back_on_their_own_grids(output, tmp_path):
    data = c_grid()
    model = untrained(data, levels="k")
    flipped = data.isel(x=slice(None, None, -1), x_u=slice(None, None, -1))
    drawn = model.sample(
        flipped, start=0, rollout=2, members=2, output=output and tmp_path / output
    )
    for name, field in data.items():
        assert drawn[name].dims[3:] == field.dims[1:]
        np.testing.assert_allclose(drawn[name][0, 1, 1], field[0], atol=1e-6)
    assert drawn.x.identical(data.x)
    assert ec.evaluate(drawn, data, details=False)["mean"]["crps"] < 1e-6


@pytest.mark.parametrize(("data", "options"), [(atmosphere(12), {}), (c_grid(), {"levels": "k"})])
def test_open_gives_the_variables_whole(data, options):
    opened = ec.open(data, **options)
    for name, field in data.items():
        assert opened[name].dims == field.dims
        np.testing.assert_array_equal(opened[name][3, 1], field[3, 1])
        np.testing.assert_array_equal(opened[name], field)
    assert same_weights(untrained(opened), untrained(data, **options))


def test_grids_that_are_not_staggered_are_refused():
    data = c_grid().assign_coords(x_u=np.arange(6.0) + 50)
    with pytest.raises(ec.InputError, match="different grids"):
        untrained(data, levels="k")


def projected():
    dims, (y, x) = ("time", "south_north", "west_east"), np.indices((4, 6))
    attrs = {"grid_mapping": "crs", "cell_methods": "time: mean", "cell_measures": "area: area"}
    fields = {"t": (dims, red_noise(12, 4, 6), attrs), "area": (dims[1:], 1.0 + y)}
    fields["crs"] = (
        (),
        0,
        {"grid_mapping_name": "lambert", "standard_parallel": np.array([30, 60.0])},
    )
    coords = {
        "XLAT": (dims, np.broadcast_to(40.0 + y + x / 9, (12, 4, 6)), {"units": "degree_north"})
    }
    coords |= {"height": ((), 2.0, {"units": "m"}), "time": record(np.ones((12, 2, 2))).time}
    return xr.Dataset(fields, coords)


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
@pytest.mark.parametrize("start", ["3", "3,5"])
def test_the_output_stays_georeferenced(suffix, start, tmp_path):
    data = projected()
    untrained(data).save(tmp_path / "m.safetensors")
    bare = data.drop_vars(["XLAT", "crs", "area"])
    output = tmp_path / f"e{suffix}"
    drawn = ec.sample(tmp_path / "m.safetensors", bare, start=start, rollout=2, output=output)
    assert drawn.t.attrs == data.t.attrs
    assert list(drawn.crs.attrs["standard_parallel"]) == [30, 60]
    np.testing.assert_array_equal(drawn.t.XLAT, data.XLAT[0])
    np.testing.assert_array_equal(drawn.area, data.area)
    assert drawn.t.height == 2
    assert drawn.start_time.attrs["standard_name"] == "forecast_reference_time"
    assert drawn.lead_time.attrs == {"standard_name": "forecast_period", "units": "hours"}
    assert drawn.lead_time.values.tolist() == [6, 12]
    assert [row["lead_time"] for row in ec.evaluate(output, data)["by_lead"]] == [6, 12]


def test_a_height_that_differs_between_variables_labels_none():
    heights = {"tas": 2.0, "uas": 10.0}
    parts = [record(red_noise(12, 4, 6), x).assign_coords(height=z) for x, z in heights.items()]
    assert "height" not in untrained(parts).sample(parts, start=3, members=1).coords


def test_a_missing_level_is_named_and_an_event_holds_at_each():
    data = atmosphere(12)
    model = untrained(data)
    with pytest.raises(ec.InputError, match="its q lacks plev 500"):
        model.sample(data.assign_coords(plev=[50, 700, 1000]), start=0)
    events = ec.evaluate(model.sample(data, start=3), data, events="q>1e-3", details=False)
    assert [x["base_rate"] for x in events["events"]] == pytest.approx([0, 0, 1])
