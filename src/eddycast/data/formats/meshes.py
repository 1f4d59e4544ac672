"""OpenFOAM cases and VTK files, resampled onto a grid through PyVista."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.limits import require_memory
from eddycast.data.hints import with_hints

PARALLEL_SUFFIXES = (".pvti", ".pvtr", ".pvts", ".pvtu", ".pvtp")
VTK_SUFFIXES = (
    *(".vtk", ".vti", ".vtr", ".vts", ".vtu", ".vtp", ".vtm", ".vtkhdf"),
    *PARALLEL_SUFFIXES,
)
ENSIGHT_SUFFIXES = (".case", ".encas")
SERIES_SUFFIXES = (".pvd", ".series", ".foam", *ENSIGHT_SUFFIXES)
MESH_SUFFIXES = (*VTK_SUFFIXES, *SERIES_SUFFIXES)
"""The mesh files that are taken from a folder."""
INDEX_SUFFIXES = ((".pvd",), (".series",), ENSIGHT_SUFFIXES, (".vtm",), PARALLEL_SUFFIXES)
"""In order of precedence. An index stands for the mesh files beside and below it."""
# A default grid has cells of the mesh's median size, but no more than this many.
MOST_CELLS = 2**16
TIME_ARRAYS = ("TimeValue", "TIME", "Time", "time")


def is_foam_case(path: Path) -> bool:
    return (path / "system" / "controlDict").is_file()


def open_mesh(path: Path, sizes: Sequence[int] | None) -> xr.Dataset:
    """`sizes` are the grid's cells along x, y and z, less any axis along which it is flat."""
    try:
        import pyvista
    except ImportError:
        raise InputError('reading it needs PyVista; run pip install ".[mesh]"') from None

    frames: list[dict[str, np.ndarray]] = []
    times, axes = [], None
    with pyvista.vtk_verbosity("off"):
        for time, mesh in _snapshots(pyvista, path):
            mesh = _interior(pyvista, mesh)
            if not mesh.n_cells:
                raise ValueError("no cells")
            axes = axes or _axes(pyvista, mesh, sizes)
            cells = int(np.prod([len(points) for points in axes]))
            require_memory(16 * cells * (len(frames) + 8), "resampling it", "lower --grid")
            times.append(time)
            frames.append(dict(_resampled(pyvista, mesh, axes)))
    if axes is None:
        raise InputError("it has no time step; run the case first")
    # A field that an early frame lacks, as in OpenFOAM's time 0, makes that frame a gap.
    fields = {
        name: (
            ("time", "z", "y", "x"),
            np.stack([frame.get(name, np.full_like(last, np.nan)) for frame in frames]),
        )
        for name, last in frames[-1].items()
    }
    dataset = xr.Dataset(fields, dict(zip("xyz", axes, strict=True)) | {"time": times})
    flat = [dim for dim in "xyz" if dataset.sizes[dim] == 1]
    is_foam = path.is_dir() or path.suffix == ".foam"
    return with_hints(dataset.squeeze(flat), format="OpenFOAM" if is_foam else "VTK", settled=True)


def _snapshots(pyvista: Any, path: Path) -> Iterator[tuple[float, Any]]:
    if path.suffix == ".series":
        for entry in json.loads(path.read_bytes())["files"]:
            yield float(entry["time"]), _read(pyvista, path.parent / entry["name"])
    elif path.suffix in VTK_SUFFIXES:
        mesh = _read(pyvista, path)
        stored = [mesh.field_data[name][0] for name in TIME_ARRAYS if name in mesh.field_data]
        yield float([0, *re.findall(r"\d+(?:\.\d+)?", path.stem), *stored][-1]), mesh
    else:
        reader = pyvista.PVDReader(path) if path.suffix == ".pvd" else _foam_reader(pyvista, path)
        for dataset in getattr(reader, "datasets", ()):
            _require_vtk(Path(dataset.path))
        for time in reader.time_values:
            reader.set_active_time_value(time)
            yield time, reader.read()


def _read(pyvista: Any, path: Path) -> Any:
    _require_vtk(path)
    return pyvista.get_reader(path).read()


def _require_vtk(path: Path) -> None:
    """An index may name any file, and PyVista would unpickle some."""
    if path.suffix not in VTK_SUFFIXES:
        raise InputError(f"it lists {path.name}, which is not a VTK file")


def _foam_reader(pyvista: Any, path: Path) -> Any:
    case = path if path.is_dir() else path.parent
    reader = pyvista.POpenFOAMReader(case / "system" / "controlDict")
    if (case / "processor0").is_dir():
        whole = len(reader.time_values)
        reader.case_type = "decomposed"
        reader.reader.UpdateInformation()
        if len(reader.time_values) <= whole:
            reader.case_type = "reconstructed"
            reader.reader.UpdateInformation()
    reader.disable_all_patch_arrays()
    reader.enable_patch_array("internalMesh")
    return reader


def _interior(pyvista: Any, mesh: Any) -> Any:
    """The blocks that fill the domain, without the patches on its boundary."""
    if not isinstance(mesh, pyvista.MultiBlock):
        return mesh
    blocks = [block for block in mesh.recursive_iterator(skip_none=True) if block.n_cells]
    rank = max(block.get_cell(0).dimension for block in blocks)
    blocks = [block for block in blocks if block.get_cell(0).dimension == rank]
    return blocks[0] if len(blocks) == 1 else pyvista.MultiBlock(blocks).combine()


def _axes(pyvista: Any, mesh: Any, sizes: Sequence[int] | None) -> list[np.ndarray]:
    """The points along x, y and z. A mesh that is one cell thick has one point across."""
    low, high = np.reshape(mesh.bounds, (3, 2)).T
    if sizes is None and isinstance(mesh, pyvista.ImageData | pyvista.RectilinearGrid):
        edges = [np.unique(points) for points in np.asarray(mesh.points).T]
        on_points = bool(mesh.point_data.keys())
        return [e if on_points or len(e) == 1 else (e[1:] + e[:-1]) / 2 for e in edges]
    centres = np.ptp(mesh.cell_centers().points, axis=0)
    wide = centres > 1e-3 * (high - low)
    counts = np.ones(3, int)
    if sizes is None:
        measures = mesh.compute_cell_sizes().cell_data
        usual = np.median(np.abs(measures["Volume"]) + measures["Area"] + measures["Length"])
        usual /= np.prod((high - low)[~wide & (high > low)])
        cell = max(usual, np.prod((high - low)[wide]) / MOST_CELLS) ** (1 / wide.sum())
        counts[wide] = np.maximum(2, np.round((high - low)[wide] / cell))
    elif len(sizes) == wide.sum():
        counts[wide] = sizes
    else:
        raise InputError(f"its mesh has {wide.sum()} axes; give --grid as many sizes")
    return [
        a + (b - a) * (np.arange(n) + 0.5) / n for a, b, n in zip(low, high, counts, strict=True)
    ]


def _resampled(pyvista: Any, mesh: Any, axes: list[np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Each component of each field as `(z, y, x)`, with NaN outside the mesh."""
    mesh = mesh.copy(deep=False)
    for name in set(mesh.cell_data) & set(mesh.point_data):
        del mesh.cell_data[name]  # the values at points interpolate smoothly
    probed = pyvista.RectilinearGrid(*axes).sample(mesh, pass_field_data=False)
    shape = [len(points) for points in axes[::-1]]
    inside = np.asarray(probed.point_data["vtkValidPointMask"], bool).reshape(shape)
    for name in (*mesh.point_data, *mesh.cell_data):
        values = np.asarray(probed.point_data.get(name, ()))
        if values.dtype.kind != "f" or not values.size:
            continue
        parts = np.where(inside[..., None], values.reshape(*shape, -1), np.nan)
        count = parts.shape[-1]
        for index in range(count):
            across = count == 3 and len(axes[index]) == 1
            # A flat flow's vectors have only rounding error across the plane.
            if not (across and np.abs(values[:, index]).max() <= 1e-6 * np.abs(values).max()):
                suffix = {1: "", 3: f"_{'xyz'[index % 3]}"}.get(count, f"_{index}")
                yield name + suffix, parts[..., index]
