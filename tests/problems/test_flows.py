import numpy as np
import pytest
import xarray as xr
from helpers import TINY

import eddycast as ec
from eddycast.core.errors import ComputationError
from eddycast.problems import PROBLEMS

every_flow = pytest.mark.parametrize("name", PROBLEMS)
SMALL = {"size": 16, "solver_size": 16}


def ensemble_std(data, dim="sample"):
    """`(time, field)`."""
    return np.sqrt(data.astype(float).var(dim, ddof=1).mean(("y", "x"))).to_array().values.T


def test_the_shear_layer_has_the_published_statistics():
    data = ec.simulate("shear-layer", samples=64)
    start, end = ensemble_std(data)
    np.testing.assert_allclose(start, [0.190, 0.136], rtol=0.08)
    assert end[0] == pytest.approx(0.357, rel=0.08)
    assert 0.48 <= end[1] <= 0.59
    energy = (data.ux**2 + data.uy**2).sum(("y", "x")).values
    assert ((energy[:, 1] >= 0.98 * energy[:, 0]) & (energy[:, 1] <= energy[:, 0])).all()


def test_the_shear_layer_amplifies_a_small_perturbation():
    copies = ec.simulate("shear-layer", cases=1, members=8, radius=0.002).isel(case=0)
    start, end = ensemble_std(copies, "member")[:, 0] / [0.190, 0.357]
    assert end > 2 * start > 0


def test_cloud_shock_has_the_published_means():
    means = ec.simulate("cloud-shock", samples=32, solver_size=64).mean(("sample", "y", "x"))
    expected = [[1.6308, 4.225], [2.2193, 41.40], [36.187, 593.7]]
    np.testing.assert_allclose(means[["rho", "mx", "E"]].to_array(), expected, rtol=0.01)


def test_richtmyer_meshkov_has_the_published_statistics():
    data = ec.simulate("richtmyer-meshkov", samples=4, size=128, solver_size=128).astype(float)
    start, end = data.std(("sample", "y", "x")).to_array().values.T
    np.testing.assert_allclose(start, [0.39482, 0, 0, 8.16406], rtol=1e-3)
    np.testing.assert_allclose(end, [0.570, 0.256, 0.256, 1.664], rtol=0.05)


def test_taylor_green_starts_with_an_eighth_of_energy():
    start = ec.simulate("taylor-green", samples=1, size=8).isel(time=0).to_array()
    assert float(3 * (start**2).mean() / 2) == pytest.approx(0.125, rel=1e-3)


@every_flow
def test_a_run_depends_on_the_seed_and_its_index_alone(name):
    few, more = (ec.simulate(name, samples=n, seed=3, **SMALL) for n in (2, 9))
    xr.testing.assert_identical(few, more.isel(sample=[0, 1]))
    cases = ec.simulate(name, cases=9, members=2, radius=0, seed=3, **SMALL)
    xr.testing.assert_equal(cases.isel(member=0), cases.isel(member=1))
    others = [
        more,
        cases.isel(member=0).rename(case="sample"),
        ec.simulate(name, samples=2, seed=4, **SMALL),
        ec.simulate(name, samples=2, seed=3, shift=True, **SMALL),
    ]
    starts = np.concatenate([next(iter(data.values()))[:, 0] for data in others])
    assert len(np.unique(starts, axis=0)) == len(starts)


@every_flow
def test_members_start_closer_than_cases(name):
    field = next(iter(ec.simulate(name, cases=6, members=4, end_time=1e-3, **SMALL).values()))
    start = field.isel(time=0)
    assert 0 < start.var("member").mean() < 0.5 * start.var("case").mean()


@every_flow
def test_both_paths_give_the_same_trajectory(name):
    end = PROBLEMS[name].end_time / 4
    runs = [
        ec.simulate(name, samples=2, snapshots=3, end_time=end, path=path, **SMALL)
        for path in ("auto", "torch")
    ]
    assert runs[0].time.values.tolist() == [0, end / 2, end]
    xr.testing.assert_allclose(*runs, rtol=1e-3, atol=1e-3)
    half = ec.simulate(name, samples=2, end_time=end / 2, **SMALL)
    xr.testing.assert_equal(half, runs[0].isel(time=[0, 1]))


@pytest.mark.parametrize(
    ("name", "periodic", "conserved", "parameter"),
    [
        ("shear-layer", "y x", "ux uy", {"viscosity": [0]}),
        ("cloud-shock", "", "", {"density_ratio": [10]}),
        ("richtmyer-meshkov", "y x", "rho mx my E", {"density_ratio": [2]}),
        ("taylor-green", "z y x", "ux uy uz", {"viscosity": [0]}),
        ("cylindrical-shear", "z y x", "ux uy uz", {"viscosity": [0]}),
    ],
)
def test_what_the_file_declares_is_true_and_reaches_the_model(
    tmp_path, name, periodic, conserved, parameter
):
    data, model = tmp_path / "d.nc", tmp_path / "m.safetensors"
    with ec.simulate(name, samples=3, size=8, solver_size=16, output=data) as runs:
        for field in conserved.split():
            totals = runs[field].mean(periodic.split())
            np.testing.assert_allclose(totals[:, 1], totals[:, 0], atol=1e-5)
    drawn = ec.train(data, steps=2, output=model, **TINY).sample(data, members=2)
    assert "conserved" not in drawn.attrs
    assert ec.evaluate(drawn, data)["cases"] == 3
    assert ec.inspect(data)["parameters"] == {"end_time": [PROBLEMS[name].end_time], **parameter}
    for found in map(ec.inspect, (data, model)):
        assert (found["periodic"], found["conserved"]) == (periodic.split(), conserved.split())
        assert found["symmetries"] == list(PROBLEMS[name].symmetries)
        assert bool(found["divergence_free"]) == ("viscosity" in parameter)


def test_a_finer_solve_is_stored_by_truncation_or_block_averages():
    fine, stored = (ec.simulate("shear-layer", samples=1, size=n, solver_size=32) for n in (32, 16))
    # The sum of the fine field's waves up to 7, at the coarse points, as one matrix an axis.
    gaps = np.arange(16)[:, None, None] / 16 - np.arange(32)[:, None] / 32
    low_pass = np.cos(2 * np.pi * gaps * np.arange(-7, 8)).sum(axis=-1) / 32
    np.testing.assert_allclose(stored.ux, low_pass @ fine.ux.values @ low_pass.T, atol=1e-5)
    fine, stored = (ec.simulate("cloud-shock", samples=1, size=n, solver_size=32) for n in (32, 8))
    xr.testing.assert_allclose(stored, fine.coarsen(y=4, x=4).mean(), atol=1e-4)


@pytest.mark.parametrize(("size", "solver_size"), [(64, 256), (48, 288), (300, 300)])
def test_compressible_flows_are_solved_finely_by_default(size, solver_size):
    assert (
        ec.simulate("cloud-shock", samples=1, size=size, end_time=1e-4).solver_size == solver_size
    )


@pytest.mark.parametrize(
    ("name", "parameter", "span"),
    [
        ("shear-layer", "viscosity", (1e-3, 1e-2)),
        ("shear-layer", "end_time", (0.2, 0.6)),
        ("richtmyer-meshkov", "density_ratio", (2, 5)),
    ],
)
def test_a_drawn_parameter_is_stored_and_is_the_one_that_was_used(name, parameter, span):
    data = ec.simulate(name, cases=3, members=2, **SMALL, **{parameter: span})
    values = data[parameter].values
    assert values.shape == (3,)
    assert span[0] < values.min() < values.max() < span[1]
    fixed = ec.simulate(name, cases=3, members=2, **SMALL, **{parameter: values[2]})
    np.testing.assert_array_equal(data.to_array()[:, 2], fixed.to_array()[:, 2])
    assert not np.array_equal(data.to_array()[:, 0], fixed.to_array()[:, 0])


def test_runs_with_different_end_times_are_never_learned_as_one_lead():
    data = ec.simulate("shear-layer", samples=3, size=8, end_time=(0.1, 0.2))
    found = ec.inspect(data)
    assert found["scalar_inputs"] == ["lead time"]
    assert found["lead"]["span"] == [data.end_time.min(), data.end_time.max()]


def test_a_users_flow_needs_only_its_initial_state():
    def wave(x, y, rng, mode=1):
        return {"ux": rng.uniform(1, 2) * np.sin(2 * np.pi * mode * y), "uy": 0}

    data = ec.simulate(wave, cases=2, members=3, size=16, mode=2, viscosity=0.005)
    peaks = data.ux.max(("y", "x"))
    np.testing.assert_allclose(peaks[..., 1] / peaks[..., 0], np.exp(-0.08 * np.pi**2), rtol=1e-4)
    assert 0 < np.ptp(peaks.values[..., 0], axis=1).max() < 2 * 0.03
    assert data.attrs["problem"] == "wave"
    assert "symmetries" not in data.attrs


@pytest.mark.parametrize(
    ("flow", "options", "message"),
    [
        (lambda x, y, rng: {"u": x}, {}, "must return a dict of ux, uy"),
        (lambda x, y: {"ux": x, "uy": y}, {}, r"must take \(x, y, rng\)"),
        (lambda x, y, rng: {"ux": np.ones(5), "uy": 0}, {}, "ux must be a number or fit the grid"),
        (lambda x, y, rng: {"ux": y, "uy": 0}, {"shift": True}, "no shifted family"),
        (ec.Flow(lambda x, y, rng: {"ux": y, "uy": 0}, symmetries=["mirror:x:u"]), {}, "field 'u'"),
    ],
)
def test_a_users_flow_that_cannot_run_is_refused(flow, options, message):
    with pytest.raises(ec.InputError, match=message):
        ec.simulate(flow, samples=1, size=8, **options)


def test_lost_positivity_names_the_sample_and_time_and_writes_no_output(tmp_path):
    def vacuum(x, y, rng, speed=0.0):
        torn = 30 * np.sign(x - 0.5) if speed > 0.9 else 0
        return {"rho": 1, "ux": torn, "uy": 30 * np.sign(y - 0.5) * (speed > 0.9), "p": 1e-3}

    speeds = ec.simulate(vacuum, samples=40, speed=(0, 1), end_time=1e-9, **SMALL).speed.values
    first = np.argmax(speeds > 0.9)
    assert first > 0
    with pytest.raises(ComputationError, match=rf"^sample {first} lost positive .* at time 0\.\d"):
        ec.simulate(vacuum, samples=40, speed=(0, 1), output=tmp_path / "d.nc", **SMALL)
    assert not (tmp_path / "d.nc").exists()
