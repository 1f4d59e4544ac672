"""What a folder or a group stands for."""

import h5py
import numpy as np
import pytest
import xarray as xr
from helpers import quick, trajectory

import eddycast as ec
from eddycast.core.read_options import ReadOptions
from eddycast.io.formats import open_path
from eddycast.io.metadata import metadata_of
from eddycast.io.paths import expand
from eddycast.io.reader import read


def names(folder):
    return [path.relative_to(folder).as_posix() for path in expand(folder)]


def test_a_wrf_folder_stands_for_its_outputs_alone(tmp_path):
    outputs = [f"wrfout_d01_2020-01-0{day}_00:00:00" for day in (1, 2)]
    for name in (*outputs, "wrfinput_d01", "wrfbdy_d01", "old.nc.bak", "new.nc.partial"):
        trajectory().to_netcdf(tmp_path / name, format="NETCDF3_64BIT")
    (tmp_path / "Vtable").write_text("GRIB1| Level| From |")
    assert names(tmp_path) == outputs


def test_an_index_hides_mesh_files_and_nothing_else(tmp_path):
    (tmp_path / "parts").mkdir()
    for name in ("a.pvd", "a_0.pvti", "b.nc", "parts/a_0_0.vti", "parts/c.nc"):
        (tmp_path / name).touch()
    assert names(tmp_path) == ["a.pvd", "b.nc", "parts/c.nc"]


def test_dedalus_ranks_are_read_through_their_joint_file(tmp_path):
    whole = trajectory().u.values
    layout, half = h5py.VirtualLayout(whole.shape, whole.dtype), whole.shape[1] // 2
    (tmp_path / "snap_s1").mkdir()
    for rank, rows in enumerate((slice(half), slice(half, None))):
        name = f"snap_s1/snap_s1_p{rank}.h5"
        with h5py.File(tmp_path / name, "w") as file:
            file["tasks/u"] = whole[:, rows]
        layout[:, rows] = h5py.VirtualSource(name, "tasks/u", whole[:, rows].shape)
    with h5py.File(tmp_path / "snap_s1.h5", "w") as file:
        field = file.create_virtual_dataset("tasks/u", layout)
        for axis, label in zip(field.dims, "tyx", strict=True):
            axis.label = label
    for source in (tmp_path, tmp_path / "*", tmp_path / "snap_s1"):
        np.testing.assert_array_equal(read(source).read()[:, 0, :, 0], whole[None])
    (tmp_path / name).unlink()
    with pytest.raises(ec.InputError, match=r"snap_s1_p1\.h5, which is missing"):
        ec.inspect(tmp_path)


def write_tree(path, groups):
    tree = xr.DataTree.from_dict(groups)
    if path.suffix == ".nc":
        tree.to_netcdf(path)
    else:
        tree.to_zarr(path, zarr_format=int(path.stem), consolidated=False)
    return path


TREES = ["a.nc", "2.zarr", "3.zarr"]


@pytest.mark.parametrize("name", TREES)
def test_fields_in_a_subgroup_have_the_coordinates_above_them(tmp_path, name):
    data = trajectory(x=np.arange(8.0)).assign_coords(time=lambda x: 7.0 * np.arange(x.time.size))
    groups = {"/": data.drop_vars("u"), "/model/ocean": data.drop_vars(data.coords)}
    path = write_tree(tmp_path / name, groups)
    for source in (path, path / "model", path / "model" / "ocean"):
        assert ec.inspect(source) == ec.inspect(data)


@pytest.mark.parametrize("name", TREES)
def test_a_group_beside_the_fields_is_named_and_can_be_chosen(tmp_path, name):
    data = trajectory()
    path = write_tree(tmp_path / name, {"/": data, "/air": data.rename(u="T")})
    assert list(metadata_of(open_path(path, ReadOptions())[""], "skipped")) == ["air/T"]
    assert list(ec.inspect(path / "air")["fields"]) == ["T"]
    with pytest.raises(ec.InputError, match="check the path"):
        ec.inspect(path / "sea")


def test_a_netcdf_group_is_trained_on_and_sampled(tmp_path):
    path = write_tree(tmp_path / "a.nc", {"/air": trajectory()}) / "air"
    model = quick(path, output=tmp_path / "model.safetensors")
    assert model.sample(path, members=2, output=tmp_path / "e.nc").sizes["member"] == 2
