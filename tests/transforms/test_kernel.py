"""The kernel forecast: against direct solves, and when a model gets one."""

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import quick, tiny
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.ops.batch import Batch
from eddycast.ops.compensated import Compensated
from eddycast.transforms import kernel
from eddycast.transforms.base import Chain
from eddycast.transforms.kernel import KernelForecast
from eddycast.transforms.normalization import Normalization


def far_apart(runs=150, seed=0, noise=0.05):
    """The right half ends as a curved function of the left half's start, and the left at rest."""
    rng, values = np.random.default_rng(seed), np.zeros((runs, 2, 16), "f4")
    amounts = rng.normal(size=(runs, 2))
    values[:, 0, :8] = amounts @ np.sin([np.arange(8), 2 * np.arange(8)])
    values[:, 1, 8:] = np.tanh(amounts) @ np.cos([np.arange(8), 2 * np.arange(8)])
    values[:, 1, 8:] += noise * rng.normal(size=(runs, 8))
    return xr.Dataset({"u": (("sample", "time", "x"), values)})


@given(st.integers(0, 1000))
def test_a_forecast_is_the_ridge_solution_without_the_start_itself(seed):
    rng = np.random.default_rng(seed)
    starts, targets = (torch.from_numpy(rng.normal(size=(13, 1, 3))).float() for _ in range(2))
    batch = Batch(*[Compensated(starts[:, None])] * 2, Compensated(torch.zeros(13, 1, 0)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "RIDGES", (0.3,))
        patch.setattr(kernel, "SHARPNESSES", (2.0,))
        cells = Normalization(torch.zeros(1, 3), torch.ones(1, 1))
        fit = KernelForecast.fitted(cells, Chain(), batch.rows(0, 12), targets[:12], 3)
    found = fit.forecast(batch)
    x, y = starts[:, 0].double().numpy(), targets[:, 0].double().numpy()
    squares = np.square(x[:, None] - x).sum(-1)
    gram = np.exp(-2 * squares / (squares[:12, :12].sum() / (12 * 11)))
    for row in range(13):
        others = np.setdiff1d(np.arange(12), row)
        weights = np.linalg.solve(
            gram[np.ix_(others, others)] + 0.3 * np.eye(len(others)), y[others]
        )
        np.testing.assert_allclose(found[row, 0], gram[row, others] @ weights, atol=1e-3)


@pytest.mark.parametrize("method", ["one-step", "rectified"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_an_untrained_network_has_the_kernels_skill_and_keeps_it_in_a_file(
    tmp_path, method, offset
):
    data, test = (far_apart(seed=seed).astype(float) + offset for seed in (0, 1))
    model = quick(data, calibrate=False, **tiny(method))
    model.save(tmp_path / "m.safetensors")
    drawn = ec.load(tmp_path / "m.safetensors").sample(test, members=8).u
    xr.testing.assert_equal(drawn, model.sample(test, members=8).u)
    error = drawn.values[:, :, 0].mean(1) - test.u.values[:, 1]
    assert error[:, 8:].std() < 0.3 * test.u[:, 1, 8:].std()
    assert abs(error[:, :8]).max() < 0.02
    assert ec.inspect(tmp_path / "m.safetensors")["fields"]["u"]["learns"] == "residual"


def test_the_kernel_follows_a_parameter():
    def scaled(seed):
        data, sizes = far_apart(300, seed), np.random.default_rng(seed + 2).uniform(-1, 1, 300)
        data.u[:, 1] *= sizes[:, None].astype("f4")
        return data.assign(gain=("sample", sizes))

    drawn = quick(scaled(0), calibrate=False).sample(test := scaled(1), members=8).u
    assert (drawn.values[:, :, 0].mean(1) - test.u.values[:, 1]).std() < 0.3 * test.u[:, 1].std()


def test_mirror_images_are_among_the_training_starts():
    forecast = quick(far_apart(), symmetries="mirror:x", calibrate=False).model.scaling.kernel
    assert len(forecast.anchors) == 2 * 135


def test_quiet_cells_stay_quiet_though_the_forecast_gains_little():
    model = quick(far_apart(noise=30), calibrate=False, steps=20)
    spread = model.sample(far_apart(1, 1), members=16).u.std("member").values.ravel()
    assert spread[:8].max() < 0.2 * spread[8:].mean()


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (far_apart() + 30 * np.random.default_rng(1).normal(size=(150, 2, 16)), {}),
        (far_apart(runs=40), {}),
        (far_apart(), {"linear": False}),
        (far_apart(), {"validation": 0}),
        (far_apart(), {"periodic": "x", "symmetries": "shift:x"}),
        (far_apart().isel(time=[0, 1, 1]), {}),
    ],
)
def test_there_is_no_kernel_where_it_cannot_be_trusted(data, options):
    assert quick(data, calibrate=False, **options).model.scaling.kernel is None
