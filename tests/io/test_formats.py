"""Each format and public layout, from a small file written to its description."""

import json

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
import zarr
from helpers import quick, trajectory
from PIL import Image

import eddycast as ec
from eddycast.core.read_options import ReadOptions
from eddycast.io.formats import open_path
from eddycast.io.metadata import metadata_of
from eddycast.io.options import DataOptions
from eddycast.io.reader import read

RNG = np.random.default_rng(0)
RUNS = RNG.normal(size=(3, 5, 6, 8)).astype("f4")
DIMS = "sample,time,y,x"


def values(source, **options):
    """`(run, time, channel, *space)`."""
    found = read(source, DataOptions.parse(options)).read()
    return found.reshape(-1, *found.shape[2:])


def write_h5(path, arrays, **attrs):
    with h5py.File(path, "w") as file:
        file.attrs.update(attrs)
        for name, array in arrays.items():
            file[name] = array
    return path


def write_new_mat(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = np.atleast_2d(array).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")


def write_zarr(path, arrays):
    group = zarr.open_group(path, mode="w")
    for name, array in arrays.items():
        group.create_array(name, shape=np.shape(array), dtype=np.asarray(array).dtype)[...] = array


WRITERS = {
    "a.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.mat": scipy.io.savemat,
    "new.mat": write_new_mat,
    "a.h5": write_h5,
    "a.zarr": write_zarr,
}


@pytest.mark.parametrize("name", WRITERS)
def test_nameless_axes_are_refused_with_the_option_that_settles_them(tmp_path, name):
    WRITERS[name](
        tmp_path / name, {"u": RUNS, "t": 0.5 * np.arange(5), "Re": np.array([10.0, 30, 90])}
    )
    with pytest.raises(ec.InputError, match=f'dims="{DIMS}"'):
        ec.inspect(tmp_path / name)
    found = ec.inspect(tmp_path / name, dims=DIMS)
    assert (found["pairs"], found["time_step"], found["parameters"]) == (
        12,
        [0.5],
        {"Re": [10, 90]},
    )
    np.testing.assert_array_equal(values(tmp_path / name, dims=DIMS)[:, :, 0], RUNS)


@pytest.mark.parametrize("name", WRITERS)
def test_vectors_of_distinct_lengths_settle_the_axes(tmp_path, name):
    field = np.broadcast_to(100.0 * np.arange(12)[:, None] + np.arange(20), (3, 12, 20))
    axes = {"x": np.arange(20.0), "y": np.arange(12.0), "t": np.arange(3.0)}
    WRITERS[name](tmp_path / name, {"u": field.T.copy(), **axes})
    assert values(tmp_path / name)[0, 1, 0, 3, 7] == 307


def test_equal_lengths_settle_nothing(tmp_path):
    axes = {"x": np.arange(6.0), "y": np.arange(6.0), "t": np.arange(5.0)}
    np.savez(tmp_path / "a.npz", u=RUNS[0, ..., :6], **axes)
    with pytest.raises(ec.InputError, match='dims="time,y,x"'):
        ec.inspect(tmp_path / "a.npz")


def test_a_model_remembers_how_its_arrays_were_read(tmp_path, run):
    packed = np.stack([RUNS, -RUNS], axis=-1)
    np.save(tmp_path / "train.npy", np.asfortranarray(packed).astype(">f8"))
    np.save(tmp_path / "test.npy", packed[:2] + 0.01)
    model = quick(tmp_path / "train.npy", dims=f"{DIMS},channel")
    model.sample(tmp_path / "test.npy", members=3, output=tmp_path / "e.nc").close()
    status, out, _ = run("evaluate", tmp_path / "e.nc", tmp_path / "test.npy", "--json")
    assert (status, list(json.loads(out)["fields"])) == (0, ["field_0", "field_1"])


def test_python_objects_need_no_file():
    expected = RUNS[:, :, None]
    for source in (RUNS, {"u": RUNS}, xr.DataArray(RUNS)):
        np.testing.assert_array_equal(values(source, dims=DIMS), expected)
    np.testing.assert_array_equal(values(xr.DataArray(RUNS, dims=DIMS.split(","))), expected)


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_is_read_as_netcdf_is(tmp_path, version):
    data = trajectory(x=np.arange(8.0))
    data.to_zarr(tmp_path / "a.zarr", zarr_format=version, consolidated=False)
    assert ec.inspect(tmp_path / "a.zarr") == ec.inspect(data)


def test_pickles_in_data_files_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    np.savez(tmp_path / "a.npz", u=np.array([{}], object))
    trajectory().to_zarr(tmp_path / "a.zarr", zarr_format=2, consolidated=False)
    metadata = tmp_path / "a.zarr" / "time" / ".zarray"
    metadata.write_text(
        json.dumps(json.loads(metadata.read_text()) | {"filters": [{"id": "pickle"}]})
    )
    for name, cause in (
        ("a.npy", "cannot be read"),
        ("a.npz", "cannot be read"),
        ("a.zarr", "pickled"),
    ):
        with pytest.raises(ec.InputError, match=cause):
            ec.inspect(tmp_path / name)


def test_a_group_for_each_step_is_one_run(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for step in range(5):
            file[f"step_{5 * step}/u"] = RUNS[0, step]
            file[f"step_{5 * step}"].attrs["time"] = 0.1 * step
    np.testing.assert_array_equal(values(tmp_path / "a.h5", dims="y,x")[0, :, 0], RUNS[0])


def test_a_short_nameless_axis_is_not_taken_for_space():
    data = trajectory().expand_dims(k=2, axis=1)
    with pytest.raises(ec.InputError, match='dims="time,channel,y,x" or dims="time,k,y,x"'):
        ec.inspect(data)
    assert list(ec.inspect(data, dims="time,channel,y,x")["fields"]) == ["u_0", "u_1"]


def test_a_dimension_that_becomes_runs_keeps_its_values_as_a_parameter():
    data = trajectory().expand_dims(Re=[100.0, 400.0])
    assert ec.inspect(data, dims=DIMS)["scalar_inputs"] == ["Re"]


def write_nc(path, dims, **arrays):
    xr.Dataset({name: (dims.split(), x) for name, x in arrays.items()}).to_netcdf(path)
    return path


@pytest.mark.parametrize(("channels", "names"), [(3, "ux uy"), (5, "rho mx my E")])
def test_gencfd_packed_files(tmp_path, channels, names):
    data = RNG.normal(size=(4, 2, 8, 6, channels))
    path = write_nc(tmp_path / "train.nc", "member time a b c", data=data)
    found = ec.inspect(path)
    assert (list(found["fields"]), found["runs"], found["pairs"]) == (names.split(), 4, 4)
    assert (found["format"], found["grid"]) == ("GenCFD", {"x": 8, "y": 6})
    assert ec.inspect(path, dims="sample,time,y,x,channel")["grid"] == {"y": 8, "x": 6}
    np.testing.assert_array_equal(values(path)[:, :, 1], data[..., 1].mT)

    ensembles = RNG.normal(size=(2, 3, 4, 8, 6, channels))
    test = write_nc(tmp_path / "test.nc", "macro member time a b c", data=ensembles)
    drawn = quick(path).sample(test)
    assert drawn.sizes["member"] == 3
    drawn[names.split()[0]].values[:, :, 0] = ensembles[:, :, -1, ..., 0].mT
    assert ec.evaluate(drawn, test)["fields"][names.split()[0]]["w1"] == 0


def test_gencfd_files_with_a_variable_for_each_field(tmp_path):
    gas = dict(zip(("rho", "E", "mx", "my"), RNG.normal(size=(4, 3, 2, 8, 8)), strict=True))
    path = write_nc(tmp_path / "CE-RM.nc", "member time a b", **gas)
    assert list(ec.inspect(path)["fields"]) == ["rho", "mx", "my", "E"]
    np.testing.assert_array_equal(values(path)[:, :, 3], gas["E"].mT)
    liquid = dict(zip("uvw", RNG.normal(size=(3, 2, 5, 4, 4, 4)), strict=True))
    found = ec.inspect(write_nc(tmp_path / "3d.nc", "member time a b d", **liquid), lead="all")
    assert (found["axes"], found["pairs"]) == (["sample", "time", "z", "y", "x"], 20)


@pytest.mark.parametrize(
    ("variable", "names", "frames", "end"),
    [
        ("velocity", "u v", 21, "1"),
        ("data", "rho u v p E", 21, "1"),
        ("solution", "rho u v p tracer", 21, "2"),
        ("solution", "rho u v p tracer potential", 11, "5"),
    ],
)
def test_poseidon_chunks_are_joined_in_the_order_of_their_numbers(
    tmp_path, variable, names, frames, end
):
    data = RNG.normal(size=(3, 2, frames, len(names.split()), 4, 4))
    for number, chunk in zip((0, 2, 10), data, strict=True):
        write_nc(
            tmp_path / f"{variable}_{number}.nc", "sample time channel x y", **{variable: chunk}
        )
    found = ec.inspect(tmp_path)
    assert (list(found["fields"]), found["last_time"], found["runs"]) == (names.split(), end, 6)
    np.testing.assert_array_equal(values(tmp_path), np.concatenate(data).swapaxes(-1, -2))


def write_well(path, reynolds):
    arrays = {
        "dimensions/time": 0.1 * np.arange(5),
        "dimensions/x": np.linspace(0, 1, 6),
        "dimensions/y": np.linspace(0, 2, 8) ** 2,
        "t0_fields/tracer": RUNS,
        "t0_fields/pressure": 2 * RUNS,
        "t0_fields/depth": RUNS[0, 0, :1],
        "t0_fields/forcing": RUNS[0, :, :, 0],
        "t1_fields/velocity": np.stack([3 * RUNS, 4 * RUNS], -1),
        "t2_fields/D": RUNS[..., None, None] * np.array([[5, 6], [7, 8]], "f4"),
        "scalars/Reynolds": reynolds,
        "boundary_conditions/x_periodic/mask": np.zeros(6, bool),
        "boundary_conditions/y_wall/mask": np.zeros(8, bool),
    }
    fixed = {"sample_varying": False, "time_varying": False}
    attrs = {
        "dimensions": {"spatial_dims": ["x", "y"]},
        "t0_fields": {"field_names": ["tracer", "pressure", "depth", "forcing"]},
        "t0_fields/depth": fixed | {"dim_varying": [False, True]},
        "t0_fields/forcing": {"sample_varying": False, "dim_varying": [True, False]},
        "scalars/Reynolds": fixed,
        "boundary_conditions/x_periodic": {"bc_type": "PERIODIC", "associated_dims": ["x"]},
        "boundary_conditions/y_wall": {"bc_type": "wall", "associated_dims": ["y"]},
    }
    with h5py.File(write_h5(path, arrays, n_spatial_dims=2, n_trajectories=3), "a") as file:
        for name, own in attrs.items():
            file[name].attrs.update(own)


def test_the_well(tmp_path):
    for reynolds in (1e4, 5e4):
        write_well(tmp_path / f"flow_{reynolds:.0e}.hdf5", reynolds)
    found = ec.inspect(tmp_path)
    names = "tracer pressure forcing velocity_x velocity_y D_xx D_xy D_yx D_yy"
    assert list(found["fields"]) == names.split()
    assert (found["grid"], found["periodic"]) == ({"x": 6, "y": 8}, ["x"])
    assert (found["static"], found["scalar_inputs"], found["pairs"]) == (
        ["depth"],
        ["Reynolds"],
        24,
    )
    stored = values(tmp_path)
    np.testing.assert_array_equal(stored[:3, :, 6], 6 * RUNS.mT)
    np.testing.assert_array_equal(stored[2, :, 2, 5], RUNS[0, :, :, 0])
    assert (
        quick(tmp_path).sample(tmp_path, members=1).Reynolds.values.tolist()
        == [1e4] * 3 + [5e4] * 3
    )


def test_pdebench_compressible_flow(tmp_path):
    axes = {"x-coordinate": np.arange(6.0), "y-coordinate": np.arange(8.0)}
    for mach in (0.1, 1.0):
        fields = {name: k * RUNS for k, name in enumerate(("density", "pressure", "Vx", "Vy"))}
        write_h5(
            tmp_path / f"M{mach}.hdf5",
            fields | axes | {"t-coordinate": np.arange(6.0)},
            M=mach,
            eta=0.1,
        )
    found = ec.inspect(tmp_path)
    assert list(found["fields"]) == ["density", "pressure", "Vx", "Vy"]
    assert (found["last_time"], found["scalar_inputs"]) == ("4", ["M"])
    np.testing.assert_array_equal(values(tmp_path)[3:, :, 1], RUNS.swapaxes(-1, -2))


def test_pdebench_incompressible_flow(tmp_path):
    arrays = {
        "velocity": np.stack([RUNS, -RUNS], -1),
        "particles": RUNS[..., None],
        "force": RNG.normal(size=(3, 6, 8, 2)),
        "t": np.tile(np.arange(5.0), (3, 1)),
    }
    found = ec.inspect(write_h5(tmp_path / "a.h5", arrays))
    assert list(found["fields"]) == ["velocity_x", "velocity_y", "particles"]
    assert (found["static"], found["pairs"]) == (["force_x", "force_y"], 12)


def test_pdebench_groups_and_tensors(tmp_path):
    arrays = {}
    for index, run in enumerate(RUNS):
        grid = {"grid/x": np.arange(6.0), "grid/y": np.arange(8.0), "grid/t": np.arange(5.0)}
        arrays |= {f"{index:04}/{k}": x for k, x in (grid | {"data": run[..., None]}).items()}
    np.testing.assert_array_equal(
        values(write_h5(tmp_path / "a.h5", arrays))[:, :, 0], RUNS.swapaxes(-1, -2)
    )

    line = {"tensor": RUNS[:, :, 0], "x-coordinate": np.arange(8.0), "t-coordinate": np.arange(6.0)}
    assert ec.inspect(write_h5(tmp_path / "b.h5", line))["grid"] == {"x": 8}

    darcy = {"tensor": RUNS[:, :1], "nu": RUNS[:, 1], "x-coordinate": np.arange(6.0)}
    path = write_h5(tmp_path / "c.h5", darcy | {"y-coordinate": np.arange(8.0)})
    found = ec.inspect(path)
    assert (found["inputs"], found["lead"]["steps"], found["pairs"]) == (["nu"], 0, 3)
    assert quick(path).sample(path, members=2).tensor.shape == (3, 2, 1, 8, 6)


def skipped(path):
    return metadata_of(open_path(path, ReadOptions())[""], "skipped")


@pytest.mark.parametrize("name", ["a.mat", "new.mat"])
@pytest.mark.parametrize("dims", ["x,y,z,time", "x,y,channel,time", "x,y,time"])
def test_dims_may_name_a_matlab_axis_of_length_one(tmp_path, name, dims):
    WRITERS[name](tmp_path / name, {"u": RUNS[0].T[:, :, None]})
    np.testing.assert_array_equal(values(tmp_path / name, dims=dims)[0, :, 0], RUNS[0])


def test_matlab_structs_are_opened(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"out": {"flow": {"u": RUNS}, "note": "first try"}})
    np.testing.assert_array_equal(values(tmp_path / "a.mat", dims=DIMS)[:, :, 0], RUNS)
    assert skipped(tmp_path / "a.mat") == {"note": "it holds text"}


@pytest.mark.parametrize("name", ["a.npz", "a.mat", "a.h5"])
def test_complex_arrays_are_not_left_out_in_silence(tmp_path, name):
    WRITERS[name](tmp_path / name, {"u": RUNS, "psi": 1j * RUNS})
    assert skipped(tmp_path / name) == {"psi": "it holds complex numbers"}


def test_a_compression_that_only_h5py_knows(tmp_path):
    encoding = {"u": {"compression": "lzf"}}
    trajectory().to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding=encoding)
    np.testing.assert_array_equal(values(tmp_path / "a.nc"), values(trajectory()))


@pytest.mark.parametrize(
    ("suffix", "dtype", "scale"), [("tif", "f4", 0.01), ("tif", "i4", 1e6), ("png", "u2", 300)]
)
def test_pictures_of_more_than_8_bits_keep_their_values(tmp_path, suffix, dtype, scale):
    stored = (scale * abs(RUNS[0])).astype(dtype)
    for index, picture in enumerate(stored):
        Image.fromarray(picture).save(tmp_path / f"{index}.{suffix}")
    np.testing.assert_array_equal(values(tmp_path, unconditional=True)[:, 0, 0], stored)
    assert read(tmp_path, DataOptions(unconditional=True)).kind == "fields"


def test_every_page_of_a_tiff_file_is_a_picture(tmp_path):
    first, *rest = map(Image.fromarray, RUNS[0])
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    np.testing.assert_array_equal(values(tmp_path, unconditional=True)[:, 0, 0], RUNS[0])


FLOW = RNG.normal(size=(2, 21, 2, 4, 4))
POSEIDON = xr.Dataset({"velocity": (("sample", "time", "channel", "x", "y"), FLOW)})
GENCFD = xr.Dataset({"data": (("member", "time", "x", "y", "channel"), np.moveaxis(FLOW, 2, -1))})
OWN = {
    "times": POSEIDON.assign_coords(time=3.0 * np.arange(21)),
    "frames": POSEIDON.isel(time=slice(9)),
    "order": POSEIDON.rename(x="y", y="x"),
    "members": POSEIDON.rename(sample="time", time="member"),
    "grid": POSEIDON.assign_coords(x=np.arange(4) / 8),
    "parameter": POSEIDON.assign(Re=("sample", [50.0, 70.0])),
    "labels": GENCFD.assign_coords(channel=["T", "S"]),
    "globe": GENCFD.rename(x="lat", y="lon"),
    "terrain": GENCFD.assign(depth=(("x", "y"), FLOW[0, 0, 0])),
}


@pytest.mark.parametrize("name", OWN)
def test_a_file_that_contradicts_a_public_layout_is_read_as_itself(tmp_path, name):
    OWN[name].to_netcdf(tmp_path / "a.nc")
    assert ec.inspect(tmp_path / "a.nc") == ec.inspect(OWN[name])


def test_gencfd_files_keep_their_times_and_name_the_channels_left_out(tmp_path):
    data = GENCFD.isel(channel=[0, 1, 1]).assign_coords(time=0.5 * np.arange(21))
    data.to_netcdf(tmp_path / "a.nc")
    found = ec.inspect(tmp_path / "a.nc")
    assert (found["format"], found["time_step"]) == ("GenCFD", [0.5])
    assert list(skipped(tmp_path / "a.nc")) == ["data_2"]


def test_gencfd_nozzle_has_its_inflow_and_its_mask(tmp_path):
    dims = ("member", "time", "a", "b", "d")
    data = xr.Dataset({name: (dims, RNG.normal(size=(3, 2, 6, 4, 4))) for name in "uvw"})
    data["injection_velocity"] = "member", [0.2, 0.3, 0.5]
    data["mask"] = dims[2:], RNG.integers(2, size=(6, 4, 4))
    data.to_netcdf(tmp_path / "a.nc")
    found = ec.inspect(tmp_path / "a.nc")
    assert (found["format"], found["runs"], found["static"]) == ("GenCFD", 3, ["mask"])
    assert found["scalar_inputs"] == ["injection_velocity"]


@pytest.mark.parametrize("name", ["NS-SL.nc", "NS-SL/velocity_0.nc"])
def test_poseidons_shear_layer_stores_y_first(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    POSEIDON.to_netcdf(tmp_path / name)
    np.testing.assert_array_equal(values(tmp_path / name), FLOW)


def test_pdebench_counts_its_frames_in_no_parameter(tmp_path):
    for last in (2, 4):
        arrays = {
            "velocity": np.stack([RUNS, last * RUNS], -1),
            "particles": RUNS[..., None],
            "force": np.ones((3, 6, 8, 2)),
            "t": np.tile(np.arange(5.0) * (np.arange(5) <= last), (3, 1)),
        }
        write_h5(tmp_path / f"{last}.h5", arrays, latestIndex=last)
    found = ec.inspect(tmp_path)
    assert (found["parameters"], found["pairs"]) == ({}, 18)


def test_arrays_beyond_pdebenchs_are_kept_or_named(tmp_path):
    arrays = {"tensor": RUNS[:, :, 0], "x-coordinate": np.arange(8.0), "t-coordinate": np.arange(5)}
    path = write_h5(tmp_path / "a.h5", arrays | {"heat": RUNS[:, :, 1], "probe": RUNS[0, 0, 0]})
    assert (list(ec.inspect(path)["fields"]), list(skipped(path))) == (
        ["tensor", "heat"],
        ["probe"],
    )
    other = write_h5(tmp_path / "b.h5", arrays | {"tensor": RUNS[:, :, 0].mT})
    assert ec.inspect(other, dims="sample,x,time")["format"] is None
