"""Resample the cells and points of a mesh to its own grid if it has one, or else an even one."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from eddycast.core.errors import InputError, warn
from eddycast.core.limits import require_memory
from eddycast.io.formats.snapshots import GHOSTS, Snapshot, cell_ranks, fingerprint

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The relative errors of coordinates in double and single precision, and as text of six digits.
ROUNDINGS = (1e-12, 3e-7, 2e-5)
# A lattice may have this many nodes for each that the mesh fills.
MOST_HOLES = 16
# A default grid resolves all but this share of the cells, if it can within these sizes.
FINEST_SHARE = 0.05
GRID_SIZES = (2**16, 2**21)
# VTK's flags for cells that are copies, refined or blanked, and for blanked points.
UNUSED_CELL, UNUSED_POINT = 1 | 8 | 32, 2
# The files of a run are opened one by one, and mostly share a mesh.
_recent: dict[object, "Resampler"] = {}


def resampler_for(
    snapshot: Snapshot, sizes: Sequence[int] | None, first: "Resampler | None"
) -> "Resampler":
    """Later frames take the grid of the `first`, even if their mesh has changed."""
    shape = fingerprint(snapshot.mesh)
    if first and first.fingerprint == shape:
        return first
    on_points = len(snapshot.point_fields) > len(snapshot.cell_fields)
    key = shape, tuple(sizes or ()), on_points, first and np.concatenate(first.axes).tobytes()
    resampler = _recent.get(key) or Resampler(snapshot.mesh, shape, on_points, sizes, first)
    _recent.clear()
    _recent[key] = resampler
    if resampler.caveat:
        warn(resampler.caveat)
    return resampler


class Resampler:
    """A resampler locates the grid in one mesh. A frame then costs one sparse product a field."""

    def __init__(
        self,
        mesh: Any,
        fingerprint: bytes,
        on_points: bool,
        sizes: Sequence[int] | None,
        first: "Resampler | None",
    ) -> None:
        self.fingerprint, self.caveat = fingerprint, ""
        self._counts = {False: mesh.n_cells, True: mesh.n_points}
        self._weights: dict[bool, csr_array] = {}
        ranks = cell_ranks(mesh)
        self._rank = ranks.max(initial=0)
        self._mesh, self._ids = _solid(mesh, ranks)
        self._low, self._high = np.reshape(self._mesh.bounds, (3, 2)).T
        centres = (self._mesh.cell_centers(vertex=False) if self._rank else self._mesh).points
        extent = self._high - self._low
        self._wide = (np.ptp(centres, axis=0) > 1e-3 * extent) & (extent > 1e-9 * extent.max())
        if 0 < self._rank < self._wide.sum():
            self._wide &= extent > ROUNDINGS[1] * np.abs(self._mesh.bounds).max()
        if 0 < self._rank < self._wide.sum():
            raise InputError("it is a curved or tilted surface; export the volume or a plane of it")
        if not self._wide.any():
            raise InputError("its mesh has only one cell; refine it")

        own = None if sizes else self._lattice(self._mesh.points if on_points else centres)
        if own and (not first or all(map(np.array_equal, own[0], first.axes))):
            self.axes: list[np.ndarray] = own[0]
            self._weights[on_points] = self._matrix(own[1], self._ids[on_points], on_points)
        elif not self._rank:
            raise InputError(
                "its points have no cells, so they cannot be resampled; export the cells too"
            )
        else:
            self.axes = first.axes if first else self._even(sizes)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes))

    def resampled(self, snapshot: Snapshot) -> dict[str, np.ndarray]:
        """Return each field as `(node, component)`, with x fastest and NaN outside the mesh."""
        found = {}
        for name, values in snapshot.fields.items():
            on_points = name not in snapshot.cell_fields
            if on_points not in self._weights:
                self._weights[on_points] = self._probed(on_points)
            weights = self._weights[on_points]
            found[name] = (weights @ values).astype(values.dtype)
            found[name][np.diff(weights.indptr) == 0] = np.nan
        return found

    def _lattice(self, sites: np.ndarray) -> tuple[list[np.ndarray], np.ndarray] | None:
        """Return the axes on whose crossings all `sites` lie, and the node of each, if any."""
        for rounding in ROUNDINGS:
            lines = [
                _lines(np.asarray(x, float), rounding * max(abs(low), abs(high)))
                if wide
                else (np.array([(low + high) / 2]), np.zeros(len(x), int))
                for x, low, high, wide in zip(
                    sites.T, self._low, self._high, self._wide, strict=True
                )
            ]
            axes = [axis for axis, _ in lines]
            shape = [len(axis) for axis in axes[::-1]]
            if not 0 < math.prod(shape) <= (MOST_HOLES if self._rank else 2) * len(sites):
                continue
            nodes = np.ravel_multi_index([index for _, index in lines[::-1]], shape)
            holes = np.flatnonzero(np.bincount(nodes, minlength=math.prod(shape)) == 0)
            # Gaps inside the mesh are not bodies: there its cells are of another size.
            has_gaps = self._rank and holes.size
            if not has_gaps or (_located(self._mesh, _positions(axes, holes)) < 0).all():
                return [_evened(axis) for axis in axes], nodes
        return None

    @cached_property
    def _widths(self) -> np.ndarray:
        """These are each cell's sides along the wide axes, shrunk to fit its volume."""
        mesh = self._mesh.cast_to_unstructured_grid()
        corners, starts = _corners(mesh)
        boxes = np.stack(
            [
                np.maximum.reduceat(x[corners], starts) - np.minimum.reduceat(x[corners], starts)
                for x in np.asarray(mesh.points, float).T
            ],
            axis=1,
        )
        name = ("Length", "Area", "Volume")[self._rank - 1]
        measure = np.abs(mesh.compute_cell_sizes().cell_data[name])
        whole = np.sort(boxes, axis=1)[:, -self._rank :].prod(axis=1)
        real = (measure > 0) & (whole > 0)
        fill = (measure[real] / whole[real]) ** (1 / self._wide.sum())
        return np.asarray(boxes[real][:, self._wide] * fill[:, None])

    @cached_property
    def _fine(self) -> np.ndarray:
        return np.quantile(self._widths, FINEST_SHARE, axis=0)

    def _even(self, sizes: Sequence[int] | None) -> list[np.ndarray]:
        extent, rank = (self._high - self._low)[self._wide], self._wide.sum()
        counts = np.ones(3, int)
        if sizes is None:
            wanted = extent / self._fine
            room = np.clip(4 * self._mesh.n_cells, *GRID_SIZES) / wanted.prod()
            counts[self._wide] = np.maximum(2, np.round(wanted * min(room, 1) ** (1 / rank)))
            finer = (1.5 * self._widths < extent / counts[self._wide]).any(axis=1).mean()
            if room < 1 and finer > FINEST_SHARE:
                self.caveat = (
                    f"{finer:.0%} of the mesh's cells are finer than the grid of "
                    f"{' × '.join(map(str, counts[self._wide]))}, which averages them; "
                    "choose a finer one with --grid"
                )
        elif len(sizes) == rank:
            counts[self._wide] = sizes
        else:
            raise InputError(f"its mesh has {rank} axes; give --grid as many sizes")
        spans = zip(self._low, self._high, counts, strict=True)
        return [low + (high - low) * (np.arange(n) + 0.5) / n for low, high, n in spans]

    def _probed(self, on_points: bool) -> "csr_array":
        """Each node is the mean of probes as close as the mesh's cells, so that none is aliased."""
        steps = [np.gradient(x) if len(x) > 1 else np.zeros(1) for x in self.axes]
        ratios = np.maximum(1, np.array([x.min() for x in steps])[self._wide] / self._fine)
        room = max(16 * self._mesh.n_cells, 4 * GRID_SIZES[0]) / (self.size * ratios.prod())
        counts = np.ones(3, int)
        counts[self._wide] = np.maximum(
            1, np.ceil(ratios * min(room, 1) ** (1 / len(ratios)) - 0.2)
        )
        total = self.size * math.prod(counts.tolist())
        require_memory(400 * total, "resampling it", "lower --grid")
        fine = [
            np.ravel(x[:, None] + step[:, None] * ((np.arange(n) + 0.5) / n - 0.5))
            for x, step, n in zip(self.axes, steps, counts, strict=True)
        ]
        probes = _positions(fine, np.arange(total))
        nodes = np.arange(self.size).reshape([len(x) for x in self.axes[::-1]])
        for axis, count in enumerate(counts[::-1]):
            nodes = nodes.repeat(count, axis)
        nodes = nodes.ravel()

        mesh = self._mesh.cast_to_unstructured_grid().triangulate() if on_points else self._mesh
        cells = _located(mesh, probes)
        covered = 2 * np.bincount(nodes, cells >= 0) >= counts.prod()
        kept = (cells >= 0) & covered[nodes]
        nodes, cells = nodes[kept], cells[kept]
        if not on_points:
            return self._matrix(nodes, self._ids[False][cells], False)
        corners = _corners(mesh)[0].reshape(-1, self._rank + 1)[cells]
        shares = _barycentric(np.asarray(mesh.points, float)[corners], probes[kept])
        columns = self._ids[True][corners.ravel()]
        return self._matrix(nodes.repeat(self._rank + 1), columns, True, shares.ravel())

    def _matrix(
        self, nodes: np.ndarray, columns: np.ndarray, on_points: bool, shares: Any = 1.0
    ) -> "csr_array":
        from scipy.sparse import csr_array

        shares = np.broadcast_to(shares, nodes.shape)
        weights = shares / np.bincount(nodes, shares)[nodes]
        return csr_array((weights, (nodes, columns)), (self.size, self._counts[on_points]))


def _solid(mesh: Any, ranks: np.ndarray) -> tuple[Any, dict[bool, np.ndarray]]:
    """Strip `mesh` of fields, ghosts and boundary faces. Also return the former ids."""
    bare = type(mesh)()
    bare.copy_structure(mesh)
    unused = np.zeros(mesh.n_cells, bool) | (ranks < ranks.max(initial=0))
    unused |= (np.asarray(mesh.cell_data.get(GHOSTS, 0)) & UNUSED_CELL) > 0
    hidden = (np.asarray(mesh.point_data.get(GHOSTS, 0)) & UNUSED_POINT) > 0
    cells, points = np.arange(mesh.n_cells), np.arange(mesh.n_points)
    if not (unused.any() or hidden.any()):
        return bare, {False: cells, True: points}
    bare.clear_data()
    bare = bare.cast_to_unstructured_grid()
    if hidden.any():
        corners, starts = _corners(bare)
        unused |= np.logical_or.reduceat(hidden[corners], starts)
    bare.cell_data["id"], bare.point_data["id"] = cells, points
    bare = bare.extract_cells(np.flatnonzero(~unused))
    ids = {False: np.array(bare.cell_data["id"]), True: np.array(bare.point_data["id"])}
    bare.clear_data()
    return bare, ids


def _lines(coordinates: np.ndarray, error: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values, or none if they blur together, and each coordinate's index."""
    values = np.unique(coordinates)
    apart = np.diff(values) > error
    firsts, lasts = values[np.r_[True, apart]], values[np.r_[apart, True]]
    blurred = len(firsts) < 2 or (lasts - firsts).max() > min(2 * error, np.diff(firsts).max() / 10)
    lines = np.zeros(0) if blurred else (firsts + lasts) / 2
    return lines, np.searchsorted(lasts, coordinates)


def _evened(axis: np.ndarray) -> np.ndarray:
    """An axis that only rounding has made uneven is even."""
    even = np.linspace(axis[0], axis[-1], len(axis))
    error = min(ROUNDINGS[-1] * np.abs(axis).max(), 0.05 * np.ptp(axis) / len(axis))
    return even if np.abs(axis - even).max() <= error else axis


def _positions(axes: Sequence[np.ndarray], nodes: np.ndarray) -> np.ndarray:
    indexes = np.unravel_index(nodes, [len(axis) for axis in axes[::-1]])[::-1]
    return np.stack([axis[index] for axis, index in zip(axes, indexes, strict=True)], axis=1)


def _located(mesh: Any, probes: np.ndarray) -> np.ndarray:
    """Return the cell that holds each probe, or -1."""
    import pyvista

    # VTK finds no cell in a rectilinear grid with a falling axis.
    rectilinear = isinstance(mesh, pyvista.RectilinearGrid)
    mesh = mesh.cast_to_structured_grid() if rectilinear else mesh.copy(deep=False)
    mesh.cell_data["cell"] = np.arange(mesh.n_cells)
    found = pyvista.PolyData(probes).sample(mesh, locator="static_cell").point_data
    return np.where(found["vtkValidPointMask"], found["cell"], -1)


def _corners(mesh: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of all cells in a row, and where each cell's points start."""
    import pyvista

    starts = pyvista.convert_array(mesh.GetCells().GetOffsetsArray())[:-1]
    return np.asarray(mesh.cell_connectivity), starts


def _barycentric(corners: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Return the weight of each corner of `(simplex, corner, xyz)` at that simplex's probe."""
    edges = corners[:, 1:] - corners[:, :1]
    gram = edges @ edges.transpose(0, 2, 1)
    # This keeps a collapsed simplex from making the system singular.
    gram += np.eye(edges.shape[1]) * (1e-14 * gram + np.finfo(float).tiny)
    others = np.linalg.solve(gram, edges @ (probes - corners[:, 0])[..., None])[..., 0]
    return np.column_stack([1 - others.sum(axis=1), others])
