"""Each flow's statistics beside the published ones. Exits with 1 if any is out of its range.

Published values are GenCFD's normalisation constants. Those marked "prototype" come from an
independent solver with the same scheme, for grids on which nothing is published.
"""

import sys

import numpy as np
import xarray as xr
from common import print_table, shear_layer, simulated

from eddycast.solvers.euler.formulas import primitive
from eddycast.solvers.spectral.modes import modes_of

CLOUD_SHOCK_STD = [1.54, 10.0, 3.89, 63.4]
CLOUD_SHOCK_PROTOTYPE = {
    (64, 64): [0.94, 5.48, 2.00, 37.8],
    (128, 128): [1.33, 8.14, 2.86, 52.2],
    (256, 128): [1.55, 9.70, 3.48, 62.9],
}


def load(name, problem, **options):
    return fields(simulated(name, problem, **options))


def fields(path):
    """`(*runs, time, field, *space)`."""
    data = xr.load_dataset(path).to_array().astype(float)
    return np.moveaxis(data.values, 0, data.dims.index("time"))


def ensemble_std(states):
    """Per field of `(run, field, *space)`: the root of the variance, averaged over the grid."""
    return np.sqrt(states.var(axis=0, ddof=1).reshape(states.shape[1], -1).mean(axis=1))


def text(values):
    return ", ".join(f"{value:.4g}" for value in np.ravel(values))


def near(name, found, expected, share, source=""):
    holds = np.allclose(found, expected, rtol=share, atol=0)
    return name, text(found), text(expected) + source, f"within {share:.0%}", holds


def between(name, found, low, high, published=""):
    holds = low <= np.min(found) and np.max(found) <= high
    rule = f"≤ {high:g}" if low == 0 else f"≥ {low:g}" if high == np.inf else f"{low:g} to {high:g}"
    return name, text(found), published, rule, holds


def shear():
    runs = fields(shear_layer("train"))
    start, end = ensemble_std(runs[:, 0]), ensemble_std(runs[:, 1])
    energy = np.square(runs).sum(axis=(2, 3, 4))
    kept = energy[:, 1] / energy[:, 0]
    yield near("input std", start, [0.190, 0.136], 0.08)
    yield near("output std of ux", end[0], 0.357, 0.08)
    yield between("output std of uy", end[1], 0.48, 0.59, "0.505")
    yield between("largest mean", np.abs(runs.mean(axis=(3, 4))).max(), 0, 1e-6)
    yield between("final / initial energy, least and most", [kept.min(), kept.max()], 0.98, 1)


def cloud_shock():
    for (solver, size), prototype in CLOUD_SHOCK_PROTOTYPE.items():
        runs = load(f"cloud-{solver}", "cloud-shock", samples=64, size=size, solver_size=solver)
        means, std = runs.mean(axis=(0, 3, 4)), ensemble_std(runs[:, 1])
        rho, _, _, p = primitive(tuple(np.moveaxis(runs, 2, 0)))
        grid = f"{solver}²" if solver == size else f"{solver}² → {size}²"
        if solver == size == 128:
            yield near(
                "input means of rho, mx, E", means[0, [0, 1, 3]], [1.6308, 2.2193, 36.187], 0.01
            )
            yield near(
                "input std", ensemble_std(runs[:, 0]), [0.591, 3.76, 0, 57.0], 0.15, " (prototype)"
            )
        yield near(
            f"{grid}: output means of rho, mx, E", means[1, [0, 1, 3]], [4.225, 41.40, 593.7], 0.01
        )
        yield between(f"{grid}: mean of my", np.abs(means[:, 2]).max(), 0, 0.1, "0")
        yield between(f"{grid}: least rho, p", [rho.min(), p.min()], 1e-6, np.inf)
        yield near(f"{grid}: output std", std, prototype, 0.15, " (prototype)")
        if solver >= 256:
            yield near(f"{grid}: output std", std, CLOUD_SHOCK_STD, 0.2)


def richtmyer_meshkov():
    for solver, size, share in [(64, 64, 0.12), (128, 128, 0.05), (256, 128, 0.05)]:
        runs = load(f"rm-{solver}", "richtmyer-meshkov", samples=8, size=size, solver_size=solver)
        grid = f"{solver}²" if solver == size else f"{solver}² → {size}²"
        std = runs[:, 1].std(axis=(0, 2, 3))
        yield near(f"{grid}: global output std", std, [0.570, 0.256, 0.256, 1.664], share)
        drift = np.abs(np.diff(runs.mean(axis=(3, 4)), axis=1)).max()
        yield between(f"{grid}: drift of the means", drift, 0, 1e-4)


def cylindrical_shear():
    runs = load("cylinder-snapshots", "cylindrical-shear", samples=32, snapshots=5)
    earlier, later = (runs[:, i].reshape(-1, *runs.shape[2:]) for i in np.triu_indices(5, 1))
    yield near("input std over all ten pairs", ensemble_std(earlier), [0.207, 0.160, 0.158], 0.15)
    yield near("output std over all ten pairs", ensemble_std(later), [0.271, 0.249, 0.242], 0.15)


def taylor_green_budget(snapshots):
    """Initial energy, relative divergence, and the share of energy lost beyond the damping."""
    (run,) = load(f"taylor-green-{snapshots}", "taylor-green", samples=1, snapshots=snapshots)
    modes = modes_of(32, 3)
    spectrum = np.fft.rfftn(run, axes=(2, 3, 4), norm="forward")[(..., *modes.live)]
    k = np.array(modes.live[::-1])
    gradient = np.linalg.norm(np.linalg.norm(k, axis=0) * spectrum)
    divergence = np.linalg.norm((k * spectrum).sum(axis=1)) / gradient
    start, end = np.square(run[[0, -1]]).sum(axis=1).mean(axis=(1, 2, 3)) / 2
    # A mode with kx > 0 stands for its conjugate too.
    rate = (np.where(k[0] > 0, 2, 1) * modes.damping * np.abs(spectrum) ** 2).sum(axis=(1, 2))
    damped = np.trapezoid(rate, dx=2 / (snapshots - 1))
    return start, divergence, abs(start - end - damped) / start


def taylor_green():
    """SSP-RK3 takes energy too. Where snapshots set the step, halving it must cut that 8-fold."""
    energy, divergence, lost = taylor_green_budget(401)
    finer = taylor_green_budget(801)[2]
    yield near("initial energy", energy, 0.125, 0.01, " (exact, unperturbed)")
    yield between("divergence / velocity gradient", divergence, 0, 1e-5)
    yield between("share of energy lost beyond the damping, dt = 0.0025", finer, 0, 1e-3)
    yield near("that loss at twice the step, over it", lost / finer, 8, 0.1, " (third order)")


def amplification():
    """Chaos: the copies' share of the flow's spread must at least double."""
    for problem, radius, start_std, end_std in [
        ("shear-layer", 0.002, 0.190, 0.357),
        ("cloud-shock", 0.01, 0.537, 1.54),
        ("richtmyer-meshkov", 0.001, 0.39482, 0.570),
    ]:
        cases = load(f"{problem}-copies", problem, cases=3, members=8, radius=radius)
        start, end = (np.mean([ensemble_std(case[:, t])[0] for case in cases]) for t in (0, 1))
        growth = (end / end_std) / (start / start_std)
        yield between(f"{problem}, radius {radius}: output share / input share", growth, 2, np.inf)


def main():
    groups = {
        "shear-layer, 64²": shear,
        "cloud-shock": cloud_shock,
        "richtmyer-meshkov": richtmyer_meshkov,
        "cylindrical-shear, 32³": cylindrical_shear,
        "taylor-green, 32³": taylor_green,
        "chaos": amplification,
    }
    rows = [
        [name if index == 0 else "", *cells, "yes" if holds else "NO"]
        for name, checks in groups.items()
        for index, (*cells, holds) in enumerate(checks())
    ]
    print_table(["Flow", "Check", "Ours", "Published", "Accepted", "Met"], rows)
    return any(row[-1] == "NO" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
