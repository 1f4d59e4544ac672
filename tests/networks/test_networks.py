import ctypes
import itertools
import platform

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from neuralop.layers.spectral_convolution import SpectralConv
from torch.nn import functional

from eddycast.networks import NETWORKS, Sizes
from eddycast.networks.fno import FNOOptions
from eddycast.networks.layers import Upsample
from eddycast.networks.padding import Convolution, channels_last
from eddycast.networks.spectral import SpectralConvolution
from eddycast.networks.uvit import UViTOptions
from eddycast.ops.condition import Condition
from eddycast.ops.device import use_channels_last

grids = st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1, max_size=3)


def awake(options, shape, periodic):
    """A network with no layer left at zero."""
    torch.manual_seed(0)
    net = options.build(Sizes(2, 3, shape, periodic))
    for weight in net.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.05)
    return net


def inputs(shape):
    return torch.randn(2, 2, *shape), torch.rand(2), Condition(torch.randn(2, 3, *shape))


@given(grids, st.booleans(), st.booleans())
def test_convolution_and_its_gradients_equal_those_of_explicit_padding(grid, tuned, activate):
    shape, periodic = zip(*grid, strict=True)
    layer = Convolution(2, 3, periodic).double()
    if tuned:
        use_channels_last(layer)
    x = torch.randn(2, 2, *shape, dtype=torch.float64, requires_grad=True)
    padded = functional.silu(x) if activate else x
    for dim, wraps in enumerate(periodic, start=2):
        ends = [padded.narrow(dim, end, 1) * wraps for end in (-1, 0)]
        padded = torch.cat([ends[0], padded, ends[1]], dim)
    expected = getattr(functional, f"conv{len(shape)}d")(padded, layer.conv.weight, layer.conv.bias)
    found, probe = layer(x, activate), torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    leaves = x, layer.conv.weight
    torch.testing.assert_close(*(torch.autograd.grad(y, leaves, probe) for y in (found, expected)))


def test_upsampling_is_a_pixel_shuffle():
    layer, x = Upsample(3, 1, (True, False), 3), torch.randn(2, 3, 4, 5)
    torch.testing.assert_close(
        layer(x, (7, 10)), functional.pixel_shuffle(layer.conv(x), 2)[:, :, :7]
    )


@pytest.mark.parametrize("name", sorted(NETWORKS.keys() - {"custom"}))
@pytest.mark.parametrize("shape", [(37, 49), (18, 432), (7, 5), (2,), (33,), (5, 8, 3)])
def test_every_network_keeps_any_grid(name, shape):
    x, tau, condition = inputs(shape)
    y = awake(NETWORKS[name](), shape, [True, False, True][: len(shape)])(x, tau, condition)
    assert y.shape == x.shape
    assert y.isfinite().all()


architectures = st.builds(
    UViTOptions,
    widths=st.just((8, 12)),
    stem=st.sampled_from([None, 16]),
    blocks=st.integers(1, 2),
    gencfd=st.booleans(),
) | st.builds(FNOOptions, width=st.just(8), modes=st.integers(1, 6), blocks=st.integers(1, 2))


@given(grids, architectures)
def test_every_weight_and_input_matters(grid, architecture):
    shape, periodic = zip(*grid, strict=True)
    net = awake(architecture, shape, periodic)
    x, tau, condition = inputs(shape)
    leaves = [leaf.requires_grad_() for leaf in (x, tau, condition.fields)]
    y = net(x, tau, condition)
    assert y.shape == x.shape
    assert all(g.any() for g in torch.autograd.grad(y.square().sum(), [*leaves, *net.parameters()]))


@pytest.mark.parametrize("stem", [None, 8])
def test_shifts_commute_with_the_network_along_periodic_axes_only(stem):
    net = awake(UViTOptions(widths=(8, 12), stem=stem), (16, 16), (False, True))
    for name, weight in net.named_parameters():
        if name.endswith("position"):
            torch.nn.init.zeros_(weight)
    x, tau, condition = inputs((16, 16))

    def mismatch(dim):
        shifted = net(x.roll(4, dim), tau, Condition(condition.fields.roll(4, dim)))
        return (shifted - net(x, tau, condition).roll(4, dim)).abs().max()

    assert mismatch(3) < 1e-5
    assert mismatch(2) > 1e-2


@pytest.mark.parametrize(
    ("shape", "modes"),
    [((16,), 6), ((9,), 9), ((16, 12), 6), ((8, 8), 8), ((12, 9), 5), ((6, 8, 10), 4)],
)
def test_the_spectral_convolution_agrees_with_neuraloperator(shape, modes):
    torch.manual_seed(0)
    ours = SpectralConvolution(3, modes, shape)
    theirs = SpectralConv(3, 3, (modes,) * len(shape), bias=False)
    theirs.weight.tensor.data = torch.view_as_complex(ours.mixing.data).movedim((-2, -1), (0, 1))
    x = torch.randn(2, 3, *shape)
    torch.testing.assert_close(ours(x.movedim(1, -1)).movedim(-1, 1), theirs(x))


def test_a_longer_period_is_padding_with_zeros():
    layer, x = SpectralConvolution(3, 4, (9, 12)), torch.randn(2, 7, 10, 3)
    padded = functional.pad(x, (0, 0, 0, 2, 0, 2))
    torch.testing.assert_close(layer(x), layer(padded)[:, :7, :10])


@pytest.fixture
def dirty_memory():
    """Has glibc fill new memory with huge numbers, so that any use of it unwritten shows."""
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("needs glibc")
    perturb = -6
    ctypes.CDLL(None).mallopt(perturb, 128)
    yield
    ctypes.CDLL(None).mallopt(perturb, 0)


@pytest.mark.usefixtures("dirty_memory")
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_bfloat16_gradients_of_thin_grids_agree_with_float32(rank):
    torch.manual_seed(0)
    for shape in itertools.product((1, 2, 3), repeat=rank):
        for periodic in {(False,) * rank, (False, True, True)[:rank], (True, False, False)[:rank]}:
            layer = Convolution(8, 16, periodic)
            use_channels_last(layer)
            x = channels_last(torch.randn(4, 8, *shape)).requires_grad_()
            gradients = []
            for halved in (True, False):
                with torch.autocast("cpu", torch.bfloat16, halved):
                    loss = layer(x).float().square().sum()
                gradients.append(torch.autograd.grad(loss, [x, *layer.parameters()]))
            for found, right in zip(*gradients, strict=True):
                assert (found - right).norm() < 0.03 * right.norm(), (shape, periodic)
