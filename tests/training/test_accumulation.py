"""Micro-batches give what the whole batch gives."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import TINY, tiny, trajectory

from eddycast.data.loading import load_windows
from eddycast.methods import METHODS
from eddycast.training import accumulation
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions

FIVE = {"steps": 12, "batch_size": 5, "device": "cpu"}


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"diffusion-fno"}))
def test_micro_batches_add_up_to_the_gradient_of_the_whole_batch(files, method, masked):
    runs = [trajectory(3, seed=seed).where(lambda x, n=seed: x.x > n) for seed in range(6)]
    settings = TrainOptions.parse(tiny(method) | FIVE)
    trainer = Trainer(load_windows(runs if masked else files / "train.nc", settings), settings)
    for _ in range(3):
        trainer.step()

    def gradient(count):
        trainer.model.zero_grad()
        plan = replace(trainer.accumulation, count=count)
        loss = plan.loss(trainer.model, trainer.batch(7), np.random.default_rng(0), 7)
        return torch.cat([loss[None], *(x.grad.flatten() for x in trainer.model.parameters())])

    whole = gradient(1)
    for count in (2, 5):
        torch.testing.assert_close(gradient(count), whole, rtol=1e-4, atol=1e-5)


def test_a_batch_that_does_not_fit_is_accumulated(files, monkeypatch):
    settings = TrainOptions.parse(TINY | FIVE)
    windows = load_windows(files / "train.nc", settings)
    assert Trainer(windows, settings).accumulation.count == 1
    monkeypatch.setattr(accumulation, "room_on", lambda device: 1)
    assert Trainer(windows, settings).accumulation.count == 5
