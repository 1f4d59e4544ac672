"""The model, the model on a coarse run, and the solver on each grid, against the finest solver.

`python benchmarks/solver_or_model.py [FLOW...]` prints each flow's tables and draws its pictures.
Half of each case's true members are the reference, and every contender starts from the other half.
Times are CPU seconds, measured one after another in one run.
"""

import json
import sys
import time
from typing import NamedTuple

import numpy as np
import torch
import xarray as xr
from common import FOLDER, PICTURES, machine, print_table, remembered, seconds, simulated, trained
from matplotlib.figure import Figure
from scipy.signal import resample

import eddycast as ec
from eddycast.metrics.fair_crps import fair_crps
from eddycast.metrics.structure import sizes

STEPS, HALF, COUNTS = 1500, 32, (2, 4, 8, 16, 32)
NO_CRITIC = {"method": {"adversarial_weight": 0}, "network": {"shot_noise": False}}


class Flow(NamedTuple):
    grids: tuple[int, int, int]
    runs: int
    cases: int
    seeds: int
    coarse_frames: dict
    shown: str


FLOWS = {
    "shear-layer": Flow((128, 64, 32), 512, 6, 3, {"history": 2}, "vorticity"),
    "cloud-shock": Flow((256, 128, 64), 384, 4, 1, {"frames": "1:"}, "density"),
}


def solved(name, grid, part):
    flow, sides = FLOWS[name], {"size": min(grid, 64), "solver_size": grid}
    runs = {"samples": flow.runs} if part == "train" else {"cases": flow.cases, "members": 2 * HALF}
    return simulated(f"{name}-{grid}-{part}", name, **sides, **runs)


def second_half(name, grid):
    return xr.load_dataset(solved(name, grid, "test")).isel(member=slice(HALF, None))


def model_of(name, kind, seed=0):
    flow = FLOWS[name]
    options = {"model": {}, "no-critic": NO_CRITIC}.get(kind)
    if options is None:
        options = flow.coarse_frames | {"inputs_from": solved(name, flow.grids[1], "train")}
    data = solved(name, flow.grids[0], "train")
    return trained(f"{name}-{kind}-{seed}", data, steps=STEPS, seed=seed, **options)


def ends(dataset):
    """Return the last frame as `(case, member, field, y, x)`, on 64² cells."""
    values = dataset.isel(time=-1).to_dataarray().transpose("case", "member", ...).values
    return (
        values if values.shape[-1] == 64 else resample(resample(values, 64, axis=-1), 64, axis=-2)
    )


def contenders(name):
    """Return each one's ensembles, one for each seed, and a job that draws 32 members."""
    flow = FLOWS[name]
    starts, coarse = (second_half(name, grid) for grid in flow.grids[:2])
    found = {}
    for grid in flow.grids:
        options = {"samples": HALF, "size": min(grid, 64), "solver_size": grid, "progress": False}
        job = lambda options=options: ec.simulate(name, **options)  # noqa: E731
        found[f"solver, {grid}²"] = [ends(second_half(name, grid))], job
    solve = found[f"solver, {flow.grids[1]}²"][1]
    for kind, label in (("no-critic", "model with no critic"), ("model", "model")):
        models = [model_of(name, kind, seed) for seed in range(flow.seeds)]
        job = lambda model=models[0]: model.sample(starts.isel(case=[0]))  # noqa: E731
        found[label] = [ends(model.sample(starts)) for model in models], job
    corrector = model_of(name, "coarse")
    found[f"model on {flow.grids[1]}²"] = (
        [ends(corrector.sample(coarse, start=1))],
        lambda: (solve(), corrector.sample(coarse.isel(case=[0]), start=1)),
    )
    return found


def shown(name, values):
    """Return the shear layer's vorticity, or cloud-shock's density."""
    if FLOWS[name].shown == "density":
        return values[:, :, 0]
    k, modes = 2j * np.pi * np.fft.fftfreq(64, 1 / 64), np.fft.fft2(values)
    return np.fft.ifft2(k * modes[:, :, 1] - k[:, None] * modes[:, :, 0]).real


def statistics(name, values):
    """Return some numbers for each member, as `(case, member)`."""
    field = shown(name, values)
    rough, energy = field, np.square(values).mean((2, 3, 4))
    if FLOWS[name].shown == "density":
        rough = np.concatenate([np.diff(field, axis=-1), np.diff(field, axis=-2).swapaxes(2, 3)], 2)
        energy = values[:, :, -1].mean((2, 3))
    found = sizes(rough.reshape(-1, rough[0, 0].size))
    found = {key: x.reshape(energy.shape) for key, x in found.items()}
    return found | {"peak": np.abs(field).max((2, 3)), "energy": energy}


def w1(a, b):
    """Return the mean distance along axis 1, whose length in `a` divides that in `b`."""
    ours = np.sort(a, 1).repeat(b.shape[1] // a.shape[1], 1)
    return np.abs(ours - np.sort(b, 1)).mean((0, 1))


def scores(name, values, reference):
    truth, dims = ends(reference), ("case", "member", "time", "y", "x")
    fields = {key: (dims, values[:, :, None, i].astype("f4")) for i, key in enumerate(reference)}
    found = ec.evaluate(xr.Dataset(fields), reference)
    ours, theirs = statistics(name, values), statistics(name, truth)
    unit = truth.std((0, 1, 3, 4))[:, None, None] if name == "cloud-shock" else 1
    sides = (torch.from_numpy(x / unit).float().transpose(0, 1) for x in (values, truth))

    def curve(a, b, unit):
        parts = [[a[:, i : i + n] for i in range(0, HALF, n)] for n in COUNTS]
        return [float(np.mean([w1(x, b) / unit for x in sets])) for sets in parts]

    points = curve(values, truth, unit)
    return {
        "`w1`": points[-1],
        "CRPS": float(fair_crps(*sides).mean()),
        "`spread_ratio`": found["mean"]["spread_ratio"],
        "`spectrum_error`": found["mean"]["spectrum_error"],
        **{
            key.replace("_", " ").capitalize(): float(ours[key].mean() / theirs[key].mean())
            for key in ("flatness", "peak", "median", "99th_percentile")
        },
        "Energy's deviation": float(ours["energy"].std(1).mean() / theirs["energy"].std(1).mean()),
        "Classifier": found["structure"]["classifier"]["auc"],
        "curves": [points, curve(ours["peak"], theirs["peak"], theirs["peak"].mean())],
        "verdict": f"{found['verdict']['grade']}: {found['verdict']['defect']}",
    }


def measure(name):
    reference = xr.load_dataset(solved(name, FLOWS[name].grids[0], "test")).isel(member=slice(HALF))
    found, rows = contenders(name), {}
    for label, (ensembles, job) in found.items():
        repeats = 1 if label == next(iter(found)) else 2
        taken = min(seconds(job, time.process_time) for _ in range(repeats))
        rows[label] = {"seconds": taken / HALF}
        rows[label]["seeds"] = [scores(name, x, reference) for x in ensembles]
    draw_members(name, {label: x[0] for label, (x, _) in found.items()})
    return rows


def draw_members(name, ensembles):
    labels = [*list(ensembles)[:2], *list(ensembles)[3:]]
    figure = Figure(figsize=(2 * len(labels), 4.1), layout="constrained")
    style = {"cmap": "RdBu_r", "vmin": -100, "vmax": 100}
    style = style if FLOWS[name].shown == "vorticity" else {"cmap": "magma", "vmin": 0, "vmax": 25}
    plots = figure.subplots(2, len(labels), subplot_kw={"xticks": [], "yticks": []})
    for column, label in zip(plots.T, labels, strict=True):
        column[0].set_title(label)
        for case, plot in enumerate(column):
            image = plot.imshow(shown(name, ensembles[label])[case, 0], origin="lower", **style)
    figure.colorbar(image, ax=plots, label=FLOWS[name].shown, shrink=0.8, pad=0.01)
    figure.savefig(PICTURES / f"members-{name}.png", dpi=90)


def draw_errors(name, rows):
    figure = Figure(figsize=(10, 3.9), layout="constrained")
    titles = "Values at each point", f"Each member's peak {FLOWS[name].shown}, over its mean"
    for index, plot in enumerate(figure.subplots(1, 2)):
        for label, row in rows.items():
            errors = np.mean([x["curves"][index] for x in row["seeds"]], 0)
            line = "s--" if label.startswith("solver") else "o-"
            if "no critic" not in label:
                plot.loglog(row["seconds"] * np.array(COUNTS), errors, line, label=label)
        plot.set(title=titles[index], xlabel="CPU seconds for 2 to 32 members", ylabel="w1")
        plot.yaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "2357" else "")
        plot.yaxis.set_major_formatter("{x:g}")
        plot.grid(alpha=0.3, which="both")
    figure.legend(*plot.get_legend_handles_labels(), loc="outside right center", title=name)
    figure.savefig(PICTURES / f"solver-or-model-{name}.png", dpi=90)


def report(name):
    flow, rows = FLOWS[name], remembered(f"solver-or-model-{name}", lambda: measure(name))
    keys = list(next(iter(rows.values()))["seeds"][0])[:-2]
    table = [
        [
            label,
            f"{1e3 * row['seconds']:.3g}",
            *(float(np.mean([x[key] for x in row["seeds"]])) for key in keys),
            ", ".join(f"{x['`w1`']:.3f} ({x['verdict']})" for x in row["seeds"]),
        ]
        for label, row in rows.items()
    ]
    print_table([name, "ms / member", *keys, "By seed"], table)
    fine, coarse = (rows[f"solver, {grid}²"]["seconds"] for grid in flow.grids[:2])
    for kind, label, run in (("model", "model", fine), ("coarse", list(rows)[-1], fine + coarse)):
        training = json.loads((FOLDER / f"{name}-{kind}-0-seconds.json").read_text())
        outlay = flow.runs * run + training
        members = outlay / (fine - rows[label]["seconds"])
        print(f"{label}: data and training take {outlay:.0f} s, repaid by {members:.0f} members")
    draw_errors(name, rows)


if __name__ == "__main__":
    print(machine())
    for asked in sys.argv[1:] or FLOWS:
        report(asked)
