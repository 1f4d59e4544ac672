"""Figures of the long-time statistics. Each takes one run's row of `by_run` for each ensemble."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eddycast.core.layout import Layout, Variable
from eddycast.evaluation.long_time.results import Maps
from eddycast.reporting import style
from eddycast.reporting.curves import beside_reference

Runs = Mapping[str, Mapping[str, Any]]
MOST_PROBES, MOST_MAP_ROWS, SERIES_SHOWN = 6, 5, 120
# Spectra are drawn down to this share of their peak, which leaves rounding out.
DEPTH = 1e-9


def statistics_figure(runs: Runs, field: Variable, units: str) -> Figure:
    """Plot the distribution, the spatial and the frequency spectrum, and the autocorrelation."""
    figure = Figure(figsize=(10.5, 6), layout="constrained")
    values, shells, frequencies, lags = plots = figure.subplots(2, 2).ravel()
    own = [run["fields"][field.name] for run in runs.values()]
    _curves(values, [x["distribution"] for x in own], "values")
    values.set(title="distribution of values", xlabel=style.label(field), ylabel="density")
    spectra = [x["spectrum"] for x in own]
    if counted := spectra[0]["counted_shells"]:
        truth = np.array(spectra[0]["reference"])
        beside_reference(shells, np.arange(len(truth)) + 1, truth, [x["ensemble"] for x in spectra])
        shells.set_yscale("log")
        if counted[-1] < len(truth):
            shells.axvspan(counted[-1] + 0.5, len(truth), color="0.92", zorder=0)
    shells.set(title="time-mean spatial spectrum", xlabel=r"shell $\sum_i |k_i|$")
    _curves(frequencies, [x["frequency_spectrum"] for x in own], "frequencies")
    if own[0]["fluctuation"]:
        frequencies.set(xscale="log", yscale="log")
        low, high = frequencies.get_ylim()
        frequencies.set_ylim(max(low, DEPTH * high), high)
    per = f" (1 / {style.text(units)})" if units else ""
    frequencies.set(title="frequency spectrum", xlabel=f"frequency{per}")
    _curves(lags, [x["autocorrelation"] for x in own], "lags")
    lags.set(title="autocorrelation", xlabel=_timed("lag", units), ylim=(-1.05, 1.05))
    for plot in plots:
        plot.grid(alpha=0.25)
    style.legend(figure, values, [style.REFERENCE, *runs])
    return figure


def probes_figure(runs: Runs, field: Variable, units: str) -> Figure:
    """Plot how the first member's series begins at each probe."""
    first = next(iter(runs.values()))
    places = [i for i, x in enumerate(first["probes"]) if field.name in x["fields"]][:MOST_PROBES]
    figure = Figure(figsize=(10.5, 1.7 * len(places) + 1), layout="constrained")
    plots = figure.subplots(max(1, len(places)), squeeze=False, sharex=True)[:, 0]
    for plot, place in zip(plots, places, strict=False):
        name = first["probes"][place]["name"]
        sides = [(first, "reference"), *((run, "ensemble") for run in runs.values())]
        for index, (run, side) in enumerate(sides):
            # An ensemble that covers other frames may have other default probes.
            own = (x["fields"][field.name] for x in run["probes"] if x["name"] == name)
            series = [value for x in own for value in x["series"][side]][:SERIES_SHOWN]
            times = run["time_step"] * np.arange(len(series))
            plot.plot(times, series, color=f"C{index - 1}" if index else "black", linewidth=1)
        plot.set_title(style.text(name), fontsize=10)
        plot.set_ylabel(style.label(field))
        plot.grid(alpha=0.25)
    plots[-1].set_xlabel(_timed("time after the spin-up", units))
    style.legend(figure, plots[0], [style.REFERENCE, *runs])
    return figure


def averages_figure(maps: Mapping[str, Maps], field: Variable, layout: Layout) -> Figure:
    """Plot the time mean, the variance and the covariances, each with every ensemble's error."""
    first, axes = next(iter(maps.values())), layout.axes[-2:]
    keys = sorted((x for x in first if field.name in x), key=lambda x: (len(set(x)), len(x)))
    keys, columns = keys[:MOST_MAP_ROWS], 1 + 2 * len(maps)
    height = 2.2 * style.aspect_of(axes) + 0.4
    figure = Figure(figsize=(2.6 * columns + 1, height * len(keys)), layout="constrained")
    cut = (layout.shape[0] // 2,) if len(layout.axes) == 3 else ()
    for key, plots in zip(keys, figure.subplots(len(keys), columns, squeeze=False), strict=True):
        fields = [first[key][1][cut], *(x[key][0][cut] for x in maps.values())]
        errors = [np.subtract(*x[key])[cut] for x in maps.values()]
        for some, values, signed in (
            (plots[: len(fields)], fields, None),
            (plots[len(fields) :], errors, True),
        ):
            scale = style.value_scale(values, signed)
            drawn = [style.draw_field(x, y, axes, scale) for x, y in zip(some, values, strict=True)]
            if drawn[0]:
                figure.colorbar(drawn[0], ax=list(some)).ax.tick_params(labelsize=7)
        kind = "time mean" if len(key) == 1 else "variance" if key[0] == key[1] else "covariance"
        plots[0].set_ylabel(style.text(f"{kind} of {', '.join(dict.fromkeys(key))}"), fontsize=9)
    titles = [style.REFERENCE, *maps, *(f"error of {name}" for name in maps)]
    for plot, title in zip(figure.axes, titles, strict=False):
        plot.set_title(style.text(title), fontsize=10)
    return figure


def _curves(plot: Axes, found: Sequence[Mapping[str, Any]], along: str) -> None:
    plot.plot(found[0][along], np.array(found[0]["reference"], float), color="black")
    for curve in found:
        plot.plot(curve[along], np.array(curve["ensemble"], float), linewidth=1.1)


def _timed(name: str, units: str) -> str:
    return f"{name} ({style.text(units)})" if units else name
