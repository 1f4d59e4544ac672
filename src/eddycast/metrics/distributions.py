"""Distances between two sets of vectors, each `(sample, feature)`."""

from collections.abc import Iterator

import torch
from torch import Tensor

from eddycast.metrics.wasserstein import w1
from eddycast.ops.noise import Stream, keyed_rng

NEIGHBOURS = 3
DIRECTIONS = 256
BLOCK_PAIRS = 2**22


def frechet_distance(a: Tensor, b: Tensor) -> float:
    """Return ‖mean a - mean b‖² + tr(A + B - 2 √(A B)), for the covariances A and B."""
    first, second = (torch.atleast_2d(x.T.cov()) for x in (a, b))
    values, vectors = torch.linalg.eigh(first)
    root = vectors * values.clamp(min=0).sqrt()
    cross = torch.linalg.eigvalsh(root.T @ second @ root).clamp(min=0).sqrt().sum()
    shift = (a.mean(0) - b.mean(0)).square().sum()
    return max(0.0, float(shift + first.trace() + second.trace() - 2 * cross))


def coverage(points: Tensor, cover: Tensor, neighbours: int = NEIGHBOURS) -> float:
    """Return the share of `points` nearer to a point of `cover` than its k-th neighbour is.

    Samples covered by real data give the precision, and real data covered by samples the recall
    (Kynkäänniemi et al., 2019).
    """
    nearest = (x.topk(neighbours + 1, largest=False).values for x in _distances(cover, cover))
    radii = torch.cat([found[:, -1] for found in nearest])
    return sum(int((x < radii).any(1).sum()) for x in _distances(points, cover)) / len(points)


def sliced_wasserstein(a: Tensor, b: Tensor) -> float:
    """Return the Wasserstein-1 distance along a direction, averaged over fixed random ones."""
    rng = keyed_rng(0, Stream.DIRECTIONS)
    directions = torch.from_numpy(rng.standard_normal((a.shape[1], DIRECTIONS))).to(a)
    directions = directions / directions.norm(dim=0)
    return w1(a @ directions, b @ directions)


def _distances(rows: Tensor, columns: Tensor) -> Iterator[Tensor]:
    centre = columns.mean(0)  # a large offset would cost the product its digits
    centred = columns - centre
    for block in rows.split(max(1, BLOCK_PAIRS // len(columns))):
        yield torch.cdist(block - centre, centred)
