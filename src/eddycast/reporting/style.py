"""What all figures share."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from eddycast.core.layout import Axis, Variable

REFERENCE = "reference"


def text(words: str) -> str:
    """Users' text is never read as TeX."""
    return words.replace("$", r"\$")


def label(item: Axis | Variable) -> str:
    units = item.attrs.get("units")
    return text(f"{item.name} ({units})" if units else item.name)


def points(axis: Axis) -> np.ndarray:
    """Return the coordinates, or cell numbers if they jump, as longitudes do at 0°."""
    ordered = abs(np.sign(np.diff(axis.points)).sum()) == axis.size - 1
    return axis.points if ordered else np.arange(axis.size)


def panels(count: int, width: float = 3.5) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * count, 3.3), layout="constrained")
    plots = list(figure.subplots(1, count, squeeze=False)[0])
    for plot in plots:
        plot.grid(alpha=0.25)
    return figure, plots


def legend(figure: Figure, plot: Axes, names: Sequence[str]) -> None:
    """Label the first lines of `plot`. Matplotlib would hide a label that starts with `_`."""
    lines = list(plot.lines)[: len(names)]
    figure.legend(lines, list(map(text, names)), loc="outside lower center", ncols=5, frameon=False)


def value_scale(fields: Sequence[np.ndarray], signed: bool | None = None) -> tuple[Normalize, str]:
    """Return one colour scale for all `fields`, about zero if they take both signs alike."""
    values = np.concatenate([np.empty(0), *(field[np.isfinite(field)] for field in fields)])
    low, high = np.quantile(values, [0.001, 0.999]).tolist() if values.size else (0.0, 1.0)
    if signed or (signed is None and low < 0 < high and max(-low, high) < 3 * min(-low, high)):
        return Normalize(-max(-low, high) or -1, max(-low, high) or 1), "RdBu_r"
    return Normalize(low, high), "viridis"


def draw_field(
    plot: Axes, field: np.ndarray, axes: Sequence[Axis], scale: tuple[Normalize, str]
) -> QuadMesh | None:
    """Draw and return a map with its empty cells in grey, or in 1D draw a curve."""
    norm, colours = scale
    plot.tick_params(labelsize=7)
    if len(axes) == 1:
        plot.plot(points(axes[0]), field)
        plot.update_datalim([(points(axes[0])[0], x or 0.0) for x in (norm.vmin, norm.vmax)])
        return None
    plot.set_facecolor("0.75")
    x, y = points(axes[1]), points(axes[0])
    return plot.pcolormesh(x, y, field, norm=norm, cmap=colours, rasterized=True)


def aspect_of(axes: Sequence[Axis]) -> float:
    return float(np.clip(axes[0].size / axes[-1].size, 0.5, 1.5)) if len(axes) == 2 else 0.75


def file_stem(field: str, index: int) -> str:
    return field if field.isidentifier() and field.isascii() else f"field{index}"


def embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="webp", dpi=100, pil_kwargs={"quality": 88, "method": 2})
    return data_uri(image.getvalue())


def data_uri(webp: bytes) -> str:
    return "data:image/webp;base64," + base64.b64encode(webp).decode()
