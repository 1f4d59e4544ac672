"""Matplotlib figures of maps and spectra."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from eddycast.core.layout import Axis, Layout, Variable
from eddycast.evaluation.summaries import Maps

PANEL_INCHES = 2.1


def maps_figure(rows: Mapping[str, Maps], field: Variable, layout: Layout) -> Figure:
    """A row for each ensemble: spread, mean and members, on scales that the rows share.

    A 3D field is cut through the middle of its first axis, and a 1D field is drawn as curves.
    """
    axes = layout.axes[-2:]
    cut = (layout.shape[0] // 2,) if len(layout.axes) == 3 else ()
    shown = max(len(maps.members) for maps in rows.values())
    titles = ["spread", "mean", *(f"member {j}" for j in range(shown))]
    table = [
        [None if panel is None else panel[cut] for panel in (maps.spread, maps.mean, *maps.members)]
        for maps in rows.values()
    ]
    spreads = [row[0] for row in table if row[0] is not None]
    spread_scale = Normalize(0, (_extent(spreads)[1] if spreads else 0) or 1)
    low, high = _extent([panel for row in table for panel in row[1:] if panel is not None])
    signed = low < 0 < high and max(-low, high) < 3 * min(-low, high)
    scale = Normalize(-max(-low, high), max(-low, high)) if signed else Normalize(low, high)

    aspect = float(np.clip(axes[0].size / axes[-1].size, 0.5, 1.5)) if len(axes) == 2 else 0.75
    size = (PANEL_INCHES * len(titles) + 0.6, PANEL_INCHES * aspect * len(rows) + 1.3)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(
        len(rows), len(titles), squeeze=False, sharex=True, sharey=len(axes) == 2
    )
    images = {}
    for label, row, plots in zip(rows, table, grid, strict=True):
        for column, plot in enumerate(plots):
            panel = row[column] if column < len(row) else None
            norm = scale if column else spread_scale
            if panel is None:
                note = "no such member" if column else "only one member"
                plot.text(0.5, 0.5, note, ha="center", color="grey", transform=plot.transAxes)
            elif len(axes) == 1:
                plot.plot(_points(axes[0]), panel)
                plot.update_datalim(
                    [(_points(axes[0])[0], limit) for limit in (norm.vmin, norm.vmax)]
                )
            else:
                colours = ("RdBu_r" if signed else "viridis") if column else "magma"
                images[bool(column)] = plot.pcolormesh(
                    _points(axes[1]),
                    _points(axes[0]),
                    panel,
                    norm=norm,
                    cmap=colours,
                    rasterized=True,
                )
            plot.tick_params(labelsize=7)
        side = _text(axes[0].name if len(axes) == 2 else field.name)
        plots[0].set_ylabel(f"{_text(label)}\n{side}", fontsize=9)
    for title, top, bottom in zip(titles, grid[0], grid[-1], strict=True):
        top.set_title(title, fontsize=10)
        bottom.set_xlabel(_label(axes[-1]), fontsize=8)
    for is_value, image in images.items():
        beside = grid[:, 1:] if is_value else grid[:, :1]
        name = _label(field) if is_value else f"std of {_label(field)}"
        figure.colorbar(
            image, ax=beside, location="bottom", label=name, aspect=14 * beside.shape[1]
        )
    return figure


def spectra_figure(spectra: Mapping[str, np.ndarray], field: Variable) -> Figure:
    """Energy by shell, and each later spectrum over the first, which is the reference's."""
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    energy, share = figure.subplots(1, 2)
    reference = next(iter(spectra.values()))
    shells = np.arange(1, len(reference) + 1)
    for spectrum in spectra.values():
        colour = "black" if spectrum is reference else None
        energy.loglog(shells, spectrum, color=colour, marker=".")
        share.semilogx(shells, spectrum / reference, color=colour, marker=".")
    # Labels are passed in, since matplotlib hides any of its own that start with an underscore.
    energy.legend(energy.lines, [_text(label) for label in spectra], frameon=False)
    _finish(energy, f"energy of {_text(field.name)}")
    _finish(share, "ratio to the reference")
    share.set_ylim(0, 1.1 * share.get_ylim()[1])
    return figure


def _finish(plot: Axes, ylabel: str) -> None:
    plot.set(xlabel=r"shell $\sum_i |k_i|$", ylabel=ylabel)
    plot.grid(alpha=0.3)


def _extent(panels: list[np.ndarray]) -> tuple[float, float]:
    values = np.concatenate([panel[np.isfinite(panel)] for panel in panels])
    return (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)


def _points(axis: Axis) -> np.ndarray:
    """The coordinates, or cell numbers if they are absent or jump, as longitudes do at 0°."""
    values = np.array(axis.values or ())
    ordered = values.size and abs(np.sign(np.diff(values)).sum()) == values.size - 1
    return values if ordered else np.arange(axis.size)


def _label(item: Axis | Variable) -> str:
    units = item.attrs.get("units")
    return _text(f"{item.name} ({units})" if units else item.name)


def _text(words: str) -> str:
    """Users' text is never read as TeX."""
    return words.replace("$", r"\$")
