"""Open PDEBench's HDF5 layouts, if the shapes and labels of a file's arrays agree with them."""

from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np
import xarray as xr

from eddycast.io.formats.hdf5 import Hdf5, attributes
from eddycast.io.formats.lazy import joined
from eddycast.io.metadata import with_metadata, with_skipped

GAS = ("density", "pressure", "Vx", "Vy", "Vz")
INCOMPRESSIBLE = ("velocity", "particles", "force", "t")
LAST_FRAME = "latestIndex"
"""In this attribute the incompressible solver counts the frames that it has written."""

Found = tuple[xr.Dataset, list[str]] | None
"""A layout gives a dataset, and the paths of the arrays in it."""


def open_pdebench(file: Hdf5) -> xr.Dataset | None:
    root = file.root
    first = root.get(next(iter(root), "-"))
    if "x-coordinate" in root and ("tensor" in root or all(name in root for name in GAS[:3])):
        found = _with_coordinates(file)
    elif all(name in root for name in INCOMPRESSIBLE):
        found = _incompressible(file)
    elif isinstance(first, h5py.Group) and "data" in first and "grid/t" in first:
        found = _by_group(file, first)
    else:
        return None
    if found is None:
        return None
    dataset, used = found
    numbers = {k: x for k, x in attributes(root).items() if isinstance(x, np.number)}
    numbers.pop(LAST_FRAME, None)
    dataset = with_skipped(with_metadata(dataset, format="PDEBench"), file.skipped(set(used)))
    return dataset.assign_attrs(numbers, parameters=", ".join(numbers))


def _fits(array: Any, sizes: Mapping[str, int | None]) -> bool:
    """Say whether the array has these axes, of these lengths where they are given."""
    if not isinstance(array, h5py.Dataset) or array.ndim != len(sizes):
        return False
    axes = zip(array.dims, array.shape, sizes.items(), strict=True)
    return all(x.label in ("", dim) and size in (None, n) for x, n, (dim, size) in axes)


def _lengths(coords: Mapping[str, Sequence[float]]) -> dict[str, int | None]:
    return {dim: len(values) for dim, values in coords.items()}


def _with_coordinates(file: Hdf5) -> Found:
    root, arrays = file.root, file.arrays()
    axes = {dim: f"{dim}-coordinate" for dim in "xyz" if f"{dim}-coordinate" in root}
    coords = {dim: root[name][()] for dim, name in axes.items()}
    first = root["tensor" if "tensor" in root else GAS[0]]
    dims = ["sample", "time", *coords]
    if not _fits(first, {"sample": None, "time": None, **_lengths(coords)}):
        return None
    runs, frames = first.shape[:2]
    used = [*axes.values(), "t-coordinate"]
    if frames == 1 and _fits(root.get("nu"), {"sample": runs, **_lengths(coords)}):
        solution = file.variable(first, dims).isel(time=0)  # Darcy flow is steady
        fields = {"tensor": solution, "nu": file.variable(root["nu"], ["sample", *coords])}
        dataset = with_metadata(xr.Dataset(fields, coords), fields=["tensor"], inputs=["nu"])
        return dataset, [*used, *fields]
    # The time coordinate has one entry too many.
    if not any(_fits(root.get("t-coordinate"), {"time": n}) for n in (frames, frames + 1)):
        return None
    names = [x for x in dict.fromkeys(("tensor", *GAS, *arrays)) if x in arrays and x not in used]
    fields = {x: file.variable(arrays[x], dims) for x in names if arrays[x].shape == first.shape}
    return xr.Dataset(fields, coords | {"time": root["t-coordinate"][:frames]}), [*used, *fields]


def _incompressible(file: Hdf5) -> Found:
    root, dims = file.root, ["sample", "time", "x", "y", "part"]
    if not _fits(root["velocity"], dict.fromkeys(dims) | {"part": 2}):
        return None
    sizes = dict(zip(dims, root["velocity"].shape, strict=True))
    layout = {
        "velocity": sizes,
        "particles": sizes | {"part": 1},
        "force": {dim: size for dim, size in sizes.items() if dim != "time"},
        "t": {dim: sizes[dim] for dim in dims[:2]},
    }
    if not all(_fits(root[name], axes) for name, axes in layout.items()):
        return None
    fields = {name: file.variable(root[name], list(layout[name])) for name in INCOMPRESSIBLE[:3]}
    parts = {
        name + suffix: field.isel(part=index)
        for name, field in fields.items()
        for index, suffix in enumerate(["_x", "_y"] if field.sizes["part"] > 1 else [""])
    }
    times = root["t"][()]
    # A run that was stopped leaves zeros after its last frame.
    frames = int(root.attrs.get(LAST_FRAME, sizes["time"])) + 1
    written = slice(None if times[:, frames:].any() else frames)
    dataset = xr.Dataset(parts, {"valid_time": (("sample", "time"), times)})
    return dataset.isel(time=written), list(layout)


def _by_group(file: Hdf5, first: h5py.Group) -> Found:
    root = file.root
    grid = {dim: first[f"grid/{dim}"][()] for dim in "txyz" if f"grid/{dim}" in first}
    coords = {"time" if dim == "t" else dim: values for dim, values in grid.items()}
    sizes = _lengths(coords) | {"channel": None}
    names = sorted(root, key=lambda name: (len(name), name))
    for group in map(root.get, names):
        if not isinstance(group, h5py.Group) or not _fits(group.get("data"), sizes):
            return None
        if not np.array_equal(group.get("grid/t", ()), grid["t"]):
            return None
    runs = [file.variable(root[name]["data"], list(sizes)) for name in names]
    parts = ["data", *(f"grid/{dim}" for dim in grid)]
    used = [f"{name}/{part}" for name in names for part in parts]
    return xr.Dataset({"data": joined(runs, "sample")}, coords), used
