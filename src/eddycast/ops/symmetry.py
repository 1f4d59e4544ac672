"""Random transformations from a layout's declared symmetries."""

import numpy as np
import torch
from torch import Tensor

from eddycast.core.layout import Layout
from eddycast.ops.condition import per_sample


def transform_randomly(states: Tensor, layout: Layout, rng: np.random.Generator) -> Tensor:
    """Give each sample of `(batch, time, channel, *space)` its own shifts and mirror images.

    All times of a sample are transformed alike. The values must be in physical units, since a
    mirror image changes signs.
    """
    batch, device = len(states), states.device
    for symmetry in layout.symmetries:
        dim = 3 + layout.dims.index(symmetry.axis)
        cells = np.arange(states.shape[dim])
        if symmetry.kind == "shift":
            source = (cells + rng.integers(len(cells), size=(batch, 1))) % len(cells)
        else:
            mirrored = rng.random((batch, 1)) < 0.5
            source = np.where(mirrored, cells[::-1], cells)
            signs = np.where(mirrored & np.isin(layout.names, symmetry.odd), -1, 1)
            states = states * per_sample(torch.as_tensor(signs, device=device)[:, None], states)
        index = torch.as_tensor(source, device=device).view(batch, *[1] * (dim - 1), -1)
        states = states.gather(dim, per_sample(index, states).expand_as(states))
    return states
