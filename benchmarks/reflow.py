"""The ReFlow paper's experiments at the small size: runs each study, and prints the docs' tables.

Name sections, such as `table_1 calls`, to run only those.
"""

import sys
from pathlib import Path
from statistics import fmean

from common import FOLDER, PICTURES, machine, print_table
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

import eddycast as ec

STUDIES = Path(__file__).parents[1] / "studies" / "small"
FOUR = ("w1", "crps", "spread_ratio", "spectrum_error")
PAPER_SCORES = ("centred_mean_error", "std_error", "w1_normalized")
# The paper's Table 1, field by field: the mean error, the std error and W1.
TABLE_1 = {
    "shear-layer": {
        "rectified": ([0.034, 0.189], [0.071, 0.077], [0.0214, 0.0164]),
        "diffusion": ([0.039, 0.267], [0.092, 0.072], [0.0276, 0.0213]),
        "diffusion-fno": ([0.055, 0.393], [0.131, 0.100], [0.166, 0.135]),
        "fno": ([0.058, 0.408], [0.137, 0.110], [0.184, 0.150]),
        "uvit": ([0.233, 0.623], [0.28, 0.178], [0.270, 0.256]),
    },
    "cloud-shock": {
        "rectified": (
            [0.0477, 0.0332, 0.041, 0.015],
            [0.1005, 0.072, 0.078, 0.0584],
            [0.0091, 0.0107, 0.0124, 0.0143],
        ),
        "diffusion": (
            [0.0830, 0.0619, 0.127, 0.0280],
            [0.195, 0.197, 0.244, 0.169],
            [0.0151, 0.0184, 0.0185, 0.0247],
        ),
        "diffusion-fno": (
            [0.0638, 0.0454, 0.0603, 0.0204],
            [0.1099, 0.0969, 0.1245, 0.0974],
            [0.0467, 0.0534, 0.0774, 0.0743],
        ),
        "fno": (
            [0.0989, 0.0748, 0.0930, 0.0383],
            [0.2573, 0.2779, 0.3188, 0.2777],
            [0.1455, 0.1660, 0.1879, 0.1884],
        ),
        "uvit": (
            [0.111, 0.078, 0.127, 0.0479],
            [0.415, 0.343, 0.412, 0.296],
            [0.087, 0.085, 0.158, 0.172],
        ),
    },
    "held out": {
        "rectified": (
            [0.018, 0.032, 0.020, 0.021],
            [0.032, 0.046, 0.046, 0.085],
            [0.0033, 0.0036, 0.0028, 0.0017],
        ),
        "diffusion": (
            [0.0049, 0.0010, 0.0025, 0.0025],
            [0.0351, 0.0254, 0.0435, 0.0435],
            [0.0092, 0.0016, 0.0049, 0.0049],
        ),
        "diffusion-fno": (
            [0.040, 0.027, 0.039, 0.041],
            [0.091, 0.075, 0.091, 0.090],
            [0.0269, 0.0158, 0.0293, 0.0273],
        ),
        "fno": (
            [0.085, 0.070, 0.063, 0.067],
            [0.366, 0.443, 0.436, 0.450],
            [0.096, 0.051, 0.056, 0.062],
        ),
        "uvit": (
            [0.070, 0.070, 0.071, 0.052],
            [0.425, 0.570, 0.570, 0.617],
            [0.060, 0.055, 0.060, 0.036],
        ),
    },
}
# The paper's Tables 2 and 3: calls and relative L2 error.
TABLES_2_AND_3 = {
    "euler steps=16": (16, 0.2489),
    "midpoint steps=16": (32, 0.2533),
    "heun steps=16": (32, 0.2533),
    "rk4 steps=16": (64, 0.2540),
    "baseline": (11.0, 0.2374),
    "ema_0.25": (10.7, 0.2369),
    "calib_0.80_0.98": (10.9, 0.2372),
    "damp_0.30": (11.0, 0.2368),
}
# The paper's Table 7: the step at which diffusion passes the flow of 150,000 steps.
TABLE_7 = {
    "centred_mean_error": {"ux": 280_000, "uy": 400_000},
    "std_error": {"ux": 400_000, "uy": 340_000},
    "w1": {"ux": 200_000, "uy": None},
}
COLOURS = {"rectified": "C0", "diffusion": "C1"}


def rows_of(study):
    return ec.compare(STUDIES / f"{study}.toml", output=FOLDER)["rows"]


def value(row, score):
    return row["mean"][score]["value"]


def cell(row, score):
    mean, seeds = value(row, score), row["mean"][score]["seed_std"]
    return "" if mean is None else f"{mean:.3f}" + ("" if seeds is None else f" ±{seeds:.3f}")


def count(row, key):
    return "" if row[key] is None else f"{round(row[key], 1):g}"


def show(title, rows, labels, scores=FOUR):
    """`labels` maps a column's heading to its key."""
    print(f"\n{title}\n")
    print_table(
        [*labels, *(f"`{score}`" for score in scores)],
        [
            [row[key] if isinstance(row[key], str) else count(row, key) for key in labels.values()]
            + [cell(row, score) for score in scores]
            for row in rows
        ],
    )


def curves(name, rows, lines, x, label, scores=FOUR):
    """A panel a score. `lines` maps each line's label to its rows."""
    figure = Figure(figsize=(2.8 * len(scores), 3.1), layout="constrained")
    floor = next(row for row in rows if row["model"] == "noise floor")
    ticks = sorted({x(row) for row in next(iter(lines.values()))})
    for plot, score in zip(figure.subplots(1, len(scores)), scores, strict=True):
        for (text, points), marker in zip(lines.items(), "os^", strict=False):
            plot.plot(
                list(map(x, points)), [value(p, score) for p in points], marker + "-", label=text
            )
        plot.axhline(value(floor, score), color="grey", linestyle=":", label="noise floor")
        plot.set(xscale="log", xlabel=label, title=score)
        plot.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        plot.xaxis.set_minor_locator(NullLocator())
        plot.set_ylim(0, 1.25 * max(value(p, score) for p in [floor, *next(iter(lines.values()))]))
    figure.legend(*plot.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(PICTURES / f"{name}.png", dpi=85)


def by_method(rows):
    return {name: [row for row in rows if row["model"].split()[0] == name] for name in COLOURS}


def tuning():
    show("Tuning", rows_of("tuning"), {"Model": "model", "Steps": "training_steps"})
    show(
        "Samplers",
        rows_of("tuning-samplers"),
        {"Model": "model", "Sampler": "sampler", "Calls": "network_calls"},
    )


def table_1():
    rows = [
        row
        for study in ("shear-layer", "cloud-shock", "richtmyer-meshkov")
        for row in rows_of(study)
    ]
    for reference in dict.fromkeys(row["reference"] for row in rows):
        table = []
        for row in (row for row in rows if row["reference"] == reference):
            ours = [cell(row, score) for score in PAPER_SCORES]
            if theirs := TABLE_1.get(reference, {}).get(row["model"]):
                ours = [f"{a} *({fmean(b):.3f})*" for a, b in zip(ours, theirs, strict=True)]
            table.append(
                [
                    row["model"],
                    count(row, "training_steps"),
                    *ours,
                    *(cell(row, s) for s in FOUR[1:]),
                ]
            )
        print(f"\n{reference}\n")
        print_table(
            ["", "Steps", "Mean error", *(f"`{s}`" for s in (*PAPER_SCORES[1:], *FOUR[1:]))], table
        )


def robustness():
    show("Robustness", rows_of("robustness"), {"Reference": "reference", "": "model"})


def calls():
    rows = rows_of("calls")
    lines = {}
    for row in rows[:-2]:
        lines.setdefault(f"{row['model']}, {row['sampler'].split()[0]}", []).append(row)
    curves("calls", rows, lines, lambda row: row["network_calls"], "network calls")
    print("\nw1 against calls\n")
    print_table(
        ["Calls", *(count(row, "network_calls") for row in lines["rectified, ab2"])],
        [[text, *(f"{value(p, 'w1'):#.3g}" for p in points)] for text, points in lines.items()],
    )


def integrators():
    rows, scores = rows_of("integrators"), ("relative_l2", "cost_x_error", *FOUR)
    table = []
    for row in rows:
        ours = [count(row, "network_calls"), *(cell(row, score) for score in scores)]
        for column, theirs in enumerate(TABLES_2_AND_3.get(row["sampler"], ())):
            ours[column] += f" *({round(theirs, 3):g})*"
        table.append([row["sampler"] or row["model"], *ours])
    print("\nTables 2 to 4\n")
    print_table(["Sampler", "Calls", *(f"`{score}`" for score in scores)], table)


def training_steps():
    rows = rows_of("training-steps")
    lines = by_method(rows)
    scores = (*PAPER_SCORES[:2], "w1", "crps")
    curves(
        "training-steps", rows, lines, lambda row: row["training_steps"], "training steps", scores
    )
    show("Figure 6", rows, {"": "model", "Steps": "training_steps"}, (*PAPER_SCORES[:2], *FOUR))
    flow, table = lines["rectified"][-1], []
    for score, fields in TABLE_7.items():
        for field, papers in fields.items():
            goal = flow["fields"][field][score]["value"]
            found = [
                (r["training_steps"], r["fields"][field][score]["value"])
                for r in lines["diffusion"]
            ]
            steps, reached = next((x for x in found if x[1] <= goal), (None, found[-1][1]))
            ours = "not yet" if steps is None else f"{steps / flow['training_steps']:.1f}×"
            theirs = "never" if papers is None else f"{papers / 150_000:.1f}×"
            table.append([f"`{score}`", f"`{field}`", goal, reached, ours, theirs])
    print("\nTable 7\n")
    print_table(["Score", "Field", "Flow", "Diffusion", "Passes at", "In the paper"], table)


def training_pairs():
    rows = rows_of("training-pairs")
    for row in rows:
        record = ec.inspect(FOLDER / row["files"][0])["training"] if row["files"] else {}
        row |= {key: record.get(key) for key in ("training_pairs", "kept_step")}
        row["model"] = row["model"].partition(" pairs")[0]
    show(
        "Pairs",
        rows,
        {"": "model", "Pairs": "training_pairs", "Best step": "kept_step"},
    )


SECTIONS = (tuning, table_1, robustness, calls, integrators, training_steps, training_pairs)

if __name__ == "__main__":
    print(machine())
    for name in sys.argv[1:] or [section.__name__ for section in SECTIONS]:
        {section.__name__: section for section in SECTIONS}[name]()
