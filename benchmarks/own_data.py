"""Data as users bring it: rollouts, a parameter, and a file too big for memory.

Name sections, such as `rollout`, to run only those.
"""

import json
import resource
import subprocess
import sys

import numpy as np
import xarray as xr
from common import FOLDER, machine, print_table, remembered, simulated, trained
from scipy.stats import spearmanr

import eddycast as ec

CAP = 2**30


def energy(data):
    return (data.ux**2 + data.uy**2).mean(["y", "x"]) / 2


def rollout():
    training = simulated("trajectories", "shear-layer", samples=160, snapshots=51)
    test = simulated("trajectories-test", "shear-layer", cases=4, members=4, snapshots=51)
    drawn = trained("trajectories", training, steps=1500).sample(test, rollout=50)
    shares = (energy(drawn) / energy(xr.load_dataset(test).isel(time=slice(1, None))).values).values
    rows = ec.evaluate(drawn, test, climatology=training)["by_lead"]
    print(
        f"Energy over the solver's, all members and steps: {shares.min():.3f} to {shares.max():.3f}"
    )
    print_table(
        [
            "Step",
            "Energy / solver's",
            "`crps`",
            "Noise floor",
            "Persistence",
            "Climatology",
            "`spread_skill`",
        ],
        [
            [
                row["step"],
                float(shares[..., row["step"] - 1].mean()),
                row["mean"]["crps"],
                row["mean"]["noise_floor"]["crps"],
                *(row[name]["mean"]["crps"] for name in ("persistence", "climatology")),
                row["mean"]["spread_skill"],
            ]
            for row in rows
            if row["step"] in (1, 10, 25, 50)
        ],
    )


def enstrophy(data):
    ux, uy = (
        np.fft.fft2(data[name].values[..., -1, :, :], norm="forward") for name in ("ux", "uy")
    )
    k = 2 * np.pi * np.fft.fftfreq(data.sizes["x"], 1 / data.sizes["x"])
    return float(np.square(np.abs(k * uy - k[:, None] * ux)).sum((-2, -1)).mean() / 2)


def viscosity():
    training = simulated("viscous", "shear-layer", samples=1024, viscosity=(1e-4, 3e-3))
    model, rows = trained("viscous", training, steps=1000), []
    for value in (2e-4, 4e-4, 8e-4, 1.3e-3, 2e-3, 2.8e-3):
        test = simulated(f"viscous-{value}", "shear-layer", cases=4, members=4, viscosity=value)
        rows.append([f"{value:g}", enstrophy(model.sample(test)), enstrophy(xr.load_dataset(test))])
    print_table(
        ["Viscosity", "Enstrophy", "The solver's"],
        [[a, f"{b:.1f}", f"{c:.1f}"] for a, b, c in rows],
    )
    print(f"Rank correlation: {spearmanr(*list(zip(*rows, strict=True))[1:]).statistic:.2f}")


def big_file():
    """Noise in the layout of simulated runs. The values do not matter to the speed."""
    import h5netcdf

    path, sizes = (
        FOLDER / "big.nc",
        {"sample": 3 * CAP // (2 * 16 * 64 * 64 * 4), "time": 16, "y": 64, "x": 64},
    )
    if not path.exists():
        rng = np.random.default_rng(0)
        with h5netcdf.File(path, "w") as file:
            file.dimensions = sizes
            for name in ("ux", "uy"):
                field = file.create_variable(name, tuple(sizes), "f4")
                for first in range(0, sizes["sample"], 256):
                    field[first : first + 256] = rng.random((256, 16, 64, 64), "f4")
    return path


def serve_steps():
    """Trains 10 steps for each line of input, and answers with their time and its peak memory."""
    from common import seconds

    from eddycast.data.loading import load_windows
    from eddycast.training.loop import Trainer
    from eddycast.training.options import TrainOptions

    options = TrainOptions(steps=10**4, scratch=str(FOLDER))
    runs = []
    loading = seconds(lambda: runs.append(Trainer(load_windows(big_file(), options), options)))
    for _ in sys.stdin:
        taken = seconds(lambda: [runs[0].step() for _ in range(10)])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
        print(json.dumps([taken / 10, loading, peak]), flush=True)


def streaming():
    def measure():
        def start(cap):
            return subprocess.Popen(
                [sys.executable, __file__, "serve_steps"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
            )

        def one_round(worker):
            worker.stdin.write(b"\n")
            worker.stdin.flush()
            return json.loads(worker.stdout.readline())

        workers = []
        big_file()
        for cap in (resource.RLIM_INFINITY, CAP):
            workers.append(start(cap))
            one_round(workers[-1])
        found = np.median([[one_round(worker) for worker in workers] for _ in range(7)], axis=0)
        for worker in workers:
            worker.communicate()
        big_file().unlink()
        return found.tolist()

    found = remembered("streaming", measure)
    print_table(
        ["A 3 GiB file", "Loading (s)", "Peak memory (MiB)", "Step (ms)", "Speed"],
        [
            [name, f"{loading:.0f}", f"{peak:.0f}", f"{1000 * step:.0f}", found[0][0] / step]
            for name, (step, loading, peak) in zip(
                ("in memory", "capped at 1 GiB"), found, strict=True
            )
        ],
    )


if __name__ == "__main__":
    names = sys.argv[1:]
    if names != ["serve_steps"]:
        print(machine())
    for name in names or ("rollout", "viscosity", "streaming"):
        globals()[name]()
