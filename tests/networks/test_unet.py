"""The default network: its layers against torch's own, its shared encoder and its settings."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import quick, same_weights, trajectory, waves
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import eddycast as ec
from eddycast.model.dispersion import Dispersion
from eddycast.networks import Sizes
from eddycast.networks.base import Problem
from eddycast.networks.blocks import Depthwise, interpolating
from eddycast.networks.shuffle import depth_to_space, space_to_depth
from eddycast.networks.unet_options import UNetOptions
from eddycast.ops.condition import Condition
from eddycast.training.options import TrainOptions

grids = st.lists(st.tuples(st.integers(1, 7), st.booleans()), min_size=1, max_size=3)


def awake(sizes, **settings):
    torch.manual_seed(0)
    net = UNetOptions(**{"widths": (8, 16)} | settings).build(sizes)
    for weight in net.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.1)
    return net


@given(grids)
def test_a_depthwise_layer_and_its_gradient_equal_one_grouped_convolution(grid):
    shape, periodic = zip(*grid, strict=True)
    layer = Depthwise(3, periodic).double()
    x = torch.randn(2, *shape, 3, dtype=torch.float64, requires_grad=True)
    padded = x.movedim(-1, 1)
    for dim, wraps in enumerate(periodic, start=2):
        ends = [padded.narrow(dim, end, 1) * wraps for end in (-1, 0)]
        padded = torch.cat([ends[0], padded, ends[1]], dim)
    kernel = layer.plane[:, :, 0] if len(shape) == 1 else layer.plane
    if len(shape) == 3:
        kernel = layer.across[..., None] * kernel[:, :, None]
    expected = getattr(functional, f"conv{len(shape)}d")(padded, kernel, groups=3).movedim(1, -1)
    found, probe = layer(x), torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    leaves = x, layer.plane
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, probe) for y in (found, expected)))


@given(grids, st.booleans())
def test_the_two_shuffles_undo_each_other(grid, fields):
    shape, periodic = zip(*grid, strict=True)
    x = torch.randn(2, *shape, 3)
    stacked = space_to_depth(x.movedim(-1, 1) if fields else x, periodic, fields)
    assert depth_to_space(stacked, shape).equal(x)


@pytest.mark.parametrize("mode", ["linear", "bilinear", "trilinear"])
def test_the_output_starts_as_linear_interpolation(mode):
    rank = 1 + ["linear", "bilinear", "trilinear"].index(mode)
    x, inner = torch.randn(1, *[4] * rank, 2), (..., *[slice(1, -1)] * rank)
    smooth = interpolating(2 * 2**rank, [False] * rank)
    found = depth_to_space(smooth(x.tile(2**rank)), [8] * rank).movedim(-1, 1)
    expected = functional.interpolate(x.movedim(-1, 1), scale_factor=2, mode=mode)
    torch.testing.assert_close(found[inner], expected[inner])


@given(grids, st.lists(st.integers(0, 2), min_size=2, max_size=5), st.booleans())
def test_sharing_the_encoder_changes_neither_members_nor_gradients(grid, starts, dense):
    shape, periodic = zip(*grid, strict=True)
    net = awake(Sizes(4, 3, shape, periodic, scalars=1, noise=2), dense=dense)
    given = Condition(torch.randn(3, 3, *shape), scalars=torch.randn(3, 1))[starts]
    x, found = torch.randn(len(starts), 4, *shape), []
    for condition in (given, given.with_copies(np.array(starts))):
        y = net(x, torch.zeros(len(x)), condition)
        found.append([y, *torch.autograd.grad(y.square().mean(), list(net.parameters()))])
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)
    assert all(gradient.any() for gradient in found[0][1:])


@pytest.mark.parametrize(("size", "rows"), [(0.0, [2, 10]), (0.1, [10, 10])])
def test_members_of_one_start_share_its_encoder_unless_they_are_perturbed(size, rows):
    model, seen = quick(waves(), calibrate=False), []
    model.model.dispersion = Dispersion(size)
    first = model.model.network.levels[0].down
    first.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    together, alone = (
        model.sample(waves(runs=2), members=5, rollout=2, batch_size=n) for n in (10, 1)
    )
    assert seen[1:3] == rows
    xr.testing.assert_allclose(together.u, alone.u, atol=1e-5)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("shape", [(6,), (2, 6), (2, 3, 4), (8, 3, 4)])
def test_bfloat16_gradients_agree_with_float32(shape, dense):
    sizes = Sizes(2, 1, shape, (False, True, False)[: len(shape)], scalars=1, noise=1)
    net, x = awake(sizes, cell_weights=True, dense=dense), torch.randn(4, 2, *shape)
    condition, found = Condition(torch.randn(4, 1, *shape), scalars=torch.randn(4, 1)), []
    for halved in (True, False):
        with torch.autocast("cpu", torch.bfloat16, halved):
            loss = net(x, torch.zeros(4), condition).float().square().sum()
        found.append(
            torch.cat([g.flatten() for g in torch.autograd.grad(loss, list(net.parameters()))])
        )
    assert (found[0] - found[1]).norm() < 0.1 * found[1].norm()


@pytest.mark.parametrize("dense", [False, True])
def test_no_input_gives_an_output_without_bound(dense):
    net = awake(Sizes(2, 1, (8,), (True,), noise=1), dense=dense)
    x, fields = torch.randn(1, 2, 8), torch.randn(1, 1, 8)
    large, huge = (
        net(x, torch.zeros(1), Condition(size * fields)).abs().max() for size in (1e3, 1e9)
    )
    assert huge < 3 * large


@pytest.mark.parametrize("dense", [False, True])
def test_shifts_commute_with_the_network_along_periodic_axes_only(dense):
    net = awake(Sizes(2, 1, (16, 16), (False, True), noise=1), positions=False, dense=dense)
    x, condition = torch.randn(1, 2, 16, 16), Condition(torch.randn(1, 1, 16, 16))

    def mismatch(dim):
        moved = replace(condition, fields=condition.fields.roll(4, dim))
        tau = torch.zeros(1)
        return (net(x.roll(4, dim), tau, moved) - net(x, tau, condition).roll(4, dim)).abs().max()

    assert mismatch(3) < 1e-5 < 1e-3 < mismatch(2)


@pytest.mark.parametrize("size", [31, 34])
def test_a_periodic_axis_that_does_not_halve_evenly_has_no_seam(size):
    """Far from any seam, a frame that is given four times over shows what is right."""
    settings = {"encoder": (1, 0), "decoder": (1, 0), "positions": False}
    once, repeated = (awake(Sizes(1, 0, (n * size,), (True,)), **settings) for n in (1, 4))
    x, tau = torch.randn(1, 1, size), torch.zeros(1)
    halo = (once.shape[0] - size) // 2
    expected = repeated(x.tile(4).roll(halo, 2), tau, Condition())[..., halo : halo + size]
    torch.testing.assert_close(once(x, tau, Condition()), expected)


@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.parametrize("shapes", [[(4096,), (65536,)], [(256, 256), (1024, 1024)]])
def test_the_work_grows_with_the_cells_and_no_faster(shapes, is_local):
    def work(shape):
        options = UNetOptions().fitted(Problem(shape, 2, is_local))
        with torch.device("meta"), FlopCounterMode(display=False) as counter:
            net = options.build(Sizes(4, 2, shape, [False] * len(shape), noise=2))
            net(torch.empty(1, 4, *shape), torch.empty(1), Condition(torch.empty(1, 2, *shape)))
        return counter.get_total_flops() / math.prod(shape)

    small, large = map(work, shapes)
    assert large < 1.1 * small


def test_long_steps_get_a_dense_encoder_and_short_ones_do_not():
    noise = np.random.default_rng(0).normal(size=(12, 2, 8, 8))
    dims = "sample", "time", "y", "x"
    long, short = (xr.Dataset({"u": (dims, x)}) for x in (noise, noise[:, :1] + noise / 20))
    found = [quick(x, network={}, calibrate=False) for x in (long, short, trajectory())]
    assert [x.model.options.network.dense for x in found] == [True, False, False]


def test_a_model_file_holds_what_the_open_settings_became(tmp_path):
    path, options = tmp_path / "m.safetensors", {"steps": 2, "calibrate": False}
    model = ec.train(waves(), output=path, **options)
    assert ec.load(path).model.options.network.widths == (32, 64)
    with pytest.warns(UserWarning, match="finished already"):
        again = ec.train(waves(), output=path, resume=True, force=True, **options)
    assert same_weights(model, again)


@pytest.mark.parametrize(
    ("settings", "name"),
    [({}, "unet"), ({"widths": [16], "blocks": 2}, "unet"), ({"stem": 8}, "uvit")],
)
def test_a_setting_that_only_the_uvit_has_chooses_it(settings, name):
    assert TrainOptions.parse({"network": settings}).network.name == name


def test_levels_that_do_not_agree_are_refused():
    with pytest.raises(ec.InputError, match="one entry for each level"):
        TrainOptions.parse({"network": {"widths": (8, 8), "encoder": 1}})
