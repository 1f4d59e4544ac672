"""`open` gives the data as it is understood, and `inspect` lists what is left out."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import trajectory
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.io.formats.lazy import lazy_variable
from eddycast.io.options import DataOptions
from eddycast.io.reader import read


def runs(lengths=(5, 3, 4), times=lambda index, length: np.arange(length)):
    terrain = ("y", "x"), np.eye(6, 8)
    return [
        trajectory(length, seed=index, time=times(index, length)).assign(
            Re=50.0 * (index + 2), terrain=terrain
        )
        for index, length in enumerate(lengths)
    ]


def dated(index, length):
    return pd.date_range(f"200{index}-01-01", periods=length, freq="6h")


def declared():
    x = xr.Variable("x", np.arange(8.0), {"period": 8.0})
    data = abs(trajectory(x=x).assign(v=lambda d: 2 * d.u))
    return data.assign_attrs(symmetries="shift:x, mirror:x:v", positive="u", history={"a": 1})


def forecast():
    leads = pd.to_timedelta(np.arange(4), "h")
    return trajectory(4).rename(time="step").assign(step=leads).expand_dims(time=dated(1, 2))


NOISE = np.random.default_rng(0).normal(size=(3, 5, 4, 6, 2))
CASES = {
    "one run": (trajectory().transpose("x", "time", "y"), {}),
    "equal runs": (runs((4, 4)), {}),
    "unequal runs": (runs(), {}),
    "own dates": (runs(times=dated), {}),
    "own steps": (runs((4, 4), lambda index, length: (index + 1) * np.arange(length)), {}),
    "no times": ([x.drop_vars("time") for x in runs()], {}),
    "sets of runs": ([xr.concat(runs((n, n)), "sample", data_vars="all") for n in (3, 4)], {}),
    "some with members": ([trajectory(4), trajectory(3, seed=1).expand_dims(member=2)], {}),
    "channels": (NOISE, {"dims": "sample,time,y,x,channel"}),
    "a short axis": (NOISE[0], {"dims": "time,y,x,layer"}),
    "declarations": (declared(), {}),
    "options": (declared(), {"fields": "u", "periodic": "y", "symmetries": "mirror:y:v"}),
    "inputs": (declared(), {"fields": "u", "inputs": "v", "frames": "2:"}),
    "attributes": (
        [x.assign_attrs(Pr=0.7 + i) for i, x in enumerate(runs())],
        {"parameters": "Pr", "static": ""},
    ),
    "forecasts": (forecast(), {}),
    "360 days": (
        trajectory(
            time=("time", range(12), {"units": "months since 2000-01-01", "calendar": "360_day"})
        ),
        {},
    ),
    "points": (NOISE.reshape(-1, 2), {"unconditional": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_opened_data_trains_as_the_data_does_also_after_saving(case, tmp_path):
    source, options = CASES[case]
    opened = ec.open(source, **options)
    opened.to_netcdf(tmp_path / "a.nc")
    expected = load_windows(source, DataOptions.parse(options))
    for again in (opened, tmp_path / "a.nc"):
        pairs = load_windows(again, DataOptions(unconditional="unconditional" in options))
        for name in ("frames", "scalars", "digests"):
            np.testing.assert_array_equal(getattr(pairs, name), getattr(expected, name))
        np.testing.assert_array_equal(*(set(x.static_digests) for x in (pairs, expected)))
        assert meaning(pairs.schema) == meaning(expected.schema)


def meaning(schema):
    periodic = [axis.periodic for axis in schema.outputs.axes]
    fields = schema.outputs.model_dump(exclude={"axes"}), schema.inputs.names, schema.static
    return fields, schema.outputs.grid, periodic, schema.lead, schema.parameters, schema.constants


def test_shorter_runs_end_in_nan():
    opened = ec.open(runs(times=dated))
    assert opened.u.dims == ("run", "time", "y", "x")
    assert opened.u.notnull().all(["y", "x"]).sum("time").values.tolist() == [5, 3, 4]
    assert opened.has_frame.sum("time").values.tolist() == [5, 3, 4]
    assert opened.valid_time[2, 1] == np.datetime64("2002-01-01T06")
    assert opened.Re.values.tolist() == [100, 150, 200]
    assert read(opened.isel(run=1)).counts == (1, 1, 3)


@given(st.integers(-3, 2), st.slices(5), st.slices(4), st.integers(0, 5))
def test_any_part_has_the_values_of_the_whole(run, times, rows, column):
    opened = ec.open(NOISE, dims="sample,time,y,x,channel")
    part = NOISE[run, times, rows, column, 1]
    if part.size:
        np.testing.assert_array_equal(opened.field_1[run, times, rows, column], part)


def test_only_the_frames_asked_for_are_read():
    sizes = []

    def values(key):
        sizes.append((part := np.ones((50, 4, 4))[key]).size)
        return part

    data = xr.Dataset({"u": lazy_variable(("time", "y", "x"), (50, 4, 4), float, values)})
    opened = ec.open([data, data])
    assert not sizes
    assert opened.u[1, 7].sum() == 16
    assert sizes == [16]


def test_opening_needs_no_torch():
    code = "import sys, eddycast; eddycast.open; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_inspect_lists_all_that_it_leaves_out(tmp_path):
    for index, run in enumerate(runs((4, 4))):
        run.u.attrs["ancillary_variables"] = "qc"
        extras = {"qc": run.u > 0, "drag": run.u[:, 0, 0], "seed": index, "note": "a", "g": 9.8}
        run = run.assign(extras | ({"late": run.u[:, 0]} if index else {}))
        run.to_netcdf(tmp_path / f"run{index}.nc")
    trajectory().assign_attrs(network_calls=4).to_netcdf(tmp_path / "drawn.nc")
    (tmp_path / "run2.xyz").touch()
    unused = ec.inspect(tmp_path)["unused"]
    files = {str(tmp_path / name) for name in ("drawn.nc", "run2.xyz")}
    assert unused.keys() == {"qc", "drag", "seed", "note", "g", "late"} | files
    assert (unused["drag"], unused["seed"]) == ("it has no space axis", "it labels runs")
    assert ec.inspect(runs())["unused"] == {}


def test_inspect_lists_a_variable_that_only_a_later_part_of_a_run_has():
    whole = trajectory()
    parts = [whole.isel(time=slice(6)), whole.isel(time=slice(6, 12)).assign(drag=lambda x: x.time)]
    assert list(ec.inspect(parts)["unused"]) == ["drag"]
