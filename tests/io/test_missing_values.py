"""Missing and packed values, against netCDF4's own reading where it has one."""

import gc

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from processes import FORKS

import eddycast as ec
from eddycast.io.options import DataOptions
from eddycast.io.reader import read

DIMS = ("time", "y", "x")
RAMP = np.arange(120).reshape(4, 5, 6)


def frames(source, **options):
    return read(source, DataOptions.parse(options)).read()[0, 0, :, 0]


def write_netcdf(path, values, attrs=(), written=slice(None), kind="NETCDF4", **options):
    attrs = dict(attrs)
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for dim, size in zip(DIMS, values.shape, strict=True):
            file.createDimension(dim, size)
        fill = attrs.pop("_FillValue", None)
        variable = file.createVariable("u", values.dtype, DIMS, fill_value=fill, **options)
        variable.setncatts(attrs)
        variable.set_auto_maskandscale(False)
        variable[:, written] = values[:, written]
    return path


def by_netcdf4(path):
    with netCDF4.Dataset(path) as file:
        return file["u"][:].astype("f8").filled(np.nan)


@given(
    dtype=st.sampled_from(["i1", "i2", "u2", "i4", "i8", "f4", "f8"]),
    marks=st.fixed_dictionaries(
        {},
        optional={
            "_FillValue": st.integers(0, 119),
            "missing_value": st.lists(st.integers(0, 119), min_size=1, max_size=2),
            "valid_range": st.tuples(st.integers(0, 30), st.integers(60, 119)),
            "valid_min": st.integers(0, 30),
            "valid_max": st.integers(60, 119),
        },
    ),
    scale=st.sampled_from([None, np.float32(0.1), -0.25]),
)
def test_netcdf_values_are_those_that_netcdf4_reads(tmp_path_factory, dtype, marks, scale):
    if dtype == "i1":  # releases of netCDF4 disagree on the default fill value of bytes
        marks = {"_FillValue": 119} | marks
    attrs = {key: np.array(value, dtype) for key, value in marks.items()}
    attrs |= {"scale_factor": scale, "add_offset": 70 * scale} if scale else {}
    path = tmp_path_factory.mktemp("marks") / "a.nc"
    expected = by_netcdf4(write_netcdf(path, RAMP.astype(dtype), attrs, written=slice(4)))
    assert np.isnan(expected[:, 4]).all()
    np.testing.assert_allclose(frames(path), expected, 1e-6)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("NETCDF3_CLASSIC", {}),
        ("NETCDF3_64BIT_OFFSET", {}),
        ("NETCDF3_64BIT_DATA", {}),
        ("NETCDF4_CLASSIC", {"compression": "zlib"}),
        ("NETCDF4", {"compression": "zstd"}),
        ("NETCDF4", {"compression": "bzip2"}),
    ],
)
def test_every_kind_of_netcdf_is_found_and_read_without_a_suffix(tmp_path, kind, options):
    write_netcdf(tmp_path / "out_00:00", RAMP.astype("f4"), kind=kind, **options)
    np.testing.assert_array_equal(frames(tmp_path), RAMP)


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
@pytest.mark.parametrize("names", ["u", "uv"])
def test_a_classic_file_that_is_cut_short_is_not_read_as_zeros(tmp_path, kind, unlimited, names):
    odd, path = RAMP[..., :5].astype("i2"), tmp_path / "a.nc"
    data = xr.Dataset(dict.fromkeys(names, (DIMS, odd, {"units": "m"})), attrs={"nu": [0.1, 2]})
    data.to_netcdf(path, format=kind, engine="netcdf4", unlimited_dims=unlimited)
    np.testing.assert_array_equal(frames(path), odd)
    (tmp_path / "cut.nc").write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ec.InputError, match="written to the end"):
        ec.inspect(tmp_path / "cut.nc")


def write_hdf5(path, values, attrs):
    with h5py.File(path, "w") as file:
        file.create_dataset("u", data=values).attrs.update(attrs)
    return path


def write_zarr(path, values, attrs, names=None):
    array = zarr.create_array(path, name="u", data=values, dimension_names=names)
    array.attrs.update({key: np.asarray(value).tolist() for key, value in attrs.items()})
    return path


SOURCES = {
    "netcdf": write_netcdf,
    "hdf5": write_hdf5,
    "zarr": write_zarr,
    "named zarr": lambda *parts: write_zarr(*parts, names=DIMS),
    "opened": lambda *parts: xr.load_dataset(write_netcdf(*parts)),
    "made": lambda _, values, attrs: xr.DataArray(values, dims=DIMS, attrs=attrs),
}
PACKED = {"scale_factor": np.float32(0.5), "add_offset": np.float32(200)}
INSIDE = np.where((RAMP >= 10) & (RAMP <= 100), RAMP, np.nan)
HOLED = np.where(RAMP == 7, np.nan, RAMP)
# Stored values, attributes, and what they mean.
MARKED = {
    "range": (RAMP.astype("f4"), {"valid_range": [10.0, 100.0]}, INSIDE),
    "packed range": (
        RAMP.astype("i2"),
        PACKED | {"valid_range": np.int16([10, 100])},
        200 + INSIDE / 2,
    ),
    "physical range": (
        RAMP.astype("i2"),
        PACKED | {"valid_range": np.float32([205, 250])},
        200 + INSIDE / 2,
    ),
    "packed range in floats": (
        RAMP.astype("i2"),
        {"scale_factor": 0.001, "valid_range": np.float32([10, 100])},
        INSIDE / 1000,
    ),
    "fill": (RAMP.astype("f4"), {"_FillValue": np.float32(7)}, HOLED),
    "missing double": (
        np.where(RAMP == 7, -99.9, RAMP).astype("f4"),
        {"missing_value": -99.9},
        HOLED,
    ),
    "unsigned": ((RAMP + 100).astype("i1"), {"_Unsigned": "true"}, RAMP + 100),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("marks", MARKED)
def test_every_source_is_masked_and_unpacked_alike(tmp_path, source, marks):
    stored, attrs, meant = MARKED[marks]
    found = frames(SOURCES[source](tmp_path / "a", stored, attrs), dims="time,y,x")
    np.testing.assert_allclose(found, meant, 1e-6)


def test_white_pixels_and_far_longitudes_are_not_missing(tmp_path):
    lon = "x", 60.0 * np.arange(6), {"valid_range": [-180.0, 180.0]}
    xr.Dataset({"u": (DIMS, (RAMP + 136).astype("u1"))}, {"x": lon}).to_netcdf(tmp_path / "a.nc")
    series = read(tmp_path / "a.nc")
    assert (series.read().max(), series.coords["x"].values[-1]) == (255, 300)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("sentinel", [1e20, -1e30, 1e35, 9.969209968386869e36, -9.99e33, -1e34])
def test_an_undeclared_sentinel_is_missing(sentinel, dtype):
    stored = np.where(RAMP == 7, sentinel, RAMP).astype(dtype)
    np.testing.assert_array_equal(frames(stored, dims="time,y,x"), HOLED)


@pytest.mark.parametrize("size", [1e20, 1e25, 1e30, 1e42])
def test_huge_values_are_data_even_where_one_equals_a_sentinel(size):
    stored = size * (1 + RAMP / 64)
    np.testing.assert_array_equal(frames(stored, dims="time,y,x"), stored)


def open_twice(path):
    with xr.open_dataset(path, engine="netcdf4"):
        for _ in range(3):
            assert read(path).dataset.sample.values.tolist() == ["calm", "windy"]
            np.testing.assert_array_equal(frames(path), RAMP)
            gc.collect()


@pytest.mark.parametrize("compression", ["zlib", "zstd"])
def test_a_file_with_text_that_the_user_has_open_does_not_crash_netcdf4(tmp_path, compression):
    data = xr.Dataset({"u": (DIMS, RAMP)}).expand_dims(sample=["calm", "windy"])
    data["note"] = "first try"
    data.to_netcdf(tmp_path / "a.nc", encoding={"u": {"compression": compression}})
    process = FORKS.Process(target=open_twice, args=(tmp_path / "a.nc",))
    process.start()
    process.join()
    assert process.exitcode == 0
