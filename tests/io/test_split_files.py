"""Data that is spread over several files."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import quick, trajectory
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.io.formats.lazy import joined
from eddycast.io.options import DataOptions
from eddycast.io.reader import read, read_all


def two_fields(seed=0):
    data = trajectory(seed=seed, time=pd.date_range("2001-12-28", periods=12), x=np.arange(8.0))
    return data.assign(v=data.u * 2)


def save(folder, parts):
    for name, part in parts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        part.to_netcdf(folder / name)


SPLITS = {
    "time": lambda x: {f"part{i}.nc": x.isel(time=slice(i, i + 5)) for i in (0, 5, 10)},
    "restarts": lambda x: {f"part{i}.nc": x.isel(time=slice(i, i + 5)) for i in (0, 4, 8)},
    "snapshots": lambda x: {f"{i}.nc": x.isel(time=i) for i in range(12)},
    "variable": lambda x: {"u.nc": x[["u"]], "v.nc": x[["v"]].transpose()},
    "both": lambda x: {
        f"{name}_{i}.nc": x[[name]].isel(time=slice(i, i + size))
        for name, size in (("u", 4), ("v", 6))
        for i in range(0, 12, size)
    },
}


@pytest.mark.parametrize("split", SPLITS)
def test_a_split_run_is_the_same_run(tmp_path, split):
    whole = two_fields()
    save(tmp_path, SPLITS[split](whole))
    for source in (tmp_path, tmp_path / "*.nc", sorted(tmp_path.iterdir())):
        series = read(source)
        np.testing.assert_array_equal(series.read(), read(whole).read())
        np.testing.assert_array_equal(series.times.absolute, read(whole).times.absolute)
    assert ec.inspect(tmp_path)["pairs"] == 11


@pytest.mark.parametrize("split", SPLITS)
def test_split_runs_in_folders_stay_apart(tmp_path, split):
    runs = [two_fields(seed) for seed in range(2)]
    for index, run in enumerate(runs):
        save(tmp_path, {f"run{index}/{name}": x for name, x in SPLITS[split](run).items()})
    np.testing.assert_array_equal(read(tmp_path).read(), read(xr.concat(runs, "case")).read())
    assert ec.inspect(tmp_path)["pairs"] == 22


def test_a_missing_file_is_a_gap(tmp_path):
    save(tmp_path, SPLITS["snapshots"](two_fields()))
    (tmp_path / "5.nc").unlink()
    found = ec.inspect(tmp_path)
    assert (found["runs"], found["gaps"], found["pairs"]) == (1, 1, 9)


def test_runs_of_other_lengths_train_together_with_their_parameters_and_terrain(tmp_path):
    for index, length in enumerate((12, 7, 9)):
        run = trajectory(length, seed=index).assign(Re=100.0 * (index + 1), seed=7 * index)
        run.assign_attrs(Pr=0.7 + index).to_netcdf(tmp_path / f"run{index}.nc")
    xr.Dataset({"terrain": (("y", "x"), np.eye(6, 8))}).to_netcdf(tmp_path / "terrain.nc")
    found = ec.inspect(tmp_path)
    assert (found["pairs"], found["scalar_inputs"], found["static"]) == (25, ["Re"], ["terrain"])
    assert ec.inspect(tmp_path, parameters="Pr")["parameters"] == {"Pr": [0.7, 2.7]}
    assert quick(tmp_path).sample(tmp_path, members=2).sizes["case"] == 3


def test_arrays_are_joined_only_as_told(tmp_path):
    frames = trajectory().u.values
    for name in ("ux", "uy"):
        np.save(tmp_path / f"{name}.npy", frames)
    with pytest.raises(ec.InputError, match='split="run" or split="variable"'):
        ec.inspect(tmp_path, dims="time,y,x")
    assert list(ec.inspect(tmp_path, dims="time,y,x", split="variable")["fields"]) == ["ux", "uy"]
    assert ec.inspect(tmp_path, dims="time,y,x", split="run")["runs"] == 2

    for index, frame in enumerate(frames):
        np.save(tmp_path / f"frame{index}.npy", frame)
    with pytest.raises(ec.InputError, match='split="time"'):
        ec.inspect(tmp_path / "frame*", dims="y,x")
    assert ec.inspect(tmp_path / "frame*", dims="y,x", split="time")["pairs"] == 11


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.assign(u=x.u.assign_attrs(units="degC")), "'degC', not 'K'"),
        (lambda x: x.assign_coords(x=x.x + 1), "x axis differs"),
        (lambda x: x.drop_vars("v"), "lacks v"),
    ],
)
def test_parts_that_do_not_fit_are_named(tmp_path, change, message):
    whole = two_fields()
    whole.u.attrs["units"] = "K"
    save(
        tmp_path,
        {"a1.nc": whole.isel(time=slice(6)), "a2.nc": change(whole.isel(time=slice(6, 12)))},
    )
    with pytest.raises(ec.InputError, match=f"a2.nc.*{message}"):
        ec.inspect(tmp_path)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.slices(16), st.integers(0, 2))
def test_a_joined_variable_indexes_like_the_whole(lengths, rows, column):
    parts = [np.arange(3.0 * n).reshape(n, 3) + 100 * i for i, n in enumerate(lengths)]
    lazy = joined([xr.Variable(("t", "x"), part) for part in parts], "t")
    whole = np.concatenate(parts)
    if len(whole[rows]):
        np.testing.assert_array_equal(lazy[rows, column].values, whole[rows, column])


def restarted(error, stop=12):
    """Frames 0 to 7, and a run from frame 4 whose frames are off by `error`."""
    whole = trajectory().assign_coords(time=0.1 * np.arange(12))
    later = whole.isel(time=slice(4, stop)).assign_coords(time=0.4 + 0.1 * np.arange(stop - 4))
    return [whole.isel(time=slice(8)), later + np.reshape(error, (-1, 1, 1)).astype("f4")]


@pytest.mark.parametrize("error", [0, 1e-3])
def test_a_restart_replaces_the_frames_that_it_repeats(error):
    before, after = restarted(error)
    (series,) = read_all([after, before], DataOptions())
    np.testing.assert_array_equal(series.read()[0, 0, :, 0], np.vstack([before.u[:4], after.u]))


@pytest.mark.parametrize(
    "runs",
    [restarted(0.05), restarted(0.02 * np.arange(8)), [trajectory(8), trajectory(12)]],
    ids=["other states", "a branch", "the same start"],
)
def test_overlapping_runs_that_are_no_restart_stay_apart(runs):
    assert len(read_all(runs, DataOptions())) == 2


@given(st.integers(0, 7), st.booleans(), st.sampled_from(["time", "variable"]))
def test_axes_may_be_flipped_or_rolled_between_files(shift, flip, split):
    whole = two_fields().rename(x="lon").assign_coords(lon=45.0 * np.arange(8), y=np.arange(6))
    first, other = list(SPLITS[split](whole).values())[:2]
    moved = other.roll(lon=shift, roll_coords=True).isel(y=slice(None, None, -1 if flip else 1))
    moved["lon"] = moved.lon.values - 360 * (np.arange(8) < shift)
    np.testing.assert_array_equal(read([first, moved]).read(), read([first, other]).read())


def test_files_with_unlabelled_frames_are_joined_as_told():
    parts = [trajectory(4, seed=i).drop_vars("time") for i in range(2)]
    assert read(parts).counts == (2, 1, 4)
    assert read(parts, DataOptions(split="time")).counts == (1, 1, 8)


def test_a_drawn_ensemble_is_read_only_on_its_own(tmp_path):
    drawn = trajectory(3).expand_dims(member=2).assign_attrs(network_calls=8)
    save(tmp_path, {"a.nc": trajectory(), "drawn.nc": drawn})
    for source in (tmp_path, tmp_path / "*.nc"):
        assert read(source, DataOptions(dims="time,y,x")).counts == (1, 1, 12)
    with pytest.warns(ec.InputWarning, match="drawn.nc was drawn by a model"):
        assert read(sorted(tmp_path.iterdir())).counts == (1, 1, 12)
    assert read(tmp_path / "drawn.nc").counts == (1, 2, 3)


def test_no_file_is_given_the_parameter_of_another():
    first = trajectory(4).assign(Re=100.0)
    later = trajectory(4, time=np.arange(4, 8)).assign(Re=200.0)
    joined_up = ec.inspect([first, later])
    assert (joined_up["runs"], list(joined_up["unused"])) == (1, ["Re"])
    apart = ec.inspect([first, later.assign_coords(time=later.time + 10)])
    assert (apart["runs"], apart["parameters"]) == (2, {"Re": [100, 200]})


@pytest.mark.parametrize("store", ["assign_attrs", "assign_coords", "assign"])
@pytest.mark.parametrize("frames_a_file", [4, 2, 1])
def test_runs_after_a_spin_up_are_told_apart_by_their_parameter(store, frames_a_file):
    runs = [trajectory(4, seed=k, time=10.0 * k + 0.1 * np.arange(4)) for k in (1, 2, 3)]
    files = [
        getattr(run.isel(time=slice(first, first + frames_a_file)), store)(Re=100.0 * k)
        for k, run in enumerate(runs, 1)
        for first in range(0, 4, frames_a_file)
    ]
    found = ec.inspect(files, parameters="Re")
    assert (found["runs"], found["pairs"], found["parameters"]) == (3, 9, {"Re": [100, 300]})
    (told,) = read_all(files, DataOptions(split="time"))
    assert "Re" not in {*told.dataset.attrs, *told.dataset.variables}


@pytest.mark.parametrize("frames_a_file", [2, 1])
def test_an_attribute_that_describes_each_file_does_not_split_a_record(frames_a_file):
    record = trajectory()
    files = [
        record.isel(time=slice(first, first + frames_a_file)).assign_attrs(peak=1.5 * first)
        for first in range(0, 12, frames_a_file)
        if first != 6
    ]
    assert len(read_all(files, DataOptions())) == 1
