"""Read the meshes in VTK and EnSight files, one time at a time."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from eddycast.core.errors import InputError

PARALLEL_SUFFIXES = (".pvti", ".pvtr", ".pvts", ".pvtu", ".pvtp")
VTK_SUFFIXES = (
    *(".vtk", ".vti", ".vtr", ".vts", ".vtu", ".vtp", ".vtm", ".vtkhdf"),
    *PARALLEL_SUFFIXES,
)
ENSIGHT_SUFFIXES = (".case", ".encas")
TIME_ARRAYS = ("TimeValue", "TIME", "Time", "time")
GHOSTS = "vtkGhostType"


@dataclass
class Snapshot:
    time: float
    mesh: Any
    cell_fields: dict[str, np.ndarray]
    point_fields: dict[str, np.ndarray]
    skipped: dict[str, str]
    periods: dict[str, float] = field(default_factory=dict)

    @cached_property
    def fields(self) -> dict[str, np.ndarray]:
        return self.point_fields | self.cell_fields


Snapshots = Generator[Snapshot, None, None]


def vtk_snapshots(path: Path) -> Snapshots:
    if path.suffix.lower() not in VTK_SUFFIXES:
        for time, names in sorted(_listed(path).items()):
            parts = [x for name in dict.fromkeys(names) for _, x in _steps(path.parent / name)]
            yield snapshot_of(time, parts)
    else:
        yield from (snapshot_of(time, [mesh]) for time, mesh in _steps(path))


def ensight_snapshots(path: Path) -> Snapshots:
    import pyvista

    with _strictly():
        reader = pyvista.EnSightReader(path.resolve())
    times = set()
    for index in range(reader.reader.GetTimeSets().GetNumberOfItems()):
        times.update(pyvista.convert_array(reader.reader.GetTimeSets().GetItem(index)))
    for time in sorted(times) or [_number_in(path)]:
        with _strictly():
            reader.reader.SetTimeValue(time)
            mesh = reader.read()
        yield snapshot_of(_as_written(time), [mesh])


def snapshot_of(time: float, parts: Sequence[Any]) -> Snapshot:
    """Join the blocks that fill the domain as one mesh, without the patches on its boundary."""
    blocks = [block for part in parts for block in _blocks(part) if block.n_points]
    if not blocks:
        raise ValueError("no points")
    ranks = [cell_ranks(block).max(initial=0) for block in blocks]
    skipped: dict[str, str] = {}
    for block in blocks:
        skipped |= dict.fromkeys((*block.point_data, *block.cell_data), "it is on a boundary only")
        loose = [name for name in block.field_data if name not in TIME_ARRAYS]
        skipped |= dict.fromkeys(loose, "it is not on the cells or points")
    mesh = _joined([x for x, rank in zip(blocks, ranks, strict=True) if rank == max(ranks)])

    on_cells = {name: np.asarray(x) for name, x in mesh.cell_data.items()}
    # Where both have a field, the points hold averages of the solver's cell values.
    on_points = {name: np.asarray(x) for name, x in mesh.point_data.items() if name not in on_cells}
    if not max(ranks):  # each cell of a cloud is one point
        skipped |= dict.fromkeys(on_cells, "its cells are single points")
        on_cells = {}
    arrays = on_cells | on_points
    # Beside real numbers, integers are labels such as cell or processor numbers.
    kinds = "f" if any(x.dtype.kind == "f" for x in arrays.values()) else "biu"
    for name, values in arrays.items():
        skipped[name] = f"it holds {'integers' if values.dtype.kind in 'biu' else 'text'}"
    cell_fields, point_fields = (
        {
            name: x.astype(np.result_type(x, np.float32), copy=False).reshape(len(x), -1)
            for name, x in found.items()
            if x.dtype.kind in kinds and not _is_bookkeeping(name)
        }
        for found in (on_cells, on_points)
    )
    skipped = {name: why for name, why in skipped.items() if not _is_bookkeeping(name)}
    return Snapshot(time, mesh, cell_fields, point_fields, skipped)


def cell_ranks(mesh: Any) -> np.ndarray:
    """Return the dimension of each cell, or one number for a structured mesh."""
    import pyvista

    if not mesh.n_cells:
        return np.zeros(0, int)
    if hasattr(mesh, "dimensions"):
        return np.array([sum(size > 1 for size in mesh.dimensions)])
    if isinstance(mesh, pyvista.PolyData):
        counts = mesh.n_verts, mesh.n_lines, mesh.n_cells - mesh.n_verts - mesh.n_lines
        return np.repeat([0, 1, 2], counts)
    types, ranks = mesh.celltypes, np.zeros(256, np.int8)
    for kind in np.flatnonzero(np.bincount(types)):
        ranks[kind] = mesh.get_cell(int(np.argmax(types == kind))).dimension
    return ranks[types]


def fingerprint(mesh: Any) -> bytes:
    """Return a digest of the mesh's points and cells, whatever its fields."""
    digest = hashlib.sha256(repr(getattr(mesh, "dimensions", None)).encode())
    for name in ("points", "cell_connectivity", "faces", "lines"):
        # An unstructured grid's faces are of no use here, and costly.
        if name != "faces" or hasattr(type(mesh), "lines"):
            digest.update(np.ascontiguousarray(getattr(mesh, name, 0)).data)
    for data in (mesh.cell_data, mesh.point_data):
        digest.update(np.ascontiguousarray(data.get(GHOSTS, 0)).data)
    return digest.digest()


def _is_bookkeeping(name: str) -> bool:
    return name.startswith(("vtk", "_PYVISTA"))


def _listed(index: Path) -> dict[float, list[str]]:
    """Return the files of each time. PyVista's index readers know no .pvts, and run pickles."""
    if index.suffix.lower() == ".series":
        rows = [(x["time"], x["name"]) for x in json.loads(index.read_bytes())["files"]]
    else:
        entries = ElementTree.parse(index).iter("DataSet")
        rows = [(x.get("timestep") or 0, x.attrib["file"]) for x in entries]
    files = defaultdict(list)
    for time, name in rows:
        if Path(name).suffix.lower() not in VTK_SUFFIXES:
            raise InputError(f"it lists {Path(name).name}, which is not a VTK file")
        if not (index.parent / name).is_file():
            raise InputError(f"it lists {name}, which does not exist; restore it or drop that line")
        files[float(time)].append(name)
    return files


def _steps(path: Path) -> Iterator[tuple[float, Any]]:
    import pyvista
    from vtkmodules import vtkIOXML

    # PyVista wraps no reader for these two.
    unwrapped: dict[str, Any] = {
        ".pvts": vtkIOXML.vtkXMLPStructuredGridReader,
        ".pvtp": vtkIOXML.vtkXMLPPolyDataReader,
    }
    suffix = path.suffix.lower()
    with _strictly():
        reader = unwrapped[suffix]() if suffix in unwrapped else pyvista.get_reader(path).reader
        reader.SetFileName(str(path))
        reader.UpdateInformation()
    steps = reader.GetNumberOfSteps() if suffix == ".vtkhdf" else 1
    for step in range(max(steps, 1)):
        with _strictly():
            if steps > 1:
                reader.SetStep(step)
            reader.Update()
        mesh = pyvista.wrap(reader.GetOutputDataObject(0))
        stored = [
            block.field_data[name][0]
            for block in (*_blocks(mesh), mesh)
            for name in TIME_ARRAYS
            if name in block.field_data
        ]
        time = reader.GetTimeValue() if steps > 1 else [_number_in(path), *stored][-1]
        yield _as_written(time), mesh


@contextmanager
def _strictly() -> Iterator[None]:
    """VTK reports a missing or cut piece, and then hands back the rest as if it were whole."""
    import pyvista

    catcher = pyvista.VtkErrorCatcher(send_to_logging=False)
    with catcher:
        yield
    if errors := [event for event in catcher.events if "ERR" in event.kind]:
        raise ValueError(errors[0].alert)


def _number_in(path: Path) -> float:
    return float([0, *re.findall(r"\d+(?:\.\d+)?", path.stem)][-1])


def _as_written(time: Any) -> float:
    """A time of 0.2 in single precision is 0.2, not 0.20000000298."""
    return float(str(time))


def _blocks(data: Any) -> Iterator[Any]:
    import pyvista

    if isinstance(data, pyvista.MultiBlock | pyvista.PartitionedDataSet):
        yield from (block for part in data if part is not None for block in _blocks(part))
    else:
        yield data


def _joined(blocks: Sequence[Any]) -> Any:
    import pyvista

    if len(blocks) == 1:
        return blocks[0]
    # Some writers give each field a part of its own, on the same mesh.
    pieces: dict[bytes, Any] = {}
    for block in blocks:
        piece = pieces.setdefault(fingerprint(block), block.copy(deep=False))
        piece.cell_data.update(block.cell_data)
        piece.point_data.update(block.point_data)
    # VTK would drop an array that one piece lacks, as a solid lacks a velocity.
    for place, count in (("cell_data", "n_cells"), ("point_data", "n_points")):
        arrays = {name: x for one in pieces.values() for name, x in getattr(one, place).items()}
        for piece in pieces.values():
            data = getattr(piece, place)
            for name in [name for name in arrays if name not in data]:
                like = np.asarray(arrays[name])
                blank = np.nan if like.dtype.kind == "f" else 0
                data[name] = np.full((getattr(piece, count), *like.shape[1:]), blank, like.dtype)
    return pyvista.MultiBlock(list(pieces.values())).combine(merge_points=False)
