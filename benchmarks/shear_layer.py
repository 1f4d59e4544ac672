"""The solver's statistics beside the published ones, and the default model's scores."""

import numpy as np
import xarray as xr
from common import machine, print_table, shear_layer, trained

import eddycast as ec

SCORES = ("w1", "crps", "spread_ratio", "spectrum_error")
PUBLISHED_STD = {("ux", 0): 0.190, ("uy", 0): 0.136, ("ux", 1): 0.357, ("uy", 1): 0.505}


def solver_statistics():
    data = xr.load_dataset(shear_layer("train")).astype(float)
    std = np.sqrt(data.var("sample", ddof=1).mean(("y", "x")))
    rows = [
        [f"std of {name} at t = {time}", float(std[name][time]), published]
        for (name, time), published in PUBLISHED_STD.items()
    ]
    energy = (data.ux**2 + data.uy**2).sum(("y", "x")).values
    kept = energy[:, 1] / energy[:, 0]
    mean = float(abs(data.mean(("y", "x")).to_array()).max())
    rows.append(["final / initial energy", f"{kept.min():.3f} to {kept.max():.3f}", ""])
    rows.append(["largest mean velocity", f"{mean:.0e}", ""])
    print_table(["", "ours", "published"], rows)


def model_scores():
    training, test = shear_layer("train"), shear_layer("test")
    model, _ = trained("default-1500", training, steps=1500)
    rows = []
    for sampler, steps in [("ab2", 8), ("euler", 8), ("ab2", 32)]:
        ensemble = model.sample(test, sampler=sampler, steps=steps)
        scores = ec.evaluate(ensemble, test, climatology=training)
        rows.append((f"rectified, `{sampler}`, {scores['network_calls']} calls", scores["mean"]))
    climatology = scores["climatology"]["mean"]
    rows += [("noise floor", scores["mean"]["noise_floor"]), ("climatology", climatology)]
    print_table(
        ["", *(f"`{key}`" for key in SCORES), "`w1` / climatology's"],
        [
            [name, *(row[key] for key in SCORES), row["w1"] / climatology["w1"]]
            for name, row in rows
        ],
    )


if __name__ == "__main__":
    print(machine())
    solver_statistics()
    print()
    model_scores()
