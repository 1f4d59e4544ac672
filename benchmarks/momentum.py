"""The momentum flow paper's experiments: points, then Fashion-MNIST.

Name sections, such as `ring`, to run only those. Its rows for flows are in `reflow.py table_1`.
"""

import itertools
import sys

import numpy as np
import torch
from common import FOLDER, PICTURES, machine, print_table, trained
from matplotlib.figure import Figure
from reflow import cell, rows_of, value

import eddycast as ec
from eddycast.integrators import SAMPLERS, integrate
from eddycast.io.samples import contact_sheet
from eddycast.ops.compensated import Compensated
from eddycast.ops.condition import Condition

ANGLES = np.arange(8) * np.pi / 4
CENTRES, STD = 2 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]), 0.1
SCORES = ("frechet_distance", "precision", "recall")


def ring_points(count, seed):
    rng = np.random.default_rng(seed)
    return CENTRES[rng.integers(8, size=count)] + STD * rng.normal(size=(count, 2))


def ring_row(label, points):
    near = np.linalg.norm(points[:, None] - CENTRES, axis=2) < 3 * STD
    scores = ec.evaluate(points, ring_points(8000, 1), reference_size=4000)["mean"]
    shares = f"{near.mean(0).min():.1%} to {near.mean(0).max():.1%}"
    keys = ("sliced_wasserstein", "precision", "recall")
    return [label, f"{near.any(1).mean():.1%}", shares, *(scores[key] for key in keys)]


@torch.no_grad()
def paths(model, count):
    """The forward chain's anchors and the sampler's steps, each `(point, path, 2)`, as scaled."""
    method, rng = model.options.method, np.random.default_rng(0)
    normalization = model.scaling.targets.normalization
    data = (
        normalization.anomaly(Compensated.of(ring_points(count, 2))) / normalization.scale
    ).numpy()
    draws = np.concatenate([data[None], rng.normal(size=(method.anchors, count, 2))])
    forward = np.tensordot(method.chain.anchors, draws, 1)
    backward = [torch.tensor(forward[-1], dtype=torch.float32)]
    for segment, times in method.segment_times(60):

        def velocity(x, tau, segment=segment):
            return method.velocity(model.network, x, tau, Condition(), segment)

        for step in itertools.pairwise(times):
            backward.append(integrate(velocity, backward[-1], step, SAMPLERS["midpoint"]).x)
    return forward, np.array(backward)


def ring():
    data, rows = ring_points(10_000, 0), []
    figure = Figure(figsize=(8.4, 5.7), layout="constrained")
    plots = figure.subplots(2, 3, sharex=True, sharey=True)
    for anchors, column in zip((1, 2, 5), plots.T, strict=True):
        options = {"method": "momentum", "anchors": anchors, "steps": 3000}
        model = trained(f"ring-{anchors}", data, unconditional=True, **options)
        rows.append(ring_row(f"N = {anchors}", model.sample(members=4000).points.values))
        for plot, path, ends in zip(
            column, paths(model.model, 200), ((-1, 0), (0, -1)), strict=True
        ):
            plot.plot(*path[:, :60].transpose(2, 0, 1), color="grey", linewidth=0.6)
            for end, colour in zip(ends, ("C1", "C2" if ends[1] else "C0"), strict=True):
                plot.scatter(*path[end].T, s=6, color=colour, zorder=3)
            plot.set(xlim=(-3, 3), ylim=(-3, 3), xticks=[], yticks=[], aspect=1)
        column[0].set_title(f"N = {anchors}")
    plots[0, 0].set_ylabel("forward: data (blue) to noise")
    plots[1, 0].set_ylabel("reverse: noise to samples (green)")
    figure.savefig(PICTURES / "momentum-paths.png", dpi=85)
    rows.append(ring_row("true points", ring_points(4000, 3)))
    print_table(["", "Within 3 std", "A mode's share", "Sliced W1", "Precision", "Recall"], rows)


def images():
    rows = rows_of("fashion-mnist")
    labels = {"noise floor": "other test images", "climatology": "training images"}
    print_table(
        ["", "Calls", "Fréchet distance", "Precision", "Recall"],
        [
            [labels.get(row["model"], row["model"]), f"{row['network_calls'] or 0:.0f}".lstrip("0")]
            + [cell(row, score) for score in SCORES]
            for row in rows
        ],
    )
    _curves(rows[:-2])
    _sheets(rows[:-2])


def _curves(rows):
    figure = Figure(figsize=(11, 3), layout="constrained")
    plots = figure.subplots(1, 4)
    fifty = {row["model"]: row for row in rows if row["network_calls"] == 50}
    gammas = {g: fifty[f"N=2, gamma={g}"] for g in ("0.9", "0.98", "0.99", "0.999")}
    gammas["1"] = fifty["N=1"]

    def draw(plot, places, points, score, **style):
        errors = [point["mean"][score]["seed_std"] or 0 for point in points]
        plot.errorbar(places, [value(p, score) for p in points], errors, marker="o", **style)

    for by_gamma, by_calls, score in zip(plots[:2], plots[2:], SCORES[::2], strict=True):
        draw(by_gamma, list(gammas), list(gammas.values()), score, color="C1")
        by_gamma.set(xlabel="gamma (1 is N=1), at 50 calls", title=score)
        for model in list(fifty)[:3]:
            points = [row for row in rows if row["model"] == model]
            draw(by_calls, [p["network_calls"] for p in points], points, score, label=model)
        by_calls.set(xlabel="network calls", title=score, xticks=[10, 50, 100])
    figure.legend(*plots[2].get_legend_handles_labels(), loc="outside lower right", ncols=3)
    figure.savefig(PICTURES / "momentum-scores.png", dpi=85)


def _sheets(rows):
    """Each line has the same 14 noises."""
    shown = [row for row in rows if row["network_calls"] < 100]
    lines = [
        ec.load(FOLDER / row["files"][0]).sample(
            members=14, sampler="euler", steps=int(row["network_calls"])
        )
        for row in shown
    ]
    sheet = contact_sheet(np.concatenate([line.gray.values[:, None] for line in lines]), 14)
    figure = Figure(figsize=(10, 4.7))
    plot = figure.subplots()
    plot.imshow(sheet, cmap="gray")
    names = [f"{row['model']}, {row['network_calls']:.0f} calls" for row in shown]
    plot.set(xticks=[], yticks=30 * np.arange(len(shown)) + 15, yticklabels=names)
    figure.savefig(PICTURES / "momentum-samples.png", dpi=90, bbox_inches="tight")


if __name__ == "__main__":
    print(machine())
    for name in sys.argv[1:] or ("ring", "images"):
        globals()[name]()
