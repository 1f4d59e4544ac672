"""Memory does not grow with the members or the frames, and chunks change no statistic."""

import numpy as np
import pytest
from helpers import quick, trajectory, write
from hypothesis import given
from hypothesis import strategies as st
from processes import Command

from eddycast.core.moments import Moments
from eddycast.evaluation import members
from eddycast.evaluation.summaries import Maps

SHAPE = (64, 64)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    for frames in (20, 2000):
        write(trajectory(frames, SHAPE), folder / f"{frames}.nc")
    quick(folder / "20.nc", network={"widths": (8, 8, 8), "heads": 1}).save(folder / "model")
    return folder


def peak(command, folder):
    job = Command(f"{command} --device cpu", folder)
    assert job.wait()[0] == 0
    return job.peak_bytes


def test_the_peak_memory_is_the_same_for_many_more_members(folder):
    drawing = "sample model 20.nc --start 18 --set batch_size=10 --members {0} -o {0}-members.nc"
    scoring = "evaluate {0}-members.nc 20.nc --set details=false"
    values = 5000 * 4 * np.prod(SHAPE)
    # Scoring reads 2 MiB at a time, which 10 members do not fill.
    for command, share in ((drawing, 0.25), (scoring, 0.75)):
        few, many = (peak(command.format(count), folder) for count in (10, 5000))
        assert many - few < share * values


def test_the_peak_memory_is_the_same_for_many_more_frames(folder):
    few, many = (
        peak(f"sample model 20.nc --members 1 --rollout {count} -o {count}-times.nc", folder)
        for count in (500, 2000)  # by 500 frames, HDF5's caches are full
    )
    assert many - few < 0.5 * 1500 * 4 * np.prod(SHAPE)


@pytest.mark.parametrize("chunk", [1, 7, 1000])
def test_a_running_deviation_is_numpys(monkeypatch, chunk):
    values = (1e4 + np.random.default_rng(0).normal(size=(1000, 3))).astype("f4")
    monkeypatch.setattr(members, "BLOCK_VALUES", 3 * chunk)
    found = Maps.of(members.Members.of(values)).spread
    np.testing.assert_allclose(found, values.astype("f8").std(axis=0, ddof=1), rtol=1e-6)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=20), st.sampled_from([0, 1e9]))
def test_the_moments_of_parts_add_up_to_those_of_the_whole(sizes, offset):
    parts = [offset + i + np.random.default_rng(i).normal(size=n) for i, n in enumerate(sizes)]
    total = sum((Moments(x.size, x.mean(), x.var()) for x in parts), Moments())
    whole = np.concatenate(parts)
    assert (total.count, total.mean) == (whole.size, pytest.approx(whole.mean(), rel=1e-12))
    assert total.std == pytest.approx(whole.std(), rel=1e-6)
