"""Small weather records."""

import numpy as np
import xarray as xr

import eddycast as ec

SMALL = {"network": {"widths": (8, 16)}, "precision": "float32", "progress": False}


def red_noise(*shape, memory=0.8, seed=0):
    """It has unit variance, and is correlated along its first axis."""
    x = np.random.default_rng(seed).normal(size=shape)
    for i in range(1, len(x)):
        x[i] = memory * x[i - 1] + np.sqrt(1 - memory**2) * x[i]
    return x


def record(values, name="t", hours=6, calendar="standard", **attrs):
    """Put `(time, lat, lon)` on the globe, with times as a file holds them."""
    times, lats, lons = np.shape(values)
    clock = {"units": "hours since 2001-01-01", "calendar": calendar}
    coords = {
        "time": ("time", hours * np.arange(times, dtype=float), clock),
        "lat": ("lat", np.linspace(-75, 75, lats), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(lons) * 360 / lons, {"units": "degrees_east"}),
    }
    return xr.Dataset({name: (("time", "lat", "lon"), np.asarray(values, "f4"), attrs)}, coords)


def untrained(data, **options):
    """What the transforms forecast, since two steps hardly move the network."""
    return ec.train(data, **SMALL | {"steps": 2, "calibrate": False} | options)


def weather(frames=64):
    """It has a daily cycle, a bending trend, rain, a direction, land, a hole and forcing."""
    steps, noise = np.arange(frames)[:, None, None], red_noise(frames, 4, 4, 6, memory=0.3)
    data = record(3 * np.sin(np.pi * steps / 2) + (steps / 12) ** 2 + noise[:, 0], units="K")
    dims = data.t.dims
    data["pr"] = dims, noise[:, 1].clip(0) ** 2, {"standard_name": "precipitation_amount"}
    data["wdir"] = dims, 40 * noise[:, 2] % 360, {"units": "degrees"}
    data["zeta"] = dims, noise[:, 3] * (np.arange(6) > 1)
    data["sun"] = "time", np.cos(np.arange(frames))
    data["t"][frames // 2, 1, 1] = np.nan
    return data.astype("f4")
