"""Each long command is killed at random moments, and carried on until it ends."""

import json
import os
import shutil
import signal
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import slow
from processes import Command, checkpoint_always

import eddycast as ec

NETWORK = "--set network.widths=8 --set network.heads=2 --set batch_size=2 --set calibrate=false"
STUDY = """data = { problem = "shear-layer", samples = 16, size = 8 }
references = { cases = 2, members = 4 }
methods = ["rectified", "uvit"]
budget = { steps = 12 }
train = { network = { widths = [8], heads = 2 }, batch_size = 2, calibrate = false }
"""


def scores_of(path):
    return [row["fields"] for row in json.loads(path.read_text())["rows"]]


def members_of(path):
    return xr.load_dataset(path).ux.values.tobytes()


def finished_bytes(path):
    return None if "unfinished" in ec.load(path).training else path.read_bytes()


def page_of(path):
    page = path.read_text()
    assert page.rstrip().endswith("</html>")
    return page.count("<img")


TRAIN = f"train train.nc --steps 60 {NETWORK} -o out/m --resume"
SIMULATE = "simulate shear-layer --samples 96 --size 32 -o out/d.nc --force"
SAMPLE = "sample model.safetensors test.nc --members 64 -o out/e.nc --force"
DEMO = "demo -o out --steps 5 --set size=16 --set samples=24 --set cases=1 --set members=4 --force"
QUICK = [
    (SIMULATE, "d.nc", Path.read_bytes),
    (TRAIN, "m", finished_bytes),
    (SAMPLE, "e.nc", members_of),
]
SLOW = [
    *QUICK,
    ("compare study.toml -o out", "study.json", scores_of),
    (f"{SIMULATE} --samples 400 --devices 2", "d.nc", Path.read_bytes),
    (f"{TRAIN} --steps 150 --devices 2", "m", finished_bytes),
    (f"{SAMPLE} --members 1000 --devices 2", "e.nc", members_of),
    ("report test.nc ensemble.nc -o out/r.html --force", "r.html", Path.read_bytes),
    ("diagnose model.safetensors --on test.nc -o out/d.html --force", "d.html", Path.read_bytes),
    (DEMO, "report.html", page_of),
]


@pytest.mark.parametrize(
    ("command", "name", "read", "count"),
    [*((*x, 4) for x in QUICK), *(pytest.param(*x, 20, marks=slow) for x in SLOW)],
)
def test_a_killed_command_leaves_nothing_half_written_and_ends_the_same(
    files, tmp_path, command, name, read, count
):
    output = tmp_path / "out" / name
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    (tmp_path / "study.toml").write_text(STUDY)
    start = partial(Command, f"{command} --device cpu", tmp_path, checkpoint_always)

    def check_and_clear():
        assert read(output) == right
        assert sorted(os.listdir(output.parent)) == names
        shutil.rmtree(output.parent)

    job, began = start(), time.monotonic()
    assert job.wait()[0] == 0
    length, right, names = time.monotonic() - began, read(output), sorted(os.listdir(output.parent))
    check_and_clear()
    rng, kills = np.random.default_rng(0), 0
    while kills < count:
        job, number = start(), (signal.SIGTERM, signal.SIGKILL)[kills % 2]
        job.process.join(length * rng.random())
        if job.process.exitcode is None:
            os.kill(job.process.pid, number)
        status, _, said = job.wait()
        assert status in (0, -number, 128 + number), said
        assert "Traceback" not in said
        found = read(output) if output.exists() else None
        assert found in (None, right)
        if status == 0:
            check_and_clear()
        elif found and not Path(f"{output}.checkpoint").exists():
            shutil.rmtree(output.parent)  # the signal came too late to count
        else:
            kills += 1
    assert start().wait()[0] == 0
    check_and_clear()
