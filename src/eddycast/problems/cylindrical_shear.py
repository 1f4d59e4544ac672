"""A wavy round jet is the shear layer's 3D counterpart."""

from typing import Any

import numpy as np

from eddycast.problems.flow import Flow
from eddycast.problems.perturbations import MemberRng
from eddycast.problems.shear_layer import layer_offset


def cylindrical_shear(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, rng: MemberRng, shift: bool = False
) -> dict[str, Any]:
    across, up = (axis + layer_offset(x, rng, shift) - 0.5 for axis in (y, z))
    return {"ux": np.where(across**2 + up**2 < 0.25**2, 1.0, -1.0), "uy": 0.0, "uz": 0.0}


FLOW = Flow(cylindrical_shear, symmetries=("shift:x", "mirror:z:uz", "mirror:y:uy"))
