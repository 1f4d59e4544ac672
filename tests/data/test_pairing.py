"""Coarse runs that do not belong to the fine ones are refused, and those that may are not."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec


def pair(runs=8, waves=6, seed=0):
    """Fine runs of a few random waves, and the same on a grid half as fine with some error."""
    rng, x = np.random.default_rng(seed), np.arange(32) / 32
    angles = 2 * np.pi * np.arange(1, waves + 1)[:, None] * x
    values = rng.normal(size=(runs, 2, 2 * waves)) @ np.vstack([np.sin(angles), np.cos(angles)])
    fine = xr.Dataset({"u": (("sample", "time", "x"), values)}, {"x": x, "time": [0.0, 1.0]})
    coarse = fine.isel(x=slice(None, None, 2))
    return fine, coarse + 0.1 * rng.normal(size=coarse.u.shape)


@given(st.integers(3, 40), st.integers(1, 4), st.integers(0, 1000))
def test_runs_that_belong_together_pass(runs, waves, seed):
    fine, coarse = pair(runs, waves, seed)
    assert ec.inspect(fine, inputs_from=coarse)["input_grid"] == {"x": 16}


def test_two_swapped_runs_are_named():
    fine, coarse = pair(waves=4)
    with pytest.raises(ec.InputError, match=r"run 2 of .* starts like run 5 of"):
        ec.inspect(fine, inputs_from=coarse.isel(sample=[0, 1, 5, 3, 4, 2, 6, 7]))


def test_swapped_runs_that_are_somewhat_alike_are_named_among_hundreds():
    fine, _ = pair(400)
    fine.u[390] += 2 * fine.u[3].values
    order = np.arange(400)
    order[[3, 390]] = 390, 3
    with pytest.raises(ec.InputError, match=r"run 3 of .* starts like run 390 of"):
        ec.inspect(fine, inputs_from=(fine + 0.01 * pair(400, seed=1)[0]).isel(sample=order))


@pytest.mark.parametrize("waves", [3, 10])
def test_many_shuffled_runs_are_refused_and_unrelated_ones_prove_nothing(waves):
    """The coarse grid distorts 10 waves, and with 3 many runs start alike."""
    (fine, coarse), (_, other) = (pair(200, waves, seed) for seed in (0, 1))
    with pytest.raises(ec.InputError, match="starts like run"):
        ec.inspect(fine, inputs_from=coarse.isel(sample=sorted(range(200), key=str)))
    assert ec.inspect(fine, inputs_from=other)["inputs"] == ["u"]


def test_a_parameter_in_another_order_is_named_and_a_result_that_differs_is_not():
    fine, coarse = pair(runs=3)
    fine, coarse = (x.assign(Re=("sample", [50.0, 100, 200])) for x in (fine, coarse))
    assert ec.inspect(fine, inputs_from=coarse.assign(Re=coarse.Re * 1.1))["inputs"] == ["u"]
    with pytest.raises(ec.InputError, match=r"run 1 has Re 200 in .* and 100 in"):
        ec.inspect(fine, inputs_from=coarse.assign(Re=("sample", [50.0, 200, 100])))


def test_simulations_from_different_seeds_are_refused():
    options = {"size": 16, "samples": 3, "end_time": 0.01, "progress": False}
    fine, coarse, other = (
        ec.simulate("shear-layer", solver_size=size, seed=seed, **options)
        for size, seed in ((32, 0), (16, 0), (16, 1))
    )
    assert ec.inspect(fine, inputs_from=coarse)["inputs"] == ["ux", "uy"]
    with pytest.raises(ec.InputError, match=r"has the seed 1 and .* 0"):
        ec.inspect(fine, inputs_from=other)
