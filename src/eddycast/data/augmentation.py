"""Random transformations from a layout's declared symmetries."""

import numpy as np
import torch
from torch import Tensor

from eddycast.core.layout import Layout
from eddycast.ops.condition import per_sample
from eddycast.ops.noise import Randomness, per_row


def transform_randomly(states: Tensor, layout: Layout, rng: Randomness) -> Tensor:
    """Give each sample of `(batch, time, channel, *space)` its own shifts and mirror images.

    All times of a sample are transformed alike. The values must be in physical units, since a
    mirror image changes signs.
    """
    batch, device = len(states), states.device
    for symmetry in layout.symmetries:
        position = layout.dims.index(symmetry.axis)
        dim, axis = 3 + position, layout.axes[position]
        cells = np.arange(states.shape[dim])
        uniform = per_row(rng, batch, np.random.Generator.random)[:, None]
        if symmetry.kind == "shift":
            source = (cells + (uniform * len(cells)).astype(int)) % len(cells)
        else:
            mirrored = uniform < 0.5
            # With a point at 0, the last point is a cell short of the period's end.
            has_origin = axis.periodic and axis.values is not None and axis.values[0] == 0
            source = np.where(mirrored, np.roll(cells[::-1], int(has_origin)), cells)
            signs = np.where(mirrored & np.isin(layout.names, symmetry.odd), -1, 1)
            states = states * per_sample(torch.as_tensor(signs, device=device)[:, None], states)
        index = torch.as_tensor(source, device=device).view(batch, *[1] * (dim - 1), -1)
        states = states.gather(dim, per_sample(index, states).expand_as(states))
    return states
