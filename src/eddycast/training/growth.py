"""The perturbation, and its growth with the lead, that match the spread to the error at all leads.

Noise drawn anew at each step grows more slowly than a model's systematic error, and in chaos so
does a perturbation of one size. The fit runs on a model of the variance, since rollouts are dear.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from eddycast.model.dispersion import Dispersion
from eddycast.training.perturbation import LARGEST_SIZE
from eddycast.training.rollouts import LeadScores

POWERS, TEMPERATURES = [n / 10 for n in range(11)], [n / 20 for n in range(4, 21)]
# A size changes by at most this factor from the one that was tried.
STEPS = np.geomspace(1 / 16, 16, 81)
# Growth and cooling count this much beside the squared log of the spread over the error.
SIMPLICITY = 0.005
# The first lead counts this much, since many forecasts end there.
FIRST_LEAD = 4


@dataclass(frozen=True)
class GrowthFit:
    plain: LeadScores
    """These are the scores with noise alone, whose error is surer than a perturbed ensemble's."""
    windows: int
    """The held-out data has so many single steps."""
    reshapes: bool
    """Unless this is true, only the size is fitted."""

    def refitted(self, tried: Dispersion, found: LeadScores) -> Dispersion:
        """Return a better dispersion than the one `tried`, given what that one scored."""
        leads, noise = self.plain.leads, self._ratios(self.plain)
        added = (self._ratios(found) - tried.temperature**2 * noise).clip(min=0.01 * noise)
        unit = added / _accumulated(leads, tried.power) ** 2
        sizes = np.unique((tried.size * STEPS).clip(max=LARGEST_SIZE))

        def best(power: float, temperature: float) -> tuple[float, Dispersion]:
            growth = _accumulated(leads, power) * sizes[:, None] / tried.size
            misses = self._miss(temperature**2 * noise + unit * growth**2)
            misses += SIMPLICITY * (power + 1 - temperature)
            misses[sizes * leads[-1] ** power > LARGEST_SIZE] = np.inf
            return misses.min(), Dispersion(float(sizes[misses.argmin()]), power, temperature)

        shapes = itertools.product(POWERS, TEMPERATURES) if self.reshapes else [(0.0, 1.0)]
        return min(best(*shape) for shape in shapes)[1]

    def miss(self, found: LeadScores) -> float:
        """Return the mean square of the log of the spread over the error, over the leads."""
        return float(self._miss(self._ratios(found)))

    def _miss(self, ratios: np.ndarray) -> np.ndarray:
        # Neighbouring starts are not independent, so a lead with many counts less than in full.
        weights = np.sqrt(self.plain.starts) * np.where(self.plain.leads == 1, FIRST_LEAD, 1)
        return (np.log(ratios) / 2) ** 2 @ weights / weights.sum()

    def _ratios(self, found: LeadScores) -> np.ndarray:
        """Return each lead's variance over its error, as a geometric mean over the outputs."""
        plain = self.plain
        counted = (plain.crps > 0).all(axis=0)  # a field that never changes is given exactly
        # The error of endless members is a difference, which a wide ensemble leaves unsure.
        error = np.maximum(plain.error, plain.variance / 9)
        error *= allowance(self.windows / plain.leads[:, None])
        ratios = np.nan_to_num(found.variance[:, counted] / error[:, counted], nan=1e4)
        return np.exp(np.log(ratios.clip(1e-8, 1e4)).sum(axis=1) / max(1, counted.sum()))


def allowance(samples: Any) -> Any:
    """Return the factor on a mean square error of so few samples. Most miss the rare large ones."""
    return 1 + 2 / samples


def _accumulated(leads: np.ndarray, power: float) -> np.ndarray:
    """Return the mean growth of the perturbation over the steps up to each lead."""
    return np.cumsum(np.arange(1, leads[-1] + 1) ** power)[leads - 1] / leads
