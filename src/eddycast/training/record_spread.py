"""The spread of a model whose members are made of modes, fitted to its whole record.

The held-out end of a short record is one spell of weather, which may be far calmer or wilder than
what follows. So the errors in the rest count too, raised by what cross-validation says of them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from eddycast.model.dispersion import Dispersion
from eddycast.model.model import Model
from eddycast.training.growth import FIRST_LEAD, allowance
from eddycast.training.rollouts import LeadScores, Rollouts

# The held-out errors count half if they come from so many independent rollouts.
HALF_TRUST = 30
# Members are tried with this persistent part, and fitted among these parts and factors.
TRIED, SIZES, FACTORS = 0.7, np.linspace(0, 1.5, 61), np.geomspace(1 / 3, 3, 91)
# That part is renewed slowly. Kept for ever, it would give each member a climate of its own.
MEMORY = 0.9


def fit_spread(
    model: Model, learned: Rollouts, held: Rollouts, scores_of: Callable[[Rollouts], LeadScores]
) -> None:
    """Set each output's factor and the size of the part that a member keeps, in place."""
    assert model.scaling.linear is not None
    roots = None if model.scaling.roots is None else model.scaling.roots.cpu().numpy().ravel()
    learned, held = (replace(x, roots=roots) for x in (learned, held))
    model.dispersion = Dispersion()
    plain, outside = scores_of(learned), scores_of(held)
    wanted = _expected_error(plain, outside, model.scaling.linear.flattery, learned, held)
    model.dispersion = Dispersion(TRIED, memory=MEMORY)
    added = (scores_of(learned).variance - plain.variance).clip(min=0) / TRIED**2
    counted = (plain.variance > 0) & (wanted > 0)
    noise, added = (
        np.where(counted, x / np.where(counted, wanted, 1), 0) for x in (plain.variance, added)
    )
    weights = np.where(plain.leads == 1, FIRST_LEAD, 1)[:, None] * counted
    if roots is not None:  # they get no persistent part, and a factor would feed their tails
        added, weights = added * ~roots, weights * (~roots | (plain.leads == 1)[:, None])

    def fitted(size: float) -> tuple[float, float, list[float]]:
        # The factor scales the persistent part too.
        ratios = FACTORS[:, None, None] ** 2 * (noise + size**2 * added) + ~counted
        misses = (np.log(ratios) ** 2 * weights).sum(1) + 1e-6 * np.log(FACTORS[:, None]) ** 2
        return float(misses.min(0).sum()) + 0.01 * size, size, FACTORS[misses.argmin(0)].tolist()

    _, size, factors = min(map(fitted, SIZES.tolist()))
    model.dispersion = Dispersion(size, memory=MEMORY)
    least = 0 if roots is None else roots  # narrower roots would also give less rain
    model.spread.copy_(torch.from_numpy(np.maximum(factors, least)).view_as(model.spread))


def _expected_error(
    inside: LeadScores, outside: LeadScores, flattery: float, learned: Rollouts, held: Rollouts
) -> np.ndarray:
    """Return the squared error `(lead, output)` that new starts will have."""
    stride = max(1, held.windows.schema.lead.steps)
    many, few = (len(x.windows) / stride / inside.leads[:, None] for x in (learned, held))
    error, trust = inside.error.clip(min=0) * flattery * allowance(many), few / (few + HALF_TRUST)
    _, ours, theirs = np.intersect1d(inside.leads, outside.leads, return_indices=True)
    error[ours] += trust[ours] * (outside.error[theirs].clip(min=0) - error[ours])
    return error
