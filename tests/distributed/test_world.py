"""Gradients are averaged over the workers, and a failed exchange is told from other errors."""

import os

import pytest
import torch
from torch import nn

from eddycast.core.errors import WorkerLost
from eddycast.core.hardware import Hardware
from eddycast.distributed.launch import launch
from eddycast.distributed.world import World


def test_a_world_of_one_leaves_a_module_and_its_errors_alone():
    world, module = World(torch.device("cpu")), nn.Linear(2, 1)
    assert world.parallel(module, False) is module
    with pytest.raises(RuntimeError, match="shapes"), world.averaging(module, False):
        module(torch.ones(3))


def test_gradients_are_averaged_until_a_worker_dies_in_its_pass():
    def job(world, found=None):
        layer = nn.Linear(1, 1)
        layer.bias.requires_grad_(False)
        layer.unused = nn.Parameter(torch.ones(1))
        layer.register_buffer("own", torch.tensor(world.rank))
        module = world.parallel(layer, True)
        seen = found if world.is_leader else []
        for value, sync in ((1.0, False), (10.0, True)):
            with world.averaging(module, sync):
                module(torch.tensor([value * (1 + world.rank)])).sum().backward()
            seen.append(layer.weight.grad.item())
        seen.append(world.all_reduce_sum(layer.own).item())
        with world.averaging(module, True):
            loss = module(torch.ones(1)).sum()
            if not world.is_leader:
                os._exit(1)
            loss.backward()

    found = []
    with pytest.raises(WorkerLost, match="a worker died"):
        launch(Hardware(device="cpu", devices=2), job, found=found)
    assert found == [1, (11 + 22) / 2, 0 + 1]
