import pytest
import torch
from torch import nn

import eddycast as ec
from eddycast.training.optimizers import make_optimizers
from eddycast.training.options import TrainOptions


def moved(layers, used, optimizer="muon"):
    """Take one step on the `used` layers, and return the names of those that changed."""
    options = TrainOptions.parse({"optimizer": optimizer})
    optimizers = make_optimizers(nn.ModuleDict(layers), options, torch.float32)
    before = {name: layer.weight.clone() for name, layer in layers.items()}
    sum(layers[name].weight.abs().sum() for name in used).backward()
    for each in optimizers:
        each.step()
    return {name for name, layer in layers.items() if not layer.weight.equal(before[name])}


@pytest.mark.parametrize("optimizer", ["muon", "adam"])
def test_only_weights_with_a_gradient_move(optimizer):
    layers = {name: nn.Linear(32, 32) for name in ("plain", "tied", "frozen", "unused")}
    layers["complex"] = nn.Linear(32, 32, dtype=torch.complex64)
    layers["tied"].weight = layers["plain"].weight
    layers["frozen"].requires_grad_(False)
    assert moved(layers, layers.keys() - {"unused"}, optimizer) == {"plain", "tied", "complex"}


def test_a_network_of_matrices_alone_trains_and_a_frozen_one_is_refused():
    layers = {"matrix": nn.Linear(32, 32, bias=False)}
    assert moved(layers, layers) == {"matrix"}
    layers["matrix"].requires_grad_(False)
    with pytest.raises(ec.InputError, match="no weights to train"):
        moved(layers, layers)
