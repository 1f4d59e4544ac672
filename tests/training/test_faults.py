"""Stops, divergence, full disks and bad outputs lose nothing."""

import errno
import os
import shutil
import signal
import stat
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from helpers import TINY, quick, same_weights, tiny, trajectory
from processes import Command, cap_files, drop_root

import eddycast as ec
from eddycast.core.errors import Diverged, Stopped
from eddycast.core.files import replacing
from eddycast.inference import sampling
from eddycast.model.model import Model
from eddycast.training import run_files
from eddycast.training.loop import Trainer

WRITERS = [
    "simulate shear-layer --samples 8 --size 16",
    "train train.nc --steps 1 --set network.widths=8,24",
    "sample model.safetensors test.nc",
    "report test.nc ensemble.nc --cases-shown 1 --fields ux",
    "diagnose model.safetensors --on test.nc --members 2",
]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_ctrl_c_leaves_a_model_that_has_learned(folder, run, signal_at):
    signal_at(40, signal.SIGINT)
    status, _, err = run(
        "train", "train.nc", "-o", "m", "--steps", 999, "--set=network.widths=8,24"
    )
    assert status == 130
    assert "m holds the unfinished model of step 40; carry on with --resume" in err
    assert "unfinished" in run("inspect", "m")[1]
    assert "model is unfinished" in run("sample", "m", "test.nc", "-o", "e.nc")[2]
    stopped, fresh = (
        ec.evaluate(model.sample("test.nc"), "test.nc", details=False)["mean"]["crps"]
        for model in (ec.load("m"), quick("train.nc"))
    )
    assert stopped < 0.8 * fresh


def test_an_unfinished_model_never_replaces_a_finished_one(folder, signal_at):
    before, output = contents(folder), folder / "model.safetensors"
    signal_at(3, signal.SIGTERM)
    with pytest.raises(Stopped, match=r"model\.safetensors\.unfinished holds"):
        ec.train("train.nc", output=output, force=True, steps=6, **TINY)
    assert output.read_bytes() == before[output]
    assert ec.load("model.safetensors.unfinished").training["steps"] == 3
    ec.train("train.nc", output=output, resume=True)
    assert same_weights(ec.load(output), ec.train("train.nc", steps=6, **TINY))
    assert contents(folder).keys() == before.keys()


def test_a_signal_in_the_last_step_keeps_the_finished_model_and_still_stops(folder, signal_at):
    signal_at(2, signal.SIGTERM)
    with pytest.raises(Stopped, match="m holds the finished model"):
        quick("train.nc", output="m")
    assert same_weights(ec.load("m"), quick("train.nc"))


def test_a_second_ctrl_c_does_not_wait(folder, monkeypatch):
    def twice(_):
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
        pytest.fail("the step went on")

    monkeypatch.setattr(Trainer, "step", twice)
    with pytest.raises(Stopped):
        quick("train.nc", output="m")


@pytest.mark.parametrize(
    ("factor", "steps", "end"), [(np.nan, 32, 30), (1e3, 72, 70), (1e3, 27, 27)]
)
def test_a_run_that_blows_up_keeps_its_last_good_state(folder, monkeypatch, factor, steps, end):
    step, options = Trainer.step, tiny("rectified") | {"steps": steps, "calibrate": False}

    def wrecking_step(trainer):
        loss = step(trainer)
        for weight in trainer.model.parameters() if trainer.status.step == 23 else ():
            weight.data *= factor if weight.ndim == 1 else abs(factor) ** 0.2
        return loss

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", wrecking_step)
        with pytest.raises(Diverged, match=f"by step {end};.*model of step 20"):
            ec.train("train.nc", output="m", **options)
    assert ec.load("m").sample("test.nc").ux.notnull().all()
    shutil.copy("m.checkpoint", "lower.checkpoint")
    assert same_weights(
        ec.train("train.nc", output="m", resume=True), ec.train("train.nc", **options)
    )
    lower = ec.train("train.nc", output="lower", resume=True, muon_rate=1e-3)
    assert lower.training["options"]["muon_rate"] == 1e-3


# At a rate of 30, rounding decides whether the loss recovers.
@pytest.mark.parametrize("rate", [300, 1e30])
def test_too_high_a_rate_ends_with_a_message_and_no_bad_model(folder, run, rate):
    rates = [f"--set={name}={rate}" for name in ("learning_rate", "muon_rate")]
    status, _, err = run(
        "train", "train.nc", "-om", "--steps=200", "--set=network.widths=8", *rates
    )
    assert (status, err.count("\n")) == (1, 1)
    assert "diverged" in err
    assert (folder / "m.checkpoint").exists()
    assert "too early" in err or abs(ec.load("m").sample("test.nc").ux).max() < 100


def test_one_wild_pair_is_no_divergence():
    values = np.random.default_rng(0).normal(size=(40, 2, 8))
    values[3, 1] *= 1e4
    data = xr.Dataset({"u": (("sample", "time", "x"), values)})
    options = tiny("uvit") | {"batch_size": 1, "validation": 0}
    assert ec.train(data, steps=120, **options).training["steps"] == 120


@pytest.mark.parametrize("command", WRITERS)
def test_a_disk_that_fills_up_loses_nothing(folder, command):
    (folder / "out").write_text("an earlier result")
    before = contents(folder)
    status, _, err = Command(f"{command} -o out --force", folder, partial(cap_files, 20_000)).wait()
    assert status == 2
    assert "eddycast: cannot write" in err.splitlines()[-1]
    after = {k: v for k, v in contents(folder).items() if k.suffix != ".runs"}
    if command.startswith("train"):
        assert after.pop(folder / "out.log.csv").startswith(b"step,")
    assert after == before


@pytest.mark.parametrize("command", WRITERS[:3])
def test_a_disk_that_is_full_is_found_before_the_work(folder, run, monkeypatch, command):
    usage = shutil.disk_usage(folder)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    status, _, err = run(*command.split(), "-o", "out")
    assert (status, err.count("\n")) == (2, 1)
    assert "of disk" in err


def test_a_model_that_the_disk_cannot_take_is_rescued(folder, monkeypatch):
    write_bytes = Path.write_bytes

    def full(path, data):
        if folder / "full" in path.parents:
            raise OSError(errno.ENOSPC, "")
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", full)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(run_files, "CHECKPOINT_SECONDS", 0)
    with (
        pytest.warns(ec.InputWarning, match="training goes on"),
        pytest.raises(ec.InputError, match="No space left on device; it is saved as"),
    ):
        quick("train.nc", output="full/m")
    (rescued,) = folder.glob("eddycast-rescued-*/m")
    assert same_weights(ec.load(rescued), quick("train.nc"))


@pytest.mark.parametrize("command", [*WRITERS, "demo", "compare study.toml"])
def test_an_unwritable_folder_is_found_before_the_work(folder, command):
    (folder / "study.toml").write_text('data="train.nc"\nreferences="test.nc"\nmethods="uvit"')
    (folder / "locked").mkdir(0o555)
    status, _, err = Command(f"{command} -o locked/out", folder, drop_root).wait()
    assert (status, err.count("\n")) == (2, 1)
    assert "Permission denied" in err


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("train . --fields ux", "test.nc"),
        ("train train.nc --from model.safetensors", "model.safetensors"),
        ("train train.nc --inputs-from test.nc", "test.nc"),
        ("train store.zarr", "store.zarr/zarr.json"),
        ("sample model.safetensors test.nc", "model.safetensors"),
        ("sample model.safetensors test.nc", "symbolic"),
        ("sample model.safetensors t*.nc", "hard"),
        ("report test.nc ensemble.nc --climatology train.nc", "train.nc"),
        ("diagnose model.safetensors --on test.nc", "test.nc"),
        ("simulate shear-layer --config c.toml", "c.toml"),
    ],
)
def test_an_input_is_never_an_output(folder, run, command, output):
    os.symlink("test.nc", "symbolic")
    os.link("test.nc", "hard")
    trajectory().to_zarr("store.zarr", consolidated=False)
    Path("c.toml").write_text("samples = 2")
    before = contents(folder)
    status, _, err = run(*command.split(), "-o", output, "--force")
    assert (status, contents(folder)) == (2, before)
    assert "input" in err


def test_a_replaced_file_stays_private(tmp_path):
    (tmp_path / "out").touch(0o600)
    with replacing(tmp_path / "out") as draft:
        draft.write_text("new")
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o600


def test_the_batch_shrinks_when_memory_is_short(files, monkeypatch):
    model, sizes, step = ec.load(files / "model.safetensors"), [], Model.step
    options = {"members": 9, "rollout": 2, "steps": 2}
    right = model.sample(files / "test.nc", **options)

    def tight(self, batch, *more, **named):
        sizes.append(len(batch))
        if len(batch) > 5:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return step(self, batch, *more, **named)

    monkeypatch.setattr(Model, "step", tight)
    xr.testing.assert_allclose(model.sample(files / "test.nc", **options), right, atol=1e-5)
    assert max(sizes) > 5 >= max(sizes[-4:])
    sizes.clear()
    monkeypatch.setattr(sampling, "room_on", lambda device: 1)
    xr.testing.assert_allclose(model.sample(files / "test.nc", **options), right, atol=1e-5)
    assert set(sizes) == {1}
