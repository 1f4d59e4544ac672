"""A model's transforms on a finer grid. Its network has learned what exactly these leave."""

import copy
import math

import numpy as np
import torch
from torch import Tensor

from eddycast.core.layout import Layout
from eddycast.data.regrid import Regrid
from eddycast.ops.compensated import Compensated, stacked
from eddycast.transforms.base import Chain
from eddycast.transforms.normalization import Normalization
from eddycast.transforms.scaling import Scaling

BY_CELL = "patterns", "responses", "offset", "positions", "mean", "coefficients", "modes", "centres"


def refined_scaling(base: Scaling, old: Layout, new: Layout, mask: Tensor | None) -> Scaling:
    """Interpolate all that belongs to single cells, apart from those outside the old `mask`.

    A damping is left out, since it must be fitted to the new small scales.
    """
    scaling, regrid, rank = copy.deepcopy(base), Regrid(old.axes, new.axes), len(old.axes)
    scaling.targets = Chain(**scaling.targets.parts | {"damping": None})
    valid = np.True_ if mask is None else mask.any(0).numpy()

    def refined(values: np.ndarray) -> Tensor:
        found = regrid(np.where(valid, values.astype(float), np.nan))
        filling = np.nanmean(found, tuple(range(-rank, 0)), keepdims=True)
        return torch.from_numpy(np.where(np.isnan(found), filling, found))

    for module in scaling.modules():
        is_spatial = isinstance(module, Normalization) and module.scale.ndim > 1
        names = ("mean", "scale") if is_spatial else BY_CELL
        for name, values in list(module.named_buffers(recurse=False)):
            is_flat = name == "patterns" and values.ndim == 2
            values = values.unflatten(1, (-1, *old.shape)) if is_flat else values
            if name not in names or values.shape[-rank:] != old.shape:
                continue
            if name in ("mean", "offset"):
                found = stacked(refined(Compensated(*values).numpy()))
            else:
                found = refined(values.numpy())
            if name == "patterns":  # a product with these sums over the cells
                found *= math.prod(old.shape) / math.prod(new.shape)
            setattr(module, name, (found.flatten(1) if is_flat else found).float().contiguous())
    return scaling
