import numpy as np
import pytest
import torch
from helpers import TINY, quick, tiny, trajectory, waves
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.core.layout import Axis
from eddycast.core.options import merged
from eddycast.networks.padding import Convolution
from eddycast.networks.tiles import Tiling
from eddycast.ops.condition import Condition


@given(
    st.lists(st.tuples(st.integers(1, 30), st.booleans()), min_size=1, max_size=3),
    st.integers(8, 20),
)
def test_a_local_network_gives_the_same_in_tiles_as_on_the_whole_frame(grid, size):
    shape, periodic = zip(*grid, strict=True)
    axes = [
        Axis(name=name, size=n, periodic=wraps)
        for name, (n, wraps) in zip("zyx", grid, strict=False)
    ]
    tiling = Tiling(axes, Tiling.tile_shape(shape, [size]))
    whole, part = Convolution(2, 1, periodic), Convolution(2, 1, tiling.periodic)
    part.load_state_dict(whole.state_dict())
    x, fields = torch.randn(2, 2, 1, *shape)
    tiled = tiling.over_frame(lambda x, _, given: part(torch.cat([x, given.fields[:, :1]], 1)))
    expected = whole(torch.cat([x, fields], 1))
    torch.testing.assert_close(tiled(x, torch.zeros(2), Condition(fields)), expected)


def test_a_model_trained_in_tiles_learns_the_whole_frame(tmp_path):
    options = merged(TINY, {"network": {"tile": 16}, "batch_size": 8})
    ec.train(waves(size=40), steps=120, calibrate=False, **options).save(tmp_path / "m")
    test = waves(size=40, seed=1)
    mean = ec.load(tmp_path / "m").sample(test, members=8).u.mean("member").values[:, 0]
    error, change = (((x - test.u.values[:, 1]) ** 2).mean(0) for x in (mean, test.u.values[:, 0]))
    assert error.max() < 0.25 * change.mean()


@pytest.mark.parametrize("method", ["one-step", "rectified", "diffusion-fno"])
def test_a_frame_that_does_not_fit_is_trained_on_and_drawn_in_tiles(method, monkeypatch):
    monkeypatch.setattr("eddycast.training.building.room_on", lambda _: 2**21)
    data = trajectory(6, (40, 64))
    data.u[:, :3, :3] = np.nan
    model, seen = quick(data, calibrate=False, **tiny(method)), set()
    model.model.network.register_forward_pre_hook(lambda _, x: seen.add(x[0].shape[2:]))
    drawn = model.sample(data, members=1, **({} if method == "one-step" else {"steps": 2}))
    assert seen == {model.model.options.network.tile} == {(20, 32)}
    assert (drawn.u.isnull() == data.u[0].isnull()).all()


def test_a_tile_with_too_many_axes_is_refused():
    with pytest.raises(ec.InputError, match="one for each of 2 axes"):
        quick(trajectory(), network={"tile": (8, 8, 8)})
