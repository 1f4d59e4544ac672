"""What an output holds, its format, and its one writer."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import TINY, quick, same_weights, trajectory
from hypothesis import given
from hypothesis import strategies as st

import eddycast as ec
from eddycast.core.layout import Axis, Layout, Variable
from eddycast.core.locks import sole_writer, sole_writer_in
from eddycast.core.schema import Lead, Schema
from eddycast.io.output_names import check_names
from eddycast.io.writer import open_output, template_of, write_runs
from eddycast.training.loop import Trainer

COMMANDS = {
    "simulate shear-layer --samples 2 --size 16 -o": ".nc",
    "train train.nc --steps 1 -o": ".safetensors",
    "sample model.safetensors test.nc -o": ".zarr",
    "report test.nc ensemble.nc -o": ".html",
    "diagnose model.safetensors --on test.nc -o": ".html",
    "report test.nc ensemble.nc -o r.html --pdf": "",
    "compare study.toml -o": "",
    "demo -o": "",
}
STUDY = """data = "train.nc"
references = "test.nc"
methods = ["rectified"]
budget = { steps = 1 }
"""


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    (tmp_path / "study.toml").write_text(STUDY)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def model(files):
    return ec.load(files / "model.safetensors")


@pytest.mark.parametrize("output", [None, "e.nc"])
def test_an_ensemble_records_its_warnings_without_folders(files, model, tmp_path, output):
    source = tmp_path / "my private runs" / "seen.nc"
    source.parent.mkdir()
    source.write_bytes((files / "train.nc").read_bytes())
    model.training["unfinished"] = True
    with pytest.warns(ec.InputWarning) as given:
        drawn = model.sample(source, members=1, output=output and tmp_path / output)
    said = [str(x.message) for x in given if x.category is ec.InputWarning]
    assert str(source) in said[1]
    assert drawn.attrs["warnings"].splitlines() == [
        said[0].replace("resume=True", "--resume"),
        said[1].replace(str(source), "seen.nc"),
    ]
    with warnings.catch_warnings(action="ignore"):
        assert model.sample(source, members=1).attrs["warnings"] == drawn.attrs["warnings"]


def test_an_ensemble_without_warnings_has_no_such_attribute(files, model):
    assert "warnings" not in model.sample(xr.load_dataset(files / "test.nc"), members=1).attrs


@pytest.mark.parametrize("name", ["out.zarr", "out.H5", "out.v2"])
def test_runs_and_members_are_the_same_in_every_format(files, model, tmp_path, name):
    path, engine = tmp_path / name, "zarr" if name == "out.zarr" else "netcdf4"
    jobs = (
        partial(ec.simulate, "shear-layer", samples=3, size=16, viscosity="1e-4,1e-3"),
        partial(model.sample, files / "test.nc", members=3),
    )
    for job in jobs:
        job(output=path, force=True).close()
        stored, expected = xr.load_dataset(path, engine=engine), job()
        xr.testing.assert_equal(stored, expected)
        assert stored.attrs.keys() == expected.attrs.keys()
        assert os.listdir(tmp_path) == [name]
    assert ec.evaluate(path, files / "test.nc")["members"] == 3


def test_unconditional_samples_go_to_zarr(tmp_path):
    model = quick(trajectory(), unconditional=True)
    for _ in range(2):
        model.sample(members=3, output=tmp_path / "a.zarr", force=True)
    stored = xr.load_dataset(tmp_path / "a.zarr", engine="zarr")
    xr.testing.assert_equal(stored, model.sample(members=3))


def test_force_spares_a_folder_that_is_no_store_or_holds_an_input(files, model, tmp_path):
    store = tmp_path / "a.zarr"
    store.mkdir()
    source = shutil.copy(files / "test.nc", store)
    with pytest.raises(ec.InputError, match="not a Zarr store"):
        model.sample(files / "test.nc", output=store, force=True)
    (store / ".zgroup").write_text("{}")
    with pytest.raises(ec.InputError, match="holds the input"):
        model.sample(source, output=store, force=True)
    with pytest.raises(ec.InputError, match="force=True"):
        model.sample(files / "test.nc", output=store)
    assert os.path.exists(source)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_suffix_of_another_format_is_refused(folder, run, command):
    before = set(os.listdir())
    for suffix in (".csv", ".PDF", ".npy", ".pt", ".html" if "--steps" in command else ".vtk"):
        status, _, said = run(*command.split(), f"new/out{suffix}")
        assert (status, f"cannot be a {suffix} file" in said) == (2, True)
    assert set(os.listdir()) == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_is_refused_while_its_output_is_claimed(folder, run, command):
    before, output = set(os.listdir()), f"new/out{COMMANDS[command]}"
    claim = sole_writer if COMMANDS[command] else sole_writer_in
    with sole_writer(f"{output}/report.html") if "demo" in command else claim(output):
        status, _, said = run(*command.split(), output, "--force")
    assert (status, "another job is writing" in said) == (2, True)
    assert set(os.listdir()) == before


def test_a_second_job_leaves_the_first_its_draft(files, model, tmp_path):
    job = partial(model.sample, files / "test.nc", members=2, force=True)
    (tmp_path / "link.nc").symlink_to("e.nc")
    refusals = []

    def second_job(_):
        with pytest.raises(ec.InputError, match="another job") as refusal:
            job(output=tmp_path / "link.nc")
        refusals.append(refusal)

    xr.testing.assert_equal(job(output=tmp_path / "e.nc", on_progress=second_job), job())
    assert refusals
    assert sorted(os.listdir(tmp_path)) == ["e.nc", "link.nc"]


def test_a_killed_job_does_not_keep_the_next_one_out(model, tmp_path):
    code = (
        "import sys; from eddycast.core.locks import sole_writer\n"
        "with sole_writer(sys.argv[1]): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "m"], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(ec.InputError, match="another job"):
            model.save(tmp_path / "m")
        first.send_signal(signal.SIGKILL)
        first.wait()
    model.save(tmp_path / "m")
    assert os.listdir(tmp_path) == ["m"]


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_written_all_the_same(model, tmp_path, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", flock)
    model.save(tmp_path / "m")
    assert os.listdir(tmp_path) == ["m"]


@pytest.mark.parametrize(
    "name",
    ["p/p0", "start_time", "case", "member", "source_file", "start_sketch", "-u", "u ", "a\\b"],
)
def test_a_name_that_an_ensemble_cannot_hold_is_refused_before_training(name, monkeypatch):
    monkeypatch.delattr(Trainer, "step")
    runs = xr.concat([trajectory(seed=seed) for seed in range(3)], "sample")
    with pytest.raises(ec.InputError, match=r"the field .* rename it"):
        quick(runs.rename(u=name))
    with pytest.raises(ec.InputError, match=r"the parameter .* rename it"):
        quick(runs.assign({name: ("sample", [0.1, 0.5, 0.7])}), parameters=[name])


@given(st.text("aT1_ .,-/\\(:é\u0301ω\n", max_size=4), st.sampled_from(["a.nc", "a.zarr"]))
def test_a_name_that_is_accepted_comes_back(tmp_path_factory, name, file):
    layout = Layout(axes=(Axis(name="x", size=2),), fields=(Variable(name=name),))
    parameter, path = f"{name}2", tmp_path_factory.mktemp("names") / file
    with suppress(ec.InputError):
        check_names(
            Schema(outputs=layout, inputs=layout, lead=Lead(steps=1), parameters=(parameter,))
        )
        labels = {"time": [0.0], parameter: ("case", [3.0]), "source_file": ("case", ["é.nc"])}
        frame = template_of(layout).assign_coords(labels)
        write_runs(path, frame, layout, {"case": 1}, [np.ones((1, 1, 2))])
        with open_output(path) as stored:
            found = stored[name].sum().item(), stored[parameter].item(), stored.source_file.item()
        assert found == (2, 3, "é.nc")


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (trajectory(), TINY | {"method": "rectified"}),
        (np.random.default_rng(0).normal(size=(40, 2)), {"unconditional": True}),
    ],
    ids=["fields", "points"],
)
def test_resuming_a_finished_run_leaves_its_model(tmp_path, data, options):
    path = tmp_path / "m.safetensors"
    job = partial(ec.train, output=path, resume=True, steps=2, **options)
    first, written = job(data), path.stat()
    for again in (job, partial(job, force=True), partial(ec.train, output=path, resume=True)):
        with pytest.warns(ec.InputWarning, match="finished already, after 2 steps"):
            assert same_weights(again(data), first)
    with pytest.raises(ec.InputError, match=r"had steps=2; .* force=True"):
        job(data, steps=3)
    with pytest.raises(ec.InputError, match="had other data"):
        job(data + 1)
    assert os.path.samestat(path.stat(), written)
    assert job(data, steps=3, force=True).training["steps"] == 3
    assert sorted(os.listdir(tmp_path)) == [path.name, f"{path.name}.log.csv"]


def test_the_solvers_and_figures_load_with_nowhere_to_keep_a_cache(tmp_path):
    """A file in place of each folder stops root too."""
    uncached = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(ec.__file__).parent, tmp_path / "eddycast", ignore=uncached)
    for folder, _, _ in os.walk(package):
        Path(folder, "__pycache__").touch()
    (tmp_path / "home").touch()
    own = {k: x for k, x in os.environ.items() if not k.startswith(("XDG_", "NUMBA_", "MPL"))}
    code = "import eddycast.workflows.demo, eddycast.solvers.euler.compiled"
    code += ", eddycast.solvers.spectral.compiled"
    subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=own | {"HOME": tmp_path / "home"},
        check=True,
    )
