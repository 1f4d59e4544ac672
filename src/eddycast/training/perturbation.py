"""The search for the size of a perturbation, by the CRPS of held-out rollouts."""

import math
from collections.abc import Callable

import numpy as np

from eddycast.training.rollouts import LeadScores

# Without held-out data the size is this, which is at the upper end of those that were fitted.
PRIOR_SIZE, FIRST_GUESS = 0.05, 0.025
# Beyond this a network is no longer the one that was trained. The factors on its noise do the rest.
LARGEST_SIZE = 0.25
TRIALS = 3
# The CRPS is flat near its least. Within this factor of it, the spread that matches the error wins.
FLAT = 1.02
# Members that are perturbed take longer to draw, so that must lower the CRPS by this factor.
LEAST_GAIN = 0.995
# The search ends with the spread within this factor of its aim, and changes a size by at most that.
CLOSE, LARGEST_STEP = 1.05, 6.0


def fit_size(
    scores_at: Callable[[float], LeadScores],
    guess: float,
    largest: float,
    aim: float,
    narrow: float = 1,
) -> tuple[float, LeadScores]:
    """Return the best size and its scores, and try others than 0 only under `narrow` × `aim`.

    `aim` is the spread over the error that is wanted. Above 1 it allows for held-out errors that
    may be unusually small, and the CRPS of such a sample is not trusted to choose a narrower one.
    """
    tried = {0.0: scores_at(0.0)}
    plain, size = tried[0.0], guess

    def miss(size: float) -> float:
        return abs(math.log(tried[size].spread_skill / aim))

    def good() -> list[float]:
        limit = (FLAT if aim == 1 else aim) * min(x.score for x in tried.values())
        return [size for size, x in tried.items() if x.score <= limit]

    for _ in range(TRIALS if plain.spread_skill * CLOSE < narrow * aim else 0):
        if (size := min(size, largest)) in tried:
            break
        found = tried[size] = scores_at(size)
        best = min(tried, key=lambda x: tried[x].score)
        if size not in good() and size > best and found.spread_skill < aim * CLOSE:
            size = (size + best) / 2
        elif not math.isfinite(found.score):
            size /= LARGEST_STEP
        elif miss(size) > math.log(CLOSE):
            # The perturbation adds a variance that goes as the square of its size.
            wanted, added = (x**2 - plain.spread_skill**2 for x in (aim, found.spread_skill))
            step = math.sqrt(wanted / max(added, 1e-12))
            size *= float(np.clip(step, 1 / LARGEST_STEP, LARGEST_STEP))
        else:
            break
    gains = aim > 1 or min(x.score for x in tried.values()) < LEAST_GAIN * plain.score
    size = min(good(), key=miss) if gains else 0.0
    return size, tried[size]
