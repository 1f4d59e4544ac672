"""The compiled CPU path: one sample at a time, with neighbours along x in the lanes of a vector.

Arrays are `(row, 4, column)`. Rows run past the last column by whole vectors. What is computed
there is never used, since the primitive values beyond the grid come from the boundary rule.
"""

import numpy as np

from eddycast.solvers.euler import formulas
from eddycast.solvers.euler.formulas import COURANT, GHOSTS, Boundary, State
from eddycast.solvers.marching import Stepper
from eddycast.solvers.simd import LANES, aligned_zeros, inlined, kernel, load, maximum, splat, store

# Rows of scratch. TOP and FLUX_Y have two each, for this row of the grid and the last.
LOWER, UPPER, FLUX_X, TOP, FLUX_Y, SCRATCH_ROWS = 0, 1, 2, 3, 5, 7

# Steps are so short that returning after each would keep other cores waiting for Python's lock.
STEPS_A_CALL = 16

Triple = tuple[int, int, int]


class CompiledEuler(Stepper):
    failure = formulas.FAILURE

    def __init__(self, states: np.ndarray, boundary: Boundary) -> None:
        batch, _, rows, self._columns = states.shape
        width = (self._columns // LANES + 3) * LANES
        self._states = aligned_zeros(batch, rows, 4, width)
        self._states[..., : self._columns] = states.swapaxes(1, 2)
        self._work = (
            aligned_zeros(rows, 4, width),
            aligned_zeros(rows, 4, width, at=GHOSTS),
            aligned_zeros(SCRATCH_ROWS, 4, width),
            formulas.source_cells(rows, rows + 2 * GHOSTS, boundary),
            formulas.source_cells(self._columns, width, boundary),
        )

    def step(self, left: np.ndarray) -> np.ndarray:
        pairs = zip(self._states, left, strict=True)
        return np.array([_step(state, time, self._columns, *self._work) for state, time in pairs])

    def read(self) -> np.ndarray:
        return self._states[..., : self._columns].swapaxes(1, 2).copy()


@inlined
def _get(array: np.ndarray, row: int, column: int) -> State:
    width = array.shape[2]
    at = 4 * width * row + column
    return (
        load(array, at),
        load(array, at + width),
        load(array, at + 2 * width),
        load(array, at + 3 * width),
    )


@inlined
def _put(array: np.ndarray, row: int, column: int, state: State) -> None:
    width = array.shape[2]
    at = 4 * width * row + column
    store(array, at, state[0])
    store(array, at + width, state[1])
    store(array, at + 2 * width, state[2])
    store(array, at + 3 * width, state[3])


@inlined
def _minus(a: State, b: State) -> State:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]


@inlined
def _plus(a: State, factor: float, b: State) -> State:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2], a[3] + factor * b[3]


@kernel
def _step(
    state: np.ndarray,
    left: float,
    columns: int,
    first: np.ndarray,
    primitive: np.ndarray,
    scratch: np.ndarray,
    row_sources: np.ndarray,
    column_sources: np.ndarray,
) -> float:
    done = 0.0
    for _ in range(STEPS_A_CALL):
        _fill_primitive(state, primitive, columns, column_sources)
        stable = COURANT / (columns * _top_speed(primitive, columns, scratch))
        if not stable > 0:
            break  # the next call gets nowhere, which reports the failure at its true time
        ratio = min(stable, left - done) * columns
        _stage(state, state, first, 1.0, ratio, primitive, scratch, columns, row_sources)
        _fill_primitive(first, primitive, columns, column_sources)
        _stage(first, state, state, 0.5, ratio, primitive, scratch, columns, row_sources)
        done += stable
        if done >= left:
            break
    return done


@kernel
def _fill_primitive(
    state: np.ndarray, primitive: np.ndarray, columns: int, sources: np.ndarray
) -> None:
    """Column i of `state` lands in column i + GHOSTS."""
    for row in range(len(state)):
        for column in range(0, columns, LANES):
            _put(primitive, row, column + GHOSTS, formulas.primitive(_get(state, row, column)))
        for channel in range(4):
            for ghost in range(len(sources) - columns):
                column = ghost if ghost < GHOSTS else ghost + columns
                primitive[row, channel, column] = primitive[row, channel, sources[column] + GHOSTS]


@kernel
def _top_speed(primitive: np.ndarray, columns: int, scratch: np.ndarray) -> float:
    speeds = splat(0.0)
    for row in range(len(primitive)):
        for column in range(GHOSTS, columns + GHOSTS, LANES):
            speeds = maximum(speeds, formulas.signal_speed(_get(primitive, row, column)))
    store(scratch, 0, speeds)
    top = 0.0
    for lane in range(LANES):
        top = max(top, scratch[0, 0, lane])
    return top


@kernel
def _stage(
    source: np.ndarray,
    base: np.ndarray,
    target: np.ndarray,
    weight: float,
    ratio: float,
    primitive: np.ndarray,
    scratch: np.ndarray,
    columns: int,
    rows: np.ndarray,
) -> None:
    """target = base + weight (source - ratio · outflow - base), in one sweep up the rows.

    Each loop over a row is short, so that the processor overlaps its slow divisions.
    """
    for row in range(-2, len(source)):  # the two rows before the first prime TOP and FLUX_Y
        this, last = row % 2, 1 - row % 2
        stencil = rows[row + GHOSTS], rows[row + GHOSTS + 1], rows[row + GHOSTS + 2]
        _faces(primitive, stencil, (GHOSTS, GHOSTS, GHOSTS), columns, scratch, TOP + this)
        _fluxes(scratch, TOP + last, True, columns, FLUX_Y + this)
        if row < 0:
            continue
        _faces(primitive, (row, row, row), (0, 1, 2), columns + 2, scratch, UPPER)
        _fluxes(scratch, UPPER, False, columns + 1, FLUX_X)
        for column in range(0, columns, LANES):
            across = _minus(_get(scratch, FLUX_X, column + 1), _get(scratch, FLUX_X, column))
            up = _minus(_get(scratch, FLUX_Y + this, column), _get(scratch, FLUX_Y + last, column))
            start = _get(base, row, column)
            change = _plus(_minus(_get(source, row, column), start), -ratio, _plus(across, 1.0, up))
            _put(target, row, column, _plus(start, weight, change))


@inlined
def _faces(
    primitive: np.ndarray,
    rows: Triple,
    offsets: Triple,
    count: int,
    scratch: np.ndarray,
    upper: int,
) -> None:
    """The face states of `count` cells, into the scratch rows LOWER and `upper`."""
    for column in range(0, count, LANES):
        faces = formulas.face_states(
            _get(primitive, rows[0], column + offsets[0]),
            _get(primitive, rows[1], column + offsets[1]),
            _get(primitive, rows[2], column + offsets[2]),
        )
        _put(scratch, LOWER, column, faces[0])
        _put(scratch, upper, column, faces[1])


@inlined
def _fluxes(scratch: np.ndarray, upper: int, along_y: bool, count: int, target: int) -> None:
    """The fluxes from the faces in row `upper` to the next cells' faces in row LOWER."""
    for column in range(0, count, LANES):
        left, right = _sides(scratch, upper, along_y, column)
        slow, fast = formulas.outer_waves(left, right)
        contact = formulas.contact_speed(left, right, slow, fast)
        _put(scratch, target, column, (slow, fast, contact, contact))  # until the next loop
    for column in range(0, count, LANES):
        left, right = _sides(scratch, upper, along_y, column)
        slow, fast, contact, _ = _get(scratch, target, column)
        flux = formulas.hllc_flux(left, right, slow, fast, contact)
        _put(scratch, target, column, formulas.facing(flux, along_y))


@inlined
def _sides(scratch: np.ndarray, upper: int, along_y: bool, column: int) -> tuple[State, State]:
    left, right = _get(scratch, upper, column), _get(scratch, LOWER, column + (not along_y))
    return formulas.facing(left, along_y), formulas.facing(right, along_y)
