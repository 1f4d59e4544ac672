"""Two wavy shear layers roll up into vortices."""

from typing import Any

import numpy as np

from eddycast.problems.flow import Flow
from eddycast.problems.perturbations import MODES, MemberRng, cosine_series


def layer_offset(x: np.ndarray, rng: MemberRng, shift: bool) -> np.ndarray:
    """Draw 0.025 Σ a_k sin 2π(kx + b_k) for k = 1..10. Shifted, it is half as large again."""
    a, b = rng.uniform(size=(2, MODES))
    return (0.0375 if shift else 0.025) * cosine_series(2 * np.pi * x, a, b - 1 / 4)


def shear_layer(
    x: np.ndarray, y: np.ndarray, rng: MemberRng, shift: bool = False
) -> dict[str, Any]:
    inside = np.abs(y + layer_offset(x, rng, shift) - 0.5) < 0.25
    return {"ux": np.where(inside, 1.0, -1.0), "uy": 0.0}


FLOW = Flow(shear_layer, symmetries=("shift:x", "mirror:y:uy", "mirror:x:ux"))
