import math

import numpy as np
import pytest
import scoringrules
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

from eddycast import metrics
from eddycast.metrics import METRICS
from eddycast.metrics.fair_crps import fair_crps

counts, seeds = st.integers(2, 12), st.integers(0, 1000)


def draws(seed, m, n):
    """Two ensembles on a 3 × 2 grid, rounded so that they have ties."""
    rng = np.random.default_rng(seed)
    return rng.normal(0.3, 2, (m, 3, 2)).round(1), rng.normal(0, 1, (n, 3, 2)).round(1)


def score(metric, a, b):
    return metric(torch.as_tensor(a), torch.as_tensor(b))


@given(seeds, st.integers(1, 12), st.integers(1, 12))
def test_w1_agrees_with_scipy(seed, m, n):
    a, b = draws(seed, m, n)
    cells = [stats.wasserstein_distance(a[:, i, j], b[:, i, j]) for i, j in np.ndindex(3, 2)]
    assert score(metrics.w1, a, b) == pytest.approx(np.mean(cells))


@given(seeds, counts, st.integers(1, 12))
def test_crps_agrees_with_scoringrules(seed, m, n):
    a, b = draws(seed, m, n)
    each = [
        scoringrules.crps_ensemble(y, a, m_axis=0, estimator="fair", backend="numpy") for y in b
    ]
    assert score(metrics.crps, a, b) == pytest.approx(np.mean(each))


@pytest.mark.parametrize(("members", "expected"), [([0.0, 1, 2, 3], 1 / 6), ([4.0], 2.5)])
def test_crps_is_fair(members, expected):
    assert score(metrics.crps, members, [1.5]) == pytest.approx(expected)


@given(seeds, counts, counts)
def test_moment_scores_follow_their_definitions(seed, m, n):
    a, b = draws(seed, m, n)
    sa, sb, norm = a.std(0, ddof=1), b.std(0, ddof=1), np.linalg.norm
    assert score(metrics.mean_error, a, b) == pytest.approx(
        norm(a.mean(0) - b.mean(0)) / norm(b.mean(0))
    )
    assert score(metrics.std_error, a, b) == pytest.approx(norm(sa - sb) / norm(sb))
    assert score(metrics.spread_ratio, a, b) == pytest.approx(sa.mean() / sb.mean())


def test_waves_land_in_their_shells():
    y, x = torch.meshgrid(*[2 * math.pi * torch.arange(32.0) / 32] * 2, indexing="ij")
    for field, shells, shell, energy in [
        ((3 * x + 4 * y).cos(), "l1", 7, 0.25),
        ((3 * x - 4 * y).cos(), "l1", 7, 0.25),
        ((3 * x + 4 * y).cos(), "circular", 5, 0.25),
        ((5 * x).cos() - (5 * y).cos(), "circular", 5, 0.5),
    ]:
        assert float(metrics.energy_spectrum(field[None], shells)[shell]) == pytest.approx(energy)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=3), st.sampled_from(["l1", "circular"]))
@example([32, 32], "circular")
@example([32, 64], "circular")
def test_shells_sum_to_the_energy(shape, shells):
    field = torch.from_numpy(np.random.default_rng(0).normal(size=(3, *shape)))
    torch.testing.assert_close(
        metrics.energy_spectrum(field, shells).sum(), field.square().mean() / 2
    )


def test_spectrum_error_counts_only_complete_shells():
    field = np.random.default_rng(0).normal(size=(2, 32, 64))
    assert score(metrics.spectrum_error, 2 * field + 5, field) == pytest.approx(math.log(4))
    x = 2 * np.pi * np.arange(64) / 64
    assert score(metrics.spectrum_error, field + np.cos(16 * x), field) == pytest.approx(
        0, abs=1e-9
    )
    assert score(metrics.spectrum_error, field + np.cos(15 * x), field) > 0.1


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(("m", "n"), [(32, 32), (4, 40), (100, 16)])
def test_the_noise_floor_is_what_a_perfect_model_scores(name, m, n):
    rng, metric = np.random.default_rng(1), METRICS[name]

    def draw(count):
        return torch.from_numpy(rng.gamma(8, size=(count, 24, 24)))

    references = [draw(n) for _ in range(30)]
    perfect = np.mean([metric(draw(m), reference) for reference in references])
    floor = np.mean([metric.floor(reference, m).value for reference in references])
    assert floor == pytest.approx(perfect, rel=0.02 if name in ("crps", "spread_ratio") else 0.12)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 1), (4, 1), (3, 9), (7, 6)])
def test_the_crps_of_each_cell_has_the_gradient_of_its_definition(m, n):
    rng = np.random.default_rng(m)
    members = torch.tensor(rng.normal(size=(m, 3, 2)), requires_grad=True)
    outcomes = torch.tensor(rng.normal(size=(n, 1, 2)))
    within = (members[:, None] - members).abs().sum((0, 1)) / max(1, 2 * m * (m - 1))
    expected = (members[:, None] - outcomes).abs().mean((0, 1)) - within
    found = fair_crps(members, outcomes)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), members) for x in (found, expected)))
    # A tensor on the meta device has no values, so reading one would raise.
    assert fair_crps(members.to("meta"), outcomes.to("meta")).shape == (3, 2)
