"""The default network: against commit 42e30b7, other samplers and other networks, and its scaling.

Name sections to run only those: before, samplers, large, cloud, scaling and peers. The last takes
the folder of long_rollouts.py's wake as --wake, and needs `pip install --no-deps azula einops`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
import xarray as xr
from common import (
    FOLDER,
    machine,
    print_table,
    remembered,
    seconds,
    shear_layer,
    simulated,
    spread_and_error,
    trained,
)
from kernel_regression import kernel_members

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.metrics.fair_crps import fair_crps
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions

ROOT, COMMIT = Path(__file__).parents[1], "42e30b7"
KEYS = ("w1", "crps", "spread_ratio", "spectrum_error")
HEADER = [f"`{key}`" for key in KEYS]
STEPS, MINUTES = 1500, 1.5
# Ours take about half the time of that commit's STEPS.
HALF_TIME_STEPS = 1250


def job(side, name, **arguments):
    """Run a function of commit_job.py with the code of one side."""
    source = ROOT / "src" if side == "now" else FOLDER / f"commit-{COMMIT}" / "src"
    if not source.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "src"], cwd=ROOT)
        source.parent.mkdir(parents=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=source.parent, check=True)
    command = [sys.executable, Path(__file__).with_name("commit_job.py"), name]
    command.append(json.dumps(arguments, default=str))
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": source}))


def scores_of(ensemble):
    found = ec.evaluate(ensemble, shear_layer("test"), details=False)["mean"]
    return [*(found[key] for key in KEYS), found["noise_floor"]["w1"]]


def before(asked):
    """That commit takes its steps. We get half of its time with each seed, and all of it once."""
    test = shear_layer("test")

    def path(side, share=1.0, seed=0):
        return FOLDER / f"network-{side}-{100 * share:.0f}-{seed}.safetensors"

    def row(side, share, seed, **budget):
        model = path(side, share, seed)
        train = partial(job, side, "train", data=shear_layer("train"), output=model, seed=seed)
        run, drawn = remembered(model.stem, partial(train, **budget)), model.with_suffix(".nc")

        def score():
            job(side, "sample", model=model, data=test, output=drawn)
            return scores_of(drawn)

        scores = remembered(f"{drawn.stem}-w1", score)
        return [side, seed, run["steps"], round(run["seconds"]), *scores]

    rows = [row("before", 1.0, seed, steps=STEPS) for seed in asked.seeds]
    rows += [row("now", 0.5, seed, steps=HALF_TIME_STEPS) for seed in asked.seeds]
    rows += [row("now", 1.0, 0, steps=2 * HALF_TIME_STEPS)]
    print_table(["", "Seed", "Steps", "CPU seconds", *HEADER, "Floor of `w1`"], rows)
    sides = "before", "now"
    rounds = [[job(x, "speed", model=path(x), data=test) for x in sides] for _ in range(3)]
    old, new = 1e3 * np.median(rounds, axis=0)
    rows = zip(("its own start", "one start for 64"), old, new, new / old, strict=True)
    print_table(["A member from", "Before (ms)", "Now (ms)", "Ratio"], rows)


def on_shear(label, **options):
    return trained(f"network-shear-{label}", shear_layer("train"), minutes=MINUTES, **options)


def samplers(_):
    """Every method has the default network and the same training time."""
    test = ec.open(shear_layer("test")).load()

    def row(method, calls):
        model = on_shear("unet" if method == "one-step" else method, method=method)
        options = {"sampler": "ab2", "steps": calls} if method != "one-step" else {}

        def member(model, **options):
            return model.sample(test.isel(case=[0]), **options).sampling_seconds

        ours = on_shear("unet")
        ratio = statistics.median(member(model, **options) / member(ours) for _ in range(2))
        return [method, calls, ratio, *scores_of(model.sample(test, **options))[:-1]]

    asked = [("one-step", 1), *((x, n) for x in ("rectified", "diffusion") for n in (2, 4, 8))]
    rows = [remembered(f"network-calls-{x}-{n}", partial(row, x, n)) for x, n in asked]
    print_table(["Method", "Calls", "Time / `one-step`'s", *HEADER], rows)


def large(asked):
    """One model goes from the start to the end in one call, and one in steps between snapshots."""

    def row(runs, calls):
        name = f"shear-{runs}" + (f"-{calls}" if calls > 1 else "")
        data = simulated(name, "shear-layer", samples=runs, snapshots=calls + 1)
        model = trained(f"network-{name}", data, steps=asked.steps)
        drawn = model.sample(shear_layer("test"), start=0, rollout=calls)
        found = scores_of(drawn.isel(time=[-1]))
        return [runs, asked.steps, calls, *found, found[0] / found[-1]]

    rows = [
        remembered(f"network-large-{calls}", partial(row, runs, calls))
        for runs, calls in ((asked.runs, 1), (asked.runs // 5, 8))
        if calls in asked.calls
    ]
    print_table(["Runs", "Steps", "Calls", *HEADER, "Floor of `w1`", "Ratio"], rows)


def cloud(_):
    """The CRPS is between two ensembles of each case, over each field's deviation."""
    data = simulated("cloud-train", "cloud-shock", samples=384)
    test = simulated("cloud-test", "cloud-shock", cases=4, members=32)

    def tensor(dataset):
        fields = dataset[["rho", "mx", "my", "E"]].to_dataarray()
        return torch.from_numpy(fields.transpose("time", ..., "variable", "y", "x").values)

    runs, (starts, truth) = (tensor(xr.load_dataset(x)) for x in (data, test))
    mirrored = runs.flip(-2) * torch.tensor([1, 1, -1, 1]).view(4, 1, 1)

    def crps(members, outcomes=truth):
        pair = members.view_as(outcomes).transpose(0, 1), outcomes.transpose(0, 1)
        return float((fair_crps(*pair).mean((0, 2, 3)) / truth.std((0, 1, 3, 4))).mean())

    model = trained("network-cloud", data, steps=STEPS)
    asked = starts.flatten(0, 1)
    rows = {
        "eddycast": crps(tensor(model.sample(test))[0]),
        "kernel regression": crps(kernel_members(*runs, asked)),
        "the same with mirror images": crps(kernel_members(*torch.cat([runs, mirrored], 1), asked)),
        "climatology": crps(runs[1, : len(asked)]),
        "noise floor": crps(truth[:, :16], truth[:, 16:]),
    }
    print_table(["", "CRPS"], [[name, f"{value:.4f}"] for name, value in rows.items()])


def scaling(_):
    """Frames are noise, since only the time counts. A batch is one pair."""

    def row(side, frames):
        values = np.random.default_rng(0).standard_normal((8, frames, side, side), np.float32)
        data = xr.Dataset(dict.fromkeys("uv", (("sample", "time", "y", "x"), values)))
        options = TrainOptions(device="cpu", batch_size=1, validation=0, linear=False)
        run = Trainer(load_windows(data, options), options)
        batch = run.batch(0)
        works = run.step, torch.no_grad()(partial(run.ema.step, batch))
        return [min(seconds(work, time.process_time) for _ in range(3)) for work in works]

    rows = []
    for label, frames in (("start to end", 2), ("trajectories", 3)):
        small, great = (np.array(row(side, frames)) for side in (256, 1024))
        rows += zip([label] * 2, ("step", "member"), small, great, great / small, strict=True)
    print_table(["Data", "One", "256² (s)", "1024² (s)", "Ratio"], rows)


def fno(inputs, outputs, periodic):
    from neuralop.models import FNO

    return FNO((16, 16), inputs, outputs, hidden_channels=32)


def azula(inputs, outputs, periodic):
    from azula.nn.unet import UNet

    return UNet(inputs, outputs, hid_channels=(24, 48, 96), hid_blocks=(1, 1, 1), periodic=periodic)


def peers(asked):
    (held,) = Path(asked.wake, "held-out").glob("*.nc")
    truth = xr.load_dataset(held)[list("uv")].to_dataarray().transpose("time", ...).values

    def row(label, build):
        def options(periodic):
            return {"network": partial(build, periodic=periodic)} if build else {}

        shear = on_shear(label, **options(True))
        data = Path(asked.wake, "train")
        wake = trained(f"network-wake-{label}", data, minutes=MINUTES / 2, **options(False))
        drawn = wake.sample(held, start="0,100,200", members=4, rollout=50)[list("uv")]
        values = drawn.to_dataarray().transpose("time", "member", "case", ...)
        crps = [spread_and_error(values[i - 1], truth[i : 201 + i : 100])[2] for i in (1, 50)]
        ensemble = shear.sample(shear_layer("test"))
        member = (
            1e3 * ensemble.sampling_seconds / (ensemble.sizes["case"] * ensemble.sizes["member"])
        )
        found = [shear.training["steps"], f"{member:.1f}", *scores_of(ensemble)[:-1]]
        return [label, *found, wake.training["steps"], *(f"{x:.4f}" for x in crps)]

    builders = {"unet": None, "neuraloperator": fno, "azula": azula}
    rows = [remembered(f"network-peer-{x}", partial(row, x, y)) for x, y in builders.items()]
    wake = ["Wake: steps", "CRPS at step 1", "at step 50"]
    print_table(["Network", "Shear: steps", "ms a member", *HEADER, *wake], rows)


if __name__ == "__main__":
    sections = [x.__name__ for x in (before, samplers, large, cloud, scaling, peers)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=sections)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--calls", type=int, nargs="*", default=[1, 8])
    parser.add_argument("--runs", type=int, default=10000)
    parser.add_argument("--steps", type=int, default=10000)
    parser.add_argument("--wake")
    given = parser.parse_args()
    print(machine())
    for section in given.sections:
        globals()[section](given)
