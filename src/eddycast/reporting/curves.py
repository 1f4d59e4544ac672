"""Figures of what `evaluate` computed. Each takes the scores of several ensembles by label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from eddycast.core.layout import Variable
from eddycast.evaluation.quantities import SHARES
from eddycast.evaluation.table import baselines_by_lead
from eddycast.reporting import style

Ensembles = Mapping[str, Mapping[str, Any]]
MOST_QUANTITIES = 4
LOOKS = [(grey, dashes) for grey in ("0.35", "0.65") for dashes in ("--", "-.", "-")]
"""Each baseline has its own colour and line style."""


def spectra_figure(ensembles: Ensembles, field: Variable) -> Figure:
    """Plot the energy by shell, its ratio to the reference's, and the structure function."""
    details = [scores["details"][field.name] for scores in ensembles.values()]
    spectra = [x["spectrum"] for x in details]
    figure, plots = style.panels(3) if all(spectra) else style.panels(1, 5)
    if all(spectra):
        truth = np.array(spectra[0]["reference"])
        noise = 2 * np.clip(spectra[0]["relative_standard_error"], 0, 2)
        shells = np.arange(1, len(truth) + 1)
        beside_reference(plots[0], shells, truth, [x["ensemble"] for x in spectra])
        beside_reference(plots[1], shells, truth / truth, [x["ensemble"] / truth for x in spectra])
        plots[1].fill_between(shells, np.exp(-noise), np.exp(noise), color="0.85")
        plots[0].set(yscale="log", xlabel=r"shell $\sum_i |k_i|$", title="energy spectrum")
        plots[1].set(xlabel=r"shell $\sum_i |k_i|$", title="over the reference's (grey: noise)")
        plots[1].set_ylim(bottom=0)
    found = [x["structure_function"] for x in details]
    truth = np.array(found[0]["reference"], float)
    beside_reference(plots[-1], found[0]["lags"], truth, [x["ensemble"] for x in found])
    plots[-1].set(xlabel="distance (cells)", title="structure function")
    plots[-1].set(yscale="log" if (truth > 0).all() else "linear", ylabel="mean square difference")
    style.legend(figure, plots[-1], [style.REFERENCE, *ensembles])
    return figure


def calibration_figure(ensembles: Ensembles, field: Variable) -> Figure:
    """Plot the rank histogram, spread against error, and the coverage of intervals."""
    figure, (ranks, errors, coverage) = style.panels(3)
    names = []
    for index, (name, scores) in enumerate(ensembles.items()):
        details, colour = scores["details"][field.name], f"C{index}"
        if details["rank_histogram"]:
            names.append(name)
            shares = np.array(details["rank_histogram"])
            edges = np.linspace(0, 1, len(shares) + 1)
            ranks.stairs(shares * len(shares), edges, color=colour, linewidth=1.5)
            errors.plot(*details["spread_error"].values(), "o-", color=colour)
            coverage.plot(*details["coverage"].values(), "o-", color=colour)
    ideal: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1}
    ranks.axhline(1, **ideal)
    for plot in (errors, coverage):
        plot.axline((0, 0), slope=1, **ideal)
    ranks.set(title="rank histogram", xlabel="rank of the truth", ylabel="frequency / expected")
    ranks.set_ylim(0, max(2, ranks.get_ylim()[1]))
    errors.set(title="spread against error", xlabel=f"spread of {style.label(field)}")
    errors.set(ylabel="error")
    coverage.set(title="interval coverage", xlabel="nominal", ylabel="observed")
    coverage.set(xlim=(0, 1), ylim=(0, 1))
    if names:
        style.legend(figure, errors, names)
    return figure


def quantities_figure(ensembles: Ensembles, places: list[int], index: int) -> Figure:
    """Plot the distribution functions of the quantities at `places`, in the `index`-th case."""
    rows = -(-len(places) // MOST_QUANTITIES)
    columns = min(len(places), MOST_QUANTITIES)
    figure = Figure(figsize=(3.4 * columns, 2.6 * rows + 0.5), layout="constrained")
    plots = figure.subplots(rows, columns, squeeze=False, sharey=True).ravel()
    for plot, place in zip(plots, places, strict=False):
        found = [scores["quantities"][place] for scores in ensembles.values()]
        cases = [x["cases"][index] for x in found]
        for number, side in enumerate([cases[0]["reference"], *(x["ensemble"] for x in cases)]):
            quantiles = side["quantiles"] if side else SHARES * np.nan
            plot.plot(quantiles, SHARES, color=f"C{number - 1}" if number else "black")
        if found[0]["limit"]:
            plot.axvline(found[0]["limit"][1], color="grey", linestyle=":")
        plot.set_xlabel(style.text(found[0]["name"]), fontsize=9)
        plot.xaxis.set_major_locator(MaxNLocator(4))
        plot.grid(alpha=0.25)
    for plot in plots[len(places) :]:
        plot.set_visible(False)
    plots[0].set_ylabel("share of members below")
    style.legend(figure, plots[0], [style.REFERENCE, *ensembles])
    return figure


def leads_figure(ensembles: Ensembles, field: Variable) -> Figure:
    """Plot the CRPS beside the baselines', and spread over error, against the lead time."""
    figure, (crps, skill) = style.panels(2, 4.5)
    first = next(iter(ensembles.values()))
    timed = all(row["lead_time"] is not None for x in ensembles.values() for row in x["by_lead"])
    axis = "lead_time" if timed else "step"
    for scores in ensembles.values():
        rows = scores["by_lead"]
        for plot, key in ((crps, "crps"), (skill, "spread_skill")):
            own = np.array([row["fields"][field.name][key] for row in rows], float)
            plot.plot([row[axis] for row in rows], own, marker=".")
    names, rows = list(ensembles), first["by_lead"]
    places, baselines = [row[axis] for row in rows], baselines_by_lead(rows, field.name)
    for (name, values), (grey, dashes) in zip(baselines.items(), LOOKS, strict=False):
        names.append(name)
        crps.plot(places, values, color=grey, linestyle=dashes, linewidth=1.2)
    if first["reference_members"] > 1:
        names.append("noise floor")
        floor = [row["fields"][field.name]["noise_floor"]["crps"] for row in rows]
        crps.plot(places, np.array(floor, float), color="black", linestyle=":")
    skill.axhline(1, color="black", linestyle=":", linewidth=1)
    unit = f" ({style.text(first['lead_units'])})" if first["lead_units"] else ""
    for plot, title in ((crps, f"CRPS of {style.label(field)}"), (skill, "spread / error")):
        plot.set(title=title, xlabel=f"lead time{unit}" if timed else "step")
        plot.set_ylim(bottom=0)
        plot.xaxis.set_major_locator(MaxNLocator(5, integer=not timed))
    style.legend(figure, crps, names)
    return figure


def event_figure(ensembles: Ensembles, place: int) -> Figure:
    """Plot an event's reliability diagram, how often each chance is given, and its FSS."""
    figure, (reliability, sharpness, skill) = style.panels(3)
    for scores in ensembles.values():
        event = scores["events"][place]
        diagram, windows = event["reliability"], event["fss"]["window"]
        reliability.plot(diagram["forecast"], diagram["observed"], "o-", clip_on=False)
        sharpness.plot(diagram["forecast"], diagram["share"], "o-")
        skill.semilogx(windows, np.array(event["fss"]["score"], float), "o-", clip_on=False)
    guide: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1}
    reliability.axline((0, 0), slope=1, **guide)
    reliability.set(title="reliability", xlabel="forecast chance", ylabel="observed frequency")
    reliability.set(xlim=(0, 1), ylim=(0, 1))
    sharpness.set(
        title="sharpness", xlabel="forecast chance", ylabel="share of cells", yscale="log"
    )
    skill.axhline(0.5 + event["base_rate"] / 2, **guide)
    skill.set(title="fractions skill score", xlabel="window (cells)", ylim=(0, 1), xticks=windows)
    skill.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    style.legend(figure, reliability, list(ensembles))
    return figure


def beside_reference(plot: Axes, places: Any, truth: np.ndarray, others: list[Any]) -> None:
    plot.semilogx(places, truth, color="black", marker=".")
    for values in others:
        plot.semilogx(places, np.array(values, float), marker=".")
    plot.set_xticks([2**i for i in range(int(np.log2(places[-1])) + 1)])
    plot.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
