import numpy as np
import pytest
import torch
import xarray as xr
from scipy import stats

import eddycast as ec
from eddycast.integrators import SAMPLERS
from eddycast.methods import METHODS
from eddycast.methods.diffusion import Diffusion
from eddycast.methods.momentum import Momentum
from eddycast.methods.one_step import OneStep
from eddycast.methods.paths import straight_path
from eddycast.methods.rectified import Rectified
from eddycast.ops.condition import Condition, per_sample
from eddycast.ops.noise import Share, normal
from eddycast.training.presets import GENCFD

MEAN, STD = 0.8, 0.4
FITTING = [
    (name, sampler)
    for name in ("rectified", "momentum", "diffusion")
    for sampler in METHODS[name].samplers
]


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


def exact_flow(unit, tau, condition):
    """The output that makes `Rectified.velocity` that of N(MEAN, STD²)."""
    t = tau[:, None]
    root = (t**2 + (1 - t) ** 2).sqrt()
    gain = (t * STD**2 - (1 - t)) / (t**2 * STD**2 + (1 - t) ** 2)
    return (MEAN + gain * (unit * root - t * MEAN)) * root - (2 * t - 1) * unit


def exact_denoiser(unit, level, condition):
    """The F that makes D = (x + sigma √q F) / q the denoiser of N(MEAN, STD²), for d = 1."""
    sigma = (4 * level[:, None]).exp()
    q = sigma**2 + 1
    x = unit * q.sqrt()
    denoised = MEAN + STD**2 / (STD**2 + sigma**2) * (x - MEAN)
    return (denoised - x / q) * q.sqrt() / sigma


def exact_momentum(unit, tau, condition):
    """With x = a z + s ξ, the F for which (a unit + s F) / √(a² + s²) is the mean of z given x."""
    chain = Momentum().chain
    a, s, *_ = (part[:, None] for part in chain.law(tau))
    root = (a**2 + s**2).sqrt()
    return s * (MEAN * root + a * (STD**2 - 1) * unit) / (a**2 * STD**2 + s**2)


EXACT = {"rectified": exact_flow, "momentum": exact_momentum, "diffusion": exact_denoiser}


def drawn_by(method, net, sampler, steps, shape=(8, 4096)):
    rng = np.random.default_rng(0)

    def draw():
        return normal(rng, shape, torch.device("cpu")).double()

    return method.sample(net, draw(), Condition(), SAMPLERS[sampler], steps, draw)


@pytest.mark.parametrize(("name", "sampler"), FITTING)
def test_every_sampler_recovers_a_gaussian_from_its_exact_network(name, sampler):
    values = drawn_by(METHODS[name](), EXACT[name], sampler, 192).x.flatten()
    assert values.mean() == pytest.approx(MEAN, abs=0.01)
    assert values.std() == pytest.approx(STD, rel=0.025)
    assert stats.kstest(values, "norm", (MEAN, STD)).statistic < 0.015


@pytest.mark.parametrize("name", EXACT)
def test_the_exact_network_has_the_least_loss(name):
    rng = np.random.default_rng(0)
    target = torch.from_numpy(rng.normal(MEAN, STD, (256, 256)))

    def loss(factor):
        def net(*inputs):
            return factor * EXACT[name](*inputs)

        return METHODS[name]().loss(net, target, Condition(), np.random.default_rng(1))

    assert loss(1) < min(loss(0.95), loss(1.05))


@pytest.mark.parametrize(("steps", "spread"), [(128, 0.508), (32, 0.537), (8, 4.69)])
def test_a_silent_network_gives_gencfds_spreads(steps, spread):
    drawn = drawn_by(Diffusion(**GENCFD), lambda x, *_: 0 * x, "euler-maruyama", steps, (16, 8192))
    assert drawn.x.std() == pytest.approx(spread, rel=0.006)
    assert drawn.calls == steps


def test_the_diffusion_loss_is_gencfds():
    target, seen = torch.randn(512, 256, dtype=torch.float64), []

    def net(unit, level, condition):
        seen.extend([unit, (4 * level[:, None]).exp()])
        return unit.sin()

    loss = Diffusion(**GENCFD).loss(net, target, Condition(), np.random.default_rng(0))
    unit, sigma = seen
    q = sigma**2 + 0.25
    denoised = 0.25 / q.sqrt() * unit + 0.5 * sigma / q.sqrt() * unit.sin()
    assert loss == pytest.approx((q / (0.5 * sigma) ** 2 * (denoised - target) ** 2).mean())
    law = stats.loguniform(1e-4, 50)
    assert stats.kstest(sigma.flatten(), law.cdf).statistic < 2 / 512


@pytest.mark.parametrize(
    ("law", "density"),
    [
        ("power", lambda tau: tau ** (-2 / 3) / 3),
        ("uniform", np.ones_like),
        ("log-uniform", stats.loguniform(1e-3, 1).pdf),
        ("cos-map", lambda tau: 2 / (np.pi * (1 - 2 * tau + 2 * tau**2))),  # Esser et al., 2024
    ],
)
def test_tau_is_drawn_with_its_laws_density(law, density):
    seen = []

    def net(x, tau, condition):
        seen.append(tau.numpy())
        return x

    target = torch.zeros(20_000, 1, dtype=torch.float64)
    Rectified(tau_law=law).loss(net, target, Condition(), np.random.default_rng(0))
    counts, edges = np.histogram(seen[0], 16, (0.2, 1))
    expected = density((edges[:-1] + edges[1:]) / 2) * 0.05
    np.testing.assert_allclose(counts / len(target), expected, rtol=0.02)


@pytest.mark.parametrize("name", METHODS)
def test_empty_cells_reach_neither_the_loss_nor_the_network(name):
    mask = torch.tensor([True, True, False, True])
    target = torch.randn(8, 1, 4)

    def loss(values):
        def net(x, *_):
            return x.roll(1, -1)

        return METHODS[name]().loss(net, values, Condition(mask=mask), np.random.default_rng(0))

    assert loss(target) == loss(target.where(mask, 100.0))


@pytest.mark.parametrize("method", [{"name": "rectified", "sampler_steps": 32}, "one-step"])
def test_a_conditional_gaussian_is_learned_with_its_mean_and_spread(method):
    rng = np.random.default_rng(0)
    start = np.repeat(rng.uniform(-1.5, 1.5, (4000, 1)), 8, axis=1)
    end = 5 + 2 * start + (0.6 + 0.2 * start) * rng.normal(size=start.shape)
    data = xr.Dataset({"u": (("sample", "time", "x"), np.stack([start, end], 1))})
    network = {"widths": (32,), "embedding": 32}
    # With 32 calls a member, calibration sees too few windows to find a spread within 10%.
    options = {"network": network, "precision": "float32", "calibrate": method == "one-step"}
    model = ec.train(data, method=method, steps=700, batch_size=64, **options)
    inputs = xr.Dataset({"u": (("sample", "x"), [[-1.0] * 8, [0.0] * 8, [1.0] * 8])})
    drawn = model.sample(inputs, members=500).u
    np.testing.assert_allclose(drawn.mean(("member", "time", "x")), [3, 5, 7], atol=0.08)
    np.testing.assert_allclose(drawn.std(("member", "time", "x")), [0.4, 0.6, 0.8], rtol=0.1)


def test_the_one_step_loss_tells_streaks_of_two_directions_apart():
    y, x = torch.meshgrid(*[torch.arange(32) * 2 * torch.pi / 32] * 2, indexing="ij")
    rising, falling = ((5 * x + sign * 5 * y).sin().double()[None, None] for sign in (1, -1))
    # A faint background fills every band, so that no logarithm turns on rounding.
    background = 1e-3 * normal(np.random.default_rng(0), rising.shape, rising.device)

    def spectral_term(member):
        def net(x, tau, condition):
            return torch.cat([member + background, 0 * member], 1).expand_as(x)

        on, off = (
            OneStep(spectral_weight=weight).loss(
                net, rising + background, Condition(), np.random.default_rng(0)
            )
            for weight in (1, 0)
        )
        return on - off

    assert spectral_term(-rising) < 0.01
    assert spectral_term(falling) > 0.5


@pytest.mark.parametrize("shape", [(2,), (1, 8)])
def test_a_rare_outcome_pulls_on_the_one_step_mean_as_often_as_it_occurs(shape):
    # One outcome in five lies at 2 and the others at -0.5, so the mean is 0 and the median is not.
    target = per_sample(torch.tensor([2, -0.5, -0.5, -0.5, -0.5]), torch.empty(5, *shape))
    mean = torch.zeros(10, *shape, requires_grad=True)

    def net(x, tau, condition):
        return torch.cat([mean, -mean], 1)  # the members stay put

    method = OneStep(centring_weight=0)
    method.loss(net, target.expand(5, *shape), Condition(), np.random.default_rng(0)).backward()
    assert abs(mean.grad.sum()) < 1e-3 * mean.grad.abs().sum()


@pytest.mark.parametrize("shape", [(6, 3), (6, 2, 8)])
@pytest.mark.parametrize("name", METHODS)
def test_a_loss_is_a_plain_mean_over_samples(name, shape):
    sizes = torch.logspace(-1, 1, 6, dtype=torch.float64)
    target = torch.ones(shape).cumsum(-1).sin() * per_sample(sizes, torch.empty(shape))

    def loss(rows):
        share = Share(np.random.default_rng(0), rows, len(target))
        return METHODS[name]().loss(lambda x, *_: x.sin(), target[rows], Condition(), share)

    assert loss(range(6)) == pytest.approx((loss(range(2)) + 2 * loss(range(2, 6))) / 3)


@pytest.mark.parametrize(("name", "sampler"), [x for x in FITTING if not SAMPLERS[x[1]].adaptive])
def test_sampling_has_the_right_gradient(name, sampler):
    def members(weight):
        return drawn_by(METHODS[name](), lambda x, *_: (weight * x).tanh(), sampler, 3, (2, 2)).x

    torch.autograd.gradcheck(members, torch.tensor(0.3, dtype=torch.float64, requires_grad=True))


def test_the_one_step_loss_is_least_for_the_true_distribution():
    rng = np.random.default_rng(0)
    target = torch.from_numpy(rng.normal(MEAN, STD, (512, 1, 64)))

    def loss(mean, std, offset=0.0):
        def net(x, tau, condition):
            return torch.cat([mean + 0 * x[:, :1], offset + std * x[:, :1]], 1)

        return METHODS["one-step"]().loss(net, target, Condition(), np.random.default_rng(1))

    wrong = [(MEAN, 0.8 * STD), (MEAN, 1.2 * STD), (MEAN + 0.1, STD), (MEAN - 0.1, STD, 0.1)]
    assert loss(MEAN, STD) < min(loss(*settings) for settings in wrong)
