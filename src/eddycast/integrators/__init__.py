"""Integrators for dx/dtau = velocity(x, tau). They need only a callable."""

from eddycast.integrators.adams_bashforth import AdamsBashforth2
from eddycast.integrators.base import Scheme, Solution, integrate
from eddycast.integrators.euler import Euler
from eddycast.integrators.times import power_times

SAMPLERS: dict[str, type[Scheme]] = {
    "euler": Euler,
    "ab2": AdamsBashforth2,
}

__all__ = ["SAMPLERS", "Scheme", "Solution", "integrate", "power_times"]
