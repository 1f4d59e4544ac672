import numpy as np
import pytest
import torch
import xarray as xr

import eddycast as ec

slow = pytest.mark.slow
TINY = {
    "network": {"widths": (8, 24), "blocks": 1, "heads": 2, "embedding": 24},
    "batch_size": 4,
    "precision": "float32",  # the same on every processor, and faster at this size
}
TINY_FNO = {"width": 8, "modes": 4, "blocks": 1, "lifting": 16, "embedding": 8}


def tiny(method):
    """The options of a small model of any method."""
    if method == "fno":
        return TINY | {"method": method, "network": TINY_FNO}
    return TINY | {"method": {"name": method} | ({"fno": TINY_FNO} if "fno" in method else {})}


def trajectory(frames=12, shape=(6, 8), seed=0, **coords):
    """A random walk `u(time, y, x)` with small steps."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape) + 0.05 * rng.normal(size=(frames, *shape)).cumsum(0)
    dims = ("time", *"zyx"[-len(shape) :])
    return xr.Dataset({"u": (dims, values.astype("f4"))}, {"time": np.arange(frames), **coords})


def waves(runs=10, frames=20, size=16, speed=0.1, seed=0, periodic=True):
    """Runs `u(sample, time, x)` of two long waves, which travel so many radians a step."""
    rng, x = np.random.default_rng(seed), 2 * np.pi * np.arange(size) / size
    moved = x - speed * np.arange(frames)[:, None]
    phases, sizes = rng.uniform(0, 2 * np.pi, (2, runs, 1, 1)), rng.uniform(0.5, 1, (2, runs, 1, 1))
    values = sum(sizes[k] * np.sin((k + 1) * moved + phases[k]) for k in range(2))
    coords = {"time": np.arange(frames), "x": ("x", x, {"period": 2 * np.pi} if periodic else {})}
    return xr.Dataset({"u": (("sample", "time", "x"), values.astype("f4"))}, coords)


def ensemble_of(values, times=(1.0,)):
    """A dataset from `(case, member, time, y, x)` values."""
    return xr.Dataset({"u": (("case", "member", "time", "y", "x"), values)}, {"time": list(times)})


def same_weights(a, b):
    first, second = a.model.state_dict(), b.model.state_dict()
    return first.keys() == second.keys() and all(first[key].equal(second[key]) for key in first)


def quick(data, **options):
    return ec.train(data, **TINY | {"steps": 2} | options)


def write(dataset, path):
    dataset.to_netcdf(path, engine="h5netcdf")


def weight_gap(a, b):
    """The distance between two models' weights, over their length."""
    first, second = (
        torch.cat([w.detach().cpu().flatten() for w in x.model.parameters()]) for x in (a, b)
    )
    return float((first - second).norm() / second.norm())
