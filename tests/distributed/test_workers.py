"""Several workers give what one gives."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
import xarray as xr
from helpers import TINY, slow, weight_gap
from hosts import Host, two_hosts

import eddycast as ec
from eddycast.core.errors import ComputationError, WorkerLost
from eddycast.core.hardware import Launch, detect_launcher
from eddycast.core.limits import memory_limit, memory_shared_by
from eddycast.training.loop import Trainer

EXACT = TINY | {"steps": 12, "batch_size": 5, "device": "cpu"}
# What a dozen steps make of it on any processor. Another batch would give over 0.01.
ROUNDING = 2e-3
WHOLE_JOB = f"""
import eddycast as ec
ec.simulate("shear-layer", samples=24, size=16, output="train.nc", device="cpu")
ec.train("train.nc", output="model.safetensors", **{EXACT})
ec.load("model.safetensors").sample("train.nc", members=3, output="ensemble.nc", device="cpu")
"""


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """What one process makes of the whole job."""
    folder = tmp_path_factory.mktemp("alone")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(WHOLE_JOB)
    return folder


@pytest.fixture
def hosts():
    with ExitStack() as stack:
        try:
            pair = stack.enter_context(two_hosts())
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces need root and iproute2")
        yield pair


def assert_same_job(folder, alone):
    assert (folder / "train.nc").read_bytes() == (alone / "train.nc").read_bytes()
    assert weight_gap(*(ec.load(x / "model.safetensors") for x in (folder, alone))) < ROUNDING
    found, right = (xr.load_dataset(x / "ensemble.nc") for x in (folder, alone))
    xr.testing.assert_allclose(found, right, atol=5 * ROUNDING)


def test_workers_on_one_host_share_its_memory():
    whole = memory_limit()
    with memory_shared_by(4):
        assert memory_limit() == pytest.approx(whole / 4)


def test_two_local_workers_make_what_one_does(alone, tmp_path):
    threads = torch.get_num_threads()
    two = {"devices": 2, "device": "cpu"}
    data = tmp_path / "train.nc"
    ec.simulate("shear-layer", samples=24, size=16, output=data, **two).close()
    model = ec.train(data, output=tmp_path / "model.safetensors", **EXACT | two)
    model.sample(data, members=3, output=tmp_path / "ensemble.nc", **two).close()
    assert_same_job(tmp_path, alone)
    assert (detect_launcher(), torch.get_num_threads()) == (None, threads)


@slow
def test_two_workers_score_and_diagnose_as_one_does(alone):
    data, model = alone / "train.nc", alone / "model.safetensors"
    options = {"quantities": {"top": lambda x: x.ux.max(["y", "x"])}, "device": "cpu"}
    scores = [
        ec.evaluate(alone / "ensemble.nc", data, devices=count, **options) for count in (1, 2)
    ]
    assert scores[1]["mean"]["crps"] == pytest.approx(scores[0]["mean"]["crps"], rel=1e-12)
    assert scores[1]["quantities"] == scores[0]["quantities"]
    one, two = (
        ec.diagnose(model, model, on=data, members=2, devices=n, device="cpu") for n in (1, 2)
    )
    assert two.terms["model 2"]["fit"] == pytest.approx(one.terms["model 2"]["fit"], rel=1e-4)
    assert ec.figures(data, alone / "ensemble.nc", devices=2, device="cpu").maps().axes


def test_two_workers_train_a_network_that_the_script_defines(alone):
    def build(inputs, outputs):
        layers = torch.nn.Conv2d(inputs, 4, 1), torch.nn.Tanh(), torch.nn.Conv2d(4, outputs, 1)
        return torch.nn.Sequential(*layers)

    options = EXACT | {"network": build}
    one, two = (ec.train(alone / "train.nc", devices=n, **options) for n in (1, 2))
    assert weight_gap(two, one) < ROUNDING


def test_a_call_that_cannot_be_handed_over_is_refused():
    lock = threading.Lock()
    with pytest.raises(ec.InputError, match="other workers cannot get this call"):
        ec.train(
            {"u": np.zeros((3, 4)), "lock": lock}, dims="time,x", steps=1, devices=2, device="cpu"
        )


def test_one_member_is_the_same_from_two_workers(alone):
    model, start = (
        ec.load(alone / "model.safetensors"),
        xr.load_dataset(alone / "train.nc").head(sample=1),
    )
    one, two = (model.sample(start, members=1, devices=n, device="cpu") for n in (1, 2))
    xr.testing.assert_allclose(two, one, atol=1e-5)


def test_the_error_of_another_worker_reaches_the_user():
    leader = os.getpid()

    calls = itertools.count()

    def failing(x, y, rng):
        if os.getpid() != leader and next(calls) > 4:  # by then it is solving runs of its own
            raise ComputationError("the second worker's own words")
        return {"rho": 1.0, "ux": 0.0, "uy": 0.0, "p": 1.0}

    with pytest.raises(ComputationError, match="own words"):
        ec.simulate(failing, samples=16, size=8, solver_size=8, devices=2, device="cpu")


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=slow)])
def test_a_lost_worker_ends_the_job_and_one_worker_resumes_it(alone, tmp_path, monkeypatch, number):
    step, output = Trainer.step, tmp_path / "m.safetensors"
    before = set(psutil.Process().children())

    def losing_step(trainer):
        for helper in (
            set(psutil.Process().children()) - before if trainer.status.step == 11 else ()
        ):
            helper.send_signal(number)
        return step(trainer)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", losing_step)
        with pytest.raises(WorkerLost, match=r"a worker died.*step 10; carry on with resume=True"):
            ec.train(alone / "train.nc", output=output, devices=2, timeout=30, **EXACT)
    assert set(psutil.Process().children()) == before
    resumed = ec.train(alone / "train.nc", output=output, resume=True, device="cpu")
    assert weight_gap(resumed, ec.load(alone / "model.safetensors")) < ROUNDING


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, None),
        ({"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}, None),
        (
            {"SLURM_STEP_NUM_TASKS": "8", "SLURM_STEP_NUM_NODES": "2", "SLURM_PROCID": "5"}
            | {"SLURM_LOCALID": "1"},
            Launch("srun", 5, 8, 1, 4),
        ),
        (
            {"SLURM_STEP_NUM_TASKS": "2", "RANK": "3", "LOCAL_RANK": "1", "WORLD_SIZE": "4"}
            | {"LOCAL_WORLD_SIZE": "2"},
            Launch("torchrun", 3, 4, 1, 2),
        ),
    ],
)
def test_a_launcher_is_known_by_its_variables(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert detect_launcher() == expected


def test_under_a_launcher_one_device_means_alone(monkeypatch, run, tmp_path):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    assert ec.simulate("shear-layer", samples=2, size=8, devices=1).sizes["sample"] == 2
    with pytest.raises(ec.InputError, match="leave out `devices`"):
        ec.simulate("shear-layer", samples=2, size=8, devices=3)
    assert "cannot be split by srun" in run("demo", "-o", tmp_path)[2]


@slow
def test_tasks_with_slurms_variables_make_what_one_does(alone, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    step = {"NTASKS": 2, "STEP_NUM_TASKS": 2, "STEP_NUM_NODES": 1, "NODEID": 0, "JOB_ID": 1}
    tasks = []
    for rank in range(2):
        own = {f"SLURM_{k}": str(v) for k, v in (step | {"PROCID": rank, "LOCALID": rank}).items()}
        variables = os.environ | address | own | {"GLOO_SOCKET_IFNAME": "lo"}
        tasks.append(
            subprocess.Popen([sys.executable, "-c", WHOLE_JOB], cwd=tmp_path, env=variables)
        )
    try:
        assert [task.wait(240) for task in tasks] == [0, 0]
    finally:
        for task in tasks:
            task.kill()
    assert_same_job(tmp_path, alone)


def test_two_hosts_under_torchrun_make_what_one_process_does(alone, tmp_path, hosts):
    Path(tmp_path, "job.py").write_text(WHOLE_JOB)
    jobs = [host.torchrun("job.py", cwd=tmp_path) for host in hosts]
    assert [job.wait(240) for job in jobs] == [0, 0]
    assert_same_job(tmp_path, alone)


@slow
@pytest.mark.parametrize(("lost", "fate"), [(1, Host.kill), (1, Host.unplug), (0, Host.kill)])
def test_a_lost_host_ends_the_job_and_three_workers_resume_it(alone, tmp_path, hosts, lost, fate):
    options = EXACT | {"steps": 300, "optimizer": "adamw", "learning_rate": 1e-3}
    data, output = alone / "train.nc", tmp_path / "m"
    Path(tmp_path, "job.py").write_text(
        "import eddycast as ec, eddycast.training.run_files as files\n"
        "files.CHECKPOINT_SECONDS = 1\n"
        f"ec.train({str(data)!r}, output='m', timeout=20, **{options})"
    )
    jobs = [host.torchrun("job.py", cwd=tmp_path, stderr=subprocess.PIPE) for host in hosts]
    while not (tmp_path / "m.checkpoint").exists():
        assert jobs[0].poll() is None
        time.sleep(0.05)
    fate(hosts[lost])
    said = jobs[1 - lost].communicate(timeout=120)[1]
    assert jobs[1 - lost].returncode
    assert b"a worker died, or did not answer" in said
    resumed = ec.train(data, output=output, resume=True, devices=3, device="cpu")
    assert weight_gap(resumed, ec.train(data, **options)) < 0.02
