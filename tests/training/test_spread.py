"""The factor on the spread, for ensembles whose defect is known."""

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st

from eddycast.ops.fourier import band_energies
from eddycast.training.spread import FACTORS, MEMBERS, Trial, measure

SIDE = 32


def white(rng, count):
    return rng.normal(size=(count, SIDE, SIDE))


def wave(rng, count):
    """The longest wave, with a variance of 1 in each cell."""
    phase = np.linspace(0, 2 * np.pi, SIDE, endpoint=False)
    return rng.normal(size=(count, 1, 2)) @ np.stack([np.sin(phase), np.cos(phase)])


def still(rng, count):
    return np.zeros((count, SIDE, SIDE))


def factor(model, nature, units=lambda x: x):
    """`model` and `nature` draw departures from a predicted mean of zero."""
    rng, aim = np.random.default_rng(0), np.zeros((MEMBERS, SIDE, SIDE))

    def pair():
        sides = model(rng, MEMBERS), aim, nature(rng, 1)
        return [measure(*(torch.from_numpy(units(x)) for x in sides), rng)]

    return float(Trial.of([pair() for _ in range(64)]).factors())


@pytest.mark.parametrize("width", [0.6, 1, 1.5])
def test_a_spread_that_is_wrong_at_every_scale_is_mended(width):
    found = factor(lambda rng, n: width * white(rng, n), white)
    assert found * width == pytest.approx(1, abs=0.03)


def test_an_error_at_large_scales_does_not_inflate_the_small_ones():
    # The cells' CRPS alone asks for 1.22, which puts half as much energy again into each shell.
    found = factor(white, lambda rng, n: white(rng, n) + 0.7 * wave(rng, n))
    assert found == pytest.approx(1, abs=0.05)


def test_a_wrong_spectrum_does_not_spoil_a_right_spread():
    found = factor(white, lambda rng, n: 0.6 * white(rng, n) + 0.8 * wave(rng, n))
    assert found == pytest.approx(1, abs=0.1)  # the spectrum alone asks for 0.6


@pytest.mark.parametrize(
    "units",
    [
        lambda x: 1e-12 * x,
        lambda x: 1e5 + x,
        lambda x: np.where(np.arange(SIDE) < 10, np.nan, 300 + x),
    ],
)
def test_units_and_masks_leave_the_factor(units):
    found = factor(lambda rng, n: 0.6 * white(rng, n), white, units)
    assert found * 0.6 == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("nature", [white, still])
def test_members_with_no_spread_keep_a_factor_of_one(nature):
    assert factor(still, nature) == pytest.approx(1)


@given(st.integers(0, 99), st.lists(st.integers(2, 7), min_size=1, max_size=3))
def test_the_spectral_score_is_that_of_the_scaled_members(seed, shape):
    rng = np.random.default_rng(seed)
    members, aim, truth = torch.from_numpy(rng.normal(size=(3, MEMBERS, *shape)))
    found = Trial.of([[measure(members, aim, truth, rng)]]).spectral[0, 0]
    for i in (0, 20, len(FACTORS) - 1):
        fields = torch.cat([aim + FACTORS[i] * (members - aim), truth[:1]])
        *drawn, real = band_energies(fields[None])[0][0].log()
        within = sum((a - b).abs() for a in drawn for b in drawn) / (MEMBERS * (MEMBERS - 1))
        expected = (sum((a - real).abs() for a in drawn) / MEMBERS - within / 2).mean()
        assert found[i] == pytest.approx(float(expected), abs=1e-4)


def test_calibration_restores_the_spread_that_a_coarse_sampler_loses():
    values = np.random.default_rng(0).normal(size=(100, 2, 64))
    data = xr.Dataset({"u": (("sample", "time", "x"), values)})
    method = {"name": "rectified", "sampler": "euler", "sampler_steps": 3}
    spreads = [
        float(
            quick(data, method=method, calibrate=flag).sample(data.isel(sample=[0]) + 0.1).u.std()
        )
        for flag in (False, True)
    ]
    assert spreads[0] < 0.75
    assert spreads[1] == pytest.approx(1, abs=0.15)
