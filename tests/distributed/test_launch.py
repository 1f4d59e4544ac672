"""Workers start without side effects, find their device and their leader, and end with it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import timedelta

import psutil
import pytest
import torch
from torch import distributed

from eddycast.core.errors import InputError
from eddycast.core.hardware import Hardware, detect_launcher
from eddycast.distributed.launch import launch
from eddycast.distributed.process_group import join_launched

UNGUARDED_SCRIPT = """
import os, signal, time
from eddycast.core.hardware import Hardware
from eddycast.distributed.launch import launch

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
print("the script runs", flush=True)

def job(world):
    print(*world.map(lambda _: os.getpid(), range(2)), flush=True)
    time.sleep(600)

try:
    launch(Hardware(device="cpu", devices=2), job)
except KeyboardInterrupt:
    pass
"""
SRUN = {"STEP_NUM_TASKS": 8, "STEP_NUM_NODES": 2, "PROCID": 7, "LOCALID": 3, "JOB_ID": 4711}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_script_runs_once_and_nothing_outlives_it(tmp_path, number):
    (tmp_path / "job.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen(
        [sys.executable, "job.py"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as script:
        try:
            assert script.stdout.readline() == "the script runs\n"
            leader, worker = (psutil.Process(int(x)) for x in script.stdout.readline().split())
            assert leader.pid == script.pid
            assert list(tmp_path.glob("eddycast-*"))
            sockets = leader.net_connections() + worker.net_connections()
            assert {x.laddr.ip for x in sockets} in ({"127.0.0.1"}, {"::1"})
            os.killpg(script.pid, number)  # as a terminal does
            printed, errors = script.communicate(timeout=60)  # the worker holds these pipes too
        finally:
            script.kill()
    while is_alive(worker):
        time.sleep(0.01)
    assert printed == ""
    assert errors in ("", f"{leader.pid} {worker.pid}\n")
    assert not list(tmp_path.glob("eddycast-*"))


def test_an_error_before_a_worker_joins_reaches_the_caller_whose_process_is_unchanged():
    def refuse():
        raise InputError("this cannot be opened here")

    class Job:
        def __reduce__(self):
            return refuse, ()

    def state():
        handlers = [signal.getsignal(x) for x in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
        return handlers, dict(os.environ), psutil.Process().children()

    before = state()
    with pytest.raises(InputError, match="cannot be opened here"):
        launch(Hardware(device="cpu", devices=2), Job())
    assert state() == before


@pytest.fixture
def srun_task(monkeypatch):
    """Join as a task of srun that sees some GPUs, and return what torch was asked to do."""

    def join(gpus=1, variables=None, **slurm):
        asked = {}

        def connect(*arguments):
            asked.update(group=arguments, host=os.environ["MASTER_ADDR"])
            asked.update(port=int(os.environ["MASTER_PORT"]))

        own = {f"SLURM_{name}": str(value) for name, value in (SRUN | slurm).items()}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", own | (variables or {}))
            patch.setattr(torch.cuda, "is_available", lambda: True)
            patch.setattr(torch.cuda, "device_count", lambda: gpus)
            patch.setattr(torch.cuda, "set_device", lambda device: asked.update(current=device))
            patch.setattr(distributed, "init_process_group", connect)
            patch.setattr(distributed, "new_group", lambda **_: None)
            return asked | {"device": join_launched(Hardware(), detect_launcher()).device}

    return join


@pytest.mark.parametrize(("gpus", "index"), [(1, 0), (4, 3)], ids=["per-task", "per-node"])
def test_a_slurm_task_takes_its_own_gpu(srun_task, gpus, index):
    asked = srun_task(gpus)
    assert asked["device"] == asked["current"] == torch.device("cuda", index)
    assert asked["group"] == ("nccl", None, timedelta(minutes=30), 8, 7, None)


@pytest.mark.parametrize(
    ("hosts", "first"),
    [("a,b", "a"), ("gpu[07-09,12],cpu1", "gpu07"), ("r[2,4]n[01-02]-ib", "r2n01-ib")],
)
def test_slurm_tasks_meet_on_the_first_host_of_their_step(srun_task, hosts, first):
    assert srun_task(STEP_NODELIST=hosts)["host"] == first


def test_each_slurm_step_has_its_own_port_unless_the_user_gives_an_address(srun_task):
    ports = {srun_task(JOB_ID=job, STEP_ID=step)["port"] for job in (90, 91) for step in (0, 1)}
    assert len(ports) == 4
    asked = srun_task(variables={"MASTER_ADDR": "mine", "MASTER_PORT": "1234"}, STEP_NODELIST="a")
    assert (asked["host"], asked["port"]) == ("mine", 1234)
