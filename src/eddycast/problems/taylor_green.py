"""A small random perturbation breaks the Taylor-Green vortex's symmetries."""

from typing import Any

import numpy as np

from eddycast.problems.flow import Flow
from eddycast.problems.perturbations import MemberRng


def taylor_green(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, rng: MemberRng, shift: bool = False
) -> dict[str, Any]:
    """Each component gains the eight products of sines and cosines at twice the wavenumber.

    Shifted, their coefficients are four times as large.
    """
    x, y, z = (2 * np.pi * axis for axis in (x, y, z))
    bound = (0.1 if shift else 0.025) / 8
    waves = [np.stack([np.sin(2 * axis.ravel()), np.cos(2 * axis.ravel())]) for axis in (x, y, z)]
    coefficients = rng.uniform(-bound, bound, (3, 2, 2, 2))
    noise = np.einsum("cijk,ix,jy,kz->czyx", coefficients, *waves, optimize=True)
    return {
        "ux": np.cos(x) * np.sin(y) * np.sin(z) + noise[0],
        "uy": -np.sin(x) * np.cos(y) * np.sin(z) + noise[1],
        "uz": noise[2],
    }


FLOW = Flow(taylor_green, end_time=2.0, radius=0.02)
