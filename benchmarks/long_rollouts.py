"""Long rollouts and their spread, with default settings and three seeds.

The first argument names a section, and the second its data:

    wake FOLDER      runs of a wake in train/, and one at another Reynolds number in held-out/
    openfoam CASE    a finished OpenFOAM case of a wake
    chaos PYTHON     APEBench's Kuramoto-Sivashinsky in 2D, as in apebench_rows.py
"""

import argparse
from pathlib import Path

import numpy as np
import xarray as xr
from apebench_rows import data, model_of
from common import machine, print_table, remembered, spread_and_error, trained

import eddycast as ec
from eddycast.model.dispersion import Dispersion

LEADS = (1, 10, 100)


def with_and_without(model, measure):
    """The second measure is of the same model with no perturbation."""
    size, found = model.model.dispersion.size, measure()
    model.model.dispersion = Dispersion()
    return {"size": size, "scores": found, "plain": measure() if size else found}


def print_spread(runs, leads):
    own, plain = (np.mean([run[key] for run in runs], axis=0) for key in ("scores", "plain"))
    rows = [
        [lead, *(float(np.sqrt(x[0] / x[1])) for x in (a, b)), f"{a[2]:.3g}", f"{b[2]:.3g}"]
        for lead, a, b in zip(leads, own, plain, strict=True)
    ]
    print_table(["Step", "Spread-skill", "Unperturbed", "CRPS", "Unperturbed"], rows)
    print("Perturbations:", *(f"{run['size']:.3f}" for run in runs))


def long_time_errors(drawn, reference, u, v):
    """The errors in per cent over steps 50 to 1,000, for an inflow of 1."""
    scores = ec.evaluate(drawn, reference, spin_up=49)
    found, mean = scores["long_time"], ec.open(reference)[u].mean("time")
    ours = found["fields"]
    errors = [ours[u]["mean_rms_error"] / float(np.sqrt(((1 - mean) ** 2).mean()))]
    errors += [ours[u]["variance_error"], ours[v]["variance_error"]]
    errors += [found["covariances"][f"{u}_{v}"]["covariance_error"]]
    errors += [ours[v]["peak_frequency_error"]]
    largest = [float(x[u].max()) for x in (drawn, ec.open(reference))]
    return [*(100 * x for x in errors), *largest, scores["verdict"]["grade"]]


def print_long_time(runs):
    stresses = ["uu (%)", "vv (%)", "uv (%)"]
    header = ["Seed", "Deficit (%)", *stresses, "Strouhal (%)", "Largest u", "Solver's", "Grade"]
    print_table(header, [[seed, *run["errors"]] for seed, run in enumerate(runs)])


def wake(folder, seeds):
    (held,) = Path(folder, "held-out").glob("*.nc")
    truth = xr.load_dataset(held)[list("uv")].to_dataarray().transpose("time", ...).values
    starts = np.arange(0, len(truth) - LEADS[-1], 50)

    def run(seed):
        model = trained(f"wake-{seed}", Path(folder, "train"), steps=1500, seed=seed)
        errors = long_time_errors(model.sample(held, start=0, members=4, rollout=1000), held, *"uv")

        def measure():
            drawn = model.sample(held, start=",".join(map(str, starts)), members=8, rollout=100)
            values = drawn[list("uv")].to_dataarray().transpose("time", "member", "case", ...)
            return [spread_and_error(values[i - 1], truth[starts + i]) for i in LEADS]

        return {"errors": errors} | with_and_without(model, measure)

    runs = [remembered(f"wake-{seed}", lambda seed=seed: run(seed)) for seed in seeds]
    print_long_time(runs)
    print_spread(runs, LEADS)


def openfoam(case, seeds):
    def run(seed):
        model = trained(f"openfoam-{seed}", case, steps=120, seed=seed)
        drawn = model.sample(case, start=0, members=2, rollout=1000)
        return {"errors": long_time_errors(drawn, case, "U_x", "U_y")}

    print_long_time([remembered(f"openfoam-{s}", lambda s=s: run(s)) for s in seeds])


def chaos(python, seeds):
    long = {"test_temporal_horizon": 10000, "test_seed": 2, "num_test_samples": 1}
    reference = data(python, "ks-2d", "long", **long)

    def run(seed):
        drawn = model_of(python, "ks-2d", seed)[1].sample(
            reference, start=0, members=4, rollout=10000
        )
        scores = ec.evaluate(drawn, reference)
        found = scores["long_time"]["fields"]["u"]
        row = [x[key] for key in KEYS for x in (found, found["noise_floor"])]
        return [
            *row,
            *(float(abs(x.u).max()) for x in (drawn, reference)),
            scores["verdict"]["grade"],
        ]

    header = [x for key in KEYS for x in (f"`{key}`", "Floor")]
    print_table(
        ["Seed", *header, "Largest value", "Solver's", "Grade"],
        [[seed, *remembered(f"chaos-{seed}", lambda seed=seed: run(seed))] for seed in seeds],
    )


KEYS = ("spectrum_error", "distribution_error")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("section", choices=["wake", "openfoam", "chaos"])
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=3)
    asked = parser.parse_args()
    print(machine())
    globals()[asked.section](asked.data, range(asked.seeds))
