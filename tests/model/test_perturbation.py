"""Each member keeps a perturbation of the network."""

import copy

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import quick, tiny, waves
from torch import nn

from eddycast.core.layout import Axis
from eddycast.methods import METHODS
from eddycast.model.dispersion import Dispersion
from eddycast.networks import Sizes
from eddycast.networks.perturbation import perturbed, perturbed_layers
from eddycast.networks.positions import rolled
from eddycast.networks.uvit import UViTOptions
from eddycast.ops.condition import Condition


def shaken(surrogate, size=0.2):
    torch.manual_seed(0)
    for weight in surrogate.model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    surrogate.model.dispersion = Dispersion(size)
    return surrogate


@torch.no_grad()
def test_gains_are_the_same_as_scaled_weights():
    torch.manual_seed(0)
    network = UViTOptions(widths=(8, 16), heads=2).build(Sizes(1, 0, (6, 8), (True, False)))
    for weight in network.parameters():
        weight += 0.1 * torch.randn_like(weight)
    widths = list(perturbed_layers(network).values())
    x, tau, gains = torch.randn(3, 1, 6, 8), torch.rand(3), 1 + 0.2 * torch.randn(3, sum(widths))
    with perturbed(network, gains):
        found = network(x, tau, Condition())
    for member in range(3):
        own = copy.deepcopy(network)
        for layer, gain in zip(perturbed_layers(own), gains[member].split(widths), strict=True):
            layer.weight *= gain.view(-1, *[1] * (layer.weight.ndim - 2))
        expected = own(x[[member]], tau[[member]], Condition())[0]
        torch.testing.assert_close(found[member], expected, atol=1e-4, rtol=1e-4)
    assert not network(x, tau, Condition()).allclose(found, atol=1e-2)


class WithCoordinates(nn.Module):
    """One of its layers has no batch of members."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.main, self.place = nn.Conv1d(inputs, outputs, 1), nn.Conv1d(1, outputs, 1)

    def forward(self, x):
        return self.main(x) + self.place(torch.linspace(0, 1, x.shape[-1])[None, None])


@pytest.mark.parametrize(
    ("options", "sampling"),
    [
        *((tiny(name), {"steps": 2} if METHODS[name].samplers else {}) for name in METHODS),
        (tiny("rectified"), {"sampler": "curvature", "steps": 3}),
        ({"network": WithCoordinates}, {}),
    ],
)
def test_a_member_depends_only_on_the_seed_its_case_and_its_number(options, sampling):
    data = waves(runs=6, frames=4)
    model, starts = shaken(quick(data, calibrate=False, **options)), data.isel(sample=[0, 1]) * 0.9
    together = model.sample(starts, members=3, rollout=2, **sampling).u
    alone = model.sample(starts, members=2, rollout=2, batch_size=1, **sampling).u
    xr.testing.assert_allclose(together.isel(member=[0, 1]), alone, atol=1e-3)
    model.model.dispersion = Dispersion(1e-9)
    assert abs(model.sample(starts, members=3, rollout=2, **sampling).u - together).max() > 3e-3


def test_a_kept_perturbation_makes_the_spread_grow_as_the_lead():
    data = waves(speed=1e-3)
    model = shaken(quick(data, calibrate=False, **tiny("uvit")))
    drawn = model.sample(data.isel(sample=[0]) * 0.9, members=32, rollout=16).u
    spread = np.sqrt(drawn.var("member").mean(["case", "x"]).values)
    assert spread[15] / spread[3] == pytest.approx(4, rel=0.3)  # new draws would give 2


def test_rolling_moves_a_networks_inputs_together_and_its_output_back():
    axes = Axis(name="y", size=5, periodic=False), Axis(name="x", size=7, periodic=True)
    x, fields, seen = torch.randn(2, 1, 5, 7), torch.randn(2, 1, 5, 7), []

    def net(x, tau, condition):
        seen.append(x)
        return x.roll(1, -1) * condition.fields

    for seed in range(3):
        found = rolled(net, axes, np.random.default_rng(seed))(x, None, Condition(fields))
        assert found.equal(x.roll(1, -1) * fields)
    assert not all(one.equal(x) for one in seen)
    assert all(one.sort(-1)[0].equal(x.sort(-1)[0]) for one in seen)
