"""Read the time steps of an OpenFOAM case, whole or decomposed, and its periodic axes."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from eddycast.core.errors import InputError
from eddycast.io.formats import collated
from eddycast.io.formats.snapshots import Snapshots, snapshot_of

TIME = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")
PATCH = re.compile(r"([^\s{}()]+)\s*\{([^{}]*\btype\s+(\w+)\s*;[^{}]*)")
CYCLIC_TYPES = ("cyclic", "cyclicAMI", "cyclicSlip")


@dataclass
class Store:
    """A store holds a case's run, in the case's own folder or in those of its processors."""

    folders: list[Path]

    @cached_property
    def times(self) -> dict[float, Path]:
        steps = [x for folder in self.folders for x in folder.iterdir() if TIME.fullmatch(x.name)]
        return {float(step.name): step for step in steps if step.is_dir()}

    @property
    def has_mesh(self) -> bool:
        places = ("*/polyMesh/faces*", "constant/*/polyMesh/faces*")
        return any(any(folder.glob(place)) for folder in self.folders for place in places)


def is_foam_case(path: Path) -> bool:
    return (path / "system" / "controlDict").is_file()


def foam_snapshots(case: Path) -> Snapshots:
    stores = sorted(
        (store for store in _stores(case) if store.has_mesh), key=lambda store: -len(store.times)
    )
    if not stores:
        raise InputError("it has no mesh; make one, as with blockMesh, and run the case")
    taken: set[float] = set()
    parts, skipped = [], {}
    for store in stores:
        new = store.times.keys() - taken
        # A run that was restarted in another way shares one time with its past, besides 0.
        if new and len((store.times.keys() & taken) - {0}) > 1:
            name = f"{len(new)} times in {store.folders[-1].resolve().name}"
            skipped[name] = "the case holds a longer run over the same times"
        elif new:
            parts.append((store, new))
            taken |= new
    for store, times in sorted(parts, key=lambda part: max(part[1])):
        with _readable(case, store) as (folder, decomposed):
            for snapshot in _snapshots(folder, decomposed, times):
                snapshot.skipped |= _reasons(store.times[snapshot.time]) | skipped
                yield snapshot


def _reasons(step: Path) -> dict[str, str]:
    """Say for each file of a time step why it is left out, if it is."""
    names = sorted(x.name.removesuffix(".gz") for x in step.iterdir() if x.is_file())
    reasons = dict.fromkeys(names, "VTK reads no field on cells in it")
    reasons |= {name: "it is a copy for restarts" for name in names if name.endswith("_0")}
    return reasons | {x.name: "it holds particles" for x in step.glob("lagrangian")}


def _stores(case: Path) -> Iterator[Store]:
    yield Store([case])
    plain = sorted(x for x in case.glob("processor*") if re.fullmatch(r"processor\d+", x.name))
    by_count = defaultdict(list)
    for folder in sorted(case.glob("processors*")):
        if found := collated.FOLDER.fullmatch(folder.name):
            by_count[int(found["count"])].append(folder)
    if plain:  # a collated run may have started from these
        by_count[len(plain)][:0] = plain
    yield from map(Store, by_count.values())


@contextmanager
def _readable(case: Path, store: Store) -> Iterator[tuple[Path, bool]]:
    """Yield a case that VTK can read, and whether it is decomposed."""
    matches = {x: collated.FOLDER.fullmatch(x.name) for x in store.folders if x != case}
    if not any(matches.values()):
        yield case, bool(matches)
        return
    with TemporaryDirectory(prefix="eddycast-") as name:
        copy = Path(name)
        (copy / "system").mkdir()
        shutil.copyfile(case / "system" / "controlDict", copy / "system" / "controlDict")
        for folder, found in matches.items():
            if found:
                collated.uncollate(folder, int(found["first"] or 0), copy)
            else:
                for path in (x for x in folder.rglob("*") if x.is_file()):
                    (copy / path.relative_to(case)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy / path.relative_to(case))
        yield copy, True


def _snapshots(case: Path, decomposed: bool, times: set[float]) -> Snapshots:
    reader = _reader(case, decomposed)
    for name in reader.patch_array_names:
        reader.reader.SetPatchArrayStatus(name, name.endswith("internalMesh"))
    periods = None
    for index, time in enumerate(reader.time_values):
        if time in times:
            reader.set_active_time_point(index)
            snapshot = snapshot_of(time, [reader.read()])
            periods = _periods(case, decomposed, snapshot.mesh) if periods is None else periods
            snapshot.periods = periods
            yield snapshot


def _reader(case: Path, decomposed: bool) -> Any:
    import pyvista

    reader = pyvista.POpenFOAMReader(case / "system" / "controlDict")
    reader.cell_to_point_creation = False
    if decomposed:
        reader.case_type = "decomposed"
    return reader


def _periods(case: Path, decomposed: bool, mesh: Any) -> dict[str, float]:
    """Return the length of each axis whose two ends match and are covered by cyclic patches.

    Decomposing turns cyclic faces into ones that VTK does not show, so the ends are known to be
    cyclic by the absence of every other patch.
    """
    import pyvista
    from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter

    folder = (case / "processor0" if decomposed else case) / "constant" / "polyMesh"
    files = [x for x in (folder / "boundary", folder / "boundary.gz") if x.is_file()]
    patches = PATCH.findall(collated.contents(files[0]).decode("latin-1")) if files else []
    cyclic = [x for x, body, kind in patches if kind in CYCLIC_TYPES and "rotational" not in body]
    if not cyclic:
        return {}
    closed = [x for x, _, kind in patches if x not in cyclic and not kind.startswith("processor")]
    reader = _reader(case, decomposed)
    reader.disable_all_cell_arrays()
    for name in reader.patch_array_names:
        reader.reader.SetPatchArrayStatus(name, name.removeprefix("patch/") in closed)
    walls = _faces(list(reader.read().recursive_iterator(skip_none=True)) if closed else [])
    outside = vtkGeometryFilter()
    outside.SetInputData(mesh)
    outside.Update()
    surface = _faces([pyvista.wrap(outside.GetOutput())])
    periods = {}
    for axis, (low, high) in enumerate(np.reshape(mesh.bounds, (3, 2))):
        error = 1e-5 * max(abs(low), abs(high))
        ends = [surface[abs(surface[:, axis] - end) <= error] for end in (low, high)]
        shut = (abs(walls[:, axis, None] - [low, high]) <= error).any()
        if all(map(len, ends)) and not shut:
            first, last = (np.average(x[:, :3], axis=0, weights=x[:, 3]) for x in ends)
            if np.abs(np.delete(last - first, axis)).max() <= 1e-4 * mesh.length:
                periods["xyz"[axis]] = float(high - low)
    return periods


def _faces(surfaces: Sequence[Any]) -> np.ndarray:
    """Return a row for each face, with its centre and its area."""
    rows = [
        np.column_stack([x.cell_centers().points, x.compute_cell_sizes().cell_data["Area"]])
        for x in surfaces
        if x.n_cells
    ]
    return np.concatenate([np.zeros((0, 4)), *rows])
