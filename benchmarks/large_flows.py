"""The 3D flows at 32³, solved at 64³, and cloud-shock on the ReFlow paper's 128² grid.

`python benchmarks/large_flows.py FLOW --runs N --minutes M` learns one from N runs, in M minutes
a model. One model is given the start, and one the result of a solver half as fine.
"""

import argparse

import xarray as xr
from common import machine, print_table, simulated, trained

import eddycast as ec

# Each has its stored size, its solver's, and the cases and members of its reference.
FLOWS = {
    "taylor-green": (32, 64, 3, 16),
    "cylindrical-shear": (32, 64, 3, 16),
    "cloud-shock": (128, 256, 4, 32),
}
KEYS = "w1", "crps", "spread_ratio", "spectrum_error", "mean_error", "std_error"
KEYS += ("w1_normalized",)


def solved(flow, grid, runs=None):
    size, _, cases, members = FLOWS[flow]
    counts = {"samples": runs} if runs else {"cases": cases, "members": members}
    name = f"large-{flow}-{grid}-{runs or 'test'}"
    return simulated(name, flow, size=size, solver_size=grid, **counts)


def model_of(flow, runs, minutes, given):
    fine, options = FLOWS[flow][1], {"minutes": minutes}
    if given == "coarse":
        options |= {"inputs_from": solved(flow, fine // 2, runs), "frames": "1:"}
    return trained(f"large-{flow}-{given}-{runs}-{minutes:g}", solved(flow, fine, runs), **options)


def main(flow, runs, minutes, given):
    fine = FLOWS[flow][1]
    reference, coarse = (xr.load_dataset(solved(flow, grid)) for grid in (fine, fine // 2))
    contenders = {f"solver, {fine // 2}": (coarse.isel(time=[-1]), "")}
    for kind in given:
        model = model_of(flow, runs, minutes, kind)
        drawn = model.sample(coarse, start=1) if kind == "coarse" else model.sample(reference)
        steps = f"{model.training['kept_step']} of {model.training['steps']}"
        contenders[f"model, given the {kind}"] = drawn, steps
    rows = []
    for label, (ensemble, steps) in contenders.items():
        scores = ec.evaluate(ensemble, reference, climatology=solved(flow, fine, runs))
        rows.append([label, steps, scores["mean"], scores["verdict"]["defect"] or ""])
    floor, climatology = scores["mean"]["noise_floor"], scores["climatology"]["mean"]
    rows += [["climatology", "", climatology, ""], ["noise floor", "", floor, ""]]
    gap = climatology["w1"] - floor["w1"]
    print_table(
        [flow, "Steps kept", *(f"`{key}`" for key in KEYS), "Share of the gap", "Defect"],
        [
            [label, steps, *(x[key] for key in KEYS), (x["w1"] - floor["w1"]) / gap, defect]
            for label, steps, x, defect in rows
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flow", choices=FLOWS)
    parser.add_argument("--runs", type=int, default=128)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument(
        "--given", nargs="+", choices=["start", "coarse"], default=["start", "coarse"]
    )
    print(machine())
    main(**vars(parser.parse_args()))
