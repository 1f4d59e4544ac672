"""Quantities that the data nearly conserves keep their narrow distribution in members."""

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import quick

import eddycast as ec
from eddycast.data.constraints import divergence_share

DIMS = "sample", "time", "y", "x"


def stirred(runs, seed, size=1.0, offset=0.0, masked=False):
    """A velocity is drawn anew, and keeps 90% of its energy to 0.1%. `c` keeps nothing."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(3, runs, 2, 8, 8))
    values[..., 0] = np.nan if masked else values[..., 0]
    energies = size**2 * rng.uniform(0.5, 2, (runs, 1)) * [1, 0.9]
    energies[:, 1] *= 1 + 0.001 * rng.normal(size=runs)
    values[:2] *= np.sqrt(energies / np.nanvar(values[:2], axis=(3, 4)).sum(0))[..., None, None]
    values[2] *= rng.lognormal(0, 0.3, (runs, 2, 1, 1))
    fields = zip("uvc", values + offset, strict=True)
    return xr.Dataset({name: (DIMS, x) for name, x in fields}, {"time": [0.0, 1.0]})


def kept_shares(model, data):
    drawn, start = model.sample(data, members=8), data.isel(time=0).rename(sample="case")
    after, before = ((x.u.var(("y", "x")) + x.v.var(("y", "x"))) for x in (drawn, start))
    return (after / before.drop_vars("time")).values


@pytest.mark.parametrize("kind", [{}, {"offset": 1e6}, {"size": 1e-12}, {"masked": True}])
def test_the_members_energy_follows_their_start_as_closely_as_the_data_s(kind, tmp_path):
    quick(stirred(150, 0, **kind), steps=20, output=tmp_path / "m.safetensors")
    model = ec.load(tmp_path / "m.safetensors")
    shares = kept_shares(model, stirred(16, 1, **kind))
    assert 0.0002 < np.sqrt(np.mean((shares / 0.9 - 1) ** 2)) < 0.003
    # The variance of `c` is as wide in the data as in members.
    assert model.model.integrals.pulls[5] < 0.9


@pytest.mark.parametrize("seed", [1, 2])
def test_calibration_does_not_widen_members_against_their_held_variance(seed):
    model = quick(stirred(150, 0), steps=20, seed=seed)
    model.model.integrals = None
    assert np.median(kept_shares(model, stirred(16, 1))) < 3


def test_without_laws_or_far_from_the_training_range_members_stay_as_drawn():
    model, plain = (quick(stirred(150, 0), steps=20, laws=x) for x in (True, False))
    assert plain.model.integrals is None
    assert kept_shares(plain, stirred(16, 1)).std() > 0.05
    far = stirred(2, 1, size=30)
    held = model.sample(far, members=2)
    model.model.integrals = None
    xr.testing.assert_allclose(held, model.sample(far, members=2), atol=1e-5)


def test_the_other_laws_still_hold():
    data = ec.simulate("shear-layer", samples=48, size=16, end_time=0.2)
    model = quick(data, steps=10)
    assert model.model.integrals.pulls[2:].min() > 0.5
    drawn = model.sample(ec.simulate("shear-layer", samples=4, size=16, seed=1), members=2)
    values = drawn.to_dataarray().transpose(..., "variable", "y", "x").values.reshape(-1, 2, 16, 16)
    assert divergence_share(values, model.model.layout).max() < 1e-4
    assert np.abs(values[:, 1].mean((1, 2))).max() < 1e-5


def test_a_cell_changes_in_proportion_to_its_share():
    model, data = quick(stirred(150, 0), steps=20), stirred(2, 1)
    integrals = model.model.integrals
    integrals.shares = torch.ones(3, 8, 8) * (torch.arange(8) > 3)
    assert kept_shares(model, data).mean() == pytest.approx(0.9, rel=0.3)
    held = model.sample(data, members=2)
    model.model.integrals = None
    change = abs(held.u - model.sample(data, members=2).u)
    assert change.isel(x=slice(4)).max() < 1e-6
    assert change.isel(x=slice(4, None)).max() > 1e-2
