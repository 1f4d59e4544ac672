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
