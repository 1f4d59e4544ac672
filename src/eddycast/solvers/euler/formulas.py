"""The scheme's arithmetic, shared by the compiled path and the torch path.

A state is a tuple of four: conserved (rho, mx, my, E) or primitive (rho, ux, uy, p).
"""

from typing import Literal

import numpy as np

from eddycast.solvers.simd import Lanes, inlined, maximum, minimum, select, sqrt

GAMMA = 1.4
COURANT = 0.45
GHOSTS = 2
FAILURE = "lost positive density or pressure"

Boundary = Literal["periodic", "open"]
State = tuple[Lanes, Lanes, Lanes, Lanes]


def source_cells(size: int, padded: int, boundary: Boundary) -> np.ndarray:
    """For each cell of a padded axis, the cell that it copies. The first GHOSTS lie before 0."""
    cells = np.arange(padded) - GHOSTS
    return cells % size if boundary == "periodic" else cells.clip(0, size - 1)


def conserved(primitive: State) -> State:
    rho, ux, uy, p = primitive
    return rho, rho * ux, rho * uy, p / (GAMMA - 1) + rho * (ux * ux + uy * uy) / 2


@inlined
def primitive(conserved: State) -> State:
    rho, mx, my, energy = conserved
    volume = 1.0 / rho
    ux, uy = mx * volume, my * volume
    return rho, ux, uy, (GAMMA - 1) * (energy - 0.5 * (mx * ux + my * uy))


@inlined
def signal_speed(state: State) -> Lanes:
    """max |u_i| + c, or infinity where the state is not physical."""
    rho, ux, uy, p = state
    speed = maximum(abs(ux), abs(uy)) + sqrt(GAMMA * p / rho)
    return select(select(rho > 0.0, p, 0.0) > 0.0, select(speed > 0.0, speed, np.inf), np.inf)


@inlined
def _half_slope(before: Lanes, here: Lanes, after: Lanes) -> Lanes:
    """Half the monotonised central slope."""
    back, ahead = here - before, after - here
    lowest, highest = minimum(maximum(back, ahead), 0.0), maximum(minimum(back, ahead), 0.0)
    return minimum(maximum(0.25 * (back + ahead), lowest), highest)


@inlined
def face_states(before: State, here: State, after: State) -> tuple[State, State]:
    """The primitive states at a cell's lower and upper faces."""
    a = _half_slope(before[0], here[0], after[0])
    b = _half_slope(before[1], here[1], after[1])
    c = _half_slope(before[2], here[2], after[2])
    d = _half_slope(before[3], here[3], after[3])
    rho, ux, uy, p = here
    return (rho - a, ux - b, uy - c, p - d), (rho + a, ux + b, uy + c, p + d)


@inlined
def facing(state: State, along_y: bool) -> State:
    """The state with its velocity normal to the face second. Applied twice, it changes nothing."""
    return (state[0], state[2], state[1], state[3]) if along_y else state


@inlined
def outer_waves(left: State, right: State) -> tuple[Lanes, Lanes]:
    """Davis's slowest and fastest speeds between two primitive states."""
    c_l, c_r = sqrt(GAMMA * left[3] / left[0]), sqrt(GAMMA * right[3] / right[0])
    return minimum(left[1] - c_l, right[1] - c_r), maximum(left[1] + c_l, right[1] + c_r)


@inlined
def contact_speed(left: State, right: State, slow: Lanes, fast: Lanes) -> Lanes:
    mass_l, mass_r = left[0] * (slow - left[1]), right[0] * (fast - right[1])
    return (right[3] - left[3] + mass_l * left[1] - mass_r * right[1]) / (mass_l - mass_r)


@inlined
def hllc_flux(left: State, right: State, slow: Lanes, fast: Lanes, contact: Lanes) -> State:
    rho_l, u_l, v_l, p_l = left
    rho_r, u_r, v_r, p_r = right
    # The face lies on one side of the contact. In supersonic flow that side's outer wave has
    # passed it too, which a wave speed of zero expresses.
    on_left = contact > 0.0
    rho, p = select(on_left, rho_l, rho_r), select(on_left, p_l, p_r)
    u, v = select(on_left, u_l, u_r), select(on_left, v_l, v_r)
    wave = select(on_left, slow, fast)
    mass = rho * (wave - u)
    reach = select(on_left, minimum(slow, 0.0), maximum(fast, 0.0))

    # F + reach (U* - U), with each jump U* - U written as a multiple of (contact - u).
    energy = p * (1 / (GAMMA - 1)) + 0.5 * rho * (u * u + v * v)
    jump = reach * (contact - u) / (wave - contact)
    carried = u + jump
    flow = rho * carried
    return (
        flow,
        flow * u + p + jump * mass,
        flow * v,
        (energy + p) * carried + jump * mass * contact,
    )
