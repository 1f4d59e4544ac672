"""Error against seconds for an ensemble: the model, the solver, and the solver on coarser grids.

Each case has 64 true members. The first 32 are the reference, and every contender starts from the
other 32. Times are CPU seconds, measured one after another in one run.
"""

import time

import numpy as np
import xarray as xr
from common import PICTURES, machine, print_table, remembered, simulated, trained
from matplotlib.figure import Figure
from one_step import files_of, model_of
from scipy.signal import resample

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions

COUNTS = (1, 2, 4, 8, 16, 32)
GRIDS = {"shear-layer": (128, 64, 32), "cloud-shock": (256, 128, 64)}
FINE_RUNS, FINE_STEPS = 256, 400


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def solved(flow, grid):
    if grid == 256:
        return xr.load_dataset(files_of(f"defaults-{flow}")[1])
    sizes = {"size": min(grid, 64), "solver_size": grid}
    data = xr.load_dataset(simulated(f"{flow}-on-{grid}", flow, cases=4, members=64, **sizes))
    refined = {
        name: (x.dims, resample(resample(x.values, 64, axis=-1), 64, axis=-2))
        for name, x in data.items()
    }
    return data if grid >= 64 else xr.Dataset(refined, {"time": data.time})


def w1(ensemble, reference):
    return ec.evaluate(ensemble.drop_vars("time"), reference, details=False)["mean"][
        "w1_normalized"
    ]


def errors(ensemble, reference):
    """At each count, the mean over up to four disjoint sets of members."""
    parts = [[slice(first, first + n) for first in range(0, 32, n)[:4]] for n in COUNTS]
    return [np.mean([w1(ensemble.isel(member=x), reference) for x in sets]) for sets in parts]


def measure(flow):
    study, fine = f"defaults-{flow}", GRIDS[flow][0]
    truth = solved(flow, fine)
    reference, starts = truth.isel(member=slice(32)), truth.isel(member=slice(32, 64))
    base, training = model_of(study, "one-step"), files_of(study)[0]
    models = {"model": ec.load(base)}
    runs, steps = {fine: ec.inspect(training)["runs"]}, models["model"].training["steps"]
    if flow == "shear-layer":  # its base model learned from the solver at 64²
        few = simulated("shear-fine", flow, samples=FINE_RUNS, solver_size=fine)
        runs, steps = {64: runs[fine], fine: FINE_RUNS}, steps + FINE_STEPS
        models = {
            "model": trained("shear-fine-tuned", few, start_from=base, steps=FINE_STEPS),
            "coarse runs only": models["model"],
            "fine runs only": trained("shear-fine-only", few, steps=FINE_STEPS),
        }
    curves = {name: errors(x.sample(starts), reference) for name, x in models.items()}
    seconds = {"model": cpu_seconds(lambda: models["model"].sample(starts, members=128)) / 512}
    for grid in GRIDS[flow]:
        name, sizes = f"solver, {grid}²", {"size": min(grid, 64), "solver_size": grid}
        curves[name] = errors(solved(flow, grid).isel(member=slice(32, 64), time=[-1]), reference)
        count = 8 if grid == fine else 32
        seconds[name] = (
            cpu_seconds(lambda s=sizes, n=count: ec.simulate(flow, samples=n, progress=False, **s))
            / count
        )
    options = TrainOptions(steps=100)
    trainer = Trainer(load_windows(training, options), options)
    trainer.step()
    step = cpu_seconds(lambda: [trainer.step() for _ in range(20)]) / 20
    outlay = steps * step + sum(n * seconds[f"solver, {grid}²"] for grid, n in runs.items())
    return {"curves": curves, "seconds": seconds, "outlay": outlay}


def main():
    figure = Figure(figsize=(10, 3.9), layout="constrained")
    for plot, flow in zip(figure.subplots(1, 2), GRIDS, strict=True):
        found = remembered(f"solver-or-model-{flow}", lambda flow=flow: measure(flow))
        curves, seconds = found["curves"], found["seconds"]
        for name, cost in seconds.items():
            plot.loglog(cost * np.array(COUNTS), curves[name], "o-", label=name)
        plot.set(
            title=flow, xlabel="CPU seconds an ensemble, 1 to 32 members", ylabel="w1_normalized"
        )
        plot.yaxis.set_minor_formatter(
            lambda value, _: f"{value:g}" if f"{value:e}"[0] in "235" else ""
        )
        plot.yaxis.set_major_formatter("{x:g}")
        plot.grid(alpha=0.3, which="both")
        plot.legend()
        saved = seconds[f"solver, {GRIDS[flow][0]}²"] - seconds["model"]
        print(
            f"\n{flow}: data and training take {found['outlay']:.0f} s, "
            f"or {found['outlay'] / saved:.0f} members"
        )
        print_table(
            ["", "ms / member", *(f"{n} members" for n in (2, 8, 32))],
            [
                [name, f"{1e3 * seconds.get(name, seconds['model']):.3g}", *map(float, curve[1::2])]
                for name, curve in curves.items()
            ],
        )
    figure.savefig(PICTURES / "solver-or-model.png", dpi=90)
    print(machine())


if __name__ == "__main__":
    main()
