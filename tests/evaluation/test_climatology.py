"""The climatology as a rival of an ensemble."""

import numpy as np
import xarray as xr
from helpers import quick

import eddycast as ec


def test_on_a_small_grid_the_climatology_hardly_depends_on_the_seed():
    rng = np.random.default_rng(0)
    runs = xr.Dataset({"u": (("sample", "time", "x"), rng.normal(size=(20, 60, 8)))})
    drawn = xr.Dataset({"u": (("case", "member", "time", "x"), rng.normal(size=(2, 4, 2, 8)))})
    reference = runs.isel(sample=[0, 1], time=[0, 1, 2]) * 0
    found = [
        ec.evaluate(drawn, reference, climatology=runs, match="order", seed=seed, details=False)
        for seed in range(5)
    ]
    scores = [x["by_lead"][0]["climatology"]["mean"]["crps"] for x in found]
    np.testing.assert_allclose(scores, (2**0.5 - 1) / np.pi**0.5, rtol=0.1)


def test_the_climatology_of_a_corrected_end_holds_no_initial_conditions():
    values = np.random.default_rng(0).normal(size=(40, 2, 8)) + np.array([[100], [0]])
    fine = xr.Dataset({"u": (("sample", "time", "x"), values)}, {"time": [0.0, 1.0]})
    drawn = quick(fine, inputs_from=fine + 0.1, frames="1:").sample(fine + 0.2, start=1, members=4)
    scores = ec.evaluate(drawn, fine, climatology=fine + 0.01, details=False)
    assert scores["climatology"]["mean"]["crps"] < 1
