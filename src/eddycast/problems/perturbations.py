"""Random numbers and curves perturb the initial states."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

MODES = 10
Shape = int | tuple[int, ...] | None


@dataclass(frozen=True)
class MemberRng:
    """The members of a case share `case`, and each nudges its numbers by up to `radius`.

    A training sample is a case of its own, with radius 0.
    """

    case: np.random.Generator
    member: np.random.Generator
    radius: float

    def uniform(self, low: float = 0.0, high: float = 1.0, size: Shape = None) -> np.ndarray:
        """Draw uniformly. The radius is a share of the range, and nothing is clipped to it."""
        return np.asarray(low + (high - low) * (self.case.random(size) + self._nudge(size)))

    def normal(self, loc: float = 0.0, scale: float = 1.0, size: Shape = None) -> np.ndarray:
        """Draw from a Gaussian. The radius is in standard deviations."""
        return np.asarray(loc + scale * (self.case.standard_normal(size) + self._nudge(size)))

    def _nudge(self, size: Shape) -> np.ndarray | float:
        return self.member.uniform(-self.radius, self.radius, size)


def cosine_series(
    angle: np.ndarray, amplitudes: np.ndarray, turns: np.ndarray, first: int = 1
) -> np.ndarray:
    """Return Σ_j amplitudes_j cos((first + j) angle + 2π turns_j), by Horner's rule."""
    z = np.exp(1j * angle)
    return (np.polyval((amplitudes * np.exp(2j * np.pi * turns))[::-1], z) * z**first).real


def wavy_disc(
    x: np.ndarray,
    y: np.ndarray,
    radius: float,
    reach: float,
    rim: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Mark where the distance from the origin is below radius + rim(angle), for |rim| ≤ reach.

    The rim is evaluated only in the ring that it can reach.
    """
    x, y = np.broadcast_arrays(x, y)
    distance = np.sqrt(x * x + y * y)
    inside, ring = distance < radius, np.abs(distance - radius) <= reach
    inside[ring] = distance[ring] < radius + rim(np.arctan2(y[ring], x[ring]))
    return inside
