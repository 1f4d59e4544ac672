"""Figure 2 of the ReFlow paper: sampling time against network size, for flow and diffusion.

The time does not depend on the weights, so the networks are not trained.
"""

import statistics

from common import PICTURES, machine, print_table, remembered
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, ScalarFormatter

import eddycast as ec
from eddycast.data.loading import load_windows
from eddycast.training.finalize import unfinished_model
from eddycast.training.loop import Trainer
from eddycast.training.options import TrainOptions
from eddycast.training.presets import UVIT_5M

# Each network with its members and rounds. The last two are the ends of the paper's range.
NETWORKS = {
    "default": ({}, 32, 3),
    "default, 4 blocks": ({"blocks": 4}, 16, 1),
    "the paper's, 4 blocks": (UVIT_5M, 4, 1),
    "the paper's, 8 blocks": (UVIT_5M | {"blocks": 8}, 4, 1),
}


def measured(data, network, members, rounds):
    """Parameters, the seconds a member of flow and of diffusion, and their ratio."""
    flow, diffusion = (
        unfinished_model(Trainer(load_windows([data], options), options))
        for options in (
            TrainOptions(method=m, network=network, laws=False) for m in ("rectified", "diffusion")
        )
    )

    def seconds(model):
        return model.sample(data.isel(sample=[0]), members=members).sampling_seconds / members

    def one_round():
        before, slow, after = seconds(flow), seconds(diffusion), seconds(flow)
        return (before + after) / 2, slow, 2 * slow / (before + after)

    seconds(flow)  # the first batch of a new size is slow
    medians = map(statistics.median, zip(*(one_round() for _ in range(rounds)), strict=True))
    return [sum(weight.numel() for weight in flow.model.parameters()) / 1e6, *medians]


def picture(results):
    sizes, flow, diffusion, _ = zip(*results, strict=True)
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    plot = figure.subplots()
    plot.loglog(sizes, flow, "o-", label="rectified, 8 calls")
    plot.loglog(sizes, diffusion, "s-", label="diffusion, 128 calls")
    plot.set(xlabel="parameters (millions)", ylabel="seconds a member", xticks=[1, 2, 5, 10])
    plot.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
    plot.legend()
    figure.savefig(PICTURES / "sampling-time.png", dpi=90)


def main():
    data = ec.simulate("shear-layer", samples=8)
    results = {
        name: remembered(f"sampling-speed-{index}", lambda s=settings: measured(data, *s))
        for index, (name, settings) in enumerate(NETWORKS.items())
    }
    picture(results.values())
    print(machine())
    print_table(
        ["Network", "Parameters", "Flow (s / member)", "Diffusion (s / member)", "Ratio"],
        [[name, f"{r[0]:.1f}M", *r[1:3], f"{r[3]:.1f}"] for name, r in results.items()],
    )


if __name__ == "__main__":
    main()
