"""Physical laws hold exactly where they are declared or asked for, and nowhere else."""

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import quick, trajectory
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.ops.constraints import bounded, without_divergence


def divergence(data):
    """Over the gradient, for the fields u and v."""
    kx, ky = (np.fft.fftfreq(data.sizes[x], float(data[x][1] - data[x][0])) for x in "xy")
    u, v = (np.fft.fft2(data[name].values.astype(float)) for name in "uv")
    gradient = np.sqrt(np.mean((kx**2 + ky[:, None] ** 2) * (abs(u) ** 2 + abs(v) ** 2)))
    return np.sqrt(np.mean(abs(kx * u + ky[:, None] * v) ** 2)) / gradient


@pytest.mark.parametrize("method", ["one-step", "rectified"])
def test_a_declared_flow_keeps_its_divergence_and_totals(files, method):
    drawn = quick(files / "train.nc", method=method).sample(files / "test.nc", rollout=3)
    assert divergence(drawn.rename(ux="u", uy="v")) < 1e-5
    assert abs(drawn.ux.mean(["y", "x"])).max() < 1e-6


def test_laws_are_never_assumed_but_can_be_asked_for():
    data = trajectory(shape=(6, 9), x=0.3 * np.arange(9), y=-np.arange(6.0)).assign(
        v=lambda x: x.u**2
    )
    assert divergence(quick(data, periodic="y,x").sample(data)) > 0.1
    with pytest.warns(ec.InputWarning, match='breaks divergence_free="u,v"; the samples'):
        drawn = quick(data, periodic="y,x", divergence_free="u,v").sample(data)
    assert divergence(drawn) < 1e-5
    with pytest.raises(ec.InputError, match="periodic on every axis"):
        quick(data, divergence_free="u,v")


def test_a_declared_law_that_the_data_breaks_is_dropped(files):
    data = xr.load_dataset(files / "train.nc")
    data["ux"].values += data.time.values[:, None, None]
    with pytest.warns(ec.InputWarning, match="breaks `?conserved.*not enforced"):
        assert not quick(data).model.layout.conserved


@pytest.mark.parametrize("problem", ["cloud-shock", "richtmyer-meshkov"])
def test_an_untrained_model_of_a_gas_has_positive_density_and_pressure(problem):
    data = ec.simulate(problem, samples=6, size=8, solver_size=16)
    drawn = quick(data, method="rectified", calibrate=False).sample(data, members=40).astype(float)
    assert drawn.rho.min() > 0
    assert (drawn.E - (drawn.mx**2 + drawn.my**2) / (2 * drawn.rho)).min() > 0
    for name in data.attrs.get("conserved", "").split(", ") if problem != "cloud-shock" else ():
        totals = (
            drawn[name].mean(["y", "x"]).values[..., 0]
            - data[name][:, 0].mean(["y", "x"]).values[:, None]
        )
        assert abs(totals).max() < 1e-5 * abs(data[name]).mean()


@given(st.integers(0, 999), st.floats(0.01, 5), st.floats(0, 2))
def test_clipping_keeps_the_total_and_leaves_good_fields_alone(seed, mean, floor):
    fields = torch.tensor(np.random.default_rng(seed).normal(size=(2, 1, 5, 4)))
    valid = torch.arange(4).expand_as(fields) > 0
    fields += mean - fields[..., 1:].mean((2, 3), keepdim=True)
    found = bounded(fields, torch.tensor(floor, dtype=torch.float64), valid)
    assert found[..., 1:].min() >= min(floor, mean / 2) - 1e-12
    assert found[..., 1:].mean((2, 3)).flatten().tolist() == pytest.approx([mean] * 2)
    torch.testing.assert_close(bounded(found, torch.tensor(floor), valid)[..., 1:], found[..., 1:])


@given(st.lists(st.integers(3, 7), min_size=2, max_size=3))
def test_removing_divergence_is_an_orthogonal_projection(shape):
    vector = torch.tensor(np.random.default_rng(0).normal(size=(1, len(shape), *shape)))
    lengths = range(1, len(shape) + 1)
    found = without_divergence(vector, lengths)
    torch.testing.assert_close(without_divergence(found, lengths), found)
    assert float((found * (vector - found)).sum()) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("law", ["conserved", "divergence_free", "positive", "gas"])
def test_one_bad_frame_drops_a_declared_law_in_train_and_inspect(files, law):
    data = xr.load_dataset(files / "train.nc")
    if law in ("positive", "gas"):
        data = data.assign(rho=1 + data.uy**2, E=9 + data.ux**2)
        data.attrs = {"positive": "E", "gas": "rho, ux, uy, E"}
    assert ec.inspect(data)[law]
    data["E" if "E" in data else "ux"].values[5, 1, 3, 3] = -50
    for kept in (lambda: ec.inspect(data)[law], lambda: getattr(quick(data).model.layout, law)):
        with pytest.warns(ec.InputWarning, match=f"breaks {law}="):
            assert not kept()
