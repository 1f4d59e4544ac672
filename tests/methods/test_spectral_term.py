import numpy as np
import torch
from helpers import quick, waves

from eddycast.data.dataset import WindowDataset
from eddycast.data.loading import load_windows
from eddycast.methods.one_step import OneStep
from eddycast.ops.condition import Condition
from eddycast.training.options import TrainOptions


def test_a_change_with_the_right_spectrum_is_worse_if_it_drains_the_state():
    carried = torch.randn(4, 1, 32, generator=torch.Generator().manual_seed(0))

    def spectral_term(sign, condition):
        def net(x, tau, condition):
            return torch.cat([sign * carried.repeat(2, 1, 1) / 2, torch.zeros_like(x[:, :1])], 1)

        methods = OneStep(), OneStep(spectral_weight=0)
        whole, rest = (
            x.loss(net, carried / 2, condition, np.random.default_rng(0)) for x in methods
        )
        return float(whole - rest)

    assert abs(spectral_term(-1, Condition())) < 1e-5
    assert abs(spectral_term(1, Condition(carried=carried))) < 1e-5
    assert spectral_term(-1, Condition(carried=carried)) > 0.1


def test_a_target_and_what_is_carried_make_up_the_state(monkeypatch):
    model, seen = quick(waves(), calibrate=False).model, []
    batch = WindowDataset(load_windows(waves(), TrainOptions())).batch(np.arange(3))
    monkeypatch.setattr(
        OneStep, "loss", lambda _, __, x, c, ___: seen.append(x + c.carried) or x.sum()
    )
    model.loss(batch)
    found, state = (x.diff() for x in (seen[0] * model.scaling.unit, batch.target.value))
    torch.testing.assert_close(found, state, atol=1e-5, rtol=0)
