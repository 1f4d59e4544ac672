"""How often the verdict names a defect that is not there, and misses one that is.

Every trial has its own seed, and draws the ensemble and the reference from one distribution.
"""

import argparse
from collections import Counter
from functools import cache

import numpy as np
import torch
import xarray as xr
from common import print_table, remembered, simulated
from scipy.ndimage import gaussian_filter

from eddycast.distributed.world import World
from eddycast.evaluation.evaluation import EvaluateOptions, Evaluation

MEMBERS, SIZE, LEADS, PAST = 32, 24, 4, 100
DIMS = ("case", "member", "time", "y", "x")


def blur(values, width):
    return gaussian_filter(values, width, mode="wrap", axes=(-2, -1))


def smooth(rng, *shape):
    """Fields of unit variance that vary on several scales."""
    noise = rng.normal(size=(2, *shape, SIZE, SIZE))
    return (4 * blur(noise[0], 2) + 0.6 * blur(noise[1], 0.7)) / 0.617


def gaussian(rng, cases, outcomes, plant=lambda mean, x, rng: mean + x):
    mean, noise = 2 * smooth(rng, cases, 1, 1), smooth(rng, cases, MEMBERS + outcomes, 1)
    sides = plant(mean, noise[:, :MEMBERS], rng), mean + noise[:, MEMBERS:]
    return [xr.Dataset({"u": (DIMS, x)}, {"time": [1.0]}) for x in sides]


def rain(rng, cases, outcomes):
    """Mostly zero, with a heavy tail."""
    return [np.expm1((x / 2).clip(min=0)) for x in gaussian(rng, cases, outcomes)]


@cache
def solver():
    return xr.load_dataset(simulated("verdict", "shear-layer", cases=32, members=96, size=SIZE))


def shear_layer(rng, cases, outcomes):
    """Two fields with physical laws. The reference holds its starts, so persistence is scored."""
    runs, order = solver().isel(case=rng.permutation(32)[:cases]), rng.permutation(96)
    ensemble = runs.isel(member=order[:MEMBERS], time=[-1]).assign_coords(start_time=0.0)
    return ensemble, runs.isel(member=order[MEMBERS : MEMBERS + outcomes])


def record(rng, cases, outcomes):
    """Overlapping rollouts of one autoregressive record, whose past gives the baselines."""

    def carried(state, shocks):
        for shock in shocks:
            state = 0.8 * state + 0.6 * shock
            yield state

    truth = np.array([*carried(smooth(rng), smooth(rng, PAST + cases + LEADS))])
    starts = PAST + np.arange(cases)
    members = np.stack([*carried(truth[starts, None], smooth(rng, LEADS, cases, MEMBERS))], 2)
    times = {
        "start_time": ("case", starts),
        "valid_time": (("case", "time"), starts[:, None] + 1 + np.arange(LEADS)),
    }
    reference = xr.Dataset({"u": (DIMS[2:], truth)}, {"time": np.arange(len(truth))})
    return xr.Dataset({"u": (DIMS, members)}, times), reference


DEFECTS = {
    "spread × 0.6": ("narrow", lambda mean, x, rng: mean + 0.6 * x),
    "spread × 1.6": ("wide", lambda mean, x, rng: mean + 1.6 * x),
    "bias of half the spread": ("biased", lambda mean, x, rng: mean + x + 0.5),
    "blurred members": ("blurred", lambda mean, x, rng: blur(mean + x, 1.5)),
    "members shuffled at each cell": ("rough", lambda mean, x, rng: mean + rng.permuted(x, axis=1)),
}


def defects(name, trials, draw, *arguments):
    """Count each defect over the trials, or fetch the counts of an earlier run."""

    def count():
        found = Counter()
        for trial in range(trials):
            pair = draw(np.random.default_rng([trial, *arguments[:2]]), *arguments)
            opened = Evaluation.open(*pair, None, EvaluateOptions(), World(torch.device("cpu")))
            first = opened.verdict.findings[0]
            found[first.defect or first.grade] += 1
        return found

    return Counter(remembered(f"verdict-{name}-{arguments[0]}-{arguments[1]}-{trials}", count))


def false_alarms(trials):
    rows = []
    for draw in (gaussian, rain, shear_layer, record):
        for outcomes in (1,) if draw is record else (1, MEMBERS):
            found = [defects(draw.__name__, trials, draw, cases, outcomes) for cases in (1, 4, 32)]
            cells = [
                f"{1 - (x['good'] + x['unknown']) / trials:.1%} ({x['unknown'] / trials:.0%})"
                for x in found
            ]
            rows.append([draw.__name__.replace("_", " "), str(outcomes), *cells])
    print_table(["Perfect ensemble", "Outcomes", "1 case", "4 cases", "32 cases"], rows)


def detections(trials):
    rows = []
    for label, (defect, plant) in DEFECTS.items():
        found = [defects(defect, trials, gaussian, 32, n, plant) for n in (1, MEMBERS)]
        rows.append([label, f"`{defect}`", *(f"{x[defect] / trials:.1%}" for x in found)])
    print_table(["Planted", "Named as", "One outcome", f"{MEMBERS} outcomes"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    count = parser.parse_args().trials
    false_alarms(count)
    detections(count)
