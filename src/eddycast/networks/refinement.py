"""The weights of a network that learned on a coarser grid, carried over to one for a finer grid."""

import re

import torch
from torch import Tensor, nn
from torch.nn import functional

from eddycast.networks.unet import Level, UNet


@torch.no_grad()
def take_weights(network: nn.Module, base: nn.Module) -> None:
    """Copy each of the `base` network's tensors that fits. The others start anew.

    A UNet may have gained levels at its fine end. Its old levels then keep their scale in space.
    """
    if not (isinstance(network, UNet) and isinstance(base, UNet)):
        _copy_fitting(network, base, 0)
        return
    added = len(network.levels) - len(base.levels)
    _copy_fitting(network, base, added)
    if network.cells is not None and base.cells is not None:
        network.cells.copy_(functional.interpolate(base.cells, network.cells.shape[2:]))
    if added:
        _pass_through(network.stack[: added + 1], base.stack[0], 2 ** len(base.periodic))


def _copy_fitting(network: nn.Module, base: nn.Module, added_levels: int) -> None:
    own = network.state_dict()
    for name, values in base.state_dict().items():
        name = re.sub(r"(?<=^levels\.)\d+", lambda x: str(int(x[0]) + added_levels), name)
        if name in own and own[name].shape == values.shape:
            own[name].copy_(values)


def _pass_through(levels: list[Level], old: Level, cells: int) -> None:
    """Have the new levels average the inputs and repeat the outputs, around the `old` finest one.

    The inputs go through the first channels of those levels, and the outputs through the last.
    Their blocks start as the identity.
    """
    inputs, outputs = old.down.in_features // cells, old.up.out_features // cells
    if levels[0].down.in_features != old.down.in_features:
        return
    if inputs + outputs > old.down.out_features:
        return

    def by_cell(level: Level) -> tuple[Tensor, Tensor, Tensor]:
        up, bias = (x.unflatten(0, (cells, -1)) for x in (level.up.weight, level.up.bias))
        return level.down.weight.unflatten(1, (cells, -1)), up, bias

    for level in levels:
        down, up, bias = by_cell(level)
        up[:], bias[:] = 0, 0
        if level is levels[-1]:
            down[:] = 0
            down[..., :inputs], up[:, -outputs:], bias[:, -outputs:] = by_cell(old)
            continue
        for rows in (slice(inputs), slice(-outputs, None)):
            down[rows], level.down.bias[rows] = 0, 0
        down[:inputs, :, :inputs] = torch.eye(inputs)[:, None] / cells
        up[:, -outputs:, -outputs:] = torch.eye(outputs)
        if level.noise is not None:
            level.noise.weight[-outputs:] = 0
