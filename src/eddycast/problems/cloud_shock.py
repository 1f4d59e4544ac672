"""A strong, wavy shock runs over a dense cloud with a jagged rim."""

from typing import Any

import numpy as np

from eddycast.problems.flow import Flow
from eddycast.problems.perturbations import MODES, MemberRng, cosine_series, wavy_disc


def cloud_shock(
    x: np.ndarray,
    y: np.ndarray,
    rng: MemberRng,
    density_ratio: float = 10.0,
    shift: bool = False,
) -> dict[str, Any]:
    """Shifted, the cloud's radius is 0.15 instead of 0.13."""
    (a, b), (c, d) = rng.uniform(size=(2, 2, MODES))
    a, c = 0.06 * a / a.sum(), 0.06 * c / c.sum()
    shocked = x < 0.05 + cosine_series(2 * np.pi * y, a, b)
    # The angle enters in radians, not in turns, which is what makes the rim jagged.
    cloud = wavy_disc(
        x - 0.25,
        y - 0.5,
        radius=0.15 if shift else 0.13,
        reach=np.abs(c).sum(),
        rim=lambda angle: cosine_series(2 * np.pi * angle, c, d),
    )
    return {
        "rho": np.where(shocked, 3.86859, np.where(cloud, density_ratio, 1.0)),
        "ux": np.where(shocked, 11.2536, 0.0),
        "uy": 0.0,
        "p": np.where(shocked, 167.345, 1.0),
    }


FLOW = Flow(
    cloud_shock,
    end_time=0.06,
    radius=0.04,
    boundary="open",
    symmetries=("mirror:y:my",),
    offset=0.0,
)
