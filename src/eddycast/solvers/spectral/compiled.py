"""The compiled CPU path: up to eight samples at once, one in each lane of a SIMD vector.

Lanes never mix, so a sample comes out bit for bit the same in any batch. Transforms skip the lines
that hold only padding, and each row goes to the grid, is multiplied and comes back while in cache.
"""

from typing import NamedTuple

import numpy as np

from eddycast.solvers.marching import Stepper
from eddycast.solvers.simd import (
    LANES,
    Lanes,
    aligned_zeros,
    inlined,
    kernel,
    load,
    maximum,
    splat,
    store,
)
from eddycast.solvers.spectral.lane_fft import get, put, transform, twiddles
from eddycast.solvers.spectral.modes import COURANT, FAILURE, STAGE_WEIGHTS, modes_of

# Rows of `Plan.lanes`.
VISCOSITY, SPEED, STEP = range(3)


class Plan(NamedTuple):
    size: int
    top: int
    basis: np.ndarray
    advection: np.ndarray
    diffusion: np.ndarray
    damping: np.ndarray
    pairs: np.ndarray
    turns: np.ndarray
    places: np.ndarray
    """The element of each live mode within one field of `work`."""
    work: np.ndarray
    """`(field, z, y, kx, 2, LANES)`: velocities on their way to the grid, then products back."""
    lines: np.ndarray
    """Six lines of scratch: two for each pair of velocity components, and two for products."""
    starts: np.ndarray
    """Where in `lines` the real values of each velocity component start, as flat indices."""
    lanes: np.ndarray
    """`(3, LANES)`: a few numbers for each sample."""


class CompiledSpectral(Stepper):
    failure = FAILURE

    def __init__(self, velocity: np.ndarray, viscosity: np.ndarray) -> None:
        self._count, rank = velocity.shape[:2]
        self._modes = modes = modes_of(velocity.shape[-1], rank)
        padded = modes.padded
        # An odd row length spreads a column over the cache's sets.
        grid = (padded if rank == 3 else 1, padded, (modes.top + 1) | 1)
        self._plan = Plan(
            size=modes.size,
            top=modes.top,
            basis=np.ascontiguousarray(modes.basis, np.float32),
            advection=np.ascontiguousarray(modes.advection / padded**rank, np.float32),
            diffusion=modes.diffusion.astype(np.float32),
            damping=modes.damping.astype(np.float32),
            pairs=modes.pairs,
            turns=twiddles(padded),
            places=np.ravel_multi_index(modes.live, grid[-rank:], mode="wrap"),
            work=aligned_zeros(len(modes.pairs), *grid, 2, LANES),
            lines=aligned_zeros(6, padded, 2, LANES),
            starts=np.zeros(rank, np.intp),
            lanes=aligned_zeros(3, LANES),
        )
        self._plan.lanes[VISCOSITY, : self._count] = viscosity
        self._viscous_step = modes.viscous_step(viscosity)
        amplitudes = np.moveaxis(modes.amplitudes(velocity), 0, -1)
        self._state, self._stage = (
            aligned_zeros(*amplitudes.shape[:2], 2, LANES) for _ in range(2)
        )
        self._state[..., : self._count] = np.stack([amplitudes.real, amplitudes.imag], axis=2)

    def step(self, left: np.ndarray) -> np.ndarray:
        stable = self._viscous_step.copy()
        _step(self._plan, self._state, self._stage, left, stable)
        return stable

    def read(self) -> np.ndarray:
        parts = np.moveaxis(self._state[..., : self._count], -1, 0)
        return self._modes.velocity(parts[..., 0] + 1j * parts[..., 1])


@kernel
def _step(
    plan: Plan, state: np.ndarray, stage: np.ndarray, left: np.ndarray, stable: np.ndarray
) -> None:
    for index, weight in enumerate(STAGE_WEIGHTS):
        source = stage if index else state
        _products(plan, source)
        if index == 0:
            for lane in range(len(left)):
                limit = COURANT / (plan.size * np.float64(plan.lanes[SPEED, lane]))
                stable[lane] = np.minimum(limit, stable[lane])  # which keeps a NaN
                plan.lanes[STEP, lane] = min(stable[lane], left[lane])
        _update(plan, source, state, state if index == 2 else stage, weight)


@kernel
def _products(plan: Plan, amplitudes: np.ndarray) -> None:
    """Leave the products' live modes in `work`, and each sample's top speed in `lanes`."""
    count, rank, modes = plan.basis.shape
    fields, depth, height, width = plan.work.shape[:4]
    volume = depth * height * width
    check = splat(0.0)
    for component in range(rank):
        for mode in range(modes):
            real = imaginary = splat(0.0)
            for a in range(count):
                value, factor = get(amplitudes, a * modes + mode), plan.basis[a, component, mode]
                real, imaginary = real + factor * value[0], imaginary + factor * value[1]
            put(plan.work, component * volume + plan.places[mode], (real, imaginary))
            check = check + (real + imaginary)
    _along_z(plan, rank, True)
    speed = splat(0.0)
    for z in range(depth):
        _along_y(plan, rank, z, True)
        for y in range(height):
            row = (z * height + y) * width
            speed = maximum(speed, _row_to_grid(plan, row, volume))
            _row_products(plan, row, volume)
        _along_y(plan, fields, z, False)
    _along_z(plan, fields, False)
    # `maximum` drops a NaN, which the sum brings back.
    store(plan.lanes, SPEED * LANES, speed + 0.0 * check)


@kernel
def _update(
    plan: Plan, source: np.ndarray, base: np.ndarray, target: np.ndarray, weight: float
) -> None:
    """target = base + weight (source + step · rate - base)."""
    count, fields, modes = plan.advection.shape
    volume = plan.work.size // (fields * 2 * LANES)
    viscosity, step = load(plan.lanes, VISCOSITY * LANES), load(plan.lanes, STEP * LANES)
    for mode in range(modes):
        decay = plan.damping[mode] + plan.diffusion[mode] * viscosity
        for a in range(count):
            now, start = get(source, a * modes + mode), get(base, a * modes + mode)
            real, imaginary = -decay * now[0], -decay * now[1]
            for field in range(fields):
                product = get(plan.work, field * volume + plan.places[mode])
                factor = plan.advection[a, field, mode]
                real, imaginary = real + factor * product[1], imaginary - factor * product[0]
            real = start[0] + weight * (now[0] - start[0] + step * real)
            imaginary = start[1] + weight * (now[1] - start[1] + step * imaginary)
            put(target, a * modes + mode, (real, imaginary))


@kernel
def _along_z(plan: Plan, fields: int, to_grid: bool) -> None:
    depth, height, width = plan.work.shape[1:4]
    for field in range(fields if depth > 1 else 0):
        for ky in range(-plan.top, plan.top + 1):
            _columns(plan, (field * depth * height + ky % height) * width, height * width, to_grid)


@kernel
def _along_y(plan: Plan, fields: int, z: int, to_grid: bool) -> None:
    depth, height, width = plan.work.shape[1:4]
    for field in range(fields):
        _columns(plan, (field * depth + z) * height * width, width, to_grid)


@kernel
def _columns(plan: Plan, first: int, stride: int, to_grid: bool) -> None:
    """Transform in place the strided lines of `work` from `first`, one for each kx."""
    work, lines, size, top = plan.work, plan.lines, len(plan.turns), plan.top
    for start in range(first, first + top + 1):
        if to_grid:  # the forward transform of the modes in reverse order is the inverse
            put(lines, 0, get(work, start))
            for k in range(1, top + 1):
                put(lines, size - k, get(work, start + k * stride))
                put(lines, k, get(work, start + (size - k) * stride))
            _clear_padding(lines, 0, size, top)
        else:
            for j in range(size):
                put(lines, j, get(work, start + j * stride))
        result = transform(lines, 0, size, plan.turns)
        for j in range(size):
            if to_grid or not top < j < size - top:
                put(work, start + j * stride, get(lines, result + j))


@inlined
def _clear_padding(lines: np.ndarray, line: int, size: int, top: int) -> None:
    for k in range(top + 1, size - top):
        put(lines, line + k, (splat(0.0), splat(0.0)))


@inlined
def _row_to_grid(plan: Plan, row: int, volume: int) -> Lanes:
    """Two real components a and b share a transform as a + ib. Returns the largest magnitude."""
    work, lines, size, rank = plan.work, plan.lines, len(plan.turns), len(plan.starts)
    speed = splat(0.0)
    for component in range(0, rank, 2):
        line, paired = component * size, component + 1 < rank
        at = component * volume + row
        for k in range(plan.top + 1):
            a = get(work, at + k)
            b = get(work, at + volume + k) if paired else (splat(0.0), splat(0.0))
            if k:
                put(lines, line + size - k, (a[0] - b[1], b[0] + a[1]))
                put(lines, line + k, (a[0] + b[1], b[0] - a[1]))
            else:
                put(lines, line, (a[0], b[0]))
        _clear_padding(lines, line, size, plan.top)
        result = transform(lines, line, line + size, plan.turns)
        plan.starts[component] = 2 * LANES * result
        if paired:
            plan.starts[component + 1] = 2 * LANES * result + LANES
        for x in range(size):
            a_and_b = get(lines, result + x)
            speed = maximum(speed, maximum(abs(a_and_b[0]), abs(a_and_b[1])))
    return speed


@inlined
def _row_products(plan: Plan, row: int, volume: int) -> None:
    """Multiply along the row, and transform the products back two at a time."""
    work, lines, size, fields = plan.work, plan.lines, len(plan.turns), len(plan.pairs)
    line = 4 * size
    for field in range(0, fields, 2):
        second = min(field + 1, fields - 1)
        _multiply(plan, field, 2 * LANES * line)
        _multiply(plan, second, 2 * LANES * line + LANES)
        result = transform(lines, line, line + size, plan.turns)
        for k in range(plan.top + 1):
            up, down = get(lines, result + k), get(lines, result + (size - k if k else 0))
            put(work, second * volume + row + k, (0.5 * (up[1] + down[1]), 0.5 * (down[0] - up[0])))
            put(work, field * volume + row + k, (0.5 * (up[0] + down[0]), 0.5 * (up[1] - down[1])))


@inlined
def _multiply(plan: Plan, field: int, target: int) -> None:
    lines, i, j = plan.lines, plan.pairs[field, 0], plan.pairs[field, 1]
    first, second, last = plan.starts[i], plan.starts[j], plan.starts[-1]
    for x in range(0, 2 * LANES * len(plan.turns), 2 * LANES):
        product = load(lines, first + x) * load(lines, second + x)
        if i == j:
            product = product - load(lines, last + x) * load(lines, last + x)
        store(lines, target + x, product)
