import numpy as np
import pytest
import torch
import xarray as xr

import eddycast as ec
from eddycast.integrators import SAMPLERS
from eddycast.methods import METHODS
from eddycast.methods.paths import straight_path
from eddycast.methods.rectified import Rectified
from eddycast.ops.condition import Condition


def test_the_path_runs_from_noise_to_data():
    noise, data = torch.randn(2, 3, 4), torch.randn(2, 3, 4)
    point = straight_path(noise, data, torch.tensor([0.0, 1.0]))
    torch.testing.assert_close(point.x, torch.stack([noise[0], data[1]]))
    torch.testing.assert_close(noise + point.velocity, data)


@pytest.mark.parametrize(
    ("sampler", "steps", "spread"), [("euler", 8, 0.85), ("ab2", 8, 0.99), ("ab2", 64, 1)]
)
def test_a_silent_network_gives_the_exact_flow_of_a_unit_gaussian(sampler, steps, spread):
    method = Rectified(time_powers=(1, 1))
    drawn = method.sample(
        lambda x, *_: 0 * x, torch.ones(1, 1), Condition(), SAMPLERS[sampler], steps
    )
    assert float(drawn.x) == pytest.approx(spread, abs=0.006)


@pytest.mark.parametrize("name", METHODS)
def test_empty_cells_reach_neither_the_loss_nor_the_network(name):
    mask = torch.tensor([True, True, False, True])
    target = torch.randn(8, 1, 4)

    def loss(values):
        def net(x, *_):
            return x.roll(1, -1)

        return METHODS[name]().loss(net, values, Condition(mask=mask), np.random.default_rng(0))

    assert loss(target) == loss(target.where(mask, 100.0))


def test_a_conditional_gaussian_is_learned_with_its_mean_and_spread():
    rng = np.random.default_rng(0)
    start = np.repeat(rng.uniform(-1.5, 1.5, (4000, 1)), 8, axis=1)
    end = 5 + 2 * start + (0.6 + 0.2 * start) * rng.normal(size=start.shape)
    data = xr.Dataset({"u": (("sample", "time", "x"), np.stack([start, end], 1))})
    network = {"widths": (32,), "embedding": 32}
    model = ec.train(data, steps=1200, batch_size=64, network=network, precision="float32")
    inputs = xr.Dataset({"u": (("sample", "x"), [[-1.0] * 8, [0.0] * 8, [1.0] * 8])})
    drawn = model.sample(inputs, members=500, steps=32).u
    np.testing.assert_allclose(drawn.mean(("member", "time", "x")), [3, 5, 7], atol=0.08)
    np.testing.assert_allclose(drawn.std(("member", "time", "x")), [0.4, 0.6, 0.8], rtol=0.1)
