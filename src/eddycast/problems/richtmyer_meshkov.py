"""A blast wave crosses the edge of a dense disc, again and again in a periodic box."""

from typing import Any

import numpy as np

from eddycast.problems.flow import Flow
from eddycast.problems.perturbations import MODES, MemberRng, cosine_series, wavy_disc

RIPPLE_MODES = range(8, 24)


def richtmyer_meshkov(
    x: np.ndarray, y: np.ndarray, rng: MemberRng, density_ratio: float = 2.0, shift: bool = False
) -> dict[str, Any]:
    """All ten terms of the edge have wavenumber 1, which only moves the disc.

    Shifted, term k has wavenumber k. Members share these terms and add ripples of their own.
    """
    a, b = rng.case.random((2, MODES))
    a = 0.02 * a / a.sum()
    ripples = rng.radius * rng.member.uniform(-1, 1, len(RIPPLE_MODES))
    turns = rng.member.random(len(RIPPLE_MODES))

    def rim(angle: np.ndarray) -> np.ndarray:
        edge = cosine_series(angle, a, b) if shift else np.cos(angle[:, None] + 2 * np.pi * b) @ a
        return edge + cosine_series(angle, ripples, turns, RIPPLE_MODES.start)

    x, y = x - 0.5, y - 0.5
    disc = wavy_disc(x, y, radius=0.25, reach=0.02 + np.abs(ripples).sum(), rim=rim)
    return {
        "rho": np.where(disc, density_ratio, 1.0),
        "ux": 0.0,
        "uy": 0.0,
        "p": np.where(x**2 + y**2 < 0.1**2, 20.0, 1.0),
    }


FLOW = Flow(richtmyer_meshkov, radius=3e-4, symmetries=("mirror:y:my", "mirror:x:mx"))
