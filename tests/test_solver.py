import math

import numpy as np
import pytest
import torch

import eddycast as ec
from eddycast.ops.fourier import truncate
from eddycast.solvers.spectral import SpectralSolver

CPU = torch.device("cpu")


def grid(size):
    points = 2 * math.pi * torch.arange(size, dtype=torch.float64) / size
    return torch.meshgrid(points, points, indexing="ij")


def random_flow(solver, batch=1):
    noise = torch.from_numpy(np.random.default_rng(0).normal(size=(batch, 2, *[solver.size] * 2)))
    return solver.project(noise)


@pytest.mark.parametrize(("size", "mode"), [(16, 2), (16, 4), (15, 4)])
def test_a_taylor_green_vortex_decays_at_the_exact_rate(size, mode):
    y, x = (mode * axis for axis in grid(size))
    start = torch.stack([x.cos() * y.sin(), -x.sin() * y.cos()])[None]
    end = SpectralSolver(size, CPU, viscosity=0.5, dtype=torch.float64).advance(start, 0.7)
    rate = 0.5 / size * max(0, 2 * mode**2 - size)
    torch.testing.assert_close(end, start * math.exp(-0.7 * rate), atol=1e-6, rtol=0)


def test_the_rate_is_the_projected_advection_in_velocity_form():
    y, x = grid(24)
    solver = SpectralSolver(24, CPU, viscosity=0, dtype=torch.float64)
    start = solver.project(torch.stack([y.sin() + (2 * x + y).cos(), (3 * x).sin()])[None])
    u = start[0].numpy()
    k = 2j * np.pi * np.fft.fftfreq(24, 1 / 24)
    ddx, ddy = (np.fft.ifft2(np.fft.fft2(u) * factor).real for factor in (k, k[:, None]))
    expected = solver.project(torch.from_numpy(-u[0] * ddx - u[1] * ddy)[None])
    assert expected.abs().max() > 1
    torch.testing.assert_close(
        (solver.advance(start, 1e-7) - start) / 1e-7, expected, atol=1e-4, rtol=0
    )


def test_time_stepping_is_third_order():
    solvers = [SpectralSolver(16, CPU, courant=c, dtype=torch.float64) for c in (0.2, 0.1, 0.0125)]
    coarse, fine, exact = (solver.advance(random_flow(solver), 0.2) for solver in solvers)
    assert math.log2((coarse - exact).norm() / (fine - exact).norm()) == pytest.approx(3, abs=0.2)


def test_without_aliasing_or_viscosity_energy_is_conserved():
    solver = SpectralSolver(16, CPU, viscosity=0, courant=0.02, dtype=torch.float64)
    start = random_flow(solver)
    assert float(solver.advance(start, 0.1).norm()) == pytest.approx(float(start.norm()), rel=1e-6)


def test_a_sample_does_not_depend_on_its_batch():
    solver = SpectralSolver(16, CPU, dtype=torch.float64)
    start = random_flow(solver, 2) * torch.tensor([1.0, 3.0]).view(2, 1, 1, 1)
    torch.testing.assert_close(solver.advance(start, 0.2)[:1], solver.advance(start[:1], 0.2))


def test_truncation_keeps_resolved_waves_and_drops_the_rest():
    y, x = grid(32)
    coarse_y, coarse_x = grid(8)
    field = (3 * x - 2 * y).sin() + (4 * x).cos() + (9 * y).sin()
    torch.testing.assert_close(truncate(field, (8, 8)), (3 * coarse_x - 2 * coarse_y).sin())


def velocities(dataset):
    return np.stack([dataset.ux, dataset.uy], axis=-3).astype(np.float64)


def ensemble_std(states):
    return np.sqrt(states.var(axis=0, ddof=1).mean(axis=(-2, -1)))


def test_the_shear_layer_has_the_published_statistics():
    states = velocities(ec.simulate("shear-layer", samples=64, size=64))
    start, end = ensemble_std(states)
    np.testing.assert_allclose(start, [0.190, 0.136], rtol=0.08)
    assert end[0] == pytest.approx(0.357, rel=0.08)
    assert 0.48 <= end[1] <= 0.59
    assert np.abs(states.mean(axis=(-2, -1))).max() < 1e-6
    energy = np.square(states).sum(axis=(2, 3, 4))
    assert ((energy[:, 1] / energy[:, 0] >= 0.98) & (energy[:, 1] <= energy[:, 0])).all()
    modes, k = np.fft.fft2(states), np.fft.fftfreq(64)
    divergence = k * modes[:, :, 0] + k[:, None] * modes[:, :, 1]
    assert np.abs(divergence).max() < 1e-5 * np.abs(k * modes[:, :, 0]).max()


def test_the_shear_layer_amplifies_a_small_perturbation():
    copies = velocities(ec.simulate("shear-layer", cases=1, members=8, radius=0.002))[0]
    start, end = ensemble_std(copies)[:, 0] / [0.190, 0.357]
    assert end > 2 * start > 0


def test_draws_are_keyed_by_seed_and_index_and_never_shared_with_references():
    few, more = (ec.simulate("shear-layer", samples=n, size=16, seed=3).ux for n in (2, 5))
    np.testing.assert_allclose(few, more[:2], atol=1e-5)
    cases = ec.simulate("shear-layer", cases=5, members=2, radius=0, size=16, seed=3).ux
    np.testing.assert_allclose(cases[:, 0], cases[:, 1], atol=1e-5)
    assert abs(cases[:, 0, 0] - more[:, 0]).max(("y", "x")).min() > 0.1
    assert abs(ec.simulate("shear-layer", samples=2, size=16, seed=4).ux - few).max() > 0.1


def test_a_finer_solve_is_stored_by_truncation():
    fine = ec.simulate("shear-layer", samples=1, size=32).ux.values
    stored = ec.simulate("shear-layer", samples=1, size=16, solver_size=32).ux.values
    np.testing.assert_allclose(stored, truncate(torch.from_numpy(fine), (16, 16)), atol=1e-5)
