"""The one-point Wasserstein-1 distance."""

import numpy as np
import torch
from torch import Tensor

from eddycast.metrics.base import in_order, pointwise


def w1(ensemble: Tensor, reference: Tensor) -> float:
    """Return the grid mean of ∫ |F⁻¹(q) - G⁻¹(q)| dq, which is exact for any two member counts."""
    return float(_distances(ensemble, reference).mean())


def _distances(ensemble: Tensor, reference: Tensor) -> Tensor:
    """Return each cell's distance. The quantiles are constant between the breaks i/m and j/n."""
    m, n = len(ensemble), len(reference)
    breaks = np.union1d(np.arange(m + 1) * n, np.arange(n + 1) * m)
    edges = torch.as_tensor(breaks, device=ensemble.device)
    gaps = in_order(ensemble)[edges[:-1] // n] - in_order(reference)[edges[:-1] // m]
    return torch.tensordot(edges.diff().to(gaps) / (m * n), gaps.abs(), 1)


W1 = pointwise(lambda a, b: _distances(a.values, b.values))
