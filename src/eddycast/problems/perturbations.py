"""The random numbers of one initial state."""

from dataclasses import dataclass

import numpy as np

Shape = int | tuple[int, ...] | None


@dataclass(frozen=True)
class Draws:
    """The members of a case share `case`, and each nudges its numbers by up to `radius`.

    A training sample is a case of its own, with radius 0.
    """

    case: np.random.Generator
    member: np.random.Generator
    radius: float

    def uniform(self, low: float = 0.0, high: float = 1.0, size: Shape = None) -> np.ndarray:
        """Uniform draws. The radius is a share of the range, and nothing is clipped to it."""
        return np.asarray(low + (high - low) * (self.case.random(size) + self._nudge(size)))

    def normal(self, loc: float = 0.0, scale: float = 1.0, size: Shape = None) -> np.ndarray:
        """Gaussian draws. The radius is in standard deviations."""
        return np.asarray(loc + scale * (self.case.standard_normal(size) + self._nudge(size)))

    def _nudge(self, size: Shape) -> np.ndarray | float:
        return self.member.uniform(-self.radius, self.radius, size)
