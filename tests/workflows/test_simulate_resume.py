import pytest
import xarray as xr

import eddycast as ec
from eddycast.problems.simulation import Simulation

OPTIONS = {"samples": 30, "size": 8, "viscosity": (0, 1e-3)}


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    """An output whose run was interrupted after 24 samples."""
    solve = Simulation.solve

    def interrupted(self, runs):
        if runs.start == 24:
            raise InterruptedError
        return solve(self, runs)

    with monkeypatch.context() as patch:
        patch.setattr(Simulation, "solve", interrupted)
        with pytest.raises(InterruptedError):
            ec.simulate("shear-layer", output=tmp_path / "d.nc", **OPTIONS)
    return tmp_path / "d.nc"


@pytest.mark.parametrize(
    "options", [OPTIONS, {"cases": 2, "members": 3, "size": 8, "end_time": (1, 2)}]
)
def test_a_file_holds_what_the_call_returns_without_one(tmp_path, options):
    with ec.simulate("shear-layer", output=tmp_path / "d.nc", **options) as stored:
        xr.testing.assert_identical(stored, ec.simulate("shear-layer", **options))


@pytest.mark.parametrize(
    ("damage", "solved"),
    [
        (lambda data: data, [24]),
        (lambda data: data[:-5], [16, 24]),
        (lambda data: data[:9000] + bytes(100) + data[9100:], [8, 16, 24]),
    ],
)
def test_only_missing_or_damaged_runs_are_solved_again(stopped, monkeypatch, damage, solved):
    expected = ec.simulate("shear-layer", **OPTIONS)
    (journal,) = stopped.parent.glob("d.nc.partial/*")
    journal.write_bytes(damage(journal.read_bytes()))
    solve, starts = Simulation.solve, []
    monkeypatch.setattr(
        Simulation, "solve", lambda s, runs: starts.append(runs.start) or solve(s, runs)
    )
    with ec.simulate("shear-layer", output=stopped, **OPTIONS) as found:
        xr.testing.assert_identical(found, expected)
    assert sorted(starts) == solved
    assert list(stopped.parent.iterdir()) == [stopped]


@pytest.mark.parametrize("change", [{"seed": 1}, {"end_time": 2}, {"solver_size": 16}])
def test_other_settings_are_never_mixed_with_a_stopped_run(stopped, change):
    with pytest.raises(ec.InputError, match="other settings"):
        ec.simulate("shear-layer", output=stopped, **OPTIONS, **change)
    with ec.simulate("shear-layer", output=stopped, force=True, **OPTIONS, **change) as found:
        xr.testing.assert_identical(found, ec.simulate("shear-layer", **OPTIONS, **change))
    assert list(stopped.parent.iterdir()) == [stopped]
