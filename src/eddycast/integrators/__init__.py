"""Integrators for dx/dtau = velocity(x, tau). They need only a callable."""

from eddycast.integrators.adams_bashforth import AdamsBashforth2
from eddycast.integrators.base import Sampler, Solution, integrate
from eddycast.integrators.curvature import Curvature
from eddycast.integrators.dormand_prince import Dopri5
from eddycast.integrators.runge_kutta import RK4, Euler, Heun, Midpoint
from eddycast.integrators.stochastic import EulerMaruyama, Posterior
from eddycast.integrators.times import power_times

SAMPLERS: dict[str, Sampler] = {
    "euler": Euler(),
    "ab2": AdamsBashforth2(),
    "midpoint": Midpoint(),
    "heun": Heun(),
    "rk4": RK4(),
    "dopri5": Dopri5(),
    "curvature": Curvature(),
    "euler-maruyama": EulerMaruyama(),
    "posterior": Posterior(),
}
"""It holds each sampler at its default settings."""

__all__ = ["SAMPLERS", "Sampler", "Solution", "integrate", "power_times"]
