"""Fine-tuning a model that learned on a coarser grid."""

import numpy as np
import pytest
import xarray as xr
from helpers import TINY, tiny

import eddycast as ec

NETWORK = {"widths": (16, 24), "blocks": 1, "heads": 2}


def shifted_waves(runs, size, seed):
    """Two long waves move by a quarter of the ring, which no local rule can learn."""
    rng, x = np.random.default_rng(seed), 2 * np.pi * (np.arange(size) + 0.5) / size
    moved, (a, b) = x - np.array([[0], [np.pi / 2]]), rng.normal(size=(2, 2, runs, 1, 1))
    values = sum(a[k] * np.sin((k + 1) * moved) + b[k] * np.cos((k + 1) * moved) for k in range(2))
    coords = {"time": [0.0, 1.0], "x": ("x", x, {"period": 2 * np.pi})}
    return xr.Dataset({"u": (("sample", "time", "x"), values.astype("f4"))}, coords)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    path = tmp_path_factory.mktemp("base") / "base.safetensors"
    options = TINY | {"network": NETWORK, "batch_size": 16, "symmetries": "shift:x"}
    ec.train(shifted_waves(200, 16, 0), steps=150, calibrate=False, output=path, **options)
    return path


@pytest.mark.parametrize(("size", "levels"), [(32, 3), (64, 4)])
def test_before_any_training_it_predicts_as_the_coarse_model_did(base, size, levels, tmp_path):
    path, test = tmp_path / "m.safetensors", shifted_waves(16, size, 2)
    options = {"steps": 1, "calibrate": False, "symmetries": "shift:x", "output": path}
    ec.train(shifted_waves(40, size, 1), start_from=base, **options)
    model = ec.load(path)
    assert len(model.model.options.network.widths) == levels
    mean = model.sample(test, members=8).u.mean("member").values[:, 0]
    assert np.std(mean - test.u.values[:, 1]) < 0.4 * test.u.values.std()
    with pytest.warns(ec.InputWarning, match="finished already"):
        ec.train(shifted_waves(40, size, 1), start_from=base, resume=True, **options)


@pytest.mark.parametrize("method", ["rectified", "diffusion-fno", "uvit"])
@pytest.mark.parametrize("size", [20, 32])
def test_every_network_takes_a_finer_grid(method, size, tmp_path):
    path = tmp_path / "base.safetensors"
    ec.train(shifted_waves(12, 16, 0), steps=2, calibrate=False, output=path, **tiny(method))
    model = ec.train(shifted_waves(12, size, 1), start_from=path, steps=2, calibrate=False)
    drawn = model.sample(shifted_waves(2, size, 2), members=1, steps=1).u
    assert drawn.sizes["x"] == size
    assert np.isfinite(drawn).all()


def moved_pattern(runs, size, frames, seed):
    """Two waves on a large offset turn into each other, beside a wall that holds no values."""
    rng, x = np.random.default_rng(seed), (np.arange(size) + 0.5) / size
    angles = rng.uniform(0, 2 * np.pi, (runs, 1, 1)) + 2.0 * np.arange(frames)[:, None]
    values = 300 + 5 * x + np.cos(angles) * np.sin(3 * x) + np.sin(angles) * np.cos(5 * x)
    coords = {"time": np.arange(frames), "x": x}
    return xr.Dataset({"u": (("sample", "time", "x"), values)}, coords).where(lambda d: d.x > 1 / 8)


@pytest.mark.parametrize(("runs", "frames", "part"), [(150, 2, "kernel"), (1, 150, "linear")])
def test_a_regression_under_the_network_moves_to_the_finer_grid(runs, frames, part, tmp_path):
    path, options = tmp_path / "base.safetensors", {"steps": 2, "calibrate": False}
    coarse = ec.train(moved_pattern(runs, 16, frames, 0), output=path, **TINY | options)
    assert part in coarse.model.scaling.targets.parts
    model = ec.train(moved_pattern(12, 32, 2, 1), start_from=path, output=tmp_path / "m", **options)
    test = moved_pattern(8, 32, 2, 2)
    error = ec.load(tmp_path / "m").sample(test, members=2).u[:, 0, 0].values - test.u.values[:, 1]
    assert part in model.model.scaling.targets.parts
    assert np.sqrt(np.nanmean(error**2)) < 0.1


def test_a_kernel_with_as_many_modes_as_the_grid_has_cells_moves_too(tmp_path):
    data, options = moved_pattern(150, 16, 2, 0), {"steps": 1, "calibrate": False}
    data = data.fillna(300) + 0.01 * np.random.default_rng(0).normal(size=data.u.shape)
    base = ec.train(data, output=tmp_path / "base", **TINY | options)
    assert base.model.scaling.kernel.weights.shape[1] == 16
    finer = moved_pattern(12, 32, 2, 1).fillna(300)
    model = ec.train(finer, start_from=tmp_path / "base", **options)
    assert model.model.scaling.kernel.weights.shape[1] == 16


def test_another_domain_is_refused(base):
    data = shifted_waves(12, 32, 1)
    data = data.assign_coords(x=("x", 2 * data.x.values, {"period": 4 * np.pi}))
    with pytest.raises(ec.InputError, match=r"its x spans .* to 12\.3.*the same domain"):
        ec.train(data, start_from=base, steps=1)
