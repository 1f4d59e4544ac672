"""The random curves that perturb the benchmark flows' interfaces."""

from collections.abc import Callable

import numpy as np

MODES = 10


def cosine_series(
    angle: np.ndarray, amplitudes: np.ndarray, turns: np.ndarray, first: int = 1
) -> np.ndarray:
    """Σ_j amplitudes_j cos((first + j) angle + 2π turns_j), by Horner's rule."""
    z = np.exp(1j * angle)
    return (np.polyval((amplitudes * np.exp(2j * np.pi * turns))[::-1], z) * z**first).real


def wavy_disc(
    x: np.ndarray,
    y: np.ndarray,
    radius: float,
    reach: float,
    rim: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Where the distance from the origin is below radius + rim(angle), for |rim| ≤ reach.

    The rim is evaluated only in the ring that it can reach.
    """
    x, y = np.broadcast_arrays(x, y)
    distance = np.sqrt(x * x + y * y)
    inside, ring = distance < radius, np.abs(distance - radius) <= reach
    inside[ring] = distance[ring] < radius + rim(np.arctan2(y[ring], x[ring]))
    return inside
