"""The start is carried only as far as the data shows it."""

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import quick, waves
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.model.dispersion import Dispersion
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.training.normalization import fit_scaling
from eddycast.training.options import TrainOptions
from eddycast.training.preparation import split_windows
from eddycast.transforms.damping import coefficients


def targets_of(data):
    options = TrainOptions()
    return fit_scaling(*split_windows(load_windows(data, options), options), linear=False).targets


def carried(targets, start):
    """The next state if the network gives zeros."""
    x = torch.as_tensor(start, dtype=torch.float32)[None, None]
    batch = Batch(Compensated(x[None]), Compensated(x[:, :0]), Compensated(torch.zeros(1, 1, 0)))
    return targets.decode(Compensated(torch.zeros_like(x)), batch).value[0, 0].numpy()


@pytest.mark.parametrize("periodic", [True, False])
def test_what_the_data_shows_is_kept_and_the_rest_removed(periodic):
    data = waves(runs=40, periodic=periodic)
    targets, x = targets_of(data), data.x.values
    usual = carried(targets, 0 * x)
    assert np.abs(carried(targets, np.sin(2 * x)) - usual - np.sin(2 * x)).max() < 0.03
    for unseen in (np.sin(5 * x), 1 + 0 * x):
        assert np.abs(carried(targets, unseen) - usual).max() < 0.01


@pytest.mark.parametrize("correlation", [0.9, 0.97])
def test_an_autoregressive_field_relaxes_to_each_cells_mean_at_its_own_rate(correlation):
    rng, pattern = np.random.default_rng(0), np.linspace(300, 310, 12)
    frames = [rng.normal(size=(60, 12))]
    for _ in range(15):
        frames.append(
            correlation * frames[-1] + rng.normal(0, (1 - correlation**2) ** 0.5, (60, 12))
        )
    targets = targets_of(xr.Dataset({"u": (("time", "sample", "x"), pattern + np.array(frames))}))
    change = carried(targets, pattern + 1) - carried(targets, pattern)
    assert change.mean() == pytest.approx(correlation, abs=0.015)
    assert np.abs(carried(targets, pattern) - pattern).max() < 0.05


def test_a_trend_is_not_pulled_back_to_its_mean():
    rng = np.random.default_rng(0)
    values = np.arange(100)[:, None] + rng.normal(0, 3, (100, 8))
    targets = targets_of(xr.Dataset({"u": (("time", "x"), values)}))
    assert carried(targets, np.full(8, 1000.0)).mean() > 990


@given(st.integers(0, 99), st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_coefficients_are_the_products_with_each_axis_basis(seed, shape):
    rng = np.random.default_rng(seed)
    values, bases = rng.normal(size=(2, 3, *shape)), [rng.normal(size=(n, 2)) for n in shape]
    letters = "ijk"[: len(shape)]
    formula = f"bc{letters},{','.join(x + x.upper() for x in letters)}->bc{letters.upper()}"
    found = coefficients(torch.from_numpy(values), [torch.from_numpy(x) for x in bases])
    np.testing.assert_allclose(found, np.einsum(formula, values, *bases), atol=1e-12)


@pytest.mark.parametrize("periodic", [True, False])
def test_even_an_untrained_model_stays_bounded_and_is_stored_whole(periodic, tmp_path):
    data = waves(periodic=periodic)
    model = quick(data, network={"widths": (8,), "heads": 1}, calibrate=False)
    model.model.dispersion = Dispersion(0.1)
    model.save(tmp_path / "m.safetensors")
    start = data.isel(sample=[0], time=[0]) + 0.2
    drawn = ec.load(tmp_path / "m.safetensors").sample(start, members=1, rollout=100)
    xr.testing.assert_equal(drawn.isel(time=[0]).u, model.sample(start, members=1).u)
    assert abs(drawn.u.isel(time=-1).mean()) < 0.05
    assert abs(drawn.u).max() < 3


def test_fine_tuning_keeps_what_only_the_new_data_shows(tmp_path):
    base, data = tmp_path / "base.safetensors", waves(runs=20)
    quick(data, output=base, calibrate=False)
    finer = data.assign(u=data.u + waves(runs=20, seed=1).u ** 2)
    targets = ec.train(finer, start_from=base, steps=1, calibrate=False).model.scaling.targets
    short = np.sin(4 * data.x.values)
    assert np.abs(carried(targets, short) - carried(targets, 0 * short) - short).max() < 0.1
