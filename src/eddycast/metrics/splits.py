"""Noise floors from the reference alone: score one part of it against the rest."""

import math
import statistics
from collections.abc import Callable

import torch
from torch import Tensor

from eddycast.ops.noise import Stream, keyed_rng

# Large ensembles give steady scores, so fewer splits serve.
SPLITS, LARGE_SPLITS, LARGE = 8, 2, 256

Distance = Callable[[Tensor, Tensor], float | None]


def split_floor(distance: Distance, reference: Tensor, members: int, lost: int = 0) -> float | None:
    """Return the expected `distance` between `members` new members and all of `reference`.

    Random disjoint parts are independent draws, but too small. Sampling error goes as
    sqrt(1 / m + 1 / n) for m and n members, which gives the factor to the true counts.
    `lost` is the degrees of freedom that the statistic takes from each count.
    """
    total = len(reference)
    part = min(members, total // 2)
    if part <= lost:
        return None
    rng = keyed_rng(0, Stream.NOISE_FLOOR)
    distances = []
    for _ in range(SPLITS if total <= LARGE else LARGE_SPLITS):
        order = torch.as_tensor(rng.permutation(total), device=reference.device)
        found = distance(reference[order[:part]], reference[order[part:]])
        if found is None:
            return None
        distances.append(found)

    def error(m: int, n: int) -> float:
        return math.sqrt(1 / (m - lost) + 1 / (n - lost))

    return statistics.fmean(distances) * error(members, total) / error(part, total - part)
