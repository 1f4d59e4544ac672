"""Open OpenFOAM cases, VTK files and EnSight cases as datasets on a grid."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xarray as xr

from eddycast.core.errors import InputError
from eddycast.core.limits import require_memory
from eddycast.io.formats import snapshots as vtk
from eddycast.io.formats.foam import foam_snapshots
from eddycast.io.formats.resampling import Resampler, resampler_for
from eddycast.io.formats.snapshots import ENSIGHT_SUFFIXES, VTK_SUFFIXES, Snapshot
from eddycast.io.metadata import with_metadata, with_skipped

MESH_SUFFIXES = (*VTK_SUFFIXES, ".pvd", ".series", ".foam", *ENSIGHT_SUFFIXES)
"""These mesh files are taken from a folder."""
INDEX_SUFFIXES = ((".pvd",), (".series",), ENSIGHT_SUFFIXES, (".vtm",), vtk.PARALLEL_SUFFIXES)
"""The first take precedence. An index stands for the mesh files beside and below it."""


def open_mesh(path: Path, sizes: Sequence[int] | None) -> xr.Dataset:
    """`sizes` are the grid's cells along x, y and z, less any axis along which it is flat."""
    if not find_spec("pyvista"):
        raise InputError('reading it needs PyVista; run pip install ".[mesh]"')
    import pyvista

    if path.is_dir() or path.suffix.lower() == ".foam":
        kind, snapshots = "OpenFOAM", foam_snapshots(path if path.is_dir() else path.parent)
    elif path.suffix.lower() in ENSIGHT_SUFFIXES:
        kind, snapshots = "EnSight", vtk.ensight_snapshots(path)
    else:
        kind, snapshots = "VTK", vtk.vtk_snapshots(path)
    silence = pyvista.VtkErrorCatcher(send_to_logging=False)
    with pyvista.vtk_verbosity("off"), silence, closing(snapshots):
        return with_metadata(_gridded(snapshots, sizes), format=kind, settled=True)


def _gridded(snapshots: Iterable[Snapshot], sizes: Sequence[int] | None) -> xr.Dataset:
    frames: dict[float, dict[str, np.ndarray]] = {}
    skipped: dict[str, str] = {}
    periods: dict[str, float] = {}
    first: Resampler | None = None
    for snapshot in snapshots:
        resampler = resampler_for(snapshot, sizes, first)
        first = first or resampler
        size = sum(x.itemsize * x[0].size for x in snapshot.fields.values()) * first.size
        require_memory(size * (len(frames) + 4), "holding its frames", "lower --grid")
        frames[snapshot.time] = resampler.resampled(snapshot)
        skipped |= snapshot.skipped
        periods |= snapshot.periods
    if first is None:
        raise InputError("it has no time step; run the case first")

    axes = dict(zip("xyz", first.axes, strict=True))
    space = [dim for dim in "zyx" if len(axes[dim]) > 1]
    shape = [len(frames), *(len(axes[dim]) for dim in space)]
    counts = Counter(name for frame in frames.values() for name in frame)
    if not counts:
        raise InputError("it has no field on its cells or points; write one")
    skipped = {name: why for name, why in skipped.items() if name not in counts}
    fields: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    usual = []
    for source, count in counts.items():
        values = _stacked([frame.pop(source, None) for frame in frames.values()])
        for name, part, across in _components(source, values, space):
            while name in ("time", *space, *fields):
                name += "_field"
            if across:
                skipped[name] = "it is zero, across a flat mesh"
                continue
            fields[name] = ("time", *space), part.reshape(shape)
            # A frame that lacks a field is a gap, so a rare field would cost most of the run.
            if 2 * count > max(counts.values()):
                usual.append(name)
            else:
                skipped[name] = f"only {count} of {len(frames)} frames hold it"
    coords = {
        dim: (dim, axes[dim], {"period": periods[dim]} if dim in periods else {})
        if dim in space
        else axes[dim][0]
        for dim in "xyz"
        if dim not in fields
    }
    dataset = with_skipped(xr.Dataset(fields, coords | {"time": list(frames)}), skipped)
    return with_metadata(dataset, fields=usual if usual != list(fields) else None)


def _stacked(frames: Sequence[np.ndarray | None]) -> np.ndarray:
    blank = np.full_like(next(frame for frame in frames if frame is not None), np.nan)
    return np.stack([blank if frame is None else frame for frame in frames])


def _components(
    name: str, values: np.ndarray, space: Sequence[str]
) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Yield each component's name and values, and whether it is rounding across a flat flow."""
    parts = np.moveaxis(values, -1, 0)
    if len(parts) == 1:
        yield name, parts[0], False
    elif len(parts) == 3:
        peaks = [np.fmax.reduce(np.abs(part), axis=None) for part in parts]
        for dim, part, peak in zip("xyz", parts, peaks, strict=True):
            yield f"{name}_{dim}", part, dim not in space and peak <= 1e-6 * max(peaks)
    else:
        yield from ((f"{name}_{index}", part, False) for index, part in enumerate(parts))
