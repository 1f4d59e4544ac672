"""Maps of ensembles beside their reference, and animations of rollouts."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from PIL import Image

from eddycast.core.layout import Layout, Variable
from eddycast.evaluation.summaries import Maps
from eddycast.reporting import style

PANEL_INCHES = 2.0
# An animation's panels are so wide, and each of its frames lasts so long.
PIXELS, MILLISECONDS = 224, 120


def maps_figure(rows: Mapping[str, Maps], field: Variable, layout: Layout) -> Figure:
    """Plot a row for each ensemble, the reference first, on colour scales that the rows share."""
    axes, truth = layout.axes[-2:], next(iter(rows.values()))
    shown = max(len(maps.members) for maps in rows.values())
    members = [f"member {j}" for j in range(shown)]
    titles = ["mean", *members, "standard deviation", "error of the mean"]
    table = []
    for maps in rows.values():
        missing = [None] * (shown - len(maps.members))
        error = None if maps is truth else maps.mean - truth.mean
        table.append([maps.mean, *maps.members, *missing, maps.spread, error])

    def column(*indices: int) -> list[np.ndarray]:
        return [panel for row in table for i in indices if (panel := row[i]) is not None]

    widest = style.value_scale(column(-2), signed=False)[0].vmax
    groups = [
        (slice(shown + 1), style.value_scale(column(*range(shown + 1)))),
        (slice(-2, -1), (Normalize(0, widest or 1), "magma")),
        (slice(-1, None), (style.value_scale(column(-1), signed=True)[0], "PuOr_r")),
    ]
    height = PANEL_INCHES * style.aspect_of(axes) * len(rows) + 1.35
    figure = Figure(figsize=(PANEL_INCHES * len(titles) + 0.7, height), layout="constrained")
    grid = figure.subplots(len(rows), len(titles), squeeze=False, sharex=True, sharey=len(axes) > 1)
    for columns, scale in groups:
        image = None
        for row, plots in zip(table, grid, strict=True):
            for panel, plot in zip(row[columns], plots[columns], strict=True):
                if panel is None:
                    plot.set_frame_on(False)
                    plot.tick_params(left=False, bottom=False, labelsize=7)
                else:
                    image = style.draw_field(plot, panel, axes, scale)
        if image:
            beside = grid[:, columns]
            bar = figure.colorbar(image, ax=beside, location="bottom", aspect=14 * beside.shape[1])
            bar.set_label(style.label(field), fontsize=9)
            bar.ax.tick_params(labelsize=8)
    figure.supylabel(style.label(axes[0] if len(axes) == 2 else field), fontsize=9)
    for name, plots in zip(rows, grid, strict=True):
        plots[0].set_ylabel(style.text(name), fontsize=10)
    for title, top, bottom in zip(titles, grid[0], grid[-1], strict=True):
        top.set_title(title, fontsize=10)
        bottom.set_xlabel(style.label(axes[-1]), fontsize=8)
    return figure


def animation(frames: Sequence[Sequence[np.ndarray]], layout: Layout) -> bytes:
    """Return an animated WebP of 2D `frames[time][panel]`, with the panels side by side."""
    norm, colours = style.value_scale([panels[0] for panels in frames])
    palette = colormaps[colours].with_extremes(bad="0.75")
    y, x = layout.axes[-2:]
    size = PIXELS, round(PIXELS * style.aspect_of((y, x)))
    order = np.ix_(np.argsort(-style.points(y)), np.argsort(style.points(x)))
    images = []
    for index, panels in enumerate(frames):
        image = Image.new("RGB", ((size[0] + 6) * len(panels) - 6, size[1] + 8), "white")
        for place, panel in enumerate(panels):
            picture = Image.fromarray(palette(norm(panel[order]), bytes=True)[..., :3])
            image.paste(picture.resize(size, Image.Resampling.BILINEAR), ((size[0] + 6) * place, 0))
        progress = image.width * (index + 1) // len(frames)
        image.paste("grey", (0, size[1] + 4, progress, image.height))
        images.append(image)
    file, (first, *later) = io.BytesIO(), images
    first.save(file, "WEBP", save_all=True, append_images=later, duration=MILLISECONDS, quality=70)
    return file.getvalue()
