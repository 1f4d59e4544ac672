"""APEBench by its own protocol: 50 runs of 50 steps to learn from, and 100 steps from 30 starts.

The score is the geometric mean, over the steps, of the mean normalised RMSE. The first argument is
the Python of an environment with `apebench==0.1.1`, which makes the data. Name rows after it, such
as `ks-1d` or `ks-1d:small`, to run only those.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import xarray as xr
from common import FOLDER, machine, print_table, remembered, spread_and_error, trained

from eddycast.model.dispersion import Dispersion

PLANE = {"num_spatial_dims": 2, "num_points": 32}
SCENARIOS = {
    "ks-1d": ("diff_ks", {}, 0.156),
    "ks-2d": ("diff_ks", PLANE, 0.291),
    "kdv": ("diff_kdv", {}, 0.075),
    "ks-3d": ("diff_ks", PLANE | {"num_spatial_dims": 3}, 0.368),
    "kolmogorov": ("phy_kolm_flow", {"num_spatial_dims": 2}, 0.689),
}
"""Each has its name in APEBench, its settings, and the best published score."""

# APEBench's networks have about 30,000 parameters in 1D, and 60,000 in 2D.
SMALL, SMALL_2D = {"widths": (24, 32)}, {"widths": (32, 40)}
ROWS = {
    "ks-1d": {"steps": 1500},
    "ks-2d": {"steps": 1500},
    "kdv": {"steps": 1500},
    "ks-1d:small": {"steps": 1000, "network": SMALL},
    "ks-2d:small": {"steps": 1000, "network": SMALL_2D},
    "kdv:small": {"steps": 1000, "network": SMALL},
    "ks-3d": {"steps": 300},
    "kolmogorov": {"steps": 300},
}
STEPS, MEMBERS, LEADS = 100, 16, (1, 10, 100)
SPREAD_ROWS, SEEDS = ("ks-1d", "ks-2d"), 3
# Rare large errors make the spread-skill of 30 runs rough, so it is also taken on further ones.
FRESH = {"test_seed": 3, "num_test_samples": 60}


def data(python, name, part, **changes):
    """The part is `train`, `test`, or another name for test data with these `changes`."""
    scenario, settings, _ = SCENARIOS[name]
    path = FOLDER / f"ape-{name}-{part}.npy"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        settings = json.dumps(settings | {"test_temporal_horizon": STEPS} | changes)
        script = Path(__file__).with_name("apebench_data.py")
        subprocess.run([python, script, path, part, scenario, settings], check=True)
    values = np.load(path)[:, :, 0]
    space, points = "zyx"[2 - values.ndim :], np.arange(values.shape[-1]) / values.shape[-1]
    coords = {axis: (axis, points, {"period": 1.0}) for axis in space}
    coords["time"] = np.arange(values.shape[1])
    return xr.Dataset({"u": (("sample", "time", *space), values)}, coords)


def model_of(python, row, seed):
    name = f"ape-{row.replace(':', '-')}-{seed}"
    model = trained(name, data(python, row.partition(":")[0], "train"), seed=seed, **ROWS[row])
    return name, model


def measure(model, test, members):
    """Starts are drawn a few at a time, since all members at all steps may not fit in memory."""
    found = {"mean": [], "single": [], "leads": []}
    size = max(1, 2**16 // (members * test.u[0, 0].size))
    for first in range(0, test.sizes["sample"], size):
        part = test.isel(sample=slice(first, first + size))
        drawn = model.sample(part, members=members, rollout=STEPS, seed=first).u.values
        for ours, truth in zip(drawn, part.u.values[:, 1:], strict=True):
            ours, truth = ours.reshape(members, STEPS, -1), truth.reshape(STEPS, -1)
            norm = np.linalg.norm(truth, axis=-1)
            found["mean"].append(np.linalg.norm(ours.mean(0) - truth, axis=-1) / norm)
            found["single"].append(np.linalg.norm(ours - truth, axis=-1).mean(0) / norm)
            found["leads"].append([spread_and_error(ours[:, i - 1], truth[i - 1]) for i in LEADS])
    means = {key: np.mean(values, axis=0, dtype=float) for key, values in found.items()}
    scores = {key: float(np.exp(np.log(means[key]).mean())) for key in ("mean", "single")}
    return scores | {"leads": means["leads"].tolist()}


def result(python, row, seed, starts, part="test"):
    def compute():
        name, model = model_of(python, row, seed)
        changes = {} if part == "test" else FRESH
        runs = data(python, row.partition(":")[0], part, **changes).isel(sample=slice(starts))
        # The further seeds and runs serve only the spread, for which fewer members do.
        found = measure(model, runs, 4 if seed or changes else MEMBERS) | {
            "starts": runs.sizes["sample"],
            "parameters": sum(weight.numel() for weight in model.model.parameters()),
            "minutes": json.loads((FOLDER / f"{name}-seconds.json").read_text()) / 60,
        }
        if changes:
            return found
        model.model.dispersion = Dispersion()
        return found | {"plain": measure(model, runs, 2 if row in SPREAD_ROWS else 1)}

    return remembered(f"ape-{row.replace(':', '-')}-{seed}-{part}", compute)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--starts", type=int, default=30, help="Use only the first test runs.")
    parser.add_argument("--seeds", type=int, default=SEEDS)
    asked = parser.parse_args()
    errors, spreads = [], []
    for row in asked.rows:
        seeds = range(asked.seeds if row in SPREAD_ROWS else 1)
        first, *_ = runs = [result(asked.python, row, seed, asked.starts) for seed in seeds]
        best = SCENARIOS[row.partition(":")[0]][2]
        errors.append([row, f"{first['parameters']:,}", f"{first['minutes']:.1f}", first["starts"]])
        errors[-1] += [best, first["mean"], first["mean"] / best]
        errors[-1] += [first["single"], first["plain"]["single"]]
        if row in SPREAD_ROWS:
            own = np.mean([run["leads"] for run in runs], axis=0)
            plain = np.mean([run["plain"]["leads"] for run in runs], axis=0)
            others = [result(asked.python, row, seed, None, "fresh") for seed in seeds]
            fresh = np.mean([run["leads"] for run in others], axis=0)
            for lead, a, b, c in zip(LEADS, own, plain, fresh, strict=True):
                ratios = (float(np.sqrt(x[0] / x[1])) for x in (a, c, b))
                spreads.append([row, lead, *ratios, f"{a[2]:.3g}", f"{b[2]:.3g}"])
    print(machine())
    header = ["Row", "Parameters", "CPU minutes", "Starts", "Best published", "Mean of 16", "Ratio"]
    print_table([*header, "One member", "Unperturbed"], errors)
    header = ["Row", "Step", "Spread-skill", "On 60 more runs", "Unperturbed", "CRPS"]
    print_table([*header, "Unperturbed"], spreads)


if __name__ == "__main__":
    main()
