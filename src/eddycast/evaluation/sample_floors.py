"""What a perfect model's `count` samples would score against `real`, found from `real` alone.

Its halves are too small to score against each other as they are: every score here depends on size.
"""

import statistics

import torch
from torch import Tensor

from eddycast.metrics import distributions
from eddycast.metrics.distributions import NEIGHBOURS, coverage, frechet_distance
from eddycast.metrics.splits import LARGE, LARGE_SPLITS, SPLITS, split_floor
from eddycast.ops.noise import Stream, keyed_rng


def frechet_floor(real: Tensor, count: int) -> float:
    """Return the distance between two parts, scaled as that between Gaussians like `real` scales.

    It falls as 1/m + 1/n only where there are many more samples than features.
    """
    total, rng = len(real), keyed_rng(0, Stream.NOISE_FLOOR)
    part = min(count, total // 2)
    deviations = torch.linalg.eigvalsh(torch.atleast_2d(real.T.cov())).clamp(min=0).sqrt()

    def gaussian(size: int) -> Tensor:
        return deviations * torch.from_numpy(rng.standard_normal((size, len(deviations)))).to(real)

    found = []
    for _ in range(SPLITS if total <= LARGE else LARGE_SPLITS):
        shuffled = real[rng.permutation(total)]
        drawn, other = gaussian(count), gaussian(total)
        pairs = (shuffled[:part], shuffled[part:]), (drawn[:part], other[part:]), (drawn, other)
        found.append([frechet_distance(*pair) for pair in pairs])
    measured, small, whole = map(statistics.fmean, zip(*found, strict=True))
    return measured * whole / small if small else 0.0


def sliced_floor(real: Tensor, count: int) -> float | None:
    return split_floor(distributions.sliced_wasserstein, real, count)


def coverage_floor(real: Tensor, size: int) -> float:
    """Return the share of new points that `size` real ones cover, or all if there are fewer."""
    if size <= len(real) // 2:
        return coverage(real[size:], real[:size])
    # The others cover a point that is left out just if it is among the neighbours of one of them.
    cover, first = real[:size], 0
    covered = torch.zeros(len(cover), dtype=torch.bool, device=real.device)
    for block in distributions._distances(cover, cover):
        block.diagonal(first).fill_(torch.inf)
        covered[block.topk(NEIGHBOURS, largest=False).indices] = True
        first += len(block)
    return int(covered.sum()) / len(cover)
