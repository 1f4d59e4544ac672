"""Runs that are stored more than once stay on one side of the validation split."""

import warnings

import numpy as np
import pytest
import xarray as xr
from helpers import quick, trajectory
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.io.options import DataOptions


def as_runs(values):
    return xr.Dataset({"u": (("sample", "time", "y", "x"), np.array(values, "f4"))})


def walks(count, frames):
    return np.stack([trajectory(frames, seed=seed).u.values for seed in range(count)])


def sides(values, seed=0, **options):
    """The training and validation pairs, and the frames that both have."""
    pairs = load_windows(as_runs(values), DataOptions(**options))
    parts = pairs.split(0.2, np.random.default_rng(seed))
    return *parts, np.intersect1d(*(part.digests[part.frames, 1] for part in parts))


def test_train_and_inspect_say_that_runs_are_stored_twice():
    for job in (quick, ec.inspect):
        with pytest.warns(ec.InputWarning, match="12 of the 24 pairs are copies"):
            job(as_runs([*walks(3, 5)] * 2))


@given(st.integers(1, 8), st.integers(0, 99), st.booleans())
def test_copies_split_as_their_originals_do(count, seed, unconditional):
    runs = walks(count, 20)
    runs[:, 8:11] = 0
    once = sides(runs, seed, unconditional=unconditional)
    training, held, shared = sides([*runs, *runs[::-1]], seed, unconditional=unconditional)
    assert (len(training), len(held)) == (2 * len(once[0]), 2 * len(once[1]))
    np.testing.assert_array_equal(shared, once[2])


@given(st.integers(2, 12), st.integers(1, 11), st.integers(0, 99))
def test_overlapping_windows_of_one_run_share_no_frame_across_the_split(length, step, seed):
    (run,) = walks(1, 120)
    firsts = np.random.default_rng(seed).permutation(range(0, 121 - length, min(step, length - 1)))
    training, held, shared = sides([run[first : first + length] for first in firsts], seed)
    assert len(training) > 2 * len(held) > 0
    assert not shared.size


@pytest.mark.parametrize("state", [0.0, np.arange(8.0)], ids=["uniform", "patterned"])
@pytest.mark.parametrize("frames", [[0], [0, 1], [2, 3], [0, 4, 5]], ids=str)
def test_runs_that_share_a_start_or_a_state_of_rest_are_not_copies(state, frames):
    runs = walks(10, 6)
    runs[:, frames] = state
    with warnings.catch_warnings(action="error"):
        training, held, _ = sides(runs)
    assert (len(training), len(held)) == (40, 10)
